/* Computes, once and for all, the large constants that `fold` leaves as expressions. */
#include "ir/build/rewrite.h"
#include "ir/eval/eval.h"
#include "passes/lower/decoded.h"
#include "passes/passes.h"

enum {
    SMALL_BYTES = 16 * 1024, /* a table this small is stored whatever it was made from */
    MAX_GROWTH = 2,          /* over the weights that it is made from, as from f16 to f32 */
    STEPS_PER_BYTE = 16,     /* what each byte of weights adds to the evaluator's budget */
    BASE_BYTES = 1 << 28,    /* of results, on top of half of the weights' own bytes */
    BASE_STEPS = 1 << 23,    /* the evaluator's budget when there are no weights */
};

typedef struct plan {
    int64_t source_bytes;  /* of the weights behind it */
    int64_t least_bytes;   /* the same, or less if they have been narrowed on the way */
    const og_node *source; /* the largest of them */
    bool computable, computes, needed;
} plan;

typedef struct budget {
    int64_t steps, bytes;
} budget;

static int64_t bytes_of(const og_node *node)
{
    return og_static_count(node->shape) * og_dtype_bytes(node->dtype);
}

static plan plan_node(const og_node *node, const plan *plans, budget *left)
{
    plan made = {.computable = node->is_constant};
    if (node->op == OG_DATA) {
        made.source_bytes = made.least_bytes = bytes_of(node);
        made.source = node;
        left->steps += STEPS_PER_BYTE * made.source_bytes;
        left->bytes += made.source_bytes / 2;
    }
    for (int i = 0; i < node->operand_count; i++) {
        const plan *operand = &plans[node->operands[i]->id];
        made.computable &= operand->computable;
        if (node->op == OG_CONCAT)
            made.source_bytes += made.computable ? operand->source_bytes : 0;
        else if (operand->source_bytes > made.source_bytes)
            made.source_bytes = operand->source_bytes;
        bool is_another = made.source && operand->source && made.source != operand->source;
        int64_t both = made.least_bytes + operand->least_bytes;
        if (operand->least_bytes > made.least_bytes) {
            made.least_bytes = operand->least_bytes;
            made.source = operand->source;
        }
        made.least_bytes = is_another && made.computable ? both : made.least_bytes;
    }
    if (made.computable && (node->op == OG_CONCAT || bytes_of(node) < made.least_bytes))
        made.least_bytes = node->op == OG_CONCAT ? made.source_bytes : bytes_of(node);
    og_op_class op_class = og_ops[node->op].op_class;
    /* A product with too few columns to pack would read a transposed weight with a stride. */
    bool is_small_transpose =
        node->op == OG_TRANSPOSE && made.computable && bytes_of(node) <= SMALL_BYTES;
    made.computes = op_class != OG_SOURCE && (op_class != OG_VIEW || is_small_transpose);
    if (!made.computable)
        return made;
    int64_t steps = og_eval_cost(node), stored = steps > 0 ? bytes_of(node) : 0;
    made.computable = steps <= left->steps && stored <= left->bytes &&
                      (stored <= SMALL_BYTES || stored / MAX_GROWTH <= made.source_bytes);
    if (made.computable)
        *left = (budget){left->steps - steps, left->bytes - stored};
    return made;
}

static void replace_with_data(og_graph *graph, og_node *node, const og_array *value)
{
    og_tensor *tensor =
        og_copy(graph->arena, og_array_tensor(graph->arena, value), 1, sizeof *tensor);
    tensor->is_derived = true;
    node->op = OG_DATA;
    node->operand_count = 0;
    node->attributes = (og_attributes){.tensor = tensor};
}

bool og_precompute(og_graph *graph, const og_pass_options *options)
{
    if (!options->optimise)
        return true;
    int count = graph->nodes.count;
    budget left = {BASE_STEPS, BASE_BYTES};
    plan *plans = OG_ARRAY(graph->arena, plan, count);
    for (int id = 0; id < count; id++)
        plans[id] = plan_node(graph->nodes.items[id], plans, &left);
    const bool *decoded = og_find_decoded(graph, options->target);
    for (int id = count - 1; id >= 0; id--) {
        const og_node *node = graph->nodes.items[id];
        bool stays_small = decoded[id] && bytes_of(node) > plans[id].least_bytes;
        plans[id].needed |= plans[id].computable && plans[id].computes && !stays_small;
        for (int i = 0; plans[id].needed && i < node->operand_count; i++)
            plans[node->operands[i]->id].needed = true;
    }

    og_evaluator evaluator = {.graph = graph};
    const og_array **values = OG_ARRAY(graph->arena, const og_array *, count);
    for (int id = 0; id < count; id++) {
        og_node *node = graph->nodes.items[id];
        if (!plans[id].needed)
            continue;
        const og_array **operands = OG_ARRAY(graph->arena, const og_array *, node->operand_count);
        bool ready = true;
        for (int i = 0; i < node->operand_count; i++) {
            operands[i] = values[node->operands[i]->id];
            ready &= operands[i] != NULL;
        }
        values[id] = ready ? og_eval_node(&evaluator, node, operands) : NULL;
        if (values[id] && plans[id].computes)
            replace_with_data(graph, node, values[id]);
    }
    og_remove_dead_code(graph);
    return true;
}
