/* What prelude/reductions.og is written from, and the matrix product. */
#include "frontend/builtins/builtins.h"

static og_node *with_axes(og_elaborator *elaborator, const og_datum *arguments, og_axis_set *axes)
{
    og_node *x = og_as_tensor(elaborator, arguments[0]);
    return x && og_as_axes(elaborator, arguments[1], x->shape.rank, axes) ? x : NULL;
}

static og_datum reduce(og_elaborator *elaborator, const og_datum *arguments)
{
    og_axis_set axes;
    og_op combine;
    bool keep;
    og_node *x = with_axes(elaborator, arguments, &axes);
    if (!x || !og_as_combiner(elaborator, arguments[2], false, &combine) ||
        !og_as_bool(elaborator, arguments[3], &keep))
        return OG_FAILED;
    if (x->dtype == OG_BOOL && (combine == OG_ADD || combine == OG_MUL))
        return og_fail(elaborator, "%s needs numbers, not bool; to count, write sum(cast(x, i64))",
                       elaborator->builder.callee);
    og_node *result = og_build_reduce(&elaborator->builder, combine, x, axes);
    return og_tensor_datum(keep ? og_insert_axes(elaborator, result, axes) : result);
}

static og_datum count(og_elaborator *elaborator, const og_datum *arguments)
{
    og_axis_set axes;
    og_node *x = with_axes(elaborator, arguments, &axes);
    if (!x)
        return OG_FAILED;
    const og_expr *product = og_int(elaborator->exprs, 1);
    for (int axis = 0; axis < x->shape.rank; axis++)
        if (axes >> axis & 1)
            product = og_expr_mul(elaborator->exprs, product, x->shape.extents[axis]);
    return og_size_datum(product);
}

static og_datum inhabited(og_elaborator *elaborator, const og_datum *arguments)
{
    og_axis_set axes;
    og_exprs *exprs = elaborator->exprs;
    og_node *x = with_axes(elaborator, arguments, &axes);
    for (int axis = 0; x && axis < x->shape.rank; axis++) {
        if (!(axes >> axis & 1) || x->shape.extents[axis]->min > 0)
            continue;
        const char *message =
            og_format(elaborator->arena, "%s has no value, as axis %d has extent 0",
                      elaborator->builder.callee, axis);
        if (!og_require(&elaborator->builder,
                        og_expr_less(exprs, og_int(exprs, 0), x->shape.extents[axis]), message))
            return OG_FAILED;
    }
    return og_tensor_datum(x);
}

static og_datum could_be_axes(og_elaborator *elaborator, const og_datum *arguments)
{
    (void)elaborator;
    og_datum axes = arguments[0];
    bool is_fixed = axes.kind == OG_DATUM_LITERAL ||
                    (axes.kind == OG_DATUM_TENSOR && axes.node->shape.rank == 0);
    return og_bool_datum(!og_is_numeric(axes) ||
                         (is_fixed && og_dtype_is(og_held_dtype(axes), OG_INTEGER)));
}

static og_datum is_trailing_shape(og_elaborator *elaborator, const og_datum *arguments)
{
    og_datum list = arguments[0], x = arguments[1];
    bool same = list.kind == OG_DATUM_LIST && x.kind == OG_DATUM_TENSOR && list.count > 0 &&
                list.count <= x.node->shape.rank;
    for (int i = 0; same && i < list.count; i++) {
        og_datum item = list.items[i];
        same = og_is_weak(item) && item.kind != OG_DATUM_COMPUTED &&
               og_held_dtype(item) == OG_I64 &&
               og_as_size(elaborator, item) ==
                   x.node->shape.extents[x.node->shape.rank - list.count + i];
    }
    return og_bool_datum(same);
}

static og_datum positions(og_elaborator *elaborator, const og_datum *arguments)
{
    og_node *x = og_as_tensor(elaborator, arguments[0]);
    int axis;
    if (!x || !og_as_axis(elaborator, arguments[1], x->shape.rank, &axis))
        return OG_FAILED;
    og_node *iota = og_build_iota(&elaborator->builder, x->shape.extents[axis]);
    return og_tensor_datum(og_insert_axes(elaborator, iota, (1U << (x->shape.rank - axis)) - 2));
}

static og_datum cumsum(og_elaborator *elaborator, const og_datum *arguments)
{
    bool is_flat = og_is_none(arguments[1]);
    og_node *x = og_as_tensor(elaborator, is_flat ? OG_CALL(elaborator, "flatten", arguments[0])
                                                  : arguments[0]);
    int axis = 0;
    return x && (is_flat || og_as_axis(elaborator, arguments[1], x->shape.rank, &axis))
               ? og_tensor_datum(og_build_cumsum(&elaborator->builder, x, axis))
               : OG_FAILED;
}

static og_datum matmul(og_elaborator *elaborator, const og_datum *arguments)
{
    og_node *nodes[2];
    return og_as_tensors(elaborator, arguments, 2, nodes)
               ? og_tensor_datum(og_build_matmul(&elaborator->builder, nodes[0], nodes[1]))
               : OG_FAILED;
}

const og_builtin og_reduction_builtins[] = {
    {"cumsum", "x, axis=None", cumsum, "Running sums along an axis, or by default of x flattened."},
    {"matmul", "x, y", matmul,
     "`x @ y`: the matrix product of the last two axes. The others broadcast, and vectors are "
     "promoted as in NumPy."},
    {"reduce", "x, axes, combine, keepdims=false", reduce,
     "Combines along axes with \"add\", \"mul\", \"minimum\" or \"maximum\". Reducing nothing "
     "gives the identity."},
    /* How many elements each result is made of. */
    {"_count", "x, axes", count, NULL},
    /* x, which must have elements along these axes. */
    {"_inhabited", "x, axes", inhabited, NULL},
    /* Each element's position along the axis, in a shape that broadcasts to x's. */
    {"_positions", "x, axis", positions, NULL},
    /* These two catch `max(a, b)`, and PyTorch's `layer_norm(x, [64], weight)`. */
    {"_could_be_axes", "value", could_be_axes, NULL},
    {"_is_trailing_shape", "value, x", is_trailing_shape, NULL},
    {0},
};
