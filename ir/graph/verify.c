#include "ir/graph/verify.h"

#include "ir/graph/timeline.h"
#include "ir/sharding/layout.h"

static bool belongs(const og_graph *graph, const og_node *node)
{
    return node && node->id >= 0 && node->id < graph->nodes.count &&
           graph->nodes.items[node->id] == node;
}

static bool same_except(og_shape a, og_shape b, int skipped)
{
    for (int axis = 0; axis < a.rank && axis < b.rank; axis++)
        if (axis != skipped && a.extents[axis] != b.extents[axis])
            return false;
    return true;
}

static bool has_type(const og_node *node, og_dtype dtype, og_shape shape)
{
    return node->dtype == dtype && og_same_shape(node->shape, shape);
}

static bool source_is_sound(const og_graph *graph, const og_node *node)
{
    const og_attributes *attributes = &node->attributes;
    if (node->op == OG_INPUT)
        return attributes->input >= 0 && attributes->input < graph->inputs.count &&
               graph->inputs.items[attributes->input].node == node;
    if (node->op == OG_FILL)
        return attributes->value.dtype == node->dtype &&
               og_scalar_wrap(node->dtype, attributes->value.bits).bits == attributes->value.bits;
    if ((node->op == OG_CARRIED || node->op == OG_TRIP) && !(node->region && node->region->trip))
        return false;
    if (node->op == OG_CARRIED)
        return true;
    if (node->op != OG_DATA)
        return node->dtype == OG_I64 && node->shape.rank == (node->op == OG_IOTA);
    const og_tensor *tensor = attributes->tensor;
    bool sound = tensor->dtype == node->dtype && tensor->rank == node->shape.rank;
    for (int axis = 0; sound && axis < tensor->rank; axis++)
        sound = og_expr_is(node->shape.extents[axis], tensor->shape[axis]);
    return sound;
}

static bool elementwise_is_sound(const og_node *node)
{
    int first = og_selects(node->op);
    og_dtype dtype = node->operands[first]->dtype;
    bool shaped = false;
    for (int i = 0; i < node->operand_count; i++) {
        const og_node *x = node->operands[i];
        bool same = og_same_shape(x->shape, node->shape);
        if (x->dtype != (i < first ? OG_BOOL : dtype) || (!same && x->shape.rank != 0))
            return false;
        shaped |= same;
    }
    if (!shaped || !og_dtype_is(dtype, og_ops[node->op].kinds))
        return false;
    if (node->op == OG_BITCAST)
        return og_dtype_bytes(dtype) == og_dtype_bytes(node->dtype);
    if (node->op == OG_RANDOM)
        return dtype == OG_I64 && node->dtype == OG_U32;
    return node->op == OG_CAST ||
           node->dtype == (og_ops[node->op].op_class == OG_PREDICATE ? OG_BOOL : dtype);
}

static bool view_is_sound(const og_node *node)
{
    const og_attributes *attributes = &node->attributes;
    og_shape from = node->operands[0]->shape, to = node->shape;
    if (node->op == OG_RESHAPE)
        return og_static_count(from) < 0 || og_static_count(to) < 0 ||
               og_static_count(from) == og_static_count(to);
    if (node->op == OG_WINDOW)
        return to.rank == from.rank + 1 && attributes->axis < from.rank &&
               same_except(from, to, attributes->axis);
    if (node->op == OG_SLICE)
        return to.rank == from.rank && attributes->starts && attributes->steps;
    bool sound = node->op == OG_BROADCAST ? to.rank >= from.rank : to.rank == from.rank;
    og_axis_set seen = 0;
    for (int axis = 0; sound && axis < from.rank; axis++) {
        if (node->op == OG_BROADCAST) {
            sound = og_expr_is(from.extents[axis], 1) ||
                    from.extents[axis] == to.extents[axis + to.rank - from.rank];
            continue;
        }
        int source = attributes->order[axis];
        sound = source >= 0 && source < from.rank && !(seen >> source & 1) &&
                to.extents[axis] == from.extents[source];
        seen |= sound ? 1U << source : 0;
    }
    return sound;
}

static bool reduction_is_sound(const og_node *node)
{
    og_shape from = node->operands[0]->shape;
    og_axis_set axes = node->attributes.axes;
    int kept = 0;
    for (int axis = 0; axis < from.rank; axis++, axes >>= 1) {
        if (axes & 1)
            continue;
        if (kept == node->shape.rank || node->shape.extents[kept] != from.extents[axis])
            return false;
        kept++;
    }
    return kept == node->shape.rank && axes == 0 &&
           has_type(node->operands[node->operand_count - 1], node->dtype, from);
}

static bool matmul_is_sound(const og_node *node)
{
    og_shape a = node->operands[0]->shape, b = node->operands[1]->shape;
    int rank = node->shape.rank;
    return rank >= 2 && a.rank == rank && b.rank == rank &&
           node->operands[1]->dtype == node->dtype && same_except(a, node->shape, rank - 1) &&
           same_except(b, node->shape, rank - 2) && a.extents[rank - 1] == b.extents[rank - 2];
}

static bool gather_is_sound(const og_node *node)
{
    og_shape x = node->operands[0]->shape, indices = node->operands[1]->shape;
    int axis = node->attributes.axis;
    bool sound = node->operands[1]->dtype == OG_I64 && axis < x.rank &&
                 node->shape.rank == x.rank - 1 + indices.rank;
    for (int i = 0; sound && i < node->shape.rank; i++)
        sound =
            node->shape.extents[i] == (i < axis                  ? x.extents[i]
                                       : i < axis + indices.rank ? indices.extents[i - axis]
                                                                 : x.extents[i - indices.rank + 1]);
    return sound;
}

static bool conv_is_sound(const og_node *node)
{
    const og_sliding *window = node->attributes.sliding;
    if (!window || node->operand_count < 2 || node->operand_count > 3)
        return false;
    const og_node *x = node->operands[0], *w = node->operands[1];
    int rank = window->rank + 2;
    return x->shape.rank == rank && w->shape.rank == rank && node->shape.rank == rank &&
           w->dtype == node->dtype &&
           (node->operand_count == 2 || node->operands[2]->shape.rank == 1);
}

static bool control_is_sound(const og_node *node)
{
    if (node->op == OG_RUN)
        return node->attributes.region && node->attributes.region->parent == node->region;
    const og_node *run = node->operands[OG_ITS_RUN];
    bool is_loop = node->op == OG_LOOP_RESULT;
    bool sound = run->op == OG_RUN && run->region == node->region &&
                 is_loop == (run->attributes.region->trip != NULL) &&
                 (!is_loop || node->operands[OG_ITS_CARRIED]->op == OG_CARRIED);
    for (int i = 1; i < node->operand_count; i++)
        sound &= node->operands[i]->id < run->id && node->operands[i]->dtype == node->dtype &&
                 node->operands[i]->shape.rank == node->shape.rank &&
                 node->operands[i]->layout == node->layout;
    return sound;
}

/* The region from which a node sees one of its operands. */
static const og_region *viewpoint(const og_node *node, int operand)
{
    if (og_ops[node->op].op_class != OG_CONTROL || operand == OG_ITS_RUN ||
        (node->op == OG_LOOP_RESULT && operand == OG_ITS_FIRST))
        return node->region;
    const og_region *region = node->operands[OG_ITS_RUN]->attributes.region;
    return node->op == OG_ARM_RESULT && operand == OG_ITS_ELSE ? region->otherwise : region;
}

static bool is_well_typed(const og_graph *graph, const og_node *node)
{
    if (og_ops[node->op].op_class == OG_SOURCE)
        return source_is_sound(graph, node);
    if (og_is_elementwise(node->op))
        return elementwise_is_sound(node);
    if (og_ops[node->op].op_class == OG_CONTROL)
        return control_is_sound(node);
    const og_node *x = node->operands[0], *last = node->operands[node->operand_count - 1];
    bool same_rank = x->shape.rank == node->shape.rank;
    if (node->op == OG_TOP_INDICES)
        return x->dtype == OG_U64 && node->dtype == OG_I64 && same_rank &&
               same_except(x->shape, node->shape, x->shape.rank - 1);
    if (x->dtype != node->dtype)
        return false;
    switch ((int)node->op) {
    case OG_SORT: return og_dtype_bytes(x->dtype) >= 4 && has_type(x, node->dtype, node->shape);
    case OG_PAD: return same_rank && has_type(last, node->dtype, (og_shape){0});
    case OG_UPDATE:
        return og_same_shape(x->shape, node->shape) && last->dtype == node->dtype &&
               last->shape.rank == node->shape.rank;
    case OG_CONCAT:
        for (int i = 0; i < node->operand_count; i++) {
            const og_node *part = node->operands[i];
            if (part->dtype != node->dtype || part->shape.rank != node->shape.rank ||
                !same_except(part->shape, node->shape, node->attributes.axis))
                return false;
        }
        return true;
    case OG_GATHER: return gather_is_sound(node);
    case OG_REDUCE:
    case OG_CONTRACT: return reduction_is_sound(node);
    case OG_MATMUL: return matmul_is_sound(node);
    case OG_SCATTER:
        return og_same_shape(x->shape, node->shape) && last->dtype == node->dtype &&
               last->shape.rank == node->shape.rank && same_except(last->shape, node->shape, 0) &&
               has_type(node->operands[1], OG_I64, (og_shape){1, last->shape.extents});
    case OG_COMPRESS:
        return x->shape.rank == 2 && x->shape.extents[1]->max <= OG_LONGEST_COMPRESSED_ROW &&
               node->shape.rank == 1 && has_type(node->operands[1], OG_BOOL, x->shape) &&
               has_type(last, OG_I64, (og_shape){1, x->shape.extents});
    case OG_CONV: return conv_is_sound(node);
    case OG_BATCH_NORM: return node->shape.rank >= x->shape.rank && last->dtype == node->dtype;
    case OG_ATTENTION: return node->operand_count == 4 || node->operand_count == 5;
    case OG_CUMSUM:
    case OG_TO_GLOBAL: return og_same_shape(x->shape, node->shape);
    case OG_COLLECTIVE: return node->attributes.exchange && graph->rank;
    default: return view_is_sound(node);
    }
}

typedef struct symbol_audit {
    const bool *known; /* by number */
    bool sound;
} symbol_audit;

static void audit_part(void *state, const og_expr *part)
{
    symbol_audit *audit = state;
    audit->sound &= part->kind != OG_EXPR_LOOP && part->kind != OG_EXPR_OPAQUE &&
                    (part->kind != OG_EXPR_SYMBOL || audit->known[part->number]);
}

static void audit_expr(void *state, const og_expr *expr)
{
    og_expr_walk(expr, audit_part, state);
}

static const char *fault_in_node(const og_graph *graph, int id, const bool *known)
{
    const og_node *node = graph->nodes.items[id];
    int arity = og_ops[node->op].operand_count;
    if (node->id != id)
        return "has the wrong id";
    if (arity < 0 ? node->operand_count < 1 : node->operand_count != arity)
        return "has the wrong number of operands";
    for (int i = 0; i < node->operand_count; i++)
        if (!belongs(graph, node->operands[i]) || node->operands[i]->id >= id)
            return "has an operand that does not come before it";
    if (node->shape.rank > OG_MAX_RANK || !is_well_typed(graph, node))
        return "does not have the type that its operands give it";
    for (int i = 0; i < node->operand_count; i++)
        if (!og_encloses(node->operands[i]->region, viewpoint(node, i)))
            return "has an operand that is inside a loop or a branch";
    if (node->layout &&
        (graph->rank || og_invalid_share(node->layout, node->dtype, node->shape) >= 0))
        return "has a layout that it cannot have";
    symbol_audit audit = {known, true};
    og_node_exprs(node, audit_expr, &audit);
    return audit.sound ? NULL : "uses a size that has no value yet";
}

static const char *fault_in_lists(const og_graph *graph)
{
    og_each (binding, graph->bindings)
        if (!belongs(graph, binding->node) || !has_type(binding->node, OG_I64, (og_shape){0}))
            return "a size is bound to something that is not a 0-D i64 of the graph";
    og_each (port, graph->inputs)
        if (port->node &&
            (!belongs(graph, port->node) || !has_type(port->node, port->dtype, port->shape)))
            return "an input's node does not match it";
    og_each (port, graph->outputs) {
        if (!belongs(graph, port->node) || !has_type(port->node, port->dtype, port->shape))
            return "an output's node does not match it";
        if (port->partner >= 0 &&
            graph->inputs.items[port->partner].partner != port - graph->outputs.items)
            return "an in-place output is not its input's partner";
    }
    return NULL;
}

bool og_verify_graph(const og_graph *graph, og_diags *diags)
{
    const char *fault = fault_in_lists(graph);
    if (fault)
        return og_error(diags, graph->span, "internal error: in '%s', %s", graph->name, fault);
    bool *known = OG_ARRAY(graph->arena, bool, og_exprs_symbol_count(graph->exprs));
    og_each (size, graph->sizes)
        known[(*size)->number] = true;
    if (graph->rank)
        known[graph->rank->number] = true;
    og_timeline timeline = og_timeline_of(graph);
    for (int id = 0; id < graph->nodes.count; id++) {
        const og_node *node = graph->nodes.items[id];
        fault = fault_in_node(graph, id, known);
        if (fault)
            return og_error(diags, node->span, "internal error: node %d of '%s', %s as %s, %s", id,
                            graph->name, og_ops[node->op].name,
                            og_type_text(graph->arena, node->dtype, node->shape), fault);
        og_each (symbol, timeline.after[id].symbols)
            known[(*symbol)->number] = true;
    }
    og_each (check, graph->checks) {
        symbol_audit audit = {known, true};
        audit_expr(&audit, check->holds);
        if (!audit.sound)
            return og_error(diags, check->span,
                            "internal error: a check uses a size with no value");
    }
    return true;
}
