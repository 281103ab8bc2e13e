/* Counts a step's bytes and operations. */
#include "driver/inspect/work.h"

#include "ir/schedule/schedule.h"
#include "ir/sharding/exchange.h"

bool og_step_computes(const og_sizes *sizes, const og_step *step)
{
    return (step->kind == OG_STEP_KERNEL || step->kind == OG_STEP_CALL) &&
           (!step->condition || step->count || og_guess_size(sizes, step->condition));
}

const og_step *og_served_step(const og_sizes *sizes, const og_step *step)
{
    const og_program *program = sizes->graph->program;
    const og_step *end = program->steps.items + program->steps.count, *served = step;
    for (const og_step *next = step + 1;
         next < end && step->nodes.count && next->nodes.items == step->nodes.items; next++)
        served = og_step_computes(sizes, next) ? next : served;
    return served;
}

const char *og_step_name(const og_step *step)
{
    if (step->kernel)
        return step->kernel->name;
    return step->node->op == OG_COLLECTIVE ? og_exchange_name(step->node->attributes.exchange)
                                           : og_ops[step->node->op].name;
}

bool og_step_writes(const og_step *step, int slot)
{
    return step->kernel ? step->kernel->slots.items[slot].written : slot == 1;
}

typedef struct {
    const og_sizes *sizes;
    og_arena *arena;
    og_exprs *pool;
    const og_kernel *kernel;
    og_map seen;
    og_value_list pending;
} counter;

/* How many values something takes that changes with just these loops. */
static const og_expr *iterations(const counter *c, og_loop_set loops)
{
    const og_expr *count = og_int(c->pool, 1);
    og_expr_list nests[] = {c->kernel->outer, c->kernel->inner};
    for (int i = 0; i < OG_COUNT(nests); i++)
        og_each (loop, nests[i])
            if ((*loop)->loops & loops)
                count = og_expr_mul(c->pool, count, og_loop_extent(*loop));
    return count;
}

static void add_to(const counter *c, const og_expr **total, const og_expr *count, int64_t factor)
{
    *total = og_expr_add(c->pool, *total ? *total : og_int(c->pool, 0),
                         og_expr_scale(c->pool, count, factor));
}

/* `accesses` is by slot. Those that overlap cannot come to more than the whole buffer, which
 * for a tile is seen to later. */
static const og_expr *bytes_touched(const counter *c, const og_step *step,
                                    const og_expr *const *accesses)
{
    const og_expr *total = og_int(c->pool, 0);
    for (int slot = 0; slot < step->buffers.count; slot++) {
        const og_buffer *buffer = step->buffers.items[slot];
        if (!accesses[slot] || buffer->is_per_tile)
            continue;
        const og_expr *whole = og_element_count(c->pool, buffer->shape);
        bool partly =
            step->count || og_guess_size(c->sizes, accesses[slot]) < og_guess_size(c->sizes, whole);
        add_to(c, &total, partly ? accesses[slot] : whole, og_dtype_bytes(buffer->dtype));
    }
    return total;
}

static void count_bytes(const counter *c, const og_step *step, og_work *work)
{
    const og_expr **loads = OG_ARRAY(c->arena, const og_expr *, step->buffers.count);
    const og_expr **stores = OG_ARRAY(c->arena, const og_expr *, step->buffers.count);
    og_value_list values = og_kernel_values(c->arena, c->kernel);
    og_each (value, values)
        if ((*value)->kind == OG_VALUE_LOAD)
            add_to(c, &loads[(*value)->slot], iterations(c, (*value)->index->loops), 1);
    for (int stage = 0; stage <= c->kernel->stages.count; stage++)
        og_each (store, og_stage_of(c->kernel, stage)->stores)
            add_to(c, &stores[store->slot], iterations(c, store->index->loops), 1);
    work->bytes_read = bytes_touched(c, step, loads);
    work->bytes_written = bytes_touched(c, step, stores);
}

static int flops_of(og_op op)
{
    switch (op) {
    case OG_FMA: return 2;
    case OG_ADD:
    case OG_SUB:
    case OG_MUL:
    case OG_DIV:
    case OG_SQRT:
    case OG_MINIMUM:
    case OG_MAXIMUM: return 1;
    default: return 0;
    }
}

static void count_value(const counter *c, const og_value *value, og_work *work)
{
    bool accumulates = value->kind == OG_VALUE_REDUCED || value->kind == OG_VALUE_RUNNING;
    if (!accumulates && (value->kind != OG_VALUE_APPLY || value->op == OG_BITCAST))
        return;
    const og_expr *count = iterations(c, value->loops | (accumulates ? OG_INNER_LOOPS : 0));
    og_op op = value->kind == OG_VALUE_RUNNING ? OG_ADD : value->op;
    int flops = og_dtype_is(value->dtype, OG_FLOATING) ? flops_of(op) : 0;
    add_to(c, &work->operations, count, flops ? flops : 1);
    add_to(c, &work->flops, count, flops);
    add_to(c, &work->f64_flops, count, value->dtype == OG_F64 ? flops : 0);
    if (!og_dtype_is(value->dtype, OG_INTEGER))
        return;
    add_to(c, &work->integer_operations, count, flops_of(op));
    if (value->kind == OG_VALUE_REDUCED && op == OG_ADD && value->operands[0]->op == OG_MUL)
        add_to(c, &work->flops, count, 2);
}

static void reach(void *state, const og_value *value)
{
    counter *c = state;
    void **seen = og_map_slot(&c->seen, &value->id, sizeof value->id);
    if (!*seen)
        OG_PUSH(c->arena, c->pending, value);
    *seen = c;
}

static void count_operations(counter *c, og_work *work)
{
    for (int stage = 0; stage <= c->kernel->stages.count; stage++)
        og_each (store, og_stage_of(c->kernel, stage)->stores)
            reach(c, store->value);
    while (c->pending.count) {
        const og_value *value = c->pending.items[--c->pending.count];
        if (value->kind == OG_VALUE_APPLY && value->op == OG_RARELY) {
            reach(c, value->operands[0]);
            reach(c, value->operands[2]);
        } else {
            count_value(c, value, work);
            og_visit_parts(value, reach, c);
        }
    }
}

/* The products and sums of a microkernel that has several terms in each lane. */
static void count_dots(const counter *c, const og_step *step, og_work *work)
{
    const og_cpu_product *product = step->schedule && step->schedule->cpus.count
                                        ? step->schedule->cpus.items[0]->product
                                        : NULL;
    if (!product || product->microkernel->kr == 1)
        return;
    const og_microkernel *microkernel = product->microkernel;
    const og_expr *terms = iterations(c, OG_OUTER_LOOPS | OG_INNER_LOOPS);
    work->dense_flops = og_expr_scale(c->pool, terms, 2);
    work->density = microkernel->dot == OG_DOT_SMMLA ? 8 : 4 / og_dtype_bytes(microkernel->left);
    add_to(c, &work->integer_operations, terms, product->block_sum ? 2 : 0);
}

/* Its two products, as if no mask hid any key. */
static void count_attention(const counter *c, og_work *work)
{
    og_attention a = og_attention_of(c->arena, c->kernel);
    const og_expr *scores = iterations(c, ~(a.depth->loops | a.columns->loops));
    int64_t terms = og_loop_extent(a.depth)->constant + og_loop_extent(a.columns)->constant;
    work->operations = work->flops = og_expr_scale(c->pool, scores, 2 * terms);
}

static bool has_no_points(const og_sizes *sizes, const og_kernel *kernel)
{
    og_each (loop, kernel->outer)
        if (og_guess_size(sizes, og_loop_extent(*loop)) == 0)
            return true;
    return false;
}

static og_work work_of_one_launch(const og_sizes *sizes, const og_step *step)
{
    const og_graph *graph = sizes->graph;
    const og_expr *none = og_int(graph->exprs, 0);
    og_work work = {none, none, none, none, none, none, none, .density = 4};
    if (!step->kernel) {
        work.bytes_read = step->buffers.items[0]->bytes;
        work.bytes_written = step->buffers.items[1]->bytes;
        return work;
    }
    if (has_no_points(sizes, step->kernel))
        return work; /* not even what the empty loop leaves unchanged, such as a bias, is read */
    counter c = {sizes, graph->arena, graph->exprs,
                 og_expand_math(&graph->program->values, step->kernel), .seen.arena = graph->arena};
    count_bytes(&c, step, &work);
    if (step->kernel->kind == OG_KERNEL_ATTENTION) {
        count_attention(&c, &work);
        return work;
    }
    count_operations(&c, &work);

    /* What a math function does with integers is no arithmetic of the user's. */
    og_work as_written = {0};
    c = (counter){sizes, graph->arena, graph->exprs, step->kernel, .seen.arena = graph->arena};
    count_operations(&c, &as_written);
    work.integer_operations = as_written.integer_operations ? as_written.integer_operations : none;
    count_dots(&c, step, &work);
    return work;
}

/* What is done twice at the borders of tiles is not counted. */
og_work og_step_work(const og_sizes *sizes, const og_step *step)
{
    og_work work = work_of_one_launch(sizes, step);
    if (!step->count)
        return work;
    og_exprs *pool = sizes->graph->exprs;
    const og_expr *points = og_expr_mul(pool, og_iteration_count(pool, step->kernel->outer),
                                        og_iteration_count(pool, step->kernel->inner));
    const og_expr **totals[] = {
        &work.bytes_read, &work.bytes_written, &work.operations,        &work.flops,
        &work.f64_flops,  &work.dense_flops,   &work.integer_operations};
    for (int i = 0; i < OG_COUNT(totals); i++) {
        const og_expr *all = og_expr_scale(pool, step->count, og_guess_size(sizes, *totals[i]));
        *totals[i] = og_expr_div(pool, all, og_int(pool, og_guess_size(sizes, points)));
    }
    const og_expr *most = og_int(pool, 0);
    og_each (buffer, step->buffers)
        if (!(*buffer)->is_per_tile &&
            !step->kernel->slots.items[buffer - step->buffers.items].written)
            most = og_expr_add(pool, most,
                               og_expr_scale(pool, og_element_count(pool, (*buffer)->shape),
                                             og_dtype_bytes((*buffer)->dtype)));
    if (og_guess_size(sizes, most) < og_guess_size(sizes, work.bytes_read))
        work.bytes_read = most;
    return work;
}
