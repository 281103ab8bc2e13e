#include "support/unicode.h"

#include <errno.h>
#include <iconv.h>
#include <string.h>

enum { LAST_CODE_POINT = 0x10FFFF };

static bool is_open(iconv_t converter)
{
    return (intptr_t)converter != -1;
}

size_t og_read_character(const char *bytes, size_t length, uint32_t *code)
{
    *code = (unsigned char)*bytes;
    if (*code < 0x80)
        return 1;
    iconv_t converter = iconv_open("WCHAR_T", "UTF-8");
    if (!is_open(converter))
        return 0;
    char *from = (char *)bytes, *to = (char *)code;
    size_t left = length < 4 ? length : 4, room = sizeof *code;
    iconv(converter, &from, &left, &to, &room);
    iconv_close(converter);
    return *code <= LAST_CODE_POINT ? (size_t)(from - bytes) : 0;
}

/* A code unit that is no part of a character becomes U+FFFD. */
static bool append_decoded(og_text *out, const char *bytes, size_t length, const char *encoding,
                           size_t unit)
{
    iconv_t converter = iconv_open("UTF-8", encoding);
    if (!is_open(converter))
        return false;
    for (char *from = (char *)bytes; length >= unit;) {
        char piece[4096], *to = piece;
        size_t room = sizeof piece;
        bool is_stuck =
            iconv(converter, &from, &length, &to, &room) == (size_t)-1 && errno != E2BIG;
        og_append_bytes(out, piece, (size_t)(to - piece));
        if (is_stuck && length >= unit) {
            og_append(out, "\xEF\xBF\xBD");
            from += unit;
            length -= unit;
        }
    }
    iconv_close(converter);
    return true;
}

typedef struct encoding {
    const char *name;
    size_t unit, low_byte; /* the bytes in a code unit, and which is the least significant */
    char mark[4];
} encoding;

/* Our files start with a byte-order mark or with ASCII, and either shows a wide encoding. */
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

bool og_decode_text(og_text *out, const char *bytes, size_t size)
{
    const encoding *form = wide_encoding(bytes, size);
    og_append_bytes(out, size ? bytes : "", form ? 0 : size);
    if (form && !append_decoded(out, bytes, size, form->name, form->unit))
        return false;
    char *text = out->chars;
    size_t kept = 0;
    for (size_t i = strncmp(text, "\xEF\xBB\xBF", 3) == 0 ? 3 : 0; i < out->length; i++) {
        if (text[i] != '\r')
            text[kept++] = text[i];
        else if (text[i + 1] != '\n')
            text[kept++] = '\n';
    }
    text[out->length = kept] = '\0';
    return true;
}
