/* The reference evaluator: what every op means, one element at a time. Constant folding uses it,
 * and generated code must give its bits (sums aside, which it accumulates in f64). */
#ifndef OG_IR_EVAL_EVAL_H
#define OG_IR_EVAL_EVAL_H

#include "ir/graph/graph.h"

/* Any elementwise op but OG_CAST, OG_BITCAST and OG_RANDOM. Only OG_MATH ops use the module. */
og_scalar og_eval_scalar(const og_module *module, og_op op, const og_scalar *operands);

/* One block of Philox 4x32-10, in place. */
void og_philox(uint32_t counter[4], uint64_t key);
/* OG_RANDOM, in the call numbered `call` of a context whose seed is `seed`. */
uint32_t og_eval_random(og_random random, uint64_t seed, uint64_t call, int64_t position);

/* A tensor with strides, in elements, so that a view or a fill costs nothing. The extra axis is
 * room for a matrix product's. */
typedef struct og_array {
    og_dtype dtype;
    int rank;
    int64_t shape[OG_MAX_RANK + 1], strides[OG_MAX_RANK + 1];
    const char *data;
} og_array;

og_array og_array_of(const og_tensor *tensor);
/* Copies only if the elements are not already in row-major order. */
const og_tensor *og_array_tensor(og_arena *arena, const og_array *array);

/* Set `graph`, and whatever else the nodes need. */
typedef struct og_evaluator {
    const og_graph *graph;
    og_arena *arena;     /* for the results; NULL for the graph's */
    int64_t *symbols;    /* their values, by number */
    uint64_t seed, call; /* the context's */
    og_diag failure;     /* why the last function failed */
} og_evaluator;

/* Any node but an OG_INPUT, an OG_COLLECTIVE, a composite or one of control. NULL for a bad index
 * or a size that overflows. */
const og_array *og_eval_node(og_evaluator *evaluator, const og_node *node,
                             const og_array *const *operands);

/* Runs a graph that is lowered and not sharded, with its checks and bindings: `sizes` and `inputs`
 * follow the graph's lists, as `outputs` then does. False, with an error, where a call would fail.
 */
bool og_eval_graph(const og_graph *graph, const int64_t *sizes, const og_tensor *const *inputs,
                   uint64_t seed, const og_tensor **outputs);

/* How many elementary steps og_eval_node takes on a node of constant shape, saturating. */
int64_t og_eval_cost(const og_node *node);

#endif
