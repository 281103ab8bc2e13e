/* What the body tells its caller once the sizes are known: shapes, pieces and the workspace. */
#include "codegen/host/private.h"

/* Writes a port's extents, and for OG_MODE_PIECES its offsets and whole extents after them. */
static void describe_port(og_host *host, const og_port *port, LLVMValueRef arrays, int position,
                          og_mode mode)
{
    og_unit *unit = host->unit;
    int rank = port->shape.rank;
    if (rank == 0)
        return;
    LLVMValueRef array =
        og_load(unit, unit->pointer, og_word_at(unit, unit->pointer, arrays, position));
    og_branch wanted = og_if(unit, LLVMBuildIsNotNull(unit->builder, array, ""));
    int scope = og_open_scope(&host->emitter);
    for (int axis = 0; axis < rank; axis++) {
        const og_expr *extent = port->shape.extents[axis];
        const og_expr *row[] = {
            extent, port->offsets ? port->offsets[axis] : og_int(host->emitter.exprs, 0),
            port->offsets ? port->whole.extents[axis] : extent};
        for (int i = 0; i < (mode == OG_MODE_PIECES ? 3 : 1); i++)
            og_put(unit, og_word_at(unit, unit->i64, array, i * rank + axis),
                   og_host_size(host, row[i]));
    }
    og_close_scope(&host->emitter, scope);
    og_end_if(unit, &wanted);
}

void og_answer_query(og_host *host, og_mode mode, LLVMValueRef result)
{
    og_unit *unit = host->unit;
    const og_graph *graph = host->program->graph;
    og_branch asked =
        og_if_rarely(unit, og_compare(unit, host->mode, LLVMIntEQ, og_i32(unit, mode)));
    int scope = og_open_scope(&host->emitter), position = 0;
    if (mode == OG_MODE_WORKSPACE) {
        og_put(unit, result,
               og_at_least_peak(
                   host, og_checked_size(host, host->program->workspace_bytes, graph->span)));
    } else {
        for (int i = 0; mode == OG_MODE_PIECES && i < graph->inputs.count; i++)
            describe_port(host, &graph->inputs.items[i], result, position++, mode);
        og_each (port, graph->outputs)
            describe_port(host, port, result, position++, mode);
    }
    LLVMBuildRet(unit->builder, og_i32(unit, OG_OK));
    og_close_scope(&host->emitter, scope);
    og_end_if(unit, &asked);
}

void og_answer_for_inputs(og_host *host, LLVMValueRef result)
{
    og_unit *unit = host->unit;
    const og_graph *graph = host->program->graph;
    og_branch asked =
        og_if_rarely(unit, og_compare(unit, host->mode, LLVMIntEQ, og_i32(unit, OG_MODE_PIECES)));
    LLVMValueRef none = og_integer(unit->i1, true);
    for (int i = 0; i < graph->outputs.count; i++) {
        LLVMValueRef place = og_word_at(unit, unit->pointer, result, graph->inputs.count + i);
        none = og_and(unit, none, og_is_zero(unit, og_load(unit, unit->pointer, place)));
    }
    og_branch alone = og_if(unit, none);
    for (int i = 0; i < graph->inputs.count; i++)
        describe_port(host, &graph->inputs.items[i], result, i, OG_MODE_PIECES);
    LLVMBuildRet(unit->builder, og_i32(unit, OG_OK));
    og_end_if(unit, &alone);
    og_end_if(unit, &asked);
}

void og_check_outputs(og_host *host)
{
    og_unit *unit = host->unit;
    const og_graph *graph = host->program->graph;
    LLVMValueRef counts = og_stack_array(unit, unit->i64, graph->outputs.count);
    for (int i = 0; i < graph->outputs.count; i++)
        og_put(unit, og_word_at(unit, unit->i64, counts, i),
               og_host_size(host, og_element_count(graph->exprs, graph->outputs.items[i].shape)));
    og_host_try(host, og_call_runtime(unit, "og_call_check_outputs", unit->i32,
                                      (LLVMValueRef[]){host->call, counts}, 2));
}
