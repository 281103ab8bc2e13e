/* Places in the user's files, and the messages that point at them. */
#ifndef OG_SUPPORT_DIAG_H
#define OG_SUPPORT_DIAG_H

#include "support/arena.h"

typedef struct og_source {
    const char *path;
    const char *text; /* UTF-8 */
    size_t length;
    const uint32_t *line_starts;
    int line_count; /* 0 for a file that is not text: only its path is shown */
} og_source;

/* Finds the lines of `text`, which is not copied. */
const og_source *og_source_new(og_arena *arena, const char *path, const char *text, size_t length);

/* Byte offsets into a source. With no source, the message has no place. */
typedef struct og_span {
    const og_source *source;
    uint32_t begin, end;
    const struct og_span *call; /* unless NULL, the call at which this was inlined */
} og_span;

#define OG_NOWHERE ((og_span){0})

typedef enum og_severity { OG_SEVERITY_ERROR, OG_SEVERITY_NOTE } og_severity;

typedef struct og_diag {
    og_severity severity;
    og_span span;
    const char *message;
} og_diag;

/* Set `arena` and leave the rest zero. Messages are only collected; the driver prints them. */
typedef struct og_diags {
    og_arena *arena;
    OG_LIST(og_diag) list;
    int error_count;
} og_diags;

/* Returns false, so that a failing function can end with `return og_error(...)`. */
bool og_error(og_diags *diags, og_span span, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
void og_note(og_diags *diags, og_span span, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

/* Counted from 1; 0 for a span with no source, or none that is text. */
int og_span_line(og_span span);
/* "model.og:4", without the folder, so that a library is the same wherever it is built. */
const char *og_span_place(og_arena *arena, og_span span);

/* Every message with its file, line, column, source line and caret. */
void og_render_diags(og_text *out, const og_diags *diags, bool colour);

#endif
