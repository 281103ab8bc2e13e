/* Moves transposes later, until they meet their inverses.
 *
 * A convolution is a contraction with its channels last, between two transposes. Carrying the
 * second through the activations, pools and residual sums cancels it against the next layer's
 * first, and lets those ops be the contraction's epilogue. Any other transpose moves only if
 * another lies ahead, since a kernel can read through it where it is. */
#include "passes/fold/folder.h"

#include <string.h>

bool og_transpose_passes(og_op op)
{
    return og_is_elementwise(op) || op == OG_PAD || op == OG_WINDOW || op == OG_SLICE ||
           op == OG_CONCAT || op == OG_REDUCE;
}

bool og_layout_passes(const og_node *node)
{
    return node->op == OG_RESHAPE ||
           (node->op == OG_BROADCAST && node->operands[0]->shape.rank == node->shape.rank) ||
           (node->op == OG_GATHER && node->operands[1]->shape.rank == 1);
}

static bool has_order(const og_node *x, const int *order)
{
    return x->op == OG_TRANSPOSE &&
           memcmp(x->attributes.order, order, (size_t)x->shape.rank * sizeof *order) == 0;
}

static bool is_free_to_transpose(const og_node *x, const int *order)
{
    return x->shape.rank == 0 || x->op == OG_BROADCAST || x->is_constant || x->op == OG_FILL ||
           has_order(x, order);
}

/* The tensor that `order` transposes into x. */
static og_node *untranspose(og_folder *folder, og_node *x, const int *order)
{
    int rank = x->shape.rank, inverse[OG_MAX_RANK];
    if (rank == 0)
        return x;
    if (has_order(x, order))
        return x->operands[0];
    const og_expr *extents[OG_MAX_RANK], *own[OG_MAX_RANK];
    for (int axis = 0; axis < rank; axis++) {
        inverse[order[axis]] = axis;
        extents[order[axis]] = x->shape.extents[axis];
    }
    if (x->op != OG_BROADCAST)
        return og_fold_transpose(folder, x, inverse);
    og_node *small = x->operands[0];
    int added = rank - small->shape.rank;
    for (int axis = 0; axis < rank; axis++)
        own[axis] = axis < added ? og_int(folder->pool, 1) : small->shape.extents[axis - added];
    small = og_fold_view(folder, OG_RESHAPE, small, (og_shape){rank, own});
    return og_fold_view(folder, OG_BROADCAST, og_fold_transpose(folder, small, inverse),
                        (og_shape){rank, extents});
}

/* The order that is worth carrying past this node, or NULL. */
static const og_node *choose_transpose(const og_folder *folder, const og_node *node)
{
    for (int i = 0; i < node->operand_count; i++) {
        const og_node *x = node->operands[i];
        if (x->op != OG_TRANSPOSE || x->is_constant)
            continue;
        bool contracted = folder->facts.items[x->operands[0]->id].contracted, all_free = true;
        for (int j = 0; j < node->operand_count && all_free; j++)
            all_free = is_free_to_transpose(node->operands[j], x->attributes.order);
        /* Transposing another operand as well pays only if a whole chain of them then cancels. */
        if (all_free ? contracted || folder->ahead == OG_TRANSPOSE_AHEAD
                     : contracted && folder->ahead)
            return x;
        if (node->op == OG_CONCAT)
            break;
    }
    return NULL;
}

/* What is left of `order` when the axes in `dropped`, counted after it, are reduced away. */
static og_axis_set reduce_order(const int *order, int rank, og_axis_set dropped, int *reduced)
{
    og_axis_set inner = 0;
    for (int axis = 0; axis < rank; axis++)
        inner |= (dropped >> axis & 1) << order[axis];
    for (int axis = 0, kept = 0; axis < rank; axis++)
        if (!(dropped >> axis & 1))
            reduced[kept++] = order[axis] - __builtin_popcount(inner & ((1U << order[axis]) - 1));
    return inner;
}

/* The fewest leading axes of two shapes that have as many elements. */
static bool match_axes(og_exprs *pool, og_shape from, og_shape to, int *taken, int *given)
{
    for (int both = 1; both <= from.rank + to.rank; both++)
        for (*taken = both < from.rank ? both : from.rank; *taken >= 0; --*taken) {
            *given = both - *taken;
            if (*given <= to.rank && og_expr_product(pool, from.extents, *taken) ==
                                         og_expr_product(pool, to.extents, *given))
                return true;
        }
    return false;
}

/* A reshape can come first if the axes that it joins are neighbours before the transpose too. */
static og_node *sink_past_reshape(og_folder *folder, const og_node *node)
{
    const og_node *transpose = node->operands[0];
    const int *before = transpose->attributes.order;
    og_shape from = transpose->shape, to = node->shape;
    int source[OG_MAX_RANK] = {0}, after[OG_MAX_RANK] = {0}; /* for each new axis */
    for (int i = 0, j = 0, taken, given; i < from.rank || j < to.rank; i += taken, j += given) {
        if (!match_axes(folder->pool, (og_shape){from.rank - i, from.extents + i},
                        (og_shape){to.rank - j, to.extents + j}, &taken, &given))
            return NULL;
        for (int k = 1; k < taken; k++)
            if (before[i + k] != before[i] + k)
                return NULL;
        for (int k = j; k < j + given; k++)
            source[k] = taken ? before[i] : k ? source[k - 1] : 0;
    }
    const og_expr *extents[OG_MAX_RANK] = {0};
    for (int axis = 0; axis < to.rank; axis++) {
        for (int other = 0; other < to.rank; other++)
            after[axis] += source[other] < source[axis] + (other < axis);
        extents[after[axis]] = to.extents[axis];
    }
    og_node *reshaped =
        og_fold_view(folder, OG_RESHAPE, transpose->operands[0], (og_shape){to.rank, extents});
    return og_fold_transpose(folder, reshaped, after);
}

static const og_node *choose_layout(const og_folder *folder, const og_node *node)
{
    const og_node *x = og_layout_passes(node) && folder->ahead ? node->operands[0] : NULL;
    return x && x->op == OG_TRANSPOSE && folder->facts.items[x->operands[0]->id].contracted ? x
                                                                                            : NULL;
}

og_node *og_sink_transpose(og_folder *folder, const og_node *node)
{
    const og_node *transpose = og_transpose_passes(node->op) ? choose_transpose(folder, node)
                                                             : choose_layout(folder, node);
    if (!transpose)
        return NULL;
    if (node->op == OG_RESHAPE)
        return sink_past_reshape(folder, node);
    const int *before = transpose->attributes.order;
    int rank = transpose->shape.rank, after[OG_MAX_RANK];
    og_node inner = *node,
            **operands = OG_ARRAY(folder->graph->arena, og_node *, node->operand_count);
    for (int i = 0; i < node->operand_count; i++)
        operands[i] = node->op == OG_GATHER && i ? node->operands[i]
                                                 : untranspose(folder, node->operands[i], before);
    inner.operands = operands;

    for (int axis = 0; axis < OG_MAX_RANK; axis++)
        after[axis] = axis < rank ? before[axis] : axis; /* a window's new axis stays last */
    if (node->op == OG_REDUCE)
        inner.attributes.axes = reduce_order(before, rank, node->attributes.axes, after);
    if (node->op == OG_WINDOW || node->op == OG_CONCAT || node->op == OG_GATHER)
        inner.attributes.axis = before[node->attributes.axis];
    const og_expr *extents[OG_MAX_RANK], *starts[OG_MAX_RANK], *steps[OG_MAX_RANK];
    for (int axis = 0; axis < node->shape.rank; axis++) {
        extents[after[axis]] = node->shape.extents[axis];
        starts[after[axis]] = node->attributes.starts ? node->attributes.starts[axis] : NULL;
        steps[after[axis]] = node->attributes.steps ? node->attributes.steps[axis] : NULL;
    }
    inner.shape.extents = extents;
    inner.attributes.starts = node->attributes.starts ? starts : NULL;
    inner.attributes.steps = node->attributes.steps ? steps : NULL;

    /* The rebuilt op is not offered to this rule again: it could go back and forth between two
     * operands that are transposed differently. */
    og_node *rebuilt = node->op == OG_REDUCE ? og_simplify_movement(folder, &inner) : NULL;
    og_node *result =
        og_fold_transpose(folder, rebuilt ? rebuilt : og_keep_node(folder, inner), after);
    folder->remark = "is done before the transpose of its operand";
    return result;
}
