/* The parts of the `shard` pass. */
#ifndef OG_PASSES_SHARD_SHARDER_H
#define OG_PASSES_SHARD_SHARDER_H

#include "ir/sharding/exchange.h"
#include "passes/shard/pieces.h"

/* Before sharding: changes the layouts that no caller sees, if that saves communication. */
void og_choose_layouts_again(og_graph *graph);
/* After it: makes one all-reduce of small ones that do not wait for each other. */
void og_combine_collectives(og_graph *graph);

typedef struct og_sharder {
    og_graph *graph;
    og_exprs *pool;
    og_node **local;    /* by the global node's id */
    og_map mesh_points; /* by placement */
    og_map carved;      /* a node that has no layout, and a layout -> its piece */
    og_map halos;
    og_span span;
} og_sharder;

const og_mesh_point *og_point_in(og_sharder *self, const og_placement *placement);
og_piece og_own_piece(og_sharder *self, const og_layout *layout, og_shape whole);

/* These add nodes of one rank's graph, and check nothing. */
og_node *og_local_node(og_sharder *self, og_node node);
og_node *og_local_view(og_sharder *self, og_op op, og_node *x, og_shape shape);
og_node *og_local_number(og_sharder *self, og_dtype dtype, int64_t value);
/* The operands are 0-D or of one shape, and those that a third makes a `where` are not NULL. */
og_node *og_local_apply(og_sharder *self, og_op op, og_node *x, og_node *y, og_node *z);
/* x with zeros around it; NULL `starts` put them all after it. */
og_node *og_local_pad(og_sharder *self, og_node *x, const og_expr *const *starts, og_shape shape);
og_node *og_local_slice(og_sharder *self, og_node *x, const og_expr *const *starts, og_shape shape);
og_node *og_local_part(og_sharder *self, og_node *x, int axis, const og_expr *start,
                       const og_expr *extent);
/* Gives this rank's piece in `exchange.to`, and counts the bytes. */
og_node *og_local_exchange(og_sharder *self, og_node *x, og_exchange exchange);

/* Whether a node moves an operand's elements along an axis by a rule that a halo can follow. */
bool og_find_reach(og_graph *graph, const og_node *node, int operand, int axis,
                   og_halo_reach *reach);
/* The elements of an axis that `ways` ranks then need of each other, at nominal sizes. */
int64_t og_count_borders(const og_halo_reach *reach, const og_expr *extent, int ways);
/* Notes what each node reaches for, so that the taps of a stencil can share one exchange. */
void og_survey_halos(og_sharder *self, og_node *const *nodes, int count);
/* If the node moves elements along a split axis, gives `local` the operands that it then needs. */
void og_add_halos(og_sharder *self, const og_node *node, og_node *local, og_node **operands);

/* A node's maximum or minimum, given that over this rank's part of the axes that it reduces. */
og_node *og_share_extremes(og_sharder *self, const og_node *node, og_node *own);

#endif
