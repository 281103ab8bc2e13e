/* The primitives. Every other op is written in the language, in frontend/prelude. */
#ifndef OG_IR_GRAPH_OPS_H
#define OG_IR_GRAPH_OPS_H

#include "ir/type/dtype.h"

typedef enum og_op_class {
    OG_SOURCE,     /* has no operands */
    OG_ARITHMETIC, /* elementwise, and known to the evaluator and to every back end */
    OG_PREDICATE,  /* the same, with a bool result */
    OG_MATH,       /* elementwise, and written from arithmetic in frontend/math */
    OG_VIEW,       /* index arithmetic on one operand */
    OG_MOVEMENT,   /* each element comes from one of the operands */
    OG_REDUCTION,  /* each element depends on many */
    OG_COMPOSITE,  /* stays whole until `lower` writes it in the other ops */
    OG_EXCHANGE,   /* between ranks */
    OG_CONTROL,    /* runs a loop or a branch, or gives one of its results */
} og_op_class;

/* X(id, spelling, operand count or -1, class, accepted kinds, doc) */
/* clang-format off */
#define OG_OPS(X) \
    X(INPUT,       "input",         0, OG_SOURCE,     OG_ANY,      "A parameter of the graph.") \
    X(FILL,        "constant",      0, OG_SOURCE,     OG_ANY,      "One value everywhere, never stored.") \
    X(DATA,        "tensor",        0, OG_SOURCE,     OG_ANY,      "Elements known at compile time.") \
    X(SIZE,        "size",          0, OG_SOURCE,     OG_SIGNED,   "A size expression as a 0-D i64.") \
    X(IOTA,        "iota",          0, OG_SOURCE,     OG_SIGNED,   "0, 1, 2, ... as a 1-D i64.") \
    X(TRIP,        "trip",          0, OG_SOURCE,     OG_SIGNED,   "How many trips a loop has made, as a 0-D i64.") \
    X(CARRIED,     "carried",       0, OG_SOURCE,     OG_ANY,      "What a loop's last trip left to this one.") \
    X(CAST,        "cast",          1, OG_ARITHMETIC, OG_ANY,      "Converts. Floats truncate and saturate into integers, and NaN gives 0.") \
    X(BITCAST,     "bitcast",       1, OG_ARITHMETIC, OG_NUMBER,   "The same bits as another dtype of that width.") \
    X(NEGATIVE,    "negative",      1, OG_ARITHMETIC, OG_NUMBER,   "-x.") \
    X(ABS,         "abs",           1, OG_ARITHMETIC, OG_NUMBER,   "The magnitude.") \
    X(SQRT,        "sqrt",          1, OG_ARITHMETIC, OG_FLOATING, "The square root, correctly rounded.") \
    X(FLOOR,       "floor",         1, OG_ARITHMETIC, OG_FLOATING, "Rounds down.") \
    X(CEIL,        "ceil",          1, OG_ARITHMETIC, OG_FLOATING, "Rounds up.") \
    X(TRUNC,       "trunc",         1, OG_ARITHMETIC, OG_FLOATING, "Rounds toward zero.") \
    X(RINT,        "rint",          1, OG_ARITHMETIC, OG_FLOATING, "Rounds to the nearest integer, halves to even.") \
    X(NOT,         "bitwise_not",   1, OG_ARITHMETIC, OG_BITS,     "~x.") \
    X(ADD,         "add",           2, OG_ARITHMETIC, OG_NUMBER,   "x + y. Integers wrap.") \
    X(SUB,         "sub",           2, OG_ARITHMETIC, OG_NUMBER,   "x - y. Integers wrap.") \
    X(MUL,         "mul",           2, OG_ARITHMETIC, OG_NUMBER,   "x * y. Integers wrap.") \
    X(MUL_HIGH,    "mul_high",      2, OG_ARITHMETIC, OG_UNSIGNED, "The upper half of the full product.") \
    X(DIV,         "div",           2, OG_ARITHMETIC, OG_FLOATING, "x / y.") \
    X(FLOOR_DIV,   "floor_divide",  2, OG_ARITHMETIC, OG_INTEGER,  "x // y, rounded down; 0 if y is 0.") \
    X(MOD,         "mod",           2, OG_ARITHMETIC, OG_INTEGER,  "x % y, with the sign of y; 0 if y is 0.") \
    X(MINIMUM,     "minimum",       2, OG_ARITHMETIC, OG_ANY,      "The lesser. NaN propagates, and of two equals x is taken.") \
    X(MAXIMUM,     "maximum",       2, OG_ARITHMETIC, OG_ANY,      "The greater. NaN propagates, and of two equals x is taken.") \
    X(COPYSIGN,    "copysign",      2, OG_ARITHMETIC, OG_FLOATING, "The magnitude of x with the sign of y.") \
    X(AND,         "bitwise_and",   2, OG_ARITHMETIC, OG_BITS,     "x & y.") \
    X(OR,          "bitwise_or",    2, OG_ARITHMETIC, OG_BITS,     "x | y.") \
    X(XOR,         "bitwise_xor",   2, OG_ARITHMETIC, OG_BITS,     "x ^ y.") \
    X(SHIFT_LEFT,  "left_shift",    2, OG_ARITHMETIC, OG_INTEGER,  "x << y; 0 if y is negative or too large.") \
    X(SHIFT_RIGHT, "right_shift",   2, OG_ARITHMETIC, OG_INTEGER,  "x >> y; 0 or the sign if y is negative or too large.") \
    X(FMA,         "fma",           3, OG_ARITHMETIC, OG_FLOATING, "x * y + z, rounded once.") \
    X(WHERE,       "where",         3, OG_ARITHMETIC, OG_ANY,      "x where the condition holds, else y.") \
    X(RARELY,      "rarely",        3, OG_ARITHMETIC, OG_ANY,      "As where, but x is computed only when an element needs it.") \
    X(RANDOM,      "random_bits",   1, OG_ARITHMETIC, OG_SIGNED,   "The u32 at each i64 position of a Philox 4x32-10 stream.") \
    X(EQUAL,       "equal",         2, OG_PREDICATE,  OG_ANY,      "x == y; false with a NaN.") \
    X(NOT_EQUAL,   "not_equal",     2, OG_PREDICATE,  OG_ANY,      "x != y; true with a NaN.") \
    X(LESS,        "less",          2, OG_PREDICATE,  OG_ANY,      "x < y; false with a NaN.") \
    X(LESS_EQUAL,  "less_equal",    2, OG_PREDICATE,  OG_ANY,      "x <= y; false with a NaN.") \
    X(EXP,         "exp",           1, OG_MATH,       OG_FLOATING, "e to the power x.") \
    X(EXP_NONPOSITIVE, "exp_nonpositive", 1, OG_MATH, OG_FLOATING, "A faster exp(x), within 8 ULP, for x <= 0. Unspecified for greater x.") \
    X(EXPM1,       "expm1",         1, OG_MATH,       OG_FLOATING, "exp(x) - 1, accurate near 0.") \
    X(LOG,         "log",           1, OG_MATH,       OG_FLOATING, "The natural logarithm.") \
    X(EXP2,        "exp2",          1, OG_MATH,       OG_FLOATING, "2 to the power x.") \
    X(LOG2,        "log2",          1, OG_MATH,       OG_FLOATING, "The logarithm to base 2.") \
    X(LOG10,       "log10",         1, OG_MATH,       OG_FLOATING, "The logarithm to base 10.") \
    X(LOG1P,       "log1p",         1, OG_MATH,       OG_FLOATING, "log(1 + x), accurate near 0.") \
    X(SIN,         "sin",           1, OG_MATH,       OG_FLOATING, "The sine.") \
    X(COS,         "cos",           1, OG_MATH,       OG_FLOATING, "The cosine.") \
    X(TAN,         "tan",           1, OG_MATH,       OG_FLOATING, "The tangent.") \
    X(ASIN,        "asin",          1, OG_MATH,       OG_FLOATING, "The inverse sine.") \
    X(ACOS,        "acos",          1, OG_MATH,       OG_FLOATING, "The inverse cosine.") \
    X(ATAN,        "atan",          1, OG_MATH,       OG_FLOATING, "The inverse tangent.") \
    X(SINH,        "sinh",          1, OG_MATH,       OG_FLOATING, "The hyperbolic sine.") \
    X(COSH,        "cosh",          1, OG_MATH,       OG_FLOATING, "The hyperbolic cosine.") \
    X(TANH,        "tanh",          1, OG_MATH,       OG_FLOATING, "The hyperbolic tangent.") \
    X(ASINH,       "asinh",         1, OG_MATH,       OG_FLOATING, "The inverse hyperbolic sine.") \
    X(ACOSH,       "acosh",         1, OG_MATH,       OG_FLOATING, "The inverse hyperbolic cosine.") \
    X(ATANH,       "atanh",         1, OG_MATH,       OG_FLOATING, "The inverse hyperbolic tangent.") \
    X(ERF,         "erf",           1, OG_MATH,       OG_FLOATING, "The error function.") \
    X(ERFC,        "erfc",          1, OG_MATH,       OG_FLOATING, "1 - erf(x), accurate in the tail.") \
    X(LGAMMA,      "lgamma",        1, OG_MATH,       OG_FLOATING, "The logarithm of the gamma function's magnitude.") \
    X(DIGAMMA,     "digamma",       1, OG_MATH,       OG_FLOATING, "The derivative of lgamma.") \
    X(ERFINV,      "erfinv",        1, OG_MATH,       OG_FLOATING, "The inverse of erf.") \
    X(PROBIT,      "probit",        1, OG_MATH,       OG_FLOATING, "The quantile of the standard normal distribution.") \
    X(SIGMOID,     "sigmoid",       1, OG_MATH,       OG_FLOATING, "1 / (1 + exp(-x)).") \
    X(SOFTPLUS,    "softplus",      1, OG_MATH,       OG_FLOATING, "log(1 + exp(x)), without overflow.") \
    X(SILU,        "silu",          1, OG_MATH,       OG_FLOATING, "x * sigmoid(x).") \
    X(MISH,        "mish",          1, OG_MATH,       OG_FLOATING, "x * tanh(softplus(x)).") \
    X(GELU,        "gelu",          1, OG_MATH,       OG_FLOATING, "0.5 * x * (1 + erf(x / sqrt(2))).") \
    X(GELU_TANH,   "gelu_tanh",     1, OG_MATH,       OG_FLOATING, "GELU's tanh form.") \
    X(POW,         "pow",           2, OG_MATH,       OG_FLOATING, "x to the power y, as in C.") \
    X(ATAN2,       "atan2",         2, OG_MATH,       OG_FLOATING, "The angle of the point whose ordinate comes first, as in C.") \
    X(FMOD,        "fmod",          2, OG_MATH,       OG_FLOATING, "The exact remainder, with the sign of x.") \
    X(RESHAPE,     "reshape",       1, OG_VIEW,       OG_ANY,      "The same elements in another shape.") \
    X(TRANSPOSE,   "transpose",     1, OG_VIEW,       OG_ANY,      "Reorders the axes.") \
    X(BROADCAST,   "broadcast_to",  1, OG_VIEW,       OG_ANY,      "Adds leading axes and stretches those of extent 1.") \
    X(SLICE,       "slice_view",    1, OG_VIEW,       OG_ANY,      "On each axis, element i is the operand's start + i * step.") \
    X(WINDOW,      "window",        1, OG_VIEW,       OG_ANY,      "Sliding windows along an axis, each laid along a new last axis.") \
    X(PAD,         "pad",           2, OG_MOVEMENT,   OG_ANY,      "Surrounds a tensor with a 0-D value.") \
    X(CONCAT,      "concat",       -1, OG_MOVEMENT,   OG_ANY,      "Joins tensors along an axis.") \
    X(UPDATE,      "update_slice",  2, OG_MOVEMENT,   OG_ANY,      "x with one region replaced.") \
    X(GATHER,      "gather",        2, OG_MOVEMENT,   OG_ANY,      "Picks along an axis. Negative indices count from the end.") \
    X(REDUCE,      "reduce",        1, OG_REDUCTION,  OG_ANY,      "Combines along some axes, which are dropped.") \
    X(CUMSUM,      "cumsum",        1, OG_REDUCTION,  OG_NUMBER,   "Running sums along an axis.") \
    X(MATMUL,      "matmul",        2, OG_REDUCTION,  OG_NUMBER,   "The matrix product of the last two axes.") \
    X(CONTRACT,    "contract",      2, OG_REDUCTION,  OG_NUMBER,   "sum(x * y) along some axes, scheduled as a matrix product.") \
    X(SCATTER,     "scatter",       3, OG_REDUCTION,  OG_ANY,      "Combines updates[i] into x[indices[i]], for each i in order.") \
    X(COMPRESS,    "compress_rows", 3, OG_REDUCTION,  OG_ANY,      "A vector that has, from starts[i] on, the elements of row i of x where mask is true. They must fill it once.") \
    X(SORT,        "sort_keys",     1, OG_REDUCTION,  OG_UNSIGNED, "Each row of u32 or u64 keys in ascending order.") \
    X(TOP_INDICES, "top_indices",   1, OG_REDUCTION,  OG_UNSIGNED, "The positions of the k greatest u64 keys of each row, greatest first, ties in order.") \
    X(CONV,        "conv",         -1, OG_COMPOSITE,  OG_NUMBER,   "Cross-correlates x with a weight, and may add a bias.") \
    X(BATCH_NORM,  "batch_norm",    6, OG_COMPOSITE,  OG_FLOATING, "Normalises each channel by given statistics.") \
    X(ATTENTION,   "attention",    -1, OG_COMPOSITE,  OG_FLOATING, "softmax(q @ k.T * scale) @ v, which may be masked.") \
    X(RUN,         "run",           0, OG_CONTROL,    OG_ANY,      "Runs a loop, or the arm of a branch that is due.") \
    X(ARM_RESULT,  "arm_result",    3, OG_CONTROL,    OG_ANY,      "The value of the arm that ran.") \
    X(LOOP_RESULT, "loop_result",   4, OG_CONTROL,    OG_ANY,      "A carried value after the last trip.") \
    X(TO_GLOBAL,   "to_global",     1, OG_EXCHANGE,   OG_ANY,      "The same tensor in another layout.") \
    X(COLLECTIVE,  "collective",    1, OG_EXCHANGE,   OG_ANY,      "This rank's part in one exchange of pieces.")
/* clang-format on */

typedef enum og_op {
#define X(id, spelling, operands, class, kinds, doc) OG_##id,
    OG_OPS(X)
#undef X
} og_op;

enum {
#define X(id, ...) OG_POSITION_OF_##id,
    OG_OPS(X)
#undef X
        OG_OP_COUNT
};

typedef struct og_op_info {
    const char *name;
    int operand_count;
    og_op_class op_class;
    og_kind kinds;
    const char *doc;
} og_op_info;

extern const og_op_info og_ops[OG_OP_COUNT];

static inline bool og_is_elementwise(og_op op)
{
    og_op_class op_class = og_ops[op].op_class;
    return op_class == OG_ARITHMETIC || op_class == OG_PREDICATE || op_class == OG_MATH;
}

static inline bool og_orders_rows(og_op op)
{
    return op == OG_SORT || op == OG_TOP_INDICES;
}

/* Whether it belongs to the workings of a loop or a branch. */
static inline bool og_is_control(og_op op)
{
    return og_ops[op].op_class == OG_CONTROL || op == OG_TRIP || op == OG_CARRIED;
}

/* The operands of OG_ARM_RESULT, and those of OG_LOOP_RESULT. */
enum { OG_ITS_RUN, OG_ITS_THEN, OG_ITS_ELSE };
enum { OG_ITS_FIRST = 1, OG_ITS_NEXT, OG_ITS_CARRIED };

/* Whether its first operand is a condition, which chooses between the other two. */
static inline bool og_selects(og_op op)
{
    return op == OG_WHERE || op == OG_RARELY;
}

/* The value that reducing with OG_ADD, OG_MUL, OG_MINIMUM or OG_MAXIMUM starts from. */
og_scalar og_identity(og_op combine, og_dtype dtype);

#endif
