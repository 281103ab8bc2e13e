#include "driver/inspect/json.h"
#include "support/unicode.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static void require(og_arena *arena, bool allocated)
{
    if (allocated)
        return;
    if (arena->on_exhaustion)
        longjmp(*arena->on_exhaustion, 1);
    abort();
}

static void release(void *value)
{
    json_decref(value);
}

static json_t *keep(og_arena *arena, json_t *value)
{
    require(arena, value);
    og_arena_defer(arena, release, value);
    return value;
}

json_t *og_json(og_arena *arena, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    json_t *value = json_vpack_ex(NULL, 0, format, arguments);
    va_end(arguments);
    return keep(arena, value);
}

json_t *og_json_bytes(og_arena *arena, const char *bytes, size_t length)
{
    og_text mended = {.arena = arena};
    size_t copied = 0;
    for (size_t at = 0; at < length;) {
        uint32_t code;
        size_t step = og_read_character(bytes + at, length - at, &code);
        step = code ? step : 0;
        if (!step) {
            og_append_bytes(&mended, bytes + copied, at - copied);
            og_append(&mended, "\xef\xbf\xbd");
            copied = at + 1;
        }
        at += step ? step : 1;
    }
    if (!copied)
        return keep(arena, json_stringn(length ? bytes : "", length));
    og_append_bytes(&mended, bytes + copied, length - copied);
    return keep(arena, json_stringn(mended.chars, mended.length));
}

json_t *og_json_text(og_arena *arena, const char *text)
{
    return og_json_bytes(arena, text, strlen(text));
}

json_t *og_json_real(og_arena *arena, double value)
{
    return isfinite(value) ? og_json(arena, "f", value) : json_null();
}

void og_json_push(og_arena *arena, json_t *array, json_t *item)
{
    require(arena, json_array_append(array, item) == 0);
}

void og_json_set(og_arena *arena, json_t *object, const char *key, json_t *value)
{
    require(arena,
            json_object_set(object, json_string_value(og_json_text(arena, key)), value) == 0);
}

void og_write_json(og_text *out, const json_t *document, size_t flags)
{
    char *text = json_dumps(document, flags | JSON_REAL_PRECISION(6));
    require(out->arena, text);
    og_arena_defer(out->arena, free, text);
    og_append(out, "%s\n", text);
}

const char *og_shown(og_arena *arena, const json_t *string)
{
    og_text out = {.arena = arena};
    for (const unsigned char *c = (const unsigned char *)json_string_value(string); c && *c; c++) {
        if (c[0] == 0xc2 && c[1] < 0xa0)
            og_append(&out, "\\x%02x", *++c);
        else if ((*c < ' ' && *c != '\t') || *c == 0x7f)
            og_append(&out, "\\x%02x", *c);
        else
            og_append_bytes(&out, c, 1);
    }
    return out.chars ? out.chars : "";
}

const char *og_with_unit(og_arena *arena, double value, const char *unit)
{
    static const char *const prefixes[] = {"n", "u", "m", "", "k", "M", "G", "T", "P", "E"};
    int prefix = 3;
    for (; value >= 999.5 && prefix + 1 < OG_COUNT(prefixes); prefix++)
        value /= 1000;
    for (; value > 0 && value < 0.9995 && prefix > 0; prefix--)
        value *= 1000;
    return og_format(arena, "%.3g%s%s%s", value, *prefixes[prefix] || *unit ? " " : "",
                     prefixes[prefix], unit);
}
