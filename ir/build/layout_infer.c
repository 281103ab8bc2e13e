/* Chooses each op's signature: one way of computing it piecewise for each mesh axis. */
#include "ir/build/layouts.h"
#include "ir/build/private.h"

#include <string.h>

enum { B = OG_BROADCAST_SHARE, P = OG_PARTIAL_SHARE };

/* What the operands must be along one mesh axis, followed by what the result then is. */
typedef int *signature;

typedef struct problem {
    og_builder *builder;
    const og_node *node;
    og_node *const *operands;
    int count;
    const og_placement *placement;
    OG_LIST(signature) signatures;
} problem;

/* A new signature whose operands are all `operands`. */
static signature offer(problem *self, int operands, int result)
{
    og_arena *arena = self->builder->graph->arena;
    signature shares = OG_ARRAY(arena, int, self->count + 1);
    for (int i = 0; i < self->count; i++)
        shares[i] = operands;
    shares[self->count] = result;
    OG_PUSH(arena, self->signatures, shares);
    return shares;
}

static void offer_pair(problem *self, int first, int second, int result)
{
    offer(self, second, result)[0] = first;
}

/* Splits one axis of the shape that the operands broadcast to. Those that stretch it stay whole. */
static void offer_common_axis(problem *self, int rank, int axis, int result)
{
    signature shares = offer(self, B, result);
    bool any = false;
    for (int i = 0; i < self->count; i++) {
        og_shape shape = self->operands[i]->shape;
        int own = axis - rank + shape.rank;
        if (own >= 0 && !og_expr_is(shape.extents[own], 1))
            shares[i] = own;
        any |= shares[i] != B;
    }
    self->signatures.count -= !any;
}

static void offer_products(problem *self, bool left_first)
{
    offer_pair(self, left_first ? P : B, left_first ? B : P, P);
    offer_pair(self, left_first ? B : P, left_first ? P : B, P);
}

static void offer_elementwise(problem *self)
{
    const og_node *node = self->node;
    for (int axis = 0; axis < node->shape.rank; axis++)
        if (!(node->attributes.axes >> axis & 1))
            offer_common_axis(self, node->shape.rank, axis, axis);
    if (node->op == OG_ADD || node->op == OG_SUB)
        offer(self, P, P);
    else if (node->op == OG_MUL)
        offer_products(self, false);
    else if (node->op == OG_DIV)
        offer_pair(self, P, B, P);
}

static void offer_reduction(problem *self)
{
    const og_node *node = self->node;
    og_axis_set axes = node->attributes.axes;
    bool sums = node->op == OG_CONTRACT || node->attributes.combine == OG_ADD;
    int rank = node->shape.rank + __builtin_popcount(axes), kept = 0;
    for (int axis = 0; axis < rank; axis++) {
        if (!(axes >> axis & 1))
            offer_common_axis(self, rank, axis, kept++);
        else if (sums)
            offer_common_axis(self, rank, axis, P);
    }
    if (node->op == OG_CONTRACT)
        offer_products(self, true);
    else if (sums)
        offer(self, P, P);
}

static void offer_matmul(problem *self)
{
    int rank = self->node->shape.rank;
    int a_rows = self->operands[0]->shape.rank - 2, b_rows = self->operands[1]->shape.rank - 2;
    for (int axis = 0; axis < rank - 2; axis++)
        offer_common_axis(self, rank, axis, axis);
    offer_pair(self, a_rows, B, rank - 2);
    offer_pair(self, B, b_rows + 1, rank - 1);
    offer_pair(self, a_rows + 1, b_rows, P);
    offer_products(self, true);
}

static void offer_reshape(problem *self)
{
    og_exprs *pool = self->builder->graph->exprs;
    og_shape from = self->operands[0]->shape, to = self->node->shape;
    for (int i = 0; i < from.rank; i++)
        for (int j = 0; j < to.rank; j++)
            if (!og_expr_is(from.extents[i], 1) && !og_expr_is(to.extents[j], 1) &&
                og_expr_product(pool, from.extents, i) == og_expr_product(pool, to.extents, j))
                offer(self, i, j);
    offer(self, P, P);
}

/* Whether a movement leaves every index along an axis as it is. */
static bool keeps_axis(const problem *self, int axis)
{
    const og_node *node = self->node;
    const og_attributes *attributes = &node->attributes;
    const og_node *inner = self->operands[node->op == OG_UPDATE];
    switch ((int)node->op) {
    case OG_SLICE:
    case OG_PAD:
    case OG_UPDATE:
        return og_expr_is(attributes->starts[axis], 0) &&
               (!attributes->steps || og_expr_is(attributes->steps[axis], 1)) &&
               og_known_equal(self->builder->graph, inner->shape.extents[axis],
                              node->shape.extents[axis]);
    case OG_SCATTER: return axis != 0;
    case OG_SORT:
    case OG_TOP_INDICES: return axis != node->shape.rank - 1;
    default: return axis != attributes->axis;
    }
}

static void offer_movement(problem *self)
{
    og_op op = self->node->op, combine = self->node->attributes.combine;
    bool second_is_whole = op == OG_PAD || op == OG_SCATTER;
    for (int axis = 0; axis < self->operands[0]->shape.rank; axis++) {
        signature shares = keeps_axis(self, axis) ? offer(self, axis, axis) : NULL;
        if (shares && second_is_whole)
            shares[1] = B;
    }
    if (op == OG_SCATTER && (combine == OG_ADD || combine == OG_WHERE))
        offer(self, P, P)[1] = B;
    else if (op != OG_SCATTER && !og_orders_rows(op))
        offer(self, P, P);
}

static void offer_gather(problem *self)
{
    int axis = self->node->attributes.axis, index_rank = self->operands[1]->shape.rank;
    for (int i = 0; i < index_rank; i++)
        offer_pair(self, B, i, axis + i);
    for (int i = 0; i < self->operands[0]->shape.rank; i++)
        offer_pair(self, i, B, i == axis ? P : i < axis ? i : i + index_rank - 1);
}

static void list_signatures(problem *self)
{
    const og_node *node = self->node;
    int rank = node->shape.rank;
    if (og_is_elementwise(node->op)) {
        offer_elementwise(self);
    } else if (node->op == OG_REDUCE || node->op == OG_CONTRACT) {
        offer_reduction(self);
    } else if (node->op == OG_MATMUL) {
        offer_matmul(self);
    } else if (node->op == OG_RESHAPE) {
        offer_reshape(self);
    } else if (node->op == OG_GATHER) {
        offer_gather(self);
    } else if (node->op == OG_TRANSPOSE || node->op == OG_BROADCAST) {
        for (int axis = 0; axis < rank; axis++) {
            if (node->op == OG_TRANSPOSE)
                offer(self, node->attributes.order[axis], axis);
            else
                offer_common_axis(self, rank, axis, axis);
        }
        offer(self, P, P);
    } else if (node->op != OG_COMPRESS) {
        offer_movement(self);
    }
    offer(self, B, B);
}

/* The layouts of the operands and then the result, under one signature for each mesh axis. */
typedef struct search {
    const problem *problem;
    og_layout *given, *trial, *best;
    double *bytes;
    double best_cost;
    bool found, exact;
} search;

static bool divides(og_exprs *pool, int pieces, const og_expr *extent)
{
    return og_expr_is(og_expr_mod(pool, extent, og_int(pool, pieces)), 0);
}

/* Pieces of a reshape line up only if the two axes are the same or are both split evenly. */
static bool reshapes_piecewise(const search *self)
{
    const problem *task = self->problem;
    og_exprs *pool = task->builder->graph->exprs;
    for (int mesh_axis = 0; mesh_axis < task->placement->mesh_rank; mesh_axis++) {
        int i = self->trial[0].shares[mesh_axis], j = self->trial[1].shares[mesh_axis];
        if (i < 0)
            continue;
        const og_expr *from = task->operands[0]->shape.extents[i];
        const og_expr *to = task->node->shape.extents[j];
        int pieces = og_piece_count(&self->trial[0], i);
        if (pieces != og_piece_count(&self->trial[1], j) ||
            (from != to && !(divides(pool, pieces, from) && divides(pool, pieces, to))))
            return false;
    }
    return true;
}

static void consider(search *self)
{
    const problem *task = self->problem;
    double cost = 0;
    bool exact = true;
    for (int i = 0; i <= task->count; i++) {
        const og_node *node = i < task->count ? task->operands[i] : task->node;
        if (og_invalid_share(&self->trial[i], node->dtype, node->shape) >= 0)
            return;
        if (i == task->count)
            break;
        cost += og_conversion_cost(&self->given[i], &self->trial[i], self->bytes[i]);
        exact &=
            memcmp(self->given[i].shares, self->trial[i].shares, sizeof self->trial->shares) == 0;
    }
    if (task->node->op == OG_RESHAPE && !reshapes_piecewise(self))
        return;
    if (self->found && !exact && cost >= self->best_cost)
        return;
    memcpy(self->best, self->trial, (size_t)(task->count + 1) * sizeof *self->best);
    self->best_cost = cost;
    self->found = true;
    self->exact = exact;
}

static bool matches(const search *self, int mesh_axis, const int *shares)
{
    for (int i = 0; i < self->problem->count; i++)
        if (shares[i] != self->given[i].shares[mesh_axis])
            return false;
    return true;
}

/* Tries every combination from `mesh_axis` on, or only those that need no conversion. */
static void enumerate(search *self, int mesh_axis, bool only_exact)
{
    const problem *task = self->problem;
    if (mesh_axis == task->placement->mesh_rank) {
        consider(self);
        return;
    }
    og_each (shares, task->signatures) {
        if (self->exact || (only_exact && !matches(self, mesh_axis, *shares)))
            continue;
        for (int i = 0; i <= task->count; i++)
            self->trial[i].shares[mesh_axis] = (*shares)[i];
        enumerate(self, mesh_axis + 1, only_exact);
    }
}

static double nominal_bytes(const og_node *node)
{
    double bytes = og_dtype_bytes(node->dtype);
    for (int axis = 0; axis < node->shape.rank; axis++)
        bytes *= (double)og_expr_estimate(node->shape.extents[axis], OG_NOMINAL_EXTENT);
    return bytes;
}

static const og_layout **choose(problem *self)
{
    enum { MAX_COMBINATIONS = 1 << 22 };
    og_module *module = self->builder->graph->module;
    int count = self->count;
    og_layout *layouts = OG_ARRAY(module->arena, og_layout, 3 * (count + 1));
    search state = {.problem = self, .given = layouts, .trial = layouts + count + 1};
    state.best = state.trial + count + 1;
    state.bytes = OG_ARRAY(module->arena, double, count);
    for (int i = 0; i <= count; i++) {
        state.given[i] = state.trial[i] = *og_intern_layout(module, self->placement, NULL);
        if (i < count && self->operands[i]->layout)
            state.given[i] = *self->operands[i]->layout;
        if (i < count)
            state.bytes[i] = nominal_bytes(self->operands[i]);
    }
    list_signatures(self);
    enumerate(&state, 0, true);
    double combinations = count;
    for (int axis = 0; axis < self->placement->mesh_rank; axis++)
        combinations *= self->signatures.count;
    if (!state.exact && combinations > MAX_COMBINATIONS)
        return og_refuse(self->builder,
                         "%s has too many ways to be laid out on a mesh of %d axes; convert its "
                         "operands to matching layouts with to_global",
                         og_callee(self->builder, self->node->op), self->placement->mesh_rank);
    enumerate(&state, 0, false);
    const og_layout **chosen = OG_ARRAY(module->arena, const og_layout *, count + 1);
    for (int i = 0; i <= count; i++)
        chosen[i] = og_intern_layout(module, self->placement, state.best[i].shares);
    return chosen;
}

static void add_word(og_text *key, int64_t word)
{
    og_append_bytes(key, &word, sizeof word);
}

/* A size belongs to its graph, but a constant is the same in all of them. */
static void add_expr(void *key, const og_expr *expr)
{
    add_word(key, expr->kind);
    add_word(key, og_expr_is_constant(expr) ? expr->constant : (int64_t)(intptr_t)expr);
    add_word(key, og_expr_estimate(expr, OG_NOMINAL_EXTENT));
}

static og_text cache_key(const problem *self)
{
    const og_node *node = self->node;
    const og_attributes *attributes = &node->attributes;
    og_text key = {.arena = self->builder->graph->arena};
    int64_t words[] = {node->op,         node->dtype,          node->shape.rank,
                       self->count,      attributes->axis,     attributes->axes,
                       attributes->step, attributes->dilation, attributes->combine};
    og_append_bytes(&key, words, sizeof words);
    og_node_exprs(node, add_expr, &key);
    for (int axis = 0; axis < node->shape.rank; axis++) {
        add_word(&key, attributes->order ? attributes->order[axis] : 0);
        add_word(&key, attributes->starts && keeps_axis(self, axis)); /* a check may decide it */
    }
    for (int i = 0; i < self->count; i++) {
        const og_node *x = self->operands[i];
        add_word(&key, x->dtype * (OG_MAX_RANK + 1) + x->shape.rank);
        add_word(&key, (int64_t)(intptr_t)x->layout);
        for (int axis = 0; axis < x->shape.rank; axis++)
            add_expr(&key, x->shape.extents[axis]);
    }
    return key;
}

static bool find_placement(problem *self)
{
    og_builder *builder = self->builder;
    og_arena *arena = builder->graph->arena;
    int first = 0;
    for (int i = 0; i < self->count; i++) {
        const og_layout *layout = self->operands[i]->layout;
        if (!layout || layout->placement == self->placement)
            continue;
        if (self->placement) {
            og_refuse(builder,
                      "%s needs one placement, but input %d is on '%s', %s, and input %d is on "
                      "'%s', %s; move one with to_global",
                      og_callee(builder, self->node->op), first + 1, self->placement->name,
                      og_placement_text(arena, self->placement), i + 1, layout->placement->name,
                      og_placement_text(arena, layout->placement));
            og_note_origin(builder, self->operands[first]);
            og_note_origin(builder, self->operands[i]);
            return false;
        }
        self->placement = layout->placement;
        first = i;
    }
    return true;
}

bool og_arrange(og_builder *builder, og_node *node, og_node **operands)
{
    problem self = {builder, node, operands, node->operand_count, NULL, {0}};
    if (!find_placement(&self))
        return false;
    if (!self.placement)
        return true;
    og_module *module = builder->graph->module;
    og_layouts *tables = og_layouts_of(module);
    og_text key = cache_key(&self);
    const og_layout **chosen =
        (const og_layout **)og_map_find(&tables->cache, key.chars, key.length);
    tables->counts.hits += chosen != NULL;
    if (!chosen) {
        tables->counts.misses++;
        chosen = choose(&self);
        if (!chosen)
            return false;
        *og_map_slot(&tables->cache, key.chars, key.length) = (void *)chosen;
    }
    const og_layout *whole = og_intern_layout(module, self.placement, NULL);
    for (int i = 0; i < self.count; i++)
        if (operands[i]->layout || chosen[i] != whole)
            operands[i] = og_build_to_global(builder, operands[i], chosen[i]);
    node->layout = chosen[self.count];
    return true;
}

bool og_arrange_call(og_builder *builder, og_signature_family family, og_node **operands, int count,
                     og_axis_set whole)
{
    bool global = false;
    for (int i = 0; i < count; i++) {
        if (!operands[i])
            return false;
        global |= operands[i]->layout != NULL;
    }
    if (!global)
        return true;
    /* The call stands in as a primitive of its family. */
    og_node call = {.op = family == OG_SPLITS_ONLY ? OG_MAXIMUM : OG_ADD, .operand_count = count};
    const og_expr *extents[OG_MAX_RANK];
    call.dtype = operands[0]->dtype;
    call.shape = og_common_shape(builder, call.op, operands, count, 0, extents);
    call.attributes.axes = whole;
    return call.shape.rank >= 0 && og_arrange(builder, &call, operands);
}
