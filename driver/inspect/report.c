/* The HTML report: a fixed page, with everything that varies in one block of JSON. */
#include "cmake/embedded.h"
#include "driver/inspect/explain.h"

#include <string.h>

extern const og_embedded_file og_report_page[];

static void note_source(og_map *seen, og_sources *sources, og_span span)
{
    if (span.call)
        note_source(seen, sources, *span.call);
    if (!og_span_line(span))
        return;
    void **slot = og_map_slot(seen, span.source->path, strlen(span.source->path));
    if (!*slot)
        OG_PUSH(seen->arena, *sources, span.source);
    *slot = sources;
}

static og_sources find_sources(const og_module *module)
{
    og_map seen = {.arena = module->arena};
    og_sources sources = {0};
    og_each (graph, module->graphs) {
        note_source(&seen, &sources, (*graph)->span);
        og_each (node, (*graph)->nodes)
            note_source(&seen, &sources, (*node)->span);
        og_each (remark, (*graph)->remarks)
            note_source(&seen, &sources, remark->span);
    }
    return sources;
}

static json_t *describe_sources(og_arena *arena, og_sources sources)
{
    json_t *list = og_json(arena, "[]");
    og_each (source, sources)
        og_json_push(arena, list,
                     og_json(arena, "{sO sO}", "file", og_json_text(arena, (*source)->path), "text",
                             og_json_bytes(arena, (*source)->text, (*source)->length)));
    return list;
}

/* Steps that share a kernel share its code, whose line table is the first one's. This gives the
 * page each node's place in order, by which it finds the matching lines of the others. */
static json_t *node_places(og_arena *arena, const og_step *step, og_sources sources)
{
    json_t *places = og_json(arena, "[]");
    og_each (node, step->nodes) {
        int line = og_span_line((*node)->span), file = line ? 0 : -1;
        while (line && strcmp(sources.items[file]->path, (*node)->span.source->path) != 0)
            file++;
        og_json_push(arena, places, og_json(arena, "[ii]", file, line));
    }
    return places;
}

static void add_details(const og_explanation *explanation, og_sources sources)
{
    const og_graph *graph = explanation->graph;
    og_arena *arena = graph->arena;
    json_t *passes = og_json(arena, "[]");
    for (int pass = 0; pass < OG_PASS_COUNT; pass++)
        og_json_push(arena, passes,
                     og_json(arena, "{ss sO}", "name", og_pass_name((og_pass)pass), "text",
                             og_json_text(arena, explanation->after[pass])));
    og_json_set(arena, explanation->facts, "passes", passes);

    size_t position = 0;
    og_each (step, graph->program->steps) {
        if (!og_step_computes(&explanation->sizes, step))
            continue;
        json_t *facts = json_array_get(json_object_get(explanation->facts, "kernels"), position++);
        og_text loops = {.arena = arena};
        if (step->kernel)
            og_print_kernel(&loops, step);
        og_json_set(arena, facts, "loops", og_json_bytes(arena, loops.chars, loops.length));
        og_json_set(arena, facts, "places", node_places(arena, step, sources));
    }
}

/* Within a script, only '<' can end it early; in JSON, it occurs only in strings. */
static void write_data(og_text *out, const json_t *document)
{
    og_text json = {.arena = out->arena};
    og_write_json(&json, document, JSON_COMPACT);
    for (const char *at = json.chars; *at;) {
        size_t length = strcspn(at, "<");
        og_append_bytes(out, at, length);
        og_append(out, "%s", at[length] ? "\\u003c" : "");
        at += length + (at[length] != 0);
    }
}

static const og_embedded_file *page_part(const char *name, size_t length)
{
    const og_embedded_file *part = og_report_page;
    while (part->name && strncmp(part->name, name, length) != 0)
        part++;
    return part->name ? part : NULL;
}

/* In the page, {{NAME}} stands for that file, and {{data}} for the document. */
static void fill_page(og_text *out, const json_t *document)
{
    const char *at = page_part("report.html", strlen("report.html"))->bytes;
    for (const char *mark; (mark = strstr(at, "{{")); at = strstr(mark, "}}") + 2) {
        og_append_bytes(out, at, (size_t)(mark - at));
        const og_embedded_file *part = page_part(mark + 2, strcspn(mark + 2, "}"));
        if (part)
            og_append_bytes(out, part->bytes, part->size);
        else
            write_data(out, document);
    }
    og_append(out, "%s", at);
}

bool og_write_report(og_text *out, og_compilation *compilation, og_explanation *explanations,
                     json_t *document)
{
    const og_module *module = &compilation->module;
    og_arena *arena = module->arena;
    og_sources sources = find_sources(module);
    for (int i = 0; i < module->graphs.count; i++) {
        add_details(&explanations[i], sources);
        if (!og_draw_graph(&explanations[i]))
            return false;
    }

    bool cuda = compilation->codegen.target.cuda;
    og_text code = {.arena = arena};
    compilation->codegen.debug_info = compilation->codegen.anonymous = true;
    if (!og_compile_to_code(compilation, cuda ? OG_CODE_PTX : OG_CODE_ASM, &code))
        return false;
    og_json_set(arena, document, "sources", describe_sources(arena, sources));
    og_json_set(arena, document, "language", og_json(arena, "s", cuda ? "PTX" : "Assembly"));
    og_json_set(arena, document, "code",
                og_kernel_listings(module, code.length ? code.chars : "", sources));
    fill_page(out, document);
    return true;
}
