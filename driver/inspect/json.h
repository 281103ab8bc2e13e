/* Both commands put their findings in a JSON document, and print their text from that, so that
 * the forms cannot disagree. Running out of memory here is running out of arena. */
#ifndef OG_DRIVER_INSPECT_JSON_H
#define OG_DRIVER_INSPECT_JSON_H

#include "support/arena.h"

#include <jansson.h>

/* Of the documents that --json prints. */
enum { OG_JSON_VERSION = 1 };

/* What these give belongs to the arena, so put it in a format as "O", not as "o". */
json_t *og_json(og_arena *arena, const char *format, ...);
/* Any bytes: those that are not UTF-8 become U+FFFD. */
json_t *og_json_bytes(og_arena *arena, const char *bytes, size_t length);
json_t *og_json_text(og_arena *arena, const char *text);
/* null unless it is finite. */
json_t *og_json_real(og_arena *arena, double value);

void og_json_push(og_arena *arena, json_t *array, json_t *item);
void og_json_set(og_arena *arena, json_t *object, const char *key, json_t *value);
void og_write_json(og_text *out, const json_t *document, size_t flags);

/* Visits each item of the array that `object` has under `key`. */
#define og_json_each(item, object, key)                                                            \
    for (size_t item##_at = 0; ((item) = json_array_get(json_object_get(object, key), item##_at)); \
         item##_at++)

/* A string, with what a terminal would obey written as escapes. */
const char *og_shown(og_arena *arena, const json_t *string);
/* "12.6 MB", to three digits; with no unit, "12.6 M". */
const char *og_with_unit(og_arena *arena, double value, const char *unit);

#endif
