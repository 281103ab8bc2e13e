/* What compiled code may call, and what the loader (codegen/package/loader.mjs) relies on. */
#include "runtime/abi.h"
#include "runtime/os/system.h"

#ifdef __wasm__

_Static_assert(sizeof(og_extent_descriptor) == 24 && sizeof(og_tensor_descriptor) == 28 &&
                   offsetof(og_graph_descriptor, sizes_follow_data) == 44,
               "the loader reads descriptors by their offsets");

/* These three become single instructions. */
void *memcpy(void *to, const void *from, size_t bytes)
{
    return __builtin_memcpy(to, from, bytes);
}

void *memmove(void *to, const void *from, size_t bytes)
{
    return __builtin_memmove(to, from, bytes);
}

void *memset(void *to, int byte, size_t bytes)
{
    return __builtin_memset(to, byte, bytes);
}

int memcmp(const void *a, const void *b, size_t bytes)
{
    const unsigned char *x = a, *y = b;
    for (size_t i = 0; i < bytes; i++)
        if (x[i] != y[i])
            return x[i] - y[i];
    return 0;
}

typedef unsigned __int128 wide;

/* From halves of halves, since any wider product would be a call of this. */
wide __multi3(wide a, wide b); /* NOLINT(bugprone-reserved-identifier): LLVM's name */
wide __multi3(wide a, wide b)  /* NOLINT(bugprone-reserved-identifier) */
{
    uint64_t x = (uint64_t)a, y = (uint64_t)b, mask = UINT32_MAX;
    uint64_t middle = (x >> 32) * (y & mask) + ((x & mask) * (y & mask) >> 32);
    uint64_t other = (x & mask) * (y >> 32) + (middle & mask);
    uint64_t high = (x >> 32) * (y >> 32) + (middle >> 32) + (other >> 32) +
                    (uint64_t)(a >> 64) * y + x * (uint64_t)(b >> 64);
    return (wide)high << 64 | (wide)(x * y);
}

#endif
