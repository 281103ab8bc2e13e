/* NumPy's .npy: a magic string, a version, a Python dict that describes the array, and the data. */
#include "tensorio/formats.h"

#include <inttypes.h>
#include <string.h>

enum { MAGIC_BYTES = 6, DATA_ALIGNMENT = 64, LONGEST_WORD = 32 };

static const char malformed[] = "has a malformed header";

static const char *const type_codes[OG_DTYPE_COUNT] = {
    [OG_BOOL] = "b1", [OG_I8] = "i1",  [OG_I16] = "i2", [OG_I32] = "i4", [OG_I64] = "i8",
    [OG_U8] = "u1",   [OG_U16] = "u2", [OG_U32] = "u4", [OG_U64] = "u8", [OG_F16] = "f2",
    [OG_BF16] = "V2", [OG_F32] = "f4", [OG_F64] = "f8",
};

typedef struct header {
    og_arena *arena;
    const char *next, *end;
    og_tensor *tensor;
    bool big_endian, fortran_order;
} header;

static bool accept(header *text, const char *token)
{
    while (text->next < text->end && (*text->next == ' ' || *text->next == '\n'))
        text->next++;
    size_t length = strlen(token);
    if ((size_t)(text->end - text->next) < length || memcmp(text->next, token, length) != 0)
        return false;
    text->next += length;
    return true;
}

static bool read_word(header *text, char word[LONGEST_WORD])
{
    if (!accept(text, "'") && !accept(text, "\""))
        return false;
    char quote = text->next[-1];
    for (int length = 0; length < LONGEST_WORD && text->next < text->end; length++) {
        char c = *text->next++;
        word[length] = c == quote ? '\0' : c;
        if (c == quote)
            return true;
        if (c < ' ' || c > '~')
            return false;
    }
    return false;
}

static const char *read_dtype(header *text)
{
    char word[LONGEST_WORD];
    if (accept(text, "["))
        return "holds a structured array, which is not a tensor";
    if (!read_word(text, word))
        return malformed;
    text->big_endian = word[0] == '>';
    const char *code = word + (word[0] && strchr("<>|=", word[0]));
    for (int dtype = 0; dtype < OG_DTYPE_COUNT; dtype++) {
        if (strcmp(code, type_codes[dtype]) == 0) {
            text->tensor->dtype = (og_dtype)dtype;
            return NULL;
        }
    }
    const char *what = code[0] == 'O'                     ? "Python objects"
                       : code[0] == 'c'                   ? "complex numbers"
                       : code[0] == 'f'                   ? "long doubles"
                       : code[0] == 'U' || code[0] == 'S' ? "strings"
                                                          : "elements";
    return og_format(text->arena, "holds %s of type '%s', for which there is no dtype", what, word);
}

static const char *read_shape(header *text)
{
    og_tensor *tensor = text->tensor;
    tensor->rank = 0;
    if (!accept(text, "("))
        return malformed;
    while (!accept(text, ")")) {
        if (tensor->rank == OG_MAX_RANK)
            return og_format(text->arena, "has more than %d axes", OG_MAX_RANK);
        const char *first = text->next;
        int64_t extent = 0;
        for (; text->next < text->end && *text->next >= '0' && *text->next <= '9'; text->next++)
            if (__builtin_mul_overflow(extent, 10, &extent) ||
                __builtin_add_overflow(extent, *text->next - '0', &extent))
                return "has a shape that overflows";
        if (text->next == first)
            return malformed;
        tensor->shape[tensor->rank++] = extent;
        accept(text, "L"); /* Python 2 wrote it after a long. */
        if (!accept(text, ","))
            return accept(text, ")") ? NULL : malformed;
    }
    return NULL;
}

static const char *read_order(header *text)
{
    text->fortran_order = accept(text, "True");
    return text->fortran_order || accept(text, "False") ? NULL : malformed;
}

static const char *read_header(header *text)
{
    static const struct {
        const char *key;
        const char *(*read)(header *);
    } fields[] = {{"descr", read_dtype}, {"fortran_order", read_order}, {"shape", read_shape}};

    if (!accept(text, "{"))
        return malformed;
    bool seen[OG_COUNT(fields)] = {false};
    for (int count = 0; count < OG_COUNT(fields); count++) {
        char key[LONGEST_WORD];
        if (!read_word(text, key) || !accept(text, ":"))
            return malformed;
        int field = 0;
        while (field < OG_COUNT(fields) && strcmp(key, fields[field].key) != 0)
            field++;
        if (field == OG_COUNT(fields) || seen[field])
            return malformed;
        seen[field] = true;
        const char *fault = fields[field].read(text);
        if (fault)
            return fault;
        accept(text, ",");
    }
    return accept(text, "}") ? NULL : malformed;
}

/* A row-major, little-endian copy. */
static const void *rearrange(const header *text, size_t bytes)
{
    const og_tensor *tensor = text->tensor;
    size_t width = (size_t)og_dtype_bytes(tensor->dtype), strides[OG_MAX_RANK] = {0},
           stride = width;
    for (int i = 0; i < tensor->rank; i++) {
        int axis = text->fortran_order ? i : tensor->rank - 1 - i;
        strides[axis] = stride;
        stride *= (size_t)tensor->shape[axis];
    }

    unsigned char *copy = og_alloc(text->arena, bytes, 1);
    const unsigned char *stored = tensor->data;
    int64_t index[OG_MAX_RANK] = {0};
    for (size_t to = 0, from = 0; to < bytes; to += width) {
        for (size_t byte = 0; byte < width; byte++)
            copy[to + byte] = stored[from + (text->big_endian ? width - 1 - byte : byte)];
        for (int axis = tensor->rank - 1; axis >= 0; axis--) {
            from += strides[axis];
            if (++index[axis] < tensor->shape[axis])
                break;
            from -= strides[axis] * (size_t)index[axis];
            index[axis] = 0;
        }
    }
    return copy;
}

const char *og_parse_npy(og_arena *arena, og_bytes contents, og_tensor *tensor)
{
    static const char cut[] = "is cut short in its header";
    if (contents.size < MAGIC_BYTES || memcmp(contents.data, "\x93NUMPY", MAGIC_BYTES) != 0)
        return "is not a NumPy array";
    if (contents.size < MAGIC_BYTES + 2 + sizeof(uint32_t))
        return cut;
    int version = contents.data[MAGIC_BYTES];
    if (version < 1 || version > 3)
        return og_format(arena, "is in version %d of the .npy format, not 1, 2 or 3", version);

    size_t length_bytes = version == 1 ? 2 : 4, start = MAGIC_BYTES + 2 + length_bytes;
    uint32_t length = 0;
    memcpy(&length, contents.data + MAGIC_BYTES + 2, length_bytes);
    if (length > contents.size - start)
        return cut;

    const char *begin = (const char *)contents.data + start;
    header text = {.arena = arena, .next = begin, .end = begin + length, .tensor = tensor};
    const char *fault = read_header(&text);
    if (fault)
        return fault;

    uint64_t bytes, present = contents.size - start - length;
    if (!og_checked_tensor_bytes(tensor, &bytes))
        return "has a shape that overflows";
    if (bytes > present)
        return og_format(arena,
                         "is cut short: its header claims %" PRIu64 " bytes of data, and %" PRIu64
                         " are there",
                         bytes, present);
    tensor->data = text.end;
    if (text.big_endian || (text.fortran_order && tensor->rank > 1))
        tensor->data = rearrange(&text, bytes);
    return NULL;
}

og_text og_npy_header(og_arena *arena, const og_tensor *tensor)
{
    og_text text = {.arena = arena};
    og_append_bytes(&text, "\x93NUMPY\1\0\0\0", MAGIC_BYTES + 4);
    og_append(&text, "{'descr': '%c%s', 'fortran_order': False, 'shape': (",
              og_dtype_bytes(tensor->dtype) == 1 ? '|' : '<', type_codes[tensor->dtype]);
    for (int axis = 0; axis < tensor->rank; axis++)
        og_append(&text, "%s%" PRId64, axis ? ", " : "", tensor->shape[axis]);
    og_append(&text, "%s), }", tensor->rank == 1 ? "," : "");
    og_append(&text, "%*s\n", (int)(DATA_ALIGNMENT - 1 - text.length % DATA_ALIGNMENT), "");

    uint16_t length = (uint16_t)(text.length - MAGIC_BYTES - 4);
    memcpy(text.chars + MAGIC_BYTES + 2, &length, sizeof length);
    return text;
}

bool og_write_npy(og_output *output, const og_tensor *tensor)
{
    og_text text = og_npy_header(output->diags->arena, tensor);
    return og_write_output(output, text.chars, text.length) &&
           og_write_output(output, tensor->data, og_tensor_bytes(tensor));
}
