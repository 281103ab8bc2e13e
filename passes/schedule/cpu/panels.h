/* Contractions as tiled matrix products.
 *
 * The last outer loop gives the columns. The right factor is read a vector at a time from panels,
 * and the left an element or a word at a time from wherever it lies, so a convolution's windows are
 * never copied out. A panel holds some columns, row after row, so that it is read from beginning to
 * end. For an instruction that takes several terms, its rows are rows of words. */
#ifndef OG_PASSES_SCHEDULE_CPU_PANELS_H
#define OG_PASSES_SCHEDULE_CPU_PANELS_H

#include "ir/kernel/access.h"
#include "ir/schedule/schedule.h"
#include "target/target.h"

/* Outer loops that no kernel has so many of as to reach. */
enum {
    OG_ROW_LOOP = OG_FIRST_INNER - 4,
    OG_FIRST_PANEL_LOOP,
    OG_PANEL_LOOP,
    OG_LANE_LOOP,
};

/* False if tiles would not help. The panels serve every microkernel that the library may run. */
bool og_choose_panels(og_graph *graph, const og_kernel *kernel, const og_contraction *contraction,
                      const og_target *target, og_panels *panels);

/* A contraction such as a depthwise convolution has the columns in both factors, so tiles would
 * not help. But a factor that many rows read across its grain is worth laying out, as one panel. */
bool og_choose_one_panel(og_graph *graph, const og_kernel *kernel,
                         const og_contraction *contraction, og_panels *panels);

/* The last k loop, cut into words. If they do not come out even, the last ones are drawn back so as
 * to end where it does, and the panels have zeros for the terms that are met twice. */
typedef struct og_words {
    const og_expr *loop;          /* as it was */
    const og_expr *count;         /* of the words */
    const og_expr *number, *term; /* the loops that replace it; either may be the constant 0 */
    const og_expr *position;      /* of that term in the loop as it was */
    const og_expr *is_new;        /* 0 for a term that is met for the second time */
} og_words;

og_words og_cut_into_words(og_exprs *pool, og_expr_list k, const og_panels *panels);

#endif
