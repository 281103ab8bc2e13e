/* Turns groups into kernels, and puts them in order among the host's checks. */
#include "passes/fuse/fuser.h"

typedef struct {
    og_fuser *fuser;
    og_map kernels;
    og_buffer **published; /* by the fuser's id: the program's buffer */
    /* For the step being written: */
    og_step step;
    og_kernel *kernel;
    og_map slots;
    const og_expr *loops[OG_MAX_DOMAIN];
} writer;

static og_buffer *publish(writer *w, const og_buffer *buffer)
{
    og_fuser *fuser = w->fuser;
    const og_buffer *destination = fuser->destinations.items[buffer->id];
    og_buffer **published = &w->published[destination->id];
    if (!*published) {
        *published = og_copy(fuser->arena, destination, 1, sizeof *destination);
        (*published)->id = fuser->program->buffers.count;
        OG_PUSH(fuser->arena, fuser->program->buffers, *published);
        (*published)->twin = destination->twin ? publish(w, destination->twin) : NULL;
    }
    return *published;
}

/* Slots are numbered by first use, which is the same in kernels that do the same. */
static int slot_for(writer *w, int buffer_id)
{
    og_arena *arena = w->fuser->arena;
    og_buffer *buffer = publish(w, w->fuser->buffers.items[buffer_id]);
    void **slot = og_map_slot(&w->slots, &buffer->id, sizeof buffer->id);
    if (!*slot) {
        *slot = og_copy(arena, &w->step.buffers.count, 1, sizeof(int));
        OG_PUSH(arena, w->step.buffers, buffer);
        OG_PUSH(arena, w->kernel->slots, (og_slot){.dtype = buffer->dtype});
    }
    return *(int *)*slot;
}

static const og_value *renumber_slot(void *state, const og_value *value)
{
    writer *w = state;
    w->kernel->faults |= value->kind == OG_VALUE_CHECKED;
    w->kernel->draws |=
        value->kind == OG_VALUE_APPLY && value->op == OG_RANDOM && !value->random.seed;
    if (value->kind != OG_VALUE_LOAD && value->kind != OG_VALUE_ARGUMENT)
        return value;
    og_value moved = *value;
    moved.slot = slot_for(w, value->slot);
    w->kernel->slots.items[moved.slot].by_value = value->kind == OG_VALUE_ARGUMENT;
    return og_intern_value(w->fuser->values, moved);
}

static const og_expr *renumber_loop(void *state, const og_expr *leaf)
{
    return leaf->kind == OG_EXPR_LOOP ? ((writer *)state)->loops[leaf->number] : leaf;
}

static og_stage *stage_at(og_arena *arena, og_kernel *kernel, int number)
{
    while (kernel->stages.count <= number)
        OG_PUSH(arena, kernel->stages, (og_stage){0});
    return &kernel->stages.items[number];
}

static void add_reductions(og_arena *arena, og_kernel *kernel, og_map *seen, const og_value *value)
{
    if (value->stage == 0)
        return;
    og_value_list parts = og_values_under(arena, value);
    og_each (item, parts) {
        const og_value *part = *item;
        void **mark = og_map_slot(seen, &part->id, sizeof part->id);
        if (part->kind != OG_VALUE_REDUCED || *mark)
            continue;
        *mark = seen;
        add_reductions(arena, kernel, seen, part->operands[0]);
        og_stage *stage = stage_at(arena, kernel, part->stage - 1);
        OG_PUSH(arena, stage->reductions, part);
    }
}

static void lay_out_loops(writer *w, const og_group *group)
{
    og_kernel *kernel = w->kernel;
    for (int axis = 0; axis < group->rank; axis++) {
        bool is_inner = group->reduced >> axis & 1;
        og_expr_list *loops = is_inner ? &kernel->inner : &kernel->outer;
        w->loops[axis] = og_expr_loop(
            w->fuser->exprs, (is_inner ? OG_FIRST_INNER : 0) + loops->count, group->extents[axis]);
        OG_PUSH(w->fuser->arena, *loops, w->loops[axis]);
    }
}

/* Whatever is stored for every point goes in the last pass over the inner loops, by when an input
 * that it overwrites has been read for the last time. */
static void lay_out_stages(writer *w, const og_group *group, og_rewriter *rewriter)
{
    og_arena *arena = w->fuser->arena;
    og_kernel *kernel = w->kernel;
    og_map seen = {.arena = arena};
    og_stage points = {0};
    og_each (final, group->finals) {
        og_stage *trips = stage_at(arena, kernel, 0);
        OG_PUSH(arena, trips->reductions, og_rewrite_value(rewriter, *final));
    }
    og_each (member, group->members) {
        if (member->node && !w->fuser->facts[member->node->id].stored)
            continue;
        og_store store = {.value = og_rewrite_value(rewriter, member->value)};
        store.index = og_rewrite_index(rewriter, member->position);
        store.slot = slot_for(w, member->buffer->id);
        kernel->slots.items[store.slot].written = true;
        add_reductions(arena, kernel, &seen, store.value);
        if (member->per_row || !kernel->inner.count) {
            OG_PUSH(arena, kernel->last.stores, store);
        } else {
            stage_at(arena, kernel, store.value->stage);
            OG_PUSH(arena, points.stores, store);
        }
    }
    if (points.stores.count)
        kernel->stages.items[kernel->stages.count - 1].stores = points.stores;
    if (!kernel->stages.count)
        kernel->inner.count = 0;
    if (!kernel->inner.count)
        kernel->kind = OG_KERNEL_MAP;
}

static void describe_stage(og_text *key, const og_stage *stage)
{
    og_each (reduced, stage->reductions)
        og_append(key, "%d,", (*reduced)->id);
    og_each (store, stage->stores)
        og_append(key, "%d[%d]=%d,", store->slot, store->index->id, store->value->id);
    og_append(key, ";");
}

og_text og_describe_kernel(og_arena *arena, const og_kernel *kernel)
{
    og_text key = {.arena = arena};
    og_append(&key, "%d:", (int)kernel->kind);
    og_each (loop, kernel->outer)
        og_append(&key, "%d,", (*loop)->id);
    og_each (loop, kernel->inner)
        og_append(&key, "%d,", (*loop)->id);
    og_each (stage, kernel->stages)
        describe_stage(&key, stage);
    describe_stage(&key, &kernel->last);
    return key;
}

/* Such as "mlp_2_matmul": fit for a symbol, and telling in a profile. */
static const char *name_kernel(og_fuser *fuser, const og_group *group)
{
    const char *op = "copy";
    int most = -1;
    og_each (item, group->nodes) {
        const og_node *node = *item;
        og_op_class op_class = og_ops[node->op].op_class;
        int weight = op_class == OG_REDUCTION ? 1000
                     : op_class == OG_VIEW    ? 0
                                              : og_op_cost(node->op, node->dtype);
        if (weight > most && op_class != OG_SOURCE) {
            most = weight;
            op = og_ops[node->op].name;
        }
    }
    op = group->kind == OG_KERNEL_ATTENTION ? "attention" : op;
    char *name =
        og_format(fuser->arena, "%s_%d_%s", fuser->graph->name, fuser->program->kernels.count, op);
    for (char *c = name; *c; c++)
        if (!((*c | 32) >= 'a' && (*c | 32) <= 'z') && !(*c >= '0' && *c <= '9'))
            *c = '_';
    return name;
}

static const og_kernel *intern_kernel(writer *w, const og_group *group)
{
    og_fuser *fuser = w->fuser;
    og_kernel *kernel = og_simplify_loops(fuser->values, w->kernel);
    og_text key = og_describe_kernel(fuser->arena, kernel);
    void **slot = og_map_slot(&w->kernels, key.chars, key.length);
    if (!*slot) {
        kernel->name = name_kernel(fuser, group);
        og_list_symbols(fuser->arena, kernel);
        OG_PUSH(fuser->arena, fuser->program->kernels, kernel);
        *slot = kernel;
    }
    return *slot;
}

static void write_step(writer *w, const og_group *group)
{
    og_fuser *fuser = w->fuser;
    og_step *step = &w->step;
    *step = group->step;
    og_rewriter rewriter = {fuser->values, renumber_loop, renumber_slot, w, {0}};
    w->slots = (og_map){.arena = fuser->arena};
    w->kernel = OG_NEW(fuser->arena, og_kernel);
    w->kernel->kind = group->kind;
    if (step->kind == OG_STEP_KERNEL) {
        if (og_has_empty_axis((og_shape){group->rank, group->extents}))
            return;
        lay_out_loops(w, group);
        lay_out_stages(w, group, &rewriter);
        if (!step->buffers.count)
            return;
        step->kernel = intern_kernel(w, group);
    } else if (step->kind == OG_STEP_BIND) {
        step->value = og_rewrite_value(&rewriter, step->value);
    } else {
        og_each (buffer, step->buffers)
            *buffer = publish(w, *buffer);
    }
    og_each (node, group->nodes)
        OG_PUSH(fuser->arena, step->nodes, *node);
    OG_PUSH(fuser->arena, fuser->program->steps, *step);
}

typedef struct {
    int *bound_at; /* by symbol number: how many bindings have been made once it has its value */
    int latest;
} readiness;

static void wait_for_symbol(void *state, const og_expr *part)
{
    readiness *r = state;
    if (part->kind == OG_EXPR_SYMBOL && r->bound_at[part->number] > r->latest)
        r->latest = r->bound_at[part->number];
}

/* Entry n has the checks that can be made once n symbols are bound. */
static og_check_list *sort_checks(og_fuser *fuser)
{
    readiness r = {OG_ARRAY(fuser->arena, int, og_exprs_symbol_count(fuser->exprs)), 0};
    int bound = 0;
    og_each (group, fuser->groups)
        if ((*group)->step.kind == OG_STEP_BIND)
            r.bound_at[(*group)->step.symbol->number] = ++bound;
    og_check_list *ready = OG_ARRAY(fuser->arena, og_check_list, bound + 1);
    og_each (check, fuser->graph->checks) {
        if (check->region)
            continue;
        r.latest = 0;
        og_walk_check(check, wait_for_symbol, &r);
        OG_PUSH(fuser->arena, ready[r.latest], check);
    }
    return ready;
}

static void write_checks(og_fuser *fuser, og_check_list checks)
{
    og_each (check, checks)
        OG_PUSH(fuser->arena, fuser->program->steps,
                (og_step){.kind = OG_STEP_CHECK, .check = *check});
}

void og_write_steps(og_fuser *fuser)
{
    og_program *program = fuser->program;
    writer w = {.fuser = fuser,
                .kernels.arena = fuser->arena,
                .published = OG_ARRAY(fuser->arena, og_buffer *, fuser->buffers.count)};
    const og_check_list *ready = sort_checks(fuser);
    write_checks(fuser, *ready++);
    og_each (buffer, fuser->buffers)
        if ((*buffer)->twin && (*buffer)->id < (*buffer)->twin->id)
            OG_PUSH(fuser->arena, program->steps,
                    (og_step){OG_STEP_BIND, .symbol = (*buffer)->turn,
                              .value = og_value_constant(fuser->values, (og_scalar){OG_I64, 0})});
    program->sizing_steps = program->steps.count;
    og_each (item, fuser->groups) {
        const og_group *group = *item;
        if (!group->dropped)
            write_step(&w, group);
        if (group->step.kind == OG_STEP_BIND)
            write_checks(fuser, *ready++);
        if (group->order <= fuser->sizing_order)
            program->sizing_steps = program->steps.count;
    }
}
