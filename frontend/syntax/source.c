/* Text as editors save it, turned into UTF-8 with plain newlines. */
#include "frontend/syntax/ast.h"

#include <string.h>

typedef struct encoding {
    size_t unit; /* bytes */
    bool big_endian;
} encoding;

static uint32_t unit_at(const unsigned char *bytes, encoding form)
{
    uint32_t unit = 0;
    for (size_t i = 0; i < form.unit; i++)
        unit = unit << 8 | bytes[form.big_endian ? i : form.unit - 1 - i];
    return unit;
}

/* A program starts with a byte-order mark or with ASCII, and either shows the encoding. */
static encoding detect(const unsigned char *bytes, size_t size)
{
    static const encoding wide[] = {{4, false}, {4, true}, {2, false}, {2, true}};
    for (int i = 0; i < OG_COUNT(wide); i++) {
        uint32_t first = size >= wide[i].unit ? unit_at(bytes, wide[i]) : 0;
        if (first == 0xFEFF || (first > 0 && first < 0x80))
            return wide[i];
    }
    return (encoding){1, false};
}

static char *put_utf8(char *out, uint32_t code)
{
    static const unsigned char leads[] = {0x00, 0xC0, 0xE0, 0xF0};
    int extra = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
    *out++ = (char)(leads[extra] | code >> 6 * extra);
    while (extra--)
        *out++ = (char)(0x80 | (code >> 6 * extra & 0x3F));
    return out;
}

static size_t transcode(const unsigned char *bytes, size_t size, encoding form, char *text)
{
    char *out = text;
    for (size_t at = 0; at + form.unit <= size; at += form.unit) {
        uint32_t code = unit_at(bytes + at, form);
        uint32_t next = at + 2 * form.unit <= size ? unit_at(bytes + at + form.unit, form) : 0;
        if (code >> 10 == 0xD800 >> 10 && next >> 10 == 0xDC00 >> 10) {
            code = 0x10000 + ((code & 0x3FF) << 10 | (next & 0x3FF));
            at += form.unit;
        }
        out = put_utf8(out, code > 0x10FFFF ? 0xFFFD : code);
    }
    return (size_t)(out - text);
}

/* Zero bytes go too: the scanner would start its token again at each. */
static size_t normalize(char *text, size_t length)
{
    size_t kept = 0;
    for (size_t i = 0; i < length; i++) {
        if (text[i] != '\r')
            text[kept++] = text[i] ? text[i] : '\x7F';
        else if (i + 1 == length || text[i + 1] != '\n')
            text[kept++] = '\n';
    }
    text[kept] = '\0';
    return kept;
}

static bool looks_binary(const char *text, size_t length)
{
    enum { SAMPLE = 64 };
    const char *zero = memchr(text, '\0', length < SAMPLE ? length : SAMPLE);
    return zero && !memchr(text, '#', (size_t)(zero - text));
}

const og_source *og_decode_source(og_arena *arena, og_diags *diags, const char *path,
                                  const char *bytes, size_t size)
{
    og_source file = {.path = og_format(arena, "%s", path)};
    og_span whole_file = {.source = og_copy(arena, &file, 1, sizeof file)};
    if (size > OG_MAX_SOURCE_BYTES) {
        og_error(diags, whole_file, "a source file may have at most %d MB; load() reads weights",
                 OG_MAX_SOURCE_BYTES >> 20);
        return NULL;
    }
    encoding form = detect((const unsigned char *)bytes, size);
    char *text = og_alloc(arena, (form.unit == 1 ? size : 2 * size) + 1, 1);
    if (form.unit > 1)
        size = transcode((const unsigned char *)bytes, size, form, text);
    else if (size)
        memcpy(text, bytes, size);
    if (strncmp(text, "\xEF\xBB\xBF", 3) == 0)
        text += 3, size -= 3;
    if (looks_binary(text, size)) {
        og_error(diags, whole_file, "this is not a text file; a graph is a .og or a .onnx file");
        return NULL;
    }
    return og_source_new(arena, file.path, text, normalize(text, size));
}
