/* opgraph explain. */
#include "driver/inspect/explain.h"

#include "ir/graph/print.h"
#include "ir/schedule/schedule.h"
#include "tensorio/output.h"

static void record_pass(og_explanation *explanation, og_pass pass)
{
    og_text text = {.arena = explanation->graph->arena};
    if (pass < OG_PASS_FUSE)
        og_print_graph(&text, explanation->graph);
    else if (pass == OG_PASS_SCHEDULE)
        og_print_schedules(&text, explanation->graph->program);
    else
        og_print_program(&text, explanation->graph->program);
    explanation->after[pass] = text.chars;
}

/* One for each graph; NULL after an error. */
static og_explanation *run_passes(og_compilation *compilation, bool for_report)
{
    const og_module *module = &compilation->module;
    if (!module->graphs.count) {
        og_error(module->diags, OG_NOWHERE, "'%s' has no graph to explain", compilation->path);
        return NULL;
    }
    og_explanation *explanations = OG_ARRAY(module->arena, og_explanation, module->graphs.count);
    for (int i = 0; i < module->graphs.count; i++) {
        const og_graph *graph = module->graphs.items[i];
        og_text signature = {.arena = module->arena};
        og_print_signature(&signature, graph);
        explanations[i] =
            (og_explanation){graph, signature.chars, .values_written = graph->nodes.count};
    }
    for (int pass = 0; pass < OG_PASS_COUNT; pass++) {
        if (!og_compile_through(compilation, (og_pass)pass))
            return NULL;
        for (int i = 0; for_report && i < module->graphs.count; i++)
            record_pass(&explanations[i], (og_pass)pass);
    }
    return explanations;
}

/* A report's chart needs numbers. Returns the names of the sizes that were not given. */
static json_t *assume_sizes(og_sizes *sizes)
{
    og_arena *arena = sizes->graph->arena;
    og_words names = og_assume_sizes(sizes);
    json_t *assumed = og_json(arena, "[]");
    og_each (name, names)
        og_json_push(arena, assumed, og_json_text(arena, *name));
    return assumed;
}

/* NULL after an error. */
static json_t *gather(og_invocation *invocation, const og_arguments *arguments,
                      og_explanation *explanations, bool for_report)
{
    og_arena *arena = invocation->diags->arena;
    const og_compilation *compilation = invocation->compilation;
    json_t *graphs = og_json(arena, "[]");
    for (int i = 0; i < compilation->module.graphs.count; i++) {
        og_explanation *explanation = &explanations[i];
        if (!og_find_sizes(&explanation->sizes, explanation->graph, arguments))
            return NULL;
        json_t *assumed = for_report ? assume_sizes(&explanation->sizes) : NULL;
        explanation->facts = og_graph_facts(explanation);
        if (assumed)
            og_json_set(arena, explanation->facts, "assumed", assumed);
        og_json_push(arena, graphs, explanation->facts);
    }
    if (!og_check_names_used(invocation, arguments))
        return NULL;
    return og_json(arena, "{si sO sO sO}", "version", OG_JSON_VERSION, "file",
                   og_json_text(arena, compilation->path), "target",
                   og_json_text(arena, compilation->target_name), "graphs", graphs);
}

bool og_explain_command(og_invocation *invocation)
{
    const char *path = invocation->options[OG_OPTION_OUTPUT];
    bool as_report = og_has_extension(path, ".html") || og_has_extension(path, ".htm");
    bool as_json = invocation->options[OG_OPTION_JSON] || og_has_extension(path, ".json");
    if (as_report && as_json)
        return og_misuse(invocation, "'%s' names a report, so it cannot take --json", path);

    og_compilation *compilation = og_begin_compilation(invocation);
    og_arguments arguments = {0};
    if (!compilation || !og_read_arguments(invocation->operands, &arguments, invocation->diags) ||
        !og_infer_with_arguments(compilation, &arguments))
        return false;
    og_explanation *explanations = run_passes(compilation, as_report);
    json_t *document =
        explanations ? gather(invocation, &arguments, explanations, as_report) : NULL;
    if (!document)
        return false;

    og_text text = {.arena = invocation->diags->arena};
    if (as_json)
        og_write_json(&text, document, JSON_INDENT(2));
    else if (!as_report)
        og_write_explanation(&text, document);
    else if (!og_write_report(&text, compilation, explanations, document))
        return false;
    if (path)
        return og_write_file(path, text.chars, text.length, invocation->diags);
    invocation->out = text;
    return true;
}
