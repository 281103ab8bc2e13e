/* Chooses the tiles and the tasks of an attention kernel. */
#include "passes/schedule/cpu/cpu.h"
#include "passes/schedule/shared/softmax.h"
#include "target/microkernels.h"

enum {
    KEYS_PER_BLOCK = 48,      /* their scores and the queries stay in L1 together */
    ROWS_OF_ONE_REGISTER = 8, /* enough sums to keep the multipliers busy */
    SOFTMAX_COST = 24,
    /* With few queries: */
    MOST_GROUPED = 8, /* heads that one task does together */
    KEYS_PER_CHUNK = 256,
    KEYS_PER_TILE = 32,
    WIDEST_TILE = 64,
};

/* Exporters scale both factors. The queries are read once, and can take the keys' scale too. */
static void scale_queries(og_values *values, og_attention *parts)
{
    const og_value *key = parts->key;
    if (key->kind != OG_VALUE_APPLY || key->op != OG_MUL || key->operands[1]->loops)
        return;
    parts->query = og_value_apply(values, OG_MUL, parts->query, key->operands[1], NULL);
    parts->key = key->operands[0];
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

/* What a value is cast from, if that is a load along `loop`; else NULL. */
static const og_value *load_along(og_exprs *pool, const og_value *value, const og_expr *loop)
{
    while (value->kind == OG_VALUE_APPLY && !value->operands[1])
        value = value->operands[0];
    return value->kind == OG_VALUE_LOAD && !value->index->has_opaque &&
                   og_is_consecutive(pool, value->index, loop)
               ? value
               : NULL;
}

/* Grouped heads join the queries, so that their keys and values are fetched once. */
static void choose_sharers(og_arena *arena, og_cpu_attention *a)
{
    og_attention *parts = &a->parts;
    og_expr_list batch = parts->batch;
    int64_t heads = 1;
    og_each (loop, batch) {
        int64_t extent = og_loop_extent(*loop)->max;
        if ((parts->key->loops | parts->value->loops) & (*loop)->loops ||
            extent > MOST_GROUPED / heads || extent < 1)
            continue;
        heads *= extent;
        OG_PUSH(arena, a->query_loops, *loop);
        parts->batch = og_loops_without(arena, parts->batch, *loop);
    }
    if (parts->queries)
        OG_PUSH(arena, a->query_loops, parts->queries);
    a->width = (int)heads * OG_FEW_QUERIES;
}

/* `applies` says whether the call has so few. */
static void schedule_few(og_values *values, og_cpu_schedule *schedule, og_cpu_attention *a,
                         const og_expr *applies)
{
    og_arena *arena = values->graph->arena;
    og_exprs *pool = values->graph->exprs;
    choose_sharers(arena, a);
    int columns = (int)og_padded_head(a->parts.columns), width = columns & -columns;
    a->tiles[0] =
        (struct og_attention_tile){KEYS_PER_TILE, width < WIDEST_TILE ? width : WIDEST_TILE};
    a->block = KEYS_PER_CHUNK;
    a->softmax.mask = NULL;
    a->stored_dot = og_value_load(values, OG_F32, schedule->kernel->slots.count + OG_LOCAL_SCORES,
                                  a->parts.keys);
    og_rewriter reloading = {.values = values};
    og_rewrite_as(&reloading, a->parts.dot, a->stored_dot);
    a->softmax.score = og_rewrite_value(&reloading, a->softmax.score);

    const og_expr *keys = og_loop_extent(a->parts.keys), *tile = og_int(pool, KEYS_PER_TILE);
    schedule->chunks =
        og_expr_max(pool, og_expr_ceil_div(pool, keys, og_int(pool, a->block)), og_int(pool, 1));
    a->chunk_length = og_expr_mul(
        pool, og_expr_ceil_div(pool, og_expr_ceil_div(pool, keys, schedule->chunks), tile), tile);
    schedule->tasks = og_iteration_count(pool, a->parts.batch);
    const og_expr *factors[] = {applies, schedule->tasks, schedule->chunks,
                                og_iteration_count(pool, a->query_loops),
                                og_int(pool, og_record_length(&a->parts) / 2)};
    schedule->scratch_cells = og_expr_product(pool, factors, OG_COUNT(factors));
    const og_local locals[] = {
        [OG_LOCAL_QUERIES] = {OG_F32, og_padded_head(a->parts.depth) * a->width,
                              .purpose = "the queries"},
        [OG_LOCAL_SCORES] = {OG_F32, (int64_t)a->block * a->width, .purpose = "a chunk's scores"},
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
    scale_queries(values, &a->parts);
    a->softmax = og_make_online_softmax(values, &a->parts);
    a->key_load = load_along(pool, a->parts.key, a->parts.depth);
    a->value_load = load_along(pool, a->parts.value, a->parts.columns);

    /* Where the keys are the queries, few of them take no time either way. */
    const og_expr *queries = a->parts.queries ? og_loop_extent(a->parts.queries) : og_int(pool, 1);
    const og_expr *are_few =
        a->key_load && a->value_load && queries != og_loop_extent(a->parts.keys)
            ? og_expr_at_most(pool, queries, og_int(pool, OG_FEW_QUERIES))
            : og_int(pool, 0);
    if (scheduler->is_rare || og_expr_is(are_few, 1)) {
        schedule_few(values, schedule, a, are_few);
    } else {
        if (!og_expr_is(are_few, 0))
            schedule->condition = og_expr_less(pool, og_int(pool, OG_FEW_QUERIES), queries);
        a->query_blocks = og_expr_ceil_div(pool, queries, og_int(pool, a->width));
        schedule->tasks =
            og_expr_mul(pool, og_iteration_count(pool, a->parts.batch), a->query_blocks);
        add_locals(graph->arena, schedule, a);
    }
    schedule->attention = a;
    schedule->vector = a->parts.columns;
    schedule->block = (int)in_whole_registers(a->parts.columns, schedule->lanes);
    schedule->interleave = 1;
    schedule->sweep = og_choose_sweep(pool, schedule, scheduler->cpu, 1, OG_TAIL_MASKED);
    schedule->cost = (int)(og_loop_extent(a->parts.depth)->constant +
                           og_loop_extent(a->parts.columns)->constant) +
                     SOFTMAX_COST;
}
