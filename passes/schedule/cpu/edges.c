/* Finds where the guards of a map change, for machines on which a masked load is slow. */
#include "passes/schedule/cpu/cpu.h"

/* A second body is worth compiling if rows may be long, and masks are much of the work. */
enum { FEWEST_VECTORS = 4, COSTLIEST = 64, MOST_OF_PADDING = 4 };

/* A comparison of indices that are linear in `loop`, or its negation. */
static bool changes_once(og_exprs *pool, const og_expr *condition, const og_expr *loop)
{
    if (condition->kind == OG_EXPR_SUM && condition->term_count == 1)
        condition = condition->terms[0].factor;
    return condition->kind == OG_EXPR_LESS && !condition->has_opaque &&
           og_expr_stride(pool, condition->lhs, loop) && og_expr_stride(pool, condition->rhs, loop);
}

static bool add_edge(og_graph *graph, og_cpu_schedule *schedule, const og_value *condition)
{
    og_exprs *pool = graph->exprs;
    const og_expr *vector = schedule->vector;
    if (condition->kind != OG_VALUE_INDEX || !(condition->loops & vector->loops) ||
        !changes_once(pool, condition->index, vector))
        return false;
    og_each (edge, schedule->edges)
        if (edge->condition == condition)
            return false;
    og_exprs_take_overflow(pool);
    const og_expr *last_lane = og_expr_offset(pool, vector, schedule->sweep.wide - 1);
    const og_expr *there = og_expr_replace(pool, condition->index, vector, last_lane);
    if (og_exprs_take_overflow(pool))
        return false;
    OG_PUSH(graph->arena, schedule->edges, (og_edge){condition, there});
    return true;
}

/* AVX2 masks such a load for next to nothing, and with no branch. */
static bool pads_words(const og_value *guard, const og_cpu *cpu)
{
    return cpu->architecture == OG_X86_64 && og_dtype_bytes(guard->dtype) == 4 &&
           !guard->operands[2]->touches_memory;
}

void og_find_edges(og_graph *graph, og_cpu_schedule *schedule, const og_cpu *cpu)
{
    const og_kernel *kernel = schedule->kernel;
    int wide = schedule->sweep.wide, of_padding = 0;
    if (cpu->has_mask_registers || kernel->kind != OG_KERNEL_MAP || !schedule->vector || wide < 2 ||
        og_loop_extent(schedule->vector)->max < (int64_t)FEWEST_VECTORS * wide ||
        schedule->cost > COSTLIEST || kernel->draws)
        return;
    og_value_list values = og_stage_values(graph->arena, &kernel->last);
    og_each (value, values)
        if ((*value)->kind == OG_VALUE_GUARDED && (*value)->touches_memory &&
            add_edge(graph, schedule, (*value)->operands[0]))
            of_padding += pads_words(*value, cpu);
    if (of_padding > MOST_OF_PADDING) /* as a filter's taps have, and each would need a branch */
        schedule->edges.count = 0;
}
