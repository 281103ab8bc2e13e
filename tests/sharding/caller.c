/* Calls every graph of a library on zeros, and has rank 0 print one line for each rank and graph:
 *
 *   NAME RANK STATUS BYTES COLLECTIVES VOTES [EXTENTS OF THE FIRST OUTPUT] [ITS OFFSETS] MESSAGE
 *
 * Usage: caller LIBRARY GROUP_SIZE [SIZE FOR EACH RANK ...]
 * The ranks form communicators of GROUP_SIZE. A second call is counted, at MPI's profiling
 * interface; MPI's own collectives count for the fewest bytes that they could take. */
#include "runtime/opgraph_runtime.h"

#include <dlfcn.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_PORTS = 8, MAX_RANK = 4, MAX_RANKS = 8, MAX_BYTES = 1 << 16, LINE = 1024 };

static long long bytes_sent, collectives, votes;

static void count(long long bytes, MPI_Datatype type)
{
    int size;
    MPI_Type_size(type, &size);
    bytes_sent += bytes * size;
}

static int peers_in(MPI_Comm comm)
{
    int size;
    MPI_Comm_size(comm, &size);
    collectives++;
    return size - 1;
}

static int own_rank(MPI_Comm comm)
{
    int rank;
    MPI_Comm_rank(comm, &rank);
    return rank;
}

int MPI_Alltoallw(const void *source, const int counts[], const int displacements[],
                  const MPI_Datatype types[], void *target, const int target_counts[],
                  const int target_displacements[], const MPI_Datatype target_types[],
                  MPI_Comm comm)
{
    for (int peer = peers_in(comm); peer >= 0; peer--)
        count(counts[peer], types[peer]);
    return PMPI_Alltoallw(source, counts, displacements, types, target, target_counts,
                          target_displacements, target_types, comm);
}

int MPI_Allreduce(const void *source, void *target, int length, MPI_Datatype type, MPI_Op op,
                  MPI_Comm comm)
{
    if (source == MPI_IN_PLACE)
        votes++;
    else
        count(2LL * peers_in(comm) * (own_rank(comm) == 0 ? length : 0), type);
    return PMPI_Allreduce(source, target, length, type, op, comm);
}

int MPI_Reduce_scatter(const void *source, void *target, const int counts[], MPI_Datatype type,
                       MPI_Op op, MPI_Comm comm)
{
    count((long long)peers_in(comm) * counts[own_rank(comm)], type);
    return PMPI_Reduce_scatter(source, target, counts, type, op, comm);
}

int MPI_Allgather(const void *source, int length, MPI_Datatype type, void *target,
                  int target_length, MPI_Datatype target_type, MPI_Comm comm)
{
    count((long long)peers_in(comm) * length, type);
    return PMPI_Allgather(source, length, type, target, target_length, target_type, comm);
}

int MPI_Allgatherv(const void *source, int length, MPI_Datatype type, void *target,
                   const int counts[], const int displacements[], MPI_Datatype target_type,
                   MPI_Comm comm)
{
    count((long long)peers_in(comm) * length, type);
    return PMPI_Allgatherv(source, length, type, target, counts, displacements, target_type, comm);
}

static void call(void *library, og_context *ctx, const og_graph_descriptor *graph, int64_t size,
                 int rank, FILE *line)
{
    static double buffers[MAX_PORTS][MAX_BYTES / sizeof(double)];
    int64_t geometry[MAX_PORTS][3 * MAX_RANK] = {0}, *pieces[MAX_PORTS];
    void *arguments[MAX_PORTS];
    memset(buffers, 0, sizeof buffers);
    for (int i = 0; i < MAX_PORTS; i++) {
        arguments[i] = buffers[i];
        pieces[i] = geometry[i];
    }
    graph->call(ctx, OG_MODE_PIECES, &size, arguments, (void *)pieces);
    graph->call(ctx, OG_MODE_RUN, &size, arguments, NULL);
    bytes_sent = collectives = votes = 0;
    og_status status = graph->call(ctx, OG_MODE_RUN, &size, arguments, NULL);
    fprintf(line, "%s %d %d %lld %lld %lld", graph->name, rank, status, bytes_sent, collectives,
            votes);
    int axes = graph->outputs[0].rank;
    for (int row = 0; row < 2; row++) {
        fprintf(line, " [");
        for (int axis = 0; axis < axes; axis++)
            fprintf(line, "%lld,", (long long)geometry[graph->input_count][row * axes + axis]);
        fprintf(line, "]");
    }
    __typeof__(og_last_error) *last_error = dlsym(library, "og_last_error");
    fprintf(line, " %s\n", status == OG_OK ? "-" : last_error(ctx));
}

int main(int argc, char **argv)
{
    int rank, size;
    MPI_Comm group;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    MPI_Comm_split(MPI_COMM_WORLD, rank / (int)strtol(argv[2], NULL, 10), rank, &group);
    void *library = dlopen(argv[1], RTLD_NOW);
    if (!library) {
        fprintf(stderr, "%s\n", dlerror());
        return 1;
    }
#define FIND(name) ((__typeof__(name) *)dlsym(library, #name))
    og_context *ctx = FIND(og_context_create)();
    FIND(og_context_set_communicator)(ctx, (const void *)&group, sizeof(MPI_Comm));
    const og_library_descriptor *graphs = dlsym(library, "og_library");
    for (int i = 0; i < graphs->graph_count; i++) {
        char own[LINE] = "", all[MAX_RANKS][LINE];
        FILE *line = fmemopen(own, sizeof own, "w");
        if (!line)
            return 1;
        call(library, ctx, graphs->graphs[i],
             3 + rank < argc ? strtoll(argv[3 + rank], NULL, 10) : 0, rank, line);
        fclose(line);
        MPI_Gather(own, LINE, MPI_CHAR, all, LINE, MPI_CHAR, 0, MPI_COMM_WORLD);
        for (int from = 0; rank == 0 && from < size; from++)
            fputs(all[from], stdout);
    }
    FIND(og_context_destroy)(ctx);
    MPI_Comm_free(&group);
    MPI_Finalize();
    return 0;
}
