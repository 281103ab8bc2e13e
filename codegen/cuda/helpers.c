/* The kernels that the runtime launches by itself, for collectives (runtime/nccl/messages.c) and
 * for captured random draws. Their parameters are their slots, in order. */
#include "codegen/cuda/kernel.h"

static void begin(og_gpu *gpu, og_gpu_module *module, const char *job, int buffers, int numbers)
{
    og_arena *arena = module->unit->arena;
    og_kernel *kernel = OG_NEW(arena, og_kernel);
    kernel->name = og_format(arena, "%s_%s", module->program->graph->name, job);
    for (int i = 0; i < buffers + numbers; i++)
        OG_PUSH(arena, kernel->slots, (og_slot){OG_I64, i >= buffers, .written = i < buffers});
    og_gpu_variant variant = {.kernel = kernel, .lanes = 1};
    og_gpu_begin(gpu, module, og_copy(arena, &variant, 1, sizeof variant));
}

int og_gpu_emit_replay_counter(og_gpu_module *module)
{
    og_unit *unit = module->unit;
    og_gpu gpu;
    begin(&gpu, module, "count_replay", 1, 0);
    LLVMValueRef count = gpu.emitter.slots[0];
    og_branch first = og_if(unit, og_is_zero(unit, gpu.thread));
    og_put(unit, count, og_add(unit, og_load(unit, unit->i64, count), og_i64(unit, 1)));
    og_end_if(unit, &first);
    return og_gpu_finish(&gpu, "").number;
}

static void copy_word(og_unit *unit, LLVMTypeRef type, LLVMValueRef *buffers, LLVMValueRef *places)
{
    unsigned bytes = (unsigned)(og_lane_bytes(type) * og_lane_count(type));
    LLVMValueRef word = og_load(unit, type, og_element(unit, type, buffers[1], places[1]));
    LLVMSetAlignment(word, bytes);
    LLVMSetAlignment(og_put(unit, og_element(unit, type, buffers[0], places[0]), word), bytes);
}

int og_gpu_emit_row_copier(og_gpu_module *module, og_dtype dtype)
{
    enum { TO, FROM, TO_PITCH, FROM_PITCH, ROW_WORDS, WORDS, IS_WIDE, COUNT };
    og_unit *unit = module->unit;
    og_gpu gpu;
    begin(&gpu, module, "copy_rows", TO_PITCH, COUNT - TO_PITCH);
    LLVMValueRef *given = gpu.emitter.slots, word = og_gpu_own_item(&gpu), places[2];
    og_branch live = og_if(unit, og_below(unit, word, given[WORDS]));
    LLVMValueRef row = LLVMBuildUDiv(unit->builder, word, given[ROW_WORDS], "");
    for (int i = TO; i <= FROM; i++)
        places[i] = og_add(unit, word,
                           og_mul(unit, row, og_sub(unit, given[TO_PITCH + i], given[ROW_WORDS])));
    og_branch is_narrow = og_if(unit, og_is_zero(unit, given[IS_WIDE]));
    copy_word(unit, og_storage_type(unit, dtype), given, places);
    og_else(unit, &is_narrow);
    copy_word(unit, og_lanes_of(unit->i32, OG_GPU_ACCESS_BYTES / 4), given, places);
    og_end_if(unit, &is_narrow);
    og_end_if(unit, &live);
    return og_gpu_finish(&gpu, "").number;
}

static LLVMValueRef load_addend(og_unit *unit, og_dtype dtype, LLVMValueRef arrays,
                                LLVMValueRef place)
{
    LLVMTypeRef type = og_storage_type(unit, dtype);
    return og_emit_cast(unit, og_load(unit, type, og_element(unit, type, arrays, place)), dtype,
                        og_compute_dtype(dtype));
}

int og_gpu_emit_adder(og_gpu_module *module, og_dtype dtype)
{
    enum { TOTAL, ARRAYS, ADDENDS, LENGTH, COUNT };
    og_unit *unit = module->unit;
    og_gpu gpu;
    begin(&gpu, module, "sum_addends", ADDENDS, COUNT - ADDENDS);
    LLVMValueRef *given = gpu.emitter.slots, item = og_gpu_own_item(&gpu);
    og_branch live = og_if(unit, og_below(unit, item, given[LENGTH]));
    LLVMValueRef sum = og_variable_of(unit, load_addend(unit, dtype, given[ARRAYS], item));
    og_for addends = og_begin_for(unit, og_i64(unit, 1), given[ADDENDS], 1);
    LLVMValueRef place = og_add(unit, item, og_mul(unit, addends.counter, given[LENGTH]));
    LLVMValueRef terms[] = {og_get(unit, sum), load_addend(unit, dtype, given[ARRAYS], place)};
    og_set(unit, sum, og_emit_op(unit, OG_ADD, og_compute_dtype(dtype), terms));
    og_end_for(unit, &addends);
    og_put(unit, og_element(unit, og_storage_type(unit, dtype), given[TOTAL], item),
           og_emit_cast(unit, og_get(unit, sum), og_compute_dtype(dtype), dtype));
    og_end_if(unit, &live);
    return og_gpu_finish(&gpu, "").number;
}
