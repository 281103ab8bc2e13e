#include "ir/type/dtype.h"

#include <math.h>
#include <string.h>

static const struct {
    const char *name;
    int bytes;
    og_kind kind;
} dtypes[OG_DTYPE_COUNT] = {
#define X(id, spelling, bytes, kind) {spelling, bytes, kind},
    OG_DTYPES(X)
#undef X
};

const char *og_dtype_name(og_dtype dtype)
{
    return dtypes[dtype].name;
}

int og_dtype_bytes(og_dtype dtype)
{
    return dtypes[dtype].bytes;
}

bool og_dtype_is(og_dtype dtype, og_kind kinds)
{
    return (dtypes[dtype].kind & kinds) != 0;
}

og_dtype og_compute_dtype(og_dtype dtype)
{
    return dtype == OG_F16 || dtype == OG_BF16 ? OG_F32 : dtype;
}

og_scalar og_scalar_wrap(og_dtype dtype, uint64_t bits)
{
    if (dtype == OG_BOOL)
        return (og_scalar){dtype, bits & 1};
    return (og_scalar){dtype, bits & (UINT64_MAX >> (64 - 8 * og_dtype_bytes(dtype)))};
}

/* The two 16-bit formats differ only in where the exponent ends. */
static int fraction_bits(og_dtype dtype)
{
    return dtype == OG_F16 ? 10 : 7;
}

static int exponent_bias(og_dtype dtype)
{
    return dtype == OG_F16 ? 15 : 127;
}

/* Whole weights are widened an element at a time, and ldexp would take most of that time. */
static double power_of_two(int exponent)
{
    uint64_t bits = (uint64_t)(exponent + 1023) << 52;
    double power;
    memcpy(&power, &bits, sizeof power);
    return power;
}

static double widen_half(og_scalar value)
{
    int width = fraction_bits(value.dtype), bias = exponent_bias(value.dtype);
    int exponent = (int)(value.bits & 0x7fff) >> width;
    int fraction = (int)value.bits & ((1 << width) - 1);
    double magnitude;
    if (exponent == 2 * bias + 1)
        magnitude = fraction ? NAN : INFINITY;
    else if (exponent == 0)
        magnitude = fraction * power_of_two(1 - bias - width);
    else
        magnitude = (fraction + (1 << width)) * power_of_two(exponent - bias - width);
    return value.bits & 0x8000 ? -magnitude : magnitude;
}

static og_scalar round_to_half(og_dtype dtype, double value)
{
    int width = fraction_bits(dtype), bias = exponent_bias(dtype);
    uint64_t sign = signbit(value) ? 0x8000 : 0, infinity = (uint64_t)(2 * bias + 1) << width;
    if (isnan(value))
        return (og_scalar){dtype, sign | infinity | 1U << (width - 1)};
    double magnitude = fabs(value);
    if (magnitude >= ldexp(1, bias + 1))
        return (og_scalar){dtype, sign | infinity};
    int exponent = magnitude < ldexp(1, 1 - bias) ? 1 - bias : ilogb(magnitude);
    uint64_t significand = (uint64_t)rint(ldexp(magnitude, width - exponent));
    /* The leading bit, and a carry out of the rounding, both add to the exponent field. */
    return (og_scalar){dtype, sign | (((uint64_t)(exponent + bias - 1) << width) + significand)};
}

static og_scalar from_f32(float value)
{
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return (og_scalar){OG_F32, bits};
}

static og_scalar saturate(og_dtype dtype, double value)
{
    bool is_signed = og_dtype_is(dtype, OG_SIGNED);
    int width = 8 * og_dtype_bytes(dtype) - is_signed;
    double limit = ldexp(1, width);
    uint64_t greatest = UINT64_MAX >> (64 - width);
    if (isnan(value) || (!is_signed && value <= 0))
        return (og_scalar){dtype, 0};
    if (value >= limit)
        return (og_scalar){dtype, greatest};
    if (value <= -limit)
        return og_scalar_wrap(dtype, ~greatest);
    return og_scalar_wrap(dtype, is_signed ? (uint64_t)(int64_t)value : (uint64_t)value);
}

og_scalar og_scalar_from_float(og_dtype dtype, double value)
{
    if (dtype == OG_BOOL)
        return (og_scalar){dtype, value != 0};
    if (og_dtype_is(dtype, OG_INTEGER))
        return saturate(dtype, value);
    if (dtype == OG_F32)
        return from_f32((float)value);
    if (dtype != OG_F64)
        return round_to_half(dtype, value);
    og_scalar result = {.dtype = dtype};
    memcpy(&result.bits, &value, sizeof value);
    return result;
}

static og_scalar from_magnitude(og_dtype dtype, bool negative, uint64_t magnitude)
{
    if (dtype == OG_BOOL)
        return (og_scalar){dtype, magnitude != 0};
    if (og_dtype_is(dtype, OG_INTEGER))
        return og_scalar_wrap(dtype, negative ? -magnitude : magnitude);
    /* Bits that a double cannot hold are folded into a sticky one, so that only the narrow format
     * rounds. */
    if (dtype != OG_F64 && magnitude >> 53 && magnitude & 0x7ff)
        magnitude = (magnitude & ~(uint64_t)0x7ff) | 0x800;
    return og_scalar_from_float(dtype, negative ? -(double)magnitude : (double)magnitude);
}

og_scalar og_scalar_from_int(og_dtype dtype, int64_t value)
{
    return from_magnitude(dtype, value < 0, value < 0 ? -(uint64_t)value : (uint64_t)value);
}

og_scalar og_scalar_cast(og_scalar value, og_dtype dtype)
{
    if (value.dtype == dtype)
        return value;
    if (og_dtype_is(value.dtype, OG_FLOATING))
        return og_scalar_from_float(dtype, og_scalar_to_float(value));
    if (og_dtype_is(value.dtype, OG_SIGNED))
        return og_scalar_from_int(dtype, og_scalar_to_int(value));
    return from_magnitude(dtype, false, value.bits);
}

int64_t og_scalar_to_int(og_scalar value)
{
    if (og_dtype_is(value.dtype, OG_FLOATING))
        return (int64_t)saturate(OG_I64, og_scalar_to_float(value)).bits;
    if (!og_dtype_is(value.dtype, OG_SIGNED))
        return (int64_t)value.bits;
    uint64_t sign = (uint64_t)1 << (8 * og_dtype_bytes(value.dtype) - 1);
    return (int64_t)((value.bits ^ sign) - sign);
}

double og_scalar_to_float(og_scalar value)
{
    if (value.dtype == OG_F64) {
        double result;
        memcpy(&result, &value.bits, sizeof result);
        return result;
    }
    if (value.dtype == OG_F32) {
        uint32_t bits = (uint32_t)value.bits;
        float result;
        memcpy(&result, &bits, sizeof result);
        return result;
    }
    if (og_dtype_is(value.dtype, OG_FLOATING))
        return widen_half(value);
    if (og_dtype_is(value.dtype, OG_SIGNED))
        return (double)og_scalar_to_int(value);
    return (double)value.bits;
}

int64_t og_tensor_count(const og_tensor *tensor)
{
    uint64_t count = 1; /* unsigned, since huge extents may come before a 0 */
    for (int axis = 0; axis < tensor->rank; axis++)
        count *= (uint64_t)tensor->shape[axis];
    return (int64_t)count;
}

og_scalar og_tensor_at(const og_tensor *tensor, int64_t position)
{
    int bytes = og_dtype_bytes(tensor->dtype);
    og_scalar element = {.dtype = tensor->dtype};
    memcpy(&element.bits, (const char *)tensor->data + position * bytes, (size_t)bytes);
    if (tensor->dtype == OG_BOOL)
        element.bits = element.bits != 0;
    return element;
}
