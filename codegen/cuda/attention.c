/* Attention with a block for each query, as suits a decoder's step. Warps take turns with the keys.
 * Each lane scores one of them, and then sums a few columns of all of them. */
#include "codegen/cuda/softmax.h"

typedef struct attender {
    og_gpu *gpu;
    const og_gpu_attention *a;
    LLVMValueRef lane;
    og_running_softmax softmax;
    int column_count; /* for each lane */
    og_gpu_point *columns;
    LLVMValueRef *sums;
} attender;

static LLVMValueRef multiply_add(og_unit *unit, LLVMValueRef a, LLVMValueRef b, LLVMValueRef sum)
{
    return og_emit_op(unit, OG_FMA, OG_F32, (LLVMValueRef[]){a, b, og_get(unit, sum)});
}

static LLVMValueRef emit_dot(const attender *t, const og_gpu_point *key)
{
    og_gpu *gpu = t->gpu;
    og_unit *unit = gpu->unit;
    og_emitter *e = &gpu->emitter;
    int lanes = t->a->dot_lanes.count, scope = og_gpu_enter(gpu, key);
    LLVMValueRef sum = og_variable_of(unit, LLVMConstNull(og_lanes_of(unit->f32, lanes)));
    og_for terms =
        og_begin_for(unit, og_gpu_int(gpu, 0), og_gpu_size(gpu, t->a->depth.items), lanes);
    og_provide(e, t->a->parts.depth, terms.counter);
    og_gpu_use_lanes(gpu, t->a->dot_lanes);
    LLVMValueRef query = og_emit_lanes(e, t->a->parts.query);
    og_set(unit, sum, multiply_add(unit, query, og_emit_lanes(e, t->a->parts.key), sum));
    og_gpu_use_lanes(gpu, (og_gpu_lanes){NULL, 1});
    og_close_scope(e, scope);
    og_end_for(unit, &terms);
    return og_combine_lanes(unit, t->a->parts.dot, og_get(unit, sum), 1);
}

static void scale_sums(const attender *t, LLVMValueRef factor)
{
    og_unit *unit = t->gpu->unit;
    for (int i = 0; i < t->column_count; i++)
        og_set(unit, t->sums[i], og_f32_op(unit, OG_MUL, og_get(unit, t->sums[i]), factor));
}

static void add_values(const attender *t, LLVMValueRef first, LLVMValueRef own_weight)
{
    og_gpu *gpu = t->gpu;
    og_unit *unit = gpu->unit;
    const og_gpu_range *range = &gpu->variant->inner;
    LLVMValueRef left = og_sub(unit, og_gpu_size(gpu, range->items), first);
    og_for keys =
        og_begin_for(unit, og_gpu_int(gpu, 0), og_least(unit, left, og_gpu_int(gpu, OG_WARP)), 1);
    LLVMValueRef weight = og_gpu_shuffle(gpu, "idx", own_weight, keys.counter);
    og_gpu_point key = og_gpu_place(gpu, range, og_add(unit, first, keys.counter));
    for (int i = 0; i < t->column_count; i++) {
        int scope = og_gpu_enter(gpu, &key);
        og_gpu_enter(gpu, &t->columns[i]);
        LLVMValueRef value = og_emit_value(&gpu->emitter, t->a->parts.value);
        og_set(unit, t->sums[i], multiply_add(unit, weight, value, t->sums[i]));
        og_close_scope(&gpu->emitter, scope);
    }
    og_end_for(unit, &keys);
}

/* Brings the warps to one peak, adds up what they have, and has the first store it. */
static void finish(const attender *t)
{
    og_gpu *gpu = t->gpu;
    og_unit *unit = gpu->unit;
    const og_attention *parts = &t->a->parts;
    LLVMValueRef warps = og_gpu_int(gpu, OG_BLOCK - OG_WARP);
    const og_value *greatest = gpu->variant->kernel->stages.items[1].reductions.items[0];
    scale_sums(t,
               og_raise_peak(gpu, &t->softmax,
                             og_gpu_combine(gpu, greatest, og_get(unit, t->softmax.peak), warps)));
    og_provide(&gpu->emitter, parts->total,
               og_gpu_combine(gpu, parts->total, og_get(unit, t->softmax.total),
                              og_gpu_int(gpu, OG_BLOCK - 1)));
    for (int i = 0; i < t->column_count; i++) {
        og_gpu_point *column = &t->columns[i];
        og_gpu_note(gpu, column, parts->weighted,
                    og_gpu_combine(gpu, parts->weighted, og_get(unit, t->sums[i]), warps));
        column->live =
            og_and(unit, column->live, og_is_zero(unit, og_and(unit, gpu->thread, warps)));
        og_gpu_store_if_live(gpu, column, &gpu->variant->kernel->last);
    }
}

void og_gpu_emit_attention(og_gpu *gpu)
{
    og_unit *unit = gpu->unit;
    const og_gpu_variant *variant = gpu->variant;
    const og_gpu_attention *a = &variant->attention;
    LLVMValueRef row;
    og_gpu_point batch = og_gpu_place(gpu, &variant->outer,
                                      og_gpu_divide(gpu, gpu->block, a->results.rows.items, &row));
    og_gpu_point query = og_gpu_place(gpu, &a->results.rows, row);
    og_gpu_enter(gpu, &batch);
    og_gpu_enter(gpu, &query);

    attender t = {
        gpu, a, og_and(unit, gpu->thread, og_gpu_int(gpu, OG_WARP - 1)), og_begin_softmax(gpu),
        .column_count = (int)(a->results.columns.items->constant + OG_WARP - 1) / OG_WARP};
    t.columns = OG_ARRAY(unit->arena, og_gpu_point, t.column_count);
    t.sums = OG_ARRAY(unit->arena, LLVMValueRef, t.column_count);
    for (int i = 0; i < t.column_count; i++) {
        t.columns[i] = og_gpu_locate(gpu, &a->results.columns,
                                     og_add(unit, t.lane, og_gpu_int(gpu, (int64_t)i * OG_WARP)));
        t.sums[i] = og_variable_of(unit, og_real(unit->f32, 0));
    }

    og_for turns = og_begin_for(unit, og_sub(unit, gpu->thread, t.lane),
                                og_gpu_size(gpu, variant->inner.items), OG_BLOCK);
    og_gpu_point key = og_gpu_locate(gpu, &variant->inner, og_add(unit, turns.counter, t.lane));
    LLVMValueRef score = og_score_at(gpu, a->softmax.score, &key, emit_dot(&t, &key));
    scale_sums(&t, og_raise_peak(gpu, &t.softmax, og_among_lanes(gpu, OG_MAXIMUM, score, OG_WARP)));
    add_values(&t, turns.counter, og_weigh_score(gpu, &t.softmax, score));
    og_end_for(unit, &turns);
    finish(&t);
}
