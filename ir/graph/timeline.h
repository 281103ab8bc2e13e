/* The order in which a call computes nodes, gives symbols their values and makes checks. */
#ifndef OG_IR_GRAPH_TIMELINE_H
#define OG_IR_GRAPH_TIMELINE_H

#include "ir/graph/graph.h"

typedef OG_LIST(const og_node *) og_node_list;
typedef OG_LIST(const og_check *) og_check_list;

/* The symbols that get their values at one point of a call, and the checks then due. */
typedef struct og_moment {
    OG_LIST(const og_expr *) symbols;
    og_check_list checks;
} og_moment;

/* What lies directly in one region. */
typedef struct og_block {
    og_moment start;
    og_node_list nodes;
    const og_node *run;
    og_node_list results; /* of `run`, if this is its loop or its first arm */
} og_block;

typedef struct og_timeline {
    og_block *blocks; /* by og_region_id */
    og_moment *after; /* each node, by id */
    int *bound_at;    /* for each symbol's number, the id of its node, or -1 */
} og_timeline;

og_timeline og_timeline_of(const og_graph *graph);

/* Whether an extent gets its value only in the course of a call. */
bool og_shape_is_bound(const og_graph *graph, og_shape shape);

#endif
