#include "ir/build/control.h"

#include "ir/build/private.h"

static og_region *new_region(og_graph *graph, const og_expr *enters)
{
    og_region *region = OG_NEW(graph->arena, og_region);
    *region = (og_region){graph->region, ++graph->region_count,
                          graph->region ? graph->region->depth + 1 : 1, .enters = enters};
    return region;
}

static og_node *add(og_builder *builder, og_node node)
{
    node.span = builder->span;
    return og_graph_add(builder->graph, &node);
}

/* What let the region be entered needs no check inside it. */
static void enter(og_graph *graph, const og_region *region)
{
    og_enter_region(graph, region);
    *og_memo(graph, OG_MEMO_CHECK, region->enters, 0) = graph;
}

const og_expr *og_bind_symbol(og_builder *builder, og_node *node, const char *name, int64_t min,
                              int64_t max)
{
    og_graph *graph = builder->graph;
    const og_expr *symbol = og_expr_symbol(graph->exprs, name, min, max);
    OG_PUSH(graph->arena, graph->bindings, (og_binding){symbol, node});
    return symbol;
}

og_region *og_open_loop(og_builder *builder, const og_expr *count, const og_expr *enters,
                        const char *trip_name)
{
    og_exprs *pool = builder->graph->exprs;
    og_region *loop =
        new_region(builder->graph, count ? og_expr_less(pool, og_int(pool, 0), count) : enters);
    enter(builder->graph, loop);
    /* A range of one value would make a constant of every expression but the symbol itself. */
    int64_t last = !count || count->max == INT64_MAX ? INT64_MAX
                   : count->max > 2                  ? count->max - 1
                                                     : 1;
    og_node *trip = add(builder, (og_node){OG_TRIP, OG_I64, .name = trip_name});
    loop->trip = og_bind_symbol(builder, trip, trip_name, 0, last);
    loop->count = count;
    loop->repeats = count ? og_expr_less(pool, og_expr_offset(pool, loop->trip, 1), count) : NULL;
    return loop;
}

og_region *og_open_branch(og_builder *builder, const og_expr *holds)
{
    og_graph *graph = builder->graph;
    og_region *then = new_region(graph, holds);
    then->otherwise = new_region(graph, og_expr_sub(graph->exprs, og_int(graph->exprs, 1), holds));
    enter(graph, then->otherwise);
    enter(graph, then);
    return then;
}

og_node *og_build_carried(og_builder *builder, og_dtype dtype, og_shape shape,
                          const struct og_layout *layout)
{
    return add(builder, (og_node){OG_CARRIED, dtype, shape, .layout = layout});
}

og_node *og_build_run(og_builder *builder, const og_region *region)
{
    og_enter_region(builder->graph, region->parent);
    return add(builder, (og_node){OG_RUN, OG_BOOL, .attributes.region = region});
}

og_node *og_build_arm_result(og_builder *builder, og_node *run, og_node *then, og_node *otherwise,
                             og_shape shape)
{
    return add(builder, (og_node){OG_ARM_RESULT, then->dtype, shape,
                                  (og_node *[]){run, then, otherwise}, 3, .layout = then->layout});
}

og_node *og_build_loop_result(og_builder *builder, og_node *run, og_node *first, og_node *next,
                              og_node *carried, og_shape shape)
{
    return add(builder,
               (og_node){OG_LOOP_RESULT, carried->dtype, shape,
                         (og_node *[]){run, first, next, carried}, 4, .layout = carried->layout});
}

static bool lies_in(const og_region *construct, const og_region *region)
{
    return og_encloses(construct, region) ||
           (construct->otherwise && og_encloses(construct->otherwise, region));
}

/* Whether a node is in a construct, runs it, or is one of its results. */
static bool belongs_to(const og_region *construct, const og_node *node)
{
    bool is_result = og_ops[node->op].op_class == OG_CONTROL && node->op != OG_RUN;
    return lies_in(construct, node->region) ||
           (is_result ? node->operands[OG_ITS_RUN] : node)->attributes.region == construct;
}

void og_abandon_region(og_graph *graph, const og_region *region, int node_count)
{
    og_enter_region(graph, region->parent);
    int kept = 0;
    og_each (check, graph->checks)
        if (!lies_in(region, check->region))
            graph->checks.items[kept++] = *check;
    graph->checks.count = kept;
    kept = 0;
    og_each (binding, graph->bindings)
        if (!belongs_to(region, binding->node))
            graph->bindings.items[kept++] = *binding;
    graph->bindings.count = kept;
    for (int id = kept = node_count; id < graph->nodes.count; id++) {
        og_node *node = graph->nodes.items[id];
        if (!belongs_to(region, node))
            graph->nodes.items[node->id = kept++] = node;
    }
    graph->nodes.count = kept;
}

/* A condition with each counted loop's trip as a loop variable, whose bounds the prover knows. */
static const og_expr *within_trips(og_exprs *pool, const og_expr *holds, const og_region *region)
{
    for (; region && region->depth < OG_MAX_LOOPS; region = region->parent)
        if (region->count)
            holds = og_expr_replace(pool, holds, region->trip,
                                    og_expr_loop(pool, region->depth, region->count));
    return holds;
}

/* Whether a comparison moves steadily with the trip, and with nothing else that may change. */
static bool is_linear_in_trip(og_exprs *pool, const og_check *check, const og_region *loop)
{
    if (!loop->count || check->holds->kind != OG_EXPR_LESS)
        return false;
    const og_expr *variable = og_expr_loop(pool, 0, og_int(pool, INT64_MAX));
    const og_expr *margin = og_expr_replace(
        pool, og_expr_sub(pool, check->holds->rhs, check->holds->lhs), loop->trip, variable);
    return margin->depth < loop->depth && og_expr_stride(pool, margin, variable);
}

static og_check at_trip(og_exprs *pool, og_check check, const og_region *loop, const og_expr *trip)
{
    check.holds = og_expr_replace(pool, check.holds, loop->trip, trip);
    for (int i = 0; i < OG_MAX_CHECK_VALUES && check.values[i]; i++)
        check.values[i] = og_expr_replace(pool, check.values[i], loop->trip, trip);
    return check;
}

bool og_add_local_check(og_builder *builder, og_check check)
{
    og_exprs *pool = builder->graph->exprs;
    const og_region *region = builder->graph->region;
    if (og_expr_is_constant(check.holds) || check.holds->weight >= OG_MAX_EXPR_WEIGHT)
        return og_add_check(builder, check);
    if (og_expr_is(within_trips(pool, check.holds, region), 1))
        return true;
    if (!is_linear_in_trip(pool, &check, region))
        return og_add_check(builder, check);
    /* It holds on every trip if it does on the first and the last. */
    return og_add_check(builder, at_trip(pool, check, region, og_int(pool, 0))) &&
           og_add_check(builder,
                        at_trip(pool, check, region, og_expr_offset(pool, region->count, -1)));
}
