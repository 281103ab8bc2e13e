/* Chooses the chains, and the shape of their tiles. Costs are in the time of one multiply-add. */
#include "passes/fuse/tiles/tiles.h"

#include <math.h>

enum {
    BYTE_COST = 5, /* of a temporary that goes out to a farther cache and comes back */
    OUTPUT_COST = 1,
    WEIGHT_COST = 4,     /* of a byte of weights that has to come from a farther cache */
    LAUNCH_COST = 30000, /* of each link in each tile */
    ROW_COST = 96,       /* in elements, for the ragged ends of a link's last loop */
    PRODUCT_COST = 6, /* in rows, for a product's ragged tiles and its first look at the weights */
    LONGEST_WHOLE = 4096, /* a loop that may be longer has to be cut */
    NOMINAL_EXTENT = 1024,
};

/* What a tile's temporaries may take of L2; and with its weights, if those are to stay there. */
static const double cache_share = 0.6, share_with_weights = 0.75;
/* Threads share tiles less evenly than the tasks of a kernel. */
static const double unevenness = 1.1;

/* The links between which a buffer is in use. */
typedef struct {
    int first, last;
    bool is_shared; /* it is more than the temporary of one node */
} lifetime;

typedef struct {
    og_fuser *fuser;
    og_link_list links;
    lifetime *lifetimes; /* by buffer id */
    double cache_bytes;
} chooser;

static og_buffer *destination_of(const chooser *c, const og_buffer *buffer)
{
    return c->fuser->destinations.items[buffer->id];
}

static void note_accesses(const chooser *c, og_tile_access_list accesses, int position)
{
    og_each (access, accesses) {
        lifetime *life = &c->lifetimes[access->buffer->id];
        life->first = life->last ? life->first : position;
        life->last = position;
        if (destination_of(c, access->buffer) != access->buffer)
            life->is_shared = c->lifetimes[destination_of(c, access->buffer)->id].is_shared = true;
    }
}

static bool reads(const chooser *c, const og_link *link, const og_buffer *buffer)
{
    og_each (read, link->reads)
        if (destination_of(c, read->buffer) == destination_of(c, buffer))
            return true;
    return false;
}

/* Whether a link may run tile by tile ahead of `last`, as far as later links are concerned. */
static bool may_feed(const chooser *c, const og_link *link, const og_link *last)
{
    int sizing = c->fuser->sizing_order;
    if (!link->may_feed || (link->group->order <= sizing) != (last->group->order <= sizing))
        return false;
    og_each (write, link->writes) {
        const og_buffer *buffer = write->buffer;
        const lifetime *life = &c->lifetimes[buffer->id];
        if (buffer->kind != OG_BUFFER_TEMPORARY || buffer->twin || buffer->resizing ||
            life->is_shared || life->last > last - c->links.items + 1)
            return false;
    }
    og_each (write, last->writes)
        if (reads(c, link, write->buffer))
            return false;
    return true;
}

/* How much there is of a link's outer loops or of a buffer: in a tile, and for the same cells when
 * nothing is done twice. */
typedef struct {
    double tiled, whole, last;
} volume;

static volume volume_of(const og_chain *chain, og_shape shape, og_axis_set skipped,
                        const og_reach *reaches)
{
    volume v = {1, 1, 1};
    for (int axis = 0; axis < shape.rank; axis++) {
        double extent = (double)shape.extents[axis]->max, tiled = extent, whole = extent;
        bool is_cut = false;
        for (int i = 0; i < chain->cut_count; i++) {
            if (!reaches[i].scale || reaches[i].axis != axis)
                continue;
            double length = (double)og_reach_length(reaches[i], chain->cells[i]);
            /* A temporary gets room for the whole tile, even if it is a short part of a concat. */
            tiled = is_cut || length > extent + LONGEST_WHOLE ? INFINITY : fmin(extent, length);
            whole = fmin(extent, (double)(reaches[i].scale * chain->cells[i]));
            is_cut = true;
        }
        if (!is_cut && extent > LONGEST_WHOLE)
            v.tiled = INFINITY;
        if (skipped >> axis & 1)
            continue;
        v = (volume){v.tiled * tiled, v.whole * whole, tiled < extent ? tiled : INFINITY};
    }
    return v;
}

typedef struct {
    double saving; /* for the whole chain, at nominal sizes */
    double bytes;  /* of a tile's temporaries */
} estimate;

static void add_temporaries(const chooser *c, const og_chain *chain, const og_link *link,
                            estimate *e)
{
    og_each (write, link->writes) {
        const og_buffer *buffer = write->buffer;
        if (c->lifetimes[buffer->id].first != link - c->links.items + 1 ||
            (write > link->writes.items && write[-1].buffer == buffer))
            continue;
        og_reach regions[OG_MOST_CUTS] = {0};
        for (int i = 0; i < chain->cut_count; i++)
            regions[i] = og_region_of(chain->cuts[i], buffer);
        volume v = volume_of(chain, buffer->shape, 0, regions);
        e->bytes += v.tiled * og_dtype_bytes(buffer->dtype);
        e->saving += v.whole * og_dtype_bytes(buffer->dtype) * BYTE_COST;
    }
}

static int64_t nominal_cells(const og_cut *cut)
{
    return og_likely_extent(cut->cells, NOMINAL_EXTENT);
}

static estimate estimate_of(const chooser *c, const og_chain *chain)
{
    estimate e = {0};
    double weight_bytes = 0, tiles = 1;
    for (int back = 0; back < chain->length; back++) {
        const og_link *link = chain->last - back;
        const og_group *group = link->group;
        og_reach loops[OG_MOST_CUTS] = {0};
        for (int i = 0; i < chain->cut_count; i++)
            loops[i] = chain->cuts[i]->loops[back];
        og_shape domain = {group->rank, group->extents};
        volume v = volume_of(chain, domain, group->reduced, loops);
        e.saving -=
            (unevenness * v.tiled * (1 + ROW_COST / v.last) - v.whole) * link->work + LAUNCH_COST;
        if (link->packed)
            e.saving -= PRODUCT_COST * link->work *
                        volume_of(chain, domain, group->reduced | ~link->packed, loops).tiled;
        weight_bytes += (double)link->weight_bytes;
        if (back)
            add_temporaries(c, chain, link, &e);
        else /* it is written in shorter runs */
            e.saving -= v.whole * og_dtype_bytes(link->writes.items[0].buffer->dtype) * OUTPUT_COST;
    }
    if (weight_bytes + e.bytes > share_with_weights * c->cache_bytes)
        e.saving -= weight_bytes * WEIGHT_COST;
    for (int i = 0; i < chain->cut_count; i++)
        tiles *= (double)nominal_cells(chain->cuts[i]) / (double)chain->cells[i];
    e.saving = isfinite(e.saving) && e.bytes <= cache_share * c->cache_bytes ? e.saving * tiles
                                                                             : -INFINITY;
    return e;
}

static bool has_borders(const og_chain *chain, const og_cut *cut)
{
    for (int back = 0; back < chain->length; back++)
        if (cut->loops[back].high - cut->loops[back].low >= cut->loops[back].scale)
            return true;
    return false;
}

/* Where no border is at stake, a tile takes a second row or image only once it has a whole one.
 * There may turn out to be no second. */
static int64_t most_cells(const og_chain *chain, int cut)
{
    for (int i = cut + 1; i < chain->cut_count; i++)
        if (chain->cells[i] < nominal_cells(chain->cuts[i]) &&
            !has_borders(chain, chain->cuts[cut]))
            return 1;
    return chain->cut_count == 1 ? chain->cuts[cut]->cells->max : nominal_cells(chain->cuts[cut]);
}

/* Enlarges the tile along whichever cut gains most, for as long as one does. Returns the saving. */
static double grow_tile(const chooser *c, og_chain *chain)
{
    double saving = estimate_of(c, chain).saving;
    for (bool grows = isfinite(saving); grows;) {
        og_chain best = *chain;
        grows = false;
        for (int i = 0; i < chain->cut_count; i++) {
            og_chain larger = *chain;
            int64_t cells = chain->cells[i], most = most_cells(chain, i);
            cells += cells & (cells - 1) || cells == 1 ? (cells + 2) / 3 : cells / 2;
            larger.cells[i] = cells < most ? cells : most;
            double gained = estimate_of(c, &larger).saving;
            if (gained > saving) {
                saving = gained;
                best = larger;
                grows = true;
            }
        }
        *chain = best;
    }
    return saving;
}

static void drop_idle_cuts(og_chain *chain)
{
    int kept = 0;
    for (int i = 0; i < chain->cut_count; i++) {
        const og_expr *cells = chain->cuts[i]->cells;
        if (chain->cells[i] >= cells->max && og_expr_is_constant(cells))
            continue;
        chain->cuts[kept] = chain->cuts[i];
        chain->cells[kept++] = chain->cells[i];
    }
    chain->cut_count = kept;
}

/* The best way to run all the links up to some one, and how it ends. */
typedef struct {
    double saving;
    og_chain chain;
} plan;

static void try_chain(const chooser *c, plan *end, og_chain chain, const og_cut *cuts)
{
    for (int axis = 0; axis < chain.last->group->rank && chain.cut_count < OG_MOST_CUTS; axis++) {
        if (cuts[axis].length < chain.length)
            continue;
        chain.cuts[chain.cut_count] = &cuts[axis];
        chain.cells[chain.cut_count++] = 1;
    }
    double saving = grow_tile(c, &chain) + end[-chain.length].saving;
    drop_idle_cuts(&chain);
    /* A cut that leaves the last link whole may have been all that bounded an earlier one. */
    if (chain.cut_count && saving > end->saving && isfinite(estimate_of(c, &chain).saving))
        *end = (plan){saving, chain};
}

/* A temporary that no later link reads would live among the tiles, and so be given to each thread
 * at its full size. That happens where its readers turn out to need none of its elements. */
static bool leaves_unread(const chooser *c, const og_link *link)
{
    og_each (write, link->writes) {
        const lifetime *life = &c->lifetimes[write->buffer->id];
        if (write->buffer->kind == OG_BUFFER_TEMPORARY && !life->is_shared &&
            life->last == link - c->links.items + 1)
            return true;
    }
    return false;
}

static void try_chains(const chooser *c, plan *end, const og_link *last)
{
    int position = (int)(last - c->links.items), longest = 1;
    while (last->may_end && longest < OG_LONGEST_CHAIN && longest <= position &&
           may_feed(c, last - longest, last))
        longest++;
    if (longest < 2 || leaves_unread(c, last))
        return;
    og_cut *cuts = OG_ARRAY(c->fuser->arena, og_cut, last->group->rank);
    for (int axis = 0; axis < last->group->rank; axis++)
        cuts[axis] = og_cut_loop(c->fuser, last, axis, longest);
    for (int length = 2, earliest = position + 1; length <= longest; length++) {
        og_each (write, last[1 - length].writes)
            if (c->lifetimes[write->buffer->id].first < earliest)
                earliest = c->lifetimes[write->buffer->id].first;
        if (earliest == position + 2 - length)
            try_chain(c, end, (og_chain){last, .length = length}, cuts);
    }
}

void og_tile_chains(og_fuser *fuser, const og_cpu *cpu)
{
    og_arena *arena = fuser->arena;
    chooser c = {fuser, og_list_links(fuser), OG_ARRAY(arena, lifetime, fuser->buffers.count),
                 cpu->l2_bytes};
    int count = c.links.count;
    for (int i = 0; i < count; i++) {
        note_accesses(&c, c.links.items[i].reads, i + 1);
        note_accesses(&c, c.links.items[i].writes, i + 1);
    }
    plan *plans = OG_ARRAY(arena, plan, count + 1);
    for (int i = 0; i < count; i++) {
        plans[i + 1] = (plan){plans[i].saving, {&c.links.items[i], .length = 1}};
        try_chains(&c, &plans[i + 1], &c.links.items[i]);
    }

    OG_LIST(const og_chain *) backwards = {0};
    for (int end = count; end > 0; end -= plans[end].chain.length)
        OG_PUSH(arena, backwards, &plans[end].chain);
    og_map symbols = {.arena = arena};
    fuser->groups.count = 0;
    for (int i = backwards.count - 1; i >= 0; i--) {
        const og_chain *chain = backwards.items[i];
        if (chain->length > 1)
            og_place_tiled(fuser, chain, &symbols);
        else
            OG_PUSH(arena, fuser->groups, chain->last->group);
    }
}
