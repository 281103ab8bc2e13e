/* The transport that is an MPI communicator. */
#ifndef OG_RUNTIME_MPI_WORLD_H
#define OG_RUNTIME_MPI_WORLD_H

#include "runtime/core/lease.h"
#include "runtime/mpi/transport.h"

#include <mpi.h>

typedef struct og_world {
    og_transport transport;
    MPI_Comm communicator;
    og_lease **buffers; /* where memory is kept from one call to the next */
} og_world;

/* False if MPI is not running, or the communicator is not one. */
bool og_open_world(og_world *world, MPI_Comm communicator, og_lease **buffers);

#endif
