/* The backward pass of a branch is a branch, each arm of which computes its values again.
 *
 * That of a loop is two loops. The first records what each trip begins with; the second goes back
 * through the trips, and computes each again from its record. A record that the second never reads
 * is dead code, and so takes no memory. */
#include "frontend/gradient/gradient.h"

#include "ir/build/axes.h"
#include "ir/build/control.h"
#include "ir/build/layouts.h"

typedef struct {
    og_backward *pass;
    const og_region *region;
    og_timeline timeline;
    og_node_list results;
    og_node_list captured; /* what it reads from outside, and has to give a cotangent */
    og_map is_captured;
} region_pass;

static bool is_inside(const region_pass *p, const og_node *node)
{
    return og_encloses(p->region, node->region) ||
           (p->region->otherwise && og_encloses(p->region->otherwise, node->region));
}

static void capture(region_pass *p, const og_node *node)
{
    if (is_inside(p, node) || !og_wants_cotangent(p->pass, node) ||
        og_map_find_at(&p->is_captured, node))
        return;
    *og_map_slot_at(&p->is_captured, node) = p;
    OG_PUSH(p->pass->elaborator->arena, p->captured, node);
}

static void capture_in(region_pass *p, const og_region *region)
{
    og_each (item, p->timeline.blocks[region->id].nodes) {
        const og_node *node = *item;
        const og_derivative *own = og_map_find_at(&p->pass->elaborator->derivatives, node);
        for (int i = 0; own && i < own->inputs.count; i++)
            if (own->inputs.items[i].kind == OG_DATUM_TENSOR)
                capture(p, own->inputs.items[i].node);
        for (int i = 0; i < node->operand_count; i++)
            capture(p, node->operands[i]);
        for (const og_region *inner = node->attributes.region; inner; inner = inner->otherwise)
            capture_in(p, inner);
    }
}

/* The cotangents of what is captured, in one arm. */
static og_node **pull_through_arm(region_pass *p, const og_region *arm, int operand)
{
    og_backward inner = og_begin_backward(p->pass, false);
    og_replay replay = og_begin_replay(&inner, &p->timeline);
    og_replay_block(&replay, arm, NULL);
    og_each (result, p->results) {
        og_node *value = og_replayed(&replay, (*result)->operands[operand]);
        og_node *cotangent = og_map_find_at(&p->pass->cotangents, *result);
        if (cotangent)
            og_add_cotangent(&inner, value,
                             og_build_as_shape(inner.builder, cotangent, value->shape));
    }
    og_run_backward(&inner);
    og_node **parts = OG_ARRAY(inner.elaborator->arena, og_node *, p->captured.count + 1);
    for (int i = 0; i < p->captured.count; i++)
        parts[i] = og_cotangent_of(&inner, p->captured.items[i]);
    p->pass->failed |= inner.failed;
    return parts;
}

static og_node *converted_in(og_builder *builder, const og_region *arm, og_node *x,
                             const og_layout *layout)
{
    og_enter_region(builder->graph, arm);
    return og_build_to_global(builder, x, layout);
}

static void pull_through_branch(region_pass *p)
{
    og_builder *builder = p->pass->builder;
    const og_region *then = og_open_branch(builder, p->region->enters);
    og_node **if_so = pull_through_arm(p, p->region, OG_ITS_THEN);
    og_enter_region(builder->graph, then->otherwise);
    og_node **if_not = pull_through_arm(p, p->region->otherwise, OG_ITS_ELSE);
    for (int i = 0; i < p->captured.count && !p->pass->failed; i++) {
        const og_layout *layout = og_layout_for_both(builder->graph->module, if_so[i], if_not[i]);
        if_so[i] = converted_in(builder, then, if_so[i], layout);
        if_not[i] = converted_in(builder, then->otherwise, if_not[i], layout);
    }
    og_node *run = og_build_run(builder, then);
    for (int i = 0; i < p->captured.count && !p->pass->failed; i++)
        if_so[i] =
            og_build_arm_result(builder, run, if_so[i], if_not[i], p->captured.items[i]->shape);
    for (int i = 0; i < p->captured.count && !p->pass->failed; i++)
        og_add_cotangent(p->pass, p->captured.items[i], if_so[i]);
}

/* One value that a new loop carries. */
typedef struct {
    og_node *first, *carried, *next, *last;
    const og_layout *suggested; /* by a trip */
} loop_value;

static void begin_carrying(og_builder *builder, loop_value *loop_values, int count)
{
    for (loop_value *each = loop_values; each < loop_values + count; each++)
        each->carried =
            og_build_carried(builder, each->first->dtype, each->first->shape, each->first->layout);
}

static void close_loop(og_backward *pass, const og_region *loop, loop_value *loop_values, int count)
{
    for (loop_value *each = loop_values; each < loop_values + count; each++)
        each->next = og_build_to_global(pass->builder, each->next, each->carried->layout);
    og_node *run = og_build_run(pass->builder, loop);
    for (loop_value *each = loop_values; each < loop_values + count && !pass->failed; each++) {
        pass->failed |= !each->next;
        each->last = each->next ? og_build_loop_result(pass->builder, run, each->first, each->next,
                                                       each->carried, each->first->shape)
                                : NULL;
    }
}

typedef struct {
    const og_expr *starts[OG_MAX_RANK + 1], *steps[OG_MAX_RANK + 1];
    og_extents shape;
} row;

/* Where a value of this shape lies in a record, or with a `length` the whole of that. */
static row row_at(og_exprs *pool, const og_expr *trip, const og_expr *length, og_shape shape)
{
    row r = {.shape = {1, {length ? length : og_int(pool, 1)}}};
    og_add_extents(&r.shape, shape, 0, shape.rank);
    for (int axis = 0; axis <= shape.rank; axis++) {
        r.starts[axis] = axis ? og_int(pool, 0) : trip;
        r.steps[axis] = og_int(pool, 1);
    }
    return r;
}

static const og_layout *record_layout(og_module *module, const og_layout *layout)
{
    if (!layout)
        return NULL;
    int shares[OG_MAX_MESH_RANK];
    for (int m = 0; m < layout->placement->mesh_rank; m++)
        shares[m] = layout->shares[m] + (layout->shares[m] >= 0);
    return og_intern_layout(module, layout->placement, shares);
}

/* For each result, a loop_value with its record and then one with its value. */
static loop_value *record_trips(region_pass *p, const og_expr *count)
{
    og_builder *builder = p->pass->builder;
    og_exprs *pool = builder->graph->exprs;
    int n = p->results.count;
    loop_value *records = OG_ARRAY(builder->graph->arena, loop_value, 2 * n), *values = records + n;
    for (int i = 0; i < n; i++) {
        const og_node *result = p->results.items[i];
        row whole = row_at(pool, NULL, count, result->shape);
        values[i].first = result->operands[OG_ITS_FIRST];
        og_node *zeros =
            og_build_fill(builder, (og_scalar){result->dtype, 0}, og_extents_shape(&whole.shape));
        records[i].first = og_build_to_global(
            builder, zeros, record_layout(builder->graph->module, result->layout));
        if (!records[i].first)
            return NULL;
    }
    const og_region *loop = og_open_loop(builder, count, NULL, p->region->trip->name);
    begin_carrying(builder, records, 2 * n);
    og_replay replay = og_begin_replay(p->pass, &p->timeline);
    for (int i = 0; i < n; i++) {
        row r = row_at(pool, loop->trip, NULL, values[i].first->shape);
        og_node *value = og_build_reshape(builder, values[i].carried, og_extents_shape(&r.shape));
        records[i].next = og_build_update(builder, records[i].carried, value, r.starts);
        og_replay_as(&replay, p->results.items[i]->operands[OG_ITS_CARRIED], values[i].carried);
    }
    og_replay_block(&replay, p->region, loop->trip);
    for (int i = 0; i < n; i++)
        values[i].next = og_replayed(&replay, p->results.items[i]->operands[OG_ITS_NEXT]);
    close_loop(p->pass, loop, records, 2 * n);
    return p->pass->failed ? NULL : records;
}

/* One trip of the second loop. `sums` are for what is captured, and then for each of `varying`. */
static void undo_trip(region_pass *p, const og_expr *trip, const loop_value *records,
                      loop_value *sums, og_node_list varying)
{
    og_builder *builder = p->pass->builder;
    og_node **starts = OG_ARRAY(builder->graph->arena, og_node *, p->results.count);
    for (int i = 0; i < p->results.count; i++) {
        og_shape shape = p->results.items[i]->shape;
        row r = row_at(builder->graph->exprs, trip, NULL, shape);
        og_node *start =
            og_build_slice(builder, records[i].last, r.starts, r.steps, og_extents_shape(&r.shape));
        starts[i] = og_build_to_global(builder, og_build_reshape(builder, start, shape),
                                       p->results.items[i]->layout);
    }
    og_backward inner = og_begin_backward(p->pass, true);
    og_replay replay = og_begin_replay(&inner, &p->timeline);
    for (int i = 0; i < p->results.count; i++)
        og_replay_as(&replay, p->results.items[i]->operands[OG_ITS_CARRIED], starts[i]);
    og_replay_block(&replay, p->region, trip);

    loop_value *states = sums + p->captured.count;
    for (int i = 0; i < p->captured.count; i++)
        og_add_cotangent(&inner, p->captured.items[i], sums[i].carried);
    for (int i = 0; i < varying.count; i++)
        og_add_cotangent(&inner, og_replayed(&replay, varying.items[i]->operands[OG_ITS_NEXT]),
                         states[i].carried);
    og_run_backward(&inner);
    for (int i = 0; i < p->captured.count; i++) {
        /* In the layout of what a trip adds, the ranks need not meet until after the last. */
        const og_node *addend = og_map_find_at(&inner.global_addends, p->captured.items[i]);
        sums[i].next = og_cotangent_of(&inner, p->captured.items[i]);
        sums[i].suggested = addend ? addend->layout : NULL;
    }
    for (int i = 0; i < varying.count; i++)
        states[i].next = og_cotangent_of(
            &inner, og_replayed(&replay, varying.items[i]->operands[OG_ITS_CARRIED]));
    p->pass->failed |= inner.failed;
}

static bool is_partial_beside(const og_layout *addend, const og_layout *sum)
{
    return addend && og_has_share(addend, OG_PARTIAL_SHARE) &&
           !og_has_share(sum, OG_PARTIAL_SHARE) && addend->placement == sum->placement;
}

/* Whether a trip has shown any value to want another layout than it came in with. */
static bool gains_layouts(loop_value *sums, int count)
{
    bool gains = false;
    for (loop_value *each = sums; each < sums + count; each++) {
        const og_layout *own = each->first->layout, *added = each->suggested;
        if (own)
            each->suggested = is_partial_beside(added, own) ? added : NULL;
        else if (!added && each->next)
            each->suggested = each->next->layout;
        gains |= each->suggested != NULL;
    }
    return gains;
}

/* The second loop, which is built again until the layouts of `sums` hold still. */
static void go_back(region_pass *p, const og_expr *count, const loop_value *records,
                    loop_value *sums, og_node_list varying)
{
    og_builder *builder = p->pass->builder;
    og_exprs *pool = builder->graph->exprs;
    int total = p->captured.count + varying.count;
    for (;;) {
        int nodes = builder->graph->nodes.count;
        const og_region *loop = og_open_loop(builder, count, NULL, "back");
        begin_carrying(builder, sums, total);
        undo_trip(p, og_expr_offset(pool, og_expr_sub(pool, count, loop->trip), -1), records, sums,
                  varying);
        if (p->pass->failed || !gains_layouts(sums, total)) {
            close_loop(p->pass, loop, sums, total);
            return;
        }
        og_abandon_region(builder->graph, loop, nodes);
        for (loop_value *each = sums; each < sums + total; each++)
            *each =
                (loop_value){.first = og_build_to_global(builder, each->first, each->suggested)};
    }
}

static void pull_through_loop(region_pass *p)
{
    og_backward *pass = p->pass;
    og_arena *arena = pass->elaborator->arena;
    og_exprs *pool = pass->elaborator->exprs;
    const og_expr *count = og_expr_max(pool, p->region->count, og_int(pool, 0));
    const loop_value *records = record_trips(p, count);
    pass->failed |= !records;
    if (!records)
        return;
    og_node_list varying = {0};
    og_each (result, p->results)
        if (og_wants_cotangent(pass, *result))
            OG_PUSH(arena, varying, *result);
    int captured = p->captured.count, total = captured + varying.count;
    loop_value *sums = OG_ARRAY(arena, loop_value, total);
    for (int i = 0; i < total; i++)
        sums[i].first = og_cotangent_of(pass, i < captured ? p->captured.items[i]
                                                           : varying.items[i - captured]);
    go_back(p, count, records, sums, varying);
    for (int i = 0; i < captured; i++) {
        *og_map_slot_at(&pass->cotangents, p->captured.items[i]) = sums[i].last;
        if (sums[i].last && sums[i].last->layout)
            *og_map_slot_at(&pass->global_addends, p->captured.items[i]) = sums[i].last;
    }
    for (int i = 0; i < varying.count; i++)
        og_add_cotangent(pass, varying.items[i]->operands[OG_ITS_FIRST], sums[captured + i].last);
}

static bool has_cotangents(const og_backward *pass, const og_node *run)
{
    const og_graph *graph = pass->builder->graph;
    for (int id = run->id + 1; id < graph->nodes.count; id++) {
        const og_node *result = graph->nodes.items[id];
        if (result->op != OG_ARM_RESULT && result->op != OG_LOOP_RESULT)
            break;
        if (og_map_find_at(&pass->cotangents, result) &&
            !og_map_find_at(&pass->elaborator->derivatives, result))
            return true;
    }
    return false;
}

void og_pull_through_region(og_backward *pass, const og_node *run)
{
    if (!has_cotangents(pass, run))
        return;
    const og_region *region = run->attributes.region;
    if (!pass->timeline.blocks)
        pass->timeline = og_timeline_of(pass->builder->graph);
    region_pass p = {pass, region, pass->timeline, .is_captured.arena = pass->elaborator->arena};
    p.results = p.timeline.blocks[region->id].results;
    bool resizes = false;
    for (const og_region *arm = region; arm; arm = arm->otherwise)
        capture_in(&p, arm);
    og_each (item, p.results) {
        const og_node *result = *item;
        capture(&p, result->operands[region->trip ? OG_ITS_NEXT : OG_ITS_THEN]);
        capture(&p, result->operands[region->trip ? OG_ITS_CARRIED : OG_ITS_ELSE]);
        resizes |=
            region->trip && !og_same_shape(result->shape, result->operands[OG_ITS_FIRST]->shape);
    }
    bool varies = p.captured.count;
    og_each (result, p.results)
        varies |= region->trip && og_wants_cotangent(pass, (*result)->operands[OG_ITS_FIRST]);
    if (!varies)
        return;
    bool was_rebuilding = pass->builder->rebuilds;
    pass->builder->rebuilds = true;
    if (!region->trip)
        pull_through_branch(&p);
    else if (!region->count)
        og_cannot_differentiate(
            pass, run, "a `while`, whose trips are not counted ahead",
            "write a `for` with an `if` in it, or give its result a custom_gradient");
    else if (resizes)
        og_cannot_differentiate(pass, run, "a loop that changes the extents of what it carries",
                                "make the tensor whole beforehand, and assign to its rows");
    else
        pull_through_loop(&p);
    pass->builder->rebuilds = was_rebuilding;
}
