#include "support/diag.h"

#include "support/unicode.h"

#include <string.h>

enum {
    MAX_SHOWN_ERRORS = 50,
    /* Of a longer line, only the part around the place is shown. */
    MAX_SHOWN_BYTES = 160,
    CONTEXT_BYTES = 60,
    TAB_WIDTH = 4,
};

static void report(og_diags *diags, og_severity severity, og_span span, const char *format,
                   va_list arguments)
{
    og_diag diag = {severity, span, og_vformat(diags->arena, format, arguments)};
    OG_PUSH(diags->arena, diags->list, diag);
}

bool og_error(og_diags *diags, og_span span, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    report(diags, OG_SEVERITY_ERROR, span, format, arguments);
    va_end(arguments);
    diags->error_count++;
    return false;
}

void og_note(og_diags *diags, og_span span, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    report(diags, OG_SEVERITY_NOTE, span, format, arguments);
    va_end(arguments);
}

const og_source *og_source_new(og_arena *arena, const char *path, const char *text, size_t length)
{
    OG_LIST(uint32_t) starts = {0};
    OG_PUSH(arena, starts, 0);
    for (const char *at = text; (at = memchr(at, '\n', length - (size_t)(at - text)));)
        OG_PUSH(arena, starts, (uint32_t)(++at - text));
    og_source *source = OG_NEW(arena, og_source);
    *source = (og_source){path, text, length, starts.items, starts.count};
    return source;
}

int og_span_line(og_span span)
{
    if (!span.source)
        return 0;
    int low = 0, high = span.source->line_count;
    while (low < high) {
        int middle = low + (high - low) / 2;
        if (span.source->line_starts[middle] <= span.begin)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

const char *og_span_place(og_arena *arena, og_span span)
{
    if (!span.source)
        return "";
    const char *slash = strrchr(span.source->path, '/');
    const char *name = slash ? slash + 1 : span.source->path;
    int line = og_span_line(span);
    return line ? og_format(arena, "%s:%d", name, line) : name;
}

static bool continues_character(char byte)
{
    return ((unsigned char)byte & 0xC0) == 0x80;
}

typedef struct character {
    int length; /* in bytes */
    int width;  /* in a terminal's columns */
    bool is_printable;
} character;

static int width_of(uint32_t code)
{
    /* Combining marks and joiners; then Hangul, CJK, full-width forms and emoji. */
    static const struct {
        uint32_t first, last;
        int width;
    } ranges[] = {{0x300, 0x36F, 0},   {0x200B, 0x200D, 0},   {0x2060, 0x2060, 0},
                  {0xFE00, 0xFE0F, 0}, {0xFEFF, 0xFEFF, 0},   {0x1100, 0x115F, 2},
                  {0x2E80, 0xA4CF, 2}, {0xAC00, 0xD7A3, 2},   {0xF900, 0xFAFF, 2},
                  {0xFF01, 0xFF60, 2}, {0x1F300, 0x1FAFF, 2}, {0x20000, 0x3FFFD, 2}};
    for (int i = 0; i < OG_COUNT(ranges); i++)
        if (code >= ranges[i].first && code <= ranges[i].last)
            return ranges[i].width;
    return 1;
}

/* A byte that is not part of valid UTF-8 is a character of its own. */
static character character_at(const char *at, const char *end)
{
    uint32_t code;
    int length = (int)og_read_character(at, (size_t)(end - at), &code);
    if (length == 0)
        return (character){1, 1, false};
    if (length == 1)
        return (character){1, code == '\t' ? TAB_WIDTH : 1, code >= ' ' && code != 0x7F};
    bool reorders = (code >= 0x202A && code <= 0x202E) || (code >= 0x2066 && code <= 0x2069);
    return (character){length, width_of(code), code >= 0xA0 && !reorders};
}

/* Appends text that came from a user, so that it cannot steer a terminal. Returns its width. */
static int append_plain(og_text *out, const char *at, const char *end)
{
    int width = 0;
    for (character next; at < end; at += next.length, width += next.width) {
        next = character_at(at, end);
        if (next.is_printable)
            og_append_bytes(out, at, (size_t)next.length);
        else
            og_append(out, "%*s", next.width, *at == '\t' ? "" : "?");
    }
    return width;
}

static int column_of(og_span span, int line)
{
    const char *at = span.source->text + span.source->line_starts[line - 1];
    const char *end = span.source->text + span.begin;
    int column = 1;
    for (; at < end; column++)
        at += character_at(at, end).length;
    return column;
}

/* The start of the character that `at` is in, which begins after `limit`. */
static const char *whole_character(const char *at, const char *limit)
{
    for (int i = 0; i < 3 && at > limit && continues_character(*at); i++)
        at--;
    return at;
}

static const char *earlier(const char *a, const char *b)
{
    return a < b ? a : b;
}

static void render_excerpt(og_text *out, og_span span, int line, bool colour)
{
    const og_source *source = span.source;
    const char *first = source->text + source->line_starts[line - 1];
    const char *last =
        source->text + (line < source->line_count ? source->line_starts[line] - 1 : source->length);
    const char *begin = earlier(source->text + span.begin, last);
    bool cut_before = last - first > MAX_SHOWN_BYTES && begin - first > CONTEXT_BYTES;
    if (cut_before)
        first = whole_character(begin - CONTEXT_BYTES, first);
    bool cut_after = last - first > MAX_SHOWN_BYTES;
    if (cut_after)
        last = whole_character(first + MAX_SHOWN_BYTES, begin);
    const char *end = span.end < span.begin ? begin : earlier(source->text + span.end, last);

    size_t before_margin = out->length;
    og_append(out, "%5d", line);
    int margin = (int)(out->length - before_margin);
    og_append(out, " | %s", cut_before ? "..." : "");
    int indent = append_plain(out, first, begin) + (cut_before ? 3 : 0);
    int width = append_plain(out, begin, end);
    append_plain(out, end, last);
    og_append(out, "%s\n%*s | %*s%s^", cut_after ? "..." : "", margin, "", indent, "",
              colour ? "\033[1;32m" : "");
    for (int i = 1; i < width; i++)
        og_append_bytes(out, "~", 1);
    og_append(out, "%s\n", colour ? "\033[0m" : "");
}

static void render(og_text *out, const og_diag *diag, bool colour)
{
    const char *bold = colour ? "\033[1m" : "", *plain = colour ? "\033[0m" : "";
    const og_source *source = diag->span.source;
    int line = og_span_line(diag->span);
    if (source) {
        og_append(out, "%s", bold);
        append_plain(out, source->path, source->path + strlen(source->path));
        if (line)
            og_append(out, ":%d:%d", line, column_of(diag->span, line));
        og_append(out, ":%s ", plain);
    }
    bool is_error = diag->severity == OG_SEVERITY_ERROR;
    if (colour)
        og_append(out, is_error ? "\033[1;31m" : "\033[1;36m");
    og_append(out, "%s:%s %s", is_error ? "error" : "note", plain, is_error ? bold : "");
    append_plain(out, diag->message, diag->message + strlen(diag->message));
    og_append(out, "%s\n", plain);
    if (line)
        render_excerpt(out, diag->span, line, colour);
}

void og_render_diags(og_text *out, const og_diags *diags, bool colour)
{
    /* A model's list of unsupported nodes has no excerpts, and is wanted whole. */
    int errors = 0, excerpts = 0;
    for (int i = 0; i < diags->list.count; i++) {
        const og_diag *diag = &diags->list.items[i];
        if (diag->severity == OG_SEVERITY_ERROR) {
            if (og_span_line(diag->span) && ++excerpts > MAX_SHOWN_ERRORS) {
                og_append(out, "note: %d more errors are not shown\n", diags->error_count - errors);
                return;
            }
            errors++;
        }
        render(out, diag, colour);
    }
}
