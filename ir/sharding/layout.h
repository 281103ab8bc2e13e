/* Global tensors: one logical tensor, spread over a mesh of ranks.
 *
 * Layouts are inferred as nodes are built, so they do not depend on any optimisation. A builder
 * whose operands have layouts picks the cheapest signature, and puts OG_TO_GLOBAL nodes before the
 * op. A node with no layout is whole on every rank, and so counts as broadcast on any placement.
 * Placements and layouts are interned for the module: equal pointers mean equal values. */
#ifndef OG_IR_SHARDING_LAYOUT_H
#define OG_IR_SHARDING_LAYOUT_H

#include "ir/build/build.h"

enum { OG_MAX_MESH_RANK = 8, OG_MAX_RANK_COUNT = 1 << 16 };

/* Signatures are costed as if every run-time size were this. */
enum { OG_NOMINAL_EXTENT = 1024 };

typedef struct og_placement {
    const char *name;
    og_span span;
    bool is_cuda;
    int mesh_rank;
    int mesh[OG_MAX_MESH_RANK];
    int rank_count;
    const int *ranks; /* row-major over the mesh */
} og_placement;

/* What the ranks along one mesh axis hold: one of these, or the tensor axis that they split. */
enum { OG_BROADCAST_SHARE = -1, OG_PARTIAL_SHARE = -2 };

typedef struct og_layout {
    const og_placement *placement;
    int shares[OG_MAX_MESH_RANK];
} og_layout;

/* `ranks` may be NULL for 0, 1, 2, ... NULL, with an error, if the mesh or the ranks are bad. */
const og_placement *og_placement_new(og_module *module, og_span span, const char *name,
                                     bool is_cuda, const int64_t *mesh, int mesh_rank,
                                     const int64_t *ranks, int rank_count);
/* NULL, with an error, unless there is one share for each mesh axis. */
const og_layout *og_layout_new(og_module *module, og_span span, const og_placement *placement,
                               const int *shares, int count);

/* In the order of their declarations. */
const og_placement *const *og_module_placements(const og_module *module, int *count);

/* "pair(split(0))" */
const char *og_layout_text(og_arena *arena, const og_layout *layout);
/* "cpu([2, 2], ranks=[4, 5, 6, 7])" */
const char *og_placement_text(og_arena *arena, const og_placement *placement);

/* An input that each rank holds a piece of. With a NULL layout, it is og_build_input. */
og_node *og_build_global_input(og_builder *builder, const char *name, og_dtype dtype,
                               og_shape shape, const og_layout *layout);

/* x in another layout, on any placement. It also gives a creation op, an output or a typed name
 * the layout that it declares; a NULL layout gives x. */
og_node *og_build_to_global(og_builder *builder, og_node *x, const og_layout *layout);
/* For `layout=` on a random op, which cannot be partial_sum. */
og_node *og_build_random_layout(og_builder *builder, og_node *x, const og_layout *layout);
/* For the `_like` ops: `result` laid out as `model` is, with broadcast for partial_sum. */
og_node *og_build_layout_like(og_builder *builder, og_node *result, const og_node *model);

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
/* False for a NULL layout. */
bool og_has_share(const og_layout *layout, int share);
/* Into how many pieces a tensor axis is split. */
int og_piece_count(const og_layout *layout, int axis);
/* How many ranks hold each element, or an addend of it, leaving out mesh axis `except`. */
int og_copy_count(const og_layout *layout, int except);
/* A mesh axis whose share a tensor of this type cannot have, or -1. */
int og_invalid_share(const og_layout *layout, og_dtype dtype, og_shape shape);

/* A conversion within one placement changes one mesh axis at a time. */
typedef struct og_route_step {
    og_layout before;
    int mesh_axis, share;
} og_route_step;

typedef struct og_route {
    int count;
    og_route_step steps[2 * OG_MAX_MESH_RANK];
} og_route;

og_route og_route_between(const og_layout *from, const og_layout *to);
/* The bytes that the route moves for a tensor of `bytes`, plus its penalties. */
double og_conversion_cost(const og_layout *from, const og_layout *to, double bytes);

#endif
