/* Emits a graph's kernels as PTX, and the host code that launches them. */
#include "codegen/cuda/cuda.h"

#include "codegen/cuda/launch.h"
#include "codegen/host/mpi.h"
#include "ir/schedule/schedule.h"

#include <string.h>

typedef struct emitted_step {
    og_gpu_entries variants, epilogue;
} emitted_step;

/* A driver refuses a whole module for one instruction that its GPU lacks, so kernels that need
 * OG_CUDA_NEWER_SM have one of their own. */
enum { FOR_ANY_GPU, FOR_NEWER_GPUS, MODULE_COUNT };

typedef struct cuda_graph {
    og_module *source;
    const og_codegen_options *options;
    og_program *program;
    og_gpu_module modules[MODULE_COUNT]; /* each has no unit until it has a kernel */
    int only_sm;                         /* unless 0, the first has all kernels that suit this */
    og_map emitted;                      /* by schedule */
    int replay_kernel;
    og_exchange_kernels *exchange_kernels[OG_DTYPE_COUNT];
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
    [OG_GPU_TILED_ATTENTION] = {og_gpu_emit_tiled_attention, "_tiled"},
    [OG_GPU_ATTENTION] = {og_gpu_emit_attention, ""},
    [OG_GPU_SORTED_SCATTER] = {og_gpu_emit_sorted_scatter, "_sorted"},
    [OG_GPU_HISTOGRAM] = {og_gpu_emit_histogram, "_binned"},
    [OG_GPU_ORDERED_SCATTER] = {og_gpu_emit_ordered_scatter, ""},
    [OG_GPU_ATOMIC_SCATTER] = {og_gpu_emit_atomic_scatter, "_atomic"},
    [OG_GPU_COMPRESSION] = {og_gpu_emit_compression, ""},
    [OG_GPU_RECURRENCE] = {og_gpu_emit_recurrence, ""},
    [OG_GPU_SORT] = {og_gpu_emit_sort, ""},
    [OG_GPU_TOP_INDICES] = {og_gpu_emit_top_indices, ""},
};

/* NULL after an error. */
static og_gpu_module *module_for(cuda_graph *graph, int sm)
{
    og_gpu_module *module = &graph->modules[sm && !graph->only_sm ? FOR_NEWER_GPUS : FOR_ANY_GPU];
    og_arena *arena = graph->source->arena;
    sm = graph->only_sm ? graph->only_sm : sm ? sm : OG_CUDA_OLDEST_SM;
    if (!module->unit)
        *module = (og_gpu_module){og_unit_new(graph->source, graph->options, sm),
                                  .taken.arena = arena, .names.arena = arena};
    module->program = graph->program;
    module->exprs = graph->program->graph->exprs;
    return module->unit ? module : NULL;
}

static og_gpu_entries emit_variants(cuda_graph *graph, og_gpu_variants variants)
{
    og_gpu_entries entries = {0};
    og_each (item, variants) {
        const og_gpu_variant *variant = *item;
        og_gpu_module *module = module_for(graph, variant->sm);
        if (!module || variant->sm > module->unit->sm)
            continue;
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
    void **known = og_map_slot_at(&graph->emitted, step->schedule);
    if (!*known) {
        emitted_step *emitted = *known = OG_NEW(graph->source->arena, emitted_step);
        emitted->variants = emit_variants(graph, step->schedule->gpu->variants);
        emitted->epilogue = emit_variants(graph, step->schedule->gpu->epilogue);
    }
    return *known;
}

static void emit_exchange_kernels(cuda_graph *graph, og_gpu_module *module, og_dtype dtype)
{
    if (graph->exchange_kernels[dtype])
        return;
    og_exchange_kernels *kernels = OG_NEW(graph->source->arena, og_exchange_kernels);
    kernels->copy = og_gpu_emit_row_copier(module, dtype);
    kernels->sum = dtype == OG_BOOL ? -1 : og_gpu_emit_adder(module, dtype);
    graph->exchange_kernels[dtype] = kernels;
}

static bool emit_kernels(cuda_graph *graph, og_program *program)
{
    graph->program = program;
    og_gpu_module *module = module_for(graph, 0);
    if (!module)
        return false;
    bool draws = false;
    og_each (step, program->steps) {
        if (step->schedule)
            entries_of(graph, step);
        else if (step->kind == OG_STEP_CALL)
            emit_exchange_kernels(graph, module, step->node->dtype);
        draws |= step->kernel && step->kernel->draws;
    }
    graph->replay_kernel = draws ? og_gpu_emit_replay_counter(module) : -1;
    graph->modules[FOR_NEWER_GPUS].first_number = module->kernel_count;
    return graph->source->diags->error_count == 0;
}

/* The oldest GPU that can run every kernel, or else every one that the named GPU can. */
static int sm_for_dump(const og_module *module, const og_target *target)
{
    int sm = OG_CUDA_OLDEST_SM;
    og_each (graph, module->graphs)
        og_each (step, (*graph)->program->steps)
            for (int i = 0; step->schedule && i < step->schedule->gpu->variants.count; i++) {
                int needed = step->schedule->gpu->variants.items[i]->sm;
                sm = needed > sm && (!target->sm || needed <= target->sm) ? needed : sm;
            }
    return sm;
}

bool og_emit_ptx(og_module *module, const og_codegen_options *options, og_text *out)
{
    if (!options->target.cuda)
        return og_error(module->diags, OG_NOWHERE,
                        "only the cuda target has PTX; add --target cuda");
    cuda_graph all = {module, options, .only_sm = sm_for_dump(module, &options->target),
                      .emitted.arena = module->arena};
    og_each (graph, module->graphs)
        if (!emit_kernels(&all, (*graph)->program))
            return false;
    return og_unit_finish(all.modules[FOR_ANY_GPU].unit, OG_CODE_PTX, out);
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

static void call(og_host *host, const og_step *step)
{
    const cuda_graph *graph = host->state;
    if (step->node->op == OG_COLLECTIVE)
        og_emit_collective(host, step, graph->exchange_kernels[step->node->dtype]);
    else
        launch(host, step);
}

static LLVMValueRef read_element(og_emitter *emitter, LLVMTypeRef type, LLVMValueRef address)
{
    og_unit *unit = emitter->unit;
    og_host *host = emitter->state;
    LLVMValueRef element = og_variable(unit, type);
    LLVMValueRef arguments[] = {host->call, element, address, og_i64(unit, og_lane_bytes(type))};
    og_host_try(host,
                og_call_runtime(unit, "og_cuda_read", unit->i32, arguments, OG_COUNT(arguments)));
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

static bool uses_cublas(const og_program *program)
{
    og_each (step, program->steps)
        if (step->schedule && step->schedule->gpu->blas)
            return true;
    return false;
}

typedef struct compiled {
    og_text ptx, cubin;
} compiled;

/* An og_cuda_code. */
static LLVMValueRef describe(og_unit *unit, const cuda_graph *graph, const compiled *code)
{
    const og_gpu_module *base = &graph->modules[FOR_ANY_GPU],
                        *newer = &graph->modules[FOR_NEWER_GPUS];
    og_text messages = list_fault_messages(graph->program), names = base->names;
    if (newer->kernel_count)
        og_append_bytes(&names, newer->names.chars, newer->names.length);
    const og_text *texts[] = {
        &code[FOR_ANY_GPU].ptx,    &code[FOR_ANY_GPU].cubin,   &names, &messages,
        &code[FOR_NEWER_GPUS].ptx, &code[FOR_NEWER_GPUS].cubin};
    LLVMValueRef embedded[OG_COUNT(texts)];
    for (int i = 0; i < OG_COUNT(texts); i++)
        embedded[i] = embed(unit, texts[i]);
    LLVMValueRef fields[] = {embedded[0],
                             embedded[1],
                             embedded[2],
                             embedded[3],
                             og_define_state(unit, "og_cuda.state"),
                             og_i32(unit, unit->options->target.sm),
                             og_i32(unit, base->kernel_count + newer->kernel_count),
                             og_i32(unit, (int)messages.length),
                             og_i32(unit, graph->replay_kernel),
                             og_i32(unit, sizes_need_device(graph->program)),
                             og_i32(unit, OG_CUDA_CODE_VERSION),
                             embedded[4],
                             embedded[5],
                             og_i32(unit, newer->first_number),
                             og_i32(unit, uses_cublas(graph->program))};
    return og_define_constant(
        unit, "", LLVMConstStructInContext(unit->context, fields, OG_COUNT(fields), false),
        LLVMPrivateLinkage);
}

static bool compile(og_unit *host, const og_gpu_module *module, compiled *code)
{
    *code = (compiled){{.arena = host->arena}, {.arena = host->arena}};
    return !module->kernel_count || (og_unit_finish(module->unit, OG_CODE_PTX, &code->ptx) &&
                                     (host->options->target.sm < module->unit->sm ||
                                      og_assemble_ptx(host, &code->ptx, &code->cubin)));
}

LLVMValueRef og_emit_cuda_body(og_unit *unit, og_program *program, LLVMValueRef *device_code)
{
    static const og_backend backend = {
        .launch = launch, .call = call, .begin = begin, .read = read_element};
    cuda_graph graph = {program->graph->module, unit->options, .emitted.arena = unit->arena};
    compiled code[MODULE_COUNT];
    if (!emit_kernels(&graph, program))
        return NULL;
    for (int i = 0; i < MODULE_COUNT; i++)
        if (!compile(unit, &graph.modules[i], &code[i]))
            return NULL;
    *device_code = describe(unit, &graph, code);
    return og_emit_host(unit, program, &unit->options->target.variants[0], &backend, &graph);
}
