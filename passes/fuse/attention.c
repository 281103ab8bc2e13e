/* Finds attention in the primitives that the language and the exporters spell it with. */
#include "ir/kernel/attention.h"

#include "ir/build/rewrite.h"
#include "passes/fuse/fuser.h"

#include <math.h>
#include <string.h>

enum {
    SHORTEST_HEAD = 8,
    LONGEST_HEAD = 512,
    MOST_PARTS = 40, /* of the pattern, and of a mask */
};

/* The nodes between the two products, so far. */
typedef struct {
    const og_node *items[MOST_PARTS];
    int count;
} parts;

static bool is_among(const parts *p, const og_node *node)
{
    for (int i = 0; i < p->count; i++)
        if (p->items[i] == node)
            return true;
    return false;
}

/* Passes on `node`, as a part, if it is that op; else NULL. */
static const og_node *take(parts *p, const og_node *node, og_op op)
{
    if (!node || node->op != op || p->count == MOST_PARTS)
        return NULL;
    if (!is_among(p, node))
        p->items[p->count++] = node;
    return node;
}

static const og_node *operand(const og_node *node, int position)
{
    return node ? node->operands[position] : NULL;
}

static bool is_number(const og_node *node, double value)
{
    return node && node->op == OG_FILL && og_scalar_to_float(node->attributes.value) == value;
}

/* x, if `node` is `where(x == unwanted, replacement, x)`; else `node`. */
static const og_node *unreplaced(parts *p, const og_node *node, double unwanted, double replacement)
{
    if (!take(p, node, OG_WHERE))
        return node;
    const og_node *test = take(p, node->operands[0], OG_EQUAL), *x = node->operands[2];
    return operand(test, 0) == x && is_number(operand(test, 1), unwanted) &&
                   is_number(node->operands[1], replacement)
               ? x
               : NULL;
}

/* What `node` reduces along its last axis, which it keeps with an extent of 1. */
static const og_node *rows_reduced_by(parts *p, const og_node *node, og_op combine)
{
    const og_node *reduce = take(p, operand(take(p, node, OG_RESHAPE), 0), OG_REDUCE);
    if (!reduce || reduce->attributes.combine != combine ||
        reduce->attributes.axes != 1U << reduce->shape.rank ||
        node->shape.rank != reduce->shape.rank + 1)
        return NULL;
    return og_same_shape(reduce->shape, (og_shape){reduce->shape.rank, node->shape.extents})
               ? reduce->operands[0]
               : NULL;
}

static bool find_softmax(parts *p, const og_node *weights, og_softmax_product *found)
{
    bool drops_nan = take(p, weights, OG_WHERE);
    if (drops_nan) {
        const og_node *is_nan = take(p, weights->operands[0], OG_NOT_EQUAL),
                      *x = weights->operands[2];
        if (operand(is_nan, 0) != x || operand(is_nan, 1) != x ||
            !is_number(weights->operands[1], 0))
            return false;
        weights = x;
    }
    weights = take(p, weights, OG_MUL);
    const og_node *terms = take(p, operand(weights, 0), OG_EXP_NONPOSITIVE);
    const og_node *share = take(p, operand(take(p, operand(weights, 1), OG_BROADCAST), 0), OG_DIV);
    const og_node *below = take(p, operand(terms, 0), OG_SUB);
    const og_node *peak = operand(take(p, operand(below, 1), OG_BROADCAST), 0);
    const og_node *total = unreplaced(p, operand(share, 1), 0, 1);
    const og_node *true_peak = unreplaced(p, peak, -INFINITY, 0);
    bool is_masked = total != operand(share, 1);
    found->scores = operand(below, 0);
    found->empty_row = drops_nan ? OG_NAN_IS_ZERO : is_masked ? OG_EMPTY_IS_ZERO : OG_EMPTY_IS_NAN;
    return below && is_number(operand(share, 0), 1) && is_masked == (true_peak != peak) &&
           rows_reduced_by(p, total, OG_ADD) == terms &&
           rows_reduced_by(p, true_peak, OG_MAXIMUM) == found->scores;
}

static const og_expr *last_extent(const og_node *node)
{
    return node->shape.rank ? node->shape.extents[node->shape.rank - 1] : NULL;
}

/* What `weights` is a view of, if that only gives a checked length its other name. */
static const og_node *unrenamed(og_graph *graph, parts *p, const og_node *weights)
{
    if (!take(p, weights, OG_SLICE))
        return weights;
    og_enter_region(graph, weights->region);
    bool is_whole = og_known_equal(graph, last_extent(weights), last_extent(weights->operands[0]));
    og_enter_region(graph, NULL);
    return is_whole && og_keeps_indices(weights) ? weights->operands[0] : NULL;
}

/* Whether a slice keeps every index, except along axes of one element. */
static bool only_stretches(og_exprs *pool, const og_node *slice)
{
    const og_expr *one = og_int(pool, 1);
    for (int axis = 0; axis < slice->shape.rank; axis++) {
        const og_expr *step = slice->attributes.steps[axis];
        const og_expr *is_one = og_expr_equal(pool, slice->operands[0]->shape.extents[axis], one);
        if (!og_expr_is(slice->attributes.starts[axis], 0) ||
            (step != one && step != og_expr_sub(pool, one, is_one)))
            return false;
    }
    return true;
}

/* Whether a score may be made from its dot product through this operand. The kernel finds the keys
 * that a mask hides by trying a dot product of 0, so nothing else may make a score very low. */
static bool carries_dots(og_exprs *pool, const og_node *node, int position)
{
    if (node->op == OG_SLICE)
        return only_stretches(pool, node);
    if (last_extent(node->operands[position]) != last_extent(node))
        return false;
    switch ((int)node->op) {
    case OG_RESHAPE:
    case OG_TANH:
    case OG_ADD: return true;
    case OG_MUL: return node->operands[1 - position]->shape.rank == 0;
    case OG_DIV: return position == 0 && node->operands[1]->shape.rank == 0;
    case OG_SUB: return position == 0;
    case OG_WHERE: return position > 0;
    default: return false;
    }
}

static const og_node *find_dots(og_exprs *pool, parts *p, const og_node *node)
{
    int count = p->count;
    if (count > MOST_PARTS / 2 || !take(p, node, node->op))
        return NULL;
    const og_node *dots = node->op == OG_MATMUL ? node : NULL;
    for (int i = 0; !dots && i < node->operand_count; i++)
        dots = carries_dots(pool, node, i) ? find_dots(pool, p, node->operands[i]) : NULL;
    p->count = dots ? p->count : count;
    return dots;
}

static bool is_head(const og_expr *extent)
{
    return og_expr_is_constant(extent) && extent->constant >= SHORTEST_HEAD &&
           extent->constant <= LONGEST_HEAD;
}

/* Whether nothing else needs any part. */
static bool is_closed(const parts *p, const og_node *product, const int *uses)
{
    int inside = 1, all = 0;
    for (int i = 0; i < p->count; i++) {
        const og_node *node = p->items[i];
        all += uses[node->id];
        for (int k = 0; k < node->operand_count; k++)
            inside += is_among(p, node->operands[k]);
    }
    return inside == all && !is_among(p, product->operands[1]);
}

/* The kernel has one dot product for each score, so a stretched one may come by no other way. */
static bool has_one_dot(const parts *to_dots, const int *uses)
{
    bool is_stretched = false;
    for (int i = 0; i < to_dots->count; i++) {
        const og_node *node = to_dots->items[i];
        if (is_stretched && uses[node->id] > 1)
            return false;
        is_stretched |= node->op == OG_SLICE && !og_keeps_indices(node);
    }
    return true;
}

/* A mask that is made from positions is made again where it is needed. */
static void keep_masks_unstored(og_fuser *fuser, const og_node *node, const og_shape *scores,
                                int *budget)
{
    bool is_view = og_ops[node->op].op_class == OG_VIEW;
    if (--*budget < 0 || node->shape.rank < 2 || node->is_constant ||
        !og_same_shape((og_shape){2, node->shape.extents + node->shape.rank - 2},
                       (og_shape){2, scores->extents + scores->rank - 2}) ||
        !(is_view || (og_is_elementwise(node->op) && og_op_cost(node->op, node->dtype) <= 1)))
        return;
    fuser->facts[node->id].never_stored = true;
    for (int i = 0; i < node->operand_count; i++)
        keep_masks_unstored(fuser, node->operands[i], scores, budget);
}

static bool is_scaled(const og_node *node)
{
    return node->op == OG_MUL && node->operands[1]->shape.rank == 0;
}

/* A scale on the keys is moved to the queries, and a narrow cache is widened as it is read. So no
 * step of a language model copies its cache. */
static void keep_heads_unstored(og_fuser *fuser, const og_node *node, bool may_be_scaled)
{
    const og_node *source = may_be_scaled && is_scaled(node) ? node->operands[0] : node;
    while (og_ops[source->op].op_class == OG_VIEW || source->op == OG_CAST)
        source = source->operands[0];
    if (source->op != OG_INPUT && source->op != OG_UPDATE && source->op != OG_SCATTER)
        return;
    for (; node != source; node = node->operands[0])
        fuser->facts[node->id].never_stored = true;
}

static void mark(og_fuser *fuser, const og_node *product, const parts *p, og_softmax_product found)
{
    for (int i = 0; i < p->count; i++) {
        const og_node *part = p->items[i];
        fuser->facts[part->id].never_stored = true;
        OG_PUSH(fuser->arena, found.parts, part);
        for (int k = 0; part != found.dots && k < part->operand_count; k++)
            if (!is_among(p, part->operands[k]))
                keep_masks_unstored(fuser, part->operands[k], &found.scores->shape,
                                    &(int){MOST_PARTS});
    }
    keep_heads_unstored(fuser, found.dots->operands[1], true);
    keep_heads_unstored(fuser, product->operands[1], false);
    fuser->facts[product->id].attention = og_copy(fuser->arena, &found, 1, sizeof found);
}

/* The f16 or bf16 that a factor is widened from, or else its own dtype. */
static og_dtype stored_dtype(const og_node *factor)
{
    while (og_ops[factor->op].op_class == OG_VIEW)
        factor = factor->operands[0];
    return og_widens_half(factor) ? factor->operands[0]->dtype : factor->dtype;
}

/* Whether an axis is the last of the tensor that `node` is read from. */
static bool is_stored_along(og_exprs *pool, const og_node *node, int axis)
{
    const og_expr *index[OG_MAX_RANK] = {0};
    for (int i = 0; i < node->shape.rank; i++)
        index[i] = og_expr_loop(pool, i, node->shape.extents[i]);
    og_loop_set loop = index[axis]->loops;
    for (;; node = node->operands[0]) {
        if (og_ops[node->op].op_class == OG_VIEW) {
            const og_expr *outer[OG_MAX_RANK];
            memcpy((void *)outer, (const void *)index, sizeof outer);
            og_view_index(pool, node, outer, index);
        } else if (node->op != OG_CAST && !is_scaled(node)) {
            return node->shape.rank && index[node->shape.rank - 1]->loops & loop;
        }
    }
}

/* A few queries leave most lanes idle, unless those can go along the heads instead. */
static bool suits_cpu(og_exprs *pool, const og_node *dots, const og_node *product)
{
    const og_node *keys = dots->operands[1], *values = product->operands[1];
    return product->shape.extents[product->shape.rank - 2]->max > OG_FEW_QUERIES / 2 ||
           (is_stored_along(pool, keys, keys->shape.rank - 2) &&
            is_stored_along(pool, values, values->shape.rank - 1));
}

/* Without tensor cores, a GPU does many queries sooner as two products. */
static bool suits_gpu(const og_target *target, const og_node *dots, const og_node *product)
{
    const og_node *queries = dots->operands[0];
    og_dtype dtype = stored_dtype(queries);
    bool are_halves = og_is_half(dtype) && stored_dtype(dots->operands[1]) == dtype &&
                      stored_dtype(product->operands[1]) == dtype;
    return queries->shape.extents[queries->shape.rank - 2]->max <= OG_FEW_QUERIES ||
           ((are_halves || target->tf32) && last_extent(queries)->max <= OG_LONGEST_MMA_HEAD &&
            last_extent(product)->max <= OG_LONGEST_MMA_HEAD);
}

void og_find_attention(og_fuser *fuser)
{
    const int *uses = NULL;
    og_each (item, fuser->graph->nodes) {
        const og_node *product = *item;
        parts p = {0}, to_dots = {0};
        og_softmax_product found = {0};
        if (product->op != OG_MATMUL || product->dtype != OG_F32 ||
            product->shape.rank == OG_MAX_RANK || !is_head(last_extent(product)) ||
            !find_softmax(&p, unrenamed(fuser->graph, &p, product->operands[0]), &found) ||
            last_extent(found.scores)->max < 2)
            continue;
        found.dots = find_dots(fuser->exprs, &to_dots, found.scores);
        if (!found.dots || fuser->facts[found.dots->id].attention ||
            !is_head(last_extent(found.dots->operands[0])) ||
            !(fuser->target->cuda ? suits_gpu(fuser->target, found.dots, product)
                                  : suits_cpu(fuser->exprs, found.dots, product)))
            continue;
        for (int i = 0; i < to_dots.count; i++)
            take(&p, to_dots.items[i], to_dots.items[i]->op);
        uses = uses ? uses : og_count_uses(fuser->graph);
        if (p.count < MOST_PARTS && is_closed(&p, product, uses) && has_one_dot(&to_dots, uses))
            mark(fuser, product, &p, found);
    }
}
