/* Scatters, whose results must be those of making the updates in order. */
#include "passes/schedule/gpu/gpu.h"

enum {
    UPDATES_FOR_EACH_BIN = 4,      /* fewer do not pay for a block's own copy of the bins */
    UPDATES_IN_A_BLOCK = 16384,    /* of such a histogram */
    FEWEST_SORTED_UPDATES = 256,   /* a thread makes fewer in the time of the sort's launches */
    MOST_SORTED_COLUMNS = 1 << 14, /* more fill the GPU by themselves */
};

/* Sums and extremes of integers come out the same in any order, and the GPU makes them atomically.
 */
static bool is_atomic(const og_store *store)
{
    const og_value *value = store->value, *old = value->operands[0];
    return value->kind == OG_VALUE_APPLY && old->kind == OG_VALUE_LOAD &&
           old->slot == store->slot && old->index == store->index &&
           og_dtype_is(value->dtype, OG_INTEGER) && og_dtype_bytes(value->dtype) >= 4 &&
           (value->op == OG_ADD || value->op == OG_MINIMUM || value->op == OG_MAXIMUM);
}

static void note_falling(void *may_fall, const og_expr *part)
{
    bool falls = part->kind > OG_EXPR_PRODUCT || part->min < 0;
    for (int i = 0; i < part->term_count; i++)
        falls |= part->terms[i].coefficient < 0;
    *(bool *)may_fall |= falls;
}

static const og_expr *greatest_of(void *pool, const og_expr *leaf)
{
    return leaf->kind == OG_EXPR_SYMBOL ? leaf : og_expr_offset(pool, leaf->lhs, -1);
}

/* One more than the greatest that an index can be, or NULL if that is not known. */
static const og_expr *count_bins(og_exprs *pool, const og_expr *index)
{
    bool may_fall = false;
    og_expr_walk(index, note_falling, &may_fall);
    return may_fall ? NULL
                    : og_expr_offset(pool, og_expr_rewrite(pool, index, greatest_of, pool), 1);
}

static og_gpu_variant *add_for_each_update(og_graph *graph, const og_kernel *kernel,
                                           og_gpu_strategy strategy, int64_t in_a_block,
                                           og_gpu_schedule *out)
{
    og_gpu_variant *variant =
        og_gpu_add_variant(graph, out, og_gpu_general_variant(graph, kernel), strategy);
    variant->narrow = false; /* the two nests' counts fit, but their product may not */
    og_expr_list loops = {0};
    OG_PUSH(graph->arena, loops, kernel->inner.items[0]);
    og_each (loop, kernel->outer)
        OG_PUSH(graph->arena, loops, *loop);
    variant->outer = og_gpu_range_of(graph, variant, loops);
    variant->blocks =
        og_expr_ceil_div(graph->exprs, variant->outer.items, og_int(graph->exprs, in_a_block));
    return variant;
}

static const og_expr *count_updates(og_exprs *pool, const og_kernel *kernel)
{
    return og_iteration_count(pool, kernel->inner);
}

static void add_histogram(og_graph *graph, const og_kernel *kernel, const og_store *store,
                          og_gpu_schedule *out)
{
    og_exprs *pool = graph->exprs;
    const og_expr *bins = count_bins(pool, store->index);
    if (!bins)
        return;
    int64_t room = UPDATES_IN_A_BLOCK / UPDATES_FOR_EACH_BIN;
    const og_expr *updates =
        og_expr_mul(pool, count_updates(pool, kernel), og_iteration_count(pool, kernel->outer));
    const og_expr *pays =
        og_expr_min(pool, og_expr_at_most(pool, bins, og_int(pool, room)),
                    og_expr_less(pool, og_expr_scale(pool, bins, UPDATES_FOR_EACH_BIN), updates));
    if (pays->max == 0)
        return;
    og_gpu_variant *variant =
        add_for_each_update(graph, kernel, OG_GPU_HISTOGRAM, UPDATES_IN_A_BLOCK, out);
    variant->condition = pays;
    variant->histogram.bins = bins;
    variant->histogram.updates = UPDATES_IN_A_BLOCK;
    variant->histogram.room = (int)(bins->max < room ? bins->max : room);
}

/* Whether two updates collide in every column if they do in one. */
static bool moves_whole_rows(og_exprs *pool, const og_kernel *kernel, const og_expr *index)
{
    og_each (loop, kernel->outer) {
        const og_expr *stride = og_expr_stride(pool, index, *loop);
        if (!stride || stride->loops || stride->has_opaque)
            return false;
    }
    return kernel->stages.count == 1 && kernel->stages.items[0].stores.count == 1 &&
           kernel->last.stores.count == 0;
}

static void add_sorted(og_graph *graph, const og_kernel *kernel, const og_store *store,
                       og_gpu_schedule *out)
{
    og_exprs *pool = graph->exprs;
    const og_expr *updates = count_updates(pool, kernel);
    const og_expr *columns = og_iteration_count(pool, kernel->outer);
    const og_expr *limits[] = {
        og_expr_at_most(pool, og_int(pool, FEWEST_SORTED_UPDATES), updates),
        og_expr_less(pool, og_int(pool, 0), columns),
        og_expr_at_most(pool, columns, og_int(pool, MOST_SORTED_COLUMNS)),
        og_expr_less(pool, og_expr_mul(pool, updates, columns), og_int(pool, OG_NARROW_LIMIT))};
    const og_expr *pays = og_expr_product(pool, limits, OG_COUNT(limits));
    if (pays->max == 0 || !moves_whole_rows(pool, kernel, store->index))
        return;
    og_gpu_variant *variant = og_gpu_add_variant(graph, out, og_gpu_general_variant(graph, kernel),
                                                 OG_GPU_SORTED_SCATTER);
    variant->condition = pays;
    variant->narrow = true; /* so that a place and an update's number make one key */
    variant->outer = og_gpu_range_of(graph, variant, kernel->outer);
    variant->inner = og_gpu_range_of(graph, variant, kernel->inner);
    variant->phases = og_expr_offset(pool, og_gpu_count_merges(pool, updates), 2);
    variant->phase = og_expr_symbol(pool, "phase", 0, variant->phases->max);
    const og_expr *is_last =
        og_expr_less(pool, og_expr_offset(pool, variant->phases, -2), variant->phase);
    const og_expr *threads =
        og_expr_select(pool, is_last, og_expr_mul(pool, updates, columns), updates);
    variant->blocks = og_expr_ceil_div(pool, threads, og_int(pool, OG_BLOCK));
    out->scratch_bytes =
        og_expr_mul(pool, og_expr_scale(pool, updates, 2 * sizeof(uint64_t)), pays);
}

void og_gpu_schedule_scatter(og_graph *graph, const og_kernel *kernel, og_gpu_schedule *out)
{
    const og_store *store = kernel->stages.items[0].stores.items;
    if (is_atomic(store)) {
        add_histogram(graph, kernel, store, out);
        add_for_each_update(graph, kernel, OG_GPU_ATOMIC_SCATTER, OG_BLOCK, out);
    } else {
        add_sorted(graph, kernel, store, out);
        og_gpu_schedule_in_order(graph, kernel, out, OG_GPU_ORDERED_SCATTER);
    }
}
