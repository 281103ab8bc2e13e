/* timer LIBRARY GRAPH THREADS SIZE...: reads input0, input1 and so on, and writes its first output
 * to "output". Then, for each number of seconds that it is sent, answers with the median time of
 * the calls that it makes in so long. See suites/systems.py. */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif

#include "runtime/opgraph_runtime.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#ifdef _WIN32
#include <malloc.h>
#include <windows.h>
#define dlopen(path, flags) LoadLibraryA(path)
#define dlsym(handle, name) ((void *)GetProcAddress(handle, name))
#define aligned_alloc(alignment, bytes) _aligned_malloc(bytes, alignment)

static double now(void)
{
    LARGE_INTEGER ticks, rate;
    QueryPerformanceCounter(&ticks);
    QueryPerformanceFrequency(&rate);
    return (double)ticks.QuadPart / (double)rate.QuadPart;
}
#else
#include <dlfcn.h>
#include <time.h>

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}
#endif

enum { MOST = 16, MOST_CALLS = 1 << 16, FIRST_SIZE = 4 };

static og_context *context;
static const og_graph_descriptor *graph;
static int64_t sizes[MOST];
static void *arguments[2 * MOST];

static void require(bool holds, const char *what)
{
    if (!holds) {
        (void)fprintf(stderr, "timer: cannot %s\n", what);
        exit(1);
    }
}

static void call(og_mode mode, void *result)
{
    require(graph->call(context, mode, sizes, arguments, result) == OG_OK, "call the graph");
}

/* Sets `bytes` to the size of each. */
static void allocate(og_mode mode, const og_tensor_descriptor *ports, int count, void **tensors,
                     size_t *bytes)
{
    static const size_t widths[] = {1, 1, 2, 4, 8, 1, 2, 4, 8, 2, 2, 4, 8};
    int64_t shapes[MOST][MOST], *rows[MOST];
    for (int i = 0; i < MOST; i++)
        rows[i] = shapes[i];
    call(mode, (void *)rows);
    for (int i = 0; i < count; i++) {
        bytes[i] = widths[ports[i].type];
        for (int axis = 0; axis < ports[i].rank; axis++)
            bytes[i] *= (size_t)shapes[i][axis];
        tensors[i] = aligned_alloc(64, (bytes[i] / 64 + 1) * 64);
    }
}

static void answer_once(void)
{
    size_t bytes[MOST] = {0};
    allocate(OG_MODE_INPUT_SHAPES, graph->inputs, graph->input_count, arguments, bytes);
    for (int i = 0; i < graph->input_count; i++) {
        char name[32];
        (void)snprintf(name, sizeof name, "input%d", i);
        FILE *file = fopen(name, "rb");
        require(file && fread(arguments[i], 1, bytes[i], file) == bytes[i] && !fclose(file),
                "read");
    }
    void **outputs = arguments + graph->input_count;
    allocate(OG_MODE_SHAPES, graph->outputs, graph->output_count, outputs, bytes);
    call(OG_MODE_RUN, NULL);
    FILE *file = fopen("output", "wb");
    require(file && fwrite(outputs[0], 1, bytes[0], file) == bytes[0] && !fclose(file), "write");
}

static int ascending(const void *a, const void *b)
{
    double x = *(const double *)a, y = *(const double *)b;
    return (x > y) - (x < y);
}

static double median_call(double seconds)
{
    static double times[MOST_CALLS];
    size_t count = 0;
    for (double end = now() + seconds; count < 3 || (count < MOST_CALLS && now() < end); count++) {
        double start = now();
        call(OG_MODE_RUN, NULL);
        times[count] = now() - start;
    }
    qsort(times, count, sizeof *times, ascending);
    return times[count / 2];
}

int main(int argc, char **argv)
{
    require(argc >= FIRST_SIZE && argc <= FIRST_SIZE + MOST, "understand the arguments");
    void *handle = dlopen(argv[1], RTLD_NOW);
    require(handle != NULL, "load the library");
    const og_library_descriptor *library = dlsym(handle, "og_library");
    for (int i = 0; i < library->graph_count; i++)
        if (strcmp(library->graphs[i]->name, argv[2]) == 0)
            graph = library->graphs[i];
    require(graph != NULL, "find the graph");
    og_context *(*create)(void);
    og_status (*set_threads)(og_context *, int);
    *(void **)&create = dlsym(handle, "og_context_create");
    *(void **)&set_threads = dlsym(handle, "og_context_set_threads");
    context = create();
    set_threads(context, (int)strtol(argv[3], NULL, 10));
    for (int i = FIRST_SIZE; i < argc; i++)
        sizes[i - FIRST_SIZE] = strtol(argv[i], NULL, 10);

    answer_once();
    for (char line[64]; fgets(line, sizeof line, stdin); (void)fflush(stdout))
        printf("%g\n", median_call(strtod(line, NULL)));
    return 0;
}
