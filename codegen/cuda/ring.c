#include "codegen/cuda/ring.h"

#include "codegen/llvm/compat.h"

/* Loaded before a stage is multiplied and stored after it, which hides the wait for memory. */
struct og_held_chunk {
    LLVMValueRef address, value;
    LLVMValueRef exists; /* a tile may have fewer chunks than the block has threads */
};

static LLVMValueRef address_in(og_gpu *gpu, LLVMValueRef stage, const og_gpu_tile *tile,
                               LLVMValueRef base, LLVMValueRef line, LLVMValueRef chunk)
{
    og_unit *unit = gpu->unit;
    LLVMValueRef swizzle = og_and(
        unit,
        og_shift_right(unit, line, og_i32(unit, __builtin_ctz(OG_GPU_BANK_CHUNKS / tile->swizzle))),
        og_i32(unit, tile->swizzle - 1));
    LLVMValueRef pitch = og_i32(unit, og_gpu_chunks(tile));
    LLVMValueRef place =
        og_add(unit, og_mul(unit, line, pitch), LLVMBuildXor(unit->builder, chunk, swizzle, ""));
    place = og_add(unit, place, og_mul(unit, base, pitch));
    LLVMValueRef bytes =
        og_add(unit, stage, og_mul(unit, place, og_i32(unit, OG_GPU_ACCESS_BYTES)));
    return og_gpu_shared(gpu, unit->i8, tile->offset, 0, bytes);
}

LLVMValueRef og_chunk_address(const og_ring_loop *loop, const og_gpu_tile *tile, LLVMValueRef base,
                              LLVMValueRef line, LLVMValueRef chunk)
{
    return address_in(loop->gpu, loop->stage, tile, base, line, chunk);
}

LLVMValueRef og_load_chunk(og_unit *unit, LLVMTypeRef type, LLVMValueRef address)
{
    LLVMValueRef chunk =
        og_load(unit, og_lanes_of(type, OG_GPU_ACCESS_BYTES / og_lane_bytes(type)), address);
    LLVMSetAlignment(chunk, OG_GPU_ACCESS_BYTES);
    return chunk;
}

/* Opens a scope at an item of each range. One that is past the end is taken at the start, where a
 * vector is as safe to load. */
static int enter_items(og_gpu *gpu, const og_gpu_tile *tile, LLVMValueRef line, LLVMValueRef along,
                       LLVMValueRef *live)
{
    og_unit *unit = gpu->unit;
    const og_gpu_range *ranges[] = {&tile->lines, &tile->along};
    LLVMValueRef items[] = {line, along};
    int scope = og_open_scope(&gpu->emitter);
    *live = og_integer(unit->i1, true);
    for (int i = 0; i < OG_COUNT(ranges); i++) {
        LLVMValueRef exists = og_below(unit, items[i], og_gpu_size(gpu, ranges[i]->items));
        og_gpu_point point =
            og_gpu_place(gpu, ranges[i], og_choose(unit, exists, items[i], og_gpu_int(gpu, 0)));
        og_gpu_enter(gpu, &point);
        *live = og_and(unit, *live, exists);
    }
    return scope;
}

static LLVMValueRef source_of(og_gpu *gpu, const og_gpu_tile *tile, LLVMValueRef line,
                              LLVMValueRef along, LLVMValueRef *live)
{
    og_emitter *e = &gpu->emitter;
    const og_value *load = tile->element;
    int scope = enter_items(gpu, tile, line, along, live);
    LLVMValueRef address = og_element(gpu->unit, og_storage_type(gpu->unit, load->dtype),
                                      e->slots[load->slot], og_emit_index(e, load->index));
    og_close_scope(e, scope);
    return address;
}

static LLVMValueRef compute_chunk(og_gpu *gpu, const og_gpu_tile *tile, LLVMValueRef line,
                                  LLVMValueRef along)
{
    og_unit *unit = gpu->unit;
    og_emitter *e = &gpu->emitter;
    og_dtype dtype = tile->element->dtype;
    int length = og_gpu_chunk_length(dtype), lanes = tile->lanes.count;
    LLVMValueRef chunk = LLVMGetPoison(og_lanes_of(og_storage_type(unit, dtype), length));
    og_gpu_use_lanes(gpu, tile->lanes);
    for (int first = 0; first < length; first += lanes) {
        LLVMValueRef live;
        int scope =
            enter_items(gpu, tile, line, og_add(unit, along, og_gpu_int(gpu, first)), &live);
        LLVMValueRef piece = og_emit_lanes(e, tile->element);
        piece = og_choose(unit, live, piece, LLVMConstNull(LLVMTypeOf(piece)));
        og_close_scope(e, scope);
        for (int i = 0; i < lanes; i++)
            chunk = LLVMBuildInsertElement(unit->builder, chunk, og_lane(unit, piece, i),
                                           og_i32(unit, first + i), "");
    }
    og_gpu_use_lanes(gpu, (og_gpu_lanes){NULL, 1});
    return LLVMBuildBitCast(unit->builder, chunk, og_lanes_of(unit->i32, 4), "");
}

static void copy_asynchronously(og_gpu *gpu, LLVMValueRef to, LLVMValueRef from, LLVMValueRef live)
{
    og_unit *unit = gpu->unit;
    LLVMTypeRef global = LLVMPointerTypeInContext(unit->context, OG_GPU_GLOBAL_SPACE);
    LLVMValueRef operands[] = {
        og_gpu_shared_offset(gpu, to), LLVMBuildAddrSpaceCast(unit->builder, from, global, ""),
        og_choose(unit, live, og_i32(unit, OG_GPU_ACCESS_BYTES), og_i32(unit, 0))};
    og_gpu_instruction(gpu, unit->void_type, "cp.async.cg.shared.global [$0], [$1], 16, $2;",
                       "r,l,r,~{memory}", operands, OG_COUNT(operands));
}

static void fill_chunk(og_ring_loop *loop, const og_gpu_tile *tile, LLVMValueRef line,
                       LLVMValueRef along, struct og_held_chunk chunk)
{
    og_gpu *gpu = loop->gpu;
    og_unit *unit = gpu->unit;
    LLVMValueRef live, source = tile->is_copied ? source_of(gpu, tile, line, along, &live) : NULL;
    if (source && loop->ring->is_asynchronous) {
        og_branch exists = og_if(unit, chunk.exists);
        copy_asynchronously(gpu, chunk.address, source, live);
        og_end_if(unit, &exists);
        return;
    }
    chunk.value =
        source ? og_load_chunk(unit, unit->i32, source) : compute_chunk(gpu, tile, line, along);
    if (source)
        chunk.value = og_choose(unit, live, chunk.value, LLVMConstNull(LLVMTypeOf(chunk.value)));
    OG_PUSH(unit->arena, loop->held, chunk);
}

static void fill_tile(og_ring_loop *loop, const og_gpu_tile *tile, LLVMValueRef corner,
                      LLVMValueRef position)
{
    og_gpu *gpu = loop->gpu;
    og_unit *unit = gpu->unit;
    int count = tile->line_count * og_gpu_chunks(tile);
    LLVMValueRef width = og_i32(unit, tile->fills_across ? tile->line_count : og_gpu_chunks(tile));
    for (int first = 0; first < count; first += OG_BLOCK) {
        LLVMValueRef cell =
            og_add(unit, og_resize(unit, gpu->thread, unit->i32), og_i32(unit, first));
        LLVMValueRef quick = LLVMBuildURem(unit->builder, cell, width, "");
        LLVMValueRef slow = LLVMBuildUDiv(unit->builder, cell, width, "");
        LLVMValueRef line = tile->fills_across ? quick : slow;
        LLVMValueRef chunk = tile->fills_across ? slow : quick;
        LLVMValueRef address =
            address_in(gpu, og_get(unit, loop->filling), tile, og_i32(unit, 0), line, chunk);
        LLVMValueRef exists = first + OG_BLOCK <= count ? og_integer(unit->i1, true)
                                                        : og_below(unit, cell, og_i32(unit, count));
        fill_chunk(
            loop, tile,
            og_gpu_advance(gpu, tile->steps_by_lines ? position : corner, line, tile->line_step),
            og_gpu_advance(gpu, tile->steps_by_lines ? corner : position, chunk,
                           og_gpu_chunk_length(tile->element->dtype)),
            (struct og_held_chunk){address, NULL, exists});
    }
}

/* Waits for all but this thread's latest `spared` groups of copies, and then for the block. */
static void wait_for_stage(const og_ring_loop *loop, int spared)
{
    og_unit *unit = loop->gpu->unit;
    if (loop->ring->is_asynchronous)
        og_gpu_statement(loop->gpu, og_format(unit->arena, "cp.async.wait_group %d;", spared));
    og_block_barrier(unit);
}

/* The first trips only fill, so the code that does is emitted once. One barrier a trip is enough:
 * the stage that is filled is the one that the trip before has read. */
og_ring_loop og_begin_ring(og_gpu *gpu, const og_gpu_ring *ring, const LLVMValueRef *corners)
{
    og_unit *unit = gpu->unit;
    og_ring_loop loop = {gpu, ring, .filling = og_variable_of(unit, og_i32(unit, 0))};
    int lead = (ring->stages - 1) * ring->terms, bytes = ring->stages * ring->stage_bytes;
    og_gpu_shared(gpu, unit->i8, 0, bytes, og_i32(unit, 0));
    LLVMValueRef length = og_gpu_size(gpu, ring->length), zero = og_gpu_int(gpu, 0);
    loop.trips =
        og_begin_for(unit, og_choose(unit, og_is_zero(unit, length), zero, og_gpu_int(gpu, -lead)),
                     length, ring->terms);
    loop.position = loop.trips.counter;
    wait_for_stage(&loop, ring->stages - 2);
    for (int i = 0; i < ring->tiles.count; i++)
        fill_tile(&loop, ring->tiles.items[i], corners[i],
                  og_add(unit, loop.position, og_gpu_int(gpu, lead)));
    if (ring->is_asynchronous)
        og_gpu_statement(gpu, "cp.async.commit_group;");

    LLVMValueRef next = og_add(unit, og_get(unit, loop.filling), og_i32(unit, ring->stage_bytes));
    loop.stage = og_choose(unit, og_below(unit, next, og_i32(unit, bytes)), next, og_i32(unit, 0));
    og_set(unit, loop.filling, loop.stage);
    loop.is_full = og_if(unit, og_compare(unit, loop.position, LLVMIntSGE, zero));
    return loop;
}

void og_end_ring(og_ring_loop *loop)
{
    og_unit *unit = loop->gpu->unit;
    og_end_if(unit, &loop->is_full);
    og_each (chunk, loop->held) {
        og_branch exists = og_if(unit, chunk->exists);
        LLVMSetAlignment(og_put(unit, chunk->address, chunk->value), OG_GPU_ACCESS_BYTES);
        og_end_if(unit, &exists);
    }
    og_end_for(unit, &loop->trips);
    wait_for_stage(loop, 0);
}
