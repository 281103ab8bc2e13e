/* Globals of the kinds that the runtime is given. og_emit_interface is in unit.h. */
#ifndef OG_CODEGEN_PACKAGE_INTERFACE_H
#define OG_CODEGEN_PACKAGE_INTERFACE_H

#include "codegen/llvm/unit.h"

LLVMValueRef og_define_constant(og_unit *unit, const char *name, LLVMValueRef value,
                                LLVMLinkage linkage);
/* OG_STATE_BYTES of zeros, for the runtime to write. */
LLVMValueRef og_define_state(og_unit *unit, const char *name);

#endif
