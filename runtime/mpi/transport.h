/* The few things that collectives need of a network. MPI implements them on the host's memory;
 * another library could on a device's. */
#ifndef OG_RUNTIME_MPI_TRANSPORT_H
#define OG_RUNTIME_MPI_TRANSPORT_H

#include "runtime/mpi/abi.h"

/* Bytes in a buffer: `run` together, repeated along each axis. A `run` of 0 is nothing. */
typedef struct og_region {
    int64_t offset, run;
    int rank;
    int64_t counts[OG_BOX_AXES], strides[OG_BOX_AXES]; /* innermost first */
} og_region;

/* What this rank sends to one peer, and where it puts what the peer sends. */
typedef void og_route_fn(const void *plan, int peer, og_region *sent, og_region *received);

typedef struct og_transport og_transport;

struct og_transport {
    int rank, size;
    /* Makes `staging` at least this long, and readies everything else that `move` needs. Local. */
    bool (*prepare)(og_transport *self, int64_t staging_bytes);
    /* Among all ranks. Each rank's route to itself is the caller's to copy. */
    bool (*move)(og_transport *self, og_route_fn *route, const void *plan, const void *source,
                 void *target);
    /* Among all ranks: leaves each value at its greatest. */
    bool (*maximum)(og_transport *self, int64_t *values, int count);
    bool (*broadcast)(og_transport *self, void *bytes, int count, int root);
    char *staging;
};

/* Collectives, on any transport. */

typedef struct og_collective {
    og_transport *transport;
    og_whole whole;
    const og_mesh_layout *from;
    uint32_t summed; /* the mesh axes of `from` whose addends are added up, one bit each */
    /* What each rank is to end with: its piece in `to`; or, if that is NULL, `box` on rank 0. */
    const og_mesh_layout *to;
    const og_box *box;
} og_collective;

/* What the transport must be prepared with. */
int64_t og_staging_bytes(const og_collective *collective);
bool og_run_collective(const og_collective *collective, const void *source, void *target);

og_box og_piece_box(const og_mesh_layout *layout, const og_whole *whole, int rank, bool *is_first);

int og_element_bytes(int32_t type);
/* total[i] = the sum of `addends` arrays of `count` that lie one after another. It may be the first
 * of them. f16 and bf16 are summed in f32, and rounded once. */
void og_sum_addends(int32_t type, const void *arrays, int addends, int64_t count, void *total);

#endif
