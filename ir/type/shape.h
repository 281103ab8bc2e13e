/* The extents of a tensor. */
#ifndef OG_IR_TYPE_SHAPE_H
#define OG_IR_TYPE_SHAPE_H

#include "ir/expr/expr.h"

typedef struct og_shape {
    int rank;
    const og_expr *const *extents;
} og_shape;

/* One bit for each axis. */
typedef uint32_t og_axis_set;

#endif
