/* Reads a file and its imports, and builds its graphs. */
#include "frontend/frontend.h"
#include "frontend/elaborate/interpret.h"
#include "frontend/state/state.h"
#include "frontend/topics.h"
#include "tensorio/tensorio.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

/* The chain of imports that led to a file. */
typedef struct importer {
    const char *identity;
    const struct importer *parent;
    int depth;
} importer;

typedef struct loader {
    og_frontend *frontend;
    og_arena *arena;
    og_diags *diags;
    og_map seen;
    bool incomplete; /* an item may be missing, so that using it would give false errors */
} loader;

void og_prepare_frontend(og_frontend *frontend)
{
    og_module *module = frontend->module;
    if (frontend->library)
        return;
    frontend->library = og_op_library_new(module->arena, module->diags, og_topics);
    module->math_body = og_math_body;
    /* Math is built on demand, perhaps after the caller's og_frontend has gone. */
    og_frontend lasting = {.module = module, .library = frontend->library};
    module->library = og_copy(module->arena, &lasting, 1, sizeof lasting);
}

void og_record_file(og_frontend *frontend, const char *path)
{
    void **slot = og_map_slot(&frontend->library->files_read, path, strlen(path));
    if (!*slot) {
        *slot = og_format(frontend->module->arena, "%s", path);
        OG_PUSH(frontend->module->arena, frontend->files, (const char *)*slot);
    }
}

const char *og_path_beside(og_arena *arena, const og_source *source, const char *path)
{
    const char *slash = source && path[0] != '/' ? strrchr(source->path, '/') : NULL;
    return slash ? og_format(arena, "%.*s/%s", (int)(slash - source->path), source->path, path)
                 : path;
}

/* Absolute and without links, if the file exists. */
static const char *real_path(og_arena *arena, const char *path)
{
    char *real = realpath(path, NULL);
    if (real)
        og_arena_defer(arena, free, real);
    return real ? real : path;
}

const char *og_absolute_path(og_arena *arena, const char *path)
{
    const char *slash = strrchr(path, '/'), *name = slash ? slash + 1 : path;
    const char *folder = real_path(arena, og_format(arena, "%.*s.", (int)(name - path), path));
    return og_format(arena, "%s/%s", strcmp(folder, "/") ? folder : "", name);
}

bool og_is_onnx_path(const char *path)
{
    const char *dot = strrchr(path, '.');
    return dot && strcasecmp(dot, ".onnx") == 0;
}

static const og_source *read_source(og_frontend *frontend, const char *path, og_span span)
{
    og_module *module = frontend->module;
    og_bytes contents;
    if (!og_map_file(path, &contents, module->diags, span))
        return NULL;
    og_record_file(frontend, path);
    return og_decode_source(module->arena, module->diags, path, (const char *)contents.data,
                            contents.size);
}

static void check_parameters(loader *load, const og_item *item)
{
    bool *seen = OG_ARRAY(load->arena, bool, item->slot_count);
    for (const og_ast *parameter = item->parameters.first; parameter; parameter = parameter->next) {
        if (seen[parameter->slot])
            og_error(load->diags, parameter->span, "there are two parameters named '%s'",
                     parameter->text);
        seen[parameter->slot] = true;
    }
}

static og_syntax declare_items(loader *load, const og_source *source, const importer *file);

static bool import(loader *load, const og_item *item, const importer *from)
{
    const char *path = og_path_beside(load->arena, item->span.source, item->name);
    if (og_is_onnx_path(path))
        return og_error(load->diags, item->span, "a model is imported under a name: add 'as NAME'");
    importer file = {real_path(load->arena, path), from, from->depth + 1};
    for (const importer *link = from; link; link = link->parent)
        if (strcmp(link->identity, file.identity) == 0)
            return og_error(load->diags, item->span,
                            "importing \"%s\" here makes a cycle: it is being read already",
                            item->name);
    if (file.depth > OG_MAX_IMPORT_DEPTH)
        return og_error(load->diags, item->span, "imports are nested more than %d deep",
                        OG_MAX_IMPORT_DEPTH);
    void **seen = og_map_slot(&load->seen, file.identity, strlen(file.identity));
    if (*seen)
        return true;
    *seen = load;
    const og_source *source = read_source(load->frontend, path, item->span);
    if (source)
        declare_items(load, source, &file);
    return source != NULL;
}

static og_syntax declare_items(loader *load, const og_source *source, const importer *file)
{
    og_syntax syntax =
        og_parse(load->arena, load->diags, (og_span){source, 0, (uint32_t)source->length, NULL});
    load->incomplete |= syntax.incomplete;
    og_each (each, syntax.items) {
        const og_item *item = *each;
        if (item->kind == OG_ITEM_IMPORT)
            load->incomplete |= !import(load, item, file);
        else if (item->kind == OG_ITEM_GRAPH)
            *og_map_slot(&load->frontend->library->graphs, item->name, strlen(item->name)) = *each;
        else if (item->kind == OG_ITEM_MODEL && !og_is_onnx_path(item->body.first->text))
            load->incomplete = !og_error(load->diags, item->span,
                                         "only an .onnx file is imported under a name; the fns of "
                                         "another are used as they are");
        else if (og_add_user_item(load->frontend->library, item))
            check_parameters(load, item);
    }
    return syntax;
}

static void build_graphs(loader *load, const og_source *source, og_syntax syntax)
{
    og_frontend *frontend = load->frontend;
    og_map graphs = {.arena = load->arena};
    og_suggestion suggestion = {.wrong = frontend->only_graph};
    og_each (each, syntax.items) {
        og_item *item = *each;
        if (item->kind != OG_ITEM_GRAPH)
            continue;
        void **earlier = og_map_slot(&graphs, item->name, strlen(item->name));
        if (*earlier) {
            og_error(load->diags, item->span, "there are two graphs named '%s'", item->name);
            og_note(load->diags, ((og_item *)*earlier)->span, "the first is here");
            continue;
        }
        *earlier = item;
        if (frontend->only_graph && strcmp(frontend->only_graph, item->name) != 0)
            og_offer(&suggestion, item->name);
        else if (!item->broken && !og_elaborate_graph(frontend, item))
            return;
    }
    og_check_unused_fns(frontend);
    const char *only = frontend->only_graph;
    if (only && !og_map_find(&graphs, only, strlen(only)))
        og_error(load->diags, OG_NOWHERE, "%s has no graph '%s'%s", source->path, only,
                 og_did_you_mean(load->arena, &suggestion));
}

static void load_source(og_frontend *frontend, const og_source *source)
{
    og_arena *arena = frontend->module->arena;
    loader load = {frontend, arena, frontend->module->diags, .seen = {.arena = arena}};
    importer file = {.identity = real_path(arena, source->path)};
    og_syntax syntax = declare_items(&load, source, &file);
    if (load.incomplete)
        return;
    og_each (each, frontend->library->user_list)
        if ((*each)->kind == OG_DEFINED_PLACEMENT && !(*each)->item->broken)
            (*each)->value = og_evaluate_placement(frontend, (*each)->item);
    build_graphs(&load, source, syntax);
}

static bool finish(og_frontend *frontend, int errors_before)
{
    og_diags *diags = frontend->module->diags;
    if (diags->error_count == errors_before && og_make_states(frontend))
        og_report_unused_settings(frontend);
    return diags->error_count == errors_before;
}

bool og_load_text(og_frontend *frontend, const char *path, const char *text, size_t length)
{
    og_module *module = frontend->module;
    int errors = module->diags->error_count;
    og_prepare_frontend(frontend);
    const og_source *source = og_decode_source(module->arena, module->diags, path, text, length);
    if (source)
        load_source(frontend, source);
    return finish(frontend, errors);
}

bool og_load_file(og_frontend *frontend, const char *path)
{
    og_diags *diags = frontend->module->diags;
    int errors = diags->error_count;
    og_prepare_frontend(frontend);
    if (og_is_onnx_path(path)) {
        og_record_file(frontend, path);
        return og_import_onnx(frontend, path) && finish(frontend, errors);
    }
    const og_source *source = read_source(frontend, path, OG_NOWHERE);
    if (source)
        load_source(frontend, source);
    return finish(frontend, errors);
}
