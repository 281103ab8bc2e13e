/* Bounds inference: from a tile of the last link, what each link before it has to compute. */
#include "passes/fuse/tiles/tiles.h"

enum {
    FARTHEST = 1 << 20, /* no offset or scale goes past this, so nothing here overflows */
    LARGEST_CELL = 8,
};

static const og_reach nowhere = {0};

static int64_t least(int64_t a, int64_t b)
{
    return a < b ? a : b;
}

static int64_t greatest(int64_t a, int64_t b)
{
    return a > b ? a : b;
}

static int64_t floor_quotient(int64_t a, int64_t b)
{
    return a / b - (a % b < 0);
}

static bool is_extreme(const og_expr *index)
{
    return index->kind == OG_EXPR_MIN || index->kind == OG_EXPR_MAX;
}

/* How fast an index rises with a loop, away from any edge at which it is clamped or reflected. */
static int64_t slope_of(og_exprs *pool, const og_expr *index, const og_expr *loop)
{
    if (is_extreme(index))
        return greatest(slope_of(pool, index->lhs, loop), slope_of(pool, index->rhs, loop));
    const og_expr *stride = og_expr_stride(pool, index, loop);
    return stride && og_expr_is_constant(stride) ? stride->constant : 0;
}

typedef struct {
    int64_t low, high;
} interval;

/* The range of `index - slope * loop`. */
static interval offsets_of(og_exprs *pool, const og_expr *index, const og_expr *loop, int64_t slope)
{
    if (is_extreme(index)) {
        interval a = offsets_of(pool, index->lhs, loop, slope);
        interval b = offsets_of(pool, index->rhs, loop, slope);
        int64_t (*pick)(int64_t, int64_t) = index->kind == OG_EXPR_MIN ? least : greatest;
        return (interval){pick(a.low, b.low), pick(a.high, b.high)};
    }
    const og_expr *offset = og_expr_sub(pool, index, og_expr_scale(pool, loop, slope));
    if (!og_expr_stride(pool, offset, loop))
        return (interval){offset->min, offset->max};
    const og_expr *first = og_expr_replace(pool, offset, loop, og_int(pool, 0));
    const og_expr *last =
        og_expr_replace(pool, offset, loop, og_expr_offset(pool, og_loop_extent(loop), -1));
    return (interval){least(first->min, last->min), greatest(first->max, last->max)};
}

static bool is_near(int64_t offset)
{
    return offset >= -FARTHEST && offset <= FARTHEST;
}

/* What an index reaches while `loop` has the reach `from`. */
static og_reach reach_of(og_exprs *pool, const og_expr *index, const og_expr *loop, og_reach from)
{
    if (index->kind == OG_EXPR_DIV && og_expr_is_constant(index->rhs) && index->rhs->constant > 0) {
        og_reach r = reach_of(pool, index->lhs, loop, from);
        int64_t divisor = index->rhs->constant;
        return r.scale % divisor ? nowhere
                                 : (og_reach){0, r.scale / divisor, floor_quotient(r.low, divisor),
                                              floor_quotient(r.high, divisor)};
    }
    int64_t slope = slope_of(pool, index, loop);
    if (slope <= 0 || !is_near(slope))
        return nowhere;
    interval offsets = offsets_of(pool, index, loop, slope);
    if (!is_near(offsets.low) || !is_near(offsets.high))
        return nowhere;
    og_reach r = {0, slope * from.scale, slope * from.low + offsets.low,
                  slope * from.high + offsets.high};
    return is_near(r.scale) && is_near(r.low) && is_near(r.high) ? r : nowhere;
}

static og_reach joined(og_reach a, og_reach b)
{
    if (a.axis != b.axis || a.scale != b.scale)
        return nowhere;
    return (og_reach){a.axis, a.scale, least(a.low, b.low), greatest(a.high, b.high)};
}

og_reach og_region_of(const og_cut *cut, const og_buffer *buffer)
{
    const og_reach *region = og_map_find(&cut->regions, &buffer->id, sizeof buffer->id);
    return region ? *region : nowhere;
}

static void widen_region(og_cut *cut, const og_buffer *buffer, og_reach by)
{
    void **slot = og_map_slot(&cut->regions, &buffer->id, sizeof buffer->id);
    if (*slot)
        *(og_reach *)*slot = joined(*(og_reach *)*slot, by);
    else
        *slot = og_copy(cut->regions.arena, &by, 1, sizeof by);
}

static const og_expr *loop_of(og_exprs *pool, const og_link *link, int axis)
{
    return og_expr_loop(pool, axis, link->group->extents[axis]);
}

/* How many of its buffer's axes, from the first, an access allows to be cut. */
static int axes_to_cut(const og_tile_access *access)
{
    return !access->index ? 0 : access->has_aliases ? 1 : access->buffer->shape.rank;
}

static void note_reads(og_exprs *pool, og_cut *cut, const og_link *link, og_reach from)
{
    const og_expr *loop = loop_of(pool, link, from.axis);
    og_each (read, link->reads) {
        og_reach reach = nowhere;
        for (int axis = 0; !reach.scale && axis < axes_to_cut(read); axis++) {
            if (read->index[axis]->loops & loop->loops)
                reach = reach_of(pool, read->index[axis], loop, from);
            reach.axis = axis;
        }
        widen_region(cut, read->buffer, reach);
    }
}

/* The reach of the loop that gives all that is wanted of one store. */
static og_reach reach_for(og_exprs *pool, const og_cut *cut, const og_link *link,
                          const og_tile_access *write)
{
    og_reach wanted = og_region_of(cut, write->buffer);
    const og_expr *index =
        wanted.scale && wanted.axis < axes_to_cut(write) ? write->index[wanted.axis] : NULL;
    if (!index || !index->loops)
        return nowhere;
    int axis = __builtin_ctzll(index->loops);
    const og_expr *offset = og_expr_sub(pool, index, loop_of(pool, link, axis));
    if (!og_expr_is_constant(offset) || !is_near(offset->constant))
        return nowhere;
    return (og_reach){axis, wanted.scale, wanted.low - offset->constant,
                      wanted.high - offset->constant};
}

static bool may_cut(const og_link *link, int axis)
{
    return !((link->group->reduced | link->packed) >> axis & 1);
}

static bool follow(og_exprs *pool, og_cut *cut, const og_link *link, og_reach *loop)
{
    const og_tile_access *first = link->writes.items;
    og_reach wanted = og_region_of(cut, first->buffer);
    if (link->group->is_border && wanted.scale && link->group->padded_axis == wanted.axis) {
        *loop = (og_reach){.axis = wanted.axis};
        return !link->reads.count;
    }
    *loop = reach_for(pool, cut, link, first);
    og_each (write, link->writes)
        *loop = joined(*loop, reach_for(pool, cut, link, write));
    if (!loop->scale || !may_cut(link, loop->axis))
        return false;
    og_each (write, link->writes) {
        og_reach written = og_region_of(cut, write->buffer);
        int64_t offset = write->index[written.axis]->constant;
        written.low = loop->low + offset;
        written.high = loop->high + offset;
        widen_region(cut, write->buffer, written);
    }
    note_reads(pool, cut, link, *loop);
    return true;
}

static og_cut cut_into_cells(og_fuser *fuser, const og_link *last, int axis, int length, int cell)
{
    og_exprs *pool = fuser->exprs;
    og_cut cut = {og_expr_ceil_div(pool, last->group->extents[axis], og_int(pool, cell)), 1,
                  .loops = {{axis, cell, 0, cell - 1}}, .regions.arena = fuser->arena};
    note_reads(pool, &cut, last, cut.loops[0]);
    while (cut.length < length && follow(pool, &cut, last - cut.length, &cut.loops[cut.length]))
        cut.length++;
    return cut;
}

/* A link that enlarges, as Winograd's last does, can follow only cells of several indices. */
og_cut og_cut_loop(og_fuser *fuser, const og_link *last, int axis, int length)
{
    og_cut best = {0};
    for (int cell = 1; may_cut(last, axis) && best.length < length && cell <= LARGEST_CELL;
         cell *= 2) {
        og_cut cut = cut_into_cells(fuser, last, axis, length, cell);
        best = cut.length > best.length ? cut : best;
    }
    return best;
}
