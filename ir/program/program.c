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

int og_count_shaping_steps(const og_program *program)
{
    const og_graph *graph = program->graph;
    bool *shapes_output = OG_ARRAY(graph->arena, bool, og_exprs_symbol_count(graph->exprs));
    og_each (output, graph->outputs)
        for (int axis = 0; axis < output->shape.rank; axis++)
            og_flag_symbols(output->shape.extents[axis], shapes_output, true);
    int count = 0;
    bool is_needed = false;
    for (int i = 0, depth = 0; i < program->sizing_steps; i++) {
        const og_step *step = &program->steps.items[i];
        depth += og_step_opens(step->kind) - og_step_closes(step->kind);
        is_needed |= step->kind == OG_STEP_BIND ? shapes_output[step->symbol->number]
                                                : step->kind == OG_STEP_CHECK && depth == 0;
        if (is_needed && depth == 0) {
            count = i + 1;
            is_needed = false;
        }
    }
    return count;
}

bool og_sizes_follow_data(const og_program *program)
{
    og_each (output, program->graph->outputs)
        if (og_shape_is_bound(program->graph, output->shape))
            return true;
    return false;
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
