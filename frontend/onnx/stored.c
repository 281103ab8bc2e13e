/* Reads each model's file once, and finds a weight in it for `load`. */
#include "frontend/onnx/importer.h"

#include <string.h>

og_onnx_stored *og_onnx_store(og_frontend *frontend, const char *path)
{
    og_arena *arena = frontend->module->arena;
    if (!frontend->onnx) {
        frontend->onnx = OG_NEW(arena, og_onnx_library);
        frontend->onnx->files.arena = arena;
    }
    void **known = og_map_slot(&frontend->onnx->files, path, strlen(path));
    if (*known)
        return *known;
    og_onnx_stored *stored = *known = OG_NEW(arena, og_onnx_stored);
    stored->file = (og_onnx_file){.arena = arena, .path = og_format(arena, "%s", path)};
    stored->absolute_path = og_absolute_path(arena, stored->file.path);
    stored->functions = stored->decoded = stored->mentioned = stored->tensors =
        (og_map){.arena = arena};
    if (!og_onnx_open(&stored->file))
        stored->file.model = NULL;
    return stored;
}

void og_onnx_record_external_files(og_frontend *frontend, const og_onnx_file *file)
{
    og_each (path, file->external_paths)
        og_record_file(frontend, *path);
}

/* An attribute has room for a tensor of either kind. */
static void name_tensor(og_onnx_stored *stored, const char *name, onnx_attribute tensor)
{
    *og_map_slot(&stored->tensors, name, strlen(name)) =
        og_copy(stored->file.arena, &tensor, 1, sizeof tensor);
}

static void name_tensors(og_onnx_stored *stored)
{
    const onnx_graph *graph = stored->file.model->graph;
    for (size_t i = 0; i < graph->n_initializer; i++)
        name_tensor(stored, graph->initializer[i]->name,
                    (onnx_attribute){.t = graph->initializer[i]});
    for (size_t i = 0; i < graph->n_sparse_initializer; i++) {
        onnx_sparse_tensor *sparse = graph->sparse_initializer[i];
        if (sparse->values)
            name_tensor(stored, sparse->values->name, (onnx_attribute){.sparse_tensor = sparse});
    }
    for (size_t i = 0; i < graph->n_node; i++) {
        const onnx_node *node = graph->node[i];
        if (strcmp(node->op_type, "Constant") == 0 && node->n_output == 1 &&
            node->n_attribute == 1 && node->attribute[0]->t)
            name_tensor(stored, node->output[0], *node->attribute[0]);
    }
}

static og_tensor *find_weight(og_onnx_stored *stored, const char *name)
{
    og_onnx_file *file = &stored->file;
    const onnx_attribute *found = og_map_find(&stored->tensors, name, strlen(name));
    if (!found) {
        og_onnx_problem(file, "there is no initializer '%s'", name);
        return NULL;
    }
    return found->t ? og_onnx_tensor(file, found->t)
                    : og_onnx_dense_tensor(file, found->sparse_tensor);
}

const og_tensor *og_onnx_initializer(og_frontend *frontend, og_span span, const char *path,
                                     const char *name)
{
    og_onnx_stored *stored = og_onnx_store(frontend, path);
    if (stored->file.model && !stored->tensors.count)
        name_tensors(stored);
    const og_tensor *tensor = stored->file.model ? find_weight(stored, name) : NULL;
    og_onnx_record_external_files(frontend, &stored->file);
    if (!tensor)
        og_error(frontend->module->diags, span, "%s: %s", path, stored->file.problem);
    return tensor;
}
