#include "ir/graph/placements.h"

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
