/* Lays out the weights and the workspace.
 *
 * Sizes may be symbolic, so the workspace is a row of regions, each as large as the largest of the
 * temporaries that take turns in it. A size may also be unknown until the host has bound a symbol,
 * so each stretch between two bindings adds regions of its own and leaves the earlier ones be. */
#include "ir/program/program.h"
#include "passes/passes.h"

#include <string.h>

enum {
    NOMINAL_EXTENT = 64, /* for comparing sizes that cannot be ordered by proof */
    /* These keep the plan, and the time to make it, linear. Real programs stay far below them. */
    MOST_CANDIDATES = 256, /* a temporary chooses among the regions that were freed last */
    LONGEST_MAXIMUM = 64,  /* the weight from which a region's size is no longer one chain */
    LONGEST_OFFSET = 512,  /* the weight from which the host computes an offset once, as a symbol */
};

typedef struct {
    const og_expr *bytes, *offset; /* `bytes` may lack the padding */
    og_expr_list outgrown;         /* long sizes that it must hold too, until it is fixed */
    int64_t estimate;              /* with the padding */
} region;

typedef OG_LIST(int) region_numbers;

typedef struct {
    og_program *program;
    og_arena *arena;
    og_exprs *exprs;
    OG_LIST(region) regions;
    int fixed;             /* regions before this one have their offsets, and can no longer grow */
    int *region_of;        /* by buffer id */
    region_numbers unused; /* in the order in which they became so */
    region_numbers *leaving; /* by step: those whose buffer it is the last to use */
    int freed_until;
    const og_expr *end; /* the workspace's size so far, in terms of such symbols */
    bool is_sizing;     /* the steps being added come before program->sizing_steps */
} planner;

static const og_expr *padded(og_exprs *pool, const og_expr *bytes)
{
    const og_expr *unit = og_int(pool, OG_BUFFER_ALIGNMENT);
    return og_expr_mul(pool, og_expr_ceil_div(pool, bytes, unit), unit);
}

static void note_use(og_buffer *buffer, int step)
{
    if (buffer->first_step < 0)
        buffer->first_step = step;
    buffer->last_step = step;
}

static void find_lifetimes(og_program *program)
{
    og_each (buffer, program->buffers)
        (*buffer)->first_step = (*buffer)->last_step = -1;
    for (int i = 0; i < program->steps.count; i++) {
        og_step *step = &program->steps.items[i];
        og_each (buffer, step->buffers)
            note_use(*buffer, i);
        if (step->scratch)
            note_use(step->scratch, i);
    }
}

/* Takes the unused region that would waste or grow the least, or gives -1. */
static int take_best_region(planner *p, const og_expr *bytes, int64_t wanted)
{
    int *unused = p->unused.items, count = p->unused.count, best = -1;
    int64_t least_misfit = INT64_MAX;
    for (int i = count > MOST_CANDIDATES ? count - MOST_CANDIDATES : 0; i < count; i++) {
        const region *r = &p->regions.items[unused[i]];
        int64_t misfit = r->bytes == bytes      ? -1
                         : r->estimate < wanted ? wanted - r->estimate
                                                : (r->estimate - wanted) / 4;
        if (misfit > least_misfit ||
            (misfit == least_misfit && best >= 0 && unused[i] > unused[best]))
            continue;
        if (unused[i] < p->fixed &&
            (r->estimate < wanted || !og_expr_is(og_expr_at_most(p->exprs, bytes, r->bytes), 1)))
            continue;
        least_misfit = misfit;
        best = i;
    }
    if (best < 0)
        return -1;
    int taken = unused[best];
    memmove(unused + best, unused + best + 1, (size_t)(--p->unused.count - best) * sizeof *unused);
    return taken;
}

static void enlarge(planner *p, region *r, const og_expr *bytes, int64_t estimate)
{
    const og_expr *larger = og_expr_max(p->exprs, r->bytes, bytes);
    if (larger != r->bytes && larger != bytes && larger->weight >= LONGEST_MAXIMUM) {
        OG_PUSH(p->arena, r->outgrown, r->bytes);
        larger = bytes;
    }
    r->bytes = larger;
    r->estimate = estimate > r->estimate ? estimate : r->estimate;
}

static void allocate(planner *p, const og_buffer *buffer, int step)
{
    if (!buffer || buffer->kind != OG_BUFFER_TEMPORARY || buffer->first_step != step)
        return;
    /* Run-time sizes are easier to order without their padding. */
    const og_expr *whole = padded(p->exprs, buffer->bytes);
    const og_expr *bytes = og_expr_is_constant(whole) ? whole : buffer->bytes;
    int64_t estimate = og_expr_estimate(whole, NOMINAL_EXTENT);
    estimate = estimate < 0 ? 0 : estimate; /* the nominal sizes may be ones that a check refuses */
    int chosen = take_best_region(p, bytes, estimate);
    if (chosen < 0) {
        chosen = p->regions.count;
        OG_PUSH(p->arena, p->regions, (region){.bytes = bytes, .estimate = estimate});
    } else if (chosen >= p->fixed) {
        enlarge(p, &p->regions.items[chosen], bytes, estimate);
    }
    OG_PUSH(p->arena, p->leaving[buffer->last_step], chosen);
    p->region_of[buffer->id] = chosen;
}

/* As a balanced tree, since everything that reads an expression recurses as deep as it is. */
static const og_expr *greatest(og_exprs *pool, const og_expr *const *sizes, int count)
{
    if (count == 1)
        return sizes[0];
    const og_expr *early = greatest(pool, sizes, count / 2);
    return og_expr_max(pool, early, greatest(pool, sizes + count / 2, count - count / 2));
}

static void add_step(planner *p, og_step step)
{
    OG_PUSH(p->arena, p->program->steps, step);
    p->program->sizing_steps += p->is_sizing;
}

/* Gives the new regions their offsets, and reserves them. */
static void fix_offsets(planner *p)
{
    og_program *program = p->program;
    while (p->fixed < p->regions.count) {
        region *r = &p->regions.items[p->fixed++];
        OG_PUSH(p->arena, r->outgrown, r->bytes);
        r->bytes = greatest(p->exprs, r->outgrown.items, r->outgrown.count);
        r->offset = p->end;
        const og_expr *room = padded(p->exprs, r->bytes);
        p->end = og_expr_add(p->exprs, p->end, room);
        program->workspace_bytes = og_expr_add(p->exprs, program->workspace_bytes, room);

        /* Reserving checks for overflow, which binding does not. */
        bool is_long = p->end->weight >= LONGEST_OFFSET;
        if (is_long || p->fixed == p->regions.count)
            add_step(p, (og_step){.kind = OG_STEP_RESERVE, .bytes = p->end});
        if (is_long) {
            const og_value *value = og_value_index(&program->values, OG_I64, p->end);
            const char *name = og_format(p->arena, "offset%d", p->fixed);
            p->end = og_expr_symbol(p->exprs, name, 0, INT64_MAX);
            add_step(p, (og_step){.kind = OG_STEP_BIND, .symbol = p->end, .value = value});
        }
    }
}

static void free_before(planner *p, int step)
{
    for (; p->freed_until < step; p->freed_until++)
        og_each (number, p->leaving[p->freed_until])
            OG_PUSH(p->arena, p->unused, *number);
}

static bool computes(const og_step *step)
{
    return step->kind == OG_STEP_KERNEL || step->kind == OG_STEP_CALL;
}

static void lay_out_workspace(planner *p)
{
    og_program *program = p->program;
    const og_step *steps = program->steps.items;
    int count = program->steps.count, sizing_steps = program->sizing_steps;
    program->steps.items = NULL;
    program->steps.count = program->steps.capacity = 0;
    program->workspace_bytes = p->end = og_int(p->exprs, 0);
    for (int begin = 0, end = 0; begin < count; begin = end) {
        for (; end < count && computes(&steps[end]); end++) {
            free_before(p, end);
            og_each (buffer, steps[end].buffers)
                allocate(p, *buffer, end);
            allocate(p, steps[end].scratch, end);
        }
        p->is_sizing = begin < sizing_steps;
        fix_offsets(p);
        end += end == begin;
        for (int i = begin; i < end; i++)
            OG_PUSH(p->arena, program->steps, steps[i]);
    }
}

/* A schedule may have replaced a weight with one of another layout. */
static void drop_unused_buffers(og_program *program)
{
    int kept = 0;
    og_each (buffer, program->buffers) {
        if ((*buffer)->first_step < 0)
            continue;
        (*buffer)->id = kept;
        program->buffers.items[kept++] = *buffer;
    }
    program->buffers.count = kept;
}

bool og_plan_memory(og_graph *graph, const og_pass_options *options)
{
    og_program *program = graph->program;
    og_exprs *pool = graph->exprs;
    (void)options;
    find_lifetimes(program);
    drop_unused_buffers(program);
    (void)og_exprs_take_overflow(pool);
    og_each (item, program->buffers) {
        og_buffer *buffer = *item;
        buffer->bytes = og_expr_scale(pool, og_element_count(pool, buffer->shape),
                                      og_dtype_bytes(buffer->dtype));
        if (buffer->kind == OG_BUFFER_WEIGHT) {
            buffer->offset = og_int(pool, program->weight_bytes);
            program->weight_bytes += padded(pool, buffer->bytes)->constant;
        }
    }

    planner p = {program, graph->arena, pool,
                 .region_of = OG_ARRAY(graph->arena, int, program->buffers.count),
                 .leaving = OG_ARRAY(graph->arena, region_numbers, program->steps.count)};
    lay_out_workspace(&p);
    og_each (buffer, program->buffers)
        if ((*buffer)->kind == OG_BUFFER_TEMPORARY && p.regions.items)
            (*buffer)->offset = p.regions.items[p.region_of[(*buffer)->id]].offset;
    find_lifetimes(program);
    if (og_exprs_take_overflow(pool))
        return og_error(graph->module->diags, graph->span,
                        "the workspace of '%s' is too large to address", graph->name);
    return true;
}
