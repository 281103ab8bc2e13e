/* Builds the nodes of one rank's graph. */
#include "passes/shard/sharder.h"

const og_mesh_point *og_point_in(og_sharder *self, const og_placement *placement)
{
    void **slot = og_map_slot_at(&self->mesh_points, placement);
    if (!*slot) {
        og_mesh_point mesh_point = og_mesh_point_of(self->pool, placement, self->graph->rank);
        *slot = og_copy(self->graph->arena, &mesh_point, 1, sizeof mesh_point);
    }
    return *slot;
}

og_piece og_own_piece(og_sharder *self, const og_layout *layout, og_shape whole)
{
    return og_piece_of(self->pool, layout, og_point_in(self, layout->placement), whole);
}

og_node *og_local_node(og_sharder *self, og_node node)
{
    node.span = node.span.source ? node.span : self->span;
    node.layout = NULL;
    return og_graph_add(self->graph, &node);
}

og_node *og_local_view(og_sharder *self, og_op op, og_node *x, og_shape shape)
{
    return og_local_node(self, (og_node){op, x->dtype, shape, &x, .operand_count = 1});
}

og_node *og_local_number(og_sharder *self, og_dtype dtype, int64_t value)
{
    return og_local_node(
        self, (og_node){OG_FILL, dtype, .attributes.value = og_scalar_from_int(dtype, value)});
}

og_node *og_local_apply(og_sharder *self, og_op op, og_node *x, og_node *y, og_node *z)
{
    og_node *operands[] = {x, y, z};
    og_node node = {op, y->dtype, y->shape, operands, .operand_count = z ? 3 : 2};
    if (x->shape.rank != 0)
        node.shape = x->shape;
    if (og_ops[op].op_class == OG_PREDICATE)
        node.dtype = OG_BOOL;
    return og_local_node(self, node);
}

og_node *og_local_pad(og_sharder *self, og_node *x, const og_expr *const *starts, og_shape shape)
{
    const og_expr *zeros[OG_MAX_RANK];
    if (og_same_shape(x->shape, shape))
        return x;
    for (int axis = 0; axis < shape.rank; axis++)
        zeros[axis] = og_int(self->pool, 0);
    return og_local_node(self, (og_node){OG_PAD, x->dtype, shape,
                                         (og_node *[]){x, og_local_number(self, x->dtype, 0)}, 2,
                                         .attributes.starts = starts ? starts : zeros});
}

og_node *og_local_slice(og_sharder *self, og_node *x, const og_expr *const *starts, og_shape shape)
{
    const og_expr *ones[OG_MAX_RANK];
    if (og_same_shape(x->shape, shape))
        return x;
    for (int axis = 0; axis < shape.rank; axis++)
        ones[axis] = og_int(self->pool, 1);
    return og_local_node(self, (og_node){OG_SLICE, x->dtype, shape, &x, 1,
                                         .attributes = {.starts = starts, .steps = ones}});
}

og_node *og_local_part(og_sharder *self, og_node *x, int axis, const og_expr *start,
                       const og_expr *extent)
{
    const og_expr *starts[OG_MAX_RANK], *extents[OG_MAX_RANK];
    for (int i = 0; i < x->shape.rank; i++) {
        starts[i] = i == axis ? start : og_int(self->pool, 0);
        extents[i] = i == axis ? extent : x->shape.extents[i];
    }
    return og_local_slice(self, x, starts, (og_shape){x->shape.rank, extents});
}

/* The elements that ranks already hold of what a transfer gives them. */
static const og_expr *count_kept(og_sharder *self, const og_exchange *exchange)
{
    og_exprs *pool = self->pool;
    const og_expr *total = og_int(pool, 0);
    for (int i = 0; i < exchange->to->placement->rank_count; i++) {
        const og_expr *rank = og_int(pool, exchange->to->placement->ranks[i]);
        og_mesh_point before = og_mesh_point_of(pool, exchange->from->placement, rank);
        og_mesh_point after = og_mesh_point_of(pool, exchange->to->placement, rank);
        og_piece had = og_piece_of(pool, exchange->from, &before, exchange->whole);
        og_piece has = og_piece_of(pool, exchange->to, &after, exchange->whole);
        const og_expr *count = before.is_member;
        for (int axis = 0; axis < exchange->whole.rank; axis++) {
            const og_expr *begin = og_expr_max(pool, had.offsets[axis], has.offsets[axis]);
            const og_expr *end =
                og_expr_min(pool, og_expr_add(pool, had.offsets[axis], had.extents[axis]),
                            og_expr_add(pool, has.offsets[axis], has.extents[axis]));
            count = og_expr_mul(pool, count,
                                og_expr_max(pool, og_expr_sub(pool, end, begin), og_int(pool, 0)));
        }
        total = og_expr_add(pool, total, count);
    }
    return total;
}

static const og_expr *count_bytes(og_sharder *self, const og_exchange *exchange, og_dtype dtype)
{
    enum { MAX_COUNTED_RANKS = 256 };
    og_exprs *pool = self->pool;
    int axis = exchange->mesh_axis;
    const og_expr *count = og_expr_scale(pool, og_element_count(pool, exchange->whole),
                                         og_copy_count(exchange->to, axis));
    if (axis < 0) {
        if (og_expr_is_constant(count) && self->graph->rank_count <= MAX_COUNTED_RANKS)
            count = og_expr_sub(pool, count, count_kept(self, exchange));
        return og_expr_scale(pool, count, og_dtype_bytes(dtype));
    }
    int64_t n = exchange->to->placement->mesh[axis];
    int from = exchange->from->shares[axis], to = exchange->to->shares[axis];
    const og_expr *bytes = og_expr_scale(pool, count, og_dtype_bytes(dtype) * (n - 1));
    if (from >= 0 && to >= 0)
        return og_expr_div(pool, bytes, og_int(pool, n));
    return og_expr_scale(pool, bytes, og_is_all_reduce(exchange) ? 2 : 1);
}

og_node *og_local_exchange(og_sharder *self, og_node *x, og_exchange exchange)
{
    og_piece piece = og_own_piece(self, exchange.to, exchange.whole);
    exchange.bytes = count_bytes(self, &exchange, x->dtype);
    return og_local_node(self, (og_node){OG_COLLECTIVE,
                                         x->dtype,
                                         {exchange.whole.rank, piece.extents},
                                         &x,
                                         1,
                                         .attributes.exchange = og_copy(
                                             self->graph->arena, &exchange, 1, sizeof exchange)});
}
