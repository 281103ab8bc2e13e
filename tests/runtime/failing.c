/* Makes each call that the runtime makes of a library fail in turn, for test_failures.py.
 *
 *     failing PREFIX CODE WANTED [RANK]
 *
 * Calls whose names begin with PREFIX fail with CODE, on one rank if that is given. The graph `g`
 * takes x: f32[8, 8], and gives the scalar WANTED. It is linked with --wrap for what is below. */
#include "g.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#ifdef ON_RANKS
#include <mpi.h>
#endif

static const char *prefix, *failed; /* the call that has been made to fail */
static int code, countdown;

static bool fails(const char *name)
{
    if (strncmp(name, prefix, strlen(prefix)) != 0 || countdown == 0 || --countdown > 0)
        return false;
    failed = name;
    return true;
}

/* Every one of these functions takes only words, and no more than this many. */
typedef intptr_t word;
#define EIGHT(f, x) f(x##0), f(x##1), f(x##2), f(x##3), f(x##4), f(x##5), f(x##6), f(x##7)
#define DECLARED(name) word name
#define PASSED(name) name
#define WORDS(f) EIGHT(f, a), EIGHT(f, b), EIGHT(f, c)
typedef word any_function(WORDS(DECLARED));

#define ALLOCATOR(name)                                            \
    any_function __real_##name;                                    \
    word __wrap_##name(WORDS(DECLARED))                            \
    {                                                              \
        return fails("memory") ? 0 : __real_##name(WORDS(PASSED)); \
    }
ALLOCATOR(malloc)
ALLOCATOR(calloc)
ALLOCATOR(realloc)
ALLOCATOR(aligned_alloc)

/* The work is done even so, or the other ranks would wait for it. */
#define MPI_FUNCTION(name)                          \
    any_function __real_##name;                     \
    word __wrap_##name(WORDS(DECLARED))             \
    {                                               \
        word result = __real_##name(WORDS(PASSED)); \
        return fails(#name) ? code : result;        \
    }
#include "mpi_functions.inc"

/* What dlsym finds is replaced by one of these stand-ins. */
static struct {
    const char *name;
    any_function *function;
} found[0200];
static int found_count;

#define STAND_IN(octal)                                                                \
    static word stand_in_##octal(WORDS(DECLARED))                                      \
    {                                                                                  \
        return fails(found[octal].name) ? code : found[octal].function(WORDS(PASSED)); \
    }
#define LISTED(octal) stand_in_##octal,
#define ROW(f, x) f(x##0) f(x##1) f(x##2) f(x##3) f(x##4) f(x##5) f(x##6) f(x##7)
#define SQUARE(f, x) \
    ROW(f, x##0)     \
    ROW(f, x##1) ROW(f, x##2) ROW(f, x##3) ROW(f, x##4) ROW(f, x##5) ROW(f, x##6) ROW(f, x##7)
SQUARE(STAND_IN, 00)
SQUARE(STAND_IN, 01)

any_function *__real_dlsym(void *library, const char *name);

any_function *__wrap_dlsym(void *library, const char *name)
{
    static any_function *const stand_ins[] = {SQUARE(LISTED, 00) SQUARE(LISTED, 01)};
    any_function *function = fails("dlsym") ? NULL : __real_dlsym(library, name);
    if (!function || strstr(name, "ErrorString"))
        return function;
    found[found_count].name = name;
    found[found_count].function = function;
    return stand_ins[found_count++];
}

static og_status call_on_device(og_context *ctx, const float *x, float *y)
{
    const og_device *device = g_descriptor.device;
    void *in = NULL, *out = NULL;
    og_status status = device->allocate(ctx, sizeof(float[64]), &in);
    status = status ? status : device->allocate(ctx, sizeof *y, &out);
    status = status ? status : device->copy(ctx, in, x, sizeof(float[64]), OG_HOST_TO_DEVICE);
#ifdef ON_RANKS /* each has to make the call, and one with no tensors fails it */
    status = g(ctx, status ? NULL : in, out);
#else
    status = status ? status : g(ctx, in, out);
#endif
    status = status ? status : device->synchronize(ctx);
    status = status ? status : device->copy(ctx, y, out, sizeof *y, OG_DEVICE_TO_HOST);
    status = status ? status : device->release(ctx, in);
    return status ? status : device->release(ctx, out);
}

/* A call gives the right answer, or else a status with a message. Says whether one had to fail. */
static bool try_failing(int number, float wanted)
{
    float x[64], y = 0;
    for (int i = 0; i < 64; i++)
        x[i] = 1;
    og_context *ctx = og_context_create();
    failed = NULL;
    countdown = number;
    og_status status = g_descriptor.device ? call_on_device(ctx, x, &y) : g(ctx, x, &y);
    if (status ? !*og_last_error(ctx) : y != wanted) {
        fprintf(stderr, "%s at call %d gave status %d and %g\n", failed, number, status, y);
        exit(2);
    }
    if (status)
        printf("%s: %d: %s\n", failed ? failed : "another rank", status, og_last_error(ctx));
    og_context_destroy(ctx);
    countdown = 0;
    return failed != NULL;
}

int main(int argc, char **argv)
{
    prefix = argv[1];
    code = atoi(argv[2]);
    float wanted = strtof(argv[3], NULL);
#ifdef ON_RANKS
    int rank, has_failed = 1;
    MPI_Init(&argc, &argv);
    PMPI_Comm_rank(MPI_COMM_WORLD, &rank);
    bool is_spared = argc > 4 && rank != atoi(argv[4]);
    const char *chosen = prefix;
    prefix = "nothing";
    try_failing(0, wanted); /* a library that fails to load stays so */
    prefix = chosen;
    for (int number = 1; has_failed; number++) {
        has_failed = try_failing(is_spared ? 0 : number, wanted);
        PMPI_Allreduce(MPI_IN_PLACE, &has_failed, 1, MPI_INT, MPI_MAX, MPI_COMM_WORLD);
    }
    return MPI_Finalize();
#else
    (void)argc;
    for (int number = 1, status;; number++) { /* a process for each, to load everything afresh */
        if (fork() == 0)
            exit(try_failing(number, wanted));
        if (wait(&status) < 0 || !WIFEXITED(status) || WEXITSTATUS(status) != 1)
            return status != 0;
    }
#endif
}
