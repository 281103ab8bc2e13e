/* Global tensors: one logical tensor, spread over a mesh of ranks.
 * A node with no layout is whole on every rank, and so counts as broadcast on any placement.
 * Placements and layouts are interned for the module: equal pointers mean equal values. */
#ifndef OG_IR_SHARDING_LAYOUT_H
#define OG_IR_SHARDING_LAYOUT_H

#include "ir/type/dtype.h"
#include "ir/type/shape.h"
#include "support/diag.h"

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

/* "pair(split(0))" */
const char *og_layout_text(og_arena *arena, const og_layout *layout);
/* "cpu([2, 2], ranks=[4, 5, 6, 7])" */
const char *og_placement_text(og_arena *arena, const og_placement *placement);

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
/* The bytes that a step, or a whole route, moves for a tensor of `bytes`, plus its penalties. */
double og_step_cost(const og_route_step *step, double bytes);
double og_conversion_cost(const og_layout *from, const og_layout *to, double bytes);

#endif
