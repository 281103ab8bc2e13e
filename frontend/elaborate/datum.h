/* What an expression of the language stands for while a graph is being built. */
#ifndef OG_FRONTEND_ELABORATE_DATUM_H
#define OG_FRONTEND_ELABORATE_DATUM_H

#include "ir/graph/graph.h"

/* The four kinds from LITERAL to COMPUTED are "weak": they have no dtype of their own, and take
 * that of the tensor beside them. */
typedef enum og_datum_kind {
    OG_DATUM_ERROR, /* already reported; whatever is made from it is an error too, in silence */
    OG_DATUM_NONE,
    OG_DATUM_LITERAL,   /* scalar: bool, i64, f64, or u64 for what i64 cannot hold */
    OG_DATUM_SIZE,      /* size: never a constant */
    OG_DATUM_CONDITION, /* size: 0 or 1, never a constant */
    OG_DATUM_COMPUTED,  /* node: 0-D, made of sizes and literals, such as 1 / sqrt(N) */
    OG_DATUM_TENSOR,    /* node */
    OG_DATUM_STRING,    /* string */
    OG_DATUM_DTYPE,     /* dtype */
    OG_DATUM_LIST,      /* items, count */
    OG_DATUM_RANGE,     /* items: the start, end and step of `a:b:c`, each perhaps None */
    OG_DATUM_ELLIPSIS,
    OG_DATUM_PLACEMENT, /* placement */
    OG_DATUM_LAYOUT,    /* layout */
    OG_DATUM_FN,        /* fn: anything that can be called */
    OG_DATUM_UNSET,     /* string: why a name has no value after a loop or a branch; may be NULL */
} og_datum_kind;

typedef struct og_datum {
    og_datum_kind kind;
    int count;
    union {
        og_scalar scalar;
        const og_expr *size;
        og_node *node;
        const char *string;
        og_dtype dtype;
        const struct og_datum *items;
        const struct og_placement *placement;
        const struct og_layout *layout;
        struct og_definition *fn;
    };
    const char *parameter; /* what it was last passed as, for messages; may be NULL */
} og_datum;

#define OG_FAILED ((og_datum){.kind = OG_DATUM_ERROR})
#define OG_UNSET(reason) ((og_datum){.kind = OG_DATUM_UNSET, .string = (reason)})
#define OG_NONE ((og_datum){.kind = OG_DATUM_NONE})

og_datum og_literal_datum(og_scalar scalar);
og_datum og_bool_datum(bool value);
og_datum og_int_datum(int64_t value);
og_datum og_float_datum(double value);
og_datum og_string_datum(const char *string);
og_datum og_dtype_datum(og_dtype dtype);
/* These four give OG_FAILED for NULL. */
og_datum og_size_datum(const og_expr *size);
og_datum og_condition_datum(const og_expr *holds);
og_datum og_computed_datum(og_node *node);
og_datum og_tensor_datum(og_node *node);
/* Copies the items. OG_FAILED if any has failed. */
og_datum og_list_datum(og_arena *arena, const og_datum *items, int count);
og_datum og_ints_datum(og_arena *arena, const int64_t *items, int count);
og_datum og_shape_datum(og_arena *arena, og_shape shape);

/* An item of a list, which messages attribute to the list's parameter. */
og_datum og_item_of(og_datum list, int position);

static inline bool og_failed(og_datum value)
{
    return value.kind == OG_DATUM_ERROR;
}

static inline bool og_is_none(og_datum value)
{
    return value.kind == OG_DATUM_NONE;
}

static inline bool og_is_weak(og_datum value)
{
    return value.kind >= OG_DATUM_LITERAL && value.kind <= OG_DATUM_COMPUTED;
}

static inline bool og_is_numeric(og_datum value)
{
    return og_is_weak(value) || value.kind == OG_DATUM_TENSOR;
}

/* Of a numeric value: the dtype it is held in now, and the one it gets with no tensor beside it. */
og_dtype og_held_dtype(og_datum value);
og_dtype og_default_dtype(og_datum value);

/* Whether two values, neither a list, are sure to be the same. */
bool og_same_datum(og_datum a, og_datum b);

/* For messages: "the number 3", "a list of 2", "'x', which is f32[N, 4]". */
const char *og_describe_datum(og_arena *arena, og_datum value);

#endif
