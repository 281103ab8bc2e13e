/* One file's way from source to planned programs, and on to a library. */
#ifndef OG_DRIVER_PIPELINE_H
#define OG_DRIVER_PIPELINE_H

#include "codegen/package/link.h"
#include "frontend/frontend.h"
#include "passes/passes.h"
#include "runtime/opgraph_runtime.h"

typedef enum og_pass {
    OG_PASS_INFER,
    OG_PASS_FOLD,
    OG_PASS_SHARD,
    OG_PASS_BATCHNORM,
    OG_PASS_LOWER,
    OG_PASS_QUANTIZE,
    OG_PASS_PRECOMPUTE,
    OG_PASS_FUSE,
    OG_PASS_SCHEDULE,
    OG_PASS_PLAN
} og_pass;
enum { OG_PASS_COUNT = OG_PASS_PLAN + 1 };

const char *og_pass_name(og_pass pass);

/* On a clock that only goes forward. */
double og_seconds(void);

typedef struct og_timing {
    const char *stage;
    double seconds;
} og_timing;

typedef struct og_compilation og_compilation;

struct og_compilation {
    og_module module;
    const char *target_name;
    /* These have defaults, which may be changed before the pass that reads them. */
    const char *path;
    const char *text; /* instead of the file's contents, unless NULL */
    size_t length;
    og_frontend frontend;
    og_pass_options passes;
    og_codegen_options codegen;
    og_output *companion; /* unless NULL, og_compile_to_file publishes it with the library */
    /* For whoever watches, unless NULL. A stage is named by a string constant, and a NULL
     * stage means that the last one has ended. */
    void (*on_stage)(void *watcher, const char *stage);
    void *watcher;

    int passes_done;
    OG_LIST(og_timing) timings;
};

/* Lives in the diagnostics' arena. `target` is as for --target, or NULL for this machine. Gives
 * NULL after reporting an error. */
og_compilation *og_new_compilation(const char *path, const char *target, og_diags *diags);

/* Runs the passes that have not run yet, up to and including `last`, and verifies the IR after
 * each. To see the IR between passes, call it for each in turn. */
bool og_compile_through(og_compilation *compilation, og_pass last);

/* Each of these runs the remaining passes first. */
bool og_compile_to_code(og_compilation *compilation, og_code_form form, og_text *out);
bool og_compile_to_file(og_compilation *compilation, const char *path);

/* A library in this process, with the runtime's functions that it contains. */
typedef struct og_loaded {
    void *handle;
    const og_library_descriptor *descriptor;
    __typeof__(og_context_create) *create_context;
    __typeof__(og_context_destroy) *destroy_context;
    __typeof__(og_context_threads) *threads;
    __typeof__(og_context_set_threads) *set_threads;
    __typeof__(og_context_set_seed) *set_seed;
    __typeof__(og_context_set_profiler) *set_profiler;
    __typeof__(og_last_error) *last_error;
} og_loaded;

/* Compiles and loads the graphs, in the module's order. The library leaves no file behind, and is
 * unloaded when `owner` is released. */
bool og_compile_and_load(og_compilation *compilation, og_arena *owner, og_loaded *loaded);

#endif
