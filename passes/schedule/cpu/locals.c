/* Gives a kernel buffers of its own: for tiles that it transposes, and for values that it keeps.
 */
#include "passes/schedule/cpu/cpu.h"

enum {
    WIDEST_TILE = 128,
    TILE_BYTES = 65536, /* for all of them */
    WORTH_KEEPING = 8,  /* vector instructions: more than a store and a load */
    MOST_KEPT = 4096,   /* elements of one value */
};

static int add_local(og_arena *arena, og_cpu_schedule *schedule, og_local local)
{
    OG_PUSH(arena, schedule->locals, local);
    return schedule->kernel->slots.count + schedule->locals.count - 1;
}

static bool is_transposed(og_exprs *pool, const og_value *load, const og_expr *vector,
                          const og_expr *across)
{
    if (load->kind != OG_VALUE_LOAD || load->index->has_opaque)
        return false;
    const og_expr *stride = og_expr_stride(pool, load->index, vector);
    bool is_near = stride && stride->min >= -1 && stride->max <= OG_LONGEST_SHORT_STRIDE;
    const og_expr *step = og_expr_stride(pool, load->index, across);
    return stride && !is_near && step && (og_expr_is(step, 1) || og_expr_is(step, -1));
}

/* A load that runs along another loop than the stores do is copied a tile at a time,
 * transposed so that the kernel can read it in whole vectors. */
void og_tile_transposes(og_values *values, og_cpu_schedule *schedule)
{
    og_arena *arena = values->graph->arena;
    og_exprs *pool = values->graph->exprs;
    og_value_list loads = og_unguarded_values(arena, &schedule->kernel->last), transposed = {0};
    int bytes = 0, side = WIDEST_TILE;
    og_each (loop, schedule->kernel->outer) {
        if (schedule->across || og_loop_extent(*loop)->max < 8 ||
            og_loop_extent(schedule->vector)->max < 8)
            continue;
        og_each (load, loads) {
            if (transposed.count == OG_MAX_LOCALS ||
                !is_transposed(pool, *load, schedule->vector, *loop))
                continue;
            OG_PUSH(arena, transposed, *load);
            bytes += og_dtype_bytes((*load)->dtype);
            schedule->across = *loop;
        }
    }
    if (!schedule->across)
        return;
    while (side * side * bytes > TILE_BYTES)
        side /= 2;
    schedule->tile_height = schedule->block = side;
    const og_expr *index =
        og_expr_add(pool, og_expr_scale(pool, schedule->across, side), schedule->vector);
    og_rewriter rewriter = {.values = values};
    og_each (load, transposed) {
        int slot = add_local(arena, schedule,
                             (og_local){(*load)->dtype, (int64_t)side * side, .source = *load});
        og_rewrite_as(&rewriter, *load, og_value_load(values, (*load)->dtype, slot, index));
    }
    schedule->kernel = og_rewrite_kernel(&rewriter, schedule->kernel);
}

/* What it costs to compute a value again for each point. */
static int cost_to_repeat(og_arena *arena, const og_value *value)
{
    int cost = 0;
    og_value_list parts = og_values_under(arena, value);
    og_each (part, parts)
        if ((*part)->kind == OG_VALUE_APPLY && ((*part)->loops & OG_INNER_LOOPS))
            cost += og_op_cost((*part)->op, (*part)->dtype);
    return cost;
}

static bool is_loaded(og_arena *arena, const og_kernel *kernel, int slot)
{
    og_value_list values = og_kernel_values(arena, kernel);
    og_each (value, values)
        if ((*value)->kind == OG_VALUE_LOAD && (*value)->slot == slot)
            return true;
    return false;
}

/* Somewhere for a row of `value` to wait: a local, or an output that the last stage overwrites.
 */
static bool find_room(og_values *values, og_cpu_schedule *schedule, const og_value *value,
                      og_store *room)
{
    og_arena *arena = values->graph->arena;
    og_exprs *pool = values->graph->exprs;
    const og_kernel *kernel = schedule->kernel;
    const og_expr *length = og_iteration_count(pool, kernel->inner);
    int rows = schedule->vector && !schedule->along_rows ? schedule->block : 1;
    *room = (og_store){.index = og_int(pool, 0), .value = value};
    if (length->max <= MOST_KEPT / rows && schedule->locals.count < OG_MAX_LOCALS) {
        og_each (loop, kernel->inner)
            room->index =
                og_expr_add(pool, og_expr_mul(pool, room->index, og_loop_extent(*loop)), *loop);
        if (rows > 1)
            room->index =
                og_expr_add(pool, og_expr_scale(pool, room->index, rows), schedule->vector);
        room->slot = add_local(
            arena, schedule,
            (og_local){value->dtype, length->max * rows, .purpose = "kept between stages"});
        return true;
    }
    og_each (store, kernel->stages.items[kernel->stages.count - 1].stores) {
        room->slot = store->slot;
        room->index = store->index;
        if (store->slot < kernel->slots.count && store->value->dtype == value->dtype &&
            !is_loaded(arena, kernel, store->slot))
            return true;
    }
    return false;
}

/* The costliest value that stage `later` would compute again after `earlier` has. */
static const og_value *costliest_repeat(og_arena *arena, const og_stage *earlier,
                                        const og_stage *later)
{
    og_value_list made = og_unguarded_values(arena, earlier);
    og_value_list wanted = og_stage_values(arena, later);
    const og_value *best = NULL;
    int most = WORTH_KEEPING - 1;
    og_each (item, wanted) {
        const og_value *value = *item;
        bool repeats = (value->loops & OG_INNER_LOOPS) && value->kind != OG_VALUE_REDUCED &&
                       og_contains_value(made, value);
        int cost = repeats ? cost_to_repeat(arena, value) : 0;
        if (cost > most) {
            most = cost;
            best = value;
        }
    }
    return best;
}

/* Softmax would take each exponential twice: once to sum it, and once to store it. */
void og_keep_between_stages(og_values *values, og_cpu_schedule *schedule)
{
    og_arena *arena = values->graph->arena;
    for (int number = 0; number + 1 < schedule->kernel->stages.count; number++) {
        og_kernel *kernel = schedule->kernel;
        og_stage *stages = kernel->stages.items;
        const og_value *value = costliest_repeat(arena, &stages[number], &stages[number + 1]);
        og_store room;
        if (!value || !find_room(values, schedule, value, &room))
            continue;
        og_rewriter rewriter = {.values = values};
        for (int done = 0; done <= number; done++)
            og_each (reduced, stages[done].reductions)
                og_rewrite_as(&rewriter, *reduced, *reduced);
        og_rewrite_as(&rewriter, value, og_value_load(values, value->dtype, room.slot, room.index));
        schedule->kernel = og_rewrite_kernel(&rewriter, kernel);
        for (int done = 0; done <= number; done++)
            schedule->kernel->stages.items[done] = stages[done];
        OG_PUSH(arena, schedule->kernel->stages.items[number].stores, room);
    }
}
