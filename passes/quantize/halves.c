/* Tensor cores multiply f16 and bf16 as they are. So a tensor of those is moved about first, and
 * widened last, where a product can see what it was. */
#include "passes/quantize/quantize.h"

/* A pad's value in `dtype`, or NULL if that would change it. */
static og_node *narrow_filler(og_builder *builder, const og_node *filler, og_dtype dtype)
{
    og_scalar narrow = og_scalar_cast(filler->attributes.value, dtype);
    bool is_exact = filler->op == OG_FILL &&
                    og_scalar_cast(narrow, OG_F32).bits == filler->attributes.value.bits;
    return is_exact ? og_build_fill(builder, narrow, (og_shape){0}) : NULL;
}

static og_node *move_first(void *state, og_builder *builder, const og_node *old,
                           const og_node *model)
{
    (void)state;
    og_op op = old->op;
    if ((op != OG_RESHAPE && op != OG_TRANSPOSE && op != OG_SLICE && op != OG_PAD) ||
        !og_widens_half(model->operands[0]))
        return NULL;
    og_node moved = *model, *operands[] = {model->operands[0]->operands[0], NULL};
    moved.dtype = operands[0]->dtype;
    moved.operands = operands;
    if (op == OG_PAD && !(operands[1] = narrow_filler(builder, model->operands[1], moved.dtype)))
        return NULL;
    return og_build_cast(builder, og_graph_add(builder->graph, &moved), OG_F32);
}

void og_widen_halves_last(og_graph *graph)
{
    og_rewrite_graph(graph, move_first, NULL);
    og_remove_dead_code(graph);
}
