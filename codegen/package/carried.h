/* The runtime's files, which the compiler carries inside itself so that it can be moved anywhere.
 */
#ifndef OG_CODEGEN_PACKAGE_CARRIED_H
#define OG_CODEGEN_PACKAGE_CARRIED_H

#include "cmake/embedded.h"

#include <string.h>

/* See runtime/CMakeLists.txt. */
extern const og_embedded_file og_runtime_files[];

/* NULL if the compiler was built without it. */
static inline const og_embedded_file *og_carried_file(const char *name)
{
    const og_embedded_file *file = og_runtime_files;
    while (file->name && strcmp(file->name, name) != 0)
        file++;
    return file->name ? file : NULL;
}

#endif
