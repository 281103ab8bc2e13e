/* The code of each kind of kernel. */
#ifndef OG_CODEGEN_CPU_KERNELS_H
#define OG_CODEGEN_CPU_KERNELS_H

#include "codegen/cpu/task.h"

/* These walk a range of tasks. */
void og_emit_product(og_task *task);
void og_emit_attention(og_task *task);
void og_emit_few_queries(og_task *task);
void og_emit_grid(og_task *task);

/* These do one task of a grid. */
void og_emit_map(og_task *task);
void og_emit_stages(og_task *task);
void og_emit_recurrence(og_task *task);
void og_emit_compression(og_task *task);
/* For a scatter with its lanes along the updates. */
void og_emit_scatter(og_task *task);

#endif
