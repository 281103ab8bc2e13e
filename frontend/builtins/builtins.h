/* The tables of built-ins. A row with no `doc` takes that of the primitive of its name. */
#ifndef OG_FRONTEND_BUILTINS_BUILTINS_H
#define OG_FRONTEND_BUILTINS_BUILTINS_H

#include "frontend/elaborate/elaborate.h"

extern const og_builtin og_elementwise_builtins[];
extern const og_builtin og_activation_builtins[];
extern const og_builtin og_creation_builtins[];
extern const og_builtin og_view_builtins[];
extern const og_builtin og_movement_builtins[];
extern const og_builtin og_reduction_builtins[];
extern const og_builtin og_utility_builtins[];
extern const og_builtin og_layout_builtins[];
extern const og_builtin og_primitive_builtins[];
extern const og_builtin og_network_builtins[];
extern const og_builtin og_gradient_builtins[];

/* Integers, one for each of `rank` axes. */
bool og_as_index(og_elaborator *elaborator, og_datum value, int rank, og_shape *index);
/* "add", "mul", "minimum" or "maximum", and "replace" if `may_replace`. */
bool og_as_combiner(og_elaborator *elaborator, og_datum value, bool may_replace, og_op *combine);
/* x with an axis of extent 1 at each of `axes`, which count the result's axes. */
og_node *og_insert_axes(og_elaborator *elaborator, og_node *x, og_axis_set axes);

#endif
