/* Writes each composite in primitives. */
#include "ir/build/composites.h"
#include "ir/build/rewrite.h"
#include "passes/lower/winograd.h"
#include "passes/passes.h"

static og_node *lower_node(void *state, og_builder *builder, const og_node *old,
                           const og_node *model)
{
    if (og_ops[old->op].op_class != OG_COMPOSITE)
        return NULL;
    og_node *fast = old->op == OG_CONV ? og_expand_by_winograd(builder, model, state) : NULL;
    /* More is known of the sizes than when it was built, so its extents may come out simpler. */
    return og_build_as_shape(builder, fast ? fast : og_expand_composite(builder, model),
                             old->shape);
}

bool og_lower_composites(og_graph *graph, const og_pass_options *options)
{
    if (!og_has_op_of(graph, OG_COMPOSITE))
        return true;
    og_rewrite_graph(graph, lower_node, (void *)options);
    return graph->module->diags->error_count == 0 && og_fold(graph, options);
}
