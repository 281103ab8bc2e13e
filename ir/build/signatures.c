#include "ir/build/signatures.h"

#include "ir/build/private.h"

enum { B = OG_BROADCAST_SHARE, P = OG_PARTIAL_SHARE };

typedef struct problem {
    og_graph *graph;
    const og_node *node;
    og_node *const *operands;
    int count;
    og_signatures signatures;
} problem;

/* A new signature whose operands are all `operands`. */
static og_signature offer(problem *self, int operands, int result)
{
    og_arena *arena = self->graph->arena;
    og_signature shares = OG_ARRAY(arena, int, self->count + 1);
    for (int i = 0; i < self->count; i++)
        shares[i] = operands;
    shares[self->count] = result;
    OG_PUSH(arena, self->signatures, shares);
    return shares;
}

static void offer_pair(problem *self, int first, int second, int result)
{
    offer(self, second, result)[0] = first;
}

/* Splits one axis of the shape that the operands broadcast to. Those that stretch it stay whole. */
static void offer_common_axis(problem *self, int rank, int axis, int result)
{
    og_signature shares = offer(self, B, result);
    bool any = false;
    for (int i = 0; i < self->count; i++) {
        og_shape shape = self->operands[i]->shape;
        int own = axis - rank + shape.rank;
        if (own >= 0 && !og_expr_is(shape.extents[own], 1))
            shares[i] = own;
        any |= shares[i] != B;
    }
    self->signatures.count -= !any;
}

static void offer_products(problem *self, bool left_first)
{
    offer_pair(self, left_first ? P : B, left_first ? B : P, P);
    offer_pair(self, left_first ? B : P, left_first ? P : B, P);
}

static void offer_elementwise(problem *self)
{
    const og_node *node = self->node;
    for (int axis = 0; axis < node->shape.rank; axis++)
        if (!(node->attributes.axes >> axis & 1))
            offer_common_axis(self, node->shape.rank, axis, axis);
    if (node->op == OG_ADD || node->op == OG_SUB)
        offer(self, P, P);
    else if (node->op == OG_MUL)
        offer_products(self, false);
    else if (node->op == OG_DIV)
        offer_pair(self, P, B, P);
}

static void offer_reduction(problem *self)
{
    const og_node *node = self->node;
    og_axis_set axes = node->attributes.axes;
    bool sums = node->op == OG_CONTRACT || node->attributes.combine == OG_ADD;
    int rank = node->shape.rank + __builtin_popcount(axes), kept = 0;
    for (int axis = 0; axis < rank; axis++) {
        if (!(axes >> axis & 1))
            offer_common_axis(self, rank, axis, kept++);
        else if (sums)
            offer_common_axis(self, rank, axis, P);
    }
    if (node->op == OG_CONTRACT)
        offer_products(self, true);
    else if (sums)
        offer(self, P, P);
}

static void offer_matmul(problem *self)
{
    int rank = self->node->shape.rank;
    int a_rows = self->operands[0]->shape.rank - 2, b_rows = self->operands[1]->shape.rank - 2;
    for (int axis = 0; axis < rank - 2; axis++)
        offer_common_axis(self, rank, axis, axis);
    offer_pair(self, a_rows, B, rank - 2);
    offer_pair(self, B, b_rows + 1, rank - 1);
    offer_pair(self, a_rows + 1, b_rows, P);
    offer_products(self, true);
}

static void offer_reshape(problem *self)
{
    og_exprs *pool = self->graph->exprs;
    og_shape from = self->operands[0]->shape, to = self->node->shape;
    for (int i = 0; i < from.rank; i++)
        for (int j = 0; j < to.rank; j++)
            if (!og_expr_is(from.extents[i], 1) && !og_expr_is(to.extents[j], 1) &&
                og_expr_product(pool, from.extents, i) == og_expr_product(pool, to.extents, j))
                offer(self, i, j);
    offer(self, P, P);
}

bool og_keeps_axis(og_graph *graph, const og_node *node, og_node *const *operands, int axis)
{
    const og_attributes *attributes = &node->attributes;
    const og_node *inner = operands[node->op == OG_UPDATE];
    switch ((int)node->op) {
    case OG_SLICE:
    case OG_PAD:
    case OG_UPDATE:
        return og_expr_is(attributes->starts[axis], 0) &&
               (!attributes->steps || og_expr_is(attributes->steps[axis], 1)) &&
               og_known_equal(graph, inner->shape.extents[axis], node->shape.extents[axis]);
    case OG_SCATTER: return axis != 0;
    case OG_SORT:
    case OG_TOP_INDICES: return axis != node->shape.rank - 1;
    default: return axis != attributes->axis;
    }
}

static void offer_movement(problem *self)
{
    og_op op = self->node->op, combine = self->node->attributes.combine;
    bool second_is_whole = op == OG_PAD || op == OG_SCATTER;
    for (int axis = 0; axis < self->operands[0]->shape.rank; axis++) {
        og_signature shares = og_keeps_axis(self->graph, self->node, self->operands, axis)
                                  ? offer(self, axis, axis)
                                  : NULL;
        if (shares && second_is_whole)
            shares[1] = B;
    }
    if (op == OG_SCATTER && (combine == OG_ADD || combine == OG_WHERE))
        offer(self, P, P)[1] = B;
    else if (op != OG_SCATTER && !og_orders_rows(op))
        offer(self, P, P);
}

static void offer_gather(problem *self)
{
    int axis = self->node->attributes.axis, index_rank = self->operands[1]->shape.rank;
    for (int i = 0; i < index_rank; i++)
        offer_pair(self, B, i, axis + i);
    for (int i = 0; i < self->operands[0]->shape.rank; i++)
        offer_pair(self, i, B, i == axis ? P : i < axis ? i : i + index_rank - 1);
}

static void list_signatures(problem *self)
{
    const og_node *node = self->node;
    int rank = node->shape.rank;
    if (og_is_elementwise(node->op)) {
        offer_elementwise(self);
    } else if (node->op == OG_REDUCE || node->op == OG_CONTRACT) {
        offer_reduction(self);
    } else if (node->op == OG_MATMUL) {
        offer_matmul(self);
    } else if (node->op == OG_RESHAPE) {
        offer_reshape(self);
    } else if (node->op == OG_GATHER) {
        offer_gather(self);
    } else if (node->op == OG_TRANSPOSE || node->op == OG_BROADCAST) {
        for (int axis = 0; axis < rank; axis++) {
            if (node->op == OG_TRANSPOSE)
                offer(self, node->attributes.order[axis], axis);
            else
                offer_common_axis(self, rank, axis, axis);
        }
        offer(self, P, P);
    } else if (node->op != OG_COMPRESS) {
        offer_movement(self);
    }
    offer(self, B, B);
}

og_signatures og_signatures_of(og_graph *graph, const og_node *node, og_node *const *operands)
{
    problem self = {graph, node, operands, node->operand_count, {0}};
    list_signatures(&self);
    return self.signatures;
}

static bool divides(og_exprs *pool, int pieces, const og_expr *extent)
{
    return og_expr_is(og_expr_mod(pool, extent, og_int(pool, pieces)), 0);
}

/* Pieces of a reshape line up only if the two axes are the same or are both split evenly. */
static bool reshapes_piecewise(og_exprs *pool, og_shape old, og_shape new, const og_layout *layouts)
{
    for (int mesh_axis = 0; mesh_axis < layouts->placement->mesh_rank; mesh_axis++) {
        int i = layouts[0].shares[mesh_axis], j = layouts[1].shares[mesh_axis];
        if (i < 0)
            continue;
        const og_expr *from = old.extents[i];
        const og_expr *to = new.extents[j];
        int pieces = og_piece_count(&layouts[0], i);
        if (pieces != og_piece_count(&layouts[1], j) ||
            (from != to && !(divides(pool, pieces, from) && divides(pool, pieces, to))))
            return false;
    }
    return true;
}

bool og_layouts_suit(og_graph *graph, const og_node *node, og_node *const *operands,
                     const og_layout *layouts)
{
    for (int i = 0; i <= node->operand_count; i++) {
        const og_node *x = i < node->operand_count ? operands[i] : node;
        if (og_invalid_share(&layouts[i], x->dtype, x->shape) >= 0)
            return false;
    }
    return node->op != OG_RESHAPE ||
           reshapes_piecewise(graph->exprs, operands[0]->shape, node->shape, layouts);
}
