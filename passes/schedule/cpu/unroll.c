/* Writes short loops out. Lanes along an axis of pairs, pixels or a dozen classes would stand idle,
 * so they go along a longer one, and each does a whole row of the short one. */
#include "passes/schedule/cpu/cpu.h"

enum {
    SHORT = 4,        /* worth writing out whatever its accesses are like */
    LONGEST_ROW = 16, /* of a reduction: past that, it fills enough of its vectors */
    FEWEST_ROWS_JAMMED = 16,
    SHORTEST_ROW_JAMMED = 256,
    FEWEST_JAMMED = 4,
    MOST_JAMMED = 8,
    LARGEST_WIDELY_JAMMED = 9, /* of a window */
    /* In vector instructions: */
    LIGHT = 20,
    LARGEST_UNROLLED = 600,
};

static int kernel_cost(og_arena *arena, const og_kernel *kernel)
{
    int cost = 0;
    for (int i = 0; i <= kernel->stages.count; i++)
        cost += og_stage_cost(arena, og_stage_of(kernel, i));
    return cost;
}

/* The iterations of an inner nest, each with the loops' values filled in. */
typedef struct {
    og_values *values;
    int count;
    og_substitution at[OG_MOST_COPIES];
    og_rewriter points[OG_MOST_COPIES];
} nest;

/* Long sums go by halves, so that their additions need not wait for each other. */
static const og_value *combine(nest *n, const og_value *total, int first, int count)
{
    if (count == 1)
        return og_rewrite_value(&n->points[first], total->operands[0]);
    int left = count <= SHORT ? count - 1 : count / 2;
    const og_value *x = combine(n, total, first, left);
    return og_value_apply(n->values, total->op, x, combine(n, total, first + left, count - left),
                          NULL);
}

static const og_value *fused_sum(nest *n, const og_value *product)
{
    const og_value *sum = og_value_constant(n->values, (og_scalar){product->dtype, 0});
    for (og_rewriter *point = n->points; point < n->points + n->count; point++) {
        const og_value *left = og_rewrite_value(point, product->operands[0]);
        sum = og_value_apply(n->values, OG_FMA, left, og_rewrite_value(point, product->operands[1]),
                             sum);
    }
    return sum;
}

static void write_out_reduction(nest *n, const og_value *reduced, bool is_contraction)
{
    const og_value *term = reduced->operands[0];
    bool is_float_sum = reduced->op == OG_ADD && og_dtype_is(reduced->dtype, OG_FLOATING);
    bool fuses =
        is_contraction && is_float_sum && term->kind == OG_VALUE_APPLY && term->op == OG_MUL;
    const og_value *result = fuses ? fused_sum(n, term) : combine(n, reduced, 0, n->count);
    /* A loop would start from +0, and so never give -0. */
    if (is_float_sum && !fuses)
        result = og_value_apply(n->values, OG_ADD, result,
                                og_value_constant(n->values, (og_scalar){reduced->dtype, 0}), NULL);
    for (int i = 0; i < n->count; i++)
        og_rewrite_as(&n->points[i], reduced, result);
}

static void write_out_scan(nest *n, const og_value *running)
{
    const og_value *so_far = NULL;
    for (int i = 0; i < n->count; i++) {
        const og_value *term = og_rewrite_value(&n->points[i], running->operands[0]);
        so_far = so_far ? og_value_apply(n->values, OG_ADD, so_far, term, NULL) : term;
        og_rewrite_as(&n->points[i], running, so_far);
    }
}

static void copy_stores(og_arena *arena, og_stage *to, const og_stage *from, og_rewriter *copies,
                        int count)
{
    og_each (store, from->stores)
        for (int i = 0; i < count; i++)
            OG_PUSH(arena, to->stores,
                    (og_store){store->slot, og_rewrite_index(&copies[i], store->index),
                               og_rewrite_value(&copies[i], store->value)});
}

static og_kernel *unroll_inner_loops(og_values *values, const og_kernel *kernel, int count)
{
    og_arena *arena = values->graph->arena;
    nest *n = OG_NEW(arena, nest);
    n->values = values;
    n->count = count;
    for (int point = 0; point < count; point++) {
        int64_t rest = point;
        for (int i = kernel->inner.count - 1; i >= 0; i--) {
            const og_expr *loop = kernel->inner.items[i];
            int64_t extent = og_loop_extent(loop)->constant;
            n->at[point].by[loop->number] = og_int(values->graph->exprs, rest % extent);
            rest /= extent;
        }
        n->points[point] = og_substituting(values, &n->at[point]);
    }

    og_kernel *map = og_copy(arena, kernel, 1, sizeof *kernel);
    map->kind = OG_KERNEL_MAP;
    map->inner.count = map->stages.count = 0;
    map->last = (og_stage){0};
    og_each (stage, kernel->stages) {
        const og_value *running = og_running_of(arena, stage);
        if (running)
            write_out_scan(n, running);
        og_each (reduced, stage->reductions)
            write_out_reduction(n, *reduced, kernel->was_contraction);
        copy_stores(arena, &map->last, stage, n->points, count);
    }
    copy_stores(arena, &map->last, &kernel->last, n->points, 1);
    return map;
}

/* A kernel without `loop`, each of whose iterations does those at all of `places`. */
static og_kernel *copy_body(og_values *values, const og_kernel *kernel, const og_expr *loop,
                            const og_expr *const *places, int count)
{
    og_arena *arena = values->graph->arena;
    og_substitution *at = OG_ARRAY(arena, og_substitution, count);
    og_rewriter copies[OG_MOST_COPIES];
    for (int i = 0; i < count; i++) {
        at[i].by[loop->number] = places[i];
        copies[i] = og_substituting(values, &at[i]);
    }

    og_kernel *unrolled = og_copy(arena, kernel, 1, sizeof *kernel);
    unrolled->outer = og_loops_without(arena, kernel->outer, loop);
    unrolled->stages.items = OG_ARRAY(arena, og_stage, kernel->stages.count);
    unrolled->stages.capacity = kernel->stages.count;
    unrolled->last = (og_stage){0};
    for (int number = 0; number <= kernel->stages.count; number++) {
        const og_stage *from = og_stage_of(kernel, number);
        og_stage *to = (og_stage *)og_stage_of(unrolled, number);
        og_each (reduced, from->reductions) {
            for (int i = 0; i < count; i++) {
                const og_value *copy = og_rewrite_value(&copies[i], *reduced);
                if (!og_contains_value(to->reductions, copy))
                    OG_PUSH(arena, to->reductions, copy);
            }
        }
        copy_stores(arena, to, from, copies, count);
    }
    return unrolled;
}

static og_kernel *unroll_outer_loop(og_values *values, const og_kernel *kernel, const og_expr *loop)
{
    int count = (int)og_loop_extent(loop)->constant;
    const og_expr *places[OG_MOST_COPIES] = {0};
    for (int i = 0; i < count; i++)
        places[i] = og_int(values->graph->exprs, i);
    return copy_body(values, kernel, loop, places, count);
}

/* Whether the last outer loop runs through the memory that the inner loops read. */
static bool slides(og_graph *graph, const og_kernel *kernel)
{
    const og_expr *last = og_last_loop(kernel->outer);
    og_value_list values = og_kernel_values(graph->arena, kernel);
    og_each (item, values) {
        const og_value *load = *item;
        if (load->kind != OG_VALUE_LOAD || !(load->loops & OG_INNER_LOOPS))
            continue;
        const og_expr *stride = og_expr_stride(graph->exprs, load->index, last);
        if (!stride || stride->min < -1 || stride->max > SHORT)
            return false;
    }
    return true;
}

/* Whether a loop picks among the parts of a concatenation, or among neighbours in memory that some
 * of `others` walk past. */
static bool picks_parts(og_graph *graph, const og_kernel *kernel, const og_expr *loop,
                        og_loop_set others)
{
    og_value_list values = og_kernel_values(graph->arena, kernel);
    og_each (item, values) {
        const og_value *value = *item;
        if (value->kind == OG_VALUE_GUARDED && value->operands[0]->loops == loop->loops)
            return true;
        if (value->kind == OG_VALUE_LOAD && (value->loops & others) &&
            og_is_consecutive(graph->exprs, value->index, loop))
            return true;
    }
    return false;
}

/* Whether the lanes could move whole records, if they went along another loop than this. */
static bool suits_records(og_graph *graph, const og_kernel *kernel, const og_expr *loop)
{
    bool suits = true;
    og_value_list values = og_kernel_values(graph->arena, kernel);
    og_each (item, values) {
        const og_value *value = *item;
        if (value->kind == OG_VALUE_LOAD && (value->loops & loop->loops))
            suits &= og_dtype_bytes(value->dtype) >= 4;
        suits &= value->kind != OG_VALUE_GUARDED;
    }
    for (int i = 0; i <= kernel->stages.count; i++)
        og_each (store, og_stage_of(kernel, i)->stores)
            suits &= og_dtype_bytes(store->value->dtype) >= 4;
    return suits;
}

/* How many iterations the inner loops have, if they are worth writing out; else 0. */
static int short_nest(og_graph *graph, const og_kernel *kernel)
{
    const og_expr *count = og_iteration_count(graph->exprs, kernel->inner);
    if (kernel->kind == OG_KERNEL_MAP || kernel->kind == OG_KERNEL_SCATTER ||
        !og_expr_is_constant(count) || count->constant > OG_MOST_COPIES ||
        og_iteration_count(graph->exprs, kernel->outer)->max < OG_NOMINAL_LANES)
        return 0;
    int points = (int)count->constant;
    const og_expr *row = og_last_loop(kernel->inner);
    if (slides(graph, kernel))
        return points;
    if (points > LONGEST_ROW || !picks_parts(graph, kernel, row, OG_OUTER_LOOPS))
        return 0;
    /* Rows that are moved an element at a time pay only for costly work in lanes that were idle. */
    bool is_costly = points < LONGEST_ROW && kernel_cost(graph->arena, kernel) > LIGHT;
    return points < OG_NOMINAL_LANES || is_costly || suits_records(graph, kernel, row) ? points : 0;
}

/* A loop's extent if that is a constant of at most `most`; else 0. */
static int extent_up_to(const og_expr *loop, int most)
{
    const og_expr *extent = og_loop_extent(loop);
    return og_expr_is_constant(extent) && extent->constant <= most ? (int)extent->constant : 0;
}

/* Whether writing out a map's last loops, in `room` copies, would leave a long one last. */
static bool uncovers_long_loop(const og_kernel *kernel, int room)
{
    for (int i = kernel->outer.count - 1; i >= 0 && room > 0; i--) {
        if (og_loop_extent(kernel->outer.items[i])->max >= OG_NOMINAL_LANES)
            return true;
        int extent = extent_up_to(kernel->outer.items[i], room);
        room = extent ? room / extent : 0;
    }
    return false;
}

static const og_expr *short_loop_of_map(og_graph *graph, const og_kernel *kernel, int room)
{
    if (kernel->outer.count < 2)
        return NULL;
    const og_expr *last = og_last_loop(kernel->outer);
    const og_expr *before = kernel->outer.items[kernel->outer.count - 2];
    int most = room < SHORT ? room : SHORT;
    if (extent_up_to(last, most) ||
        (extent_up_to(last, OG_NOMINAL_LANES - 1) && uncovers_long_loop(kernel, room) &&
         suits_records(graph, kernel, last)))
        return last;
    /* This does away with guards, or with passes over memory. */
    return extent_up_to(before, most) && picks_parts(graph, kernel, before, last->loops) ? before
                                                                                         : NULL;
}

/* The work of the inner loops that is the same for each step of `loop`. */
static int shared_cost(og_arena *arena, const og_kernel *kernel, const og_expr *loop)
{
    int cost = 0;
    og_value_list values = og_kernel_values(arena, kernel);
    og_each (value, values)
        if ((*value)->kind == OG_VALUE_APPLY && ((*value)->loops & OG_INNER_LOOPS) &&
            !((*value)->loops & loop->loops))
            cost += og_op_cost((*value)->op, (*value)->dtype);
    return cost;
}

/* As when the columns of a long, narrow table are summed. */
static const og_expr *short_loop_of_reduction(og_graph *graph, const og_kernel *kernel, int room)
{
    const og_expr *last = og_last_loop(kernel->outer);
    if (last && extent_up_to(last, room) && shared_cost(graph->arena, kernel, last) > SHORT)
        return last;
    int extent = last ? extent_up_to(last, room < LONGEST_ROW ? room : LONGEST_ROW) : 0;
    if (!extent || !picks_parts(graph, kernel, last, OG_INNER_LOOPS))
        return NULL;
    return extent <= SHORT || (extent % OG_NOMINAL_LANES && suits_records(graph, kernel, last))
               ? last
               : NULL;
}

/* The next outer loop to write out, in at most `room` copies; or NULL. */
static const og_expr *short_outer_loop(og_graph *graph, const og_kernel *kernel, int room)
{
    const og_expr *last = og_last_loop(kernel->outer);
    switch (kernel->kind) {
    case OG_KERNEL_MAP: return short_loop_of_map(graph, kernel, room);
    case OG_KERNEL_REDUCE: return short_loop_of_reduction(graph, kernel, room);
    /* An update that reads what a masked store has just written would wait for it. */
    case OG_KERNEL_SCATTER:
        return kernel->outer.count == 1 && extent_up_to(last, SHORT) ? last : NULL;
    case OG_KERNEL_SCAN:
    case OG_KERNEL_COMPRESS:
    case OG_KERNEL_ATTENTION:
    case OG_KERNEL_RECURRENCE:
    case OG_KERNEL_CONTRACT: break;
    }
    return NULL;
}

/* By buffer, then by the part of the index that varies, then by offset. */
static bool precedes(og_exprs *pool, const og_store *a, const og_store *b)
{
    if (a->slot != b->slot)
        return a->slot < b->slot;
    const og_expr *a_base = og_expr_offset(pool, a->index, -a->index->constant);
    const og_expr *b_base = og_expr_offset(pool, b->index, -b->index->constant);
    return a_base == b_base ? a->index->constant < b->index->constant : a_base->id < b_base->id;
}

/* Brings neighbours together, to be stored together. No two stores of a stage are to one place. */
static void sort_stores(og_exprs *pool, og_stage *stage)
{
    og_store *stores = stage->stores.items;
    for (int i = 1; i < stage->stores.count; i++) {
        og_store next = stores[i];
        int place = i;
        for (; place > 0 && precedes(pool, &next, &stores[place - 1]); place--)
            stores[place] = stores[place - 1];
        stores[place] = next;
    }
}

/* Copies share whatever does not change between them, so the cost shows only once they are made. */
static bool adopt_if_small(og_graph *graph, og_cpu_schedule *schedule, og_kernel *unrolled,
                           int copies)
{
    if (kernel_cost(graph->arena, unrolled) > LARGEST_UNROLLED)
        return false;
    og_each (stage, unrolled->stages)
        sort_stores(graph->exprs, stage);
    sort_stores(graph->exprs, &unrolled->last);
    schedule->kernel = unrolled;
    schedule->copies *= copies;
    return true;
}

/* As many as waste least of a row, counting two for what each batch of them reads beyond itself. */
static int windows_to_jam(const og_cpu *cpu, const og_expr *row, int points)
{
    int best = FEWEST_JAMMED, most = points > LARGEST_WIDELY_JAMMED ? 0 : cpu->vector_registers / 4;
    int64_t last = row->max - 1;
    for (int count = best + 1; og_expr_is_constant(row) && count <= most && count <= row->max;
         count++)
        if ((last / count + 1) * (count + 2) < (last / best + 1) * (best + 2))
            best = count;
    return best;
}

/* With the channels in the lanes, neighbouring windows share most of their loads, and all their
 * weights. So several are done together, and the last of a row are drawn back to end with it. */
static void jam_windows(og_values *values, og_cpu_schedule *schedule, const og_cpu *cpu)
{
    og_graph *graph = values->graph;
    og_exprs *pool = graph->exprs;
    const og_kernel *kernel = schedule->kernel;
    if (kernel->outer.count < 2 || kernel->draws || og_reads_own_stores(graph->arena, kernel))
        return;
    const og_expr *row = kernel->outer.items[kernel->outer.count - 2],
                  *extent = og_loop_extent(row);
    int windows = windows_to_jam(cpu, extent, schedule->copies);
    const og_expr *count = og_int(pool, windows), *places[MOST_JAMMED];
    if (extent->max < windows ||
        og_loop_extent(og_last_loop(kernel->outer))->max < OG_NOMINAL_LANES)
        return;
    const og_expr *loop = og_expr_loop(pool, row->number, og_expr_ceil_div(pool, extent, count));
    const og_expr *first =
        og_expr_min(pool, og_expr_mul(pool, loop, count), og_expr_sub(pool, extent, count));
    for (int i = 0; i < windows; i++)
        places[i] = og_expr_offset(pool, first, i);
    og_kernel *jammed = copy_body(values, kernel, row, places, windows);
    if (loop->kind == OG_EXPR_LOOP) {
        jammed->outer.items[jammed->outer.count - 1] = loop;
        OG_PUSH(graph->arena, jammed->outer, og_last_loop(kernel->outer));
    }
    bool pays =
        4 * kernel_cost(graph->arena, jammed) < 3 * windows * kernel_cost(graph->arena, kernel);
    if (pays && adopt_if_small(graph, schedule, jammed, 1) && extent->min < windows)
        schedule->condition = og_expr_at_most(pool, count, extent);
}

void og_unroll_short_loops(og_values *values, og_cpu_schedule *schedule, const og_cpu *cpu)
{
    og_graph *graph = values->graph;
    int points = short_nest(graph, schedule->kernel), room = OG_MOST_COPIES;
    bool are_windows =
        points && schedule->kernel->inner.count > 1 && slides(graph, schedule->kernel);
    if (points &&
        adopt_if_small(graph, schedule, unroll_inner_loops(values, schedule->kernel, points),
                       points) &&
        are_windows)
        jam_windows(values, schedule, cpu);
    for (const og_expr *loop; (loop = short_outer_loop(graph, schedule->kernel, room));) {
        int count = (int)og_loop_extent(loop)->constant;
        if (!adopt_if_small(graph, schedule, unroll_outer_loop(values, schedule->kernel, loop),
                            count))
            return;
        room /= count;
    }
}

/* Whether a kernel only reduces the rows of one matrix, and so waits for one stream of memory. */
static bool reads_one_matrix(og_graph *graph, const og_kernel *kernel)
{
    const og_expr *rows = og_last_loop(kernel->outer), *row = og_last_loop(kernel->inner);
    if (kernel->kind != OG_KERNEL_REDUCE || !rows || !row || kernel->stages.count > 1 ||
        kernel->stages.items[0].stores.count || og_loop_extent(rows)->max < FEWEST_ROWS_JAMMED ||
        og_loop_extent(row)->max < SHORTEST_ROW_JAMMED ||
        og_stage_cost(graph->arena, kernel->stages.items) > OG_COSTLIEST_MEMORY_BOUND)
        return false;
    int matrices = 0;
    og_value_list values = og_kernel_values(graph->arena, kernel);
    og_each (item, values) {
        const og_value *load = *item;
        if (load->kind != OG_VALUE_LOAD)
            continue;
        if (kernel->slots.items[load->slot].written ||
            ((load->loops & row->loops) && !og_is_consecutive(graph->exprs, load->index, row)))
            return false;
        matrices += (load->loops & rows->loops) && (load->loops & row->loops) &&
                    !og_is_consecutive(graph->exprs, load->index, rows);
    }
    return matrices == 1;
}

void og_unroll_and_jam_rows(og_values *values, og_cpu_schedule *schedule)
{
    og_graph *graph = values->graph;
    og_exprs *pool = graph->exprs;
    if (!reads_one_matrix(graph, schedule->kernel))
        return;
    const og_expr *rows = og_last_loop(schedule->kernel->outer), *extent = og_loop_extent(rows);
    const og_expr *share = og_expr_ceil_div(pool, extent, og_int(pool, OG_STREAMS));
    const og_expr *loop = og_expr_loop(pool, rows->number, share), *places[OG_STREAMS] = {loop};
    for (int i = 1; i < OG_STREAMS; i++) { /* one that would be past the end repeats the first */
        const og_expr *place = og_expr_add(pool, loop, og_expr_scale(pool, share, i));
        places[i] = og_expr_select(pool, og_expr_less(pool, place, extent), place, loop);
    }
    schedule->kernel = copy_body(values, schedule->kernel, rows, places, OG_STREAMS);
    if (loop->kind == OG_EXPR_LOOP)
        OG_PUSH(graph->arena, schedule->kernel->outer, loop);
    schedule->copies *= OG_STREAMS;
}
