/* What an expression of the language stands for while a graph is being built. */
#ifndef OG_FRONTEND_VALUE_H
#define OG_FRONTEND_VALUE_H

#include "ir/graph.h"

/* The four kinds from LITERAL to COMPUTED are "weak": they have no dtype of their own, and take
 * that of the tensor beside them. */
typedef enum og_value_kind {
    OG_VALUE_ERROR, /* already reported; whatever is made from it is an error too, in silence */
    OG_VALUE_NONE,
    OG_VALUE_LITERAL,   /* scalar: bool, i64, f64, or u64 for what i64 cannot hold */
    OG_VALUE_SIZE,      /* size: never a constant */
    OG_VALUE_CONDITION, /* size: 0 or 1, never a constant */
    OG_VALUE_COMPUTED,  /* node: 0-D, made of sizes and literals, such as 1 / sqrt(N) */
    OG_VALUE_TENSOR,    /* node */
    OG_VALUE_STRING,    /* string */
    OG_VALUE_DTYPE,     /* dtype */
    OG_VALUE_LIST,      /* items, count */
    OG_VALUE_RANGE,     /* items: the start, end and step of `a:b:c`, each perhaps None */
    OG_VALUE_ELLIPSIS,
    OG_VALUE_PLACEMENT, /* placement */
    OG_VALUE_LAYOUT,    /* layout */
} og_value_kind;

typedef struct og_value {
    og_value_kind kind;
    int count;
    union {
        og_scalar scalar;
        const og_expr *size;
        og_node *node;
        const char *string;
        og_dtype dtype;
        const struct og_value *items;
        const struct og_placement *placement;
        const struct og_layout *layout;
    };
    const char *parameter; /* what it was last passed as, for messages; may be NULL */
} og_value;

#define OG_FAILED ((og_value){.kind = OG_VALUE_ERROR})
#define OG_NONE ((og_value){.kind = OG_VALUE_NONE})

og_value og_literal_value(og_scalar scalar);
og_value og_bool_value(bool value);
og_value og_int_value(int64_t value);
og_value og_float_value(double value);
og_value og_string_value(const char *string);
og_value og_dtype_value(og_dtype dtype);
/* These four give OG_FAILED for NULL. */
og_value og_size_value(const og_expr *size);
og_value og_condition_value(const og_expr *holds);
og_value og_computed_value(og_node *node);
og_value og_tensor_value(og_node *node);
/* Copies the items. OG_FAILED if any has failed. */
og_value og_list_value(og_arena *arena, const og_value *items, int count);
og_value og_ints_value(og_arena *arena, const int64_t *items, int count);
og_value og_shape_value(og_arena *arena, og_shape shape);

/* An item of a list, which messages attribute to the list's parameter. */
og_value og_item_of(og_value list, int position);

static inline bool og_failed(og_value value)
{
    return value.kind == OG_VALUE_ERROR;
}

static inline bool og_is_none(og_value value)
{
    return value.kind == OG_VALUE_NONE;
}

static inline bool og_is_weak(og_value value)
{
    return value.kind >= OG_VALUE_LITERAL && value.kind <= OG_VALUE_COMPUTED;
}

static inline bool og_is_numeric(og_value value)
{
    return og_is_weak(value) || value.kind == OG_VALUE_TENSOR;
}

/* Of a numeric value: the dtype it is held in now, and the one it gets with no tensor beside it. */
og_dtype og_held_dtype(og_value value);
og_dtype og_default_dtype(og_value value);

/* For messages: "the number 3", "a list of 2", "'x', which is f32[N, 4]". */
const char *og_describe_value(og_arena *arena, og_value value);

#endif
