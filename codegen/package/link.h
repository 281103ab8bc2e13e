/* From a module's planned programs, at least one, to a library on the disk or in memory. */
#ifndef OG_CODEGEN_PACKAGE_LINK_H
#define OG_CODEGEN_PACKAGE_LINK_H

#include "codegen/options.h"
#include "tensorio/output.h"

/* The architecture that the compiler itself runs on. */
#ifdef __x86_64__
#define OG_HOST_ARCHITECTURE OG_X86_64
#else
#define OG_HOST_ARCHITECTURE OG_AARCH64
#endif

/* Whether `path` ends as a library does, for some target. */
bool og_is_library_name(const char *path);

/* Writes `path`, its header unless it is anonymous, and any weight file, import library or loader.
 * They appear together with `companion`, which may be NULL, or not at all. */
bool og_link_to_file(og_module *module, const og_codegen_options *options, const char *path,
                     og_output *companion);

/* A shared library with its weights embedded, as a file in memory. Returns a descriptor that the
 * caller closes, or -1 after an error. */
int og_link_in_memory(og_module *module, const og_codegen_options *options);

#endif
