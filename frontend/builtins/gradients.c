/* `grad`, and the ways to change what it does. */
#include "frontend/builtins/builtins.h"
#include "frontend/gradient/gradient.h"
#include "ir/build/layouts.h"

static og_node *as_floats(og_elaborator *elaborator, og_datum value)
{
    if (value.kind == OG_DATUM_TENSOR && og_dtype_is(value.node->dtype, OG_FLOATING))
        return value.node;
    og_mismatch(elaborator, value, "a tensor of floats");
    return NULL;
}

static bool note_targets(og_backward *pass, og_datum x)
{
    for (int i = 0; x.kind == OG_DATUM_LIST && i < x.count; i++)
        if (!note_targets(pass, og_item_of(x, i)))
            return false;
    if (x.kind == OG_DATUM_LIST)
        return true;
    og_node *node = as_floats(pass->elaborator, x);
    if (!node)
        return false;
    *og_map_slot_at(pass->targets, node) = *og_map_slot_at(pass->varying, node) = node;
    pass->first = node->id < pass->first ? node->id : pass->first;
    return true;
}

/* What an unfinished loop carries may depend on any target from before the loop. */
static void suspect_carried(og_backward *pass)
{
    const og_graph *graph = pass->builder->graph;
    const og_region *home = graph->nodes.items[pass->first]->region;
    for (int id = pass->first; id < graph->nodes.count; id++) {
        og_node *node = graph->nodes.items[id];
        if (node->op == OG_CARRIED && og_encloses(node->region, graph->region) &&
            !og_encloses(node->region, home))
            *og_map_slot_at(pass->varying, node) = node;
    }
}

static og_datum gradients_of(og_backward *pass, og_datum x)
{
    og_arena *arena = pass->elaborator->arena;
    if (x.kind != OG_DATUM_LIST) {
        og_node *gradient = og_cotangent_of(pass, x.node);
        return og_tensor_datum(x.node->layout
                                   ? og_build_to_global(pass->builder, gradient, x.node->layout)
                                   : og_build_whole(pass->builder, gradient));
    }
    og_datum *items = OG_ARRAY(arena, og_datum, x.count + 1);
    for (int i = 0; i < x.count; i++)
        items[i] = gradients_of(pass, x.items[i]);
    return og_list_datum(arena, items, x.count);
}

static og_node *first_cotangent(og_elaborator *elaborator, const og_node *y, og_datum given)
{
    if (og_is_none(given) && y->shape.rank) {
        og_fail(elaborator,
                "grad needs a 0-D value, but got %s; sum it, or pass a cotangent of its shape",
                og_type_text(elaborator->arena, y->dtype, y->shape));
        return NULL;
    }
    og_node *cotangent =
        og_as_tensor_beside(elaborator, og_is_none(given) ? og_int_datum(1) : given, y->dtype);
    if (cotangent && cotangent->dtype != y->dtype) {
        og_mismatch(elaborator, given, "of the dtype of y");
        return NULL;
    }
    return og_build_broadcast(&elaborator->builder, cotangent, y->shape);
}

static og_datum grad(og_elaborator *elaborator, const og_datum *arguments)
{
    enum { Y, X, COTANGENT };
    og_map varying = {.arena = elaborator->arena}, targets = varying;
    og_backward pass = og_begin_backward(
        &(og_backward){elaborator, &elaborator->builder, &varying, .targets = &targets}, false);
    og_node *y = as_floats(elaborator, arguments[Y]);
    og_node *cotangent = y ? first_cotangent(elaborator, y, arguments[COTANGENT]) : NULL;
    if (!cotangent || !note_targets(&pass, arguments[X]))
        return OG_FAILED;
    if (pass.first < elaborator->builder.graph->nodes.count)
        suspect_carried(&pass);
    og_spread_variation(&pass);
    og_add_cotangent(&pass, y, cotangent);
    og_run_backward(&pass);
    if (!pass.failed)
        return gradients_of(&pass, arguments[X]);
    if (!elaborator->exhausted)
        og_note(elaborator->diags, elaborator->builder.span, "the gradient is asked for here");
    return OG_FAILED;
}

/* The result gets a node of its own, unless nothing else can have it. */
static og_datum with_derivative(og_elaborator *elaborator, og_datum y, og_derivative own,
                                bool is_fresh)
{
    if (y.kind != OG_DATUM_TENSOR || !og_dtype_is(y.node->dtype, OG_FLOATING))
        return y;
    for (int i = 0; i < own.inputs.count; i++)
        is_fresh &=
            own.inputs.items[i].kind != OG_DATUM_TENSOR || own.inputs.items[i].node != y.node;
    if (!is_fresh || og_is_control(y.node->op)) {
        og_node same = {OG_RESHAPE,
                        y.node->dtype,
                        y.node->shape,
                        &y.node,
                        1,
                        .layout = y.node->layout,
                        .span = elaborator->builder.span};
        y.node = og_graph_add(elaborator->builder.graph, &same);
    }
    *og_map_slot_at(&elaborator->derivatives, y.node) =
        og_copy(elaborator->arena, &own, 1, sizeof own);
    return y;
}

static og_datum stop_gradient(og_elaborator *elaborator, const og_datum *arguments)
{
    if (!og_is_numeric(arguments[0]) && !og_mismatch(elaborator, arguments[0], "a tensor"))
        return OG_FAILED;
    return with_derivative(elaborator, arguments[0], (og_derivative){0}, false);
}

static og_datum frozen(og_elaborator *elaborator, const og_datum *arguments)
{
    return with_derivative(elaborator, arguments[0], (og_derivative){0},
                           !og_same_datum(arguments[0], arguments[1]));
}

static og_datum attach_rule(og_elaborator *elaborator, const og_datum *arguments, bool is_fresh)
{
    enum { Y, INPUTS, RULE };
    if (arguments[RULE].kind != OG_DATUM_FN && !og_mismatch(elaborator, arguments[RULE], "a fn"))
        return OG_FAILED;
    og_datum inputs = arguments[INPUTS].kind == OG_DATUM_LIST
                          ? arguments[INPUTS]
                          : og_list_datum(elaborator->arena, &arguments[INPUTS], 1);
    for (int i = 0; i < inputs.count; i++)
        if (inputs.items[i].kind == OG_DATUM_LIST)
            return og_fail(elaborator, "the inputs of a custom gradient go in one flat list");
    return with_derivative(elaborator, arguments[Y], (og_derivative){inputs, arguments[RULE]},
                           is_fresh);
}

static og_datum custom_gradient(og_elaborator *elaborator, const og_datum *arguments)
{
    return as_floats(elaborator, arguments[0]) ? attach_rule(elaborator, arguments, false)
                                               : OG_FAILED;
}

static og_datum derived(og_elaborator *elaborator, const og_datum *arguments)
{
    return attach_rule(elaborator, arguments, true);
}

const og_builtin og_gradient_builtins[] = {
    {"grad", "y, x, cotangent=None", grad,
     "The gradient of a 0-D y by x, or by each of a list; for another y, that of "
     "`sum(y * cotangent)`. It has x's type, and is zero if y does not depend on x."},
    {"stop_gradient", "x", stop_gradient, "x, which `grad` takes for a constant."},
    {"custom_gradient", "y, inputs, rule", custom_gradient,
     "y, which `grad` takes to depend on `inputs` alone. `rule(cotangent, y, inputs...)` gives the "
     "cotangent of each, or None."},
    /* As those two, but they add no node: for a reduction of `source`, and for a result that
     * nothing else has. */
    {"_frozen", "x, source", frozen, NULL},
    {"_derived", "y, inputs, rule", derived, NULL},
    {0},
};
