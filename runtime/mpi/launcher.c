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
    og_lease *buffers = NULL;
    og_collective collective = {&world.transport, *whole, layout, .box = box};
    for (int axis = 0; axis < layout->mesh_rank; axis++)
        collective.summed |= (uint32_t)(layout->shares[axis] == OG_MESH_PARTIAL) << axis;
    if (!og_open_world(&world, MPI_COMM_WORLD, &buffers))
        return false;
    int64_t failures = !world.transport.prepare(&world.transport, og_staging_bytes(&collective));
    bool ok = sum(&failures, 1) && failures == 0 && og_run_collective(&collective, piece, target);
    og_lease_drop(buffers);
    return ok;
}

OG_PUBLIC const og_mpi_launcher og_launcher = {start, finish, sum, og_piece_box, collect};
