/* Structured control flow and small arithmetic over a unit's builder. */
#ifndef OG_CODEGEN_LLVM_FLOW_H
#define OG_CODEGEN_LLVM_FLOW_H

#include "codegen/llvm/unit.h"

LLVMBasicBlockRef og_new_block(og_unit *unit, const char *name);

/* Stack space in the function's entry block. A variable ends up in registers. */
LLVMValueRef og_variable(og_unit *unit, LLVMTypeRef type);
LLVMValueRef og_variable_of(og_unit *unit, LLVMValueRef first_value);
LLVMValueRef og_stack_array(og_unit *unit, LLVMTypeRef element, int64_t count);
LLVMValueRef og_get(og_unit *unit, LLVMValueRef variable);
void og_set(og_unit *unit, LLVMValueRef variable, LLVMValueRef value);

typedef struct og_branch {
    LLVMBasicBlockRef otherwise, after;
} og_branch;

og_branch og_if(og_unit *unit, LLVMValueRef condition);
og_branch og_if_rarely(og_unit *unit, LLVMValueRef condition);
void og_else(og_unit *unit, og_branch *branch);
/* The arm may have ended in a jump or a return of its own. */
void og_end_if(og_unit *unit, og_branch *branch);

/* for (counter = begin; counter < end; counter += step) */
typedef struct og_for {
    LLVMValueRef counter, end, step;
    LLVMBasicBlockRef body, after;
} og_for;

og_for og_begin_for(og_unit *unit, LLVMValueRef begin, LLVMValueRef end, int64_t step);
void og_end_for(og_unit *unit, og_for *loop);

/* An integer of `type`, in every lane if that is a vector. */
LLVMValueRef og_integer(LLVMTypeRef type, int64_t value);
LLVMValueRef og_i32(og_unit *unit, int value);
LLVMValueRef og_i64(og_unit *unit, int64_t value);
LLVMValueRef og_real(LLVMTypeRef type, double value);

/* Signed, on scalars or vectors. */
LLVMValueRef og_add(og_unit *unit, LLVMValueRef a, LLVMValueRef b);
LLVMValueRef og_sub(og_unit *unit, LLVMValueRef a, LLVMValueRef b);
LLVMValueRef og_mul(og_unit *unit, LLVMValueRef a, LLVMValueRef b);
LLVMValueRef og_least(og_unit *unit, LLVMValueRef a, LLVMValueRef b);
LLVMValueRef og_compare(og_unit *unit, LLVMValueRef a, LLVMIntPredicate predicate, LLVMValueRef b);
LLVMValueRef og_choose(og_unit *unit, LLVMValueRef condition, LLVMValueRef a, LLVMValueRef b);
LLVMValueRef og_below(og_unit *unit, LLVMValueRef a, LLVMValueRef b);
LLVMValueRef og_is_zero(og_unit *unit, LLVMValueRef value);

/* Unsigned, on scalars or vectors. */
LLVMValueRef og_and(og_unit *unit, LLVMValueRef a, LLVMValueRef b);
LLVMValueRef og_shift_right(og_unit *unit, LLVMValueRef value, LLVMValueRef bits);
LLVMValueRef og_resize(og_unit *unit, LLVMValueRef value, LLVMTypeRef type);

/* &base[index], for elements of `type`. */
LLVMValueRef og_element(og_unit *unit, LLVMTypeRef type, LLVMValueRef base, LLVMValueRef index);
/* These promise no alignment beyond that of one lane. */
LLVMValueRef og_load(og_unit *unit, LLVMTypeRef type, LLVMValueRef address);
LLVMValueRef og_put(og_unit *unit, LLVMValueRef address, LLVMValueRef value);

#endif
