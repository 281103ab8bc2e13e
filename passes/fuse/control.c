/* Places loops and branches. Each result has a home, which is a buffer or a symbol, and whatever
 * gives it a value copies that there. Coalescing removes most of the copies afterwards.
 *
 * A loop is "if it runs at all: what does not vary; repeat the rest". */
#include "passes/fuse/fuser.h"

typedef struct {
    const og_fuser *fuser;
    const og_region *loop;
    bool varies;
} variance;

static void note_symbol(void *state, const og_expr *part)
{
    variance *v = state;
    int id = part->kind == OG_EXPR_SYMBOL ? v->fuser->timeline.bound_at[part->number] : -1;
    v->varies |= id >= 0 && v->fuser->facts[id].varies &&
                 v->fuser->graph->nodes.items[id]->region == v->loop;
}

static void note_size(void *state, const og_expr *size)
{
    og_expr_walk(size, note_symbol, state);
}

bool og_size_varies(const og_fuser *fuser, const og_region *loop, const og_expr *size)
{
    variance v = {fuser, loop, false};
    note_size(&v, size);
    return v.varies;
}

bool og_check_varies(const og_fuser *fuser, const og_check *check)
{
    variance v = {fuser, check->region, false};
    og_walk_check(check, note_symbol, &v);
    return v.varies;
}

static bool varies(const og_fuser *fuser, const og_node *node)
{
    variance v = {fuser, node->region, og_is_control(node->op)};
    for (int i = 0; i < node->operand_count; i++) {
        const og_node *operand = node->operands[i];
        v.varies |= operand->region == node->region && fuser->facts[operand->id].varies;
    }
    og_node_exprs(node, note_size, &v);
    return v.varies;
}

static bool is_bound(const og_fuser *fuser, const og_node *node)
{
    return fuser->timeline.after[node->id].symbols.count > 0;
}

/* An integer that the host will ask for anyway, or that it works out itself, needs no memory. */
static bool suits_host(const og_fuser *fuser, const og_node *result)
{
    return result->dtype == OG_I64 && result->shape.rank == 0 &&
           (is_bound(fuser, result) ||
            is_bound(fuser, result->operands[result->operand_count - 1]) ||
            result->operands[OG_ITS_NEXT]->op == OG_SIZE);
}

static const og_expr *new_symbol(og_fuser *fuser, const char *stem, int64_t min)
{
    const char *name = og_format(fuser->arena, "%s.%d", stem, og_exprs_symbol_count(fuser->exprs));
    return og_expr_symbol(fuser->exprs, name, min, INT64_MAX);
}

typedef struct {
    const int *bound_at;
    int run;
    bool found;
} late_search;

static void note_late_symbol(void *state, const og_expr *part)
{
    late_search *search = state;
    search->found |= part->kind == OG_EXPR_SYMBOL && search->bound_at[part->number] > search->run;
}

/* Whether the extents of a result are themselves results. */
static bool is_resized(const og_fuser *fuser, const og_node *result)
{
    late_search search = {fuser->timeline.bound_at, result->operands[OG_ITS_RUN]->id, false};
    for (int axis = 0; axis < result->shape.rank; axis++)
        og_expr_walk(result->shape.extents[axis], note_late_symbol, &search);
    return search.found;
}

void og_survey_control(og_fuser *fuser)
{
    /* A home grows over all that comes after it in the workspace, so its loop can keep nothing else
     * from trip to trip. */
    bool *resizes = OG_ARRAY(fuser->arena, bool, fuser->graph->nodes.count);
    og_each (node, fuser->graph->nodes)
        if ((*node)->op == OG_LOOP_RESULT && is_resized(fuser, *node))
            resizes[(*node)->operands[OG_ITS_RUN]->id] = true;
    og_each (item, fuser->graph->nodes) {
        const og_node *node = *item;
        og_node_facts *facts = &fuser->facts[node->id];
        facts->varies =
            node->region && node->region->trip &&
            (resizes[fuser->timeline.blocks[node->region->id].run->id] || varies(fuser, node));
        if (node->op == OG_TRIP)
            facts->symbol = new_symbol(fuser, "trips", 0);
        if ((node->op == OG_ARM_RESULT || node->op == OG_LOOP_RESULT) && suits_host(fuser, node))
            facts->symbol = new_symbol(fuser, node->name ? node->name : "kept", INT64_MIN);
        if (node->op == OG_LOOP_RESULT)
            fuser->facts[node->operands[OG_ITS_CARRIED]->id].symbol = facts->symbol;
    }
}

static void bind(og_fuser *fuser, const og_expr *symbol, const og_expr *value)
{
    og_place_step(fuser, (og_step){OG_STEP_BIND, .symbol = symbol,
                                   .value = og_value_index(fuser->values, OG_I64, value)});
}

/* A new symbol, with the value that an expression has now. */
static const og_expr *snapshot(og_fuser *fuser, const char *stem, const og_expr *value)
{
    const og_expr *symbol = new_symbol(fuser, stem, 0);
    bind(fuser, symbol, value);
    return symbol;
}

static og_buffer *home_of(const og_fuser *fuser, const og_node *result)
{
    return fuser->facts[result->id].buffer;
}

static void make_flat(og_fuser *fuser, og_buffer *buffer, og_resizing resizing,
                      const og_expr *count)
{
    buffer->resizing = resizing;
    buffer->shape = og_copy_shape(fuser->arena, (og_shape){1, &count});
}

/* The home of a result that is resized has a symbol for its size. */
static void prepare_home(og_fuser *fuser, const og_node *result)
{
    if (!is_resized(fuser, result))
        return;
    const og_expr *count =
        result->op == OG_LOOP_RESULT
            ? og_element_count(fuser->exprs, result->operands[OG_ITS_FIRST]->shape)
            : og_int(fuser->exprs, 0);
    make_flat(fuser, home_of(fuser, result), OG_RESIZED, snapshot(fuser, "count", count));
}

static void copy_buffer(og_fuser *fuser, const og_node *result, const og_buffer *from,
                        og_buffer *to)
{
    const og_expr *position, *count = og_element_count(fuser->exprs, from->shape);
    og_group *group =
        og_append_group(fuser, og_shape_group(fuser, (og_shape){1, &count}, 0, &position));
    group->closed = true;
    OG_PUSH(fuser->arena, group->members,
            (og_member){.buffer = to,
                        .position = position,
                        .value = og_value_load(fuser->values, from->dtype, from->id, position)});
    OG_PUSH(fuser->arena, group->nodes, result);
}

static void declare(og_fuser *fuser, og_buffer *buffer)
{
    og_step step = {.kind = OG_STEP_DECLARE};
    OG_PUSH(fuser->arena, step.buffers, buffer);
    og_place_step(fuser, step);
}

/* No kernel copies an empty tensor, but its buffer has to begin somewhere. */
static void copy_value(og_fuser *fuser, const og_node *value, og_buffer *to)
{
    if (og_has_empty_axis(value->shape))
        declare(fuser, to);
    else
        og_place_copy(fuser, value, to);
}

/* What a result is about to become. */
typedef struct {
    const og_node *result;
    const og_expr *integer;
    og_buffer *buffer;
} pending_value;

typedef OG_LIST(pending_value) parcel_list;

static parcel_list stage_values(og_fuser *fuser, og_node_list results, int operand)
{
    parcel_list pending = {0};
    og_each (item, results) {
        const og_node *result = *item, *value = result->operands[operand];
        pending_value made = {.result = result};
        if (fuser->facts[result->id].symbol) {
            made.integer = new_symbol(fuser, "next", INT64_MIN);
            og_place_binding(fuser, (og_binding){made.integer, (og_node *)value});
        } else {
            made.buffer = og_new_buffer(fuser, OG_BUFFER_TEMPORARY, value);
            made.buffer->name = og_format(fuser->arena, "%s.to.%d", made.buffer->name, result->id);
        }
        if (made.buffer && home_of(fuser, result)->resizing == OG_RESIZED)
            make_flat(fuser, made.buffer, OG_PUT_ASIDE,
                      snapshot(fuser, "count", og_element_count(fuser->exprs, value->shape)));
        OG_PUSH(fuser->arena, pending, made);
    }
    og_each (p, pending)
        if (p->buffer)
            copy_value(fuser, p->result->operands[operand], p->buffer);
    return pending;
}

/* Gives all the results new values at once. Resizing a home moves whatever else the region has in
 * the workspace, and so comes last. */
static void yield(og_fuser *fuser, og_node_list results, int operand)
{
    parcel_list pending = stage_values(fuser, results, operand);
    og_each (p, pending)
        if (p->buffer && !p->buffer->resizing)
            copy_buffer(fuser, p->result, p->buffer, home_of(fuser, p->result));
    og_each (p, pending) {
        if (p->integer)
            bind(fuser, fuser->facts[p->result->id].symbol, p->integer);
        else if (p->buffer->resizing)
            bind(fuser, home_of(fuser, p->result)->shape.extents[0], p->buffer->shape.extents[0]);
    }
    og_each (p, pending)
        if (p->buffer && p->buffer->resizing)
            copy_buffer(fuser, p->result, p->buffer, home_of(fuser, p->result));
}

static void place_checks(og_fuser *fuser, const og_moment *moment, bool varying)
{
    og_each (check, moment->checks)
        if (og_check_varies(fuser, *check) == varying)
            og_place_step(fuser, (og_step){OG_STEP_CHECK, .check = *check});
}

/* Either what varies or what does not, which is all of an arm. */
static void place_block(og_fuser *fuser, const og_region *region, bool varying)
{
    const og_block *block = &fuser->timeline.blocks[region->id];
    place_checks(fuser, &block->start, varying);
    og_each (node, block->nodes) {
        if (fuser->facts[(*node)->id].varies == varying)
            og_place_node(fuser, *node);
        place_checks(fuser, &fuser->timeline.after[(*node)->id], varying);
    }
}

static void mark(og_fuser *fuser, og_step_kind kind, const og_region *region,
                 const og_expr *condition)
{
    og_place_step(fuser, (og_step){kind, .node = fuser->timeline.blocks[region->id].run,
                                   .condition = condition});
}

/* Whether each trip replaces one row of a result, unread, and there is a trip for each row. */
static bool is_written_whole(const og_fuser *fuser, const og_region *loop, const og_node *result)
{
    og_exprs *pool = fuser->exprs;
    const og_node *next = result->operands[OG_ITS_NEXT],
                  *carried = result->operands[OG_ITS_CARRIED];
    if (!loop->count || next->op != OG_UPDATE || next->operands[0] != carried ||
        fuser->uses[carried->id] != 2 || fuser->uses[next->id] != 1)
        return false;
    const og_expr *from_end = og_expr_offset(pool, og_expr_sub(pool, loop->count, loop->trip), -1);
    int whole_axes = 0, walked_axes = 0;
    for (int axis = 0; axis < next->shape.rank; axis++) {
        const og_expr *start = next->attributes.starts[axis], *extent = next->shape.extents[axis];
        const og_expr *part = next->operands[1]->shape.extents[axis];
        if (extent == loop->count && og_expr_is(part, 1) &&
            (start == loop->trip || start == from_end))
            walked_axes++;
        else
            whole_axes += part == extent;
    }
    return walked_axes == 1 && whole_axes == next->shape.rank - 1;
}

static void copy_first(og_fuser *fuser, const og_region *loop, const og_node *result)
{
    og_buffer *home = home_of(fuser, result);
    if (is_written_whole(fuser, loop, result))
        declare(fuser, home);
    else
        copy_value(fuser, result->operands[OG_ITS_FIRST], home);
}

/* The kernel reads its state from where that is, and so needs copies only if it does not run. */
static void place_as_kernel(og_fuser *fuser, const og_region *loop, og_node_list results,
                            og_recurrence *recurrence)
{
    og_each (result, results)
        if (og_is_history(*result))
            copy_first(fuser, loop, *result);
    mark(fuser, OG_STEP_IF, loop, loop->enters);
    place_block(fuser, loop, false);
    og_place_recurrence(fuser, recurrence);
    if (!og_expr_is(loop->enters, 1)) {
        mark(fuser, OG_STEP_ELSE, loop, NULL);
        og_each (result, results)
            if (!og_is_history(*result) && fuser->uses[(*result)->id])
                copy_first(fuser, loop, *result);
    }
    mark(fuser, OG_STEP_END, loop, NULL);
}

static const og_expr *trips_made(const og_fuser *fuser, const og_region *loop)
{
    int id = fuser->timeline.bound_at[loop->trip->number];
    return id < 0 ? NULL : fuser->facts[id].symbol;
}

static void place_loop(og_fuser *fuser, const og_region *loop, og_node_list results)
{
    const og_expr *trips = trips_made(fuser, loop);
    if (trips)
        bind(fuser, trips, og_int(fuser->exprs, 0));
    og_each (result, results)
        if (fuser->facts[(*result)->id].symbol)
            og_place_binding(fuser, (og_binding){fuser->facts[(*result)->id].symbol,
                                                 (*result)->operands[OG_ITS_FIRST]});
    /* The homes that grow begin last, so that nothing which the loop keeps lies after them. */
    for (int resized = 0; resized < 2; resized++)
        og_each (result, results)
            if (home_of(fuser, *result) &&
                (home_of(fuser, *result)->resizing == OG_RESIZED) == resized)
                copy_first(fuser, loop, *result);

    mark(fuser, OG_STEP_IF, loop, loop->enters);
    place_block(fuser, loop, false);
    mark(fuser, OG_STEP_REPEAT, loop, NULL);
    place_block(fuser, loop, true);
    yield(fuser, results, OG_ITS_NEXT);
    if (trips)
        bind(fuser, trips, og_expr_offset(fuser->exprs, trips, 1));
    mark(fuser, OG_STEP_WHILE, loop, loop->repeats);
    mark(fuser, OG_STEP_END, loop, NULL);
}

static void place_branch(og_fuser *fuser, const og_region *then, og_node_list results)
{
    mark(fuser, OG_STEP_IF, then, then->enters);
    place_block(fuser, then, false);
    yield(fuser, results, OG_ITS_THEN);
    mark(fuser, OG_STEP_ELSE, then, NULL);
    place_block(fuser, then->otherwise, false);
    yield(fuser, results, OG_ITS_ELSE);
    mark(fuser, OG_STEP_END, then, NULL);
}

void og_place_region(og_fuser *fuser, const og_region *region)
{
    og_node_list results = fuser->timeline.blocks[region->id].results;
    og_each (result, results)
        prepare_home(fuser, *result);
    og_recurrence *recurrence =
        fuser->optimise && region->count ? og_find_recurrence(fuser, region) : NULL;
    if (recurrence)
        place_as_kernel(fuser, region, results, recurrence);
    else
        (region->trip ? place_loop : place_branch)(fuser, region, results);
}
