#include "ir/sharding/layout_private.h"

#include "ir/graph/print.h"

#include <inttypes.h>
#include <string.h>

og_layouts *og_layouts_of(og_module *module)
{
    if (!module->layouts) {
        module->layouts = OG_NEW(module->arena, og_layouts);
        og_layouts *layouts = module->layouts;
        layouts->placements.arena = layouts->layouts.arena = module->arena;
        layouts->names.arena = layouts->cache.arena = module->arena;
    }
    return module->layouts;
}

og_cache_counts og_layout_cache_counts(const og_module *module)
{
    return module->layouts ? module->layouts->counts : (og_cache_counts){0};
}

const og_placement *const *og_module_placements(const og_module *module, int *count)
{
    *count = module->layouts ? module->layouts->declared.count : 0;
    return module->layouts ? module->layouts->declared.items : NULL;
}

static bool read_mesh(og_diags *diags, og_placement *placement, const int64_t *mesh)
{
    if (placement->mesh_rank < 1 || placement->mesh_rank > OG_MAX_MESH_RANK)
        return og_error(diags, placement->span, "a mesh has 1 to %d axes, but this one has %d",
                        OG_MAX_MESH_RANK, placement->mesh_rank);
    placement->rank_count = 1;
    for (int axis = 0; axis < placement->mesh_rank; axis++) {
        if (mesh[axis] < 1)
            return og_error(diags, placement->span,
                            "a mesh extent must be positive, but this one is %" PRId64, mesh[axis]);
        if (mesh[axis] > OG_MAX_RANK_COUNT / placement->rank_count)
            return og_error(diags, placement->span, "a mesh has at most %d ranks",
                            OG_MAX_RANK_COUNT);
        placement->mesh[axis] = (int)mesh[axis];
        placement->rank_count *= (int)mesh[axis];
    }
    return true;
}

static bool read_ranks(og_module *module, og_span span, const int64_t *given, int count, int *ranks)
{
    bool *taken = OG_ARRAY(module->arena, bool, given ? OG_MAX_RANK_COUNT : count);
    for (int i = 0; i < count; i++) {
        int64_t rank = given ? given[i] : i;
        if (rank < 0 || rank >= OG_MAX_RANK_COUNT)
            return og_error(module->diags, span, "ranks go from 0 to %d, but this one is %" PRId64,
                            OG_MAX_RANK_COUNT - 1, rank);
        if (taken[rank])
            return og_error(module->diags, span, "rank %" PRId64 " is given twice", rank);
        taken[rank] = true;
        ranks[i] = (int)rank;
    }
    return true;
}

const og_placement *og_placement_new(og_module *module, og_span span, const char *name,
                                     bool is_cuda, const int64_t *mesh, int mesh_rank,
                                     const int64_t *ranks, int rank_count)
{
    og_placement placement = {name, span, is_cuda, mesh_rank, {0}, 0, NULL};
    if (!read_mesh(module->diags, &placement, mesh))
        return NULL;
    if (ranks && rank_count != placement.rank_count) {
        og_error(module->diags, span, "this mesh has %d ranks, but %d are listed",
                 placement.rank_count, rank_count);
        return NULL;
    }
    enum { HEADER = OG_MAX_MESH_RANK + 1 };
    size_t length = HEADER + (size_t)placement.rank_count;
    int *key = OG_ARRAY(module->arena, int, length);
    memcpy(key, placement.mesh, sizeof placement.mesh);
    key[HEADER - 1] = is_cuda;
    placement.ranks = key + HEADER;
    if (!read_ranks(module, span, ranks, placement.rank_count, key + HEADER))
        return NULL;
    void **slot = og_map_slot(&og_layouts_of(module)->placements, key, length * sizeof *key);
    if (!*slot) {
        placement.name = og_fresh_name(&module->layouts->names, name);
        *slot = og_copy(module->arena, &placement, 1, sizeof placement);
        OG_PUSH(module->arena, module->layouts->declared, *slot);
    }
    return *slot;
}

const og_layout *og_intern_layout(og_module *module, const og_placement *placement,
                                  const int *shares)
{
    og_layout layout = {.placement = placement};
    for (int axis = 0; axis < placement->mesh_rank; axis++)
        layout.shares[axis] = shares ? shares[axis] : OG_BROADCAST_SHARE;
    void **slot = og_map_slot(&og_layouts_of(module)->layouts, &layout, sizeof layout);
    if (!*slot)
        *slot = og_copy(module->arena, &layout, 1, sizeof layout);
    return *slot;
}

const og_layout *og_layout_new(og_module *module, og_span span, const og_placement *placement,
                               const int *shares, int count)
{
    if (count == placement->mesh_rank)
        return og_intern_layout(module, placement, shares);
    og_error(module->diags, span,
             "a layout needs one entry for each mesh axis, but '%s' has %d and this gives %d",
             placement->name, placement->mesh_rank, count);
    og_note(module->diags, placement->span, "'%s' is declared here as %s", placement->name,
            og_placement_text(module->arena, placement));
    return NULL;
}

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

bool og_is_global(const og_graph *graph)
{
    og_each (node, graph->nodes)
        if ((*node)->layout)
            return true;
    og_each (input, graph->inputs)
        if (input->layout)
            return true;
    return false;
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

static double step_cost(const og_route_step *step, double bytes)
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
        cost += step_cost(&route.steps[i], bytes);
    return cost;
}
