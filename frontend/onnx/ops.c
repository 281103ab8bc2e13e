/* Turns a node into a call of an op of the language. */
#include "frontend/onnx/importer.h"

#include <string.h>

/* The ops that the language has under another name. The rest are in prelude/onnx/. */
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
    {"Expm1", "expm1"},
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
    {"Log1p", "log1p"},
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
    "dtype",     "output_datatype",   "output_dtype", "output_type",
    "precision", "softmax_precision", "stash_type",   "to",
};

static const char ML_PREFIX[] = "ML_";

static const struct {
    const char *domain, *prefix;
} domains[] = {{"", ""}, {"ai.onnx", ""}, {"com.microsoft", "MS_"}, {"ai.onnx.ml", ML_PREFIX}};

/* The ops whose first output has the strings of their first input, if that has any. */
static const char *const movers[] = {
    "ArrayFeatureExtractor",
    "Flatten",
    "Gather",
    "GatherElements",
    "Identity",
    "Reshape",
    "Slice",
    "Squeeze",
    "Transpose",
    "Unsqueeze",
};

static bool is_one_of(const char *name, const char *const *names, int count)
{
    for (int i = 0; i < count; i++)
        if (strcmp(name, names[i]) == 0)
            return true;
    return false;
}

static const char *find_callee(og_elaborator *elaborator, const onnx_node *proto)
{
    const char *op = NULL;
    for (int i = 0; i < OG_COUNT(domains); i++)
        if (strcmp(proto->domain, domains[i].domain) == 0)
            op = og_format(elaborator->arena, "%s%s", domains[i].prefix, proto->op_type);
    if (!op || strchr(proto->op_type, '_'))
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
    og_dtype dtype = OG_F32;
    if (!is_one_of(name, dtype_attributes, OG_COUNT(dtype_attributes)))
        return og_int_datum(value);
    if (value == 0)
        return OG_NONE;
    if (strcmp(name, "output_dtype") == 0 && og_onnx_packed_bits(value, &dtype))
        return og_dtype_datum(dtype);
    return og_onnx_dtype(importer->file, value, &dtype)
               ? og_dtype_datum(dtype)
               : og_fail(importer->elaborator, "%s", importer->file->problem);
}

static og_datum string_attribute(og_arena *arena, ProtobufCBinaryData bytes)
{
    const char *text = bytes.len ? og_format(arena, "%.*s", (int)bytes.len, bytes.data) : "";
    return og_string_datum(og_onnx_printable(arena, text));
}

static og_datum list_attribute(og_arena *arena, const onnx_attribute *attribute)
{
    size_t count = attribute->type == OG_ONNX_FLOATS ? attribute->n_floats : attribute->n_strings;
    og_datum *items = OG_ARRAY(arena, og_datum, count);
    for (size_t i = 0; i < count; i++)
        items[i] = attribute->type == OG_ONNX_FLOATS
                       ? og_float_datum(attribute->floats[i])
                       : string_attribute(arena, attribute->strings[i]);
    return og_list_datum(arena, items, (int)count);
}

static og_datum tensor_attribute(og_onnx_importer *importer, const onnx_attribute *attribute,
                                 const char *key)
{
    if (!attribute->t && !attribute->sparse_tensor)
        return og_fail(importer->elaborator, "a tensor attribute has no tensor");
    og_onnx_datum value = og_onnx_constant(importer, attribute->t, attribute->sparse_tensor, key);
    if (value.labels.count)
        return og_fail(importer->elaborator, "strings are not supported, except as labels");
    return value.unsupported ? og_fail(importer->elaborator, "%s", value.unsupported)
                             : og_tensor_datum(value.node);
}

static og_datum attribute_value(og_onnx_importer *importer, const char *name,
                                const onnx_attribute *attribute)
{
    og_arena *arena = importer->arena;
    switch (attribute->type) {
    case OG_ONNX_FLOAT: return og_float_datum(attribute->f);
    case OG_ONNX_INT: return integer_attribute(importer, name, attribute->i);
    case OG_ONNX_STRING: return string_attribute(arena, attribute->s);
    case OG_ONNX_INTS: return og_ints_datum(arena, attribute->ints, (int)attribute->n_ints);
    case OG_ONNX_FLOATS:
    case OG_ONNX_STRINGS: return list_attribute(arena, attribute);
    case OG_ONNX_TENSOR:
    case OG_ONNX_SPARSE_TENSOR: return tensor_attribute(importer, attribute, NULL);
    default:
        return og_fail(importer->elaborator, "attribute '%s' is of a kind that is not supported",
                       og_onnx_printable(arena, name));
    }
}

/* Those of ai.onnx.ml hold a model's weights and its labels. An empty one is as good as none. */
static og_datum ml_list(og_onnx_importer *importer, og_onnx_call *call,
                        const onnx_attribute *attribute)
{
    if (attribute->n_floats + attribute->n_ints + attribute->n_strings == 0)
        return OG_NONE;
    if (attribute->type != OG_ONNX_STRINGS)
        return og_tensor_datum(og_build_data(&importer->elaborator->builder,
                                             og_onnx_numbers(importer->file, attribute)));
    og_onnx_datum strings = og_onnx_strings(importer, attribute->strings, attribute->n_strings);
    if (call->output_count)
        call->outputs[0].labels = strings.labels;
    return og_tensor_datum(strings.node);
}

static og_datum read_attribute(og_onnx_importer *importer, og_onnx_call *call, const char *callee,
                               size_t position)
{
    const char *name = call->proto->attribute[position]->name;
    const onnx_attribute *attribute = call->attributes[position];
    if (!og_op_takes(importer->elaborator, callee, name))
        return og_fail(importer->elaborator, "attribute '%s' is not supported",
                       og_onnx_printable(importer->arena, name));
    if (strncmp(callee, ML_PREFIX, strlen(ML_PREFIX)) == 0 && attribute->type >= OG_ONNX_FLOATS &&
        attribute->type <= OG_ONNX_STRINGS)
        return ml_list(importer, call, attribute);
    /* `load` finds the main graph's Constant nodes too, so a dump can leave their data out. */
    if (importer->depth == 1 && strcmp(callee, "Constant") == 0 &&
        attribute->type == OG_ONNX_TENSOR && call->output_count == 1)
        return tensor_attribute(importer, attribute, call->proto->output[0]);
    return attribute_value(importer, name, attribute);
}

/* The bits of the node's integers, if they share bytes in the file; else 0. */
static int packed_bits(const og_onnx_importer *importer, const og_onnx_call *call)
{
    for (int i = 0; i < call->input_count; i++) {
        const og_node *node = call->inputs[i] ? call->inputs[i]->node : NULL;
        const int *bits = og_map_find_at(&importer->packed, node);
        if (bits)
            return *bits;
    }
    const onnx_attribute *dtype = og_onnx_attribute(call, "output_dtype");
    return dtype ? og_onnx_packed_bits(dtype->i, &(og_dtype){0}) : 0;
}

/* Whether the op gets this attribute as an argument. */
static bool is_passed(const og_onnx_call *call, const char *name)
{
    static const char *const aligning[] = {"broadcast", "axis"};
    if (strncmp(call->proto->op_type, "TreeEnsemble", strlen("TreeEnsemble")) == 0)
        return !og_onnx_describes_trees(name);
    return strcmp(name, "consumed_inputs") != 0 &&
           !(og_onnx_attribute(call, "broadcast") && is_one_of(name, aligning, OG_COUNT(aligning)));
}

/* What an op may ask to be told, by having a parameter of that name. */
static int add_context(og_onnx_importer *importer, const og_onnx_call *call, const char *callee,
                       og_argument *arguments)
{
    og_elaborator *elaborator = importer->elaborator;
    int count = 0;
    if (og_op_takes(elaborator, callee, "opset") && !og_onnx_attribute(call, "opset"))
        arguments[count++] = (og_argument){"opset", og_int_datum(call->opset)};
    if (og_op_takes(elaborator, callee, "outputs"))
        arguments[count++] = (og_argument){"outputs", og_int_datum(call->output_count)};
    int rank = call->output_count && og_op_takes(elaborator, callee, "rank")
                   ? og_onnx_declared_rank(importer, call->scope, call->proto->output[0])
                   : -1;
    if (rank >= 0)
        arguments[count++] = (og_argument){"rank", og_int_datum(rank)};
    return count;
}

/* Inputs by position, then attributes by keyword. */
static og_datum call_op(og_onnx_importer *importer, og_onnx_call *call, const char *callee,
                        int bits)
{
    og_elaborator *elaborator = importer->elaborator;
    if (bits && !og_op_takes(elaborator, callee, "packed_bits"))
        return og_fail(elaborator, "int%d and uint%d are supported only for quantised tensors",
                       bits, bits);
    const onnx_node *proto = call->proto;
    og_argument *arguments =
        OG_ARRAY(importer->arena, og_argument, (size_t)call->input_count + proto->n_attribute + 4);
    int count = 0;
    for (int i = 0; i < call->input_count; i++)
        arguments[count++].value = og_onnx_input(call, i);
    const onnx_attribute *axis = og_onnx_attribute(call, "axis");
    if (axis && !is_passed(call, "axis") && count == 2)
        arguments[1].value = OG_CALL(elaborator, "_aligned", arguments[1].value, arguments[0].value,
                                     og_int_datum(axis->i));
    for (size_t i = 0; i < proto->n_attribute; i++) {
        if (call->attributes[i] && is_passed(call, proto->attribute[i]->name))
            arguments[count++] =
                (og_argument){proto->attribute[i]->name, read_attribute(importer, call, callee, i)};
    }
    if (bits)
        arguments[count++] = (og_argument){"packed_bits", og_int_datum(bits)};
    count += add_context(importer, call, callee, arguments + count);
    for (int i = 0; i < count; i++) {
        if (og_failed(arguments[i].value))
            return OG_FAILED;
    }
    return og_call(elaborator, callee, arguments, count);
}

/* The fixed part of a shape becomes a constant, so that arithmetic on it folds in floats too. */
static og_node *settle(og_builder *builder, og_node *node)
{
    bool may_be_sizes = node && !node->is_constant &&
                        (node->dtype == OG_I64 || node->dtype == OG_I32) && node->shape.rank < 2;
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

/* Strings can only be picked from and moved about. True if that is all that there is to the node.
 */
static bool pass_strings_on(og_onnx_importer *importer, og_onnx_call *call)
{
    const onnx_attribute *to = og_onnx_attribute(call, "to");
    for (int i = 0; i < call->input_count; i++) {
        if (!call->inputs[i] || !call->inputs[i]->labels.count)
            continue;
        bool stays = to && to->i == OG_ONNX_TEXT;
        if (i > 0 || !call->output_count ||
            !(stays || is_one_of(call->proto->op_type, movers, OG_COUNT(movers))))
            return !og_onnx_refuse(importer, call, "strings are not supported, except as labels");
        call->outputs[0] =
            stays ? *call->inputs[0] : (og_onnx_datum){.labels = call->inputs[0]->labels};
        if (stays)
            return true;
    }
    return false;
}

void og_onnx_import_op(og_onnx_importer *importer, og_onnx_call *call)
{
    og_elaborator *elaborator = importer->elaborator;
    const char *callee = find_callee(elaborator, call->proto);
    if (!callee) {
        og_onnx_refuse(importer, call, "this op is not supported");
        return;
    }
    if (pass_strings_on(importer, call))
        return;
    og_onnx_mark mark = og_onnx_take_mark(importer);
    importer->call = call;
    elaborator->builder.callee = call->proto->op_type;
    int bits = packed_bits(importer, call);
    og_datum result = call_op(importer, call, callee, bits);
    if (!og_failed(result))
        set_outputs(importer, call, result);
    if (call->output_count && strcmp(callee, "ML_ZipMap") == 0)
        call->outputs[0].labels = (og_labels){0};
    const og_node *first = call->output_count ? call->outputs[0].node : NULL;
    if (bits && first && og_is_byte(first->dtype))
        og_onnx_note_packed(importer, first, bits);
    elaborator->builder.callee = NULL;
    og_onnx_attribute_to(importer, call, mark);
}
