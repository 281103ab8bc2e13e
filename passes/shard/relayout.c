/* Layouts are inferred one op at a time, and callers depend on those of the outputs. The others are
 * chosen again here, with all of the graph in view and with more signatures.
 *
 * Going forward, each way to compute a node is priced with the cheapest way to have its operands.
 * Going back, each node takes the way that serves its readers best. Shared operands make those
 * prices estimates, so the whole plan is then priced exactly, and used only if it sends less. */
#include "ir/build/layouts.h"
#include "ir/build/rewrite.h"
#include "ir/build/signatures.h"
#include "passes/shard/sharder.h"

#include <math.h>

enum {
    B = OG_BROADCAST_SHARE,
    P = OG_PARTIAL_SHARE,
    MOST_WAYS = 128,
    /* Prices are in bytes sent by all ranks. */
    LATENCY = 4096, /* of a collective, for each rank */
    STEPS_PER_BYTE = 8,
    TRIPS = 16,
};

/* One way to compute a node. */
typedef struct {
    const og_layout **layouts; /* of the operands, and then the result */
    double sends;              /* by itself */
    double price;              /* with its work and its operands */
} way;

typedef struct {
    const og_layout *layout;
    double weight;
} demand;

typedef struct {
    OG_LIST(way) ways; /* the first is the inferred one; none for a node that cannot change */
    const way *chosen;
    OG_LIST(demand) demands;
    int readers;
    bool is_pinned; /* something needs it as it was inferred */
    og_node *computed;
} facts;

typedef struct {
    og_graph *graph;
    facts *nodes; /* by id */
} planner;

static bool is_inferred(const og_node *node)
{
    return node->op == OG_TO_GLOBAL && node->attributes.is_inferred;
}

static const og_node *source_of(const og_node *node)
{
    while (is_inferred(node))
        node = node->operands[0];
    return node;
}

static double nominal_count(og_shape shape)
{
    double count = 1;
    for (int axis = 0; axis < shape.rank; axis++)
        count *= (double)og_likely_extent(shape.extents[axis], OG_NOMINAL_EXTENT);
    return count;
}

static double nominal_bytes(const og_node *node)
{
    return nominal_count(node->shape) * og_dtype_bytes(node->dtype);
}

static double weight_of(const og_node *node)
{
    double weight = 1;
    for (const og_region *region = node->region; region; region = region->parent)
        weight *= region->trip ? TRIPS : 1;
    return weight;
}

static double price_of_sending(const og_placement *placement, double bytes)
{
    return bytes + (double)LATENCY * placement->rank_count;
}

static double price_of_converting(const og_node *node, const og_layout *from, const og_layout *to)
{
    og_route route = from ? og_route_between(from, to) : (og_route){0};
    double price = 0;
    for (const og_route_step *step = route.steps; step < route.steps + route.count; step++)
        if (step->before.shares[step->mesh_axis] != B && to->placement->mesh[step->mesh_axis] > 1)
            price += price_of_sending(to->placement, og_step_cost(step, nominal_bytes(node)));
    return price;
}

static const og_layout *result_of(const og_node *node, const way *w)
{
    return w ? w->layouts[node->operand_count] : node->layout;
}

static double price_of_having(const planner *p, const og_node *node, const og_layout *layout)
{
    const facts *f = &p->nodes[node->id];
    double least = f->ways.count ? INFINITY : price_of_converting(node, node->layout, layout);
    og_each (w, f->ways)
        least = fmin(least, w->price + price_of_converting(node, result_of(node, w), layout));
    return least;
}

static bool takes_extreme(const og_node *node)
{
    return node->op == OG_REDUCE &&
           (node->attributes.combine == OG_MAXIMUM || node->attributes.combine == OG_MINIMUM);
}

/* What a way sends within the op, or NAN if it cannot be done. */
static double sends_of(og_graph *graph, const og_node *node, const og_layout *layouts)
{
    const og_layout *result = &layouts[node->operand_count];
    double sends = 0;
    for (int m = 0; m < result->placement->mesh_rank; m++) {
        int ways = result->placement->mesh[m], axis = layouts[0].shares[m];
        if (takes_extreme(node) && axis >= 0 && node->attributes.axes >> axis & 1)
            sends += price_of_sending(result->placement, 2 * (ways - 1) * nominal_bytes(node) *
                                                             og_copy_count(result, m));
        axis = result->shares[m];
        for (int i = 0; axis >= 0 && i < node->operand_count; i++) {
            const og_node *x = node->operands[i];
            og_halo_reach reach;
            if (!og_find_reach(graph, node, i, axis, &reach))
                continue;
            for (int other = 0; other < result->placement->mesh_rank; other++)
                sends = other != m && result->shares[other] == axis ? NAN : sends;
            double rows = fmax(nominal_count((og_shape){1, &x->shape.extents[axis]}), 1);
            double borders = (double)og_count_borders(&reach, x->shape.extents[axis], ways);
            /* Neighbouring taps share an exchange, so each pays a part of its latency. */
            if (layouts[i].shares[m] == axis)
                sends += price_of_sending(result->placement, 0) / (node->op == OG_SLICE ? 8 : 2) +
                         borders * nominal_bytes(x) / rows * og_copy_count(result, m);
        }
    }
    return sends;
}

/* The steps that all the ranks take together. */
static double work_of(const og_node *node, const og_layout *const *layouts)
{
    if (og_ops[node->op].op_class == OG_VIEW)
        return 0;
    const og_node *x = node->operands[0];
    double work = fmax(nominal_count(node->shape), nominal_count(x->shape));
    if (node->op == OG_MATMUL)
        work = nominal_count(x->shape) *
               nominal_count((og_shape){1, &node->shape.extents[node->shape.rank - 1]});
    const og_placement *placement = layouts[0]->placement;
    for (int m = 0; m < placement->mesh_rank; m++) {
        bool is_shared = false;
        for (int i = 0; i < node->operand_count; i++)
            is_shared |= layouts[i]->shares[m] >= 0;
        work *= is_shared ? 1 : placement->mesh[m];
    }
    return work;
}

static void add_way(planner *p, const og_node *node, const og_layout *layouts)
{
    og_graph *graph = p->graph;
    facts *f = &p->nodes[node->id];
    int count = node->operand_count;
    way w = {OG_ARRAY(graph->arena, const og_layout *, count + 1),
             .sends = sends_of(graph, node, layouts)};
    if (f->ways.count && (isnan(w.sends) || !og_layouts_suit(graph, node, node->operands, layouts)))
        return;
    for (int i = 0; i <= count; i++)
        w.layouts[i] = og_intern_layout(graph->module, node->layout->placement, layouts[i].shares);
    w.price = w.sends;
    /* Work that is repeated has its price, but there is no sending data to save any. */
    if (f->ways.count)
        w.price += 1 + fmax(work_of(node, w.layouts) - work_of(node, f->ways.items->layouts), 0) /
                           STEPS_PER_BYTE;
    for (int i = 0; i < count; i++) {
        const og_node *x = source_of(node->operands[i]);
        w.price += price_of_having(p, x, w.layouts[i]) / p->nodes[x->id].readers;
    }
    OG_PUSH(graph->arena, f->ways, w);
}

static void offer_halo(og_graph *graph, const og_node *node, int axis, og_signatures *signatures)
{
    enum { SHORTEST_SPLIT = 32 }; /* a row or two that is put in place is better had whole */
    og_signature shares = OG_ARRAY(graph->arena, int, node->operand_count + 1);
    bool reaches = false;
    for (int i = 0; i < node->operand_count; i++) {
        const og_node *x = node->operands[i];
        bool moves = og_find_reach(graph, node, i, axis, &(og_halo_reach){0});
        bool is_put = moves && (node->op == OG_UPDATE || node->op == OG_CONCAT);
        reaches |= moves;
        shares[i] = axis >= x->shape.rank ||
                            (is_put && x->shape.extents[axis]->max < SHORTEST_SPLIT &&
                             x->shape.extents[axis]->max < node->shape.extents[axis]->max / 2)
                        ? B
                        : axis;
    }
    shares[node->operand_count] = axis;
    if (reaches)
        OG_PUSH(graph->arena, *signatures, shares);
}

static og_signatures list_signatures(og_graph *graph, const og_node *node)
{
    og_signatures signatures = og_signatures_of(graph, node, node->operands);
    for (int axis = 0; axis < node->shape.rank; axis++)
        offer_halo(graph, node, axis, &signatures);
    for (int axis = 0; takes_extreme(node) && axis < node->operands[0]->shape.rank; axis++)
        if (node->attributes.axes >> axis & 1)
            OG_PUSH(graph->arena, signatures,
                    og_copy(graph->arena, (int[]){axis, B}, 2, sizeof(int)));
    if (node->op == OG_NEGATIVE)
        OG_PUSH(graph->arena, signatures, og_copy(graph->arena, (int[]){P, P}, 2, sizeof(int)));
    return signatures;
}

/* An addend of zero would make NaN of an infinite factor, and would lose the sign of a zero that is
 * gathered. Only inference, which is the same at every level of optimisation, may risk those. */
static bool keeps_answer(const og_node *node, const og_layout *inferred, int m, const int *shares)
{
    bool has_addends = node->op == OG_GATHER && shares[node->operand_count] == P,
         is_inferred = true;
    bool multiplies = node->op == OG_MUL || node->op == OG_DIV || node->op == OG_MATMUL ||
                      node->op == OG_CONTRACT;
    for (int i = 0; i < node->operand_count; i++) {
        has_addends |= multiplies && shares[i] == P;
        is_inferred &= shares[i] == inferred[i].shares[m];
    }
    return !has_addends || is_inferred || !og_dtype_is(node->dtype, OG_FLOATING);
}

static bool gives_freely(const og_layout *layout, int m, int share)
{
    return !layout || layout->shares[m] == share || layout->shares[m] == B;
}

/* Whether one of the cheaper ways to compute a node gives this share with nothing more to send. */
static bool is_offered(const planner *p, const og_node *node, int m, int share)
{
    const facts *f = &p->nodes[node->id];
    double least = INFINITY, with_share = INFINITY;
    og_each (w, f->ways) {
        least = fmin(least, w->price);
        if (gives_freely(result_of(node, w), m, share))
            with_share = fmin(with_share, w->price);
    }
    return f->ways.count ? with_share <= 2 * least + LATENCY : gives_freely(node->layout, m, share);
}

/* The signatures to try on one mesh axis. A frugal list splits no operand anew, unless inference
 * has. */
static og_signatures signatures_along(const planner *p, const og_node *node, og_signatures all,
                                      const og_layout *inferred, int m, bool is_frugal)
{
    og_signatures kept = {0};
    og_each (shares, all) {
        bool is_at_hand = true;
        for (int i = 0; is_frugal && i < node->operand_count; i++) {
            int share = (*shares)[i];
            is_at_hand &= share == B || share == inferred[i].shares[m] ||
                          is_offered(p, source_of(node->operands[i]), m, share);
        }
        if (is_at_hand && keeps_answer(node, inferred, m, *shares))
            OG_PUSH(p->graph->arena, kept, *shares);
    }
    return kept;
}

static void list_ways(planner *p, const og_node *node)
{
    og_graph *graph = p->graph;
    const og_placement *placement = node->layout->placement;
    int count = node->operand_count;
    og_layout *inferred = OG_ARRAY(graph->arena, og_layout, 2 * (count + 1));
    og_layout *trial = inferred + count + 1;
    for (int i = 0; i <= count; i++) {
        const og_layout *own = i < count ? node->operands[i]->layout : node->layout;
        inferred[i] = trial[i] = own ? *own : *og_intern_layout(graph->module, placement, NULL);
    }
    add_way(p, node, inferred);
    og_signatures all = list_signatures(graph, node), along[OG_MAX_MESH_RANK];
    bool is_frugal = pow(all.count, placement->mesh_rank) > MOST_WAYS;
    double combinations = 1;
    for (int m = 0; m < placement->mesh_rank; m++) {
        along[m] = signatures_along(p, node, all, inferred, m, is_frugal);
        if (!along[m].count)
            return;
        combinations *= along[m].count;
    }
    for (int number = 0; combinations <= MOST_WAYS && number < combinations; number++) {
        for (int m = 0, rest = number; m < placement->mesh_rank; rest /= along[m++].count)
            for (int i = 0; i <= count; i++)
                trial[i].shares[m] = along[m].items[rest % along[m].count][i];
        add_way(p, node, trial);
    }
}

static bool can_change(const og_node *node)
{
    return node->layout && node->operand_count && node->op != OG_TO_GLOBAL &&
           !og_is_control(node->op);
}

/* A declared conversion within a placement may start from any layout. */
static bool takes_any_layout(const og_node *node)
{
    const og_layout *from = node->op == OG_TO_GLOBAL ? node->operands[0]->layout : NULL;
    return is_inferred(node) ||
           (from && node->layout && from->placement == node->layout->placement);
}

static void survey(planner *p)
{
    og_graph *graph = p->graph;
    og_each (item, graph->nodes) {
        const og_node *node = *item;
        for (int i = 0; i < node->operand_count && !is_inferred(node); i++) {
            p->nodes[source_of(node->operands[i])->id].readers++;
            p->nodes[node->operands[i]->id].is_pinned |=
                !can_change(node) && !takes_any_layout(node);
        }
    }
    og_each (output, graph->outputs)
        p->nodes[output->node->id].is_pinned = true;
    og_each (binding, graph->bindings)
        p->nodes[binding->node->id].is_pinned = true;
    og_each (node, graph->nodes) {
        og_enter_region(graph, (*node)->region); /* where its checks are known to hold */
        if (can_change(*node))
            list_ways(p, *node);
    }
    og_enter_region(graph, NULL);
}

static void ask_for(planner *p, const og_node *node, const og_layout *layout, const og_node *reader)
{
    facts *f = &p->nodes[source_of(node)->id];
    og_each (earlier, f->demands)
        if (earlier->layout == layout) {
            earlier->weight = fmax(earlier->weight, weight_of(reader));
            return;
        }
    OG_PUSH(p->graph->arena, f->demands, (demand){layout, weight_of(reader)});
}

static double price_of_serving(const facts *f, const og_node *node, const way *w)
{
    double price = 0;
    og_each (d, f->demands)
        price += d->weight * price_of_converting(node, result_of(node, w), d->layout);
    return price;
}

static const way *best_way(const facts *f, const og_node *node)
{
    const way *best = f->ways.items;
    double least = INFINITY;
    og_each (w, f->ways) {
        double price = weight_of(node) * w->price + price_of_serving(f, node, w);
        best = price < least ? w : best;
        least = fmin(price, least);
    }
    return best;
}

/* Gives each node a way, and returns the price of all that is then sent. */
static double choose_ways(planner *p, bool as_inferred)
{
    double total = 0;
    for (int id = 0; id < p->graph->nodes.count; id++)
        p->nodes[id].demands.count = 0;
    for (int id = p->graph->nodes.count - 1; id >= 0; id--) {
        const og_node *node = p->graph->nodes.items[id];
        facts *f = &p->nodes[id];
        if (f->is_pinned && node->layout)
            ask_for(p, node, node->layout, node);
        if (takes_any_layout(node) && !is_inferred(node))
            ask_for(p, node->operands[0], node->layout, node);
        f->chosen = !f->ways.count ? NULL : as_inferred ? f->ways.items : best_way(f, node);
        total += price_of_serving(f, node, f->chosen);
        for (int i = 0; f->chosen && i < node->operand_count; i++)
            ask_for(p, node->operands[i], f->chosen->layouts[i], node);
        total += f->chosen ? weight_of(node) * f->chosen->sends : 0;
    }
    return total;
}

static og_node *in_layout(const planner *p, og_builder *builder, const og_node *old,
                          const og_layout *layout)
{
    return og_build_converted(builder, p->nodes[source_of(old)->id].computed, layout);
}

static og_node *rebuild(void *state, og_builder *builder, const og_node *old, const og_node *model)
{
    planner *p = state;
    facts *f = &p->nodes[old->id];
    for (int i = 0; i < old->operand_count; i++)
        if (og_is_control(old->operands[i]->op)) /* which are rebuilt without us */
            p->nodes[old->operands[i]->id].computed = model->operands[i];
    if (is_inferred(old))
        return f->is_pinned
                   ? og_build_to_global(builder, p->nodes[source_of(old)->id].computed, old->layout)
                   : model->operands[0];
    if (takes_any_layout(old))
        return f->computed = in_layout(p, builder, old->operands[0], old->layout);
    og_node node = *model;
    if (f->chosen) {
        og_node **operands = OG_ARRAY(p->graph->arena, og_node *, old->operand_count);
        for (int i = 0; i < old->operand_count; i++)
            operands[i] = in_layout(p, builder, old->operands[i], f->chosen->layouts[i]);
        node.operands = operands;
        node.layout = result_of(old, f->chosen);
    }
    f->computed = og_graph_add(p->graph, &node);
    return f->is_pinned ? og_build_to_global(builder, f->computed, old->layout) : f->computed;
}

void og_choose_layouts_again(og_graph *graph)
{
    planner p = {graph, OG_ARRAY(graph->arena, facts, graph->nodes.count)};
    survey(&p);
    double inferred = choose_ways(&p, true);
    if (inferred == 0 || choose_ways(&p, false) >= inferred)
        return;
    og_rewrite_graph(graph, rebuild, &p);
    og_remove_dead_code(graph);
}
