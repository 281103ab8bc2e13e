/* Collectives, on any transport. */
#ifndef OG_RUNTIME_MPI_COLLECTIVES_H
#define OG_RUNTIME_MPI_COLLECTIVES_H

#include "runtime/mpi/transport.h"

typedef struct og_collective {
    int rank, rank_count;
    og_whole whole;
    const og_mesh_layout *from;
    int mesh_axis;      /* along which the data moves, or -1 if it may go anywhere */
    uint32_t summed;    /* the mesh axes of `from` whose addends are combined, one bit each */
    bool takes_maximum; /* of those, which are i32 or i64, and not their sum */
    /* What each rank is to end with: its part of `halo`; or if that is NULL, its piece in `to`; or
     * if that is too, `box` on rank 0. */
    const og_halo *halo;
    const og_mesh_layout *to;
    const og_box *box;
} og_collective;

og_group og_group_of(const og_collective *collective);

/* These two are the same on every rank: what the transport's `staging` must have, and the most
 * that a rank sends to one member and receives from another. */
int64_t og_staging_bytes(const og_collective *collective);
int64_t og_packing_bytes(const og_collective *collective);

/* The transport has joined the collective's group. */
bool og_run_collective(const og_collective *collective, og_transport *transport, const void *source,
                       void *target);

static inline uint64_t og_mix(uint64_t hash, int64_t word)
{
    hash = (hash ^ (uint64_t)word) * 0x9e3779b97f4a7c15U + 1;
    return hash ^ hash >> 29;
}

#endif
