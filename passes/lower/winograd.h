/* Convolution by fewer multiplications. */
#ifndef OG_PASSES_LOWER_WINOGRAD_H
#define OG_PASSES_LOWER_WINOGRAD_H

#include "ir/build/build.h"
#include "passes/passes.h"

/* A CONV node in primitives, by Winograd's F(4x4, 3x3); NULL where that would not be faster. */
og_node *og_expand_by_winograd(og_builder *builder, const og_node *conv,
                               const og_pass_options *options);

#endif
