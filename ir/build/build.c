/* Checks, messages, ports and sources. */
#include "ir/build/layouts.h"
#include "ir/build/private.h"

#include <limits.h>
#include <string.h>

void **og_memo(og_graph *graph, og_memo_kind kind, const void *subject, int64_t detail)
{
    const og_region *region = kind == OG_MEMO_VALUE ? NULL : graph->region;
    int64_t key[] = {kind, (int64_t)(intptr_t)subject, detail, og_region_id(region)};
    void **slot = og_map_slot(&graph->memo, key, sizeof key);
    for (; region && !*slot; region = region->parent) {
        key[OG_COUNT(key) - 1] = og_region_id(region->parent);
        *slot = og_map_find(&graph->memo, key, sizeof key);
    }
    return slot;
}

void *og_refuse(og_builder *builder, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    const char *message = og_vformat(builder->graph->arena, format, arguments);
    va_end(arguments);
    og_error(builder->graph->module->diags, builder->span, "%s", message);
    return NULL;
}

const char *og_callee(const og_builder *builder, og_op op)
{
    return builder->callee ? builder->callee : og_ops[op].name;
}

const char *og_subject(const og_builder *builder, const og_node *node, const char *otherwise)
{
    return node->name ? og_format(builder->graph->arena, "'%s'", node->name) : otherwise;
}

const char *og_type_of(const og_builder *builder, const og_node *node)
{
    return og_type_text(builder->graph->arena, node->dtype, node->shape);
}

void og_note_origin(og_builder *builder, const og_node *node)
{
    og_span here = builder->span, there = node->span;
    bool within = there.source == here.source && there.begin >= here.begin && there.end <= here.end;
    if (node->name && there.source && !within)
        og_note(builder->graph->module->diags, there, "'%s' is %s here as %s", node->name,
                node->op == OG_INPUT ? "declared" : "made", og_type_of(builder, node));
}

static const char *kinds_text(og_kind kinds)
{
    switch ((int)kinds) {
    case OG_FLOATING: return "floats";
    case OG_INTEGER: return "integers";
    case OG_SIGNED: return "signed integers";
    case OG_UNSIGNED: return "unsigned integers";
    case OG_BITS: return "integers or bools";
    default: return "numbers";
    }
}

static void suggest_cast(og_builder *builder, const og_node *x, og_dtype dtype)
{
    og_note(builder->graph->module->diags, OG_NOWHERE, "to convert it, write cast(%s, %s)",
            x->name ? x->name : "...", og_dtype_name(dtype));
}

bool og_accepts(og_builder *builder, og_op op, const og_node *x)
{
    og_kind kinds = og_ops[op].kinds;
    if (og_dtype_is(x->dtype, kinds))
        return true;
    bool is_division = op == OG_DIV && og_dtype_is(x->dtype, OG_INTEGER);
    og_refuse(builder, "%s needs %s, but %s is %s%s", og_callee(builder, op), kinds_text(kinds),
              og_subject(builder, x, "its operand"), og_type_of(builder, x),
              is_division    ? "; integers are divided with //"
              : op == OG_XOR ? "; a power is written **"
                             : "");
    og_note_origin(builder, x);
    suggest_cast(builder, x,
                 kinds == OG_FLOATING   ? OG_F32
                 : kinds == OG_UNSIGNED ? OG_U64
                                        : OG_I64);
    return false;
}

bool og_same_dtype(og_builder *builder, og_op op, const og_node *a, const og_node *b)
{
    if (a->dtype == b->dtype)
        return true;
    /* The dtypes are declared roughly from narrow to wide, so this cast loses the least. */
    const og_node *narrow = a->dtype < b->dtype ? a : b, *wide = narrow == a ? b : a;
    og_refuse(builder, "%s needs equal dtypes, but %s is %s and %s is %s; write cast(%s, %s)",
              og_callee(builder, op), og_subject(builder, a, "one operand"),
              og_dtype_name(a->dtype), og_subject(builder, b, "the other"), og_dtype_name(b->dtype),
              narrow->name ? narrow->name : "...", og_dtype_name(wide->dtype));
    og_note_origin(builder, a);
    og_note_origin(builder, b);
    return false;
}

bool og_has_axis(og_builder *builder, og_op op, const og_node *x, int axis)
{
    if (axis >= 0 && axis < x->shape.rank)
        return true;
    og_refuse(builder, "%s needs axis %d, but %s is %s", og_callee(builder, op), axis,
              og_subject(builder, x, "its operand"), og_type_of(builder, x));
    og_note_origin(builder, x);
    return false;
}

bool og_rank_fits(og_builder *builder, int rank)
{
    return rank <= OG_MAX_RANK ||
           og_refuse(builder, "a tensor may have at most %d axes, but this would have %d",
                     OG_MAX_RANK, rank);
}

static void note_weight(void *state, const og_expr *expr)
{
    *(bool *)state |= expr->weight >= OG_MAX_EXPR_WEIGHT;
}

static bool sizes_are_sound(og_builder *builder, bool too_heavy)
{
    if (og_exprs_take_overflow(builder->graph->exprs))
        return og_refuse(builder, "a size overflows 64 bits");
    return !too_heavy || og_refuse(builder, "a size here is an expression of more than %d parts",
                                   OG_MAX_EXPR_WEIGHT);
}

typedef struct {
    const og_graph *graph;
    OG_LIST(const og_expr *) needed; /* by the condition */
    int newest;
    bool is_late;
} lateness;

static void note_needed(void *state, const og_expr *part)
{
    lateness *l = state;
    if (part->kind != OG_EXPR_SYMBOL)
        return;
    OG_PUSH(l->graph->arena, l->needed, part);
    l->newest = part->number > l->newest ? part->number : l->newest;
}

static void note_shown(void *state, const og_expr *part)
{
    lateness *l = state;
    bool is_extra = part->kind == OG_EXPR_SYMBOL;
    for (int i = 0; is_extra && i < l->needed.count; i++)
        is_extra = l->needed.items[i] != part;
    /* What does not change between trips would run ahead of a check that waits for a trip. */
    const og_region *region = l->graph->region;
    l->is_late |=
        is_extra && (part->number > l->newest || (region && part->depth >= region->depth));
}

/* A check waits for the values in its message too, and nothing may rely on it meanwhile. */
static bool is_made_late(const og_graph *graph, const og_check *check)
{
    if (graph->bindings.count == 0 && !graph->region)
        return false;
    lateness l = {graph, .newest = graph->bindings.count
                                       ? graph->bindings.items[0].symbol->number - 1
                                       : INT_MAX};
    og_expr_walk(check->holds, note_needed, &l);
    for (int i = 0; i < OG_MAX_CHECK_VALUES && check->values[i]; i++)
        og_expr_walk(check->values[i], note_shown, &l);
    return l.is_late;
}

/* Lets the simplifier rely on a comparison with a constant. */
static void assume(og_exprs *pool, const og_expr *holds)
{
    if (holds->kind != OG_EXPR_LESS)
        return;
    if (og_expr_is_constant(holds->lhs))
        og_expr_assume(pool, holds->rhs, holds->lhs->constant + 1, INT64_MAX);
    else if (og_expr_is_constant(holds->rhs))
        og_expr_assume(pool, holds->lhs, INT64_MIN, holds->rhs->constant - 1);
}

bool og_add_check(og_builder *builder, og_check check)
{
    og_graph *graph = builder->graph;
    if (!sizes_are_sound(builder, check.holds->weight >= OG_MAX_EXPR_WEIGHT))
        return false;
    if (og_expr_is_constant(check.holds) && check.holds->constant)
        return true;
    if (og_expr_is(check.holds, 0) && !(builder->rebuilds && graph->region))
        return og_refuse(builder, "%s", og_check_text(graph->arena, &check));
    void **checked = og_memo(graph, OG_MEMO_CHECK, check.holds, 0);
    if (!*checked) {
        check.message = og_format(graph->arena, "%s", check.message);
        check.span = builder->span;
        check.region = graph->region;
        check.is_relied_on = !is_made_late(graph, &check);
        OG_PUSH(graph->arena, graph->checks, check);
        *checked = check.is_relied_on && !og_expr_is(check.holds, 0) ? graph : NULL;
        if (check.is_relied_on)
            assume(graph->exprs, check.holds);
    }
    return true;
}

static bool require_check(og_builder *builder, og_check check)
{
    return (builder->graph->region ? og_add_local_check : og_add_check)(builder, check);
}

bool og_require(og_builder *builder, const og_expr *holds, const char *message, ...)
{
    og_check check = {.holds = holds, .message = message};
    va_list arguments;
    va_start(arguments, message);
    const char *gap = strstr(message, "{}");
    for (int i = 0; gap && i < OG_MAX_CHECK_VALUES; i++, gap = strstr(gap + 2, "{}"))
        check.values[i] = va_arg(arguments, const og_expr *);
    va_end(arguments);
    return holds && require_check(builder, check);
}

bool og_require_shape(og_builder *builder, og_shape shape)
{
    og_exprs *pool = builder->graph->exprs;
    if (!og_rank_fits(builder, shape.rank))
        return false;
    for (int axis = 0; axis < shape.rank; axis++) {
        const og_expr *extent = shape.extents[axis];
        if (!extent || !og_require(builder, og_expr_less(pool, og_int(pool, -1), extent),
                                   "an extent cannot be negative, but this one is {}", extent))
            return false;
        og_expr_assume(pool, extent, 0, INT64_MAX);
    }
    return true;
}

const og_expr *og_require_equal(og_builder *builder, const og_expr *a, const og_expr *b,
                                const char *message)
{
    if (a == b)
        return a;
    og_check check = {og_expr_equal(builder->graph->exprs, a, b), message, .values = {a, b}};
    if (!require_check(builder, check))
        return NULL;
    return og_expr_is_constant(b) || b->weight < a->weight ? b : a;
}

bool og_known_equal(og_graph *graph, const og_expr *a, const og_expr *b)
{
    if (a == b)
        return true;
    const og_expr *equal = og_expr_equal(graph->exprs, a, b);
    return og_expr_is(equal, 1) || *og_memo(graph, OG_MEMO_CHECK, equal, 0);
}

const og_expr *og_match_axes(og_builder *builder, og_op op, const char *what, const og_node *a,
                             int a_axis, const og_node *b, int b_axis)
{
    og_arena *arena = builder->graph->arena;
    const og_expr *x = a->shape.extents[a_axis], *y = b->shape.extents[b_axis];
    if (x == y)
        return x;
    const char *start = og_format(arena, "%s needs %s, but", og_callee(builder, op), what);
    if (!og_expr_is(og_expr_equal(builder->graph->exprs, x, y), 0))
        return og_require_equal(builder, x, y, og_format(arena, "%s got extents {} and {}", start));
    og_refuse(builder, "%s %s is %s and %s is %s: %s is not %s", start,
              og_subject(builder, a, "one operand"), og_type_of(builder, a),
              og_subject(builder, b, "the other"), og_type_of(builder, b), og_expr_text(arena, x),
              og_expr_text(arena, y));
    og_note_origin(builder, a);
    og_note_origin(builder, b);
    return NULL;
}

/* Extents of 0 are left out, since the strides of an empty tensor have to be computed too. */
static bool bytes_overflow(const og_node *node)
{
    int64_t bytes = og_dtype_bytes(node->dtype);
    for (int axis = 0; axis < node->shape.rank; axis++) {
        const og_expr *extent = node->shape.extents[axis];
        if (og_expr_is_constant(extent) && extent->constant != 0 &&
            __builtin_mul_overflow(bytes, extent->constant, &bytes))
            return true;
    }
    return false;
}

og_node *og_finish(og_builder *builder, og_node node)
{
    og_graph *graph = builder->graph;
    bool too_heavy = false, global = false;
    og_node_exprs(&node, note_weight, &too_heavy);
    if (!sizes_are_sound(builder, too_heavy))
        return NULL;
    if (bytes_overflow(&node))
        return og_refuse(builder, "%s is too large: its size in bytes overflows 64 bits",
                         og_type_of(builder, &node));
    for (int i = 0; i < node.operand_count; i++)
        global |= node.operands[i]->layout != NULL;
    if (global) {
        og_node **operands = (og_node **)og_copy(graph->arena, (const void *)node.operands,
                                                 (size_t)node.operand_count, sizeof(og_node *));
        node.operands = operands;
        if (!og_arrange(builder, &node, operands))
            return NULL;
    }
    node.span = builder->span;
    return og_graph_add(graph, &node);
}

static void **input_slot(og_graph *graph, const char *name)
{
    const char *key = og_format(graph->arena, "input %s", name);
    return og_map_slot(&graph->memo, key, strlen(key));
}

og_node *og_build_input(og_builder *builder, const char *name, og_dtype dtype, og_shape shape)
{
    og_graph *graph = builder->graph;
    if (!og_require_shape(builder, shape))
        return NULL;
    og_node model = {.op = OG_INPUT, .dtype = dtype, .shape = shape, .name = name};
    model.attributes.input = graph->inputs.count;
    og_node *node = og_finish(builder, model);
    if (!node)
        return NULL;
    og_port port = {name, builder->span, dtype, node->shape, node, .partner = -1};
    OG_PUSH(graph->arena, graph->inputs, port);
    *input_slot(graph, name) = node;
    return node;
}

static og_node *fit_in_place(og_builder *builder, og_node *value, const og_port *input)
{
    og_graph *graph = builder->graph;
    bool fits = value->dtype == input->dtype && value->shape.rank == input->shape.rank;
    for (int axis = 0; fits && axis < value->shape.rank; axis++) {
        const og_expr *old = input->shape.extents[axis], *new = value->shape.extents[axis];
        fits = !og_expr_is(og_expr_equal(graph->exprs, old, new), 0);
        if (fits &&
            !og_require_equal(builder, old, new,
                              "a name updated in place keeps its shape, but an extent of {} "
                              "becomes {}"))
            return NULL;
    }
    if (!fits) {
        og_refuse(builder, "'%s' is updated in place, so it must stay %s, but it ends as %s",
                  input->name, og_type_text(graph->arena, input->dtype, input->shape),
                  og_type_of(builder, value));
        og_note_origin(builder, value);
        return NULL;
    }
    value = og_build_as_shape(builder, value, input->shape);
    if (value && value->layout && !input->layout)
        return og_refuse(builder,
                         "'%s' is updated in place and ends on %s, so it needs a layout too",
                         input->name, og_layout_text(graph->arena, value->layout));
    return og_build_to_global(builder, value, input->layout);
}

bool og_build_output(og_builder *builder, const char *name, og_node *value)
{
    og_graph *graph = builder->graph;
    const og_node *input = *input_slot(graph, name);
    int partner = input ? input->attributes.input : -1;
    if (value && input)
        value = fit_in_place(builder, value, &graph->inputs.items[partner]);
    if (!value)
        return false;
    if (input)
        graph->inputs.items[partner].partner = graph->outputs.count;
    og_port port = {name, builder->span, value->dtype, value->shape, value, .partner = partner};
    port.layout = value->layout;
    OG_PUSH(graph->arena, graph->outputs, port);
    return true;
}

og_node *og_build_fill(og_builder *builder, og_scalar value, og_shape shape)
{
    if (!og_require_shape(builder, shape))
        return NULL;
    return og_finish(builder, (og_node){OG_FILL, value.dtype, shape, .attributes.value = value});
}

og_node *og_build_number(og_builder *builder, og_dtype dtype, double value)
{
    return og_build_fill(builder, og_scalar_from_float(dtype, value), (og_shape){0});
}

og_node *og_build_data(og_builder *builder, const og_tensor *tensor)
{
    const og_expr *extents[OG_MAX_RANK];
    if (!tensor)
        return NULL;
    for (int axis = 0; axis < tensor->rank; axis++)
        extents[axis] = og_int(builder->graph->exprs, tensor->shape[axis]);
    og_node node = {.op = OG_DATA, .dtype = tensor->dtype, .shape = {tensor->rank, extents}};
    node.attributes.tensor = og_copy(builder->graph->arena, tensor, 1, sizeof *tensor);
    return og_finish(builder, node);
}

og_node *og_build_size(og_builder *builder, const og_expr *size)
{
    return size ? og_finish(builder, (og_node){OG_SIZE, OG_I64, .attributes.size = size}) : NULL;
}

og_node *og_build_iota(og_builder *builder, const og_expr *length)
{
    og_shape shape = {1, &length};
    if (!og_require_shape(builder, shape))
        return NULL;
    return og_finish(builder, (og_node){.op = OG_IOTA, .dtype = OG_I64, .shape = shape});
}
