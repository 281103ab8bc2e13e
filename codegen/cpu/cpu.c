/* Launches a program's kernels on the runtime's threads. */
#include "codegen/cpu/cpu.h"

#include "codegen/cpu/product.h"
#include "codegen/host/mpi.h"

/* Roughly, for one core. It decides only whether a kernel is worth sharing among threads. */
enum { INSTRUCTIONS_PER_NANOSECOND = 5 };

typedef struct {
    LLVMValueRef function;
    const og_expr *tasks, *nanoseconds;
    const og_expr *chunks; /* NULL if it is never run in phases */
    int stages, phases;
} compiled_kernel;

typedef struct {
    og_map kernels;
    LLVMValueRef closure;
    int closure_words;
} launcher;

void og_schedule_cpu(og_program *program, const og_target *target)
{
    og_pack_products(program, target);
    og_each (step, program->steps) {
        if (!step->kernel ||
            (step->kernel->kind != OG_KERNEL_REDUCE && step->kernel->kind != OG_KERNEL_SCAN))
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

static void fill_closure(og_host *host, const og_step *step)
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
}

static void run_parallel(og_host *host, LLVMValueRef function, LLVMValueRef count,
                         LLVMValueRef cost)
{
    LLVMValueRef arguments[] = {host->call, function, ((launcher *)host->state)->closure, count,
                                cost};
    og_call_runtime(host->unit, "og_call_parallel", host->unit->void_type, arguments, 5);
}

static void run_phases(og_host *host, const compiled_kernel *compiled, LLVMValueRef tasks,
                       LLVMValueRef time)
{
    og_unit *unit = host->unit;
    LLVMValueRef chunks = og_host_size(host, compiled->chunks), none = og_i64(unit, 0);
    LLVMValueRef is_whole = og_compare(unit, chunks, LLVMIntEQ, og_i64(unit, 1));
    LLVMValueRef first = og_choose(unit, is_whole, og_i64(unit, -1), none);
    og_for phases = og_begin_for(
        unit, first, og_choose(unit, is_whole, none, og_i64(unit, compiled->phases)), 1);
    set_word(host, OG_WORD_PHASE, phases.counter);
    LLVMValueRef is_last =
        og_compare(unit, phases.counter, LLVMIntEQ, og_i64(unit, compiled->stages));
    run_parallel(host, compiled->function,
                 og_choose(unit, is_last, tasks, og_mul(unit, tasks, chunks)),
                 og_choose(unit, is_last, none, time));
    og_end_for(unit, &phases);
}

static void launch(og_host *host, const og_step *step)
{
    launcher *l = host->state;
    const compiled_kernel *compiled =
        og_map_find(&l->kernels, (const void *)&step->kernel, sizeof(void *));
    fill_closure(host, step);
    LLVMValueRef tasks = og_host_size(host, compiled->tasks);
    LLVMValueRef time = og_host_size(host, compiled->nanoseconds);
    if (compiled->chunks)
        run_phases(host, compiled, tasks, time);
    else
        run_parallel(host, compiled->function, tasks, time);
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

static compiled_kernel compile(og_unit *unit, og_program *program, const og_kernel *kernel,
                               const og_cpu *cpu)
{
    og_exprs *pool = program->graph->exprs;
    compiled_kernel compiled = {0};
    int cost = 1, lanes = cpu->vector_bytes / 4;
    if (kernel->kind == OG_KERNEL_CONTRACT) {
        compiled.function = og_emit_product(unit, program, kernel, cpu, &compiled.tasks);
    } else {
        og_cpu_plan plan = og_plan_kernel(program, kernel, cpu);
        if (unit->options->unoptimised)
            plan.interleave = 1;
        og_expr_list grid = og_grid_of(program->graph, &plan);
        compiled.function = og_emit_task(unit, program->graph, &plan, cpu);
        compiled.tasks = og_expr_product(pool, grid.items, grid.count);
        compiled.chunks = plan.scratch_cells ? plan.chunks : NULL;
        kernel = plan.kernel;
        compiled.stages = kernel->stages.count;
        compiled.phases = compiled.stages + (kernel->last.stores.count > 0);
        cost = plan.cost;
        lanes = plan.lanes;
    }
    const og_expr *points = og_expr_mul(pool, og_iteration_count(pool, kernel->outer),
                                        og_iteration_count(pool, kernel->inner));
    const og_expr *rate = og_int(pool, (int64_t)lanes * INSTRUCTIONS_PER_NANOSECOND);
    compiled.nanoseconds = og_expr_scale(pool, og_expr_div(pool, points, rate), cost);
    return compiled;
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
        *compiled = compile(unit, program, kernel, cpu);
        int words = OG_FIRST_SLOT_WORD + kernel->slots.count + kernel->symbols.count;
        l.closure_words = words > l.closure_words ? words : l.closure_words;
    }
    return og_emit_host(unit, program, cpu, &backend, &l);
}
