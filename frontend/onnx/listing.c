/* A model has no source text, so reports and debuggers point into a listing whose line n is the
 * main graph's nth node. */
#include "frontend/onnx/importer.h"

enum { MOST_LISTED_NAMES = 12 };

static void list_names(og_text *out, char *const *names, size_t count)
{
    for (size_t i = 0; i < count && i < MOST_LISTED_NAMES; i++)
        og_append(out, "%s%s", i ? ", " : "",
                  *names[i] ? og_onnx_printable(out->arena, names[i]) : "None");
    if (count > MOST_LISTED_NAMES)
        og_append(out, ", ...");
}

og_span *og_onnx_list_nodes(og_arena *arena, const char *path, const onnx_graph *graph)
{
    og_span *spans = OG_ARRAY(arena, og_span, graph->n_node);
    og_text text = {.arena = arena};
    for (size_t i = 0; i < graph->n_node; i++) {
        const onnx_node *node = graph->node[i];
        list_names(&text, node->output, node->n_output);
        og_append(&text, " = ");
        spans[i].begin = (uint32_t)text.length;
        og_append(&text, "%s", og_onnx_printable(arena, node->op_type));
        spans[i].end = (uint32_t)text.length;
        og_append(&text, "(");
        list_names(&text, node->input, node->n_input);
        og_append(&text, ")\n");
    }
    const og_source *source = og_source_new(arena, path, text.chars ? text.chars : "", text.length);
    for (size_t i = 0; i < graph->n_node; i++)
        spans[i].source = source;
    return spans;
}
