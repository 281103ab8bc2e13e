/* The last section, "opgraph.madd", holds 32-bit numbers: three for each place (its offset in the
 * file, its length, and the bytes of a lane), then how many places there are, then a version. */
#include "codegen/package/wasm.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>

const char *const og_multiply_adds[4] = {"og_fma_f32", "og_fma_f64", "og_madd_f32", "og_madd_f64"};

enum { PREAMBLE_BYTES = 8, PLACES_VERSION = 1 };
enum {
    CUSTOM_SECTION = 0,
    TYPE_SECTION = 1,
    FUNCTION_SECTION = 3,
    EXPORT_SECTION = 7,
    CODE_SECTION = 10,
    DATA_SECTION = 11
};
enum { LOCAL_GET = 0x20, LOCAL_SET = 0x21, V128 = 0x7b, SIMD = 0xfd };
enum { MOST_LOCALS = 50000, MOST_FUNCTION_BYTES = 7654321 }; /* in any JavaScript engine */
enum { PADDED_BYTES = 5, CALL_BYTES = 1 + PADDED_BYTES };

/* The module is our linker's, so it is sound. */
typedef struct span {
    const uint8_t *at, *end;
} span;

typedef struct call {
    const uint8_t *at;
    int function; /* in og_multiply_adds */
} call;

typedef struct finisher {
    og_arena *arena;
    span sections[CODE_SECTION + 1], relocations;
    uint32_t functions[OG_COUNT(og_multiply_adds)];
    OG_LIST(call) calls;
    int next_call;
    bool passes_a_limit;
    og_text code;
    OG_LIST(uint32_t) places;
} finisher;

static uint32_t read_number(span *s)
{
    uint32_t value = 0;
    for (int shift = 0;; shift += 7) {
        value |= shift < 32 ? (uint32_t)(*s->at & 0x7f) << shift : 0;
        if (*s->at++ < 0x80)
            return value;
    }
}

static span read_span(span *s)
{
    uint32_t length = read_number(s);
    s->at += length;
    return (span){s->at - length, s->at};
}

static bool is_name(span name, const char *text)
{
    return (size_t)(name.end - name.at) == strlen(text) && !memcmp(name.at, text, strlen(text));
}

static void append_span(og_text *out, const uint8_t *at, const uint8_t *end)
{
    og_append_bytes(out, at, (size_t)(end - at));
}

static void append_byte(og_text *out, unsigned byte)
{
    og_append_bytes(out, &(uint8_t){(uint8_t)byte}, 1);
}

static void append_number(og_text *out, size_t value)
{
    for (; value >= 0x80; value >>= 7)
        append_byte(out, (value & 0x7f) | 0x80);
    append_byte(out, (unsigned)value);
}

static void find_sections(finisher *f, span file)
{
    while (file.at < file.end) {
        int id = *file.at++;
        span section = read_span(&file);
        if (id == CUSTOM_SECTION && is_name(read_span(&section), "reloc.CODE"))
            f->relocations = section;
        else if (id <= CODE_SECTION)
            f->sections[id] = section;
    }
    span exports = f->sections[EXPORT_SECTION];
    assert(exports.at && f->relocations.at);
    for (uint32_t left = read_number(&exports); left; left--) {
        span name = read_span(&exports);
        exports.at++;
        uint32_t index = read_number(&exports);
        for (int i = 0; i < OG_COUNT(og_multiply_adds); i++)
            if (is_name(name, og_multiply_adds[i]))
                f->functions[i] = index;
    }
}

static int by_place(const void *a, const void *b)
{
    const uint8_t *x = ((const call *)a)->at, *y = ((const call *)b)->at;
    return (x > y) - (x < y);
}

static void find_calls(finisher *f)
{
    enum {
        FUNCTION_INDEX = 0,
        WITH_ADDENDS = 1 << 3 | 1 << 4 | 1 << 5 | 1 << 8 | 1 << 9 | 1 << 11
    };
    span list = f->relocations, code = f->sections[CODE_SECTION];
    read_number(&list);
    for (uint32_t left = read_number(&list); left; left--) {
        int kind = *list.at++;
        span operand = {code.at + read_number(&list), code.end};
        read_number(&list);
        if (WITH_ADDENDS >> kind & 1)
            read_number(&list);
        if (kind != FUNCTION_INDEX)
            continue;
        uint32_t callee = read_number(&operand);
        for (int i = 0; i < OG_COUNT(f->functions); i++)
            if (callee == f->functions[i])
                OG_PUSH(f->arena, f->calls, (call){operand.at - CALL_BYTES, i});
    }
    if (f->calls.count)
        qsort(f->calls.items, (size_t)f->calls.count, sizeof(call), by_place);
}

static uint32_t parameter_count(const finisher *f, uint32_t type)
{
    span types = f->sections[TYPE_SECTION], parameters;
    read_number(&types);
    do {
        types.at++;
        parameters = read_span(&types);
        read_span(&types);
    } while (type--);
    return (uint32_t)(parameters.end - parameters.at);
}

/* Declares one more local, and returns its index. */
static uint32_t copy_locals(og_text *out, span *body, uint32_t parameters)
{
    uint32_t groups = read_number(body), count = parameters;
    const uint8_t *first = body->at;
    for (uint32_t i = 0; i < groups; i++, body->at++)
        count += read_number(body);
    append_number(out, groups + 1);
    append_span(out, first, body->at);
    og_append_bytes(out, (uint8_t[]){1, V128}, 2);
    return count;
}

static void append_unfused(og_text *out, bool is_f64, uint32_t addend)
{
    append_byte(out, LOCAL_SET);
    append_number(out, addend);
    og_append_bytes(out, (uint8_t[]){SIMD, is_f64 ? 0xf2 : 0xe6, 1, LOCAL_GET}, 4);
    append_number(out, addend);
    og_append_bytes(out, (uint8_t[]){SIMD, is_f64 ? 0xf0 : 0xe4, 1}, 3);
}

static void copy_function(finisher *f, span body, uint32_t type)
{
    og_text out = {.arena = f->arena};
    int first_place = f->places.count;
    uint32_t spare = copy_locals(&out, &body, parameter_count(f, type));
    for (; f->next_call < f->calls.count && f->calls.items[f->next_call].at < body.end;
         f->next_call++) {
        const call *next = &f->calls.items[f->next_call];
        bool is_f64 = next->function % 2, may_round_twice = next->function / 2;
        append_span(&out, body.at, next->at);
        body.at = next->at + CALL_BYTES;
        uint32_t start = (uint32_t)out.length;
        if (may_round_twice)
            append_unfused(&out, is_f64, spare);
        else
            append_span(&out, next->at, body.at);
        OG_PUSH(f->arena, f->places, start);
        OG_PUSH(f->arena, f->places, (uint32_t)out.length - start);
        OG_PUSH(f->arena, f->places, is_f64 ? 8 : 4);
    }
    append_span(&out, body.at, body.end);
    f->passes_a_limit |= spare >= MOST_LOCALS || out.length > MOST_FUNCTION_BYTES;
    append_number(&f->code, out.length);
    for (int i = first_place; i < f->places.count; i += 3)
        f->places.items[i] += (uint32_t)f->code.length;
    og_append_bytes(&f->code, out.chars, out.length);
}

static void copy_code(finisher *f)
{
    span code = f->sections[CODE_SECTION], types = f->sections[FUNCTION_SECTION];
    append_number(&f->code, read_number(&types));
    for (uint32_t left = read_number(&code); left; left--)
        copy_function(f, read_span(&code), read_number(&types));
}

/* A linker that keeps relocations writes out the variables that are all zeros, too. */
static og_text without_final_zeros(og_arena *arena, span data)
{
    og_text out = {.arena = arena};
    uint32_t count = read_number(&data);
    append_number(&out, count);
    for (; count; count--) {
        const uint8_t *head = data.at;
        data.at += 2; /* the kind of segment, and i32.const */
        read_number(&data);
        append_span(&out, head, ++data.at);
        span bytes = read_span(&data);
        while (bytes.end > bytes.at && !bytes.end[-1])
            bytes.end--;
        append_number(&out, (size_t)(bytes.end - bytes.at));
        append_span(&out, bytes.at, bytes.end);
    }
    return out;
}

/* Adds what it has written to `offset`. */
static bool write_section(og_output *output, int id, const void *bytes, size_t size, size_t *offset)
{
    og_text head = {.arena = output->diags->arena};
    append_byte(&head, (unsigned)id);
    append_number(&head, size);
    *offset += head.length + size;
    return og_write_output(output, head.chars, head.length) && og_write_output(output, bytes, size);
}

static bool write_places(finisher *f, og_output *output, size_t code_offset)
{
    static const char name[] = "opgraph.madd";
    uint32_t count = (uint32_t)f->places.count / 3;
    for (int i = 0; i < f->places.count; i += 3)
        f->places.items[i] += (uint32_t)code_offset;
    OG_PUSH(f->arena, f->places, count);
    OG_PUSH(f->arena, f->places, PLACES_VERSION);
    og_text section = {.arena = f->arena};
    append_number(&section, strlen(name));
    og_append(&section, "%s", name);
    og_append_bytes(&section, f->places.items, (size_t)f->places.count * sizeof(uint32_t));
    return write_section(output, CUSTOM_SECTION, section.chars, section.length, &(size_t){0});
}

bool og_finish_wasm(const og_text *linked, og_output *output)
{
    const uint8_t *start = (const uint8_t *)linked->chars;
    span file = {start + PREAMBLE_BYTES, start + linked->length};
    finisher f = {.arena = output->diags->arena, .code.arena = output->diags->arena};
    find_sections(&f, file);
    find_calls(&f);
    copy_code(&f);
    if (f.passes_a_limit)
        return og_error(output->diags, OG_NOWHERE,
                        "a graph is too large for WebAssembly, whose functions have at most %d "
                        "locals and %d bytes; divide it",
                        MOST_LOCALS, MOST_FUNCTION_BYTES);

    size_t offset = PREAMBLE_BYTES, code_offset = 0;
    bool ok = og_write_output(output, start, PREAMBLE_BYTES);
    while (ok && file.at < file.end) {
        int id = *file.at++;
        span section = read_span(&file);
        if (id == CODE_SECTION) {
            ok = write_section(output, id, f.code.chars, f.code.length, &offset);
            code_offset = offset - f.code.length;
        } else if (id == DATA_SECTION) {
            og_text data = without_final_zeros(f.arena, section);
            ok = write_section(output, id, data.chars, data.length, &offset);
        } else if (id != CUSTOM_SECTION) {
            ok = write_section(output, id, section.at, (size_t)(section.end - section.at), &offset);
        }
    }
    return ok && write_places(&f, output, code_offset);
}
