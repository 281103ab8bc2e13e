/* Lays out the weights and the workspace.
 *
 * Sizes may be symbolic, so the workspace is a row of regions, each as large as the largest of the
 * temporaries that take turns in it. A size may also be unknown until the host has bound a symbol,
 * so each stretch between two bindings adds regions of its own and leaves the earlier ones be. */
#include "ir/program.h"
#include "passes/passes.h"

/* For comparing sizes that cannot be ordered by proof. */
enum { NOMINAL_EXTENT = 64 };

typedef struct {
    const og_expr *bytes, *offset;
    int busy_until; /* the last step of its latest tenant */
} region;

typedef struct {
    og_program *program;
    og_arena *arena;
    og_exprs *exprs;
    OG_LIST(region) regions;
    int settled;    /* regions before this one have their offsets, and can no longer grow */
    int *region_of; /* by buffer id */
} planner;

static const og_expr *padded_bytes(og_exprs *pool, const og_buffer *buffer)
{
    const og_expr *unit = og_int(pool, OG_BUFFER_ALIGNMENT);
    return og_expr_mul(pool, og_expr_ceil_div(pool, buffer->bytes, unit), unit);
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

/* The free region that would waste or grow the least, or -1. */
static int best_region(planner *p, const og_expr *bytes, int step)
{
    int best = -1;
    int64_t wanted = og_expr_estimate(bytes, NOMINAL_EXTENT), least_misfit = INT64_MAX;
    for (int i = 0; i < p->regions.count; i++) {
        const region *r = &p->regions.items[i];
        if (r->busy_until >= step)
            continue;
        if (r->bytes == bytes)
            return i;
        if (i < p->settled && !og_expr_is(og_expr_at_most(p->exprs, bytes, r->bytes), 1))
            continue;
        int64_t size = og_expr_estimate(r->bytes, NOMINAL_EXTENT);
        int64_t misfit = size < wanted ? wanted - size : (size - wanted) / 4;
        if (misfit < least_misfit) {
            least_misfit = misfit;
            best = i;
        }
    }
    return best;
}

static void house(planner *p, const og_buffer *buffer, int step)
{
    if (!buffer || buffer->kind != OG_BUFFER_TEMPORARY || buffer->first_step != step)
        return;
    const og_expr *bytes = padded_bytes(p->exprs, buffer);
    int chosen = best_region(p, bytes, step);
    if (chosen < 0) {
        chosen = p->regions.count;
        OG_PUSH(p->arena, p->regions, (region){.bytes = bytes});
    }
    region *r = &p->regions.items[chosen];
    if (chosen >= p->settled)
        r->bytes = og_expr_max(p->exprs, r->bytes, bytes);
    r->busy_until = buffer->last_step;
    p->region_of[buffer->id] = chosen;
}

/* Gives the new regions their offsets, and says whether there were any. */
static bool settle(planner *p)
{
    bool grew = p->settled < p->regions.count;
    for (; p->settled < p->regions.count; p->settled++) {
        region *r = &p->regions.items[p->settled];
        r->offset = p->program->workspace_bytes;
        p->program->workspace_bytes = og_expr_add(p->exprs, r->offset, r->bytes);
    }
    return grew;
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
    program->workspace_bytes = og_int(p->exprs, 0);
    for (int begin = 0, end = 0; begin < count; begin = end) {
        for (; end < count && computes(&steps[end]); end++) {
            og_each (buffer, steps[end].buffers)
                house(p, *buffer, end);
            house(p, steps[end].scratch, end);
        }
        if (settle(p)) {
            OG_PUSH(p->arena, program->steps,
                    (og_step){.kind = OG_STEP_RESERVE, .bytes = program->workspace_bytes});
            program->sizing_steps += begin < sizing_steps;
        }
        end += end == begin;
        for (int i = begin; i < end; i++)
            OG_PUSH(p->arena, program->steps, steps[i]);
    }
}

/* A back end may have replaced a weight with one of another layout. */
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
    if (options->schedule)
        options->schedule(program, options->target);
    find_lifetimes(program);
    drop_unused_buffers(program);
    (void)og_exprs_take_overflow(pool);
    og_each (item, program->buffers) {
        og_buffer *buffer = *item;
        buffer->bytes = og_expr_scale(pool, og_element_count(pool, buffer->shape),
                                      og_dtype_bytes(buffer->dtype));
        if (buffer->kind == OG_BUFFER_WEIGHT) {
            buffer->offset = og_int(pool, program->weight_bytes);
            program->weight_bytes += padded_bytes(pool, buffer)->constant;
        }
    }

    planner p = {program, graph->arena, pool,
                 .region_of = OG_ARRAY(graph->arena, int, program->buffers.count)};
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
