/* The ES module that loads a .wasm file, and its TypeScript types. */
#ifndef OG_CODEGEN_PACKAGE_JAVASCRIPT_H
#define OG_CODEGEN_PACKAGE_JAVASCRIPT_H

#include "codegen/options.h"

/* The files are named without their folder. `weights` is "" if the module has its own. */
void og_print_loader(og_text *out, const char *wasm, const char *weights);

/* Reports any graph that JavaScript could not call. */
bool og_print_types(og_text *out, const og_module *module);

#endif
