#ifndef OG_TARGET_MICROKERNELS_H
#define OG_TARGET_MICROKERNELS_H

#include "ir/kernel/contraction.h"
#include "ir/schedule/microkernel.h"
#include "target/target.h"

typedef OG_LIST(const og_microkernel *) og_microkernel_list;

enum { OG_ANY_KR = 0 };

/* Those that suit a contraction and whose own kr divides `kr`, best first. Each but the last needs
 * one of the CPU's optional features. Empty if there is none for every such CPU. */
og_microkernel_list og_find_microkernels(og_arena *arena, const og_cpu *cpu,
                                         const og_contraction *contraction, int kr);

/* The one for plain floats. */
const og_microkernel *og_f32_microkernel(const og_cpu *cpu);

/* A GPU's for tensor cores, newest first; and its one for f32, f64, i32 or i64 without them. */
og_microkernel_list og_find_mma(og_arena *arena, og_dtype left, og_dtype right);
const og_microkernel *og_gpu_fma(og_dtype dtype);

#endif
