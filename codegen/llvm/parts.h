/* A program of many kernels is shared among several units, which threads then compile at once. How
 * many there are depends on the program alone, so the bytes do not depend on the machine. */
#ifndef OG_CODEGEN_LLVM_PARTS_H
#define OG_CODEGEN_LLVM_PARTS_H

#include "codegen/llvm/unit.h"

/* False after an error. */
bool og_divide_unit(og_unit *unit, og_module *module, int kernels);

/* Where to define the next kernel: one of the parts, or `unit` if it has none. */
og_unit *og_next_part(og_unit *unit);
/* How `unit` refers to a function that was just defined in `part`. */
LLVMValueRef og_import_function(og_unit *unit, og_unit *part, LLVMValueRef function);

/* The unit's object, and then those of its parts. */
bool og_finish_parts(og_unit *unit, og_object_list *objects);

#endif
