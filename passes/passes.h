/* The passes, in the order in which they run. Each returns false after reporting an error. */
#ifndef OG_PASSES_PASSES_H
#define OG_PASSES_PASSES_H

#include "ir/graph/graph.h"
#include "target/target.h"

typedef struct og_pass_options {
    bool optimise;       /* false for -O0: no optional folding, and no fusion */
    bool single_process; /* run a graph with placements whole, as if it had none */
    int weight_bits;     /* for --quantize: 8 or 4; else 0 */
    bool bf16_products;  /* for --precision bf16 */
    const og_target *target;
} og_pass_options;

/* After: no node is dead and, when optimising, no two are equal and no simplification applies. */
bool og_fold(og_graph *graph, const og_pass_options *options);

/* After: every node is one rank's piece, and conversions are collectives. For a single process,
 * the piece is the whole. */
bool og_shard(og_graph *graph, const og_pass_options *options);

/* After, when optimising: no batch normalisation follows a convolution that could do it. */
bool og_fold_batch_norms(og_graph *graph, const og_pass_options *options);

/* After: there are no composites, and the graph is folded again. */
bool og_lower_composites(og_graph *graph, const og_pass_options *options);

/* After: products of quantised tensors are products of their integers, at every level of
 * optimisation, since that changes their rounding. From here on, no program could spell out the
 * weights. */
bool og_quantize(og_graph *graph, const og_pass_options *options);

/* After, when optimising: what is computed from weights alone is a weight too, unless its reader
 * can decode it from a smaller one. */
bool og_precompute(og_graph *graph, const og_pass_options *options);

/* After: graph->program computes the outputs. */
bool og_fuse(og_graph *graph, const og_pass_options *options);

/* After: every kernel has a schedule for the target, and the scratch and packed weights it needs.
 */
bool og_schedule_kernels(og_graph *graph, const og_pass_options *options);

/* After: every temporary and weight has an offset,
 * and temporaries share bytes only if no step runs while both are live. */
bool og_plan_memory(og_graph *graph, const og_pass_options *options);

#endif
