#include "driver/settings.h"

#include "tensorio/tensorio.h"

#include <limits.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static bool is_file(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 && !S_ISDIR(status.st_mode);
}

bool og_is_assignment(const char *word)
{
    return word[0] && strchr(word + 1, '=') && !is_file(word);
}

/* A file that happens to be called `3` or `true` does not change what n=3 means. */
static bool is_plain_literal(const char *text)
{
    static const char *const words[] = {"true", "false", "True", "False", "inf", "-inf", "nan"};
    for (int i = 0; i < OG_COUNT(words); i++)
        if (strcmp(text, words[i]) == 0)
            return true;
    return strpbrk(text, "0123456789") && !text[strspn(text, "0123456789+-.eE")];
}

/* So that a mistyped path is reported as a missing file, not as a bad literal. */
static bool looks_like_path(const char *text)
{
    return text[0] != '[' &&
           (strstr(text, ".np") || strstr(text, ".safetensors") || strchr(text, '/'));
}

/* Names from ONNX and paths may both contain '=', so this is the first one that a file follows,
 * or for a literal the last. */
static const char *find_separator(const char *word)
{
    for (const char *at = strchr(word + 1, '='); at; at = strchr(at + 1, '='))
        if (is_file(at + 1))
            return at;
    const char *last = strrchr(word, '=');
    return is_plain_literal(last + 1) || last[1] == '[' ? last : strchr(word + 1, '=');
}

/* Links are kept, so that a build which depends on the path notices when one changes. */
static const char *from_current_folder(og_arena *arena, const char *path)
{
    char folder[PATH_MAX];
    return path[0] != '/' && getcwd(folder, sizeof folder) ? og_format(arena, "%s/%s", folder, path)
                                                           : path;
}

static bool read_from_file(og_setting *setting, const char *path, og_diags *diags)
{
    const char *key = NULL;
    for (const char *colon = strchr(path, ':'); colon && !is_file(path);
         colon = strchr(colon + 1, ':')) {
        const char *before = og_format(diags->arena, "%.*s", (int)(colon - path), path);
        if (is_file(before)) {
            path = before;
            key = colon + 1;
        }
    }

    og_tensor_file *file = og_open_tensors(path, diags, OG_NOWHERE);
    if (!file)
        return false;
    if (!key && file->entries.count != 1)
        key = setting->name;
    og_tensor *tensor = OG_NEW(diags->arena, og_tensor);
    setting->tensor = tensor;
    if (!og_read_tensor(file, key, tensor, diags, OG_NOWHERE))
        return false;
    tensor->path = from_current_folder(diags->arena, path); /* a dump shows a `load` of it */
    tensor->key = key ? key : file->entries.items[0].name;
    return true;
}

bool og_add_setting(og_settings *settings, const char *word, og_diags *diags)
{
    if (!word[0] || !strchr(word + 1, '='))
        return og_error(diags, OG_NOWHERE, "expected NAME=VALUE, not '%s'", word);
    const char *separator = find_separator(word), *value = separator + 1;
    og_setting setting = {.name = og_format(diags->arena, "%.*s", (int)(separator - word), word)};
    if (!value[0])
        return og_error(diags, OG_NOWHERE, "'%s' is given no value", setting.name);

    if (is_plain_literal(value) || (!is_file(value) && !looks_like_path(value)))
        setting.text = value;
    else if (!read_from_file(&setting, value, diags))
        return false;
    OG_PUSH(diags->arena, *settings, setting);
    return true;
}
