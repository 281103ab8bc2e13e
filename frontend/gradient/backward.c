/* One pass: which nodes need a cotangent, and the order in which they hand it on. */
#include "frontend/gradient/gradient.h"

#include "ir/build/axes.h"
#include "ir/build/layouts.h"

og_backward og_begin_backward(const og_backward *outer, bool is_in_loop)
{
    og_backward pass = *outer;
    pass.cotangents = pass.global_addends = (og_map){.arena = outer->elaborator->arena};
    pass.first = outer->builder->graph->nodes.count;
    pass.is_in_loop = is_in_loop;
    pass.timeline = (og_timeline){0};
    return pass;
}

static bool reads_what_varies(const og_backward *pass, const og_node *node)
{
    const og_derivative *own = og_map_find_at(&pass->elaborator->derivatives, node);
    bool varies = false;
    for (int i = 0; own && i < own->inputs.count; i++)
        varies |= own->inputs.items[i].kind == OG_DATUM_TENSOR &&
                  og_map_find_at(pass->varying, own->inputs.items[i].node);
    for (int i = 0; !own && i < node->operand_count; i++)
        varies |= og_map_find_at(pass->varying, node->operands[i]) != NULL;
    return varies;
}

void og_spread_variation(const og_backward *pass)
{
    const og_graph *graph = pass->builder->graph;
    for (bool goes_round = true; goes_round;) {
        goes_round = false;
        for (int id = pass->first; id < graph->nodes.count; id++) {
            og_node *node = graph->nodes.items[id];
            if (!reads_what_varies(pass, node))
                continue;
            *og_map_slot_at(pass->varying, node) = node;
            if (node->op != OG_LOOP_RESULT)
                continue;
            void **carried = og_map_slot_at(pass->varying, node->operands[OG_ITS_CARRIED]);
            goes_round |= !*carried;
            *carried = node;
        }
    }
}

bool og_wants_cotangent(const og_backward *pass, const og_node *node)
{
    return og_dtype_is(node->dtype, OG_FLOATING) && og_map_find_at(pass->varying, node);
}

/* The reverse of broadcasting. */
static og_node *sum_to(og_builder *builder, og_node *x, og_shape shape)
{
    int added = x->shape.rank - shape.rank;
    if (added < 0)
        return og_build_broadcast(builder, x, shape);
    og_exprs *pool = builder->graph->exprs;
    const og_expr *one = og_int(pool, 1);
    og_axis_set axes = 0;
    og_extents kept = {0};
    for (int axis = 0; axis < x->shape.rank; axis++) {
        const og_expr *own = axis < added ? NULL : shape.extents[axis - added];
        bool is_summed =
            !own || (own != x->shape.extents[axis] && og_expr_at_most(pool, own, one) == one);
        axes |= (og_axis_set)is_summed << axis;
        if (axis >= added)
            og_add_extent(&kept, is_summed ? one : x->shape.extents[axis]);
    }
    x = og_build_reshape(builder, og_build_reduce(builder, OG_ADD, x, axes),
                         og_extents_shape(&kept));
    return og_build_broadcast(builder, x, shape);
}

og_node *og_beside(og_builder *builder, og_node *x, const og_node *sum)
{
    if (!x || !x->layout || !sum->layout || x->layout->placement == sum->layout->placement)
        return x;
    return og_build_to_global(
        builder, x, og_intern_layout(builder->graph->module, sum->layout->placement, NULL));
}

void og_add_cotangent(og_backward *pass, const og_node *node, og_node *part)
{
    og_builder *builder = pass->builder;
    if (part && !og_wants_cotangent(pass, node))
        return;
    void **sum = og_map_slot_at(&pass->cotangents, node);
    if (part)
        part = og_build_cast(builder, sum_to(builder, part, node->shape), node->dtype);
    if (part && part->layout)
        *og_map_slot_at(&pass->global_addends, node) = part;
    *sum =
        *sum ? og_build_apply(builder, OG_ADD, (og_node *[]){*sum, og_beside(builder, part, *sum)})
             : part;
    pass->failed |= !*sum;
}

og_node *og_cotangent_of(og_backward *pass, const og_node *node)
{
    og_node *sum = og_map_find_at(&pass->cotangents, node);
    return sum ? sum : og_build_fill(pass->builder, (og_scalar){node->dtype, 0}, node->shape);
}

void og_cannot_differentiate(og_backward *pass, const og_node *node, const char *what,
                             const char *way_round)
{
    og_diags *diags = pass->elaborator->diags;
    og_error(diags, node->span, "grad cannot go through %s; %s", what, way_round);
    pass->failed = true;
}

void og_run_backward(og_backward *pass)
{
    const og_graph *graph = pass->builder->graph;
    og_span call = pass->builder->span;
    for (int id = graph->nodes.count - 1; id >= pass->first && !pass->failed; id--) {
        og_node *node = graph->nodes.items[id],
                *cotangent = og_map_find_at(&pass->cotangents, node);
        if (!og_encloses(node->region, graph->region))
            continue;
        pass->builder->span = node->span;
        if (node->op == OG_RUN)
            og_pull_through_region(pass, node);
        else if (cotangent)
            og_apply_rule(pass, node, cotangent);
        pass->failed |= !og_spend(pass->elaborator, 1);
    }
    pass->builder->span = call;
}
