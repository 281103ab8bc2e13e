/* Emits a graph's kernels as PTX, and the host code that launches them. */
#include "codegen/cuda/cuda.h"

#include "codegen/cuda/launch.h"
#include "codegen/host/mpi.h"
#include "ir/schedule/schedule.h"

#include <string.h>

typedef struct emitted_step {
    og_gpu_entries variants, epilogue;
} emitted_step;

typedef struct cuda_graph {
    og_gpu_module module;
    og_map emitted; /* by schedule */
    int replay_kernel;
    LLVMValueRef parameters; /* the host's room for those of one launch */
} cuda_graph;

static const struct {
    void (*emit)(og_gpu *gpu);
    const char *suffix; /* of the kernel's name */
} strategies[] = {
    [OG_GPU_MAP] = {og_gpu_emit_map, ""},
    [OG_GPU_TRANSPOSE] = {og_gpu_emit_transpose, "_tiled"},
    [OG_GPU_REDUCE] = {og_gpu_emit_reduce, ""},
    [OG_GPU_SCAN] = {og_gpu_emit_scan, ""},
    [OG_GPU_PRODUCT] = {og_gpu_emit_product, "_tiled"},
    [OG_GPU_ORDERED_SCATTER] = {og_gpu_emit_ordered_scatter, ""},
    [OG_GPU_ATOMIC_SCATTER] = {og_gpu_emit_atomic_scatter, "_atomic"},
    [OG_GPU_COMPRESSION] = {og_gpu_emit_compression, ""},
    [OG_GPU_RECURRENCE] = {og_gpu_emit_recurrence, ""},
    [OG_GPU_SORT] = {og_gpu_emit_sort, ""},
    [OG_GPU_TOP_INDICES] = {og_gpu_emit_top_indices, ""},
};

static og_gpu_entries emit_variants(og_gpu_module *module, og_gpu_variants variants)
{
    og_gpu_entries entries = {0};
    og_each (item, variants) {
        const og_gpu_variant *variant = *item;
        bool is_held = variant->strategy == OG_GPU_REDUCE && variant->rows.held;
        og_gpu gpu;
        og_gpu_begin(&gpu, module, variant);
        strategies[variant->strategy].emit(&gpu);
        og_gpu_entry entry =
            og_gpu_finish(&gpu, is_held ? "_held" : strategies[variant->strategy].suffix);
        OG_PUSH(module->unit->arena, entries, entry);
    }
    return entries;
}

/* Emits the step's kernels the first time. */
static const emitted_step *entries_of(cuda_graph *graph, const og_step *step)
{
    void **known = og_map_slot(&graph->emitted, (const void *)&step->schedule, sizeof(void *));
    if (!*known) {
        emitted_step *emitted = *known = OG_NEW(graph->module.unit->arena, emitted_step);
        emitted->variants = emit_variants(&graph->module, step->schedule->gpu->variants);
        emitted->epilogue = emit_variants(&graph->module, step->schedule->gpu->epilogue);
    }
    return *known;
}

static int emit_replay_kernel(og_gpu_module *module)
{
    og_unit *unit = module->unit;
    og_kernel kernel = {
        .name = og_format(unit->arena, "%s_count_replay", module->program->graph->name)};
    OG_PUSH(unit->arena, kernel.slots, (og_slot){.dtype = OG_I64, .written = true});
    og_gpu gpu;
    og_gpu_begin(&gpu, module, &(og_gpu_variant){.kernel = &kernel, .lanes = 1});
    LLVMValueRef count = gpu.emitter.slots[0];
    og_branch first = og_if(unit, og_is_zero(unit, gpu.thread));
    og_put(unit, count, og_add(unit, og_load(unit, unit->i64, count), og_i64(unit, 1)));
    og_end_if(unit, &first);
    return og_gpu_finish(&gpu, "").number;
}

/* Adds a program's kernels to graph->module. */
static void emit_kernels(cuda_graph *graph, og_program *program)
{
    graph->module.program = program;
    graph->module.exprs = program->graph->exprs;
    bool draws = false;
    og_each (step, program->steps) {
        if (step->schedule)
            entries_of(graph, step);
        draws |= step->kernel && step->kernel->draws;
    }
    graph->replay_kernel = draws ? emit_replay_kernel(&graph->module) : -1;
}

static bool begin_module(cuda_graph *graph, og_module *module, const og_codegen_options *options)
{
    og_arena *arena = module->arena;
    *graph = (cuda_graph){
        .module = {.unit = og_unit_new(module, options, true),
                   .taken.arena = arena,
                   .names.arena = arena},
        .emitted.arena = arena,
    };
    return graph->module.unit != NULL;
}

bool og_emit_ptx(og_module *module, const og_codegen_options *options, og_text *out)
{
    if (!options->target.cuda)
        return og_error(module->diags, OG_NOWHERE,
                        "only the cuda target has PTX; add --target cuda");
    cuda_graph all;
    if (!begin_module(&all, module, options))
        return false;
    og_each (graph, module->graphs)
        emit_kernels(&all, (*graph)->program);
    return module->diags->error_count == 0 && og_unit_finish(all.module.unit, OG_CODE_PTX, out);
}

static void begin(og_host *host)
{
    ((cuda_graph *)host->state)->parameters =
        og_stack_array(host->unit, host->unit->i64, OG_CUDA_MOST_PARAMETERS);
}

static void launch(og_host *host, const og_step *step)
{
    cuda_graph *graph = host->state;
    const emitted_step *how = entries_of(graph, step);
    const og_blas_product *blas = step->schedule->gpu->blas;
    og_branch taken = {0};
    if (blas) {
        taken = og_if(host->unit, og_emit_blas_call(host, step, blas, graph->parameters));
        if (how->epilogue.count)
            og_emit_launch(host, step, how->epilogue, graph->parameters);
        og_else(host->unit, &taken);
    }
    og_emit_launch(host, step, how->variants, graph->parameters);
    if (blas)
        og_end_if(host->unit, &taken);
}

static void transfer(og_host *host, const char *function, LLVMValueRef to, LLVMValueRef from,
                     LLVMValueRef bytes)
{
    LLVMValueRef arguments[] = {host->call, to, from, bytes};
    og_host_try(host, og_call_runtime(host->unit, function, host->unit->i32, arguments,
                                      OG_COUNT(arguments)));
}

/* MPI is not assumed to reach device memory, so both sides go by way of the host. */
static void exchange(og_host *host, const og_step *step)
{
    og_unit *unit = host->unit;
    const og_buffer *from = step->buffers.items[0], *to = step->buffers.items[1];
    LLVMValueRef sent = og_host_size(host, from->bytes), received = og_host_size(host, to->bytes);
    LLVMValueRef staging = og_variable(unit, unit->pointer);
    LLVMValueRef arguments[] = {host->call, og_add(unit, sent, received), staging};
    og_host_try(
        host, og_call_runtime(unit, "og_cuda_staging", unit->i32, arguments, OG_COUNT(arguments)));
    LLVMValueRef source = og_get(unit, staging), target = og_element(unit, unit->i8, source, sent);
    transfer(host, "og_cuda_read", source, og_buffer_address(host, from), sent);
    og_emit_collective(host, step, source, target);
    transfer(host, "og_cuda_write", og_buffer_address(host, to), target, received);
}

static void call(og_host *host, const og_step *step)
{
    (step->node->op == OG_COLLECTIVE ? exchange : launch)(host, step);
}

static LLVMValueRef read_element(og_emitter *emitter, LLVMTypeRef type, LLVMValueRef address)
{
    og_unit *unit = emitter->unit;
    LLVMValueRef element = og_variable(unit, type);
    transfer(emitter->state, "og_cuda_read", element, address, og_i64(unit, og_lane_bytes(type)));
    return og_get(unit, element);
}

/* A terminated copy; NULL, in the generated code, for no text. */
static LLVMValueRef embed(og_unit *unit, const og_text *text)
{
    if (text->length == 0)
        return LLVMConstNull(unit->pointer);
    LLVMValueRef bytes = LLVMConstStringInContext2(unit->context, text->chars, text->length, false);
    LLVMValueRef global = og_define_constant(unit, "", bytes, LLVMPrivateLinkage);
    LLVMSetAlignment(global, 8);
    return global;
}

static og_text list_fault_messages(const og_program *program)
{
    og_text messages = {.arena = program->graph->arena};
    bool faults = false;
    og_each (step, program->steps)
        faults |= step->kind == OG_STEP_KERNEL && step->kernel->faults;
    for (int slot = 0; faults && slot < program->faults.count; slot++) {
        const char *message = og_fault_message(messages.arena, program, slot);
        og_append_bytes(&messages, message, strlen(message) + 1);
    }
    return messages;
}

static bool sizes_need_device(const og_program *program)
{
    for (const og_step *step = program->steps.items;
         step && step < program->steps.items + program->sizing_steps; step++)
        if (step->kind == OG_STEP_BIND ? step->value->touches_memory
                                       : step->buffers.count || step->bytes)
            return true;
    return false;
}

/* An og_cuda_code. */
static LLVMValueRef describe(og_unit *unit, const cuda_graph *graph, const og_text *ptx,
                             const og_text *cubin)
{
    const og_program *program = graph->module.program;
    og_text messages = list_fault_messages(program);
    const og_text *texts[] = {ptx, cubin, &graph->module.names, &messages};
    int64_t numbers[] = {unit->options->target.sm, graph->module.kernel_count,
                         (int64_t)messages.length, graph->replay_kernel,
                         sizes_need_device(program)};
    LLVMValueRef fields[OG_COUNT(texts) + 1 + OG_COUNT(numbers)], *next = fields;
    for (int i = 0; i < OG_COUNT(texts); i++)
        *next++ = embed(unit, texts[i]);
    *next++ = og_define_state(unit, "og_cuda.state");
    for (int i = 0; i < OG_COUNT(numbers); i++)
        *next++ = og_integer(unit->i32, numbers[i]);
    return og_define_constant(
        unit, "", LLVMConstStructInContext(unit->context, fields, OG_COUNT(fields), false),
        LLVMPrivateLinkage);
}

LLVMValueRef og_emit_cuda_body(og_unit *unit, og_program *program, LLVMValueRef *device_code)
{
    static const og_backend backend = {
        .launch = launch, .call = call, .begin = begin, .read = read_element};
    cuda_graph graph;
    if (!begin_module(&graph, program->graph->module, unit->options))
        return NULL;
    emit_kernels(&graph, program);
    og_text ptx = {.arena = unit->arena}, cubin = {.arena = unit->arena};
    if (unit->diags->error_count ||
        (graph.module.kernel_count &&
         (!og_unit_finish(graph.module.unit, OG_CODE_PTX, &ptx) ||
          (unit->options->target.sm && !og_assemble_ptx(unit, &ptx, &cubin)))))
        return NULL;
    *device_code = describe(unit, &graph, &ptx, &cubin);
    return og_emit_host(unit, program, &unit->options->target.variants[0], &backend, &graph);
}
