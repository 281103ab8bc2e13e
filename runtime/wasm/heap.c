/* A module's memory, for the runtime and for the tensors that its loader passes. There are few
 * blocks, so the first gap that fits is found by walking them in order. */
#include "runtime/os/system.h"

#ifdef __wasm__

enum { WASM_PAGE = 1 << 16 };

/* Lies OG_ALIGNMENT before its memory. */
typedef struct block {
    struct block *next;
    uint64_t end;
} block;

extern char __heap_base; /* NOLINT(bugprone-reserved-identifier): the linker's name */
static block *first;

static uint64_t round_up(uint64_t bytes, uint64_t unit)
{
    return (bytes + unit - 1) / unit * unit;
}

void *og_caller_allocate(size_t bytes)
{
    uint64_t start = round_up((uintptr_t)&__heap_base, OG_ALIGNMENT);
    uint64_t room = OG_ALIGNMENT + round_up(bytes, OG_ALIGNMENT);
    block **link = &first;
    for (; *link && (uintptr_t)*link - start < room; link = &(*link)->next)
        start = (*link)->end;
    uint64_t pages = round_up(start + room, WASM_PAGE) / WASM_PAGE;
    size_t present = __builtin_wasm_memory_size(0);
    if (start + room > SIZE_MAX ||
        (pages > present && __builtin_wasm_memory_grow(0, (size_t)pages - present) == SIZE_MAX))
        return NULL;
    block *made = (block *)(uintptr_t)start;
    *made = (block){*link, start + room};
    *link = made;
    return (char *)made + OG_ALIGNMENT;
}

void og_caller_free(void *memory)
{
    block **link = &first;
    while ((char *)*link + OG_ALIGNMENT != memory)
        link = &(*link)->next;
    *link = (*link)->next;
}

#endif
