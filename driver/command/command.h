/* The commands and their options: two tables, which parsing, --help, the manual page and shell
 * completion all come from. */
#ifndef OG_DRIVER_COMMAND_COMMAND_H
#define OG_DRIVER_COMMAND_COMMAND_H

#include "driver/job.h"
#include "driver/pipeline.h"

/* X(id, spelling, what its value is called or NULL, the values to suggest or NULL, help) */
/* clang-format off */
#define OG_OPTIONS(X) \
    X(OUTPUT,   "-o",         "PATH",       NULL, "Where to write; --output is the same.") \
    X(AFTER,    "--after",    "PASS",       "infer fold shard batchnorm lower quantize precompute fuse schedule plan all", "Stop after this pass; all shows each in turn.") \
    X(EMIT,     "--emit",     "FORM",       "og kernels schedule dot llvm asm ptx", "What to print.") \
    X(TARGET,   "--target",   "TARGET",     "native x86-64-v3 x86-64-v4 x86-64-v3,x86-64-v4 aarch64 cuda cuda:sm_90 cuda:tf32 wasm32 x86-64-v3-windows x86-64-v4-windows aarch64-windows", "The machine to compile for.") \
    X(SET,      "--set",      "NAME=VALUE", NULL, "Fix a size, an input or a mesh extent at compile time. VALUE is a literal or a tensor file.") \
    X(OFFER,    "--offer",    "NAME=VALUE", NULL, "As --set, but only if a model needs that input at compile time.") \
    X(STATE,    "--state",    "IN=OUT",     NULL, "Make an input and an output one tensor, updated in place. One * on each side pairs many.") \
    X(CACHE,    "--cache",    "DTYPE",      "f32 f16", "Keep in this dtype the f32 states that rows are appended to.") \
    X(GRAPH,    "--graph",    "NAME",       NULL, "Use only this graph of the file.") \
    X(O0,       "-O0",        NULL,         NULL, "Do no optional folding, and no fusion.") \
    X(QUANTIZE, "--quantize", "FORMAT",     "int8 int4", "Round the weights of products and embeddings now, and their activations at run time.") \
    X(PRECISION,"--precision", "DTYPE",     "f32 bf16", "Let f32 products round their operands to this.") \
    X(DEBUG,    "-g",         NULL,         NULL, "Map kernels to their source lines, for debuggers and profilers.") \
    X(PREFIX,   "--prefix",   "TEXT",       NULL, "Put this before every C name.") \
    X(WEIGHTS,  "--separate-weights", NULL, NULL, "Put the weights in a mapped file beside the library.") \
    X(ANONYMOUS,"--anonymous", NULL,        NULL, "Export only the descriptor and write no header, as bindings need.") \
    X(DEPFILE,  "--depfile",  "PATH",       NULL, "List the files that were read, for Make or Ninja.") \
    X(THREADS,  "--threads",  "COUNT",      NULL, "Use this many threads, rather than every permitted core.") \
    X(SEED,     "--seed",     "NUMBER",     NULL, "Start the random generator from this, rather than 0.") \
    X(EVALUATE, "--evaluate", NULL,         NULL, "Use the slow reference evaluator, and generate no code.") \
    X(BATCH,    "--batch",    "PATH",       NULL, "Compile once, and do one run for each line of this file.") \
    X(JSON,     "--json",     NULL,         NULL, "Print JSON.") \
    X(MARKDOWN, "--markdown", NULL,         NULL, "Print the whole reference as Markdown.") \
    X(MAN,      "--man",      NULL,         NULL, "Print the manual page.") \
    X(COMPLETION, "--completion", NULL,     NULL, "Print the completion script for bash.") \
    X(TIME,     "--time-passes", NULL,      NULL, "Report how long each stage took.") \
    X(HELP,     "--help",     NULL,         NULL, "Describe the command.")
/* clang-format on */

typedef enum og_option {
#define X(id, spelling, value, choices, help) OG_OPTION_##id,
    OG_OPTIONS(X)
#undef X
} og_option;

enum { OG_OPTION_COUNT = OG_OPTION_HELP + 1 };

typedef struct og_option_info {
    const char *spelling, *value, *choices, *help;
} og_option_info;

extern const og_option_info og_option_table[OG_OPTION_COUNT];

/* One bit for each option. */
typedef uint64_t og_option_set;
#define OG_TAKES(id) ((og_option_set)1 << OG_OPTION_##id)
/* Those that og_begin_compilation reads. */
#define OG_TAKES_COMPILING                                                                 \
    (OG_TAKES(TARGET) | OG_TAKES(SET) | OG_TAKES(GRAPH) | OG_TAKES(O0) | OG_TAKES(DEBUG) | \
     OG_TAKES(PREFIX) | OG_TAKES(TIME) | OG_TAKES(QUANTIZE) | OG_TAKES(PRECISION) |        \
     OG_TAKES(STATE) | OG_TAKES(CACHE))

typedef OG_LIST(const char *) og_words;

/* A command line, taken apart. */
typedef struct og_invocation {
    const struct og_command *command;
    og_diags *diags;
    const char *file;                     /* for a command that takes one */
    og_words operands;                    /* the other words that are not options */
    const char *options[OG_OPTION_COUNT]; /* the last value given, "" for a flag, or NULL */
    og_words settings;                    /* every --set */
    og_words offers;                      /* and every --offer */
    og_labels states;                     /* and every --state */
    og_text out;                          /* printed when the command ends */
    og_compilation *compilation;          /* set by og_begin_compilation */
    bool misused;                         /* the exit status is 2 */
} og_invocation;

typedef struct og_command {
    const char *name;
    bool (*run)(og_invocation *invocation);
    bool takes_file;
    int most_operands; /* after the file; -1 for any number */
    og_option_set options;
    const char *usage, *summary, *description;
} og_command;

/* The last has no name. */
extern const og_command og_commands[];

bool og_check_command(og_invocation *invocation);
bool og_build_command(og_invocation *invocation);
bool og_run_command(og_invocation *invocation);
bool og_dump_command(og_invocation *invocation);
bool og_explain_command(og_invocation *invocation);
bool og_bench_command(og_invocation *invocation);
bool og_ops_command(og_invocation *invocation);
bool og_help_command(og_invocation *invocation);

/* Sets the invocation's command, or reports that there is none of that name. */
bool og_choose_command(og_invocation *invocation, const char *name);
/* Sorts words into the invocation's file, operands and options. */
bool og_parse_words(og_invocation *invocation, const char *const *words, int count);

/* Reports bad usage, and returns false. */
bool og_misuse(og_invocation *invocation, const char *format, ...)
    __attribute__((format(printf, 2, 3)));
/* --threads and --seed. Leaves each alone if it is not given. */
bool og_read_call_options(og_invocation *invocation, uint64_t *threads, uint64_t *seed);
/* In either case. `extension` has its dot, and `path` may be NULL. */
bool og_has_extension(const char *path, const char *extension);
/* "; did you mean 'x'?" for the nearest of the candidates, or "" if none is near. */
const char *og_suggest_word(og_arena *arena, const char *word, og_words candidates);

/* A compilation of the invocation's file with its options, on which no pass has run yet. It shows
 * its progress on a terminal. NULL after reporting an error. */
og_compilation *og_begin_compilation(og_invocation *invocation);
void og_show_progress(og_compilation *compilation);

void og_prepare_signals(void);

/* A command's --help, or with NULL the program's. */
void og_write_help(og_text *out, const og_command *command);

/* Prints the job's messages to standard error, and forgets them. */
void og_report(og_job *job);
/* Prints text to standard output, and empties it. */
bool og_flush(og_text *out, og_diags *diags);

#endif
