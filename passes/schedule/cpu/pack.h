/* Contractions as tiled matrix products.
 *
 * The last outer loop gives the columns. The right factor is read a vector at a time from panels,
 * and the left an element at a time from wherever it lies, so a convolution's windows are never
 * copied out. A panel holds some columns, row after row, so that it is read from beginning to end.
 */
#ifndef OG_PASSES_SCHEDULE_CPU_PACK_H
#define OG_PASSES_SCHEDULE_CPU_PACK_H

#include "ir/kernel/access.h"
#include "ir/schedule/schedule.h"
#include "target/target.h"

/* False if tiles would not help. The panels suit the best variant, and serve them all. */
bool og_choose_panels(og_graph *graph, const og_kernel *kernel, const og_contraction *contraction,
                      const og_target *target, og_panels *panels);

/* All that is worked out once for the steps that share a kernel. */
typedef struct og_packing {
    og_program *program;
    const og_kernel *kernel;
    og_contraction contraction;
    og_panels panels;
    const og_value *packed; /* the right factor's element; NULL if it is not to be packed */
    const og_expr *panel_count, *size;
    og_kernel *multiply, *pack_whole, *pack_rest;
} og_packing;

/* NULL unless the factor's strides in the weight are constants. */
const og_tensor *og_pack_weight(const og_packing *packing, const og_tensor *weight);

/* Lays out the right factor of each contraction in panels: now if it is a weight, else by a step of
 * its own. A contraction that tiles would not help becomes a plain reduction. */
void og_pack_products(og_program *program, const og_target *target);

#endif
