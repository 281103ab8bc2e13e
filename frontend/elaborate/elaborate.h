/* Builds a graph by calling ops by name. The .og evaluator, the built-ins and the ONNX importer
 * all work through this.
 *
 * Every function here reports at `builder.span`, and fails in silence if given OG_FAILED. */
#ifndef OG_FRONTEND_ELABORATE_ELABORATE_H
#define OG_FRONTEND_ELABORATE_ELABORATE_H

#include "frontend/elaborate/datum.h"
#include "frontend/elaborate/request.h"
#include "ir/build/build.h"

typedef struct og_elaborator {
    og_builder builder; /* for primitives; its span is the user's call */
    og_frontend *frontend;
    og_arena *arena;
    og_diags *diags;
    og_exprs *exprs;
    uint32_t kept_streams;  /* up to the last that a const has taken, which outlives any trial */
    uint32_t streams;       /* how many unseeded random ops there have been */
    int depth;              /* of expressions and calls, together */
    int64_t steps;          /* expressions evaluated, which bounds inlining */
    bool exhausted;         /* a limit was passed, and nothing more is evaluated */
    bool shows_library;     /* errors point into the library's own files, as no user called it */
    struct og_frame *frame; /* the fn or graph being evaluated; NULL for an importer */
    const struct og_trip *trip; /* of the innermost loop that the user wrote */
    og_map constants;           /* the values of consts, by definition */
    og_map list_rooms;  /* by the address of their items, lists that can grow where they are */
    og_map derivatives; /* by node, an og_derivative */
} og_elaborator;

/* An unseeded random op draws other numbers in each trip. */
typedef struct og_trip {
    og_datum number;
    const struct og_trip *outer;
} og_trip;

/* Starts an empty graph, `builder.graph`, which the caller adds to the module if it wants to. */
og_elaborator *og_elaborator_new(og_frontend *frontend, const char *name, og_span span);

/* Reports an error and returns OG_FAILED. */
og_datum og_fail(og_elaborator *elaborator, const char *format, ...)
    __attribute__((format(printf, 2, 3)));
/* "'axis' of sum must be <wanted>, but is <value>". */
void og_report_mismatch(og_elaborator *elaborator, og_datum value, const char *wanted);
static inline bool og_mismatch(og_elaborator *elaborator, og_datum value, const char *wanted)
{
    og_report_mismatch(elaborator, value, wanted);
    return false;
}

/* Counts work against OG_MAX_STEPS. False, after one error, once any limit is passed. */
bool og_spend(og_elaborator *elaborator, int64_t steps);

/* Calls. A fn that returns several values gives a list. */

typedef struct og_argument {
    const char *keyword; /* NULL if positional */
    og_datum value;
} og_argument;

/* Any primitive, built-in or prelude fn, private ones too. Messages name `builder.callee` if that
 * is set, and else this op. */
og_datum og_call(og_elaborator *elaborator, const char *name, const og_argument *arguments,
                 int count);
og_datum og_call_positional(og_elaborator *elaborator, const char *name, const og_datum *values,
                            int count);
#define OG_CALL(elaborator, name, ...)                                    \
    og_call_positional(elaborator, name, (const og_datum[]){__VA_ARGS__}, \
                       (int)(sizeof((const og_datum[]){__VA_ARGS__}) / sizeof(og_datum)))
bool og_has_op(og_elaborator *elaborator, const char *name);
/* Whether that op has a parameter of this name. */
bool og_op_takes(og_elaborator *elaborator, const char *name, const char *parameter);

/* An elementwise primitive under the language's rules for literals. */
og_datum og_apply(og_elaborator *elaborator, og_op op, const og_datum *operands);
/* `x[indices...]`, where each index is an integer, a range, None, an ellipsis or a tensor. */
og_datum og_index(og_elaborator *elaborator, og_datum x, const og_datum *indices, int count);
/* x with that part replaced. */
og_datum og_replace_part(og_elaborator *elaborator, og_datum x, const og_datum *indices, int count,
                         og_datum value);

/* Conversions. Each gives NULL or false after reporting a value of the wrong kind. */

/* A tensor as it is; a weak value, or a list of numbers, in its default dtype. */
og_node *og_as_tensor(og_elaborator *elaborator, og_datum value);
/* A tensor as it is; a weak value as if it stood beside a tensor of `dtype`. */
og_node *og_as_tensor_beside(og_elaborator *elaborator, og_datum value, og_dtype dtype);
/* At least one operand of one op, each beside the first tensor among them. Returns `nodes`. */
og_node **og_as_tensors(og_elaborator *elaborator, const og_datum *values, int count,
                        og_node **nodes);
/* Any numeric value, converted as by `cast`. */
og_node *og_as_cast(og_elaborator *elaborator, og_datum value, og_dtype dtype);
/* A literal or nested lists of them, each as if beside a tensor of `dtype`. */
const og_tensor *og_as_elements(og_elaborator *elaborator, og_datum value, og_dtype dtype);
/* An integer that may be known only at run time: weak, or a 0-D tensor. */
const og_expr *og_as_size(og_elaborator *elaborator, og_datum value);
/* A bool likewise, as 0 or 1. */
const og_expr *og_as_condition(og_elaborator *elaborator, og_datum value);
/* A list of integers, or a 1-D tensor. Entries may be negative. */
bool og_as_sizes(og_elaborator *elaborator, og_datum value, og_shape *sizes);
/* The same, with a check that none is negative. */
bool og_as_shape(og_elaborator *elaborator, og_datum value, og_shape *shape);
/* These need the value at compile time. */
bool og_as_int(og_elaborator *elaborator, og_datum value, int64_t *result);
bool og_as_bool(og_elaborator *elaborator, og_datum value, bool *result);
bool og_as_axis(og_elaborator *elaborator, og_datum value, int rank, int *axis);
/* One axis or a list of distinct ones; None means all. */
bool og_as_axes(og_elaborator *elaborator, og_datum value, int rank, og_axis_set *axes);
bool og_as_given_dtype(og_elaborator *elaborator, og_datum value, og_dtype *dtype);
/* None leaves `*dtype` as it was. */
bool og_as_dtype(og_elaborator *elaborator, og_datum value, og_dtype *dtype);
const char *og_as_string(og_elaborator *elaborator, og_datum value);
/* One of `choices`, which ends with NULL: its position, or -1. */
int og_as_choice(og_elaborator *elaborator, og_datum value, const char *const *choices);

/* Settings and files. */

/* The setting for `name`, or NULL. Whoever acts on it sets `used`. */
og_setting *og_find_setting(og_frontend *frontend, const char *name);
/* A setting's value as an extent: false after an error. */
bool og_setting_size(og_frontend *frontend, og_setting *setting, int64_t *size);
/* A setting's value in `dtype`, of whatever shape it was given in: NULL after an error. */
const og_tensor *og_setting_tensor(og_frontend *frontend, og_setting *setting, og_dtype dtype);
void og_record_file(og_frontend *frontend, const char *path);

/* Built-ins: the ops that need more than the language can say. */

/* A table ends with a row of zeros. `run` gets one value for each parameter, none of them failed.
 * Names that start with `_` are hidden from users, as are the fns of prelude/onnx/. */
typedef struct og_builtin {
    const char *name;
    const char *parameters; /* as in a fn: "x, axis=None"; `*rest` collects a list */
    og_datum (*run)(og_elaborator *elaborator, const og_datum *arguments);
    const char *doc;
} og_builtin;

/* Supplied by frontend/onnx. */

/* Appends the model's graph to the module. */
bool og_import_onnx(og_frontend *frontend, const char *path);
/* Adds the model's nodes to the graph at hand. Its inputs go by position or by name. */
og_datum og_call_onnx(og_elaborator *elaborator, const char *path, const og_argument *arguments,
                      int count);
/* For `load("model.onnx", "name")`; NULL after an error at `span`. */
const og_tensor *og_onnx_initializer(og_frontend *frontend, og_span span, const char *path,
                                     const char *name);

#endif
