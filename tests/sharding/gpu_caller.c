/* Three ranks that call a graph on emulated GPUs, for test_gpus.py. The argument names a scene. */
#include "spread.h"

#include <dlfcn.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define CHECK(x)                                                                    \
    do {                                                                            \
        if (!(x)) {                                                                 \
            fprintf(stderr, "line %d: %s: %s\n", __LINE__, #x, og_last_error(ctx)); \
            exit(1);                                                                \
        }                                                                           \
    } while (0)

/* Calls the driver, by a name from cuda.h. Every argument used here is a word. */
#define DRIVER(name, a, b, c)                                                          \
    ((int (*)(intptr_t, intptr_t, intptr_t))find(#name))((intptr_t)(a), (intptr_t)(b), \
                                                         (intptr_t)(c))

enum { ROWS = 6, COLUMNS = 6 };

static og_context *ctx;
static void *x, *y;
static int rank;

static void *find(const char *name)
{
    return dlsym(dlopen("libcuda.so.1", RTLD_NOW), name);
}

static int64_t count(const char *what)
{
    return ((int64_t (*)(const char *))find("gpuEmulatorCount"))(what);
}

static void fill(float value)
{
    float piece[ROWS * COLUMNS];
    for (int i = 0; i < ROWS * COLUMNS; i++)
        piece[i] = value;
    CHECK(!spread_descriptor.device->copy(ctx, x, piece, sizeof piece, OG_HOST_TO_DEVICE));
}

static void expect(float value)
{
    float whole[ROWS * COLUMNS];
    CHECK(!spread_descriptor.device->copy(ctx, whole, y, sizeof whole, OG_DEVICE_TO_HOST));
    for (int i = 0; i < ROWS * COLUMNS; i++)
        CHECK(whole[i] == (value + 1) * (1 + 2 * COLUMNS));
}

static int64_t count_host_traffic(void)
{
    return count("syncs") + count("htod") + count("dtoh") + count("allocations");
}

static void warm(void)
{
    int device;
    CHECK(DRIVER(cuCtxGetDevice, &device, 0, 0) == 0 && device == rank);
    int64_t before = count_host_traffic();
    CHECK(spread(ctx, ROWS, x, y) == OG_OK && count_host_traffic() == before);
    expect(1);
}

static void capture(void)
{
    void *stream, *graph, *replay;
    CHECK(DRIVER(cuStreamCreate, &stream, 1, 0) == 0 && !og_context_set_stream(ctx, stream));
    CHECK(DRIVER(cuStreamBeginCapture_v2, stream, 0, 0) == 0 && spread(ctx, ROWS, x, y) == OG_OK);
    CHECK(DRIVER(cuStreamEndCapture, stream, &graph, 0) == 0 &&
          DRIVER(cuGraphInstantiateWithFlags, &replay, graph, 0) == 0);
    fill(2);
    CHECK(DRIVER(cuGraphLaunch, replay, stream, 0) == 0);
    expect(2);
}

/* Rank 1's first kernel reads a bad address, which shows only after the ranks have voted. */
static void failure(void)
{
    og_status status = spread(ctx, ROWS, rank == 1 ? (char *)x + (1 << 20) : x, y);
    CHECK(status == (rank == 1 ? OG_ERROR_DEVICE : OG_ERROR_RANKS));
    puts(og_last_error(ctx));
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    ctx = og_context_create();
    const og_device *device = spread_descriptor.device;
    size_t bytes = sizeof(float[ROWS * COLUMNS]);
    CHECK(!device->allocate(ctx, bytes, &x) && !device->allocate(ctx, bytes, &y));
    fill(1);
    CHECK(spread(ctx, ROWS, x, y) == OG_OK);
    expect(1);
    (strcmp(argv[1], "warm") == 0 ? warm : strcmp(argv[1], "capture") == 0 ? capture : failure)();
    og_context_destroy(ctx);
    MPI_Finalize();
    return 0;
}
