/* Contractions that cuBLAS cannot do, such as convolutions and those of integers. Each factor may
 * be any value. A block computes both for a tile, once each, into shared memory, and every thread
 * multiplies a small square of them out in registers. */
#include "codegen/cuda/kernel.h"

#include "codegen/llvm/compat.h"

enum {
    TILE = 64,
    DEPTH = 16,
    SQUARE = 4,
    THREADS_ACROSS = TILE / SQUARE,
    PITCH = TILE + 1, /* keeps a warp that lies along the depth in different banks */
    /* A thinner product would leave most of each tile empty. */
    THINNEST = 8,
};

_Static_assert(OG_BLOCK == THREADS_ACROSS * THREADS_ACROSS, "the squares must cover the tile");

/* A factor, with the outer loops that only it changes with. */
typedef struct side {
    const og_value *factor;
    og_gpu_range range;
    LLVMValueRef corner;
    int64_t offset; /* of its tile in shared memory */
} side;

typedef struct tiler {
    og_gpu gpu;
    const og_value *reduced;
    LLVMTypeRef type;
    side rows, columns;
    og_gpu_range depth;
} tiler;

const og_value *og_gpu_product_of(const og_kernel *kernel)
{
    if (kernel->kind != OG_KERNEL_CONTRACT || kernel->stages.count != 1 ||
        kernel->stages.items->reductions.count != 1 || kernel->stages.items->stores.count)
        return NULL;
    const og_value *sum = kernel->stages.items->reductions.items[0], *product = sum->operands[0];
    return sum->op == OG_ADD && sum->dtype != OG_BOOL && product->kind == OG_VALUE_APPLY &&
                   product->op == OG_MUL
               ? product
               : NULL;
}

static og_loop_set own_loops(const og_value *product, int which)
{
    return product->operands[which]->loops & ~product->operands[!which]->loops & OG_OUTER_LOOPS;
}

bool og_gpu_suits_tiled_product(const og_kernel *kernel)
{
    const og_value *product = og_gpu_product_of(kernel);
    for (int which = 0; product && which < 2; which++) {
        double extent = 1;
        og_each (loop, kernel->outer)
            if ((*loop)->loops & own_loops(product, which))
                extent *= (double)og_expr_estimate(og_loop_extent(*loop), OG_TYPICAL_EXTENT);
        if (extent < THINNEST)
            return false;
    }
    return product != NULL;
}

static og_gpu_range range_among(og_gpu *gpu, og_loop_set wanted)
{
    og_expr_list loops = {0};
    og_each (loop, gpu->variant->kernel->outer)
        if ((*loop)->loops & wanted)
            OG_PUSH(gpu->unit->arena, loops, *loop);
    return og_gpu_range_of(gpu, loops);
}

/* Takes this side's tile number off the low end of `*rest`. */
static void locate_side(tiler *t, side *s, const og_value *product, int which, LLVMValueRef *rest)
{
    og_gpu *gpu = &t->gpu;
    s->factor = product->operands[which];
    s->range = range_among(gpu, own_loops(product, which));
    const og_expr *tiles =
        og_gpu_name(gpu, og_expr_ceil_div(gpu->exprs, s->range.items, og_int(gpu->exprs, TILE)));
    *rest = og_gpu_divide(gpu, *rest, tiles, &s->corner);
    s->corner = og_mul(gpu->unit, s->corner, og_gpu_int(gpu, TILE));
    gpu->variant->blocks = og_expr_mul(gpu->exprs, gpu->variant->blocks, tiles);
}

static LLVMValueRef tile_element(tiler *t, int64_t offset, int height, LLVMValueRef down,
                                 LLVMValueRef across)
{
    og_gpu *gpu = &t->gpu;
    LLVMValueRef index = og_add(gpu->unit, og_mul(gpu->unit, down, og_gpu_int(gpu, PITCH)), across);
    return og_gpu_shared(gpu, t->type, offset, height * PITCH, index);
}

static bool runs_along_depth(tiler *t, const side *s)
{
    og_value_list values = og_values_under(t->gpu.unit->arena, s->factor);
    og_each (value, values)
        if ((*value)->kind == OG_VALUE_LOAD &&
            og_is_consecutive(t->gpu.exprs, (*value)->index, og_last_loop(s->range.loops)))
            return false;
    return true;
}

/* Zeros stand for what is past the depth. What is past the other end is never stored. */
static void fill_tile(tiler *t, const side *s, LLVMValueRef first_depth)
{
    og_gpu *gpu = &t->gpu;
    og_unit *unit = gpu->unit;
    og_for cells = og_begin_for(unit, og_gpu_int(gpu, 0), og_gpu_int(gpu, TILE * DEPTH), OG_BLOCK);
    LLVMValueRef cell = og_add(unit, cells.counter, gpu->thread), depth, place;
    if (runs_along_depth(t, s))
        place = og_gpu_divide(gpu, cell, og_int(gpu->exprs, DEPTH), &depth);
    else
        depth = og_gpu_divide(gpu, cell, og_int(gpu->exprs, TILE), &place);
    og_gpu_point across = og_gpu_locate(gpu, &s->range, og_add(unit, s->corner, place));
    og_gpu_point down = og_gpu_locate(gpu, &t->depth, og_add(unit, first_depth, depth));
    int scope = og_gpu_enter(gpu, &across);
    og_gpu_enter(gpu, &down);
    LLVMValueRef value = og_emit_value(&gpu->emitter, s->factor);
    og_close_scope(&gpu->emitter, scope);
    value = og_choose(unit, down.live, value, LLVMConstNull(t->type));
    og_put(unit, tile_element(t, s->offset, DEPTH, depth, place), value);
    og_end_for(unit, &cells);
}

/* A thread's square is spread out, so that neighbouring threads use neighbouring words. */
static LLVMValueRef in_square(tiler *t, LLVMValueRef first, int number)
{
    return og_add(t->gpu.unit, first, og_gpu_int(&t->gpu, number * THREADS_ACROSS));
}

static void multiply_tiles(tiler *t, LLVMValueRef row, LLVMValueRef column,
                           LLVMValueRef sums[SQUARE][SQUARE])
{
    og_gpu *gpu = &t->gpu;
    og_unit *unit = gpu->unit;
    og_dtype dtype = t->reduced->dtype;
    og_for depths = og_begin_for(unit, og_gpu_int(gpu, 0), og_gpu_int(gpu, DEPTH), 1);
    LLVMValueRef a[SQUARE], b[SQUARE];
    for (int i = 0; i < SQUARE; i++) {
        a[i] =
            og_load(unit, t->type,
                    tile_element(t, t->rows.offset, DEPTH, depths.counter, in_square(t, row, i)));
        b[i] = og_load(
            unit, t->type,
            tile_element(t, t->columns.offset, DEPTH, depths.counter, in_square(t, column, i)));
    }
    for (int i = 0; i < SQUARE; i++)
        for (int j = 0; j < SQUARE; j++) {
            LLVMValueRef operands[] = {a[i], b[j], og_get(unit, sums[i][j])};
            og_set(unit, sums[i][j],
                   og_dtype_is(dtype, OG_FLOATING)
                       ? og_emit_op(unit, OG_FMA, dtype, operands)
                       : og_add(unit, operands[2], og_mul(unit, a[i], b[j])));
        }
    og_end_for(unit, &depths);
}

/* The sums go through shared memory, so that the epilogue is emitted once and stores whole rows. */
static void emit_epilogue(tiler *t, LLVMValueRef row, LLVMValueRef column,
                          LLVMValueRef sums[SQUARE][SQUARE])
{
    og_gpu *gpu = &t->gpu;
    og_unit *unit = gpu->unit;
    for (int i = 0; i < SQUARE; i++)
        for (int j = 0; j < SQUARE; j++) {
            LLVMValueRef down = in_square(t, row, i);
            LLVMValueRef address = tile_element(t, 0, TILE, down, in_square(t, column, j));
            og_put(unit, address, og_get(unit, sums[i][j]));
        }
    og_block_barrier(unit);

    og_for cells = og_begin_for(unit, gpu->thread, og_gpu_int(gpu, TILE * TILE), OG_BLOCK);
    row = og_gpu_divide(gpu, cells.counter, og_int(gpu->exprs, TILE), &column);
    og_gpu_point down = og_gpu_locate(gpu, &t->rows.range, og_add(unit, t->rows.corner, row));
    og_gpu_point point =
        og_gpu_locate(gpu, &t->columns.range, og_add(unit, t->columns.corner, column));
    og_gpu_enter(gpu, &down);
    point.live = og_and(unit, point.live, down.live);
    og_gpu_note(gpu, &point, t->reduced,
                og_load(unit, t->type, tile_element(t, 0, TILE, row, column)));
    og_gpu_store_if_live(gpu, &point, &gpu->variant->kernel->last);
    og_end_for(unit, &cells);
}

static void emit_variant(og_gpu_module *module, og_gpu_variant variant, og_gpu_variants *out)
{
    const og_kernel *kernel = variant.kernel;
    const og_value *product = og_gpu_product_of(kernel);
    og_unit *unit = module->unit;
    tiler t = {.reduced = kernel->stages.items->reductions.items[0]};
    t.type = og_register_type(unit, t.reduced->dtype);
    t.columns.offset = DEPTH * PITCH * og_dtype_bytes(t.reduced->dtype);
    og_gpu *gpu = &t.gpu;
    og_gpu_begin(gpu, module, variant);

    /* The columns are the side with the later loop, along which the output runs. */
    int later = own_loops(product, 1) > own_loops(product, 0);
    og_gpu_range batches = range_among(gpu, ~(own_loops(product, 0) | own_loops(product, 1)));
    LLVMValueRef rest = gpu->block;
    gpu->variant->blocks = batches.items;
    locate_side(&t, &t.columns, product, later, &rest);
    locate_side(&t, &t.rows, product, !later, &rest);
    og_gpu_point batch = og_gpu_locate(gpu, &batches, rest);
    og_gpu_enter(gpu, &batch);
    t.depth = og_gpu_range_of(gpu, kernel->inner);

    LLVMValueRef sums[SQUARE][SQUARE], column;
    LLVMValueRef row = og_gpu_divide(gpu, gpu->thread, og_int(gpu->exprs, THREADS_ACROSS), &column);
    for (int i = 0; i < SQUARE; i++)
        for (int j = 0; j < SQUARE; j++) {
            sums[i][j] = og_variable(unit, t.type);
            og_set(unit, sums[i][j], LLVMConstNull(t.type));
        }
    og_for depths = og_begin_for(unit, og_gpu_int(gpu, 0), og_gpu_size(gpu, t.depth.items), DEPTH);
    fill_tile(&t, &t.rows, depths.counter);
    fill_tile(&t, &t.columns, depths.counter);
    og_block_barrier(unit);
    multiply_tiles(&t, row, column, sums);
    og_block_barrier(unit);
    og_end_for(unit, &depths);
    emit_epilogue(&t, row, column, sums);
    og_gpu_finish(gpu, "_tiled", out);
}

bool og_gpu_emit_tiled_product(og_gpu_module *module, const og_kernel *kernel, og_gpu_variants *out)
{
    og_graph *graph = module->program->graph;
    if (!og_gpu_suits_tiled_product(kernel))
        return false;
    og_gpu_variant fast = og_gpu_fast_variant(graph, kernel, NULL, false);
    emit_variant(module, fast, out);
    if (!og_gpu_always_applies(graph, &fast))
        emit_variant(module, og_gpu_general_variant(graph, kernel), out);
    return true;
}
