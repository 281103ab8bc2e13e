/* What a kernel loads and stores, and how large its indices get. */
#ifndef OG_IR_KERNEL_ACCESS_H
#define OG_IR_KERNEL_ACCESS_H

#include "ir/kernel/kernel.h"

/* Stands for a size that is not known yet, where a choice depends on it. */
enum { OG_TYPICAL_EXTENT = 256 };

typedef struct og_access {
    int slot;
    og_dtype dtype;
    const og_expr *index;
    const og_value *load; /* NULL for a store */
} og_access;

typedef OG_LIST(og_access) og_access_list;

og_access_list og_accesses(og_arena *arena, const og_kernel *kernel);

/* The loads that a stage makes whatever its data, and that change with any of `loops`. */
og_value_list og_plain_loads(og_arena *arena, const og_stage *stage, og_loop_set loops);

/* Every size and index that a kernel's index type must be able to hold. */
og_expr_list og_magnitudes(og_graph *graph, const og_kernel *kernel);

bool og_fits_32_bits(const og_expr *index);
/* Whether an i64 is a position or a constant that fits in an i32. */
bool og_is_narrow_index(const og_value *value);

#endif
