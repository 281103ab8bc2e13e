/* Builds loops and branches. Their nodes are built as any others are, in the region that is open.
 */
#ifndef OG_IR_BUILD_CONTROL_H
#define OG_IR_BUILD_CONTROL_H

#include "ir/build/build.h"

/* Each of these opens a region inside the present one, and enters it. A loop makes `count` trips
 * or, if that is NULL, one if `enters` and then as many as `repeats` asks for. */
og_region *og_open_loop(og_builder *builder, const og_expr *count, const og_expr *enters,
                        const char *trip_name);
og_region *og_open_branch(og_builder *builder, const og_expr *holds);

og_node *og_build_carried(og_builder *builder, og_dtype dtype, og_shape shape,
                          const struct og_layout *layout);

/* A new symbol for a 0-D i64 node, whose value is known to be in [min, max]. */
const og_expr *og_bind_symbol(og_builder *builder, og_node *node, const char *name, int64_t min,
                              int64_t max);

/* Leaves a region, once all of its results' operands are there. */
og_node *og_build_run(og_builder *builder, const og_region *region);
/* The operands agree in dtype, rank and layout, and the caller has seen to their extents. */
og_node *og_build_arm_result(og_builder *builder, og_node *run, og_node *then, og_node *otherwise,
                             og_shape shape);
og_node *og_build_loop_result(og_builder *builder, og_node *run, og_node *first, og_node *next,
                              og_node *carried, og_shape shape);

/* Leaves a region, and removes all that has been built in it since there were `node_count` nodes.
 */
void og_abandon_region(og_graph *graph, const og_region *region, int node_count);

#endif
