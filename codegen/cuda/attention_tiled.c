/* Attention on tensor cores. A warp keeps 16 queries and their weighted sums in registers, and the
 * block's warps share each tile of keys and values. The scores never leave the registers either:
 * the cells of one product are laid out as the words of the next one's left factor. */
#include "codegen/cuda/softmax.h"
#include "codegen/cuda/warp.h"

#include <math.h>

enum { LANES_IN_A_ROW = 4, PAIR = 2 * OG_GPU_MMA_COLUMNS };

typedef struct attender {
    og_gpu *gpu;
    og_unit *unit;
    const og_gpu_attention *a;
    og_warp warp;
    int word;  /* elements in one: 2, or 1 of TF32 */
    int steps; /* in the depth */
    og_gpu_point rows[2];
    og_operand *queries;
    og_running_softmax softmax[2];
    og_warp_sums scores, sums;
    og_ring_loop loop;
} attender;

static LLVMValueRef place_in_row(const attender *t)
{
    return og_shift_right(t->unit, t->warp.column, og_i32(t->unit, 1));
}

static LLVMValueRef query_word(const attender *t, int half, int chunk)
{
    og_gpu *gpu = t->gpu;
    LLVMValueRef elements[2];
    int scope = og_gpu_enter(gpu, &t->rows[half]);
    for (int i = 0; i < t->word; i++) {
        LLVMValueRef first = og_gpu_int(gpu, chunk * LANES_IN_A_ROW * t->word + i);
        og_gpu_point term =
            og_gpu_locate(gpu, &t->a->depth, og_gpu_advance(gpu, first, place_in_row(t), t->word));
        int inner = og_gpu_enter(gpu, &term);
        LLVMValueRef x = og_emit_value(&gpu->emitter, t->a->query);
        elements[i] = og_choose(t->unit, term.live, x, LLVMConstNull(LLVMTypeOf(x)));
        og_close_scope(&gpu->emitter, inner);
    }
    og_close_scope(&gpu->emitter, scope);
    return og_pack_word(gpu, elements, t->word);
}

static void load_queries(attender *t, LLVMValueRef first)
{
    for (int half = 0; half < 2; half++) {
        LLVMValueRef row = og_add(t->unit, t->warp.row, og_i32(t->unit, half * OG_HALF_FRAGMENT));
        t->rows[half] =
            og_gpu_locate(t->gpu, &t->a->results.rows, og_gpu_advance(t->gpu, first, row, 1));
        t->softmax[half] = og_begin_softmax(t->gpu);
    }
    t->queries = OG_ARRAY(t->unit->arena, og_operand, t->steps);
    for (int step = 0; step < t->steps; step++)
        for (int i = 0; i < OG_COUNT(t->queries->words); i++)
            t->queries[step].words[i] = query_word(t, i % 2, 2 * step + i / 2);
}

/* `value` for one cell of the scores. */
static LLVMValueRef score_cell(const attender *t, const og_value *value, int cell, LLVMValueRef dot)
{
    og_gpu *gpu = t->gpu;
    int key = cell / OG_CELLS * OG_GPU_MMA_COLUMNS + cell % 2 * (t->word == 1 ? LANES_IN_A_ROW : 1);
    LLVMValueRef first = og_add(t->unit, t->loop.position, og_gpu_int(gpu, key));
    og_gpu_point point = og_gpu_locate(gpu, &gpu->variant->inner,
                                       og_gpu_advance(gpu, first, place_in_row(t), t->word));
    int scope = og_gpu_enter(gpu, &t->rows[cell / 2 % 2]);
    LLVMValueRef score = og_score_at(gpu, value, &point, dot);
    og_close_scope(&gpu->emitter, scope);
    return score;
}

/* Whether any of the warp's queries exists, and may see any of the tile's keys. */
static LLVMValueRef has_work(const attender *t)
{
    og_unit *unit = t->unit;
    const og_value *mask = t->a->softmax.mask;
    LLVMValueRef sees = og_integer(unit->i1, !mask);
    for (int cell = 0; mask && cell < t->a->ring.terms / OG_GPU_MMA_COLUMNS * OG_CELLS; cell++) {
        LLVMValueRef score = score_cell(t, mask, cell, og_real(unit->f32, 0));
        sees = LLVMBuildOr(unit->builder, sees,
                           og_f32_op(unit, OG_NOT_EQUAL, score, og_real(unit->f32, -INFINITY)), "");
    }
    LLVMValueRef arguments[] = {og_i32(unit, -1), og_and(unit, sees, t->rows[0].live)};
    return og_call_intrinsic(unit, "llvm.nvvm.vote.any.sync", NULL, 0, arguments, 2);
}

static void multiply_keys(attender *t)
{
    int pairs = t->a->ring.terms / PAIR;
    t->scores = og_new_sums(t->unit, t->unit->f32, 1, 2 * pairs);
    for (int step = 0; step < t->steps; step++)
        for (int pair = 0; pair < pairs; pair++) {
            og_operand keys =
                og_load_operand(&t->warp, &t->loop, t->a->keys,
                                t->word == 1 ? OG_RIGHT_FACTOR_INTERLEAVED : OG_RIGHT_FACTOR,
                                og_i32(t->unit, pair * PAIR), step);
            for (int i = 0; i < 2; i++)
                og_mma(t->gpu, t->a->microkernel, &t->queries[step], &keys.words[i ? 2 : 0],
                       og_fragment(&t->scores, 0, 2 * pair + i));
        }
}

/* Turns the dot products of one of the thread's two rows into weights. */
static void weigh_row(const attender *t, int half)
{
    og_unit *unit = t->unit;
    LLVMValueRef *cells = t->scores.cells, peak = og_real(unit->f32, -INFINITY);
    for (int i = 0; i < t->scores.across * OG_CELLS; i++)
        if (i / 2 % 2 == half) {
            og_set(unit, cells[i], score_cell(t, t->a->softmax.score, i, og_get(unit, cells[i])));
            peak = og_f32_op(unit, OG_MAXIMUM, peak, og_get(unit, cells[i]));
        }
    LLVMValueRef factor = og_raise_peak(t->gpu, &t->softmax[half],
                                        og_among_lanes(t->gpu, OG_MAXIMUM, peak, LANES_IN_A_ROW));
    for (int i = 0; i < t->sums.across * OG_CELLS; i++)
        if (i / 2 % 2 == half)
            og_set(unit, t->sums.cells[i],
                   og_f32_op(unit, OG_MUL, og_get(unit, t->sums.cells[i]), factor));
    for (int i = 0; i < t->scores.across * OG_CELLS; i++)
        if (i / 2 % 2 == half)
            og_set(unit, cells[i],
                   og_weigh_score(t->gpu, &t->softmax[half], og_get(unit, cells[i])));
}

/* Takes a weight's leading bits out of its variable, as an element of a factor. */
static LLVMValueRef take_leading(const attender *t, LLVMValueRef cell)
{
    og_unit *unit = t->unit;
    og_dtype dtype = t->a->microkernel->left;
    LLVMValueRef weight = og_get(unit, cell), leading = og_emit_cast(unit, weight, OG_F32, dtype);
    og_set(unit, cell, og_f32_op(unit, OG_SUB, weight, og_emit_cast(unit, leading, dtype, OG_F32)));
    return leading;
}

static og_operand take_weights(const attender *t, int step)
{
    og_operand weights;
    const LLVMValueRef *cells = og_fragment(&t->scores, 0, step * t->word);
    for (int i = 0; i < OG_COUNT(weights.words); i++) {
        LLVMValueRef elements[2];
        for (int k = 0; k < t->word; k++)
            elements[k] = take_leading(t, cells[t->word == 1 ? i % 2 * 2 + i / 2 : 2 * i + k]);
        weights.words[i] = og_pack_word(t->gpu, elements, t->word);
    }
    return weights;
}

/* The weights are f32, and rounding them to a half would cost as much accuracy as the result has.
 * So they are multiplied as the sum of two. */
static void multiply_values(const attender *t)
{
    for (int step = 0; step < t->scores.across / t->word; step++) {
        og_operand parts[2];
        for (int part = 0; part < t->word; part++)
            parts[part] = take_weights(t, step);
        for (int pair = 0; pair < t->sums.across / 2; pair++) {
            og_operand values = og_load_operand(&t->warp, &t->loop, t->a->values, OG_RIGHT_FACTOR,
                                                og_i32(t->unit, pair * PAIR), step);
            for (int i = 0; i < 2 * t->word; i++)
                og_mma(t->gpu, t->a->microkernel, &parts[i / 2], &values.words[i % 2 ? 2 : 0],
                       og_fragment(&t->sums, 0, 2 * pair + i % 2));
        }
    }
}

void og_gpu_emit_tiled_attention(og_gpu *gpu)
{
    og_unit *unit = gpu->unit;
    const og_gpu_attention *a = &gpu->variant->attention;
    int bytes = og_dtype_bytes(a->microkernel->left);
    attender t = {gpu,       unit,
                  a,         og_own_warp(gpu),
                  4 / bytes, .steps = og_gpu_factor_terms(a->keys) * bytes / OG_GPU_STEP_BYTES};
    LLVMValueRef block, zero = og_gpu_int(gpu, 0);
    og_gpu_point batch = og_gpu_place(gpu, &gpu->variant->outer,
                                      og_gpu_divide(gpu, gpu->block, a->query_blocks, &block));
    og_gpu_enter(gpu, &batch);
    LLVMValueRef first = og_gpu_advance(gpu, og_mul(unit, block, og_gpu_int(gpu, OG_GPU_QUERIES)),
                                        t.warp.number, OG_GPU_MMA_ROWS);
    load_queries(&t, first);
    t.sums = og_new_sums(unit, unit->f32, 1, og_gpu_factor_width(a->values) / OG_GPU_MMA_COLUMNS);

    t.loop = og_begin_ring(gpu, &a->ring, (LLVMValueRef[]){zero, zero});
    og_branch works = og_if(unit, has_work(&t));
    multiply_keys(&t);
    weigh_row(&t, 0);
    weigh_row(&t, 1);
    multiply_values(&t);
    og_end_if(unit, &works);
    og_end_ring(&t.loop);

    LLVMValueRef totals[2];
    for (int half = 0; half < 2; half++)
        totals[half] =
            og_among_lanes(gpu, OG_ADD, og_get(unit, t.softmax[half].total), LANES_IN_A_ROW);
    og_store_sums(&t.warp, &t.sums, &a->results, first, zero, totals);
}
