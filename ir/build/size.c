/* Sizes that are written as tensors: constants are evaluated, arithmetic on sizes is seen through,
 * and what is left becomes a symbol that the call binds. */
#include "ir/build/layouts.h"
#include "ir/build/private.h"
#include "ir/eval/eval.h"

#include <inttypes.h>
#include <string.h>

enum {
    MAX_EVALUATION_STEPS = 1 << 24, /* for one node: about a second */
    MAX_GRAPH_STEPS = 1 << 26,      /* for all the nodes that take more than FREE_STEPS */
    FREE_STEPS = 256,
    MAX_DEPTH = 200, /* of nodes that are seen through */
    MAX_WEIGHT = 48, /* of a size that is not given a symbol of its own */
    MAX_LISTED = 64, /* elements that are looked at one by one */
};

typedef OG_LIST(og_node *) node_stack;

/* The memo holds the graph itself for a node that could not be evaluated. */
static void *evaluate_one(og_graph *graph, const og_node *node)
{
    const og_array **operands = OG_ARRAY(graph->arena, const og_array *, node->operand_count);
    for (int i = 0; i < node->operand_count; i++) {
        operands[i] = *og_memo(graph, OG_MEMO_VALUE, node->operands[i], 0);
        if (operands[i] == (void *)graph)
            return graph;
    }
    int64_t steps = og_eval_cost(node);
    if (steps > FREE_STEPS) {
        if (steps > MAX_EVALUATION_STEPS || graph->evaluation_steps + steps > MAX_GRAPH_STEPS)
            return graph;
        graph->evaluation_steps += steps;
    }
    const og_array *value = og_eval_node(&(og_evaluator){.graph = graph}, node, operands);
    return value ? (void *)value : graph;
}

static const og_tensor *evaluate(og_graph *graph, og_node *root)
{
    if (root->op == OG_DATA)
        return root->attributes.tensor;
    if (!root->is_constant || og_static_count(root->shape) > MAX_EVALUATION_STEPS)
        return NULL;
    node_stack stack = {0};
    OG_PUSH(graph->arena, stack, root);
    while (stack.count) {
        int waiting = stack.count;
        og_node *node = stack.items[waiting - 1];
        void **value = og_memo(graph, OG_MEMO_VALUE, node, 0);
        for (int i = 0; !*value && i < node->operand_count; i++)
            if (!*og_memo(graph, OG_MEMO_VALUE, node->operands[i], 0))
                OG_PUSH(graph->arena, stack, node->operands[i]);
        if (stack.count > waiting)
            continue;
        *value = *value ? *value : evaluate_one(graph, node);
        stack.count--;
    }
    void *value = *og_memo(graph, OG_MEMO_VALUE, root, 0);
    void **dense = og_memo(graph, OG_MEMO_VALUE, root, 1);
    if (!*dense && value != graph)
        *dense = (void *)og_array_tensor(graph->arena, value);
    return *dense;
}

typedef struct looker {
    og_builder *builder;
    og_exprs *pool;
    bool may_bind; /* or else add anything to the graph */
    int depth;
} looker;

static const og_expr *element(looker *self, og_node *node, int64_t position);

static const og_expr *bind(looker *self, og_node *node, int64_t position)
{
    og_builder *builder = self->builder;
    og_graph *graph = builder->graph;
    const char *name = node->name ? node->name : "size";
    og_dtype dtype = node->dtype == OG_U64 ? OG_I64 : node->dtype;
    node = og_build_whole(builder, node);
    if (node && node->shape.rank > 0) {
        const og_expr *count = og_element_count(self->pool, node->shape);
        const og_expr *start = og_int(self->pool, position), *one = og_int(self->pool, 1);
        if (!og_require(builder, og_expr_less(self->pool, start, count),
                        "a size is taken from element {} of a tensor that has {}", start, count))
            return NULL;
        name = og_format(graph->arena, "%s_%" PRId64, name, position);
        node = og_build_reshape(builder, node, (og_shape){1, &count});
        node = og_build_slice(builder, node, &start, &one, (og_shape){1, &one});
        node = og_build_reshape(builder, node, (og_shape){0});
    }
    node = og_build_cast(builder, node, OG_I64);
    if (!node)
        return NULL;
    const og_expr *symbol =
        og_expr_data_symbol(self->pool, name, og_scalar_to_int(og_identity(OG_MAXIMUM, dtype)),
                            og_scalar_to_int(og_identity(OG_MINIMUM, dtype)));
    OG_PUSH(graph->arena, graph->bindings, (og_binding){symbol, node});
    return symbol;
}

/* A symbol for the value that the host gets, which nothing can see through. */
static const og_expr *symbol_for(og_builder *builder, const og_expr *size, bool may_wrap)
{
    og_graph *graph = builder->graph;
    void **symbol = og_memo(graph, OG_MEMO_SYMBOL, size, may_wrap);
    og_node *node = *symbol ? NULL : og_build_size(builder, size);
    if (node) {
        *symbol = (void *)(og_expr_has_data(size) ? og_expr_data_symbol : og_expr_symbol)(
            graph->exprs, "size", may_wrap ? INT64_MIN : size->min,
            may_wrap ? INT64_MAX : size->max);
        OG_PUSH(graph->arena, graph->bindings, (og_binding){*symbol, node});
    }
    return *symbol;
}

const og_expr *og_abbreviate(og_builder *builder, const og_expr *size)
{
    return size->weight <= MAX_WEIGHT ? size : symbol_for(builder, size, false);
}

/* An exact result as the dtype holds it; NULL if that is better left to a tensor op. */
static const og_expr *wrap(looker *self, const og_expr *value, og_dtype dtype)
{
    og_exprs *pool = self->pool;
    if (!value || dtype == OG_I64)
        return value;
    if (dtype == OG_BOOL) {
        const og_expr *zero = og_int(pool, 0);
        return og_expr_max(pool, og_expr_less(pool, zero, value), og_expr_less(pool, value, zero));
    }
    if (dtype == OG_U64)
        return value->min >= 0 ? value : NULL;
    int64_t min = og_scalar_to_int(og_identity(OG_MAXIMUM, dtype));
    int64_t max = og_scalar_to_int(og_identity(OG_MINIMUM, dtype));
    if (value->min >= min && value->max <= max)
        return value;
    /* Exporters pass extents through i32, and the result has to stay recognisable as the extent. */
    if (dtype == OG_I32 && value->min >= min && value->max == INT64_MAX && !og_expr_has_data(value))
        return self->may_bind &&
                       og_require(self->builder, og_expr_at_most(pool, value, og_int(pool, max)),
                                  "the size {} does not fit in i32", value)
                   ? value
                   : NULL;
    if (value->min == INT64_MIN || value->max == INT64_MAX)
        return NULL;
    const og_expr *period = og_int(pool, max - min + 1);
    return og_expr_offset(pool, og_expr_mod(pool, og_expr_offset(pool, value, -min), period), min);
}

static const og_expr *operand(looker *self, const og_node *node, int which, int64_t position)
{
    og_node *x = node->operands[which];
    return element(self, x, x->shape.rank ? position : 0);
}

const og_expr *og_apply_to_sizes(og_exprs *pool, og_op op, bool logical, const og_expr *a,
                                 const og_expr *b)
{
    const og_expr *one = og_int(pool, 1);
    switch ((int)op) {
    case OG_CAST: return a;
    case OG_NEGATIVE: return og_expr_scale(pool, a, -1);
    case OG_ABS: return og_expr_max(pool, a, og_expr_scale(pool, a, -1));
    case OG_ADD: return og_expr_add(pool, a, b);
    case OG_SUB: return og_expr_sub(pool, a, b);
    case OG_MUL: return og_expr_mul(pool, a, b);
    case OG_FLOOR_DIV: return og_expr_div(pool, a, b);
    case OG_MOD: return og_expr_mod(pool, a, b);
    case OG_MINIMUM: return og_expr_min(pool, a, b);
    case OG_MAXIMUM: return og_expr_max(pool, a, b);
    case OG_LESS: return og_expr_less(pool, a, b);
    case OG_LESS_EQUAL: return og_expr_at_most(pool, a, b);
    case OG_EQUAL: return og_expr_equal(pool, a, b);
    case OG_NOT_EQUAL: return og_expr_sub(pool, one, og_expr_equal(pool, a, b));
    case OG_NOT: return logical ? og_expr_sub(pool, one, a) : NULL;
    case OG_AND: return logical ? og_expr_min(pool, a, b) : NULL;
    case OG_OR: return logical ? og_expr_max(pool, a, b) : NULL;
    case OG_XOR: return logical ? og_expr_sub(pool, one, og_expr_equal(pool, a, b)) : NULL;
    default: return NULL;
    }
}

/* Choosing the lesser or the greater of what was compared is a minimum or a maximum, which has a
 * range where a selection has none. */
static const og_expr *choose(og_exprs *pool, const og_expr *condition, const og_expr *a,
                             const og_expr *b)
{
    if (condition == og_expr_less(pool, a, b) || condition == og_expr_at_most(pool, a, b))
        return og_expr_min(pool, a, b);
    if (condition == og_expr_less(pool, b, a) || condition == og_expr_at_most(pool, b, a))
        return og_expr_max(pool, a, b);
    return og_expr_select(pool, condition, a, b);
}

static const og_expr *opaque(looker *self, const og_expr *x)
{
    if (!self->may_bind)
        return NULL;
    /* As far out as its parts allow, so that it is seen not to change between trips. */
    og_graph *graph = self->builder->graph;
    const og_region *here = graph->region, *home = here;
    while (home && home->depth > x->depth)
        home = home->parent;
    og_enter_region(graph, home);
    const og_expr *symbol = symbol_for(self->builder, x, og_expr_may_wrap(x));
    og_enter_region(graph, here);
    return symbol;
}

/* As og_apply_to_sizes, with the result that i64 tensors would give, at least modulo 2^64. */
static const og_expr *apply(looker *self, og_op op, bool logical, const og_expr *a,
                            const og_expr *b)
{
    if (op == OG_ADD || op == OG_SUB || op == OG_MUL || op == OG_NEGATIVE)
        return og_apply_to_sizes(self->pool, op, logical, a, b);
    /* A comparison moves the terms of a sum to its other side. */
    bool moves_terms = og_ops[op].op_class == OG_PREDICATE &&
                       (a->kind == OG_EXPR_SUM || b->kind == OG_EXPR_SUM) &&
                       og_expr_may_wrap(og_expr_sub(self->pool, a, b));
    const og_expr *x[] = {a, b};
    for (int i = 0; i < OG_COUNT(x); i++)
        if ((og_expr_may_wrap(x[i]) || (moves_terms && x[i]->kind == OG_EXPR_SUM)) &&
            !(x[i] = opaque(self, x[i])))
            return NULL;
    bool negates = op == OG_ABS || (op == OG_FLOOR_DIV && x[1]->min < 0);
    return negates && x[0]->min == INT64_MIN && og_expr_has_data(x[0])
               ? NULL
               : og_apply_to_sizes(self->pool, op, logical, x[0], x[1]);
}

static const og_expr *through_elementwise(looker *self, const og_node *node, int64_t position)
{
    const og_expr *x[3] = {0};
    if (og_selects(node->op)) {
        x[0] = operand(self, node, 0, position);
        if (x[0] && og_expr_is_constant(x[0]))
            return operand(self, node, x[0]->constant ? 1 : 2, position);
        x[1] = x[0] ? operand(self, node, 1, position) : NULL;
        x[2] = x[1] ? operand(self, node, 2, position) : NULL;
        return x[2] ? choose(self->pool, x[0], x[1], x[2]) : NULL;
    }
    og_dtype dtype = node->operands[0]->dtype;
    if (!og_dtype_is(dtype, OG_BITS) || dtype == OG_U64)
        return NULL;
    x[0] = operand(self, node, 0, position);
    x[1] = x[0] ? operand(self, node, node->operand_count - 1, position) : NULL;
    if (!x[1])
        return NULL;
    return wrap(self, apply(self, node->op, dtype == OG_BOOL, x[0], x[1]), node->dtype);
}

static const og_expr *element_at(looker *self, og_node *node, const og_expr *const *index)
{
    const og_expr *position = og_flatten(self->pool, node->shape, index);
    return og_expr_is_constant(position) ? element(self, node, position->constant) : NULL;
}

static const og_expr *through_concat(looker *self, const og_node *node, const og_expr **index)
{
    int axis = node->attributes.axis;
    for (int i = 0; i < node->operand_count; i++) {
        og_node *part = node->operands[i];
        const og_expr *extent = part->shape.extents[axis];
        if (!og_expr_is_constant(extent))
            break;
        if (index[axis]->constant < extent->constant)
            return element_at(self, part, index);
        index[axis] = og_expr_sub(self->pool, index[axis], extent);
    }
    return NULL;
}

static const og_expr *through_gather(looker *self, const og_node *node, const og_expr **index)
{
    og_node *x = node->operands[0], *indices = node->operands[1];
    int axis = node->attributes.axis;
    looker constants = {self->builder, self->pool, false, self->depth};
    const og_expr *picked = element_at(&constants, indices, index + axis);
    const og_expr *extent = x->shape.extents[axis], *inner[OG_MAX_RANK];
    if (!picked || !og_expr_is_constant(picked) || !og_expr_is_constant(extent) ||
        picked->constant < -extent->constant || picked->constant >= extent->constant)
        return NULL;
    for (int own = 0; own < x->shape.rank; own++)
        inner[own] = own == axis  ? og_expr_mod(self->pool, picked, extent)
                     : own < axis ? index[own]
                                  : index[own + indices->shape.rank - 1];
    return element_at(self, x, inner);
}

/* Only where every element is itself a size: a sum of data is one symbol, not one for each term. */
static const og_expr *through_reduce(looker *self, const og_node *node)
{
    og_node *x = node->operands[0];
    og_op combine = node->attributes.combine;
    int64_t count = og_static_count(x->shape);
    if (og_static_count(node->shape) != 1 || count < 1 || count > MAX_LISTED || x->dtype == OG_U64)
        return NULL;
    looker sizes = {self->builder, self->pool, false, self->depth};
    const og_expr *total = element(&sizes, x, 0);
    for (int64_t position = 1; total && position < count; position++) {
        const og_expr *next = element(&sizes, x, position);
        total = next ? apply(self, combine, false, total, next) : NULL;
    }
    return wrap(self, total, node->dtype);
}

static const og_expr *see_through(looker *self, og_node *node, int64_t position)
{
    og_exprs *pool = self->pool;
    if (node->op == OG_SIZE)
        return node->attributes.size;
    int64_t count = og_static_count(node->shape);
    if (position >= count)
        return NULL;
    if (node->op == OG_FILL)
        return og_int(pool, og_scalar_to_int(node->attributes.value));
    if (node->op == OG_IOTA)
        return og_int(pool, position);
    const og_tensor *constant = evaluate(self->builder->graph, node);
    if (constant)
        return og_int(pool, og_scalar_to_int(og_tensor_at(constant, position)));
    if (self->depth > MAX_DEPTH)
        return NULL;
    if (og_is_elementwise(node->op))
        return through_elementwise(self, node, position);
    if (node->op == OG_TO_GLOBAL || node->op == OG_RESHAPE)
        return element(self, node->operands[0], position);
    if (node->op == OG_REDUCE)
        return through_reduce(self, node);

    const og_expr *index[OG_MAX_RANK], *inner[OG_MAX_RANK];
    og_unflatten(pool, node->shape, og_int(pool, position), index);
    if (node->op == OG_CONCAT)
        return through_concat(self, node, index);
    if (node->op == OG_GATHER)
        return through_gather(self, node, index);
    if (og_ops[node->op].op_class != OG_VIEW)
        return NULL;
    og_view_index(pool, node, index, inner);
    return element_at(self, node->operands[0], inner);
}

static const og_expr *element(looker *self, og_node *node, int64_t position)
{
    og_graph *graph = self->builder->graph;
    void **known = og_memo(graph, OG_MEMO_ELEMENT, node, position);
    if (*known && (*known != graph || !self->may_bind))
        return *known == graph ? NULL : *known;
    self->depth++;
    const og_expr *size = see_through(self, node, position);
    self->depth--;
    if (og_exprs_take_overflow(self->pool))
        size = NULL;
    if (size && size->weight > MAX_WEIGHT)
        size = opaque(self, size);
    if (!size && self->may_bind)
        size = bind(self, node, position);
    *known = size ? (void *)size : graph;
    return size;
}

/* One such as `block * N + 4` has to stay recognisable, so the call checks that it is far from
 * wrapping. */
const og_expr *og_exact_size(og_builder *builder, const og_expr *size)
{
    static const char message[] = "a size or an index overflows: it must be within 2^62 of 0";
    const int64_t far = INT64_C(1) << 62;
    og_exprs *pool = builder->graph->exprs;
    if (!size || !og_expr_may_wrap(size))
        return size;
    if (!og_expr_is_modest(size))
        return opaque(&(looker){builder, pool, true, 0}, size);
    /* The greatest i64 often stands for "to the end", and 1 may be taken from it. */
    bool only_falls =
        size->term_count == 1 && size->terms[0].coefficient == 1 && size->constant < 0;
    return (only_falls ||
            og_require(builder, og_expr_less(pool, size, og_int(pool, far)), message)) &&
                   og_require(builder, og_expr_less(pool, og_int(pool, -far), size), message)
               ? size
               : NULL;
}

const og_expr *og_size_of(og_builder *builder, og_node *node, int64_t position)
{
    if (!node)
        return NULL;
    if (!og_dtype_is(node->dtype, OG_BITS)) {
        og_refuse(builder, "a size must be an integer, but %s is %s",
                  og_subject(builder, node, "this one"), og_type_of(builder, node));
        og_note_origin(builder, node);
        return NULL;
    }
    if (og_exprs_take_overflow(builder->graph->exprs))
        return og_refuse(builder, "a size overflows 64 bits");
    looker self = {builder, builder->graph->exprs, true, 0};
    const og_expr *size = element(&self, node, position);
    size = node->op == OG_SIZE ? size : og_exact_size(builder, size);
    if (!size || node->dtype != OG_U64)
        return size;
    /* It has been cast to i64, and a huge one must not pass for a negative one. */
    return og_require(builder, og_expr_less(self.pool, og_int(self.pool, -1), size),
                      "a u64 that is used as a size or an index must be below 2^63")
               ? size
               : NULL;
}

const og_tensor *og_constant_of(og_builder *builder, og_node *node)
{
    og_graph *graph = builder->graph;
    if (!node)
        return NULL;
    const og_tensor *constant = evaluate(graph, node);
    int64_t count = og_static_count(node->shape);
    if (constant || count < 0 || count > MAX_LISTED || !og_dtype_is(node->dtype, OG_BITS))
        return constant;
    /* The constant part of a shape that also has run-time extents. */
    looker self = {builder, graph->exprs, false, 0};
    size_t bytes = (size_t)og_dtype_bytes(node->dtype);
    char *data = og_alloc(graph->arena, (size_t)count, bytes);
    for (int64_t position = 0; position < count; position++) {
        const og_expr *size = element(&self, node, position);
        if (!size || !og_expr_is_constant(size))
            return NULL;
        memcpy(data + (size_t)position * bytes, &size->constant, bytes);
    }
    og_tensor *tensor = OG_NEW(graph->arena, og_tensor);
    *tensor = (og_tensor){.dtype = node->dtype, .rank = node->shape.rank, .data = data};
    for (int axis = 0; axis < tensor->rank; axis++)
        tensor->shape[axis] = node->shape.extents[axis]->constant;
    return tensor;
}
