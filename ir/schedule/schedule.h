/* How a kernel runs on its target: loop order, tiles, lanes, unrolling, packing, scratch memory and
 * the cut into tasks. The `schedule` pass decides all of it, and code generation emits what it is
 * told. */
#ifndef OG_IR_SCHEDULE_SCHEDULE_H
#define OG_IR_SCHEDULE_SCHEDULE_H

#include "ir/program/program.h"
#include "ir/schedule/cpu.h"
#include "ir/schedule/gpu.h"

/* Steps that share a kernel share its schedule. It is for CPUs or for a GPU, never both. */
typedef struct og_schedule {
    OG_LIST(const og_cpu_schedule *) cpus; /* one for each of the target's variants */
    const og_gpu_schedule *gpu;
} og_schedule;

/* The most that a thread needs of the workspace, whichever way a step runs. */
int64_t og_task_scratch_bytes(const og_step *step);

/* A step's schedule, if it has one: a heading for each variant, and under it a line of
 * `name: decision` for each decision. Every line is indented. */
void og_print_schedule(og_text *out, const og_step *step);
/* The `schedule` form of a dump. */
void og_print_schedules(og_text *out, const og_program *program);

/* False, with an error, unless every kernel has a schedule that code generation can follow. */
bool og_verify_schedules(const og_program *program, og_diags *diags);

#endif
