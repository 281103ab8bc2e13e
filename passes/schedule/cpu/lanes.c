/* Chooses how wide a kernel's vectors are, and what it does with the elements left over. */
#include "passes/schedule/cpu/cpu.h"

enum { MOST_LIVE_IN_FOUR = 8 }; /* vectors, for four copies of them to be kept in registers */

static int widest_element(og_arena *arena, const og_kernel *kernel, const og_expr *vector)
{
    int widest = 1;
    og_value_list values = og_kernel_values(arena, kernel);
    og_each (item, values) {
        const og_value *value = *item;
        bool is_data = value->kind == OG_VALUE_LOAD || og_dtype_is(value->dtype, OG_FLOATING) ||
                       (value->kind == OG_VALUE_APPLY && value->dtype != OG_BOOL);
        int bytes = is_data ? og_dtype_bytes(value->dtype) : value->kind == OG_VALUE_INDEX ? 4 : 1;
        if ((value->loops & vector->loops) && bytes > widest)
            widest = bytes;
    }
    for (int i = 0; i <= kernel->stages.count; i++)
        og_each (store, og_stage_of(kernel, i)->stores)
            if (og_dtype_bytes(store->value->dtype) > widest)
                widest = og_dtype_bytes(store->value->dtype);
    return widest;
}

static bool scatters_lanes(const og_cpu_schedule *schedule)
{
    return schedule->kernel->kind == OG_KERNEL_SCATTER && schedule->along_rows;
}

static bool has_irregular_index(og_graph *graph, const og_cpu_schedule *schedule)
{
    og_value_list values = og_kernel_values(graph->arena, schedule->kernel);
    og_each (value, values)
        if ((*value)->kind == OG_VALUE_LOAD &&
            !og_expr_stride(graph->exprs, (*value)->index, schedule->vector))
            return true;
    return false;
}

typedef struct {
    og_map uses_left; /* by value id */
    const og_expr *vector;
    int live;
} liveness;

static int *uses_of(liveness *l, const og_value *value)
{
    void **slot = og_map_slot(&l->uses_left, &value->id, sizeof value->id);
    return *slot = *slot ? *slot : OG_NEW(l->uses_left.arena, int);
}

static bool takes_register(const liveness *l, const og_value *value)
{
    return (value->loops & l->vector->loops) && value->dtype != OG_BOOL;
}

static void add_use(void *state, const og_value *part)
{
    ++*uses_of(state, part);
}

static void end_use(void *state, const og_value *part)
{
    liveness *l = state;
    l->live -= --*uses_of(l, part) == 0 && takes_register(l, part);
}

/* The most vectors that a map holds at once, if it computes its values in order. */
static int registers_needed(og_arena *arena, const og_cpu_schedule *schedule)
{
    liveness l = {{.arena = arena}, schedule->vector, 0};
    og_value_list values = og_stage_values(arena, &schedule->kernel->last);
    int most = 0;
    og_each (value, values)
        og_visit_parts(*value, add_use, &l);
    og_each (value, values) {
        og_visit_parts(*value, end_use, &l);
        l.live += takes_register(&l, *value);
        most = l.live > most ? l.live : most;
    }
    return most;
}

/* Independent registers hide the latency of a long chain, until they no longer fit. */
void og_choose_lanes(og_graph *graph, og_cpu_schedule *schedule, const og_cpu *cpu)
{
    schedule->lanes = schedule->interleave = 1;
    if (!schedule->vector)
        return;
    int cost = 0;
    for (int i = 0; i <= schedule->kernel->stages.count; i++) {
        int stage = og_stage_cost(graph->arena, og_stage_of(schedule->kernel, i));
        cost = stage > cost ? stage : cost;
    }
    schedule->lanes =
        cpu->vector_bytes / widest_element(graph->arena, schedule->kernel, schedule->vector);
    schedule->interleave = cost <= 400 ? 4 : 2;
    /* Copies are independent already. Code that goes lane by lane is long, and slow at edges. */
    bool is_wide =
        schedule->copies > (schedule->kernel->kind == OG_KERNEL_MAP && cost <= 40 ? 4 : 2);
    if (is_wide || scatters_lanes(schedule) || has_irregular_index(graph, schedule))
        schedule->interleave = is_wide && cost > 100 ? 1 : 2;
    if (is_wide && schedule->kernel->was_contraction && cost <= 200)
        schedule->interleave = cpu->vector_registers / 16;
    else if (schedule->kernel->kind == OG_KERNEL_MAP && schedule->interleave > 2 && cost <= 100 &&
             registers_needed(graph->arena, schedule) > MOST_LIVE_IN_FOUR)
        schedule->interleave = 2;
    while (schedule->interleave > 1 &&
           schedule->lanes * schedule->interleave > OG_MAX_LANES / OG_LONGEST_SHORT_STRIDE)
        schedule->interleave /= 2;
    while (schedule->lanes > 2 && schedule->lanes / 2 >= og_loop_extent(schedule->vector)->max)
        schedule->lanes /= 2;
}

/* Doing an element twice is harmless unless that reads what the first time wrote. A vector of
 * random numbers must begin where one of Philox's blocks does. */
static bool may_overlap(og_graph *graph, const og_cpu_schedule *schedule)
{
    const og_kernel *kernel = schedule->kernel;
    const og_expr *extent = og_loop_extent(schedule->vector);
    int64_t last_piece =
        schedule->along_rows ? extent->constant : (extent->constant - 1) % schedule->block + 1;
    if (schedule->across || schedule->scratch_cells || !og_expr_is_constant(extent) ||
        last_piece < schedule->lanes)
        return false;
    og_value_list values = og_kernel_values(graph->arena, kernel);
    og_each (value, values)
        if ((*value)->op == OG_RANDOM)
            return false;
    return !og_reads_own_stores(graph->arena, kernel);
}

static bool has_records(og_graph *graph, const og_cpu_schedule *schedule)
{
    og_access_list accesses = og_accesses(graph->arena, schedule->kernel);
    og_each (access, accesses) {
        const og_expr *stride = og_expr_stride(graph->exprs, access->index, schedule->vector);
        if (schedule->copies > 1 && (!stride || stride->max > 2))
            return true;
    }
    return false;
}

/* Masks are slow for stores on some CPUs, and for strides on all. */
og_tail og_choose_tail(og_graph *graph, const og_cpu_schedule *schedule)
{
    og_kernel_kind kind = schedule->kernel->kind;
    if (!schedule->vector || kind == OG_KERNEL_SCAN ||
        (kind != OG_KERNEL_MAP && !schedule->along_rows))
        return OG_TAIL_MASKED;
    if (kind == OG_KERNEL_MAP && may_overlap(graph, schedule))
        return OG_TAIL_OVERLAPPED;
    if (kind == OG_KERNEL_SCATTER || has_records(graph, schedule))
        return OG_TAIL_SCALAR;
    return kind == OG_KERNEL_REDUCE && may_overlap(graph, schedule) ? OG_TAIL_OVERLAPPED
                                                                    : OG_TAIL_MASKED;
}

static bool fills(og_exprs *pool, const og_cpu_schedule *schedule, int lanes)
{
    return og_expr_is(og_expr_mod(pool, og_loop_extent(schedule->vector), og_int(pool, lanes)), 0);
}

og_sweep og_choose_sweep(og_exprs *pool, const og_cpu_schedule *schedule, const og_cpu *cpu,
                         int interleave, og_tail tail)
{
    if (!schedule->vector)
        return (og_sweep){.wide = 1};
    int wide = schedule->lanes * interleave, narrow = schedule->lanes;
    while (wide > narrow &&
           (wide > og_loop_extent(schedule->vector)->max || wide > schedule->block))
        wide /= 2;
    if (fills(pool, schedule, wide))
        return (og_sweep){.wide = wide};
    if (tail == OG_TAIL_SCALAR && !fills(pool, schedule, narrow))
        return (og_sweep){og_loop_extent(schedule->vector)->max < schedule->block ? narrow : wide,
                          1, tail};
    /* Where masks are emulated, the code for one grows with its lanes. */
    while (tail == OG_TAIL_MASKED && narrow > 8 && !cpu->has_mask_registers &&
           !fills(pool, schedule, narrow))
        narrow /= 2;
    return (og_sweep){wide > schedule->lanes ? wide : 0, narrow,
                      fills(pool, schedule, narrow) ? OG_TAIL_NONE : tail};
}

static int chain_length(const og_value *sum)
{
    int length = 0;
    for (; sum->kind == OG_VALUE_APPLY && sum->op == OG_FMA; sum = sum->operands[2])
        length++;
    return sum->kind == OG_VALUE_CONSTANT && sum->bits == 0 ? length : 0;
}

/* Taken one after another, sums that share their factors would keep them all in registers. */
void og_order_sums(og_arena *arena, og_cpu_schedule *schedule)
{
    if (schedule->kernel->kind != OG_KERNEL_MAP || !schedule->kernel->was_contraction)
        return;
    og_value_list values = og_unguarded_values(arena, &schedule->kernel->last);
    for (int length = 1; length <= OG_MOST_COPIES; length++)
        og_each (value, values)
            if (chain_length(*value) == length)
                OG_PUSH(arena, schedule->interleaved_sums, *value);
}
