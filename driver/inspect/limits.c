/* Measures what no kernel can much exceed: the speed of a copy, and of nothing but fmas. On a CPU
 * these owe nothing to the compiler, so a slow schedule cannot flatter itself. */
#include "driver/inspect/bench.h"

#include <math.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

enum { FEWEST_ROUNDS = 3, FMA_TURNS = 4096, SMALLEST_COPY = 4096, LARGEST_COPY = 1 << 29 };

/* Of many short rounds, one is likely to have the machine to itself. */
static const double round_seconds = 1e-3, seconds_to_start_a_thread = 1e-4;
static const double copying_seconds = 0.05, multiplying_seconds = 0.2;

/* One thread's share of a round. */
typedef struct member {
    double (*work)(const struct member *member); /* returns how much it did */
    char *memory;
    size_t bytes;
    int vector_bytes;
    double start, began, ended, done;
    pthread_t thread;
    bool started;
} member;

static double copy_half(const member *m)
{
    size_t half = m->bytes / 2, times = 1 + ((size_t)1 << 18) / half;
    for (size_t i = 0; i < times; i++) {
        memcpy(m->memory + half, m->memory, half);
        __asm__ volatile("" : : "r"(m->memory) : "memory");
    }
    return (double)(times * m->bytes);
}

/* Enough independent chains to hide the latency. Assembly, so that no build option matters. */
#if defined(__x86_64__)

#define EACH_CHAIN(instruction) ".irp r,0,1,2,3,4,5,6,7,8,9,10,11\n" instruction "\n.endr\n"
#define RUN_CHAINS(instruction, afterwards)                                                  \
    __asm__ volatile(EACH_CHAIN("xorps %%xmm\\r, %%xmm\\r") "1:\n" EACH_CHAIN(               \
                         instruction) "dec %0\njnz 1b\n" afterwards                          \
                     : "+r"(turns)                                                           \
                     :                                                                       \
                     : "cc", "xmm0", "xmm1", "xmm2", "xmm3", "xmm4", "xmm5", "xmm6", "xmm7", \
                       "xmm8", "xmm9", "xmm10", "xmm11", "xmm12", "xmm13", "xmm14", "xmm15")

static double multiply_and_add(const member *m)
{
    const double flops_per_lane = 2.0 * 12 * FMA_TURNS;
    long turns = FMA_TURNS;
    if (m->vector_bytes >= 64 && __builtin_cpu_supports("avx512f")) {
        RUN_CHAINS("vfmadd231ps %%zmm\\r, %%zmm\\r, %%zmm\\r", "vzeroupper");
        return 16 * flops_per_lane;
    }
    if (m->vector_bytes >= 32 && __builtin_cpu_supports("fma")) {
        RUN_CHAINS("vfmadd231ps %%ymm\\r, %%ymm\\r, %%ymm\\r", "vzeroupper");
        return 8 * flops_per_lane;
    }
    RUN_CHAINS("mulps %%xmm\\r, %%xmm\\r\naddps %%xmm\\r, %%xmm\\r", "");
    return 4 * flops_per_lane;
}

#else

#define EACH_CHAIN(instruction) \
    ".irp r,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31\n" instruction "\n.endr\n"

static double multiply_and_add(const member *m)
{
    long turns = FMA_TURNS;
    __asm__ volatile(EACH_CHAIN("movi v\\r\\().4s, 0") "1:\n" EACH_CHAIN(
                         "fmla v\\r\\().4s, v\\r\\().4s, v\\r\\().4s") "subs %0, %0, 1\nb.ne 1b"
                     : "+r"(turns)
                     :
                     : "cc", "v16", "v17", "v18", "v19", "v20", "v21", "v22", "v23", "v24", "v25",
                       "v26", "v27", "v28", "v29", "v30", "v31");
    return 2.0 * 16 * FMA_TURNS * m->vector_bytes / sizeof(float);
}

#endif

/* Works uncounted until the start, by when every thread should be running and its cache warm. */
static void *take_part(void *state)
{
    member *m = state;
    do
        m->work(m);
    while ((m->began = og_seconds()) < m->start);
    m->done = 0;
    do
        m->done += m->work(m);
    while ((m->ended = og_seconds()) < m->start + round_seconds);
    return NULL;
}

/* How much they do in a second. One whose thread cannot start does nothing. */
static double run_round(member *team, int count)
{
    double start = og_seconds() + seconds_to_start_a_thread * count;
    for (int i = count - 1; i >= 0; i--) {
        team[i].start = start;
        team[i].started = i && pthread_create(&team[i].thread, NULL, take_part, &team[i]) == 0;
    }
    take_part(&team[0]);
    double began = team[0].began, ended = team[0].ended, done = team[0].done;
    for (int i = 1; i < count; i++) {
        if (!team[i].started)
            continue;
        pthread_join(team[i].thread, NULL);
        began = fmin(began, team[i].began);
        ended = fmax(ended, team[i].ended);
        done += team[i].done;
    }
    return done / (ended - began);
}

/* Each member has `model.bytes` of its memory. */
static double best_round(const og_limits *limits, member model, double seconds)
{
    member *team = OG_ARRAY(limits->module->arena, member, limits->threads);
    for (int i = 0; i < limits->threads; i++) {
        team[i] = model;
        team[i].memory = model.memory ? model.memory + i * model.bytes : NULL;
    }
    double best = 0, end = og_seconds() + seconds;
    for (int round = 0; round < FEWEST_ROUNDS || og_seconds() < end; round++)
        best = fmax(best, run_round(team, limits->threads));
    return best;
}

static bool copy_on_host(const og_limits *limits, const og_run *run, size_t bytes, double *rate)
{
    const size_t unit = 2 * (size_t)OG_BUFFER_ALIGNMENT;
    size_t share = (bytes / (size_t)limits->threads + unit) / unit * unit;
    size_t total = share * (size_t)limits->threads;
    char *memory = aligned_alloc(OG_BUFFER_ALIGNMENT, total);
    if (!memory)
        return og_error(run->diags, OG_NOWHERE, "there is no memory to time a copy of %zu bytes",
                        total);
    memset(memory, 1, total);
    *rate = best_round(limits, (member){copy_half, memory, .bytes = share}, copying_seconds);
    free(memory);
    return true;
}

static bool copy_on_device(const og_run *run, size_t bytes, double *rate)
{
    int copies = bytes < ((size_t)1 << 26) ? 20 : 2;
    const og_device *device = run->descriptor->device;
    size_t half = bytes / 2;
    void *memory = NULL;
    og_status status = device->allocate(run->context, bytes, &memory);
    for (int round = 0; round < FEWEST_ROUNDS && status == OG_OK; round++) {
        double start = og_seconds();
        for (int i = 0; i < copies && status == OG_OK; i++)
            status = device->copy(run->context, (char *)memory + half, memory, half,
                                  OG_DEVICE_TO_DEVICE);
        status = status == OG_OK ? device->synchronize(run->context) : status;
        *rate = fmax(*rate, (double)bytes * copies / (og_seconds() - start));
    }
    bool ok = og_run_succeeded(run, status);
    if (memory)
        device->release(run->context, memory);
    return ok;
}

bool og_measure_copy(og_limits *limits, const og_run *run, int64_t bytes, double *rate)
{
    bytes = bytes < SMALLEST_COPY ? SMALLEST_COPY : bytes > LARGEST_COPY ? LARGEST_COPY : bytes;
    /* Sizes with the same three leading bits share a measurement. */
    int dropped = 61 - __builtin_clzll((uint64_t)bytes);
    bytes = bytes >> dropped << dropped;
    void **slot = og_map_slot(&limits->copies, &bytes, sizeof bytes);
    if (!*slot) {
        *slot = OG_NEW(limits->copies.arena, double);
        if (!(run->descriptor->device ? copy_on_device(run, (size_t)bytes, *slot)
                                      : copy_on_host(limits, run, (size_t)bytes, *slot)))
            return false;
    }
    *rate = *(double *)*slot;
    return true;
}

/* A GPU's many threads hide the latency of one chain, if that is long enough to outlast its load
 * and its store. */
static bool fmas_on_device(const og_limits *limits, og_diags *diags, og_dtype dtype, double *rate)
{
    enum { CHAIN = 192, FEWEST_ELEMENTS = 1 << 12, MOST_ELEMENTS = 1 << 24 };
    og_text source = {.arena = diags->arena};
    og_append(&source, "graph peak(x: %s[N]) -> (y) {\n  y = x\n", og_dtype_name(dtype));
    for (int i = 0; i < CHAIN; i++)
        og_append(&source, "  y = fma(y, y, y)\n");
    og_append(&source, "}\n");

    og_compilation *compilation = og_new_compilation("peak.og", limits->target_name, diags);
    if (!compilation)
        return false;
    compilation->text = source.chars;
    compilation->length = source.length;
    og_loaded *library = OG_NEW(diags->arena, og_loaded);
    if (!og_compile_and_load(compilation, diags->arena, library))
        return false;
    const og_graph *graph = compilation->module.graphs.items[0];
    /* It grows until a launch is a small part of its time. */
    og_times times = {0};
    for (int count = FEWEST_ELEMENTS; count <= MOST_ELEMENTS && times.best < round_seconds;
         count *= 16) {
        og_run run = {.diags = diags,
                      .graph = graph,
                      .library = library,
                      .descriptor = library->descriptor->graphs[0]};
        og_arguments arguments = {0};
        og_sizes sizes;
        if (!og_add_setting(&arguments.named, og_format(diags->arena, "N=%d", count), diags) ||
            !og_find_sizes(&sizes, graph, &arguments) ||
            !og_bind_random_inputs(&run, &sizes, &arguments) || !og_prepare_call(&run) ||
            !og_time_run(&run, 0, &times))
            return false;
        *rate = 2.0 * CHAIN * count / times.best;
    }
    return true;
}

bool og_measure_arithmetic(og_limits *limits, const og_run *run)
{
    if (limits->f32_flops > 0)
        return true;
    if (run->descriptor->device)
        return fmas_on_device(limits, run->diags, OG_F32, &limits->f32_flops) &&
               fmas_on_device(limits, run->diags, OG_F64, &limits->f64_flops);
    int vector_bytes = limits->target->variants[0].vector_bytes;
    limits->f32_flops = best_round(limits, (member){multiply_and_add, .vector_bytes = vector_bytes},
                                   multiplying_seconds);
    limits->f64_flops = limits->f32_flops / 2; /* the same units, with half the lanes */
    return true;
}
