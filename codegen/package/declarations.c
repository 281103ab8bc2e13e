#include "codegen/package/declarations.h"

#include <string.h>

enum { COLUMNS = 100 };

const char *og_c_type(og_dtype dtype)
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

const char *og_c_declaration(og_arena *arena, const og_parameter *parameter)
{
    const char *name = parameter->name;
    const og_port *port = parameter->port;
    switch (parameter->kind) {
    case OG_PARAMETER_CONTEXT: return og_format(arena, "og_context *%s", name);
    case OG_PARAMETER_SIZE: return og_format(arena, "int64_t %s", name);
    case OG_PARAMETER_VALUE: return og_format(arena, "%s %s", og_c_type(port->dtype), name);
    case OG_PARAMETER_INPUT: return og_format(arena, "const %s *%s", og_c_type(port->dtype), name);
    case OG_PARAMETER_WRITABLE: return og_format(arena, "%s *%s", og_c_type(port->dtype), name);
    case OG_PARAMETER_SHAPE: return og_format(arena, "int64_t %s[%d]", name, port->shape.rank);
    case OG_PARAMETER_PIECE: return og_format(arena, "int64_t %s[3][%d]", name, port->shape.rank);
    case OG_PARAMETER_BYTES: return og_format(arena, "size_t *%s", name);
    }
    return NULL;
}

void og_print_c_list(og_text *out, const char *head, og_c_words words)
{
    size_t line = out->length;
    og_append(out, "%s(", head);
    int indent = (int)(out->length - line);
    og_each (word, words) {
        if (word != words.items) {
            bool fits = out->length - line + strlen(", );") + strlen(*word) <= COLUMNS;
            line = fits ? line : out->length + strlen(",\n");
            og_append(out, ",%s%*s", fits ? "" : "\n", fits ? 1 : indent, "");
        }
        og_append(out, "%s", *word);
    }
    og_append(out, ")");
}
