/* The form of the tables that og_embed (Embed.cmake) generates. */
#ifndef OG_CMAKE_EMBEDDED_H
#define OG_CMAKE_EMBEDDED_H

#include <stddef.h>

/* A table ends with an entry whose name is NULL. A zero byte follows each file, outside `size`. */
typedef struct og_embedded_file {
    const char *name;
    const char *bytes;
    size_t size;
} og_embedded_file;

#endif
