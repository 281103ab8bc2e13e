/* What the host does for a graph that runs on many ranks. */
#ifndef OG_CODEGEN_HOST_MPI_H
#define OG_CODEGEN_HOST_MPI_H

#include "codegen/host/host.h"

/* The value of the graph's `rank` symbol, an i64. Emit it before anything can fail. */
LLVMValueRef og_emit_rank(og_host *host);

/* An OG_STEP_CALL of an OG_COLLECTIVE, between two addresses in the host's memory. */
void og_emit_collective(og_host *host, const og_step *step, LLVMValueRef from, LLVMValueRef to);

#endif
