/* A hash map from byte strings to pointers, for interning, memos and name tables.
 * It cannot be iterated, so no result can come to depend on an address. */
#ifndef OG_SUPPORT_MAP_H
#define OG_SUPPORT_MAP_H

#include "support/arena.h"

/* Set `arena` and leave the rest zero. */
typedef struct og_map {
    og_arena *arena;
    struct og_map_entry **entries;
    size_t count, capacity;
} og_map;

/* Where the value for `key` is kept: NULL at first. The key is copied, and the place is stable.
 * Keys are compared as bytes, so a struct used as one must have its padding zeroed. */
void **og_map_slot(og_map *map, const void *key, size_t length);
void *og_map_find(const og_map *map, const void *key, size_t length);

/* The same, with an address as the key. */
static inline void **og_map_slot_at(og_map *map, const void *address)
{
    return og_map_slot(map, (const void *)&address, sizeof address);
}

static inline void *og_map_find_at(const og_map *map, const void *address)
{
    return og_map_find(map, (const void *)&address, sizeof address);
}

uint64_t og_hash(const void *bytes, size_t length, uint64_t seed);

#endif
