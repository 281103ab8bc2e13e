#include "passes/shard/pieces.h"

#include <stdlib.h>

/* Ranks that are evenly spaced, so that one formula covers them however many they are. */
typedef struct run {
    int first, stride, count;
} run;

static run leading_run(const int *ranks, int count)
{
    run found = {ranks[0], count > 1 ? ranks[1] - ranks[0] : 1, 1};
    while (found.count < count && ranks[found.count] == found.first + found.count * found.stride)
        found.count++;
    return found.stride == 1 || found.count > 2 ? found : (run){ranks[0], 1, 1};
}

og_mesh_point og_mesh_point_of(og_exprs *pool, const og_placement *placement, const og_expr *rank)
{
    const og_expr *zero = og_int(pool, 0), *runs = zero, *position = zero, *in_first = zero;
    for (int begin = 0; begin < placement->rank_count;) {
        run next = leading_run(placement->ranks + begin, placement->rank_count - begin);
        const og_expr *stride = og_int(pool, abs(next.stride));
        const og_expr *distance =
            og_expr_scale(pool, og_expr_offset(pool, rank, -next.first), next.stride < 0 ? -1 : 1);
        const og_expr *steps = og_expr_div(pool, distance, stride);
        const og_expr *tests[] = {
            og_expr_at_most(pool, zero, steps), og_expr_less(pool, steps, og_int(pool, next.count)),
            og_expr_less(pool, og_expr_mod(pool, distance, stride), og_int(pool, 1))};
        const og_expr *within = og_expr_product(pool, tests, OG_COUNT(tests));
        const og_expr *here = og_expr_offset(pool, steps, begin);
        runs = og_expr_add(pool, runs, within);
        /* The first run's formula serves outsiders too, and each later run corrects it. */
        if (begin == 0)
            position = in_first = here;
        else
            position = og_expr_add(pool, position,
                                   og_expr_mul(pool, within, og_expr_sub(pool, here, in_first)));
        begin += next.count;
    }
    position = og_expr_min(pool, og_expr_max(pool, position, zero),
                           og_int(pool, placement->rank_count - 1));
    og_mesh_point mesh_point = {.is_member = og_expr_less(pool, zero, runs)};
    const og_expr *mesh[OG_MAX_MESH_RANK];
    for (int axis = 0; axis < placement->mesh_rank; axis++)
        mesh[axis] = og_int(pool, placement->mesh[axis]);
    og_unflatten(pool, (og_shape){placement->mesh_rank, mesh}, position, mesh_point.coordinates);
    return mesh_point;
}

og_piece og_piece_of(og_exprs *pool, const og_layout *layout, const og_mesh_point *mesh_point,
                     og_shape whole)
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
                          *i = mesh_point->coordinates[mesh_axis];
            offset = og_expr_add(pool, og_expr_add(pool, offset, og_expr_mul(pool, i, each)),
                                 og_expr_min(pool, i, spare));
            extent = og_expr_add(pool, each, og_expr_less(pool, i, spare));
        }
        piece.offsets[axis] = og_expr_mul(pool, mesh_point->is_member, offset);
        piece.extents[axis] = og_expr_mul(pool, mesh_point->is_member, extent);
    }
    return piece;
}
