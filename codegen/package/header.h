/* The C header of a library. */
#ifndef OG_CODEGEN_PACKAGE_HEADER_H
#define OG_CODEGEN_PACKAGE_HEADER_H

#include "codegen/options.h"

void og_print_header(og_text *out, const og_module *module, const og_codegen_options *options);

#endif
