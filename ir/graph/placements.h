/* A module's tables of placements, layouts and inferences. */
#ifndef OG_IR_GRAPH_PLACEMENTS_H
#define OG_IR_GRAPH_PLACEMENTS_H

#include "ir/graph/graph.h"
#include "ir/sharding/layout.h"

/* `ranks` may be NULL for 0, 1, 2, ... NULL, with an error, if the mesh or the ranks are bad. */
const og_placement *og_placement_new(og_module *module, og_span span, const char *name,
                                     bool is_cuda, const int64_t *mesh, int mesh_rank,
                                     const int64_t *ranks, int rank_count);
/* NULL, with an error, unless there is one share for each mesh axis. */
const og_layout *og_layout_new(og_module *module, og_span span, const og_placement *placement,
                               const int *shares, int count);

/* In the order of their declarations. */
const og_placement *const *og_module_placements(const og_module *module, int *count);

/* The inference cache's record, for `--time-passes`. */
typedef struct og_cache_counts {
    int64_t hits, misses;
} og_cache_counts;

og_cache_counts og_layout_cache_counts(const og_module *module);

/* Whether any node has a layout. */
bool og_is_global(const og_graph *graph);

/* The layout with these shares, or all broadcast for NULL. */
const og_layout *og_intern_layout(og_module *module, const og_placement *placement,
                                  const int *shares);
typedef struct og_layouts {
    og_map placements, layouts;
    OG_LIST(const og_placement *) declared;
    og_map names; /* of placements */
    og_map cache; /* an op and its operands' types and layouts -> the layouts chosen */
    og_cache_counts counts;
} og_layouts;

og_layouts *og_layouts_of(og_module *module);

#endif
