#include "codegen/cuda/softmax.h"

#include <math.h>

LLVMValueRef og_f32_op(og_unit *unit, og_op op, LLVMValueRef x, LLVMValueRef y)
{
    return og_emit_op(unit, op, OG_F32, (LLVMValueRef[]){x, y});
}

LLVMValueRef og_among_lanes(og_gpu *gpu, og_op op, LLVMValueRef x, int width)
{
    for (int bit = 1; bit < width; bit *= 2)
        x = og_f32_op(gpu->unit, op, x, og_gpu_shuffle(gpu, "bfly", x, og_gpu_int(gpu, bit)));
    return x;
}

og_running_softmax og_begin_softmax(og_gpu *gpu)
{
    og_unit *unit = gpu->unit;
    return (og_running_softmax){og_variable_of(unit, og_real(unit->f32, -INFINITY)),
                                og_variable_of(unit, og_real(unit->f32, 0))};
}

LLVMValueRef og_score_at(og_gpu *gpu, const og_value *value, const og_gpu_point *key,
                         LLVMValueRef dot)
{
    og_emitter *e = &gpu->emitter;
    int scope = og_gpu_enter(gpu, key);
    og_provide(e, gpu->variant->attention.parts.dot, dot);
    LLVMValueRef score = og_emit_value(e, value);
    og_close_scope(e, scope);
    return og_choose(gpu->unit, key->live, score, og_real(gpu->unit->f32, -INFINITY));
}

/* exp(x - peak), which is 0 while both are -inf. */
static LLVMValueRef below_peak(og_gpu *gpu, LLVMValueRef x, LLVMValueRef peak)
{
    og_unit *unit = gpu->unit;
    og_emitter *e = &gpu->emitter;
    const og_online_softmax *values = &gpu->variant->attention.softmax;
    LLVMValueRef is_unset = og_f32_op(unit, OG_EQUAL, peak, og_real(unit->f32, -INFINITY));
    peak = og_choose(unit, is_unset, og_real(unit->f32, 0), peak);
    int scope = og_open_scope(e);
    og_provide(e, values->exponent, og_f32_op(unit, OG_SUB, x, peak));
    LLVMValueRef exponential = og_emit_value(e, values->exponential);
    og_close_scope(e, scope);
    return exponential;
}

LLVMValueRef og_raise_peak(og_gpu *gpu, const og_running_softmax *softmax, LLVMValueRef peak)
{
    og_unit *unit = gpu->unit;
    LLVMValueRef old = og_get(unit, softmax->peak);
    peak = og_f32_op(unit, OG_MAXIMUM, old, peak);
    LLVMValueRef factor = below_peak(gpu, old, peak);
    og_set(unit, softmax->peak, peak);
    og_set(unit, softmax->total, og_f32_op(unit, OG_MUL, og_get(unit, softmax->total), factor));
    return factor;
}

LLVMValueRef og_weigh_score(og_gpu *gpu, const og_running_softmax *softmax, LLVMValueRef score)
{
    og_unit *unit = gpu->unit;
    LLVMValueRef weight = below_peak(gpu, score, og_get(unit, softmax->peak));
    og_set(unit, softmax->total, og_f32_op(unit, OG_ADD, og_get(unit, softmax->total), weight));
    return weight;
}
