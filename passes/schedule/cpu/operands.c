/* Chooses what a product's microkernel is given. A factor that is computed, and not just loaded, is
 * staged in a local if the tiles would otherwise compute it many times. */
#include "passes/schedule/cpu/cpu.h"
#include "passes/schedule/cpu/panels.h"

#include <assert.h>

enum {
    RUN_LOOP = OG_MAX_LOOPS - 1,
    LARGEST_LOCAL = 2 << 20, /* bytes */
    FEWEST_LANES = 4,        /* with fewer, staging costs as much as it saves */
    MOST_LANES = 32,
    STAGING_COST = 4, /* in vector instructions, for going through L2 */
    LONGEST_WRITTEN_OUT = 16,
};

typedef struct {
    og_values *values;
    og_exprs *pool;
    og_arena *arena;
    og_cpu_schedule *schedule;
    og_cpu_product *product;
    const og_contraction *contraction;
} chooser;

static const og_value *substituted(og_values *values, const og_value *value, og_substitution *s)
{
    og_rewriter rewriter = og_substituting(values, s);
    return og_rewrite_value(&rewriter, value);
}

static const og_value *operand(const chooser *c, og_factor factor, og_dtype dtype)
{
    return og_value_cast(c->values, c->product->word ? factor.element : factor.value, dtype);
}

static og_expr_list loops_between(og_expr_list loops, int begin, int end)
{
    return (og_expr_list){loops.items + begin, end - begin, end - begin};
}

/* `outer`, and then a point of `loops`, as one position. */
static const og_expr *flattened(og_exprs *pool, const og_expr *outer, og_expr_list loops)
{
    og_each (loop, loops)
        outer = og_expr_add(pool, og_expr_mul(pool, outer, og_loop_extent(*loop)), *loop);
    return outer;
}

/* Whether a local can have `copies` of a dtype for each of the contraction's terms. */
static bool has_room(const chooser *c, og_dtype dtype, int copies)
{
    const og_expr *depth = og_iteration_count(c->pool, c->contraction->k);
    return og_expr_is_constant(depth) &&
           depth->constant <= LARGEST_LOCAL / og_dtype_bytes(dtype) / copies;
}

/* Returns its slot. */
static int add_local(const chooser *c, og_dtype dtype, int64_t copies, og_expr_list loops,
                     const char *purpose)
{
    int64_t count = copies * og_iteration_count(c->pool, loops)->constant;
    OG_PUSH(c->arena, c->schedule->locals, (og_local){dtype, count, .purpose = purpose});
    return c->schedule->kernel->slots.count + c->schedule->locals.count - 1;
}

static bool go_together(const chooser *c, const og_value *value, const og_expr *outer,
                        const og_expr *inner)
{
    og_value_list parts = og_values_under(c->arena, value);
    og_each (part, parts) {
        if (!(*part)->index)
            continue;
        const og_expr *across = og_expr_stride(c->pool, (*part)->index, outer);
        const og_expr *along = og_expr_stride(c->pool, (*part)->index, inner);
        if (!across || !along || across != og_expr_mul(c->pool, along, og_loop_extent(inner)))
            return false;
    }
    return true;
}

/* A staging of `value` whose lanes go along as many of the last of `loops` as are one run to it.
 * `s` is set to put that run in their place. */
static og_staging along_last_run(const chooser *c, const og_value *value, og_expr_list loops,
                                 og_substitution *s)
{
    int first = loops.count - 1;
    while (first > 0 && go_together(c, value, loops.items[first - 1], loops.items[first]))
        s->by[loops.items[--first]->number] = og_int(c->pool, 0);
    const og_expr *length = og_iteration_count(c->pool, loops_between(loops, first, loops.count));
    og_staging staging = {loops_between(loops, 0, first), .lanes = MOST_LANES};
    staging.vector = s->by[og_last_loop(loops)->number] = og_expr_loop(c->pool, RUN_LOOP, length);
    while (length->constant % staging.lanes)
        staging.lanes /= 2;
    return staging;
}

static void add_store(const chooser *c, og_staging *staging, const og_value *place,
                      const og_value *value, og_substitution *s)
{
    OG_PUSH(c->arena, staging->stage.stores,
            (og_store){place->slot, substituted(c->values, place, s)->index,
                       substituted(c->values, value, s)});
}

static void choose_left(const chooser *c)
{
    og_cpu_product *p = c->product;
    og_expr_list k = c->contraction->k;
    const og_value *left = p->left = operand(c, c->contraction->left, p->microkernel->left);
    if (left->kind == OG_VALUE_LOAD || !left->touches_memory ||
        !has_room(c, left->dtype, p->microkernel->mr))
        return;
    og_substitution s = {0};
    og_staging staging = along_last_run(c, left, k, &s);
    if (staging.lanes < FEWEST_LANES)
        return;
    int slot = add_local(c, left->dtype, p->microkernel->mr, k, "a tile's left factor");
    p->left = og_value_load(c->values, left->dtype, slot, flattened(c->pool, p->row, k));
    add_store(c, &staging, p->left, left, &s);
    p->left_staging = staging;
}

/* `value` by panel and `lane`, where each column has `terms` lanes. */
static const og_value *by_panel(const chooser *c, const og_value *value, const og_expr *lane,
                                int terms)
{
    const og_panels *panels = &c->product->panels;
    og_substitution s = {0};
    s.by[panels->columns->number] =
        og_expr_add(c->pool, og_expr_scale(c->pool, panels->panel, panels->width),
                    og_expr_div(c->pool, lane, og_int(c->pool, terms)));
    if (terms > 1)
        s.by[c->product->word->number] = og_expr_mod(c->pool, lane, og_int(c->pool, terms));
    return substituted(c->values, value, &s);
}

/* Of the loads in the right factor, the one with the most to read. */
static const og_value *main_load(const chooser *c)
{
    const og_value *found = NULL;
    og_value_list parts = og_values_under(c->arena, c->contraction->right.value);
    og_each (part, parts)
        if ((*part)->kind == OG_VALUE_LOAD &&
            ((*part)->loops & c->product->panels.columns->loops) &&
            (!found || __builtin_popcountll((*part)->loops) > __builtin_popcountll(found->loops)))
            found = *part;
    return found;
}

/* The last loops are written out if they only take apart what has been loaded. */
static int count_rolled(const chooser *c, const og_value *load)
{
    og_expr_list k = c->contraction->k;
    int rolled = k.count - (c->product->panels.word > 1);
    for (int64_t copies = 1; rolled > og_loops_outside_sums(c->product); rolled--) {
        const og_expr *loop = k.items[rolled - 1], *extent = og_loop_extent(loop);
        if ((load->loops & loop->loops) || !og_expr_is_constant(extent) ||
            extent->constant > LONGEST_WRITTEN_OUT / copies)
            break;
        copies *= extent->constant;
    }
    return rolled;
}

/* Panels that run through memory without a gap are fetched ahead. */
static void choose_prefetch(const chooser *c, const og_value *load)
{
    og_cpu_product *p = c->product;
    og_expr_list read = {0};
    og_each (loop, c->contraction->k)
        if (load->loops & (*loop)->loops)
            OG_PUSH(c->arena, read, *loop);
    load = by_panel(c, load, p->panels.lane, 1);
    int last = read.count - 1 - (p->panels.word > 1);
    const og_expr *stride =
        last < 0 ? NULL : og_expr_stride(c->pool, load->index, read.items[last]);
    if (!stride || !og_expr_is(stride, (int64_t)p->panels.width * p->panels.word))
        return;
    p->prefetched = load;
    p->column_bytes =
        og_expr_scale(c->pool, og_iteration_count(c->pool, read), og_dtype_bytes(load->dtype));
}

static int decoding_cost(const chooser *c, const og_value *value)
{
    int cost = 0;
    og_value_list parts = og_values_under(c->arena, value);
    og_each (part, parts)
        if ((*part)->kind == OG_VALUE_APPLY && ((*part)->loops & c->product->right_lane->loops))
            cost += og_op_cost((*part)->op, (*part)->dtype);
    return cost;
}

static void stage_right(const chooser *c)
{
    og_cpu_product *p = c->product;
    og_expr_list k = c->contraction->k, written_out = loops_between(k, p->direct.rolled, k.count);
    const og_value *right = p->direct.right;
    const og_expr *width = og_int(c->pool, p->panels.width);
    int slot =
        add_local(c, right->dtype, og_panels_per_block(c->pool, p)->constant * width->constant, k,
                  "a block of the right factor");
    const og_expr *row =
        flattened(c->pool, og_expr_sub(c->pool, p->panels.panel, p->first_panel), k);
    p->staged.right =
        og_value_load(c->values, right->dtype, slot,
                      og_expr_add(c->pool, og_expr_mul(c->pool, row, width), p->right_lane));
    p->staged.rolled = k.count;
    p->right_staging = (og_staging){loops_between(k, 0, p->direct.rolled), .vector = p->right_lane,
                                    .lanes = p->nr};
    for (int64_t copy = 0; copy < og_iteration_count(c->pool, written_out)->constant; copy++) {
        og_substitution s = {0};
        int64_t rest = copy;
        for (int i = written_out.count - 1; i >= 0; i--) {
            int64_t extent = og_loop_extent(written_out.items[i])->constant;
            s.by[written_out.items[i]->number] = og_int(c->pool, rest % extent);
            rest /= extent;
        }
        add_store(c, &p->right_staging, p->staged.right, right, &s);
    }
}

static void choose_right(const chooser *c)
{
    og_cpu_product *p = c->product;
    const og_value *load = main_load(c);
    const og_value *right = operand(c, c->contraction->right, p->microkernel->right);
    p->direct.right = by_panel(c, right, p->right_lane, og_terms_per_word(p->microkernel));
    p->direct.rolled = count_rolled(c, load);
    choose_prefetch(c, load);

    /* Instructions for words have too little to decode. */
    int cost = p->word ? 0 : decoding_cost(c, p->direct.right);
    p->is_staged = og_int(c->pool, 0);
    if (cost && has_room(c, right->dtype, p->panels.width))
        p->is_staged = og_expr_less(
            c->pool, og_int(c->pool, (int64_t)p->microkernel->mr * (1 + STAGING_COST / cost)),
            og_iteration_count(c->pool, c->contraction->m));
    if (p->is_staged->max > 0)
        stage_right(c);
}

static const og_value *sum_of(const chooser *c, const og_value *terms)
{
    return og_intern_value(
        c->values,
        (og_value){.kind = OG_VALUE_REDUCED, .op = OG_ADD, .dtype = OG_I32, .operands = {terms}});
}

static const og_value *times(const chooser *c, const og_value *a, const og_value *b)
{
    return og_value_apply(c->values, OG_MUL, a, b, NULL);
}

/* The sum of left * (right - zero) is that of left * right, less zero times that of left. Returns
 * what is to be added for it. */
static const og_value *zero_point_term(const chooser *c)
{
    og_cpu_product *p = c->product;
    og_expr_list k = c->contraction->k, block = c->contraction->block;
    og_expr_list blocks = loops_between(k, 0, k.count - block.count);
    const og_value *terms = og_value_cast(c->values, c->contraction->left.element, OG_I32);
    og_substitution s = {0};
    p->left_sums = along_last_run(c, terms, block, &s);
    p->left_sums.summed = p->left_sums.loops;
    p->left_sums.loops = blocks;
    const og_value *total = sum_of(c, substituted(c->values, terms, &s));
    OG_PUSH(c->arena, p->left_sums.stage.reductions, total);

    const og_value *scaled = og_value_apply(
        c->values, OG_NEGATIVE,
        times(c, og_value_cast(c->values, total, OG_F32), c->contraction->left.scale), NULL, NULL);
    const og_value *zero = og_value_cast(c->values, c->contraction->right.zero, OG_F32);
    bool is_shared = !(zero->loops & p->panels.columns->loops);
    int slot = add_local(c, OG_F32, p->microkernel->mr, blocks, "the sums of a tile's left blocks");
    const og_value *kept =
        og_value_load(c->values, OG_F32, slot, flattened(c->pool, p->row, blocks));
    OG_PUSH(c->arena, p->left_sums.stage.stores,
            (og_store){slot, kept->index, is_shared ? times(c, scaled, zero) : scaled});
    return is_shared ? kept : times(c, kept, zero);
}

static void choose_rescaling(const chooser *c)
{
    og_cpu_product *p = c->product;
    const og_factor *left = &c->contraction->left, *right = &c->contraction->right;
    /* The emitter is given both sums, so a rewriting must leave them as they are. */
    p->block_sum = sum_of(c, og_value_constant(c->values, (og_scalar){OG_I32, 0}));
    const og_value *sum = og_value_cast(c->values, p->block_sum, OG_F32);
    sum = right->zero ? og_value_apply(c->values, OG_FMA, sum, left->scale, zero_point_term(c))
                      : times(c, sum, left->scale);
    p->rescaled = og_value_apply(c->values, OG_FMA, by_panel(c, sum, p->panels.lane, 1),
                                 by_panel(c, right->scale, p->panels.lane, 1), c->contraction->sum);
}

void og_choose_operands(og_values *values, og_cpu_schedule *schedule, og_cpu_product *p)
{
    og_graph *graph = values->graph;
    chooser c = {values, graph->exprs, graph->arena, schedule, p, &p->contraction};
    int terms = og_terms_per_word(p->microkernel);
    p->word = terms > 1 ? og_last_loop(p->contraction.k) : NULL;
    assert(!p->word || og_expr_is(og_loop_extent(p->word), terms));
    p->right_lane =
        og_expr_loop(c.pool, OG_LANE_LOOP, og_int(c.pool, (int64_t)p->panels.width * terms));
    p->row = og_expr_loop(c.pool, OG_ROW_LOOP, og_int(c.pool, p->microkernel->mr));
    p->first_panel = og_expr_loop(c.pool, OG_FIRST_PANEL_LOOP,
                                  og_expr_ceil_div(c.pool, og_loop_extent(p->panels.columns),
                                                   og_loop_extent(p->panels.lane)));
    choose_left(&c);
    if (p->microkernel->sum != p->contraction.sum->dtype)
        choose_rescaling(&c);
    choose_right(&c);
}
