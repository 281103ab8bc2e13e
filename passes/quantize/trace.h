/* Follows a factor of a product back through views, to the integers that it may be made from. */
#ifndef OG_PASSES_QUANTIZE_TRACE_H
#define OG_PASSES_QUANTIZE_TRACE_H

#include "ir/build/axes.h"

/* A matrix product or a contraction, as the sum of two factors' products along some axes. */
typedef struct og_product {
    og_node *factors[2]; /* of the domain's rank, with an extent of 1 where they repeat */
    og_extents domain;
    og_axis_set summed;
    int right; /* which factor alone has the result's last long axis; -1 if both have it */
} og_product;

/* False for any other node, and for one with nothing to multiply. It may build views. */
bool og_find_product(og_builder *builder, const og_node *node, og_product *product);
/* How many terms a sum has, at most. */
int64_t og_most_terms(og_exprs *pool, const og_product *product);
/* The contraction of two other factors, with the shape of `node`. */
og_node *og_contract_like(og_builder *builder, const og_node *node, const og_product *product,
                          og_node *const *factors);

enum { OG_MOST_MOVES = 24 };

/* An element of `node`. Loop i stands for axis i of the shape where the trace began. */
typedef struct og_trace {
    og_node *node;
    const og_expr *index[OG_MAX_RANK];
    const og_node *moves[OG_MOST_MOVES]; /* the views and pads on the way */
    int move_count;
    bool is_padded;
} og_trace;

og_trace og_begin_trace(og_exprs *pool, og_node *node);
/* Each goes one step, or returns false. */
bool og_pass_view(og_exprs *pool, og_trace *trace);
bool og_pass_zero_pad(og_exprs *pool, og_trace *trace);
/* Moves `x`, which has the shape of the trace's node, as that is moved. Pads get `filler`. */
og_node *og_replay_moves(og_builder *builder, const og_trace *trace, og_node *x, og_node *filler);

/* An operand of an elementwise op on the way, such as a scale, from under its own views. */
typedef struct og_parameter {
    og_node *node; /* NULL if there is none */
    const og_expr *position;
} og_parameter;

og_parameter og_parameter_at(og_exprs *pool, const og_trace *trace, int operand);
/* As a tensor that broadcasts to `shape`, where the trace began. NULL unless a reshape does that.
 */
og_node *og_spread_parameter(og_builder *builder, og_parameter parameter, og_shape shape);

/* (integers - zero) * scale, where the integers are the trace's node, and are bytes. */
typedef struct og_quantized {
    og_trace trace;
    og_parameter zero, scale;
} og_quantized;

bool og_find_quantized(og_exprs *pool, og_node *node, og_quantized *found);

#endif
