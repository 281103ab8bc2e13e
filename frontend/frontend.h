/* Turns a .og or .onnx file into typed graphs. This is the `infer` pass. */
#ifndef OG_FRONTEND_FRONTEND_H
#define OG_FRONTEND_FRONTEND_H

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

/* Set the first four fields, and the module's `arena` and `diags`. Leave the rest zero. */
typedef struct og_frontend {
    og_module *module;
    og_setting *settings;
    int setting_count;
    const char *only_graph; /* NULL for all of a file's graphs */

    OG_LIST(const char *) files; /* every file read: sources, imports and weights */
    struct og_library *library;
    struct og_onnx_library *onnx;
} og_frontend;

/* These append to the module's graphs and supply its `math_body`. They return false after
 * reporting every error that they can find; a setting that names nothing is one. */
bool og_load_file(og_frontend *frontend, const char *path);
/* `path` names the text in messages, and imports and weights are found relative to it. */
bool og_load_text(og_frontend *frontend, const char *path, const char *text, size_t length);

/* The elements of a literal such as `[[1, 2], [3, 4]]`, converted as the language would; NULL after
 * an error. `name` says in messages what the text is for. */
const og_tensor *og_read_literal(og_module *module, const char *name, const char *text,
                                 og_dtype dtype);

/* The names of the ops, by topic. */
void og_list_ops(og_text *out);
/* An op's signature and description. False, with a suggestion, if there is no such op. */
bool og_describe_op(og_text *out, og_diags *diags, const char *name);
/* All of them as Markdown: the contents of docs/ops.md. */
void og_write_op_reference(og_text *out);

#endif
