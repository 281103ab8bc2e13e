/* The transport that is NCCL. All that it does is queued on the call's stream. */
#ifndef OG_RUNTIME_NCCL_NCCL_H
#define OG_RUNTIME_NCCL_NCCL_H

#include "runtime/cuda/cuda.h"
#include "runtime/mpi/transport.h"
#include "runtime/nccl/declarations.h"

extern og_nccl_functions og_nccl;

typedef struct og_nccl_transport {
    og_transport transport;
    og_call *call;
    const og_exchange_code *code;
    void *link, *stream; /* the group's ncclComm_t */
    /* NCCL sends only plain runs of bytes, so any other region passes through here. */
    char *packing;
    int64_t packing_bytes;
    og_status status; /* why a function has returned false */
} og_nccl_transport;

/* Each packed region begins at a multiple of this, so two may need twice it to spare. */
enum { OG_PACKING_ALIGNMENT = 256 };

static inline int64_t og_packing_room(int64_t bytes)
{
    return (bytes + OG_PACKING_ALIGNMENT - 1) / OG_PACKING_ALIGNMENT * OG_PACKING_ALIGNMENT;
}

/* Gives the transport its functions. */
void og_use_nccl(og_transport *transport);

#endif
