/* Calls the rule of each op with its operands and attributes. Products and composites are done
 * here, since they look at how their operands were made. */
#include "frontend/elaborate/interpret.h"
#include "frontend/gradient/gradient.h"
#include "ir/build/axes.h"
#include "ir/build/composites.h"
#include "ir/build/layouts.h"

typedef OG_LIST(og_datum) datum_list;

/* A rule gives a cotangent or None for each input, in a list unless there is only one. */
static void hand_on(og_backward *pass, og_datum parts, const og_datum *inputs, int count)
{
    og_elaborator *elaborator = pass->elaborator;
    if (parts.kind != OG_DATUM_LIST)
        parts = og_list_datum(elaborator->arena, &parts, 1);
    if (!og_failed(parts) && parts.count > count)
        parts = og_fail(elaborator, "a rule gives %d cotangents for %d inputs", parts.count, count);
    pass->failed |= og_failed(parts);
    for (int i = 0; !pass->failed && i < parts.count; i++)
        if (inputs[i].kind == OG_DATUM_TENSOR && !og_is_none(parts.items[i]))
            og_add_cotangent(
                pass, inputs[i].node,
                og_as_tensor_beside(elaborator, parts.items[i], inputs[i].node->dtype));
}

static void apply_own_rule(og_backward *pass, og_node *node, og_node *cotangent,
                           const og_derivative *own)
{
    int count = own->inputs.count;
    og_argument *arguments = OG_ARRAY(pass->elaborator->arena, og_argument, count + 2);
    arguments[0].value = og_tensor_datum(cotangent);
    arguments[1].value = og_tensor_datum(node);
    for (int i = 0; i < count; i++)
        arguments[i + 2].value = own->inputs.items[i];
    bool was_rebuilding = pass->builder->rebuilds;
    pass->builder->rebuilds = false; /* the rule is new code, whose mistakes are to be reported */
    og_datum parts = og_invoke(pass->elaborator, own->rule.fn, arguments, count + 2);
    pass->builder->rebuilds = was_rebuilding;
    int given = parts.kind == OG_DATUM_LIST ? parts.count : 1;
    if (!og_failed(parts) && given < count)
        parts =
            og_fail(pass->elaborator, "'%s' must give a cotangent or None for each of %d inputs",
                    own->rule.fn->name, count);
    hand_on(pass, parts, own->inputs.items, count);
}

static og_datum axes_datum(og_arena *arena, og_axis_set axes)
{
    int64_t list[OG_MAX_RANK];
    int count = 0;
    for (int axis = 0; axis < OG_MAX_RANK; axis++)
        if (axes >> axis & 1)
            list[count++] = axis;
    return og_ints_datum(arena, list, count);
}

static og_datum sizes_datum(og_arena *arena, const og_expr *const *sizes, int count)
{
    return og_shape_datum(arena, (og_shape){count, sizes});
}

static void add_attributes(og_arena *arena, const og_node *node, datum_list *values)
{
    const og_attributes *a = &node->attributes;
    int rank = node->shape.rank;
    if (node->op == OG_WINDOW || node->op == OG_GATHER || node->op == OG_CUMSUM)
        OG_PUSH(arena, *values, og_int_datum(a->axis));
    if (node->op == OG_WINDOW) {
        OG_PUSH(arena, *values, og_int_datum(a->step));
        OG_PUSH(arena, *values, og_int_datum(a->dilation));
    }
    if (a->starts)
        OG_PUSH(arena, *values, sizes_datum(arena, a->starts, rank));
    if (a->steps)
        OG_PUSH(arena, *values, sizes_datum(arena, a->steps, rank));
    if (node->op == OG_REDUCE)
        OG_PUSH(arena, *values, axes_datum(arena, a->axes));
    if (node->op == OG_REDUCE || node->op == OG_SCATTER)
        OG_PUSH(arena, *values, og_string_datum(og_ops[a->combine].name));
    if (node->op == OG_ATTENTION)
        OG_PUSH(arena, *values, og_bool_datum(a->causal));
    if (a->sliding) {
        OG_PUSH(arena, *values, og_ints_datum(arena, a->sliding->stride, rank - 2));
        OG_PUSH(arena, *values, og_ints_datum(arena, a->sliding->dilation, rank - 2));
        OG_PUSH(arena, *values, sizes_datum(arena, a->sliding->before, rank - 2));
        OG_PUSH(arena, *values, og_int_datum(a->groups));
    }
}

static bool has_unit_steps(const og_node *slice)
{
    for (int axis = 0; axis < slice->shape.rank; axis++)
        if (!og_expr_is(slice->attributes.steps[axis], 1))
            return false;
    return true;
}

/* Whether a node's rule does. What is read many times has many cotangents to add up. */
static bool does_arithmetic(const og_node *node)
{
    return og_is_elementwise(node->op) || node->op == OG_REDUCE || node->op == OG_GATHER ||
           node->op == OG_WINDOW || node->op == OG_SCATTER ||
           (node->op == OG_SLICE && !has_unit_steps(node));
}

/* Arithmetic on f16 and bf16 is done in f32. The first `count` operands are passed. */
static void call_rule(og_backward *pass, const char *name, og_node *node, og_node *cotangent,
                      int count)
{
    og_arena *arena = pass->elaborator->arena;
    datum_list values = {0}, inputs = {0};
    for (int i = -2; i < count; i++) {
        og_node *x = i == -2 ? cotangent : i == -1 ? node : node->operands[i];
        if (i >= 0)
            OG_PUSH(arena, inputs, og_tensor_datum(x));
        if (does_arithmetic(node))
            x = og_build_cast(pass->builder, x, og_compute_dtype(x->dtype));
        OG_PUSH(arena, values, og_tensor_datum(x));
    }
    add_attributes(arena, node, &values);
    const char *rule = og_format(arena, "_d_%s", name);
    hand_on(pass, og_call_positional(pass->elaborator, rule, values.items, values.count),
            inputs.items, count);
}

/* What a factor is a broadcast of, unless that has to have a cotangent of its own. */
static og_node *unstretched(const og_backward *pass, og_node *x)
{
    bool is_plain = x->op == OG_BROADCAST && x->id >= pass->first &&
                    !og_map_find_at(pass->targets, x) &&
                    !og_map_find_at(&pass->elaborator->derivatives, x);
    return is_plain ? x->operands[0] : x;
}

/* The axes of `domain` that a shape lacks or is stretched along, when they end together. */
static og_axis_set stretched_axes(og_shape domain, og_shape shape)
{
    og_axis_set axes = 0;
    for (int axis = 0, own = shape.rank - domain.rank; axis < domain.rank; axis++, own++)
        if (own < 0 || (og_expr_is(shape.extents[own], 1) && !og_expr_is(domain.extents[axis], 1)))
            axes |= 1U << axis;
    return axes;
}

static og_node *with_axis(og_builder *builder, og_node *x, int axis)
{
    return og_regroup(builder, x, axis, 0, (og_extents){1, {og_int(builder->graph->exprs, 1)}});
}

/* The sum over what a factor was stretched along is part of the product, and is never stored. */
static void pull_through_contraction(og_backward *pass, const og_node *node, og_node *cotangent)
{
    og_builder *builder = pass->builder;
    og_shape domain = node->operands[0]->shape;
    for (int axis = 0; axis < domain.rank; axis++)
        if (node->attributes.axes >> axis & 1)
            cotangent = with_axis(builder, cotangent, axis);
    for (int i = 0; i < 2; i++) {
        og_node *factor = unstretched(pass, node->operands[i]);
        if (!og_wants_cotangent(pass, factor))
            continue;
        og_node *part = og_build_contract(builder, cotangent, node->operands[1 - i],
                                          stretched_axes(domain, factor->shape));
        og_add_cotangent(pass, factor, og_build_reshape(builder, part, factor->shape));
    }
}

static og_node *swapped(og_builder *builder, og_node *x)
{
    return og_move_axis(builder, x, x->shape.rank - 1, x->shape.rank - 2);
}

static void pull_through_matmul(og_backward *pass, const og_node *node, og_node *cotangent)
{
    og_builder *builder = pass->builder;
    int rank = node->shape.rank;
    for (int i = 0; i < 2; i++) {
        og_node *own = node->operands[i], *factor = unstretched(pass, own), *part = NULL;
        if (!og_wants_cotangent(pass, factor))
            continue;
        og_node *other = swapped(builder, node->operands[1 - i]);
        og_node *left = i ? other : cotangent, *right = i ? cotangent : other;
        og_axis_set batch = stretched_axes(own->shape, factor->shape);
        if (!batch || batch >> (rank - 2) || rank == OG_MAX_RANK) {
            og_add_cotangent(pass, own, og_build_matmul(builder, left, right));
            continue;
        }
        part = og_build_contract(builder, with_axis(builder, left, rank),
                                 with_axis(builder, right, rank - 2), batch | 1U << (rank - 1));
        og_add_cotangent(pass, factor, og_build_reshape(builder, part, factor->shape));
    }
}

/* For the operands from `first_operand` on. */
static void pull_through_expansion(og_backward *pass, const og_node *node, og_node *cotangent,
                                   int first_operand)
{
    og_backward inner = og_begin_backward(pass, false);
    og_node *expansion = og_expand_composite(pass->builder, node);
    og_spread_variation(&inner);
    if (expansion)
        og_add_cotangent(&inner, expansion, cotangent);
    og_run_backward(&inner);
    pass->failed |= inner.failed || !expansion;
    for (int i = first_operand; i < node->operand_count && !pass->failed; i++) {
        void **part = og_map_slot_at(&inner.cotangents, node->operands[i]);
        if (*part)
            og_add_cotangent(pass, node->operands[i], *part);
        *part = NULL;
    }
}

/* Whether one query, or one key, stands for several. */
static bool stretches_rows(const og_node *attention)
{
    const og_node *pairs[][2] = {{attention->operands[0], attention},
                                 {attention->operands[1], attention->operands[2]}};
    for (int i = 0; i < OG_COUNT(pairs); i++) {
        og_shape own = pairs[i][0]->shape, whole = pairs[i][1]->shape;
        if (own.rank >= 2 && og_expr_is(own.extents[own.rank - 2], 1) &&
            !og_expr_is(whole.extents[whole.rank - 2], 1))
            return true;
    }
    return false;
}

static void pull_through_composite(og_backward *pass, og_node *node, og_node *cotangent)
{
    enum { SCALE = 3, MASK };
    og_node *const *x = node->operands;
    bool has_mask = node->operand_count > MASK;
    if (node->op == OG_CONV && x[0] != x[1]) {
        if (og_wants_cotangent(pass, x[0]))
            call_rule(pass, "conv", node, cotangent, 2);
        pull_through_expansion(pass, node, cotangent, 1);
    } else if (node->op == OG_ATTENTION && node->shape.rank >= 2 && x[0]->shape.rank >= 2 &&
               x[2]->shape.rank >= 2 && !stretches_rows(node) &&
               !og_wants_cotangent(pass, x[SCALE]) && x[SCALE]->shape.rank == 0 &&
               !(has_mask && og_wants_cotangent(pass, x[MASK]))) {
        call_rule(pass, has_mask ? "masked_attention" : "attention", node, cotangent,
                  node->operand_count);
    } else {
        pull_through_expansion(pass, node, cotangent, 0);
    }
}

/* A slice is known to be in range, unless it is empty. */
static const og_expr *const *starts_in_range(og_graph *graph, const og_node *slice)
{
    og_exprs *pool = graph->exprs;
    const og_expr **starts = OG_ARRAY(graph->arena, const og_expr *, slice->shape.rank);
    for (int axis = 0; axis < slice->shape.rank; axis++) {
        const og_expr *start = slice->attributes.starts[axis], *length = slice->shape.extents[axis];
        const og_expr *last = og_expr_sub(pool, slice->operands[0]->shape.extents[axis], length);
        starts[axis] = length->min > 0 || og_expr_is(start, 0)
                           ? start
                           : og_expr_max(pool, og_expr_min(pool, start, last), og_int(pool, 0));
    }
    return starts;
}

/* A trip that reads one row of a tensor must not cost as much as the whole of it. */
static bool add_in_place(og_backward *pass, og_node *node, og_node *cotangent)
{
    og_builder *builder = pass->builder;
    const og_attributes *a = &node->attributes;
    /* What goes to one row many times is added up in f32 first. */
    bool is_wide = og_compute_dtype(node->dtype) == node->dtype;
    bool is_row = node->op == OG_GATHER ? is_wide || og_static_count(node->operands[1]->shape) == 1
                                        : node->op == OG_SLICE && has_unit_steps(node);
    if (!pass->is_in_loop || !is_row || node->operands[0]->id >= pass->first)
        return false;
    void **sum = og_map_slot_at(&pass->cotangents, node->operands[0]);
    if (!*sum)
        return false;
    cotangent = og_beside(builder, cotangent, *sum);
    if (node->op == OG_GATHER) {
        og_datum added = OG_CALL(
            pass->elaborator, "_added_at", og_tensor_datum(*sum), og_tensor_datum(cotangent),
            og_tensor_datum(og_beside(builder, node->operands[1], *sum)), og_int_datum(a->axis));
        *sum = og_as_tensor(pass->elaborator, added);
    } else {
        og_node *old = og_build_slice(builder, *sum, a->starts, a->steps, node->shape);
        og_node *row = og_build_apply(builder, OG_ADD, (og_node *[]){old, cotangent});
        *sum = row ? og_build_update_in_range(builder, *sum, row,
                                              starts_in_range(builder->graph, node))
                   : NULL;
    }
    pass->failed |= !*sum;
    return true;
}

static void pull_through_concat(og_backward *pass, const og_node *node, og_node *cotangent)
{
    og_exprs *pool = pass->elaborator->exprs;
    const og_expr *starts[OG_MAX_RANK], *steps[OG_MAX_RANK];
    int axis = node->attributes.axis;
    for (int i = 0; i < OG_MAX_RANK; i++) {
        starts[i] = og_int(pool, 0);
        steps[i] = og_int(pool, 1);
    }
    for (int i = 0; i < node->operand_count; i++) {
        og_shape shape = node->operands[i]->shape;
        og_add_cotangent(pass, node->operands[i],
                         og_build_slice(pass->builder, cotangent, starts, steps, shape));
        starts[axis] = og_expr_add(pool, starts[axis], shape.extents[axis]);
    }
}

/* Whether it is a sum, give or take a scale, as under the root of a norm. */
static bool is_total(const og_node *x)
{
    for (;;) {
        bool is_scaled = (x->op == OG_DIV || x->op == OG_MUL) && x->operands[1]->shape.rank == 0;
        if (x->op == OG_MUL && x->operands[0]->is_constant && x->operands[0]->shape.rank == 0)
            x = x->operands[1];
        else if (is_scaled || x->op == OG_RESHAPE || x->op == OG_CAST || x->op == OG_TO_GLOBAL)
            x = x->operands[0];
        else
            return x->op == OG_CONTRACT || x->op == OG_MATMUL ||
                   (x->op == OG_REDUCE && x->attributes.combine == OG_ADD);
    }
}

static og_node *through_view(og_builder *builder, const og_node *node, og_node *cotangent)
{
    const og_node *x = node->operands[0];
    int order[OG_MAX_RANK] = {0};
    for (int axis = 0; node->op == OG_TRANSPOSE && axis < node->shape.rank; axis++)
        order[node->attributes.order[axis]] = axis;
    bool changes_placement =
        node->op == OG_TO_GLOBAL && x->layout && x->layout->placement != node->layout->placement;
    return node->op == OG_TRANSPOSE ? og_build_transpose(builder, cotangent, order)
           : node->op == OG_RESHAPE ? og_build_reshape(builder, cotangent, x->shape)
           : changes_placement      ? og_build_layout_like(builder, cotangent, x)
                                    : cotangent;
}

void og_apply_rule(og_backward *pass, og_node *node, og_node *cotangent)
{
    const og_derivative *own = og_map_find_at(&pass->elaborator->derivatives, node);
    if (own) {
        if (own->inputs.count)
            apply_own_rule(pass, node, cotangent, own);
        return;
    }
    const og_node *earliest = pass->builder->graph->nodes.items[pass->first];
    if (node->op == OG_CARRIED && !og_encloses(node->region, earliest->region))
        og_cannot_differentiate(pass, node, "the earlier trips of the loop that it is called in",
                                "put stop_gradient around what is carried, or call it afterwards");
    bool varies = false;
    for (int i = 0; !og_is_control(node->op) && i < node->operand_count; i++)
        varies |= og_map_find_at(pass->varying, node->operands[i]) != NULL;
    if (!varies || add_in_place(pass, node, cotangent))
        return;
    switch ((int)node->op) {
    case OG_BITCAST:
        og_cannot_differentiate(pass, node, "a bitcast",
                                "give the result a custom_gradient, or use stop_gradient");
        break;
    case OG_CAST:
    case OG_BROADCAST:
    case OG_RESHAPE:
    case OG_TRANSPOSE:
    case OG_TO_GLOBAL:
        og_add_cotangent(pass, node->operands[0], through_view(pass->builder, node, cotangent));
        break;
    case OG_CONCAT: pull_through_concat(pass, node, cotangent); break;
    case OG_MATMUL: pull_through_matmul(pass, node, cotangent); break;
    case OG_CONTRACT: pull_through_contraction(pass, node, cotangent); break;
    case OG_CONV:
    case OG_BATCH_NORM:
    case OG_ATTENTION: pull_through_composite(pass, node, cotangent); break;
    case OG_SQRT:
        call_rule(pass, is_total(node->operands[0]) ? "norm" : "sqrt", node, cotangent, 1);
        break;
    default: call_rule(pass, og_ops[node->op].name, node, cotangent, node->operand_count);
    }
}
