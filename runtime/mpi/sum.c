/* Sums addends, in the dtypes that MPI's own reductions lack too. */
#include "runtime/mpi/transport.h"

#include <string.h>

static float from_bits(uint32_t bits)
{
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

static uint32_t to_bits(float value)
{
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

static float widen_bf16(uint16_t half)
{
    return from_bits((uint32_t)half << 16);
}

static uint16_t narrow_bf16(float value)
{
    uint32_t bits = to_bits(value);
    if ((bits & 0x7fffffff) > 0x7f800000)
        return (uint16_t)(bits >> 16 | 0x40);
    return (uint16_t)((bits + 0x7fff + (bits >> 16 & 1)) >> 16);
}

static float widen_f16(uint16_t half)
{
    uint32_t sign = (uint32_t)(half & 0x8000) << 16, magnitude = half & 0x7fffU;
    if (magnitude < 0x400)
        return from_bits(sign | to_bits((float)magnitude * 0x1p-24F));
    return from_bits(sign | ((magnitude << 13) + ((magnitude >= 0x7c00 ? 224U : 112U) << 23)));
}

static uint16_t narrow_f16(float value)
{
    uint32_t sign = to_bits(value) >> 16 & 0x8000, magnitude = to_bits(value) & 0x7fffffff;
    if (magnitude >= to_bits(0x1p16F))
        return (uint16_t)(sign | (magnitude > 0x7f800000 ? 0x7e00 : 0x7c00));
    if (magnitude < to_bits(0x1p-14F)) /* beside 0.5, f32's last place is a subnormal f16's */
        return (uint16_t)(sign | (to_bits(from_bits(magnitude) + 0.5F) - to_bits(0.5F)));
    magnitude -= 112U << 23;
    return (uint16_t)(sign | (magnitude + 0xfff + (magnitude >> 13 & 1)) >> 13);
}

/* A block at a time, so that the running sums stay in the cache and the loops vectorise. */
enum { BLOCK = 256 };

#define DEFINE_SUM(name, stored, working, widen, narrow)                                         \
    static inline void name##_block(const void *arrays, int addends, int64_t count, void *total, \
                                    int64_t begin, int length)                                   \
    {                                                                                            \
        working sums[BLOCK];                                                                     \
        const stored *addend = (const stored *)arrays + begin;                                   \
        for (int i = 0; i < length; i++)                                                         \
            sums[i] = widen(addend[i]);                                                          \
        for (int next = 1; next < addends; next++) {                                             \
            addend += count;                                                                     \
            for (int i = 0; i < length; i++)                                                     \
                sums[i] += widen(addend[i]);                                                     \
        }                                                                                        \
        for (int i = 0; i < length; i++)                                                         \
            ((stored *)total)[begin + i] = narrow(sums[i]);                                      \
    }                                                                                            \
    static void name(const void *arrays, int addends, int64_t count, void *total)                \
    {                                                                                            \
        int64_t begin = 0;                                                                       \
        for (; begin + BLOCK <= count; begin += BLOCK)                                           \
            name##_block(arrays, addends, count, total, begin, BLOCK);                           \
        name##_block(arrays, addends, count, total, begin, (int)(count - begin));                \
    }

DEFINE_SUM(sum_8, uint8_t, uint8_t, , )
DEFINE_SUM(sum_16, uint16_t, uint16_t, , )
DEFINE_SUM(sum_32, uint32_t, uint32_t, , )
DEFINE_SUM(sum_64, uint64_t, uint64_t, , )
DEFINE_SUM(sum_f16, uint16_t, float, widen_f16, narrow_f16)
DEFINE_SUM(sum_bf16, uint16_t, float, widen_bf16, narrow_bf16)
DEFINE_SUM(sum_f32, float, float, , )
DEFINE_SUM(sum_f64, double, double, , )

void og_sum_addends(int32_t type, const void *arrays, int addends, int64_t count, void *total)
{
    /* Integers wrap, so the signed ones are summed as unsigned. */
    static void (*const sums[])(const void *, int, int64_t, void *) = {
        sum_8,  sum_8,  sum_16,  sum_32,   sum_64,  sum_8,  sum_16,
        sum_32, sum_64, sum_f16, sum_bf16, sum_f32, sum_f64};
    if (count != 0)
        sums[type](arrays, addends, count, total);
}
