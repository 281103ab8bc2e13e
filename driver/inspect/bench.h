/* The parts of `opgraph bench`. docs/inspect.md describes the document that they make. */
#ifndef OG_DRIVER_INSPECT_BENCH_H
#define OG_DRIVER_INSPECT_BENCH_H

#include "driver/inspect/json.h"
#include "driver/inspect/work.h"

/* random_inputs.c: gives a run those of the arguments that are its graph's, and random values for
 * the other inputs. Every size of the graph must be known. */
bool og_bind_random_inputs(og_run *run, const og_sizes *sizes, const og_arguments *given);

/* stopwatch.c */
typedef struct og_times {
    double median, best; /* of a whole call, in seconds */
    int64_t calls;
    /* By position among all of the program's steps: */
    double *steps; /* the median time */
    int64_t *runs; /* in the last call; all of a kernel's tiles are one */
} og_times;

/* Calls a prepared run over and over: first plainly, and then, unless `step_count` is 0, with its
 * profiler. False after reporting a failed call. */
bool og_time_run(og_run *run, int step_count, og_times *times);

/* limits.c: what the machine can do, measured when first asked. Set the first four fields and
 * `copies.arena`; `run` is a prepared one, whose threads or device are used. */
typedef struct og_limits {
    og_module *module;
    const og_target *target;
    const char *target_name;
    int threads;
    double f32_flops, f64_flops; /* in a second */
    og_map copies;
} og_limits;

bool og_measure_arithmetic(og_limits *limits, const og_run *run);
/* Bytes read and written in a second, by a copy that moves `bytes` in all. */
bool og_measure_copy(og_limits *limits, const og_run *run, int64_t bytes, double *rate);

/* distance.c: how far --quantize and --precision move the outputs. */
typedef struct og_unrounded og_unrounded;
/* The same compilation without them, loaded; NULL after an error. */
const og_unrounded *og_compile_unrounded(const og_compilation *rounded);
/* Calls both libraries' graph at `position`, and sets "distances" in `result`. */
bool og_describe_distances(const og_unrounded *unrounded, int position, const og_run *timed,
                           const og_arguments *arguments, json_t *result);

/* table.c */
void og_write_timings(og_text *out, const json_t *document);

#endif
