#include "codegen/package/signature.h"

#include "codegen/names.h"

typedef struct builder {
    og_arena *arena;
    og_map taken;
    og_signature signature;
} builder;

static void add(builder *to, og_parameter_kind kind, const char *name, int position,
                const og_port *port)
{
    OG_PUSH(to->arena, to->signature.parameters,
            (og_parameter){kind, og_parameter_name(&to->taken, name), position, port});
}

static void add_inputs(builder *to, const og_graph *graph)
{
    add(to, OG_PARAMETER_CONTEXT, "ctx", 0, NULL);
    for (int i = 0; i < graph->sizes.count; i++)
        add(to, OG_PARAMETER_SIZE, graph->sizes.items[i]->name, i, NULL);
    og_each (input, graph->inputs) {
        og_parameter_kind kind = og_is_by_value(input) ? OG_PARAMETER_VALUE
                                 : input->partner < 0  ? OG_PARAMETER_INPUT
                                                       : OG_PARAMETER_WRITABLE;
        add(to, kind, input->name, to->signature.argument_count++, input);
    }
}

static void add_shape(builder *to, const og_port *output)
{
    int position = to->signature.result_count++;
    if (output->shape.rank > 0)
        add(to, OG_PARAMETER_SHAPE,
            output->partner < 0 ? output->name : og_format(to->arena, "%s_shape", output->name),
            position, output);
}

static void add_piece(builder *to, const og_port *port, bool repeated)
{
    int position = to->signature.result_count++;
    if (port->shape.rank > 0 && !repeated)
        add(to, OG_PARAMETER_PIECE, og_format(to->arena, "%s_piece", port->name), position, port);
}

static og_signature make_signature(const og_graph *graph, const char *name, og_mode mode)
{
    builder to = {graph->arena, {.arena = graph->arena}, {.name = name, .mode = mode}};
    add_inputs(&to, graph);
    switch (mode) {
    case OG_MODE_RUN:
    case OG_MODE_RUN_SIZED:
        og_each (output, graph->outputs)
            if (output->partner < 0)
                add(&to, OG_PARAMETER_WRITABLE, output->name, to.signature.argument_count++,
                    output);
        break;
    case OG_MODE_SHAPES:
        og_each (output, graph->outputs)
            add_shape(&to, output);
        break;
    case OG_MODE_PIECES:
        og_each (input, graph->inputs)
            add_piece(&to, input, false);
        og_each (output, graph->outputs)
            add_piece(&to, output, output->partner >= 0);
        break;
    case OG_MODE_WORKSPACE: add(&to, OG_PARAMETER_BYTES, "bytes", 0, NULL); break;
    case OG_MODE_INPUT_SHAPES: break;
    }
    return to.signature;
}

og_signatures og_graph_signatures(const og_graph *graph, const og_codegen_options *options)
{
    static const char *const suffixes[] = {
        [OG_MODE_RUN] = "",
        [OG_MODE_SHAPES] = "_shapes",
        [OG_MODE_WORKSPACE] = "_workspace",
        [OG_MODE_PIECES] = "_pieces",
    };
    const char *function = og_function_name(graph, options);
    og_signatures signatures = {0};
    for (og_mode mode = 0; mode <= (graph->rank ? OG_MODE_PIECES : OG_MODE_WORKSPACE); mode++)
        OG_PUSH(
            graph->arena, signatures,
            make_signature(graph, og_format(graph->arena, "%s%s", function, suffixes[mode]), mode));
    return signatures;
}
