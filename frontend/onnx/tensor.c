/* Turns ONNX's several encodings of a tensor into one, copying only where the bytes differ. */
#include "frontend/onnx/file.h"
#include "tensorio/tensorio.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum { EXTERNAL = 1, NONE = -1 };

/* By ONNX's number. */
static const struct {
    const char *name;
    int dtype;
} element_types[] = {
    {"undefined", NONE},      {"float", OG_F32},     {"uint8", OG_U8},
    {"int8", OG_I8},          {"uint16", OG_U16},    {"int16", OG_I16},
    {"int32", OG_I32},        {"int64", OG_I64},     {"string", NONE},
    {"bool", OG_BOOL},        {"float16", OG_F16},   {"double", OG_F64},
    {"uint32", OG_U32},       {"uint64", OG_U64},    {"complex64", NONE},
    {"complex128", NONE},     {"bfloat16", OG_BF16}, {"float8e4m3fn", NONE},
    {"float8e4m3fnuz", NONE}, {"float8e5m2", NONE},  {"float8e5m2fnuz", NONE},
    {"uint4", NONE},          {"int4", NONE},        {"float4e2m1", NONE},
    {"float8e8m0", NONE},     {"uint2", NONE},       {"int2", NONE},
};

int og_onnx_packed_bits(int64_t element_type, og_dtype *widened)
{
    enum { UINT4 = 21, INT4, UINT2 = 25, INT2 };
    *widened = element_type == INT4 || element_type == INT2 ? OG_I8 : OG_U8;
    return element_type == UINT4 || element_type == INT4   ? 4
           : element_type == UINT2 || element_type == INT2 ? 2
                                                           : 0;
}

bool og_onnx_dtype(og_onnx_file *file, int64_t element_type, og_dtype *dtype)
{
    if (element_type < 0 || element_type >= OG_COUNT(element_types))
        return og_onnx_problem(file, "element type %" PRId64 " is not supported", element_type);
    if (element_types[element_type].dtype == NONE)
        return og_onnx_problem(file, "element type %s is not supported",
                               element_types[element_type].name);
    *dtype = (og_dtype)element_types[element_type].dtype;
    return true;
}

static bool read_shape(og_onnx_file *file, const int64_t *dims, size_t rank, og_tensor *tensor)
{
    if (rank > OG_MAX_RANK)
        return og_onnx_problem(file, "its rank is %zu, and the limit is %d", rank, OG_MAX_RANK);
    for (size_t axis = 0; axis < rank; axis++) {
        if (dims[axis] < 0)
            return og_onnx_problem(file, "it has a negative extent");
        tensor->shape[axis] = dims[axis];
    }
    tensor->rank = (int)rank;
    uint64_t bytes;
    return og_checked_tensor_bytes(tensor, &bytes) || og_onnx_problem(file, "its size overflows");
}

static bool read_count(og_onnx_file *file, const char *key, const char *text, uint64_t *count)
{
    char *end = NULL;
    errno = 0;
    *count = strtoull(text, &end, 10);
    if (text[0] < '0' || text[0] > '9' || *end || errno)
        return og_onnx_problem(file, "the %s of its external data is not a count", key);
    return true;
}

static bool read_external(og_onnx_file *file, const onnx_tensor *proto, uint64_t bytes,
                          og_tensor *tensor)
{
    const char *location = "";
    uint64_t offset = 0, length = bytes;
    for (size_t i = 0; i < proto->n_external_data; i++) {
        const char *key = proto->external_data[i]->key, *value = proto->external_data[i]->value;
        if (strcmp(key, "location") == 0)
            location = value;
        if (strcmp(key, "offset") == 0 && !read_count(file, key, value, &offset))
            return false;
        if (strcmp(key, "length") == 0 && !read_count(file, key, value, &length))
            return false;
    }
    if (!*location)
        return og_onnx_problem(file, "its external data has no location");
    if (length != bytes)
        return og_onnx_problem(file, "its shape needs %" PRIu64 " bytes, but it has %" PRIu64,
                               bytes, length);
    size_t size = 0;
    const char *start = og_onnx_external_bytes(file, location, &size);
    if (!start)
        return false;
    if (offset > size || bytes > size - offset)
        return og_onnx_problem(file, "external data '%s' is cut short: it has only %zu bytes",
                               og_onnx_printable(file->arena, location), size);
    tensor->data = start + offset;
    return true;
}

/* A list of typed values, each at least as wide as the dtype. */
static bool read_listed(og_onnx_file *file, const void *values, size_t count, size_t width,
                        og_tensor *tensor)
{
    size_t bytes = (size_t)og_dtype_bytes(tensor->dtype);
    if (count != (uint64_t)og_tensor_count(tensor))
        return og_onnx_problem(file, "its shape needs %" PRId64 " elements, but it has %zu",
                               og_tensor_count(tensor), count);
    tensor->data = count ? values : "";
    if (width == bytes || count == 0)
        return true;
    char *narrow = og_alloc(file->arena, count, bytes);
    for (size_t i = 0; i < count; i++)
        memcpy(narrow + i * bytes, (const char *)values + i * width, bytes);
    tensor->data = narrow;
    return true;
}

static bool read_elements(og_onnx_file *file, const onnx_tensor *proto, og_tensor *tensor)
{
    uint64_t bytes = og_tensor_bytes(tensor);
    if (proto->data_location == EXTERNAL)
        return read_external(file, proto, bytes, tensor);
    if (proto->raw_data.len > 0) {
        tensor->data = proto->raw_data.data;
        return proto->raw_data.len == bytes ||
               og_onnx_problem(file, "its shape needs %" PRIu64 " bytes, but it has %zu", bytes,
                               proto->raw_data.len);
    }
    switch (tensor->dtype) {
    case OG_F32: return read_listed(file, proto->float_data, proto->n_float_data, 4, tensor);
    case OG_F64: return read_listed(file, proto->double_data, proto->n_double_data, 8, tensor);
    case OG_I64: return read_listed(file, proto->int64_data, proto->n_int64_data, 8, tensor);
    case OG_U32:
    case OG_U64: return read_listed(file, proto->uint64_data, proto->n_uint64_data, 8, tensor);
    default: return read_listed(file, proto->int32_data, proto->n_int32_data, 4, tensor);
    }
}

/* Elements that share bytes, the first in the low bits, get one each. */
static bool read_packed(og_onnx_file *file, const onnx_tensor *proto, int bits, og_tensor *tensor)
{
    if (!read_shape(file, proto->dims, proto->n_dims, tensor))
        return false;
    int64_t count = og_tensor_count(tensor), per_byte = 8 / bits;
    og_tensor packed = {OG_U8, 1, .shape = {count / per_byte + (count % per_byte != 0)},
                        .data = ""};
    if (!read_elements(file, proto, &packed))
        return false;
    const uint8_t *from = packed.data;
    uint8_t *to = og_alloc(file->arena, packed.shape[0] + 1, per_byte);
    tensor->data = to;
    int mask = (1 << bits) - 1, sign = tensor->dtype == OG_I8 ? 1 << (bits - 1) : 0;
    for (int64_t i = 0; i < packed.shape[0]; i++)
        for (int shift = 0; shift < 8; shift += bits)
            *to++ = (uint8_t)(((from[i] >> shift & mask) ^ sign) - sign);
    return true;
}

og_tensor *og_onnx_tensor(og_onnx_file *file, const onnx_tensor *proto)
{
    og_tensor *tensor = OG_NEW(file->arena, og_tensor);
    int bits = og_onnx_packed_bits(proto->data_type, &tensor->dtype);
    if (bits)
        return read_packed(file, proto, bits, tensor) ? tensor : NULL;
    if (!og_onnx_dtype(file, proto->data_type, &tensor->dtype) ||
        !read_shape(file, proto->dims, proto->n_dims, tensor) ||
        !read_elements(file, proto, tensor))
        return NULL;
    og_normalise_booleans(file->arena, tensor);
    return tensor;
}

/* Indices are either positions, or one coordinate for each axis. Negative if out of range. */
static int64_t sparse_position(const og_tensor *dense, const og_tensor *indices, int64_t entry)
{
    if (indices->rank == 1) {
        int64_t position = og_scalar_to_int(og_tensor_at(indices, entry));
        return position < og_tensor_count(dense) ? position : -1;
    }
    int64_t position = 0;
    for (int axis = 0; axis < dense->rank; axis++) {
        int64_t index = og_scalar_to_int(og_tensor_at(indices, entry * dense->rank + axis));
        if (index < 0 || index >= dense->shape[axis])
            return -1;
        position = position * dense->shape[axis] + index;
    }
    return position;
}

static bool fill_dense(og_onnx_file *file, const og_tensor *values, const og_tensor *indices,
                       og_tensor *dense)
{
    bool by_coordinates = indices->rank == 2 && indices->shape[1] == dense->rank;
    if (values->rank != 1 || (indices->rank != 1 && !by_coordinates) ||
        indices->shape[0] != values->shape[0])
        return og_onnx_problem(file, "its sparse values and indices do not match");
    size_t width = (size_t)og_dtype_bytes(dense->dtype);
    size_t bytes = og_tensor_bytes(dense);
    if (bytes > file->budget)
        return og_onnx_problem(file, "it is sparse, and too large to make dense");
    file->budget -= bytes;
    char *data = og_alloc(file->arena, bytes + 1, 1);
    for (int64_t entry = 0; entry < values->shape[0]; entry++) {
        int64_t position = sparse_position(dense, indices, entry);
        if (position < 0)
            return og_onnx_problem(file, "a sparse index is out of range");
        memcpy(data + (size_t)position * width, (const char *)values->data + (size_t)entry * width,
               width);
    }
    dense->data = data;
    return true;
}

og_tensor *og_onnx_dense_tensor(og_onnx_file *file, const onnx_sparse_tensor *proto)
{
    if (!proto->values || !proto->indices) {
        og_onnx_problem(file, "it is sparse, and lacks values or indices");
        return NULL;
    }
    const og_tensor *values = og_onnx_tensor(file, proto->values);
    const og_tensor *indices = values ? og_onnx_tensor(file, proto->indices) : NULL;
    if (!indices)
        return NULL;
    og_tensor *dense = OG_NEW(file->arena, og_tensor);
    dense->dtype = values->dtype;
    bool ok = read_shape(file, proto->dims, proto->n_dims, dense) &&
              fill_dense(file, values, indices, dense);
    return ok ? dense : NULL;
}

const og_tensor *og_onnx_numbers(og_onnx_file *file, const onnx_attribute *attribute)
{
    if (attribute->type != OG_ONNX_FLOATS && attribute->type != OG_ONNX_INTS)
        return attribute->t ? og_onnx_tensor(file, attribute->t) : NULL;
    bool are_floats = attribute->type == OG_ONNX_FLOATS;
    size_t count = are_floats ? attribute->n_floats : attribute->n_ints;
    const void *data = are_floats ? (const void *)attribute->floats : attribute->ints;
    og_tensor vector = {.dtype = are_floats ? OG_F32 : OG_I64,
                        .rank = 1,
                        .shape = {(int64_t)count},
                        .data = count ? data : ""};
    return og_copy(file->arena, &vector, 1, sizeof vector);
}
