/* Elementwise ops that take a dtype, a list or any number of operands. */
#include "frontend/builtins/builtins.h"
#include "ir/build/layouts.h"

static og_datum apply2(og_elaborator *elaborator, og_op op, og_datum x, og_datum y)
{
    return og_apply(elaborator, op, (og_datum[]){x, y});
}

/* Room at the end of a list's items, which the first to extend that very list may take. */
typedef struct {
    og_datum *items;
    int used, capacity;
} list_room;

/* Building a list by `items += [item]` takes linear time. */
static og_datum join_lists(og_elaborator *elaborator, og_datum a, og_datum b)
{
    enum { SHORT = 16 };
    og_map *rooms = &elaborator->list_rooms;
    list_room *room = og_map_find_at(rooms, a.items);
    bool extends = room && room->used == a.count && b.count <= room->capacity - room->used;
    if (!og_spend(elaborator, (int64_t)b.count + (extends ? 0 : a.count)))
        return OG_FAILED;
    int count = a.count + b.count;
    if (!extends) {
        int capacity = count > SHORT ? count + count / 2 : count;
        room = OG_NEW(elaborator->arena, list_room);
        *room = (list_room){OG_ARRAY(elaborator->arena, og_datum, capacity), 0, capacity};
        if (count > SHORT)
            *og_map_slot_at(rooms, room->items) = room;
    }
    for (; room->used < count; room->used++)
        room->items[room->used] =
            room->used < a.count ? a.items[room->used] : b.items[room->used - a.count];
    return (og_datum){.kind = OG_DATUM_LIST, .items = room->items, .count = count};
}

static og_datum plus(og_elaborator *elaborator, const og_datum *arguments)
{
    return arguments[0].kind == OG_DATUM_LIST && arguments[1].kind == OG_DATUM_LIST
               ? join_lists(elaborator, arguments[0], arguments[1])
               : og_apply(elaborator, OG_ADD, arguments);
}

/* A sum of several terms is one op: it picks one layout, and rounds f16 and bf16 once. */
static og_datum add_tensors(og_elaborator *elaborator, og_node **terms, int count)
{
    og_builder *builder = &elaborator->builder;
    if (!og_arrange_call(builder, OG_SPLITS_OR_PARTIAL, terms, count, 0))
        return OG_FAILED;
    og_dtype dtype = terms[0]->dtype;
    /* A cast would complete a partial sum; unequal dtypes are for the builder to report. */
    bool widens = count > 2 && og_compute_dtype(dtype) != dtype;
    for (int i = 0; i < count; i++)
        widens &= terms[i]->dtype == dtype && !og_has_share(terms[i]->layout, OG_PARTIAL_SHARE);
    og_node *sum = NULL;
    for (int i = 0; i < count; i++) {
        if (!og_spend(elaborator, 1))
            return OG_FAILED;
        og_node *term = widens ? og_build_cast(builder, terms[i], OG_F32) : terms[i];
        sum = i == 0 ? term : og_build_apply(builder, OG_ADD, (og_node *[]){sum, term});
    }
    return og_tensor_datum(widens ? og_build_cast(builder, sum, dtype) : sum);
}

static og_node **as_terms(og_elaborator *elaborator, og_datum terms)
{
    return og_as_tensors(elaborator, terms.items, terms.count,
                         OG_ARRAY(elaborator->arena, og_node *, terms.count));
}

static og_datum add(og_elaborator *elaborator, const og_datum *arguments)
{
    og_datum terms = arguments[0];
    if (terms.count < 2)
        return og_fail(elaborator, "add needs two or more operands, but got %d", terms.count);
    bool all_weak = true;
    for (int i = 0; i < terms.count; i++)
        all_weak &= og_is_weak(terms.items[i]);
    if (terms.count > 2 && !all_weak) {
        og_node **nodes = as_terms(elaborator, terms);
        return nodes ? add_tensors(elaborator, nodes, terms.count) : OG_FAILED;
    }
    og_datum sum = terms.items[0];
    for (int i = 1; i < terms.count; i++)
        sum = apply2(elaborator, OG_ADD, sum, terms.items[i]);
    return sum;
}

static bool require_alike(og_elaborator *elaborator, const og_node *first, const og_node *term,
                          int position)
{
    bool differs = first->dtype != term->dtype || first->shape.rank != term->shape.rank;
    for (int axis = 0; axis < first->shape.rank && !differs; axis++) {
        const og_expr *a = first->shape.extents[axis], *b = term->shape.extents[axis];
        differs = og_expr_is(og_expr_equal(elaborator->exprs, a, b), 0);
        if (!differs && !og_require_equal(&elaborator->builder, a, b,
                                          "add_n does not broadcast, but has extents {} and {}"))
            return false;
    }
    if (differs)
        og_fail(elaborator,
                "add_n needs operands of one type, but the first is %s and number %d is %s",
                og_type_text(elaborator->arena, first->dtype, first->shape), position + 1,
                og_type_text(elaborator->arena, term->dtype, term->shape));
    return !differs;
}

static og_datum add_n(og_elaborator *elaborator, const og_datum *arguments)
{
    og_datum terms = arguments[0];
    if (terms.count == 1 && terms.items[0].kind == OG_DATUM_LIST)
        terms = terms.items[0];
    if (terms.count < 2)
        return og_fail(elaborator, "add_n needs two or more operands, but got %d", terms.count);
    og_node **nodes = as_terms(elaborator, terms);
    for (int i = 1; nodes && i < terms.count; i++)
        if (!require_alike(elaborator, nodes[0], nodes[i], i))
            return OG_FAILED;
    return nodes ? add_tensors(elaborator, nodes, terms.count) : OG_FAILED;
}

static og_datum power(og_elaborator *elaborator, const og_datum *arguments)
{
    og_datum x = arguments[0], k = arguments[1];
    double exponent = k.kind == OG_DATUM_LITERAL ? og_scalar_to_float(k.scalar) : 0;
    bool keeps_dtype = og_held_dtype(k) != OG_F64 || og_dtype_is(og_held_dtype(x), OG_FLOATING);
    if (!keeps_dtype || (exponent != 2 && exponent != 3 && exponent != 4))
        return og_apply(elaborator, OG_POW, arguments);
    og_datum product = x;
    for (int factors = (int)exponent; factors > 1; factors--)
        product = apply2(elaborator, OG_MUL, product, x);
    return product;
}

static og_datum greater(og_elaborator *elaborator, const og_datum *arguments)
{
    return apply2(elaborator, OG_LESS, arguments[1], arguments[0]);
}

static og_datum greater_equal(og_elaborator *elaborator, const og_datum *arguments)
{
    return apply2(elaborator, OG_LESS_EQUAL, arguments[1], arguments[0]);
}

static og_datum gelu(og_elaborator *elaborator, const og_datum *arguments)
{
    int form = og_as_choice(elaborator, arguments[1], (const char *[]){"none", "tanh", NULL});
    return form < 0 ? OG_FAILED : og_apply(elaborator, form ? OG_GELU_TANH : OG_GELU, arguments);
}

static og_datum cast(og_elaborator *elaborator, const og_datum *arguments)
{
    og_dtype dtype;
    return og_as_given_dtype(elaborator, arguments[1], &dtype)
               ? og_tensor_datum(og_as_cast(elaborator, arguments[0], dtype))
               : OG_FAILED;
}

/* A weak value is first given the dtype of its own kind that is as wide as the result. */
static og_dtype source_of_bits(og_datum x, og_dtype result)
{
    int bytes = og_dtype_bytes(result);
    bool is_negative =
        x.kind != OG_DATUM_LITERAL || (x.scalar.dtype == OG_I64 && og_scalar_to_int(x.scalar) < 0);
    og_kind kind = og_held_dtype(x) == OG_F64 ? OG_FLOATING : is_negative ? OG_SIGNED : OG_UNSIGNED;
    for (og_dtype dtype = 0; dtype < (og_dtype)OG_DTYPE_COUNT; dtype++)
        if (og_dtype_is(dtype, kind) && og_dtype_bytes(dtype) == bytes)
            return dtype;
    return OG_F32;
}

static og_datum bitcast(og_elaborator *elaborator, const og_datum *arguments)
{
    og_dtype dtype;
    if (!og_as_given_dtype(elaborator, arguments[1], &dtype))
        return OG_FAILED;
    og_node *x = og_as_tensor_beside(elaborator, arguments[0], source_of_bits(arguments[0], dtype));
    return og_tensor_datum(og_build_bitcast(&elaborator->builder, x, dtype));
}

static bool has_items(og_elaborator *elaborator, og_datum list)
{
    return list.kind == OG_DATUM_LIST && list.count > 0
               ? og_spend(elaborator, list.count)
               : og_mismatch(elaborator, list, "a list of one or more");
}

static og_datum polynomial(og_elaborator *elaborator, const og_datum *arguments)
{
    og_datum x = arguments[0], coefficients = arguments[1];
    if (!has_items(elaborator, coefficients))
        return OG_FAILED;
    bool widens = x.kind == OG_DATUM_TENSOR && og_compute_dtype(x.node->dtype) != x.node->dtype;
    og_datum variable = widens ? OG_CALL(elaborator, "_widen", x) : x, sum = OG_NONE;
    for (int i = coefficients.count - 1; i >= 0; i--) {
        og_datum term = og_item_of(coefficients, i);
        if (widens)
            term = OG_CALL(elaborator, "_widen", term, x);
        sum = og_is_none(sum) ? term
                              : og_apply(elaborator, OG_FMA, (og_datum[]){sum, variable, term});
    }
    if (coefficients.count == 1 && x.kind == OG_DATUM_TENSOR)
        sum = OG_CALL(elaborator, "where", og_bool_datum(true), sum, variable);
    return widens ? OG_CALL(elaborator, "_narrow", sum, x) : sum;
}

static og_datum pick(og_elaborator *elaborator, const og_datum *arguments)
{
    og_datum choices = arguments[1];
    og_dtype dtype = OG_F32;
    if (!has_items(elaborator, choices) || !og_as_dtype(elaborator, arguments[2], &dtype))
        return OG_FAILED;
    og_datum *values =
        og_copy(elaborator->arena, choices.items, (size_t)choices.count, sizeof *values);
    for (int i = 0; !og_is_none(arguments[2]) && i < choices.count; i++) {
        og_node *choice = og_as_tensor_beside(elaborator, values[i], dtype);
        if (!choice || (choice->dtype != dtype &&
                        !og_mismatch(elaborator, og_item_of(choices, i), "of the given dtype")))
            return OG_FAILED;
        values[i] = og_tensor_datum(choice);
    }
    og_node **nodes = og_as_tensors(elaborator, values, choices.count,
                                    OG_ARRAY(elaborator->arena, og_node *, choices.count));
    if (!nodes)
        return OG_FAILED;
    og_datum picked = og_tensor_datum(nodes[choices.count - 1]);
    /* A lone choice is still chosen, which gives it the index's shape. */
    for (int i = choices.count > 1 ? choices.count - 2 : 0; i >= 0 && !og_failed(picked); i--) {
        og_datum is_this = apply2(elaborator, OG_EQUAL, arguments[0], og_int_datum(i));
        picked = og_apply(elaborator, OG_WHERE,
                          (og_datum[]){is_this, og_tensor_datum(nodes[i]), picked});
    }
    return picked;
}

const og_builtin og_elementwise_builtins[] = {
    {"add", "*terms", add, "The sum of two or more, from left to right. Integers wrap."},
    {"add_n", "*terms", add_n, "As `add`, but the two or more terms must have one shape."},
    {"bitcast", "x, dtype", bitcast, NULL},
    {"cast", "x, dtype", cast, NULL},
    {"greater", "x, y", greater, "x > y; false with a NaN."},
    {"greater_equal", "x, y", greater_equal, "x >= y; false with a NaN."},
    {"pick", "i, choices, dtype=None", pick,
     "`choices[i]` for each element of i, by a chain of `where`; the last if i is out of range."},
    {"polynomial", "x, coefficients", polynomial,
     "Horner's rule with `fma`. The coefficients start from the constant term."},
    {"_plus", "x, y", plus, NULL},
    {"_power", "x, y", power, NULL},
    {0},
};

const og_builtin og_activation_builtins[] = {
    {"gelu", "x, approximate=\"none\"", gelu,
     "0.5 * x * (1 + erf(x / sqrt(2))); with `approximate=\"tanh\"`, `gelu_tanh`."},
    {0},
};
