/* Turns a .og or .onnx file into typed graphs. This is the `infer` pass. */
#ifndef OG_FRONTEND_FRONTEND_H
#define OG_FRONTEND_FRONTEND_H

#include "frontend/elaborate/request.h"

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
