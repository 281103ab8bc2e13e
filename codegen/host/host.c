#include "codegen/host/host.h"

#include "codegen/host/mpi.h"
#include "codegen/host/private.h"
#include "ir/schedule/schedule.h"
#include "runtime/abi.h"

/* LLVM's register allocator takes quadratic time over values that live across thousands of calls,
 * so after this many steps all that the body knows is forgotten, or fetched again from the stack.
 */
enum { STEPS_REMEMBERED = 64 };

static LLVMValueRef argument(og_host *host, int position)
{
    og_unit *unit = host->unit;
    return og_load(unit, unit->pointer, og_word_at(unit, unit->pointer, host->arguments, position));
}

LLVMValueRef og_host_size(og_host *host, const og_expr *size)
{
    return og_emit_index(&host->emitter, size);
}

static void define_symbol(og_host *host, const og_expr *symbol, LLVMValueRef value)
{
    void **variable = og_map_slot(&host->variables, &symbol->id, sizeof symbol->id);
    if (*variable) /* what was worked out from its old value is stale */
        og_close_scope(&host->emitter, 0);
    else
        *variable = og_variable(host->unit, host->unit->i64);
    og_set(host->unit, *variable, value);
}

static LLVMValueRef captured(const og_host *host, LLVMTypeRef type, int word)
{
    og_unit *unit = host->unit;
    return og_load(unit, type,
                   og_word_at(unit, unit->i64, LLVMGetParam(host->tiles->function, 0), word));
}

static LLVMValueRef fetch_symbol(og_emitter *e, const og_expr *symbol)
{
    const og_host *host = e->state;
    LLVMValueRef variable = og_map_find(&host->variables, &symbol->id, sizeof symbol->id);
    if (variable)
        return og_get(e->unit, variable);
    og_expr_list *symbols = &host->tiles->symbols;
    int position = 0;
    while (position < symbols->count && symbols->items[position] != symbol)
        position++;
    if (position == symbols->count)
        OG_PUSH(e->unit->arena, *symbols, symbol);
    return captured(host, e->unit->i64, OG_FIRST_TILE_SYMBOL + position);
}

enum { SAVED_WORKSPACE = 2 };

/* Leaves the body knowing nothing that an earlier block worked out. */
static void forget(og_host *host)
{
    LLVMValueRef *kept[] = {&host->call, &host->arguments, &host->workspace, &host->weights};
    og_close_scope(&host->emitter, 0);
    for (int i = 0; i < OG_COUNT(kept); i++)
        *kept[i] = og_get(host->unit, host->saved[i]);
}

static LLVMBasicBlockRef start_afresh(og_host *host)
{
    LLVMBasicBlockRef next = og_new_block(host->unit, "steps");
    LLVMBuildBr(host->unit->builder, next);
    LLVMPositionBuilderAtEnd(host->unit->builder, next);
    forget(host);
    return next;
}

static LLVMValueRef host_holds(og_host *host, const og_expr *condition)
{
    return LLVMBuildIsNotNull(host->unit->builder, og_host_size(host, condition), "");
}

LLVMValueRef og_buffer_address(og_host *host, const og_buffer *buffer)
{
    og_unit *unit = host->unit;
    if (buffer->kind == OG_BUFFER_INPUT)
        return argument(host, buffer->port);
    if (buffer->kind == OG_BUFFER_OUTPUT)
        return argument(host, host->output_arguments[buffer->port]);
    LLVMValueRef offset = og_host_size(host, buffer->offset);
    if (buffer->twin) {
        LLVMValueRef other = og_host_size(host, buffer->twin->offset);
        offset = og_choose(unit, host_holds(host, buffer->turn), other, offset);
    }
    LLVMValueRef base = buffer->kind == OG_BUFFER_WEIGHT ? host->weights
                        : buffer->is_per_tile            ? LLVMGetParam(host->tiles->function, 3)
                                                         : host->workspace;
    return og_element(unit, unit->i8, base, offset);
}

void og_host_try(og_host *host, LLVMValueRef status)
{
    og_unit *unit = host->unit;
    og_branch failed = og_if_rarely(unit, LLVMBuildIsNotNull(unit->builder, status, ""));
    LLVMBuildRet(unit->builder, status);
    og_end_if(unit, &failed);
}

static void fail(og_host *host, og_failure failure, const char *message, LLVMValueRef values)
{
    og_unit *unit = host->unit;
    LLVMValueRef arguments[] = {host->call, og_i32(unit, failure),
                                og_string_constant(unit, message), values};
    LLVMBuildRet(unit->builder, og_call_runtime(unit, "og_call_fail", unit->i32, arguments, 4));
}

static const char *with_place(og_arena *arena, og_span span, const char *message)
{
    return span.source ? og_format(arena, "%s: %s", og_span_place(arena, span), message) : message;
}

const char *og_fault_message(og_arena *arena, const og_program *program, int slot)
{
    return with_place(arena, program->faults.items[slot],
                      "index {} is out of range for an axis of extent {}");
}

static void check_fault_among(og_host *host, og_value_list values)
{
    og_unit *unit = host->unit;
    LLVMValueRef fault = host->emitter.fault, slot = NULL;
    og_each (item, values) {
        const og_value *value = *item;
        if (value->kind != OG_VALUE_CHECKED)
            continue;
        slot = slot ? slot : og_load(unit, unit->i64, fault);
        og_branch found =
            og_if_rarely(unit, og_compare(unit, slot, LLVMIntEQ, og_i64(unit, value->slot + 1)));
        fail(host, OG_FAILED_INDEX, og_fault_message(unit->arena, host->program, value->slot),
             og_word_at(unit, unit->i64, fault, OG_FAULT_INDEX));
        og_end_if(unit, &found);
    }
}

void og_host_check_fault(og_host *host, const og_kernel *kernel)
{
    if (kernel->faults)
        check_fault_among(host, og_kernel_values(host->unit->arena, kernel));
}

LLVMValueRef og_checked_size(og_host *host, const og_expr *size, og_span span)
{
    og_unit *unit = host->unit;
    og_emitter *e = &host->emitter;
    e->overflowed = og_integer(unit->i1, false);
    LLVMValueRef value = og_emit_index(e, size);
    if (!LLVMIsNull(e->overflowed)) {
        og_branch overflowed = og_if_rarely(unit, e->overflowed);
        fail(host, OG_FAILED_SIZE,
             with_place(unit->arena, span, "a size is too large: it overflows 64 bits"),
             LLVMConstNull(unit->pointer));
        og_end_if(unit, &overflowed);
    }
    e->overflowed = NULL;
    return value;
}

static void emit_check(og_host *host, const og_check *check)
{
    og_unit *unit = host->unit;
    LLVMValueRef holds = og_checked_size(host, check->holds, check->span);
    og_branch failed = og_if_rarely(unit, LLVMBuildIsNull(unit->builder, holds, ""));
    int scope = og_open_scope(&host->emitter);
    for (int i = 0; i < OG_MAX_CHECK_VALUES && check->values[i]; i++)
        og_put(unit, og_word_at(unit, unit->i64, host->reported, i),
               og_host_size(host, check->values[i]));
    fail(host, OG_FAILED_SIZE, with_place(unit->arena, check->span, check->message),
         host->reported);
    og_close_scope(&host->emitter, scope);
    og_end_if(unit, &failed);
}

void og_load_generator(og_emitter *e, LLVMValueRef generator)
{
    og_unit *unit = e->unit;
    e->seed = og_load(unit, unit->i64, generator);
    e->call = og_load(unit, unit->i64, og_word_at(unit, unit->i64, generator, 1));
}

LLVMValueRef og_host_generator(og_host *host)
{
    return og_call_runtime(host->unit, "og_call_generator", host->unit->pointer, &host->call, 1);
}

static void emit_binding(og_host *host, const og_step *step)
{
    og_unit *unit = host->unit;
    og_emitter *e = &host->emitter;
    e->slots = OG_ARRAY(unit->arena, LLVMValueRef, step->buffers.count);
    for (int i = 0; i < step->buffers.count; i++)
        e->slots[i] = og_buffer_address(host, step->buffers.items[i]);
    const og_value *value = og_expand_value(&host->program->values, step->value);
    og_value_list parts = og_values_under(unit->arena, value);
    int scope = og_open_scope(e); /* slots mean other buffers in other steps */
    og_each (item, parts) {
        const og_value *part = *item;
        if (part->kind == OG_VALUE_ARGUMENT)
            e->slots[part->slot] =
                og_load(unit, og_storage_type(unit, part->dtype), e->slots[part->slot]);
        else if (part->kind == OG_VALUE_APPLY && part->op == OG_RANDOM)
            og_load_generator(e, og_host_generator(host));
    }
    LLVMValueRef bound = og_emit_value(e, value);
    og_close_scope(e, scope);
    define_symbol(host, step->symbol, bound);
    check_fault_among(host, parts);
}

LLVMValueRef og_at_least_peak(og_host *host, LLVMValueRef bytes)
{
    og_unit *unit = host->unit;
    return host->peak ? og_emit_op(unit, OG_MAXIMUM, OG_I64,
                                   (LLVMValueRef[]){bytes, og_get(unit, host->peak)})
                      : bytes;
}

static void emit_reserve(og_host *host, const og_expr *bytes, const og_expr *kept)
{
    og_unit *unit = host->unit;
    og_announce_risk(host, false);
    LLVMValueRef arguments[4] = {host->call,
                                 og_checked_size(host, bytes, host->program->graph->span),
                                 [3] = host->saved[SAVED_WORKSPACE]};
    arguments[2] = og_host_size(host, kept);
    og_host_try(host, og_call_runtime(unit, "og_call_reserve", unit->i32, arguments, 4));
    if (host->peak)
        og_set(unit, host->peak, og_at_least_peak(host, arguments[1]));
    host->workspace = og_get(unit, host->saved[SAVED_WORKSPACE]);
    host->is_reserved = true;
}

static void mark_step(og_host *host, int number)
{
    og_unit *unit = host->unit;
    LLVMValueRef arguments[] = {host->call, og_i32(unit, number)};
    if (unit->options->profile)
        og_call_runtime(unit, "og_call_mark", unit->void_type, arguments, 2);
}

static void emit_launch(og_host *host, const og_backend *backend, const og_step *step)
{
    og_unit *unit = host->unit;
    const og_expr *condition =
        !step->needed      ? step->condition
        : !step->condition ? step->needed
                           : og_expr_min(host->emitter.exprs, step->condition, step->needed);
    if (!condition) {
        backend->launch(host, step);
        return;
    }
    og_branch due = og_if(unit, host_holds(host, condition));
    int scope = og_open_scope(&host->emitter);
    backend->launch(host, step);
    og_close_scope(&host->emitter, scope);
    og_end_if(unit, &due);
}

static int emit_steps(og_host *host, const og_backend *backend, int begin, int end);

/* Each of these two returns the number of the step that ends it. */
static int emit_branch(og_host *host, const og_backend *backend, int begin, int end)
{
    const og_step *steps = host->program->steps.items;
    LLVMValueRef holds = og_checked_size(host, steps[begin].condition, steps[begin].node->span);
    og_branch branch = og_if(host->unit, LLVMBuildIsNotNull(host->unit->builder, holds, ""));
    int last = emit_steps(host, backend, begin + 1, end);
    if (steps[last].kind == OG_STEP_ELSE) {
        og_else(host->unit, &branch);
        forget(host);
        last = emit_steps(host, backend, last + 1, end);
    }
    og_end_if(host->unit, &branch);
    forget(host);
    return last;
}

static int emit_loop(og_host *host, const og_backend *backend, int begin, int end)
{
    LLVMBasicBlockRef head = start_afresh(host);
    int last = emit_steps(host, backend, begin + 1, end);
    LLVMValueRef repeats = host_holds(host, host->program->steps.items[last].condition);
    LLVMBasicBlockRef after = og_new_block(host->unit, "done");
    LLVMBuildCondBr(host->unit->builder, repeats, head, after);
    LLVMPositionBuilderAtEnd(host->unit->builder, after);
    return last;
}

static bool needs_task_scratch(const og_host *host, const og_step *step)
{
    return step->kind == OG_STEP_IF || step->kind == OG_STEP_TILES
               ? host->program->task_scratch_bytes
               : og_task_scratch_bytes(step);
}

static int end_of_tiles(const og_program *program, int step)
{
    while (program->steps.items[step].kind != OG_STEP_END)
        step++;
    return step;
}

static bool reads_data(og_arena *arena, const og_value *value)
{
    bool reads = value->touches_memory;
    og_value_list parts = og_values_under(arena, value);
    og_each (part, parts)
        reads |= (*part)->kind == OG_VALUE_ARGUMENT || (*part)->kind == OG_VALUE_CHECKED ||
                 ((*part)->kind == OG_VALUE_APPLY && (*part)->op == OG_RANDOM);
    return reads;
}

/* A GPU's kernel goes on after a bad index. */
static bool can_fail(const og_host *host, const og_step *step)
{
    return step->kind == OG_STEP_CHECK ||
           (step->kind == OG_STEP_CALL && step->node->op != OG_COLLECTIVE) ||
           (step->kernel && step->kernel->faults && !host->unit->options->target.cuda);
}

static void announce_step(og_host *host, int number)
{
    const og_step *step = &host->program->steps.items[number];
    bool reads = step->kind == OG_STEP_BIND && reads_data(host->unit->arena, step->value);
    if (reads || can_fail(host, step))
        og_announce_risk(host, reads);
}

/* Stops at `end`, or at the step that closes the block, and returns which that is. */
static int emit_steps(og_host *host, const og_backend *backend, int begin, int end)
{
    const og_expr *none = og_int(host->emitter.exprs, 0);
    for (int i = begin; i < end; i++) {
        const og_step *step = &host->program->steps.items[i];
        if (i % STEPS_REMEMBERED == STEPS_REMEMBERED - 1)
            start_afresh(host);
        mark_step(host, i);
        if (host->program->graph->rank)
            announce_step(host, i);
        if (!host->is_reserved && needs_task_scratch(host, step))
            emit_reserve(host, none, none);
        switch (step->kind) {
        case OG_STEP_KERNEL: emit_launch(host, backend, step); break;
        case OG_STEP_CALL: backend->call(host, step); break;
        case OG_STEP_BIND: emit_binding(host, step); break;
        case OG_STEP_CHECK: emit_check(host, step->check); break;
        case OG_STEP_RESERVE: emit_reserve(host, step->bytes, step->kept); break;
        case OG_STEP_DECLARE: break;
        case OG_STEP_IF: i = emit_branch(host, backend, i, end); break;
        case OG_STEP_REPEAT: i = emit_loop(host, backend, i, end); break;
        case OG_STEP_TILES:
            backend->tiles(host, step);
            i = end_of_tiles(host->program, i);
            break;
        case OG_STEP_ELSE:
        case OG_STEP_END:
        case OG_STEP_WHILE: return i;
        }
    }
    return end;
}

static void save_addresses(og_host *host)
{
    og_unit *unit = host->unit;
    LLVMValueRef saved[] = {host->call, host->arguments, host->workspace, host->weights};
    for (int i = 0; i < OG_COUNT(saved); i++)
        host->saved[i] = og_variable_of(unit, saved[i]);
}

static og_host *new_host(og_unit *unit, og_program *program, const og_backend *backend, void *state)
{
    const og_graph *graph = program->graph;
    og_host *host = OG_NEW(unit->arena, og_host);
    *host = (og_host){
        .unit = unit,
        .program = program,
        .state = state,
        .variables.arena = unit->arena,
        .emitter = og_emitter_new(unit, graph->exprs),
        .output_arguments = OG_ARRAY(unit->arena, int, graph->outputs.count),
    };
    host->emitter.fetch = fetch_symbol;
    host->emitter.read = backend->read;
    host->emitter.state = host;
    for (int i = 0, next = graph->inputs.count; i < graph->outputs.count; i++) {
        host->output_arguments[i] = next;
        next += graph->outputs.items[i].partner < 0;
    }
    return host;
}

og_tile_function og_emit_tiles(og_unit *unit, og_program *program, const og_cpu *cpu,
                               const og_backend *backend, void *state, const og_step *step)
{
    LLVMTypeRef parameters[] = {unit->pointer, unit->i64, unit->i64, unit->pointer, unit->pointer};
    og_tile_function tiles = {
        .function = og_begin_function(
            unit, og_format(unit->arena, "tiles.%s", program->graph->name),
            LLVMFunctionType(unit->void_type, parameters, OG_COUNT(parameters), false), cpu)};
    og_skip_optimising(unit, tiles.function);
    og_host *host = new_host(unit, program, backend, state);
    host->tiles = &tiles;
    host->is_reserved = true;
    host->call = LLVMGetParam(tiles.function, 4);
    host->arguments = captured(host, unit->pointer, OG_TILE_ARGUMENTS);
    host->workspace = captured(host, unit->pointer, OG_TILE_WORKSPACE);
    host->weights = captured(host, unit->pointer, OG_TILE_WEIGHTS);
    save_addresses(host);
    if (backend->begin)
        backend->begin(host);

    int number = (int)(step - program->steps.items);
    og_for each =
        og_begin_for(unit, LLVMGetParam(tiles.function, 1), LLVMGetParam(tiles.function, 2), 1);
    define_symbol(host, step->symbol, each.counter);
    emit_steps(host, backend, number + 1, program->steps.count);
    og_end_for(unit, &each);
    LLVMBuildRetVoid(unit->builder);
    host->tiles = NULL;
    return tiles;
}

static void begin_body(og_host *host, LLVMValueRef sizes)
{
    og_unit *unit = host->unit;
    og_emitter *e = &host->emitter;
    const og_graph *graph = host->program->graph;
    for (int i = 0; i < graph->sizes.count; i++)
        define_symbol(host, graph->sizes.items[i],
                      og_load(unit, unit->i64, og_word_at(unit, unit->i64, sizes, i)));
    if (graph->rank)
        define_symbol(host, graph->rank, og_emit_rank(host));
    host->workspace = host->weights = LLVMConstNull(unit->pointer);
    if (host->program->weight_bytes)
        host->weights = og_call_runtime(unit, "og_call_weights", unit->pointer, &host->call, 1);
    save_addresses(host);
    if (graph->region_count)
        host->peak = og_variable_of(unit, og_i64(unit, 0));
    host->reported = og_stack_array(unit, unit->i64, OG_MAX_CHECK_VALUES);
    e->fault = og_stack_array(unit, unit->i64, OG_FAULT_WORDS);
    og_put(unit, e->fault, og_i64(unit, 0));
}

LLVMValueRef og_emit_host(og_unit *unit, og_program *program, const og_cpu *cpu,
                          const og_backend *backend, void *state)
{
    LLVMTypeRef parameters[] = {unit->pointer, unit->i32, unit->pointer, unit->pointer,
                                unit->pointer};
    LLVMValueRef body = og_begin_function(
        unit, og_format(unit->arena, "body.%s", program->graph->name),
        LLVMFunctionType(unit->i32, parameters, OG_COUNT(parameters), false), cpu);
    og_skip_optimising(unit, body);
    og_host *host = new_host(unit, program, backend, state);
    host->call = LLVMGetParam(body, 0);
    host->mode = LLVMGetParam(body, 1);
    host->arguments = LLVMGetParam(body, 3);
    begin_body(host, LLVMGetParam(body, 2));
    if (program->task_scratch_bytes) {
        LLVMValueRef arguments[] = {host->call, og_i64(unit, program->task_scratch_bytes)};
        og_call_runtime(unit, "og_call_set_task_scratch", unit->void_type, arguments, 2);
    }
    if (backend->begin)
        backend->begin(host);

    if (program->graph->rank)
        og_answer_for_inputs(host, LLVMGetParam(body, 4));
    int shaping_steps = og_count_shaping_steps(program);
    emit_steps(host, backend, 0, shaping_steps);
    if (og_sizes_follow_data(program))
        og_check_outputs(host);
    og_answer_query(host, OG_MODE_SHAPES, LLVMGetParam(body, 4));
    emit_steps(host, backend, shaping_steps, program->sizing_steps);
    og_answer_query(host, OG_MODE_WORKSPACE, LLVMGetParam(body, 4));
    og_answer_query(host, OG_MODE_PIECES, LLVMGetParam(body, 4));
    emit_steps(host, backend, program->sizing_steps, program->steps.count);
    mark_step(host, -1);

    LLVMBuildRet(unit->builder, og_i32(unit, OG_OK));
    return body;
}
