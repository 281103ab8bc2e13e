/* The elements that will be shown are looked at twice: first to find one notation and one width
 * for them all, and then to print them. */
#include "driver/command/numpy_style.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { LINE_WIDTH = 75, MOST_SHOWN_WHOLE = 1000, EDGE_ITEMS = 3, PRECISION = 8, WORD_BYTES = 64 };

typedef struct layout {
    og_text *out;
    const og_tensor *tensor;
    bool summarised, scientific;
    double least, greatest; /* of the finite, nonzero magnitudes */
    int width;              /* of an element */
    int whole_digits, fraction_digits, exponent_digits;
} layout;

static int larger(int a, int b)
{
    return a > b ? a : b;
}

/* The fewest digits that tell `value` from its neighbours in `dtype`, as d.ddde+xx. */
static void shortest(char word[WORD_BYTES], double value, og_dtype dtype)
{
    for (int digits = 0; digits < 17; digits++) {
        snprintf(word, WORD_BYTES, "%.*e", digits, value);
        if (og_scalar_to_float(og_scalar_from_float(dtype, strtod(word, NULL))) == value)
            return;
    }
}

static int digits_after_point(const char *word)
{
    const char *point = strchr(word, '.');
    int count = point ? (int)strcspn(point + 1, "e") : 0;
    while (count > 0 && point[count] == '0')
        count--;
    return count;
}

static int exponent_of(const char *word)
{
    return (int)strtol(strchr(word, 'e') + 1, NULL, 10);
}

/* With no trailing zeros, and at most `limit` digits after the point. */
static void positional(char word[WORD_BYTES], double value, og_dtype dtype, int limit)
{
    shortest(word, value, dtype);
    int needed = larger(0, digits_after_point(word) - exponent_of(word));
    if (needed > limit)
        snprintf(word, WORD_BYTES, "%#.*f", limit, value);
    else
        snprintf(word, WORD_BYTES, "%#.*f", needed, strtod(word, NULL));
    strchr(word, '.')[1 + digits_after_point(word)] = '\0';
}

static const char *special_name(double value)
{
    return isnan(value) ? "nan" : value > 0 ? "inf" : "-inf";
}

/* From this magnitude on, the dtype has no digits left for a fraction. */
static double exponent_threshold(og_dtype dtype, double for_f64)
{
    return dtype == OG_F64 ? for_f64 : dtype == OG_F32 ? 1e6 : 1e3;
}

static void print_integer(char word[WORD_BYTES], og_scalar element)
{
    if (element.dtype == OG_BOOL)
        snprintf(word, WORD_BYTES, "%s", element.bits ? "True" : "False");
    else if (og_dtype_is(element.dtype, OG_SIGNED))
        snprintf(word, WORD_BYTES, "%" PRId64, og_scalar_to_int(element));
    else
        snprintf(word, WORD_BYTES, "%" PRIu64, element.bits);
}

static void print_lone_element(og_text *out, og_scalar element)
{
    char word[WORD_BYTES];
    double value = og_scalar_to_float(element), magnitude = fabs(value);
    if (!og_dtype_is(element.dtype, OG_FLOATING))
        print_integer(word, element);
    else if (!isfinite(value))
        snprintf(word, WORD_BYTES, "%s", special_name(value));
    else if (value != 0 &&
             (magnitude < 1e-4 || magnitude >= exponent_threshold(element.dtype, 1e16)))
        shortest(word, value, element.dtype);
    else
        positional(word, value, element.dtype, WORD_BYTES / 2);
    og_append(out, "%s%s", word, word[strlen(word) - 1] == '.' ? "0" : "");
}

/* The index that is shown after `index` along an axis. */
static int64_t next_shown(const layout *style, int axis, int64_t index)
{
    int64_t extent = style->tensor->shape[axis];
    bool skips = style->summarised && extent > 2 * EDGE_ITEMS && index == EDGE_ITEMS - 1;
    return skips ? extent - EDGE_ITEMS : index + 1;
}

static void visit_shown(layout *style, int axis, int64_t position,
                        void (*visit)(layout *, og_scalar))
{
    if (axis == style->tensor->rank) {
        visit(style, og_tensor_at(style->tensor, position));
        return;
    }
    int64_t extent = style->tensor->shape[axis];
    for (int64_t i = 0; i < extent; i = next_shown(style, axis, i))
        visit_shown(style, axis + 1, position * extent + i, visit);
}

static void measure_magnitude(layout *style, og_scalar element)
{
    double magnitude = fabs(og_scalar_to_float(element));
    if (isfinite(magnitude) && magnitude != 0) {
        style->least = fmin(style->least, magnitude);
        style->greatest = fmax(style->greatest, magnitude);
    }
}

static void measure_width(layout *style, og_scalar element)
{
    char word[WORD_BYTES];
    double value = og_scalar_to_float(element);
    if (!og_dtype_is(element.dtype, OG_FLOATING)) {
        print_integer(word, element);
        style->width = larger(style->width, (int)strlen(element.dtype == OG_BOOL ? "False" : word));
        return;
    }
    if (!isfinite(value)) {
        style->width = larger(style->width, (int)strlen(special_name(value)));
        return;
    }

    if (style->scientific) {
        shortest(word, value, element.dtype);
        if (digits_after_point(word) > PRECISION)
            snprintf(word, WORD_BYTES, "%.*e", PRECISION, value);
        style->exponent_digits = larger(style->exponent_digits, (int)strlen(strchr(word, 'e') + 2));
    } else {
        positional(word, value, element.dtype, PRECISION);
    }
    style->whole_digits = larger(style->whole_digits, (int)strcspn(word, ".e"));
    style->fraction_digits = larger(style->fraction_digits, digits_after_point(word));
    int exponent_width = style->scientific ? 2 + style->exponent_digits : 0;
    style->width =
        larger(style->width, style->whole_digits + 1 + style->fraction_digits + exponent_width);
}

static void print_element(layout *style, og_scalar element)
{
    char word[WORD_BYTES];
    double value = og_scalar_to_float(element);
    if (!og_dtype_is(element.dtype, OG_FLOATING)) {
        print_integer(word, element);
        og_append(style->out, "%*s", style->width, word);
    } else if (!isfinite(value)) {
        og_append(style->out, "%*s", style->width, special_name(value));
    } else if (style->scientific) {
        snprintf(word, WORD_BYTES, "%#.*e", style->fraction_digits, value);
        int exponent = exponent_of(word);
        *strchr(word, 'e') = '\0';
        og_append(style->out, "%*se%+0*d", style->width - 2 - style->exponent_digits, word,
                  style->exponent_digits + 1, exponent);
    } else {
        positional(word, value, element.dtype, PRECISION);
        int padding = style->fraction_digits - digits_after_point(word);
        og_append(style->out, "%*s%*s", style->width - padding, word, padding, "");
    }
}

/* Makes room in a row for an item `width` wide, on this line or the next. */
static void separate(layout *style, int *column, int width)
{
    int indent = style->tensor->rank;
    og_text *out = style->out;
    if (*column > indent && *column + 1 + width > LINE_WIDTH - indent) {
        while (out->chars[out->length - 1] == ' ')
            out->length--;
        og_append(out, "\n%*s", indent, "");
        *column = indent;
    } else if (*column > indent) {
        og_append(out, " ");
        ++*column;
    }
    *column += width;
}

static void print_block(layout *style, int axis, int64_t position)
{
    static const char blank_lines[OG_MAX_RANK + 1] = "\n\n\n\n\n\n\n\n\n\n\n\n\n\n\n\n";
    og_text *out = style->out;
    int64_t extent = style->tensor->shape[axis];
    int inner_axes = style->tensor->rank - 1 - axis, column = style->tensor->rank;

    og_append(out, "[");
    for (int64_t i = 0, last = -1; i < extent; last = i, i = next_shown(style, axis, i)) {
        if (inner_axes == 0) {
            if (i != last + 1) {
                separate(style, &column, 3);
                og_append(out, "...");
            }
            separate(style, &column, style->width);
            print_element(style, og_tensor_at(style->tensor, position * extent + i));
            continue;
        }
        if (i != last + 1)
            og_append(out, "%.*s%*s...", inner_axes, blank_lines, axis + 1, "");
        if (i > 0)
            og_append(out, "%.*s%*s", inner_axes, blank_lines, axis + 1, "");
        print_block(style, axis + 1, position * extent + i);
    }
    og_append(out, "]");
}

void og_print_like_numpy(og_text *out, const og_tensor *tensor)
{
    int64_t count = og_tensor_count(tensor);
    if (count == 0) {
        og_append(out, "[]");
        return;
    }
    if (tensor->rank == 0) {
        print_lone_element(out, og_tensor_at(tensor, 0));
        return;
    }

    layout style = {
        .out = out, .tensor = tensor, .summarised = count > MOST_SHOWN_WHOLE, .least = INFINITY};
    visit_shown(&style, 0, 0, measure_magnitude);
    /* NumPy compares in the array's own dtype. */
    og_dtype dtype = og_dtype_is(tensor->dtype, OG_FLOATING) ? tensor->dtype : OG_F64;
    double small = og_scalar_to_float(og_scalar_from_float(dtype, 1e-4));
    double spread = og_scalar_to_float(og_scalar_from_float(dtype, style.greatest / style.least));
    style.scientific =
        style.greatest >= exponent_threshold(dtype, 1e8) || style.least < small || spread > 1e3;
    visit_shown(&style, 0, 0, measure_width);
    print_block(&style, 0, 0);
}
