/* Constants and weights. The other creation ops are in prelude/creation.og. */
#include "frontend/builtins/builtins.h"
#include "frontend/elaborate/interpret.h"
#include "tensorio/tensorio.h"

#include <math.h>
#include <string.h>

static bool literal_fits(og_scalar value, og_dtype dtype)
{
    double exact = og_scalar_to_float(og_scalar_cast(value, OG_F64));
    double held = og_scalar_to_float(og_scalar_cast(og_scalar_cast(value, dtype), OG_F64));
    if (og_dtype_is(dtype, OG_FLOATING))
        return isfinite(held) || !isfinite(exact);
    /* 2^63 and 2^64 saturate to integers that round back to them. */
    return held == trunc(exact) &&
           (og_dtype_is(value.dtype, OG_INTEGER) || exact < (dtype == OG_U64 ? 0x1p64 : 0x1p63));
}

static bool always_fits(og_dtype from, og_dtype to)
{
    if (from == to || from == OG_BOOL || to == OG_BOOL || to == OG_F64)
        return true;
    return og_dtype_is(to, OG_FLOATING) && to != OG_F16 &&
           og_dtype_bytes(from) <= (og_dtype_is(from, OG_FLOATING) ? 2 : 8);
}

/* A value may be rounded to a dtype, but not wrapped, clamped or made infinite. */
static bool require_fit(og_elaborator *elaborator, og_datum value, og_dtype dtype)
{
    if (value.kind == OG_DATUM_LIST) {
        bool ok = true;
        for (int i = 0; ok && i < value.count; i++)
            ok = require_fit(elaborator, og_item_of(value, i), dtype);
        return ok;
    }
    if (!og_is_numeric(value) || always_fits(og_held_dtype(value), dtype))
        return true;
    if (value.kind != OG_DATUM_LITERAL)
        return !og_failed(
            OG_CALL(elaborator, "_require_fit_at_call", value, og_dtype_datum(dtype)));
    if (!literal_fits(value.scalar, dtype))
        og_fail(elaborator, "%s does not fit in %s; cast converts it anyway",
                og_describe_datum(elaborator->arena, value), og_dtype_name(dtype));
    return literal_fits(value.scalar, dtype);
}

static og_datum fitting(og_elaborator *elaborator, const og_datum *arguments)
{
    og_dtype dtype;
    return og_as_given_dtype(elaborator, arguments[1], &dtype) &&
                   require_fit(elaborator, arguments[0], dtype)
               ? OG_NONE
               : OG_FAILED;
}

static og_datum fill(og_elaborator *elaborator, const og_datum *arguments)
{
    og_datum value = arguments[0];
    og_dtype dtype;
    og_shape shape;
    if (!og_as_given_dtype(elaborator, arguments[1], &dtype) ||
        !og_as_shape(elaborator, arguments[2], &shape) || !require_fit(elaborator, value, dtype))
        return OG_FAILED;
    og_builder *builder = &elaborator->builder;
    if (value.kind == OG_DATUM_LITERAL)
        return og_tensor_datum(og_build_fill(builder, og_scalar_cast(value.scalar, dtype), shape));
    return og_tensor_datum(
        og_build_broadcast(builder, og_as_cast(elaborator, value, dtype), shape));
}

static og_datum tensor(og_elaborator *elaborator, const og_datum *arguments)
{
    og_dtype dtype = OG_F32;
    if (og_is_none(arguments[1]))
        return og_tensor_datum(og_as_tensor(elaborator, arguments[0]));
    if (!og_as_dtype(elaborator, arguments[1], &dtype))
        return OG_FAILED;
    og_datum result = og_tensor_datum(og_as_tensor_beside(elaborator, arguments[0], dtype));
    if (og_failed(result) || !require_fit(elaborator, arguments[0], dtype))
        return OG_FAILED;
    return og_tensor_datum(og_as_cast(elaborator, result, dtype));
}

static const og_tensor *read_initializer(og_elaborator *elaborator, const char *path,
                                         const char *name)
{
    if (name)
        return og_onnx_initializer(elaborator->frontend, elaborator->builder.span, path, name);
    og_fail(elaborator, "loading from a model needs the name of an initializer");
    return NULL;
}

static bool read_weight(og_elaborator *elaborator, const char *path, const char *name,
                        og_tensor *weight)
{
    if (og_is_onnx_path(path)) {
        const og_tensor *initializer = read_initializer(elaborator, path, name);
        if (initializer)
            *weight = *initializer;
        return initializer != NULL;
    }
    og_span span = elaborator->builder.span;
    void **file = og_map_slot(&elaborator->frontend->library->tensor_files, path, strlen(path));
    if (!*file)
        *file = og_open_tensors(path, elaborator->diags, span);
    return *file && og_read_tensor(*file, name, weight, elaborator->diags, span);
}

static og_datum load(og_elaborator *elaborator, const og_datum *arguments)
{
    og_arena *arena = elaborator->arena;
    const char *path = og_as_string(elaborator, arguments[0]), *name = NULL;
    if (!path || (!og_is_none(arguments[1]) && !(name = og_as_string(elaborator, arguments[1]))))
        return OG_FAILED;
    path = og_path_beside(arena, elaborator->builder.span.source, path);

    /* A weight that is loaded twice is one tensor, and so is stored once. */
    const char *identity = og_format(arena, "%zu %s%s", strlen(path), path, name ? name : "");
    void **weight =
        og_map_slot(&elaborator->frontend->library->weights, identity, strlen(identity));
    if (!*weight) {
        og_tensor read;
        if (!read_weight(elaborator, path, name, &read))
            return OG_FAILED;
        og_record_file(elaborator->frontend, path);
        read.path = og_absolute_path(arena, path);
        read.key = name;
        *weight = og_copy(arena, &read, 1, sizeof read);
    }
    return og_tensor_datum(og_build_data(&elaborator->builder, *weight));
}

const og_builtin og_creation_builtins[] = {
    {"load", "path, name=None", load,
     "A weight from a .npy file, or by `name` from a .npz, .safetensors or .onnx file. The path is "
     "relative to the source file."},
    {"tensor", "data, dtype=None", tensor,
     "A number, or nested lists of numbers. The dtype defaults to bool, i64 or f32."},
    {"_require_fit", "values, dtype", fitting, NULL},
    {"_fill", "value, dtype, shape", fill, NULL},
    {0},
};
