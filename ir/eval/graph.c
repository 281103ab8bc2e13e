/* Evaluates a whole graph as a call would run it, with its checks and bindings. */
#include "ir/eval/eval.h"

typedef struct run {
    og_evaluator evaluator;
    og_diags *diags;
    og_timeline timeline;
} run;

static int64_t symbol_value(void *state, const og_expr *symbol)
{
    return ((const run *)state)->evaluator.symbols[symbol->number];
}

static bool pass_checks(run *self, const og_moment *moment)
{
    const og_graph *graph = self->evaluator.graph;
    og_each (entry, moment->checks) {
        og_check check = **entry;
        int64_t value;
        if (!og_expr_evaluate(check.holds, symbol_value, self, &value))
            return og_error(self->diags, check.span, "a size overflows");
        if (value)
            continue;
        for (int i = 0; i < OG_MAX_CHECK_VALUES && check.values[i]; i++) {
            og_expr_evaluate(check.values[i], symbol_value, self, &value);
            check.values[i] = og_int(graph->exprs, value);
        }
        return og_error(self->diags, check.span, "%s", og_check_text(graph->arena, &check));
    }
    return true;
}

static bool matches(run *self, const og_port *port, const og_tensor *tensor)
{
    bool same = tensor->dtype == port->dtype && tensor->rank == port->shape.rank;
    for (int axis = 0; same && axis < tensor->rank; axis++) {
        int64_t extent;
        same = og_expr_evaluate(port->shape.extents[axis], symbol_value, self, &extent) &&
               extent == tensor->shape[axis];
    }
    return same ||
           og_error(self->diags, port->span, "the value given for '%s' is not %s", port->name,
                    og_type_text(self->evaluator.graph->arena, port->dtype, port->shape));
}

static const og_array *run_node(run *self, const og_node *node, const og_array **values,
                                const og_tensor *const *inputs)
{
    const og_graph *graph = self->evaluator.graph;
    if (node->op == OG_INPUT) {
        const og_tensor *input = inputs[node->attributes.input];
        if (!matches(self, &graph->inputs.items[node->attributes.input], input))
            return NULL;
        og_array array = og_array_of(input);
        return og_copy(graph->arena, &array, 1, sizeof array);
    }
    const og_array **operands = OG_ARRAY(graph->arena, const og_array *, node->operand_count);
    for (int i = 0; i < node->operand_count; i++)
        operands[i] = values[node->operands[i]->id];
    const og_array *value = og_eval_node(&self->evaluator, node, operands);
    if (!value)
        og_error(self->diags, node->span, "%s", self->evaluator.failure.message);
    return value;
}

bool og_eval_graph(const og_graph *graph, const int64_t *sizes, const og_tensor *const *inputs,
                   uint64_t seed, const og_tensor **outputs)
{
    run self = {{.graph = graph, .seed = seed}, graph->module->diags, og_timeline_of(graph)};
    if (graph->rank)
        return og_error(self.diags, graph->span, "a sharded graph cannot be evaluated");
    int64_t *symbols = OG_ARRAY(graph->arena, int64_t, og_exprs_symbol_count(graph->exprs));
    self.evaluator.symbols = symbols;
    for (int i = 0; i < graph->sizes.count; i++)
        symbols[graph->sizes.items[i]->number] = sizes[i];
    if (!pass_checks(&self, &self.timeline.start))
        return false;

    const og_array **values = OG_ARRAY(graph->arena, const og_array *, graph->nodes.count);
    for (int id = 0; id < graph->nodes.count; id++) {
        values[id] = run_node(&self, graph->nodes.items[id], values, inputs);
        if (!values[id])
            return false;
        const og_moment *moment = &self.timeline.after[id];
        og_each (symbol, moment->symbols)
            symbols[(*symbol)->number] =
                og_scalar_to_int(og_tensor_at(og_array_tensor(graph->arena, values[id]), 0));
        if (!pass_checks(&self, moment))
            return false;
    }
    for (int i = 0; i < graph->outputs.count; i++)
        outputs[i] = og_array_tensor(graph->arena, values[graph->outputs.items[i].node->id]);
    return true;
}
