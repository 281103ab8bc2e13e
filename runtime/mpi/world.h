/* The transport that is an MPI communicator, and the smaller ones that are split off it. */
#ifndef OG_RUNTIME_MPI_WORLD_H
#define OG_RUNTIME_MPI_WORLD_H

#include "runtime/core/lease.h"
#include "runtime/mpi/transport.h"

#include <mpi.h>

/* What a context keeps of a communicator from call to call. */
typedef struct og_peers {
    og_lease lease;
    int size, mark; /* a key, under which the communicator has `epoch` */
    uint64_t epoch; /* changes whenever the rest is forgotten */
    /* A hash of what the ranks have set up together. If theirs differ, they all start again. */
    uint64_t history;
    bool last_call_failed_on_all;
    struct og_split {
        uint64_t key;
        MPI_Comm communicator;
    } *splits;
    int split_count;
    char *staging;
    int64_t staging_bytes;
    /* Arguments of MPI_Alltoallw: the sending half of each array, then the receiving half. */
    int *counts, *displacements;
    MPI_Datatype *types;
} og_peers;

typedef struct og_world {
    og_transport transport;
    int rank, size;
    MPI_Comm all, members; /* of the transport's group */
    og_peers *peers;       /* NULL if there was no memory for them */
} og_world;

/* False if MPI is not running, or the communicator is not one. `kept` holds the peers. */
bool og_open_world(og_world *world, MPI_Comm communicator, og_lease **kept);
void og_forget_peers(og_world *world);

/* Whether joining would take neither memory nor messages. The ranks agree on that if they have the
 * same history. If not, each has to make room, which is local, before they all join. */
bool og_world_is_ready(const og_world *world, const og_group *group, int64_t staging_bytes);
bool og_world_make_room(og_world *world, int64_t staging_bytes);
bool og_world_join(og_world *world, const og_group *group);

/* Among all ranks: leaves each value at its greatest. */
bool og_world_maximum(const og_world *world, int64_t *values, int count);

/* Gives the transport its functions. */
void og_use_mpi(og_transport *transport);

#endif
