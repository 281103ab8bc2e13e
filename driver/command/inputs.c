/* From the words of a command line to a graph's sizes and inputs. */
#include "driver/command/run.h"

#include "tensorio/convert.h"

#include <inttypes.h>
#include <string.h>

enum { UNKNOWN = -1 };

/* A .npy file given alone is the input that has the file's name. */
static const char *stem_of(og_arena *arena, const char *path)
{
    const char *slash = strrchr(path, '/'), *name = slash ? slash + 1 : path;
    const char *dot = strrchr(name, '.');
    return dot ? og_format(arena, "%.*s", (int)(dot - name), name) : name;
}

static bool read_word(const char *word, og_arguments *arguments, og_diags *diags)
{
    if (og_is_assignment(word))
        return og_add_setting(&arguments->named, word, diags);
    og_tensor_file *file = og_open_tensors(word, diags, OG_NOWHERE);
    if (!file)
        return false;
    if (file->entries.count != 1 || file->entries.items[0].name) {
        OG_PUSH(diags->arena, arguments->files, file);
        return true;
    }
    og_tensor *tensor = OG_NEW(diags->arena, og_tensor);
    OG_PUSH(diags->arena, arguments->named,
            (og_setting){.name = stem_of(diags->arena, word), .tensor = tensor});
    return og_read_tensor(file, NULL, tensor, diags, OG_NOWHERE);
}

bool og_read_arguments(og_words words, og_arguments *arguments, og_diags *diags)
{
    bool ok = true;
    og_each (word, words)
        ok &= read_word(*word, arguments, diags);
    return ok;
}

static void offer_arguments(og_compilation *compilation, og_arguments *arguments)
{
    og_diags *diags = compilation->module.diags;
    og_frontend *frontend = &compilation->frontend;
    int fixed = frontend->setting_count;
    og_settings all = {0};
    for (int i = 0; i < fixed; i++)
        OG_PUSH(diags->arena, all, frontend->settings[i]);
    og_each (setting, arguments->named)
        OG_PUSH(diags->arena, all, *setting);
    og_each (file, arguments->files) {
        og_each (entry, (*file)->entries) {
            /* An unreadable tensor is an error only if an input turns out to need it. */
            og_diags unheard = {.arena = diags->arena};
            og_tensor *tensor = OG_NEW(diags->arena, og_tensor);
            if (og_read_tensor(*file, entry->name, tensor, &unheard, OG_NOWHERE))
                OG_PUSH(diags->arena, all, (og_setting){.name = entry->name, .tensor = tensor});
        }
    }
    og_each (setting, all)
        setting->if_needed = setting - all.items >= fixed;

    frontend->settings = all.items;
    frontend->setting_count = all.count;
    if (all.items)
        arguments->named.items = all.items + fixed;
}

bool og_infer_with_arguments(og_compilation *compilation, og_arguments *arguments)
{
    if (og_is_onnx_path(compilation->path))
        offer_arguments(compilation, arguments);
    return og_compile_through(compilation, OG_PASS_INFER);
}

typedef struct binder {
    og_run *run;
    og_arena *arena;
    og_diags *diags;
    const og_arguments *arguments;
    og_map given;              /* the og_setting for each name */
    const og_port **size_from; /* for each size, the input that it was read from, or NULL */
} binder;

static const og_setting *find_given(const binder *bind, const char *name)
{
    return og_map_find(&bind->given, name, strlen(name));
}

static bool disagree(const binder *bind, const og_port *port, const og_tensor *tensor,
                     const char *why)
{
    return og_error(bind->diags, port->span, "'%s' is %s, but is given %s%s", port->name,
                    og_type_text(bind->arena, port->dtype, port->shape),
                    og_tensor_type_text(bind->arena, tensor), why);
}

static bool check_names(binder *bind)
{
    const og_graph *graph = bind->run->graph;
    og_words names = {0};
    og_map known = {.arena = bind->arena};
    og_each (port, graph->inputs)
        OG_PUSH(bind->arena, names, port->name);
    og_each (size, graph->sizes)
        OG_PUSH(bind->arena, names, (*size)->name);
    og_each (name, names)
        *og_map_slot(&known, *name, strlen(*name)) = (void *)name;

    bool ok = true;
    og_each (setting, bind->arguments->named) {
        const char *name = setting->name;
        void **slot = og_map_slot(&bind->given, name, strlen(name));
        if (*slot)
            ok = og_error(bind->diags, OG_NOWHERE, "'%s' is given twice", name);
        else if (!setting->used && !og_map_find(&known, name, strlen(name)))
            ok = og_error(bind->diags, OG_NOWHERE, "graph '%s' has no input or size named '%s'%s",
                          graph->name, name, og_suggest_word(bind->arena, name, names));
        *slot = setting;
    }
    return ok;
}

static og_tensor_file *find_file(const binder *bind, const char *name)
{
    og_each (file, bind->arguments->files)
        if (og_has_tensor(*file, name))
            return *file;
    return NULL;
}

/* What a word gives for `name`, or else a file. One of them must. `dtype` is for a literal. */
static bool read_given(const binder *bind, const char *name, og_dtype dtype, og_tensor *tensor)
{
    const og_setting *setting = find_given(bind, name);
    if (!setting)
        return og_read_tensor(find_file(bind, name), name, tensor, bind->diags, OG_NOWHERE);
    const og_tensor *given = setting->tensor;
    if (!given) {
        og_module *scratch = OG_NEW(bind->arena, og_module);
        *scratch = (og_module){.arena = bind->arena, .diags = bind->diags};
        given = og_read_literal(scratch, setting->name, setting->text, dtype);
    }
    if (given)
        *tensor = *given;
    return given != NULL;
}

static bool find_input(const binder *bind, const og_port *port, og_tensor *tensor)
{
    if (find_given(bind, port->name) || find_file(bind, port->name))
        return read_given(bind, port->name, port->dtype, tensor);
    og_error(bind->diags, port->span, "input '%s' (%s) is not given; add %s=%s", port->name,
             og_type_text(bind->arena, port->dtype, port->shape), port->name,
             port->shape.rank ? "FILE.npy" : "VALUE");
    const og_tensor_file *file =
        bind->arguments->files.count ? bind->arguments->files.items[0] : NULL;
    if (file && file->entries.count)
        og_note(bind->diags, OG_NOWHERE,
                "'%s' has no tensor of that name; name another, as in %s=%s:%s", file->path,
                port->name, file->path, file->entries.items[0].name);
    return false;
}

static bool bind_input(const binder *bind, const og_port *port, og_tensor *tensor)
{
    if (!find_input(bind, port, tensor))
        return false;
    if (tensor->rank != port->shape.rank)
        return disagree(bind, port, tensor, "");
    const og_tensor *converted =
        og_convert_tensor(tensor, port->dtype, port->name, bind->diags, port->span);
    if (converted)
        *tensor = *converted;
    return converted != NULL;
}

static bool read_given_size(const binder *bind, const char *name, int64_t *size)
{
    og_tensor tensor;
    if (!read_given(bind, name, OG_I64, &tensor))
        return false;
    if (tensor.rank == 0 && og_dtype_is(tensor.dtype, OG_INTEGER))
        *size = og_scalar_to_int(og_tensor_at(&tensor, 0));
    return *size >= 0 ||
           og_error(bind->diags, OG_NOWHERE, "size '%s' must be one integer, 0 or more", name);
}

/* A size that is not given by name is the first extent that is just that size. */
static bool bind_sizes(binder *bind)
{
    og_run *run = bind->run;
    const og_graph *graph = run->graph;
    bool ok = true;
    for (int i = 0; i < graph->sizes.count; i++) {
        const char *name = graph->sizes.items[i]->name;
        run->sizes[i] = UNKNOWN;
        if (find_given(bind, name))
            ok &= read_given_size(bind, name, &run->sizes[i]);
    }
    for (int input = 0; input < graph->inputs.count; input++) {
        const og_port *port = &graph->inputs.items[input];
        for (int axis = 0; axis < port->shape.rank; axis++) {
            int i = og_size_position(graph, port->shape.extents[axis]);
            if (i != UNKNOWN && run->sizes[i] == UNKNOWN && !(port->free_axes >> axis & 1)) {
                run->sizes[i] = run->inputs[input].shape[axis];
                bind->size_from[i] = port;
            }
        }
    }
    for (int i = 0; ok && i < graph->sizes.count; i++) {
        const char *name = graph->sizes.items[i]->name;
        if (run->sizes[i] == UNKNOWN)
            ok = og_error(bind->diags, graph->span, "no input shows size '%s'; add %s=VALUE", name,
                          name);
    }
    return ok;
}

/* Finds an extent's value, and says on the way where each size in it came from. */
typedef struct extent_reader {
    const binder *bind;
    og_text origins;
    bool unknown;
} extent_reader;

static int64_t size_value(void *state, const og_expr *leaf)
{
    extent_reader *reader = state;
    const og_run *run = reader->bind->run;
    int i = og_size_position(run->graph, leaf);
    if (i == UNKNOWN) {
        reader->unknown = true;
        return 0;
    }
    og_append(&reader->origins, "%s %s is %" PRId64, reader->origins.length ? " and" : ", where",
              leaf->name, run->sizes[i]);
    if (reader->bind->size_from[i])
        og_append(&reader->origins, " (from '%s')", reader->bind->size_from[i]->name);
    return run->sizes[i];
}

static bool check_extents(const binder *bind, const og_port *port, const og_tensor *tensor)
{
    for (int axis = 0; axis < tensor->rank; axis++) {
        extent_reader reader = {.bind = bind, .origins.arena = bind->arena};
        int64_t extent;
        bool fits = og_expr_evaluate(port->shape.extents[axis], size_value, &reader, &extent);
        if (reader.unknown)
            return og_error(bind->diags, port->span,
                            "'%s' has an extent that is not made of the graph's sizes", port->name);
        if (!(port->free_axes >> axis & 1) && (!fits || extent != tensor->shape[axis]))
            return disagree(bind, port, tensor, reader.origins.length ? reader.origins.chars : "");
    }
    return true;
}

bool og_bind_arguments(og_run *run, const og_arguments *arguments)
{
    const og_graph *graph = run->graph;
    og_arena *arena = run->diags->arena;
    binder bind = {.run = run,
                   .arena = arena,
                   .diags = run->diags,
                   .arguments = arguments,
                   .given.arena = arena,
                   .size_from = OG_ARRAY(arena, const og_port *, graph->sizes.count)};
    run->sizes = OG_ARRAY(arena, int64_t, graph->sizes.count);
    run->inputs = OG_ARRAY(arena, og_tensor, graph->inputs.count);
    run->outputs = OG_ARRAY(arena, og_tensor, graph->outputs.count);

    bool ok = check_names(&bind);
    for (int i = 0; i < graph->inputs.count; i++)
        ok &= bind_input(&bind, &graph->inputs.items[i], &run->inputs[i]);
    if (!ok || !bind_sizes(&bind))
        return false;
    for (int i = 0; i < graph->inputs.count; i++)
        ok &= check_extents(&bind, &graph->inputs.items[i], &run->inputs[i]);
    return ok;
}
