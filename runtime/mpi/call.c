/* One call of a graph on many ranks.
 *
 * A rank that fails cannot just return, or the others would wait for it for ever. So the ranks vote
 * before an exchange, and at the end of a run, if anything could have failed since they last did.
 * One that has failed goes straight to a vote, which the others meet at their next, and all of them
 * return its message. Most calls take one vote. */
#include "runtime/mpi/call.h"

#include <stdio.h>
#include <string.h>

og_status og_lose_contact(og_ranks_call *ranks)
{
    ranks->has_failed = true;
    return og_record_error(ranks->context, OG_ERROR_RANKS, "%s: an MPI call failed", ranks->name);
}

/* The lowest rank speaks for all, but not if it has failed only because another did. */
static int64_t claim_to_speak(const og_world *world, og_status own)
{
    return own == OG_OK ? 0 : world->size - world->rank + (own == OG_ERROR_RANKS ? 0 : world->size);
}

static og_status share_failure(og_ranks_call *ranks, og_status own, int64_t claim)
{
    const og_world *world = &ranks->world;
    int speaker = (int)((2 * (int64_t)world->size - claim) % world->size);
    char message[OG_ERROR_BYTES] = "";
    if (speaker == world->rank)
        (void)snprintf(message, sizeof message, "%s",
                       og_last_error(ranks->context->shared ? NULL : ranks->context));
    if (MPI_Bcast(message, sizeof message, MPI_BYTE, speaker, world->all) != MPI_SUCCESS)
        return og_lose_contact(ranks);
    if (speaker == world->rank || (own != OG_OK && own != OG_ERROR_RANKS))
        return own;
    return og_record_error(ranks->context, OG_ERROR_RANKS, "rank %d failed: %s", speaker, message);
}

og_status og_vote(og_ranks_call *ranks, og_status own, const og_whole *exchanged)
{
    og_world *world = &ranks->world;
    void (*abandon)(void *device) = ranks->abandon;
    if (own != OG_OK && abandon) /* or the others might never get here */
        abandon(ranks->device);
    /* Ranks that differ in this would wait for different amounts of data. */
    uint64_t hash = og_mix(ranks->fingerprint, exchanged ? exchanged->rank : -1);
    for (int axis = 0; exchanged && axis < exchanged->rank; axis++)
        hash = og_mix(hash, exchanged->extents[axis]);
    int64_t print = (int64_t)(hash >> 1);
    int64_t history =
        world->peers ? (int64_t)((world->peers->history ^ ranks->device_history) >> 1) : 0;
    int64_t votes[] = {claim_to_speak(world, own), print, -print, history, -history};
    if (!og_world_maximum(world, votes, sizeof votes / sizeof *votes))
        return og_lose_contact(ranks);
    ranks->has_failed = votes[0] != 0 || votes[1] != -votes[2];
    ranks->at_risk = ranks->reads_data;
    ranks->abandon = NULL;
    if (ranks->has_failed && abandon)
        abandon(ranks->device);
    if (votes[3] != -votes[4] && world->peers)
        og_forget_peers(world);
    if (votes[0] != 0)
        return share_failure(ranks, own, votes[0]);
    return ranks->has_failed
               ? og_record_error(
                     ranks->context, OG_ERROR_RANKS,
                     "%s: the ranks disagree; each must call the same function with the same sizes",
                     ranks->name)
               : OG_OK;
}

og_status og_settle(og_ranks_call *ranks, const og_whole *exchanged)
{
    return ranks->at_risk ? og_vote(ranks, OG_OK, exchanged) : OG_OK;
}

static og_status out_of_memory(const og_ranks_call *ranks)
{
    return og_record_error(ranks->context, OG_ERROR_MEMORY, "%s: no memory for an exchange",
                           ranks->name);
}

og_status og_join_group(og_ranks_call *ranks, const og_group *group, int64_t staging_bytes)
{
    og_world *world = &ranks->world;
    og_status status = OG_OK;
    if (!og_world_is_ready(world, group, staging_bytes))
        status = og_vote(
            ranks, og_world_make_room(world, staging_bytes) ? OG_OK : out_of_memory(ranks), NULL);
    return status != OG_OK || og_world_join(world, group) ? status : og_lose_contact(ranks);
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

static og_status begin(og_ranks_call *ranks, og_context *context, const char *name)
{
    *ranks = (og_ranks_call){.context = context, .name = name, .at_risk = true};
    if (!has_our_mpi())
        return og_record_error(context, OG_ERROR_RANKS,
                               "%s was built for %s, but the program is linked with another MPI",
                               name, sizeof(MPI_Comm) == sizeof(int) ? "MPICH" : "Open MPI");
    MPI_Comm communicator = MPI_COMM_WORLD;
    if (context->communicator_bytes == sizeof(MPI_Comm))
        memcpy((void *)&communicator, context->communicator, sizeof(MPI_Comm));
    else if (context->communicator_bytes != 0)
        return og_record_error(context, OG_ERROR_RANKS,
                               "%s: the context's communicator is not an MPI_Comm of "
                               "the MPI that this library was built for",
                               name);
    if (og_open_world(&ranks->world, communicator, &context->scratch.peers))
        return OG_OK;
    return og_record_error(
        context, OG_ERROR_RANKS,
        "%s runs on MPI, so it needs a communicator, between MPI_Init and MPI_Finalize", name);
}

static uint64_t fingerprint(const og_call *call)
{
    const og_graph_descriptor *graph = &call->code->descriptor;
    uint64_t hash = og_mix(0, call->mode);
    for (const char *c = graph->name; *c; c++)
        hash = og_mix(hash, *c);
    for (int i = 0; i < graph->size_count; i++)
        hash = og_mix(hash, call->sizes[i]);
    return hash;
}

og_status og_mpi_around(og_call *call, og_status (*proceed)(og_call *call))
{
    const og_graph_descriptor *graph = &call->code->descriptor;
    og_ranks_call ranks;
    og_status status = begin(&ranks, call->context, graph->name);
    if (status != OG_OK)
        return status;
    og_peers *peers = ranks.world.peers;
    if (ranks.world.size != graph->rank_count) {
        ranks.has_failed = true;
        status = og_record_error(call->context, OG_ERROR_RANKS,
                                 "%s is placed on %d ranks, but is run on %d", graph->name,
                                 graph->rank_count, ranks.world.size);
    } else {
        ranks.fingerprint = fingerprint(call);
        call->exchange = &ranks;
        status = peers ? proceed(call) : out_of_memory(&ranks);
        call->exchange = NULL;
    }
    if (!ranks.has_failed && (call->mode == OG_MODE_RUN || ranks.sizes_need_exchanges) &&
        (status != OG_OK || ranks.at_risk || ranks.abandon))
        status = og_vote(&ranks, status, NULL);
    if (peers)
        peers->last_call_failed_on_all = ranks.has_failed;
    return status;
}

void og_mpi_withdraw(og_context *ctx, const char *reason)
{
    og_ranks_call ranks;
    if (begin(&ranks, og_context_or_default(ctx), "a graph") != OG_OK ||
        (!reason && ranks.world.peers && ranks.world.peers->last_call_failed_on_all))
        return;
    if (reason)
        og_record_error(ranks.context, OG_ERROR_ARGUMENT, "%s", reason);
    og_vote(&ranks, OG_ERROR_ARGUMENT, NULL);
}

int64_t og_mpi_rank(og_call *call, int32_t sizes_need_exchanges)
{
    og_ranks_call *ranks = call->exchange;
    ranks->sizes_need_exchanges = sizes_need_exchanges;
    return ranks->world.rank;
}

/* Reading a GPU's data waits for its queue, which would never end if a rank had left. */
int32_t og_mpi_before_risk(og_call *call, int32_t reads_data)
{
    og_ranks_call *ranks = call->exchange;
    og_status status = reads_data && ranks->abandon ? og_vote(ranks, OG_OK, NULL) : OG_OK;
    ranks->at_risk = true;
    ranks->reads_data |= reads_data != 0;
    return (int32_t)status;
}

og_collective og_describe_collective(const og_ranks_call *ranks, const og_exchange_code *code,
                                     const int64_t *extents, const og_halo *halo)
{
    int axis = code->mesh_axis;
    bool combines = axis >= 0 && code->from->shares[axis] == OG_MESH_PARTIAL;
    return (og_collective){ranks->world.rank,
                           ranks->world.size,
                           {code->type, code->rank, extents},
                           code->from,
                           axis,
                           combines ? 1U << axis : 0,
                           code->takes_maximum != 0,
                           halo,
                           .to = code->to};
}

int32_t og_mpi_collective(og_call *call, const og_exchange_code *code, const int64_t *extents,
                          const og_halo *halo, const void *source, void *target)
{
    og_ranks_call *ranks = call->exchange;
    og_collective collective = og_describe_collective(ranks, code, extents, halo);
    og_group group = og_group_of(&collective);
    og_status status = og_settle(ranks, &collective.whole);
    if (status == OG_OK)
        status = og_join_group(ranks, &group, og_staging_bytes(&collective));
    if (status == OG_OK && !og_run_collective(&collective, &ranks->world.transport, source, target))
        status = og_lose_contact(ranks);
    return (int32_t)status;
}

int32_t og_mpi_exchange(og_call *call, const og_mesh_layout *from, const og_mesh_layout *to,
                        int32_t mesh_axis, int32_t type, int32_t rank, const int64_t *extents,
                        const void *source, void *target)
{
    og_mpi_before_risk(call, true);
    return og_mpi_collective(call, &(og_exchange_code){from, to, mesh_axis, type, .rank = rank},
                             extents, NULL, source, target);
}
