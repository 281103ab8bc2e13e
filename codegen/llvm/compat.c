#include "codegen/llvm/compat.h"

#include "codegen/llvm/flow.h"
#include "codegen/llvm/lanes.h"

#include <llvm/Config/llvm-config.h>

#if LLVM_VERSION_MAJOR >= 22
enum { ALIGNMENT_IS_AN_OPERAND = false };
#else
enum { ALIGNMENT_IS_AN_OPERAND = true };
#endif

/* Calls a masked access, whose arguments are given with an alignment after the address. */
static LLVMValueRef call_masked(og_unit *unit, const char *name, LLVMTypeRef data, int address,
                                LLVMValueRef *arguments)
{
    LLVMTypeRef types[] = {data, LLVMTypeOf(arguments[address])};
    int bytes = og_lane_bytes(data);
    if (ALIGNMENT_IS_AN_OPERAND) {
        arguments[address + 1] = og_i32(unit, bytes);
        return og_call_intrinsic(unit, name, types, 2, arguments, 4);
    }
    for (int i = address + 1; i < 3; i++)
        arguments[i] = arguments[i + 1];
    LLVMValueRef call = og_call_intrinsic(unit, name, types, 2, arguments, 3);
    LLVMSetInstrParamAlignment(call, address + 1, bytes);
    return call;
}

static bool is_scattered(LLVMValueRef address)
{
    return LLVMGetTypeKind(LLVMTypeOf(address)) == LLVMVectorTypeKind;
}

LLVMValueRef og_masked_load(og_unit *unit, LLVMTypeRef type, LLVMValueRef address,
                            LLVMValueRef mask)
{
    return call_masked(unit, is_scattered(address) ? "llvm.masked.gather" : "llvm.masked.load",
                       type, 0, (LLVMValueRef[]){address, NULL, mask, LLVMConstNull(type)});
}

void og_masked_store(og_unit *unit, LLVMValueRef address, LLVMValueRef value, LLVMValueRef mask)
{
    call_masked(unit, is_scattered(address) ? "llvm.masked.scatter" : "llvm.masked.store",
                LLVMTypeOf(value), 1, (LLVMValueRef[]){value, address, NULL, mask});
}

#if LLVM_VERSION_MAJOR >= 21
void og_block_barrier(og_unit *unit)
{
    LLVMValueRef barrier = og_i32(unit, 0);
    og_call_intrinsic(unit, "llvm.nvvm.barrier.cta.sync.aligned.all", NULL, 0, &barrier, 1);
}
#else
void og_block_barrier(og_unit *unit)
{
    og_call_intrinsic(unit, "llvm.nvvm.barrier0", NULL, 0, NULL, 0);
}
#endif
