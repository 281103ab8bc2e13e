/* One call of a graph on many ranks.
 *
 * A rank that fails cannot just return, or the others would wait for it for ever. So the ranks
 * vote before each exchange and at the end of a run. One that has failed goes straight to its last
 * vote, which the others meet at their next, and all of them return its message. */
#include "runtime/core/context.h"
#include "runtime/mpi/world.h"

#include <stdio.h>
#include <string.h>

typedef struct state {
    og_world world;
    bool sizes_need_exchanges;
    bool settled; /* the ranks know that the call has failed */
} state;

static uint64_t mix(uint64_t hash, int64_t word)
{
    hash = (hash ^ (uint64_t)word) * 0x9e3779b97f4a7c15U;
    return hash ^ hash >> 29;
}

/* Ranks that differ in this would wait for different amounts of data. */
static int64_t fingerprint(const og_call *call, const og_whole *exchanged)
{
    const og_graph_descriptor *graph = &call->code->descriptor;
    uint64_t hash = mix(call->mode, exchanged ? exchanged->rank : -1);
    for (const char *c = graph->name; *c; c++)
        hash = mix(hash, *c);
    for (int i = 0; i < graph->size_count; i++)
        hash = mix(hash, call->sizes[i]);
    for (int axis = 0; exchanged && axis < exchanged->rank; axis++)
        hash = mix(hash, exchanged->extents[axis]);
    return (int64_t)(hash >> 1);
}

static og_status lose_contact(og_call *call)
{
    ((state *)call->exchange)->settled = true;
    return og_record_error(call->context, OG_ERROR_RANKS, "%s: an MPI call failed",
                           call->code->descriptor.name);
}

static og_status vote(og_call *call, og_status own, const og_whole *exchanged)
{
    state *self = call->exchange;
    og_transport *transport = &self->world.transport;
    int64_t print = fingerprint(call, exchanged);
    int64_t votes[] = {own == OG_OK ? 0 : transport->size - transport->rank, print, -print};
    if (!transport->maximum(transport, votes, 3))
        return lose_contact(call);
    self->settled = votes[0] != 0 || votes[1] != -votes[2];
    if (!self->settled)
        return OG_OK;
    if (votes[0] == 0)
        return og_record_error(
            call->context, OG_ERROR_RANKS,
            "%s: the ranks disagree; each must call the same function with the same sizes",
            call->code->descriptor.name);

    int first = transport->size - (int)votes[0];
    char message[OG_ERROR_BYTES] = "";
    if (first == transport->rank)
        (void)snprintf(message, sizeof message, "%s",
                       og_last_error(call->context->shared ? NULL : call->context));
    if (!transport->broadcast(transport, message, sizeof message, first))
        return lose_contact(call);
    return own != OG_OK ? own
                        : og_record_error(call->context, OG_ERROR_RANKS, "rank %d failed: %s",
                                          first, message);
}

/* A program that is linked with another MPI gives us that one's functions, which would abort on
 * seeing our handles. Open MPI's are pointers; MPICH and its kin share a set of integers. */
static bool has_our_mpi(void)
{
    enum { LONGEST_VERSION = 8192 }; /* MPICH's limit, which is the larger */
    static atomic_bool seen;
    if (atomic_load_explicit(&seen, memory_order_relaxed))
        return true;
    char version[LONGEST_VERSION] = "";
    int length;
    MPI_Get_library_version(version, &length);
    bool is_ours = !strstr(version, "Open MPI") == (sizeof(MPI_Comm) == sizeof(int));
    atomic_store_explicit(&seen, is_ours, memory_order_relaxed);
    return is_ours;
}

og_status og_mpi_around(og_call *call, og_status (*proceed)(og_call *call))
{
    og_context *context = call->context;
    const og_graph_descriptor *graph = &call->code->descriptor;
    if (!has_our_mpi())
        return og_record_error(context, OG_ERROR_RANKS,
                               "%s was built for %s, but the program is linked with another MPI",
                               graph->name, sizeof(MPI_Comm) == sizeof(int) ? "MPICH" : "Open MPI");
    MPI_Comm communicator = MPI_COMM_WORLD;
    if (context->communicator_bytes == sizeof(MPI_Comm))
        memcpy((void *)&communicator, context->communicator, sizeof(MPI_Comm));
    else if (context->communicator_bytes != 0)
        return og_record_error(context, OG_ERROR_RANKS,
                               "%s: the context's communicator is not an MPI_Comm of "
                               "the MPI that this library was built for",
                               graph->name);
    state self = {0};
    if (!og_open_world(&self.world, communicator, &context->exchange))
        return og_record_error(
            context, OG_ERROR_RANKS,
            "%s runs on MPI, so it needs a communicator, between MPI_Init and MPI_Finalize",
            graph->name);
    if (self.world.transport.size != graph->rank_count)
        return og_record_error(context, OG_ERROR_RANKS,
                               "%s is placed on %d ranks, but is run on %d", graph->name,
                               graph->rank_count, self.world.transport.size);

    call->exchange = &self;
    og_status status = proceed(call);
    if (!self.settled && (call->mode == OG_MODE_RUN || self.sizes_need_exchanges))
        status = vote(call, status, NULL);
    call->exchange = NULL;
    return status;
}

int64_t og_mpi_rank(og_call *call, int32_t sizes_need_exchanges)
{
    state *self = call->exchange;
    self->sizes_need_exchanges = sizes_need_exchanges;
    return self->world.transport.rank;
}

int32_t og_mpi_exchange(og_call *call, const og_mesh_layout *from, const og_mesh_layout *to,
                        int32_t mesh_axis, int32_t type, int32_t rank, const int64_t *extents,
                        const void *source, void *target)
{
    og_transport *transport = &((state *)call->exchange)->world.transport;
    bool sums = mesh_axis >= 0 && from->shares[mesh_axis] == OG_MESH_PARTIAL;
    og_collective collective = {
        transport, {type, rank, extents}, from, sums ? 1U << mesh_axis : 0, .to = to};
    og_status status = OG_OK;
    if (!transport->prepare(transport, og_staging_bytes(&collective)))
        status = og_record_error(call->context, OG_ERROR_MEMORY, "%s: no memory for an exchange",
                                 call->code->descriptor.name);
    status = vote(call, status, &collective.whole);
    if (status == OG_OK && !og_run_collective(&collective, source, target))
        status = lose_contact(call);
    return (int32_t)status;
}
