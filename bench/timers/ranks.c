/* Times one graph of ranks.og on one thread for each rank, and prints the median seconds a call.
 * Usage: ranks GRAPH N CALLS [bare]
 * With "bare", an MPI_Allreduce of the input takes turns with it, and its time follows. */
#include "ranks.h"

#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_CALLS = 1000 };

extern const og_library_descriptor og_library;

static int compare(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static void check(og_context *ctx, og_status status)
{
    if (status == OG_OK)
        return;
    fprintf(stderr, "%s\n", og_last_error(ctx));
    MPI_Abort(MPI_COMM_WORLD, 1);
}

static float *make_piece(const int64_t *extents, int rank)
{
    size_t count = rank == 0 ? 1 : (size_t)(extents[0] * extents[1]);
    float *piece = calloc(count, sizeof *piece);
    if (!piece)
        MPI_Abort(MPI_COMM_WORLD, 1);
    for (size_t i = 0; piece && i < count; i++)
        piece[i] = (float)(i % 1000) / 500 - 1;
    return piece;
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    const og_graph_descriptor *const *named = og_library.graphs;
    while (strcmp((*named)->name, argv[1]) != 0)
        named++;
    const og_graph_descriptor *graph = *named;
    int64_t n = strtoll(argv[2], NULL, 10), x[6], y[6], *pieces[] = {x, y};
    int calls = (int)strtol(argv[3], NULL, 10) % MAX_CALLS, rank;
    void *arguments[2] = {NULL, NULL};
    og_context *ctx = og_context_create();
    check(ctx, og_context_set_threads(ctx, 1));
    check(ctx, graph->call(ctx, OG_MODE_PIECES, &n, arguments, (void *)pieces));
    arguments[0] = make_piece(x, 2);
    arguments[1] = make_piece(y, graph->outputs[0].rank);

    double seconds[MAX_CALLS] = {0}, bare[MAX_CALLS] = {0};
    for (int call = -1; call < calls; call++) {
        double start = MPI_Wtime();
        check(ctx, graph->call(ctx, OG_MODE_RUN, &n, arguments, NULL));
        double middle = MPI_Wtime();
        if (argc > 4)
            MPI_Allreduce(arguments[0], arguments[1], (int)(x[0] * x[1]), MPI_FLOAT, MPI_SUM,
                          MPI_COMM_WORLD);
        seconds[call < 0 ? 0 : call] = middle - start;
        bare[call < 0 ? 0 : call] = MPI_Wtime() - middle;
    }
    qsort(seconds, (size_t)calls, sizeof seconds[0], compare);
    qsort(bare, (size_t)calls, sizeof bare[0], compare);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    if (rank == 0)
        printf("%.9f %.9f\n", seconds[calls / 2], bare[calls / 2]);
    free(arguments[0]);
    free(arguments[1]);
    og_context_destroy(ctx);
    MPI_Finalize();
    return 0;
}
