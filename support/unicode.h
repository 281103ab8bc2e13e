/* Bytes as text, by way of iconv. */
#ifndef OG_SUPPORT_UNICODE_H
#define OG_SUPPORT_UNICODE_H

#include "support/arena.h"

/* The length of the UTF-8 character that the bytes begin with, or 0 if there is none. */
size_t og_read_character(const char *bytes, size_t length, uint32_t *code);

/* Appends bytes of the given encoding, whose code units are `unit` bytes long, as UTF-8. A unit
 * that is no part of a character becomes U+FFFD. False, with errno set, if iconv lacks the
 * encoding. */
bool og_append_decoded(og_text *out, const char *bytes, size_t length, const char *encoding,
                       size_t unit);

#endif
