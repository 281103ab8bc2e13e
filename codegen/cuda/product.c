/* Contractions that cuBLAS cannot do, such as convolutions and those of integers. Each factor may
 * be any value. A block computes both for a tile, once each, into shared memory, and every thread
 * multiplies a small square of them out in registers. */
#include "codegen/cuda/kernel.h"

#include "codegen/llvm/compat.h"

typedef struct side {
    const og_gpu_side *schedule;
    LLVMValueRef corner;
    int64_t offset; /* of its tile in shared memory */
} side;

typedef struct tiler {
    og_gpu *gpu;
    const og_value *reduced;
    LLVMTypeRef type;
    int tile, depth, square;
    int pitch; /* of a tile's rows: it keeps a warp that lies along the depth in different banks */
    side rows, columns;
    LLVMValueRef sums[OG_GPU_MOST_ITEMS][OG_GPU_MOST_ITEMS];
} tiler;

/* Takes this side's tile number off the low end of `*rest`. */
static void locate_side(tiler *t, side *s, LLVMValueRef *rest)
{
    *rest = og_gpu_divide(t->gpu, *rest, s->schedule->tiles, &s->corner);
    s->corner = og_mul(t->gpu->unit, s->corner, og_gpu_int(t->gpu, t->tile));
}

static LLVMValueRef tile_element(tiler *t, int64_t offset, int height, LLVMValueRef down,
                                 LLVMValueRef across)
{
    og_gpu *gpu = t->gpu;
    LLVMValueRef index =
        og_add(gpu->unit, og_mul(gpu->unit, down, og_gpu_int(gpu, t->pitch)), across);
    return og_gpu_shared(gpu, t->type, offset, height * t->pitch, index);
}

/* Zeros stand for what is past the depth. What is past the other end is never stored. */
static void fill_tile(tiler *t, const side *s, LLVMValueRef first_depth)
{
    og_gpu *gpu = t->gpu;
    og_unit *unit = gpu->unit;
    og_for cells =
        og_begin_for(unit, og_gpu_int(gpu, 0), og_gpu_int(gpu, t->tile * t->depth), OG_BLOCK);
    LLVMValueRef cell = og_add(unit, cells.counter, gpu->thread), depth, place;
    if (s->schedule->runs_along_depth)
        place = og_gpu_divide(gpu, cell, og_int(gpu->exprs, t->depth), &depth);
    else
        depth = og_gpu_divide(gpu, cell, og_int(gpu->exprs, t->tile), &place);
    og_gpu_point across = og_gpu_locate(gpu, &s->schedule->range, og_add(unit, s->corner, place));
    og_gpu_point down = og_gpu_locate(gpu, &gpu->variant->inner, og_add(unit, first_depth, depth));
    int scope = og_gpu_enter(gpu, &across);
    og_gpu_enter(gpu, &down);
    LLVMValueRef value = og_emit_value(&gpu->emitter, s->schedule->factor);
    og_close_scope(&gpu->emitter, scope);
    value = og_choose(unit, down.live, value, LLVMConstNull(t->type));
    og_put(unit, tile_element(t, s->offset, t->depth, depth, place), value);
    og_end_for(unit, &cells);
}

/* A thread's square is spread out, so that neighbouring threads use neighbouring words. */
static LLVMValueRef in_square(tiler *t, LLVMValueRef first, int number)
{
    return og_add(t->gpu->unit, first, og_gpu_int(t->gpu, number * t->tile / t->square));
}

static void multiply_tiles(tiler *t, LLVMValueRef row, LLVMValueRef column)
{
    og_gpu *gpu = t->gpu;
    og_unit *unit = gpu->unit;
    og_dtype dtype = t->reduced->dtype;
    og_for depths = og_begin_for(unit, og_gpu_int(gpu, 0), og_gpu_int(gpu, t->depth), 1);
    LLVMValueRef a[OG_GPU_MOST_ITEMS], b[OG_GPU_MOST_ITEMS];
    for (int i = 0; i < t->square; i++) {
        a[i] = og_load(
            unit, t->type,
            tile_element(t, t->rows.offset, t->depth, depths.counter, in_square(t, row, i)));
        b[i] = og_load(
            unit, t->type,
            tile_element(t, t->columns.offset, t->depth, depths.counter, in_square(t, column, i)));
    }
    for (int i = 0; i < t->square; i++)
        for (int j = 0; j < t->square; j++) {
            LLVMValueRef operands[] = {a[i], b[j], og_get(unit, t->sums[i][j])};
            og_set(unit, t->sums[i][j],
                   og_dtype_is(dtype, OG_FLOATING)
                       ? og_emit_op(unit, OG_FMA, dtype, operands)
                       : og_add(unit, operands[2], og_mul(unit, a[i], b[j])));
        }
    og_end_for(unit, &depths);
}

/* The sums go through shared memory, so that the epilogue is emitted once and stores whole rows. */
static void emit_epilogue(tiler *t, LLVMValueRef row, LLVMValueRef column)
{
    og_gpu *gpu = t->gpu;
    og_unit *unit = gpu->unit;
    for (int i = 0; i < t->square; i++)
        for (int j = 0; j < t->square; j++) {
            LLVMValueRef down = in_square(t, row, i);
            LLVMValueRef address = tile_element(t, 0, t->tile, down, in_square(t, column, j));
            og_put(unit, address, og_get(unit, t->sums[i][j]));
        }
    og_block_barrier(unit);

    og_for cells = og_begin_for(unit, gpu->thread, og_gpu_int(gpu, t->tile * t->tile), OG_BLOCK);
    row = og_gpu_divide(gpu, cells.counter, og_int(gpu->exprs, t->tile), &column);
    og_gpu_point down =
        og_gpu_locate(gpu, &t->rows.schedule->range, og_add(unit, t->rows.corner, row));
    og_gpu_point point =
        og_gpu_locate(gpu, &t->columns.schedule->range, og_add(unit, t->columns.corner, column));
    og_gpu_enter(gpu, &down);
    point.live = og_and(unit, point.live, down.live);
    og_gpu_note(gpu, &point, t->reduced,
                og_load(unit, t->type, tile_element(t, 0, t->tile, row, column)));
    og_gpu_store_if_live(gpu, &point, &gpu->variant->kernel->last);
    og_end_for(unit, &cells);
}

void og_gpu_emit_product(og_gpu *gpu)
{
    og_unit *unit = gpu->unit;
    const og_gpu_product *p = &gpu->variant->product;
    const og_value *sum = p->contraction.sum;
    tiler *t = OG_NEW(unit->arena, tiler);
    *t = (tiler){gpu,
                 sum,
                 og_register_type(unit, sum->dtype),
                 p->tile,
                 p->depth,
                 p->square,
                 .pitch = p->tile + 1,
                 .rows.schedule = &p->rows,
                 .columns.schedule = &p->columns};
    t->columns.offset = (int64_t)t->depth * t->pitch * og_dtype_bytes(sum->dtype);
    LLVMValueRef rest = gpu->block, column;
    locate_side(t, &t->columns, &rest);
    locate_side(t, &t->rows, &rest);
    og_gpu_point batch = og_gpu_locate(gpu, &gpu->variant->outer, rest);
    og_gpu_enter(gpu, &batch);

    LLVMValueRef row =
        og_gpu_divide(gpu, gpu->thread, og_int(gpu->exprs, t->tile / t->square), &column);
    for (int i = 0; i < t->square; i++)
        for (int j = 0; j < t->square; j++) {
            t->sums[i][j] = og_variable(unit, t->type);
            og_set(unit, t->sums[i][j], LLVMConstNull(t->type));
        }
    og_for depths = og_begin_for(unit, og_gpu_int(gpu, 0),
                                 og_gpu_size(gpu, gpu->variant->inner.items), t->depth);
    fill_tile(t, &t->rows, depths.counter);
    fill_tile(t, &t->columns, depths.counter);
    og_block_barrier(unit);
    multiply_tiles(t, row, column);
    og_block_barrier(unit);
    og_end_for(unit, &depths);
    emit_epilogue(t, row, column);
}
