/* Launches a program's kernels on the runtime's threads. */
#include "codegen/cpu/cpu.h"

#include "codegen/cpu/kernels.h"
#include "codegen/host/mpi.h"
#include "codegen/llvm/parts.h"
#include "ir/schedule/schedule.h"

typedef struct {
    int variant;
    og_map functions; /* by schedule */
    og_map tiles;     /* an og_tile_function, by step */
    LLVMValueRef closure;
    int closure_words;
} launcher;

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
    og_each (extent, kernel->clamped_extents)
        set_word(host, word++, og_host_size(host, *extent));
}

static void run_parallel(og_host *host, const og_cpu_schedule *schedule, LLVMValueRef function,
                         LLVMValueRef count, LLVMValueRef cost)
{
    LLVMValueRef arguments[] = {host->call, function, ((launcher *)host->state)->closure, count,
                                cost};
    og_call_runtime(host->unit,
                    schedule->task_scratch_bytes ? "og_call_parallel_with_scratch"
                                                 : "og_call_parallel",
                    host->unit->void_type, arguments, 5);
}

static void run_phases(og_host *host, const og_cpu_schedule *schedule, LLVMValueRef function,
                       LLVMValueRef tasks, LLVMValueRef time)
{
    og_unit *unit = host->unit;
    int stages = og_chunked_phases(schedule);
    int count = stages + (schedule->kernel->last.stores.count > 0);
    LLVMValueRef chunks = og_host_size(host, schedule->chunks), none = og_i64(unit, 0);
    LLVMValueRef is_whole = og_compare(unit, chunks, LLVMIntEQ, og_i64(unit, 1));
    LLVMValueRef first = og_choose(unit, is_whole, og_i64(unit, -1), none);
    og_for phases =
        og_begin_for(unit, first, og_choose(unit, is_whole, none, og_i64(unit, count)), 1);
    set_word(host, OG_WORD_PHASE, phases.counter);
    LLVMValueRef is_last = og_compare(unit, phases.counter, LLVMIntEQ, og_i64(unit, stages));
    run_parallel(host, schedule, function,
                 og_choose(unit, is_last, tasks, og_mul(unit, tasks, chunks)),
                 og_choose(unit, is_last, none, time));
    og_end_for(unit, &phases);
}

static uint32_t features_of(const og_cpu_schedule *schedule)
{
    return schedule->product ? schedule->product->microkernel->needs : 0;
}

static void run_schedule(og_host *host, const og_cpu_schedule *schedule)
{
    launcher *l = host->state;
    LLVMValueRef function = og_map_find_at(&l->functions, schedule);
    int scope = og_open_scope(&host->emitter);
    LLVMValueRef tasks = og_host_size(host, schedule->tasks);
    LLVMValueRef time = og_host_size(host, schedule->nanoseconds);
    if (schedule->scratch_cells)
        run_phases(host, schedule, function, tasks, time);
    else
        run_parallel(host, schedule, function, tasks, time);
    og_close_scope(&host->emitter, scope);
}

static LLVMValueRef applies(og_host *host, const og_cpu_schedule *schedule)
{
    og_unit *unit = host->unit;
    if (schedule->condition)
        return LLVMBuildIsNotNull(unit->builder, og_host_size(host, schedule->condition), "");
    LLVMValueRef features = og_call_runtime(unit, "og_machine_features", unit->i32, NULL, 0);
    LLVMValueRef needs = og_i32(unit, features_of(schedule));
    return og_compare(unit, og_and(unit, features, needs), LLVMIntEQ, needs);
}

static void run_best(og_host *host, const og_cpu_schedule *schedule)
{
    if (!schedule->fallback) {
        run_schedule(host, schedule);
        return;
    }
    og_branch branch = og_if(host->unit, applies(host, schedule));
    run_schedule(host, schedule);
    og_else(host->unit, &branch);
    run_best(host, schedule->fallback);
    og_end_if(host->unit, &branch);
}

static void launch(og_host *host, const og_step *step)
{
    const launcher *l = host->state;
    fill_closure(host, step);
    run_best(host, step->schedule->cpus.items[l->variant]);
    og_host_check_fault(host, step->kernel);
}

static void call(og_host *host, const og_step *step)
{
    if (step->node->op == OG_COLLECTIVE) {
        og_emit_collective(host, step, NULL);
        return;
    }
    og_exprs *pool = host->program->graph->exprs;
    LLVMValueRef from = og_buffer_address(host, step->buffers.items[0]);
    LLVMValueRef to = og_buffer_address(host, step->buffers.items[1]);
    og_shape keys = step->node->operands[0]->shape;
    int last = keys.rank - 1;
    LLVMValueRef arguments[6] = {host->call, from, [5] = to};
    arguments[2] = og_host_size(host, og_expr_product(pool, keys.extents, last));
    arguments[3] = og_host_size(host, keys.extents[last]);
    if (step->node->op == OG_SORT) {
        arguments[4] = og_buffer_address(host, step->scratch);
        og_call_runtime(host->unit,
                        step->node->dtype == OG_U64 ? "og_call_sort_u64" : "og_call_sort_u32",
                        host->unit->void_type, arguments, 6);
        return;
    }
    arguments[4] = og_host_size(host, step->node->shape.extents[last]);
    og_host_try(host,
                og_call_runtime(host->unit, "og_call_top_indices", host->unit->i32, arguments, 6));
}

static void run_tiles(og_host *host, const og_step *step)
{
    const launcher *l = host->state;
    const og_tile_function *tiles = og_map_find_at(&l->tiles, step);
    set_word(host, OG_TILE_ARGUMENTS, host->arguments);
    set_word(host, OG_TILE_WORKSPACE, host->workspace);
    set_word(host, OG_TILE_WEIGHTS, host->weights);
    for (int i = 0; i < tiles->symbols.count; i++)
        set_word(host, OG_FIRST_TILE_SYMBOL + i, og_host_size(host, tiles->symbols.items[i]));
    LLVMValueRef arguments[] = {host->call, tiles->function, l->closure,
                                og_host_size(host, step->count)};
    og_call_runtime(host->unit, "og_call_tiles", host->unit->void_type, arguments, 4);
}

static void begin(og_host *host)
{
    launcher *l = host->state;
    l->closure = og_stack_array(host->unit, host->unit->i64, l->closure_words);
}

static LLVMValueRef emit_kernel(og_unit *unit, og_graph *graph, const og_cpu_schedule *schedule,
                                const og_cpu *cpu)
{
    og_cpu extended = og_cpu_using(unit->arena, cpu, features_of(schedule));
    if (schedule->avoids_gathers)
        extended = og_cpu_without_gathers(unit->arena, extended);
    og_unit *part = og_next_part(unit);
    og_task task = og_begin_task(part, graph, schedule, &extended);
    (schedule->product                   ? og_emit_product
     : !schedule->attention              ? og_emit_grid
     : schedule->attention->chunk_length ? og_emit_few_queries
                                         : og_emit_attention)(&task);
    LLVMBuildRetVoid(part->builder);
    return og_import_function(unit, part, task.function);
}

static void make_room(launcher *l, int words)
{
    l->closure_words = words > l->closure_words ? words : l->closure_words;
}

LLVMValueRef og_emit_cpu_body(og_unit *unit, og_program *program, int variant, uint32_t *needs)
{
    static const og_backend backend = {
        .launch = launch, .call = call, .tiles = run_tiles, .begin = begin};
    const og_cpu *cpu = &unit->options->target.variants[variant];
    launcher l = {variant, .functions.arena = unit->arena, .tiles.arena = unit->arena,
                  .closure_words = OG_FIRST_SLOT_WORD};
    og_each (step, program->steps) {
        if (!step->schedule)
            continue;
        for (const og_cpu_schedule *schedule = step->schedule->cpus.items[variant]; schedule;
             schedule = schedule->fallback) {
            void **function = og_map_slot_at(&l.functions, schedule);
            if (!*function)
                *function = emit_kernel(unit, program->graph, schedule, cpu);
            *needs |= schedule->fallback ? 0 : features_of(schedule);
        }
        const og_kernel *kernel = step->kernel;
        make_room(&l, OG_FIRST_SLOT_WORD + kernel->slots.count + kernel->symbols.count +
                          kernel->clamped_extents.count);
    }
    og_each (step, program->steps) {
        if (step->kind != OG_STEP_TILES)
            continue;
        og_tile_function tiles = og_emit_tiles(unit, program, cpu, &backend, &l, step);
        *og_map_slot_at(&l.tiles, step) = og_copy(unit->arena, &tiles, 1, sizeof tiles);
        make_room(&l, OG_FIRST_TILE_SYMBOL + tiles.symbols.count);
    }
    return og_emit_host(unit, program, cpu, &backend, &l);
}
