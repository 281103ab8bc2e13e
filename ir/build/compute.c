/* The type rules of elementwise ops and reductions. */
#include "ir/build/private.h"

#include <assert.h>
#include <string.h>

og_shape og_common_shape(og_builder *builder, og_op op, og_node *const *operands, int count,
                         int skipped, const og_expr **extents)
{
    int rank = 0;
    for (int i = 0; i < count; i++)
        if (operands[i]->shape.rank - skipped > rank)
            rank = operands[i]->shape.rank - skipped;
    for (int axis = 0; axis < rank; axis++) {
        const og_node *leader = NULL;
        int leader_axis = 0;
        extents[axis] = og_int(builder->graph->exprs, 1);
        for (int i = 0; i < count; i++) {
            const og_node *x = operands[i];
            int own = axis - rank + x->shape.rank - skipped;
            if (own < 0 || og_expr_is(x->shape.extents[own], 1))
                continue;
            const og_expr *extent = x->shape.extents[own];
            bool leader_stretches = leader && og_may_stretch(builder, extents[axis], extent);
            /* og_build_broadcast checks an extent that stretches. */
            if (leader && og_may_stretch(builder, extent, extents[axis])) {
                if (leader_stretches &&
                    !(extents[axis] = og_stretched_extent(builder, extents[axis], extent)))
                    return (og_shape){-1, NULL};
                continue;
            }
            leader = leader_stretches ? NULL : leader;
            extents[axis] = leader ? og_match_axes(builder, op, "shapes that broadcast", leader,
                                                   leader_axis, x, own)
                                   : x->shape.extents[own];
            if (!extents[axis])
                return (og_shape){-1, NULL};
            if (extents[axis] == x->shape.extents[own]) {
                leader = x;
                leader_axis = own;
            }
        }
    }
    return (og_shape){rank, extents};
}

static og_node *finish_unary(og_builder *builder, og_op op, og_dtype dtype, og_node *x,
                             og_attributes attributes)
{
    return og_finish(builder, (og_node){op, dtype, x->shape, &x, 1, .attributes = attributes});
}

og_node *og_build_apply(og_builder *builder, og_op op, og_node *const *operands)
{
    assert(og_is_elementwise(op) && op != OG_CAST && op != OG_BITCAST && op != OG_RANDOM);
    int count = og_ops[op].operand_count, first = og_selects(op);
    og_node *x[3] = {0};
    assert(count > first && count <= 3);
    memcpy((void *)x, (const void *)operands, (size_t)count * sizeof(og_node *));
    for (int i = 0; i < count; i++)
        if (!x[i])
            return NULL;
    if (first && x[0]->dtype != OG_BOOL)
        return og_refuse(builder, "%s needs a bool condition, but %s is %s; compare it with 0",
                         og_callee(builder, op), og_subject(builder, x[0], "this one"),
                         og_type_of(builder, x[0]));
    for (int i = first + 1; i < count; i++)
        if (!og_same_dtype(builder, op, x[first], x[i]))
            return NULL;
    if (!og_accepts(builder, op, x[first]))
        return NULL;

    const og_expr *extents[OG_MAX_RANK];
    og_node node = {.op = op, .dtype = x[first]->dtype, .operands = x};
    node.operand_count = count;
    node.shape = og_common_shape(builder, op, x, count, 0, extents);
    if (og_ops[op].op_class == OG_PREDICATE)
        node.dtype = OG_BOOL;
    bool stretches = false;
    for (int i = 0; i < count; i++)
        stretches |= x[i]->shape.rank != 0 && !og_same_shape(x[i]->shape, node.shape);
    /* An operand is converted while it is still small. */
    if (node.shape.rank < 0 || (stretches && !og_arrange(builder, &node, x)))
        return NULL;
    for (int i = 0; i < count; i++) {
        x[i] = x[i]->shape.rank == 0 ? x[i] : og_build_broadcast(builder, x[i], node.shape);
        if (!x[i])
            return NULL;
    }
    return og_finish(builder, node);
}

og_node *og_build_cast(og_builder *builder, og_node *x, og_dtype dtype)
{
    if (!x || x->dtype == dtype)
        return x;
    return finish_unary(builder, OG_CAST, dtype, x, (og_attributes){0});
}

og_node *og_build_bitcast(og_builder *builder, og_node *x, og_dtype dtype)
{
    if (!x || x->dtype == dtype)
        return x;
    if (x->dtype == OG_BOOL || dtype == OG_BOOL ||
        og_dtype_bytes(x->dtype) != og_dtype_bytes(dtype))
        return og_refuse(builder, "%s needs two number dtypes of one width, but got %s and %s",
                         og_callee(builder, OG_BITCAST), og_dtype_name(x->dtype),
                         og_dtype_name(dtype));
    return finish_unary(builder, OG_BITCAST, dtype, x, (og_attributes){0});
}

og_node *og_build_random(og_builder *builder, og_node *positions, og_random random)
{
    if (!positions || !og_accepts(builder, OG_RANDOM, positions))
        return NULL;
    if (random.draw >= 16 || random.stream >= 1U << 28)
        return og_refuse(builder, "%s needs a draw below 16 and a stream below 2^28",
                         og_callee(builder, OG_RANDOM));
    positions = og_build_cast(builder, positions, OG_I64);
    if (!positions)
        return NULL;
    return finish_unary(builder, OG_RANDOM, OG_U32, positions, (og_attributes){.random = random});
}

static bool has_axes(og_builder *builder, og_op op, const og_node *x, og_axis_set axes)
{
    for (int axis = x->shape.rank; axis < 32; axis++)
        if (axes >> axis & 1)
            return og_has_axis(builder, op, x, axis);
    return true;
}

static og_shape without_axes(og_shape shape, og_axis_set axes, const og_expr **extents)
{
    int rank = 0;
    for (int axis = 0; axis < shape.rank; axis++)
        if (!(axes >> axis & 1))
            extents[rank++] = shape.extents[axis];
    return (og_shape){rank, extents};
}

static bool can_combine(og_builder *builder, og_op op, og_op combine, const og_node *x)
{
    if (combine != OG_ADD && combine != OG_MUL && combine != OG_MINIMUM && combine != OG_MAXIMUM)
        return og_refuse(builder, "%s cannot combine with %s", og_callee(builder, op),
                         og_ops[combine].name);
    og_builder named = *builder;
    named.callee = og_callee(builder, op);
    return og_accepts(&named, combine, x);
}

og_node *og_build_reduce(og_builder *builder, og_op combine, og_node *x, og_axis_set axes)
{
    if (!x || !can_combine(builder, OG_REDUCE, combine, x) ||
        !has_axes(builder, OG_REDUCE, x, axes))
        return NULL;
    if (axes == 0)
        return x;
    const og_expr *extents[OG_MAX_RANK];
    return og_finish(builder, (og_node){OG_REDUCE, x->dtype, without_axes(x->shape, axes, extents),
                                        &x, 1, .attributes = {.axes = axes, .combine = combine}});
}

og_node *og_build_cumsum(og_builder *builder, og_node *x, int axis)
{
    if (!x || !og_accepts(builder, OG_CUMSUM, x) || !og_has_axis(builder, OG_CUMSUM, x, axis))
        return NULL;
    return finish_unary(builder, OG_CUMSUM, x->dtype, x, (og_attributes){.axis = axis});
}

/* Both operands have at least two axes. */
static og_node *multiply_matrices(og_builder *builder, og_node *a, og_node *b, const og_expr *depth)
{
    const og_expr *extents[OG_MAX_RANK];
    og_node *x[] = {a, b};
    int batch = og_common_shape(builder, OG_MATMUL, x, 2, 2, extents).rank;
    if (batch < 0)
        return NULL;
    const og_expr *rows = a->shape.extents[a->shape.rank - 2];
    const og_expr *columns = b->shape.extents[b->shape.rank - 1];
    og_node node = {OG_MATMUL, a->dtype, {batch + 2, extents}, x, .operand_count = 2};
    extents[batch] = rows;
    extents[batch + 1] = columns;
    if (batch > 0 && !og_arrange(builder, &node, x))
        return NULL;
    extents[batch + 1] = depth;
    x[0] = og_build_broadcast(builder, x[0], node.shape);
    extents[batch] = depth;
    extents[batch + 1] = columns;
    x[1] = og_build_broadcast(builder, x[1], node.shape);
    extents[batch] = rows;
    return x[0] && x[1] ? og_finish(builder, node) : NULL;
}

og_node *og_build_matmul(og_builder *builder, og_node *a, og_node *b)
{
    if (!a || !b || !og_same_dtype(builder, OG_MATMUL, a, b) || !og_accepts(builder, OG_MATMUL, a))
        return NULL;
    if (a->shape.rank == 0 || b->shape.rank == 0)
        return og_refuse(builder, "%s needs vectors or matrices, but %s is 0-D; scale with *",
                         og_callee(builder, OG_MATMUL),
                         og_subject(builder, a->shape.rank ? b : a, "one operand"));
    bool is_row = a->shape.rank == 1, is_column = b->shape.rank == 1;
    const og_expr *depth = og_match_axes(builder, OG_MATMUL, "equal inner sizes", a,
                                         a->shape.rank - 1, b, is_column ? 0 : b->shape.rank - 2);
    if (!depth)
        return NULL;
    const og_expr *one = og_int(builder->graph->exprs, 1), *extents[OG_MAX_RANK];
    if (is_row)
        a = og_build_reshape(builder, a,
                             (og_shape){2, (const og_expr *[]){one, a->shape.extents[0]}});
    if (is_column)
        b = og_build_reshape(builder, b,
                             (og_shape){2, (const og_expr *[]){b->shape.extents[0], one}});
    og_node *product = a && b ? multiply_matrices(builder, a, b, depth) : NULL;
    if (!product)
        return NULL;
    og_axis_set added = (og_axis_set)(is_row | is_column << 1) << (product->shape.rank - 2);
    return og_build_reshape(builder, product, without_axes(product->shape, added, extents));
}

og_node *og_build_contract(og_builder *builder, og_node *a, og_node *b, og_axis_set axes)
{
    if (!a || !b || !og_same_dtype(builder, OG_CONTRACT, a, b) ||
        !og_accepts(builder, OG_CONTRACT, a) ||
        !has_axes(builder, OG_CONTRACT, a->shape.rank > b->shape.rank ? a : b, axes))
        return NULL;
    og_node *x[] = {a, b};
    if (axes == 0)
        return og_build_apply(builder, OG_MUL, x);
    const og_expr *all[OG_MAX_RANK], *kept[OG_MAX_RANK];
    og_shape shape = og_common_shape(builder, OG_CONTRACT, x, 2, 0, all);
    if (shape.rank < 0)
        return NULL;
    og_node node = {OG_CONTRACT, a->dtype, without_axes(shape, axes, kept),
                    x,           2,        .attributes.axes = axes};
    if (!og_same_shape(a->shape, b->shape) && !og_arrange(builder, &node, x))
        return NULL;
    x[0] = og_build_broadcast(builder, x[0], shape);
    x[1] = og_build_broadcast(builder, x[1], shape);
    return x[0] && x[1] ? og_finish(builder, node) : NULL;
}

og_node *og_build_scatter(og_builder *builder, og_op combine, og_node *x, og_node *indices,
                          og_node *updates)
{
    if (!x || !indices || !updates || !og_same_dtype(builder, OG_SCATTER, x, updates) ||
        (combine != OG_WHERE && !can_combine(builder, OG_SCATTER, combine, x)) ||
        !og_has_axis(builder, OG_SCATTER, x, 0))
        return NULL;
    if (indices->shape.rank != 1 || updates->shape.rank != x->shape.rank)
        return og_refuse(builder,
                         "%s needs x: [R, ...], indices: [n] and updates: [n, ...], but got %s, %s "
                         "and %s",
                         og_callee(builder, OG_SCATTER), og_type_of(builder, x),
                         og_type_of(builder, indices), og_type_of(builder, updates));
    const og_expr *extents[OG_MAX_RANK] = {indices->shape.extents[0]};
    if (!og_match_axes(builder, OG_SCATTER, "one update for each index", indices, 0, updates, 0))
        return NULL;
    for (int axis = 1; axis < x->shape.rank; axis++) {
        extents[axis] = x->shape.extents[axis];
        if (!og_match_axes(builder, OG_SCATTER, "rows of one shape", x, axis, updates, axis))
            return NULL;
    }
    og_node *operands[] = {x, og_build_indices(builder, OG_SCATTER, indices),
                           og_build_as_shape(builder, updates, (og_shape){x->shape.rank, extents})};
    if (!operands[1] || !operands[2])
        return NULL;
    return og_finish(builder, (og_node){OG_SCATTER, x->dtype, x->shape, operands, 3,
                                        .attributes.combine = combine});
}

og_node *og_build_compress(og_builder *builder, og_node *x, og_node *mask, og_node *starts,
                           const og_expr *length)
{
    if (!x || !mask || !starts || !length)
        return NULL;
    const og_expr *row = x->shape.rank == 2 ? x->shape.extents[1] : NULL;
    if (!row || !og_expr_is_constant(row) || row->constant < 2 ||
        row->constant > OG_LONGEST_COMPRESSED_ROW || mask->dtype != OG_BOOL ||
        starts->dtype != OG_I64)
        return og_refuse(
            builder,
            "%s needs rows of 2 to %d elements, a bool mask and i64 starts, but got %s, "
            "%s and %s",
            og_callee(builder, OG_COMPRESS), OG_LONGEST_COMPRESSED_ROW, og_type_of(builder, x),
            og_type_of(builder, mask), og_type_of(builder, starts));
    og_shape shape = {1, &length};
    og_node *operands[] = {x, og_build_broadcast(builder, mask, x->shape),
                           og_build_broadcast(builder, starts, (og_shape){1, x->shape.extents})};
    if (!operands[1] || !operands[2] || !og_require_shape(builder, shape))
        return NULL;
    return og_finish(builder,
                     (og_node){OG_COMPRESS, x->dtype, shape, operands, .operand_count = 3});
}

og_node *og_build_sort(og_builder *builder, og_node *keys)
{
    if (!keys || !og_accepts(builder, OG_SORT, keys) || !og_has_axis(builder, OG_SORT, keys, 0))
        return NULL;
    keys = og_build_cast(builder, keys, keys->dtype == OG_U64 ? OG_U64 : OG_U32);
    if (!keys)
        return NULL;
    return og_finish(builder,
                     (og_node){OG_SORT, keys->dtype, keys->shape, &keys, .operand_count = 1});
}

og_node *og_build_top_indices(og_builder *builder, og_node *keys, const og_expr *k)
{
    if (!keys || !k || !og_accepts(builder, OG_TOP_INDICES, keys) ||
        !og_has_axis(builder, OG_TOP_INDICES, keys, 0))
        return NULL;
    int last = keys->shape.rank - 1;
    const og_expr *extents[OG_MAX_RANK], *length = keys->shape.extents[last];
    for (int axis = 0; axis <= last; axis++)
        extents[axis] = axis == last ? k : keys->shape.extents[axis];
    og_shape shape = {last + 1, extents};
    if (!og_require_shape(builder, shape) ||
        !og_require(builder, og_expr_at_most(builder->graph->exprs, k, length),
                    "cannot take the top {} of {} elements", k, length))
        return NULL;
    keys = og_build_cast(builder, keys, OG_U64);
    if (!keys)
        return NULL;
    return og_finish(builder, (og_node){OG_TOP_INDICES, OG_I64, shape, &keys, .operand_count = 1});
}
