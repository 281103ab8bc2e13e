/* Reverse-mode differentiation, as ordinary nodes added to the graph that is being built.
 *
 * A pass walks a run of nodes backwards. Each node that has a cotangent hands its operands theirs,
 * by a rule in prelude/derivatives.og. A composite, a loop or a branch is built a second time where
 * its nodes can be seen, and then has a pass of its own. */
#ifndef OG_FRONTEND_GRADIENT_GRADIENT_H
#define OG_FRONTEND_GRADIENT_GRADIENT_H

#include "frontend/elaborate/elaborate.h"
#include "ir/graph/timeline.h"

/* What stands in for the rules of a node and of all that lies between it and `inputs`. With no
 * inputs, the node is taken for a constant. */
typedef struct og_derivative {
    og_datum inputs; /* a list */
    og_datum rule;   /* a fn of the cotangent, the node and the inputs */
} og_derivative;

typedef struct og_backward {
    og_elaborator *elaborator;
    og_builder *builder;
    og_map *varying;       /* the nodes that depend on a target */
    og_map *targets;       /* what the gradient is taken by */
    og_map cotangents;     /* by node */
    og_map global_addends; /* by node, the last part of its cotangent that has a layout */
    int first;             /* the id at which the pass ends */
    bool is_in_loop; /* so the cotangents of earlier nodes are carried, and are added to in place */
    bool failed;
    og_timeline timeline; /* made at the first region, when all that the pass visits are whole */
} og_backward;

/* backward.c */

/* A pass over the nodes that are built from now on. */
og_backward og_begin_backward(const og_backward *outer, bool is_in_loop);
/* Notes which nodes vary, from `first` on. */
void og_spread_variation(const og_backward *pass);
/* Whether a node is a float that depends on a target. */
bool og_wants_cotangent(const og_backward *pass, const og_node *node);
/* Adds `part`, summed to the node's shape. NULL is an error that has been reported. */
void og_add_cotangent(og_backward *pass, const og_node *node, og_node *part);
/* x, moved to the placement of `sum` if it is on another: a tensor with no layout may be used on
 * several. */
og_node *og_beside(og_builder *builder, og_node *x, const og_node *sum);
/* Zeros if it has none. */
og_node *og_cotangent_of(og_backward *pass, const og_node *node);
void og_run_backward(og_backward *pass);
/* Reports at the node, and fails the pass. */
void og_cannot_differentiate(og_backward *pass, const og_node *node, const char *what,
                             const char *way_round);

/* rules.c: hands a node's cotangent on. */
void og_apply_rule(og_backward *pass, og_node *node, og_node *cotangent);

/* regions.c: the same for all the results of an OG_RUN node. */
void og_pull_through_region(og_backward *pass, const og_node *run);

/* replay.c: builds a region's nodes again, in the region that is open. */

typedef struct og_replay {
    const og_backward *pass;
    const og_timeline *timeline;
    og_map nodes, symbols; /* what stands for each */
} og_replay;

og_replay og_begin_replay(const og_backward *pass, const og_timeline *timeline);
/* Settles in advance what stands for a node, such as a carried one. */
void og_replay_as(og_replay *replay, const og_node *old, og_node *made);
/* `trip` is for a loop's body, and else NULL. */
void og_replay_block(og_replay *replay, const og_region *region, const og_expr *trip);
/* A node from outside stands for itself. */
og_node *og_replayed(const og_replay *replay, const og_node *old);

#endif
