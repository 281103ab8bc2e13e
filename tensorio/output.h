/* Files that appear whole or not at all, even if the disk fills or the process is killed. */
#ifndef OG_TENSORIO_OUTPUT_H
#define OG_TENSORIO_OUTPUT_H

#include "ir/diag.h"

/* A file being written. It has no name until it is published. */
typedef struct og_output {
    const char *path;
    int descriptor;
    const char *open_path; /* by which a child process, or this one, can open it meanwhile */
    const char *folder;    /* of the file that `path` leads to, with its last slash */
    const char *resolved;  /* that file */
    bool linkable;         /* it can be given a name; if not, publishing copies it */
    bool direct;           /* `path` is a device or a pipe, which is written as it is */
    og_diags *diags;
} og_output;

/* Returns NULL after reporting an error. `mode` is as for open(2). An output that is not
 * published is dropped with the diagnostics' arena. */
og_output *og_begin_output(const char *path, int mode, og_diags *diags);
bool og_write_output(og_output *output, const void *bytes, size_t size);
/* Replaces whatever `path` names. Write all of a set of files before publishing the first. */
bool og_publish_output(og_output *output);

/* All three at once. */
bool og_write_file(const char *path, const void *bytes, size_t size, og_diags *diags);

#endif
