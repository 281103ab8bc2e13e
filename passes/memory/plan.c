/* Lays out the weights and the workspace.
 *
 * Sizes may be symbolic, so the workspace is a row of regions, each as large as the largest of the
 * temporaries that share it. A size may also be unknown until the host has bound a symbol,
 * so each stretch between two bindings adds regions of its own and leaves the earlier ones be.
 * The block of a loop or a branch has a row of its own after those, for as long as it runs. */
#include "ir/schedule/schedule.h"
#include "passes/memory/lifetimes.h"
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
    const og_expr *bytes; /* which may lack the padding */
    OG_LIST(og_buffer *) buffers;
    const og_expr *offset;
    og_expr_list outgrown; /* long sizes that it must hold too, until it is fixed */
    int64_t estimate;      /* with the padding */
} region;

typedef OG_LIST(int) region_numbers;

typedef OG_LIST(og_buffer *) buffer_list;

/* The program as it was before any step was added. */
typedef struct {
    og_program *program;
    const og_step *steps;
    const int *closers;
    int sizing_steps;
    buffer_list *arriving;   /* by step: the temporaries that it is the first to use */
    region_numbers *leaving; /* by step: the regions whose buffer it is the last to use */
    bool *sets_a_size;       /* by symbol number: some temporary's size depends on it */
    bool *is_late;           /* by symbol number: it has no value when the sizes have been found */
} outline;

/* For one block. */
typedef struct {
    const outline *outline;
    og_program *program;
    og_arena *arena;
    og_exprs *exprs;
    OG_LIST(region) regions;
    int fixed;             /* regions before this one have their offsets, and can no longer grow */
    region_numbers unused; /* in the order in which they became so */
    buffer_list resizing;  /* those that have yet to get their offsets */
    const og_expr *end;    /* the workspace's size so far, in terms of such symbols */
    const og_expr *total;  /* and without them */
    const og_expr *peak;   /* the most that a block inside has needed */
    bool is_per_tile;      /* the row is in each thread's scratch, and of a fixed size */
    bool is_sizing;        /* the steps being added come before program->sizing_steps */
} planner;

static const og_expr *padded(og_exprs *pool, const og_expr *bytes)
{
    const og_expr *unit = og_int(pool, OG_BUFFER_ALIGNMENT);
    return og_expr_mul(pool, og_expr_ceil_div(pool, bytes, unit), unit);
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

static void allocate(planner *p, og_buffer *buffer)
{
    if (buffer->resizing) {
        OG_PUSH(p->arena, p->resizing, buffer);
        return;
    }
    buffer->is_per_tile = p->is_per_tile;
    if (p->is_per_tile)
        buffer->bytes = og_int(p->exprs, buffer->bytes->max);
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
    OG_PUSH(p->arena, p->outline->leaving[buffer->last_step], chosen);
    OG_PUSH(p->arena, p->regions.items[chosen].buffers, buffer);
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

/* Returns where the room begins. */
static const og_expr *extend(planner *p, const og_expr *bytes)
{
    const og_expr *offset = p->end, *room = padded(p->exprs, bytes);
    p->end = og_expr_add(p->exprs, p->end, room);
    p->total = og_expr_add(p->exprs, p->total, room);
    return offset;
}

/* Reserving checks for overflow, which binding does not. */
static void reserve(planner *p, const og_expr **kept)
{
    add_step(p, (og_step){.kind = OG_STEP_RESERVE, .bytes = p->end, .kept = *kept});
    *kept = p->end;
}

static void name_end(planner *p, const og_expr **kept)
{
    reserve(p, kept);
    const og_value *value = og_value_index(&p->program->values, OG_I64, p->end);
    const char *name = og_format(p->arena, "offset%d", p->program->steps.count);
    p->end = *kept = og_expr_symbol(p->exprs, name, 0, INT64_MAX);
    add_step(p, (og_step){.kind = OG_STEP_BIND, .symbol = p->end, .value = value});
}

/* What may be resized comes last, where it can grow. What is put aside for it stays where it is
 * meanwhile, and leaves a gap as large as itself, so that moving it overwrites none of it. */
static void place_resizing(planner *p, const og_expr **kept)
{
    bool has_gap = false;
    og_each (buffer, p->resizing) {
        has_gap |= (*buffer)->resizing == OG_PUT_ASIDE;
        (*buffer)->offset = extend(p, (*buffer)->bytes);
    }
    if (has_gap)
        name_end(p, kept);
    og_each (buffer, p->resizing)
        if (has_gap)
            (*buffer)->offset = extend(p, (*buffer)->bytes);
    p->resizing.count = 0;
}

/* Gives the new regions their offsets, and reserves them. */
static void fix_offsets(planner *p)
{
    const og_expr *kept = p->end;
    bool grows = p->fixed < p->regions.count || p->resizing.count;
    while (p->fixed < p->regions.count) {
        region *r = &p->regions.items[p->fixed++];
        OG_PUSH(p->arena, r->outgrown, r->bytes);
        r->bytes = greatest(p->exprs, r->outgrown.items, r->outgrown.count);
        r->offset = extend(p, r->bytes);
        if (p->end->weight >= LONGEST_OFFSET)
            name_end(p, &kept);
    }
    place_resizing(p, &kept);
    if (grows && !p->is_per_tile)
        reserve(p, &kept);
}

/* The last step of the loop or the branch that `step` begins, or else itself. */
static int last_of(const outline *o, int step)
{
    while (o->closers[step] != step)
        step = o->closers[step];
    return step;
}

static void take_step(planner *p, int step)
{
    const outline *o = p->outline;
    og_each (buffer, o->arriving[step])
        allocate(p, *buffer);
    og_each (number, o->leaving[last_of(o, step)])
        OG_PUSH(p->arena, p->unused, *number);
}

/* Whether no size changes in these steps, so that all their room can be reserved before them. */
static bool is_steady(const outline *o, int begin, int end)
{
    for (int i = begin; i < end; i++)
        if (o->steps[i].kind == OG_STEP_BIND && o->sets_a_size[o->steps[i].symbol->number])
            return false;
    return true;
}

static bool needs_room(const og_step *step)
{
    return step->kind != OG_STEP_BIND && step->kind != OG_STEP_CHECK;
}

static void note_late(void *state, const og_expr *part)
{
    planner *p = state;
    if (part->kind == OG_EXPR_SYMBOL && p->outline->is_late[part->number])
        p->peak = NULL;
}

/* A block that will not run needs no room, if that is known when the sizes are. */
static const og_expr *need_of(planner inner, const og_expr *runs)
{
    const og_expr *most = og_expr_max(inner.exprs, inner.total, inner.peak);
    og_expr_walk(runs, note_late, &inner);
    return inner.peak ? og_expr_mul(inner.exprs, runs, most) : most;
}

static void plan_block(planner *p, int begin, int end, const og_step *repeat);

/* A tile's temporaries come after the scratch that its kernels need. */
static void plan_tiles(const planner *p, int begin, int end)
{
    int64_t bytes = 0;
    for (int i = begin; i < end; i++)
        if (og_task_scratch_bytes(&p->outline->steps[i]) > bytes)
            bytes = og_task_scratch_bytes(&p->outline->steps[i]);
    const og_expr *start = og_int(p->exprs, bytes);
    planner tiles = {p->outline,   p->program,     p->arena,           p->exprs,
                     .end = start, .total = start, .is_per_tile = true};
    plan_block(&tiles, begin, end, NULL);
    if (tiles.total->constant > p->program->task_scratch_bytes)
        p->program->task_scratch_bytes = tiles.total->constant;
}

static void add_steps(planner *p, int begin, int end)
{
    const outline *o = p->outline;
    const og_expr *one = og_int(p->exprs, 1), *runs = one;
    for (int i = begin; i < end; i = o->closers[i] + (o->closers[i] == i)) {
        const og_step *step = &o->steps[i];
        bool is_hoisted =
            step->kind == OG_STEP_REPEAT && i + 1 < o->closers[i] && is_steady(o, i, o->closers[i]);
        if (!is_hoisted)
            add_step(p, *step);
        if (o->closers[i] == i)
            continue;
        if (step->kind == OG_STEP_TILES) {
            plan_tiles(p, i + 1, o->closers[i]);
            continue;
        }
        runs = step->kind == OG_STEP_IF     ? step->condition
               : step->kind == OG_STEP_ELSE ? og_expr_sub(p->exprs, one, runs)
                                            : one;
        planner inner = {o,
                         p->program,
                         p->arena,
                         p->exprs,
                         .end = p->end,
                         .total = p->total,
                         .peak = og_int(p->exprs, 0),
                         .is_sizing = p->is_sizing};
        plan_block(&inner, i + 1, o->closers[i], is_hoisted ? step : NULL);
        /* While sizes are being found, the host keeps count of what it reserves. */
        if (!p->is_sizing && (inner.total != p->total || !og_expr_is(inner.peak, 0)))
            p->peak = og_expr_max(p->exprs, p->peak, need_of(inner, runs));
    }
}

/* With a `repeat`, the block is one stretch, which is reserved before that step. */
static void plan_block(planner *p, int begin, int end, const og_step *repeat)
{
    const outline *o = p->outline;
    for (int stop = begin; begin < end; begin = stop) {
        p->is_sizing = begin < o->sizing_steps;
        for (bool goes_on = true;
             stop < end && (repeat || (goes_on && needs_room(&o->steps[stop])));
             stop = last_of(o, stop) + 1) {
            take_step(p, stop);
            goes_on = o->closers[stop] == stop || o->steps[stop].kind == OG_STEP_TILES;
        }
        fix_offsets(p);
        if (repeat)
            add_step(p, *repeat);
        if (stop == begin)
            take_step(p, stop++);
        add_steps(p, begin, stop);
    }
    og_each (r, p->regions)
        og_each (buffer, r->buffers)
            (*buffer)->offset = r->offset;
}

static outline outline_of(og_program *program)
{
    og_arena *arena = program->graph->arena;
    int count = program->steps.count, symbols = og_exprs_symbol_count(program->graph->exprs);
    outline o = {program,
                 program->steps.items,
                 og_match_steps(program),
                 program->sizing_steps,
                 OG_ARRAY(arena, buffer_list, count),
                 OG_ARRAY(arena, region_numbers, count),
                 OG_ARRAY(arena, bool, symbols),
                 OG_ARRAY(arena, bool, symbols)};
    og_each (buffer, program->buffers) {
        if ((*buffer)->kind != OG_BUFFER_TEMPORARY)
            continue;
        OG_PUSH(arena, o.arriving[(*buffer)->first_step], *buffer);
        if (!(*buffer)->is_per_tile)
            og_flag_symbols((*buffer)->bytes, o.sets_a_size, true);
    }
    for (int i = o.sizing_steps; i < count; i++)
        if (o.steps[i].kind == OG_STEP_BIND)
            o.is_late[o.steps[i].symbol->number] = true;
    return o;
}

static void lay_out_workspace(og_program *program)
{
    og_graph *graph = program->graph;
    outline o = outline_of(program);
    const og_expr *none = og_int(graph->exprs, 0);
    planner p = {&o, program, graph->arena, graph->exprs, .end = none, .total = none, .peak = none};
    int count = program->steps.count;
    program->steps.items = NULL;
    program->steps.count = program->steps.capacity = program->sizing_steps = 0;
    plan_block(&p, 0, count, NULL);
    program->workspace_bytes = p.peak == none ? p.total : og_expr_max(p.exprs, p.total, p.peak);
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
    og_find_lifetimes(program);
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

    lay_out_workspace(program);
    og_find_lifetimes(program);
    if (og_exprs_take_overflow(pool))
        return og_error(graph->module->diags, graph->span,
                        "the workspace of '%s' is too large to address", graph->name);
    return true;
}
