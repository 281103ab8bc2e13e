/* Contractions, in tiles. Each factor may be any value, such as a convolution's window or a weight
 * that is unpacked on its way to shared memory. */
#include "codegen/cuda/warp.h"

enum { FRAGMENTS_ACROSS = OG_GPU_WARP_COLUMNS / OG_GPU_MMA_COLUMNS };

typedef struct tiler {
    og_unit *unit;
    const og_gpu_product *p;
    og_warp warp;
    LLVMValueRef row, column; /* of the warp's first sum in the block's, as i32 */
    og_warp_sums sums;
    og_ring_loop loop;
} tiler;

static LLVMValueRef plus(const tiler *t, LLVMValueRef x, int addend)
{
    return og_add(t->unit, x, og_i32(t->unit, addend));
}

static LLVMValueRef multiply_add(og_unit *unit, og_dtype dtype, LLVMValueRef a, LLVMValueRef b,
                                 LLVMValueRef sum)
{
    return og_dtype_is(dtype, OG_FLOATING)
               ? og_emit_op(unit, OG_FMA, dtype, (LLVMValueRef[]){a, b, sum})
               : og_add(unit, sum, og_mul(unit, a, b));
}

/* Without tensor cores, a thread reads a chunk of each of its rows and columns. */
static void multiply_chunk(const tiler *t, LLVMValueRef chunk)
{
    og_unit *unit = t->unit;
    og_dtype dtype = t->p->microkernel->sum;
    LLVMTypeRef type = og_register_type(unit, dtype);
    LLVMValueRef right[FRAGMENTS_ACROSS][2];
    for (int across = 0; across < FRAGMENTS_ACROSS; across++)
        for (int i = 0; i < 2; i++)
            right[across][i] =
                og_load_chunk(unit, type,
                              og_chunk_address(&t->loop, t->p->right,
                                               plus(t, t->column, across * OG_GPU_MMA_COLUMNS),
                                               plus(t, t->warp.column, i), chunk));
    for (int half = 0; half < 2 * t->sums.down; half++) {
        LLVMValueRef left = og_load_chunk(unit, type,
                                          og_chunk_address(&t->loop, t->p->left,
                                                           plus(t, t->row, half * OG_HALF_FRAGMENT),
                                                           t->warp.row, chunk));
        for (int term = 0; term < og_gpu_chunk_length(dtype); term++)
            for (int i = 0; i < 2 * FRAGMENTS_ACROSS; i++) {
                LLVMValueRef cell = og_fragment(&t->sums, half / 2, i / 2)[half % 2 * 2 + i % 2];
                og_set(unit, cell,
                       multiply_add(unit, dtype, og_lane(unit, left, term),
                                    og_lane(unit, right[i / 2][i % 2], term), og_get(unit, cell)));
            }
    }
}

static LLVMValueRef scale_at(const tiler *t, const og_gpu_tile *tile, int step, LLVMValueRef item)
{
    og_unit *unit = t->unit;
    LLVMValueRef chunk = og_chunk_address(&t->loop, tile, og_i32(unit, 0), og_i32(unit, step),
                                          og_shift_right(unit, item, og_i32(unit, 2)));
    return og_load(unit, unit->f32,
                   og_element(unit, unit->f32, chunk, og_and(unit, item, og_i32(unit, 3))));
}

/* One step's product alone, as f32. */
static void multiply_apart(const tiler *t, const og_operand *left, const LLVMValueRef *right,
                           LLVMValueRef *products)
{
    og_unit *unit = t->unit;
    og_dtype dtype = t->p->microkernel->sum;
    og_warp_sums step = og_new_sums(unit, og_register_type(unit, dtype), 1, 1);
    og_mma(t->warp.gpu, t->p->microkernel, left, right, step.cells);
    for (int i = 0; i < OG_CELLS; i++)
        products[i] = og_emit_cast(unit, og_get(unit, step.cells[i]), dtype, OG_F32);
}

/* A zero point comes off as a multiple of the left factor's sums, which are its product with ones.
 */
static void add_scaled(const tiler *t, int step, int down, const og_operand *left,
                       const og_operand *right)
{
    og_unit *unit = t->unit;
    const og_gpu_product *p = t->p;
    LLVMValueRef ones = og_i32(unit, 0x01010101), left_sums[OG_CELLS] = {0}, products[OG_CELLS];
    if (p->right_zero)
        multiply_apart(t, left, (LLVMValueRef[]){ones, ones}, left_sums);
    for (int across = 0; across < FRAGMENTS_ACROSS; across++) {
        multiply_apart(t, left, &right[across / 2].words[across % 2 * 2], products);
        for (int i = 0; i < OG_CELLS; i++) {
            LLVMValueRef row = plus(t, og_add(unit, t->row, t->warp.row),
                                    down * OG_GPU_MMA_ROWS + i / 2 * OG_HALF_FRAGMENT);
            LLVMValueRef column = plus(t, og_add(unit, t->column, t->warp.column),
                                       across * OG_GPU_MMA_COLUMNS + i % 2);
            LLVMValueRef x = products[i], cell = og_fragment(&t->sums, down, across)[i];
            if (p->right_zero)
                x = multiply_add(
                    unit, OG_F32,
                    LLVMBuildFNeg(unit->builder, scale_at(t, p->right_zero, step, column), ""),
                    left_sums[i], x);
            if (p->left_scale)
                x = LLVMBuildFMul(unit->builder, x, scale_at(t, p->left_scale, step, row), "");
            og_set(unit, cell,
                   multiply_add(unit, OG_F32, x, scale_at(t, p->right_scale, step, column),
                                og_get(unit, cell)));
        }
    }
}

static void multiply_step(const tiler *t, int step)
{
    const og_gpu_product *p = t->p;
    og_operand right[FRAGMENTS_ACROSS / 2];
    for (int i = 0; i < OG_COUNT(right); i++)
        right[i] = og_load_operand(&t->warp, &t->loop, p->right, OG_RIGHT_FACTOR,
                                   plus(t, t->column, 2 * i * OG_GPU_MMA_COLUMNS), step);
    for (int down = 0; down < t->sums.down; down++) {
        og_operand left = og_load_operand(&t->warp, &t->loop, p->left, OG_LEFT_FACTOR,
                                          plus(t, t->row, down * OG_GPU_MMA_ROWS), step);
        if (p->right_scale)
            add_scaled(t, step, down, &left, right);
        for (int across = 0; !p->right_scale && across < FRAGMENTS_ACROSS; across++)
            og_mma(t->warp.gpu, p->microkernel, &left, &right[across / 2].words[across % 2 * 2],
                   og_fragment(&t->sums, down, across));
    }
}

/* Takes a tile's number off the low end of `*rest`, and gives its first item. */
static LLVMValueRef take_corner(og_gpu *gpu, LLVMValueRef *rest, const og_expr *tiles, int extent)
{
    LLVMValueRef tile;
    *rest = og_gpu_divide(gpu, *rest, tiles, &tile);
    return og_mul(gpu->unit, tile, og_gpu_int(gpu, extent));
}

void og_gpu_emit_product(og_gpu *gpu)
{
    og_unit *unit = gpu->unit;
    const og_gpu_product *p = &gpu->variant->product;
    LLVMValueRef rest = gpu->block;
    LLVMValueRef first_column = take_corner(gpu, &rest, p->tiles_across, p->width);
    LLVMValueRef first_row = take_corner(gpu, &rest, p->tiles_down, p->height);
    og_gpu_point batch = og_gpu_place(gpu, &gpu->variant->outer, rest);
    og_gpu_enter(gpu, &batch);

    int warps_across = p->width / OG_GPU_WARP_COLUMNS;
    int rows = p->height * warps_across / (OG_BLOCK / OG_WARP);
    tiler t = {unit, p, .warp = og_own_warp(gpu)};
    LLVMValueRef across = og_i32(unit, warps_across);
    t.row =
        og_mul(unit, LLVMBuildUDiv(unit->builder, t.warp.number, across, ""), og_i32(unit, rows));
    t.column = og_mul(unit, LLVMBuildURem(unit->builder, t.warp.number, across, ""),
                      og_i32(unit, OG_GPU_WARP_COLUMNS));
    t.sums =
        og_new_sums(unit, og_register_type(unit, p->right_scale ? OG_F32 : p->microkernel->sum),
                    rows / OG_GPU_MMA_ROWS, FRAGMENTS_ACROSS);

    LLVMValueRef *corners = OG_ARRAY(unit->arena, LLVMValueRef, p->ring.tiles.count);
    for (int i = 0; i < p->ring.tiles.count; i++) {
        const og_gpu_tile *tile = p->ring.tiles.items[i];
        corners[i] = tile == p->left || tile == p->left_scale ? first_row : first_column;
    }
    t.loop = og_begin_ring(gpu, &p->ring, corners);
    int chunks = p->ring.terms / og_gpu_chunk_length(p->microkernel->left);
    for (int chunk = 0; chunk < chunks; chunk++)
        if (p->microkernel->dot == OG_DOT_FMA)
            multiply_chunk(&t, og_i32(unit, chunk));
        else if (chunk % 2 == 0)
            multiply_step(&t, chunk / 2);
    og_end_ring(&t.loop);
    og_store_sums(&t.warp, &t.sums, &p->results, og_gpu_advance(gpu, first_row, t.row, 1),
                  og_gpu_advance(gpu, first_column, t.column, 1), NULL);
}
