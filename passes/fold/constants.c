/* Constant folding. A fill stays a fill at any size; anything else is folded only while it is small
 * enough to read in a dump, and larger constants are left to og_precompute. */
#include "passes/fold/folder.h"

enum {
    MAX_FOLDED_ELEMENTS = 256,
    MAX_NODE_STEPS = 1 << 16, /* on the way to a small result, such as a sum */
    FREE_STEPS = 64,          /* scalars are folded whatever is left of the budget */
};

static bool same_fills(const og_node *node, int first)
{
    const og_node *leader = node->operands[first];
    for (int i = first; i < node->operand_count; i++)
        if (node->operands[i]->op != OG_FILL ||
            node->operands[i]->attributes.value.bits != leader->attributes.value.bits)
            return false;
    return true;
}

static bool apply_to_fills(og_folder *folder, const og_node *node, og_scalar *value)
{
    og_scalar x[3] = {0};
    for (int i = 0; i < node->operand_count; i++) {
        if (node->operands[i]->op != OG_FILL || node->op == OG_RANDOM)
            return false;
        x[i] = node->operands[i]->attributes.value;
    }
    if (node->op == OG_CAST)
        *value = og_scalar_cast(x[0], node->dtype);
    else if (node->op == OG_BITCAST)
        value->bits = x[0].bits;
    else
        *value = og_eval_scalar(folder->graph->module, node->op, x);
    return true;
}

/* Whether every element is one value, whatever the sizes turn out to be. */
static bool is_uniform(og_folder *folder, const og_node *node, og_scalar *value)
{
    *value = (og_scalar){node->dtype, 0};
    if (og_static_count(node->shape) == 0 && node->op != OG_SCATTER)
        return true;
    if (node->op == OG_SIZE) {
        *value = og_scalar_from_int(OG_I64, node->attributes.size->constant);
        return og_expr_is_constant(node->attributes.size);
    }
    if (og_is_elementwise(node->op))
        return apply_to_fills(folder, node, value);
    if (node->op == OG_REDUCE && og_static_count(node->operands[0]->shape) == 0) {
        *value = og_identity(node->attributes.combine, node->dtype);
        return true;
    }
    bool only_moves = og_ops[node->op].op_class == OG_VIEW ||
                      (og_ops[node->op].op_class == OG_MOVEMENT && node->op != OG_GATHER);
    if (!only_moves || !same_fills(node, 0))
        return false;
    *value = node->operands[0]->attributes.value;
    return true;
}

static const og_array *evaluate(og_folder *folder, const og_node *node);

static const og_array *value_of(og_folder *folder, const og_node *node)
{
    og_fold_facts *facts = &folder->facts.items[node->id];
    if (!facts->value && (node->op == OG_FILL || node->op == OG_DATA))
        facts->value = evaluate(folder, node);
    return facts->value;
}

static const og_array *evaluate(og_folder *folder, const og_node *node)
{
    int64_t steps = og_eval_cost(node);
    if (steps > MAX_NODE_STEPS || (steps > FREE_STEPS && steps > folder->steps_left))
        return NULL;
    const og_array **operands =
        OG_ARRAY(folder->graph->arena, const og_array *, node->operand_count);
    for (int i = 0; i < node->operand_count; i++) {
        operands[i] = value_of(folder, node->operands[i]);
        if (!operands[i])
            return NULL;
    }
    folder->steps_left -= steps;
    og_evaluator evaluator = {.graph = folder->graph};
    return og_eval_node(&evaluator, node, operands); /* a bad index is for the call to report */
}

static og_node *as_source(og_folder *folder, const og_tensor *tensor, og_shape shape)
{
    og_scalar first = og_tensor_at(tensor, 0);
    for (int64_t position = 1; position < og_tensor_count(tensor); position++)
        if (og_tensor_at(tensor, position).bits != first.bits)
            return og_keep_node(
                folder, (og_node){OG_DATA, tensor->dtype, shape, .attributes.tensor = tensor});
    return og_fold_fill(folder, first, shape);
}

/* Whether it may be a quantised weight, which `quantize` has to find however small it is. */
static bool widens_bytes(const og_node *node)
{
    return node->op == OG_CAST && og_is_byte(node->operands[0]->dtype) && node->shape.rank > 1 &&
           (node->dtype == OG_I32 || node->dtype == OG_F32);
}

og_node *og_fold_constants(og_folder *folder, const og_node *node)
{
    og_scalar uniform;
    if (node->op == OG_FILL)
        return NULL;
    if (is_uniform(folder, node, &uniform)) {
        folder->remark = "is one value everywhere, which is never stored";
        return og_fold_fill(folder, uniform, node->shape);
    }
    if (!og_depends_on_constants(node) || widens_bytes(node))
        return NULL;
    bool is_small = og_static_count(node->shape) <= MAX_FOLDED_ELEMENTS;
    if (node->op == OG_DATA)
        return is_small ? as_source(folder, node->attributes.tensor, node->shape) : NULL;
    const og_array *value = evaluate(folder, node);
    if (!value)
        return NULL;
    /* These cost the back end less than their elements would. */
    if (!is_small || node->op == OG_BROADCAST || node->op == OG_IOTA) {
        og_node *kept = og_keep_node(folder, *node);
        folder->facts.items[kept->id].value = value;
        return kept;
    }
    folder->remark = "is computed at compile time";
    return as_source(folder, og_array_tensor(folder->graph->arena, value), node->shape);
}
