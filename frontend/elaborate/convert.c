/* Values as the tensors, sizes and axes that ops need. */
#include "frontend/elaborate/elaborate.h"
#include "frontend/hints/suggest.h"

#include <inttypes.h>
#include <string.h>

static const og_shape scalar_shape = {0};

/* A label with a space in it is a phrase already. */
static const char *subject(og_elaborator *elaborator, og_datum value)
{
    const char *callee = elaborator->builder.callee, *label = value.parameter;
    if (label && strchr(label, ' '))
        return label;
    if (label && callee)
        return og_format(elaborator->arena, "'%s' of %s", label, callee);
    return callee ? og_format(elaborator->arena, "an argument of %s", callee) : "this";
}

void og_report_mismatch(og_elaborator *elaborator, og_datum value, const char *wanted)
{
    if (!og_failed(value))
        og_fail(elaborator, "%s must be %s, but is %s", subject(elaborator, value), wanted,
                og_describe_datum(elaborator->arena, value));
}

static void integer_limits(og_dtype dtype, int64_t *lowest, uint64_t *highest)
{
    int bits = dtype == OG_BOOL ? 1 : 8 * og_dtype_bytes(dtype) - og_dtype_is(dtype, OG_SIGNED);
    *highest = UINT64_MAX >> (64 - bits);
    *lowest = og_dtype_is(dtype, OG_SIGNED) ? -(int64_t)*highest - 1 : 0;
}

/* Whether a weak value may take `dtype`. For a run-time size, the call checks. */
static bool may_take(og_elaborator *elaborator, og_datum value, og_dtype dtype)
{
    og_dtype held = og_held_dtype(value);
    const char *name = og_dtype_name(dtype);
    if (og_dtype_is(dtype, OG_FLOATING) || held == OG_BOOL)
        return true;
    if (held == OG_F64) {
        og_fail(elaborator, "%s cannot become %s; cast the tensor to a float, or use an integer",
                og_describe_datum(elaborator->arena, value), name);
        return false;
    }
    int64_t lowest;
    uint64_t highest;
    integer_limits(dtype, &lowest, &highest);
    if (value.kind == OG_DATUM_LITERAL) {
        int64_t number = (int64_t)value.scalar.bits;
        if (held == OG_I64 && number < 0 ? number >= lowest : value.scalar.bits <= highest)
            return true;
        og_fail(elaborator, "%s does not fit in %s, which holds %" PRId64 " to %" PRIu64,
                og_describe_datum(elaborator->arena, value), name, lowest, highest);
        return false;
    }
    if (value.kind != OG_DATUM_SIZE || dtype == OG_I64)
        return true;
    og_exprs *exprs = elaborator->exprs;
    const char *message = og_format(elaborator->arena, "the size {} does not fit in %s", name);
    return og_require(&elaborator->builder,
                      og_expr_at_most(exprs, og_int(exprs, lowest), value.size), message,
                      value.size) &&
           (dtype == OG_U64 ||
            og_require(&elaborator->builder,
                       og_expr_at_most(exprs, value.size, og_int(exprs, (int64_t)highest)), message,
                       value.size));
}

/* Nested lists. */

typedef struct survey {
    og_tensor tensor;
    bool has_floats, has_integers, all_literal;
    og_node *first_tensor;
} survey;

static bool survey_items(og_elaborator *elaborator, og_datum value, int depth, survey *found)
{
    if (!og_spend(elaborator, 1))
        return false;
    bool is_leaf = depth == found->tensor.rank;
    if (is_leaf ? value.kind == OG_DATUM_LIST
                : value.kind != OG_DATUM_LIST || value.count != found->tensor.shape[depth]) {
        og_fail(elaborator, "the rows of a tensor must be alike, but %s is beside %s",
                og_describe_datum(elaborator->arena, value),
                is_leaf ? "a number"
                        : og_format(elaborator->arena, "a list of %" PRId64,
                                    found->tensor.shape[depth]));
        return false;
    }
    for (int i = 0; i < value.count && !is_leaf; i++)
        if (!survey_items(elaborator, og_item_of(value, i), depth + 1, found))
            return false;
    if (!is_leaf)
        return true;
    if (!og_is_numeric(value))
        return og_mismatch(elaborator, value, "a tensor or a number");
    found->all_literal &= value.kind == OG_DATUM_LITERAL;
    found->has_floats |= og_held_dtype(value) == OG_F64;
    found->has_integers |= og_dtype_is(og_held_dtype(value), OG_INTEGER);
    if (value.kind == OG_DATUM_TENSOR && !found->first_tensor)
        found->first_tensor = value.node;
    return true;
}

static bool survey_list(og_elaborator *elaborator, og_datum value, survey *found)
{
    *found = (survey){.all_literal = true};
    for (og_datum level = value; level.kind == OG_DATUM_LIST;
         level = level.count ? level.items[0] : OG_NONE) {
        if (found->tensor.rank == OG_MAX_RANK) {
            og_fail(elaborator, "a tensor may have at most %d axes", OG_MAX_RANK);
            return false;
        }
        found->tensor.shape[found->tensor.rank++] = level.count;
    }
    return survey_items(elaborator, value, 0, found);
}

/* Returns where the next element goes, or NULL. */
static char *write_elements(og_elaborator *elaborator, og_datum value, og_dtype dtype, char *out)
{
    if (value.kind == OG_DATUM_LIST) {
        for (int i = 0; i < value.count && out; i++)
            out = write_elements(elaborator, og_item_of(value, i), dtype, out);
        return out;
    }
    if (value.kind != OG_DATUM_LITERAL) {
        og_mismatch(elaborator, value, "made of numbers");
        return NULL;
    }
    if (!may_take(elaborator, value, dtype))
        return NULL;
    og_scalar element = og_scalar_cast(value.scalar, dtype);
    memcpy(out, &element.bits, (size_t)og_dtype_bytes(dtype));
    return out + og_dtype_bytes(dtype);
}

static const og_tensor *gather_elements(og_elaborator *elaborator, og_datum value, og_tensor tensor,
                                        og_dtype dtype)
{
    tensor.dtype = dtype;
    char *data = og_alloc(elaborator->arena, (size_t)og_tensor_count(&tensor),
                          (size_t)og_dtype_bytes(dtype));
    tensor.data = data;
    return write_elements(elaborator, value, dtype, data)
               ? og_copy(elaborator->arena, &tensor, 1, sizeof tensor)
               : NULL;
}

const og_tensor *og_as_elements(og_elaborator *elaborator, og_datum value, og_dtype dtype)
{
    survey found;
    return survey_list(elaborator, value, &found)
               ? gather_elements(elaborator, value, found.tensor, dtype)
               : NULL;
}

static og_node *list_as_tensor(og_elaborator *elaborator, og_datum list, const og_dtype *beside)
{
    survey found;
    if (!survey_list(elaborator, list, &found))
        return NULL;
    og_dtype dtype = found.first_tensor                    ? found.first_tensor->dtype
                     : beside                              ? *beside
                     : found.has_floats                    ? OG_F32
                     : found.has_integers                  ? OG_I64
                     : og_tensor_count(&found.tensor) == 0 ? OG_F32
                                                           : OG_BOOL;
    if (found.all_literal) {
        const og_tensor *tensor = gather_elements(elaborator, list, found.tensor, dtype);
        return tensor ? og_build_data(&elaborator->builder, tensor) : NULL;
    }
    og_datum *rows = OG_ARRAY(elaborator->arena, og_datum, list.count);
    for (int i = 0; i < list.count; i++) {
        rows[i] = og_tensor_datum(og_as_tensor_beside(elaborator, og_item_of(list, i), dtype));
        if (og_failed(rows[i]) || !og_spend(elaborator, 1))
            return NULL;
    }
    list.items = rows;
    return OG_CALL(elaborator, "stack", list).node;
}

/* Floats keep all their digits until they are cast. */
static og_node *list_to_be_cast(og_elaborator *elaborator, og_datum list, og_dtype dtype)
{
    survey found;
    if (!survey_list(elaborator, list, &found))
        return NULL;
    return list_as_tensor(elaborator, list,
                          found.has_floats && dtype != OG_F32 ? &(og_dtype){OG_F64} : NULL);
}

/* Tensors. */

og_node *og_as_cast(og_elaborator *elaborator, og_datum value, og_dtype dtype)
{
    og_builder *builder = &elaborator->builder;
    og_node *node;
    if (value.kind == OG_DATUM_LITERAL)
        return og_build_fill(builder, og_scalar_cast(value.scalar, dtype), scalar_shape);
    if (value.kind == OG_DATUM_SIZE || value.kind == OG_DATUM_CONDITION)
        node = og_build_size(builder, value.size);
    else if (value.kind == OG_DATUM_LIST)
        node = list_to_be_cast(elaborator, value, dtype);
    else
        node = value.kind == OG_DATUM_COMPUTED ? value.node : og_as_tensor(elaborator, value);
    return node && node->dtype != dtype ? og_build_cast(builder, node, dtype) : node;
}

og_node *og_as_tensor_beside(og_elaborator *elaborator, og_datum value, og_dtype dtype)
{
    if (value.kind == OG_DATUM_LIST)
        return list_as_tensor(elaborator, value, &dtype);
    if (!og_is_weak(value))
        return og_as_tensor(elaborator, value);
    return may_take(elaborator, value, dtype) ? og_as_cast(elaborator, value, dtype) : NULL;
}

og_node *og_as_tensor(og_elaborator *elaborator, og_datum value)
{
    if (value.kind == OG_DATUM_TENSOR)
        return value.node;
    if (value.kind == OG_DATUM_LIST)
        return list_as_tensor(elaborator, value, NULL);
    if (og_is_weak(value))
        return og_as_tensor_beside(elaborator, value, og_default_dtype(value));
    og_mismatch(elaborator, value, "a tensor or a number");
    return NULL;
}

/* Sizes. */

const og_expr *og_as_size(og_elaborator *elaborator, og_datum value)
{
    if (value.kind == OG_DATUM_SIZE)
        return value.size;
    bool is_integer = og_is_numeric(value) && og_dtype_is(og_held_dtype(value), OG_INTEGER);
    if (is_integer && value.kind == OG_DATUM_LITERAL)
        return may_take(elaborator, value, OG_I64)
                   ? og_int(elaborator->exprs, og_scalar_to_int(value.scalar))
                   : NULL;
    if (is_integer && value.node->shape.rank == 0)
        return og_size_of(&elaborator->builder, value.node, 0);
    og_mismatch(elaborator, value, "an integer or a 0-D integer tensor");
    if (og_is_weak(value) && og_held_dtype(value) == OG_F64)
        og_note(elaborator->diags, OG_NOWHERE, "'/' gives a float; integers are divided by '//'");
    return NULL;
}

const og_expr *og_as_condition(og_elaborator *elaborator, og_datum value)
{
    if (!og_is_numeric(value) || og_held_dtype(value) != OG_BOOL ||
        (value.kind == OG_DATUM_TENSOR && value.node->shape.rank > 0)) {
        og_mismatch(elaborator, value, "one condition, such as N > 0 or all(x > 0)");
        return NULL;
    }
    if (value.kind == OG_DATUM_LITERAL)
        return og_int(elaborator->exprs, (int64_t)value.scalar.bits);
    return value.kind == OG_DATUM_CONDITION ? value.size
                                            : og_size_of(&elaborator->builder, value.node, 0);
}

bool og_as_sizes(og_elaborator *elaborator, og_datum value, og_shape *sizes)
{
    const og_node *node = value.kind == OG_DATUM_TENSOR ? value.node : NULL;
    bool is_vector = node && node->shape.rank == 1 && og_dtype_is(node->dtype, OG_INTEGER);
    bool is_lone = og_is_numeric(value) && og_dtype_is(og_held_dtype(value), OG_INTEGER) &&
                   (!node || node->shape.rank == 0);
    if (is_lone) {
        og_datum list = og_list_datum(elaborator->arena, &value, 1);
        list.parameter = value.parameter;
        return og_as_sizes(elaborator, list, sizes);
    }
    if (value.kind != OG_DATUM_LIST && !is_vector)
        return og_mismatch(elaborator, value, "a list of integers or a 1-D integer tensor");
    if (is_vector && !og_expr_is_constant(node->shape.extents[0]))
        return og_mismatch(elaborator, value, "of a length known at compile time");
    int64_t count = is_vector ? node->shape.extents[0]->constant : value.count;
    if (count > OG_MAX_RANK) {
        og_fail(elaborator, "%s has %" PRId64 " entries, but a tensor may have at most %d axes",
                subject(elaborator, value), count, OG_MAX_RANK);
        return false;
    }
    const og_expr **entries = OG_ARRAY(elaborator->arena, const og_expr *, count);
    for (int i = 0; i < count; i++) {
        og_datum entry = is_vector ? value : value.items[i];
        if (entry.kind != OG_DATUM_SIZE &&
            !(entry.kind == OG_DATUM_LITERAL && entry.scalar.dtype == OG_I64))
            entry.parameter =
                og_format(elaborator->arena, "entry %d of %s", i, subject(elaborator, value));
        entries[i] = is_vector ? og_size_of(&elaborator->builder, value.node, i)
                               : og_as_size(elaborator, entry);
        if (!entries[i])
            return false;
    }
    *sizes = (og_shape){(int)count, entries};
    return true;
}

bool og_as_shape(og_elaborator *elaborator, og_datum value, og_shape *shape)
{
    return og_as_sizes(elaborator, value, shape) && og_require_shape(&elaborator->builder, *shape);
}

/* What must be known at compile time. */

bool og_as_int(og_elaborator *elaborator, og_datum value, int64_t *result)
{
    bool is_integer = og_is_numeric(value) && og_dtype_is(og_held_dtype(value), OG_INTEGER);
    if (!is_integer || (value.kind == OG_DATUM_TENSOR && value.node->shape.rank > 0))
        return og_mismatch(elaborator, value, "an integer");
    const og_expr *size = og_as_size(elaborator, value);
    if (!size)
        return false;
    *result = size->constant;
    return og_expr_is_constant(size) || og_mismatch(elaborator, value, "known at compile time");
}

bool og_as_bool(og_elaborator *elaborator, og_datum value, bool *result)
{
    if (value.kind != OG_DATUM_LITERAL || value.scalar.dtype == OG_F64 || value.scalar.bits > 1)
        return og_mismatch(elaborator, value, "true or false");
    *result = value.scalar.bits;
    return true;
}

bool og_as_axis(og_elaborator *elaborator, og_datum value, int rank, int *axis)
{
    int64_t given = 0;
    if (!og_as_int(elaborator, value, &given))
        return false;
    if (given < -rank || given >= rank) {
        og_fail(elaborator, "axis %" PRId64 " is out of range for a tensor with %d %s", given, rank,
                rank == 1 ? "axis" : "axes");
        return false;
    }
    *axis = (int)(given < 0 ? given + rank : given);
    return true;
}

bool og_as_axes(og_elaborator *elaborator, og_datum value, int rank, og_axis_set *axes)
{
    bool is_list = value.kind == OG_DATUM_LIST;
    *axes = og_is_none(value) ? (1U << rank) - 1 : 0;
    for (int i = 0; i < (is_list ? value.count : !og_is_none(value)); i++) {
        int axis;
        if (!og_as_axis(elaborator, is_list ? og_item_of(value, i) : value, rank, &axis))
            return false;
        if (*axes >> axis & 1) {
            og_fail(elaborator, "axis %d is given twice", axis);
            return false;
        }
        *axes |= 1U << axis;
    }
    return true;
}

bool og_as_given_dtype(og_elaborator *elaborator, og_datum value, og_dtype *dtype)
{
    *dtype = value.kind == OG_DATUM_DTYPE ? value.dtype : OG_F32;
    if (value.kind == OG_DATUM_DTYPE)
        return true;
    og_report_mismatch(elaborator, value, "a dtype such as f32");
    if (og_is_weak(value) && og_held_dtype(value) == OG_I64) /* as in `zeros(2, 3)` */
        og_note(elaborator->diags, OG_NOWHERE, "extents go in one list, as in [2, 3]");
    og_suggestion meant = {.wrong = value.kind == OG_DATUM_STRING ? value.string : ""};
    og_offer_dtypes(&meant);
    if (og_is_sure(&meant))
        og_note(elaborator->diags, OG_NOWHERE, "write %s, without quotes", meant.best);
    return false;
}

bool og_as_dtype(og_elaborator *elaborator, og_datum value, og_dtype *dtype)
{
    return og_is_none(value) || og_as_given_dtype(elaborator, value, dtype);
}

const char *og_as_string(og_elaborator *elaborator, og_datum value)
{
    if (value.kind == OG_DATUM_STRING)
        return value.string;
    og_mismatch(elaborator, value, "a string");
    return NULL;
}

int og_as_choice(og_elaborator *elaborator, og_datum value, const char *const *choices)
{
    for (int i = 0; choices[i] && value.kind == OG_DATUM_STRING; i++)
        if (strcmp(choices[i], value.string) == 0)
            return i;
    og_text wanted = {.arena = elaborator->arena};
    og_suggestion meant = {.wrong = value.kind == OG_DATUM_STRING ? value.string : ""};
    for (int i = 0; choices[i]; i++) {
        og_append(&wanted, "%s\"%s\"", i == 0 ? "" : choices[i + 1] ? ", " : " or ", choices[i]);
        og_offer(&meant, choices[i]);
    }
    og_report_mismatch(elaborator, value, wanted.chars);
    if (og_is_sure(&meant))
        og_note(elaborator->diags, OG_NOWHERE, "here it is called \"%s\"", meant.best);
    return -1;
}
