/* What If, Loop and Scan share. */
#include "frontend/onnx/importer.h"

#include <string.h>

enum { SUBGRAPH_WORK = 31 };

const onnx_graph *og_onnx_graph_of(og_onnx_importer *importer, const onnx_attribute *attribute)
{
    if (!attribute->has_g)
        return NULL;
    void **graph = og_map_slot_at(&importer->stored->decoded, attribute);
    return *graph ? *graph : (*graph = (void *)og_onnx_subgraph(importer->file, attribute->g));
}

const onnx_graph *og_onnx_read_subgraph(og_onnx_importer *importer, const og_onnx_call *call,
                                        const char *name)
{
    const onnx_attribute *attribute = og_onnx_attribute(call, name);
    if (!attribute || !attribute->has_g) {
        og_onnx_refuse(importer, call, "it has no graph '%s'", name);
        return NULL;
    }
    const onnx_graph *graph = og_onnx_graph_of(importer, attribute);
    if (!graph)
        og_onnx_refuse(importer, call, "%s", importer->file->problem);
    return graph;
}

bool og_onnx_has_signature(og_onnx_importer *importer, const og_onnx_call *call,
                           const onnx_graph *graph, int inputs, int least_outputs)
{
    return (graph->n_input == (size_t)inputs && graph->n_output >= (size_t)least_outputs) ||
           og_onnx_refuse(importer, call, "its subgraph must have %d inputs and %d outputs", inputs,
                          least_outputs);
}

og_onnx_datum og_onnx_datum_of(og_onnx_importer *importer, og_datum value)
{
    if (value.kind == OG_DATUM_LIST)
        return (og_onnx_datum){.sequence = og_copy(importer->arena, &value, 1, sizeof value)};
    return (og_onnx_datum){.node = og_as_tensor(importer->elaborator, value)};
}

og_datum *og_onnx_inline(og_onnx_importer *importer, const og_onnx_call *call,
                         const onnx_graph *graph, const og_datum *inputs)
{
    og_arena *arena = importer->arena;
    og_datum *outputs = OG_ARRAY(arena, og_datum, graph->n_output + 1);
    if (!og_onnx_spend(importer, SUBGRAPH_WORK + graph->n_output))
        return outputs;
    og_onnx_scope *scope = og_onnx_new_scope(importer, call->scope);
    og_onnx_define_initializers(importer, scope, graph);
    for (size_t i = 0; i < graph->n_input; i++) {
        if (!og_onnx_spend(importer, 1 + strlen(graph->input[i]->name) / 32))
            return outputs;
        og_onnx_datum input = og_onnx_datum_of(importer, inputs ? inputs[i] : OG_FAILED);
        og_onnx_define(scope, graph->input[i]->name, og_copy(arena, &input, 1, sizeof input));
    }
    og_onnx_import_nodes(importer, scope, graph->node, graph->n_node);
    for (size_t i = 0; i < graph->n_output; i++) {
        const char *name = graph->output[i]->name;
        if (!og_onnx_spend(importer, strlen(name) / 32))
            return outputs;
        const og_onnx_datum *output = og_onnx_find(scope, name);
        if (!output || output->unsupported)
            og_onnx_refuse(importer, call, "its subgraph's output '%s': %s",
                           og_onnx_printable(arena, name),
                           output ? output->unsupported : "nothing defines it");
        else
            outputs[i] = og_onnx_contents(*output);
    }
    return outputs;
}

og_datum og_onnx_helper(og_onnx_importer *importer, const og_onnx_call *call, const char *name,
                        const og_datum *values, int count)
{
    og_onnx_mark mark = og_onnx_take_mark(importer);
    og_datum result = og_call_positional(importer->elaborator, name, values, count);
    og_onnx_attribute_to(importer, call, mark);
    return result;
}

const og_expr *og_onnx_condition(og_onnx_importer *importer, const og_onnx_call *call,
                                 og_datum value)
{
    return og_as_condition(importer->elaborator, OG_ONNX_CALL(importer, call, "_condition", value));
}

bool og_onnx_demand(og_onnx_importer *importer, const og_onnx_call *call, og_datum value,
                    const char *what)
{
    return !og_failed(OG_ONNX_CALL(importer, call, "_known", value, og_string_datum(what)));
}

og_onnx_trial og_onnx_begin_trial(og_onnx_importer *importer)
{
    og_onnx_trial trial = {og_begin_trial(importer->elaborator), importer->errors,
                           importer->reported, importer->traced};
    importer->reported = importer->traced = (og_map){.arena = importer->arena};
    return trial;
}

void og_onnx_end_trial(og_onnx_importer *importer, const og_onnx_trial *trial, bool takes_back)
{
    takes_back &= !importer->exhausted;
    og_end_trial(importer->elaborator, &trial->trial, takes_back);
    importer->reported = trial->reported;
    importer->traced = trial->traced;
    importer->errors = takes_back ? trial->errors : importer->errors;
}
