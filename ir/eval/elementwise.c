/* What each elementwise op does to one element. */
#include "ir/eval/eval.h"

#include <assert.h>
#include <math.h>

__extension__ typedef unsigned __int128 wide;

void og_philox(uint32_t counter[4], uint64_t key)
{
    uint32_t key_low = (uint32_t)key, key_high = (uint32_t)(key >> 32);
    for (int round = 0; round < 10; round++, key_low += 0x9e3779b9U, key_high += 0xbb67ae85U) {
        uint64_t first = (uint64_t)counter[0] * 0xd2511f53U;
        uint64_t second = (uint64_t)counter[2] * 0xcd9e8d57U;
        counter[0] = (uint32_t)(second >> 32) ^ counter[1] ^ key_low;
        counter[1] = (uint32_t)second;
        counter[2] = (uint32_t)(first >> 32) ^ counter[3] ^ key_high;
        counter[3] = (uint32_t)first;
    }
}

uint32_t og_eval_random(og_random random, uint64_t seed, uint64_t call, int64_t position)
{
    if (random.seed != 0) {
        seed = random.seed;
        call = 0;
    }
    uint64_t block = (uint64_t)position / 4;
    uint32_t counter[4] = {(uint32_t)block, (uint32_t)(block >> 32),
                           random.stream * 16 + random.draw, (uint32_t)call};
    og_philox(counter, seed ^ (call >> 32 << 32));
    return counter[(uint64_t)position % 4];
}

static bool is_nan(og_scalar x)
{
    return og_dtype_is(x.dtype, OG_FLOATING) && isnan(og_scalar_to_float(x));
}

static bool is_less(og_scalar x, og_scalar y)
{
    if (og_dtype_is(x.dtype, OG_FLOATING))
        return og_scalar_to_float(x) < og_scalar_to_float(y);
    if (og_dtype_is(x.dtype, OG_SIGNED))
        return og_scalar_to_int(x) < og_scalar_to_int(y);
    return x.bits < y.bits;
}

static bool is_equal(og_scalar x, og_scalar y)
{
    if (og_dtype_is(x.dtype, OG_FLOATING))
        return og_scalar_to_float(x) == og_scalar_to_float(y);
    return x.bits == y.bits;
}

static bool is_at_most(og_scalar x, og_scalar y)
{
    return is_less(x, y) || is_equal(x, y);
}

static uint64_t divide_integers(og_op op, og_scalar x, og_scalar y)
{
    if (y.bits == 0)
        return 0;
    if (!og_dtype_is(x.dtype, OG_SIGNED))
        return op == OG_MOD ? x.bits % y.bits : x.bits / y.bits;
    int64_t a = og_scalar_to_int(x), b = og_scalar_to_int(y);
    if (b == -1)
        return op == OG_MOD ? 0 : -(uint64_t)a;
    bool rounds = a % b != 0 && (a < 0) != (b < 0);
    return (uint64_t)(op == OG_MOD ? a % b + (rounds ? b : 0) : a / b - rounds);
}

/* The result before it wraps. */
static uint64_t compute_integer(og_op op, og_scalar x, og_scalar y)
{
    uint64_t width = 8 * (uint64_t)og_dtype_bytes(x.dtype);
    uint64_t sign = og_dtype_is(x.dtype, OG_SIGNED) && og_scalar_to_int(x) < 0 ? UINT64_MAX : 0;
    switch ((int)op) {
    case OG_NEGATIVE: return -x.bits;
    case OG_ABS: return sign ? -x.bits : x.bits;
    case OG_NOT: return ~x.bits;
    case OG_ADD: return x.bits + y.bits;
    case OG_SUB: return x.bits - y.bits;
    case OG_MUL: return x.bits * y.bits;
    case OG_MUL_HIGH: return (uint64_t)((wide)x.bits * y.bits >> width);
    case OG_AND: return x.bits & y.bits;
    case OG_OR: return x.bits | y.bits;
    case OG_XOR: return x.bits ^ y.bits;
    case OG_SHIFT_LEFT: return y.bits < width ? x.bits << y.bits : 0;
    case OG_SHIFT_RIGHT:
        return y.bits < width ? ((uint64_t)og_scalar_to_int(x) ^ sign) >> y.bits ^ sign : sign;
    default: assert(op == OG_FLOOR_DIV || op == OG_MOD); return divide_integers(op, x, y);
    }
}

/* f64 has more than twice f32's digits, so one operation rounded to both gives f32's result. Only
 * fma, which is two, needs its own. */
static double compute_float(og_op op, og_dtype dtype, const double *x)
{
    switch ((int)op) {
    case OG_SQRT: return sqrt(x[0]);
    case OG_FLOOR: return floor(x[0]);
    case OG_CEIL: return ceil(x[0]);
    case OG_TRUNC: return trunc(x[0]);
    case OG_RINT: return rint(x[0]);
    case OG_ADD: return x[0] + x[1];
    case OG_SUB: return x[0] - x[1];
    case OG_MUL: return x[0] * x[1];
    case OG_DIV: return x[0] / x[1];
    default:
        assert(op == OG_FMA);
        if (dtype == OG_F64)
            return fma(x[0], x[1], x[2]);
        return fmaf((float)x[0], (float)x[1], (float)x[2]);
    }
}

static og_scalar run_math(const og_module *module, og_op op, const og_scalar *arguments)
{
    const og_graph *body = module->math_body(module->library, op, arguments[0].dtype);
    uint64_t values[body->nodes.count];
    og_each (entry, body->nodes) {
        const og_node *node = *entry;
        og_scalar operands[3] = {0}, result;
        for (int i = 0; i < node->operand_count; i++)
            operands[i] = (og_scalar){node->operands[i]->dtype, values[node->operands[i]->id]};
        if (node->op == OG_INPUT)
            result = arguments[node->attributes.input];
        else if (node->op == OG_FILL)
            result = node->attributes.value;
        else if (node->op == OG_CAST)
            result = og_scalar_cast(operands[0], node->dtype);
        else
            result =
                node->op == OG_BITCAST ? operands[0] : og_eval_scalar(module, node->op, operands);
        values[node->id] = result.bits;
    }
    return (og_scalar){arguments[0].dtype, values[body->outputs.items[0].node->id]};
}

static og_scalar eval_float(const og_module *module, og_op op, const og_scalar *operands)
{
    og_dtype dtype = operands[0].dtype, working = og_compute_dtype(dtype);
    uint64_t bits = operands[0].bits, sign = (uint64_t)1 << (8 * og_dtype_bytes(dtype) - 1);
    if (op == OG_NEGATIVE)
        return (og_scalar){dtype, bits ^ sign};
    if (op == OG_ABS || op == OG_COPYSIGN)
        return (og_scalar){dtype, (bits & ~sign) | (op == OG_ABS ? 0 : operands[1].bits & sign)};

    og_scalar widened[3] = {0};
    double values[3] = {0};
    for (int i = 0; i < og_ops[op].operand_count; i++) {
        widened[i] = og_scalar_cast(operands[i], working);
        values[i] = og_scalar_to_float(widened[i]);
    }
    if (og_ops[op].op_class == OG_MATH)
        return og_scalar_cast(run_math(module, op, widened), dtype);
    return og_scalar_cast(og_scalar_from_float(working, compute_float(op, working, values)), dtype);
}

og_scalar og_eval_scalar(const og_module *module, og_op op, const og_scalar *operands)
{
    og_scalar x = operands[0], y = operands[og_ops[op].operand_count > 1];
    switch ((int)op) {
    case OG_WHERE:
    case OG_RARELY: return operands[x.bits ? 1 : 2];
    case OG_EQUAL: return (og_scalar){OG_BOOL, is_equal(x, y)};
    case OG_NOT_EQUAL: return (og_scalar){OG_BOOL, !is_equal(x, y)};
    case OG_LESS: return (og_scalar){OG_BOOL, is_less(x, y)};
    case OG_LESS_EQUAL: return (og_scalar){OG_BOOL, is_at_most(x, y)};
    case OG_MINIMUM: return is_nan(x) || is_at_most(x, y) ? x : y;
    case OG_MAXIMUM: return is_nan(x) || is_at_most(y, x) ? x : y;
    default:
        if (og_dtype_is(x.dtype, OG_FLOATING))
            return eval_float(module, op, operands);
        return og_scalar_wrap(x.dtype, compute_integer(op, x, y));
    }
}
