/* Builds one variant. Its code asks for parameters as it goes, so it is drafted in a function that
 * has none, with a placeholder for each, and moved into the real kernel at the end. */
#include "codegen/cuda/kernel.h"

#include "codegen/names.h"

#include <llvm-c/DebugInfo.h>
#include <string.h>

struct og_gpu_fact {
    const void *what;
    LLVMValueRef value;
};

static LLVMValueRef parameter(og_gpu *gpu, og_gpu_parameter wanted, LLVMTypeRef type)
{
    og_unit *unit = gpu->unit;
    for (int i = 0; i < gpu->placeholders.count; i++) {
        const og_gpu_parameter *known = &gpu->entry.parameters.items[i];
        if (known->kind == wanted.kind && known->number == wanted.number &&
            known->size == wanted.size)
            return gpu->placeholders.items[i];
    }
    LLVMBasicBlockRef here = LLVMGetInsertBlock(unit->builder);
    LLVMPositionBuilderAtEnd(unit->builder, LLVMGetEntryBasicBlock(gpu->draft));
    LLVMValueRef placeholder = LLVMBuildFreeze(unit->builder, LLVMGetPoison(type), "");
    LLVMPositionBuilderAtEnd(unit->builder, here);
    OG_PUSH(unit->arena, gpu->entry.parameters, wanted);
    OG_PUSH(unit->arena, gpu->placeholders, placeholder);
    return placeholder;
}

LLVMValueRef og_gpu_int(const og_gpu *gpu, int64_t value)
{
    return og_integer(gpu->emitter.index_type, value);
}

LLVMValueRef og_gpu_size(og_gpu *gpu, const og_expr *size)
{
    if (og_expr_is_constant(size))
        return og_gpu_int(gpu, size->constant);
    return parameter(gpu, (og_gpu_parameter){OG_GPU_SIZE, 0, size}, gpu->emitter.index_type);
}

LLVMValueRef og_gpu_advance(og_gpu *gpu, LLVMValueRef item, LLVMValueRef count, int step)
{
    og_unit *unit = gpu->unit;
    count = og_resize(unit, count, gpu->emitter.index_type);
    return og_add(unit, item, og_mul(unit, count, og_gpu_int(gpu, step)));
}

LLVMValueRef og_gpu_own_item(og_gpu *gpu)
{
    return og_gpu_advance(gpu, gpu->thread, gpu->block, OG_BLOCK);
}

void og_gpu_use_lanes(og_gpu *gpu, og_gpu_lanes lanes)
{
    gpu->emitter.alignment = lanes.count > 1 ? OG_GPU_ACCESS_BYTES : 0;
    gpu->emitter.vector = lanes.vector;
    gpu->emitter.lanes = lanes.count;
}

LLVMValueRef og_gpu_scratch(og_gpu *gpu)
{
    og_gpu_parameter scratch = {OG_GPU_SLOT, gpu->variant->kernel->slots.count, NULL};
    return parameter(gpu, scratch, gpu->unit->pointer);
}

static LLVMValueRef word(og_gpu *gpu, og_cuda_word number, LLVMTypeRef type)
{
    return parameter(gpu, (og_gpu_parameter){OG_GPU_WORD, (int)number, NULL}, type);
}

/* See og_cuda_multiplier. */
static LLVMValueRef divide_by_size(og_gpu *gpu, LLVMValueRef x, const og_expr *divisor)
{
    og_unit *unit = gpu->unit;
    LLVMTypeRef type = LLVMTypeOf(x), lane = og_lane_type(type);
    int bits = 8 * og_lane_bytes(type), lanes = og_lane_count(type);
    LLVMTypeRef doubled =
        og_lanes_of(LLVMIntTypeInContext(unit->context, 2 * (unsigned)bits), lanes);
    LLVMValueRef multiplier =
        parameter(gpu, (og_gpu_parameter){OG_GPU_MULTIPLIER, bits, divisor}, lane);
    LLVMValueRef shift = parameter(gpu, (og_gpu_parameter){OG_GPU_SHIFT, bits, divisor}, lane);
    LLVMValueRef wide_x = og_resize(unit, x, doubled);
    LLVMValueRef product =
        og_mul(unit, wide_x, og_resize(unit, og_splat(unit, multiplier, lanes), doubled));
    LLVMValueRef high =
        og_resize(unit, og_shift_right(unit, product, og_integer(doubled, bits)), type);
    LLVMValueRef sum = og_add(unit, high, x);
    return og_shift_right(unit, sum, og_splat(unit, shift, lanes));
}

static LLVMValueRef divide_index(og_emitter *emitter, LLVMValueRef x, const og_expr *divisor)
{
    return divisor->loops || divisor->has_opaque ? NULL
                                                 : divide_by_size(emitter->state, x, divisor);
}

LLVMValueRef og_gpu_divide(og_gpu *gpu, LLVMValueRef x, const og_expr *divisor,
                           LLVMValueRef *remainder)
{
    og_unit *unit = gpu->unit;
    LLVMValueRef quotient = /* LLVM finds the multiplier for a constant by itself */
        !og_expr_is_constant(divisor) ? divide_by_size(gpu, x, divisor)
        : divisor->constant > 1 ? LLVMBuildUDiv(unit->builder, x, og_gpu_size(gpu, divisor), "")
                                : x;
    if (remainder)
        *remainder = og_sub(unit, x, og_mul(unit, quotient, og_gpu_size(gpu, divisor)));
    return quotient;
}

static LLVMValueRef special_register(og_gpu *gpu, const char *name)
{
    og_unit *unit = gpu->unit;
    const char *intrinsic = og_format(unit->arena, "llvm.nvvm.read.ptx.sreg.%s", name);
    return og_resize(unit, og_call_intrinsic(unit, intrinsic, NULL, 0, NULL, 0),
                     gpu->emitter.index_type);
}

/* The replays of a captured call share its parameters, so each adds its own number to the call's.
 */
static LLVMValueRef call_number(og_gpu *gpu)
{
    og_unit *unit = gpu->unit;
    LLVMValueRef number = og_variable_of(unit, word(gpu, OG_CUDA_CALL, unit->i64));
    LLVMValueRef counter = word(gpu, OG_CUDA_REPLAYS, unit->pointer);
    og_branch replayed = og_if(unit, LLVMBuildIsNotNull(unit->builder, counter, ""));
    LLVMValueRef replays =
        LLVMBuildShl(unit->builder, og_load(unit, unit->i64, counter), og_i64(unit, 32), "");
    og_set(unit, number, og_add(unit, og_get(unit, number), replays));
    og_end_if(unit, &replayed);
    return og_get(unit, number);
}

static void define_inputs(og_gpu *gpu)
{
    og_unit *unit = gpu->unit;
    og_emitter *emitter = &gpu->emitter;
    const og_kernel *kernel = gpu->variant->kernel;
    emitter->slots = OG_ARRAY(unit->arena, LLVMValueRef, kernel->slots.count);
    for (int i = 0; i < kernel->slots.count; i++) {
        og_slot slot = kernel->slots.items[i];
        emitter->slots[i] =
            parameter(gpu, (og_gpu_parameter){OG_GPU_SLOT, i, NULL},
                      slot.by_value ? og_storage_type(unit, slot.dtype) : unit->pointer);
    }
    og_each (symbol, kernel->symbols)
        og_provide(emitter, *symbol, og_gpu_size(gpu, *symbol));
    if (kernel->faults) {
        emitter->fault = word(gpu, OG_CUDA_FAULT, unit->pointer);
        emitter->fault_claim = word(gpu, OG_CUDA_FAULT_CLAIM, unit->pointer);
    }
    if (kernel->draws) {
        emitter->seed = word(gpu, OG_CUDA_SEED, unit->i64);
        emitter->call = call_number(gpu);
    }
}

void og_gpu_begin(og_gpu *gpu, og_gpu_module *module, const og_gpu_variant *variant)
{
    og_unit *unit = module->unit;
    *gpu = (og_gpu){
        .module = module,
        .unit = unit,
        .exprs = module->exprs,
        .variant = variant,
        .entry = {variant, .module = module},
        .emitter = og_emitter_new(unit, module->exprs),
        .draft = og_begin_function(unit, variant->kernel->name,
                                   LLVMFunctionType(unit->void_type, NULL, 0, false), NULL),
    };
    og_emitter *emitter = &gpu->emitter;
    emitter->index_type = variant->narrow ? unit->i32 : unit->i64;
    og_gpu_use_lanes(gpu, (og_gpu_lanes){variant->vector, variant->lanes});
    emitter->divide = divide_index;
    emitter->state = gpu;
    LLVMPositionBuilderAtEnd(unit->builder, og_new_block(unit, "start"));
    gpu->thread = special_register(gpu, "tid.x");
    gpu->block = special_register(gpu, "ctaid.x");
    define_inputs(gpu);
}

static void drop_unused_parameters(og_gpu *gpu)
{
    int kept = 0;
    for (int i = 0; i < gpu->placeholders.count; i++) {
        LLVMValueRef placeholder = gpu->placeholders.items[i];
        if (!LLVMGetFirstUse(placeholder)) {
            LLVMInstructionEraseFromParent(placeholder);
            continue;
        }
        gpu->entry.parameters.items[kept] = gpu->entry.parameters.items[i];
        gpu->placeholders.items[kept++] = placeholder;
    }
    gpu->placeholders.count = gpu->entry.parameters.count = kept;
}

/* A number is in the low bytes of its 8-byte parameter. */
static LLVMValueRef unpack(og_unit *unit, LLVMValueRef given, LLVMTypeRef type)
{
    if (type == unit->pointer)
        return given;
    LLVMTypeRef bits = LLVMIntTypeInContext(unit->context, 8 * (unsigned)og_lane_bytes(type));
    return LLVMBuildBitCast(unit->builder, og_resize(unit, given, bits), type, "");
}

static LLVMValueRef declare_kernel(og_gpu *gpu, const char *name)
{
    og_unit *unit = gpu->unit;
    int count = gpu->placeholders.count;
    LLVMTypeRef *types = OG_ARRAY(unit->arena, LLVMTypeRef, count);
    for (int i = 0; i < count; i++)
        types[i] =
            LLVMTypeOf(gpu->placeholders.items[i]) == unit->pointer ? unit->pointer : unit->i64;
    LLVMValueRef kernel = LLVMAddFunction(
        unit->module, name, LLVMFunctionType(unit->void_type, types, (unsigned)count, false));
    LLVMSetFunctionCallConv(kernel, LLVMPTXKernelCallConv);
    og_add_attribute(unit, kernel, (unsigned)LLVMAttributeFunctionIndex, "nounwind");
    og_add_attribute(unit, kernel, (unsigned)LLVMAttributeFunctionIndex, "convergent");
    /* A buffer that is only read may then come through the read-only cache. One that is written
     * gets no such promise, which would let its accesses cross a barrier. */
    for (int i = 0; i < count; i++) {
        og_gpu_parameter given = gpu->entry.parameters.items[i];
        if (given.kind == OG_GPU_SLOT && types[i] == unit->pointer &&
            given.number < gpu->variant->kernel->slots.count &&
            !gpu->variant->kernel->slots.items[given.number].written) {
            og_add_attribute(unit, kernel, (unsigned)i + 1, "noalias");
            og_add_attribute(unit, kernel, (unsigned)i + 1, "readonly");
        }
    }
    return kernel;
}

static void size_shared_memory(og_gpu *gpu, const char *name)
{
    og_unit *unit = gpu->unit;
    LLVMTypeRef type = LLVMArrayType2(unit->i8, (uint64_t)gpu->shared_bytes);
    LLVMValueRef array = LLVMAddGlobalInAddressSpace(
        unit->module, type, og_format(unit->arena, "%s_shared", name), OG_GPU_SHARED_SPACE);
    LLVMSetInitializer(array, LLVMGetUndef(type));
    LLVMSetLinkage(array, LLVMInternalLinkage);
    LLVMSetAlignment(array, OG_GPU_ACCESS_BYTES);
    LLVMReplaceAllUsesWith(gpu->shared, array);
    LLVMDeleteGlobal(gpu->shared);
}

og_gpu_entry og_gpu_finish(og_gpu *gpu, const char *suffix)
{
    og_unit *unit = gpu->unit;
    og_gpu_module *module = gpu->module;
    const og_gpu_variant *variant = gpu->variant;
    LLVMBuildRetVoid(unit->builder);
    drop_unused_parameters(gpu);
    if (gpu->entry.parameters.count > OG_CUDA_MOST_PARAMETERS)
        og_error(unit->diags, module->program->graph->span,
                 "the kernel %s needs %d parameters, and a GPU takes at most %d",
                 variant->kernel->name, gpu->entry.parameters.count, OG_CUDA_MOST_PARAMETERS);

    const char *name = og_parameter_name(
        &module->taken, og_format(unit->arena, "%s%s_x%d_i%d", variant->kernel->name, suffix,
                                  variant->lanes, variant->narrow ? 32 : 64));
    LLVMValueRef kernel = declare_kernel(gpu, name);
    if (LLVMGetSubprogram(gpu->draft))
        LLVMSetSubprogram(kernel, LLVMGetSubprogram(gpu->draft));
    LLVMBasicBlockRef entry = LLVMGetEntryBasicBlock(gpu->draft);
    for (LLVMBasicBlockRef block; (block = LLVMGetFirstBasicBlock(gpu->draft));) {
        LLVMRemoveBasicBlockFromParent(block);
        LLVMAppendExistingBasicBlock(kernel, block);
    }
    LLVMDeleteFunction(gpu->draft);
    LLVMPositionBuilderAtEnd(unit->builder, entry);
    for (int i = 0; i < gpu->placeholders.count; i++) {
        LLVMValueRef placeholder = gpu->placeholders.items[i];
        LLVMReplaceAllUsesWith(
            placeholder, unpack(unit, LLVMGetParam(kernel, (unsigned)i), LLVMTypeOf(placeholder)));
        LLVMInstructionEraseFromParent(placeholder);
    }
    LLVMBuildBr(unit->builder, LLVMGetNextBasicBlock(entry));
    if (gpu->shared)
        size_shared_memory(gpu, name);

    gpu->entry.number = module->kernel_count++;
    og_append_bytes(&module->names, name, strlen(name) + 1);
    return gpu->entry;
}

static bool starts_late(const og_gpu *gpu, const og_expr *loop)
{
    return gpu->variant->first && loop == og_last_loop(gpu->variant->kernel->outer);
}

void og_gpu_note(og_gpu *gpu, og_gpu_point *point, const void *what, LLVMValueRef value)
{
    OG_PUSH(gpu->unit->arena, point->facts, (struct og_gpu_fact){what, value});
}

og_gpu_point og_gpu_locate(og_gpu *gpu, const og_gpu_range *range, LLVMValueRef item)
{
    og_unit *unit = gpu->unit;
    LLVMValueRef items = og_gpu_size(gpu, range->items);
    LLVMValueRef live = og_below(unit, item, items);
    og_gpu_point point = og_gpu_place(
        gpu, range, og_choose(unit, live, item, og_sub(unit, items, og_gpu_int(gpu, 1))));
    point.live = live;
    return point;
}

og_gpu_point og_gpu_place(og_gpu *gpu, const og_gpu_range *range, LLVMValueRef item)
{
    og_unit *unit = gpu->unit;
    og_gpu_point point = {.live = og_integer(unit->i1, true)};
    for (int i = range->loops.count - 1; i >= 0; i--) {
        const og_expr *loop = range->loops.items[i];
        LLVMValueRef place = item;
        if (i > 0)
            item = og_gpu_divide(gpu, item, range->extents[i], &place);
        if (loop == gpu->variant->vector)
            place = og_mul(unit, place, og_gpu_int(gpu, gpu->variant->lanes));
        else if (starts_late(gpu, loop))
            place = og_add(unit, place, og_gpu_size(gpu, gpu->variant->first));
        og_gpu_note(gpu, &point, loop, place);
    }
    return point;
}

int og_gpu_enter(og_gpu *gpu, const og_gpu_point *point)
{
    int scope = og_open_scope(&gpu->emitter);
    og_each (fact, point->facts)
        og_provide(&gpu->emitter, fact->what, fact->value);
    return scope;
}

void og_gpu_fetch(og_gpu *gpu, og_gpu_point *points, int count, og_value_list values)
{
    for (og_gpu_point *point = points; point < points + count; point++) {
        int scope = og_gpu_enter(gpu, point);
        og_each (value, values)
            og_gpu_note(gpu, point, *value, og_emit_value(&gpu->emitter, *value));
        og_close_scope(&gpu->emitter, scope);
    }
}

void og_gpu_store_if_live(og_gpu *gpu, const og_gpu_point *point, const og_stage *stage)
{
    if (!stage->stores.count)
        return;
    og_branch live = og_if(gpu->unit, point->live);
    int scope = og_gpu_enter(gpu, point);
    og_emit_stores(&gpu->emitter, stage);
    og_close_scope(&gpu->emitter, scope);
    og_end_if(gpu->unit, &live);
}
