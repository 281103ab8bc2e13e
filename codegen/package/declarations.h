/* How a header spells types, parameters and lists of them. */
#ifndef OG_CODEGEN_PACKAGE_DECLARATIONS_H
#define OG_CODEGEN_PACKAGE_DECLARATIONS_H

#include "codegen/package/signature.h"

typedef OG_LIST(const char *) og_c_words;

const char *og_c_type(og_dtype dtype);
const char *og_c_declaration(og_arena *arena, const og_parameter *parameter);
/* `head(words)`, wrapped. `head` begins a line. */
void og_print_c_list(og_text *out, const char *head, og_c_words words);

#endif
