#include "frontend/value.h"

#include "ir/print.h"

og_value og_literal_value(og_scalar scalar)
{
    if (og_dtype_is(scalar.dtype, OG_FLOATING))
        scalar = og_scalar_cast(scalar, OG_F64);
    else if (scalar.dtype != OG_BOOL && (scalar.dtype != OG_U64 || scalar.bits <= INT64_MAX))
        scalar = og_scalar_cast(scalar, OG_I64);
    return (og_value){.kind = OG_VALUE_LITERAL, .scalar = scalar};
}

og_value og_bool_value(bool value)
{
    return (og_value){.kind = OG_VALUE_LITERAL, .scalar = {OG_BOOL, value}};
}

og_value og_int_value(int64_t value)
{
    return (og_value){.kind = OG_VALUE_LITERAL, .scalar = {OG_I64, (uint64_t)value}};
}

og_value og_float_value(double value)
{
    return (og_value){.kind = OG_VALUE_LITERAL, .scalar = og_scalar_from_float(OG_F64, value)};
}

og_value og_string_value(const char *string)
{
    return (og_value){.kind = OG_VALUE_STRING, .string = string};
}

og_value og_dtype_value(og_dtype dtype)
{
    return (og_value){.kind = OG_VALUE_DTYPE, .dtype = dtype};
}

og_value og_size_value(const og_expr *size)
{
    if (!size)
        return OG_FAILED;
    if (og_expr_is_constant(size))
        return og_int_value(size->constant);
    return (og_value){.kind = OG_VALUE_SIZE, .size = size};
}

og_value og_condition_value(const og_expr *holds)
{
    if (!holds)
        return OG_FAILED;
    if (og_expr_is_constant(holds))
        return og_bool_value(holds->constant != 0);
    return (og_value){.kind = OG_VALUE_CONDITION, .size = holds};
}

og_value og_computed_value(og_node *node)
{
    return node ? (og_value){.kind = OG_VALUE_COMPUTED, .node = node} : OG_FAILED;
}

og_value og_tensor_value(og_node *node)
{
    return node ? (og_value){.kind = OG_VALUE_TENSOR, .node = node} : OG_FAILED;
}

static og_value list_of(const og_value *items, int count)
{
    return (og_value){.kind = OG_VALUE_LIST, .items = items, .count = count};
}

og_value og_list_value(og_arena *arena, const og_value *items, int count)
{
    for (int i = 0; i < count; i++)
        if (og_failed(items[i]))
            return OG_FAILED;
    return list_of(og_copy(arena, items, (size_t)count, sizeof *items), count);
}

og_value og_ints_value(og_arena *arena, const int64_t *items, int count)
{
    og_value *values = OG_ARRAY(arena, og_value, count);
    for (int i = 0; i < count; i++)
        values[i] = og_int_value(items[i]);
    return list_of(values, count);
}

og_value og_shape_value(og_arena *arena, og_shape shape)
{
    og_value *values = OG_ARRAY(arena, og_value, shape.rank);
    for (int i = 0; i < shape.rank; i++)
        values[i] = og_size_value(shape.extents[i]);
    return list_of(values, shape.rank);
}

og_value og_item_of(og_value list, int position)
{
    og_value item = list.items[position];
    item.parameter = list.parameter;
    return item;
}

og_dtype og_held_dtype(og_value value)
{
    if (value.kind == OG_VALUE_LITERAL)
        return value.scalar.dtype;
    if (value.kind == OG_VALUE_COMPUTED || value.kind == OG_VALUE_TENSOR)
        return value.node->dtype;
    return value.kind == OG_VALUE_CONDITION ? OG_BOOL : OG_I64;
}

og_dtype og_default_dtype(og_value value)
{
    og_dtype held = og_held_dtype(value);
    if (value.kind == OG_VALUE_TENSOR || held == OG_BOOL)
        return held;
    return held == OG_F64 ? OG_F32 : OG_I64;
}

static const char *describe_literal(og_arena *arena, og_scalar scalar)
{
    og_text text = {.arena = arena};
    if (scalar.dtype != OG_BOOL)
        og_append(&text, "the %s ", scalar.dtype == OG_F64 ? "float" : "integer");
    og_print_scalar(&text, scalar);
    return text.chars;
}

const char *og_describe_value(og_arena *arena, og_value value)
{
    switch (value.kind) {
    case OG_VALUE_ERROR: return "an error";
    case OG_VALUE_NONE: return "None";
    case OG_VALUE_LITERAL: return describe_literal(arena, value.scalar);
    case OG_VALUE_SIZE:
        return og_format(arena, "the run-time size %s", og_expr_text(arena, value.size));
    case OG_VALUE_CONDITION: return "a comparison of run-time sizes";
    case OG_VALUE_COMPUTED:
        return value.node->dtype == OG_F64 ? "a float computed at run time"
                                           : "a value computed at run time";
    case OG_VALUE_TENSOR: {
        const char *type = og_type_text(arena, value.node->dtype, value.node->shape);
        return value.node->name ? og_format(arena, "'%s' (%s)", value.node->name, type) : type;
    }
    case OG_VALUE_STRING: return og_format(arena, "the string \"%.60s\"", value.string);
    case OG_VALUE_DTYPE: return og_format(arena, "the dtype %s", og_dtype_name(value.dtype));
    case OG_VALUE_LIST: return og_format(arena, "a list of %d", value.count);
    case OG_VALUE_RANGE: return "a range";
    case OG_VALUE_ELLIPSIS: return "'...'";
    case OG_VALUE_PLACEMENT: return "a placement";
    case OG_VALUE_LAYOUT: return "a layout";
    }
    return NULL;
}
