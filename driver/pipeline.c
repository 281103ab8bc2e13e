#include "driver/pipeline.h"

#include "codegen/package/code.h"
#include "ir/graph/verify.h"
#include "ir/schedule/schedule.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

static const struct {
    const char *name;
    bool (*run)(og_graph *graph, const og_pass_options *options);
} pipeline[OG_PASS_COUNT] = {
    {"infer", NULL},                    /* the front end; after: every value has a type */
    {"fold", og_fold},                  /* after: no simplification applies */
    {"shard", og_shard},                /* after: every value is one rank's piece */
    {"batchnorm", og_fold_batch_norms}, /* after: convolutions have taken in their norms */
    {"lower", og_lower_composites},     /* after: every op is a primitive */
    {"quantize", og_quantize},          /* after: quantised products are done in integers */
    {"precompute", og_precompute},      /* after: what depends on weights alone is a weight */
    {"fuse", og_fuse},                  /* after: every op belongs to a kernel */
    {"schedule", og_schedule_kernels},  /* after: every kernel has its loops, lanes and tasks */
    {"plan", og_plan_memory},           /* after: every temporary has an offset */
};

const char *og_pass_name(og_pass pass)
{
    return pipeline[pass].name;
}

og_compilation *og_new_compilation(const char *path, const char *target, og_diags *diags)
{
    og_compilation *compilation = OG_NEW(diags->arena, og_compilation);
    *compilation = (og_compilation){
        .module = {.arena = diags->arena, .diags = diags},
        .path = path,
        .target_name = target ? target : "native",
        .frontend = {.module = &compilation->module},
        .passes = {.optimise = true, .target = &compilation->codegen.target},
        .codegen = {.prefix = ""},
    };
    return og_parse_target(compilation->target_name, &compilation->codegen.target, diags)
               ? compilation
               : NULL;
}

double og_seconds(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

static void begin_stage(og_compilation *compilation, const char *stage)
{
    if (compilation->on_stage)
        compilation->on_stage(compilation->watcher, stage);
    OG_PUSH(compilation->module.arena, compilation->timings, (og_timing){stage, -og_seconds()});
}

/* Passes `ok` on. */
static bool end_stage(og_compilation *compilation, bool ok)
{
    compilation->timings.items[compilation->timings.count - 1].seconds += og_seconds();
    if (compilation->on_stage)
        compilation->on_stage(compilation->watcher, NULL);
    return ok;
}

static bool infer(og_compilation *compilation)
{
    og_frontend *frontend = &compilation->frontend;
    if (compilation->text)
        return og_load_text(frontend, compilation->path, compilation->text, compilation->length);
    return og_load_file(frontend, compilation->path);
}

static bool run_pass(og_compilation *compilation, og_pass pass)
{
    if (pass == OG_PASS_INFER)
        return infer(compilation);
    bool ok = true;
    og_each (graph, compilation->module.graphs)
        ok &= pipeline[pass].run(*graph, &compilation->passes);
    return ok;
}

static bool verify(og_compilation *compilation, og_pass pass)
{
    og_diags *diags = compilation->module.diags;
    og_each (graph, compilation->module.graphs) {
        const og_program *program = (*graph)->program;
        if (!og_verify_graph(*graph, diags) || (program && !og_verify_program(program, diags)) ||
            (pass == OG_PASS_SCHEDULE && !og_verify_schedules(program, diags))) {
            og_note(diags, OG_NOWHERE, "the IR is invalid after '%s', which is a bug in opgraph",
                    og_pass_name(pass));
            return false;
        }
    }
    return true;
}

bool og_compile_through(og_compilation *compilation, og_pass last)
{
    for (; compilation->passes_done <= (int)last; compilation->passes_done++) {
        og_pass pass = (og_pass)compilation->passes_done;
        begin_stage(compilation, og_pass_name(pass));
        if (!end_stage(compilation, run_pass(compilation, pass) && verify(compilation, pass)))
            return false;
    }
    return true;
}

static bool begin_codegen(og_compilation *compilation)
{
    if (!og_compile_through(compilation, OG_PASS_PLAN))
        return false;
    if (compilation->module.graphs.count == 0)
        return og_error(compilation->module.diags, OG_NOWHERE, "'%s' has no graph to compile",
                        compilation->path);
    /* A WebAssembly module offers C nothing. */
    compilation->codegen.anonymous |= compilation->codegen.target.system == OG_NO_SYSTEM;
    compilation->codegen.unoptimised = !compilation->passes.optimise;
    begin_stage(compilation, "codegen");
    return true;
}

bool og_compile_to_code(og_compilation *compilation, og_code_form form, og_text *out)
{
    return begin_codegen(compilation) &&
           end_stage(compilation,
                     og_emit_code(&compilation->module, &compilation->codegen, form, out));
}

bool og_compile_to_file(og_compilation *compilation, const char *path)
{
    return begin_codegen(compilation) &&
           end_stage(compilation, og_link_to_file(&compilation->module, &compilation->codegen, path,
                                                  compilation->companion));
}

typedef struct image {
    int descriptor;
    void *handle;
} image;

static void unload(void *resource)
{
    image *library = resource;
    if (library->handle)
        dlclose(library->handle);
    if (library->descriptor >= 0)
        close(library->descriptor);
}

/* The loader knows a library by its path, and may have kept an earlier one that had this
 * descriptor's number, so the descriptor moves until its path is new. */
static bool open_image(image *library, og_diags *diags)
{
    char path[64];
    for (;;) {
        snprintf(path, sizeof path, "/proc/self/fd/%d", library->descriptor);
        void *earlier = dlopen(path, RTLD_NOW | RTLD_NOLOAD);
        if (!earlier)
            break;
        dlclose(earlier);
        int moved = fcntl(library->descriptor, F_DUPFD_CLOEXEC, library->descriptor + 1);
        if (moved < 0)
            return og_error(diags, OG_NOWHERE, "cannot load the library: %s", strerror(errno));
        close(library->descriptor);
        library->descriptor = moved;
    }
    library->handle = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    return library->handle || og_error(diags, OG_NOWHERE, "cannot load the library: %s", dlerror());
}

bool og_compile_and_load(og_compilation *compilation, og_arena *owner, og_loaded *loaded)
{
    image *library = OG_NEW(owner, image);
    library->descriptor = -1;
    og_arena_defer(owner, unload, library);

    if (compilation->codegen.target.architecture != OG_HOST_ARCHITECTURE ||
        compilation->codegen.target.system != OG_LINUX)
        return og_error(compilation->module.diags, OG_NOWHERE,
                        "this machine cannot run code for %s; build a library instead",
                        compilation->codegen.target.triple);
    compilation->codegen.anonymous = true;
    if (!begin_codegen(compilation))
        return false;
    library->descriptor = og_link_in_memory(&compilation->module, &compilation->codegen);
    if (!end_stage(compilation, library->descriptor >= 0) ||
        !open_image(library, compilation->module.diags))
        return false;

#define FIND(function) ((__typeof__(function) *)dlsym(library->handle, #function))
    *loaded = (og_loaded){
        .handle = library->handle,
        .descriptor = dlsym(library->handle, "og_library"),
        .create_context = FIND(og_context_create),
        .destroy_context = FIND(og_context_destroy),
        .threads = FIND(og_context_threads),
        .set_threads = FIND(og_context_set_threads),
        .set_seed = FIND(og_context_set_seed),
        .set_profiler = FIND(og_context_set_profiler),
        .last_error = FIND(og_last_error),
    };
#undef FIND
    return true;
}
