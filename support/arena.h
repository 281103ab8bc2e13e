/* A compilation's memory: everything is allocated from one arena and dies with it. */
#ifndef OG_SUPPORT_ARENA_H
#define OG_SUPPORT_ARENA_H

#include <setjmp.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Zero-initialise to use. Allocation never returns NULL: when memory runs out it jumps to
 * `on_exhaustion`, which the owner sets once, and aborts if there is none. */
typedef struct og_arena {
    struct og_arena_block *blocks;
    struct og_arena_cleanup *cleanups;
    char *next, *end;
    jmp_buf *on_exhaustion;
} og_arena;

/* Zeroed room for `count` items, aligned for any scalar type. */
void *og_alloc(og_arena *arena, size_t count, size_t size);
void *og_copy(og_arena *arena, const void *items, size_t count, size_t size);
char *og_format(og_arena *arena, const char *format, ...) __attribute__((format(printf, 2, 3)));
char *og_vformat(og_arena *arena, const char *format, va_list arguments);

/* Ties an outside resource (a mapping, an LLVM object) to the arena. Last in, first out. */
void og_arena_defer(og_arena *arena, void (*cleanup)(void *), void *resource);
void og_arena_release(og_arena *arena);

#define OG_NEW(arena, type) ((type *)og_alloc(arena, 1, sizeof(type)))
#define OG_ARRAY(arena, type, count) ((type *)og_alloc(arena, (size_t)(count), sizeof(type)))
#define OG_COUNT(array) ((int)(sizeof(array) / sizeof((array)[0])))

/* A growing array. Zero-initialise to use; pushing may move the items. */
#define OG_LIST(type)        \
    struct {                 \
        type *items;         \
        int count, capacity; \
    }
#define OG_PUSH(arena, list, ...)                                                        \
    ((list).items = og_grow(arena, (void *)(list).items, (list).count, &(list).capacity, \
                            sizeof *(list).items),                                       \
     (list).items[(list).count] = (__VA_ARGS__), (void)(list).count++)
void *og_grow(og_arena *arena, void *items, int count, int *capacity, size_t size);

/* Visits a pointer to each item of a list that is not growing meanwhile. */
#define og_each(item, list)                              \
    for (__typeof__(&*(list).items) item = (list).items; \
         item && item < (list).items + (list).count; item++)

/* A growing string; `chars` is NULL until the first append, and terminated after it. */
typedef struct og_text {
    og_arena *arena;
    char *chars;
    size_t length, capacity;
} og_text;

void og_append(og_text *text, const char *format, ...) __attribute__((format(printf, 2, 3)));
void og_append_bytes(og_text *text, const void *bytes, size_t length);
/* Fills a terminal's lines with whole words, from `column`, which the first has already reached. */
void og_append_wrapped(og_text *text, const char *words, int column);

#endif
