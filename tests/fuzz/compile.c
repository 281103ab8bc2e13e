/* Takes a file through the pipeline, and decides what counts as a finding. */
#include "tests/fuzz/fuzz.h"

#include "driver/job.h"
#include "ir/graph/print.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#ifdef __aarch64__
#define HOST_ARCHITECTURE OG_AARCH64
#else
#define HOST_ARCHITECTURE OG_X86_64
#endif

/* A few lines may legally unroll into a graph that LLVM needs minutes for. */
enum { MOST_NODES_COMPILED = 2000 };

static const char *const targets[FUZZ_VARIANTS / 2] = {
    "x86-64-v3", "x86-64-v4", "aarch64", "cuda", "wasm32", "x86-64-v3-windows"};

void fuzz_finding(const char *what, const char *details)
{
    fprintf(stderr, "finding: %s\n%s", what, details);
    abort();
}

static bool is_small(const og_module *module)
{
    int64_t nodes = 0;
    og_each (graph, module->graphs)
        nodes += (*graph)->nodes.count;
    return nodes <= MOST_NODES_COMPILED;
}

static fuzz_reach compile(og_compilation *compilation, fuzz_reach goal)
{
    og_module *module = &compilation->module;
    og_text dumps = {.arena = module->arena};
    if (!og_compile_through(compilation, OG_PASS_INFER) || module->graphs.count == 0)
        return FUZZ_REFUSED;
    if (!is_small(module))
        return FUZZ_READ;
    og_print_module(&dumps, module);
    if (!og_compile_through(compilation, OG_PASS_PLAN))
        return FUZZ_READ;
    og_print_dot(&dumps, module);
    og_each (graph, module->graphs)
        og_print_program(&dumps, (*graph)->program);

    /* An archive has the code, the weights and a header, and needs no linker. It does need the
     * target's runtime, which a build may lack for any but its own. */
    bool ok = goal == FUZZ_LLVM_IR ? og_compile_to_code(compilation, OG_CODE_LLVM, &dumps)
              : compilation->codegen.target.architecture == HOST_ARCHITECTURE &&
                      compilation->codegen.target.system == OG_LINUX
                  ? og_compile_to_file(compilation, fuzz_path(module->arena, "libout.a"))
                  : og_compile_to_code(compilation, OG_CODE_OBJECT, &dumps);
    return ok ? goal : FUZZ_READ;
}

void fuzz_compile(fuzz_case *test, const char *name, og_bytes contents, og_setting *setting)
{
    const char *path = fuzz_save(test->diags->arena, name, contents);
    og_compilation *compilation = og_new_compilation(path, targets[test->variant / 2], test->diags);
    compilation->passes.optimise = test->variant % 2 == 0;
    compilation->codegen.debug_info = compilation->codegen.separate_weights =
        test->variant % 3 == 1;
    compilation->frontend.settings = setting;
    compilation->frontend.setting_count = setting != NULL;

    test->diags->error_count = 0; /* a file's other tensors may have been refused */
    test->reached = compile(compilation, test->goal);
    bool has_errors = test->diags->error_count > 0;
    if (test->reached >= FUZZ_LLVM_IR && has_errors)
        fuzz_finding("code was generated despite an error", "");
    if (test->reached < FUZZ_LLVM_IR && !has_errors && compilation->module.graphs.count &&
        is_small(&compilation->module))
        fuzz_finding("a compilation failed without an error", "");
}

typedef struct attempt {
    const fuzz_reader *reader;
    fuzz_case test;
} attempt;

static bool read_input(og_diags *diags, void *state)
{
    attempt *self = state;
    self->test.diags = diags;
    self->reader->read(&self->test);
    return true;
}

fuzz_reach fuzz_run(const fuzz_reader *reader, fuzz_case test)
{
    static const char our_fault[] = "internal error";
    og_job job = {0};
    attempt self = {reader, test};
    fuzz_confine(true);
    og_do_job(&job, read_input, &self);
    fuzz_confine(false);

    const char *messages = og_job_messages(&job, false);
    if (test.messages)
        og_append(test.messages, "%s", messages);
    if (job.exhausted)
        fuzz_finding("a small input used up the memory", "");
    og_each (diag, job.diags.list)
        if (strncmp(diag->message, our_fault, strlen(our_fault)) == 0 &&
            !memmem(test.input.data, test.input.size, our_fault, strlen(our_fault)))
            fuzz_finding(targets[test.variant / 2], messages);
    og_arena_release(&job.arena);
    return self.test.reached;
}
