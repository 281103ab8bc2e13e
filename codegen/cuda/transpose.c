/* Elementwise kernels that read across the way that they write, by tiles in shared memory. */
#include "codegen/cuda/kernel.h"

#include "codegen/llvm/compat.h"

enum {
    TILE = 32,
    TILE_PITCH = TILE + 1, /* so that a column falls in all the banks */
    TILE_ROWS_AT_ONCE = OG_BLOCK / TILE,
    MOST_TILES = 4,
    SHORTEST_TILED_EXTENT = 16,
};

/* The stores run `along` the last loop, and `loads` run `across` it. */
typedef struct transpose {
    const og_expr *along, *across;
    og_value_list loads;
} transpose;

static bool is_long(const og_expr *loop)
{
    return og_expr_estimate(og_loop_extent(loop), OG_TYPICAL_EXTENT) >= SHORTEST_TILED_EXTENT;
}

static transpose find_transpose(og_gpu_module *module, const og_kernel *kernel)
{
    og_arena *arena = module->unit->arena;
    transpose best = {.along = og_last_loop(kernel->outer)};
    if (!best.along || !is_long(best.along))
        return best;
    og_value_list loads = og_gpu_plain_loads(arena, &kernel->last, best.along->loops);
    og_each (loop, kernel->outer) {
        transpose next = {best.along, *loop, {0}};
        og_each (load, loads)
            if (next.loads.count < MOST_TILES && is_long(*loop) &&
                og_is_consecutive(module->exprs, (*load)->index, *loop) &&
                !og_is_consecutive(module->exprs, (*load)->index, best.along))
                OG_PUSH(arena, next.loads, *load);
        if (next.loads.count > best.loads.count)
            best = next;
    }
    return best;
}

/* Defines the loops that a block's threads share, and gives the corner of its tile. */
static void locate_tile(og_gpu *gpu, const transpose *turn, LLVMValueRef *along,
                        LLVMValueRef *across)
{
    og_exprs *pool = gpu->exprs;
    og_expr_list loops = gpu->variant->kernel->outer;
    LLVMValueRef rest = gpu->block;
    gpu->variant->blocks = og_int(pool, 1);
    for (int i = loops.count - 1; i >= 0; i--) {
        const og_expr *loop = loops.items[i];
        bool tiled = loop == turn->along || loop == turn->across;
        const og_expr *count = og_gpu_name(
            gpu, og_expr_ceil_div(pool, og_loop_extent(loop), og_int(pool, tiled ? TILE : 1)));
        gpu->variant->blocks = og_expr_mul(pool, gpu->variant->blocks, count);
        LLVMValueRef place = rest;
        if (i > 0)
            rest = og_gpu_divide(gpu, rest, count, &place);
        if (tiled)
            *(loop == turn->along ? along : across) =
                og_mul(gpu->unit, place, og_gpu_int(gpu, TILE));
        else
            og_provide(&gpu->emitter, loop, place);
    }
}

static void place_in(og_gpu *gpu, og_gpu_point *point, const og_expr *loop, LLVMValueRef place)
{
    og_unit *unit = gpu->unit;
    LLVMValueRef extent = og_gpu_size(gpu, og_loop_extent(loop)),
                 inside = og_below(unit, place, extent);
    point->live = point->live ? og_and(unit, point->live, inside) : inside;
    og_gpu_note(gpu, point, loop, og_choose(unit, inside, place, og_gpu_int(gpu, 0)));
}

static LLVMValueRef tile_element(og_gpu *gpu, const transpose *turn, int load, LLVMValueRef along,
                                 LLVMValueRef across)
{
    og_unit *unit = gpu->unit;
    int64_t offset = 0;
    for (int i = 0; i < load; i++)
        offset += TILE * TILE_PITCH * og_dtype_bytes(turn->loads.items[i]->dtype);
    LLVMValueRef index = og_add(unit, og_mul(unit, along, og_gpu_int(gpu, TILE_PITCH)), across);
    return og_gpu_shared(gpu, og_storage_type(unit, turn->loads.items[load]->dtype), offset,
                         TILE * TILE_PITCH, index);
}

/* A block reads a tile with its warps lying across, and writes it with them lying along. */
static void emit_transpose(og_gpu_module *module, og_gpu_variant variant, const transpose *turn,
                           og_gpu_variants *out)
{
    og_gpu gpu;
    og_gpu_begin(&gpu, module, variant);
    og_unit *unit = gpu.unit;
    LLVMValueRef along = NULL, across = NULL;
    locate_tile(&gpu, turn, &along, &across);
    LLVMValueRef lane = og_and(unit, gpu.thread, og_gpu_int(&gpu, TILE - 1));
    LLVMValueRef warp = og_shift_right(unit, gpu.thread, og_gpu_int(&gpu, OG_LOG_WARP));

    for (int first = 0; first < TILE; first += TILE_ROWS_AT_ONCE) {
        LLVMValueRef row = og_add(unit, warp, og_gpu_int(&gpu, first));
        og_gpu_point point = {0};
        place_in(&gpu, &point, turn->along, og_add(unit, along, row));
        place_in(&gpu, &point, turn->across, og_add(unit, across, lane));
        int scope = og_gpu_enter(&gpu, &point);
        for (int i = 0; i < turn->loads.count; i++) {
            const og_value *load = turn->loads.items[i];
            LLVMValueRef stored =
                og_to_storage(unit, load->dtype, og_emit_value(&gpu.emitter, load));
            og_put(unit, tile_element(&gpu, turn, i, row, lane), stored);
        }
        og_close_scope(&gpu.emitter, scope);
    }
    og_block_barrier(unit);

    og_for rows =
        og_begin_for(unit, og_gpu_int(&gpu, 0), og_gpu_int(&gpu, TILE), TILE_ROWS_AT_ONCE);
    LLVMValueRef row = og_add(unit, warp, rows.counter);
    og_gpu_point point = {0};
    place_in(&gpu, &point, turn->along, og_add(unit, along, lane));
    place_in(&gpu, &point, turn->across, og_add(unit, across, row));
    for (int i = 0; i < turn->loads.count; i++) {
        const og_value *load = turn->loads.items[i];
        LLVMValueRef stored = og_load(unit, og_storage_type(unit, load->dtype),
                                      tile_element(&gpu, turn, i, lane, row));
        og_gpu_note(&gpu, &point, load, og_from_storage(unit, load->dtype, stored));
    }
    og_gpu_store_if_live(&gpu, &point, &variant.kernel->last);
    og_end_for(unit, &rows);
    og_gpu_finish(&gpu, "_tiled", out);
}

bool og_gpu_emit_transpose(og_gpu_module *module, const og_kernel *kernel, og_gpu_variants *out)
{
    og_graph *graph = module->program->graph;
    transpose turn = find_transpose(module, kernel);
    if (turn.loads.count == 0)
        return false;
    og_gpu_variant fast = og_gpu_fast_variant(graph, kernel, NULL, false);
    emit_transpose(module, fast, &turn, out);
    if (!og_gpu_always_applies(graph, &fast))
        emit_transpose(module, og_gpu_general_variant(graph, kernel), &turn, out);
    return true;
}
