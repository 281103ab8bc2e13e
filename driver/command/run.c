/* opgraph run. */
#include "driver/command/run.h"

#include "driver/command/ranks.h"
#include "ir/eval/eval.h"
#include "ir/graph/placements.h"
#include "support/unicode.h"

#include <errno.h>
#include <string.h>

/* What the runs of one file share. */
typedef struct runner {
    og_compilation *compilation;
    og_graph *signatures; /* for each graph, as it was before the passes changed it */
    bool evaluate;
    og_loaded library; /* once it is needed */
} runner;

static void keep_signatures(runner *self)
{
    og_module *module = &self->compilation->module;
    self->signatures = OG_ARRAY(module->arena, og_graph, module->graphs.count);
    for (int i = 0; i < module->graphs.count; i++) {
        og_graph *copy = &self->signatures[i];
        *copy = *module->graphs.items[i];
        copy->inputs.items =
            og_copy(module->arena, copy->inputs.items, (size_t)copy->inputs.count, sizeof(og_port));
        copy->outputs.items = og_copy(module->arena, copy->outputs.items,
                                      (size_t)copy->outputs.count, sizeof(og_port));
    }
}

/* The graph's position in the module, or -1 after an error. */
static int choose_graph(const runner *self, og_invocation *invocation)
{
    const char *wanted = invocation->options[OG_OPTION_GRAPH], *path = self->compilation->path;
    int count = self->compilation->module.graphs.count;
    for (int i = 0; i < count; i++)
        if (wanted ? strcmp(self->signatures[i].name, wanted) == 0 : count == 1)
            return i;

    og_text names = {.arena = invocation->diags->arena};
    for (int i = 0; i < count; i++)
        og_append(&names, "%s%s", i ? ", " : "", self->signatures[i].name);
    if (count == 0)
        og_error(invocation->diags, OG_NOWHERE, "'%s' has no graph to run", path);
    else if (wanted)
        og_error(invocation->diags, OG_NOWHERE, "'%s' has no graph named '%s', only %s", path,
                 wanted, names.chars);
    else
        og_misuse(invocation, "'%s' has several graphs, so choose one with --graph: %s", path,
                  names.chars);
    return -1;
}

static bool load_library(runner *self)
{
    if (self->evaluate || self->library.handle)
        return true;
    return og_compile_and_load(self->compilation, self->compilation->module.arena, &self->library);
}

/* On a copy of the graph, so that the results and errors are this run's own. */
static bool evaluate(og_run *run)
{
    og_arena *arena = run->diags->arena;
    og_graph graph = *run->graph;
    og_module module = *graph.module;
    module.diags = run->diags;
    graph.module = &module;
    graph.arena = arena;

    const og_tensor **inputs = OG_ARRAY(arena, const og_tensor *, graph.inputs.count);
    const og_tensor **outputs = OG_ARRAY(arena, const og_tensor *, graph.outputs.count);
    for (int i = 0; i < graph.inputs.count; i++)
        inputs[i] = &run->inputs[i];
    if (!og_eval_graph(&graph, run->sizes, inputs, run->seed, outputs))
        return false;
    for (int i = 0; i < graph.outputs.count; i++)
        run->outputs[i] = *outputs[i];
    return true;
}

/* Compiling comes after the inputs are checked, so that a mistake in them is reported at once. */
static bool run_once(runner *self, og_invocation *invocation, const og_arguments *arguments)
{
    og_run run = {.diags = invocation->diags,
                  .destination = invocation->options[OG_OPTION_OUTPUT],
                  .out = &invocation->out};
    if (!og_read_call_options(invocation, &run.threads, &run.seed))
        return false;
    int position = choose_graph(self, invocation);
    if (position < 0)
        return false;
    run.graph = &self->signatures[position];
    if (!og_bind_arguments(&run, arguments) || !load_library(self))
        return false;
    if (self->evaluate)
        return evaluate(&run) && og_deliver_outputs(&run);

    run.library = &self->library;
    run.descriptor = self->library.descriptor->graphs[position];
    if (run.descriptor->rank_count != 0)
        return og_run_on_ranks(&run);
    return og_call_library(&run) && og_deliver_outputs(&run);
}

/* One line of a batch: a run with its own memory and messages. */
typedef struct batch_line {
    runner *runner;
    const og_invocation *whole;
    const og_arguments *shared; /* from the command line */
    char *text;
} batch_line;

static bool is_blank(const char *text)
{
    return text[strspn(text, " \t")] == '\0';
}

/* A model is compiled before any line is read, so a line cannot change what is compiled in. */
static void note_ignored_tensors(const runner *self, const og_tensor_file *file, og_diags *diags)
{
    og_each (entry, file->entries) {
        bool is_input = false;
        og_each (port, self->signatures[0].inputs)
            is_input |= strcmp(port->name, entry->name) == 0;
        if (!is_input)
            og_note(diags, OG_NOWHERE,
                    "'%s' in '%s' is ignored: it is no input of the model as it was compiled, with "
                    "the command's own arguments",
                    entry->name, file->path);
    }
}

static bool run_line(og_diags *diags, void *state)
{
    const batch_line *line = state;
    og_command command = *line->whole->command;
    command.options = OG_TAKES(GRAPH) | OG_TAKES(OUTPUT) | OG_TAKES(THREADS) | OG_TAKES(SEED);
    og_invocation invocation = {
        .command = &command, .diags = diags, .file = line->whole->file, .out.arena = diags->arena};
    memcpy((void *)invocation.options, (const void *)line->whole->options,
           sizeof invocation.options);

    og_words words = {0};
    for (char *rest = line->text, *word; (word = strsep(&rest, "\t"));)
        if (!is_blank(word))
            OG_PUSH(diags->arena, words, word);

    og_arguments arguments = {0};
    og_each (setting, line->shared->named)
        OG_PUSH(diags->arena, arguments.named, *setting);
    if (!og_parse_words(&invocation, words.items, words.count) ||
        !og_read_arguments(invocation.operands, &arguments, diags))
        return false;
    if (og_is_onnx_path(line->whole->file))
        og_each (file, arguments.files)
            note_ignored_tensors(line->runner, *file, diags);
    og_each (file, line->shared->files) /* last, so that the line's own are searched first */
        OG_PUSH(diags->arena, arguments.files, *file);
    return run_once(line->runner, &invocation, &arguments) && og_flush(&invocation.out, diags);
}

static bool run_batch(runner *self, og_invocation *invocation, const og_arguments *shared,
                      const char *path)
{
    og_bytes list;
    if (!og_map_file(path, &list, invocation->diags, OG_NOWHERE) || !load_library(self))
        return false;

    og_text text = {.arena = invocation->diags->arena};
    if (!og_decode_text(&text, (const char *)list.data, list.size))
        return og_error(invocation->diags, OG_NOWHERE, "cannot decode '%s': %s", path,
                        strerror(errno));

    bool ok = true;
    char *rest = text.chars;
    for (size_t number = 1; rest; number++) {
        batch_line line = {self, invocation, shared, strsep(&rest, "\n")};
        if (is_blank(line.text))
            continue;

        og_job job = {0};
        bool done = og_do_job(&job, run_line, &line);
        og_report(&job);
        og_arena_release(&job.arena);
        if (!done)
            ok = og_error(invocation->diags, OG_NOWHERE, "line %zu of '%s' failed", number, path);
        if (!done && !self->compilation->passes.single_process)
            break; /* the other ranks may be waiting for this one */
    }
    return ok;
}

/* It knows only primitives, and is to round as compiled code does. */
static bool prepare_for_evaluator(og_graph *graph, og_pass_options options)
{
    options.optimise = false;
    return og_fold(graph, &options) && og_shard(graph, &options) &&
           og_lower_composites(graph, &options) && og_quantize(graph, &options);
}

bool og_run_command(og_invocation *invocation)
{
    const char *batch = invocation->options[OG_OPTION_BATCH];
    runner *self = OG_NEW(invocation->diags->arena, runner);
    self->evaluate = invocation->options[OG_OPTION_EVALUATE];
    og_compilation *compilation = self->compilation = og_begin_compilation(invocation);
    og_arguments arguments = {0};
    if (!compilation || !og_read_arguments(invocation->operands, &arguments, invocation->diags))
        return false;
    if (!og_infer_with_arguments(compilation, &arguments))
        return false;
    compilation->passes.single_process = self->evaluate || !og_launched_by_mpi();
    og_each (graph, compilation->module.graphs) {
        if (og_is_global(*graph) && !og_launched_by_mpi())
            og_note(invocation->diags, OG_NOWHERE,
                    "'%s' has placements, but without mpirun it runs whole on one process",
                    (*graph)->name);
        if (self->evaluate && !prepare_for_evaluator(*graph, compilation->passes))
            return false;
    }
    keep_signatures(self);
    if (!(batch ? run_batch(self, invocation, &arguments, batch)
                : run_once(self, invocation, &arguments)))
        return false;
    og_leave_ranks(&self->library);
    return true;
}
