/* Launches a program's kernels on the runtime's threads. */
#include "codegen/cpu.h"

#include "codegen/mpi.h"

/* Roughly how many vector instructions' worth of lanes a core gets through in a nanosecond. */
enum { LANE_OPS_PER_NANOSECOND = 40 };

typedef struct {
    og_cpu_plan plan;
    LLVMValueRef function;
} compiled_kernel;

typedef struct {
    og_map kernels;
    LLVMValueRef closure;
    int closure_words;
} launcher;

og_buffer *og_add_buffer(og_program *program, og_buffer_kind kind, const char *name, og_dtype dtype,
                         const og_expr *count)
{
    og_arena *arena = program->graph->arena;
    og_buffer *buffer = OG_NEW(arena, og_buffer);
    *buffer = (og_buffer){kind, program->buffers.count, name, dtype,
                          .shape = {1, (const og_expr *const *)og_copy(arena, (const void *)&count,
                                                                       1, sizeof(void *))}};
    OG_PUSH(arena, program->buffers, buffer);
    return buffer;
}

void og_schedule_cpu(og_program *program, const og_target *target)
{
    og_each (step, program->steps) {
        if (step->kind != OG_STEP_KERNEL || step->kernel->kind == OG_KERNEL_MAP)
            continue;
        const og_expr *cells =
            og_plan_kernel(program, step->kernel, &target->variants[0]).scratch_cells;
        if (cells)
            step->scratch = og_add_buffer(program, OG_BUFFER_TEMPORARY, "partials", OG_I64, cells);
    }
}

static void set_word(og_host *host, int word, LLVMValueRef value)
{
    og_unit *unit = host->unit;
    const launcher *l = host->state;
    og_put(unit, og_element(unit, unit->i64, l->closure, og_i64(unit, word)), value);
}

LLVMValueRef og_fill_closure(og_host *host, const og_step *step)
{
    const og_kernel *kernel = step->kernel;
    int word = OG_FIRST_SLOT_WORD;
    if (kernel->draws)
        set_word(host, OG_WORD_GENERATOR, og_host_generator(host));
    if (kernel->faults)
        set_word(host, OG_WORD_FAULT, host->emitter.fault);
    if (step->scratch)
        set_word(host, OG_WORD_SCRATCH, og_buffer_address(host, step->scratch));
    og_each (buffer, step->buffers)
        set_word(host, word++, og_buffer_address(host, *buffer));
    og_each (symbol, kernel->symbols)
        set_word(host, word++, og_host_size(host, *symbol));
    return ((launcher *)host->state)->closure;
}

static void run_parallel(og_host *host, LLVMValueRef function, LLVMValueRef count,
                         LLVMValueRef cost)
{
    LLVMValueRef arguments[] = {host->call, function, ((launcher *)host->state)->closure, count,
                                cost};
    og_call_runtime(host->unit, "og_call_parallel", host->unit->void_type, arguments, 5);
}

void og_run_tasks(og_host *host, LLVMValueRef function, const og_expr *count, const og_expr *cost)
{
    LLVMValueRef tasks = og_host_size(host, count);
    run_parallel(host, function, tasks, og_host_size(host, cost));
}

static void launch_phases(og_host *host, const compiled_kernel *compiled, const og_expr *tasks,
                          const og_expr *cost)
{
    og_unit *unit = host->unit;
    const og_kernel *kernel = compiled->plan.kernel;
    int stages = kernel->stages.count;
    LLVMValueRef count = og_host_size(host, tasks), time = og_host_size(host, cost);
    LLVMValueRef chunks = og_host_size(host, compiled->plan.chunks);
    LLVMValueRef is_whole = og_compare(unit, chunks, LLVMIntEQ, og_i64(unit, 1));
    LLVMValueRef end = og_choose(unit, is_whole, og_i64(unit, 0),
                                 og_i64(unit, stages + (kernel->last.stores.count > 0)));
    og_for phases =
        og_begin_for(unit, LLVMBuildSExt(unit->builder, is_whole, unit->i64, ""), end, 1);
    set_word(host, OG_WORD_PHASE, phases.counter);
    LLVMValueRef is_last = og_compare(unit, phases.counter, LLVMIntEQ, og_i64(unit, stages));
    run_parallel(host, compiled->function,
                 og_choose(unit, is_last, count, og_mul(unit, count, chunks)),
                 og_choose(unit, is_last, og_i64(unit, 0), time));
    og_end_for(unit, &phases);
}

static void launch(og_host *host, const og_step *step)
{
    launcher *l = host->state;
    og_graph *graph = host->program->graph;
    og_exprs *pool = graph->exprs;
    const compiled_kernel *compiled =
        og_map_find(&l->kernels, (const void *)&step->kernel, sizeof(void *));
    const og_cpu_plan *plan = &compiled->plan;
    og_fill_closure(host, step);

    og_expr_list grid = og_grid_of(graph, plan);
    const og_expr *tasks = og_expr_product(pool, grid.items, grid.count);
    const og_expr *points = og_expr_mul(pool, og_iteration_count(pool, plan->kernel->outer),
                                        og_iteration_count(pool, plan->kernel->inner));
    int per_nanosecond = LANE_OPS_PER_NANOSECOND * plan->lanes / 8 + 1;
    const og_expr *cost =
        og_expr_scale(pool, og_expr_div(pool, points, og_int(pool, per_nanosecond)), plan->cost);
    if (plan->scratch_cells)
        launch_phases(host, compiled, tasks, cost);
    else
        og_run_tasks(host, compiled->function, tasks, cost);
    og_host_check_fault(host, step->kernel);
}

static void call(og_host *host, const og_step *step)
{
    og_exprs *pool = host->program->graph->exprs;
    LLVMValueRef from = og_buffer_address(host, step->buffers.items[0]);
    LLVMValueRef to = og_buffer_address(host, step->buffers.items[1]);
    if (step->node->op == OG_COLLECTIVE) {
        og_emit_collective(host, step, from, to);
        return;
    }
    og_shape keys = step->node->operands[0]->shape;
    int last = keys.rank - 1;
    LLVMValueRef arguments[6] = {host->call, from, [5] = to};
    arguments[2] = og_host_size(host, og_expr_product(pool, keys.extents, last));
    arguments[3] = og_host_size(host, keys.extents[last]);
    arguments[4] = og_host_size(host, step->node->shape.extents[last]);
    og_host_try(host,
                og_call_runtime(host->unit, "og_call_top_indices", host->unit->i32, arguments, 6));
}

static void begin(og_host *host)
{
    launcher *l = host->state;
    l->closure = og_stack_array(host->unit, host->unit->i64, l->closure_words);
}

LLVMValueRef og_emit_body(og_unit *unit, og_program *program, const og_cpu *cpu)
{
    static const og_backend backend = {.launch = launch, .call = call, .begin = begin};
    launcher l = {.kernels.arena = unit->arena, .closure_words = OG_FIRST_SLOT_WORD};
    og_each (step, program->steps) {
        const og_kernel *kernel = step->kernel;
        void **slot =
            kernel ? og_map_slot(&l.kernels, (const void *)&kernel, sizeof(void *)) : NULL;
        if (!slot || *slot)
            continue;
        compiled_kernel *compiled = *slot = OG_NEW(unit->arena, compiled_kernel);
        compiled->plan = og_plan_kernel(program, kernel, cpu);
        compiled->function = og_emit_task(unit, program->graph, &compiled->plan, cpu);
        int words = OG_FIRST_SLOT_WORD + kernel->slots.count + kernel->symbols.count;
        l.closure_words = words > l.closure_words ? words : l.closure_words;
    }
    return og_emit_host(unit, program, cpu, &backend, &l);
}
