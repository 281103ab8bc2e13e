/* Writes short loops out. Lanes along an axis of pairs, pixels or a dozen classes would stand idle,
 * so they go along a longer one, and each does a whole row of the short one. */
#include "codegen/cpu.h"

enum {
    SHORT = 4,              /* worth writing out whatever its accesses are like */
    MOST_COPIES = 16,       /* past that, a row fills enough of its vectors */
    LARGEST_WINDOW = 32,    /* which overlaps the next, and so is no row */
    FEWEST_ROWS = 8,        /* that give the lanes something to do */
    LARGEST_UNROLLED = 600, /* vector instructions */
};

static int kernel_cost(og_arena *arena, const og_kernel *kernel)
{
    int cost = 0;
    for (int i = 0; i <= kernel->stages.count; i++)
        cost += og_stage_cost(arena, og_stage_of(kernel, i));
    return cost;
}

static bool has_stride(og_exprs *pool, const og_expr *index, const og_expr *loop, int64_t stride)
{
    return og_expr_stride(pool, index, loop) == og_int(pool, stride);
}

/* The iterations of an inner nest, each with the loops' values filled in. */
typedef struct {
    og_values *values;
    int count;
    og_substitution at[LARGEST_WINDOW];
    og_rewriter points[LARGEST_WINDOW];
} nest;

static void settle(nest *n, const og_value *old, const og_value *replacement)
{
    for (int i = 0; i < n->count; i++)
        og_rewrite_as(&n->points[i], old, replacement);
}

/* Each total starts as it would in a loop. A float sum's +0 is the only start that can show. */
static void write_out(nest *n, const og_value *total)
{
    bool is_running = total->kind == OG_VALUE_RUNNING;
    bool from_zero = !is_running && total->op == OG_ADD && og_dtype_is(total->dtype, OG_FLOATING);
    const og_value *so_far =
        from_zero ? og_value_constant(n->values, (og_scalar){total->dtype, 0}) : NULL;
    for (int i = 0; i < n->count; i++) {
        const og_value *term = og_rewrite_value(&n->points[i], total->operands[0]);
        so_far = so_far ? og_value_apply(n->values, total->op, so_far, term, NULL) : term;
        if (is_running)
            og_rewrite_as(&n->points[i], total, so_far);
    }
    if (!is_running)
        settle(n, total, so_far);
}

/* Each store's copies come together, so that they can be interleaved. */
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
            write_out(n, running);
        og_each (reduced, stage->reductions)
            write_out(n, *reduced);
        copy_stores(arena, &map->last, stage, n->points, count);
    }
    copy_stores(arena, &map->last, &kernel->last, n->points, 1);
    return map;
}

static og_kernel *unroll_outer_loop(og_values *values, const og_kernel *kernel, const og_expr *loop)
{
    og_arena *arena = values->graph->arena;
    int count = (int)og_loop_extent(loop)->constant;
    og_substitution *at = OG_ARRAY(arena, og_substitution, count);
    og_rewriter copies[MOST_COPIES];
    for (int i = 0; i < count; i++) {
        at[i].by[loop->number] = og_int(values->graph->exprs, i);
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

/* How many iterations the inner loops have, if they are worth writing out; else 0. */
static int short_nest(og_graph *graph, const og_kernel *kernel)
{
    const og_expr *count = og_iteration_count(graph->exprs, kernel->inner);
    if (kernel->kind == OG_KERNEL_MAP || kernel->kind == OG_KERNEL_SCATTER ||
        !og_expr_is_constant(count) || count->constant > LARGEST_WINDOW ||
        og_iteration_count(graph->exprs, kernel->outer)->max < FEWEST_ROWS)
        return 0;
    return count->constant <= MOST_COPIES || slides(graph, kernel) ? (int)count->constant : 0;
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
            has_stride(graph->exprs, value->index, loop, 1))
            return true;
    }
    return false;
}

/* Whether a loop only picks the fields of records that can be moved whole, and does not fill
 * vectors as it is. */
static bool picks_fields(og_graph *graph, const og_kernel *kernel, const og_expr *loop)
{
    bool only_fields = og_loop_extent(loop)->constant % 8 != 0;
    og_value_list values = og_kernel_values(graph->arena, kernel);
    og_each (item, values) {
        const og_value *value = *item;
        if (value->kind == OG_VALUE_LOAD && (value->loops & loop->loops))
            only_fields &= has_stride(graph->exprs, value->index, loop, 1) &&
                           og_dtype_bytes(value->dtype) >= 4;
        only_fields &= value->kind != OG_VALUE_GUARDED;
    }
    og_each (store, kernel->last.stores)
        only_fields &= og_dtype_bytes(store->value->dtype) >= 4;
    return only_fields;
}

/* The next outer loop to write out, given that `copies` have been made already; or NULL. */
static const og_expr *short_outer_loop(og_graph *graph, const og_kernel *kernel, int64_t copies)
{
    int last = kernel->outer.count - 1;
    for (int position = last; position >= 0 && position >= last - 1; position--) {
        const og_expr *loop = kernel->outer.items[position], *extent = og_loop_extent(loop);
        if (!og_expr_is_constant(extent) || extent->constant > MOST_COPIES / copies)
            continue;
        bool is_short = extent->constant <= SHORT;
        if (kernel->kind == OG_KERNEL_REDUCE) {
            if (is_short && picks_parts(graph, kernel, loop, OG_INNER_LOOPS))
                return loop;
        } else if (kernel->kind != OG_KERNEL_MAP || last == 0) {
            return NULL;
        } else if (position < last) {
            if (is_short && picks_parts(graph, kernel, loop, kernel->outer.items[last]->loops))
                return loop;
        } else if (is_short ||
                   (picks_fields(graph, kernel, loop) &&
                    og_loop_extent(kernel->outer.items[last - 1])->max >= FEWEST_ROWS)) {
            return loop;
        }
    }
    return NULL;
}

/* Copies share whatever does not change between them, so the cost shows only once they are made. */
static bool adopt_if_small(og_arena *arena, og_cpu_plan *plan, og_kernel *unrolled, int copies)
{
    if (kernel_cost(arena, unrolled) > LARGEST_UNROLLED)
        return false;
    plan->kernel = unrolled;
    plan->copies *= copies;
    return true;
}

void og_unroll_short_loops(og_values *values, og_cpu_plan *plan)
{
    og_graph *graph = values->graph;
    int points = short_nest(graph, plan->kernel), copies = 1;
    if (points)
        adopt_if_small(graph->arena, plan, unroll_inner_loops(values, plan->kernel, points),
                       points);
    for (const og_expr *loop; (loop = short_outer_loop(graph, plan->kernel, copies));) {
        int count = (int)og_loop_extent(loop)->constant;
        if (!adopt_if_small(graph->arena, plan, unroll_outer_loop(values, plan->kernel, loop),
                            count))
            return;
        copies *= count;
    }
}
