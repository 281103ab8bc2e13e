#include "frontend/elaborate/library.h"

#include "cmake/embedded.h"
#include "frontend/elaborate/interpret.h"

#include <assert.h>
#include <string.h>

extern const og_embedded_file og_library_files[];

const og_alias og_aliases[] = {
    {"subtract", "sub"},
    {"multiply", "mul"},
    {"divide", "div"},
    {"power", "pow"},
    {"round", "rint"},
    {"neg", "negative"},
    {"swish", "silu"},
    {"standard_normal", "randn"},
    {"reduce_sum", "sum"},
    {"reduce_max", "max"},
    {"reduce_min", "min"},
    {"reduce_mean", "mean"},
    {"reduce_prod", "prod"},
    {"concatenate", "concat"},
    {"expand_dims", "unsqueeze"},
    {"invert", "bitwise_not"},
    {0},
};

static bool starts_with(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

/* A built-in or a prelude fn may stand in for an elementwise primitive, to take more arguments. */
static void add(og_op_library *library, og_definition definition)
{
    void **slot =
        og_map_slot(&library->scopes[definition.scope], definition.name, strlen(definition.name));
    if (*slot && definition.kind == OG_DEFINED_PRIMITIVE)
        return;
    if (*slot) {
        og_error(library->diags, definition.text, "the library defines '%s' twice",
                 definition.name);
        return;
    }
    definition.hidden |= definition.name[0] == '_';
    *slot = og_copy(library->arena, &definition, 1, sizeof definition);
    OG_PUSH(library->arena, library->standard_list, (og_definition *)*slot);
}

/* A file's first line is a comment with its topic. A fn starts a line, and runs to the next. */
static void add_file(og_op_library *library, const og_embedded_file *file)
{
    og_arena *arena = library->arena;
    const og_source *source = og_source_new(arena, file->name, file->bytes, file->size);
    const char *title = file->bytes + strspn(file->bytes, "# ");
    const char *topic = og_format(arena, "%.*s", (int)strcspn(title, ".:\n"), title);
    og_scope scope = starts_with(file->name, "math/") ? OG_SCOPE_MATH : OG_SCOPE_PRELUDE;
    bool hidden = scope == OG_SCOPE_MATH || starts_with(file->name, "prelude/onnx");

    for (const char *at = strstr(file->bytes, "\nfn "), *next; at; at = next) {
        next = strstr(at + 1, "\nfn ");
        const char *name = at + strlen("\nfn ");
        size_t length = strcspn(name, "( ");
        og_span text = {source, (uint32_t)(at + 1 - file->bytes),
                        (uint32_t)(next ? (size_t)(next - file->bytes) : file->size), NULL};
        add(library, (og_definition){.kind = OG_DEFINED_PRELUDE,
                                     .scope = scope,
                                     .name = memcpy(og_alloc(arena, length + 1, 1), name, length),
                                     .topic = topic,
                                     .hidden = hidden,
                                     .text = text});
    }
}

og_op_library *og_op_library_new(og_arena *arena, og_diags *diags, const og_topic *topics)
{
    og_op_library *library = OG_NEW(arena, og_op_library);
    library->arena = arena;
    for (int scope = 0; scope < OG_SCOPE_COUNT; scope++)
        library->scopes[scope].arena = arena;
    library->files_read.arena = library->tensor_files.arena = library->weights.arena = arena;
    library->graphs.arena = library->said.arena = arena;
    library->diags = diags;

    for (const og_topic *topic = topics; topic->name; topic++)
        for (const og_builtin *row = topic->rows; row->name; row++)
            add(library, (og_definition){.kind = OG_DEFINED_BUILTIN,
                                         .name = row->name,
                                         .topic = topic->name,
                                         .builtin = row});
    for (const og_embedded_file *file = og_library_files; file->name; file++)
        add_file(library, file);
    for (og_op op = 0; op < (og_op)OG_OP_COUNT; op++)
        if (og_is_elementwise(op))
            add(library,
                (og_definition){.kind = OG_DEFINED_PRIMITIVE,
                                .name = og_ops[op].name,
                                .topic = op >= OG_SIGMOID && op <= OG_GELU_TANH ? "Activations"
                                                                                : "Elementwise",
                                .op = op});
    for (const og_alias *alias = og_aliases; alias->name; alias++)
        *og_map_slot(&library->scopes[OG_SCOPE_PRELUDE], alias->name, strlen(alias->name)) =
            og_find_definition(library, alias->op, OG_SCOPE_PRELUDE);

#define X(id, op) \
    library->operators[OG_OPERATOR_##id] = og_find_definition(library, op, OG_SCOPE_PRELUDE);
    OG_OPERATORS(X)
#undef X
    return library;
}

og_definition *og_find_definition(const og_op_library *library, const char *name, og_scope scope)
{
    size_t length = strlen(name);
    og_definition *found = og_map_find(&library->scopes[scope], name, length);
    if (found || scope == OG_SCOPE_PRELUDE)
        return found;
    found = og_map_find(&library->scopes[OG_SCOPE_PRELUDE], name, length);
    return found && found->hidden && scope == OG_SCOPE_USER ? NULL : found;
}

og_definition *og_add_user_item(og_op_library *library, const og_item *item)
{
    void **slot = og_map_slot(&library->scopes[OG_SCOPE_USER], item->name, strlen(item->name));
    og_definition *definition = *slot;
    if (definition) {
        og_error(library->diags, item->span, "'%s' is defined twice", item->name);
        og_note(library->diags, definition->item->span, "it was first defined here");
        return NULL;
    }
    *slot = definition = OG_NEW(library->arena, og_definition);
    definition->kind = item->kind == OG_ITEM_FN          ? OG_DEFINED_FN
                       : item->kind == OG_ITEM_PLACEMENT ? OG_DEFINED_PLACEMENT
                       : item->kind == OG_ITEM_CONST     ? OG_DEFINED_CONST
                                                         : OG_DEFINED_MODEL;
    definition->scope = OG_SCOPE_USER;
    definition->name = item->name;
    definition->item = item;
    OG_PUSH(library->arena, library->user_list, definition);
    return definition;
}

/* What is written in C gets its parameters from an empty fn. */
static og_span empty_fn(og_arena *arena, const og_definition *definition)
{
    static const char *const by_count[] = {"", "x", "x, y", "x, y, z"};
    bool selects = og_selects(definition->op);
    const char *parameters = definition->builtin ? definition->builtin->parameters
                             : selects           ? "condition, x, y"
                                                 : by_count[og_ops[definition->op].operand_count];
    const char *text = og_format(arena, "fn %s(%s) {}", definition->name, parameters);
    return (og_span){og_source_new(arena, "built-in", text, strlen(text)), 0,
                     (uint32_t)strlen(text), NULL};
}

const og_item *og_item_of_definition(og_op_library *library, og_definition *definition)
{
    if (!definition->item) {
        if (definition->kind != OG_DEFINED_PRELUDE)
            definition->text = empty_fn(library->arena, definition);
        og_syntax syntax = og_parse(library->arena, library->diags, definition->text);
        if (syntax.items.count == 0)
            return NULL;
        definition->item = syntax.items.items[0];
    }
    return definition->item->broken ? NULL : definition->item;
}

void og_offer_ops(const og_op_library *library, og_suggestion *suggestion)
{
    for (int i = 0; i < library->user_list.count; i++)
        og_offer(suggestion, library->user_list.items[i]->name);
    for (int i = 0; i < library->standard_list.count; i++)
        if (!library->standard_list.items[i]->hidden)
            og_offer(suggestion, library->standard_list.items[i]->name);
    for (const og_alias *alias = og_aliases; alias->name; alias++)
        og_offer(suggestion, alias->name);
}

const char *og_signature(og_arena *arena, const og_definition *definition)
{
    og_text text = {.arena = arena};
    og_append(&text, "%s(", definition->name);
    for (const og_ast *parameter = definition->item->parameters.first; parameter;
         parameter = parameter->next) {
        og_append(&text, "%s%s", parameter->collects ? "*" : "", parameter->text);
        if (parameter->right) {
            og_span span = parameter->right->span;
            og_append(&text, "=%.*s", (int)(span.end - span.begin), span.source->text + span.begin);
        }
        og_append(&text, "%s", parameter->next ? ", " : "");
    }
    og_append(&text, ")");
    return text.chars;
}

const og_graph *og_math_body(void *frontend, og_op op, og_dtype dtype)
{
    assert(og_ops[op].op_class == OG_MATH && (dtype == OG_F32 || dtype == OG_F64));
    og_op_library *library = ((og_frontend *)frontend)->library;
    const og_graph **body = &library->math_bodies[op][dtype == OG_F64];
    if (*body)
        return *body;

    const char *name = og_format(library->arena, "_%s_%s", og_ops[op].name, og_dtype_name(dtype));
    og_elaborator *elaborator = og_elaborator_new(frontend, name, OG_NOWHERE);
    og_builder *builder = &elaborator->builder;
    elaborator->shows_library = true;
    og_argument operands[2] = {0};
    for (int i = 0; i < og_ops[op].operand_count; i++)
        operands[i].value =
            og_tensor_datum(og_build_input(builder, i ? "y" : "x", dtype, (og_shape){0}));
    og_definition *definition = og_find_definition(library, name, OG_SCOPE_MATH);
    og_datum result = definition
                          ? og_invoke(elaborator, definition, operands, og_ops[op].operand_count)
                          : og_unknown_op(elaborator, name);
    og_node *node = og_as_tensor_beside(elaborator, result, dtype);
    if (node && node->dtype != dtype)
        og_fail(elaborator, "%s returns %s", name, og_dtype_name(node->dtype));
    else if (node && og_build_output(builder, "result", node))
        *body = builder->graph;
    return *body;
}
