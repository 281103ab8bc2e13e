/* Notes what each group reads, writes and costs. */
#include "passes/fuse/tiles/tiles.h"

typedef struct {
    og_fuser *fuser;
    og_link *link;
    og_map seen;
    og_loop_set inner;
    double terms;      /* the points of the inner loops */
    int given_factors; /* loads inside the inner loops that are not of weights */
} surveyor;

/* A position may have been made from several indices, of which all are then listed. */
static void add_accesses(og_fuser *fuser, og_tile_access_list *list, og_buffer *buffer,
                         const og_expr *position)
{
    const void *key[] = {buffer, position};
    const og_place_list *places = og_map_find(&fuser->places, (const void *)key, sizeof key);
    if (!places || position->has_opaque) {
        OG_PUSH(fuser->arena, *list, (og_tile_access){buffer, .position = position});
        return;
    }
    int first = list->count;
    bool differ = false;
    og_each (place, *places) {
        const og_expr **index = OG_ARRAY(fuser->arena, const og_expr *, OG_MAX_RANK);
        og_reshape_index(fuser->exprs, place->shape, place->index, buffer->shape, index);
        OG_PUSH(fuser->arena, *list, (og_tile_access){buffer, position, .index = index});
        for (int axis = 0; axis < buffer->shape.rank; axis++)
            differ |= index[axis] != list->items[first].index[axis];
    }
    for (int i = first; i < list->count; i++)
        list->items[i].has_aliases = differ;
}

static bool is_new(surveyor *s, const void *thing)
{
    void **seen = og_map_slot_at(&s->seen, thing);
    bool was_seen = *seen;
    *seen = s;
    return !was_seen;
}

static void note_load(surveyor *s, const og_value *load)
{
    og_buffer *buffer = s->fuser->buffers.items[load->slot];
    og_link *link = s->link;
    bool is_factor = link->group->kind == OG_KERNEL_CONTRACT && (load->loops & s->inner);
    if (buffer->kind != OG_BUFFER_WEIGHT) {
        s->given_factors += is_factor;
        add_accesses(s->fuser, &link->reads, buffer, load->index);
        return;
    }
    link->packed |= is_factor ? load->loops : 0;
    if (is_new(s, buffer))
        link->weight_bytes += og_tensor_count(buffer->tensor) * og_dtype_bytes(buffer->dtype);
}

static void note_value(void *state, const og_value *value)
{
    surveyor *s = state;
    og_link *link = s->link;
    if (!is_new(s, value))
        return;
    og_visit_parts(value, note_value, s);
    if (value->kind == OG_VALUE_LOAD)
        note_load(s, value);
    /* Faults and draws go through the host. */
    if (value->kind == OG_VALUE_CHECKED || value->op == OG_RANDOM)
        link->may_end = false;
    int cost = value->kind == OG_VALUE_APPLY ? og_op_cost(value->op, value->dtype)
                                             : value->kind == OG_VALUE_LOAD;
    if (value->kind == OG_VALUE_REDUCED)
        link->work += s->terms;
    else if (!(value->loops & s->inner))
        link->work += value->loops ? cost : 0;
    else if (link->group->kind != OG_KERNEL_CONTRACT)
        link->work += cost * s->terms;
}

static og_link link_of(og_fuser *fuser, og_group *group)
{
    og_kernel_kind kind = group->kind;
    og_link link = {group, .may_feed = true};
    link.may_end =
        group->step.kind == OG_STEP_KERNEL &&
        (kind == OG_KERNEL_MAP || kind == OG_KERNEL_REDUCE || kind == OG_KERNEL_CONTRACT);
    surveyor s = {fuser, &link, {.arena = fuser->arena}, group->reduced, .terms = 1};
    for (int axis = 0; axis < group->rank; axis++)
        s.terms *= group->reduced >> axis & 1 ? (double)group->extents[axis]->max : 1;
    if (group->step.value)
        note_value(&s, group->step.value);
    og_each (final, group->finals)
        note_value(&s, *final);
    og_each (buffer, group->step.buffers)
        OG_PUSH(fuser->arena, link.reads, (og_tile_access){.buffer = *buffer});
    og_each (member, group->members) {
        const og_node_facts *facts = member->node ? &fuser->facts[member->node->id] : NULL;
        if (facts && !facts->stored)
            continue;
        link.may_feed &= facts && !facts->overwrites;
        link.work++;
        note_value(&s, member->value);
        og_visit_parts(&(og_value){.index = member->position}, note_value, &s);
        add_accesses(fuser, &link.writes, member->buffer, member->position);
    }
    /* A second such factor would be packed anew for each tile. */
    link.may_end &= s.given_factors <= 1 && link.writes.count;
    link.may_feed &= link.may_end;
    return link;
}

og_link_list og_list_links(og_fuser *fuser)
{
    og_link_list links = {0};
    og_each (group, fuser->groups)
        if (!(*group)->dropped)
            OG_PUSH(fuser->arena, links, link_of(fuser, *group));
    return links;
}
