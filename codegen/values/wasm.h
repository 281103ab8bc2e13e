/* The arithmetic that WebAssembly has no instruction for. */
#ifndef OG_CODEGEN_VALUES_WASM_H
#define OG_CODEGEN_VALUES_WASM_H

#include "codegen/llvm/unit.h"

/* Between f32 and the bits of f16. */
LLVMValueRef og_widen_half(og_unit *unit, LLVMValueRef half);
LLVMValueRef og_round_to_half(og_unit *unit, LLVMValueRef x);

/* As og_choose, between floats. LLVM takes `a <= b ? b : a` for pmax, which keeps the other zero.
 */
LLVMValueRef og_choose_bits(og_unit *unit, LLVMValueRef condition, LLVMValueRef a, LLVMValueRef b);

/* x[0] * x[1] + x[2], as a call for each register of `function`_f32 or _f64: see
 * runtime/wasm/fma.c. */
LLVMValueRef og_wasm_multiply_add(og_unit *unit, const char *function, const LLVMValueRef *x);

#endif
