/* Checks, and what the prelude needs in order to ask about its arguments. */
#include "frontend/builtins/builtins.h"
#include "frontend/elaborate/interpret.h"
#include "ir/graph/print.h"

#include <string.h>

static bool is_scalar(og_datum value)
{
    return og_is_weak(value) || (value.kind == OG_DATUM_TENSOR && value.node->shape.rank == 0);
}

/* A literal for a 0-D tensor that depends on constants alone; else the value itself. */
static og_datum settle(og_elaborator *elaborator, og_datum value)
{
    bool has_node = value.kind == OG_DATUM_TENSOR || value.kind == OG_DATUM_COMPUTED;
    const og_tensor *known =
        has_node && is_scalar(value) ? og_constant_of(&elaborator->builder, value.node) : NULL;
    return known ? og_literal_datum(og_tensor_at(known, 0)) : value;
}

/* What is known now goes into the message; a run-time integer is left for the call to fill in. */
static bool append_value(og_elaborator *elaborator, og_text *message, og_datum value,
                         const og_expr **sizes, int *size_count)
{
    value = settle(elaborator, value);
    og_dtype held = og_held_dtype(value);
    if (value.kind == OG_DATUM_LITERAL) {
        og_print_scalar(message, value.scalar);
    } else if (value.kind == OG_DATUM_DTYPE) {
        og_append(message, "%s", og_dtype_name(value.dtype));
    } else if (value.kind == OG_DATUM_STRING && !strpbrk(value.string, "{}")) {
        og_append(message, "%s", value.string);
    } else if (!is_scalar(value) || !og_dtype_is(held, OG_INTEGER)) {
        og_datum nameless = value.kind == OG_DATUM_STRING ? og_string_datum("...") : value;
        og_append(message, "%s", og_describe_datum(elaborator->arena, nameless));
    } else if (*size_count == OG_MAX_CHECK_VALUES) {
        og_fail(elaborator, "a message may show at most %d run-time values", OG_MAX_CHECK_VALUES);
        return false;
    } else {
        og_append(message, "{}");
        return (sizes[(*size_count)++] = og_as_size(elaborator, value)) != NULL;
    }
    return true;
}

static og_datum require(og_elaborator *elaborator, const og_datum *arguments)
{
    const og_expr *holds = og_as_condition(elaborator, arguments[0]);
    const char *rest = og_as_string(elaborator, arguments[1]);
    og_datum values = arguments[2];
    if (!holds || !rest)
        return OG_FAILED;
    if (og_expr_is(holds, 1))
        return OG_NONE;

    og_text message = {.arena = elaborator->arena};
    const og_expr *sizes[OG_MAX_CHECK_VALUES] = {0};
    int size_count = 0;
    for (int i = 0; i < values.count; i++) {
        const char *hole = strstr(rest, "{}");
        if (!hole)
            return og_fail(elaborator, "there are more values than \"{}\" in the message");
        og_append_bytes(&message, rest, (size_t)(hole - rest));
        if (!append_value(elaborator, &message, values.items[i], sizes, &size_count))
            return OG_FAILED;
        rest = hole + 2;
    }
    if (strstr(rest, "{}"))
        return og_fail(elaborator, "there are more \"{}\" in the message than values");
    og_append(&message, "%s", rest);
    return og_require(&elaborator->builder, holds, message.chars, sizes[0], sizes[1], sizes[2],
                      sizes[3])
               ? OG_NONE
               : OG_FAILED;
}

static og_datum format(og_elaborator *elaborator, const og_datum *arguments)
{
    const char *rest = og_as_string(elaborator, arguments[0]);
    og_datum values = arguments[1];
    og_text text = {.arena = elaborator->arena};
    for (int i = 0; rest && i < values.count; i++) {
        const char *hole = strstr(rest, "{}");
        og_datum value = settle(elaborator, values.items[i]);
        if (!hole)
            return og_fail(elaborator, "there are more values than \"{}\" in the text");
        og_append_bytes(&text, rest, (size_t)(hole - rest));
        rest = hole + 2;
        if (value.kind == OG_DATUM_STRING)
            og_append(&text, "%s", value.string);
        else if (value.kind == OG_DATUM_DTYPE)
            og_append(&text, "%s", og_dtype_name(value.dtype));
        else if (value.kind == OG_DATUM_LITERAL)
            og_print_scalar(&text, value.scalar);
        else if (!og_mismatch(elaborator, value, "a string, or a number known at compile time"))
            return OG_FAILED;
    }
    if (!rest)
        return OG_FAILED;
    if (strstr(rest, "{}"))
        return og_fail(elaborator, "there are more \"{}\" in the text than values");
    og_append(&text, "%s", rest);
    return og_spend(elaborator, (int64_t)text.length / 8) ? og_string_datum(text.chars) : OG_FAILED;
}

/* The first, the step and the count, which may be negative if there are none; None for floats. */
static og_datum steps(og_elaborator *elaborator, const og_datum *arguments)
{
    og_exprs *pool = elaborator->exprs;
    bool has_start = !og_is_none(arguments[1]);
    for (int i = 0; i < 3; i++)
        if (og_is_numeric(arguments[i]) && og_dtype_is(og_held_dtype(arguments[i]), OG_FLOATING))
            return OG_NONE;
    const og_expr *start = has_start ? og_as_size(elaborator, arguments[0]) : og_int(pool, 0);
    const og_expr *stop = og_as_size(elaborator, arguments[has_start]), *zero = og_int(pool, 0);
    const og_expr *step = og_as_size(elaborator, arguments[2]);
    if (!start || !stop || !step ||
        !og_require(&elaborator->builder,
                    og_expr_sub(pool, og_int(pool, 1), og_expr_equal(pool, step, zero)),
                    "the step of a range cannot be 0"))
        return OG_FAILED;
    const og_expr *count =
        og_expr_scale(pool, og_expr_div(pool, og_expr_sub(pool, start, stop), step), -1);
    return og_shape_datum(elaborator->arena,
                          (og_shape){3, (const og_expr *[]){start, step, count}});
}

static og_datum range(og_elaborator *elaborator, const og_datum *arguments)
{
    og_datum parts = steps(elaborator, arguments);
    int64_t length = 0;
    if (parts.kind != OG_DATUM_LIST || !og_as_int(elaborator, parts.items[2], &length))
        return OG_FAILED;
    og_datum start = parts.items[0], step = parts.items[1];
    length = length < 0 ? 0 : length;
    if (length > OG_MAX_WRITTEN_OUT)
        return og_fail(elaborator, "a list here would have more than %d items", OG_MAX_WRITTEN_OUT);
    og_datum *items = OG_ARRAY(elaborator->arena, og_datum, length);
    for (int64_t i = 0; i < length; i++)
        items[i] = i ? og_apply(elaborator, OG_ADD, (og_datum[]){items[i - 1], step}) : start;
    return og_spend(elaborator, length) ? og_list_datum(elaborator->arena, items, (int)length)
                                        : OG_FAILED;
}

/* Lists and plain numbers take the dtype of the tensor among them, as an op's operands do. */
static og_datum as_tensors(og_elaborator *elaborator, const og_datum *arguments)
{
    int count = arguments[0].count;
    og_node **nodes = og_as_tensors(elaborator, arguments[0].items, count,
                                    OG_ARRAY(elaborator->arena, og_node *, count));
    if (!nodes)
        return OG_FAILED;
    og_datum *tensors = OG_ARRAY(elaborator->arena, og_datum, count);
    for (int i = 0; i < count; i++)
        tensors[i] = og_tensor_datum(nodes[i]);
    return og_list_datum(elaborator->arena, tensors, count);
}

static og_datum is_list(og_elaborator *elaborator, const og_datum *arguments)
{
    (void)elaborator;
    return og_bool_datum(arguments[0].kind == OG_DATUM_LIST);
}

static og_datum as_list(og_elaborator *elaborator, const og_datum *arguments)
{
    og_datum *item = og_copy(elaborator->arena, arguments, 1, sizeof *arguments);
    return item->kind == OG_DATUM_LIST ? *item : og_list_datum(elaborator->arena, item, 1);
}

static og_datum apply(og_elaborator *elaborator, const og_datum *arguments)
{
    og_datum values = arguments[1];
    og_argument *spread = OG_ARRAY(elaborator->arena, og_argument, values.count);
    for (int i = 0; i < values.count; i++)
        spread[i].value = values.items[i];
    return og_invoke(elaborator, arguments[0].fn, spread, values.count);
}

static og_datum length(og_elaborator *elaborator, const og_datum *arguments)
{
    og_datum x = arguments[0];
    if (x.kind == OG_DATUM_LIST)
        return og_int_datum(x.count);
    if (x.kind == OG_DATUM_TENSOR && x.node->shape.rank > 0)
        return og_size_datum(x.node->shape.extents[0]);
    og_mismatch(elaborator, x, "a list or a tensor with an axis");
    return OG_FAILED;
}

static og_datum as_size(og_elaborator *elaborator, const og_datum *arguments)
{
    return og_size_datum(og_as_size(elaborator, arguments[0]));
}

static og_datum as_shape(og_elaborator *elaborator, const og_datum *arguments)
{
    og_shape shape;
    return og_as_shape(elaborator, arguments[0], &shape) ? og_shape_datum(elaborator->arena, shape)
                                                         : OG_FAILED;
}

static og_datum product(og_elaborator *elaborator, const og_datum *arguments)
{
    og_shape shape;
    return og_as_shape(elaborator, arguments[0], &shape)
               ? og_size_datum(og_element_count(elaborator->exprs, shape))
               : OG_FAILED;
}

static og_datum scalar(og_elaborator *elaborator, const og_datum *arguments)
{
    return is_scalar(arguments[0]) ||
                   og_mismatch(elaborator, arguments[0], "a number or a 0-D tensor")
               ? arguments[0]
               : OG_FAILED;
}

static og_datum real(og_elaborator *elaborator, const og_datum *arguments)
{
    og_datum value = scalar(elaborator, arguments);
    return value.kind == OG_DATUM_LITERAL
               ? og_literal_datum(og_scalar_cast(value.scalar, OG_F64))
               : og_computed_datum(og_as_cast(elaborator, value, OG_F64));
}

static og_datum callee(og_elaborator *elaborator, const og_datum *arguments)
{
    (void)arguments;
    return og_string_datum(elaborator->builder.callee);
}

static og_datum otherwise(og_elaborator *elaborator, const og_datum *arguments)
{
    (void)elaborator;
    return arguments[og_is_none(arguments[0])];
}

static og_datum dtype_or(og_elaborator *elaborator, const og_datum *arguments)
{
    og_dtype dtype = arguments[1].dtype;
    return og_as_dtype(elaborator, arguments[0], &dtype) ? og_dtype_datum(dtype) : OG_FAILED;
}

static og_datum widen(og_elaborator *elaborator, const og_datum *arguments)
{
    og_datum x = arguments[0], peer = arguments[1];
    if (og_is_weak(x))
        return x;
    bool has_peer = peer.kind == OG_DATUM_TENSOR;
    og_node *node = has_peer ? og_as_tensor_beside(elaborator, x, peer.node->dtype)
                             : og_as_tensor(elaborator, x);
    if (!node)
        return OG_FAILED;
    if (has_peer && node->dtype != peer.node->dtype) {
        const char *name = og_dtype_name(peer.node->dtype);
        og_mismatch(elaborator, x, name);
        og_note(elaborator->diags, OG_NOWHERE,
                "tensors never convert by themselves; write cast(%s, %s)",
                node->name ? node->name : "...", name);
        return OG_FAILED;
    }
    return og_tensor_datum(
        og_as_cast(elaborator, og_tensor_datum(node), og_compute_dtype(node->dtype)));
}

static og_datum narrow(og_elaborator *elaborator, const og_datum *arguments)
{
    return arguments[1].kind == OG_DATUM_TENSOR
               ? og_tensor_datum(og_as_cast(elaborator, arguments[0], arguments[1].node->dtype))
               : arguments[0];
}

static bool dtype_of(og_elaborator *elaborator, og_datum value, og_dtype *dtype)
{
    if (value.kind == OG_DATUM_DTYPE || og_is_weak(value)) {
        *dtype = og_is_weak(value) ? og_default_dtype(value) : value.dtype;
        return true;
    }
    const og_node *node = og_as_tensor(elaborator, value);
    *dtype = node ? node->dtype : OG_F32;
    return node != NULL;
}

static og_datum has_kind(og_elaborator *elaborator, og_datum value, og_kind kind)
{
    og_dtype dtype;
    return dtype_of(elaborator, value, &dtype) ? og_bool_datum(og_dtype_is(dtype, kind))
                                               : OG_FAILED;
}

static og_datum is_float(og_elaborator *elaborator, const og_datum *arguments)
{
    return has_kind(elaborator, arguments[0], OG_FLOATING);
}

static og_datum is_integer(og_elaborator *elaborator, const og_datum *arguments)
{
    return has_kind(elaborator, arguments[0], OG_INTEGER);
}

static og_datum is_weak(og_elaborator *elaborator, const og_datum *arguments)
{
    (void)elaborator;
    return og_bool_datum(og_is_weak(arguments[0]));
}

static og_datum is_literal(og_elaborator *elaborator, const og_datum *arguments)
{
    (void)elaborator;
    return og_bool_datum(arguments[0].kind == OG_DATUM_LITERAL);
}

static og_datum limit(og_elaborator *elaborator, og_datum value, og_op combine)
{
    og_dtype dtype;
    return dtype_of(elaborator, value, &dtype) ? og_literal_datum(og_identity(combine, dtype))
                                               : OG_FAILED;
}

static og_datum lowest(og_elaborator *elaborator, const og_datum *arguments)
{
    return limit(elaborator, arguments[0], OG_MAXIMUM);
}

static og_datum highest(og_elaborator *elaborator, const og_datum *arguments)
{
    return limit(elaborator, arguments[0], OG_MINIMUM);
}

static og_datum same_size(og_elaborator *elaborator, const og_datum *arguments)
{
    const og_expr *a = og_as_size(elaborator, arguments[0]);
    const og_expr *b = og_as_size(elaborator, arguments[1]);
    return a && b ? og_bool_datum(a == b) : OG_FAILED;
}

static og_datum plain_axis(og_elaborator *elaborator, const og_datum *arguments)
{
    og_node *x = og_as_tensor(elaborator, arguments[0]);
    int axis = 0;
    return x && og_as_axis(elaborator, arguments[1], x->shape.rank, &axis) ? og_int_datum(axis)
                                                                           : OG_FAILED;
}

static og_datum choose(og_elaborator *elaborator, const og_datum *arguments)
{
    const char *key = og_as_string(elaborator, arguments[0]);
    og_datum cases = arguments[1];
    og_text keys = {.arena = elaborator->arena};
    for (int i = 0; key && i + 1 < cases.count; i += 2) {
        if (strcmp(key, cases.items[i].string) == 0)
            return cases.items[i + 1];
        og_append(&keys, "%s\"%s\"", i ? ", " : "one of ", cases.items[i].string);
    }
    if (key)
        og_mismatch(elaborator, arguments[0], keys.chars);
    return OG_FAILED;
}

const og_builtin og_utility_builtins[] = {
    {"as_size", "x", as_size,
     "A 0-D integer tensor as a size, which takes the dtype of the tensor beside it."},
    {"format", "text, *values", format,
     "The text with each `{}` replaced by the next value, which is known at compile time."},
    {"len", "x", length, "The length of a list, or a tensor's first extent."},
    {"require", "condition, message=\"a requirement does not hold\", *values", require,
     "A statement. If the condition is false, compiling or the call fails with the message, in "
     "which each `{}` stands for the next value."},
    /* What a `for` asks in place of calling `range`. A `for` of the prelude's over a constant range
     * is written out, unless that is given as `_trips`. `_range` is a list. */
    {"_steps", "start, stop=None, step=1", steps, NULL},
    {"_range", "start, stop=None, step=1", range, NULL},
    {"_trips", "start, stop=None, step=1", range, NULL},
    {"_same_size", "a, b", same_size, "Whether two sizes are one expression."},
    {"_axis_of", "x, axis", plain_axis, "An axis of x, counted from the front."},
    {"_choose", "key, *cases", choose, "Of pairs of a string and a value, the value for key."},
    /* A list as it is, and anything else as a list of one. */
    {"_as_tensors", "*values", as_tensors, NULL},
    {"_is_list", "x", is_list, NULL},
    {"_list", "item_or_items", as_list, NULL},
    /* A call, with its arguments in a list. */
    {"_apply", "fn, values", apply, NULL},
    /* A shape in any accepted form, as a list of sizes; and how many elements it has. */
    {"_shape", "shape", as_shape, NULL},
    {"_product", "shape", product, NULL},
    /* The value, which must be a number or 0-D; and that as a weak f64. */
    {"_scalar", "x", scalar, NULL},
    {"_real", "x", real, NULL},
    /* The op that the user called, for messages. */
    {"_op", "", callee, NULL},
    /* The first argument, unless it is None. */
    {"_or", "x, otherwise", otherwise, NULL},
    {"_dtype_or", "dtype, otherwise", dtype_or, NULL},
    /* f16 and bf16 as f32, and back. x must have the dtype of `peer`, if both are tensors. */
    {"_widen", "x, peer=None", widen, NULL},
    {"_narrow", "y, x", narrow, NULL},
    {"_is_weak", "x", is_weak, NULL},
    {"_is_literal", "x", is_literal, NULL},
    /* Each of these takes a value or a dtype. */
    {"_is_float", "x", is_float, NULL},
    {"_is_integer", "x", is_integer, NULL},
    {"_lowest", "x", lowest, NULL},
    {"_highest", "x", highest, NULL},
    {0},
};
