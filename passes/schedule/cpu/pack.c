#include "passes/schedule/cpu/pack.h"

enum {
    MOST_ROWS_UNPACKED = 2, /* packing reads the factor, writes it, and has it read again */
    WIDEST_UNPACKED = 64,
    MOST_PARTS = 8,
};

static const og_expr *descend(og_exprs *pool, const og_expr *position, const og_expr *extent,
                              const og_expr *index)
{
    return og_expr_add(pool, og_expr_mul(pool, position, extent), index);
}

static const og_expr *panel_count(const og_packing *p)
{
    return og_expr_ceil_div(p->program->graph->exprs, og_loop_extent(p->panels.columns),
                            og_loop_extent(p->panels.lane));
}

const og_expr *og_packed_position(const og_packing *p, const og_part *part, const og_expr *panel,
                                  const og_expr *lane)
{
    og_exprs *pool = p->program->graph->exprs;
    const og_expr *position = og_int(pool, 0);
    og_each (loop, part->batch)
        position = descend(pool, position, og_loop_extent(*loop), *loop);
    position = descend(pool, position, panel_count(p), panel);
    og_each (loop, part->depth)
        position = descend(pool, position, og_loop_extent(*loop), *loop);
    if (part->in_words)
        position = descend(pool, position, p->words.count, p->words.number);
    position = descend(pool, position, og_int(pool, p->panels.width), lane);
    return part->in_words ? descend(pool, position, og_int(pool, p->panels.word), p->words.term)
                          : position;
}

static bool is_ragged(const og_packing *p)
{
    return !og_expr_is(p->words.is_new, 1);
}

static void add_part(og_packing *p, const og_value *value)
{
    og_graph *graph = p->program->graph;
    og_part part = {value, .in_words = (value->loops & p->words.loop->loops) || is_ragged(p)};
    og_each (loop, p->panels.batch)
        if (value->loops & (*loop)->loops)
            OG_PUSH(graph->arena, part.batch, *loop);
    og_each (loop, p->kernel->inner)
        if (*loop != p->words.loop && (value->loops & (*loop)->loops))
            OG_PUSH(graph->arena, part.depth, *loop);
    const og_expr *words = og_expr_scale(graph->exprs, p->words.count, p->panels.word);
    const og_expr *extents[] = {og_iteration_count(graph->exprs, part.batch), panel_count(p),
                                og_iteration_count(graph->exprs, part.depth),
                                og_loop_extent(p->panels.lane), words};
    part.size = og_expr_product(graph->exprs, extents, OG_COUNT(extents) - !part.in_words);
    OG_PUSH(graph->arena, p->parts, part);
}

/* Makes a part of each load that changes with the columns. False if the factor cannot be computed
 * from those, in lanes past the last column too; or if zeros in them might not give a zero. */
static bool add_loads(og_packing *p)
{
    const og_factor *right = &p->contraction.right;
    og_value_list values = og_values_under(p->program->graph->arena, right->value);
    og_each (item, values) {
        const og_value *value = *item;
        if (value->kind == OG_VALUE_GUARDED || value->kind == OG_VALUE_CHECKED ||
            value->op == OG_RANDOM)
            return false;
        if (value->kind != OG_VALUE_LOAD || !(value->loops & p->panels.columns->loops))
            continue;
        add_part(p, value);
        if (!og_has_constant_strides(p, &p->parts.items[p->parts.count - 1]))
            return false;
    }
    return p->parts.count > 0 && p->parts.count <= MOST_PARTS &&
           (!is_ragged(p) || right->element->kind == OG_VALUE_LOAD);
}

static og_kernel *reading_panels(const og_packing *p)
{
    og_graph *graph = p->program->graph;
    og_values *values = &p->program->values;
    const og_expr *width = og_loop_extent(p->panels.lane);
    const og_expr *panel = og_expr_div(graph->exprs, p->panels.columns, width);
    const og_expr *lane = og_expr_mod(graph->exprs, p->panels.columns, width);
    og_substitution s = {0};
    s.by[p->words.loop->number] = p->words.position;
    og_rewriter in_words = og_substituting(values, &s), from_panels = og_substituting(values, &s);
    for (int i = 0; i < p->parts.count; i++) {
        const og_part *part = &p->parts.items[i];
        og_rewrite_as(&from_panels, part->value,
                      og_value_load(values, part->value->dtype, p->kernel->slots.count + i,
                                    og_packed_position(p, part, panel, lane)));
    }
    og_value sum = *p->contraction.sum;
    sum.operands[0] =
        og_value_apply(values, OG_MUL, og_rewrite_value(&in_words, p->contraction.left.value),
                       og_rewrite_value(&from_panels, p->contraction.right.value), NULL);
    og_rewrite_as(&in_words, p->contraction.sum, og_intern_value(values, sum));

    og_kernel *multiply = og_rewrite_kernel(&in_words, p->kernel);
    multiply->inner = og_loops_without(graph->arena, p->kernel->inner, p->words.loop);
    const og_expr *loops[] = {p->words.number, p->words.term};
    for (int i = 0; i < OG_COUNT(loops); i++)
        if (loops[i]->kind == OG_EXPR_LOOP)
            OG_PUSH(graph->arena, multiply->inner, loops[i]);
    multiply->slots.capacity = multiply->slots.count;
    og_each (part, p->parts)
        OG_PUSH(graph->arena, multiply->slots, (og_slot){.dtype = part->value->dtype});
    /* The last loop has to stay a word, even if no index tells it from the one before. */
    og_kernel *merged = og_merge_inner_loops(values, multiply);
    bool keeps_words = p->panels.word == 1 ||
                       og_expr_is(og_loop_extent(og_last_loop(merged->inner)), p->panels.word);
    return keeps_words ? merged : multiply;
}

/* Returns the kind of kernel that is to read the panels, or OG_KERNEL_MAP if none would gain. */
static og_kernel_kind choose_panels(og_packing *p, const og_target *target, bool of_weights)
{
    og_graph *graph = p->program->graph;
    og_contraction c = p->contraction;
    p->contraction = of_weights ? c : og_hide_quantisation(c);
    if (og_choose_panels(graph, p->kernel, &p->contraction, target, &p->panels))
        return OG_KERNEL_CONTRACT;
    for (int tries = 0; tries < 2; tries++, c = og_swap_factors(graph->arena, p->kernel, &c)) {
        p->contraction = of_weights ? c : og_hide_quantisation(c);
        if (og_choose_one_panel(graph, p->kernel, &p->contraction, &p->panels))
            return OG_KERNEL_REDUCE;
    }
    return OG_KERNEL_MAP;
}

/* Weights are packed as they are, and decoded by the product. Anything else is decoded first. */
static void choose_packing(og_packing *p, const og_target *target, bool of_weights)
{
    og_graph *graph = p->program->graph;
    if (!og_find_contraction(graph->arena, p->kernel, &p->contraction))
        return;
    og_kernel_kind kind = choose_panels(p, target, of_weights);
    if (kind == OG_KERNEL_MAP)
        return;
    p->words = og_cut_into_words(graph->exprs, p->kernel->inner, &p->panels);
    if (!of_weights)
        add_part(p, p->contraction.right.element);
    else if (!add_loads(p))
        return;
    p->multiply = reading_panels(p);
    p->multiply->kind = kind;
    p->multiply->was_contraction = true;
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

typedef struct {
    og_program *program;
    const og_target *target;
    og_map packings, weights, pack_kernels, compacted, demoted;
    og_map copies; /* by weight, a packed_copy of it */
} packer;

static og_buffer *const no_panels[MOST_PARTS];

/* Adds a step for `kernel` on those of `like`'s buffers, and of the parts' `panels`, that it uses.
 */
static void add_step(packer *k, const og_kernel *kernel, const og_step *like,
                     og_buffer *const *panels)
{
    og_program *program = k->program;
    og_arena *arena = program->graph->arena;
    void **slot = og_map_slot_at(&k->compacted, kernel);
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
                    .condition = like->condition,
                    .count = like->count,
                    .only_packs = like->only_packs,
                    .panels = kernel->kind == OG_KERNEL_CONTRACT ? like->panels : NULL};
    step.buffers.count = step.buffers.capacity = c->kept.slots.count;
    step.buffers.items = OG_ARRAY(arena, og_buffer *, step.buffers.count);
    for (int i = 0; i < kernel->slots.count; i++)
        if (c->slots[i])
            step.buffers.items[c->slots[i] - 1] =
                i < like->buffers.count ? like->buffers.items[i] : panels[i - like->buffers.count];
    OG_PUSH(arena, program->steps, step);
}

static const og_packing *packing_for(packer *k, const og_kernel *kernel, bool of_weights)
{
    const void *key[] = {kernel, of_weights ? kernel : NULL};
    void **slot = og_map_slot(&k->packings, (const void *)key, sizeof key);
    if (!*slot) {
        og_packing *p = *slot = OG_NEW(k->program->graph->arena, og_packing);
        *p = (og_packing){k->program, .kernel = kernel};
        choose_packing(p, k->target, of_weights);
    }
    return *slot;
}

typedef struct {
    const og_packing *packing;
    const og_part *part;
    og_buffer *panels;
} packed_copy;

static og_buffer *packed_weight(packer *k, const og_packing *p, const og_part *part,
                                const og_buffer *source)
{
    const void *key[] = {source, part->value->index, part->size,
                         part->in_words ? p->words.loop : NULL,
                         og_packed_position(p, part, p->panels.columns, p->panels.lane)};
    void **slot = og_map_slot(&k->weights, (void *)key, sizeof key);
    if (!*slot) {
        og_buffer *panels = *slot =
            og_add_buffer(k->program, OG_BUFFER_WEIGHT, source->name, source->dtype, part->size);
        panels->tensor = og_pack_weight(p, part, source->tensor);
        *og_map_slot_at(&k->copies, source) = og_copy(
            k->program->graph->arena, &(packed_copy){p, part, panels}, 1, sizeof(packed_copy));
    }
    return *slot;
}

static bool multiply_by_weights(packer *k, og_step step)
{
    const og_packing *p = packing_for(k, step.kernel, true);
    if (!p->multiply)
        return false;
    og_each (part, p->parts)
        if (step.buffers.items[part->value->slot]->kind != OG_BUFFER_WEIGHT)
            return false;
    og_buffer *panels[MOST_PARTS];
    for (int i = 0; i < p->parts.count; i++) {
        const og_part *part = &p->parts.items[i];
        panels[i] = packed_weight(k, p, part, step.buffers.items[part->value->slot]);
    }
    step.panels = &p->panels;
    add_step(k, p->multiply, &step, panels);
    return true;
}

static const og_kernel *as_reduction(packer *k, const og_kernel *kernel)
{
    void **slot = og_map_slot_at(&k->demoted, kernel);
    if (!*slot) {
        og_kernel *plain = *slot = og_copy(k->program->graph->arena, kernel, 1, sizeof *kernel);
        plain->kind = OG_KERNEL_REDUCE;
        plain->was_contraction = true;
        plain->name = og_format(k->program->graph->arena, "%s_direct", kernel->name);
    }
    return *slot;
}

static bool is_panel_already(og_exprs *pool, const og_packing *p)
{
    const og_value *element = p->contraction.right.element;
    const og_expr *width = og_loop_extent(p->panels.columns);
    return p->panels.word == 1 && element->kind == OG_VALUE_LOAD && og_expr_is_constant(width) &&
           width->constant <= WIDEST_UNPACKED && width->constant % p->panels.width == 0 &&
           og_is_consecutive(pool, element->index, p->panels.columns);
}

static const og_packing_kernels *packing_kernels(packer *k, const og_packing *p)
{
    void **slot = og_map_slot_at(&k->pack_kernels, p);
    if (!*slot) {
        og_packing_kernels kernels = og_make_packing_kernels(p);
        *slot = og_copy(k->program->graph->arena, &kernels, 1, sizeof kernels);
    }
    return *slot;
}

/* Packs at run time if there are enough rows to pay for it, which may be known only then. */
static void pack_when_it_pays(packer *k, const og_packing *p, og_step step)
{
    og_exprs *pool = k->program->graph->exprs;
    const og_expr *rows = og_iteration_count(pool, p->contraction.m);
    const og_expr *pays = og_expr_less(pool, og_int(pool, MOST_ROWS_UNPACKED), rows);
    const og_expr *wastes = og_expr_at_most(pool, rows, og_int(pool, MOST_ROWS_UNPACKED));
    if (p->panels.word > 1) {
        const og_expr *word = og_int(pool, p->panels.word);
        pays = og_expr_mul(pool, pays, og_expr_at_most(pool, word, og_loop_extent(p->words.loop)));
        wastes = og_expr_less(pool, pays, og_int(pool, 1));
    }
    bool is_known = og_expr_is_constant(pays);
    if (!og_expr_is(pays, 1)) {
        step.condition = is_known ? NULL : wastes;
        add_step(k, as_reduction(k, p->kernel), &step, no_panels);
    }
    if (og_expr_is(pays, 0))
        return;
    step.condition = is_known ? NULL : pays;
    const og_part *part = p->parts.items;
    og_buffer *panels = og_add_buffer(k->program, OG_BUFFER_TEMPORARY, "panels", part->value->dtype,
                                      og_expr_mul(pool, pays, part->size));
    const og_kernel *const *packs = packing_kernels(k, p)->items;
    const og_kernel *kernels[] = {packs[0], packs[1], packs[2], p->multiply};
    for (int i = 0; i < OG_COUNT(kernels); i++) {
        step.only_packs = kernels[i] != p->multiply;
        if (kernels[i])
            add_step(k, kernels[i], &step, &panels);
    }
}

static void schedule_contraction(packer *k, og_step step)
{
    if (multiply_by_weights(k, step))
        return;
    const og_packing *p = packing_for(k, step.kernel, false);
    step.panels = &p->panels;
    if (!p->multiply)
        add_step(k, as_reduction(k, step.kernel), &step, no_panels);
    else if (is_panel_already(k->program->graph->exprs, p))
        add_step(k, step.kernel, &step, no_panels);
    else
        pack_when_it_pays(k, p, step);
}

typedef struct {
    og_values *values;
    const packed_copy *copy;
    int slot;
    int64_t count;
    bool failed;
} redirection;

static const og_value *pick_from_panels(void *state, const og_value *load)
{
    redirection *r = state;
    if (load->kind != OG_VALUE_LOAD || load->slot != r->slot)
        return load;
    const og_expr *position =
        og_position_in_panels(r->copy->packing, r->copy->part, r->count, load->index);
    r->failed |= !position || !load->index->has_opaque;
    return r->failed ? load : og_value_load(r->values, load->dtype, load->slot, position);
}

/* An embedding that is also the last layer's weight is looked up in its panels, and so stored once.
 */
static void share_panels(packer *k, og_step *step)
{
    og_program *program = k->program;
    for (int slot = 0; step->kernel && !step->panels && slot < step->buffers.count; slot++) {
        og_buffer **source = &step->buffers.items[slot];
        const packed_copy *copy = og_map_find(&k->copies, (const void *)source, sizeof(void *));
        if (!copy)
            continue;
        redirection r = {&program->values, copy, slot, .count = og_tensor_count((*source)->tensor)};
        og_kernel *kernel = og_rewrite_kernel(
            &(og_rewriter){.values = r.values, .value = pick_from_panels, .state = &r},
            step->kernel);
        if (r.failed)
            continue;
        OG_PUSH(program->graph->arena, program->kernels, kernel);
        step->kernel = kernel;
        *source = copy->panels;
    }
}

void og_pack_products(og_program *program, const og_target *target)
{
    og_arena *arena = program->graph->arena;
    og_map empty = {.arena = arena};
    packer k = {program, target, empty, empty, empty, empty, empty, empty};
    og_program old = *program;
    program->steps.items = NULL;
    program->steps.count = program->steps.capacity = program->kernels.count = 0;
    og_each (kernel, old.kernels)
        if ((*kernel)->kind != OG_KERNEL_CONTRACT)
            program->kernels.items[program->kernels.count++] = *kernel;
    for (int i = 0; i < old.steps.count; i++) {
        const og_step *step = &old.steps.items[i];
        if (step->kernel && step->kernel->kind == OG_KERNEL_CONTRACT)
            schedule_contraction(&k, *step);
        else
            OG_PUSH(arena, program->steps, *step);
        if (i < old.sizing_steps)
            program->sizing_steps = program->steps.count;
    }
    og_each (step, program->steps)
        share_panels(&k, step);
    og_hoist_packing(program);
}
