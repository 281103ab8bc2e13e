/* A transport's functions, by MPI. Data moves by MPI_Alltoallw with a datatype for each region, so
 * that nothing is packed and no count or displacement has to fit in an int. */
#include "runtime/mpi/world.h"

#include <limits.h>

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

static bool describe(og_peers *self, int slot, const og_region *region)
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
    og_peers *self = world->peers;
    int size = transport->group.size;
    bool ok = true;
    for (int peer = 0; peer < size; peer++) {
        og_region sent, received;
        route(plan, peer, &sent, &received);
        if (peer == transport->group.own) {
            og_copy_region(target, &received, source, &sent);
            sent = received = (og_region){0};
        }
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
                             world->members) == MPI_SUCCESS;
    for (int slot = 0; slot < 2 * size; slot++)
        if (self->types[slot] != MPI_BYTE)
            MPI_Type_free(&self->types[slot]);
    return ok;
}

/* Integers wrap, so they are summed as unsigned. */
static MPI_Datatype datatype_of(int32_t type, bool is_signed)
{
    if (type >= OG_TYPE_F32)
        return type == OG_TYPE_F32 ? MPI_FLOAT : MPI_DOUBLE;
    if (og_element_bytes(type) == sizeof(int32_t))
        return is_signed ? MPI_INT32_T : MPI_UINT32_T;
    return is_signed ? MPI_INT64_T : MPI_UINT64_T;
}

static bool all_reduce(og_transport *transport, int32_t type, bool takes_maximum, int64_t count,
                       const void *source, void *target)
{
    enum { MOST_AT_ONCE = 1 << 27 };
    bool ok = true;
    for (int64_t done = 0; ok && done < count; done += MOST_AT_ONCE) {
        int64_t offset = done * og_element_bytes(type);
        ok = MPI_Allreduce((const char *)source + offset, (char *)target + offset,
                           count - done < MOST_AT_ONCE ? (int)(count - done) : MOST_AT_ONCE,
                           datatype_of(type, takes_maximum), takes_maximum ? MPI_MAX : MPI_SUM,
                           ((og_world *)transport)->members) == MPI_SUCCESS;
    }
    return ok;
}

/* With a row for each member, no buffer is empty, which MPI might take for an error. */
static bool takes(const og_transport *transport, og_shares shares)
{
    return shares.extent >= transport->group.size &&
           shares.extent * shares.row * og_element_bytes(shares.type) <= INT_MAX;
}

/* Fills in each member's count and displacement, with `unit` for each element. */
static og_peers *count_shares(const og_world *world, og_shares shares, int unit)
{
    for (int member = 0; member < world->transport.group.size; member++) {
        int64_t offset = 0, extent = shares.extent;
        og_split(&offset, &extent, world->transport.group.size, member);
        world->peers->counts[member] = (int)(extent * shares.row * unit);
        world->peers->displacements[member] = (int)(offset * shares.row * unit);
    }
    return world->peers;
}

static bool reduce_scatter(og_transport *transport, og_shares shares, const void *source,
                           void *target)
{
    og_world *world = (og_world *)transport;
    return MPI_Reduce_scatter(source, target, count_shares(world, shares, 1)->counts,
                              datatype_of(shares.type, false), MPI_SUM,
                              world->members) == MPI_SUCCESS;
}

static bool all_gather(og_transport *transport, og_shares shares, const void *source, void *target)
{
    og_world *world = (og_world *)transport;
    const og_peers *peers = count_shares(world, shares, og_element_bytes(shares.type));
    int own = peers->counts[transport->group.own];
    int result = shares.extent % transport->group.size == 0
                     ? MPI_Allgather(source, own, MPI_BYTE, target, own, MPI_BYTE, world->members)
                     : MPI_Allgatherv(source, own, MPI_BYTE, target, peers->counts,
                                      peers->displacements, MPI_BYTE, world->members);
    return result == MPI_SUCCESS;
}

static bool sum(og_transport *transport, int32_t type, const void *arrays, int addends,
                int64_t count, void *total)
{
    (void)transport;
    og_sum_addends(type, arrays, addends, count, total);
    return true;
}

void og_use_mpi(og_transport *transport)
{
    *transport = (og_transport){move, all_reduce, reduce_scatter, all_gather, takes, .sum = sum};
}
