/* Arithmetic on whole weights. There may be billions of elements, so it is done in C and not by
 * the evaluator, an op at a time. */
#ifndef OG_PASSES_QUANTIZE_WEIGHTS_H
#define OG_PASSES_QUANTIZE_WEIGHTS_H

#include "ir/build/axes.h"
#include "ir/eval/eval.h"

/* Evaluates constant nodes, each once. Zero-initialise all but `graph`. */
typedef struct og_constants {
    og_graph *graph;
    og_arena *arena; /* for the values; NULL for the graph's */
    og_map values;   /* by node */
} og_constants;

/* NULL if the node is not constant, or would take too much memory. */
const og_array *og_constant_value(og_constants *constants, const og_node *node);
og_node *og_build_weight(og_builder *builder, const og_array *array);

typedef struct og_range {
    double least, greatest;
    bool is_whole; /* they are all integers */
} og_range;

/* The range of bytes may be left short, once it is wider than `enough`. */
og_range og_range_of(const og_array *array, int enough);

/* The i32 sums of bytes along `axes`, which are left with an extent of 1. */
og_array og_sum_bytes(og_arena *arena, const og_array *bytes, og_axis_set axes);

/* How small integers share words. Along one axis, each word holds those `run` apart. */
typedef struct og_bit_packing {
    og_dtype word;
    int bits, axis, least; /* which is stored as 0 */
    int64_t run;
} og_bit_packing;

/* An array of words, with that axis shortened. */
og_array og_pack_bits(og_arena *arena, const og_array *bytes, og_bit_packing packing);

/* Rounds each `block` of floats, in row-major order, to (integer - zero) * scale: with 8 bits to i8
 * and no zero, and with 4 to u8, a zero of 8 and a bf16 scale. False if some are not finite. The
 * results are [blocks, block] and [blocks, 1]. */
bool og_round_weights(og_arena *arena, const og_array *floats, int64_t block, int bits,
                      og_array *integers, og_array *scales);

#endif
