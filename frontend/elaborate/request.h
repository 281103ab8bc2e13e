/* What the front end is asked to load, and what it keeps meanwhile. */
#ifndef OG_FRONTEND_ELABORATE_REQUEST_H
#define OG_FRONTEND_ELABORATE_REQUEST_H

#include "ir/graph/graph.h"

/* Fixes a size, an input or a mesh extent at compile time, so that its parameter goes. */
typedef struct og_setting {
    const char *name;
    const char *text; /* a literal of the language: `3`, `-1e-5`, `true`, `[[1, 2], [3, 4]]` */
    const og_tensor *tensor; /* instead of `text`; it must outlive the module */
    /* An offer, which is taken only for an ONNX input that must be known at compile time. */
    bool if_needed;
    bool used; /* set by the front end */
} og_setting;

/* Set the first group of fields, and the module's `arena` and `diags`. Leave the rest zero. */
typedef struct og_frontend {
    og_module *module;
    og_setting *settings;
    int setting_count;
    const char *only_graph; /* NULL for all of a file's graphs */
    og_labels states;       /* each is IN=OUT: see frontend/state/state.h */
    bool narrows_caches;    /* f32 states that a call only patches are kept in f16 */

    OG_LIST(const char *) files; /* every file read: sources, imports and weights */
    struct og_op_library *library;
    struct og_onnx_library *onnx;
} og_frontend;

/* Its folder is resolved but not its name, which says what kind of file it is. */
const char *og_absolute_path(og_arena *arena, const char *path);

bool og_is_onnx_path(const char *path);

#endif
