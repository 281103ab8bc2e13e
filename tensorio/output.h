/* Files that appear whole or not at all, even if the disk fills or the process is killed. */
#ifndef OG_TENSORIO_OUTPUT_H
#define OG_TENSORIO_OUTPUT_H

#include "support/diag.h"

/* A file being written. It has no name until it is published. */
typedef struct og_output {
    const char *path;
    int descriptor;
    og_diags *diags;
    bool direct; /* `path` is a device, a pipe or an open stream, which is written as it is */
    /* For output.c: */
    char *target;       /* the file that `path` leads to */
    const char *folder; /* the last of the target's folders that exists, with its slash; or "" */
    char *draft;        /* the name that it has while it is being published, or "" */
    bool linkable;      /* it can be given a name; if not, publishing copies it */
    bool replaces;      /* the target exists */
} og_output;

/* Returns NULL after reporting an error. `mode` is as for open(2). An output that is not
 * published is dropped with the diagnostics' arena. */
og_output *og_begin_output(const char *path, int mode, og_diags *diags);
/* The same, except that folders which are missing are made when it is published. */
og_output *og_begin_output_and_folders(const char *path, int mode, og_diags *diags);

bool og_write_output(og_output *output, const void *bytes, size_t size);

/* Replaces whatever their paths name, skipping any that is NULL: all of them, or none. This
 * thread's signals wait meanwhile. */
bool og_publish_outputs(og_output *const *outputs, int count);

/* Begins, writes and publishes. */
bool og_write_file(const char *path, const void *bytes, size_t size, og_diags *diags);

#endif
