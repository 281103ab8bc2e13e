#include "ir/program/program.h"
#include "ir/graph/timeline.h"

og_buffer *og_add_buffer(og_program *program, og_buffer_kind kind, const char *name, og_dtype dtype,
                         const og_expr *count)
{
    og_arena *arena = program->graph->arena;
    og_buffer *buffer = OG_NEW(arena, og_buffer);
    *buffer = (og_buffer){kind, program->buffers.count, name, dtype,
                          .shape = {1, (const og_expr *const *)og_copy(arena, (const void *)&count,
                                                                       1, sizeof(void *))}};
    OG_PUSH(arena, program->buffers, buffer);
    return buffer;
}

typedef struct {
    const int *bound_at;
    bool found;
} binding_search;

static void note_bound(void *state, const og_expr *part)
{
    binding_search *search = state;
    search->found |= part->kind == OG_EXPR_SYMBOL && search->bound_at[part->number] >= 0;
}

bool og_sizes_follow_data(const og_program *program)
{
    binding_search search = {og_timeline_of(program->graph).bound_at, false};
    og_each (output, program->graph->outputs)
        for (int axis = 0; axis < output->shape.rank; axis++)
            og_expr_walk(output->shape.extents[axis], note_bound, &search);
    return search.found;
}

bool og_sizes_are_drawn(const og_program *program)
{
    for (int i = 0; i < program->sizing_steps; i++) {
        const og_step *step = &program->steps.items[i];
        if (step->kernel && step->kernel->draws)
            return true;
        if (step->kind != OG_STEP_BIND)
            continue;
        og_value_list parts = og_values_under(program->graph->arena, step->value);
        og_each (part, parts)
            if ((*part)->kind == OG_VALUE_APPLY && (*part)->op == OG_RANDOM &&
                !(*part)->random.seed)
                return true;
    }
    return false;
}
