/* A warp's sums, laid out as tensor cores have them whether or not those do the multiplying. */
#ifndef OG_CODEGEN_CUDA_WARP_H
#define OG_CODEGEN_CUDA_WARP_H

#include "codegen/cuda/ring.h"

/* Of a fragment's 16 by 8 sums, a thread has four: those in rows `row` and `row + 8` and in columns
 * `column` and `column + 1`, by rows. */
enum { OG_CELLS = 4, OG_HALF_FRAGMENT = OG_GPU_MMA_ROWS / 2 };

typedef struct og_warp {
    og_gpu *gpu;
    LLVMValueRef number, lane, row, column; /* all i32 */
} og_warp;

og_warp og_own_warp(og_gpu *gpu);

/* `down` by `across` fragments, in variables that begin as zeros. */
typedef struct og_warp_sums {
    int down, across;
    LLVMValueRef *cells;
} og_warp_sums;

og_warp_sums og_new_sums(og_unit *unit, LLVMTypeRef type, int down, int across);

static inline LLVMValueRef *og_fragment(const og_warp_sums *sums, int down, int across)
{
    return &sums->cells[(ptrdiff_t)(down * sums->across + across) * OG_CELLS];
}

/* One step of 16 rows of a left factor, or of 16 columns of a right one: two words for the first
 * eight of those, and two for the rest. */
typedef struct og_operand {
    LLVMValueRef words[4];
} og_operand;

/* In the order that a sum's cells would make a left factor of TF32, a fragment's column 2i is its
 * item i, and its column 2i + 1 item i + 4. */
typedef enum og_role { OG_LEFT_FACTOR, OG_RIGHT_FACTOR, OG_RIGHT_FACTOR_INTERLEAVED } og_role;

/* From the tile's item `first` on, an i32 that is a multiple of 16. */
og_operand og_load_operand(const og_warp *warp, const og_ring_loop *loop, const og_gpu_tile *tile,
                           og_role role, LLVMValueRef first, int step);
/* A word of an operand, from its one, two or four elements. */
LLVMValueRef og_pack_word(og_gpu *gpu, const LLVMValueRef *elements, int count);

/* Adds one step to a fragment's variables. `right` points to its two words. */
void og_mma(og_gpu *gpu, const og_microkernel *microkernel, const og_operand *left,
            const LLVMValueRef *right, const LLVMValueRef *cells);

/* Runs the kernel's last stage on sums whose first is at those items of the results. `totals` are
 * those of the thread's two rows, if the results have any. */
void og_store_sums(const og_warp *warp, const og_warp_sums *sums, const og_gpu_results *results,
                   LLVMValueRef first_row, LLVMValueRef first_column, const LLVMValueRef *totals);

#endif
