/* The importer's entry points: a model as a graph, and a model as a fn. */
#include "frontend/elaborate/interpret.h"
#include "frontend/onnx/importer.h"

#include <string.h>

/* Each attempt gets past one more layer of ops that need each other's results at compile time. */
enum { MOST_ATTEMPTS = 32, LONGEST_IDENTIFIER = 100 };

static bool is_letter(char c)
{
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z');
}

char *og_onnx_identifier(og_arena *arena, const char *name, const char *prefix_if_needed)
{
    og_text identifier = {.arena = arena};
    og_append(&identifier, "%s", is_letter(*name) ? "" : prefix_if_needed);
    for (; *name && identifier.length < LONGEST_IDENTIFIER; name++) {
        bool is_kept = is_letter(*name) || (*name >= '0' && *name <= '9');
        bool continues_a_character = (*name & 0xc0) == 0x80;
        if (!continues_a_character)
            og_append_bytes(&identifier, is_kept ? name : "_", 1);
    }
    return identifier.chars;
}

static const char *graph_name(og_arena *arena, const char *path)
{
    const char *slash = strrchr(path, '/');
    char *stem = og_format(arena, "%s", slash ? slash + 1 : path);
    char *dot = strrchr(stem, '.');
    if (dot)
        *dot = '\0';
    return og_onnx_identifier(arena, stem, "model_");
}

static const char *problem_with_output(og_onnx_importer *importer, const onnx_value_info *output,
                                       const og_onnx_datum *value)
{
    if (!value || value->unsupported)
        return value ? value->unsupported : "nothing defines it";
    if (value->sequence)
        return "a sequence is not supported as an output";
    if (!value->node || !output->type || !output->type->tensor_type ||
        output->type->tensor_type->elem_type == 0)
        return NULL;
    if (value->labels.count && output->type->tensor_type->elem_type == OG_ONNX_TEXT)
        return NULL;
    og_dtype declared = OG_F32;
    if (!og_onnx_dtype(importer->file, output->type->tensor_type->elem_type, &declared))
        return importer->file->problem;
    if (declared == value->node->dtype)
        return NULL;
    return og_format(importer->arena, "it is declared as %s, but is %s", og_dtype_name(declared),
                     og_dtype_name(value->node->dtype));
}

static bool declare_output(og_builder *builder, const char *name, const og_onnx_datum *value)
{
    if (!og_build_output(builder, name, value->node))
        return false;
    builder->graph->outputs.items[builder->graph->outputs.count - 1].labels = value->labels;
    return true;
}

static bool declare_outputs(og_onnx_importer *importer, const og_onnx_scope *scope)
{
    const onnx_graph *graph = importer->file->model->graph;
    og_elaborator *elaborator = importer->elaborator;
    og_map declared = {.arena = importer->arena};
    bool ok = graph->n_output > 0 ||
              og_error(elaborator->diags, importer->place, "the model has no outputs");
    for (size_t i = 0; i < graph->n_output; i++) {
        const char *name = graph->output[i]->name;
        void **earlier = og_map_slot(&declared, name, strlen(name));
        const og_onnx_datum *value = og_onnx_find(scope, name);
        const char *problem = problem_with_output(importer, graph->output[i], value);
        if (problem)
            ok = og_error(elaborator->diags, importer->place, "output '%s': %s",
                          og_onnx_printable(importer->arena, name), problem);
        else if (value && !*earlier)
            ok &= declare_output(&elaborator->builder, name, value);
        *earlier = importer;
    }
    return ok;
}

static og_onnx_scope *begin_attempt(og_onnx_importer *importer)
{
    const onnx_model *model = importer->file->model;
    importer->parameters = importer->traced = importer->reported = importer->problems =
        importer->sequence_types = (og_map){.arena = importer->arena};
    importer->errors = importer->guesses_made = 0;
    og_onnx_scope *scope = og_onnx_new_scope(importer, NULL);
    scope->opsets = og_onnx_read_opsets(importer, model->opset_import, model->n_opset_import);
    og_onnx_define_initializers(importer, scope, model->graph);
    return scope;
}

static bool import_all_nodes(og_onnx_importer *importer, og_onnx_scope *scope, int errors_before)
{
    const onnx_graph *graph = importer->file->model->graph;
    og_diags *diags = importer->elaborator->diags;
    importer->errors += diags->error_count - errors_before;
    diags->error_count = errors_before;
    int messages = diags->list.count;
    importer->elaborator->builder.stretches_any_one = true;
    og_onnx_import_nodes(importer, scope, graph->node, graph->n_node);
    og_onnx_summarise(importer, messages);
    diags->error_count += importer->errors;
    return !importer->exhausted && diags->error_count == errors_before;
}

static bool attempt(og_onnx_importer *importer)
{
    int errors_before = importer->frontend->module->diags->error_count;
    importer->elaborator = og_elaborator_new(
        importer->frontend, graph_name(importer->arena, importer->file->path), importer->place);
    og_onnx_scope *scope = begin_attempt(importer);
    og_onnx_declare_inputs(importer, importer->signature, scope);
    bool ok = import_all_nodes(importer, scope, errors_before);
    importer->elaborator->builder.span = importer->place;
    ok = !importer->exhausted && declare_outputs(importer, scope) && ok;
    og_onnx_free_unread_inputs(importer);
    return ok;
}

/* Takes the other arm of the last If that has not been tried both ways. */
static bool guess_again(og_onnx_importer *importer)
{
    int count = importer->guesses_made;
    while (count > 0 && importer->guesses.items[count - 1].takes_else)
        count--;
    importer->guesses.count = count;
    if (count)
        importer->guesses.items[count - 1].takes_else = true;
    return count;
}

static bool import_model(og_onnx_importer *importer)
{
    og_diags *diags = importer->frontend->module->diags;
    importer->elaborator = og_elaborator_new(importer->frontend, "", importer->place);
    if (!(importer->signature = og_onnx_read_signature(importer)))
        return false;
    int messages = diags->list.count, errors = diags->error_count;
    for (int attempts = 1; !attempt(importer); attempts++) {
        if (importer->exhausted || attempts == MOST_ATTEMPTS ||
            !(og_onnx_can_fix_more(importer->signature) || guess_again(importer)))
            return false;
        diags->list.count = messages;
        diags->error_count = errors;
    }
    /* A cache is read fast only if the length of its heads is known, which exports leave open. */
    if (!importer->frontend->states.count ||
        !og_onnx_fix_settled_sizes(importer->signature, importer->elaborator->builder.graph))
        return true;
    diags->list.count = messages;
    return attempt(importer);
}

/* Its errors are at `span`, or at the file if that is nowhere. */
static bool open_model(og_onnx_importer *importer, og_frontend *frontend, const char *path,
                       og_span span)
{
    og_arena *arena = frontend->module->arena;
    og_onnx_stored *stored = og_onnx_store(frontend, path);
    og_source *source = OG_NEW(arena, og_source);
    source->path = stored->file.path;
    *importer = (og_onnx_importer){frontend, arena, stored, &stored->file,
                                   .place = span.source ? span : (og_span){.source = source}};
    if (!stored->file.model)
        return og_error(frontend->module->diags, importer->place, "%s%s%s", span.source ? path : "",
                        span.source ? ": " : "", stored->file.problem);
    if (!stored->lines) {
        og_onnx_index_functions(importer);
        stored->lines = og_onnx_list_nodes(arena, source->path, stored->file.model->graph);
    }
    frontend->onnx->importer = importer;
    return true;
}

static void close_model(og_onnx_importer *importer)
{
    importer->frontend->onnx->importer = NULL;
    og_onnx_record_external_files(importer->frontend, importer->file);
}

bool og_import_onnx(og_frontend *frontend, const char *path)
{
    og_onnx_importer importer;
    if (!open_model(&importer, frontend, path, OG_NOWHERE))
        return false;
    bool ok = import_model(&importer);
    close_model(&importer);
    if (ok)
        OG_PUSH(importer.arena, frontend->module->graphs, importer.elaborator->builder.graph);
    return ok;
}

/* One output as itself, and several as a list. */
static og_datum gather_outputs(og_onnx_importer *importer, const og_onnx_scope *scope)
{
    const onnx_graph *graph = importer->file->model->graph;
    og_datum *outputs = OG_ARRAY(importer->arena, og_datum, graph->n_output);
    for (size_t i = 0; i < graph->n_output; i++) {
        const og_onnx_datum *value = og_onnx_find(scope, graph->output[i]->name);
        const char *problem = problem_with_output(importer, graph->output[i], value);
        if (problem)
            return og_fail(importer->elaborator, "output '%s': %s",
                           og_onnx_printable(importer->arena, graph->output[i]->name), problem);
        outputs[i] = og_tensor_datum(value->node);
    }
    return graph->n_output == 1 ? outputs[0]
                                : og_list_datum(importer->arena, outputs, (int)graph->n_output);
}

og_datum og_call_onnx(og_elaborator *elaborator, const char *path, const og_argument *arguments,
                      int count)
{
    og_elaborator caller = *elaborator;
    og_onnx_importer importer;
    og_record_file(caller.frontend, path);
    if (!open_model(&importer, caller.frontend, path, caller.builder.span))
        return OG_FAILED;
    importer.elaborator = elaborator;
    int errors = caller.diags->error_count;
    elaborator->frame = NULL;
    og_onnx_scope *scope = begin_attempt(&importer);
    bool ok = og_onnx_pass_arguments(&importer, scope, arguments, count) &&
              import_all_nodes(&importer, scope, errors);
    elaborator->frame = caller.frame;
    elaborator->builder = caller.builder;
    elaborator->exhausted |= importer.exhausted;
    close_model(&importer);
    return ok ? gather_outputs(&importer, scope) : OG_FAILED;
}
