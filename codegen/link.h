/* Libraries that are loaded at once and never saved. og_write_library is in codegen.h. */
#ifndef OG_CODEGEN_LINK_H
#define OG_CODEGEN_LINK_H

#include "codegen/codegen.h"

/* A shared library with its weights embedded, as a file in memory. Returns a descriptor that the
 * caller closes, or -1 after an error. */
int og_link_in_memory(og_module *module, const og_codegen_options *options);

#endif
