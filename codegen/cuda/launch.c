#include "codegen/cuda/launch.h"

typedef struct launcher {
    og_host *host;
    og_unit *unit;
    const og_step *step;
    LLVMValueRef parameters;
} launcher;

static LLVMValueRef slot_address(launcher *l, int slot)
{
    const og_step *step = l->step;
    const og_buffer *buffer =
        slot < step->buffers.count ? step->buffers.items[slot] : step->scratch;
    return buffer ? og_buffer_address(l->host, buffer) : LLVMConstNull(l->unit->pointer);
}

/* The workspace and the weights are aligned already. */
static LLVMValueRef is_aligned(launcher *l, const og_gpu_variant *variant)
{
    og_unit *unit = l->unit;
    LLVMValueRef bits = og_i64(unit, 0);
    og_each (alignment, variant->alignments) {
        og_buffer_kind kind = alignment->slot < l->step->buffers.count
                                  ? l->step->buffers.items[alignment->slot]->kind
                                  : OG_BUFFER_TEMPORARY;
        if (kind != OG_BUFFER_INPUT && kind != OG_BUFFER_OUTPUT)
            continue;
        LLVMValueRef address =
            LLVMBuildPtrToInt(unit->builder, slot_address(l, alignment->slot), unit->i64, "");
        bits = LLVMBuildOr(unit->builder, bits,
                           og_and(unit, address, og_i64(unit, alignment->bytes - 1)), "");
    }
    return og_is_zero(unit, bits);
}

static LLVMValueRef parameter_value(launcher *l, const og_gpu_variant *variant,
                                    og_gpu_parameter parameter)
{
    og_unit *unit = l->unit;
    LLVMValueRef size = parameter.size ? og_host_size(l->host, parameter.size) : NULL;
    switch (parameter.kind) {
    case OG_GPU_SIZE: return size;
    case OG_GPU_SHIFT: return og_call_runtime(unit, "og_cuda_shift", unit->i64, &size, 1);
    case OG_GPU_MULTIPLIER:
        return og_call_runtime(unit, "og_cuda_multiplier", unit->i64,
                               (LLVMValueRef[]){size, og_i32(unit, parameter.number)}, 2);
    case OG_GPU_WORD: {
        LLVMValueRef words =
            og_call_runtime(unit, "og_cuda_words", unit->pointer, &l->host->call, 1);
        return og_load(unit, unit->i64,
                       og_element(unit, unit->i64, words, og_i64(unit, parameter.number)));
    }
    case OG_GPU_SLOT: break;
    }
    LLVMValueRef address = slot_address(l, parameter.number);
    if (parameter.number >= variant->kernel->slots.count ||
        !variant->kernel->slots.items[parameter.number].by_value)
        return address;
    int bytes = og_dtype_bytes(variant->kernel->slots.items[parameter.number].dtype);
    LLVMValueRef bits =
        og_load(unit, LLVMIntTypeInContext(unit->context, 8 * (unsigned)bytes), address);
    return LLVMBuildZExt(unit->builder, bits, unit->i64, "");
}

static void put_word(launcher *l, size_t position, LLVMValueRef value)
{
    og_unit *unit = l->unit;
    og_put(unit, og_element(unit, unit->i64, l->parameters, og_i64(unit, (int64_t)position)),
           value);
}

static void launch(launcher *l, const og_gpu_entry *entry, LLVMValueRef first)
{
    const og_gpu_variant *variant = entry->variant;
    og_unit *unit = l->unit;
    og_emitter *emitter = &l->host->emitter;
    int scope = og_open_scope(emitter);
    og_for phases = {0};
    if (variant->first)
        og_provide(emitter, variant->first, first);
    if (variant->phase) {
        phases = og_begin_for(unit, og_i64(unit, 0), og_host_size(l->host, variant->phases), 1);
        og_provide(emitter, variant->phase, phases.counter);
    }
    og_each (definition, variant->definitions)
        og_provide(emitter, definition->symbol, og_host_size(l->host, definition->value));
    for (int i = 0; i < entry->parameters.count; i++)
        put_word(l, (size_t)i, parameter_value(l, variant, entry->parameters.items[i]));
    LLVMValueRef arguments[] = {l->host->call,
                                og_i32(unit, entry->module->first_number + entry->number),
                                og_host_size(l->host, variant->blocks), l->parameters,
                                og_i32(unit, entry->parameters.count)};
    og_host_try(l->host,
                og_call_runtime(unit, "og_cuda_launch", unit->i32, arguments, OG_COUNT(arguments)));
    if (variant->phase)
        og_end_for(unit, &phases);
    og_close_scope(emitter, scope);
}

/* Launches a variant if it applies. Then it goes to `done`, unless it has left some of its vector
 * loop, in which case it sets `first` to where that begins. */
static void try_variant(launcher *l, const og_gpu_entry *entry, LLVMValueRef narrow,
                        LLVMValueRef first, LLVMBasicBlockRef done)
{
    const og_gpu_variant *variant = entry->variant;
    og_unit *unit = l->unit;
    LLVMValueRef applies =
        LLVMBuildIsNotNull(unit->builder, og_host_size(l->host, variant->condition), "");
    if (variant->narrow)
        applies = og_and(unit, applies, narrow);
    applies = og_and(unit, applies, is_aligned(l, variant));
    if (variant->sm) {
        LLVMValueRef sm = og_call_runtime(unit, "og_cuda_sm", unit->i32, &l->host->call, 1);
        applies =
            og_and(unit, applies, og_compare(unit, sm, LLVMIntSGE, og_i32(unit, variant->sm)));
    }
    LLVMValueRef extent =
        variant->leaves_rest ? og_host_size(l->host, og_loop_extent(variant->vector)) : NULL;
    og_branch chosen = og_if(unit, applies);
    launch(l, entry, NULL);
    if (extent)
        og_set(unit, first, og_and(unit, extent, og_i64(unit, -variant->lanes)));
    else
        LLVMBuildBr(unit->builder, done);
    og_end_if(unit, &chosen);
}

void og_emit_launch(og_host *host, const og_step *step, og_gpu_entries entries,
                    LLVMValueRef parameters)
{
    og_unit *unit = host->unit;
    launcher l = {host, unit, step, parameters};
    const og_gpu_entry *last = &entries.items[entries.count - 1];
    if (entries.count == 1) {
        launch(&l, last, NULL);
        return;
    }
    int scope = og_open_scope(&host->emitter);
    LLVMValueRef narrow = og_emit_fits_32_bits(host, last->variant->kernel),
                 first = og_variable(unit, unit->i64);
    LLVMBasicBlockRef done = og_new_block(unit, "launched");
    og_set(unit, first, og_i64(unit, 0));
    for (int i = 0; i < entries.count - 1; i++)
        try_variant(&l, &entries.items[i], narrow, first, done);
    launch(&l, last, og_get(unit, first));
    LLVMBuildBr(unit->builder, done);
    LLVMPositionBuilderAtEnd(unit->builder, done);
    og_close_scope(&host->emitter, scope);
}

_Static_assert((int)OG_BLAS_AXES == OG_CUDA_AXES, "a product's axes are passed on by position");

#define WORD_OF(member) (offsetof(og_cuda_product, member) / sizeof(int64_t))

static LLVMValueRef operand_address(launcher *l, const og_blas_product *product,
                                    const og_blas_operand *operand)
{
    LLVMValueRef base = slot_address(l, operand->slot);
    return og_element(l->unit, og_storage_type(l->unit, product->dtype), base,
                      og_host_size(l->host, operand->offset));
}

LLVMValueRef og_emit_blas_call(og_host *host, const og_step *step, const og_blas_product *product,
                               LLVMValueRef parameters)
{
    og_unit *unit = host->unit;
    launcher l = {host, unit, step, parameters};
    put_word(&l, WORD_OF(a), operand_address(&l, product, &product->a));
    put_word(&l, WORD_OF(b), operand_address(&l, product, &product->b));
    put_word(&l, WORD_OF(c), slot_address(&l, product->c_slot));
    put_word(&l, WORD_OF(type), og_i64(unit, product->dtype));
    put_word(&l, WORD_OF(flags),
             og_i64(unit, (unit->options->target.tf32 ? OG_CUDA_TF32 : 0) |
                              (product->narrows ? OG_CUDA_NARROW_SUMS : 0)));
    for (size_t axis = 0; axis < OG_CUDA_AXES; axis++) {
        put_word(&l, WORD_OF(extents) + axis, og_host_size(host, product->extents[axis]));
        put_word(&l, WORD_OF(a_strides) + axis, og_host_size(host, product->a.strides[axis]));
        put_word(&l, WORD_OF(b_strides) + axis, og_host_size(host, product->b.strides[axis]));
    }
    og_host_try(host, og_call_runtime(unit, "og_cuda_multiply", unit->i32,
                                      (LLVMValueRef[]){host->call, parameters}, 2));
    LLVMValueRef done = og_element(unit, unit->i64, parameters, og_i64(unit, WORD_OF(done)));
    return LLVMBuildIsNotNull(unit->builder, og_load(unit, unit->i64, done), "");
}
