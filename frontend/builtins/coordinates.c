/* Gathers and scatters by coordinates, as the primitives on one flattened axis. */
#include "frontend/builtins/network.h"

static og_node *read_indices(og_elaborator *elaborator, og_datum value)
{
    og_node *indices = og_as_tensor(elaborator, value);
    if (indices && !og_dtype_is(indices->dtype, OG_INTEGER)) {
        og_mismatch(elaborator, value, "integers");
        return NULL;
    }
    return indices;
}

/* Picking from 0, 1, 2, ... wraps a negative index, and has the call check its range. */
static og_node *checked_coordinate(og_builder *builder, og_node *indices, const og_expr *extent)
{
    return og_build_gather(builder, og_build_iota(builder, extent), indices, 0);
}

/* Each element's own coordinate along `axis`, to be broadcast to `shape`. */
static og_node *own_coordinate(og_elaborator *elaborator, og_shape shape, int axis)
{
    og_extents column = {1, {shape.extents[axis]}};
    while (column.rank < shape.rank - axis)
        og_add_extent(&column, og_int(elaborator->exprs, 1));
    og_node *iota = og_build_iota(&elaborator->builder, shape.extents[axis]);
    return og_build_reshape(&elaborator->builder, iota, og_extents_shape(&column));
}

/* The row-major position of `count` coordinates, in the leading axes of `shape`. */
static og_node *flat_position(og_builder *builder, og_shape shape, og_node *const *coordinates,
                              int count)
{
    og_node *position = coordinates[0];
    for (int axis = 1; axis < count; axis++) {
        og_node *extent = og_build_size(builder, shape.extents[axis]);
        position = og_build_apply(builder, OG_MUL, (og_node *[]){position, extent});
        position = og_build_apply(builder, OG_ADD, (og_node *[]){position, coordinates[axis]});
    }
    return position;
}

static og_node *merge_leading(og_elaborator *elaborator, og_node *x, int count)
{
    if (!x)
        return NULL;
    og_extents shape = {1, {og_expr_product(elaborator->exprs, x->shape.extents, count)}};
    og_add_extents(&shape, x->shape, count, x->shape.rank);
    return og_build_reshape(&elaborator->builder, x, og_extents_shape(&shape));
}

/* Elements or slices of a tensor, as positions along the first axis of `rows`. */
typedef struct selection {
    og_shape shape; /* of the tensor itself */
    og_node *rows;
    og_node *positions; /* NULL after an error */
} selection;

static selection select_along_axis(og_elaborator *elaborator, og_datum tensor, og_datum chosen,
                                   og_datum along)
{
    og_builder *builder = &elaborator->builder;
    og_node *x = og_as_tensor(elaborator, tensor), *indices = read_indices(elaborator, chosen);
    int axis = 0;
    if (!x || !indices || !og_as_axis(elaborator, along, x->shape.rank, &axis))
        return (selection){0};
    int rank = x->shape.rank;
    if (indices->shape.rank != rank) {
        og_mismatch(elaborator, chosen, og_format(elaborator->arena, "of rank %d", rank));
        return (selection){0};
    }
    og_node *coordinates[OG_MAX_RANK] = {0};
    for (int other = 0; other < rank; other++) {
        const og_expr *has = x->shape.extents[other], *wants = indices->shape.extents[other];
        if (other == axis)
            coordinates[other] = checked_coordinate(builder, indices, has);
        else if (og_require(builder, og_expr_at_most(elaborator->exprs, wants, has),
                            "the indices have extent {} where the data has only {}", wants, has))
            coordinates[other] = own_coordinate(elaborator, indices->shape, other);
    }
    return (selection){x->shape, merge_leading(elaborator, x, rank),
                       flat_position(builder, x->shape, coordinates, rank)};
}

static selection select_nd(og_elaborator *elaborator, og_datum tensor, og_datum chosen,
                           int64_t batch_rank)
{
    og_builder *builder = &elaborator->builder;
    og_exprs *pool = elaborator->exprs;
    og_node *x = og_as_tensor(elaborator, tensor), *indices = read_indices(elaborator, chosen);
    if (!x || !indices)
        return (selection){0};
    og_shape outer = {indices->shape.rank - 1, indices->shape.extents};
    const og_expr *depth = outer.rank < 0 ? og_int(pool, 0) : outer.extents[outer.rank];
    if (batch_rank < 0 || batch_rank > outer.rank || !og_expr_is_constant(depth) ||
        depth->constant < 1 || depth->constant > x->shape.rank - batch_rank) {
        og_mismatch(elaborator, chosen, "a tensor whose last axis lists some of the coordinates");
        return (selection){0};
    }
    og_node *coordinates[OG_MAX_RANK] = {0};
    int count = (int)(batch_rank + depth->constant);
    for (int axis = 0; axis < batch_rank; axis++) {
        const og_expr *has = x->shape.extents[axis], *wants = outer.extents[axis];
        if (og_require(builder, og_expr_equal(pool, wants, has),
                       "the indices have a batch of {} where the data has {}", wants, has))
            coordinates[axis] = own_coordinate(elaborator, outer, axis);
    }
    for (int axis = (int)batch_rank; axis < count; axis++) {
        const og_expr *start = og_int(pool, axis - batch_rank);
        og_node *column = og_build_range(builder, indices, outer.rank, start,
                                         og_expr_offset(pool, start, 1), og_int(pool, 1));
        coordinates[axis] = checked_coordinate(builder, og_build_reshape(builder, column, outer),
                                               x->shape.extents[axis]);
    }
    return (selection){x->shape, merge_leading(elaborator, x, count),
                       flat_position(builder, x->shape, coordinates, count)};
}

static og_datum gather_selection(og_elaborator *elaborator, selection chosen)
{
    return og_tensor_datum(og_build_gather(&elaborator->builder, chosen.rows, chosen.positions, 0));
}

static og_datum scatter_selection(og_elaborator *elaborator, selection chosen, og_datum updates,
                                  og_datum combine)
{
    og_builder *builder = &elaborator->builder;
    if (!chosen.rows || !chosen.positions)
        return OG_FAILED;
    int rank = chosen.positions->shape.rank;
    og_extents shape = {0};
    og_add_extents(&shape, chosen.positions->shape, 0, rank);
    og_add_extents(&shape, chosen.rows->shape, 1, chosen.rows->shape.rank);
    og_node *values = og_as_tensor_beside(elaborator, updates, chosen.rows->dtype);
    values = og_build_broadcast(builder, values, og_extents_shape(&shape));
    og_datum rows = OG_CALL(elaborator, "scatter", og_tensor_datum(chosen.rows),
                            og_tensor_datum(merge_leading(elaborator, chosen.positions, rank)),
                            og_tensor_datum(merge_leading(elaborator, values, rank)), combine);
    return og_tensor_datum(og_build_reshape(builder, og_as_tensor(elaborator, rows), chosen.shape));
}

og_datum og_take_along_axis(og_elaborator *elaborator, const og_datum *arguments)
{
    enum { X, INDICES, AXIS };
    return gather_selection(elaborator, select_along_axis(elaborator, arguments[X],
                                                          arguments[INDICES], arguments[AXIS]));
}

og_datum og_scatter_along_axis(og_elaborator *elaborator, const og_datum *arguments)
{
    enum { X, INDICES, UPDATES, AXIS, COMBINE };
    selection chosen =
        select_along_axis(elaborator, arguments[X], arguments[INDICES], arguments[AXIS]);
    return scatter_selection(elaborator, chosen, arguments[UPDATES], arguments[COMBINE]);
}

og_datum og_gather_nd(og_elaborator *elaborator, const og_datum *arguments)
{
    enum { X, INDICES, BATCH_DIMS };
    int64_t batch_rank = 0;
    if (!og_as_int(elaborator, arguments[BATCH_DIMS], &batch_rank))
        return OG_FAILED;
    return gather_selection(elaborator,
                            select_nd(elaborator, arguments[X], arguments[INDICES], batch_rank));
}

og_datum og_scatter_nd(og_elaborator *elaborator, const og_datum *arguments)
{
    enum { X, INDICES, UPDATES, COMBINE };
    selection chosen = select_nd(elaborator, arguments[X], arguments[INDICES], 0);
    return scatter_selection(elaborator, chosen, arguments[UPDATES], arguments[COMBINE]);
}
