/* Builds typed nodes: the type rule of every primitive lives here.
 *
 * A rule that is broken is reported at the builder's span, and the result is NULL. A NULL operand
 * gives NULL in silence, so one mistake yields one message. What can be neither proved nor refuted
 * becomes a check at the call. Axes are not negative. Nothing is folded or merged, except that a
 * view that changes nothing is its operand. */
#ifndef OG_IR_BUILD_BUILD_H
#define OG_IR_BUILD_BUILD_H

#include "ir/graph/graph.h"

typedef struct og_builder {
    og_graph *graph;
    og_span span;
    const char *callee; /* the op as the user spelt it, for messages; NULL for the primitive's */
    bool stretches_any_one; /* an extent that is 1 only at run time broadcasts too, as in ONNX */
    /* It builds again what has been accepted. By now a check in a region may be known to fail, and
     * is left to the call, which need not reach it. */
    bool rebuilds;
} og_builder;

/* Demands `holds` (0 or 1): false, with an error, if it never can. Each "{}" in the message stands
 * for the next `const og_expr *` argument. */
bool og_require(og_builder *builder, const og_expr *holds, const char *message, ...);
/* False, with an error, past OG_MAX_RANK. */
bool og_rank_fits(og_builder *builder, int rank);
/* Demands that no extent is negative, and lets the simplifier rely on it. */
bool og_require_shape(og_builder *builder, og_shape shape);

/* Demands that two extents are equal, and returns the simpler or NULL. The message has two "{}". */
const og_expr *og_require_equal(og_builder *builder, const og_expr *a, const og_expr *b,
                                const char *message);
/* Whether two extents are equal, by proof or by a check already made. */
bool og_known_equal(og_graph *graph, const og_expr *a, const og_expr *b);

/* One element of an integer or bool tensor as a size. It is a constant if the element depends on
 * constants alone, an expression if it is arithmetic on sizes, and else a symbol bound to it. */
const og_expr *og_size_of(og_builder *builder, og_node *node, int64_t position);

/* The size itself or, if it is long, a symbol bound to it. Sizes that are made from one another
 * would otherwise grow exponentially. */
const og_expr *og_abbreviate(og_builder *builder, const og_expr *size);

/* An elementwise op on sizes, or on conditions if `logical`; NULL if no expression says the same.
 * An op of one operand ignores b. */
const og_expr *og_apply_to_sizes(og_exprs *pool, og_op op, bool logical, const og_expr *a,
                                 const og_expr *b);

/* The elements of a node that depends on constants alone; else NULL, with no message. */
const og_tensor *og_constant_of(og_builder *builder, og_node *node);

/* Also appends the port. */
og_node *og_build_input(og_builder *builder, const char *name, og_dtype dtype, og_shape shape);
/* Appends the port, and pairs it with the input of that name, whose type it must have. */
bool og_build_output(og_builder *builder, const char *name, og_node *value);

og_node *og_build_fill(og_builder *builder, og_scalar value, og_shape shape);
/* A 0-D fill. */
og_node *og_build_number(og_builder *builder, og_dtype dtype, double value);
og_node *og_build_data(og_builder *builder, const og_tensor *tensor);
og_node *og_build_size(og_builder *builder, const og_expr *size);
og_node *og_build_iota(og_builder *builder, const og_expr *length);

/* Any elementwise op but the three below. Broadcasts as NumPy does. */
og_node *og_build_apply(og_builder *builder, og_op op, og_node *const *operands);

static inline og_node *og_build_binary(og_builder *builder, og_op op, og_node *x, og_node *y)
{
    return og_build_apply(builder, op, (og_node *[]){x, y});
}

og_node *og_build_cast(og_builder *builder, og_node *x, og_dtype dtype);
og_node *og_build_bitcast(og_builder *builder, og_node *x, og_dtype dtype);
og_node *og_build_random(og_builder *builder, og_node *positions, og_random random);

og_node *og_build_reshape(og_builder *builder, og_node *x, og_shape shape);
og_node *og_build_transpose(og_builder *builder, og_node *x, const int *order);
og_node *og_build_broadcast(og_builder *builder, og_node *x, og_shape shape);
/* x with its extents spelt as in `shape`, which the caller has required to be equal to them. */
og_node *og_build_as_shape(og_builder *builder, og_node *x, og_shape shape);
/* The caller has seen to it that every element is within x. */
og_node *og_build_slice(og_builder *builder, og_node *x, const og_expr *const *starts,
                        const og_expr *const *steps, og_shape shape);
/* NumPy's `start:end:step` on one axis, with its clamping. A NULL bound is an omitted one. */
og_node *og_build_range(og_builder *builder, og_node *x, int axis, const og_expr *start,
                        const og_expr *end, const og_expr *step);
og_node *og_build_window(og_builder *builder, og_node *x, int axis, const og_expr *length,
                         int64_t step, int64_t dilation);

/* Neither amount may be negative. */
og_node *og_build_pad(og_builder *builder, og_node *x, const og_expr *const *before,
                      const og_expr *const *after, og_node *value);
og_node *og_build_concat(og_builder *builder, og_node *const *parts, int count, int axis);
og_node *og_build_update(og_builder *builder, og_node *x, og_node *region,
                         const og_expr *const *starts);
/* The same with no checks, for a region that is known to fit. */
og_node *og_build_update_in_range(og_builder *builder, og_node *x, og_node *region,
                                  const og_expr *const *starts);
og_node *og_build_gather(og_builder *builder, og_node *x, og_node *indices, int axis);

/* Reducing nothing gives og_identity; a caller for whom that is an error requires otherwise. */
og_node *og_build_reduce(og_builder *builder, og_op combine, og_node *x, og_axis_set axes);
og_node *og_build_cumsum(og_builder *builder, og_node *x, int axis);
/* NumPy's: vectors are promoted and batch axes broadcast. */
og_node *og_build_matmul(og_builder *builder, og_node *a, og_node *b);
/* The axes are those of the broadcast shape. */
og_node *og_build_contract(og_builder *builder, og_node *a, og_node *b, og_axis_set axes);
og_node *og_build_scatter(og_builder *builder, og_op combine, og_node *x, og_node *indices,
                          og_node *updates);
/* The rows have a constant length, of 2 to 1,024. */
og_node *og_build_compress(og_builder *builder, og_node *x, og_node *mask, og_node *starts,
                           const og_expr *length);
og_node *og_build_sort(og_builder *builder, og_node *keys);
og_node *og_build_top_indices(og_builder *builder, og_node *keys, const og_expr *k);

#endif
