#include "codegen/cpu/staging.h"

typedef struct {
    const og_staging *staging;
    LLVMValueRef total; /* a variable, with a partial sum in each lane */
} stager;

static void store_lanes(og_task *task, const stager *s)
{
    og_emit_stores(&task->emitter, &s->staging->stage);
}

static void add_lanes(og_task *task, const stager *s)
{
    const og_value *reduced = s->staging->stage.reductions.items[0];
    LLVMValueRef terms = og_emit_lanes(&task->emitter, reduced->operands[0]);
    og_set(task->unit, s->total,
           og_combine(task->unit, reduced, og_get(task->unit, s->total), terms));
}

typedef void stager_fn(og_task *task, const stager *s);

static void for_each_point(og_task *task, const stager *s, og_expr_list loops, int depth,
                           stager_fn *body)
{
    if (depth == loops.count) {
        body(task, s);
        return;
    }
    const og_expr *loop = loops.items[depth];
    og_kernel_loop points = og_begin_loop(task, loop, og_i64(task->unit, 0), og_extent(task, loop));
    for_each_point(task, s, loops, depth + 1, body);
    og_end_loop(task, &points);
}

static void sweep(og_task *task, const stager *s)
{
    og_emitter *e = &task->emitter;
    const og_staging *staging = s->staging;
    og_for lanes = og_begin_for(task->unit, og_i64(task->unit, 0), og_extent(task, staging->vector),
                                staging->lanes);
    int scope = og_open_scope(e);
    e->vector = staging->vector;
    e->lanes = staging->lanes;
    og_provide(e, e->vector, lanes.counter);
    (s->total ? add_lanes : store_lanes)(task, s);
    e->vector = NULL;
    e->lanes = 1;
    og_close_scope(e, scope);
    og_end_for(task->unit, &lanes);
}

static void reduce_and_store(og_task *task, const stager *s)
{
    og_unit *unit = task->unit;
    const og_value *reduced = s->staging->stage.reductions.items[0];
    LLVMTypeRef type = og_lanes_of(og_register_type(unit, reduced->dtype), s->staging->lanes);
    stager summing = {s->staging, og_variable(unit, type)};
    og_set(unit, summing.total, LLVMConstNull(type));
    for_each_point(task, &summing, s->staging->summed, 0, sweep);
    int scope = og_open_scope(&task->emitter);
    og_provide(&task->emitter, reduced,
               og_combine_lanes(unit, reduced, og_get(unit, summing.total), 1));
    store_lanes(task, s);
    og_close_scope(&task->emitter, scope);
}

void og_emit_staging(og_task *task, const og_staging *staging)
{
    if (staging->vector)
        for_each_point(task, &(stager){staging, NULL}, staging->loops, 0,
                       staging->stage.reductions.count ? reduce_and_store : sweep);
}
