#include "support/unicode.h"

#include <errno.h>
#include <iconv.h>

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

bool og_append_decoded(og_text *out, const char *bytes, size_t length, const char *encoding,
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
