#include "runtime/mpi/world.h"

#include "runtime/mpi/collectives.h"

#include <stdlib.h>
#include <time.h>

static void clear(og_peers *peers)
{
    int finished = 0;
    MPI_Finalized(&finished);
    for (int i = 0; i < peers->split_count && !finished; i++)
        if (peers->splits[i].communicator != MPI_COMM_NULL)
            MPI_Comm_free(&peers->splits[i].communicator);
    if (peers->mark != MPI_KEYVAL_INVALID && !finished)
        MPI_Comm_free_keyval(&peers->mark);
    free(peers->staging);
    peers->staging = NULL;
    peers->staging_bytes = peers->split_count = 0;
    peers->history = 0;
}

static void free_peers(og_lease *lease)
{
    og_peers *peers = (og_peers *)lease;
    clear(peers);
    free(peers->splits);
    free(peers->counts);
    free(peers->displacements);
    free((void *)peers->types);
}

static og_peers *new_peers(int size)
{
    og_peers *peers = calloc(1, sizeof *peers);
    if (!peers)
        return NULL;
    peers->size = size;
    peers->mark = MPI_KEYVAL_INVALID;
    peers->counts = calloc(2 * (size_t)size, sizeof(int));
    peers->displacements = calloc(2 * (size_t)size, sizeof(int));
    peers->types = (MPI_Datatype *)calloc(2 * (size_t)size, sizeof(MPI_Datatype));
    if (peers->counts && peers->displacements && peers->types) {
        og_lease_begin(&peers->lease, free_peers);
        return peers;
    }
    free_peers(&peers->lease);
    free(peers);
    return NULL;
}

/* A communicator's handle may be used again after it is freed, but its attributes go with it. */
void og_forget_peers(og_world *world)
{
    og_peers *peers = world->peers;
    clear(peers);
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    peers->epoch = og_mix(og_mix(peers->epoch, now.tv_sec), now.tv_nsec);
    MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, MPI_COMM_NULL_DELETE_FN, &peers->mark, NULL);
    MPI_Comm_set_attr(world->all, peers->mark, (void *)(uintptr_t)peers->epoch);
}

static bool is_marked(const og_world *world)
{
    void *epoch = NULL;
    int found = 0;
    if (world->peers->mark != MPI_KEYVAL_INVALID)
        MPI_Comm_get_attr(world->all, world->peers->mark, (void *)&epoch, &found);
    return found && (uintptr_t)epoch == world->peers->epoch;
}

bool og_open_world(og_world *world, MPI_Comm communicator, og_lease **kept)
{
    int started = 0, finished = 0;
    *world = (og_world){.all = communicator};
    og_use_mpi(&world->transport);
    MPI_Initialized(&started);
    MPI_Finalized(&finished);
    if (!started || finished || communicator == MPI_COMM_NULL ||
        MPI_Comm_rank(communicator, &world->rank) != MPI_SUCCESS ||
        MPI_Comm_size(communicator, &world->size) != MPI_SUCCESS)
        return false;
    if (!og_lease_is_live(*kept) || ((og_peers *)*kept)->size != world->size) {
        og_lease_drop(*kept);
        *kept = (og_lease *)new_peers(world->size);
    }
    world->peers = (og_peers *)*kept;
    if (world->peers && !is_marked(world))
        og_forget_peers(world);
    return true;
}

static struct og_split *find_split(const og_peers *peers, uint64_t key)
{
    for (int i = 0; i < peers->split_count; i++)
        if (peers->splits[i].key == key)
            return &peers->splits[i];
    return NULL;
}

bool og_world_is_ready(const og_world *world, const og_group *group, int64_t staging_bytes)
{
    return staging_bytes <= world->peers->staging_bytes &&
           (!group->key || find_split(world->peers, group->key));
}

bool og_world_make_room(og_world *world, int64_t staging_bytes)
{
    og_peers *peers = world->peers;
    if (peers->staging_bytes < staging_bytes) {
        free(peers->staging);
        peers->staging = malloc((size_t)staging_bytes);
        peers->staging_bytes = peers->staging ? staging_bytes : 0;
        peers->history = og_mix(peers->history, peers->staging_bytes);
    }
    struct og_split *splits = realloc(peers->splits, (peers->split_count + 1U) * sizeof *splits);
    peers->splits = splits ? splits : peers->splits;
    return splits && peers->staging_bytes >= staging_bytes;
}

bool og_world_join(og_world *world, const og_group *group)
{
    og_peers *peers = world->peers;
    struct og_split *split = find_split(peers, group->key);
    if (group->key && !split) {
        split = &peers->splits[peers->split_count];
        if (MPI_Comm_split(world->all, group->own < 0 ? MPI_UNDEFINED : group->colour, group->own,
                           &split->communicator) != MPI_SUCCESS)
            return false;
        split->key = group->key;
        peers->split_count++;
        peers->history = og_mix(peers->history, (int64_t)group->key);
    }
    world->members = split ? split->communicator : world->all;
    world->transport.group = *group;
    world->transport.staging = peers->staging;
    return true;
}

bool og_world_maximum(const og_world *world, int64_t *values, int count)
{
    return MPI_Allreduce(MPI_IN_PLACE, values, count, MPI_INT64_T, MPI_MAX, world->all) ==
           MPI_SUCCESS;
}
