/* Data moves by MPI_Alltoallw, with a datatype for each region, so that nothing is packed and no
 * count or displacement has to fit in an int. */
#include "runtime/mpi/world.h"

#include <limits.h>
#include <stdlib.h>

/* The arguments of MPI_Alltoallw: the sending half of each array, then the receiving half. */
typedef struct buffers {
    og_lease lease;
    int size;
    int *counts, *displacements;
    MPI_Datatype *types;
    char *staging;
    int64_t staging_bytes;
} buffers;

static void free_buffers(og_lease *lease)
{
    buffers *self = (buffers *)lease;
    free(self->counts);
    free(self->displacements);
    free((void *)self->types);
    free(self->staging);
}

static buffers *new_buffers(int size)
{
    buffers *self = calloc(1, sizeof *self);
    if (!self)
        return NULL;
    self->size = size;
    self->counts = calloc(2 * (size_t)size, sizeof(int));
    self->displacements = calloc(2 * (size_t)size, sizeof(int));
    self->types = (MPI_Datatype *)calloc(2 * (size_t)size, sizeof(MPI_Datatype));
    if (self->counts && self->displacements && self->types) {
        og_lease_begin(&self->lease, free_buffers);
        return self;
    }
    free_buffers(&self->lease);
    free(self);
    return NULL;
}

static bool prepare(og_transport *transport, int64_t staging_bytes)
{
    og_lease **kept = ((og_world *)transport)->buffers;
    if (!og_lease_is_live(*kept) || ((buffers *)*kept)->size != transport->size) {
        og_lease_drop(*kept);
        *kept = (og_lease *)new_buffers(transport->size);
    }
    buffers *self = (buffers *)*kept;
    if (self && self->staging_bytes < staging_bytes) {
        free(self->staging);
        self->staging = malloc((size_t)staging_bytes);
        self->staging_bytes = self->staging ? staging_bytes : 0;
    }
    transport->staging = self ? self->staging : NULL;
    return self && self->staging_bytes >= staging_bytes;
}

/* Replaces a type with `count` of it, `stride` bytes apart. */
static bool repeat(MPI_Datatype *type, int64_t count, int64_t stride)
{
    enum { BLOCK = 1 << 30 };
    MPI_Datatype inner = *type, block = MPI_DATATYPE_NULL, parts[2] = {block, block};
    bool ok;
    if (count <= BLOCK && inner == MPI_BYTE) {
        ok = MPI_Type_contiguous((int)count, inner, type) == MPI_SUCCESS;
    } else if (count <= BLOCK) {
        ok = MPI_Type_create_hvector((int)count, 1, stride, inner, type) == MPI_SUCCESS;
    } else {
        MPI_Aint places[] = {0, count / BLOCK * BLOCK * stride};
        ok = MPI_Type_create_hvector(BLOCK, 1, stride, inner, &block) == MPI_SUCCESS &&
             MPI_Type_create_hvector((int)(count / BLOCK), 1, BLOCK * stride, block, &parts[0]) ==
                 MPI_SUCCESS &&
             MPI_Type_create_hvector((int)(count % BLOCK), 1, stride, inner, &parts[1]) ==
                 MPI_SUCCESS &&
             MPI_Type_create_struct(2, (int[]){1, 1}, places, parts, type) == MPI_SUCCESS;
    }
    MPI_Datatype spent[] = {inner, block, parts[0], parts[1]};
    for (int i = 0; i < 4; i++)
        if (spent[i] != MPI_BYTE && spent[i] != MPI_DATATYPE_NULL)
            MPI_Type_free(&spent[i]);
    *type = ok ? *type : MPI_BYTE;
    return ok;
}

static bool describe(buffers *self, int slot, const og_region *region)
{
    MPI_Datatype *type = &self->types[slot];
    bool plain = region->run == 0 || (region->rank == 0 && region->offset + region->run <= INT_MAX);
    *type = MPI_BYTE;
    self->counts[slot] = plain ? (int)region->run : 1;
    self->displacements[slot] = plain && region->run != 0 ? (int)region->offset : 0;
    if (plain)
        return true;
    bool ok = repeat(type, region->run, 1);
    for (int axis = 0; ok && axis < region->rank; axis++)
        ok = repeat(type, region->counts[axis], region->strides[axis]);
    if (!ok)
        return false;
    MPI_Datatype unplaced = *type;
    MPI_Aint offset = region->offset;
    ok = MPI_Type_create_hindexed(1, (int[]){1}, &offset, unplaced, type) == MPI_SUCCESS;
    MPI_Type_free(&unplaced);
    *type = ok ? *type : MPI_BYTE;
    return ok && MPI_Type_commit(type) == MPI_SUCCESS;
}

static bool move(og_transport *transport, og_route_fn *route, const void *plan, const void *source,
                 void *target)
{
    og_world *world = (og_world *)transport;
    buffers *self = (buffers *)*world->buffers;
    int size = transport->size;
    bool ok = true;
    for (int peer = 0; peer < size; peer++) {
        og_region sent = {0}, received = {0};
        if (peer != transport->rank)
            route(plan, peer, &sent, &received);
        ok &= describe(self, peer, &sent);
        ok &= describe(self, size + peer, &received);
    }
    /* An empty piece may be NULL or have its neighbour's address, which MPI takes for errors. */
    char nothing[2] = {0};
    bool sends = false, receives = false;
    for (int peer = 0; peer < size; peer++) {
        sends |= self->counts[peer] != 0;
        receives |= self->counts[size + peer] != 0;
    }
    ok = ok && MPI_Alltoallw(sends ? source : &nothing[0], self->counts, self->displacements,
                             self->types, receives ? target : &nothing[1], self->counts + size,
                             self->displacements + size, self->types + size,
                             world->communicator) == MPI_SUCCESS;
    for (int slot = 0; slot < 2 * size; slot++)
        if (self->types[slot] != MPI_BYTE)
            MPI_Type_free(&self->types[slot]);
    return ok;
}

static bool maximum(og_transport *transport, int64_t *values, int count)
{
    return MPI_Allreduce(MPI_IN_PLACE, values, count, MPI_INT64_T, MPI_MAX,
                         ((og_world *)transport)->communicator) == MPI_SUCCESS;
}

static bool broadcast(og_transport *transport, void *bytes, int count, int root)
{
    return MPI_Bcast(bytes, count, MPI_BYTE, root, ((og_world *)transport)->communicator) ==
           MPI_SUCCESS;
}

bool og_open_world(og_world *world, MPI_Comm communicator, og_lease **kept)
{
    int started = 0, finished = 0;
    *world = (og_world){{0, 0, prepare, move, maximum, broadcast, NULL}, communicator, kept};
    MPI_Initialized(&started);
    MPI_Finalized(&finished);
    return started && !finished && communicator != MPI_COMM_NULL &&
           MPI_Comm_rank(communicator, &world->transport.rank) == MPI_SUCCESS &&
           MPI_Comm_size(communicator, &world->transport.size) == MPI_SUCCESS;
}
