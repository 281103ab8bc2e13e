#include "frontend/gradient/gradient.h"

#include "ir/build/control.h"

og_replay og_begin_replay(const og_backward *pass, const og_timeline *timeline)
{
    og_arena *arena = pass->elaborator->arena;
    return (og_replay){pass, timeline, {.arena = arena}, {.arena = arena}};
}

og_node *og_replayed(const og_replay *replay, const og_node *old)
{
    og_node *made = og_map_find_at(&replay->nodes, old);
    return made ? made : (og_node *)old;
}

static const og_expr *replayed_leaf(void *state, const og_expr *leaf)
{
    const og_expr *made = og_map_find_at(&((og_replay *)state)->symbols, leaf);
    return made ? made : leaf;
}

static const og_expr *replayed_size(og_replay *replay, const og_expr *old)
{
    return old ? og_expr_rewrite(replay->pass->elaborator->exprs, old, replayed_leaf, replay)
               : NULL;
}

static const og_expr *const *replayed_sizes(og_replay *replay, const og_expr *const *old, int count)
{
    const og_expr **made = OG_ARRAY(replay->pass->elaborator->arena, const og_expr *, count + 1);
    for (int i = 0; old && i < count; i++)
        made[i] = replayed_size(replay, old[i]);
    return old ? made : NULL;
}

void og_replay_as(og_replay *replay, const og_node *old, og_node *made)
{
    const og_backward *pass = replay->pass;
    *og_map_slot_at(&replay->nodes, old) = made;
    if (og_map_find_at(pass->varying, old))
        *og_map_slot_at(pass->varying, made) = made;
    og_each (symbol, replay->timeline->after[old->id].symbols)
        if (old->op != OG_TRIP)
            *og_map_slot_at(&replay->symbols, *symbol) = (void *)og_bind_symbol(
                pass->builder, made, (*symbol)->name, (*symbol)->min, (*symbol)->max);
}

static void replay_derivative(og_replay *replay, const og_node *old, const og_node *made)
{
    og_elaborator *elaborator = replay->pass->elaborator;
    const og_derivative *own = og_map_find_at(&elaborator->derivatives, old);
    if (!own)
        return;
    og_derivative copy = *own;
    og_datum *inputs = OG_ARRAY(elaborator->arena, og_datum, own->inputs.count + 1);
    for (int i = 0; i < own->inputs.count; i++) {
        inputs[i] = own->inputs.items[i];
        if (inputs[i].kind == OG_DATUM_TENSOR || inputs[i].kind == OG_DATUM_COMPUTED)
            inputs[i].node = og_replayed(replay, inputs[i].node);
        else if (inputs[i].kind == OG_DATUM_SIZE || inputs[i].kind == OG_DATUM_CONDITION)
            inputs[i].size = replayed_size(replay, inputs[i].size);
    }
    copy.inputs.items = inputs;
    *og_map_slot_at(&elaborator->derivatives, made) =
        og_copy(elaborator->arena, &copy, 1, sizeof copy);
}

static og_node *replay_node(og_replay *replay, const og_node *old)
{
    og_builder *builder = replay->pass->builder;
    og_arena *arena = builder->graph->arena;
    og_node model = *old, **operands = OG_ARRAY(arena, og_node *, old->operand_count + 1);
    og_attributes *a = &model.attributes;
    for (int i = 0; i < old->operand_count; i++)
        operands[i] = og_replayed(replay, old->operands[i]);
    model.operands = operands;
    model.shape.extents = replayed_sizes(replay, old->shape.extents, old->shape.rank);
    a->starts = replayed_sizes(replay, a->starts, old->shape.rank);
    a->steps = replayed_sizes(replay, a->steps, old->shape.rank);
    a->size = replayed_size(replay, a->size);
    og_sliding *window = a->sliding ? og_copy(arena, a->sliding, 1, sizeof *window) : NULL;
    for (int axis = 0; window && axis < window->rank; axis++) {
        window->kernel[axis] = replayed_size(replay, window->kernel[axis]);
        window->before[axis] = replayed_size(replay, window->before[axis]);
        window->after[axis] = replayed_size(replay, window->after[axis]);
    }
    a->sliding = window;
    og_require_shape(builder, model.shape);
    og_node *made = og_graph_add(builder->graph, &model);
    replay_derivative(replay, old, made);
    return made;
}

static og_node *replay_region(og_replay *replay, const og_region *old)
{
    og_builder *builder = replay->pass->builder;
    const og_expr *enters = replayed_size(replay, old->enters);
    og_region *made = old->trip ? og_open_loop(builder, replayed_size(replay, old->count), enters,
                                               old->trip->name)
                                : og_open_branch(builder, enters);
    og_replay_block(replay, old, made->trip);
    if (old->trip && !old->count)
        made->repeats = replayed_size(replay, old->repeats);
    if (old->otherwise) {
        og_enter_region(builder->graph, made->otherwise);
        og_replay_block(replay, old->otherwise, NULL);
    }
    return og_build_run(builder, made);
}

/* The copy may run first, and relies on them as the original does. */
static void replay_checks(og_replay *replay, const og_moment *moment)
{
    og_builder builder = *replay->pass->builder;
    og_each (check, moment->checks) {
        const og_expr *values[OG_MAX_CHECK_VALUES];
        for (int i = 0; i < OG_MAX_CHECK_VALUES; i++)
            values[i] = replayed_size(replay, (*check)->values[i]);
        builder.span = (*check)->span;
        og_require(&builder, replayed_size(replay, (*check)->holds), (*check)->message, values[0],
                   values[1], values[2], values[3]);
    }
}

void og_replay_block(og_replay *replay, const og_region *region, const og_expr *trip)
{
    const og_block *block = &replay->timeline->blocks[region->id];
    if (trip)
        *og_map_slot_at(&replay->symbols, region->trip) = (void *)trip;
    replay_checks(replay, &block->start);
    og_each (item, block->nodes) {
        const og_node *old = *item;
        if (!og_map_find_at(&replay->nodes, old))
            og_replay_as(replay, old,
                         old->op == OG_TRIP  ? og_build_size(replay->pass->builder, trip)
                         : old->op == OG_RUN ? replay_region(replay, old->attributes.region)
                                             : replay_node(replay, old));
        replay_checks(replay, &replay->timeline->after[old->id]);
    }
}
