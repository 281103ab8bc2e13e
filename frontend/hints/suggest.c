#include "frontend/hints/suggest.h"

#include "frontend/hints/habits.h"
#include "ir/type/dtype.h"

#include <string.h>

enum { MAX_LENGTH = 40 };

/* What other libraries call things. Such a match beats any likeness of spelling. */
static const struct {
    const char *theirs, *ours;
} synonyms[] = {
    /* clang-format off */
    {"float16", "f16"}, {"half", "f16"}, {"fp16", "f16"}, {"bfloat16", "bf16"}, {"float32", "f32"},
    {"float", "f32"}, {"fp32", "f32"}, {"float64", "f64"}, {"double", "f64"}, {"fp64", "f64"},
    {"int8", "i8"}, {"int16", "i16"}, {"int32", "i32"}, {"int64", "i64"}, {"int", "i64"},
    {"long", "i64"}, {"uint8", "u8"}, {"uint16", "u16"}, {"uint32", "u32"}, {"uint64", "u64"},
    {"boolean", "bool"}, {"bool_", "bool"}, {"short", "i16"}, {"byte", "u8"}, {"single", "f32"},
    {"int8_t", "i8"}, {"int16_t", "i16"}, {"int32_t", "i32"}, {"int64_t", "i64"}, {"size_t", "i64"},
    {"uint8_t", "u8"}, {"uint16_t", "u16"}, {"uint32_t", "u32"}, {"uint64_t", "u64"},
    {"dim", "axis"}, {"dims", "axis"}, {"axes", "axis"}, {"axis", "axes"}, {"dims", "perm"},
    {"axes", "perm"}, {"keepdim", "keepdims"}, {"keep_dims", "keepdims"}, {"size", "shape"},
    {"newshape", "shape"}, {"input", "x"}, {"a", "x"}, {"stop", "end"}, {"end", "stop"},
    {"steps", "num"}, {"epsilon", "eps"}, {"gamma", "weight"}, {"beta", "bias"}, {"low", "min"},
    {"high", "max"}, {"a_min", "min"}, {"a_max", "max"}, {"loc", "mean"}, {"scale", "std"},
    {"correction", "ddof"}, {"negative_slope", "alpha"}, {"diagonal", "k"}, {"rate", "p"},
    {"constant_values", "value"}, {"num_classes", "depth"}, {"value", "fill_value"},
    {"pad_width", "widths"}, {"pad", "widths"}, {"index", "indices"}, {"lo", "min"}, {"hi", "max"},
    {"minval", "min"}, {"maxval", "max"}, {"key", "seed"}, {"generator", "seed"}, {"other", "y"},
    {"unbiased", "ddof"}, {"arrays", "tensors"}, {"dim0", "axis1"}, {"dim1", "axis2"},
    {"indices_or_sections", "sections"}, {"chunks", "sections"},
    {"replicate", "edge"}, {"circular", "wrap"},
    {"astype", "cast"}, {"to", "cast"}, {"view", "reshape"}, {"permute", "transpose"},
    {"cat", "concat"}, {"take", "gather"}, {"index_select", "gather"}, {"clamp", "clip"},
    {"dot", "matmul"}, {"mm", "matmul"}, {"bmm", "matmul"}, {"amax", "max"}, {"amin", "min"},
    {"array", "tensor"}, {"asarray", "tensor"}, {"expand", "broadcast_to"},
    {"ln", "log"}, {"fabs", "abs"}, {"absolute", "abs"}, {"select", "where"},
    {"arcsin", "asin"}, {"arccos", "acos"}, {"arctan", "atan"}, {"arctan2", "atan2"},
    {"arcsinh", "asinh"}, {"arccosh", "acosh"}, {"arctanh", "atanh"}, {"remainder", "mod"},
    {"chunk", "split"}, {"expit", "sigmoid"}, {"gammaln", "lgamma"}, {"ravel", "flatten"},
    {"log2f", "log2"}, {"log10f", "log10"}, {"exp2f", "exp2"}, {"psi", "digamma"}, {"ndtri", "probit"},
    {"clamp_min", "maximum"}, {"clamp_max", "minimum"}, {"fabsf", "abs"}, {"true_divide", "div"},
    {"eq", "equal"}, {"ne", "not_equal"}, {"lt", "less"}, {"le", "less_equal"}, {"gt", "greater"},
    {"ge", "greater_equal"}, {"identity", "eye"}, {"type", "cast"}, {"fix", "trunc"},
    {"topk", "top_k"}, {"logsigmoid", "log_sigmoid"}, {"conv1d", "conv"}, {"conv2d", "conv"},
    {"conv3d", "conv"}, {"max_pool2d", "max_pool"}, {"avg_pool2d", "avg_pool"},
    {"scaled_dot_product_attention", "attention"}, {"dynamic_update_slice", "update_slice"},
    {"random", "rand"}, {"average", "mean"}, {"assert", "require"}, {"length", "len"},
    {"M_PI", "pi"}, {"INFINITY", "inf"}, {"HUGE_VAL", "inf"}, {"NULL", "None"}, {"nil", "None"},
    {"newaxis", "None"}, {"null", "None"}, {"none", "None"}, {"Infinity", "inf"},
    /* clang-format on */
};

static char lower(char letter)
{
    return letter >= 'A' && letter <= 'Z' ? (char)(letter | 0x20) : letter;
}

static int least(int a, int b)
{
    return a < b ? a : b;
}

/* Insertions, deletions, changes and swaps of neighbours, ignoring case. */
static int edit_distance(const char *a, int a_length, const char *b, int b_length)
{
    int table[MAX_LENGTH + 1][MAX_LENGTH + 1];
    for (int i = 0; i <= a_length; i++) {
        for (int j = 0; j <= b_length; j++) {
            if (i == 0 || j == 0) {
                table[i][j] = i + j;
                continue;
            }
            int best = table[i - 1][j - 1] + (lower(a[i - 1]) != lower(b[j - 1]));
            best = least(best, least(table[i - 1][j], table[i][j - 1]) + 1);
            if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
                best = least(best, table[i - 2][j - 2] + 1);
            table[i][j] = best;
        }
    }
    return table[a_length][b_length];
}

static bool is_synonym(const char *theirs, const char *ours)
{
    for (int i = 0; i < OG_COUNT(synonyms); i++)
        if (strcmp(synonyms[i].theirs, theirs) == 0 && strcmp(synonyms[i].ours, ours) == 0)
            return true;
    return false;
}

void og_offer(og_suggestion *suggestion, const char *candidate)
{
    int length = (int)strnlen(suggestion->wrong, MAX_LENGTH + 1);
    int candidate_length = (int)strnlen(candidate, MAX_LENGTH + 1);
    if (length > MAX_LENGTH || candidate_length > MAX_LENGTH)
        return;
    int distance = is_synonym(suggestion->wrong, candidate)
                       ? -1
                       : edit_distance(suggestion->wrong, length, candidate, candidate_length);
    /* A name that means something else elsewhere is not a misspelling, however near it is. */
    bool is_near =
        distance <= 0 || (distance <= (length + 1) / 3 && !og_is_foreign_name(suggestion->wrong));
    if (is_near && (!suggestion->best || distance < suggestion->distance)) {
        suggestion->best = candidate;
        suggestion->distance = distance;
    }
}

void og_offer_dtypes(og_suggestion *suggestion)
{
    for (og_dtype dtype = 0; dtype < (og_dtype)OG_DTYPE_COUNT; dtype++)
        og_offer(suggestion, og_dtype_name(dtype));
}

bool og_is_sure(const og_suggestion *suggestion)
{
    return suggestion->best && suggestion->distance <= 0;
}

const char *og_did_you_mean(og_arena *arena, const og_suggestion *suggestion)
{
    return suggestion->best ? og_format(arena, "; did you mean '%s'?", suggestion->best) : "";
}
