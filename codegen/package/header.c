#include "codegen/package/header.h"

#include "codegen/names.h"
#include "codegen/package/carried.h"
#include "codegen/package/signature.h"
#include "ir/sharding/layout.h"

enum { COLUMNS = 100 };

static const char *c_type(og_dtype dtype)
{
    switch (dtype) {
    case OG_BOOL: return "bool";
    case OG_I8: return "int8_t";
    case OG_I16: return "int16_t";
    case OG_I32: return "int32_t";
    case OG_I64: return "int64_t";
    case OG_U8: return "uint8_t";
    case OG_U16:
    case OG_F16:
    case OG_BF16: return "uint16_t";
    case OG_U32: return "uint32_t";
    case OG_U64: return "uint64_t";
    case OG_F32: return "float";
    case OG_F64: return "double";
    }
    return NULL;
}

/* A model's names can hold anything, including what would end a comment or a line. */
static const char *for_comment(og_arena *arena, const char *text)
{
    char *safe = og_format(arena, "%s", text);
    for (char *c = safe; *c; c++) {
        bool paired = c > safe && ((c[-1] == '*' && *c == '/') || (c[-1] == '/' && *c == '*') ||
                                   (c[-1] == '?' && *c == '?'));
        if (paired || *c < ' ' || *c > '~' || *c == '\\')
            *c = '_';
    }
    return safe;
}

static const char *declaration(og_arena *arena, const og_parameter *parameter)
{
    const char *name = parameter->name;
    const og_port *port = parameter->port;
    switch (parameter->kind) {
    case OG_PARAMETER_CONTEXT: return og_format(arena, "og_context *%s", name);
    case OG_PARAMETER_SIZE: return og_format(arena, "int64_t %s", name);
    case OG_PARAMETER_VALUE: return og_format(arena, "%s %s", c_type(port->dtype), name);
    case OG_PARAMETER_INPUT: return og_format(arena, "const %s *%s", c_type(port->dtype), name);
    case OG_PARAMETER_WRITABLE: return og_format(arena, "%s *%s", c_type(port->dtype), name);
    case OG_PARAMETER_SHAPE: return og_format(arena, "int64_t %s[%d]", name, port->shape.rank);
    case OG_PARAMETER_PIECE: return og_format(arena, "int64_t %s[3][%d]", name, port->shape.rank);
    case OG_PARAMETER_BYTES: return og_format(arena, "size_t *%s", name);
    }
    return NULL;
}

static void print_prototype(og_text *out, const og_signature *signature)
{
    size_t line = out->length;
    og_append(out, "og_status %s(", signature->name);
    int indent = (int)(out->length - line);
    og_each (parameter, signature->parameters) {
        const char *text = declaration(out->arena, parameter);
        if (parameter != signature->parameters.items) {
            bool fits = out->length - line + strlen(", );") + strlen(text) <= COLUMNS;
            line = fits ? line : out->length + strlen(",\n");
            og_append(out, ",%s%*s", fits ? "" : "\n", fits ? 1 : indent, "");
        }
        og_append(out, "%s", text);
    }
    og_append(out, ");\n");
}

static void print_summary(og_text *out, const og_graph *graph, const og_signature *run)
{
    og_arena *arena = out->arena;
    og_append(out, "/* The graph %s.\n", for_comment(arena, graph->name));
    og_each (parameter, run->parameters) {
        const og_port *port = parameter->port;
        if (!port)
            continue;
        const char *role = port->partner >= 0                         ? "in place"
                           : parameter->kind == OG_PARAMETER_WRITABLE ? "output"
                                                                      : "input";
        const char *type = og_type_text(arena, port->dtype, og_whole_shape(port));
        if (port->layout)
            type = og_format(arena, "%s on %s", type, og_layout_text(arena, port->layout));
        og_append(out, " *   %-8s  %s: %s\n", role, parameter->name, for_comment(arena, type));
    }
    if (graph->rank)
        og_append(out, " * All %d ranks call it together, each with its own pieces.\n",
                  graph->rank_count);
    og_append(out, " */\n");
}

static void print_string(og_text *out, const char *text)
{
    og_append(out, "\"");
    for (const unsigned char *c = (const unsigned char *)text; *c; c++)
        og_append(out, *c < ' ' || *c > '~' || strchr("\"\\?", *c) ? "\\%03o" : "%c", *c);
    og_append(out, "\"");
}

/* As macros, so that a program that has no use for them gets no warning. */
static void print_labels(og_text *out, const og_signature *run)
{
    og_each (parameter, run->parameters) {
        if (!parameter->port || !parameter->port->labels.count)
            continue;
        og_append(out, "/* The strings that the values of %s stand for. */\n#define %s_%s_NAMES {",
                  parameter->name, run->name, parameter->name);
        og_each (label, parameter->port->labels) {
            og_append(out, " \\\n    ");
            print_string(out, *label);
            og_append(out, ",");
        }
        og_append(out, " }\n\n");
    }
}

static void print_graph(og_text *out, const og_graph *graph, const og_codegen_options *options)
{
    static const char *const purposes[] = {
        [OG_MODE_SHAPES] = "The outputs' extents. Data that no size depends on may be NULL.",
        [OG_MODE_WORKSPACE] = "How much og_context_set_workspace must be given for such a call.",
        [OG_MODE_PIECES] = "For this rank's piece of each tensor: [0] its extents, [1] its "
                           "offsets,\n * [2] the whole tensor's extents.",
    };
    og_signatures signatures = og_graph_signatures(graph, options);
    og_each (signature, signatures) {
        if (signature->mode == OG_MODE_RUN)
            print_summary(out, graph, signature);
        else
            og_append(out, "/* %s */\n", purposes[signature->mode]);
        print_prototype(out, signature);
        og_append(out, "\n");
        if (signature->mode == OG_MODE_RUN)
            print_labels(out, signature);
    }
    og_append(out, "extern const og_graph_descriptor %s_descriptor;\n\n", signatures.items->name);
}

void og_print_header(og_text *out, const og_module *module, const og_codegen_options *options)
{
    /* Two libraries with a function in common could not be linked together anyway. */
    const char *guard = og_function_name(module->graphs.items[0], options);
    og_append(out, "/* Generated by opgraph. The graphs' functions follow the runtime's. */\n");
    og_append(out, "#ifndef OPGRAPH_%s_INCLUDED\n#define OPGRAPH_%s_INCLUDED\n\n", guard, guard);
    og_append(out, "%s\n", og_carried_file("opgraph_runtime.h")->bytes);
    og_append(out, "#if OG_ABI_VERSION != %d\n", OG_ABI_VERSION);
    og_append(out, "#error \"These headers come from releases of opgraph that cannot be mixed\"\n");
    og_append(out, "#endif\n\n#ifdef __cplusplus\nextern \"C\" {\n#endif\n\n");
    og_append(out, "/* Tensors are dense and row-major. Outputs overlap nothing else.%s */\n\n",
              options->target.cuda ? "\n * Pointers to them are the device's, and calls are "
                                     "asynchronous on the context's stream."
                                   : "");
    og_each (graph, module->graphs)
        print_graph(out, *graph, options);
    og_append(out, "#ifdef __cplusplus\n}\n#endif\n\n#endif\n");
}
