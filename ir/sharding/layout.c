#include "ir/sharding/layout.h"

#include <string.h>

static void print_shares(og_text *out, const og_layout *layout)
{
    for (int axis = 0; axis < layout->placement->mesh_rank; axis++) {
        int share = layout->shares[axis];
        og_append(out, axis ? ", " : "(");
        if (share >= 0)
            og_append(out, "split(%d)", share);
        else
            og_append(out, share == OG_PARTIAL_SHARE ? "partial_sum" : "broadcast");
    }
    og_append(out, ")");
}

const char *og_layout_text(og_arena *arena, const og_layout *layout)
{
    og_text text = {.arena = arena};
    og_append(&text, "%s", layout->placement->name);
    print_shares(&text, layout);
    return text.chars;
}

const char *og_placement_text(og_arena *arena, const og_placement *placement)
{
    og_text text = {.arena = arena};
    og_append(&text, "%s(", placement->is_cuda ? "cuda" : "cpu");
    for (int axis = 0; axis < placement->mesh_rank; axis++)
        og_append(&text, "%s%d", axis ? ", " : "[", placement->mesh[axis]);
    bool counts_up = true;
    for (int i = 0; i < placement->rank_count; i++)
        counts_up &= placement->ranks[i] == i;
    for (int i = 0; !counts_up && i < placement->rank_count; i++)
        og_append(&text, "%s%d", i ? ", " : "], ranks=[", placement->ranks[i]);
    og_append(&text, "])");
    return text.chars;
}

int og_piece_count(const og_layout *layout, int axis)
{
    int count = 1;
    for (int mesh_axis = 0; mesh_axis < layout->placement->mesh_rank; mesh_axis++)
        if (layout->shares[mesh_axis] == axis)
            count *= layout->placement->mesh[mesh_axis];
    return count;
}

bool og_has_share(const og_layout *layout, int share)
{
    for (int mesh_axis = 0; layout && mesh_axis < layout->placement->mesh_rank; mesh_axis++)
        if (layout->shares[mesh_axis] == share)
            return true;
    return false;
}

int og_invalid_share(const og_layout *layout, og_dtype dtype, og_shape shape)
{
    for (int mesh_axis = 0; mesh_axis < layout->placement->mesh_rank; mesh_axis++) {
        int share = layout->shares[mesh_axis];
        if (share == OG_PARTIAL_SHARE && dtype == OG_BOOL)
            return mesh_axis;
        if (share < 0)
            continue;
        if (share >= shape.rank || (og_expr_is_constant(shape.extents[share]) &&
                                    shape.extents[share]->constant < og_piece_count(layout, share)))
            return mesh_axis;
    }
    return -1;
}

/* A step may not disturb a tensor axis that a later mesh axis splits further. */
static bool can_step(const og_layout *layout, int mesh_axis, int share)
{
    int old = layout->shares[mesh_axis];
    for (int later = mesh_axis + 1; later < layout->placement->mesh_rank; later++) {
        int split = layout->shares[later];
        if (split >= 0 && (split == old || split == share))
            return false;
    }
    return true;
}

static void add_step(og_route *route, og_layout *current, int mesh_axis, int share)
{
    if (current->shares[mesh_axis] == share)
        return;
    route->steps[route->count++] = (og_route_step){*current, mesh_axis, share};
    current->shares[mesh_axis] = share;
}

og_route og_route_between(const og_layout *from, const og_layout *to)
{
    int mesh_rank = from->placement->mesh_rank, first = 0;
    og_route route = {0};
    og_layout current = *from;
    bool direct = true;
    for (int axis = mesh_rank - 1; axis >= 0; axis--) {
        if (from->shares[axis] == to->shares[axis])
            continue;
        direct = direct && can_step(&current, axis, to->shares[axis]);
        add_step(&route, &current, axis, to->shares[axis]);
        first = axis;
    }
    if (direct)
        return route;
    route.count = 0;
    current = *from;
    for (int axis = mesh_rank - 1; axis >= first; axis--)
        add_step(&route, &current, axis, OG_BROADCAST_SHARE);
    for (int axis = first; axis < mesh_rank; axis++)
        add_step(&route, &current, axis, to->shares[axis]);
    return route;
}

int og_copy_count(const og_layout *layout, int except)
{
    int count = 1;
    for (int axis = 0; axis < layout->placement->mesh_rank; axis++)
        if (axis != except && layout->shares[axis] < 0)
            count *= layout->placement->mesh[axis];
    return count;
}

double og_step_cost(const og_route_step *step, double bytes)
{
    int from = step->before.shares[step->mesh_axis], to = step->share;
    double n = step->before.placement->mesh[step->mesh_axis];
    double shared = bytes * og_copy_count(&step->before, step->mesh_axis);
    if (to == OG_PARTIAL_SHARE)
        return 8 * n * shared; /* nothing moves, but every later use pays for it */
    if (from == OG_BROADCAST_SHARE)
        return 1;
    if (from >= 0 && to >= 0)
        return shared * (n - 1) / n;
    return shared * (n - 1) * (from == OG_PARTIAL_SHARE && to == OG_BROADCAST_SHARE ? 2 : 1);
}

double og_conversion_cost(const og_layout *from, const og_layout *to, double bytes)
{
    og_route route = og_route_between(from, to);
    double cost = 0;
    for (int i = 0; i < route.count; i++)
        cost += og_step_cost(&route.steps[i], bytes);
    return cost;
}
