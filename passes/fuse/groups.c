/* Gathers roots into groups. Whether a root can join one is found out by trying: it is lowered in
 * the group's loops, and must want each member only where the group computes it. */
#include "passes/fuse/fuser.h"

#include <string.h>

enum {
    LARGEST_GROUP = 800, /* in vector instructions: see LARGEST_EXPRESSION */
    /* Hardware prefetchers follow only so many streams, so sharing an input is no reason to go past
     * this many. */
    MOST_SHARED_STREAMS = 16,
    MOST_CANDIDATES = 8,
    /* A stage may have to compute again what all the earlier ones did. */
    MOST_STAGES = 4,
    MOST_PARTS = 32, /* of a concatenation that is written piecewise, in one kernel */
};

/* A root, lowered in the loops of the first of some groups, as if they were one. */
typedef struct {
    og_group *groups[MOST_CANDIDATES];
    int count;
    og_axis_set reduced;
    og_lowering lowering;
    og_member member;
} attempt;

og_group *og_current_group(og_group *group)
{
    while (group && group->now)
        group = group->now;
    return group;
}

static og_group *group_of(const og_fuser *fuser, const og_node *node)
{
    return og_current_group(fuser->facts[node->id].group);
}

og_group og_shape_group(og_fuser *fuser, og_shape domain, og_axis_set reduced,
                        const og_expr **index)
{
    og_group group = {0};
    for (int axis = 0; axis < domain.rank; axis++) {
        index[axis] = og_expr_loop(fuser->exprs, group.rank, domain.extents[axis]);
        if (og_expr_is(domain.extents[axis], 1))
            continue;
        group.reduced |= (reduced >> axis & 1) << group.rank;
        group.extents[group.rank++] = domain.extents[axis];
    }
    return group;
}

og_group *og_append_group(og_fuser *fuser, og_group group)
{
    group.order = ++fuser->next_order;
    og_group *added = og_copy(fuser->arena, &group, 1, sizeof group);
    OG_PUSH(fuser->arena, fuser->groups, added);
    return added;
}

static void note_read(og_fuser *fuser, og_group *reader, og_read read)
{
    og_node_facts *facts = &fuser->facts[read.node->id];
    facts->stored = true;
    if (facts->group)
        og_current_group(facts->group)->pinned = true;
    if (!facts->readers.count || facts->readers.items[facts->readers.count - 1] != reader)
        OG_PUSH(fuser->arena, facts->readers, reader);
    OG_PUSH(fuser->arena, reader->reads, read);
}

void og_adopt(og_fuser *fuser, og_group *group, const og_lowering *lowering)
{
    og_each (read, lowering->reads)
        note_read(fuser, group, *read);
    og_each (node, lowering->nodes)
        OG_PUSH(fuser->arena, group->nodes, *node);
}

static og_shape domain_of_group(const og_group *group)
{
    return (og_shape){group->rank, group->extents};
}

static bool is_open(const og_fuser *fuser, const og_group *group)
{
    return !group->closed && group->order > fuser->barrier;
}

static bool takes_reductions(const og_group *group)
{
    return group->kind == OG_KERNEL_MAP || group->kind == OG_KERNEL_REDUCE;
}

static bool same_loops(const og_group *a, const og_group *b, og_axis_set reduced)
{
    return takes_reductions(a) && takes_reductions(b) &&
           og_same_shape(domain_of_group(a), domain_of_group(b)) &&
           (!reduced || !b->reduced || reduced == b->reduced);
}

/* Lays `shape` over the group's loops other than `skipped`, if it has as many elements. */
static bool lay_over(og_fuser *fuser, const og_group *group, og_axis_set skipped, og_shape shape,
                     const og_expr **index)
{
    const og_expr *extents[OG_MAX_DOMAIN], *loops[OG_MAX_DOMAIN];
    og_shape kept = {0, extents};
    for (int axis = 0; axis < group->rank; axis++) {
        if (skipped >> axis & 1)
            continue;
        loops[kept.rank] = og_expr_loop(fuser->exprs, axis, group->extents[axis]);
        extents[kept.rank++] = group->extents[axis];
    }
    if (kept.rank > OG_MAX_RANK ||
        og_element_count(fuser->exprs, kept) != og_element_count(fuser->exprs, shape))
        return false;
    og_reshape_index(fuser->exprs, kept, loops, shape, index);
    return true;
}

/* Whether a root is the new value of an in-place name, and is made from the old. */
static bool updates_in_place(const og_fuser *fuser, const og_node *root, og_read_list reads)
{
    og_each (read, reads) {
        const og_node *source = read->node;
        int partner = source->op == OG_INPUT
                          ? fuser->graph->inputs.items[source->attributes.input].partner
                          : -1;
        if (partner >= 0 && fuser->graph->outputs.items[partner].node == root)
            return true;
    }
    return false;
}

/* Whether joining is correct. Returns NULL, or the reason why not. */
static const char *try_joining(og_fuser *fuser, attempt *a, const og_node *root,
                               const og_group *alone, const og_expr *const *own_index)
{
    const og_group *host = a->groups[0];
    const og_expr *laid[OG_MAX_RANK];
    const og_expr *const *index = laid;
    og_shape shape = fuser->facts[root->id].is_inset ? root->operands[0]->shape : root->shape;
    bool per_row = false;
    if (root->op == OG_REDUCE && !fuser->facts[root->id].unrolled) {
        if (!same_loops(host, alone, a->reduced))
            return "the reduction runs over other loops";
        a->reduced |= alone->reduced;
        index = own_index;
    } else if (host->kind == OG_KERNEL_CONTRACT || host->kind == OG_KERNEL_ATTENTION ||
               !lay_over(fuser, host, 0, shape, laid)) {
        per_row = true;
        if (!a->reduced || host->kind == OG_KERNEL_SCAN ||
            !lay_over(fuser, host, a->reduced, shape, laid))
            return "their shapes need different loops";
    }
    a->lowering = (og_lowering){.fuser = fuser, .inside = a->groups, .inside_count = a->count};
    a->member = og_lower_root(&a->lowering, root, index);
    a->member.per_row |= per_row;
    if (a->lowering.misread)
        return "it is read at another index than it is computed at";
    if (host->kind == OG_KERNEL_CONTRACT && updates_in_place(fuser, root, a->lowering.reads))
        return "a product cannot write in place, so that would take a copy";
    if (root->op == OG_REDUCE && a->member.value->stage > MOST_STAGES)
        return "one kernel would make too many passes";
    og_each (read, a->lowering.reads) {
        const og_group *source = group_of(fuser, read->node);
        if (host->pinned && source && source->order > host->order)
            return "another kernel must run between them";
    }
    return NULL;
}

static void absorb(og_fuser *fuser, og_group *host, og_group *other)
{
    og_each (member, other->members)
        OG_PUSH(fuser->arena, host->members, *member);
    og_each (read, other->reads)
        OG_PUSH(fuser->arena, host->reads, *read);
    og_each (node, other->nodes)
        OG_PUSH(fuser->arena, host->nodes, *node);
    host->size += other->size;
    other->now = host;
    other->dropped = true;
}

static void add_member(og_fuser *fuser, og_group *group, og_member member,
                       const og_lowering *lowering)
{
    og_node_facts *facts = &fuser->facts[member.node->id];
    facts->group = group;
    facts->member = member;
    group->size += facts->size;
    OG_PUSH(fuser->arena, group->members, member);
    og_adopt(fuser, group, lowering);
}

static void record_refusal(og_fuser *fuser, const og_node *root, og_read_list reads,
                           const char *reason)
{
    og_each (read, reads)
        if (fuser->facts[read->node->id].group)
            OG_PUSH(fuser->arena, fuser->program->refusals, (og_refusal){read->node, root, reason});
}

static void commit(og_fuser *fuser, attempt *a)
{
    og_group *host = a->groups[0];
    bool put_off = a->count > 1;
    for (int i = 1; i < a->count; i++)
        absorb(fuser, host, a->groups[i]);
    og_each (read, a->lowering.reads) {
        const og_group *source = group_of(fuser, read->node);
        put_off |= source && source->order > host->order;
    }
    if (put_off)
        host->order = ++fuser->next_order;
    host->reduced = a->reduced;
    if (host->kind == OG_KERNEL_MAP && host->reduced)
        host->kind = OG_KERNEL_REDUCE;
    record_refusal(fuser, a->member.node, a->lowering.reads,
                   "its user has joined a kernel that this one cannot merge with");
    add_member(fuser, host, a->member, &a->lowering);
}

typedef struct {
    og_group *items[MOST_CANDIDATES];
    int count;
} candidates;

/* Keeps the latest first. */
static void offer(const og_fuser *fuser, candidates *list, og_group *group)
{
    if (!group || !is_open(fuser, group) || list->count == MOST_CANDIDATES)
        return;
    for (int i = 0; i < list->count; i++)
        if (list->items[i] == group)
            return;
    int place = list->count++;
    for (; place > 0 && list->items[place - 1]->order < group->order; place--)
        list->items[place] = list->items[place - 1];
    list->items[place] = group;
}

/* Joins `host`, taking along those of `others` that nothing else has read from yet. */
static const char *join(og_fuser *fuser, og_group *host, const candidates *others,
                        const og_node *root, const og_group *alone, const og_expr *const *index)
{
    int size = host->size + fuser->facts[root->id].size;
    if (size > LARGEST_GROUP)
        return "one kernel would be too large";
    attempt a = {.groups = {host}, .count = 1, .reduced = host->reduced};
    for (int i = 0; others && i < others->count && !host->pinned; i++) {
        og_group *other = others->items[i];
        if (other == host || other->pinned || !same_loops(host, other, a.reduced) ||
            size + other->size > LARGEST_GROUP)
            continue;
        a.groups[a.count++] = other;
        a.reduced |= other->reduced;
        size += other->size;
    }
    const char *refusal = try_joining(fuser, &a, root, alone, index);
    if (!refusal)
        commit(fuser, &a);
    return refusal && a.count > 1 ? join(fuser, host, NULL, root, alone, index) : refusal;
}

/* Joins a group that makes something that the root reads, or else one that reads the same. */
static const char *join_neighbour(og_fuser *fuser, const og_node *root, const og_group *alone,
                                  const og_expr *const *index, og_read_list reads)
{
    if (!fuser->optimise)
        return "fusion is off";
    if (alone->closed || (root->op != OG_REDUCE && og_ops[root->op].op_class == OG_REDUCTION))
        return "this op has a schedule of its own, and takes its operands from memory";
    candidates producers = {0}, siblings = {0};
    const og_expr *count = og_element_count(fuser->exprs, domain_of_group(alone));
    og_each (read, reads) {
        const og_node_facts *facts = &fuser->facts[read->node->id];
        offer(fuser, &producers, group_of(fuser, read->node));
        if (facts->readers.count && og_element_count(fuser->exprs, read->node->shape) == count)
            offer(fuser, &siblings,
                  og_current_group(facts->readers.items[facts->readers.count - 1]));
    }
    const char *reason = NULL;
    for (int i = 0; i < producers.count; i++) {
        const char *refusal = join(fuser, producers.items[i], &producers, root, alone, index);
        if (!refusal)
            return NULL;
        reason = reason ? reason : refusal;
    }
    for (int i = 0; i < siblings.count; i++) {
        og_group *sibling = siblings.items[i];
        if (same_loops(sibling, alone, sibling->reduced) &&
            sibling->reads.count + reads.count <= MOST_SHARED_STREAMS &&
            !join(fuser, sibling, NULL, root, alone, index))
            return NULL;
    }
    return reason ? reason : "the kernel that makes it is complete before this one can start";
}

og_group *og_place_copy(og_fuser *fuser, const og_node *node, og_buffer *to)
{
    const og_expr *index[OG_MAX_RANK];
    og_group *group = og_append_group(fuser, og_shape_group(fuser, node->shape, 0, index));
    og_lowering lowering = {.fuser = fuser};
    og_member copy = {.buffer = to,
                      .position = og_flatten(fuser->exprs, node->shape, index),
                      .value = og_lower(&lowering, node, index)};
    group->closed = true;
    OG_PUSH(fuser->arena, group->members, copy);
    og_adopt(fuser, group, &lowering);
    if (!group->nodes.count)
        OG_PUSH(fuser->arena, group->nodes, node);
    return group;
}

static void place_call(og_fuser *fuser, const og_node *root)
{
    const og_node *operand = root->operands[0];
    og_buffer *from = fuser->facts[operand->id].buffer;
    if (!from || (operand->op == OG_INPUT && operand->shape.rank == 0)) {
        from = og_new_buffer(fuser, OG_BUFFER_TEMPORARY, operand);
        og_place_copy(fuser, operand, from);
    }
    og_group *group = og_append_group(
        fuser, (og_group){.step = {.kind = OG_STEP_CALL, .node = root}, .closed = true});
    OG_PUSH(fuser->arena, group->step.buffers, from);
    OG_PUSH(fuser->arena, group->step.buffers, fuser->facts[root->id].buffer);
    OG_PUSH(fuser->arena, group->nodes, root);
    note_read(fuser, group, (og_read){operand, NULL});
    fuser->facts[root->id].group = group;
}

static void place_parts(og_fuser *fuser, const og_node *root, const og_expr *const *starts,
                        int first, int end)
{
    int axis = root->attributes.axis;
    const og_expr **extents =
        og_copy(fuser->arena, (const void *)root->shape.extents, root->shape.rank, sizeof(void *));
    extents[axis] = og_expr_sub(fuser->exprs, starts[end], starts[first]);
    if (og_expr_is(extents[axis], 0))
        return;
    const og_expr *index[OG_MAX_RANK] = {0};
    og_group *group = og_append_group(
        fuser, og_shape_group(fuser, (og_shape){root->shape.rank, extents}, 0, index));
    group->closed = true;
    index[axis] = og_expr_add(fuser->exprs, index[axis], starts[first]);
    og_lowering lowering = {.fuser = fuser};
    OG_PUSH(fuser->arena, lowering.nodes, root);
    og_member member = {root, fuser->facts[root->id].buffer,
                        og_position_in(fuser, root, root->shape, index),
                        og_lower_parts(&lowering, root, starts, first, end - first, index), false};
    add_member(fuser, group, member, &lowering);
}

static void place_piecewise(og_fuser *fuser, const og_node *root)
{
    const og_expr **starts = og_part_starts(fuser, root);
    fuser->facts[root->id].piecewise = true;
    for (int first = 0, end = 0, size = 0; end < root->operand_count;) {
        const og_node_facts *part = &fuser->facts[root->operands[end++]->id];
        size += part->is_root ? 1 : part->size;
        if (end < root->operand_count && end - first < MOST_PARTS && size < LARGEST_GROUP / 2)
            continue;
        place_parts(fuser, root, starts, first, end);
        first = end;
        size = 0;
    }
}

/* Computes an element of every part at once, so that what they have in common is done once. */
static void place_stack(og_fuser *fuser, const og_node *stack)
{
    const og_expr *index[OG_MAX_RANK] = {0}, *target[OG_MAX_RANK] = {0};
    const og_expr **starts = og_part_starts(fuser, stack);
    int axis = stack->attributes.axis;
    og_group *group =
        og_append_group(fuser, og_shape_group(fuser, stack->operands[0]->shape, 0, index));
    og_node_facts *facts = &fuser->facts[stack->id];
    group->closed = facts->piecewise = true;
    og_lowering lowering = {.fuser = fuser};
    OG_PUSH(fuser->arena, lowering.nodes, stack);
    memcpy((void *)target, (const void *)index, sizeof index);
    for (int i = 0; i < stack->operand_count; i++) {
        target[axis] = og_expr_add(fuser->exprs, index[axis], starts[i]);
        facts->member =
            (og_member){stack, facts->buffer, og_position_in(fuser, stack, stack->shape, target),
                        og_lower(&lowering, stack->operands[i], index), false};
        OG_PUSH(fuser->arena, group->members, facts->member);
    }
    facts->group = group;
    og_adopt(fuser, group, &lowering);
}

/* Fills both ends of one axis. */
static void place_border(og_fuser *fuser, const og_node *pad, int axis)
{
    og_exprs *pool = fuser->exprs;
    const og_expr *inside = pad->operands[0]->shape.extents[axis], *index[OG_MAX_RANK] = {0};
    og_shape border = og_copy_shape(fuser->arena, pad->shape);
    ((const og_expr **)border.extents)[axis] = og_expr_sub(pool, pad->shape.extents[axis], inside);
    og_group *group = og_append_group(fuser, og_shape_group(fuser, border, 0, index));
    group->closed = group->is_border = true;
    group->padded_axis = axis;
    const og_expr *is_after = og_expr_at_most(pool, pad->attributes.starts[axis], index[axis]);
    index[axis] = og_expr_add(pool, index[axis], og_expr_mul(pool, is_after, inside));
    og_lowering lowering = {.fuser = fuser};
    OG_PUSH(fuser->arena, lowering.nodes, pad);
    og_member member = {pad, fuser->facts[pad->id].buffer,
                        og_position_in(fuser, pad, pad->shape, index),
                        og_lower(&lowering, pad->operands[1], index), false};
    add_member(fuser, group, member, &lowering);
}

/* Has one layer write straight into the padded input of the next, if it can. */
static bool place_inset(og_fuser *fuser, const og_node *pad)
{
    og_node_facts *facts = &fuser->facts[pad->id];
    og_shape inside = pad->operands[0]->shape;
    if (!fuser->optimise || inside.rank == 0 || og_same_shape(inside, pad->shape) ||
        inside.extents[inside.rank - 1] != pad->shape.extents[inside.rank - 1])
        return false;
    facts->is_inset = true;
    const og_expr *index[OG_MAX_RANK];
    og_group alone = og_shape_group(fuser, inside, 0, index), *host = NULL;
    og_lowering lowering = {.fuser = fuser};
    og_lower_root(&lowering, pad, index);
    og_each (read, lowering.reads) {
        og_group *source = group_of(fuser, read->node);
        if (source && source->kind == OG_KERNEL_CONTRACT && (!host || source->order > host->order))
            host = source;
    }
    facts->is_inset = host && is_open(fuser, host) && !join(fuser, host, NULL, pad, &alone, index);
    if (!facts->is_inset)
        return false;
    host->pinned = facts->piecewise = facts->stored = true;
    for (int axis = 0; axis < inside.rank; axis++)
        if (inside.extents[axis] != pad->shape.extents[axis])
            place_border(fuser, pad, axis);
    return true;
}

static og_kernel_kind kind_of(const og_node *root)
{
    return root->op == OG_REDUCE     ? OG_KERNEL_REDUCE
           : root->op == OG_CUMSUM   ? OG_KERNEL_SCAN
           : root->op == OG_SCATTER  ? OG_KERNEL_SCATTER
           : root->op == OG_COMPRESS ? OG_KERNEL_COMPRESS
                                     : OG_KERNEL_CONTRACT;
}

void og_place_root(og_fuser *fuser, const og_node *root)
{
    og_node_facts *facts = &fuser->facts[root->id];
    if (og_orders_rows(root->op) || root->op == OG_COLLECTIVE) {
        place_call(fuser, root);
        return;
    }
    if (og_has_empty_axis(root->shape))
        return;
    if (root->attributes.shares_work) {
        place_stack(fuser, root);
        return;
    }
    if (root->op == OG_CONCAT && facts->size > LARGEST_GROUP) {
        place_piecewise(fuser, root);
        return;
    }
    if (root->op == OG_PAD && place_inset(fuser, root))
        return;
    if (facts->overwrites) {
        /* Whatever reads the old contents stays ahead of this, which spares the copy. */
        og_each (reader, fuser->facts[root->operands[0]->id].readers)
            og_current_group(*reader)->pinned = true;
        facts->copy = og_place_copy(fuser, root->operands[0], facts->buffer);
        facts->stored = true;
    }

    const og_expr *extents[OG_MAX_DOMAIN], *index[OG_MAX_DOMAIN];
    og_axis_set reduced;
    og_shape domain = og_domain_of(fuser, root, extents, &reduced);
    og_group alone = og_shape_group(fuser, domain, reduced, index);
    alone.kind = facts->attention ? OG_KERNEL_ATTENTION
                 : alone.reduced  ? kind_of(root)
                                  : OG_KERNEL_MAP;
    alone.closed = facts->overwrites || facts->stands_alone || root->op == OG_COMPRESS;
    facts->piecewise |= root->op == OG_COMPRESS;
    og_lowering lowering = {.fuser = fuser};
    og_member member = og_lower_root(&lowering, root, index);

    const char *refusal = join_neighbour(fuser, root, &alone, index, lowering.reads);
    if (refusal) {
        record_refusal(fuser, root, lowering.reads, refusal);
        add_member(fuser, og_append_group(fuser, alone), member, &lowering);
    }
}

og_group *og_place_step(og_fuser *fuser, og_step step)
{
    og_group *group = og_append_group(fuser, (og_group){.step = step, .closed = true});
    fuser->barrier = group->order;
    return group;
}

void og_place_binding(og_fuser *fuser, og_binding binding)
{
    og_lowering lowering = {.fuser = fuser};
    const og_expr *const no_index[1] = {0};
    og_step step = {.kind = OG_STEP_BIND,
                    .symbol = binding.symbol,
                    .value = og_lower(&lowering, binding.node, no_index)};
    og_adopt(fuser, og_place_step(fuser, step), &lowering);
}
