/* The ranks' side of one call: og_call.exchange points to one of these. */
#ifndef OG_RUNTIME_MPI_CALL_H
#define OG_RUNTIME_MPI_CALL_H

#include "runtime/core/context.h"
#include "runtime/mpi/collectives.h"
#include "runtime/mpi/world.h"

typedef struct og_ranks_call {
    og_world world;
    og_context *context;
    const char *name;
    uint64_t fingerprint; /* of the function and its sizes */
    bool sizes_need_exchanges;
    bool at_risk;    /* a rank may have failed since the last vote */
    bool reads_data; /* so every exchange has one */
    bool has_failed; /* and the ranks know */

    /* For a device's transport: */
    uint64_t device_history;
    /* Unless NULL, work has been queued since the last vote. This stops it waiting for others. */
    void (*abandon)(void *device);
    void *device;
} og_ranks_call;

og_collective og_describe_collective(const og_ranks_call *ranks, const og_exchange_code *code,
                                     const int64_t *extents, const og_halo *halo);

/* Among all ranks: gives OG_OK if each has that for its `own`, and they agree on what they are
 * doing. `exchanged` may be NULL. */
og_status og_vote(og_ranks_call *ranks, og_status own, const og_whole *exchanged);
/* Votes if there is a risk. */
og_status og_settle(og_ranks_call *ranks, const og_whole *exchanged);
/* Has the world join a group, with a vote if that takes any memory. */
og_status og_join_group(og_ranks_call *ranks, const og_group *group, int64_t staging_bytes);
og_status og_lose_contact(og_ranks_call *ranks);

#endif
