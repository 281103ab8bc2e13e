#include "passes/schedule/cpu/pack.h"

#include "target/microkernels.h"

enum {
    PANEL_LOOP = OG_FIRST_INNER - 2,
    LANE_LOOP = OG_FIRST_INNER - 1,
    FEWEST_COLUMNS = 5,
    MOST_ROWS_UNPACKED = 2, /* packing reads the factor, writes it, and has it read again */
    WIDEST_UNPACKED = 64,
    LARGEST_WIDE_PANEL = 512 * 1024, /* bytes; past that, half the width keeps it in L2 */
};

static og_panels by_last_loop(og_graph *graph, const og_kernel *kernel, const og_contraction *c)
{
    og_panels panels = {.columns = og_last_loop(kernel->outer)};
    og_each (loop, kernel->outer)
        if (*loop != panels.columns && (c->right.value->loops & (*loop)->loops))
            OG_PUSH(graph->arena, panels.batch, *loop);
    return panels;
}

bool og_choose_panels(og_graph *graph, const og_kernel *kernel, const og_contraction *c,
                      const og_target *target, og_panels *panels)
{
    const og_cpu *best = &target->variants[0];
    const og_microkernel *microkernel = og_find_microkernel(best, c);
    if (!microkernel || !c->n.count || og_last_loop(c->n) != og_last_loop(kernel->outer))
        return false;
    *panels = by_last_loop(graph, kernel, c);
    const og_expr *columns = og_loop_extent(panels->columns);
    int width = microkernel->nr, bytes = og_dtype_bytes(microkernel->right);
    int64_t row_bytes = (int64_t)width * bytes;
    if (row_bytes > 128 &&
        og_iteration_count(graph->exprs, c->k)->min > LARGEST_WIDE_PANEL / row_bytes)
        width /= 2;
    while (width / 2 >= columns->max &&
           width * og_dtype_bytes(microkernel->sum) > best->vector_bytes)
        width /= 2;
    const og_expr *lanes = og_int(graph->exprs, width);
    panels->width = width;
    panels->panel =
        og_expr_loop(graph->exprs, PANEL_LOOP, og_expr_ceil_div(graph->exprs, columns, lanes));
    panels->lane = og_expr_loop(graph->exprs, LANE_LOOP, lanes);
    return columns->max >= FEWEST_COLUMNS;
}

/* A contraction such as a depthwise convolution has the columns in both factors, so tiles would
 * not help. But a factor that many rows read across its grain is worth laying out, as one panel. */
static bool choose_one_panel(og_graph *graph, const og_kernel *kernel, const og_contraction *c,
                             og_panels *panels)
{
    const og_value *left = c->left.value, *right = c->right.value;
    const og_expr *columns = og_last_loop(kernel->outer);
    if (!c->m.count || columns != og_last_loop(c->batch) || left->kind != OG_VALUE_LOAD ||
        right->kind != OG_VALUE_LOAD)
        return false;
    const og_expr *width = og_loop_extent(columns);
    if (!og_expr_is_constant(width) || width->max < FEWEST_COLUMNS || width->max > INT32_MAX ||
        !og_is_consecutive(graph->exprs, left->index, columns) ||
        og_is_consecutive(graph->exprs, right->index, columns))
        return false;
    *panels = by_last_loop(graph, kernel, c);
    panels->width = (int)width->constant;
    panels->lane = og_expr_loop(graph->exprs, LANE_LOOP, width);
    return true;
}

static const og_expr *descend(og_exprs *pool, const og_expr *position, const og_expr *extent,
                              const og_expr *index)
{
    return og_expr_add(pool, og_expr_mul(pool, position, extent), index);
}

/* Where an element goes, in terms of the contraction's batch and inner loops. */
static const og_expr *packed_position(const og_packing *p, const og_expr *panel,
                                      const og_expr *lane)
{
    og_exprs *pool = p->program->graph->exprs;
    const og_expr *position = og_int(pool, 0);
    og_each (loop, p->panels.batch)
        position = descend(pool, position, og_loop_extent(*loop), *loop);
    position = descend(pool, position, p->panel_count, panel);
    og_each (loop, p->kernel->inner)
        position = descend(pool, position, og_loop_extent(*loop), *loop);
    return descend(pool, position, og_int(pool, p->panels.width), lane);
}

static const og_expr *add_loop(og_graph *graph, og_kernel *kernel, const og_expr *extent)
{
    const og_expr *loop = og_expr_loop(graph->exprs, kernel->outer.count, extent);
    if (loop->kind == OG_EXPR_LOOP)
        OG_PUSH(graph->arena, kernel->outer, loop);
    return loop;
}

/* A kernel that fills `count` panels from `first` on. Only the last panel needs a guard, which
 * would keep the others from being transposed in tiles. */
static og_kernel *packing_kernel(const og_packing *p, const og_expr *first, const og_expr *count,
                                 bool guarded)
{
    og_graph *graph = p->program->graph;
    og_exprs *pool = graph->exprs;
    og_values *values = &p->program->values;
    if (og_expr_is(count, 0))
        return NULL;
    og_kernel *pack = OG_NEW(graph->arena, og_kernel);
    *pack = (og_kernel){
        .kind = OG_KERNEL_MAP,
        .name = og_format(graph->arena, "%s_pack%s", p->kernel->name, guarded ? "_edge" : ""),
        .slots = p->multiply->slots,
        .symbols = p->kernel->symbols,
        .draws = p->kernel->draws,
        .faults = p->kernel->faults,
    };
    og_substitution s = {0};
    og_each (loop, p->panels.batch)
        s.by[(*loop)->number] = add_loop(graph, pack, og_loop_extent(*loop));
    const og_expr *panel = og_expr_add(pool, first, add_loop(graph, pack, count));
    og_each (loop, p->kernel->inner)
        s.by[(*loop)->number] = add_loop(graph, pack, og_loop_extent(*loop));
    const og_expr *lane = add_loop(graph, pack, og_loop_extent(p->panels.lane));
    const og_expr *column = descend(pool, panel, og_loop_extent(lane), lane);
    s.by[p->panels.columns->number] = column;

    og_rewriter rewriter = og_substituting(values, &s);
    const og_value *value = og_rewrite_value(&rewriter, p->packed);
    if (guarded)
        value = og_value_guarded(
            values,
            og_value_index(values, OG_BOOL,
                           og_expr_less(pool, column, og_loop_extent(p->panels.columns))),
            value, og_value_constant(values, (og_scalar){value->dtype, 0}));
    const og_expr *panel_size = packed_position(p, og_int(pool, 1), og_int(pool, 0));
    const og_expr *start = packed_position(p, og_int(pool, 0), og_int(pool, 0));
    const og_expr *position = descend(pool, panel, og_expr_sub(pool, panel_size, start),
                                      og_expr_add(pool, og_rewrite_index(&rewriter, start), lane));
    OG_PUSH(graph->arena, pack->last.stores, (og_store){p->kernel->slots.count, position, value});
    return pack;
}

static void prepare(og_packing *p)
{
    og_graph *graph = p->program->graph;
    og_exprs *pool = graph->exprs;
    og_values *values = &p->program->values;
    const og_contraction *c = &p->contraction;
    p->packed = c->right.element;
    const og_expr *width = og_loop_extent(p->panels.lane),
                  *columns = og_loop_extent(p->panels.columns);
    p->panel_count = og_expr_ceil_div(pool, columns, width);
    p->size = og_expr_mul(
        pool, og_expr_mul(pool, og_iteration_count(pool, p->panels.batch), p->panel_count),
        og_expr_mul(pool, og_iteration_count(pool, p->kernel->inner), width));

    const og_expr *position = packed_position(p, og_expr_div(pool, p->panels.columns, width),
                                              og_expr_mod(pool, p->panels.columns, width));
    const og_value *right =
        og_value_load(values, p->packed->dtype, p->kernel->slots.count, position);
    og_value sum = *c->sum;
    sum.operands[0] = og_value_apply(values, OG_MUL, c->left.value,
                                     og_value_cast(values, right, sum.dtype), NULL);
    og_rewriter rewriter = {.values = values};
    og_rewrite_as(&rewriter, c->sum, og_intern_value(values, sum));
    p->multiply = og_merge_inner_loops(values, og_rewrite_kernel(&rewriter, p->kernel));
    OG_PUSH(graph->arena, p->multiply->slots, (og_slot){.dtype = p->packed->dtype});

    const og_expr *whole = og_expr_div(pool, columns, width);
    const og_expr *has_rest =
        og_expr_less(pool, og_int(pool, 0), og_expr_mod(pool, columns, width));
    p->pack_whole = packing_kernel(p, og_int(pool, 0), whole, false);
    p->pack_rest = packing_kernel(p, whole, has_rest, true);
}

typedef struct {
    og_values *values;
    int *slots; /* the new number of each old one, plus 1 */
    const og_kernel *old;
    og_kernel kept; /* only its slots */
} compaction;

static int keep_slot(compaction *c, int slot)
{
    if (!c->slots[slot]) {
        OG_PUSH(c->values->graph->arena, c->kept.slots, c->old->slots.items[slot]);
        c->slots[slot] = c->kept.slots.count;
    }
    return c->slots[slot] - 1;
}

static const og_value *renumber(void *state, const og_value *value)
{
    compaction *c = state;
    og_value moved = *value;
    if (value->kind != OG_VALUE_LOAD && value->kind != OG_VALUE_ARGUMENT)
        return value;
    moved.slot = keep_slot(c, value->slot);
    return og_intern_value(c->values, moved);
}

/* Adds a step for `kernel` on those of `like`'s buffers, and of `panels`, that it uses. */
static void add_step(og_program *program, og_map *made, const og_kernel *kernel,
                     const og_step *like, og_buffer *panels)
{
    og_arena *arena = program->graph->arena;
    void **slot = og_map_slot(made, (const void *)&kernel, sizeof(void *));
    compaction *c = *slot;
    if (!c) {
        *slot = c = OG_NEW(arena, compaction);
        *c = (compaction){&program->values, OG_ARRAY(arena, int, kernel->slots.count), kernel, {0}};
        og_kernel *compact = og_rewrite_kernel(
            &(og_rewriter){.values = c->values, .value = renumber, .state = c}, kernel);
        og_each (store, compact->last.stores) {
            store->slot = keep_slot(c, store->slot);
            c->kept.slots.items[store->slot].written = true;
        }
        compact->slots = c->kept.slots;
        c->kept = *compact;
        OG_PUSH(arena, program->kernels, &c->kept);
    }
    og_step step = {.kind = OG_STEP_KERNEL,
                    .kernel = &c->kept,
                    .nodes = like->nodes,
                    .condition = like->condition};
    step.buffers.count = step.buffers.capacity = c->kept.slots.count;
    step.buffers.items = OG_ARRAY(arena, og_buffer *, step.buffers.count);
    for (int i = 0; i < kernel->slots.count; i++)
        if (c->slots[i])
            step.buffers.items[c->slots[i] - 1] =
                i < like->buffers.count ? like->buffers.items[i] : panels;
    OG_PUSH(arena, program->steps, step);
}

static bool is_panel_already(og_exprs *pool, const og_packing *p)
{
    const og_expr *width = og_loop_extent(p->panels.columns);
    if (p->packed->kind != OG_VALUE_LOAD || !og_expr_is_constant(width) ||
        width->constant > WIDEST_UNPACKED || width->constant % p->panels.width)
        return false;
    return og_is_consecutive(pool, p->packed->index, p->panels.columns);
}

typedef struct {
    og_program *program;
    const og_target *target;
    og_map packings, weights, made, demoted;
} packer;

static og_buffer *packed_weight(packer *k, const og_packing *p, const og_step *step)
{
    const og_buffer *source =
        p->packed->kind == OG_VALUE_LOAD ? step->buffers.items[p->packed->slot] : NULL;
    if (!source || source->kind != OG_BUFFER_WEIGHT)
        return NULL;
    const void *key[] = {source, p->packed->index, p->size};
    void **slot = og_map_slot(&k->weights, (void *)key, sizeof key);
    const og_tensor *tensor = *slot ? NULL : og_pack_weight(p, source->tensor);
    if (tensor) {
        og_buffer *panels = *slot =
            og_add_buffer(k->program, OG_BUFFER_WEIGHT, source->name, tensor->dtype, p->size);
        panels->tensor = tensor;
    }
    return *slot;
}

static void choose_packing(og_packing *p, const og_target *target)
{
    og_graph *graph = p->program->graph;
    if (!og_find_contraction(graph->arena, p->kernel, &p->contraction))
        return;
    if (og_choose_panels(graph, p->kernel, &p->contraction, target, &p->panels)) {
        prepare(p);
        return;
    }
    for (int tries = 0; tries < 2; tries++) {
        if (choose_one_panel(graph, p->kernel, &p->contraction, &p->panels)) {
            prepare(p);
            p->multiply->kind = OG_KERNEL_REDUCE;
            return;
        }
        p->contraction = og_swap_factors(graph->arena, p->kernel, &p->contraction);
    }
}

static og_packing *packing_for(packer *k, const og_kernel *kernel)
{
    void **slot = og_map_slot(&k->packings, (const void *)&kernel, sizeof(void *));
    if (!*slot) {
        og_packing *p = *slot = OG_NEW(k->program->graph->arena, og_packing);
        *p = (og_packing){k->program, .kernel = kernel};
        choose_packing(p, k->target);
    }
    return *slot;
}

static const og_kernel *as_reduction(packer *k, const og_kernel *kernel)
{
    void **slot = og_map_slot(&k->demoted, (const void *)&kernel, sizeof(void *));
    if (!*slot) {
        og_kernel *plain = *slot = og_copy(k->program->graph->arena, kernel, 1, sizeof *kernel);
        plain->kind = OG_KERNEL_REDUCE;
        plain->name = og_format(k->program->graph->arena, "%s_direct", kernel->name);
    }
    return *slot;
}

/* Packs at run time if there are enough rows to pay for it, which may be known only then. */
static void pack_when_it_pays(packer *k, const og_packing *p, og_step step)
{
    og_program *program = k->program;
    og_exprs *pool = program->graph->exprs;
    const og_expr *rows = og_iteration_count(pool, p->contraction.m);
    const og_expr *pays = og_expr_less(pool, og_int(pool, MOST_ROWS_UNPACKED), rows);
    bool is_known = og_expr_is_constant(pays);
    if (!og_expr_is(pays, 1)) {
        step.condition =
            is_known ? NULL : og_expr_at_most(pool, rows, og_int(pool, MOST_ROWS_UNPACKED));
        add_step(program, &k->made, as_reduction(k, p->kernel), &step, NULL);
    }
    if (og_expr_is(pays, 0))
        return;
    step.condition = is_known ? NULL : pays;
    og_buffer *panels = og_add_buffer(program, OG_BUFFER_TEMPORARY, "panels", p->packed->dtype,
                                      og_expr_mul(pool, pays, p->size));
    const og_kernel *kernels[] = {p->pack_whole, p->pack_rest, p->multiply};
    for (int i = 0; i < OG_COUNT(kernels); i++)
        if (kernels[i])
            add_step(program, &k->made, kernels[i], &step, panels);
}

static void schedule_contraction(packer *k, const og_step *step)
{
    og_program *program = k->program;
    const og_packing *p = packing_for(k, step->kernel);
    og_buffer *panels = p->packed ? packed_weight(k, p, step) : NULL;
    if (!p->packed)
        add_step(program, &k->made, as_reduction(k, step->kernel), step, NULL);
    else if (panels)
        add_step(program, &k->made, p->multiply, step, panels);
    else if (is_panel_already(program->graph->exprs, p))
        add_step(program, &k->made, step->kernel, step, NULL);
    else
        pack_when_it_pays(k, p, *step);
}

void og_pack_products(og_program *program, const og_target *target)
{
    og_arena *arena = program->graph->arena;
    packer k = {program,          target,           {.arena = arena},
                {.arena = arena}, {.arena = arena}, {.arena = arena}};
    og_program old = *program;
    program->steps.items = NULL;
    program->steps.count = program->steps.capacity = program->kernels.count = 0;
    og_each (kernel, old.kernels)
        if ((*kernel)->kind != OG_KERNEL_CONTRACT)
            program->kernels.items[program->kernels.count++] = *kernel;
    for (int i = 0; i < old.steps.count; i++) {
        const og_step *step = &old.steps.items[i];
        if (step->kernel && step->kernel->kind == OG_KERNEL_CONTRACT)
            schedule_contraction(&k, step);
        else
            OG_PUSH(arena, program->steps, *step);
        if (i < old.sizing_steps)
            program->sizing_steps = program->steps.count;
    }
}
