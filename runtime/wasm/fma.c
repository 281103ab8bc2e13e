/* a * b + c with one rounding, for engines that have no instruction which is sure to give that.
 * Where one has, the loader puts it in place of every call of these: see codegen/package/wasm.c. */
#include "runtime/os/system.h"

#ifdef __wasm__

#include <wasm_simd128.h>

v128_t og_fma_f32(v128_t a, v128_t b, v128_t c);
v128_t og_fma_f64(v128_t a, v128_t b, v128_t c);
v128_t og_madd_f32(v128_t a, v128_t b, v128_t c);
v128_t og_madd_f64(v128_t a, v128_t b, v128_t c);

/* These two may round twice. Their calls are always replaced. */
v128_t og_madd_f32(v128_t a, v128_t b, v128_t c)
{
    return wasm_f32x4_add(wasm_f32x4_mul(a, b), c);
}

v128_t og_madd_f64(v128_t a, v128_t b, v128_t c)
{
    return wasm_f64x2_add(wasm_f64x2_mul(a, b), c);
}

/* The product is exact in f64. An inexact sum is moved to its odd neighbour, so that it cannot be
 * taken for a tie when it is rounded again (Boldo and Melquiond). */
static v128_t fma_low_lanes(v128_t a, v128_t b, v128_t c)
{
    v128_t product =
        wasm_f64x2_mul(wasm_f64x2_promote_low_f32x4(a), wasm_f64x2_promote_low_f32x4(b));
    v128_t addend = wasm_f64x2_promote_low_f32x4(c), sum = wasm_f64x2_add(product, addend);
    v128_t part = wasm_f64x2_sub(sum, product);
    v128_t error = wasm_f64x2_add(wasm_f64x2_sub(product, wasm_f64x2_sub(sum, part)),
                                  wasm_f64x2_sub(addend, part));
    v128_t is_inexact = wasm_f64x2_gt(wasm_f64x2_abs(error), wasm_f64x2_const_splat(0));
    v128_t odd = wasm_u64x2_shr(is_inexact, 63);
    v128_t overshot = wasm_v128_and(wasm_u64x2_shr(wasm_v128_xor(error, sum), 63), odd);
    return wasm_f32x4_demote_f64x2_zero(wasm_v128_or(wasm_i64x2_sub(sum, overshot), odd));
}

static v128_t high_lanes(v128_t x)
{
    return wasm_i64x2_shuffle(x, x, 1, 1);
}

v128_t og_fma_f32(v128_t a, v128_t b, v128_t c)
{
    return wasm_i64x2_shuffle(fma_low_lanes(a, b, c),
                              fma_low_lanes(high_lanes(a), high_lanes(b), high_lanes(c)), 0, 2);
}

typedef unsigned __int128 wide;

enum { FRACTION_BITS = 52, LEAST_EXPONENT = -1074, TOP_BIT = 125 };

/* digits * 2^exponent */
typedef struct number {
    wide digits;
    int exponent;
    bool is_negative;
} number;

static number take_apart(double x)
{
    uint64_t bits, leading = UINT64_C(1) << FRACTION_BITS;
    memcpy(&bits, &x, sizeof bits);
    int field = (int)(bits >> FRACTION_BITS & 0x7ff);
    return (number){(bits & (leading - 1)) | (field ? leading : 0),
                    LEAST_EXPONENT + (field ? field - 1 : 0), bits >> 63};
}

static int bit_length(wide x)
{
    uint64_t high = (uint64_t)(x >> 64);
    return high ? 128 - __builtin_clzll(high) : 64 - __builtin_clzll((uint64_t)x);
}

/* These go by halves, since LLVM has no other way to shift 128 bits but to call a library. */
static __attribute__((noinline)) wide power_of_two(int power)
{
    uint64_t bit = UINT64_C(1) << power % 64;
    return power < 64 ? bit : (wide)bit << 64;
}

static wide shifted_right(wide x, int shift)
{
    uint64_t high = (uint64_t)(x >> 64);
    if (shift >= 64)
        return high >> (shift - 64);
    return (wide)(high >> shift) << 64 | high << (64 - shift) | (uint64_t)x >> shift;
}

/* Bits that are lost leave the lowest one set, which is all that rounding needs of them. */
static __attribute__((noinline)) number rescale(number x, int exponent)
{
    int shift = exponent - x.exponent;
    if (shift <= 0)
        x.digits *= power_of_two(-shift);
    else if (shift >= 128)
        x.digits = 1;
    else
        x.digits = shifted_right(x.digits, shift) | ((x.digits & (power_of_two(shift) - 1)) != 0);
    x.exponent = exponent;
    return x;
}

static double round_to_nearest(number x)
{
    int exponent = x.exponent + bit_length(x.digits) - FRACTION_BITS - 1;
    exponent = exponent > LEAST_EXPONENT ? exponent : LEAST_EXPONENT;
    uint64_t digits = (uint64_t)rescale(x, exponent - 2).digits, infinity = UINT64_C(0x7ff) << 52;
    uint64_t bits = ((uint64_t)(exponent - LEAST_EXPONENT) << FRACTION_BITS) +
                    ((digits + 1 + (digits >> 2 & 1)) >> 2);
    bits = (bits < infinity ? bits : infinity) | (uint64_t)x.is_negative << 63;
    double rounded;
    memcpy(&rounded, &bits, sizeof rounded);
    return rounded;
}

static __attribute__((noinline)) double fma_f64(double a, double b, double c)
{
    if (a == 0 || b == 0 || !__builtin_isfinite(a) || !__builtin_isfinite(b))
        return a * b + c;
    if (c == 0 || !__builtin_isfinite(c))
        return c == 0 ? a * b : c;
    number x = take_apart(a), y = take_apart(b), z = take_apart(c);
    number product = {x.digits * y.digits, x.exponent + y.exponent, x.is_negative != y.is_negative};
    int tops[] = {product.exponent + bit_length(product.digits), z.exponent + bit_length(z.digits)};
    int exponent = (tops[0] > tops[1] ? tops[0] : tops[1]) - TOP_BIT;
    product = rescale(product, exponent);
    z = rescale(z, exponent);
    number sum = product.digits > z.digits ? product : z;
    wide smaller = product.digits > z.digits ? z.digits : product.digits;
    sum.digits = product.is_negative == z.is_negative ? sum.digits + smaller : sum.digits - smaller;
    return sum.digits ? round_to_nearest(sum) : 0;
}

v128_t og_fma_f64(v128_t a, v128_t b, v128_t c)
{
    return wasm_f64x2_make(fma_f64(wasm_f64x2_extract_lane(a, 0), wasm_f64x2_extract_lane(b, 0),
                                   wasm_f64x2_extract_lane(c, 0)),
                           fma_f64(wasm_f64x2_extract_lane(a, 1), wasm_f64x2_extract_lane(b, 1),
                                   wasm_f64x2_extract_lane(c, 1)));
}

#endif
