/* Chooses the tiles and the tasks of an attention kernel. */
#include "passes/schedule/cpu/cpu.h"
#include "target/microkernels.h"

#include <math.h>

enum {
    KEYS_PER_BLOCK = 48,      /* their scores and the queries stay in L1 together */
    ROWS_OF_ONE_REGISTER = 8, /* enough sums to keep the multipliers busy */
    SOFTMAX_COST = 24,
};

/* A division would take as long as the dot product. The sum has no fixed rounding to lose. */
static const og_value *scale_by_multiplying(void *state, const og_value *value)
{
    og_values *values = state;
    const og_value *divisor = value->operands[1];
    if (value->kind != OG_VALUE_APPLY || value->op != OG_DIV || value->stage != 1 ||
        divisor->kind != OG_VALUE_CONSTANT)
        return value;
    og_scalar inverse =
        og_scalar_from_float(OG_F32, 1 / og_scalar_to_float((og_scalar){OG_F32, divisor->bits}));
    if (!isnormal((float)og_scalar_to_float(inverse)))
        return value;
    return og_value_apply(values, OG_MUL, value->operands[0], og_value_constant(values, inverse),
                          NULL);
}

static void choose_values(og_values *values, og_cpu_attention *a)
{
    const og_value *zero = og_value_constant(values, (og_scalar){OG_F32, 0});
    og_rewriter scaling = {.values = values, .value = scale_by_multiplying, .state = values};
    a->score = og_rewrite_value(&scaling, a->parts.score);
    og_rewriter without_dots = {.values = values};
    og_rewrite_as(&without_dots, a->parts.dot, zero);
    a->mask = og_rewrite_value(&without_dots, a->score);
    a->mask = a->mask->loops & a->parts.keys->loops ? a->mask : NULL;
    a->exponent = og_intern_value(values, (og_value){.kind = OG_VALUE_REDUCED,
                                                     .op = OG_MAXIMUM,
                                                     .dtype = OG_F32,
                                                     .operands = {zero}});
    a->exponential = og_expand_value(
        values, og_value_apply(values, OG_EXP_NONPOSITIVE, a->exponent, NULL, NULL));
}

static int64_t in_whole_registers(const og_expr *loop, int lanes)
{
    return (og_loop_extent(loop)->constant + lanes - 1) / lanes * lanes;
}

static void add_locals(og_arena *arena, og_cpu_schedule *schedule, const og_cpu_attention *a)
{
    int64_t depth = in_whole_registers(a->parts.depth, schedule->lanes);
    int64_t columns = in_whole_registers(a->parts.columns, schedule->lanes);
    const og_local locals[] = {
        [OG_LOCAL_QUERIES] = {OG_F32, depth * a->width, .purpose = "the queries"},
        [OG_LOCAL_SCORES] = {OG_F32, (int64_t)(a->block + 1) * a->width,
                             .purpose = "a block's scores, and the totals"},
        [OG_LOCAL_SUMS] = {OG_F32, columns * a->width, .purpose = "the weighted sums"},
        [OG_LOCAL_ROWS] = {OG_F32, (depth > columns ? depth : columns) * a->width,
                           .purpose = "queries and sums, by rows"},
    };
    for (int i = 0; i < OG_COUNT(locals); i++)
        OG_PUSH(arena, schedule->locals, locals[i]);
}

void og_schedule_attention(const og_cpu_scheduler *scheduler, og_cpu_schedule *schedule)
{
    og_graph *graph = scheduler->program->graph;
    og_exprs *pool = graph->exprs;
    og_values *values = &scheduler->program->values;
    const og_microkernel *microkernel = og_f32_microkernel(scheduler->cpu);
    schedule->kernel = og_expand_math(values, schedule->kernel);
    schedule->lanes = scheduler->cpu->vector_bytes / og_dtype_bytes(OG_F32);
    og_cpu_attention *a = OG_NEW(graph->arena, og_cpu_attention);
    *a = (og_cpu_attention){
        og_attention_of(graph->arena, schedule->kernel),
        {{microkernel->mr, microkernel->nr}, {ROWS_OF_ONE_REGISTER, schedule->lanes}},
        microkernel->nr,
        .block = KEYS_PER_BLOCK};
    const og_expr *queries = a->parts.queries ? og_loop_extent(a->parts.queries) : og_int(pool, 1);
    a->query_blocks = og_expr_ceil_div(pool, queries, og_int(pool, a->width));
    choose_values(values, a);
    add_locals(graph->arena, schedule, a);

    schedule->attention = a;
    schedule->tasks = og_expr_mul(pool, og_iteration_count(pool, a->parts.batch), a->query_blocks);
    schedule->vector = a->parts.columns;
    schedule->block = (int)in_whole_registers(a->parts.columns, schedule->lanes);
    schedule->interleave = 1;
    schedule->sweep = og_choose_sweep(pool, schedule, scheduler->cpu, 1, OG_TAIL_MASKED);
    schedule->cost = (int)(og_loop_extent(a->parts.depth)->constant +
                           og_loop_extent(a->parts.columns)->constant) +
                     SOFTMAX_COST;
}
