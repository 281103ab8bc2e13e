/* The few things that collectives need of a network. MPI has them for the host's memory, and NCCL
 * for a GPU's. */
#ifndef OG_RUNTIME_MPI_TRANSPORT_H
#define OG_RUNTIME_MPI_TRANSPORT_H

#include "runtime/mpi/pieces.h"

/* The ranks of a placement that differ only along one mesh axis; or else all the ranks. */
typedef struct og_group {
    uint64_t key; /* the same on every rank: it names the mesh and the axis. 0 for all the ranks */
    int colour;   /* which of those groups it is */
    int size;
    int own; /* this rank's number among the members, or -1 */
} og_group;

/* What this rank sends to one member, and where it puts what the member sends. */
typedef void og_route_fn(const void *plan, int member, og_region *sent, og_region *received);

/* `extent` rows, each of `row` elements, that the members split as they would an axis. */
typedef struct og_shares {
    int32_t type;
    int64_t extent, row;
} og_shares;

typedef struct og_transport og_transport;

/* Each of these is among the members of `group`, and returns whether it worked. */
struct og_transport {
    bool (*move)(og_transport *self, og_route_fn *route, const void *plan, const void *source,
                 void *target);
    /* These three are the network's own, and combine in any order. The first and the second are
     * given only 32-bit and 64-bit elements; the second and the third, only shares that it `takes`.
     */
    bool (*all_reduce)(og_transport *self, int32_t type, bool takes_maximum, int64_t count,
                       const void *source, void *target);
    bool (*reduce_scatter)(og_transport *self, og_shares shares, const void *source, void *target);
    bool (*all_gather)(og_transport *self, og_shares shares, const void *source, void *target);
    bool (*takes)(const og_transport *self, og_shares shares);
    /* Local: as og_sum_addends. */
    bool (*sum)(og_transport *self, int32_t type, const void *arrays, int addends, int64_t count,
                void *total);
    og_group group;
    char *staging; /* og_staging_bytes of it */
};

/* total[i] = the sum of `addends` arrays of `count` that lie one after another. It may be the first
 * of them. f16 and bf16 are summed in f32, and rounded once. */
void og_sum_addends(int32_t type, const void *arrays, int addends, int64_t count, void *total);

#endif
