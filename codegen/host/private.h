/* What the steps (host.c) and the queries (queries.c) share. */
#ifndef OG_CODEGEN_HOST_PRIVATE_H
#define OG_CODEGEN_HOST_PRIVATE_H

#include "codegen/host/host.h"
#include "runtime/abi.h"

static inline LLVMValueRef og_word_at(og_unit *unit, LLVMTypeRef type, LLVMValueRef array,
                                      int position)
{
    return og_element(unit, type, array, og_i64(unit, position));
}

/* As og_host_size, for a size that nothing has bounded yet. */
LLVMValueRef og_checked_size(og_host *host, const og_expr *size, og_span span);
/* The greater of `bytes` and the most that has been reserved so far. */
LLVMValueRef og_at_least_peak(og_host *host, LLVMValueRef bytes);

/* If the call is in `mode`, writes the answer to `result` and returns from the body. */
void og_answer_query(og_host *host, og_mode mode, LLVMValueRef result);
/* The same for a query about the inputs' pieces alone, so that a caller can check those before any
 * of their data is read. */
void og_answer_for_inputs(og_host *host, LLVMValueRef result);
/* Has the runtime compare the outputs' sizes with those that the caller made room for. */
void og_check_outputs(og_host *host);

#endif
