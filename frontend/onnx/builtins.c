/* What prelude/onnx/ needs and the language cannot say. */
#include "frontend/builtins/network.h"
#include "frontend/onnx/importer.h"
#include "frontend/state/state.h"

#include <math.h>
#include <string.h>

enum { MOST_FACTORS = 4 * OG_MAX_RANK };

static og_datum known(og_elaborator *elaborator, const og_datum *arguments)
{
    return og_onnx_known(elaborator->frontend->onnx->importer, arguments[0], arguments[1].string);
}

static bool as_sizes(og_elaborator *elaborator, og_datum value, og_shape *sizes)
{
    return og_onnx_sizes(elaborator->frontend->onnx->importer, value, sizes);
}

static og_datum literal_or_nan(og_elaborator *elaborator, const og_datum *arguments)
{
    og_node *node = og_as_tensor(elaborator, arguments[0]);
    const og_tensor *constant = node && og_static_count(node->shape) == 1
                                    ? og_constant_of(&elaborator->builder, node)
                                    : NULL;
    return og_float_datum(constant ? og_scalar_to_float(og_tensor_at(constant, 0)) : NAN);
}

static og_datum filling(og_elaborator *elaborator, const og_datum *arguments)
{
    og_node *node = og_as_tensor(elaborator, arguments[0]);
    while (node && og_ops[node->op].op_class == OG_VIEW)
        node = node->operands[0];
    if (node && node->op == OG_FILL)
        return og_float_datum(og_scalar_to_float(node->attributes.value));
    return node ? literal_or_nan(elaborator, (og_datum[]){og_tensor_datum(node)}) : OG_FAILED;
}

static og_datum is_state(og_elaborator *elaborator, const og_datum *arguments)
{
    const og_node *x = og_as_tensor(elaborator, arguments[0]);
    return x ? og_bool_datum(og_is_state(elaborator->frontend, x)) : OG_FAILED;
}

static og_datum sizes(og_elaborator *elaborator, const og_datum *arguments)
{
    og_shape list = {0};
    return as_sizes(elaborator, arguments[0], &list) ? og_shape_datum(elaborator->arena, list)
                                                     : OG_FAILED;
}

static og_datum size_vector(og_elaborator *elaborator, const og_datum *arguments)
{
    og_builder *builder = &elaborator->builder;
    og_shape list = {0};
    if (!as_sizes(elaborator, arguments[0], &list))
        return OG_FAILED;
    const og_expr *length = og_int(elaborator->exprs, list.rank > 0);
    if (list.rank == 0)
        return og_tensor_datum(og_build_iota(builder, length));
    og_node **parts = OG_ARRAY(elaborator->arena, og_node *, list.rank);
    for (int i = 0; i < list.rank; i++)
        parts[i] = og_build_reshape(builder, og_build_size(builder, list.extents[i]),
                                    (og_shape){1, &length});
    return og_tensor_datum(og_build_concat(builder, parts, list.rank, 0));
}

static og_datum lowercase(og_elaborator *elaborator, const og_datum *arguments)
{
    const char *text = og_as_string(elaborator, arguments[0]);
    if (!text)
        return OG_FAILED;
    char *lower = og_format(elaborator->arena, "%s", text);
    for (char *c = lower; *c; c++)
        *c = (char)(*c >= 'A' && *c <= 'Z' ? *c - 'A' + 'a' : *c);
    return og_string_datum(lower);
}

/* The language's seed 0 means none, so no seed of ONNX's may become it. */
static og_datum seed(og_elaborator *elaborator, const og_datum *arguments)
{
    if (og_is_none(arguments[0]))
        return og_int_datum(0);
    if (arguments[0].kind != OG_DATUM_LITERAL) {
        og_mismatch(elaborator, arguments[0], "a number");
        return OG_FAILED;
    }
    uint64_t bits = og_scalar_cast(arguments[0].scalar, OG_F64).bits;
    return og_int_datum((int64_t)(bits >> 1) | 1);
}

/* A product as a coefficient and a list of factors, none of which is itself a product. */
typedef struct monomial {
    int64_t coefficient;
    int count;
    const og_expr *factors[MOST_FACTORS];
} monomial;

static bool multiply(monomial *product, const og_expr *by)
{
    if (og_expr_is_constant(by))
        return !__builtin_mul_overflow(product->coefficient, by->constant, &product->coefficient);
    if (by->kind == OG_EXPR_PRODUCT)
        return multiply(product, by->lhs) && multiply(product, by->rhs);
    if (by->kind == OG_EXPR_SUM && by->term_count == 1 && by->constant == 0)
        return !__builtin_mul_overflow(product->coefficient, by->terms[0].coefficient,
                                       &product->coefficient) &&
               multiply(product, by->terms[0].factor);
    if (product->count == MOST_FACTORS)
        return false;
    product->factors[product->count++] = by;
    return true;
}

/* The product of `whole` over that of `part`, with common factors cancelled. Division alone may
 * not do that, as a factor may be 0; but then there are no elements, and any quotient will do. */
static const og_expr *quotient(og_exprs *pool, og_shape whole, og_shape part)
{
    monomial above = {.coefficient = 1}, below = {.coefficient = 1};
    bool factored = true;
    for (int axis = 0; axis < whole.rank; axis++)
        factored = factored && multiply(&above, whole.extents[axis]);
    for (int axis = 0; axis < part.rank; axis++)
        factored = factored && multiply(&below, part.extents[axis]);
    if (!factored)
        return og_expr_div(pool, og_element_count(pool, whole), og_element_count(pool, part));
    for (int i = below.count - 1; i >= 0; i--) {
        for (int j = 0; j < above.count; j++) {
            if (above.factors[j] == below.factors[i]) {
                above.factors[j] = above.factors[--above.count];
                below.factors[i] = below.factors[--below.count];
                break;
            }
        }
    }
    const og_expr *dividend = og_expr_product(pool, above.factors, above.count);
    const og_expr *divisor = og_expr_product(pool, below.factors, below.count);
    return og_expr_div(pool, og_expr_scale(pool, dividend, above.coefficient),
                       og_expr_scale(pool, divisor, below.coefficient));
}

/* An entry of 0 copies the input's extent. One that is made of the model's dimensions is meant as
 * it stands, and stays simple; the call checks that this is so. */
static const og_expr *resolve_zero(og_elaborator *elaborator, const og_expr *entry, og_shape from,
                                   int axis)
{
    og_exprs *pool = elaborator->exprs;
    const og_expr *zero = og_int(pool, 0);
    const og_expr *copied = axis < from.rank ? from.extents[axis] : zero;
    const og_expr *is_zero = og_expr_equal(pool, entry, zero);
    if (entry == copied || og_expr_is_constant(entry) || entry->min < 0)
        return entry == copied ? entry
                               : og_expr_add(pool, entry, og_expr_mul(pool, is_zero, copied));
    const og_expr *copies = og_expr_min(pool, is_zero, og_expr_less(pool, zero, copied));
    return og_require(&elaborator->builder, og_expr_less(pool, copies, og_int(pool, 1)),
                      "a size is 0, which Reshape reads as the input's extent of {}", copied)
               ? entry
               : NULL;
}

static og_datum reshape(og_elaborator *elaborator, const og_datum *arguments)
{
    og_builder *builder = &elaborator->builder;
    og_exprs *pool = elaborator->exprs;
    og_node *x = og_as_tensor(elaborator, arguments[0]);
    og_shape entries = {0};
    int64_t allow_zero = 0;
    if (!x || !as_sizes(elaborator, arguments[1], &entries) ||
        !og_as_int(elaborator, arguments[2], &allow_zero))
        return OG_FAILED;

    const og_expr *zero = og_int(pool, 0), *one = og_int(pool, 1), *open_count = zero;
    og_extents shape = {0}, given = {0};
    for (int axis = 0; axis < entries.rank; axis++) {
        const og_expr *entry = entries.extents[axis];
        if (!og_require(builder, og_expr_less(pool, og_int(pool, -2), entry),
                        "an extent must be -1 or more, but is {}", entry))
            return OG_FAILED;
        open_count = og_expr_add(pool, open_count, og_expr_less(pool, entry, zero));
        if (!allow_zero && !(entry = resolve_zero(elaborator, entry, x->shape, axis)))
            return OG_FAILED;
        og_add_extent(&shape, entry);
        og_add_extent(&given, og_expr_max(pool, entry, og_expr_scale(pool, entry, -1)));
    }
    if (!og_require(builder, og_expr_at_most(pool, open_count, one), "only one extent can be -1"))
        return OG_FAILED;
    const og_expr *rest = quotient(pool, x->shape, og_extents_shape(&given));
    /* Where any entry may be the -1, each extent is made of all the others. */
    bool is_tangled = !og_expr_is_constant(open_count);
    rest = is_tangled ? og_abbreviate(builder, rest) : rest;
    for (int axis = 0; rest && axis < shape.rank; axis++) {
        const og_expr *is_open = og_expr_less(pool, entries.extents[axis], zero);
        if (is_open == zero)
            continue;
        const og_expr *extent =
            og_expr_max(pool, shape.items[axis], og_expr_mul(pool, is_open, rest));
        if (!(shape.items[axis] = is_tangled ? og_abbreviate(builder, extent) : extent))
            return OG_FAILED;
    }
    if (!rest)
        return OG_FAILED;
    return og_tensor_datum(og_build_reshape(builder, x, og_extents_shape(&shape)));
}

/* Broadcasting goes both ways here, and by the values of run-time extents. Where one extent is
 * known to be the greater, the result is that one, and so stays simple. NULL after an error. */
static const og_expr *expanded_extent(og_builder *builder, const og_expr *has, const og_expr *wants)
{
    og_exprs *pool = builder->graph->exprs;
    const og_expr *one = og_int(pool, 1);
    if (wants == one || og_known_equal(builder->graph, has, wants))
        return has;
    bool is_given = has == one || og_expr_is_constant(wants) ||
                    (!og_expr_is_constant(has) && og_expr_at_most(pool, has, wants) == one);
    const og_expr *stretches = og_expr_equal(pool, has, one);
    const og_expr *fits = og_expr_max(pool, stretches, og_expr_equal(pool, has, wants));
    if (!is_given)
        fits = og_expr_max(pool, fits, og_expr_equal(pool, wants, one));
    if (!og_require(builder, fits, "an extent of {} cannot be expanded to {}", has, wants))
        return NULL;
    return is_given ? wants : og_expr_select(pool, stretches, wants, has);
}

static og_datum expand(og_elaborator *elaborator, const og_datum *arguments)
{
    og_builder *builder = &elaborator->builder;
    og_exprs *pool = elaborator->exprs;
    og_node *x = og_as_tensor(elaborator, arguments[0]);
    og_shape wanted = {0};
    if (!x || !as_sizes(elaborator, arguments[1], &wanted) || !og_require_shape(builder, wanted))
        return OG_FAILED;

    const og_expr *one = og_int(pool, 1), *starts[OG_MAX_RANK], *steps[OG_MAX_RANK];
    int rank = x->shape.rank > wanted.rank ? x->shape.rank : wanted.rank;
    og_extents stretched = {0}, result = {0};
    for (int own = x->shape.rank - rank, other = wanted.rank - rank; other < wanted.rank;
         own++, other++) {
        const og_expr *has = own < 0 ? one : x->shape.extents[own];
        const og_expr *wants = other < 0 ? one : wanted.extents[other];
        const og_expr *extent = expanded_extent(builder, has, wants);
        if (!extent)
            return OG_FAILED;
        og_add_extent(&result, extent);
        if (own >= 0) {
            bool is_kept = has == one || has == extent;
            og_add_extent(&stretched, is_kept ? has : extent);
            starts[own] = og_int(pool, 0);
            steps[own] = is_kept ? one : og_expr_sub(pool, one, og_expr_equal(pool, has, one));
        }
    }
    x = og_build_slice(builder, x, starts, steps, og_extents_shape(&stretched));
    return og_tensor_datum(og_build_broadcast(builder, x, og_extents_shape(&result)));
}

const og_builtin og_onnx_builtins[] = {
    {"_known", "value, what", known,
     "A tensor or size as a literal or a flat list. The inputs that it depends on must be fixed."},
    {"_literal_or_nan", "x", literal_or_nan, "The one element of a constant, as a float."},
    {"_filling", "x", filling, "What a tensor is known to be filled with, as a float; or NaN."},
    {"_is_state", "x", is_state, "Whether a tensor is an input that --state names."},
    {"_sizes", "values", sizes, "A list or a vector of integers, as a list of sizes."},
    {"_size_vector", "sizes", size_vector, "The reverse of _sizes."},
    {"_lowercase", "text", lowercase, "The text in small letters."},
    {"_seed", "seed", seed, "An attribute as the seed of a random op."},
    {"_forest", "dtype, targets, combine", og_onnx_forest,
     "The node's trees: how many, their depth, the features tested, four tables, and each tree's "
     "one target or else None."},
    {"_votes", "", og_onnx_votes,
     "Whether the node's leaves all name one class, and whether no weight is negative."},
    {"_reshape", "data, shape, allowzero=0", reshape, "Reshape."},
    {"_expand", "input, shape", expand, "Expand."},
    {0},
};
