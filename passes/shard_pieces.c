#include "passes/shard_pieces.h"

og_seat og_seat_of(og_exprs *pool, const og_placement *placement, const og_expr *rank)
{
    const og_expr *zero = og_int(pool, 0), *runs = zero, *position = zero;
    for (int begin = 0, end; begin < placement->rank_count; begin = end) {
        int first = placement->ranks[begin];
        for (end = begin + 1; end < placement->rank_count; end++)
            if (placement->ranks[end] != first + end - begin)
                break;
        const og_expr *within =
            og_expr_mul(pool, og_expr_at_most(pool, og_int(pool, first), rank),
                        og_expr_less(pool, rank, og_int(pool, first + end - begin)));
        const og_expr *here = og_expr_offset(pool, rank, begin - first);
        runs = og_expr_add(pool, runs, within);
        position = og_expr_select(pool, begin == 0 ? og_int(pool, 1) : within, here, position);
    }
    position = og_expr_min(pool, og_expr_max(pool, position, zero),
                           og_int(pool, placement->rank_count - 1));
    og_seat seat = {.is_member = og_expr_less(pool, zero, runs)};
    const og_expr *mesh[OG_MAX_MESH_RANK];
    for (int axis = 0; axis < placement->mesh_rank; axis++)
        mesh[axis] = og_int(pool, placement->mesh[axis]);
    og_unflatten(pool, (og_shape){placement->mesh_rank, mesh}, position, seat.coordinates);
    return seat;
}

og_piece og_piece_of(og_exprs *pool, const og_layout *layout, const og_seat *seat, og_shape whole)
{
    og_piece piece;
    for (int axis = 0; axis < whole.rank; axis++) {
        const og_expr *offset = og_int(pool, 0), *extent = whole.extents[axis];
        /* Each mesh axis splits what the ones before it left, the longer pieces first. */
        for (int mesh_axis = 0; mesh_axis < layout->placement->mesh_rank; mesh_axis++) {
            if (layout->shares[mesh_axis] != axis)
                continue;
            const og_expr *ways = og_int(pool, layout->placement->mesh[mesh_axis]);
            const og_expr *each = og_expr_div(pool, extent, ways);
            const og_expr *spare = og_expr_mod(pool, extent, ways),
                          *i = seat->coordinates[mesh_axis];
            offset = og_expr_add(pool, og_expr_add(pool, offset, og_expr_mul(pool, i, each)),
                                 og_expr_min(pool, i, spare));
            extent = og_expr_add(pool, each, og_expr_less(pool, i, spare));
        }
        piece.offsets[axis] = og_expr_mul(pool, seat->is_member, offset);
        piece.extents[axis] = og_expr_mul(pool, seat->is_member, extent);
    }
    return piece;
}
