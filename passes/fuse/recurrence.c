/* Makes one kernel of a counted loop over elementwise work, with its state in registers.
 *
 * The kernel's outer loops go over the elements of the state, and its inner loop over the trips.
 * That is right if no element reads another's state, which is found out by trying. A small state
 * gets a second try, with no outer loops and a register for each element. */
#include "passes/fuse/fuser.h"

enum {
    LARGEST_BODY = 800, /* in vector instructions */
    MOST_REGISTERS = 64,
};

typedef const og_expr *const *point;
typedef OG_LIST(point) point_list;

/* One element of a carried value, for each outer iteration. */
typedef struct {
    const og_node *result;
    point index;
    const og_value *carried;
} state_register;

struct og_recurrence {
    og_fuser *fuser;
    const og_region *loop;
    og_node_list results;
    /* These belong to one try. */
    og_shape domain;
    const og_expr *loops[OG_MAX_DOMAIN];
    OG_LIST(state_register) registers;
    og_group group;
    og_lowering lowering;
    bool failed;
};

bool og_is_history(const og_node *result)
{
    const og_node *link = result->operands[OG_ITS_NEXT];
    while (link->op == OG_UPDATE)
        link = link->operands[0];
    return link == result->operands[OG_ITS_CARRIED];
}

bool og_is_in_recurrence(const og_recurrence *r, const og_node *node)
{
    return node->region == r->loop && r->fuser->facts[node->id].varies;
}

static bool can_be_inside(const og_recurrence *r, const og_node *node)
{
    const og_fuser *fuser = r->fuser;
    const og_moment *moment = &fuser->timeline.after[node->id];
    og_each (check, moment->checks)
        if (og_check_varies(fuser, *check))
            return false;
    if (!og_is_in_recurrence(r, node) || node->op == OG_TRIP)
        return true;
    for (int axis = 0; axis < node->shape.rank; axis++)
        if (og_size_varies(fuser, r->loop, node->shape.extents[axis]))
            return false;
    const og_node_facts *facts = &fuser->facts[node->id];
    return !moment->symbols.count && !facts->symbol &&
           (og_ops[node->op].op_class <= OG_MOVEMENT || facts->unrolled);
}

static int size_of_body(const og_recurrence *r)
{
    int size = 0;
    og_each (item, r->fuser->timeline.blocks[r->loop->id].nodes) {
        const og_node *node = *item;
        if (!can_be_inside(r, node))
            return LARGEST_BODY + 1;
        if (og_is_in_recurrence(r, node))
            size += og_is_elementwise(node->op) ? og_op_cost(node->op, node->dtype) : 1;
    }
    return size;
}

static point new_point(og_recurrence *r, const og_expr *const *index)
{
    return (point)og_copy(r->fuser->arena, (const void *)index, OG_MAX_RANK, sizeof(og_expr *));
}

/* The elements of a shape that one outer iteration sees to. */
static point_list points_of(og_recurrence *r, og_shape shape)
{
    og_exprs *pool = r->fuser->exprs;
    const og_expr *index[OG_MAX_RANK] = {0};
    int64_t count = og_static_count(shape);
    point_list points = {0};
    if (r->domain.rank && og_element_count(pool, shape) == og_element_count(pool, r->domain)) {
        og_reshape_index(pool, r->domain, r->loops, shape, index);
        OG_PUSH(r->fuser->arena, points, new_point(r, index));
        return points;
    }
    /* Every outer iteration keeps a lone element for itself. */
    r->failed |= count < 1 || count > (r->domain.rank ? 1 : MOST_REGISTERS);
    for (int64_t position = 0; !r->failed && position < count; position++) {
        og_unflatten(pool, shape, og_int(pool, position), index);
        OG_PUSH(r->fuser->arena, points, new_point(r, index));
    }
    return points;
}

static void add_registers(og_recurrence *r, const og_node *result)
{
    og_fuser *fuser = r->fuser;
    point_list points = points_of(r, result->shape);
    og_each (index, points) {
        og_value carried = {.kind = OG_VALUE_CARRIED,
                            .dtype = result->dtype,
                            .slot = r->registers.count,
                            .index = og_flatten(fuser->exprs, result->shape, *index)};
        carried.operands[0] = og_lower(&r->lowering, result->operands[OG_ITS_FIRST], *index);
        state_register made = {result, *index, og_intern_value(fuser->values, carried)};
        OG_PUSH(fuser->arena, r->registers, made);
        /* With no outer iteration, nothing would store it. */
        r->failed |= !carried.index->loops && fuser->uses[result->id] &&
                     og_element_count(fuser->exprs, r->domain)->min < 1;
    }
    r->failed |= r->registers.count > MOST_REGISTERS;
}

static point target_of(og_recurrence *r, const og_node *update, point index)
{
    const og_expr *target[OG_MAX_RANK] = {0};
    for (int axis = 0; axis < update->shape.rank; axis++)
        target[axis] = og_expr_add(r->fuser->exprs, update->attributes.starts[axis], index[axis]);
    return new_point(r, target);
}

/* Whether an element of a history is one that no other outer iteration writes. */
static bool is_own(og_recurrence *r, const og_node *result, point index)
{
    for (const og_node *link = result->operands[OG_ITS_NEXT];
         r->domain.rank && link->op == OG_UPDATE; link = link->operands[0]) {
        point_list points = points_of(r, link->operands[1]->shape);
        if (r->failed)
            return false;
        point target = target_of(r, link, points.items[0]);
        bool has_lanes = false;
        for (int axis = 0; axis < link->shape.rank; axis++) {
            has_lanes |= target[axis]->loops != 0;
            if (target[axis]->loops &&
                (index[axis] != target[axis] || og_size_varies(r->fuser, r->loop, target[axis])))
                return false;
        }
        if (!has_lanes)
            return false;
    }
    return true;
}

const og_value *og_lower_carried(og_lowering *l, const og_node *carried, point index)
{
    og_recurrence *r = l->recurrence;
    og_fuser *fuser = l->fuser;
    const og_expr *position = og_flatten(fuser->exprs, carried->shape, index);
    og_each (held, r->registers)
        if (held->result->operands[OG_ITS_CARRIED] == carried && held->carried->index == position)
            return held->carried;
    og_each (result, r->results)
        if ((*result)->operands[OG_ITS_CARRIED] == carried)
            r->failed |= !og_is_history(*result) || !is_own(r, *result, index);
    return og_value_load(fuser->values, carried->dtype, fuser->facts[carried->id].buffer->id,
                         position);
}

/* The updates from the first to `link`. */
static void add_updates(og_recurrence *r, const og_node *result, const og_node *link)
{
    og_fuser *fuser = r->fuser;
    if (link->op != OG_UPDATE)
        return;
    add_updates(r, result, link->operands[0]);
    point_list points = points_of(r, link->operands[1]->shape);
    og_each (index, points) {
        point target = target_of(r, link, *index);
        r->failed |= !is_own(r, result, target);
        OG_PUSH(fuser->arena, r->group.members,
                (og_member){.buffer = fuser->facts[result->id].buffer,
                            .position = og_flatten(fuser->exprs, link->shape, target),
                            .value = og_lower(&r->lowering, link->operands[1], *index)});
    }
    OG_PUSH(fuser->arena, r->lowering.nodes, link);
}

static void add_final(og_recurrence *r, const state_register *held)
{
    og_fuser *fuser = r->fuser;
    const og_node *result = held->result;
    og_value model = {.kind = OG_VALUE_FINAL,
                      .dtype = result->dtype,
                      .slot = held->carried->slot,
                      .index = held->carried->index};
    model.operands[0] = og_lower(&r->lowering, result->operands[OG_ITS_NEXT], held->index);
    const og_value *final = og_intern_value(fuser->values, model);
    OG_PUSH(fuser->arena, r->group.finals, final);
    OG_PUSH(fuser->arena, r->group.members,
            (og_member){result, fuser->facts[result->id].buffer, final->index, final, true});
}

static bool try_domain(og_recurrence *r, og_shape domain)
{
    og_fuser *fuser = r->fuser;
    *r = (og_recurrence){fuser, r->loop, r->results, domain,
                         .lowering = {.fuser = fuser, .recurrence = r}};
    r->group = og_shape_group(fuser, domain, 0, r->loops);
    r->domain = r->group.rank ? domain : (og_shape){0};
    og_each (result, r->results)
        if (!og_is_history(*result))
            add_registers(r, *result);
    og_each (result, r->results)
        if (!r->failed && og_is_history(*result))
            add_updates(r, *result, (*result)->operands[OG_ITS_NEXT]);
    og_each (held, r->registers)
        if (!r->failed)
            add_final(r, held);
    return !r->failed;
}

/* That of the largest piece of state, or else of a history's row. */
static og_shape choose_domain(const og_recurrence *r)
{
    og_shape domain = {0};
    og_each (result, r->results) {
        const og_node *next = (*result)->operands[OG_ITS_NEXT];
        bool has_rows = og_is_history(*result) && next->op == OG_UPDATE;
        og_shape shape = has_rows ? next->operands[1]->shape : next->shape;
        if (og_static_count(domain) == 1 || (!has_rows && og_static_count(shape) != 1))
            domain = shape;
    }
    return domain;
}

og_recurrence *og_find_recurrence(og_fuser *fuser, const og_region *loop)
{
    og_recurrence *r = OG_NEW(fuser->arena, og_recurrence);
    *r = (og_recurrence){fuser, loop, .results = fuser->timeline.blocks[loop->id].results};
    int size = size_of_body(r);
    if (size > LARGEST_BODY || !r->results.count || loop->count->max < 2)
        return NULL;
    og_shape domain = choose_domain(r);
    int64_t count = og_static_count(domain);
    return try_domain(r, domain) || (count > 1 && count <= LARGEST_BODY &&
                                     count * size <= LARGEST_BODY && try_domain(r, (og_shape){0}))
               ? r
               : NULL;
}

static const og_expr *trip_as_loop(void *state, const og_expr *leaf)
{
    const og_recurrence *r = state;
    return leaf == r->loop->trip ? og_expr_loop(r->fuser->exprs, r->group.rank - 1, r->loop->count)
                                 : leaf;
}

void og_place_recurrence(og_fuser *fuser, og_recurrence *r)
{
    og_group *group = &r->group;
    group->kind = OG_KERNEL_RECURRENCE;
    group->closed = true;
    group->reduced = 1U << group->rank;
    group->extents[group->rank++] = r->loop->count;
    og_rewriter rewriter = {.values = fuser->values, .leaf = trip_as_loop, .state = r};
    og_each (final, group->finals)
        *final = og_rewrite_value(&rewriter, *final);
    og_each (member, group->members) {
        member->position = og_rewrite_index(&rewriter, member->position);
        member->value = og_rewrite_value(&rewriter, member->value);
    }
    og_adopt(fuser, og_append_group(fuser, *group), &r->lowering);
}
