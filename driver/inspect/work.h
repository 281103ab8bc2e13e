/* How much work each step of a program is, for the sizes that the command line gives. */
#ifndef OG_DRIVER_INSPECT_WORK_H
#define OG_DRIVER_INSPECT_WORK_H

#include "driver/command/run.h"
#include "ir/program/program.h"

/* Stands in for a size that is not given, where a number is needed. */
enum { OG_USUAL_EXTENT = 128 };

/* The values of a graph's symbols, by number, as far as they are known. Its rank is 0. */
typedef struct og_sizes {
    const og_graph *graph;
    int64_t *values;
    bool *known;
} og_sizes;

/* Takes what the arguments say of this graph: sizes by name, and what its given inputs show.
 * Marks the settings that name something in it as used. False after reporting an error. */
bool og_find_sizes(og_sizes *sizes, const og_graph *graph, const og_arguments *arguments);
/* After that has been done for every graph, reports the settings that none has used. */
bool og_check_names_used(og_invocation *invocation, const og_arguments *arguments);
/* Gives OG_USUAL_EXTENT to each symbol that has no value and does not follow from others. Returns
 * the names of those. */
og_words og_assume_sizes(og_sizes *sizes);
/* The 0-D input whose value a binding's symbol has, or NULL if it is something else. */
const og_node *og_bound_input(const og_binding *binding);
/* False if it needs a symbol that is not known, or overflows. */
bool og_evaluate_size(const og_sizes *sizes, const og_expr *size, int64_t *value);
/* With OG_USUAL_EXTENT for each symbol that is not known, and saturating. */
int64_t og_guess_size(const og_sizes *sizes, const og_expr *size);

/* Bytes count each element of a buffer once, however often it is read, and so are the least that
 * must move. Operations are those left once math ops are expanded, with an fma as two; both sides
 * of a choice count, unless one is rare. Index arithmetic does not. */
typedef struct og_work {
    const og_expr *bytes_read, *bytes_written;
    const og_expr *operations;
    /* The arithmetic on floats, with the products of integers; and the part of it in f64. */
    const og_expr *flops, *f64_flops;
    const og_expr *integer_operations; /* all the arithmetic on integers */
    /* The flops of which an instruction does up to `density` times as many as in f32. */
    const og_expr *dense_flops;
    int density;
} og_work;

/* The steps that users are told of, and count from 1: the kernels and calls that run at these
 * sizes. */
bool og_step_computes(const og_sizes *sizes, const og_step *step);

/* A schedule may put steps ahead of a kernel that pack an operand for it. They share its nodes,
 * but compute none of them. Gives that kernel's step for such a one, and any other step itself. */
const og_step *og_served_step(const og_sizes *sizes, const og_step *step);

const char *og_step_name(const og_step *step);
bool og_step_writes(const og_step *step, int slot);
og_work og_step_work(const og_sizes *sizes, const og_step *step);

#endif
