#include "frontend/elaborate/datum.h"

#include "frontend/elaborate/library.h"
#include "ir/graph/print.h"

#include <string.h>

og_datum og_literal_datum(og_scalar scalar)
{
    if (og_dtype_is(scalar.dtype, OG_FLOATING))
        scalar = og_scalar_cast(scalar, OG_F64);
    else if (scalar.dtype != OG_BOOL && (scalar.dtype != OG_U64 || scalar.bits <= INT64_MAX))
        scalar = og_scalar_cast(scalar, OG_I64);
    return (og_datum){.kind = OG_DATUM_LITERAL, .scalar = scalar};
}

og_datum og_bool_datum(bool value)
{
    return (og_datum){.kind = OG_DATUM_LITERAL, .scalar = {OG_BOOL, value}};
}

og_datum og_int_datum(int64_t value)
{
    return (og_datum){.kind = OG_DATUM_LITERAL, .scalar = {OG_I64, (uint64_t)value}};
}

og_datum og_float_datum(double value)
{
    return (og_datum){.kind = OG_DATUM_LITERAL, .scalar = og_scalar_from_float(OG_F64, value)};
}

og_datum og_string_datum(const char *string)
{
    return (og_datum){.kind = OG_DATUM_STRING, .string = string};
}

og_datum og_dtype_datum(og_dtype dtype)
{
    return (og_datum){.kind = OG_DATUM_DTYPE, .dtype = dtype};
}

og_datum og_size_datum(const og_expr *size)
{
    if (!size)
        return OG_FAILED;
    if (og_expr_is_constant(size))
        return og_int_datum(size->constant);
    return (og_datum){.kind = OG_DATUM_SIZE, .size = size};
}

og_datum og_condition_datum(const og_expr *holds)
{
    if (!holds)
        return OG_FAILED;
    if (og_expr_is_constant(holds))
        return og_bool_datum(holds->constant != 0);
    return (og_datum){.kind = OG_DATUM_CONDITION, .size = holds};
}

og_datum og_computed_datum(og_node *node)
{
    return node ? (og_datum){.kind = OG_DATUM_COMPUTED, .node = node} : OG_FAILED;
}

og_datum og_tensor_datum(og_node *node)
{
    return node ? (og_datum){.kind = OG_DATUM_TENSOR, .node = node} : OG_FAILED;
}

static og_datum list_of(const og_datum *items, int count)
{
    return (og_datum){.kind = OG_DATUM_LIST, .items = items, .count = count};
}

og_datum og_list_datum(og_arena *arena, const og_datum *items, int count)
{
    for (int i = 0; i < count; i++)
        if (og_failed(items[i]))
            return OG_FAILED;
    return list_of(og_copy(arena, items, (size_t)count, sizeof *items), count);
}

og_datum og_ints_datum(og_arena *arena, const int64_t *items, int count)
{
    og_datum *values = OG_ARRAY(arena, og_datum, count);
    for (int i = 0; i < count; i++)
        values[i] = og_int_datum(items[i]);
    return list_of(values, count);
}

og_datum og_shape_datum(og_arena *arena, og_shape shape)
{
    og_datum *values = OG_ARRAY(arena, og_datum, shape.rank);
    for (int i = 0; i < shape.rank; i++)
        values[i] = og_size_datum(shape.extents[i]);
    return list_of(values, shape.rank);
}

og_datum og_item_of(og_datum list, int position)
{
    og_datum item = list.items[position];
    item.parameter = list.parameter;
    return item;
}

og_dtype og_held_dtype(og_datum value)
{
    if (value.kind == OG_DATUM_LITERAL)
        return value.scalar.dtype;
    if (value.kind == OG_DATUM_COMPUTED || value.kind == OG_DATUM_TENSOR)
        return value.node->dtype;
    return value.kind == OG_DATUM_CONDITION ? OG_BOOL : OG_I64;
}

og_dtype og_default_dtype(og_datum value)
{
    og_dtype held = og_held_dtype(value);
    if (value.kind == OG_DATUM_TENSOR || held == OG_BOOL)
        return held;
    return held == OG_F64 ? OG_F32 : OG_I64;
}

bool og_same_datum(og_datum a, og_datum b)
{
    if (a.kind != b.kind)
        return false;
    switch (a.kind) {
    case OG_DATUM_LITERAL:
        return a.scalar.dtype == b.scalar.dtype && a.scalar.bits == b.scalar.bits;
    case OG_DATUM_SIZE:
    case OG_DATUM_CONDITION: return a.size == b.size;
    case OG_DATUM_COMPUTED:
    case OG_DATUM_TENSOR: return a.node == b.node;
    case OG_DATUM_STRING: return strcmp(a.string, b.string) == 0;
    case OG_DATUM_DTYPE: return a.dtype == b.dtype;
    case OG_DATUM_PLACEMENT: return a.placement == b.placement;
    case OG_DATUM_LAYOUT: return a.layout == b.layout;
    case OG_DATUM_FN: return a.fn == b.fn;
    default: return a.kind != OG_DATUM_LIST && a.kind != OG_DATUM_RANGE;
    }
}

static const char *describe_literal(og_arena *arena, og_scalar scalar)
{
    og_text text = {.arena = arena};
    if (scalar.dtype != OG_BOOL)
        og_append(&text, "the %s ", scalar.dtype == OG_F64 ? "float" : "integer");
    og_print_scalar(&text, scalar);
    return text.chars;
}

const char *og_describe_datum(og_arena *arena, og_datum value)
{
    switch (value.kind) {
    case OG_DATUM_ERROR: return "an error";
    case OG_DATUM_NONE: return "None";
    case OG_DATUM_LITERAL: return describe_literal(arena, value.scalar);
    case OG_DATUM_SIZE:
        return og_format(arena, "the run-time size %s", og_expr_text(arena, value.size));
    case OG_DATUM_CONDITION: return "a comparison of run-time sizes";
    case OG_DATUM_COMPUTED:
        return value.node->dtype == OG_F64 ? "a float computed at run time"
                                           : "a value computed at run time";
    case OG_DATUM_TENSOR: {
        const char *type = og_type_text(arena, value.node->dtype, value.node->shape);
        return value.node->name ? og_format(arena, "'%s' (%s)", value.node->name, type) : type;
    }
    case OG_DATUM_STRING: return og_format(arena, "the string \"%.60s\"", value.string);
    case OG_DATUM_DTYPE: return og_format(arena, "the dtype %s", og_dtype_name(value.dtype));
    case OG_DATUM_LIST: return og_format(arena, "a list of %d", value.count);
    case OG_DATUM_RANGE: return "a range";
    case OG_DATUM_ELLIPSIS: return "'...'";
    case OG_DATUM_PLACEMENT: return "a placement";
    case OG_DATUM_LAYOUT: return "a layout";
    case OG_DATUM_FN:
        return og_format(arena, "the fn %s, which has not been called", value.fn->name);
    case OG_DATUM_UNSET: return "not set";
    }
    return NULL;
}
