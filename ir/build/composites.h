/* Composites: ops that stay whole until `lower`, so that passes can recognise them and choose how
 * they are done. Each is defined by its expansion into primitives, which is also its type rule.
 * None takes f16 or bf16: the caller widens those, and rounds the result.
 *
 *     CONV        x: [N, C, ...], weight: [M, C / groups, ...] and, optionally, bias: [M]
 *     BATCH_NORM  x: [N, C, ...], weight, bias, mean, variance, epsilon
 *     ATTENTION   q, k, v, scale and, optionally, mask */
#ifndef OG_IR_BUILD_COMPOSITES_H
#define OG_IR_BUILD_COMPOSITES_H

#include "ir/build/build.h"

/* `model` has an op, operands and attributes. It is expanded at once if its operands are constants,
 * so that it can be evaluated, or if they have layouts, so that those can be inferred. */
og_node *og_build_composite(og_builder *builder, og_node model);

/* What a composite stands for. */
og_node *og_expand_composite(og_builder *builder, const og_node *node);
/* A convolution that filters each channel by itself, with the channels left first. */
og_node *og_expand_conv_of_planes(og_builder *builder, const og_node *node);

#endif
