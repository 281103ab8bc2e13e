/* Contractions as tiled matrix products.
 *
 * The last outer loop gives the columns. The factor that changes with it is read a vector at a time
 * from panels, and the other an element at a time from wherever it lies, so a convolution's windows
 * are never copied out. All the outer loops that the panels do not change with make up the rows. */
#ifndef OG_CODEGEN_CPU_PRODUCT_H
#define OG_CODEGEN_CPU_PRODUCT_H

#include "codegen/cpu/cpu.h"

typedef struct og_product {
    const og_value *sum, *left, *right;
    const og_expr *columns;
    og_expr_list rows, batch;
    int panel_width;
    const og_expr *panel, *lane; /* loops such that a column is panel * panel_width + lane */
} og_product;

/* False if the kernel is not of that form. */
bool og_match_product(og_graph *graph, const og_kernel *kernel, const og_target *target,
                      og_product *product);
/* The columns of one tile of registers. */
int og_tile_width(const og_cpu *cpu, og_dtype dtype);

/* All that is worked out once for the steps that share a kernel. */
typedef struct og_packing {
    og_program *program;
    og_product product;
    const og_kernel *kernel;
    const og_value *packed; /* the right factor, before any widening */
    const og_expr *panels, *size;
    og_kernel *multiply, *pack_whole, *pack_rest;
} og_packing;

/* NULL unless the factor's strides in the weight are constants. */
const og_tensor *og_pack_weight(const og_packing *packing, const og_tensor *weight);

/* Lays out the right factor of each contraction in panels: now if it is a weight, else by a step of
 * its own. A contraction that tiles would not help becomes a plain reduction. */
void og_pack_products(og_program *program, const og_target *target);

/* Emits a packed contraction's og_task_fn, and gives its number of tasks. */
LLVMValueRef og_emit_product(og_unit *unit, og_program *program, const og_kernel *kernel,
                             const og_cpu *cpu, const og_expr **tasks);

#endif
