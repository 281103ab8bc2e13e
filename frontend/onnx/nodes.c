/* Walks a list of nodes, inlining local functions, and goes on after an error so that one run
 * lists everything that is unsupported. */
#include "frontend/onnx/importer.h"

#include <inttypes.h>
#include <string.h>

enum { NODE_WORK = 16, MOST_ATTRIBUTES = 256 };

static char *describe_op(og_arena *arena, const og_onnx_call *call)
{
    const onnx_node *proto = call->proto;
    return og_format(arena, "%s%s%s, opset %" PRId64, og_onnx_printable(arena, proto->domain),
                     *proto->domain ? "." : "", og_onnx_printable(arena, proto->op_type),
                     call->opset);
}

static char *describe_node(og_arena *arena, const og_onnx_call *call)
{
    const onnx_node *proto = call->proto;
    bool is_named = *proto->name || proto->n_output == 0;
    og_text text = {.arena = arena};
    og_append(&text, "%s '%s' (%s)", is_named ? "node" : "the node for",
              og_onnx_printable(arena, is_named ? proto->name : proto->output[0]),
              describe_op(arena, call));
    if (call->scope->function)
        og_append(&text, " in function '%s'",
                  og_onnx_printable(arena, call->scope->function->name));
    return text.chars;
}

og_onnx_mark og_onnx_take_mark(const og_onnx_importer *importer)
{
    const og_elaborator *elaborator = importer->elaborator;
    return (og_onnx_mark){elaborator->diags->list.count, elaborator->builder.graph->checks.count};
}

void og_onnx_attribute_to(og_onnx_importer *importer, const og_onnx_call *call, og_onnx_mark mark)
{
    og_arena *arena = importer->arena;
    og_diags *diags = importer->elaborator->diags;
    for (int i = mark.diags; i < diags->list.count; i++) {
        og_diag *diag = &diags->list.items[i];
        if (diag->severity != OG_SEVERITY_ERROR)
            continue;
        char *problem = og_format(arena, "%s: %s", describe_op(arena, call), diag->message);
        diag->message =
            og_format(diags->arena, "%s: %s", describe_node(arena, call), diag->message);
        *og_map_slot_at(&importer->problems, diag->message) = problem;
        diag->span = importer->place;
        *og_map_slot_at(&importer->reported, call->proto) = importer;
        /* The front end gives up after so many errors, but every node is to be listed. */
        diags->error_count--;
        importer->errors++;
    }
    og_graph *graph = importer->elaborator->builder.graph;
    for (int i = mark.checks; i < graph->checks.count; i++) {
        char *node = describe_node(arena, call);
        /* In a check's message, "{}" stands for a value. */
        for (char *brace = node; (brace = strstr(brace, "{}"));) {
            brace[0] = '[';
            brace[1] = ']';
        }
        graph->checks.items[i].message =
            og_format(arena, "%s: %s", node, graph->checks.items[i].message);
    }
}

/* An error, and how many more like it were dropped. */
typedef struct {
    og_diag *diag;
    int others;
} tally;

void og_onnx_summarise(og_onnx_importer *importer, int first_diag)
{
    og_diags *diags = importer->elaborator->diags;
    og_map by_problem = {.arena = importer->arena};
    OG_LIST(tally *) tallies = {0};
    int kept = first_diag;
    bool drops = false; /* notes go with their error */
    for (int i = first_diag; i < diags->list.count; i++) {
        og_diag diag = diags->list.items[i];
        const char *problem = *og_map_slot_at(&importer->problems, diag.message);
        void **earlier = problem ? og_map_slot(&by_problem, problem, strlen(problem)) : NULL;
        drops = diag.severity == OG_SEVERITY_NOTE ? drops : earlier && *earlier;
        if (earlier && *earlier) {
            ((tally *)*earlier)->others++;
        } else if (earlier) {
            *earlier =
                og_copy(importer->arena, &(tally){&diags->list.items[kept], 0}, 1, sizeof(tally));
            OG_PUSH(importer->arena, tallies, *earlier);
        }
        if (!drops)
            diags->list.items[kept++] = diag;
    }
    diags->list.count = kept;
    og_each (each, tallies)
        if ((*each)->others)
            (*each)->diag->message = og_format(diags->arena, "%s (%d nodes)",
                                               (*each)->diag->message, (*each)->others + 1);
}

bool og_onnx_refuse(og_onnx_importer *importer, const og_onnx_call *call, const char *format, ...)
{
    og_onnx_mark mark = og_onnx_take_mark(importer);
    va_list arguments;
    va_start(arguments, format);
    og_fail(importer->elaborator, "%s", og_vformat(importer->arena, format, arguments));
    va_end(arguments);
    og_onnx_attribute_to(importer, call, mark);
    return false;
}

const onnx_attribute *og_onnx_attribute(const og_onnx_call *call, const char *name)
{
    for (size_t i = 0; i < call->proto->n_attribute; i++) {
        if (strcmp(call->proto->attribute[i]->name, name) == 0)
            return call->attributes[i];
    }
    return NULL;
}

og_datum og_onnx_input(const og_onnx_call *call, int position)
{
    const og_onnx_datum *input = position < call->input_count ? call->inputs[position] : NULL;
    return input ? og_onnx_contents(*input) : OG_NONE;
}

/* In a function's body, an attribute may be that of the call, or else the function's default. */
static const onnx_attribute *follow_reference(const og_onnx_scope *scope,
                                              const onnx_attribute *attribute)
{
    const char *name = attribute->ref_attr_name;
    if (!*name)
        return attribute;
    if (!scope->function)
        return NULL;
    const onnx_attribute *given = og_onnx_attribute(scope->caller, name);
    for (size_t i = 0; !given && i < scope->function->n_attribute_proto; i++) {
        if (strcmp(scope->function->attribute_proto[i]->name, name) == 0)
            given = scope->function->attribute_proto[i];
    }
    return given;
}

static bool read_attributes(og_onnx_importer *importer, og_onnx_call *call)
{
    const onnx_node *proto = call->proto;
    if (proto->n_attribute > MOST_ATTRIBUTES)
        return og_onnx_refuse(importer, call, "it has more than %d attributes", MOST_ATTRIBUTES);
    call->attributes = OG_ARRAY(importer->arena, const onnx_attribute *, proto->n_attribute);
    for (size_t i = 0; i < proto->n_attribute; i++) {
        const onnx_attribute *attribute = follow_reference(call->scope, proto->attribute[i]);
        if (attribute && attribute->has_g && attribute != proto->attribute[i])
            return og_onnx_refuse(importer, call, "a graph cannot be a function's attribute");
        /* The main graph's are read once, so the size of the file bounds them. */
        if (attribute && importer->depth > 1 &&
            !og_onnx_spend(importer, attribute->n_ints + attribute->n_floats +
                                         attribute->n_strings + attribute->s.len / 8))
            return false;
        call->attributes[i] = attribute;
    }
    return true;
}

/* Stands for an input that the caller of a function left out. */
static const og_onnx_datum omitted;

static bool read_inputs(og_onnx_importer *importer, og_onnx_call *call)
{
    call->inputs = OG_ARRAY(importer->arena, const og_onnx_datum *, call->input_count);
    for (int i = 0; i < call->input_count; i++) {
        const char *name = call->proto->input[i];
        const og_onnx_datum *input = *name ? og_onnx_find(call->scope, name) : &omitted;
        if (!input)
            return og_onnx_refuse(importer, call,
                                  "its input depends on itself, or nothing defines it: '%s'",
                                  og_onnx_printable(importer->arena, name));
        if (input->unsupported)
            return og_onnx_refuse(importer, call, "input '%s': %s",
                                  og_onnx_printable(importer->arena, name), input->unsupported);
        call->inputs[i] = input == &omitted ? NULL : input;
    }
    while (call->input_count > 0 && !call->inputs[call->input_count - 1])
        call->input_count--;
    return true;
}

static void **function_slot(og_onnx_importer *importer, const char *domain, const char *name,
                            const char *overload)
{
    og_text key = {.arena = importer->arena};
    og_append_bytes(&key, domain, strlen(domain) + 1);
    og_append_bytes(&key, name, strlen(name) + 1);
    og_append_bytes(&key, overload, strlen(overload) + 1);
    return og_map_slot(&importer->stored->functions, key.chars, key.length);
}

void og_onnx_index_functions(og_onnx_importer *importer)
{
    const onnx_model *model = importer->file->model;
    for (size_t i = 0; i < model->n_functions; i++) {
        onnx_function *function = model->functions[i];
        *function_slot(importer, function->domain, function->name, function->overload) = function;
    }
}

static size_t cost_of_names(char *const *names, size_t count)
{
    size_t cost = count;
    for (size_t i = 0; i < count; i++)
        cost += strlen(names[i]) / 32;
    return cost;
}

static void inline_function(og_onnx_importer *importer, og_onnx_call *call,
                            const onnx_function *function)
{
    for (const og_onnx_scope *scope = call->scope; scope->caller; scope = scope->caller->scope) {
        if (scope->function == function) {
            og_onnx_refuse(importer, call, "the function calls itself");
            return;
        }
    }
    if ((size_t)call->input_count > function->n_input ||
        (size_t)call->output_count > function->n_output) {
        og_onnx_refuse(importer, call, "the function has only %zu inputs and %zu outputs",
                       function->n_input, function->n_output);
        return;
    }
    if (!og_onnx_spend(importer, cost_of_names(function->input, function->n_input) +
                                     cost_of_names(function->output, function->n_output) +
                                     function->n_attribute_proto * function->n_node / 8))
        return;

    void **opsets = og_map_slot_at(&importer->stored->decoded, function);
    if (!*opsets)
        *opsets =
            (void *)og_onnx_read_opsets(importer, function->opset_import, function->n_opset_import);
    og_onnx_scope *scope = og_onnx_new_scope(importer, NULL);
    scope->opsets = *opsets;
    scope->caller = call;
    scope->function = function;
    for (size_t i = 0; i < function->n_input; i++) {
        bool given = i < (size_t)call->input_count && call->inputs[i];
        og_onnx_define(scope, function->input[i], given ? call->inputs[i] : &omitted);
    }
    og_onnx_import_nodes(importer, scope, function->node, function->n_node);
    for (int i = 0; i < call->output_count && !importer->exhausted; i++) {
        const og_onnx_datum *output = og_onnx_find(scope, function->output[i]);
        if (output && output != &omitted)
            call->outputs[i] = *output;
        else if (*call->proto->output[i])
            og_onnx_refuse(importer, call, "the function does not define its output '%s'",
                           og_onnx_printable(importer->arena, function->output[i]));
    }
}

static void dispatch(og_onnx_importer *importer, og_onnx_call *call)
{
    const onnx_node *proto = call->proto;
    const onnx_function *function = NULL;
    if (importer->stored->functions.count > 0)
        function = *function_slot(importer, proto->domain, proto->op_type, proto->overload);
    if (function)
        inline_function(importer, call, function);
    else if (*proto->domain && strcmp(proto->domain, "ai.onnx") != 0)
        og_onnx_import_op(importer, call);
    else if (call->opset < 1 || call->opset > OG_ONNX_NEWEST_OPSET)
        og_onnx_refuse(importer, call, "opsets outside 1 to %d are not supported",
                       OG_ONNX_NEWEST_OPSET);
    else if (strcmp(proto->op_type, "If") == 0)
        og_onnx_import_if(importer, call);
    else if (strcmp(proto->op_type, "Loop") == 0)
        og_onnx_import_loop(importer, call);
    else if (strcmp(proto->op_type, "Scan") == 0)
        og_onnx_import_scan(importer, call);
    else
        og_onnx_import_op(importer, call);
}

static size_t cost_of_node(const onnx_node *proto)
{
    size_t cost = NODE_WORK + cost_of_names(proto->input, proto->n_input) +
                  cost_of_names(proto->output, proto->n_output) +
                  cost_of_names((char *[]){proto->op_type, proto->domain, proto->overload}, 3);
    for (size_t i = 0; i < proto->n_attribute; i++) {
        const onnx_attribute *attribute = proto->attribute[i];
        cost += cost_of_names((char *[]){attribute->name, attribute->ref_attr_name}, 2) / 2;
    }
    return cost;
}

static og_onnx_call *import_node(og_onnx_importer *importer, og_onnx_scope *scope,
                                 const onnx_node *proto)
{
    og_onnx_call *call = OG_NEW(importer->arena, og_onnx_call);
    *call = (og_onnx_call){.proto = proto,
                           .scope = scope,
                           .opset = og_onnx_opset(scope, proto->domain),
                           .input_count = (int)proto->n_input,
                           .output_count = (int)proto->n_output,
                           .outputs = OG_ARRAY(importer->arena, og_onnx_datum, proto->n_output)};
    while (call->output_count > 0 && !*proto->output[call->output_count - 1])
        call->output_count--;
    /* A node of a function is reported once, however often that is called. */
    if (og_map_find_at(&importer->reported, proto))
        return call;
    if (importer->depth > OG_ONNX_DEEPEST_NESTING) {
        og_onnx_refuse(importer, call, "functions and subgraphs are nested more than %d deep",
                       OG_ONNX_DEEPEST_NESTING);
        importer->exhausted = true;
    } else if (read_attributes(importer, call) && read_inputs(importer, call)) {
        dispatch(importer, call);
    }
    return call;
}

void og_onnx_import_nodes(og_onnx_importer *importer, og_onnx_scope *scope, onnx_node *const *nodes,
                          size_t count)
{
    importer->depth++;
    const size_t *order = og_onnx_order(importer, nodes, count);
    for (size_t step = 0; step < count && og_onnx_spend(importer, cost_of_node(nodes[order[step]]));
         step++) {
        size_t i = order[step];
        if (importer->depth == 1)
            importer->elaborator->builder.span = importer->stored->lines[i];
        og_onnx_call *call = import_node(importer, scope, nodes[i]);
        for (int j = 0; j < call->output_count; j++) {
            const char *name = nodes[i]->output[j];
            og_onnx_datum *output = &call->outputs[j];
            if (output->node && !output->node->name && *name)
                output->node->name = name;
            og_onnx_define(scope, name, output);
        }
    }
    importer->depth--;
}
