/* A softmax whose keys come a block at a time: what the two kinds of attention share. */
#ifndef OG_CODEGEN_CUDA_SOFTMAX_H
#define OG_CODEGEN_CUDA_SOFTMAX_H

#include "codegen/cuda/kernel.h"

/* Variables, for one query. Threads that share it have the same peak, and a part of the total. */
typedef struct og_running_softmax {
    LLVMValueRef peak, total;
} og_running_softmax;

og_running_softmax og_begin_softmax(og_gpu *gpu);

/* `value`, a score or a mask, of `dot` at a key; -inf if that is not live. */
LLVMValueRef og_score_at(og_gpu *gpu, const og_value *value, const og_gpu_point *key,
                         LLVMValueRef dot);
/* Raises the peak to `peak` if that is higher. Gives the factor by which it has scaled the total,
 * and by which the weighted sums are to be. */
LLVMValueRef og_raise_peak(og_gpu *gpu, const og_running_softmax *softmax, LLVMValueRef peak);
/* The weight of a score that is not above the peak. It is added to the total. */
LLVMValueRef og_weigh_score(og_gpu *gpu, const og_running_softmax *softmax, LLVMValueRef score);

/* Combines an f32 among `width` neighbouring lanes, by OG_ADD or OG_MAXIMUM. */
LLVMValueRef og_among_lanes(og_gpu *gpu, og_op op, LLVMValueRef x, int width);
LLVMValueRef og_f32_op(og_unit *unit, og_op op, LLVMValueRef x, LLVMValueRef y);

#endif
