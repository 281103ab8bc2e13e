/* The meaning of tokens, and what to say about text that cannot be parsed. */
#include "frontend/hints/habits.h"
#include "frontend/syntax/parse.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static const char *text_of(og_span span)
{
    return span.source->text + span.begin;
}

static size_t length_of(og_span span)
{
    return span.end - span.begin;
}

og_word *og_scan_word(og_parser *parser)
{
    const char *text = text_of(parser->token);
    size_t length = length_of(parser->token);
    void **slot = og_map_slot(&parser->words, text, length);
    if (!*slot) {
        og_word *word = OG_NEW(parser->arena, og_word);
        word->text = memcpy(og_alloc(parser->arena, length + 1, 1), text, length);
        *slot = word;
    }
    return *slot;
}

/* 16 if it is none. */
static unsigned digit_value(char digit)
{
    if (digit >= '0' && digit <= '9')
        return (unsigned)(digit - '0');
    unsigned letter = (unsigned)((digit | 0x20) - 'a');
    return letter < 6 ? letter + 10 : 16;
}

og_ast *og_scan_integer(og_parser *parser)
{
    const char *at = text_of(parser->token), *end = at + length_of(parser->token);
    int marker = end - at > 2 ? at[1] | 0x20 : 0;
    unsigned base = marker == 'x' ? 16 : marker == 'b' ? 2 : 10;
    uint64_t value = 0;
    for (at += base == 10 ? 0 : 2; at < end; at++) {
        if (*at != '_' && (__builtin_mul_overflow(value, base, &value) ||
                           __builtin_add_overflow(value, digit_value(*at), &value))) {
            og_error(parser->diags, parser->token,
                     "this integer does not fit in 64 bits; for a float, add '.0'");
            return NULL;
        }
    }
    og_scalar scalar = {value > INT64_MAX ? OG_U64 : OG_I64, value};
    return og_ast_literal(parser, scalar, parser->token);
}

og_ast *og_scan_float(og_parser *parser)
{
    const char *text = text_of(parser->token);
    char *plain = og_alloc(parser->arena, length_of(parser->token) + 1, 1), *end = plain;
    for (size_t i = 0; i < length_of(parser->token); i++)
        if (text[i] != '_')
            *end++ = text[i];

    double value = strtod(plain, NULL); /* a job runs in the C locale */
    if (isinf(value)) {
        og_error(parser->diags, parser->token,
                 "this number is too large for f64; infinity is 'inf'");
        return NULL;
    }
    return og_ast_literal(parser, og_scalar_from_float(OG_F64, value), parser->token);
}

/* Reads the escape whose backslash is at `*at`, leaving `*at` on its last character. As in Python,
 * a backslash that starts no escape stands for itself. */
static char unescape(const char **at, const char *end)
{
    const char *next = *at + 1;
    if (*next == 'x' && end - next > 2 && digit_value(next[1]) < 16 && digit_value(next[2]) < 16) {
        *at += 3;
        return (char)(digit_value(next[1]) * 16 + digit_value(next[2]));
    }
    static const char escapes[] = "\\\"'ntr", meanings[] = "\\\"'\n\t\r";
    const char *escape = *next ? strchr(escapes, *next) : NULL;
    if (!escape)
        return '\\';
    ++*at;
    return meanings[escape - escapes];
}

const char *og_scan_string(og_parser *parser)
{
    const char *end = text_of(parser->token) + length_of(parser->token) - 1;
    char *string = og_alloc(parser->arena, length_of(parser->token), 1), *out = string;
    for (const char *at = text_of(parser->token) + 1; at < end; at++) {
        *out = *at == '\\' ? unescape(&at, end) : *at;
        if (*out++ == '\0') {
            og_error(parser->diags, parser->token, "a string cannot hold a zero byte");
            return NULL;
        }
    }
    return string;
}

bool og_open_bracket(og_parser *parser)
{
    if (parser->bracket_count == OG_MAX_BRACKETS) {
        parser->stopped = true;
        return og_error(parser->diags, parser->token, "brackets are nested more than %d deep",
                        OG_MAX_BRACKETS);
    }
    parser->brackets[parser->bracket_count++] = parser->token.begin;
    return true;
}

void og_report_mistake(og_parser *parser, const char *format, ...)
{
    if (parser->recovering)
        return;
    va_list arguments;
    va_start(arguments, format);
    og_error(parser->diags, parser->token, "%s", og_vformat(parser->arena, format, arguments));
    va_end(arguments);
    og_note_foreign_comment(parser->diags, parser->token);
}

void og_report_stray(og_parser *parser)
{
    const char *written, *meant = og_ascii_lookalike(parser->token, &written);
    unsigned char byte = (unsigned char)*text_of(parser->token);
    if (meant)
        og_report_mistake(parser, "write '%s', not '%s'", meant, written);
    else if (byte >= 0x80)
        og_report_mistake(parser, "outside comments and strings, only ASCII may be used");
    else if (byte < ' ' || byte == 0x7F)
        og_report_mistake(parser, "unexpected control character 0x%02X", byte);
    else if (byte == '?')
        og_report_mistake(parser, "unexpected '?'; a run-time size has a name, and a choice is "
                                  "where(condition, x, y)");
    else
        og_report_mistake(parser, "unexpected '%c'", byte);
}

static void note_likely_cause(og_parser *parser, og_span span, const char *expected)
{
    if (og_note_foreign_comment(parser->diags, span))
        return;
    if (parser->bracket_count > 0 && og_span_line(span) > og_span_line(parser->previous)) {
        uint32_t at = parser->brackets[parser->bracket_count - 1];
        og_note(parser->diags, (og_span){span.source, at, at + 1, NULL},
                "this bracket is still open");
        return;
    }
    og_syntax_place place = strstr(expected, "'graph'") ? OG_BETWEEN_ITEMS
                            : parser->was_in_body       ? OG_IN_BODY
                                                        : OG_IN_HEADING;
    const char *advice = og_advice_on_syntax(place, parser->previous, span, expected);
    if (advice)
        og_note(parser->diags, OG_NOWHERE, "%s", advice);
}

void og_report_syntax(og_parser *parser, og_span span, const char *expected, const char *found)
{
    enum { MAX_QUOTED = 40 };
    parser->recovering = !found && *text_of(span) != ';'; /* or else the statement has ended */
    if (parser->stopped)
        return;
    const char *advice = og_advice_on_reserved(span, expected);
    int length = length_of(span) < MAX_QUOTED ? (int)length_of(span) : MAX_QUOTED;
    if (advice)
        og_error(parser->diags, span, "'%.*s' is a reserved word; %s", length, text_of(span),
                 advice);
    else if (found)
        og_error(parser->diags, span, "expected %s, but found %s", expected, found);
    else
        og_error(parser->diags, span, "expected %s, but found '%.*s'", expected, length,
                 text_of(span));
    note_likely_cause(parser, span, expected);
}
