#include "support/map.h"

#include <string.h>

typedef struct og_map_entry {
    void *value;
    uint64_t hash;
    size_t length;
    char key[];
} entry;

static uint64_t mix(uint64_t hash, uint64_t word)
{
    hash = (hash ^ word) * 0x9e3779b97f4a7c15U;
    return hash ^ (hash >> 29);
}

uint64_t og_hash(const void *bytes, size_t length, uint64_t seed)
{
    const char *next = bytes;
    uint64_t hash = mix(seed, length), word;
    for (; length >= sizeof word; length -= sizeof word, next += sizeof word) {
        memcpy(&word, next, sizeof word);
        hash = mix(hash, word);
    }
    word = 0;
    if (length)
        memcpy(&word, next, length);
    return mix(mix(hash, word), 0);
}

static entry **probe(const og_map *map, uint64_t hash, const void *key, size_t length)
{
    for (size_t i = hash;; i++) {
        entry **place = &map->entries[i & (map->capacity - 1)], *found = *place;
        if (!found || (found->hash == hash && found->length == length &&
                       (length == 0 || memcmp(found->key, key, length) == 0)))
            return place;
    }
}

static void grow(og_map *map)
{
    og_map old = *map;
    map->capacity = old.capacity ? 2 * old.capacity : 16;
    map->entries = OG_ARRAY(map->arena, entry *, map->capacity);
    for (size_t i = 0; i < old.capacity; i++) {
        entry *moved = old.entries[i];
        if (moved)
            *probe(map, moved->hash, moved->key, moved->length) = moved;
    }
}

void **og_map_slot(og_map *map, const void *key, size_t length)
{
    if (2 * map->count >= map->capacity)
        grow(map);
    uint64_t hash = og_hash(key, length, 0);
    entry **place = probe(map, hash, key, length);
    if (!*place) {
        entry *added = og_alloc(map->arena, 1, sizeof *added + length);
        added->hash = hash;
        added->length = length;
        if (length)
            memcpy(added->key, key, length);
        *place = added;
        map->count++;
    }
    return &(*place)->value;
}

void *og_map_find(const og_map *map, const void *key, size_t length)
{
    entry *found = map->count ? *probe(map, og_hash(key, length, 0), key, length) : NULL;
    return found ? found->value : NULL;
}
