#include "ir/graph/graph.h"

#include "ir/sharding/exchange.h"

#include <assert.h>
#include <string.h>

og_graph *og_graph_new(og_module *module, const char *name, og_span span)
{
    og_graph *graph = OG_NEW(module->arena, og_graph);
    *graph = (og_graph){.module = module, .arena = module->arena, .name = name, .span = span};
    graph->exprs = og_exprs_new(graph->arena);
    graph->memo.arena = graph->arena;
    return graph;
}

void og_node_exprs(const og_node *node, void (*visit)(void *state, const og_expr *expr),
                   void *state)
{
    const og_attributes *attributes = &node->attributes;
    for (int axis = 0; axis < node->shape.rank; axis++) {
        visit(state, node->shape.extents[axis]);
        if (attributes->starts)
            visit(state, attributes->starts[axis]);
        if (attributes->steps)
            visit(state, attributes->steps[axis]);
    }
    for (int axis = 0; attributes->sliding && axis < attributes->sliding->rank; axis++) {
        visit(state, attributes->sliding->before[axis]);
        visit(state, attributes->sliding->after[axis]);
    }
    if (attributes->size)
        visit(state, attributes->size);
    if (attributes->region)
        visit(state, attributes->region->enters);
    if (attributes->region && attributes->region->repeats)
        visit(state, attributes->region->repeats);
    for (int axis = 0; attributes->exchange && axis < attributes->exchange->whole.rank; axis++)
        visit(state, attributes->exchange->whole.extents[axis]);
    const og_halo_reach *halo = attributes->exchange ? attributes->exchange->halo : NULL;
    if (halo) {
        visit(state, halo->extent);
        visit(state, halo->shift);
        visit(state, halo->span);
    }
}

bool og_keeps_indices(const og_node *slice)
{
    for (int axis = 0; axis < slice->shape.rank; axis++)
        if (!og_expr_is(slice->attributes.starts[axis], 0) ||
            !og_expr_is(slice->attributes.steps[axis], 1))
            return false;
    return true;
}

static void note_constant(void *state, const og_expr *expr)
{
    *(bool *)state &= og_expr_is_constant(expr);
}

bool og_depends_on_constants(const og_node *node)
{
    bool constant = node->op != OG_INPUT && node->op != OG_COLLECTIVE && !og_is_control(node->op) &&
                    og_ops[node->op].op_class != OG_COMPOSITE &&
                    (node->op != OG_RANDOM || node->attributes.random.seed != 0);
    for (int i = 0; i < node->operand_count; i++)
        constant &= node->operands[i]->is_constant;
    og_node_exprs(node, note_constant, &constant);
    return constant;
}

static const og_expr *const *copy_exprs(og_arena *arena, const og_expr *const *exprs, int count)
{
    if (!exprs)
        return NULL;
    return (const og_expr **)og_copy(arena, (const void *)exprs, (size_t)count, sizeof(og_expr *));
}

og_shape og_copy_shape(og_arena *arena, og_shape shape)
{
    return (og_shape){shape.rank, copy_exprs(arena, shape.extents, shape.rank)};
}

og_node *og_graph_add(og_graph *graph, const og_node *node)
{
    og_arena *arena = graph->arena;
    og_node *added = og_copy(arena, node, 1, sizeof *node);
    og_attributes *attributes = &added->attributes;
    int rank = node->shape.rank;
    added->shape = og_copy_shape(arena, node->shape);
    added->operands = (og_node **)og_copy(arena, (const void *)node->operands,
                                          (size_t)node->operand_count, sizeof(og_node *));
    attributes->starts = copy_exprs(arena, attributes->starts, rank);
    attributes->steps = copy_exprs(arena, attributes->steps, rank);
    if (attributes->order)
        attributes->order = og_copy(arena, attributes->order, (size_t)rank, sizeof(int));
    if (attributes->sliding)
        attributes->sliding = og_copy(arena, attributes->sliding, 1, sizeof(og_sliding));
    added->id = graph->nodes.count;
    added->is_constant = og_depends_on_constants(added);
    bool is_literal = added->is_constant && og_ops[node->op].op_class == OG_SOURCE;
    added->region = is_literal ? NULL : graph->region;
    OG_PUSH(arena, graph->nodes, added);
    return added;
}

void og_enter_region(og_graph *graph, const og_region *region)
{
    graph->region = region;
    og_exprs_set_depth(graph->exprs, region ? region->depth : 0);
}

bool og_encloses(const og_region *outer, const og_region *inner)
{
    while (outer && inner && inner != outer)
        inner = inner->parent;
    return !outer || inner;
}

int64_t og_static_count(og_shape shape)
{
    int64_t count = 1;
    bool known = true;
    for (int axis = 0; axis < shape.rank; axis++) {
        const og_expr *extent = shape.extents[axis];
        if (og_expr_is(extent, 0))
            return 0;
        known = known && og_expr_is_constant(extent) &&
                !__builtin_mul_overflow(count, extent->constant, &count);
    }
    return known ? count : -1;
}

const og_expr *og_element_count(og_exprs *pool, og_shape shape)
{
    return og_expr_product(pool, shape.extents, shape.rank);
}

bool og_same_shape(og_shape a, og_shape b)
{
    if (a.rank != b.rank)
        return false;
    for (int axis = 0; axis < a.rank; axis++)
        if (a.extents[axis] != b.extents[axis])
            return false;
    return true;
}

const og_expr *og_flatten(og_exprs *pool, og_shape shape, const og_expr *const *index)
{
    const og_expr *position = og_int(pool, 0);
    for (int axis = 0; axis < shape.rank; axis++)
        position = og_expr_add(pool, og_expr_mul(pool, position, shape.extents[axis]), index[axis]);
    return position;
}

void og_unflatten(og_exprs *pool, og_shape shape, const og_expr *position, const og_expr **index)
{
    /* The outermost axis that has a choice takes what is left, and needs no remainder. */
    int outermost = 0;
    for (; outermost < shape.rank && og_expr_is(shape.extents[outermost], 1); outermost++)
        index[outermost] = og_int(pool, 0);
    for (int axis = shape.rank - 1; axis > outermost; axis--) {
        index[axis] = og_expr_mod(pool, position, shape.extents[axis]);
        position = og_expr_div(pool, position, shape.extents[axis]);
    }
    if (outermost < shape.rank)
        index[outermost] = position;
}

static og_shape axes_between(og_shape shape, int begin, int end)
{
    return (og_shape){end - begin, begin == end ? NULL : shape.extents + begin};
}

/* The fewest leading axes of `a` and of `b`, at least one each, that hold equally many elements. */
static bool match_leading(og_exprs *pool, og_shape a, og_shape b, int *a_count, int *b_count)
{
    const og_expr *a_product = og_int(pool, 1);
    for (*a_count = 1; *a_count <= a.rank; ++*a_count) {
        a_product = og_expr_mul(pool, a_product, a.extents[*a_count - 1]);
        const og_expr *b_product = og_int(pool, 1);
        for (*b_count = 1; *b_count <= b.rank; ++*b_count) {
            b_product = og_expr_mul(pool, b_product, b.extents[*b_count - 1]);
            if (a_product == b_product)
                return true;
        }
    }
    return false;
}

void og_reshape_index(og_exprs *pool, og_shape from, const og_expr *const *index, og_shape to,
                      const og_expr **reshaped)
{
    /* Trailing axes are matched first, for when the leading ones agree only by a check. */
    while (from.rank && to.rank && from.extents[from.rank - 1] == to.extents[to.rank - 1])
        reshaped[--to.rank] = index[--from.rank];
    while (to.rank) {
        int from_count, to_count;
        if (!match_leading(pool, from, to, &from_count, &to_count)) {
            from_count = from.rank;
            to_count = to.rank;
        }
        og_unflatten(pool, axes_between(to, 0, to_count),
                     og_flatten(pool, axes_between(from, 0, from_count), index), reshaped);
        from = axes_between(from, from_count, from.rank);
        to = axes_between(to, to_count, to.rank);
        index = from.rank ? index + from_count : NULL;
        reshaped += to_count;
    }
}

void og_view_index(og_exprs *pool, const og_node *view, const og_expr *const *index,
                   const og_expr **operand_index)
{
    assert(og_ops[view->op].op_class == OG_VIEW);
    const og_attributes *attributes = &view->attributes;
    og_shape operand = view->operands[0]->shape;
    if (view->op == OG_RESHAPE) {
        og_reshape_index(pool, view->shape, index, operand, operand_index);
        return;
    }
    for (int axis = 0; axis < operand.rank; axis++) {
        if (view->op == OG_TRANSPOSE)
            operand_index[attributes->order[axis]] = index[axis];
        else if (view->op == OG_BROADCAST)
            operand_index[axis] = og_expr_is(operand.extents[axis], 1)
                                      ? og_int(pool, 0)
                                      : index[axis + view->shape.rank - operand.rank];
        else if (view->op == OG_SLICE)
            operand_index[axis] =
                og_expr_add(pool, attributes->starts[axis],
                            og_expr_mul(pool, index[axis], attributes->steps[axis]));
        else if (axis == attributes->axis)
            operand_index[axis] =
                og_expr_add(pool, og_expr_scale(pool, index[axis], attributes->step),
                            og_expr_scale(pool, index[operand.rank], attributes->dilation));
        else
            operand_index[axis] = index[axis];
    }
}

const char *og_type_text(og_arena *arena, og_dtype dtype, og_shape shape)
{
    og_text text = {.arena = arena};
    og_append(&text, "%s[", og_dtype_name(dtype));
    for (int axis = 0; axis < shape.rank; axis++) {
        og_append(&text, "%s", axis ? ", " : "");
        og_print_expr(&text, shape.extents[axis]);
    }
    og_append(&text, "]");
    return text.chars;
}

const char *og_check_text(og_arena *arena, const og_check *check)
{
    og_text text = {.arena = arena};
    const char *rest = check->message, *gap;
    for (int i = 0; i < OG_MAX_CHECK_VALUES && check->values[i] && (gap = strstr(rest, "{}"));
         i++) {
        og_append_bytes(&text, rest, (size_t)(gap - rest));
        og_print_expr(&text, check->values[i]);
        rest = gap + 2;
    }
    og_append(&text, "%s", rest);
    return text.chars;
}

int og_size_position(const og_graph *graph, const og_expr *extent)
{
    og_each (size, graph->sizes)
        if (*size == extent)
            return (int)(size - graph->sizes.items);
    return -1;
}

void og_walk_check(const og_check *check, void (*visit)(void *state, const og_expr *part),
                   void *state)
{
    og_expr_walk(check->holds, visit, state);
    for (int i = 0; i < OG_MAX_CHECK_VALUES && check->values[i]; i++)
        og_expr_walk(check->values[i], visit, state);
}

void og_remark(og_graph *graph, og_span span, const char *message)
{
    OG_PUSH(graph->arena, graph->remarks, (og_diag){OG_SEVERITY_NOTE, span, message});
}

bool og_has_empty_axis(og_shape shape)
{
    for (int axis = 0; axis < shape.rank; axis++)
        if (og_expr_is(shape.extents[axis], 0))
            return true;
    return false;
}
