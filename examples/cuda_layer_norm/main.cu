/* Calls a graph on a stream of the program's own, then captures it and replays it.
 *
 *   opgraph build block.og --target cuda -o libblock.a
 *   nvcc main.cu libblock.a -lcuda -o block && ./block
 *
 * The driver API is used here. Pointers from cudaMalloc and a cudaStream_t work just the same. */
#include "block.h"

#include <cuda.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { ROWS = 32, WIDTH = 256, COUNT = ROWS * WIDTH };

static void check(CUresult result)
{
    const char *text = "unknown error";
    if (result == CUDA_SUCCESS)
        return;
    cuGetErrorString(result, &text);
    fprintf(stderr, "CUDA: %s\n", text);
    exit(1);
}

static void check(og_context *ctx, og_status status)
{
    if (status == OG_OK)
        return;
    fprintf(stderr, "opgraph: %s\n", og_last_error(ctx));
    exit(1);
}

/* base + step * i, for each i, in device memory. */
static float *ramp(int count, float base, float step)
{
    static float values[COUNT];
    for (int i = 0; i < count; i++)
        values[i] = base + step * (float)i;
    CUdeviceptr memory;
    check(cuMemAlloc(&memory, count * sizeof(float)));
    check(cuMemcpyHtoD(memory, values, count * sizeof(float)));
    return (float *)memory;
}

int main(void)
{
    CUdevice device;
    CUcontext gpu;
    CUstream stream;
    check(cuInit(0));
    check(cuDeviceGet(&device, 0));
    check(cuDevicePrimaryCtxRetain(&gpu, device));
    check(cuCtxSetCurrent(gpu));
    check(cuStreamCreate(&stream, CU_STREAM_DEFAULT));
    float *x = ramp(COUNT, 1, 0), *skip = ramp(COUNT, 0, 0.01f), *y = ramp(COUNT, 0, 0);
    float *weight = ramp(WIDTH, 2, 0), *bias = ramp(WIDTH, 5, 0);

    og_context *ctx = og_context_create();
    check(ctx, og_context_set_stream(ctx, stream));
    /* The first call loads the kernels and allocates, which a capture does not allow. */
    check(ctx, block(ctx, ROWS, x, skip, weight, bias, y));

    CUgraph graph;
    CUgraphExec replay;
    check(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    check(ctx, block(ctx, ROWS, x, skip, weight, bias, y));
    check(cuStreamEndCapture(stream, &graph));
    check(cuGraphInstantiateWithFlags(&replay, graph, 0));

    float row[WIDTH], previous[WIDTH] = {0};
    for (int step = 0; step < 2; step++) {
        check(cuGraphLaunch(replay, stream));
        check(ctx, block_descriptor.device->synchronize(ctx));
        check(cuMemcpyDtoH(row, (CUdeviceptr)y, sizeof row));
        double sum = 0, squares = 0;
        for (int i = 0; i < WIDTH; i++) {
            sum += row[i];
            squares += row[i] * row[i];
        }
        double mean = sum / WIDTH;
        printf("step %d: mean %.2f, deviation %.2f, %s mask\n", step, mean,
               sqrt(squares / WIDTH - mean * mean),
               memcmp(row, previous, sizeof row) ? "a new" : "the same");
        memcpy(previous, row, sizeof row);
    }

    check(cuGraphExecDestroy(replay));
    check(cuGraphDestroy(graph));
    og_context_destroy(ctx);
    check(cuStreamDestroy(stream));
    float *tensors[] = {x, skip, y, weight, bias};
    for (float *tensor : tensors)
        check(cuMemFree((CUdeviceptr)tensor));
    return 0;
}
