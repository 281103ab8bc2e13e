/* The system layer where there is no system: one thread, no files, and the caller's memory. */
#include "runtime/os/system.h"

#ifdef OG_BARE

void *og_allocate(size_t bytes)
{
    void *memory = og_caller_allocate(bytes);
    return memory ? memset(memory, 0, bytes) : NULL;
}

void og_free(void *memory)
{
    if (memory)
        og_caller_free(memory);
}

void *og_allocate_large(size_t *bytes) /* NOLINT(readability-non-const-parameter) */
{
    return og_caller_allocate(*bytes);
}

void og_free_large(void *memory, size_t bytes)
{
    (void)bytes;
    og_free(memory);
}

void og_free_page(void *page)
{
    og_free(page);
}

int og_machine_cores(void)
{
    return 1;
}

int og_process_number(void)
{
    return 0;
}

void og_yield(void)
{
}

/* The runtime has two keys. Each is 1 more than its place here. */
static void *values[2];
static unsigned keys;

void *og_thread_value(og_thread_key *key)
{
    unsigned known = atomic_load(key);
    return known ? values[known - 1] : NULL;
}

bool og_set_thread_value(og_thread_key *key, void *value, void (*destroy)(void *value))
{
    (void)destroy;
    if (!atomic_load(key) && keys < sizeof values / sizeof *values)
        atomic_store(key, ++keys);
    unsigned known = atomic_load(key);
    if (known)
        values[known - 1] = value;
    return known != 0;
}

void og_delete_thread_key(og_thread_key *key, void (*destroy)(void *value))
{
    destroy(og_thread_value(key));
    og_set_thread_value(key, NULL, destroy);
}

static const void *supplied;
static size_t supplied_bytes;

void og_supply_weights(const void *file, size_t bytes)
{
    supplied = file;
    supplied_bytes = bytes;
}

void og_map_weight_file(const void *address, const char *name, og_mapped_file *file)
{
    (void)address;
    for (size_t i = 0; name[i]; i++)
        file->path[i] = name[i];
    file->bytes = supplied;
    file->size = supplied_bytes;
    file->is_open = true;
    file->problem = supplied ? NULL : "og_supply_weights has not been called";
}

void og_unmap_file(const void *bytes, size_t size)
{
    (void)bytes;
    (void)size;
}

#endif
