/* The weights are joined side by side, and so are the biases. Each sum keeps its terms and their
 * order, so no bit changes. */
#include "passes/lower/siblings.h"

#include "ir/build/rewrite.h"

/* A product by an f32 weight, and then perhaps a bias. */
typedef struct {
    const og_node *product, *weight, *bias, *result;
} layer;

typedef struct {
    OG_LIST(layer) layers;
    og_node *merged;
    int64_t columns;
} family;

typedef struct {
    og_graph *graph;
    const int *uses;
    const og_node **elementwise_users; /* by id: one of them, or NULL */
    family **families;                 /* by the id of a layer's product or result */
    const og_node **products;          /* by the id of a layer's result */
    int64_t *first_columns;            /* likewise: where it begins in the family's product */
} merger;

/* A weight of that rank, under any broadcast, that nothing else reads; else NULL. */
static const og_node *private_weight(const merger *m, const og_node *x, int rank)
{
    const og_node *weight = x->op == OG_BROADCAST ? x->operands[0] : x;
    const og_node *data = weight;
    bool is_private = m->uses[x->id] == 1;
    for (int casts = 0; data->op == OG_TRANSPOSE || (data->op == OG_CAST && rank == 2 && !casts++);
         data = data->operands[0])
        is_private &= m->uses[data->id] == 1;
    if (!is_private || m->uses[data->id] != 1 || data->op != OG_DATA || weight->dtype != OG_F32 ||
        og_compute_dtype(data->dtype) != OG_F32 || weight->shape.rank != rank)
        return NULL;
    og_shape last_axes = {rank, x->shape.extents + x->shape.rank - rank};
    return og_same_shape(weight->shape, last_axes) ? weight : NULL;
}

/* Any further elementwise work is better left as the epilogue of a product of its own. */
static bool find_layer(const merger *m, const og_node *product, layer *l)
{
    if (product->op != OG_MATMUL || product->operands[0]->is_constant)
        return false;
    *l = (layer){product, private_weight(m, product->operands[1], 2), .result = product};
    const og_node *user = m->elementwise_users[product->id];
    if (user && user->op == OG_ADD && m->uses[product->id] == 1 && user->region == product->region)
        l->bias = private_weight(m, user->operands[user->operands[0] == product], 1);
    l->result = l->bias ? user : product;
    return l->weight && !m->elementwise_users[l->result->id];
}

static og_dtype stored_dtype(const og_node *weight)
{
    return weight->op == OG_DATA ? weight->dtype : stored_dtype(weight->operands[0]);
}

static bool find_families(merger *m)
{
    og_arena *arena = m->graph->arena;
    og_map by_input = {.arena = arena};
    bool found = false;
    og_each (node, m->graph->nodes)
        for (int i = 0; og_is_elementwise((*node)->op) && i < (*node)->operand_count; i++)
            m->elementwise_users[(*node)->operands[i]->id] = *node;
    og_each (node, m->graph->nodes) {
        layer l;
        if (!find_layer(m, *node, &l))
            continue;
        const void *key[] = {l.product->operands[0], l.product->region,
                             og_dtype_name(stored_dtype(l.weight))};
        void **slot = og_map_slot(&by_input, (const void *)key, sizeof key);
        found |= *slot != NULL;
        family *f = *slot = *slot ? *slot : OG_NEW(arena, family);
        m->first_columns[l.result->id] = f->columns;
        f->columns += l.weight->shape.extents[1]->constant;
        OG_PUSH(arena, f->layers, l);
        m->products[l.result->id] = l.product;
        m->families[l.product->id] = m->families[l.result->id] = f;
    }
    return found;
}

/* The original may come later in the graph than where it is now wanted. A half-size
 * weight is left so. */
static og_node *copy_of(og_builder *builder, const og_node *weight)
{
    if (weight->op == OG_CAST)
        return copy_of(builder, weight->operands[0]);
    return weight->op == OG_DATA
               ? og_build_data(builder, weight->attributes.tensor)
               : og_build_transpose(builder, copy_of(builder, weight->operands[0]),
                                    weight->attributes.order);
}

static og_node *merged_product(og_builder *builder, const family *f, og_node *x)
{
    int count = f->layers.count;
    og_node **weights = OG_ARRAY(builder->graph->arena, og_node *, count);
    og_node **biases = OG_ARRAY(builder->graph->arena, og_node *, count);
    bool has_bias = false;
    for (int i = 0; i < count; i++) {
        const layer *l = &f->layers.items[i];
        weights[i] = copy_of(builder, l->weight);
        biases[i] = l->bias ? copy_of(builder, l->bias)
                            : og_build_fill(builder, og_scalar_from_float(OG_F32, -0.0),
                                            (og_shape){1, l->weight->shape.extents + 1});
        has_bias |= l->bias != NULL;
    }
    og_node *joined = og_build_cast(builder, og_build_concat(builder, weights, count, 1), OG_F32);
    og_node *operands[] = {og_build_matmul(builder, x, joined),
                           og_build_concat(builder, biases, count, 0)};
    return has_bias ? og_build_apply(builder, OG_ADD, operands) : operands[0];
}

static og_node *merge_node(void *state, og_builder *builder, const og_node *old,
                           const og_node *model)
{
    og_graph *graph = builder->graph;
    const merger *m = state;
    family *f = m->families[old->id];
    if (!f || f->layers.count < 2)
        return NULL;
    if (!f->merged)
        f->merged = merged_product(builder, f, model->operands[0]);
    if (!m->products[old->id])
        return NULL;
    og_remark(graph, m->products[old->id]->span,
              "matmul is done together with the others of its input");
    int last = old->shape.rank - 1;
    const og_expr *begin = og_int(graph->exprs, m->first_columns[old->id]);
    return og_build_range(builder, f->merged, last, begin,
                          og_expr_add(graph->exprs, begin, old->shape.extents[last]),
                          og_int(graph->exprs, 1));
}

bool og_merge_sibling_products(og_graph *graph)
{
    int count = graph->nodes.count;
    merger m = {graph,
                og_count_uses(graph),
                OG_ARRAY(graph->arena, const og_node *, count),
                OG_ARRAY(graph->arena, family *, count),
                OG_ARRAY(graph->arena, const og_node *, count),
                OG_ARRAY(graph->arena, int64_t, count)};
    og_each (port, graph->outputs) /* which would have to be copied out of the whole */
        m.elementwise_users[port->node->id] = port->node;
    if (!find_families(&m))
        return false;
    og_rewrite_graph(graph, merge_node, &m);
    return true;
}
