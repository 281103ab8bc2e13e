/* Builds tensors with layouts. Those are inferred as nodes are built, so they do not depend on any
 * optimisation. A builder whose operands have layouts picks the cheapest signature, and puts
 * OG_TO_GLOBAL nodes before the op. */
#ifndef OG_IR_BUILD_LAYOUTS_H
#define OG_IR_BUILD_LAYOUTS_H

#include "ir/build/build.h"
#include "ir/graph/placements.h"

/* An input that each rank holds a piece of. With a NULL layout, it is og_build_input. */
og_node *og_build_global_input(og_builder *builder, const char *name, og_dtype dtype,
                               og_shape shape, const og_layout *layout);

/* x in another layout, on any placement. It also gives a creation op, an output or a typed name
 * the layout that it declares; a NULL layout gives x. */
og_node *og_build_to_global(og_builder *builder, og_node *x, const og_layout *layout);
/* The same for an operand, in a layout that the program has not asked for. */
og_node *og_build_converted(og_builder *builder, og_node *x, const og_layout *layout);
/* x as broadcast on its placement, if it has one. */
og_node *og_build_whole(og_builder *builder, og_node *x);
/* For `layout=` on a random op, which cannot be partial_sum. */
og_node *og_build_random_layout(og_builder *builder, og_node *x, const og_layout *layout);
/* For the `_like` ops: `result` laid out as `model` is, with broadcast for partial_sum. */
og_node *og_build_layout_like(og_builder *builder, og_node *result, const og_node *model);

/* a's layout, or else b's, with broadcast for each split that one of them is too short for. */
const og_layout *og_layout_for_both(og_module *module, const og_node *a, const og_node *b);

/* Prelude ops whose signatures are their own, and not their primitives'. */
typedef enum og_signature_family {
    OG_SPLITS_ONLY,      /* unary ops, activations, add_scalar, pow_scalar, softmax, argmax */
    OG_SPLITS_OR_PARTIAL /* add_n, mul_scalar */
} og_signature_family;

/* Call this before inlining such an op: it converts the operands, which broadcast together, to the
 * cheapest signature, and the primitives then follow at no cost. The axes in `whole` are reduced
 * or normalised, and cannot be split. */
bool og_arrange_call(og_builder *builder, og_signature_family family, og_node **operands, int count,
                     og_axis_set whole);

#endif
