/* The steps of the `quantize` pass. Those that take a node return its replacement, or NULL. */
#ifndef OG_PASSES_QUANTIZE_QUANTIZE_H
#define OG_PASSES_QUANTIZE_QUANTIZE_H

#include "ir/build/rewrite.h"
#include "passes/passes.h"
#include "passes/quantize/trace.h"
#include "passes/quantize/weights.h"

/* An i32 holds the sum of this many products of differences of bytes. */
enum { OG_LONGEST_INTEGER_SUM = INT32_MAX / (255 * 255) };

typedef struct og_quantizer {
    const og_pass_options *options;
    og_constants constants;
    og_map totals; /* by node: the f32 conversions of the integer sums that have been scaled */
    bool changed;
} og_quantizer;

/* What --quantize and --precision ask for. */
og_node *og_round_factors(og_quantizer *quantizer, og_builder *builder, const og_node *node);
/* A product of dequantised bytes as a product of the bytes. */
og_node *og_multiply_integers(og_quantizer *quantizer, og_builder *builder, const og_node *node);
/* Shortens the way from one quantised tensor to the next. */
og_node *og_requantize(og_quantizer *quantizer, og_builder *builder, const og_node *node);
/* Stores weights of 4 or 2 bits in that many. */
void og_narrow_weights(og_graph *graph);
void og_widen_halves_last(og_graph *graph);

#endif
