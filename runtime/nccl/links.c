/* A collective in a GPU's memory. MPI starts NCCL, takes the votes, and does the moving by way of
 * the host if any rank lacks NCCL or shares its GPU. */
#include "runtime/mpi/call.h"
#include "runtime/nccl/nccl.h"

#include <stdlib.h>
#include <string.h>

og_nccl_functions og_nccl;

typedef enum verdict { UNTRIED, USABLE, UNUSABLE } verdict;

/* All of this is the same on every rank whose `history` is, but for the handles. */
typedef struct links {
    og_cuda_links base;
    og_gpu gpu;
    void *finished;          /* the event that follows their calls */
    uint64_t epoch, history; /* the first is that of the peers that they were made with */
    verdict verdict;
    int64_t staging_bytes;
    struct link {
        uint64_t key;
        void *handle; /* NULL outside the group */
    } *items;
    int count;
} links;

int og_local_rank(void)
{
    static const char *const names[] = {"OMPI_COMM_WORLD_LOCAL_RANK", "MPI_LOCALRANKID",
                                        "SLURM_LOCALID"};
    for (size_t i = 0; i < sizeof names / sizeof *names; i++) {
        const char *text = getenv(names[i]);
        if (text)
            return (int)(strtoul(text, NULL, 10) % INT32_MAX);
    }
    return 0;
}

/* Unlike ncclCommDestroy, this waits for no other rank. */
static void abandon(void *what)
{
    links *self = what;
    for (int i = 0; i < self->count; i++)
        if (self->items[i].handle)
            og_nccl.ncclCommAbort(self->items[i].handle);
    self->count = 0;
    self->verdict = UNTRIED;
    self->history = 0;
    self->staging_bytes = 0;
}

static void finish(void *what)
{
    links *self = what;
    if (self->count)
        og_cuda.cuEventSynchronize(self->finished);
    abandon(self);
}

static void end_links(og_lease *lease)
{
    links *self = (links *)lease;
    og_cuda_visit(self->gpu, finish, self);
    free(self->items);
}

static og_status check_links(og_cuda_links *base, og_context *context)
{
    links *self = (links *)base;
    int result = 0;
    for (int i = 0; i < self->count && result == 0; i++)
        if (self->items[i].handle)
            og_nccl.ncclCommGetAsyncError(self->items[i].handle, &result);
    if (result == 0)
        return OG_OK;
    abandon(self);
    return og_record_error(context, OG_ERROR_RANKS, "NCCL has lost a rank, with status %d", result);
}

static links *find_links(og_cuda_resources *resources)
{
    if (og_lease_is_live((og_lease *)resources->links))
        return (links *)resources->links;
    og_lease_drop((og_lease *)resources->links);
    links *self = calloc(1, sizeof *self);
    if (self) {
        *self = (links){.base.check = check_links,
                        .gpu = resources->gpu,
                        .finished = resources->handles->finished};
        og_lease_begin(&self->base.lease, end_links);
    }
    resources->links = (og_cuda_links *)self;
    return self;
}

/* One collective, as it is being set up. */
typedef struct exchange {
    og_ranks_call *ranks;
    og_cuda_call *use;
    links *links;
    og_group group;
} exchange;

static void record(exchange *e, int64_t event)
{
    e->ranks->device_history = e->links->history = og_mix(e->links->history, event);
}

static bool has_nccl;

static void load_nccl(void)
{
    has_nccl = og_load_nvidia_library((const char *const[]){"libnccl.so.2"}, 1,
                                      OG_NCCL(OG_FUNCTION_NAME), &og_nccl);
}

static bool is_loaded(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load_nccl);
    return has_nccl;
}

/* NCCL refuses two ranks on one GPU, and may leave the others waiting when it does. */
static bool shares_gpu(const exchange *e)
{
    const og_world *world = &e->ranks->world;
    char names[MPI_MAX_PROCESSOR_NAME + 32] = "";
    int length = 0;
    MPI_Get_processor_name(names, &length);
    og_cuda.cuDeviceGetPCIBusId(names + length, 32, e->links->gpu.device);
    uint64_t hash = 0;
    for (const char *c = names; *c; c++)
        hash = og_mix(hash, *c);
    int own[2], *all = world->peers->counts, users = 0;
    memcpy(own, &hash, sizeof own);
    if (MPI_Allgather(own, 2, MPI_INT, all, 2, MPI_INT, world->all) != MPI_SUCCESS)
        return true;
    for (ptrdiff_t rank = 0; rank < world->size; rank++)
        users += memcmp(&all[2 * rank], own, sizeof own) == 0;
    return users > 1;
}

static og_status agree_on_verdict(exchange *e, bool objects)
{
    int64_t objections = objects;
    if (!og_world_maximum(&e->ranks->world, &objections, 1))
        return og_lose_contact(e->ranks);
    e->links->verdict = objections ? UNUSABLE : USABLE;
    record(e, e->links->verdict);
    return OG_OK;
}

static const struct link *find_link(const exchange *e)
{
    for (int i = 0; i < e->links->count; i++)
        if (e->links->items[i].key == e->group.key)
            return &e->links->items[i];
    return NULL;
}

static og_status add_link(exchange *e)
{
    struct link *link = &e->links->items[e->links->count++];
    *link = (struct link){e->group.key, NULL};
    record(e, (int64_t)link->key);
    struct {
        og_nccl_id id;
        int result;
    } invitation = {0};
    if (e->group.own == 0)
        invitation.result = og_nccl.ncclGetUniqueId(&invitation.id);
    bool failed =
        e->group.own >= 0 &&
        (MPI_Bcast(&invitation, sizeof invitation, MPI_BYTE, 0, e->ranks->world.members) !=
             MPI_SUCCESS ||
         invitation.result != 0 ||
         og_nccl.ncclCommInitRank(&link->handle, e->group.size, invitation.id, e->group.own) != 0);
    link->handle = failed ? NULL : link->handle;
    return agree_on_verdict(e, failed);
}

static og_status make_room(exchange *e, int64_t staging_bytes)
{
    links *self = e->links;
    og_status status = find_link(e) ? OG_OK : og_cuda_require_no_capture(e->use, "start NCCL");
    if (status != OG_OK)
        return status;
    struct link *items = realloc(self->items, (self->count + 1U) * sizeof *items);
    if (!items)
        return og_record_error(e->use->context, OG_ERROR_MEMORY, "out of memory");
    self->items = items;
    return og_cuda_reserve(e->use, &e->use->resources->exchanged, (size_t)staging_bytes, 0);
}

/* Each step that needs all the ranks comes after a vote, which a failed one will have met. */
static og_status prepare(exchange *e, int64_t staging_bytes)
{
    links *self = e->links;
    if (self->verdict == UNUSABLE || (find_link(e) && staging_bytes <= self->staging_bytes))
        return OG_OK;
    og_status status = og_vote(e->ranks, make_room(e, staging_bytes), NULL);
    if (status != OG_OK)
        return status;
    self->staging_bytes = staging_bytes > self->staging_bytes ? staging_bytes : self->staging_bytes;
    record(e, self->staging_bytes);
    if (self->verdict == UNTRIED) {
        bool is_shared = shares_gpu(e);
        status = agree_on_verdict(e, is_shared || !is_loaded());
    }
    if (status != OG_OK || self->verdict == UNUSABLE || find_link(e))
        return status;
    status = og_join_group(e->ranks, &e->group, 0);
    return status == OG_OK ? add_link(e) : status;
}

static og_status go_through_host(og_call *call, const og_exchange_code *code,
                                 const int64_t *extents, const og_halo *halo, const void *source,
                                 void *target, int64_t source_bytes, int64_t target_bytes)
{
    char *staging = NULL;
    int64_t room = og_packing_room(source_bytes);
    int32_t status = og_mpi_before_risk(call, true);
    status = status ? status : og_cuda_staging(call, room + target_bytes + 1, (void **)&staging);
    status = status ? status : og_cuda_read(call, staging, source, source_bytes);
    status =
        status ? status : og_mpi_collective(call, code, extents, halo, staging, staging + room);
    return (og_status)(status ? status : og_cuda_write(call, target, staging + room, target_bytes));
}

int32_t og_nccl_collective(og_call *call, const og_exchange_code *code, const int64_t *extents,
                           const og_halo *halo, const void *source, void *target,
                           int64_t source_bytes, int64_t target_bytes)
{
    og_ranks_call *ranks = call->exchange;
    og_cuda_call *use = (og_cuda_call *)call->device;
    og_collective collective = og_describe_collective(ranks, code, extents, halo);
    exchange e = {ranks, use, find_links(use->resources), og_group_of(&collective)};
    if (!e.links)
        return og_record_error(call->context, OG_ERROR_MEMORY, "out of memory");
    ranks->device_history = e.links->history;
    og_status status = og_settle(ranks, &collective.whole);
    if (status != OG_OK)
        return status;
    if (e.links->epoch != ranks->world.peers->epoch) {
        finish(e.links);
        e.links->epoch = ranks->world.peers->epoch;
        ranks->device_history = 0;
    }
    int64_t staging_bytes = og_packing_room(og_staging_bytes(&collective));
    int64_t packing_bytes = og_packing_bytes(&collective) + (int64_t)2 * OG_PACKING_ALIGNMENT;
    if ((status = prepare(&e, staging_bytes + packing_bytes)) != OG_OK)
        return status;
    if (e.links->verdict == UNUSABLE || !is_loaded())
        return go_through_host(call, code, extents, halo, source, target, source_bytes,
                               target_bytes);

    og_cuda_memory *memory = &use->resources->exchanged;
    memory->captured |= use->capturing;
    char *staging = og_cuda_pointer(memory->address);
    og_nccl_transport nccl = {.call = call,
                              .code = code,
                              .link = find_link(&e)->handle,
                              .stream = use->stream,
                              .packing = staging + staging_bytes,
                              .packing_bytes = packing_bytes};
    og_use_nccl(&nccl.transport);
    nccl.transport.group = e.group;
    nccl.transport.staging = staging;
    ranks->abandon = abandon;
    ranks->device = e.links;
    use->awaits_ranks = true;
    og_run_collective(&collective, &nccl.transport, source, target);
    return nccl.status;
}
