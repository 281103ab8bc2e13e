#ifndef OG_TARGET_MICROKERNELS_H
#define OG_TARGET_MICROKERNELS_H

#include "ir/kernel/contraction.h"
#include "ir/schedule/microkernel.h"
#include "target/target.h"

/* The best that `cpu` has for a contraction's dtypes, or NULL. */
const og_microkernel *og_find_microkernel(const og_cpu *cpu, const og_contraction *contraction);

#endif
