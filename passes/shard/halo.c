/* Slices, pads and windows along a split axis. A rank fetches only the borders that it lacks, and
 * reads them and its own piece through a concatenation, which fuses. */
#include "ir/build/signatures.h"
#include "passes/shard/sharder.h"

enum { FARTHEST_TAP = 32 };

bool og_find_reach(og_graph *graph, const og_node *node, int operand, int axis,
                   og_halo_reach *reach)
{
    og_exprs *pool = graph->exprs;
    const og_attributes *attributes = &node->attributes;
    og_op op = node->op;
    bool moves = op == OG_CONCAT ||
                 ((op == OG_SLICE || op == OG_WINDOW || op == OG_PAD) && operand == 0) ||
                 (op == OG_UPDATE && operand == 1);
    if (!moves || axis >= node->operands[operand]->shape.rank ||
        og_keeps_axis(graph, node, node->operands, axis))
        return false;
    *reach = (og_halo_reach){axis, node->shape.extents[axis], 1, og_int(pool, 0), og_int(pool, 1)};
    if (op == OG_SLICE) {
        reach->shift = attributes->starts[axis];
        reach->step = attributes->steps[axis]->constant;
        return og_expr_is_constant(attributes->steps[axis]) && reach->step > 0;
    }
    if (op == OG_WINDOW) {
        const og_expr *taps = og_expr_offset(pool, node->shape.extents[node->shape.rank - 1], -1);
        reach->step = attributes->step;
        reach->span = og_expr_offset(pool, og_expr_scale(pool, taps, attributes->dilation), 1);
        return taps->min >= 0;
    }
    if (op != OG_CONCAT)
        reach->shift = og_expr_scale(pool, attributes->starts[axis], -1);
    for (int i = 0; op == OG_CONCAT && i < operand; i++)
        reach->shift = og_expr_sub(pool, reach->shift, node->operands[i]->shape.extents[axis]);
    return true;
}

typedef struct {
    const og_expr *begin, *end;
} range;

static const og_expr *clamp(og_exprs *pool, const og_expr *x, range within)
{
    return og_expr_min(pool, og_expr_max(pool, x, within.begin), within.end);
}

/* What the result's piece of `count` from `first` on reads of an axis of `extent`. The runtime
 * works out the same. */
static range wanted_range(og_exprs *pool, const og_halo_reach *reach, const og_expr *first,
                          const og_expr *count, const og_expr *extent)
{
    range all = {og_int(pool, 0), extent};
    const og_expr *begin = og_expr_add(pool, og_expr_scale(pool, first, reach->step), reach->shift);
    const og_expr *overhang = og_expr_mul(pool, og_expr_less(pool, all.begin, count),
                                          og_expr_offset(pool, reach->span, -reach->step));
    const og_expr *length = og_expr_add(pool, og_expr_scale(pool, count, reach->step), overhang);
    return (range){clamp(pool, begin, all), clamp(pool, og_expr_add(pool, begin, length), all)};
}

static double nominal(const og_expr *size)
{
    return (double)og_expr_estimate(size, OG_NOMINAL_EXTENT);
}

static double piece_start(double extent, int ways, int i)
{
    double each = __builtin_floor(extent / ways), spare = extent - each * ways;
    return i * each + (i < spare ? i : spare);
}

static double clamped(double x, double least, double greatest)
{
    return x < least ? least : x > greatest ? greatest : x;
}

int64_t og_count_borders(const og_halo_reach *reach, const og_expr *extent, int ways)
{
    double total = 0, whole = nominal(extent), step = (double)reach->step;
    for (int i = 0; i < ways; i++) {
        double first = piece_start(nominal(reach->extent), ways, i);
        double last = piece_start(nominal(reach->extent), ways, i + 1) - 1;
        double begin = clamped(first * step + nominal(reach->shift), 0, whole);
        double end =
            clamped(last * step + nominal(reach->shift) + nominal(reach->span), begin, whole);
        double kept = clamped(piece_start(whole, ways, i + 1), begin, end) -
                      clamped(piece_start(whole, ways, i), begin, end);
        total += last < first ? 0 : end - begin - kept;
    }
    return (int64_t)clamped(total, 0, 0x1p62);
}

/* What some nodes read of one operand, together. */
typedef struct halo {
    struct halo *next;
    int count;
    int mesh_axes[OG_MAX_MESH_RANK];
    og_halo_reach reaches[OG_MAX_MESH_RANK];
    og_node *local; /* this rank's part of all that, once it has been fetched */
} halo;

static halo halo_of(og_sharder *self, const og_node *node, int operand)
{
    halo own = {0};
    for (int m = 0; node->layout && m < node->layout->placement->mesh_rank; m++)
        if (node->layout->shares[m] >= 0 &&
            og_find_reach(self->graph, node, operand, node->layout->shares[m],
                          &own.reaches[own.count]))
            own.mesh_axes[own.count++] = m;
    return own;
}

/* Widens `shared` to cover `own`, if they are alike and near. */
static bool cover(og_exprs *pool, halo *shared, const halo *own)
{
    halo wider = *shared;
    for (int i = 0; i < own->count && own->count == shared->count; i++) {
        og_halo_reach *a = &wider.reaches[i];
        const og_halo_reach *b = &own->reaches[i];
        const og_expr *apart = og_expr_sub(pool, b->shift, a->shift);
        if (a->axis != b->axis || a->extent != b->extent || a->step != b->step ||
            apart->min < -FARTHEST_TAP || apart->max > FARTHEST_TAP || !og_expr_is_constant(apart))
            return false;
        int64_t before = apart->constant < 0 ? apart->constant : 0;
        a->span = og_expr_offset(
            pool, og_expr_max(pool, a->span, og_expr_add(pool, apart, b->span)), -before);
        a->shift = og_expr_offset(pool, a->shift, before);
    }
    *shared = wider;
    return own->count == shared->count;
}

static void **halo_slot(og_sharder *self, const og_node *node, int operand)
{
    const void *key[] = {node, (const void *)(intptr_t)operand};
    return og_map_slot(&self->halos, (const void *)key, sizeof key);
}

void og_survey_halos(og_sharder *self, og_node *const *nodes, int count)
{
    og_map lists = {.arena = self->graph->arena};
    for (int id = 0; id < count; id++)
        for (int i = 0; i < nodes[id]->operand_count; i++) {
            const og_node *node = nodes[id];
            og_enter_region(self->graph, node->region); /* where its checks are known to hold */
            halo own = halo_of(self, node, i);
            if (!own.count)
                continue;
            const void *key[] = {node->operands[i], node->layout, node->region};
            void **first = og_map_slot(&lists, (const void *)key, sizeof key);
            halo *shared = *first;
            while (shared && !cover(self->pool, shared, &own))
                shared = shared->next;
            own.next = *first;
            if (!shared)
                shared = *first = og_copy(self->graph->arena, &own, 1, sizeof own);
            *halo_slot(self, node, i) = shared;
        }
    og_enter_region(self->graph, NULL);
}

static range range_for(og_sharder *self, const og_node *node, const og_node *x,
                       const og_halo_reach *reach)
{
    og_piece result = og_own_piece(self, node->layout, node->shape);
    return wanted_range(self->pool, reach, result.offsets[reach->axis], result.extents[reach->axis],
                        x->shape.extents[reach->axis]);
}

static og_shape with_extent(og_sharder *self, og_shape shape, int axis, const og_expr *extent)
{
    shape = og_copy_shape(self->graph->arena, shape);
    ((const og_expr **)shape.extents)[axis] = extent;
    return shape;
}

static og_node *exchange_borders(og_sharder *self, const og_node *x, og_node *local, int mesh_axis,
                                 const og_halo_reach *reach, const og_expr *count)
{
    og_exprs *pool = self->pool;
    int axis = reach->axis;
    int64_t rows =
        og_count_borders(reach, x->shape.extents[axis], x->layout->placement->mesh[mesh_axis]);
    const og_expr *elements =
        og_element_count(pool, with_extent(self, x->shape, axis, og_int(pool, rows)));
    int64_t scale = (int64_t)og_dtype_bytes(x->dtype) * og_copy_count(x->layout, mesh_axis);
    og_exchange exchange = {
        x->layout,    x->layout, mesh_axis, x->shape, og_expr_scale(pool, elements, scale),
        .halo = reach};
    return og_local_node(self, (og_node){OG_COLLECTIVE, x->dtype,
                                         with_extent(self, local->shape, axis, count), &local, 1,
                                         .attributes.exchange = og_copy(
                                             self->graph->arena, &exchange, 1, sizeof exchange)});
}

/* `local`, with the part of one axis that is `wanted` in place of the part that the rank holds. */
static og_node *fetch(og_sharder *self, const og_node *x, og_node *local, int mesh_axis,
                      const og_halo_reach *reach, range wanted)
{
    og_exprs *pool = self->pool;
    int axis = reach->axis;
    const og_expr *zero = og_int(pool, 0), *length = og_expr_sub(pool, wanted.end, wanted.begin);
    if (!x->layout || x->layout->shares[mesh_axis] != axis)
        return og_local_part(self, local, axis, wanted.begin, length);
    og_piece piece = og_own_piece(self, x->layout, x->shape);
    const og_expr *first = piece.offsets[axis];
    range kept = {clamp(pool, first, wanted),
                  clamp(pool, og_expr_add(pool, first, piece.extents[axis]), wanted)};
    const og_expr *before = og_expr_sub(pool, kept.begin, wanted.begin);
    const og_expr *after = og_expr_sub(pool, wanted.end, kept.end);
    og_node *own = og_local_part(self, local, axis, og_expr_sub(pool, kept.begin, first),
                                 og_expr_sub(pool, kept.end, kept.begin));
    if (x->layout->placement->mesh[mesh_axis] == 1)
        return own;
    og_node *borders =
        exchange_borders(self, x, local, mesh_axis, reach, og_expr_add(pool, before, after));
    og_node *parts[] = {og_local_part(self, borders, axis, zero, before), own,
                        og_local_part(self, borders, axis, before, after)};
    return og_local_node(self, (og_node){OG_CONCAT, x->dtype,
                                         with_extent(self, local->shape, axis, length), parts,
                                         OG_COUNT(parts), .attributes.axis = axis});
}

/* Where a rank's part of the operand begins: in the operand for a slice, and else in the result. */
static void move_start(og_sharder *self, const og_node *node, og_node *local,
                       const og_halo_reach *reach)
{
    og_exprs *pool = self->pool;
    if (!local->attributes.starts)
        return;
    og_piece result = og_own_piece(self, node->layout, node->shape);
    int axis = reach->axis;
    range own = {og_int(pool, 0), result.extents[axis]};
    const og_expr *start =
        node->op == OG_SLICE
            ? own.begin
            : clamp(pool, og_expr_sub(pool, node->attributes.starts[axis], result.offsets[axis]),
                    own);
    local->attributes.starts =
        with_extent(self, (og_shape){node->shape.rank, local->attributes.starts}, axis, start)
            .extents;
}

void og_add_halos(og_sharder *self, const og_node *node, og_node *local, og_node **operands)
{
    og_exprs *pool = self->pool;
    for (int k = 0; k < node->operand_count; k++) {
        const og_node *x = node->operands[k];
        halo own = halo_of(self, node, k), *shared = own.count ? *halo_slot(self, node, k) : NULL;
        if (!shared)
            continue;
        if (!shared->local) {
            shared->local = operands[k];
            for (int i = 0; i < own.count; i++)
                shared->local = fetch(self, x, shared->local, own.mesh_axes[i], &shared->reaches[i],
                                      range_for(self, node, x, &shared->reaches[i]));
        }
        operands[k] = shared->local;
        for (int i = 0; i < own.count; i++) {
            range all = range_for(self, node, x, &shared->reaches[i]);
            range part = range_for(self, node, x, &own.reaches[i]);
            operands[k] = og_local_part(self, operands[k], own.reaches[i].axis,
                                        og_expr_sub(pool, part.begin, all.begin),
                                        og_expr_sub(pool, part.end, part.begin));
            move_start(self, node, local, &own.reaches[i]);
        }
    }
}
