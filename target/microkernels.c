#include "target/microkernels.h"

#include "runtime/abi.h"

/* The first that fits wins. A tile leaves a few registers for the factors. */
static const og_microkernel microkernels[] = {
    /* name, left, right, sum, needs, mr, nr, kr, instruction */
    {"avx512_f32", OG_F32, OG_F32, OG_F32, OG_CPU_AVX512, 6, 64, 1, OG_DOT_FMA},
    {"avx512_f64", OG_F64, OG_F64, OG_F64, OG_CPU_AVX512, 6, 32, 1, OG_DOT_FMA},
    {"avx2_f32", OG_F32, OG_F32, OG_F32, OG_CPU_AVX2, 6, 16, 1, OG_DOT_FMA},
    {"avx2_f64", OG_F64, OG_F64, OG_F64, OG_CPU_AVX2, 6, 8, 1, OG_DOT_FMA},
    {"neon_f32", OG_F32, OG_F32, OG_F32, OG_CPU_NEON, 6, 16, 1, OG_DOT_FMA},
    {"neon_f64", OG_F64, OG_F64, OG_F64, OG_CPU_NEON, 6, 8, 1, OG_DOT_FMA},
};

static bool takes(og_dtype operand, og_factor factor)
{
    return operand == factor.element->dtype || operand == factor.value->dtype;
}

const og_microkernel *og_find_microkernel(const og_cpu *cpu, const og_contraction *c)
{
    for (const og_microkernel *row = microkernels; row < microkernels + OG_COUNT(microkernels);
         row++)
        if (!(row->needs & ~cpu->features) && row->sum == c->sum->dtype &&
            takes(row->left, c->left) && takes(row->right, c->right))
            return row;
    return NULL;
}
