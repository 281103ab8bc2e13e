#include "driver/command/command.h"
#include "driver/command/ranks.h"

#include "ir/graph/placements.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

enum { EXIT_MISUSE = 2 };

const og_command og_commands[] = {
    {"check", og_check_command, .takes_file = true, .options = OG_TAKES_COMPILING, .usage = "FILE",
     .summary = "Report every error, or else print each graph's signature",
     .description = "Reports every error in FILE, a .og or .onnx file. If there is none, prints "
                    "the inferred signature of each graph."},
    {"build", og_build_command, .takes_file = true,
     .options = OG_TAKES_COMPILING | OG_TAKES(OUTPUT) | OG_TAKES(WEIGHTS) | OG_TAKES(ANONYMOUS) |
                OG_TAKES(DEPFILE) | OG_TAKES(OFFER),
     .usage = "FILE -o OUT", .summary = "Write a library and its C header",
     .description = "Compiles every graph in FILE into OUT, which ends in .so, .a or .o (or .dll "
                    "or .wasm, for those targets), and "
                    "writes a header beside it: libk.so gives k.h. A .so or .a contains the "
                    "runtime, and needs only the C library."},
    {"run", og_run_command, .takes_file = true, .most_operands = -1,
     .options = OG_TAKES_COMPILING | OG_TAKES(OUTPUT) | OG_TAKES(THREADS) | OG_TAKES(SEED) |
                OG_TAKES(EVALUATE) | OG_TAKES(BATCH),
     .usage = "FILE [NAME=VALUE | TENSORS]... [-o DIR]",
     .summary = "Compile a graph and run it on tensor files",
     .description = "Compiles a graph and runs it. VALUE is a literal, such as 3 or [1,2], or a "
                    ".npy, .npz or safetensors file. A file given alone supplies inputs by name. "
                    "The outputs are printed, or with -o written to DIR/NAME.npy; if the path "
                    "ends in .safetensors or .npy, they go to that one file."},
    {"dump", og_dump_command, .takes_file = true,
     .options = OG_TAKES_COMPILING | OG_TAKES(OUTPUT) | OG_TAKES(AFTER) | OG_TAKES(EMIT),
     .usage = "FILE [--after PASS] [--emit FORM]", .summary = "Print the IR, or generated code",
     .description =
         "Prints FILE as the compiler sees it: by default in the language, after "
         "fold; as kernels after fuse or plan; and with their schedules after schedule."},
    {"explain", og_explain_command, .takes_file = true, .most_operands = -1,
     .options = OG_TAKES_COMPILING | OG_TAKES(OUTPUT) | OG_TAKES(JSON),
     .usage = "FILE [SIZE=VALUE]... [-o report.html]",
     .summary = "Say what was folded and fused, what was not and why, and the memory used",
     .description = "Lists each kernel with its source lines, bytes and operations, then the "
                    "folds, the edges that were not fused, the workspace and the collectives. "
                    "Sizes that are given turn formulas into numbers. An output that ends in "
                    ".html is an interactive report in one file, which needs Graphviz."},
    {"bench", og_bench_command, .takes_file = true, .most_operands = -1,
     .options = OG_TAKES_COMPILING | OG_TAKES(THREADS) | OG_TAKES(SEED) | OG_TAKES(JSON),
     .usage = "FILE [SIZE=VALUE | NAME=VALUE | TENSORS]...",
     .summary = "Time each graph and each of its kernels",
     .description = "Times each graph and each of its kernels, beside this machine's measured "
                    "copy bandwidth and arithmetic. Give every size. Inputs are random, unless "
                    "they are given as for run."},
    {"ops", og_ops_command, .most_operands = 1, .options = OG_TAKES(MARKDOWN), .usage = "[NAME]",
     .summary = "List the ops, or document one",
     .description = "Lists the ops by topic, or gives the signature and description of one."},
    {"help", og_help_command, .most_operands = 1, .options = OG_TAKES(MAN) | OG_TAKES(COMPLETION),
     .usage = "[COMMAND]", .summary = "Describe the program, or one command",
     .description = "Describes the program, or one command."},
    {0},
};

static bool wants_colour(void)
{
    const char *refused = getenv("NO_COLOR"), *terminal = getenv("TERM");
    return isatty(STDERR_FILENO) && !(refused && refused[0]) &&
           !(terminal && strcmp(terminal, "dumb") == 0);
}

void og_report(og_job *job)
{
    fputs(og_job_messages(job, wants_colour()), stderr);
    job->diags.list.count = 0;
}

bool og_flush(og_text *out, og_diags *diags)
{
    size_t length = out->length;
    out->length = 0;
    if (length && (fwrite(out->chars, 1, length, stdout) != length || fflush(stdout) != 0))
        return og_error(diags, OG_NOWHERE, "cannot write the output: %s", strerror(errno));
    return true;
}

typedef struct program {
    const char *const *words;
    int count;
    og_invocation invocation;
} program;

static void print_timings(const og_compilation *compilation)
{
    double total = 0;
    og_each (timing, compilation->timings) {
        fprintf(stderr, "%-8s %10.3f ms\n", timing->stage, 1e3 * timing->seconds);
        total += timing->seconds;
    }
    fprintf(stderr, "%-8s %10.3f ms\n", "total", 1e3 * total);
    og_cache_counts cache = og_layout_cache_counts(&compilation->module);
    if (cache.hits || cache.misses)
        fprintf(stderr, "layout inference cache: %" PRId64 " hits, %" PRId64 " misses\n",
                cache.hits, cache.misses);
}

static bool dispatch(og_invocation *invocation, const char *const *words, int count)
{
    if (count == 0) {
        og_text help = {.arena = invocation->diags->arena};
        og_write_help(&help, NULL);
        fputs(help.chars, stderr);
        invocation->misused = true;
        return false;
    }
    if (strcmp(words[0], "--version") == 0) {
        og_append(&invocation->out, "opgraph %s (LLVM %s)\n", OG_VERSION, OG_LLVM_VERSION);
        return true;
    }

    bool asks_for_help = strcmp(words[0], "--help") == 0 || strcmp(words[0], "-h") == 0;
    if (!og_choose_command(invocation, asks_for_help ? "help" : words[0]) ||
        !og_parse_words(invocation, words + 1, count - 1))
        return false;
    if (invocation->options[OG_OPTION_HELP]) {
        og_write_help(&invocation->out, invocation->command);
        return true;
    }
    if (invocation->command->takes_file && !invocation->file)
        return og_misuse(invocation, "'%s' needs a .og or .onnx file", invocation->command->name);

    bool ok = invocation->command->run(invocation);
    if (invocation->options[OG_OPTION_TIME] && invocation->compilation)
        print_timings(invocation->compilation);
    return ok;
}

static bool run_program(og_diags *diags, void *state)
{
    program *self = state;
    og_invocation *invocation = &self->invocation;
    *invocation = (og_invocation){.diags = diags, .out.arena = diags->arena};
    bool ok = dispatch(invocation, self->words, self->count);
    if (invocation->misused && invocation->command)
        og_note(diags, OG_NOWHERE, "usage: opgraph %s %s; --help says more",
                invocation->command->name, invocation->command->usage);
    return og_flush(&invocation->out, diags) && ok;
}

/* All of a run's outputs are open at once, so that either all appear or none. */
static void allow_many_open_files(void)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0) {
        limit.rlim_cur = limit.rlim_max;
        setrlimit(RLIMIT_NOFILE, &limit);
    }
}

int main(int argc, char **argv)
{
    og_prepare_signals();
    allow_many_open_files();

    og_job job = {0};
    program self = {.words = (const char *const *)argv + 1, .count = argc > 0 ? argc - 1 : 0};
    bool ok = og_do_job(&job, run_program, &self);
    og_report(&job);
    og_arena_release(&job.arena);
    if (!ok && self.invocation.command && strcmp(self.invocation.command->name, "run") == 0)
        og_abandon_ranks();
    return ok ? EXIT_SUCCESS : self.invocation.misused ? EXIT_MISUSE : EXIT_FAILURE;
}
