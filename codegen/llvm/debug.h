/* Line tables for -g, which map a kernel's instructions to the source lines that it came from.
 *
 * A function is known as a kernel's by its name: see codegen/llvm/symbol.h. Without -g, all of
 * these do nothing. */
#ifndef OG_CODEGEN_LLVM_DEBUG_H
#define OG_CODEGEN_LLVM_DEBUG_H

#include "codegen/llvm/unit.h"

/* For a unit's `debug`; NULL without -g. */
struct og_debug *og_debug_new(og_unit *unit, const og_module *module);

/* What is emitted between these two belongs to `span`. They nest: pass on what the first gives. */
LLVMMetadataRef og_debug_enter(og_unit *unit, og_span span);
void og_debug_leave(og_unit *unit, LLVMMetadataRef outer);

/* Gives the rest of each kernel, such as its loops, the line of its chief op. */
void og_debug_finish(og_unit *unit);

#endif
