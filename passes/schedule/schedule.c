#include "passes/passes.h"
#include "passes/schedule/cpu/cpu.h"
#include "passes/schedule/cpu/pack.h"
#include "passes/schedule/empty.h"
#include "passes/schedule/gpu/gpu.h"

static og_schedule *schedule_step(og_program *program, const og_step *step,
                                  const og_pass_options *options)
{
    og_arena *arena = program->graph->arena;
    const og_target *target = options->target;
    og_schedule *schedule = OG_NEW(arena, og_schedule);
    if (target->cuda) {
        schedule->gpu = og_schedule_for_gpu(program, target, step);
        return schedule;
    }
    for (int i = 0; i < target->variant_count; i++) {
        og_cpu_scheduler scheduler = {program, &target->variants[i], .optimise = options->optimise};
        OG_PUSH(arena, schedule->cpus, og_schedule_for_cpu(&scheduler, step));
    }
    return schedule;
}

/* At most one of a kernel's schedules has any. */
static const og_expr *scratch_cells(const og_cpu_schedule *cpu)
{
    return cpu->scratch_cells || !cpu->fallback ? cpu->scratch_cells : scratch_cells(cpu->fallback);
}

/* Its phases pass their work on through scratch, even if that is empty. */
static bool has_phases(const og_gpu_schedule *gpu)
{
    og_each (variant, gpu->variants)
        if ((*variant)->phases->max > 1)
            return true;
    return false;
}

static og_buffer *add_scratch(og_program *program, const og_schedule *schedule)
{
    const og_expr *count =
        schedule->gpu ? schedule->gpu->scratch_bytes : scratch_cells(schedule->cpus.items[0]);
    if (!count || (schedule->gpu && og_expr_is(count, 0) && !has_phases(schedule->gpu)))
        return NULL;
    return og_add_buffer(program, OG_BUFFER_TEMPORARY, "partials", schedule->gpu ? OG_U8 : OG_I64,
                         count);
}

/* On a CPU, the runtime does every call. */
static bool needs_schedule(const og_step *step, const og_target *target)
{
    return step->kind == OG_STEP_KERNEL ||
           (target->cuda && step->kind == OG_STEP_CALL && og_orders_rows(step->node->op));
}

/* By the node, since its buffer may have become one of another shape. */
static og_buffer *add_sorting_scratch(og_program *program, const og_node *keys)
{
    og_exprs *pool = program->graph->exprs;
    const og_expr *length = keys->shape.extents[keys->shape.rank - 1];
    const og_expr *counts = og_expr_div(pool, og_sorting_bytes(pool, length),
                                        og_int(pool, og_dtype_bytes(keys->dtype)));
    return og_add_buffer(program, OG_BUFFER_TEMPORARY, "sorting", keys->dtype,
                         og_expr_add(pool, og_element_count(pool, keys->shape), counts));
}

bool og_schedule_kernels(og_graph *graph, const og_pass_options *options)
{
    og_program *program = graph->program;
    if (options->target->cuda)
        og_gpu_arrange_weights(program, options->target);
    else
        og_pack_products(program, options->target);
    og_map schedules = {.arena = graph->arena};
    og_each (step, program->steps) {
        if (!options->target->cuda && step->kind == OG_STEP_CALL && step->node->op == OG_SORT)
            step->scratch = add_sorting_scratch(program, step->node->operands[0]);
        if (!needs_schedule(step, options->target))
            continue;
        const void *key = step->kernel ? (const void *)step->kernel : step;
        void **known = og_map_slot(&schedules, (const void *)&key, sizeof key);
        if (!*known)
            *known = schedule_step(program, step, options);
        step->schedule = *known;
        step->scratch = add_scratch(program, step->schedule);
        if (og_task_scratch_bytes(step) > program->task_scratch_bytes)
            program->task_scratch_bytes = og_task_scratch_bytes(step);
    }
    og_skip_unneeded_steps(program);
    return true;
}
