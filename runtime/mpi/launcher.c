#include "runtime/mpi/collectives.h"
#include "runtime/mpi/world.h"

static bool start(int *rank, int *size)
{
    int started = 0, provided;
    MPI_Initialized(&started);
    return (started ||
            MPI_Init_thread(NULL, NULL, MPI_THREAD_FUNNELED, &provided) == MPI_SUCCESS) &&
           MPI_Comm_rank(MPI_COMM_WORLD, rank) == MPI_SUCCESS &&
           MPI_Comm_size(MPI_COMM_WORLD, size) == MPI_SUCCESS;
}

static void finish(void)
{
    int started = 0;
    MPI_Initialized(&started);
    if (started)
        MPI_Finalize();
}

static bool sum(int64_t *values, int count)
{
    return MPI_Allreduce(MPI_IN_PLACE, values, count, MPI_INT64_T, MPI_SUM, MPI_COMM_WORLD) ==
           MPI_SUCCESS;
}

static bool collect(const og_mesh_layout *layout, const og_whole *whole, const og_box *box,
                    const void *piece, void *target)
{
    og_world world;
    og_lease *peers = NULL;
    if (!og_open_world(&world, MPI_COMM_WORLD, &peers))
        return false;
    og_collective collective = {world.rank, world.size, *whole, layout, -1, .box = box};
    for (int axis = 0; axis < layout->mesh_rank; axis++)
        collective.summed |= (uint32_t)(layout->shares[axis] == OG_MESH_PARTIAL) << axis;
    og_group all = og_group_of(&collective);
    int64_t failures =
        !peers || !og_world_make_room(&world, world.rank == 0 ? og_staging_bytes(&collective) : 0);
    bool ok = sum(&failures, 1) && failures == 0 && og_world_join(&world, &all) &&
              og_run_collective(&collective, &world.transport, piece, target);
    og_lease_drop(peers);
    return ok;
}

OG_PUBLIC const og_mpi_launcher og_launcher = {start, finish, sum, og_piece_box, collect};
