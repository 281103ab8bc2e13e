/* A program that hosts a cuda library, for tests/codegen/cuda/test_cuda.py. Its argument names a
 * scene. */
#include "hosted.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define CHECK(x)                                                           \
    do {                                                                   \
        if (!(x)) {                                                        \
            printf("line %d: %s: %s\n", __LINE__, #x, og_last_error(ctx)); \
            exit(1);                                                       \
        }                                                                  \
    } while (0)

/* Calls the driver, by a name from cuda.h. Every argument used here is a word. */
#define DRIVER(name, a, b, c)                                                          \
    ((int (*)(intptr_t, intptr_t, intptr_t))find(#name))((intptr_t)(a), (intptr_t)(b), \
                                                         (intptr_t)(c))

enum { ROWS = 4, MOST_ROWS = 64, WIDTH = 16 };

static og_context *ctx;
static const og_device *device;

typedef struct tensors {
    void *x, *i, *y;
} tensors;

static void *find(const char *name)
{
    return dlsym(dlopen("libcuda.so.1", RTLD_NOW), name);
}

static og_status upload(void **memory, const void *data, size_t bytes)
{
    og_status status = *memory ? OG_OK : device->allocate(ctx, bytes, memory);
    return status ? status : device->copy(ctx, *memory, data, bytes, OG_HOST_TO_DEVICE);
}

static og_status fill(tensors *t, int64_t first_index)
{
    static const float zeros[MOST_ROWS * WIDTH];
    const int64_t indices[MOST_ROWS] = {first_index};
    og_status status = upload(&t->x, zeros, sizeof zeros);
    status = status ? status : upload(&t->y, zeros, sizeof zeros);
    return status ? status : upload(&t->i, indices, sizeof indices);
}

static og_status call(const tensors *t, int64_t rows)
{
    return layer(ctx, rows, t->x, t->i, t->y);
}

static float first_output(const tensors *t)
{
    float value;
    CHECK(device->copy(ctx, &value, t->y, sizeof value, OG_DEVICE_TO_HOST) == OG_OK);
    return value;
}

static void *use_new_stream(void)
{
    void *stream;
    CHECK(DRIVER(cuStreamCreate, &stream, 1, 0) == 0 &&
          og_context_set_stream(ctx, stream) == OG_OK);
    return stream;
}

static void *record(const tensors *t, void *stream, og_status expected)
{
    void *graph, *replay;
    CHECK(DRIVER(cuStreamBeginCapture_v2, stream, 0, 0) == 0);
    CHECK(call(t, ROWS) == expected);
    CHECK(DRIVER(cuStreamEndCapture, stream, &graph, 0) == 0);
    CHECK(DRIVER(cuGraphInstantiateWithFlags, &replay, graph, 0) == 0);
    return replay;
}

static void capture(tensors *t)
{
    CHECK(fill(t, 0) == OG_OK);
    void *stream = use_new_stream();
    record(t, stream, OG_ERROR_DEVICE);
    CHECK(strstr(og_last_error(ctx), "call it once before the capture"));
    CHECK(call(t, 0) == OG_OK); /* which needs no workspace, and multiplies nothing */
    void *replay = record(t, stream, OG_OK);
    float seen[6];
    for (int i = 0; i < 6; i++) {
        /* The larger calls outgrow the workspace that the replays go on using. */
        CHECK(i % 2 ? call(t, ROWS + i) == OG_OK : DRIVER(cuGraphLaunch, replay, stream, 0) == 0);
        seen[i] = first_output(t);
        for (int j = 0; j < i; j++)
            CHECK(seen[j] != seen[i]);
    }
}

static void fault(tensors *t)
{
    CHECK(fill(t, 0) == OG_OK);
    void *stream = use_new_stream();
    CHECK(call(t, ROWS) == OG_OK);
    void *replay = record(t, stream, OG_OK);
    CHECK(fill(t, 77) == OG_OK && DRIVER(cuGraphLaunch, replay, stream, 0) == 0);
    CHECK(device->synchronize(ctx) == OG_ERROR_INDEX && device->synchronize(ctx) == OG_OK);

    CHECK(DRIVER(cuGraphLaunch, replay, stream, 0) == 0 &&
          DRIVER(cuStreamSynchronize, stream, 0, 0) == 0);
    CHECK(twice(ctx, 1, t->x, t->y) == OG_ERROR_INDEX);
    puts(og_last_error(ctx));
    CHECK(fill(t, -ROWS) == OG_OK && call(t, ROWS) == OG_OK && device->synchronize(ctx) == OG_OK);
}

/* One og_context follows its caller from one CUDA context to another, and back. */
static void contexts(tensors *t)
{
    tensors other = {0};
    void *first, *second, *current;
    CHECK(fill(t, 0) == OG_OK && call(t, ROWS) == OG_OK);
    float expected = first_output(t);
    CHECK(DRIVER(cuCtxGetCurrent, &first, 0, 0) == 0 && DRIVER(cuCtxCreate_v2, &second, 0, 0) == 0);
    og_context_set_seed(ctx, 0);
    CHECK(fill(&other, 0) == OG_OK && call(&other, ROWS) == OG_OK &&
          first_output(&other) == expected);
    CHECK(DRIVER(cuCtxPopCurrent_v2, &current, 0, 0) == 0 && current == second);
    og_context_set_seed(ctx, 0);
    CHECK(call(t, ROWS) == OG_OK && first_output(t) == expected);
    CHECK(DRIVER(cuCtxDestroy_v2, second, 0, 0) == 0);
}

/* A context and a library come to their ends during a capture that they have no part in. */
static void bystander(tensors *t)
{
    void *copy = dlopen("./libcopy.so", RTLD_NOW | RTLD_DEEPBIND), *stream, *graph;
    CHECK(copy && fill(t, 0) == OG_OK && call(t, ROWS) == OG_OK);
    CHECK(((__typeof__(layer) *)dlsym(copy, "layer"))(NULL, ROWS, t->x, t->i, t->y) == OG_OK);
    CHECK(DRIVER(cuStreamCreate, &stream, 1, 0) == 0 &&
          DRIVER(cuStreamBeginCapture_v2, stream, 0, 0) == 0);
    og_context_destroy(ctx);
    ctx = og_context_create();
    dlclose(copy);
    CHECK(DRIVER(cuStreamEndCapture, stream, &graph, 0) == 0);
    CHECK(call(t, ROWS) == OG_OK && first_output(t) > 0);
}

static void *call_with_default_context(void *rows)
{
    tensors own = {0};
    CHECK(fill(&own, 0) == OG_OK);
    for (int i = 0; i < 3; i++)
        CHECK(call(&own, (intptr_t)rows) == OG_OK && first_output(&own) > 0);
    return NULL;
}

static void threads(tensors *t)
{
    (void)t;
    og_context_destroy(ctx);
    ctx = NULL;
    pthread_t all[4];
    for (intptr_t i = 0; i < 4; i++)
        pthread_create(&all[i], NULL, call_with_default_context, (void *)(1 + 8 * i));
    for (int i = 0; i < 4; i++)
        pthread_join(all[i], NULL);
}

static int64_t count(const char *what)
{
    return ((int64_t (*)(const char *))find("gpuEmulatorCount"))(what);
}

static int64_t count_all_but_launches(void)
{
    return count("syncs") + count("allocations") + count("frees") + count("modules") +
           count("htod") + count("dtoh");
}

static void counts(tensors *t)
{
    CHECK(fill(t, 0) == OG_OK && call(t, ROWS) == OG_OK && twice(ctx, 1, t->x, t->y) == OG_OK);
    int64_t others = count_all_but_launches(), launches = count("launches"), gemms = count("gemms");
    CHECK(twice(ctx, 0, NULL, NULL) == OG_OK && count("launches") == launches);
    CHECK(call(t, ROWS) == OG_OK && count("launches") > launches && count("gemms") == gemms + 1);
    CHECK(count_all_but_launches() == others);

    int64_t allocations = count("allocations");
    for (int64_t rows = MOST_ROWS / 4; rows <= MOST_ROWS; rows++)
        CHECK(call(t, rows) == OG_OK);
    CHECK(count("allocations") <= allocations + 5);

    /* A second context shares the kernels and the weights, and can do with the caller's memory. */
    size_t bytes;
    void *workspace;
    int64_t modules = count("modules"), uploads = count("htod");
    ctx = og_context_create();
    CHECK(layer_workspace(ctx, ROWS, NULL, NULL, &bytes) == OG_OK && bytes > 0);
    CHECK(device->allocate(ctx, bytes, &workspace) == OG_OK);
    og_context_set_workspace(ctx, workspace, bytes);
    CHECK(call(t, ROWS) == OG_OK && first_output(t) > 0 &&
          call(t, MOST_ROWS) == OG_ERROR_WORKSPACE);
    CHECK(count("modules") == modules && count("htod") == uploads);

    int64_t length;
    og_context_set_workspace(ctx, NULL, 0);
    CHECK(upload(&t->i, (int32_t[]){2, 0, 5}, 3 * sizeof(int32_t)) == OG_OK);
    CHECK(sized_shapes(ctx, 3, t->i, &length) == OG_OK && length == 7);
}

/* One allocation fails. Whatever needed it works when it is tried again. */
static void memory(tensors *t)
{
    for (int64_t rows = 0; rows <= MOST_ROWS; rows += MOST_ROWS / 2) {
        og_status status = rows ? call(t, rows) : fill(t, 0);
        if (status != OG_OK) {
            puts(og_last_error(ctx));
            CHECK(status == OG_ERROR_MEMORY && (rows ? call(t, rows) : fill(t, 0)) == OG_OK);
        }
    }
    CHECK(first_output(t) > 0);
}

static void refusal(tensors *t)
{
    (void)t;
    float host[1];
    int64_t shape[2];
    CHECK(layer_shapes(ctx, 3, NULL, NULL, shape) == OG_OK && shape[0] == 3);
    CHECK(twice(ctx, 1, host, host) == OG_ERROR_DEVICE);
    puts(og_last_error(ctx));
}

int main(int count, char **arguments)
{
    static const struct {
        const char *name;
        void (*play)(tensors *t);
    } scenes[] = {{"capture", capture}, {"fault", fault},        {"contexts", contexts},
                  {"threads", threads}, {"counts", counts},      {"memory", memory},
                  {"refusal", refusal}, {"bystander", bystander}};
    tensors t = {0};
    ctx = og_context_create();
    device = layer_descriptor.device;
    size_t chosen = 0;
    while (count == 2 && chosen < sizeof scenes / sizeof *scenes &&
           strcmp(scenes[chosen].name, arguments[1]) != 0)
        chosen++;
    CHECK(count == 2 && chosen < sizeof scenes / sizeof *scenes);
    scenes[chosen].play(&t);
    CHECK(!device->release(ctx, t.x) && !device->release(ctx, t.i) && !device->release(ctx, t.y));
    og_context_destroy(ctx);
    return 0;
}
