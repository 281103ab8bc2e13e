/* The little of vsnprintf that messages need, for systems where the runtime has no C library. */
#include "runtime/os/system.h"

#ifndef OG_POSIX

/* Writes backwards from `end`, which is terminated, and returns the start. */
static const char *spell(char *end, uint64_t magnitude, bool is_negative)
{
    do
        *--end = (char)('0' + magnitude % 10);
    while ((magnitude /= 10) != 0);
    if (is_negative)
        *--end = '-';
    return end;
}

size_t og_format_text(char *text, size_t capacity, const char *format, va_list arguments)
{
    size_t length = 0;
    for (; *format; format++) {
        char room[24] = {*format}, *end = room + sizeof room - 1;
        const char *piece = room;
        if (*format == '%') {
            char width = *++format;
            while (*format != 's' && *format != 'd' && *format != 'u')
                format++;
            if (*format == 's') {
                piece = va_arg(arguments, const char *);
            } else if (*format == 'u') {
                piece = spell(end, va_arg(arguments, size_t), false);
            } else {
                int64_t number = width == 'd' ? va_arg(arguments, int) : va_arg(arguments, int64_t);
                piece =
                    spell(end, number < 0 ? 0 - (uint64_t)number : (uint64_t)number, number < 0);
            }
        }
        while (*piece && length + 1 < capacity)
            text[length++] = *piece++;
    }
    text[length] = '\0';
    return length;
}

#endif
