/* Walks and rewrites kernels. */
#include "ir/kernel/kernel.h"

#include <assert.h>

typedef struct {
    og_map seen;
    og_value_list found;
    bool skips_guarded;
} collector;

static void collect(void *state, const og_value *value)
{
    collector *c = state;
    void **seen = og_map_slot_at(&c->seen, value);
    if (*seen)
        return;
    *seen = c;
    bool is_rare = value->kind == OG_VALUE_APPLY && value->op == OG_RARELY;
    if (c->skips_guarded && (value->kind == OG_VALUE_GUARDED || is_rare)) {
        collect(c, value->operands[0]);
        if (is_rare)
            collect(c, value->operands[2]);
    } else if (!og_ends_stage(value)) {
        og_visit_parts(value, collect, c);
    }
    OG_PUSH(c->seen.arena, c->found, value);
}

static void collect_stage(collector *c, const og_stage *stage)
{
    og_each (reduced, stage->reductions)
        collect(c, (*reduced)->operands[0]);
    og_each (store, stage->stores) {
        og_visit_parts(&(og_value){.index = store->index}, collect, c);
        collect(c, store->value);
    }
}

og_value_list og_values_under(og_arena *arena, const og_value *value)
{
    collector c = {.seen.arena = arena};
    collect(&c, value);
    return c.found;
}

og_value_list og_unguarded_under(og_arena *arena, const og_value *value)
{
    collector c = {.seen.arena = arena, .skips_guarded = true};
    collect(&c, value);
    return c.found;
}

og_value_list og_stage_values(og_arena *arena, const og_stage *stage)
{
    collector c = {.seen.arena = arena};
    collect_stage(&c, stage);
    return c.found;
}

og_value_list og_unguarded_values(og_arena *arena, const og_stage *stage)
{
    collector c = {.seen.arena = arena, .skips_guarded = true};
    collect_stage(&c, stage);
    return c.found;
}

const og_value *og_running_of(og_arena *arena, const og_stage *stage)
{
    og_each (total, stage->reductions)
        if ((*total)->kind == OG_VALUE_RUNNING)
            return *total;
    og_value_list values = og_stage_values(arena, stage);
    og_each (value, values)
        if ((*value)->kind == OG_VALUE_RUNNING)
            return *value;
    return NULL;
}

int og_reduction_count(const og_kernel *kernel)
{
    int count = 0;
    og_each (stage, kernel->stages)
        count += stage->reductions.count;
    return count;
}

bool og_contains_value(og_value_list values, const og_value *value)
{
    og_each (item, values)
        if (*item == value)
            return true;
    return false;
}

og_value_list og_kernel_values(og_arena *arena, const og_kernel *kernel)
{
    collector c = {.seen.arena = arena};
    og_each (stage, kernel->stages)
        collect_stage(&c, stage);
    collect_stage(&c, &kernel->last);
    return c.found;
}

bool og_reads_own_stores(og_arena *arena, const og_kernel *kernel)
{
    og_value_list values = og_kernel_values(arena, kernel);
    og_each (value, values)
        if ((*value)->kind == OG_VALUE_LOAD && (*value)->slot < kernel->slots.count &&
            kernel->slots.items[(*value)->slot].written)
            return true;
    return false;
}

int og_stage_cost(og_arena *arena, const og_stage *stage)
{
    int cost = stage->stores.count + stage->reductions.count;
    og_value_list values = og_stage_values(arena, stage);
    og_each (item, values) {
        const og_value *value = *item;
        if (value->kind == OG_VALUE_APPLY)
            cost += og_op_cost(value->op, value->dtype);
        else
            cost += value->kind != OG_VALUE_CONSTANT && value->kind != OG_VALUE_ARGUMENT;
    }
    return cost;
}

bool og_is_consecutive(og_exprs *pool, const og_expr *index, const og_expr *loop)
{
    const og_expr *stride = loop ? og_expr_stride(pool, index, loop) : NULL;
    return stride && og_expr_is(stride, 1);
}

og_expr_list og_loops_without(og_arena *arena, og_expr_list loops, const og_expr *unwanted)
{
    og_expr_list rest = {0};
    og_each (loop, loops)
        if (*loop != unwanted)
            OG_PUSH(arena, rest, *loop);
    return rest;
}

const og_expr *og_iteration_count(og_exprs *pool, og_expr_list loops)
{
    const og_expr *count = og_int(pool, 1);
    og_each (loop, loops)
        count = og_expr_mul(pool, count, og_loop_extent(*loop));
    return count;
}

static const og_expr *rewrite_leaf(void *state, const og_expr *leaf)
{
    og_rewriter *rewriter = state;
    if (leaf->kind != OG_EXPR_OPAQUE)
        return rewriter->leaf ? rewriter->leaf(rewriter->state, leaf) : leaf;
    const og_value *data = og_rewrite_value(rewriter, leaf->payload);
    return og_expr_opaque(rewriter->values->graph->exprs, data,
                          og_rewrite_index(rewriter, leaf->lhs), data->loops);
}

const og_expr *og_rewrite_index(og_rewriter *rewriter, const og_expr *index)
{
    if (!rewriter->leaf && !index->has_opaque)
        return index;
    return og_expr_rewrite(rewriter->values->graph->exprs, index, rewrite_leaf, rewriter);
}

static const og_value *rebuild(og_rewriter *rewriter, const og_value *old)
{
    og_value value = *old;
    for (int i = 0; i < OG_COUNT(value.operands) && value.operands[i]; i++)
        value.operands[i] = og_rewrite_value(rewriter, value.operands[i]);
    if (value.index)
        value.index = og_rewrite_index(rewriter, value.index);
    if (value.kind == OG_VALUE_INDEX)
        return og_value_index(rewriter->values, value.dtype, value.index);
    if (value.kind == OG_VALUE_GUARDED)
        return og_value_guarded(rewriter->values, value.operands[0], value.operands[1],
                                value.operands[2]);
    return og_intern_value(rewriter->values, value);
}

static const og_expr *substitute(void *state, const og_expr *leaf)
{
    const og_substitution *s = state;
    return leaf->kind == OG_EXPR_LOOP && s->by[leaf->number] ? s->by[leaf->number] : leaf;
}

og_rewriter og_substituting(og_values *values, og_substitution *substitution)
{
    return (og_rewriter){.values = values, .leaf = substitute, .state = substitution};
}

static void **result_for(og_rewriter *rewriter, const og_value *value)
{
    rewriter->done.arena = rewriter->values->graph->arena;
    return og_map_slot(&rewriter->done, &value->id, sizeof value->id);
}

void og_rewrite_as(og_rewriter *rewriter, const og_value *old, const og_value *replacement)
{
    *result_for(rewriter, old) = (void *)replacement;
}

const og_value *og_rewrite_value(og_rewriter *rewriter, const og_value *value)
{
    void **done = result_for(rewriter, value);
    if (!*done) {
        const og_value *rebuilt = rebuild(rewriter, value);
        /* A guard that has vanished leaves an arm, which the hook has seen already. */
        bool is_new = rebuilt->kind == value->kind || value->kind != OG_VALUE_GUARDED;
        *done = (void *)(rewriter->value && is_new ? rewriter->value(rewriter->state, rebuilt)
                                                   : rebuilt);
    }
    return *done;
}

static og_stage rewrite_stage(og_rewriter *rewriter, const og_stage *stage)
{
    og_arena *arena = rewriter->values->graph->arena;
    og_stage copy = {0};
    og_each (reduced, stage->reductions)
        OG_PUSH(arena, copy.reductions, og_rewrite_value(rewriter, *reduced));
    og_each (store, stage->stores)
        OG_PUSH(arena, copy.stores,
                (og_store){store->slot, og_rewrite_index(rewriter, store->index),
                           og_rewrite_value(rewriter, store->value)});
    return copy;
}

og_kernel *og_rewrite_kernel(og_rewriter *rewriter, const og_kernel *kernel)
{
    og_arena *arena = rewriter->values->graph->arena;
    og_kernel *copy = og_copy(arena, kernel, 1, sizeof *kernel);
    copy->stages.items = NULL;
    copy->stages.count = copy->stages.capacity = 0;
    og_each (stage, kernel->stages)
        OG_PUSH(arena, copy->stages, rewrite_stage(rewriter, stage));
    copy->last = rewrite_stage(rewriter, &kernel->last);
    /* The other lists are shared, so pushing onto the copy's must move them. */
    copy->outer.capacity = copy->outer.count;
    copy->inner.capacity = copy->inner.count;
    copy->slots.capacity = copy->slots.count;
    return copy;
}

static const og_value *inline_math(void *state, const og_value *call)
{
    og_values *values = state;
    if (call->kind != OG_VALUE_APPLY || og_ops[call->op].op_class != OG_MATH)
        return call;
    const og_module *module = values->graph->module;
    const og_graph *body = module->math_body(module->library, call->op, call->dtype);
    assert(body);
    const og_value **made = OG_ARRAY(module->arena, const og_value *, body->nodes.count);
    og_each (item, body->nodes) {
        const og_node *node = *item;
        og_value value = {
            .kind = OG_VALUE_APPLY, .op = node->op, .dtype = node->dtype, .span = call->span};
        for (int i = 0; i < node->operand_count; i++)
            value.operands[i] = made[node->operands[i]->id];
        if (node->op == OG_INPUT)
            made[node->id] = call->operands[node->attributes.input];
        else if (node->op == OG_FILL)
            made[node->id] = og_value_constant(values, node->attributes.value);
        else
            made[node->id] = inline_math(values, og_intern_value(values, value));
    }
    return made[body->outputs.items[0].node->id];
}

og_kernel *og_expand_math(og_values *values, const og_kernel *kernel)
{
    return og_rewrite_kernel(
        &(og_rewriter){.values = values, .value = inline_math, .state = values}, kernel);
}

const og_value *og_expand_value(og_values *values, const og_value *value)
{
    return og_rewrite_value(&(og_rewriter){.values = values, .value = inline_math, .state = values},
                            value);
}

og_expr_list og_kernel_indices(og_arena *arena, const og_kernel *kernel)
{
    og_expr_list indices = {0};
    og_value_list values = og_kernel_values(arena, kernel);
    og_each (value, values)
        if ((*value)->index)
            OG_PUSH(arena, indices, (*value)->index);
    for (int i = 0; i <= kernel->stages.count; i++)
        og_each (store, og_stage_of(kernel, i)->stores)
            OG_PUSH(arena, indices, store->index);
    return indices;
}

typedef struct {
    og_kernel *kernel;
    og_map seen;
} symbol_finder;

static void note_symbol(void *state, const og_expr *part)
{
    symbol_finder *finder = state;
    if (part->kind != OG_EXPR_SYMBOL)
        return;
    void **seen = og_map_slot(&finder->seen, &part->id, sizeof part->id);
    if (!*seen)
        OG_PUSH(finder->seen.arena, finder->kernel->symbols, part);
    *seen = finder;
}

static void note_clamped_extents(og_arena *arena, og_kernel *kernel, og_expr_list loops)
{
    og_each (loop, loops) {
        const og_expr *extent = og_loop_extent(*loop);
        if ((extent->kind == OG_EXPR_MIN || extent->kind == OG_EXPR_MAX) && !extent->loops)
            OG_PUSH(arena, kernel->clamped_extents, extent);
    }
}

void og_list_symbols(og_arena *arena, og_kernel *kernel)
{
    symbol_finder finder = {kernel, {.arena = arena}};
    og_expr_list lists[] = {kernel->outer, kernel->inner, og_kernel_indices(arena, kernel)};
    for (int i = 0; i < OG_COUNT(lists); i++)
        og_each (expr, lists[i])
            og_expr_walk(i < 2 ? og_loop_extent(*expr) : *expr, note_symbol, &finder);
    note_clamped_extents(arena, kernel, kernel->outer);
    note_clamped_extents(arena, kernel, kernel->inner);
}
