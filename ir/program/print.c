/* Prints a fused graph. */
#include "ir/program/program.h"

#include <inttypes.h>
#include <string.h>

typedef struct {
    og_text *out;
    const og_step *step;
    og_map names;
    int next_name;
} printer;

static const char *name_of(printer *p, const og_value *value);

static void name_payload(void *state, const og_value *payload)
{
    name_of(state, payload);
}

/* Opaque leaves print as `t` and their id, so each is defined ahead of the index. */
static void define_leaf(void *state, const og_expr *leaf)
{
    printer *p = state;
    if (leaf->kind != OG_EXPR_OPAQUE)
        return;
    void **seen = og_map_slot_at(&p->names, leaf);
    if (!*seen)
        og_append(p->out, "    t%d = %s\n", leaf->id, name_of(p, leaf->payload));
    *seen = p;
}

static const char *index_text(printer *p, const og_expr *index)
{
    og_text text = {.arena = p->out->arena};
    og_visit_parts(&(og_value){.index = index}, name_payload, p);
    og_expr_walk(index, define_leaf, p);
    og_print_expr(&text, index);
    return text.chars;
}

static const char *constant_text(og_arena *arena, og_scalar scalar)
{
    if (og_dtype_is(scalar.dtype, OG_FLOATING))
        return og_format(arena, "%.*g", scalar.dtype == OG_F64 ? 17 : 9,
                         og_scalar_to_float(scalar));
    if (scalar.dtype == OG_U64)
        return og_format(arena, "%" PRIu64, scalar.bits);
    return og_format(arena, "%" PRId64, og_scalar_to_int(scalar));
}

static const char *call_text(printer *p, const char *callee, const og_value *value)
{
    og_text text = {.arena = p->out->arena};
    og_append(&text, "%s(", callee);
    for (int i = 0; i < OG_COUNT(value->operands) && value->operands[i]; i++)
        og_append(&text, "%s%s", i ? ", " : "", name_of(p, value->operands[i]));
    if (value->index)
        og_append(&text, ", %s", index_text(p, value->index));
    og_append(&text, ")");
    return text.chars;
}

static const char *definition(printer *p, const og_value *value)
{
    og_arena *arena = p->out->arena;
    switch (value->kind) {
    case OG_VALUE_CONSTANT: return constant_text(arena, (og_scalar){value->dtype, value->bits});
    case OG_VALUE_INDEX: return index_text(p, value->index);
    case OG_VALUE_ARGUMENT: return p->step->buffers.items[value->slot]->name;
    case OG_VALUE_LOAD:
        return og_format(arena, "%s[%s]", p->step->buffers.items[value->slot]->name,
                         index_text(p, value->index));
    case OG_VALUE_APPLY: return call_text(p, og_ops[value->op].name, value);
    case OG_VALUE_GUARDED: return call_text(p, "guarded", value);
    case OG_VALUE_CHECKED: return call_text(p, "checked", value);
    case OG_VALUE_REDUCED:
        return call_text(p, og_format(arena, "reduce_%s", og_ops[value->op].name), value);
    case OG_VALUE_RUNNING: return call_text(p, "running_sum", value);
    case OG_VALUE_KEPT: return call_text(p, "kept", value);
    case OG_VALUE_CARRIED: return call_text(p, og_format(arena, "carried_%d", value->slot), value);
    case OG_VALUE_FINAL: return call_text(p, og_format(arena, "carry_%d", value->slot), value);
    }
    return NULL;
}

/* Prints the value's definition the first time that it is asked for. */
static const char *name_of(printer *p, const og_value *value)
{
    if (value->kind == OG_VALUE_CONSTANT || value->kind == OG_VALUE_ARGUMENT)
        return definition(p, value);
    void **name = og_map_slot_at(&p->names, value);
    if (!*name) {
        const char *text = definition(p, value);
        *name = og_format(p->out->arena, "%%%d", p->next_name++);
        og_append(p->out, "    %s: %s = %s\n", (char *)*name, og_dtype_name(value->dtype), text);
    }
    return *name;
}

static void print_loops(printer *p, og_expr_list loops)
{
    og_each (loop, loops)
        og_append(p->out, "%s%s < %s", loop == loops.items ? " for " : ", ", index_text(p, *loop),
                  index_text(p, og_loop_extent(*loop)));
    og_append(p->out, ":\n");
}

static void print_stage(printer *p, const og_stage *stage)
{
    og_each (reduced, stage->reductions)
        name_of(p, *reduced);
    og_each (store, stage->stores)
        name_of(p, store->value);
    og_each (store, stage->stores)
        og_append(p->out, "    %s[%s] = %s\n", p->step->buffers.items[store->slot]->name,
                  index_text(p, store->index), name_of(p, store->value));
}

void og_print_kernel(og_text *out, const og_step *step)
{
    const og_kernel *kernel = step->kernel;
    printer p = {out, step, {.arena = out->arena}, 0};
    og_append(out, "kernel %s", kernel->name);
    if (step->condition)
        og_append(out, " if %s", index_text(&p, step->condition));
    print_loops(&p, kernel->outer);
    og_each (stage, kernel->stages) {
        og_append(out, "  stage");
        print_loops(&p, kernel->inner);
        print_stage(&p, stage);
    }
    if (kernel->stages.count && kernel->last.stores.count)
        og_append(out, "  then:\n");
    print_stage(&p, &kernel->last);
}

void og_print_step(og_text *out, const og_step *step)
{
    printer p = {out, step, {.arena = out->arena}, 0};
    switch (step->kind) {
    case OG_STEP_KERNEL: og_print_kernel(out, step); break;
    case OG_STEP_BIND:
        og_append(out, "host:\n");
        og_append(out, "    %s = %s\n", index_text(&p, step->symbol), name_of(&p, step->value));
        break;
    case OG_STEP_CHECK: og_append(out, "check %s\n", index_text(&p, step->check->holds)); break;
    case OG_STEP_RESERVE: og_append(out, "reserve %s bytes\n", index_text(&p, step->bytes)); break;
    case OG_STEP_CALL:
        og_append(out, "call %s: %s -> %s\n", og_ops[step->node->op].name,
                  step->buffers.items[0]->name, step->buffers.items[1]->name);
        break;
    case OG_STEP_DECLARE: og_append(out, "declare %s\n", step->buffers.items[0]->name); break;
    case OG_STEP_IF:
    case OG_STEP_WHILE:
        og_append(out, step->kind == OG_STEP_IF ? "if " : "while ");
        og_print_condition(out, step->condition, NULL);
        og_append(out, step->kind == OG_STEP_IF ? ":\n" : "\n");
        break;
    case OG_STEP_ELSE: og_append(out, "else:\n"); break;
    case OG_STEP_REPEAT: og_append(out, "repeat:\n"); break;
    case OG_STEP_TILES:
        og_append(out, "for each %s < %s:\n", step->symbol->name, index_text(&p, step->count));
        break;
    case OG_STEP_END: break;
    }
}

static void print_buffers(og_text *out, const og_program *program)
{
    static const char *const kinds[] = {"input", "output", "weight", "temporary"};
    printer p = {out, NULL, {.arena = out->arena}, 0};
    og_each (item, program->buffers) {
        const og_buffer *buffer = *item;
        og_append(out, "%s %s: %s", kinds[buffer->kind], buffer->name,
                  og_type_text(out->arena, buffer->dtype, buffer->shape));
        if (buffer->offset)
            og_append(out, " at %s", index_text(&p, buffer->offset));
        if (buffer->is_per_tile)
            og_append(out, ", for each thread");
        if (buffer->twin)
            og_append(out, ", or where %s is if %s", buffer->twin->name, buffer->turn->name);
        og_append(out, "\n");
    }
}

static void print_body(og_text *out, const og_program *program,
                       void (*print)(og_text *out, const og_step *step))
{
    print_buffers(out, program);
    int depth = 0;
    og_each (step, program->steps) {
        og_text text = {.arena = out->arena};
        print(&text, step);
        depth -= og_step_closes(step->kind);
        for (const char *line = text.chars; line && *line; line = strchr(line, '\n') + 1)
            og_append(out, "%*s%.*s\n", 2 * depth, "", (int)strcspn(line, "\n"), line);
        depth += og_step_opens(step->kind);
    }
}

void og_print_steps(og_text *out, const og_program *program,
                    void (*print)(og_text *out, const og_step *step))
{
    const og_graph *graph = program->graph;
    og_map taken = {.arena = out->arena};
    og_each (size, graph->sizes)
        *og_map_slot(&taken, (*size)->name, strlen((*size)->name)) = &taken;
    og_append(out, "graph %s\n", graph->name);
    og_count_formulas(graph->exprs, graph->sizes.items, graph->sizes.count);
    print_body(&(og_text){.arena = out->arena}, program, print);
    og_name_formulas(graph->exprs, out, "size ", NULL, &taken);
    print_body(out, program, print);
    og_forget_formulas(graph->exprs);
}

void og_print_program(og_text *out, const og_program *program)
{
    og_print_steps(out, program, og_print_step);
}
