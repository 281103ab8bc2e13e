#include "tensorio/convert.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

static const char *kind_name(og_dtype dtype)
{
    return dtype == OG_BOOL ? "bool" : og_dtype_is(dtype, OG_INTEGER) ? "integer" : "float";
}

static bool is_negative(og_scalar value)
{
    return og_dtype_is(value.dtype, OG_SIGNED) && og_scalar_to_int(value) < 0;
}

static bool is_same_integer(og_scalar a, og_scalar b)
{
    return og_scalar_to_int(a) == og_scalar_to_int(b) && is_negative(a) == is_negative(b);
}

static const char *integer_text(og_arena *arena, og_scalar value)
{
    return is_negative(value) ? og_format(arena, "%" PRId64, og_scalar_to_int(value))
                              : og_format(arena, "%" PRIu64, value.bits);
}

const og_tensor *og_convert_tensor(const og_tensor *given, og_dtype dtype, const char *name,
                                   og_diags *diags, og_span span)
{
    if (given->dtype == dtype)
        return given;
    og_arena *arena = diags->arena;
    const char *from = og_dtype_name(given->dtype), *to = og_dtype_name(dtype);
    if (strcmp(kind_name(given->dtype), kind_name(dtype)) != 0) {
        og_error(diags, span, "'%s' is %s, but is given %s, and %s data is not converted to %s",
                 name, to, from, kind_name(given->dtype), kind_name(dtype));
        return NULL;
    }

    int64_t count = og_tensor_count(given), overflows = 0;
    size_t width = (size_t)og_dtype_bytes(dtype);
    char *data = og_alloc(arena, (size_t)count, width);
    for (int64_t i = 0; i < count; i++) {
        og_scalar before = og_tensor_at(given, i), after = og_scalar_cast(before, dtype);
        memcpy(data + (size_t)i * width, &after.bits, width);
        if (og_dtype_is(dtype, OG_FLOATING)) {
            overflows += isinf(og_scalar_to_float(after)) && !isinf(og_scalar_to_float(before));
        } else if (!is_same_integer(before, after)) {
            og_error(diags, span, "'%s' is %s, but is given %s data in which %s does not fit", name,
                     to, from, integer_text(arena, before));
            return NULL;
        }
    }
    og_note(diags, OG_NOWHERE, "'%s' was converted from %s to %s%s", name, from, to,
            overflows
                ? og_format(arena, ", and %" PRId64 " of its values became infinite", overflows)
                : "");

    og_tensor *converted = og_copy(arena, given, 1, sizeof *given);
    converted->dtype = dtype;
    converted->data = data;
    converted->path = converted->key = NULL; /* no `load` gives these values */
    return converted;
}
