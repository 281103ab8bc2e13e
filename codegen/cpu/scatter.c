/* A scatter of single elements, such as a histogram. Its updates must be made one at a time, but
 * where each goes and what it brings can be worked out a vector at a time. */
#include "codegen/cpu/kernels.h"

typedef struct {
    og_arena *arena;
    int destination;
    og_value_list found;
} search;

/* Finds the largest values that no update can change. */
static void find_settled(void *state, const og_value *value)
{
    search *s = state;
    bool may_change = false;
    og_value_list parts = og_values_under(s->arena, value);
    og_each (part, parts)
        may_change |= (*part)->kind == OG_VALUE_LOAD && (*part)->slot == s->destination;
    if (may_change)
        og_visit_parts(value, find_settled, s);
    else if (value->loops && !og_contains_value(s->found, value))
        OG_PUSH(s->arena, s->found, value);
}

static void update_lanes(og_task *task, void *state)
{
    og_emitter *e = &task->emitter;
    const og_stage *stage = &task->schedule->kernel->stages.items[0];
    const og_value_list *settled = state;
    int lanes = e->lanes;
    og_each (value, *settled)
        og_emit_value(e, *value);
    e->lanes = 1;
    for (int lane = 0; lane < lanes; lane++) {
        int scope = og_open_scope(e);
        og_each (value, *settled)
            og_provide(e, *value, og_take_lanes(task->unit, og_lookup(e, *value), lane, 1, 1));
        og_emit_stores(e, stage);
        og_close_scope(e, scope);
    }
}

void og_emit_scatter(og_task *task)
{
    const og_cpu_schedule *schedule = task->schedule;
    const og_store *update = &schedule->kernel->stages.items[0].stores.items[0];
    search s = {task->unit->arena, update->slot, {0}};
    find_settled(&s, update->index->payload);
    find_settled(&s, update->value);
    og_emit_sweep(task, schedule->sweep, og_i64(task->unit, 0), og_extent(task, schedule->vector),
                  update_lanes, &s.found);
}
