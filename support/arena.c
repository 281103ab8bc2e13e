#include "support/arena.h"

#include <limits.h>
#include <stdalign.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#if defined(__has_feature) && !defined(__SANITIZE_ADDRESS__)
#define HAS_ADDRESS_SANITIZER __has_feature(address_sanitizer)
#endif

/* AddressSanitizer sees only whole blocks, unless it is told where each allocation ends. */
#if defined(__SANITIZE_ADDRESS__) || HAS_ADDRESS_SANITIZER
#include <sanitizer/asan_interface.h>
enum { GAP_BYTES = 16 };
#else
#define ASAN_POISON_MEMORY_REGION(memory, bytes) ((void)0)
#define ASAN_UNPOISON_MEMORY_REGION(memory, bytes) ((void)0)
enum { GAP_BYTES = 0 };
#endif

enum { BLOCK_BYTES = 256 * 1024, ALIGNMENT = alignof(max_align_t) };

struct og_arena_block {
    struct og_arena_block *previous;
    alignas(max_align_t) char bytes[];
};

struct og_arena_cleanup {
    struct og_arena_cleanup *previous;
    void (*run)(void *);
    void *resource;
};

static _Noreturn void exhausted(og_arena *arena)
{
    if (arena->on_exhaustion)
        longjmp(*arena->on_exhaustion, 1);
    abort();
}

static char *add_block(og_arena *arena, size_t bytes)
{
    struct og_arena_block *block = calloc(1, sizeof *block + bytes);
    if (!block)
        exhausted(arena);
    block->previous = arena->blocks;
    arena->blocks = block;
    return block->bytes;
}

void *og_alloc(og_arena *arena, size_t count, size_t size)
{
    size_t bytes;
    if (__builtin_mul_overflow(count, size, &bytes) || bytes > PTRDIFF_MAX / 2)
        exhausted(arena);
    size_t room = (bytes + GAP_BYTES + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
    if (room > BLOCK_BYTES / 4)
        return add_block(arena, bytes);
    if (!arena->next || room > (size_t)(arena->end - arena->next)) {
        arena->next = add_block(arena, BLOCK_BYTES);
        arena->end = arena->next + BLOCK_BYTES;
        ASAN_POISON_MEMORY_REGION(arena->next, BLOCK_BYTES);
    }
    ASAN_UNPOISON_MEMORY_REGION(arena->next, bytes);
    arena->next += room;
    return arena->next - room;
}

void *og_copy(og_arena *arena, const void *items, size_t count, size_t size)
{
    void *copy = og_alloc(arena, count, size);
    return count && size ? memcpy(copy, items, count * size) : copy;
}

void *og_grow(og_arena *arena, void *items, int count, int *capacity, size_t size)
{
    if (count < *capacity)
        return items;
    if (count > INT_MAX / 2)
        exhausted(arena);
    *capacity = count ? 2 * count : 4;
    void *grown = og_alloc(arena, (size_t)*capacity, size);
    return count ? memcpy(grown, items, (size_t)count * size) : grown;
}

void og_arena_defer(og_arena *arena, void (*cleanup)(void *), void *resource)
{
    struct og_arena_cleanup *entry = malloc(sizeof *entry);
    if (!entry) {
        cleanup(resource);
        exhausted(arena);
    }
    *entry = (struct og_arena_cleanup){arena->cleanups, cleanup, resource};
    arena->cleanups = entry;
}

void og_arena_release(og_arena *arena)
{
    while (arena->cleanups) {
        struct og_arena_cleanup *entry = arena->cleanups;
        arena->cleanups = entry->previous;
        entry->run(entry->resource);
        free(entry);
    }
    while (arena->blocks) {
        struct og_arena_block *block = arena->blocks;
        arena->blocks = block->previous;
        free(block);
    }
    arena->next = arena->end = NULL;
}

/* Makes room for `extra` more characters and the terminator, and returns where they go. */
static char *extend(og_text *text, size_t extra)
{
    size_t needed = text->length + extra + 1;
    if (needed > text->capacity) {
        text->capacity = needed > 2 * text->capacity ? needed : 2 * text->capacity;
        char *grown = og_alloc(text->arena, text->capacity, 1);
        text->chars = text->length ? memcpy(grown, text->chars, text->length) : grown;
    }
    text->length += extra;
    text->chars[text->length] = '\0';
    return text->chars + text->length - extra;
}

static void append_formatted(og_text *text, const char *format, va_list arguments)
{
    /* Most pieces are short, and are then formatted only once. */
    char piece[256];
    va_list again;
    va_copy(again, arguments);
    int length = vsnprintf(piece, sizeof piece, format, again);
    va_end(again);
    if (length < 0)
        exhausted(text->arena);
    if ((size_t)length < sizeof piece)
        og_append_bytes(text, piece, (size_t)length);
    else
        (void)vsnprintf(extend(text, (size_t)length), (size_t)length + 1, format, arguments);
}

void og_append(og_text *text, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    append_formatted(text, format, arguments);
    va_end(arguments);
}

void og_append_bytes(og_text *text, const void *bytes, size_t length)
{
    char *room = extend(text, length);
    if (length)
        memcpy(room, bytes, length);
}

char *og_vformat(og_arena *arena, const char *format, va_list arguments)
{
    og_text text = {.arena = arena};
    append_formatted(&text, format, arguments);
    return text.chars;
}

char *og_format(og_arena *arena, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *chars = og_vformat(arena, format, arguments);
    va_end(arguments);
    return chars;
}

void og_append_wrapped(og_text *text, const char *words, int column)
{
    enum { LINE_WIDTH = 80 };
    for (int used = column; *words; words += strspn(words, " ")) {
        int length = (int)strcspn(words, " ");
        if (used > column && used + 1 + length > LINE_WIDTH) {
            og_append(text, "\n%*s", column, "");
            used = column;
        }
        og_append(text, "%s%.*s", used > column ? " " : "", length, words);
        used += length + (used > column);
        words += length;
    }
    og_append(text, "\n");
}
