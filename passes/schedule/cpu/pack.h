/* Lays out the right factors of contractions in panels. */
#ifndef OG_PASSES_SCHEDULE_CPU_PACK_H
#define OG_PASSES_SCHEDULE_CPU_PACK_H

#include "passes/schedule/cpu/panels.h"

/* Something that the right factor is made from, with panels of its own. They hold it by `batch`,
 * panel, `depth`, word and lane, and then by the word's terms. */
typedef struct og_part {
    const og_value *value;
    og_expr_list batch, depth; /* the loops that it changes with, less the one cut into words */
    bool in_words;
    const og_expr *size;
} og_part;

/* All that is worked out once for the steps that share a kernel. */
typedef struct og_packing {
    og_program *program;
    const og_kernel *kernel;
    og_contraction contraction;
    og_panels panels;
    og_words words;
    OG_LIST(og_part) parts; /* whose slots follow the kernel's; none if nothing is to be packed */
    og_kernel *multiply;
} og_packing;

/* Where an element goes. */
const og_expr *og_packed_position(const og_packing *packing, const og_part *part,
                                  const og_expr *panel, const og_expr *lane);

/* Those that fill the panels of the only part, in order; any may be NULL. The last panel is zeroed
 * and then written over, since a guard would keep it from being transposed in tiles. */
typedef struct og_packing_kernels {
    const og_kernel *items[3];
} og_packing_kernels;

og_packing_kernels og_make_packing_kernels(const og_packing *packing);

/* Whether a part is a load with constant strides, as og_pack_weight requires. */
bool og_has_constant_strides(const og_packing *packing, const og_part *part);
const og_tensor *og_pack_weight(const og_packing *packing, const og_part *part,
                                const og_tensor *weight);

/* Where a part's panels have the element at `position` in its weight, of which there are `count`;
 * NULL unless the weight is a matrix that they hold whole. */
const og_expr *og_position_in_panels(const og_packing *packing, const og_part *part, int64_t count,
                                     const og_expr *position);

void og_hoist_packing(og_program *program);

/* Packs each right factor: now if it is made from weights, which keep their dtypes, and else by a
 * step of its own. A contraction that tiles would not help becomes a plain reduction. */
void og_pack_products(og_program *program, const og_target *target);

#endif
