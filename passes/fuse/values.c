/* A tensor is a function of its index: this applies that function, down to loads. */
#include "passes/fuse/fuser.h"

#include <assert.h>
#include <string.h>

static const og_value *zero(og_lowering *l, og_dtype dtype)
{
    return og_value_constant(l->fuser->values, (og_scalar){dtype, 0});
}

static bool is_by_value(const og_fuser *fuser, const og_node *node)
{
    return node->op == OG_INPUT && node->shape.rank == 0 &&
           fuser->graph->inputs.items[node->attributes.input].partner < 0;
}

static bool is_in_memory(const og_lowering *l, const og_node *node)
{
    const og_node_facts *facts = &l->fuser->facts[node->id];
    return facts->buffer && !(l->recurrence && og_is_in_recurrence(l->recurrence, node));
}

const og_expr *og_position_in(og_fuser *fuser, const og_node *node, og_shape shape,
                              const og_expr *const *index)
{
    const og_buffer *buffer = fuser->facts[node->id].buffer;
    const og_expr *position = og_flatten(fuser->exprs, shape, index);
    if (!buffer || buffer->kind != OG_BUFFER_TEMPORARY || !shape.rank)
        return position;
    const void *key[] = {buffer, position};
    void **slot = og_map_slot(&fuser->places, (const void *)key, sizeof key);
    og_place_list *places = *slot = *slot ? *slot : OG_NEW(fuser->arena, og_place_list);
    size_t bytes = shape.rank * sizeof(og_expr *);
    og_each (place, *places)
        if (og_same_shape(place->shape, shape) &&
            memcmp((const void *)place->index, (const void *)index, bytes) == 0)
            return position;
    OG_PUSH(
        fuser->arena, *places,
        (og_place){shape, (const og_expr **)og_copy(fuser->arena, (const void *)index, 1, bytes)});
    return position;
}

static const og_value *read_at(og_lowering *l, const og_node *node, const og_expr *position)
{
    og_fuser *fuser = l->fuser;
    const og_node_facts *facts = &fuser->facts[node->id];
    if (is_by_value(fuser, node))
        return og_intern_value(
            fuser->values,
            (og_value){.kind = OG_VALUE_ARGUMENT, .dtype = node->dtype, .slot = facts->buffer->id});
    if (node->op == OG_DATA && og_expr_is_constant(position) && position->constant >= 0 &&
        position->constant < og_tensor_count(node->attributes.tensor))
        return og_value_constant(fuser->values,
                                 og_tensor_at(node->attributes.tensor, position->constant));
    for (int i = 0; facts->group && i < l->inside_count; i++) {
        if (l->inside[i] != og_current_group(facts->group))
            continue;
        if (position != facts->member.position)
            l->misread = node;
        return facts->member.value;
    }
    OG_PUSH(fuser->arena, l->reads, (og_read){node, position});
    return og_value_load(fuser->values, node->dtype, facts->buffer->id, position);
}

static const og_value *is_less(og_lowering *l, const og_expr *a, const og_expr *b)
{
    return og_value_index(l->fuser->values, OG_BOOL, og_expr_less(l->fuser->exprs, a, b));
}

static const og_value *lower_elementwise(og_lowering *l, const og_node *node,
                                         const og_expr *const *index)
{
    og_values *values = l->fuser->values;
    const og_value *x[3] = {0};
    for (int i = 0; i < node->operand_count; i++)
        x[i] = og_lower(l, node->operands[i], index);
    values->span = node->span;
    if (node->op == OG_CAST)
        return og_value_cast(values, x[0], node->dtype);
    const og_expr *holds = og_index_comparison(l->fuser->exprs, node->op, x[0], x[1]);
    if (holds)
        return og_value_index(values, OG_BOOL, holds);
    if (node->op != OG_BITCAST && node->op != OG_RANDOM)
        return og_value_apply(values, node->op, x[0], x[1], x[2]);
    return og_intern_value(values, (og_value){.kind = OG_VALUE_APPLY,
                                              .op = node->op,
                                              .dtype = node->dtype,
                                              .operands = {x[0]},
                                              .random = node->attributes.random});
}

static const og_value *lower_view(og_lowering *l, const og_node *node, const og_expr *const *index)
{
    og_fuser *fuser = l->fuser;
    const og_node *operand = node->operands[0];
    if (node->op == OG_RESHAPE && is_in_memory(l, operand) && !og_has_empty_axis(operand->shape))
        return read_at(l, operand, og_position_in(fuser, operand, node->shape, index));
    const og_expr *operand_index[OG_MAX_RANK] = {0};
    og_view_index(fuser->exprs, node, index, operand_index);
    return og_lower(l, operand, operand_index);
}

/* `inner` where the index falls in the box that it fills from the node's starts; else `outer`.
 * Each side of the box has a guard of its own, since most are the same in every lane. */
static const og_value *lower_inset(og_lowering *l, const og_node *node, const og_node *inner,
                                   const og_node *outer, const og_expr *const *index)
{
    og_fuser *fuser = l->fuser;
    og_values *values = fuser->values;
    const og_value *outside = og_lower(l, outer, index);
    if (og_has_empty_axis(inner->shape))
        return outside;
    const og_expr *within[OG_MAX_RANK] = {0};
    for (int axis = 0; axis < node->shape.rank; axis++)
        within[axis] = og_expr_sub(fuser->exprs, index[axis], node->attributes.starts[axis]);
    const og_value *value = og_lower(l, inner, within);
    /* What is around the box can be read anywhere, so it needs no guard. */
    const og_value *filler = outside->touches_memory ? zero(l, node->dtype) : outside;
    const og_value *is_inside = NULL;
    for (int axis = node->shape.rank - 1; axis >= 0; axis--) {
        const og_expr *extent = inner->shape.extents[axis];
        if (extent == node->shape.extents[axis])
            continue;
        const og_value *sides[] = {is_less(l, within[axis], extent),
                                   is_less(l, og_int(fuser->exprs, -1), within[axis])};
        for (int i = 0; i < OG_COUNT(sides); i++) {
            value = og_value_guarded(values, sides[i], value, filler);
            is_inside =
                is_inside ? og_value_apply(values, OG_AND, is_inside, sides[i], NULL) : sides[i];
        }
    }
    if (filler == outside || !is_inside)
        return value;
    return og_value_apply(values, OG_WHERE, is_inside, value, outside);
}

/* Finds the part by bisection. */
const og_value *og_lower_parts(og_lowering *l, const og_node *node, const og_expr *const *starts,
                               int first, int count, const og_expr *const *index)
{
    int axis = node->attributes.axis, half = count / 2;
    if (count == 1) {
        const og_expr *within[OG_MAX_RANK] = {0};
        memcpy((void *)within, (const void *)index, node->shape.rank * sizeof(og_expr *));
        within[axis] = og_expr_sub(l->fuser->exprs, index[axis], starts[first]);
        return og_lower(l, node->operands[first], within);
    }
    const og_value *is_early = is_less(l, index[axis], starts[first + half]);
    bool known = is_early->kind == OG_VALUE_CONSTANT;
    const og_value *early = NULL, *late = NULL;
    if (!known || is_early->bits)
        early = og_lower_parts(l, node, starts, first, half, index);
    if (!known || !is_early->bits)
        late = og_lower_parts(l, node, starts, first + half, count - half, index);
    return og_value_guarded(l->fuser->values, is_early, early, late);
}

const og_expr **og_part_starts(og_fuser *fuser, const og_node *concat)
{
    const og_expr **starts = OG_ARRAY(fuser->arena, const og_expr *, concat->operand_count + 1);
    starts[0] = og_int(fuser->exprs, 0);
    for (int i = 0; i < concat->operand_count; i++)
        starts[i + 1] = og_expr_add(fuser->exprs, starts[i],
                                    concat->operands[i]->shape.extents[concat->attributes.axis]);
    return starts;
}

/* An index from data. `*checked` is what has to be computed for the sake of its checks, or NULL. */
static const og_expr *lower_pick(og_lowering *l, const og_node *user, const og_expr *const *index,
                                 const og_expr *extent, const og_value **checked)
{
    og_fuser *fuser = l->fuser;
    og_values *values = fuser->values;
    const og_value *pick = og_lower(l, user->operands[1], index);
    const og_expr *known = og_index_in_range(fuser, pick, extent, checked);
    if (known)
        return known;

    /* Twice as many i32 fit in a vector. */
    const og_value *source = pick->op == OG_CAST ? pick->operands[0] : pick;
    if (extent->max <= INT32_MAX && og_dtype_is(source->dtype, OG_INTEGER) &&
        (source->dtype == OG_I32 || og_dtype_bytes(source->dtype) < 4))
        pick = og_value_cast(values, source, OG_I32);

    og_node_facts *facts = &fuser->facts[user->id];
    if (!facts->fault) {
        OG_PUSH(fuser->arena, fuser->program->faults, user->span);
        facts->fault = fuser->program->faults.count;
    }
    *checked = og_intern_value(values, (og_value){.kind = OG_VALUE_CHECKED,
                                                  .dtype = pick->dtype,
                                                  .slot = facts->fault - 1,
                                                  .operands = {pick},
                                                  .index = extent});
    return og_expr_opaque(fuser->exprs, *checked, extent, (*checked)->loops);
}

/* `value`, made to depend on a check even where it does not read the index. */
static const og_value *after_check(og_lowering *l, const og_value *checked, const og_value *value)
{
    if (!checked || og_contains_value(og_unguarded_under(l->fuser->arena, value), checked))
        return value;
    og_values *values = l->fuser->values;
    return og_value_apply(values, OG_WHERE, og_value_cast(values, checked, OG_BOOL), value, value);
}

static const og_value *lower_gather(og_lowering *l, const og_node *node,
                                    const og_expr *const *index)
{
    const og_node *x = node->operands[0];
    int axis = node->attributes.axis, index_rank = node->operands[1]->shape.rank;
    if (og_has_empty_axis(x->shape)) /* the host has refused the call by now */
        return zero(l, node->dtype);
    const og_value *checked = NULL;
    const og_expr *picked[OG_MAX_RANK] = {0};
    for (int i = 0; i < x->shape.rank; i++)
        picked[i] = i < axis   ? index[i]
                    : i > axis ? index[i + index_rank - 1]
                               : lower_pick(l, node, index + axis, x->shape.extents[i], &checked);
    return after_check(l, checked, og_lower(l, x, picked));
}

static const og_value *widened(og_lowering *l, const og_node *node, const og_expr *const *index)
{
    return og_value_cast(l->fuser->values, og_lower(l, node, index), og_compute_dtype(node->dtype));
}

/* A float sum starts from +0, so it is never -0. Other reductions may start from their first. */
static const og_value *as_first_term(og_lowering *l, og_op combine, const og_value *term)
{
    if (combine != OG_ADD || !og_dtype_is(term->dtype, OG_FLOATING))
        return term;
    return og_value_apply(l->fuser->values, OG_ADD, term, zero(l, term->dtype), NULL);
}

static const og_value *lower_unrolled(og_lowering *l, const og_node *node,
                                      const og_expr *const *index)
{
    og_fuser *fuser = l->fuser;
    const og_node *x = node->operands[0];
    const og_value *total = NULL;
    for (int64_t term = 0;; term++) {
        const og_expr *at[OG_MAX_RANK] = {0};
        int64_t rest = term;
        for (int axis = x->shape.rank - 1, kept = node->shape.rank; axis >= 0; axis--) {
            bool is_reduced = node->attributes.axes >> axis & 1;
            int64_t extent = is_reduced ? x->shape.extents[axis]->constant : 1;
            at[axis] = is_reduced ? og_int(fuser->exprs, rest % extent) : index[--kept];
            rest /= extent;
        }
        if (rest)
            return og_value_cast(fuser->values, total, node->dtype);
        const og_value *value = widened(l, x, at);
        total = total ? og_value_apply(fuser->values, node->attributes.combine, total, value, NULL)
                      : as_first_term(l, node->attributes.combine, value);
    }
}

static const og_value *compute(og_lowering *l, const og_node *node, const og_expr *const *index)
{
    og_values *values = l->fuser->values;
    if (node->op == OG_FILL)
        return og_value_constant(values, node->attributes.value);
    if (node->op == OG_SIZE || node->op == OG_IOTA)
        return og_value_index(values, OG_I64,
                              node->op == OG_SIZE ? node->attributes.size : index[0]);
    if (l->fuser->facts[node->id].symbol)
        return og_value_index(values, OG_I64, l->fuser->facts[node->id].symbol);
    if (node->op == OG_CARRIED)
        return og_lower_carried(l, node, index);
    OG_PUSH(l->fuser->arena, l->nodes, node);
    values->span = node->span;
    if (og_is_elementwise(node->op))
        return lower_elementwise(l, node, index);
    if (og_ops[node->op].op_class == OG_VIEW)
        return lower_view(l, node, index);
    if (node->op == OG_PAD)
        return lower_inset(l, node, node->operands[0], node->operands[1], index);
    if (node->op == OG_UPDATE)
        return lower_inset(l, node, node->operands[1], node->operands[0], index);
    if (node->op == OG_CONCAT)
        return og_lower_parts(l, node, og_part_starts(l->fuser, node), 0, node->operand_count,
                              index);
    if (node->op == OG_MATMUL)
        return og_lower_dot(l, node, index);
    if (node->op == OG_REDUCE)
        return lower_unrolled(l, node, index);
    assert(node->op == OG_GATHER);
    return lower_gather(l, node, index);
}

const og_value *og_lower(og_lowering *l, const og_node *node, const og_expr *const *index)
{
    og_fuser *fuser = l->fuser;
    if (og_has_empty_axis(node->shape))
        return zero(l, node->dtype);

    /* On an axis of extent 1 any other index is under a guard that fails. */
    const og_expr *key[1 + OG_MAX_RANK] = {og_int(fuser->exprs, node->id)}, **tidy = key + 1;
    for (int axis = 0; axis < node->shape.rank; axis++)
        tidy[axis] =
            og_expr_is(node->shape.extents[axis], 1) ? og_int(fuser->exprs, 0) : index[axis];
    l->done.arena = fuser->arena;
    void **done = og_map_slot(&l->done, (void *)key, (1 + node->shape.rank) * sizeof(og_expr *));
    if (!*done)
        *done = (void *)(is_in_memory(l, node)
                             ? read_at(l, node, og_position_in(fuser, node, node->shape, tidy))
                             : compute(l, node, tidy));
    return *done;
}

/* Whether a reduction has nothing to combine, and so is a fill. */
static bool reduces_nothing(const og_node *node)
{
    return (node->op == OG_REDUCE || node->op == OG_CONTRACT || node->op == OG_MATMUL) &&
           og_has_empty_axis(node->operands[0]->shape);
}

og_shape og_domain_of(const og_fuser *fuser, const og_node *root, const og_expr **extents,
                      og_axis_set *reduced)
{
    *reduced = 0;
    if (reduces_nothing(root) || fuser->facts[root->id].unrolled)
        return root->shape;
    if (fuser->facts[root->id].is_inset)
        return root->operands[0]->shape;
    if (root->op == OG_MATMUL) {
        int rank = root->shape.rank;
        memcpy((void *)extents, (const void *)root->shape.extents, rank * sizeof(og_expr *));
        extents[rank] = root->operands[0]->shape.extents[rank - 1];
        const og_softmax_product *attention = fuser->facts[root->id].attention;
        if (attention)
            extents[rank + 1] =
                attention->dots->operands[0]->shape.extents[attention->dots->shape.rank - 1];
        *reduced = (attention ? 3U : 1U) << rank;
        return (og_shape){rank + (attention ? 2 : 1), extents};
    }
    if (root->op == OG_REDUCE || root->op == OG_CONTRACT || root->op == OG_CUMSUM) {
        *reduced = root->op == OG_CUMSUM ? 1U << root->attributes.axis : root->attributes.axes;
        return root->operands[0]->shape;
    }
    if (root->op == OG_COMPRESS) {
        *reduced = 1U << 1;
        return root->operands[0]->shape;
    }
    if (fuser->facts[root->id].overwrites) {
        *reduced = root->op == OG_SCATTER;
        return root->operands[root->operand_count - 1]->shape;
    }
    return root->shape;
}

/* What a reduction combines at one point of its domain. */
static const og_value *lower_term(og_lowering *l, const og_node *root, const og_expr *const *index)
{
    if (root->operand_count == 1)
        return widened(l, root->operands[0], index);
    const og_expr *left[OG_MAX_RANK] = {0}, *right[OG_MAX_RANK] = {0};
    int rank = root->operands[0]->shape.rank;
    for (int axis = 0; axis < rank; axis++)
        left[axis] = right[axis] = index[axis];
    if (root->op == OG_MATMUL)
        left[rank - 1] = right[rank - 2] = index[rank];
    const og_value *a = widened(l, root->operands[0], left);
    const og_value *b = widened(l, root->operands[1], right);
    return og_value_apply(l->fuser->values, OG_MUL, a, b, NULL);
}

static void lower_reduction(og_lowering *l, const og_node *root, const og_expr *const *index,
                            og_member *member)
{
    og_fuser *fuser = l->fuser;
    const og_expr *extents[OG_MAX_DOMAIN], *kept[OG_MAX_DOMAIN];
    og_axis_set reduced;
    og_shape domain = og_domain_of(fuser, root, extents, &reduced);
    bool running = root->op == OG_CUMSUM, combines = false;
    for (int axis = 0, count = 0; axis < domain.rank; axis++) {
        bool is_reduced = reduced >> axis & 1;
        combines |= is_reduced && !og_expr_is(domain.extents[axis], 1);
        if (running || !is_reduced)
            kept[count++] = index[axis];
    }
    og_op combine = root->op == OG_REDUCE ? root->attributes.combine : OG_ADD;
    const og_value *value =
        reduces_nothing(root) ? og_value_constant(fuser->values, og_identity(combine, root->dtype))
                              : lower_term(l, root, index);
    fuser->values->span = root->span;
    if (combines)
        value = og_intern_value(fuser->values,
                                (og_value){.kind = running ? OG_VALUE_RUNNING : OG_VALUE_REDUCED,
                                           .op = combine,
                                           .dtype = value->dtype,
                                           .operands = {value}});
    else if (!running)
        value = as_first_term(l, combine, value);
    member->value = og_value_cast(fuser->values, value, root->dtype);
    member->position = og_position_in(fuser, root, root->shape, kept);
    member->per_row = combines && !running;
}

static void lower_overwrite(og_lowering *l, const og_node *root, const og_expr *const *index,
                            og_member *member)
{
    og_fuser *fuser = l->fuser;
    const og_value *checked = NULL;
    const og_expr *target[OG_MAX_RANK];
    for (int axis = 0; axis < root->shape.rank; axis++)
        target[axis] = root->op == OG_UPDATE
                           ? og_expr_add(fuser->exprs, root->attributes.starts[axis], index[axis])
                       : axis == 0 ? lower_pick(l, root, index, root->shape.extents[0], &checked)
                                   : index[axis];
    member->position = og_flatten(fuser->exprs, root->shape, target);
    const og_value *value = og_lower(l, root->operands[root->operand_count - 1], index);
    if (root->op == OG_SCATTER && root->attributes.combine != OG_WHERE)
        value = og_value_apply(
            fuser->values, root->attributes.combine,
            og_value_load(fuser->values, root->dtype, member->buffer->id, member->position), value,
            NULL);
    member->value = member->position->has_opaque ? value : after_check(l, checked, value);
}

/* Whatever its starts say, it writes only inside its result. */
static void lower_compress(og_lowering *l, const og_node *root, const og_expr *const *index,
                           og_member *member)
{
    og_values *values = l->fuser->values;
    const og_expr *length = root->shape.extents[0];
    const og_value *end = og_value_index(values, OG_I64, length);
    const og_value *start = og_lower(l, root->operands[2], index);
    start = og_value_apply(values, OG_MAXIMUM, start, zero(l, OG_I64), NULL);
    start = og_value_apply(values, OG_MINIMUM, start, end, NULL);
    og_value kept = {.kind = OG_VALUE_KEPT, .dtype = root->dtype};
    kept.operands[OG_KEPT_ELEMENT] = og_lower(l, root->operands[0], index);
    kept.operands[OG_KEPT_IF] = og_lower(l, root->operands[1], index);
    kept.operands[OG_KEPT_ROOM] = og_value_apply(values, OG_SUB, end, start, NULL);
    member->value = og_intern_value(values, kept);
    member->position = og_expr_opaque(l->fuser->exprs, start,
                                      og_expr_offset(l->fuser->exprs, length, 1), start->loops);
}

static void lower_inside(og_lowering *l, const og_node *pad, const og_expr *const *index,
                         og_member *member)
{
    const og_expr *target[OG_MAX_RANK];
    for (int axis = 0; axis < pad->shape.rank; axis++)
        target[axis] = og_expr_add(l->fuser->exprs, pad->attributes.starts[axis], index[axis]);
    member->position = og_position_in(l->fuser, pad, pad->shape, target);
    member->value = og_lower(l, pad->operands[0], index);
}

og_member og_lower_root(og_lowering *l, const og_node *root, const og_expr *const *index)
{
    const og_node_facts *facts = &l->fuser->facts[root->id];
    og_member member = {.node = root, .buffer = facts->buffer};
    bool is_whole = !facts->overwrites && !facts->is_inset;
    if (facts->unrolled || (is_whole && og_ops[root->op].op_class != OG_REDUCTION)) {
        member.value = compute(l, root, index);
        member.position = og_position_in(l->fuser, root, root->shape, index);
        return member;
    }
    if (facts->is_inset)
        lower_inside(l, root, index, &member);
    else if (facts->attention)
        og_lower_attention(l, root, index, &member);
    else if (root->op == OG_COMPRESS)
        lower_compress(l, root, index, &member);
    else if (facts->overwrites)
        lower_overwrite(l, root, index, &member);
    else
        lower_reduction(l, root, index, &member);
    OG_PUSH(l->fuser->arena, l->nodes, root);
    return member;
}
