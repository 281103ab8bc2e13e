/* Prints a run's outputs, or writes them to files. */
#include "driver/command/run.h"

#include "driver/command/numpy_style.h"

#include <ctype.h>
#include <string.h>
#include <sys/stat.h>

enum { LONGEST_STEM = 240 }; /* a file's name may have 255 bytes */

/* NAME.npy, with `_` for all but letters and digits. Names such as 'a/b' and 'a.b' would then share
 * a file, so later ones get a number. */
static const char **paths_in_folder(const og_run *run)
{
    og_arena *arena = run->diags->arena;
    const char **paths = OG_ARRAY(arena, const char *, run->graph->outputs.count);
    og_map taken = {.arena = arena};
    for (int i = 0; i < run->graph->outputs.count; i++) {
        const char *name = run->graph->outputs.items[i].name;
        og_text stem = {.arena = arena};
        og_append(&stem, "%s/", run->destination);
        size_t most = stem.length + LONGEST_STEM;
        for (const unsigned char *c = (const unsigned char *)name; *c && stem.length < most; c++)
            if ((*c & 0xC0) != 0x80) /* one underscore for each character of UTF-8 */
                og_append(&stem, "%c", isalnum(*c) ? *c : '_');

        char *path = og_format(arena, "%s.npy", stem.chars);
        int number = 1;
        while (og_map_find(&taken, path, strlen(path)))
            path = og_format(arena, "%s_%d.npy", stem.chars, ++number);
        if (number > 1)
            og_note(run->diags, OG_NOWHERE, "output '%s' goes to '%s'", name, path);
        *og_map_slot(&taken, path, strlen(path)) = path;
        paths[i] = path;
    }
    return paths;
}

static bool write_npy_files(const og_run *run, const char *const *paths)
{
    int count = run->graph->outputs.count;
    og_output **files = OG_ARRAY(run->diags->arena, og_output *, count);
    bool ok = true;
    for (int i = 0; ok && i < count; i++) {
        files[i] = og_begin_output_and_folders(paths[i], 0666, run->diags);
        ok = files[i] && (run->write_npy ? run->write_npy(run, i, files[i])
                                         : og_write_npy(files[i], &run->outputs[i]));
    }
    return ok && og_publish_outputs(files, count);
}

static bool write_safetensors(const og_run *run)
{
    int count = run->graph->outputs.count;
    og_named_tensor *entries = OG_ARRAY(run->diags->arena, og_named_tensor, count);
    for (int i = 0; i < count; i++)
        entries[i] =
            (og_named_tensor){.name = run->graph->outputs.items[i].name, .tensor = run->outputs[i]};
    og_output *file = og_begin_output_and_folders(run->destination, 0666, run->diags);
    return file && og_write_safetensors(file, entries, count) && og_publish_outputs(&file, 1);
}

static void print_outputs(const og_run *run)
{
    for (int i = 0; i < run->graph->outputs.count; i++) {
        const og_tensor *output = &run->outputs[i];
        og_append(run->out, "%s: %s =%c", run->graph->outputs.items[i].name,
                  og_tensor_type_text(run->diags->arena, output), output->rank ? '\n' : ' ');
        og_print_like_numpy(run->out, output);
        og_append(run->out, "\n");
    }
}

static bool names_file(const char *path, const char *extension)
{
    struct stat status;
    return og_has_extension(path, extension) &&
           (stat(path, &status) != 0 || !S_ISDIR(status.st_mode));
}

bool og_deliver_outputs(og_run *run)
{
    if (!run->destination) {
        print_outputs(run);
        return true;
    }
    if (names_file(run->destination, ".safetensors"))
        return write_safetensors(run);
    bool one_file = names_file(run->destination, ".npy");
    if (names_file(run->destination, ".npz") || (one_file && run->graph->outputs.count != 1))
        return og_error(run->diags, OG_NOWHERE,
                        "cannot write the outputs to '%s': give -o a folder, a .safetensors "
                        "file or, for a single output, a .npy file",
                        run->destination);
    if (one_file)
        return write_npy_files(run, &run->destination);
    return write_npy_files(run, paths_in_folder(run));
}
