/* Recognises integers that follow from positions alone, as those that repeat an edge or wrap around
 * do. A gather by them is a view, which needs no check and reads no table; and a comparison of
 * them, such as a causal mask, is worked out once for a whole vector. An integer from data that
 * is bounded, such as a byte or an entry of a constant table, needs no check either. */
#include "ir/build/build.h"
#include "passes/fuse/fuser.h"

#include <math.h>
#include <stdlib.h>

enum {
    MOST_PARTS = 64, /* of one expression, counted as a tree */
    LONGEST_TABLE = 1 << 20,
};

/* Far enough from 2^63 that no sum of such values wraps. */
static const double largest_magnitude = 0x1p60;

bool og_is_index_arithmetic(og_op op)
{
    return op == OG_ADD || op == OG_SUB || op == OG_MUL || op == OG_FLOOR_DIV || op == OG_MOD ||
           op == OG_MINIMUM || op == OG_MAXIMUM || op == OG_CAST;
}

/* The entries at `first` and after are `value`, `value + step`, and so on. */
typedef struct {
    int64_t first, value, step;
} run;

static int64_t entry(const og_tensor *table, int64_t position)
{
    return og_scalar_to_int(og_tensor_at(table, position));
}

static run run_from(const og_tensor *table, int64_t first, int64_t end)
{
    int64_t value = entry(table, first);
    return (run){first, value, first + 1 < end ? entry(table, first + 1) - value : 0};
}

static bool is_on(const og_tensor *table, run r, int64_t position)
{
    return entry(table, position) == r.value + (position - r.first) * r.step;
}

/* The run through the middle of a table, and at most one more on each side of it. */
typedef struct {
    int count; /* 0 if that is not the whole table */
    run runs[3];
    int64_t largest; /* -1, with no runs, if some entry is negative or huge */
} pattern;

static pattern find_pattern(const og_tensor *table)
{
    int64_t count = og_tensor_count(table);
    pattern found = {0}, none = {.largest = -1};
    if (!og_dtype_is(table->dtype, OG_SIGNED) || count < 2)
        return none;
    for (int64_t position = 0; position < count; position++) {
        int64_t value = entry(table, position);
        if (value < 0 || value >= INT32_MAX)
            return none;
        found.largest = value > found.largest ? value : found.largest;
    }

    none.largest = found.largest;
    if (count > LONGEST_TABLE)
        return none;
    run middle = run_from(table, (count - 1) / 2, count);
    int64_t bounds[] = {0, middle.first, middle.first, count};
    while (bounds[1] > 0 && is_on(table, middle, bounds[1] - 1))
        bounds[1]--;
    while (bounds[2] < count && is_on(table, middle, bounds[2]))
        bounds[2]++;
    for (int i = 0; i < OG_COUNT(found.runs); i++) {
        if (bounds[i] == bounds[i + 1])
            continue;
        run next = found.runs[found.count++] = run_from(table, bounds[i], bounds[i + 1]);
        for (int64_t position = bounds[i]; position < bounds[i + 1]; position++)
            if (!is_on(table, next, position))
                return none;
    }
    return found;
}

static const pattern *pattern_of(og_fuser *fuser, const og_tensor *table)
{
    void **slot = og_map_slot_at(&fuser->patterns, table);
    if (!*slot) {
        pattern found = find_pattern(table);
        *slot = og_copy(fuser->arena, &found, 1, sizeof found);
    }
    return *slot;
}

bool og_is_regular_table(og_fuser *fuser, const og_tensor *table)
{
    return pattern_of(fuser, table)->count > 0;
}

/* What to add to one run's line to get the next one's, from where that begins. */
static const og_expr *bend(og_exprs *pool, const og_expr *position, run old, run next)
{
    int64_t turn = next.step - old.step, corner = next.first;
    int64_t jump = next.value - (old.value + (next.first - old.first) * old.step);
    if (jump == turn) { /* the lines cross at the old run's last entry */
        corner--;
        jump = 0;
    }
    const og_expr *past =
        og_expr_max(pool, og_expr_offset(pool, position, -corner), og_int(pool, 0));
    const og_expr *has_begun = og_expr_at_most(pool, og_int(pool, next.first), position);
    return og_expr_add(pool, og_expr_scale(pool, past, turn), og_expr_scale(pool, has_begun, jump));
}

static const og_expr *from_pattern(og_exprs *pool, const pattern *table, const og_expr *position)
{
    const run *runs = table->runs;
    const og_expr *index =
        og_expr_offset(pool, og_expr_scale(pool, position, runs[0].step), runs[0].value);
    for (int i = 1; i < table->count; i++)
        index = og_expr_add(pool, index, bend(pool, position, runs[i - 1], runs[i]));
    return index;
}

static double magnitude(const og_expr *expr)
{
    return fmax(fabs((double)expr->min), fabs((double)expr->max));
}

static void note_magnitude(void *most, const og_expr *part)
{
    if (part->loops)
        *(double *)most = fmax(*(double *)most, magnitude(part));
}

/* Simplifying a remainder may drop an inner one, and so make a part larger than any that was
 * written. */
static const og_expr *apply(og_exprs *pool, og_op op, const og_expr *a, const og_expr *b)
{
    double most = op == OG_MUL ? magnitude(a) * magnitude(b) : 0;
    const og_expr *result =
        most > largest_magnitude ? NULL : og_apply_to_sizes(pool, op, false, a, b);
    if (result && (op == OG_MOD || op == OG_FLOOR_DIV))
        og_expr_walk(result, note_magnitude, &most);
    return most > largest_magnitude ? NULL : result;
}

const og_expr *og_with_fresh_range(og_exprs *pool, const og_expr *size)
{
    if (size->kind != OG_EXPR_SUM || size->term_count != 1)
        return size;
    og_term term = size->terms[0];
    if (term.coefficient > 0 && llabs(size->constant / 2) < INT32_MAX &&
        (double)term.coefficient * magnitude(term.factor) <= largest_magnitude)
        og_expr_assume(pool, size, term.coefficient * term.factor->min + size->constant,
                       term.coefficient * term.factor->max + size->constant);
    return size;
}

static int64_t constant_or(const og_value *value, int64_t otherwise)
{
    return value->kind == OG_VALUE_CONSTANT
               ? og_scalar_to_int((og_scalar){value->dtype, value->bits})
               : otherwise;
}

/* The most that an integer from data can be, if it cannot be negative; else a negative number. */
static int64_t bound_of(og_fuser *fuser, const og_value *value)
{
    if (value->kind == OG_VALUE_LOAD) {
        const og_buffer *buffer = fuser->buffers.items[value->slot];
        return buffer->kind == OG_BUFFER_WEIGHT ? pattern_of(fuser, buffer->tensor)->largest : -1;
    }
    if (value->kind != OG_VALUE_APPLY)
        return -1;
    const og_value *x = value->operands[0], *y = value->operands[1];
    if (value->op == OG_CAST)
        return x->dtype == OG_BOOL                            ? 1
               : x->dtype == OG_U8                            ? UINT8_MAX
               : x->dtype == OG_U16                           ? UINT16_MAX
               : x->dtype == OG_U32 && value->dtype == OG_I64 ? bound_of(fuser, x)
                                                              : -1;
    bool limits = value->op == OG_AND || (value->op == OG_MINIMUM && value->dtype == OG_U32);
    return limits ? constant_or(y, constant_or(x, -1)) : -1;
}

typedef struct {
    og_exprs *pool;
    og_fuser *fuser;      /* with this, one bounded integer from data may take part, */
    const og_value *data; /* which is this */
    int parts;
} converter;

/* Values wrap and expressions do not, so every step must be known to stay in its dtype. */
static const og_expr *from_arithmetic(converter *c, const og_value *value)
{
    og_exprs *pool = c->pool;
    const og_expr *index = NULL;
    if (++c->parts > MOST_PARTS || (value->dtype != OG_I64 && value->dtype != OG_I32))
        return NULL;
    int64_t bound = c->fuser && !c->data ? bound_of(c->fuser, value) : -1;
    if (bound >= 0 && bound < INT32_MAX) {
        c->data = value;
        index = og_expr_opaque(pool, value, og_int(pool, bound + 1), value->loops);
    } else if (value->kind == OG_VALUE_CONSTANT) {
        index = og_int(pool, og_scalar_to_int((og_scalar){value->dtype, value->bits}));
    } else if (value->kind == OG_VALUE_INDEX && !value->touches_memory) { /* or a check may go */
        index = og_with_fresh_range(pool, value->index);
    } else if (value->kind == OG_VALUE_APPLY && og_is_index_arithmetic(value->op)) {
        index = from_arithmetic(c, value->operands[0]);
        if (index && value->op != OG_CAST) {
            const og_expr *other = from_arithmetic(c, value->operands[1]);
            index = other ? apply(pool, value->op, index, other) : NULL;
        }
    }
    double limit = value->dtype == OG_I32 ? INT32_MAX : largest_magnitude;
    return index && magnitude(index) <= limit ? index : NULL;
}

static const og_expr *as_index(converter *c, const og_value *value)
{
    og_exprs_take_overflow(c->pool);
    const og_expr *index = from_arithmetic(c, value);
    return og_exprs_take_overflow(c->pool) ? NULL : index;
}

const og_expr *og_index_in_range(og_fuser *fuser, const og_value *pick, const og_expr *extent,
                                 const og_value **data)
{
    og_exprs *pool = fuser->exprs;
    if (pick->kind == OG_VALUE_LOAD && !pick->index->has_opaque) {
        const og_buffer *buffer = fuser->buffers.items[pick->slot];
        const pattern *table =
            buffer->kind == OG_BUFFER_WEIGHT ? pattern_of(fuser, buffer->tensor) : NULL;
        if (table && table->count && table->largest < extent->min)
            return from_pattern(pool, table, pick->index);
    }
    converter c = {pool, .fuser = fuser};
    const og_expr *index = as_index(&c, pick);
    if (!index)
        return NULL;
    bool is_inside = og_expr_is(og_expr_less(pool, index, og_int(pool, 0)), 0) &&
                     og_expr_is(og_expr_less(pool, index, extent), 1);
    *data = is_inside ? c.data : NULL;
    return is_inside ? index : NULL;
}

const og_expr *og_index_comparison(og_exprs *pool, og_op op, const og_value *x, const og_value *y)
{
    if ((op != OG_LESS && op != OG_LESS_EQUAL && op != OG_EQUAL) || !(x->loops | y->loops))
        return NULL;
    const og_expr *a = as_index(&(converter){.pool = pool}, x),
                  *b = a ? as_index(&(converter){.pool = pool}, y) : NULL;
    return b ? og_apply_to_sizes(pool, op, false, a, b) : NULL;
}
