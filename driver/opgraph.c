/* The public library. A result keeps only its messages and its code: the compilation's own memory
 * goes as soon as it is over. */
#include "driver/opgraph.h"

#include "driver/job.h"
#include "driver/pipeline.h"
#include "driver/settings.h"

#include <stdlib.h>
#include <string.h>

static const char no_memory[] = "error: out of memory\n";

struct og_result {
    og_job kept;
    bool ok;
    const char *messages;
    OG_LIST(og_diagnostic) diagnostics;
    og_loaded loaded;
};

typedef struct request {
    const char *path, *source;
    og_options options;
    og_job job;
    og_result *result;
} request;

const char *og_version(void)
{
    return OG_VERSION;
}

static bool compile(og_diags *diags, void *state)
{
    request *asked = state;
    const og_options *options = &asked->options;
    if (!asked->path)
        return og_error(diags, OG_NOWHERE, "there is nothing to compile");
    og_compilation *compilation = og_new_compilation(asked->path, options->target, diags);
    if (!compilation)
        return false;

    og_settings settings = {0};
    for (const char *const *word = options->settings; word && *word; word++)
        if (!og_add_setting(&settings, *word, diags))
            return false;
    compilation->text = asked->source;
    compilation->length = asked->source ? strlen(asked->source) : 0;
    compilation->frontend.settings = settings.items;
    compilation->frontend.setting_count = settings.count;
    compilation->frontend.only_graph = options->graph;
    compilation->passes.optimise = !options->unoptimised;
    compilation->codegen.debug_info = options->debug_info;
    compilation->codegen.prefix = options->prefix ? options->prefix : "";

    if (options->output)
        return og_compile_to_file(compilation, options->output);
    return og_compile_and_load(compilation, &asked->result->kept.arena, &asked->result->loaded);
}

/* In characters, as the messages count it. */
static int column_of(og_span span)
{
    if (!span.source || !og_span_line(span))
        return 0;
    int column = 1;
    for (size_t at = span.begin; at > 0 && span.source->text[at - 1] != '\n'; at--)
        column += (span.source->text[at - 1] & 0xC0) != 0x80;
    return column;
}

static bool compile_and_keep(og_diags *kept, void *state)
{
    request *asked = state;
    og_result *result = asked->result;
    bool ok = og_do_job(&asked->job, compile, asked);
    result->messages = og_format(kept->arena, "%s", og_job_messages(&asked->job, false));
    og_each (diag, asked->job.diags.list) {
        const og_source *source = diag->span.source;
        og_diagnostic copy = {
            .is_error = diag->severity == OG_SEVERITY_ERROR,
            .message = og_format(kept->arena, "%s", diag->message),
            .path = source ? og_format(kept->arena, "%s", source->path) : NULL,
            .line = og_span_line(diag->span),
            .column = column_of(diag->span),
        };
        OG_PUSH(kept->arena, result->diagnostics, copy);
    }
    return ok;
}

static og_result *make_result(const char *path, const char *source, const og_options *options)
{
    og_result *result = calloc(1, sizeof *result);
    if (!result)
        return NULL;
    request asked = {.path = path, .source = source, .result = result};
    if (options)
        asked.options = *options;
    result->ok = og_do_job(&result->kept, compile_and_keep, &asked);
    og_arena_release(&asked.job.arena);
    return result;
}

og_result *og_compile_file(const char *path, const og_options *options)
{
    return make_result(path, NULL, options);
}

og_result *og_compile_string(const char *source, const char *name, const og_options *options)
{
    return make_result(!source ? NULL : name ? name : "<string>", source, options);
}

void og_result_destroy(og_result *result)
{
    if (result)
        og_arena_release(&result->kept.arena);
    free(result);
}

bool og_result_ok(const og_result *result)
{
    return result && result->ok;
}

const char *og_result_messages(const og_result *result)
{
    return result && !result->kept.exhausted ? result->messages : no_memory;
}

const og_diagnostic *og_result_diagnostic(const og_result *result, int index)
{
    bool exists = result && index >= 0 && index < result->diagnostics.count;
    return exists ? &result->diagnostics.items[index] : NULL;
}

const og_library_descriptor *og_result_library(const og_result *result)
{
    return og_result_ok(result) ? result->loaded.descriptor : NULL;
}

const og_graph_descriptor *og_result_graph(const og_result *result, const char *name)
{
    const og_library_descriptor *library = og_result_library(result);
    for (int i = 0; library && i < library->graph_count; i++)
        if (!name || strcmp(library->graphs[i]->name, name) == 0)
            return library->graphs[i];
    return NULL;
}
