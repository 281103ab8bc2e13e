/* Finishes a linked WebAssembly module, so that one file serves every engine at its best.
 *
 * An engine without relaxed SIMD refuses a module that holds its `madd`, and an engine with it may
 * or may not fuse. So kernels call functions of the runtime instead. Here the calls that may round
 * twice become a multiply and an add, and the places of all are listed at the end of the module.
 * Where the loader finds `madd` fused, it writes that over each of them. */
#ifndef OG_CODEGEN_PACKAGE_WASM_H
#define OG_CODEGEN_PACKAGE_WASM_H

#include "tensorio/output.h"

/* Those functions. The module has to export them, and to have its relocations. */
extern const char *const og_multiply_adds[4];

bool og_finish_wasm(const og_text *linked, og_output *output);

#endif
