/* A file's bytes as source text. */
#include "frontend/syntax/ast.h"
#include "support/unicode.h"

#include <errno.h>
#include <string.h>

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
    og_text decoded = {.arena = arena};
    if (!og_decode_text(&decoded, bytes, size)) {
        og_error(diags, whole_file, "cannot decode this file: %s", strerror(errno));
        return NULL;
    }
    char *text = decoded.chars;
    size = decoded.length;
    if (looks_binary(text, size)) {
        og_error(diags, whole_file, "this is not a text file; a graph is a .og or a .onnx file");
        return NULL;
    }
    for (size_t i = 0; i < size; i++) /* the scanner would start its token again at a zero */
        text[i] = text[i] ? text[i] : '\x7F';
    return og_source_new(arena, file.path, text, size);
}
