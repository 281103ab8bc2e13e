/* Bytes as text, by way of iconv. */
#ifndef OG_SUPPORT_UNICODE_H
#define OG_SUPPORT_UNICODE_H

#include "support/arena.h"

/* The length of the UTF-8 character that the bytes begin with, or 0 if there is none. */
size_t og_read_character(const char *bytes, size_t length, uint32_t *code);

/* Fills an empty `out` with text as editors save it, in UTF-8 with plain newlines and no byte-order
 * mark. False, with errno set, if iconv lacks the encoding. */
bool og_decode_text(og_text *out, const char *bytes, size_t size);

#endif
