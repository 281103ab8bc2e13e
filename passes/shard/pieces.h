/* Which part of a global tensor a rank holds, as expressions of its rank. */
#ifndef OG_PASSES_SHARD_PIECES_H
#define OG_PASSES_SHARD_PIECES_H

#include "ir/graph/graph.h"
#include "ir/sharding/layout.h"

/* Where a rank is in a placement. */
typedef struct og_mesh_point {
    const og_expr *is_member;
    const og_expr *coordinates[OG_MAX_MESH_RANK]; /* within the mesh, even for an outsider */
} og_mesh_point;

og_mesh_point og_mesh_point_of(og_exprs *pool, const og_placement *placement, const og_expr *rank);

/* Every extent of an outsider's piece is 0. */
typedef struct og_piece {
    const og_expr *offsets[OG_MAX_RANK], *extents[OG_MAX_RANK];
} og_piece;

og_piece og_piece_of(og_exprs *pool, const og_layout *layout, const og_mesh_point *mesh_point,
                     og_shape whole);

#endif
