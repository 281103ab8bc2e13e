/* Elementwise kernels. Neighbouring threads take neighbouring items, so that a warp's accesses
 * coalesce. */
#include "codegen/cuda/kernel.h"

void og_gpu_emit_map(og_gpu *gpu)
{
    og_unit *unit = gpu->unit;
    const og_stage *stage = &gpu->variant->kernel->last;
    int count = gpu->variant->items_per_thread;
    og_gpu_point points[OG_GPU_MOST_ITEMS];
    LLVMValueRef first =
        og_add(unit, og_mul(unit, gpu->block, og_gpu_int(gpu, count * OG_BLOCK)), gpu->thread);
    for (int i = 0; i < count; i++)
        points[i] = og_gpu_locate(gpu, &gpu->variant->outer,
                                  og_add(unit, first, og_gpu_int(gpu, i * OG_BLOCK)));
    og_gpu_fetch(gpu, points, count, og_plain_loads(unit->arena, stage, OG_OUTER_LOOPS));
    for (int i = 0; i < count; i++)
        og_gpu_store_if_live(gpu, &points[i], stage);
}
