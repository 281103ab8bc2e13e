/* A kernel's functions are named after it: its own name, alone or followed by '_' or '.' and
 * whatever tells a variant from the others. */
#ifndef OG_CODEGEN_LLVM_SYMBOL_H
#define OG_CODEGEN_LLVM_SYMBOL_H

#include "support/map.h"

/* What `kernels`, a map from their names, has for the kernel of this function; or NULL. */
static inline void *og_find_by_symbol(const og_map *kernels, const char *symbol, size_t length)
{
    for (size_t end = length; end > 0; end--) {
        bool ends_a_word = end == length || symbol[end] == '_' || symbol[end] == '.';
        void *found = ends_a_word ? og_map_find(kernels, symbol, end) : NULL;
        if (found)
            return found;
    }
    return NULL;
}

#endif
