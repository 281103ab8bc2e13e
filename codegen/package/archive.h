/* Static libraries. `ar` wants its members in named files, and spends longer loading its plug-ins
 * than we do compiling, so we write the format ourselves. */
#ifndef OG_CODEGEN_PACKAGE_ARCHIVE_H
#define OG_CODEGEN_PACKAGE_ARCHIVE_H

#include "tensorio/output.h"

/* An ELF or COFF object. */
typedef struct og_member {
    const char *name; /* at most 15 characters */
    int64_t size;
    const char *bytes;  /* NULL for the last member, if the caller is to write it, */
    const char *symbol; /* and then this is the one symbol that it defines */
} og_member;

bool og_write_archive(og_output *output, const og_member *members, int count);

#endif
