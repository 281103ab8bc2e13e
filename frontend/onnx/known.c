/* Values that an op needs at compile time, and the parameters that stand in the way. */
#include "frontend/onnx/importer.h"

enum { MOST_KNOWN_ELEMENTS = 1 << 16 };

typedef struct tracer {
    og_onnx_importer *importer;
    OG_LIST(const og_node *) pending;
} tracer;

static bool first_visit(tracer *tracing, const void *address)
{
    void **visited = og_map_slot_at(&tracing->importer->traced, address);
    bool first = !*visited;
    *visited = tracing->importer;
    return first;
}

static void need_parameter(og_onnx_importer *importer, const void *address)
{
    og_onnx_parameter *parameter = *og_map_slot_at(&importer->parameters, address);
    if (!parameter)
        return;
    parameter->needed = true;
    const char *name = og_onnx_printable(importer->arena, parameter->name);
    og_note(importer->elaborator->diags, importer->place,
            "that depends on the %s '%s': fix it with --set %s=%s",
            parameter->is_size ? "size" : "input", name, name,
            parameter->is_size ? "EXTENT" : "VALUE, or =FILE.npy");
}

static void trace_node(tracer *tracing, const og_node *node)
{
    if (first_visit(tracing, node))
        OG_PUSH(tracing->importer->arena, tracing->pending, node);
}

static void trace_symbol(void *state, const og_expr *part)
{
    tracer *tracing = state;
    if (part->kind != OG_EXPR_SYMBOL || !first_visit(tracing, part))
        return;
    need_parameter(tracing->importer, part);
    og_each (binding, tracing->importer->elaborator->builder.graph->bindings) {
        if (binding->symbol == part)
            trace_node(tracing, binding->node);
    }
}

static void trace_size(void *state, const og_expr *size)
{
    og_expr_walk(size, trace_symbol, state);
}

static void trace_pending(tracer *tracing)
{
    while (tracing->pending.count > 0) {
        const og_node *node = tracing->pending.items[--tracing->pending.count];
        if (node->op == OG_INPUT) {
            need_parameter(tracing->importer, node);
            continue;
        }
        og_node_exprs(node, trace_size, tracing);
        for (int i = 0; i < node->operand_count; i++)
            trace_node(tracing, node->operands[i]);
    }
}

static og_datum literal_of(og_scalar element)
{
    if (og_dtype_is(element.dtype, OG_FLOATING))
        return og_float_datum(og_scalar_to_float(element));
    return element.dtype == OG_BOOL ? og_bool_datum(element.bits != 0)
                                    : og_int_datum(og_scalar_to_int(element));
}

static og_datum literals_of(og_onnx_importer *importer, og_datum value, const og_tensor *tensor)
{
    int64_t count = og_tensor_count(tensor);
    if (tensor->rank == 0)
        return literal_of(og_tensor_at(tensor, 0));
    if (count > MOST_KNOWN_ELEMENTS) {
        og_mismatch(
            importer->elaborator, value,
            og_format(importer->arena, "a list of at most %d elements", MOST_KNOWN_ELEMENTS));
        return OG_FAILED;
    }
    if (!og_onnx_spend(importer, (size_t)count))
        return OG_FAILED;
    og_datum *items = OG_ARRAY(importer->arena, og_datum, count);
    for (int64_t i = 0; i < count; i++)
        items[i] = literal_of(og_tensor_at(tensor, i));
    return og_list_datum(importer->arena, items, (int)count);
}

og_datum og_onnx_known(og_onnx_importer *importer, og_datum value, const char *what)
{
    og_elaborator *elaborator = importer->elaborator;
    if (!og_is_numeric(value) || value.kind == OG_DATUM_LITERAL)
        return value;
    og_node *node = og_as_tensor(elaborator, value);
    if (!node)
        return OG_FAILED;
    const og_tensor *tensor = og_constant_of(&elaborator->builder, node);
    if (tensor)
        return literals_of(importer, value, tensor);

    og_fail(elaborator, "%s must be known at compile time", what);
    tracer tracing = {.importer = importer};
    trace_node(&tracing, node);
    trace_pending(&tracing);
    return OG_FAILED;
}

bool og_onnx_sizes(og_onnx_importer *importer, og_datum value, og_shape *sizes)
{
    if (og_as_sizes(importer->elaborator, value, sizes))
        return true;
    if (value.kind == OG_DATUM_TENSOR && value.node->shape.rank == 1) {
        tracer tracing = {.importer = importer};
        trace_size(&tracing, value.node->shape.extents[0]);
        trace_pending(&tracing);
    }
    return false;
}
