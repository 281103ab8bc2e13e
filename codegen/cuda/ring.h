/* Brings tiles into shared memory ahead of their use: see ir/schedule/gpu_tiles.h. */
#ifndef OG_CODEGEN_CUDA_RING_H
#define OG_CODEGEN_CUDA_RING_H

#include "codegen/cuda/kernel.h"

/* A loop that is being emitted. What is emitted inside it runs once for each stage that is full. */
typedef struct og_ring_loop {
    og_gpu *gpu;
    const og_gpu_ring *ring;
    LLVMValueRef position; /* of that stage's first item */
    LLVMValueRef stage;    /* where it begins in shared memory, as an i32 */

    og_for trips;
    og_branch is_full;
    LLVMValueRef filling; /* a variable: where the stage that is being filled begins */
    OG_LIST(struct og_held_chunk) held;
} og_ring_loop;

/* `corners` has, for each of the ring's tiles, its first item in the range that stays. Every thread
 * of the block must take part. Afterwards, shared memory is free for other uses. */
og_ring_loop og_begin_ring(og_gpu *gpu, const og_gpu_ring *ring, const LLVMValueRef *corners);
void og_end_ring(og_ring_loop *loop);

/* A chunk of line `base + line` in the full stage, where `base` is a multiple of 8. All are i32. */
LLVMValueRef og_chunk_address(const og_ring_loop *loop, const og_gpu_tile *tile, LLVMValueRef base,
                              LLVMValueRef line, LLVMValueRef chunk);
LLVMValueRef og_load_chunk(og_unit *unit, LLVMTypeRef type, LLVMValueRef address);

#endif
