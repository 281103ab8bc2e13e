#include "target/microkernels.h"

#include "runtime/abi.h"

#include <limits.h>

/* The first that fits wins. A tile leaves a few registers for the factors.
 *
 * x86's instructions for bytes take one signed factor and one unsigned, either way round.
 * vpmaddubsw saturates at 16 bits, so it serves only for 4-bit weights. Those are what an unsigned
 * right factor usually is, and they need registers to be unpacked in. */
/* clang-format off */
static const og_microkernel microkernels[] = {
    /* name,             left,    right,   sum,    needs,              mr, nr, kr, instruction, largest right */
    {"avx512_bf16",      OG_BF16, OG_BF16, OG_F32, OG_CPU_AVX512_BF16, 6,  64, 2,  OG_DOT_VPDPBF16PS, 0},
    {"avx512_vnni",      OG_U8,   OG_I8,   OG_I32, OG_CPU_AVX512_VNNI, 6,  64, 4,  OG_DOT_VPDPBUSD,   0},
    {"avx512_vnni",      OG_I8,   OG_U8,   OG_I32, OG_CPU_AVX512_VNNI, 5,  64, 4,  OG_DOT_VPDPBUSD,   0},
    {"avx512_u4",        OG_I8,   OG_U8,   OG_I32, OG_CPU_AVX512,      4,  64, 8,  OG_DOT_VPMADDUBSW, 15},
    {"avx512_i16",       OG_I16,  OG_I16,  OG_I32, OG_CPU_AVX512,      6,  32, 4,  OG_DOT_VPMADDWD,   0},
    {"avx512_f32",       OG_F32,  OG_F32,  OG_F32, OG_CPU_AVX512,      6,  64, 1,  OG_DOT_FMA,        0},
    {"avx512_f64",       OG_F64,  OG_F64,  OG_F64, OG_CPU_AVX512,      6,  32, 1,  OG_DOT_FMA,        0},
    {"avx512_i32",       OG_I32,  OG_I32,  OG_I32, OG_CPU_AVX512,      6,  64, 1,  OG_DOT_FMA,        0},
    {"avx_vnni",         OG_U8,   OG_I8,   OG_I32, OG_CPU_AVX_VNNI,    6,  16, 4,  OG_DOT_VPDPBUSD,   0},
    {"avx_vnni",         OG_I8,   OG_U8,   OG_I32, OG_CPU_AVX_VNNI,    4,  16, 4,  OG_DOT_VPDPBUSD,   0},
    {"avx2_u4",          OG_I8,   OG_U8,   OG_I32, OG_CPU_AVX2,        3,  16, 8,  OG_DOT_VPMADDUBSW, 15},
    {"avx2_i16",         OG_I16,  OG_I16,  OG_I32, OG_CPU_AVX2,        6,  8,  4,  OG_DOT_VPMADDWD,   0},
    {"avx2_f32",         OG_F32,  OG_F32,  OG_F32, OG_CPU_AVX2,        6,  16, 1,  OG_DOT_FMA,        0},
    {"avx2_f64",         OG_F64,  OG_F64,  OG_F64, OG_CPU_AVX2,        6,  8,  1,  OG_DOT_FMA,        0},
    {"avx2_i32",         OG_I32,  OG_I32,  OG_I32, OG_CPU_AVX2,        6,  16, 1,  OG_DOT_FMA,        0},
    {"neon_i8mm",        OG_I8,   OG_I8,   OG_I32, OG_CPU_I8MM,        8,  8,  8,  OG_DOT_SMMLA,      0},
    {"neon_dotprod",     OG_I8,   OG_I8,   OG_I32, OG_CPU_DOTPROD,     6,  16, 4,  OG_DOT_SDOT,       0},
    {"neon_i8",          OG_I8,   OG_I8,   OG_I32, OG_CPU_NEON,        6,  8,  4,  OG_DOT_SMULL,      0},
    {"neon_f32",         OG_F32,  OG_F32,  OG_F32, OG_CPU_NEON,        6,  16, 1,  OG_DOT_FMA,        0},
    {"neon_f64",         OG_F64,  OG_F64,  OG_F64, OG_CPU_NEON,        6,  8,  1,  OG_DOT_FMA,        0},
    {"neon_i32",         OG_I32,  OG_I32,  OG_I32, OG_CPU_NEON,        6,  16, 1,  OG_DOT_FMA,        0},
    {"simd128_i16",      OG_I16,  OG_I16,  OG_I32, OG_CPU_SIMD128,     4,  4,  4,  OG_DOT_VPMADDWD,   0},
    {"simd128_f32",      OG_F32,  OG_F32,  OG_F32, OG_CPU_SIMD128,     4,  8,  1,  OG_DOT_FMA,        0},
    {"simd128_f64",      OG_F64,  OG_F64,  OG_F64, OG_CPU_SIMD128,     4,  4,  1,  OG_DOT_FMA,        0},
    {"simd128_i32",      OG_I32,  OG_I32,  OG_I32, OG_CPU_SIMD128,     4,  8,  1,  OG_DOT_FMA,        0},
};

/* A warp's instructions. Tensor cores take f32 only as TF32. */
static const og_microkernel gpu_microkernels[] = {
    /* name,     left,    right,   sum,    sm, mr, nr, kr, instruction */
    {"mma_f16",  OG_F16,  OG_F16,  OG_F32, 80, 16, 8,  16, OG_DOT_MMA, 0},
    {"mma_f16",  OG_F16,  OG_F16,  OG_F32, 0,  16, 8,  8,  OG_DOT_MMA, 0},
    {"mma_bf16", OG_BF16, OG_BF16, OG_F32, 80, 16, 8,  16, OG_DOT_MMA, 0},
    {"mma_tf32", OG_F32,  OG_F32,  OG_F32, 80, 16, 8,  8,  OG_DOT_MMA, 0},
    {"mma_i8",   OG_I8,   OG_I8,   OG_I32, 80, 16, 8,  32, OG_DOT_MMA, 0},
    {"mma_i8",   OG_I8,   OG_U8,   OG_I32, 80, 16, 8,  32, OG_DOT_MMA, 0},
    {"mma_i8",   OG_U8,   OG_I8,   OG_I32, 80, 16, 8,  32, OG_DOT_MMA, 0},
    {"mma_i8",   OG_U8,   OG_U8,   OG_I32, 80, 16, 8,  32, OG_DOT_MMA, 0},
    {"mma_i8",   OG_I8,   OG_I8,   OG_I32, 0,  8,  8,  16, OG_DOT_MMA, 0},
    {"mma_i8",   OG_I8,   OG_U8,   OG_I32, 0,  8,  8,  16, OG_DOT_MMA, 0},
    {"mma_i8",   OG_U8,   OG_I8,   OG_I32, 0,  8,  8,  16, OG_DOT_MMA, 0},
    {"mma_i8",   OG_U8,   OG_U8,   OG_I32, 0,  8,  8,  16, OG_DOT_MMA, 0},
    {"warp_f32", OG_F32,  OG_F32,  OG_F32, 0,  16, 8,  1,  OG_DOT_FMA, 0},
    {"warp_f64", OG_F64,  OG_F64,  OG_F64, 0,  16, 8,  1,  OG_DOT_FMA, 0},
    {"warp_i32", OG_I32,  OG_I32,  OG_I32, 0,  16, 8,  1,  OG_DOT_FMA, 0},
    {"warp_i64", OG_I64,  OG_I64,  OG_I64, 0,  16, 8,  1,  OG_DOT_FMA, 0},
};
/* clang-format on */

/* A bound on a byte that a mask has left, or else INT_MAX. */
static int largest(const og_value *element)
{
    bool is_masked = element->dtype == OG_U8 && element->kind == OG_VALUE_APPLY &&
                     element->op == OG_AND && element->operands[1]->kind == OG_VALUE_CONSTANT;
    return is_masked ? (int)element->operands[1]->bits : INT_MAX;
}

static bool holds(og_dtype operand, const og_value *element)
{
    if (operand == OG_I16)
        return og_is_byte(element->dtype);
    return operand == element->dtype || (operand == OG_I8 && largest(element) <= INT8_MAX);
}

/* The last word of a loop may overlap the one before, with zeros for the terms met twice. That
 * will not do in a block, whose left factor is summed as well, nor for floats, as 0 * inf is NaN.
 */
static bool has_words(const og_microkernel *row, const og_contraction *c)
{
    int64_t word = og_terms_per_word(row), terms = og_loop_extent(og_last_loop(c->k))->max;
    if (og_dtype_is(row->sum, OG_FLOATING))
        return og_expr_is_constant(og_loop_extent(og_last_loop(c->k))) && terms &&
               terms % word == 0;
    if (!c->block.count)
        return terms >= word;
    if (terms == word && c->block.count > 1)
        terms *= og_loop_extent(c->block.items[c->block.count - 2])->max;
    return terms % row->kr == 0;
}

static bool suits(const og_microkernel *row, const og_contraction *c)
{
    if (row->kr == 1)
        return row->sum == c->sum->dtype;
    return row->sum == (c->block.count ? OG_I32 : c->sum->dtype) && has_words(row, c) &&
           holds(row->left, c->left.element) && holds(row->right, c->right.element) &&
           (!row->largest_right || largest(c->right.element) <= row->largest_right);
}

og_microkernel_list og_find_microkernels(og_arena *arena, const og_cpu *cpu,
                                         const og_contraction *c, int kr)
{
    og_microkernel_list found = {0};
    for (const og_microkernel *row = microkernels; row < microkernels + OG_COUNT(microkernels);
         row++) {
        if ((row->needs & ~(cpu->features | cpu->optional)) || kr % row->kr || !suits(row, c))
            continue;
        OG_PUSH(arena, found, row);
        if (!(row->needs & ~cpu->features))
            return found;
    }
    return (og_microkernel_list){0};
}

const og_microkernel *og_f32_microkernel(const og_cpu *cpu)
{
    const og_microkernel *row = microkernels;
    while (row->left != OG_F32 || (row->needs & ~cpu->features))
        row++;
    return row;
}

og_microkernel_list og_find_mma(og_arena *arena, og_dtype left, og_dtype right)
{
    og_microkernel_list found = {0};
    for (const og_microkernel *row = gpu_microkernels; row->dot == OG_DOT_MMA; row++)
        if (row->left == left && row->right == right)
            OG_PUSH(arena, found, row);
    return found;
}

const og_microkernel *og_gpu_fma(og_dtype dtype)
{
    const og_microkernel *row = gpu_microkernels;
    while (row->dot != OG_DOT_FMA || row->sum != dtype)
        row++;
    return row;
}
