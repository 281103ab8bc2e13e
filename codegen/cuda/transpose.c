/* Elementwise kernels that read across the way that they write, by tiles in shared memory. */
#include "codegen/cuda/kernel.h"

#include "codegen/llvm/compat.h"

enum {
    TILE = OG_WARP,
    TILE_PITCH = TILE + 1, /* so that a column falls in all the banks */
    TILE_ROWS_AT_ONCE = OG_BLOCK / TILE,
};

/* Defines the loops that a block's threads share, and gives the corner of its tile. */
static void locate_tile(og_gpu *gpu, const og_gpu_transpose *transpose, LLVMValueRef *along,
                        LLVMValueRef *across)
{
    og_expr_list loops = gpu->variant->kernel->outer;
    LLVMValueRef rest = gpu->block;
    for (int i = loops.count - 1; i >= 0; i--) {
        const og_expr *loop = loops.items[i];
        bool tiled = loop == transpose->along || loop == transpose->across;
        LLVMValueRef place = rest;
        if (i > 0)
            rest = og_gpu_divide(gpu, rest, transpose->counts[i], &place);
        if (tiled)
            *(loop == transpose->along ? along : across) =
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

static LLVMValueRef tile_element(og_gpu *gpu, const og_gpu_transpose *transpose, int load,
                                 LLVMValueRef along, LLVMValueRef across)
{
    og_unit *unit = gpu->unit;
    int64_t offset = 0;
    for (int i = 0; i < load; i++)
        offset += TILE * TILE_PITCH * og_dtype_bytes(transpose->loads.items[i]->dtype);
    LLVMValueRef index = og_add(unit, og_mul(unit, along, og_gpu_int(gpu, TILE_PITCH)), across);
    return og_gpu_shared(gpu, og_storage_type(unit, transpose->loads.items[load]->dtype), offset,
                         TILE * TILE_PITCH, index);
}

/* A block reads a tile with its warps lying across, and writes it with them lying along. */
void og_gpu_emit_transpose(og_gpu *gpu)
{
    const og_gpu_transpose *transpose = &gpu->variant->transpose;
    og_unit *unit = gpu->unit;
    LLVMValueRef along = NULL, across = NULL;
    locate_tile(gpu, transpose, &along, &across);
    LLVMValueRef lane = og_and(unit, gpu->thread, og_gpu_int(gpu, TILE - 1));
    LLVMValueRef warp = og_shift_right(unit, gpu->thread, og_gpu_int(gpu, OG_LOG_WARP));

    for (int first = 0; first < TILE; first += TILE_ROWS_AT_ONCE) {
        LLVMValueRef row = og_add(unit, warp, og_gpu_int(gpu, first));
        og_gpu_point point = {0};
        place_in(gpu, &point, transpose->along, og_add(unit, along, row));
        place_in(gpu, &point, transpose->across, og_add(unit, across, lane));
        int scope = og_gpu_enter(gpu, &point);
        for (int i = 0; i < transpose->loads.count; i++) {
            const og_value *load = transpose->loads.items[i];
            LLVMValueRef stored =
                og_to_storage(unit, load->dtype, og_emit_value(&gpu->emitter, load));
            og_put(unit, tile_element(gpu, transpose, i, row, lane), stored);
        }
        og_close_scope(&gpu->emitter, scope);
    }
    og_block_barrier(unit);

    og_for rows = og_begin_for(unit, og_gpu_int(gpu, 0), og_gpu_int(gpu, TILE), TILE_ROWS_AT_ONCE);
    LLVMValueRef row = og_add(unit, warp, rows.counter);
    og_gpu_point point = {0};
    place_in(gpu, &point, transpose->along, og_add(unit, along, lane));
    place_in(gpu, &point, transpose->across, og_add(unit, across, row));
    for (int i = 0; i < transpose->loads.count; i++) {
        const og_value *load = transpose->loads.items[i];
        LLVMValueRef stored = og_load(unit, og_storage_type(unit, load->dtype),
                                      tile_element(gpu, transpose, i, lane, row));
        og_gpu_note(gpu, &point, load, og_from_storage(unit, load->dtype, stored));
    }
    og_gpu_store_if_live(gpu, &point, &gpu->variant->kernel->last);
    og_end_for(unit, &rows);
}
