/* The names in force while nodes are imported, and the constants among them. */
#include "frontend/onnx/importer.h"

#include <string.h>

/* A node costs about 20, so this is some 400,000 of them after inlining. */
enum { MOST_WORK = 8 << 20 };

bool og_onnx_spend(og_onnx_importer *importer, size_t work)
{
    importer->work += work > MOST_WORK ? MOST_WORK + 1 : (int64_t)work;
    if (importer->work > MOST_WORK && !importer->exhausted)
        og_fail(importer->elaborator, "the model is too large once its functions and loops are "
                                      "inlined: the limit is about 400,000 nodes");
    importer->exhausted |= importer->work > MOST_WORK || importer->elaborator->exhausted;
    return !importer->exhausted;
}

og_onnx_scope *og_onnx_new_scope(og_onnx_importer *importer, const og_onnx_scope *outer)
{
    og_onnx_scope *scope = OG_NEW(importer->arena, og_onnx_scope);
    if (outer)
        *scope = *outer;
    scope->outer = outer;
    scope->values = (og_map){.arena = importer->arena};
    return scope;
}

static const char *canonical_domain(const char *domain)
{
    return strcmp(domain, "ai.onnx") == 0 ? "" : domain;
}

const og_map *og_onnx_read_opsets(og_onnx_importer *importer, onnx_opset *const *opsets,
                                  size_t count)
{
    og_map *versions = OG_NEW(importer->arena, og_map);
    versions->arena = importer->arena;
    for (size_t i = 0; i < count; i++) {
        const char *domain = canonical_domain(opsets[i]->domain);
        *og_map_slot(versions, domain, strlen(domain)) = &opsets[i]->version;
    }
    return versions;
}

int64_t og_onnx_opset(const og_onnx_scope *scope, const char *domain)
{
    domain = canonical_domain(domain);
    for (; scope; scope = scope->caller ? scope->caller->scope : NULL) {
        const int64_t *version = og_map_find(scope->opsets, domain, strlen(domain));
        if (version)
            return *version;
    }
    return 0;
}

void og_onnx_define(og_onnx_scope *scope, const char *name, const og_onnx_datum *value)
{
    if (*name)
        *og_map_slot(&scope->values, name, strlen(name)) = (void *)value;
}

const og_onnx_datum *og_onnx_find(const og_onnx_scope *scope, const char *name)
{
    const og_onnx_datum *value = NULL;
    for (; scope && !value; scope = scope->outer)
        value = og_map_find(&scope->values, name, strlen(name));
    return value;
}

/* Missing external data is every weight's problem, and is told once. */
static void report_damage(og_onnx_importer *importer, const char *name)
{
    const char *problem = importer->file->problem;
    void **reported = og_map_slot(&importer->reported, problem, strlen(problem) + 1);
    if (!*reported)
        og_error(importer->elaborator->diags, importer->place, "tensor '%s': %s",
                 og_onnx_printable(importer->arena, name), problem);
    *reported = importer;
}

void og_onnx_note_packed(og_onnx_importer *importer, const og_node *node, int bits)
{
    importer->packed.arena = importer->arena;
    *og_map_slot_at(&importer->packed, node) = og_copy(importer->arena, &bits, 1, sizeof bits);
}

og_onnx_datum og_onnx_strings(og_onnx_importer *importer, const ProtobufCBinaryData *strings,
                              size_t count)
{
    og_onnx_datum value = {.node =
                               og_build_iota(&importer->elaborator->builder,
                                             og_int(importer->elaborator->exprs, (int64_t)count))};
    for (size_t i = 0; i < count && og_onnx_spend(importer, 1 + strings[i].len / 32); i++)
        OG_PUSH(importer->arena, value.labels,
                strings[i].len
                    ? og_format(importer->arena, "%.*s", (int)strings[i].len, strings[i].data)
                    : "");
    return value;
}

og_onnx_datum og_onnx_constant(og_onnx_importer *importer, const onnx_tensor *dense,
                               const onnx_sparse_tensor *sparse, const char *name)
{
    og_onnx_file *file = importer->file;
    const onnx_tensor *values = dense ? dense : sparse->values;
    if (dense && dense->data_type == OG_ONNX_TEXT && dense->n_dims == 1)
        return og_onnx_strings(importer, dense->string_data, dense->n_string_data);
    og_dtype dtype = OG_F32;
    int bits = values ? og_onnx_packed_bits(values->data_type, &dtype) : 0;
    if (values && !bits && !og_onnx_dtype(file, values->data_type, &dtype))
        return (og_onnx_datum){.unsupported = file->problem};

    void **decoded =
        og_map_slot_at(&importer->stored->decoded, dense ? (const void *)dense : sparse);
    if (!*decoded)
        *decoded = dense ? og_onnx_tensor(file, dense) : og_onnx_dense_tensor(file, sparse);
    og_tensor *tensor = *decoded;
    if (!tensor) {
        const char *own_name = values ? values->name : "";
        report_damage(importer, name ? name : own_name);
        return (og_onnx_datum){0};
    }
    if (name) {
        tensor->path = importer->stored->absolute_path;
        tensor->key = name;
    }
    og_node *node = og_build_data(&importer->elaborator->builder, tensor);
    if (node)
        node->name = name;
    if (node && bits)
        og_onnx_note_packed(importer, node, bits);
    return (og_onnx_datum){.node = node};
}

static void define_initializer(og_onnx_importer *importer, og_onnx_scope *scope, const char *name,
                               const onnx_tensor *dense, const onnx_sparse_tensor *sparse)
{
    if (!og_onnx_spend(importer, 8 + strlen(name) / 8))
        return;
    og_onnx_datum value = og_onnx_constant(importer, dense, sparse, scope->outer ? NULL : name);
    og_onnx_define(scope, name, og_copy(importer->arena, &value, 1, sizeof value));
}

void og_onnx_define_initializers(og_onnx_importer *importer, og_onnx_scope *scope,
                                 const onnx_graph *graph)
{
    scope->graph = graph;
    for (size_t i = 0; i < graph->n_initializer; i++)
        define_initializer(importer, scope, graph->initializer[i]->name, graph->initializer[i],
                           NULL);
    for (size_t i = 0; i < graph->n_sparse_initializer; i++) {
        const onnx_sparse_tensor *sparse = graph->sparse_initializer[i];
        define_initializer(importer, scope, sparse->values ? sparse->values->name : "", NULL,
                           sparse);
    }
}

int og_onnx_declared_rank(og_onnx_importer *importer, const og_onnx_scope *scope, const char *name)
{
    const onnx_graph *graph = scope->graph;
    if (!graph)
        return -1;
    void **shapes = og_map_slot_at(&importer->stored->decoded, graph);
    if (!*shapes) {
        *shapes = og_copy(importer->arena, &(og_map){.arena = importer->arena}, 1, sizeof(og_map));
        for (size_t i = 0; i < graph->n_value_info + graph->n_output; i++) {
            const onnx_value_info *info =
                i < graph->n_output ? graph->output[i] : graph->value_info[i - graph->n_output];
            if (info->type && info->type->tensor_type && info->type->tensor_type->shape)
                *og_map_slot(*shapes, info->name, strlen(info->name)) =
                    info->type->tensor_type->shape;
        }
    }
    const Og__Onnx__TensorShapeProto *shape = og_map_find(*shapes, name, strlen(name));
    return shape && shape->n_dim <= OG_MAX_RANK ? (int)shape->n_dim : -1;
}
