/* Evaluates a whole graph as a call would run it, with its checks and bindings. */
#include "ir/eval/eval.h"
#include "ir/graph/timeline.h"

typedef struct run {
    og_evaluator evaluator;
    og_diags *diags;
    og_timeline timeline;
    const og_tensor *const *inputs;
    const og_array **values; /* by id */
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

static const og_array *new_array(const run *self, const og_tensor *tensor)
{
    og_array array = og_array_of(tensor);
    return og_copy(self->evaluator.graph->arena, &array, 1, sizeof array);
}

static bool run_block(run *self, const og_region *region);

static bool holds(run *self, const og_expr *condition)
{
    int64_t value = 0;
    og_expr_evaluate(condition, symbol_value, self, &value);
    return value;
}

/* Gives each result the value of one of its operands. */
static void yield(run *self, og_node_list results, int operand)
{
    og_each (result, results)
        self->values[(*result)->id] = self->values[(*result)->operands[operand]->id];
}

static bool run_region(run *self, const og_region *region)
{
    og_node_list results = self->timeline.blocks[region->id].results;
    bool enters = holds(self, region->enters);
    if (!region->trip) {
        bool ok = run_block(self, enters ? region : region->otherwise);
        yield(self, results, enters ? OG_ITS_THEN : OG_ITS_ELSE);
        return ok;
    }
    yield(self, results, OG_ITS_FIRST);
    for (int64_t trip = 0; enters; trip++, enters = holds(self, region->repeats)) {
        self->evaluator.symbols[region->trip->number] = trip;
        og_each (result, results)
            self->values[(*result)->operands[OG_ITS_CARRIED]->id] = self->values[(*result)->id];
        if (!run_block(self, region))
            return false;
        yield(self, results, OG_ITS_NEXT);
    }
    return true;
}

static bool run_node(run *self, const og_node *node)
{
    const og_graph *graph = self->evaluator.graph;
    const og_array **value = &self->values[node->id];
    if (node->op == OG_INPUT) {
        const og_tensor *input = self->inputs[node->attributes.input];
        *value = new_array(self, input);
        return matches(self, &graph->inputs.items[node->attributes.input], input);
    }
    if (node->op == OG_TRIP) {
        const int64_t *trip = &self->evaluator.symbols[node->region->trip->number];
        *value = new_array(
            self, &(og_tensor){OG_I64, .data = og_copy(graph->arena, trip, 1, sizeof *trip)});
    }
    if (og_is_control(node->op))
        return node->op != OG_RUN || run_region(self, node->attributes.region);
    const og_array **operands = OG_ARRAY(graph->arena, const og_array *, node->operand_count);
    for (int i = 0; i < node->operand_count; i++)
        operands[i] = self->values[node->operands[i]->id];
    *value = og_eval_node(&self->evaluator, node, operands);
    return *value || og_error(self->diags, node->span, "%s", self->evaluator.failure.message);
}

static bool run_block(run *self, const og_region *region)
{
    og_arena *arena = self->evaluator.graph->arena;
    const og_block *block = &self->timeline.blocks[og_region_id(region)];
    if (!pass_checks(self, &block->start))
        return false;
    og_each (node, block->nodes) {
        if (!run_node(self, *node))
            return false;
        const og_moment *moment = &self->timeline.after[(*node)->id];
        og_each (symbol, moment->symbols)
            self->evaluator.symbols[(*symbol)->number] = og_scalar_to_int(
                og_tensor_at(og_array_tensor(arena, self->values[(*node)->id]), 0));
        if (!pass_checks(self, moment))
            return false;
    }
    return true;
}

bool og_eval_graph(const og_graph *graph, const int64_t *sizes, const og_tensor *const *inputs,
                   uint64_t seed, const og_tensor **outputs)
{
    run self = {{.graph = graph, .seed = seed},
                graph->module->diags,
                og_timeline_of(graph),
                inputs,
                OG_ARRAY(graph->arena, const og_array *, graph->nodes.count)};
    if (graph->rank)
        return og_error(self.diags, graph->span, "a sharded graph cannot be evaluated");
    self.evaluator.symbols = OG_ARRAY(graph->arena, int64_t, og_exprs_symbol_count(graph->exprs));
    for (int i = 0; i < graph->sizes.count; i++)
        self.evaluator.symbols[graph->sizes.items[i]->number] = sizes[i];
    if (!run_block(&self, NULL))
        return false;
    for (int i = 0; i < graph->outputs.count; i++)
        outputs[i] = og_array_tensor(graph->arena, self.values[graph->outputs.items[i].node->id]);
    return true;
}
