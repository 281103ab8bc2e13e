#include "codegen/package/state.h"

#include "codegen/names.h"
#include "codegen/package/declarations.h"

#include <inttypes.h>
#include <string.h>

enum { FEWEST_UNASKED = 8 };

/* Doubles count bytes exactly as far as any memory goes, and do not overflow past that. */
static const char carver[] =
    "#ifndef OG_STATE_CARVER\n"
    "#define OG_STATE_CARVER\n"
    "static inline void *og_carve(void *memory, size_t *used, double bytes)\n"
    "{\n"
    "    size_t start = *used;\n"
    "    int fits = bytes >= 0 && (double)start + bytes < (double)(SIZE_MAX >> 12);\n"
    "    *used = fits ? (start + (size_t)bytes + 63) / 64 * 64 : SIZE_MAX;\n"
    "    return memory && fits ? (char *)memory + start : NULL;\n"
    "}\n"
    "#endif\n\n";

typedef struct {
    og_text *out;
    const og_graph *graph;
    const og_signature *run;
    const char *type;
    og_map members; /* by size or input port, the run's parameter for it */
    og_c_words size_declarations, size_names;
    const char *state, *memory, *used; /* names that no parameter has */
    const char *alias; /* for a parameter that would hide the function of the same name */
} grouping;

static const void *subject_of(const og_graph *graph, const og_parameter *parameter)
{
    return parameter->kind == OG_PARAMETER_SIZE
               ? (const void *)graph->sizes.items[parameter->position]
               : parameter->port;
}

static const og_parameter *member_for(const grouping *g, const void *subject)
{
    return og_map_find_at(&g->members, subject);
}

static bool is_in_place(const og_parameter *parameter)
{
    return parameter->port && parameter->port->partner >= 0;
}

/* Returns how many tensors there are, or 0 if an extent is more than a size or a number. */
static int find_members(grouping *g)
{
    og_arena *arena = g->graph->arena;
    og_map extents = {.arena = arena};
    int tensors = 0;
    og_each (input, g->graph->inputs) {
        tensors += input->partner >= 0;
        for (int axis = 0; input->partner >= 0 && axis < input->shape.rank; axis++) {
            const og_expr *extent = input->shape.extents[axis];
            if (extent->kind != OG_EXPR_SYMBOL && !og_expr_is_constant(extent))
                return 0;
            *og_map_slot_at(&extents, extent) = g;
        }
    }
    og_each (parameter, g->run->parameters) {
        const void *subject = subject_of(g->graph, parameter);
        bool is_size = og_map_find_at(&extents, subject);
        if (is_size || is_in_place(parameter))
            *og_map_slot_at(&g->members, subject) = parameter;
        if (is_size) {
            OG_PUSH(arena, g->size_declarations, og_c_declaration(arena, parameter));
            OG_PUSH(arena, g->size_names, parameter->name);
        }
    }
    return tensors;
}

static bool is_name_free(const grouping *g, const og_codegen_options *options)
{
    static const char *const endings[] = {
        "_state",      "_state_place",       "_state_create",        "_state_destroy",
        "_with_state", "_shapes_with_state", "_workspace_with_state"};
    size_t length = strlen(g->run->name);
    og_each (other, g->graph->module->graphs) {
        const char *name = og_function_name(*other, options);
        for (int i = 0; strncmp(name, g->run->name, length) == 0 && i < OG_COUNT(endings); i++)
            if (strcmp(name + length, endings[i]) == 0)
                return false;
    }
    return true;
}

static og_c_words joined(og_arena *arena, const char *first, const char *second, og_c_words rest)
{
    og_c_words words = {0};
    if (first)
        OG_PUSH(arena, words, first);
    if (second)
        OG_PUSH(arena, words, second);
    og_each (word, rest)
        OG_PUSH(arena, words, *word);
    return words;
}

static void print_struct(const grouping *g)
{
    og_append(g->out, "/* The tensors that %s updates in place, and their sizes. */\n",
              g->run->name);
    og_append(g->out, "typedef struct %s {\n", g->type);
    og_each (parameter, g->run->parameters)
        if (member_for(g, subject_of(g->graph, parameter)))
            og_append(g->out, "    %s;\n", og_c_declaration(g->out->arena, parameter));
    og_append(g->out, "} %s;\n\n", g->type);
}

static void print_place(const grouping *g)
{
    og_text *out = g->out;
    og_arena *arena = out->arena;
    og_append(out,
              "%s/* Lays the tensors out in `%s`, which may be NULL. Returns the bytes that they "
              "take, or\n * SIZE_MAX for impossible sizes. */\n",
              carver, g->memory);
    og_print_c_list(out, og_format(arena, "static inline size_t %s_place", g->type),
                    joined(arena, og_format(arena, "%s *%s", g->type, g->state),
                           og_format(arena, "void *%s", g->memory), g->size_declarations));
    og_append(out, "\n{\n    size_t %s = 0;\n", g->used);
    og_each (name, g->size_names)
        og_append(out, "    if ((%s->%s = %s) < 0)\n        %s = SIZE_MAX;\n", g->state, *name,
                  *name, g->used);
    og_each (parameter, g->run->parameters) {
        if (!is_in_place(parameter))
            continue;
        const og_port *port = parameter->port;
        og_append(out, "    %s->%s = (%s *)og_carve(\n        %s, &%s, %d.0", g->state,
                  parameter->name, og_c_type(port->dtype), g->memory, g->used,
                  og_dtype_bytes(port->dtype));
        for (int axis = 0; axis < port->shape.rank; axis++) {
            const og_expr *extent = port->shape.extents[axis];
            if (og_expr_is_constant(extent))
                og_append(out, " * %" PRId64 ".0", extent->constant);
            else
                og_append(out, " * (double)%s", member_for(g, extent)->name);
        }
        og_append(out, ");\n");
    }
    og_append(out, "    return %s;\n}\n\n", g->used);
}

/* Pages that calloc maps take no memory until rows are written to them. */
static void print_create(const grouping *g)
{
    og_text *out = g->out;
    og_arena *arena = out->arena;
    const char *type = g->type, *state = g->state, *memory = g->memory, *used = g->used;
    og_append(out, "/* A state of zeros, in one block; NULL if there is no memory for it. */\n");
    og_print_c_list(out, og_format(arena, "static inline %s *%s_create", type, type),
                    g->size_declarations.count ? g->size_declarations
                                               : joined(arena, "void", NULL, g->size_names));
    og_append(out, "\n{\n    %s %s, *%s;\n", type, memory, state);
    og_print_c_list(out, og_format(arena, "    size_t %s = %s_place", used, type),
                    joined(arena, og_format(arena, "&%s", memory), "NULL", g->size_names));
    og_append(out, ";\n    %s = %s == SIZE_MAX ? NULL : (%s *)calloc(1, sizeof %s + 64 + %s);\n",
              state, used, type, memory, used);
    og_append(out, "    if (%s)\n", state);
    const char *aligned =
        og_format(arena, "(char *)(%s + 1) + (0 - (uintptr_t)(%s + 1)) %% 64", state, state);
    og_print_c_list(out, og_format(arena, "        %s_place", type),
                    joined(arena, state, aligned, g->size_names));
    og_append(out, ";\n    return %s;\n}\n\n", state);
    og_append(out, "static inline void %s_destroy(%s *%s)\n{\n    free(%s);\n}\n\n", type, type,
              state, state);
}

static void print_wrapper(const grouping *g, const og_signature *signature)
{
    og_text *out = g->out;
    og_arena *arena = out->arena;
    og_c_words declarations = {0}, arguments = {0};
    bool drops_shapes = false;
    og_each (given, signature->parameters) {
        og_parameter renamed = *given, *parameter = &renamed;
        if (strcmp(given->name, signature->name) == 0)
            renamed.name = g->alias;
        const og_parameter *member = member_for(g, subject_of(g->graph, parameter));
        bool is_dropped = !member && is_in_place(parameter);
        drops_shapes |= is_dropped;
        OG_PUSH(arena, arguments,
                member       ? og_format(arena, "%s->%s", g->state, member->name)
                : is_dropped ? g->used
                             : parameter->name);
        if (!member && !is_dropped)
            OG_PUSH(arena, declarations, og_c_declaration(arena, parameter));
        if (parameter->kind == OG_PARAMETER_CONTEXT)
            OG_PUSH(arena, declarations, og_format(arena, "const %s *%s", g->type, g->state));
    }
    og_print_c_list(out, og_format(arena, "static inline og_status %s_with_state", signature->name),
                    declarations);
    og_append(out, "\n{\n");
    if (drops_shapes)
        og_append(out, "    int64_t %s[%d];\n", g->used, OG_MAX_RANK);
    og_print_c_list(out, og_format(arena, "    return %s", signature->name), arguments);
    og_append(out, ";\n}\n\n");
}

void og_print_state(og_text *out, const og_graph *graph, const og_codegen_options *options)
{
    og_arena *arena = graph->arena;
    og_signatures signatures = og_graph_signatures(graph, options);
    grouping g = {out, graph, signatures.items,
                  og_format(arena, "%s_state", signatures.items->name), .members.arena = arena};
    if (graph->rank || find_members(&g) < (options->groups_state ? 1 : FEWEST_UNASKED) ||
        !is_name_free(&g, options))
        return;
    og_map taken = {.arena = arena};
    og_each (signature, signatures) {
        og_parameter_name(&taken, signature->name);
        og_each (parameter, signature->parameters)
            og_parameter_name(&taken, parameter->name);
    }
    g.state = og_parameter_name(&taken, "state");
    g.memory = og_parameter_name(&taken, "memory");
    g.used = og_parameter_name(&taken, "used");
    g.alias = og_parameter_name(&taken, "argument");
    og_append(out, "#include <stdlib.h>\n\n");
    print_struct(&g);
    print_place(&g);
    if (!options->target.cuda)
        print_create(&g);
    og_each (signature, signatures)
        print_wrapper(&g, signature);
}
