/* Checks what the back ends take for granted of a program. */
#include "ir/program/program.h"

typedef struct {
    const og_program *program;
    og_map known; /* the symbols, loops and buffers that have values */
    const char *fault;
    int depth;
} verifier;

static void **entry_for(verifier *v, const void *thing)
{
    return og_map_slot_at(&v->known, thing);
}

static void require(verifier *v, bool holds, const char *fault)
{
    if (!holds && !v->fault)
        v->fault = fault;
}

static void check_leaf(void *state, const og_expr *part)
{
    if (part->kind == OG_EXPR_SYMBOL || part->kind == OG_EXPR_LOOP)
        require(state, *entry_for(state, part), "uses a symbol or a loop that has no value there");
}

static void set_known(verifier *v, og_expr_list exprs, bool known)
{
    og_each (expr, exprs)
        *entry_for(v, *expr) = known ? v : NULL;
}

static const og_buffer *check_slot(verifier *v, const og_step *step, int slot, og_dtype dtype)
{
    const og_buffer *buffer = slot < step->buffers.count ? step->buffers.items[slot] : NULL;
    require(v, buffer && buffer->dtype == dtype,
            "accesses a slot that it lacks, or as another dtype");
    return buffer;
}

static void check_values(verifier *v, const og_step *step, og_value_list values, int stage)
{
    og_each (item, values) {
        const og_value *value = *item;
        require(v, value->stage <= stage, "uses a reduction before its stage has ended");
        if (value->index)
            og_expr_walk(value->index, check_leaf, v);
        if (value->kind != OG_VALUE_LOAD && value->kind != OG_VALUE_ARGUMENT)
            continue;
        const og_buffer *buffer = check_slot(v, step, value->slot, value->dtype);
        bool is_given =
            buffer && (buffer->kind == OG_BUFFER_INPUT || buffer->kind == OG_BUFFER_WEIGHT);
        bool is_written =
            *entry_for(v, buffer) || (buffer && buffer->twin && *entry_for(v, buffer->twin));
        require(v, is_given || is_written, "reads a buffer that no earlier step writes");
    }
}

static void check_kernel(verifier *v, const og_step *step)
{
    const og_kernel *kernel = step->kernel;
    require(v, kernel->slots.count == step->buffers.count, "has not one buffer for each slot");
    og_each (symbol, kernel->symbols)
        check_leaf(v, *symbol);
    set_known(v, kernel->outer, true);
    for (int i = 0; i <= kernel->stages.count; i++) {
        const og_stage *stage = og_stage_of(kernel, i);
        set_known(v, kernel->inner, i < kernel->stages.count);
        check_values(v, step, og_stage_values(v->known.arena, stage), i);
        og_each (store, stage->stores) {
            const og_buffer *buffer = check_slot(v, step, store->slot, store->value->dtype);
            og_expr_walk(store->index, check_leaf, v);
            require(v, buffer && buffer->kind != OG_BUFFER_WEIGHT, "writes a weight");
            require(v,
                    step >= v->program->steps.items + v->program->sizing_steps ||
                        (buffer && buffer->kind == OG_BUFFER_TEMPORARY),
                    "writes an output while sizes are being found");
            *entry_for(v, buffer) = v;
        }
    }
    set_known(v, kernel->outer, false);
}

static void check_step(verifier *v, const og_step *step)
{
    v->depth -= og_step_closes(step->kind);
    require(v, v->depth >= 0, "ends a loop or a branch that has not begun");
    v->depth += og_step_opens(step->kind);
    switch (step->kind) {
    case OG_STEP_KERNEL: check_kernel(v, step); break;
    case OG_STEP_BIND:
        check_values(v, step, og_values_under(v->known.arena, step->value), 0);
        *entry_for(v, step->symbol) = v;
        break;
    case OG_STEP_CHECK: og_expr_walk(step->check->holds, check_leaf, v); break;
    case OG_STEP_RESERVE: og_expr_walk(step->bytes, check_leaf, v); break;
    case OG_STEP_CALL: *entry_for(v, step->buffers.items[1]) = v; break;
    case OG_STEP_DECLARE: *entry_for(v, step->buffers.items[0]) = v; break;
    case OG_STEP_IF:
    case OG_STEP_WHILE: og_expr_walk(step->condition, check_leaf, v); break;
    case OG_STEP_TILES:
        og_expr_walk(step->count, check_leaf, v);
        *entry_for(v, step->symbol) = v;
        break;
    case OG_STEP_ELSE:
    case OG_STEP_END:
    case OG_STEP_REPEAT: break;
    }
}

bool og_verify_program(const og_program *program, og_diags *diags)
{
    const og_graph *graph = program->graph;
    verifier v = {program, .known.arena = graph->arena};
    og_each (size, graph->sizes)
        *entry_for(&v, *size) = &v;
    *entry_for(&v, graph->rank) = &v;
    for (int i = 0; i < program->steps.count; i++) {
        check_step(&v, &program->steps.items[i]);
        require(&v, !v.depth || (i + 1 != program->sizing_steps && i + 1 < program->steps.count),
                "leaves a loop or a branch unfinished");
        if (v.fault)
            return og_error(diags, graph->span, "internal error: step %d of '%s' %s", i,
                            graph->name, v.fault);
    }
    return true;
}
