/* Turns a node into a call of an op of the language. */
#include "frontend/onnx/importer.h"

#include <string.h>

/* ONNX's numbers for the kinds of attribute. */
enum { FLOAT = 1, INT, STRING, TENSOR, GRAPH, FLOATS, INTS, STRINGS, SPARSE_TENSOR = 11 };

/* The ops that the language has under another name. The rest are in prelude/onnx*.og. */
static const struct {
    const char *onnx, *ours;
} renamed[] = {
    {"Abs", "abs"},
    {"Acos", "acos"},
    {"Acosh", "acosh"},
    {"Add", "add"},
    {"And", "bitwise_and"},
    {"Asin", "asin"},
    {"Asinh", "asinh"},
    {"Atan", "atan"},
    {"Atanh", "atanh"},
    {"BitwiseAnd", "bitwise_and"},
    {"BitwiseNot", "bitwise_not"},
    {"BitwiseOr", "bitwise_or"},
    {"BitwiseXor", "bitwise_xor"},
    {"Ceil", "ceil"},
    {"Cos", "cos"},
    {"Cosh", "cosh"},
    {"Equal", "equal"},
    {"Erf", "erf"},
    {"Exp", "exp"},
    {"Expand", "_expand"},
    {"Floor", "floor"},
    {"GatherND", "gather_nd"},
    {"Greater", "greater"},
    {"GreaterOrEqual", "greater_equal"},
    {"HardSwish", "hardswish"},
    {"IsNaN", "isnan"},
    {"Less", "less"},
    {"LessOrEqual", "less_equal"},
    {"Log", "log"},
    {"MatMul", "matmul"},
    {"Mish", "mish"},
    {"Mul", "mul"},
    {"Neg", "negative"},
    {"Not", "bitwise_not"},
    {"Or", "bitwise_or"},
    {"Reciprocal", "reciprocal"},
    {"Reshape", "_reshape"},
    {"Round", "rint"},
    {"Scatter", "ScatterElements"},
    {"Sigmoid", "sigmoid"},
    {"Sign", "sign"},
    {"Sin", "sin"},
    {"Sinh", "sinh"},
    {"Softplus", "softplus"},
    {"Sqrt", "sqrt"},
    {"Sub", "sub"},
    {"Tan", "tan"},
    {"Tanh", "tanh"},
    {"Where", "where"},
    {"Xor", "bitwise_xor"},
};

/* The attributes that hold an element type, where 0 stands for the default. */
static const char *const dtype_attributes[] = {
    "dtype", "output_datatype", "output_dtype", "precision", "softmax_precision", "stash_type",
    "to",
};

static const char *find_callee(og_elaborator *elaborator, const onnx_node *proto)
{
    const char *op = proto->op_type;
    if (strcmp(proto->domain, OG_ONNX_RUNTIME_DOMAIN) == 0)
        op = og_format(elaborator->arena, "MS_%s", op);
    else if (strchr(op, '_'))
        return NULL;
    for (int i = 0; i < OG_COUNT(renamed); i++) {
        if (strcmp(op, renamed[i].onnx) == 0)
            return renamed[i].ours;
    }
    /* Only ONNX's fns are capitalised, so a model cannot call anything else. */
    return op[0] >= 'A' && op[0] <= 'Z' && og_has_op(elaborator, op) ? op : NULL;
}

static og_datum integer_attribute(og_onnx_importer *importer, const char *name, int64_t value)
{
    for (int i = 0; i < OG_COUNT(dtype_attributes); i++) {
        og_dtype dtype = OG_F32;
        if (strcmp(name, dtype_attributes[i]) != 0)
            continue;
        if (value == 0)
            return OG_NONE;
        if (strcmp(name, "output_dtype") == 0 && og_onnx_packed_bits(value, &dtype))
            return og_dtype_datum(dtype);
        return og_onnx_dtype(&importer->file, value, &dtype)
                   ? og_dtype_datum(dtype)
                   : og_fail(importer->elaborator, "%s", importer->file.problem);
    }
    return og_int_datum(value);
}

static og_datum string_attribute(og_arena *arena, ProtobufCBinaryData bytes)
{
    const char *text = bytes.len ? og_format(arena, "%.*s", (int)bytes.len, bytes.data) : "";
    return og_string_datum(og_onnx_printable(arena, text));
}

static og_datum list_attribute(og_arena *arena, const onnx_attribute *attribute)
{
    size_t count = attribute->type == FLOATS ? attribute->n_floats : attribute->n_strings;
    og_datum *items = OG_ARRAY(arena, og_datum, count);
    for (size_t i = 0; i < count; i++)
        items[i] = attribute->type == FLOATS ? og_float_datum(attribute->floats[i])
                                             : string_attribute(arena, attribute->strings[i]);
    return og_list_datum(arena, items, (int)count);
}

static og_datum tensor_attribute(og_onnx_importer *importer, const onnx_attribute *attribute,
                                 const char *key)
{
    if (!attribute->t && !attribute->sparse_tensor)
        return og_fail(importer->elaborator, "a tensor attribute has no tensor");
    og_onnx_datum value = og_onnx_constant(importer, attribute->t, attribute->sparse_tensor, key);
    return value.unsupported ? og_fail(importer->elaborator, "%s", value.unsupported)
                             : og_tensor_datum(value.node);
}

static og_datum attribute_value(og_onnx_importer *importer, const char *name,
                                const onnx_attribute *attribute)
{
    og_arena *arena = importer->arena;
    switch (attribute->type) {
    case FLOAT: return og_float_datum(attribute->f);
    case INT: return integer_attribute(importer, name, attribute->i);
    case STRING: return string_attribute(arena, attribute->s);
    case INTS: return og_ints_datum(arena, attribute->ints, (int)attribute->n_ints);
    case FLOATS:
    case STRINGS: return list_attribute(arena, attribute);
    case TENSOR:
    case SPARSE_TENSOR: return tensor_attribute(importer, attribute, NULL);
    default:
        return og_fail(importer->elaborator, "attribute '%s' is of a kind that is not supported",
                       og_onnx_printable(arena, name));
    }
}

static og_datum read_attribute(og_onnx_importer *importer, const og_onnx_call *call,
                               const char *callee, size_t position)
{
    const char *name = call->proto->attribute[position]->name;
    const onnx_attribute *attribute = call->attributes[position];
    if (!og_op_takes(importer->elaborator, callee, name))
        return og_fail(importer->elaborator, "attribute '%s' is not supported",
                       og_onnx_printable(importer->arena, name));
    /* `load` finds the main graph's Constant nodes too, so a dump can leave their data out. */
    if (importer->depth == 1 && strcmp(callee, "Constant") == 0 && attribute->type == TENSOR &&
        call->output_count == 1)
        return tensor_attribute(importer, attribute, call->proto->output[0]);
    return attribute_value(importer, name, attribute);
}

/* The bits of the node's integers, if they share bytes in the file; else 0. */
static int packed_bits(const og_onnx_importer *importer, const og_onnx_call *call)
{
    for (int i = 0; i < call->input_count; i++) {
        const og_node *node = call->inputs[i] ? call->inputs[i]->node : NULL;
        const int *bits = og_map_find(&importer->packed, (const void *)&node, sizeof(void *));
        if (bits)
            return *bits;
    }
    const onnx_attribute *dtype = og_onnx_attribute(call, "output_dtype");
    return dtype ? og_onnx_packed_bits(dtype->i, &(og_dtype){0}) : 0;
}

/* Inputs by position, then attributes by keyword, then those of `opset`, `outputs` and
 * `packed_bits` that it takes. */
static og_datum call_op(og_onnx_importer *importer, const og_onnx_call *call, const char *callee,
                        int bits)
{
    og_elaborator *elaborator = importer->elaborator;
    if (bits && !og_op_takes(elaborator, callee, "packed_bits"))
        return og_fail(elaborator, "int%d and uint%d are supported only for quantised tensors",
                       bits, bits);
    const onnx_node *proto = call->proto;
    og_argument *arguments =
        OG_ARRAY(importer->arena, og_argument, (size_t)call->input_count + proto->n_attribute + 3);
    int count = 0;
    for (int i = 0; i < call->input_count; i++)
        arguments[count++].value = og_onnx_input(call, i);
    for (size_t i = 0; i < proto->n_attribute; i++) {
        if (call->attributes[i])
            arguments[count++] =
                (og_argument){proto->attribute[i]->name, read_attribute(importer, call, callee, i)};
    }
    if (bits)
        arguments[count++] = (og_argument){"packed_bits", og_int_datum(bits)};
    if (og_op_takes(elaborator, callee, "opset") && !og_onnx_attribute(call, "opset"))
        arguments[count++] = (og_argument){"opset", og_int_datum(call->opset)};
    if (og_op_takes(elaborator, callee, "outputs"))
        arguments[count++] = (og_argument){"outputs", og_int_datum(call->output_count)};
    for (int i = 0; i < count; i++) {
        if (og_failed(arguments[i].value))
            return OG_FAILED;
    }
    return og_call(elaborator, callee, arguments, count);
}

/* The fixed part of a shape becomes a constant, so that arithmetic on it folds in floats too. */
static og_node *settle(og_builder *builder, og_node *node)
{
    bool may_be_sizes = node && !node->is_constant && node->dtype == OG_I64 && node->shape.rank < 2;
    const og_tensor *constant = may_be_sizes ? og_constant_of(builder, node) : NULL;
    return constant ? og_build_data(builder, constant) : node;
}

static void set_outputs(og_onnx_importer *importer, og_onnx_call *call, og_datum result)
{
    og_elaborator *elaborator = importer->elaborator;
    bool several = result.kind == OG_DATUM_LIST;
    int count = several ? result.count : 1;
    if (call->output_count > count) {
        og_fail(elaborator, "it has %d outputs, and only %d can be given", call->output_count,
                count);
        return;
    }
    for (int i = 0; i < call->output_count; i++) {
        og_onnx_datum *output = &call->outputs[i];
        og_datum item = several ? result.items[i] : result;
        if (item.kind == OG_DATUM_LIST)
            output->sequence = og_copy(importer->arena, &item, 1, sizeof item);
        else
            output->node = settle(&elaborator->builder, og_as_tensor(elaborator, item));
    }
}

void og_onnx_import_op(og_onnx_importer *importer, og_onnx_call *call)
{
    og_elaborator *elaborator = importer->elaborator;
    const char *callee = find_callee(elaborator, call->proto);
    if (!callee) {
        og_onnx_refuse(importer, call, "this op is not supported");
        return;
    }
    og_onnx_mark mark = og_onnx_take_mark(importer);
    elaborator->builder.callee = call->proto->op_type;
    int bits = packed_bits(importer, call);
    og_datum result = call_op(importer, call, callee, bits);
    if (!og_failed(result))
        set_outputs(importer, call, result);
    const og_node *first = call->output_count ? call->outputs[0].node : NULL;
    if (bits && first && og_is_byte(first->dtype))
        og_onnx_note_packed(importer, first, bits);
    elaborator->builder.callee = NULL;
    og_onnx_attribute_to(importer, call, mark);
}
