/* The opgraph compiler as a library: compile a string or a file, read the diagnostics, and call
 * the result. It never exits or prints, and any number of threads may compile at once.
 * Link with `pkg-config --libs opgraph`, or the CMake target opgraph::compiler. */
#ifndef OPGRAPH_H
#define OPGRAPH_H

#include <opgraph_runtime.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Such as "0.1.0". */
OG_PUBLIC const char *og_version(void);

/* Zero-initialise, then set what you need. NULL in its place means all the defaults. */
typedef struct og_options {
    const char *target;          /* as for --target; NULL is "native" */
    const char *const *settings; /* each as for --set, with NULL after the last */
    const char *graph;           /* compile only this one */
    bool unoptimised;            /* as -O0 */
    bool debug_info;             /* as -g */
    const char *output;          /* write this .so, .a or .o and its header, and load nothing */
    const char *prefix;          /* with `output`, before every C name */
} og_options;

/* The outcome of a compilation: its diagnostics and, if it succeeded, its graphs. */
typedef struct og_result og_result;

/* These return NULL only if there is no memory, which the functions below accept as a failure. */
OG_PUBLIC og_result *og_compile_file(const char *path, const og_options *options);
/* `name` stands for the source in messages, and imports and weights are found relative to it. */
OG_PUBLIC og_result *og_compile_string(const char *source, const char *name,
                                       const og_options *options);
/* Frees all that the result has given out. None of its graphs may be running. */
OG_PUBLIC void og_result_destroy(og_result *result);

OG_PUBLIC bool og_result_ok(const og_result *result);

/* All the diagnostics, as the command prints them; "" if there are none. */
OG_PUBLIC const char *og_result_messages(const og_result *result);

typedef struct og_diagnostic {
    bool is_error; /* else a note, mostly on the error before it */
    const char *message;
    const char *path; /* NULL if it has no place */
    int line, column; /* from 1; 0 if unknown */
} og_diagnostic;

/* NULL past the last. */
OG_PUBLIC const og_diagnostic *og_result_diagnostic(const og_result *result, int index);

/* The graph of that name, or with NULL the first; NULL if there is none. Call it through its
 * `call`, with NULL or a context from og_context_create. */
OG_PUBLIC const og_graph_descriptor *og_result_graph(const og_result *result, const char *name);
/* All the graphs; NULL unless they were loaded. */
OG_PUBLIC const og_library_descriptor *og_result_library(const og_result *result);

#ifdef __cplusplus
}
#endif

#endif
