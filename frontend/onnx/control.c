/* If, Loop and Scan. The IR has no control flow, so the branch is chosen and the loops are unrolled
 * at compile time. */
#include "frontend/onnx/importer.h"

#include <string.h>

/* Besides this, a loop that cannot end early pays 1 for each trip before it starts, so that one
 * which is far too long is refused at once. */
enum { SUBGRAPH_WORK = 31 };

typedef OG_LIST(og_datum) value_list;

static const onnx_graph *read_subgraph(og_onnx_importer *importer, const og_onnx_call *call,
                                       const char *name)
{
    const onnx_attribute *attribute = og_onnx_attribute(call, name);
    if (!attribute || !attribute->has_g) {
        og_onnx_refuse(importer, call, "it has no graph '%s'", name);
        return NULL;
    }
    void **graph = og_onnx_slot(&importer->decoded, attribute);
    if (!*graph && !(*graph = (void *)og_onnx_subgraph(&importer->file, attribute->g)))
        og_onnx_refuse(importer, call, "%s", importer->file.problem);
    return *graph;
}

/* Gives each output, in the arena; NULL after an error. With no `inputs`, it only looks for nodes
 * that are not supported. */
static og_onnx_datum *inline_subgraph(og_onnx_importer *importer, const og_onnx_call *call,
                                      const onnx_graph *graph, const og_onnx_datum *inputs)
{
    og_arena *arena = importer->arena;
    if (!og_onnx_spend(importer, SUBGRAPH_WORK))
        return NULL;
    og_onnx_scope *scope = og_onnx_new_scope(importer, call->scope);
    og_onnx_define_initializers(importer, scope, graph);
    for (size_t i = 0; i < graph->n_input; i++) {
        og_onnx_datum *input = OG_NEW(arena, og_onnx_datum);
        *input = inputs ? inputs[i] : *input;
        if (!og_onnx_spend(importer, 1 + strlen(graph->input[i]->name) / 32))
            return NULL;
        og_onnx_define(scope, graph->input[i]->name, input);
    }
    og_onnx_import_nodes(importer, scope, graph->node, graph->n_node);
    og_onnx_datum *outputs = OG_ARRAY(arena, og_onnx_datum, graph->n_output + 1);
    for (size_t i = 0; i < graph->n_output; i++) {
        const char *name = graph->output[i]->name;
        if (!og_onnx_spend(importer, 1 + strlen(name) / 32))
            return NULL;
        const og_onnx_datum *output = og_onnx_find(scope, name);
        if (!output || output->unsupported)
            og_onnx_refuse(importer, call, "its subgraph's output '%s': %s",
                           og_onnx_printable(arena, name),
                           output ? output->unsupported : "nothing defines it");
        if (!output || og_failed(og_onnx_contents(*output)))
            return NULL;
        outputs[i] = *output;
    }
    return outputs;
}

static bool has_signature(og_onnx_importer *importer, const og_onnx_call *call,
                          const onnx_graph *graph, int inputs, int least_outputs)
{
    return (graph->n_input == (size_t)inputs && graph->n_output >= (size_t)least_outputs) ||
           og_onnx_refuse(importer, call, "its subgraph must have %d inputs and %d outputs", inputs,
                          least_outputs);
}

/* Calls a fn on the node's behalf. */
static og_datum helper(og_onnx_importer *importer, const og_onnx_call *call, const char *name,
                       const og_datum *values, int count)
{
    og_onnx_mark mark = og_onnx_take_mark(importer);
    og_datum result = og_call_positional(importer->elaborator, name, values, count);
    og_onnx_attribute_to(importer, call, mark);
    return result;
}

/* A count or a condition, which must be known now. */
static bool read_known(og_onnx_importer *importer, const og_onnx_call *call, const char *name,
                       og_datum value, int64_t *result)
{
    value = helper(importer, call, name, &value, 1);
    if (!og_failed(value))
        *result = og_scalar_to_int(value.scalar);
    return !og_failed(value);
}

static void import_if(og_onnx_importer *importer, og_onnx_call *call)
{
    const onnx_graph *branches[] = {read_subgraph(importer, call, "else_branch"),
                                    read_subgraph(importer, call, "then_branch")};
    int64_t holds = 0;
    if (!branches[0] || !branches[1])
        return;
    for (int i = 0; i < 2 && og_failed(og_onnx_input(call, 0)); i++)
        inline_subgraph(importer, call, branches[i], NULL);
    if (!read_known(importer, call, "_known_condition", og_onnx_input(call, 0), &holds) ||
        !has_signature(importer, call, branches[holds != 0], 0, call->output_count))
        return;
    const og_onnx_datum *outputs = inline_subgraph(importer, call, branches[holds != 0], NULL);
    for (int i = 0; outputs && i < call->output_count; i++)
        call->outputs[i] = outputs[i];
}

/* What Loop and Scan share. Their outputs are the carried values, then the collected ones. */
typedef struct unrolling {
    const onnx_graph *body;
    og_onnx_datum *inputs; /* the body's, for the next trip */
    int carried;           /* how many values go from one trip to the next, */
    int first_input;       /* where they begin among the body's inputs, */
    int first_output;      /* and among its outputs */
    value_list *collected; /* one for each of the node's outputs */
} unrolling;

static bool begin_unrolling(og_onnx_importer *importer, const og_onnx_call *call, unrolling *loop,
                            int input_count)
{
    int results = call->output_count > loop->carried ? call->output_count : loop->carried;
    loop->body = read_subgraph(importer, call, "body");
    if (!loop->body ||
        !has_signature(importer, call, loop->body, input_count, loop->first_output + results))
        return false;
    loop->inputs = OG_ARRAY(importer->arena, og_onnx_datum, input_count);
    loop->collected = OG_ARRAY(importer->arena, value_list, call->output_count);
    for (int i = 0; i < call->input_count; i++) {
        if (!call->inputs[i] && i >= loop->first_input)
            return og_onnx_refuse(importer, call, "its input %d is missing", i);
        if (call->inputs[i])
            loop->inputs[i] = *call->inputs[i];
        if (og_failed(og_onnx_input(call, i))) {
            inline_subgraph(importer, call, loop->body, NULL);
            return false;
        }
    }
    return true;
}

static const og_onnx_datum *make_trip(og_onnx_importer *importer, const og_onnx_call *call,
                                      unrolling *loop)
{
    const og_onnx_datum *outputs = inline_subgraph(importer, call, loop->body, loop->inputs);
    for (int i = 0; outputs && i < loop->carried; i++)
        loop->inputs[loop->first_input + i] = outputs[loop->first_output + i];
    for (int i = loop->carried; outputs && i < call->output_count; i++)
        OG_PUSH(importer->arena, loop->collected[i],
                og_onnx_contents(outputs[loop->first_output + i]));
    return outputs;
}

/* An entry of one of Scan's lists of axes and directions, which are 0 by default. */
static og_datum listed(const og_onnx_call *call, const char *name, int position)
{
    const onnx_attribute *list = og_onnx_attribute(call, name);
    return og_int_datum(list && (size_t)position < list->n_ints ? list->ints[position] : 0);
}

static void end_unrolling(og_onnx_importer *importer, og_onnx_call *call, const unrolling *loop)
{
    for (int i = 0; i < call->output_count; i++) {
        if (i < loop->carried) {
            call->outputs[i] = loop->inputs[loop->first_input + i];
            continue;
        }
        og_datum arguments[] = {
            og_list_datum(importer->arena, loop->collected[i].items, loop->collected[i].count),
            listed(call, "scan_output_axes", i - loop->carried),
            listed(call, "scan_output_directions", i - loop->carried),
        };
        og_datum whole = helper(importer, call, "_collect", arguments, OG_COUNT(arguments));
        call->outputs[i].node = og_as_tensor(importer->elaborator, whole);
    }
}

static void import_loop(og_onnx_importer *importer, og_onnx_call *call)
{
    og_elaborator *elaborator = importer->elaborator;
    int input_count = call->input_count > 2 ? call->input_count : 2;
    unrolling loop = {.carried = input_count - 2, .first_input = 2, .first_output = 1};
    og_datum limit = og_onnx_input(call, 0), condition = og_onnx_input(call, 1);
    int64_t trips = INT64_MAX, goes_on = 1;
    if (!begin_unrolling(importer, call, &loop, input_count) ||
        (!og_is_none(limit) && !read_known(importer, call, "_known_count", limit, &trips)) ||
        (og_is_none(condition) && trips > 0 && !og_onnx_spend(importer, (size_t)trips)))
        return;
    for (int64_t trip = 0; trip < trips; trip++) {
        if (!og_is_none(condition) &&
            !read_known(importer, call, "_known_condition", condition, &goes_on))
            return;
        if (!goes_on)
            break;
        loop.inputs[0] = (og_onnx_datum){.node = og_as_tensor(elaborator, og_int_datum(trip))};
        loop.inputs[1] = (og_onnx_datum){.node = og_as_tensor(elaborator, og_bool_datum(true))};
        const og_onnx_datum *outputs = make_trip(importer, call, &loop);
        if (!outputs)
            return;
        if (!og_is_none(condition))
            condition = og_onnx_contents(outputs[0]);
    }
    end_unrolling(importer, call, &loop);
}

static void import_scan(og_onnx_importer *importer, og_onnx_call *call)
{
    const onnx_attribute *scanned = og_onnx_attribute(call, "num_scan_inputs");
    if (call->opset < 9) {
        og_onnx_refuse(importer, call, "the batched form of opset 8 is not supported");
        return;
    }
    if (!scanned || scanned->i < 1 || scanned->i > call->input_count) {
        og_onnx_refuse(importer, call, "'num_scan_inputs' is missing or out of range");
        return;
    }
    unrolling loop = {.carried = call->input_count - (int)scanned->i};
    if (!begin_unrolling(importer, call, &loop, call->input_count))
        return;
    og_datum first[] = {og_onnx_input(call, loop.carried), listed(call, "scan_input_axes", 0)};
    int64_t trips = 0;
    if (!read_known(importer, call, "_known_count", helper(importer, call, "_extent", first, 2),
                    &trips) ||
        !og_onnx_spend(importer, (size_t)trips))
        return;
    for (int64_t trip = 0; trip < trips; trip++) {
        for (int i = 0; i < scanned->i; i++) {
            og_datum arguments[] = {
                og_onnx_input(call, loop.carried + i),
                listed(call, "scan_input_axes", i),
                listed(call, "scan_input_directions", i),
                og_int_datum(trip),
                og_int_datum(trips),
            };
            og_datum item = helper(importer, call, "_scanned", arguments, OG_COUNT(arguments));
            og_node *node = og_as_tensor(importer->elaborator, item);
            if (!node)
                return;
            loop.inputs[loop.carried + i] = (og_onnx_datum){.node = node};
        }
        if (!make_trip(importer, call, &loop))
            return;
    }
    end_unrolling(importer, call, &loop);
}

bool og_onnx_import_control(og_onnx_importer *importer, og_onnx_call *call)
{
    const char *op = call->proto->op_type;
    if (strcmp(op, "If") == 0)
        import_if(importer, call);
    else if (strcmp(op, "Loop") == 0)
        import_loop(importer, call);
    else if (strcmp(op, "Scan") == 0)
        import_scan(importer, call);
    else
        return false;
    return true;
}
