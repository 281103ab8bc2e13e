/* safetensors: the length of a JSON header, the header, and the data that it points into. */
#include "tensorio/formats.h"

#include <inttypes.h>
#include <jansson.h>
#include <string.h>

/* The format's own limit. */
enum { MOST_HEADER_BYTES = 100000000 };

static const char *const type_names[OG_DTYPE_COUNT] = {
    [OG_BOOL] = "BOOL", [OG_I8] = "I8",   [OG_I16] = "I16", [OG_I32] = "I32", [OG_I64] = "I64",
    [OG_U8] = "U8",     [OG_U16] = "U16", [OG_U32] = "U32", [OG_U64] = "U64", [OG_F16] = "F16",
    [OG_BF16] = "BF16", [OG_F32] = "F32", [OG_F64] = "F64",
};

static void release_json(void *value)
{
    json_decref(value);
}

static const char *describe_tensor(og_arena *arena, json_t *description, og_bytes data,
                                   og_tensor *tensor)
{
    const char *type;
    json_t *shape;
    json_int_t begin, end;
    if (json_unpack(description, "{s:s, s:o, s:[II!]}", "dtype", &type, "shape", &shape,
                    "data_offsets", &begin, &end) != 0 ||
        !json_is_array(shape) || begin < 0 || end < begin)
        return "is described wrongly in the header";

    int dtype = 0;
    while (dtype < OG_DTYPE_COUNT && strcmp(type, type_names[dtype]) != 0)
        dtype++;
    if (dtype == OG_DTYPE_COUNT)
        return og_format(arena, "holds elements of type '%s', for which there is no dtype", type);
    if (json_array_size(shape) > OG_MAX_RANK)
        return og_format(arena, "has more than %d axes", OG_MAX_RANK);

    tensor->dtype = (og_dtype)dtype;
    tensor->rank = (int)json_array_size(shape);
    for (int axis = 0; axis < tensor->rank; axis++) {
        json_t *extent = json_array_get(shape, (size_t)axis);
        tensor->shape[axis] = json_integer_value(extent);
        if (!json_is_integer(extent) || tensor->shape[axis] < 0)
            return "has an extent that is not a count";
    }

    uint64_t bytes;
    if (!og_checked_tensor_bytes(tensor, &bytes))
        return "has a shape that overflows";
    if (bytes != (uint64_t)(end - begin))
        return og_format(arena, "has a shape of %" PRIu64 " bytes, but is given %lld", bytes,
                         end - begin);
    if ((uint64_t)end > data.size)
        return og_format(arena,
                         "is cut short: the header claims %lld bytes of data, and %zu are there",
                         end, data.size);
    tensor->data = data.data + begin;
    return NULL;
}

/* Jansson takes no NUL in a key, and a name is a C string here, so each becomes U+FFFD. */
static const char *without_nuls(og_arena *arena, const unsigned char *json, size_t length)
{
    char *text = og_copy(arena, json, length, 1);
    for (size_t at = 0; at + 6 <= length; at += text[at] == '\\' ? 2 : 1)
        if (memcmp(text + at, "\\u0000", 6) == 0)
            memcpy(text + at + 2, (char[]){'f', 'f', 'f', 'd'}, 4);
    return text;
}

const char *og_list_safetensors(og_arena *arena, og_bytes contents, og_tensor_file *file)
{
    uint64_t length;
    memcpy(&length, contents.data, sizeof length);
    if (length > MOST_HEADER_BYTES)
        return "is not a .npy, .npz or safetensors file";
    if (length > contents.size - sizeof length)
        return "is cut short in its header";

    const unsigned char *text = contents.data + sizeof length;
    json_error_t error;
    json_t *header =
        json_loadb(without_nuls(arena, text, length), length, JSON_REJECT_DUPLICATES, &error);
    if (!header)
        return og_format(arena, "has a malformed header: %s", error.text);
    og_arena_defer(arena, release_json, header);

    og_bytes data = {text + length, contents.size - sizeof length - length};
    for (void *at = json_object_iter(header); at; at = json_object_iter_next(header, at)) {
        og_named_tensor entry = {.name = json_object_iter_key(at)};
        if (strcmp(entry.name, "__metadata__") == 0)
            continue;
        entry.refusal = describe_tensor(arena, json_object_iter_value(at), data, &entry.tensor);
        OG_PUSH(arena, file->entries, entry);
    }
    return NULL;
}

/* NULL if a name is not UTF-8. */
static json_t *make_header(const og_named_tensor *entries, int count)
{
    json_t *header = json_object();
    json_int_t offset = 0;
    for (int i = 0; i < count; i++) {
        const og_tensor *tensor = &entries[i].tensor;
        json_t *shape = json_array();
        for (int axis = 0; axis < tensor->rank; axis++)
            json_array_append_new(shape, json_integer(tensor->shape[axis]));
        json_int_t end = offset + (json_int_t)og_tensor_bytes(tensor);
        json_t *description = json_pack("{s:s, s:o, s:[II]}", "dtype", type_names[tensor->dtype],
                                        "shape", shape, "data_offsets", offset, end);
        if (json_object_set_new(header, entries[i].name, description) != 0) {
            json_decref(header);
            return NULL;
        }
        offset = end;
    }
    return header;
}

/* The format allows no gaps, so this is what aligns every tensor. */
static const og_named_tensor *widest_first(og_arena *arena, const og_named_tensor *entries,
                                           int count)
{
    og_named_tensor *sorted = OG_ARRAY(arena, og_named_tensor, count), *next = sorted;
    for (int bytes = 8; bytes > 0; bytes /= 2)
        for (int i = 0; i < count; i++)
            if (og_dtype_bytes(entries[i].tensor.dtype) == bytes)
                *next++ = entries[i];
    return sorted;
}

bool og_write_safetensors(og_output *output, const og_named_tensor *entries, int count)
{
    og_arena *arena = output->diags->arena;
    for (int i = 0; i < count; i++)
        if (strcmp(entries[i].name, "__metadata__") == 0)
            return og_error(output->diags, OG_NOWHERE,
                            "cannot write '%s': safetensors reserves the name '%s'", output->path,
                            entries[i].name);
    entries = widest_first(arena, entries, count);
    json_t *header = make_header(entries, count);
    if (!header)
        return og_error(output->diags, OG_NOWHERE, "cannot write '%s': a name is not UTF-8",
                        output->path);
    og_arena_defer(arena, release_json, header);

    /* Spaces pad the header so that the data is aligned. */
    uint64_t length = (json_dumpb(header, NULL, 0, JSON_COMPACT) + 7) / 8 * 8;
    char *text = memset(og_alloc(arena, length, 1), ' ', length);
    json_dumpb(header, text, length, JSON_COMPACT);

    bool ok =
        og_write_output(output, &length, sizeof length) && og_write_output(output, text, length);
    for (int i = 0; ok && i < count; i++)
        ok = og_write_output(output, entries[i].tensor.data, og_tensor_bytes(&entries[i].tensor));
    return ok;
}
