/* Rewrites of a kernel that suit a CPU's vectors and caches. */
#include "codegen/cpu.h"

enum {
    LONGEST_UNROLLED = 4,
    LARGEST_UNROLLED = 600, /* vector instructions */
    WIDEST_TILE = 128,
    TILE_BYTES = 65536,      /* of stack, for all of them */
    WORTH_KEEPING = 8,       /* vector instructions: more than a store and a load */
    LONGEST_KEPT_ROW = 4096, /* on the stack */
};

/* Each store's copies come together, so that they can be interleaved. */
static void unroll(og_values *values, og_cpu_plan *plan, int position)
{
    og_arena *arena = values->graph->arena;
    og_kernel *kernel = plan->kernel;
    const og_expr *loop = kernel->outer.items[position];
    int count = (int)og_loop_extent(loop)->constant;
    const og_kernel *copies[LONGEST_UNROLLED];
    for (int i = 0; i < count; i++) {
        og_substitution fixed = {0};
        fixed.by[loop->number] = og_int(values->graph->exprs, i);
        og_rewriter rewriter = og_substituting(values, &fixed);
        copies[i] = og_rewrite_kernel(&rewriter, kernel);
    }
    og_stage unrolled = {0};
    for (int store = 0; store < kernel->last.stores.count; store++)
        for (int i = 0; i < count; i++)
            OG_PUSH(arena, unrolled.stores, copies[i]->last.stores.items[store]);
    kernel->last = unrolled;
    og_expr_list rest = {0};
    og_each (other, kernel->outer)
        if (*other != loop)
            OG_PUSH(arena, rest, *other);
    kernel->outer = rest;
}

/* Whether a loop picks among the parts of a concatenation, or among neighbours in memory. */
static bool picks_parts(og_graph *graph, const og_kernel *kernel, const og_expr *loop)
{
    const og_expr *last = kernel->outer.items[kernel->outer.count - 1];
    og_value_list values = og_kernel_values(graph->arena, kernel);
    og_each (item, values) {
        const og_value *value = *item;
        if (value->kind == OG_VALUE_GUARDED && value->operands[0]->loops == loop->loops)
            return true;
        if (value->kind == OG_VALUE_LOAD && (value->loops & last->loops) &&
            og_expr_stride(graph->exprs, value->index, loop) == og_int(graph->exprs, 1))
            return true;
    }
    return false;
}

/* A last axis of pairs or triples would leave most lanes idle, so the lanes go along the one before
 * it. Unrolling a short axis before the last does away with guards, or with passes over memory. */
void og_unroll_short_loops(og_values *values, og_cpu_plan *plan)
{
    og_arena *arena = values->graph->arena;
    og_kernel *kernel = plan->kernel;
    int last = kernel->outer.count - 1;
    for (int position = last; position >= 0 && position >= last - 1 && kernel->outer.count > 1;
         position--) {
        const og_expr *loop = kernel->outer.items[position], *extent = og_loop_extent(loop);
        if (og_expr_is_constant(extent) && extent->constant <= LONGEST_UNROLLED &&
            extent->constant * og_stage_cost(arena, &kernel->last) <= LARGEST_UNROLLED &&
            (position == last || picks_parts(values->graph, kernel, loop)))
            unroll(values, plan, position);
    }
}

/* Finds the values that are computed whichever way the guards go. */
typedef struct {
    og_map seen;
    og_value_list found;
} unguarded;

static void find_unguarded(void *state, const og_value *value)
{
    unguarded *u = state;
    void **seen = og_map_slot(&u->seen, &value->id, sizeof value->id);
    if (*seen || value->kind == OG_VALUE_REDUCED)
        return;
    *seen = u;
    if (value->kind == OG_VALUE_GUARDED)
        find_unguarded(u, value->operands[0]);
    else
        og_visit_parts(value, find_unguarded, u);
    OG_PUSH(u->seen.arena, u->found, value);
}

static unguarded unguarded_in(og_arena *arena, const og_stage *stage)
{
    unguarded u = {.seen.arena = arena};
    og_each (reduced, stage->reductions)
        find_unguarded(&u, (*reduced)->operands[0]);
    og_each (store, stage->stores)
        find_unguarded(&u, store->value);
    return u;
}

static int add_local(og_arena *arena, og_cpu_plan *plan, og_local local)
{
    OG_PUSH(arena, plan->locals, local);
    return plan->kernel->slots.count + plan->locals.count - 1;
}

static bool is_transposed(og_exprs *pool, const og_value *load, const og_expr *vector,
                          const og_expr *across)
{
    if (load->kind != OG_VALUE_LOAD || load->index->has_opaque)
        return false;
    const og_expr *stride = og_expr_stride(pool, load->index, vector);
    const og_expr *step = og_expr_stride(pool, load->index, across);
    bool is_near = stride && stride->min >= -1 && stride->max <= OG_LONGEST_SHORT_STRIDE;
    return stride && !is_near && step && og_expr_is(step, 1);
}

/* A load that runs along another loop than the stores do is copied to the stack a tile at a time,
 * turned so that the kernel can read it in whole vectors. */
void og_tile_transposes(og_values *values, og_cpu_plan *plan)
{
    og_arena *arena = values->graph->arena;
    og_exprs *pool = values->graph->exprs;
    og_value_list loads = unguarded_in(arena, &plan->kernel->last).found, turned = {0};
    int bytes = 0, side = WIDEST_TILE;
    og_each (loop, plan->kernel->outer) {
        if (plan->across || og_loop_extent(*loop)->max < 8 || og_loop_extent(plan->vector)->max < 8)
            continue;
        og_each (load, loads) {
            if (turned.count == OG_MAX_LOCALS || !is_transposed(pool, *load, plan->vector, *loop))
                continue;
            OG_PUSH(arena, turned, *load);
            bytes += og_dtype_bytes((*load)->dtype);
            plan->across = *loop;
        }
    }
    if (!plan->across)
        return;
    while (side * side * bytes > TILE_BYTES)
        side /= 2;
    plan->band = plan->block = side;
    const og_expr *index = og_expr_add(pool, og_expr_scale(pool, plan->across, side), plan->vector);
    og_rewriter rewriter = {.values = values};
    og_each (load, turned) {
        int slot = add_local(arena, plan, (og_local){(*load)->dtype, (int64_t)side * side, *load});
        og_rewrite_as(&rewriter, *load, og_value_load(values, (*load)->dtype, slot, index));
    }
    plan->kernel = og_rewrite_kernel(&rewriter, plan->kernel);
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

/* Somewhere for a row of `value` to wait: the stack, or an output that the last stage overwrites.
 */
static bool find_room(og_values *values, og_cpu_plan *plan, const og_value *value, og_store *room)
{
    og_arena *arena = values->graph->arena;
    og_exprs *pool = values->graph->exprs;
    const og_kernel *kernel = plan->kernel;
    const og_expr *length = og_iteration_count(pool, kernel->inner);
    *room = (og_store){.index = og_int(pool, 0), .value = value};
    if (plan->along_rows && length->max <= LONGEST_KEPT_ROW && plan->locals.count < OG_MAX_LOCALS) {
        og_each (loop, kernel->inner)
            room->index =
                og_expr_add(pool, og_expr_mul(pool, room->index, og_loop_extent(*loop)), *loop);
        room->slot = add_local(arena, plan, (og_local){value->dtype, length->max, NULL});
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
    unguarded made = unguarded_in(arena, earlier);
    og_value_list wanted = og_stage_values(arena, later);
    const og_value *best = NULL;
    int most = WORTH_KEEPING - 1;
    og_each (item, wanted) {
        const og_value *value = *item;
        bool repeats = (value->loops & OG_INNER_LOOPS) &&
                       og_map_find(&made.seen, &value->id, sizeof value->id);
        int cost = repeats ? cost_to_repeat(arena, value) : 0;
        if (cost > most) {
            most = cost;
            best = value;
        }
    }
    return best;
}

/* Softmax would take each exponential twice: once to sum it, and once to store it. */
void og_keep_between_stages(og_values *values, og_cpu_plan *plan)
{
    og_arena *arena = values->graph->arena;
    for (int number = 0; number + 1 < plan->kernel->stages.count; number++) {
        og_kernel *kernel = plan->kernel;
        og_stage *stages = kernel->stages.items;
        const og_value *value = costliest_repeat(arena, &stages[number], &stages[number + 1]);
        og_store room;
        if (!value || !find_room(values, plan, value, &room))
            continue;
        og_rewriter rewriter = {.values = values};
        for (int done = 0; done <= number; done++)
            og_each (reduced, stages[done].reductions)
                og_rewrite_as(&rewriter, *reduced, *reduced);
        og_rewrite_as(&rewriter, value, og_value_load(values, value->dtype, room.slot, room.index));
        plan->kernel = og_rewrite_kernel(&rewriter, kernel);
        for (int done = 0; done <= number; done++)
            plan->kernel->stages.items[done] = stages[done];
        OG_PUSH(arena, plan->kernel->stages.items[number].stores, room);
    }
}

static const og_value *bitcast(og_values *values, const og_value *x, og_dtype dtype)
{
    return og_intern_value(
        values,
        (og_value){.kind = OG_VALUE_APPLY, .op = OG_BITCAST, .dtype = dtype, .operands = {x}});
}

static const og_value *with_constant(og_values *values, og_op op, const og_value *x, og_scalar y)
{
    return og_value_apply(values, op, x, og_value_constant(values, y), NULL);
}

/* Added to an f64 below 2^51 in magnitude, this leaves it as an integer in the low bits. */
static const double integer_shifter = 0x1.8p52;

static const og_value *convert_small_i64(void *state, const og_value *cast)
{
    og_values *values = state;
    if (cast->kind != OG_VALUE_APPLY || cast->op != OG_CAST || !cast->loops)
        return cast;
    const og_value *x = cast->operands[0], *small, *too_large;
    og_scalar shifter = og_scalar_from_float(OG_F64, integer_shifter),
              bits = {OG_I64, shifter.bits};
    if (x->dtype == OG_I64 && og_dtype_is(cast->dtype, OG_FLOATING)) {
        if (x->kind == OG_VALUE_INDEX && og_fits_32_bits(x->index))
            return cast;
        const og_value *shifted = bitcast(values, with_constant(values, OG_ADD, x, bits), OG_U64);
        small = with_constant(values, OG_SUB, bitcast(values, shifted, OG_F64), shifter);
        small = og_value_cast(values, small, cast->dtype);
        const og_value *exponent =
            with_constant(values, OG_SHIFT_RIGHT, shifted, (og_scalar){OG_U64, 52});
        too_large =
            with_constant(values, OG_NOT_EQUAL, exponent, (og_scalar){OG_U64, shifter.bits >> 52});
    } else if (cast->dtype == OG_I64 && og_dtype_is(x->dtype, OG_FLOATING)) {
        small = og_value_cast(values, og_value_cast(values, x, OG_I32), OG_I64);
        too_large =
            og_value_apply(values, OG_LESS_EQUAL,
                           og_value_constant(values, og_scalar_from_float(x->dtype, 0x1p31)),
                           og_value_apply(values, OG_ABS, x, NULL, NULL), NULL);
    } else {
        return cast;
    }
    return og_value_apply(values, OG_RARELY, too_large, cast, small);
}

/* AVX2 converts between i64 and floats one lane at a time, but few integers need that. */
void og_convert_small_integers(og_values *values, og_cpu_plan *plan)
{
    og_rewriter rewriter = {.values = values, .value = convert_small_i64, .state = values};
    plan->kernel = og_rewrite_kernel(&rewriter, plan->kernel);
}
