/* Text as editors save it, turned into UTF-8 with plain newlines. */
#include "frontend/syntax/ast.h"
#include "support/unicode.h"

#include <errno.h>
#include <string.h>

typedef struct encoding {
    const char *name;
    size_t unit, low_byte; /* the bytes in a code unit, and which is the least significant */
    char mark[4];
} encoding;

/* A program starts with a byte-order mark or with ASCII, and either shows a wide encoding. */
static const encoding *wide_encoding(const char *bytes, size_t size)
{
    static const encoding encodings[] = {
        {"UTF-32LE", 4, 0, {'\xFF', '\xFE'}},
        {"UTF-32BE", 4, 3, {0, 0, '\xFE', '\xFF'}},
        {"UTF-16LE", 2, 0, {'\xFF', '\xFE'}},
        {"UTF-16BE", 2, 1, {'\xFE', '\xFF'}},
    };
    for (const encoding *form = encodings; form < encodings + OG_COUNT(encodings); form++) {
        if (size < form->unit)
            continue;
        unsigned char ascii[4] = {0}, first = (unsigned char)bytes[form->low_byte];
        ascii[form->low_byte] = first > 0 && first < 0x80 ? first : 1;
        if (memcmp(bytes, form->mark, form->unit) == 0 || memcmp(bytes, ascii, form->unit) == 0)
            return form;
    }
    return NULL;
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
    const encoding *form = wide_encoding(bytes, size);
    og_text decoded = {.arena = arena};
    og_append_bytes(&decoded, size ? bytes : "", form ? 0 : size);
    if (form && !og_append_decoded(&decoded, bytes, size, form->name, form->unit)) {
        og_error(diags, whole_file, "cannot read %s: %s", form->name, strerror(errno));
        return NULL;
    }
    char *text = decoded.chars;
    size = decoded.length;
    if (strncmp(text, "\xEF\xBB\xBF", 3) == 0)
        text += 3, size -= 3;
    if (looks_binary(text, size)) {
        og_error(diags, whole_file, "this is not a text file; a graph is a .og or a .onnx file");
        return NULL;
    }
    return og_source_new(arena, file.path, text, normalize(text, size));
}
