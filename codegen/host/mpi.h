/* What the host does for a graph that runs on many ranks. */
#ifndef OG_CODEGEN_HOST_MPI_H
#define OG_CODEGEN_HOST_MPI_H

#include "codegen/host/host.h"

/* The value of the graph's `rank` symbol, an i64. Emit it before anything can fail. */
LLVMValueRef og_emit_rank(og_host *host);

/* The numbers of the GPU kernels that the runtime uses for one dtype. */
typedef struct og_exchange_kernels {
    int copy, sum;
} og_exchange_kernels;

/* Does an OG_COLLECTIVE: in the host's memory if `kernels` is NULL. */
void og_emit_collective(og_host *host, const og_step *step, const og_exchange_kernels *kernels);

/* In a graph with ranks, has them vote before their next exchange: see og_mpi_before_risk. */
void og_announce_risk(og_host *host, bool reads_data);

#endif
