/* Chooses each op's signature: one way of computing it piecewise for each mesh axis. */
#include "ir/build/layouts.h"
#include "ir/build/private.h"
#include "ir/build/signatures.h"

#include <string.h>

typedef struct problem {
    og_builder *builder;
    const og_node *node;
    og_node *const *operands;
    int count;
    const og_placement *placement;
    og_signatures signatures;
} problem;

/* The layouts of the operands and then the result, under one signature for each mesh axis. */
typedef struct search {
    const problem *problem;
    og_layout *given, *trial, *best;
    double *bytes;
    double best_cost;
    bool found, exact;
} search;

static void consider(search *self)
{
    const problem *task = self->problem;
    double cost = 0;
    bool exact = true;
    if (!og_layouts_suit(task->builder->graph, task->node, task->operands, self->trial))
        return;
    for (int i = 0; i < task->count; i++) {
        cost += og_conversion_cost(&self->given[i], &self->trial[i], self->bytes[i]);
        exact &=
            memcmp(self->given[i].shares, self->trial[i].shares, sizeof self->trial->shares) == 0;
    }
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
        bytes *= (double)og_likely_extent(node->shape.extents[axis], OG_NOMINAL_EXTENT);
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
    self->signatures = og_signatures_of(self->builder->graph, self->node, self->operands);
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
        add_word(&key,
                 attributes->starts && og_keeps_axis(self->builder->graph, node, self->operands,
                                                     axis)); /* a check may decide it */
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
    for (int i = 0; i < self.count; i++)
        operands[i] = og_build_converted(builder, operands[i], chosen[i]);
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
