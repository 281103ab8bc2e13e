#include "tests/ops/accuracy/functions.h"

#include <math.h>
#include <stdbool.h>

/* Each exact_ function is the definition, at the precision of its result, rearranged only where it
 * would cancel or overflow. */

static double quick_probit(double p)
{
    if (p > 0.5)
        return -quick_probit(1 - p);
    if (p == 0.5 || !(p > 0))
        return p == 0.5 ? 0 : p == 0 ? -INFINITY : NAN;
    /* Newton's method: near the middle on the distribution, and elsewhere on its logarithm. */
    double z = p > 0.25 ? 0 : -sqrt(-2 * log(2 * p));
    for (int i = 0; i < 8; i++) {
        double density = exp(-z * z / 2) / sqrt(2 * M_PI), below = erfc(-z / M_SQRT2) / 2;
        z -= (p > 0.25 ? erf(z / M_SQRT2) / 2 - (p - 0.5) : log(below / p) * below) / density;
    }
    return z;
}

static void normal_cdf(mpfr_ptr result, mpfr_srcptr x)
{
    mpfr_sqrt_ui(result, 2, MPFR_RNDN);
    mpfr_div(result, x, result, MPFR_RNDN);
    mpfr_neg(result, result, MPFR_RNDN);
    mpfr_erfc(result, result, MPFR_RNDN);
    mpfr_div_ui(result, result, 2, MPFR_RNDN);
}

static int exact_probit(mpfr_ptr z, mpfr_srcptr x, mpfr_rnd_t rounding)
{
    double p = mpfr_get_d(x, rounding), lower = p > 0.5 ? 1 - p : p;
    if (p == 0.5 || !(lower > 0))
        return mpfr_set_d(z, quick_probit(p), rounding);
    mpfr_set_d(z, quick_probit(fmax(lower, 1e-300)), rounding);
    MPFR_DECL_INIT(below, 128);
    MPFR_DECL_INIT(step, 128);
    MPFR_DECL_INIT(density, 128);
    do { /* The density needs no exact constant: it only sets the speed of convergence. */
        normal_cdf(below, z);
        mpfr_sqr(density, z, rounding);
        mpfr_div_si(density, density, -2, rounding);
        mpfr_exp(density, density, rounding);
        mpfr_div_d(density, density, sqrt(2 * M_PI), rounding);
        mpfr_div_d(step, below, lower, rounding);
        mpfr_log(step, step, rounding);
        mpfr_mul(step, step, below, rounding);
        mpfr_div(step, step, density, rounding);
        mpfr_sub(z, z, step, rounding);
    } while (fabs(mpfr_get_d(step, rounding) / mpfr_get_d(z, rounding)) > 1e-12);
    return mpfr_setsign(z, z, p < 0.5, rounding);
}

static int exact_lgamma(mpfr_ptr result, mpfr_srcptr x, mpfr_rnd_t rounding)
{
    int sign;
    return mpfr_lgamma(result, &sign, x, rounding);
}

static double quick_digamma(double x)
{
    if (x <= 0)
        return x == 0         ? -1 / x
               : x == rint(x) ? NAN
                              : quick_digamma(1 - x) - M_PI / tan(M_PI * (x - rint(x)));
    long double a = x, shift = 0;
    for (int step = 0; step < 24 && a < 24; step++, a += 1)
        shift += 1 / a;
    long double z = 1 / (a * a);
    return (
        double)(logl(a) - 0.5L / a -
                z * (1 / 12.0L - z * (1 / 120.0L - z * (1 / 252.0L - z * (1 / 240.0L - z / 132)))) -
                shift);
}

static int exact_digamma(mpfr_ptr result, mpfr_srcptr x, mpfr_rnd_t rounding)
{
    return mpfr_digamma(result, x, rounding);
}

static double quick_erfinv(double x)
{
    if (!(fabs(x) < 0.5))
        return copysign(quick_probit((1 - fabs(x)) / 2) / M_SQRT2, x);
    double y = x;
    for (int i = 0; i < 6 && x != 0; i++)
        y -= (erf(y) - x) * exp(y * y) / M_2_SQRTPI;
    return y;
}

/* One step of Newton's method doubles the digits. */
static int exact_erfinv(mpfr_ptr result, mpfr_srcptr x, mpfr_rnd_t rounding)
{
    double y = quick_erfinv(mpfr_get_d(x, rounding));
    mpfr_set_d(result, y, rounding);
    if (y == 0 || !isfinite(y))
        return 0;
    MPFR_DECL_INIT(step, 192);
    mpfr_erf(step, result, rounding);
    mpfr_sub(step, step, x, rounding);
    mpfr_mul_d(step, step, exp(y * y) / M_2_SQRTPI, rounding);
    return mpfr_sub(result, result, step, rounding);
}

static double quick_logit(double x)
{
    return x < 0.25 ? log(x / (1 - x)) : x > 1 ? NAN : log1p((2 * x - 1) / (1 - x));
}

static int exact_logit(mpfr_ptr result, mpfr_srcptr x, mpfr_rnd_t rounding)
{
    double p = mpfr_get_d(x, rounding);
    if (!(p > 0 && p < 1))
        return mpfr_set_d(result, quick_logit(p), rounding);
    mpfr_ui_sub(result, 1, x, rounding);
    mpfr_div(result, x, result, rounding);
    return mpfr_log(result, result, rounding);
}

static double quick_softsign(double x)
{
    return isinf(x) ? copysign(1, x) : x / (1 + fabs(x));
}

static int exact_softsign(mpfr_ptr result, mpfr_srcptr x, mpfr_rnd_t rounding)
{
    if (mpfr_inf_p(x))
        return mpfr_set_si(result, mpfr_sgn(x), rounding);
    mpfr_abs(result, x, rounding);
    mpfr_add_ui(result, result, 1, rounding);
    return mpfr_div(result, x, result, rounding);
}

static double quick_selu(double x)
{
    return x > 0 ? 1.0507009873554805 * x : 1.7580993408473768 * expm1(x);
}

static int exact_selu(mpfr_ptr result, mpfr_srcptr x, mpfr_rnd_t rounding)
{
    MPFR_DECL_INIT(scale, 128);
    bool is_positive = mpfr_get_d(x, rounding) > 0;
    mpfr_set_str(scale,
                 is_positive ? "1.0507009873554804934193349852946"
                             : "1.7580993408473768599402175208123",
                 10, rounding);
    (is_positive ? mpfr_set : mpfr_expm1)(result, x, rounding);
    return mpfr_mul(result, result, scale, rounding);
}

static double quick_rsqrt(double x)
{
    return 1 / sqrt(x);
}

static int exact_rsqrt(mpfr_ptr result, mpfr_srcptr x, mpfr_rnd_t rounding)
{
    mpfr_sqrt(result, x, rounding);
    return mpfr_ui_div(result, 1, result, rounding);
}

static double quick_decay(double x)
{
    return exp(-fabs(x));
}

static int exact_decay(mpfr_ptr result, mpfr_srcptr x, mpfr_rnd_t rounding)
{
    mpfr_setsign(result, x, 1, rounding);
    return mpfr_exp(result, result, rounding);
}

static double quick_sigmoid(double x)
{
    return 1 / (1 + exp(-x));
}

static int exact_sigmoid(mpfr_ptr result, mpfr_srcptr x, mpfr_rnd_t rounding)
{
    mpfr_neg(result, x, rounding);
    mpfr_exp(result, result, rounding);
    mpfr_add_ui(result, result, 1, rounding);
    return mpfr_ui_div(result, 1, result, rounding);
}

static double quick_softplus(double x)
{
    return x > 100 ? x : log1p(exp(x));
}

static int exact_softplus(mpfr_ptr result, mpfr_srcptr x, mpfr_rnd_t rounding)
{
    if (mpfr_get_d(x, rounding) > 100)
        return mpfr_set(result, x, rounding);
    mpfr_exp(result, x, rounding);
    return mpfr_log1p(result, result, rounding);
}

static double quick_log_sigmoid(double x)
{
    return -quick_softplus(-x);
}

static int exact_log_sigmoid(mpfr_ptr result, mpfr_srcptr x, mpfr_rnd_t rounding)
{
    mpfr_neg(result, x, rounding);
    exact_softplus(result, result, rounding);
    return mpfr_neg(result, result, rounding);
}

/* x * gate, with its limit at -inf. */
static double quick_gated(double x, double gate)
{
    return gate == 0 ? -0.0 : x * gate;
}

static int exact_gated(mpfr_ptr gate, mpfr_srcptr x)
{
    return mpfr_zero_p(gate) ? mpfr_set_d(gate, -0.0, MPFR_RNDN)
                             : mpfr_mul(gate, gate, x, MPFR_RNDN);
}

static double quick_silu(double x)
{
    return quick_gated(x, quick_sigmoid(x));
}

static int exact_silu(mpfr_ptr result, mpfr_srcptr x, mpfr_rnd_t rounding)
{
    exact_sigmoid(result, x, rounding);
    return exact_gated(result, x);
}

static double quick_mish(double x)
{
    return quick_gated(x, tanh(quick_softplus(x)));
}

static int exact_mish(mpfr_ptr result, mpfr_srcptr x, mpfr_rnd_t rounding)
{
    exact_softplus(result, x, rounding);
    mpfr_tanh(result, result, rounding);
    return exact_gated(result, x);
}

static double quick_gelu(double x)
{
    return quick_gated(x, erfc(-x / M_SQRT2) / 2);
}

static int exact_gelu(mpfr_ptr result, mpfr_srcptr x, mpfr_rnd_t rounding)
{
    (void)rounding;
    normal_cdf(result, x);
    return exact_gated(result, x);
}

static double quick_gelu_tanh(double x)
{
    return quick_gated(x, quick_sigmoid(sqrt(8 / M_PI) * (x + 0.044715 * x * x * x)));
}

static int exact_gelu_tanh(mpfr_ptr result, mpfr_srcptr x, mpfr_rnd_t rounding)
{
    MPFR_DECL_INIT(scale, 128);
    mpfr_const_pi(scale, rounding);
    mpfr_ui_div(scale, 8, scale, rounding);
    mpfr_sqrt(scale, scale, rounding);
    mpfr_pow_ui(result, x, 3, rounding);
    mpfr_mul_ui(result, result, 44715, rounding);
    mpfr_div_ui(result, result, 1000000, rounding);
    mpfr_add(result, result, x, rounding);
    mpfr_mul(result, result, scale, rounding);
    exact_sigmoid(result, result, rounding);
    return exact_gated(result, x);
}

static double quick_elu(double x)
{
    return x > 0 ? x : expm1(x);
}

static int exact_elu(mpfr_ptr result, mpfr_srcptr x, mpfr_rnd_t rounding)
{
    return mpfr_get_d(x, rounding) > 0 ? mpfr_set(result, x, rounding)
                                       : mpfr_expm1(result, x, rounding);
}

static double quick_hardsigmoid(double x)
{
    return x <= -3 ? 0 : x >= 3 ? 1 : (x + 3) / 6;
}

static int exact_hardsigmoid(mpfr_ptr result, mpfr_srcptr x, mpfr_rnd_t rounding)
{
    double value = mpfr_get_d(x, rounding);
    if (fabs(value) >= 3)
        return mpfr_set_ui(result, value > 0, rounding);
    mpfr_add_ui(result, x, 3, rounding);
    return mpfr_div_ui(result, result, 6, rounding);
}

static double quick_hardswish(double x)
{
    return quick_gated(x, quick_hardsigmoid(x));
}

static int exact_hardswish(mpfr_ptr result, mpfr_srcptr x, mpfr_rnd_t rounding)
{
    exact_hardsigmoid(result, x, rounding);
    return exact_gated(result, x);
}

#define FROM_C(name, bound, low, high) \
    {#name, bound, SAME_BOUND, low, high, mpfr_##name, NULL, name, "x"}
#define OWN(name, bound, negatives, low, high) \
    {#name, bound, negatives, low, high, exact_##name, NULL, quick_##name, "x"}
#define BINARY(name, bound) {#name, bound, SAME_BOUND, -20, 20, NULL, mpfr_##name, NULL, "x, y"}

const function functions[] = {
    FROM_C(exp, 2, -746, 710),
    FROM_C(log, 2, 0, 4),
    FROM_C(sin, 2, -300000, 300000),
    FROM_C(cos, 2, -300000, 300000),
    FROM_C(tanh, 2, -20, 20),
    FROM_C(erf, 2, -6, 6),
    FROM_C(expm1, 4, -50, 710),
    FROM_C(exp2, 4, -1076, 1025),
    FROM_C(log2, 4, 0, 4),
    FROM_C(log10, 4, 0, 4),
    FROM_C(log1p, 4, -1, 4),
    FROM_C(tan, 4, -300000, 300000),
    FROM_C(asin, 4, -1, 1),
    FROM_C(acos, 4, -1, 1),
    FROM_C(atan, 4, -4, 4),
    FROM_C(sinh, 4, -711, 711),
    FROM_C(cosh, 4, -711, 711),
    FROM_C(asinh, 4, -4, 4),
    FROM_C(acosh, 4, 1, 4),
    FROM_C(atanh, 4, -1, 1),
    FROM_C(erfc, 4, -6, 28),
    {"lgamma", 4, LGAMMA_BOUND, -20, 40, exact_lgamma, NULL, lgamma, "x"},
    OWN(digamma, 4, LGAMMA_BOUND, -20, 40),
    OWN(erfinv, 4, SAME_BOUND, -1, 1),
    OWN(logit, 4, SAME_BOUND, 0, 1),
    OWN(probit, 4, SAME_BOUND, 0, 1),
    FROM_C(sqrt, 0.5, 0, 4),
    OWN(rsqrt, 4, SAME_BOUND, 0, 4),
    BINARY(pow, 4),
    BINARY(atan2, 4),
    BINARY(fmod, 0),
    {"exp_nonpositive", 8, SAME_BOUND, -746, 0, exact_decay, NULL, quick_decay, "-abs(x)"},
    OWN(sigmoid, 8, SAME_BOUND, -746, 40),
    OWN(softplus, 8, SAME_BOUND, -746, 40),
    OWN(log_sigmoid, 8, SAME_BOUND, -40, 746),
    OWN(silu, 8, ABSOLUTE_BOUND, -746, 40),
    OWN(mish, 8, ABSOLUTE_BOUND, -746, 40),
    OWN(gelu, 8, ABSOLUTE_BOUND, -10, 10),
    OWN(gelu_tanh, 8, ABSOLUTE_BOUND, -24, 10),
    {"elu", 8, ABSOLUTE_BOUND, -40, 1, exact_elu, NULL, quick_elu, "x, 1.0"},
    OWN(selu, 8, SAME_BOUND, -40, 4),
    OWN(softsign, 8, SAME_BOUND, -4, 4),
    OWN(hardsigmoid, 8, ABSOLUTE_BOUND, -4, 4),
    OWN(hardswish, 8, ABSOLUTE_BOUND, -4, 4),
    {0},
};
