/* The innermost loop of a matrix product on one kind of CPU. The rows are in target/. */
#ifndef OG_IR_SCHEDULE_MICROKERNEL_H
#define OG_IR_SCHEDULE_MICROKERNEL_H

#include "ir/type/dtype.h"

/* What adds `kr` products to each lane of a sum. Each has a function in codegen/cpu/dot.c. */
typedef enum og_dot { OG_DOT_FMA } og_dot;

enum { OG_LARGEST_MR = 8 };

/* It keeps `mr` rows by `nr` columns of sums in registers, and takes `kr` terms in a step. */
typedef struct og_microkernel {
    const char *name;
    og_dtype left, right, sum;
    uint32_t needs; /* og_cpu_feature bits */
    int mr, nr, kr;
    og_dot dot;
} og_microkernel;

#endif
