/* What the files that implement ir/build/build.h share. */
#ifndef OG_IR_BUILD_PRIVATE_H
#define OG_IR_BUILD_PRIVATE_H

#include "ir/build/build.h"

/* What a key in the graph's memo is about. */
typedef enum og_memo_kind {
    OG_MEMO_CHECK,   /* a condition: itself, if it is checked */
    OG_MEMO_VALUE,   /* a node: its og_array */
    OG_MEMO_ELEMENT, /* a node and a position: that element as a size */
    OG_MEMO_SYMBOL,  /* a size, and whether it may wrap: the symbol that stands for it */
    OG_MEMO_LAYOUT,  /* a node and a layout: the node converted */
} og_memo_kind;

/* What is noted in a region is known there and in the regions inside it. */
void **og_memo(og_graph *graph, og_memo_kind kind, const void *subject, int64_t detail);

/* Sizes are taken to be exact, and clamps are dropped on the strength of their ranges. This makes
 * that safe for one that is computed from data. NULL stays NULL, and is also the result of an
 * error. */
const og_expr *og_exact_size(og_builder *builder, const og_expr *size);

/* Reports an error at the builder's span, and returns NULL. */
void *og_refuse(og_builder *builder, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* For messages: the op as the user knows it; "'x'", or else `otherwise`; "f32[N, 4]". */
const char *og_callee(const og_builder *builder, og_op op);
const char *og_subject(const og_builder *builder, const og_node *node, const char *otherwise);
const char *og_type_of(const og_builder *builder, const og_node *node);
/* Adds a note that shows where a named value comes from. */
void og_note_origin(og_builder *builder, const og_node *node);

/* Each is false after an error. */
bool og_accepts(og_builder *builder, og_op op, const og_node *x);
bool og_same_dtype(og_builder *builder, og_op op, const og_node *a, const og_node *b);
bool og_has_axis(og_builder *builder, og_op op, const og_node *x, int axis);

/* Demands that axis `a_axis` of a and `b_axis` of b are equally long, and returns that extent.
 * `what` completes "add needs ...". */
const og_expr *og_match_axes(og_builder *builder, og_op op, const char *what, const og_node *a,
                             int a_axis, const og_node *b, int b_axis);

/* Whether `own` stretches to another extent if it is 1. It does if it can only be 0 or 1. */
bool og_may_stretch(og_builder *builder, const og_expr *own, const og_expr *other);
/* What two extents come to, if either may stretch. */
const og_expr *og_stretched_extent(og_builder *builder, const og_expr *a, const og_expr *b);

/* The shape that the operands broadcast to, leaving out their last `skipped` axes. `extents` is
 * room for OG_MAX_RANK. A rank of -1 follows an error. */
og_shape og_common_shape(og_builder *builder, og_op op, og_node *const *operands, int count,
                         int skipped, const og_expr **extents);

/* False, with an error, if the check can never hold. */
bool og_add_check(og_builder *builder, og_check check);
/* The same inside a loop or a branch, where it may follow from being there. */
bool og_add_local_check(og_builder *builder, og_check check);

/* Integer indices, as i64. */
og_node *og_build_indices(og_builder *builder, og_op op, og_node *indices);

/* Appends the node, once its size is seen to be sound and its operands are laid out to suit it. */
og_node *og_finish(og_builder *builder, og_node node);

/* Converts the operands of `node`, which may yet have to be broadcast to its shape, and sets its
 * layout. Does nothing if none has a layout. */
bool og_arrange(og_builder *builder, og_node *node, og_node **operands);

#endif
