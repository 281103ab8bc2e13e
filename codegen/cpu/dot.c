#include "codegen/cpu/dot.h"

#include "codegen/values/emitter.h"

LLVMValueRef og_emit_dot(og_unit *unit, const og_microkernel *microkernel, LLVMValueRef sums,
                         LLVMValueRef left, LLVMValueRef right)
{
    switch (microkernel->dot) {
    case OG_DOT_FMA:
        return og_emit_op(unit, OG_FMA, microkernel->sum, (LLVMValueRef[]){left, right, sums});
    }
    return NULL;
}
