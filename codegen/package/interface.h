/* What a library exports. */
#ifndef OG_CODEGEN_PACKAGE_INTERFACE_H
#define OG_CODEGEN_PACKAGE_INTERFACE_H

#include "codegen/llvm/unit.h"

/* Emits every graph's bodies, its public functions, and the descriptor. */
bool og_emit_interface(og_unit *unit, og_module *module);

#endif
