#include "passes/quantize/quantize.h"

static bool has_bytes(const og_graph *graph)
{
    og_each (node, graph->nodes)
        if (og_is_byte((*node)->dtype))
            return true;
    return false;
}

static bool multiplies_or_rounds(const og_graph *graph)
{
    og_each (node, graph->nodes)
        if ((*node)->op == OG_MATMUL || (*node)->op == OG_CONTRACT || (*node)->op == OG_RINT)
            return true;
    return false;
}

static og_node *noting_change(og_quantizer *quantizer, og_node *replacement)
{
    quantizer->changed |= replacement != NULL;
    return replacement;
}

static og_node *round_node(void *state, og_builder *builder, const og_node *old,
                           const og_node *model)
{
    (void)old;
    return noting_change(state, og_round_factors(state, builder, model));
}

static og_node *use_integers(void *state, og_builder *builder, const og_node *old,
                             const og_node *model)
{
    (void)old;
    og_node *product = og_multiply_integers(state, builder, model);
    return noting_change(state, product ? product : og_requantize(state, builder, model));
}

bool og_quantize(og_graph *graph, const og_pass_options *options)
{
    bool rounds_factors = options->weight_bits || options->bf16_products;
    /* What is recognised here is rounded differently, so -O0 must see the same graph. */
    if (!options->optimise && (rounds_factors || has_bytes(graph)) && multiplies_or_rounds(graph)) {
        og_pass_options folding = *options;
        folding.optimise = true;
        og_fold(graph, &folding);
    }
    og_quantizer quantizer = {options, {.graph = graph}, .totals.arena = graph->arena};
    if (rounds_factors) {
        og_rewrite_graph(graph, round_node, &quantizer);
        og_remove_dead_code(graph);
    }
    if (has_bytes(graph)) {
        og_rewrite_graph(graph, use_integers, &quantizer);
        og_remove_dead_code(graph);
    }
    if (graph->module->diags->error_count || (quantizer.changed && !og_fold(graph, options)))
        return false;
    if (options->optimise && has_bytes(graph))
        og_narrow_weights(graph);
    if (options->optimise && options->target->cuda)
        og_widen_halves_last(graph);
    return true;
}
