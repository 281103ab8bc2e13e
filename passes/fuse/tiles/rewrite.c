/* Confines each link of a chain to one tile, and shrinks its temporaries to that. */
#include "passes/fuse/tiles/tiles.h"

#include <assert.h>
#include <string.h>

typedef struct {
    og_fuser *fuser;
    og_exprs *pool;
    const og_chain *chain;
    og_map *symbols; /* by name and range */
    og_map bound;    /* the symbol for each expression that has one */
    int bound_count;
    const og_expr *firsts[OG_MOST_CUTS], *lasts[OG_MOST_CUTS]; /* the tile's cells */
    og_map positions; /* in a tile's temporary, by buffer id and old position */
} tiler;

static void add_step(const tiler *t, og_step step)
{
    og_group group = {.step = step, .order = t->chain->last->group->order};
    OG_PUSH(t->fuser->arena, t->fuser->groups, og_copy(t->fuser->arena, &group, 1, sizeof group));
}

typedef enum { SIZE, OFFSET } symbol_role;

/* Chains that are alike get the same symbols, and so share their kernels. */
static const og_expr *symbol_named(const tiler *t, const char *name, symbol_role role, int64_t max)
{
    const char *key = og_format(t->fuser->arena, "%s<%lld", name, (long long)max);
    void **slot = og_map_slot(t->symbols, key, strlen(key));
    if (!*slot)
        *slot = (void *)(role == OFFSET ? og_expr_offset_symbol(t->pool, name, max)
                                        : og_expr_symbol(t->pool, name, 0, max));
    return *slot;
}

static const og_expr *bind(tiler *t, symbol_role role, const og_expr *value, int64_t max)
{
    if (og_expr_is_constant(value))
        return value;
    void **slot = og_map_slot(&t->bound, &value->id, sizeof value->id);
    if (!*slot) {
        const char *name = og_format(t->fuser->arena, "%s.%d", role == OFFSET ? "first" : "count",
                                     t->bound_count++);
        *slot = (void *)symbol_named(t, name, role, max < value->max ? max : value->max);
        add_step(t, (og_step){OG_STEP_BIND, .symbol = *slot,
                              .value = og_value_index(t->fuser->values, OG_I64, value)});
    }
    return *slot;
}

/* Tiles are of even size, and of an even number in all so that threads can share them. */
static const og_expr *tiles_along(const tiler *t, int cut, const og_expr *const *earlier)
{
    og_exprs *pool = t->pool;
    const og_expr *cells = t->chain->cuts[cut]->cells;
    const og_expr *fewest = og_expr_ceil_div(pool, cells, og_int(pool, t->chain->cells[cut]));
    if (t->chain->cells[cut] <= 2)
        return fewest;
    const og_expr *is_several = og_expr_less(pool, og_int(pool, 1), fewest);
    const og_expr *in_all = og_expr_mul(pool, og_expr_product(pool, earlier, cut), fewest);
    return og_expr_add(pool, fewest,
                       og_expr_mul(pool, is_several, og_expr_mod(pool, in_all, og_int(pool, 2))));
}

/* The first `cells % count` tiles have a cell more than the others. */
static void open_tiles(tiler *t)
{
    og_exprs *pool = t->pool;
    const og_chain *chain = t->chain;
    const og_expr *counts[OG_MOST_CUTS] = {0};
    for (int i = 0; i < chain->cut_count; i++) {
        assert(chain->cells[i] > 0);
        counts[i] = bind(t, SIZE, tiles_along(t, i, counts), INT64_MAX);
    }
    const og_expr *number = symbol_named(t, "tile", OFFSET, INT64_MAX - 1);
    add_step(t, (og_step){OG_STEP_TILES, .symbol = number,
                          .count = og_expr_product(pool, counts, chain->cut_count),
                          .node = chain->last->group->nodes.items[0]});
    for (int i = chain->cut_count - 1; i >= 0; i--) {
        const og_expr *cells = chain->cuts[i]->cells, *place = og_expr_mod(pool, number, counts[i]);
        const og_expr *size = og_expr_div(pool, cells, counts[i]);
        const og_expr *longer = og_expr_mod(pool, cells, counts[i]);
        const og_expr *first =
            og_expr_add(pool, og_expr_mul(pool, place, size), og_expr_min(pool, place, longer));
        t->firsts[i] = t->lasts[i] = bind(t, OFFSET, first, cells->max - 1);
        size = og_expr_add(pool, size, og_expr_less(pool, place, longer));
        if (chain->cells[i] > 1)
            t->lasts[i] = og_expr_add(
                pool, t->firsts[i], og_expr_offset(pool, bind(t, SIZE, size, chain->cells[i]), -1));
        number = og_expr_div(pool, number, counts[i]);
    }
}

typedef struct {
    const og_expr *begin, *end;
} range;

static range range_of(const tiler *t, int cut, og_reach reach)
{
    og_exprs *pool = t->pool;
    return (range){
        og_expr_offset(pool, og_expr_scale(pool, t->firsts[cut], reach.scale), reach.low),
        og_expr_offset(pool, og_expr_scale(pool, t->lasts[cut], reach.scale), reach.high + 1)};
}

static const og_expr *clamped(og_exprs *pool, const og_expr *x, const og_expr *most)
{
    return og_expr_min(pool, og_expr_max(pool, x, og_int(pool, 0)), most);
}

/* How many of the indices in the border of a padded axis are below `x`. */
static const og_expr *border_below(og_exprs *pool, const og_node *pad, int axis, const og_expr *x)
{
    const og_expr *before = pad->attributes.starts[axis];
    const og_expr *resumes = og_expr_add(pool, before, pad->operands[0]->shape.extents[axis]);
    return og_expr_add(pool, clamped(pool, x, before),
                       clamped(pool, og_expr_sub(pool, x, resumes),
                               og_expr_sub(pool, pad->shape.extents[axis], resumes)));
}

/* A link's loops, as offsets into its old ones. */
typedef struct {
    const og_expr *firsts[OG_MAX_DOMAIN], *extents[OG_MAX_DOMAIN];
} box;

static void confine_border(tiler *t, const og_link *link, int cut, box *b)
{
    og_exprs *pool = t->pool;
    og_group *group = link->group;
    const og_node *pad = group->members.items[0].node;
    const og_tile_access *write = link->writes.items;
    range r = range_of(t, cut, og_region_of(t->chain->cuts[cut], write->buffer));
    const og_expr *first = border_below(pool, pad, group->padded_axis, r.begin);
    const og_expr *count =
        og_expr_sub(pool, border_below(pool, pad, group->padded_axis, r.end), first);
    og_loop_set loops = write->index[group->padded_axis]->loops;
    if (!loops) {
        group->step.condition = bind(t, SIZE, count, 1);
        return;
    }
    int axis = __builtin_ctzll(loops);
    b->firsts[axis] = bind(t, OFFSET, first, group->extents[axis]->max);
    b->extents[axis] = bind(t, SIZE, count, group->extents[axis]->max);
}

static void confine_loop(tiler *t, const og_group *group, int cut, og_reach reach, box *b)
{
    og_exprs *pool = t->pool;
    const og_expr *extent = group->extents[reach.axis], *none = og_int(pool, 0);
    range r = range_of(t, cut, reach);
    if (reach.low < 0)
        r.begin = bind(t, OFFSET, og_expr_max(pool, r.begin, none), INT64_MAX);
    bool is_inside = reach.low >= 0 && reach.high < reach.scale &&
                     extent == og_expr_scale(pool, t->chain->cuts[cut]->cells, reach.scale);
    const og_expr *count =
        og_expr_sub(pool, is_inside ? r.end : og_expr_min(pool, r.end, extent), r.begin);
    b->firsts[reach.axis] = r.begin;
    b->extents[reach.axis] = is_inside && reach.high - reach.low + 1 == reach.scale
                                 ? count
                                 : bind(t, SIZE, og_expr_max(pool, count, none),
                                        og_reach_length(reach, t->chain->cells[cut]));
}

static void shrink_buffer(const tiler *t, og_buffer *buffer)
{
    og_shape shape = og_copy_shape(t->fuser->arena, buffer->shape);
    for (int i = 0; i < t->chain->cut_count; i++) {
        og_reach region = og_region_of(t->chain->cuts[i], buffer);
        int64_t length = og_reach_length(region, t->chain->cells[i]);
        int64_t line = OG_BUFFER_ALIGNMENT / og_dtype_bytes(buffer->dtype);
        /* With an odd number of lines each, the rows of a stencil fall in different cache sets. */
        if (region.axis == shape.rank - 1 && length > line)
            length = ((length + line - 1) / line | 1) * line;
        ((const og_expr **)shape.extents)[region.axis] = og_int(t->pool, length);
    }
    buffer->shape = shape;
    buffer->is_per_tile = true;
}

static void note_positions(tiler *t, og_tile_access_list accesses)
{
    og_each (access, accesses) {
        const og_buffer *buffer = access->buffer;
        if (!buffer->is_per_tile)
            continue;
        const og_expr *index[OG_MAX_RANK] = {0};
        memcpy((void *)index, (const void *)access->index, sizeof index);
        for (int i = 0; i < t->chain->cut_count; i++) {
            og_reach region = og_region_of(t->chain->cuts[i], buffer);
            index[region.axis] =
                og_expr_sub(t->pool, index[region.axis], range_of(t, i, region).begin);
        }
        int key[] = {buffer->id, access->position->id};
        *og_map_slot(&t->positions, key, sizeof key) =
            (void *)og_flatten(t->pool, buffer->shape, index);
    }
}

static const og_expr *position_in_tile(const tiler *t, int buffer, const og_expr *position)
{
    int key[] = {buffer, position->id};
    const og_expr *found = og_map_find(&t->positions, key, sizeof key);
    return found ? found : position;
}

static const og_value *load_from_tile(void *state, const og_value *value)
{
    const tiler *t = state;
    if (value->kind != OG_VALUE_LOAD)
        return value;
    og_value moved = *value;
    moved.index = position_in_tile(t, value->slot, value->index);
    return og_intern_value(t->fuser->values, moved);
}

static void confine_link(tiler *t, int back)
{
    og_fuser *fuser = t->fuser;
    const og_link *link = t->chain->last - back;
    og_group *group = link->group;
    box b = {0};
    memcpy((void *)b.extents, (const void *)group->extents, sizeof b.extents);
    for (int i = 0; i < t->chain->cut_count; i++) {
        og_reach reach = t->chain->cuts[i]->loops[back];
        if (reach.scale)
            confine_loop(t, group, i, reach, &b);
        else
            confine_border(t, link, i, &b);
    }
    og_substitution s = {0};
    og_group loops =
        og_shape_group(fuser, (og_shape){group->rank, b.extents}, group->reduced, s.by);
    for (int axis = 0; axis < group->rank; axis++)
        s.by[axis] = b.firsts[axis] ? og_expr_add(t->pool, b.firsts[axis], s.by[axis]) : s.by[axis];

    note_positions(t, link->reads);
    note_positions(t, link->writes);
    og_rewriter to_tile = {.values = fuser->values, .value = load_from_tile, .state = t};
    og_rewriter to_box = og_substituting(fuser->values, &s);
    og_each (member, group->members) {
        member->value = og_rewrite_value(&to_box, og_rewrite_value(&to_tile, member->value));
        member->position = og_rewrite_index(&to_tile, member->position);
        member->position =
            og_rewrite_index(&to_box, position_in_tile(t, member->buffer->id, member->position));
    }
    group->step.count = og_expr_product(t->pool, group->extents, group->rank);
    group->rank = loops.rank;
    group->reduced = loops.reduced;
    memcpy((void *)group->extents, (const void *)loops.extents, sizeof loops.extents);
    OG_PUSH(fuser->arena, fuser->groups, group);
}

void og_place_tiled(og_fuser *fuser, const og_chain *chain, og_map *symbols)
{
    tiler t = {fuser,
               fuser->exprs,
               chain,
               symbols,
               .bound.arena = fuser->arena,
               .positions.arena = fuser->arena};
    open_tiles(&t);
    for (int back = chain->length - 1; back >= 0; back--) {
        og_each (write, chain->last[-back].writes)
            if (back)
                shrink_buffer(&t, write->buffer);
        confine_link(&t, back);
    }
    add_step(&t, (og_step){.kind = OG_STEP_END});
}
