/* Calls the tensor-parallel network from a program in which each rank makes only its own weights.
 *
 *   opgraph build tensor_parallel.og --set RANKS=2 -o libmlp.so
 *   mpicc main.c -L. -lmlp -Wl,-rpath,. -o mlp
 *   mpirun -n 2 ./mlp
 */
#include "mlp.h"

#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

enum { BATCH = 3, WIDTH = 64 };
enum { EXTENTS, OFFSETS }; /* rows of what mlp_pieces gives */

static void check(og_context *ctx, og_status status)
{
    if (status == OG_OK)
        return;
    fprintf(stderr, "%s\n", og_last_error(ctx));
    MPI_Abort(MPI_COMM_WORLD, 1);
}

/* Stands in for reading a piece from a checkpoint: a value depends on its place in the whole. */
static float *make_piece(int64_t rows, int64_t first_row, int64_t columns, int64_t first_column)
{
    float *piece = calloc((size_t)(rows * columns), sizeof *piece);
    if (!piece)
        MPI_Abort(MPI_COMM_WORLD, 1);
    for (int64_t i = 0; piece && i < rows * columns; i++) {
        int64_t row = first_row + i / columns, column = first_column + i % columns;
        piece[i] = (float)((3 * row + 5 * column) % 7 - 3) / 16;
    }
    return piece;
}

static float *make_matrix(int64_t piece[3][2])
{
    return make_piece(piece[EXTENTS][0], piece[OFFSETS][0], piece[EXTENTS][1], piece[OFFSETS][1]);
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    MPI_Comm communicator = MPI_COMM_WORLD;
    og_context *ctx = og_context_create();
    check(ctx, og_context_set_communicator(ctx, (const void *)&communicator, sizeof(MPI_Comm)));

    int64_t x_at[3][2], w1_at[3][2], b1_at[3][1], w2_at[3][2], b2_at[3][1], y_at[3][2];
    check(ctx, mlp_pieces(ctx, BATCH, NULL, NULL, NULL, NULL, NULL, x_at, w1_at, b1_at, w2_at,
                          b2_at, y_at));
    float *x = make_matrix(x_at), *w1 = make_matrix(w1_at), *w2 = make_matrix(w2_at);
    float *b1 = make_piece(1, 0, b1_at[EXTENTS][0], b1_at[OFFSETS][0]);
    float *b2 = make_piece(1, 0, WIDTH, 0), y[BATCH * WIDTH];
    check(ctx, mlp(ctx, BATCH, x, w1, b1, w2, b2, y));

    int rank;
    MPI_Comm_rank(communicator, &rank);
    if (rank == 0)
        printf("y[0] begins %.3f %.3f %.3f\n", y[0], y[1], y[2]);
    free(x);
    free(w1);
    free(b1);
    free(w2);
    free(b2);
    og_context_destroy(ctx);
    MPI_Finalize();
    return 0;
}
