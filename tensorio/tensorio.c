/* Tells the formats apart, and finds tensors by name. */
#include "tensorio/formats.h"

#include <inttypes.h>
#include <string.h>

enum { MOST_NAMES_LISTED = 8 };

bool og_checked_tensor_bytes(const og_tensor *tensor, uint64_t *bytes)
{
    int64_t product = og_dtype_bytes(tensor->dtype);
    bool empty = false;
    for (int axis = 0; axis < tensor->rank; axis++) {
        if (tensor->shape[axis] == 0)
            empty = true;
        else if (__builtin_mul_overflow(product, tensor->shape[axis], &product))
            return false;
    }
    *bytes = empty ? 0 : (uint64_t)product;
    return true;
}

const char *og_tensor_type_text(og_arena *arena, const og_tensor *tensor)
{
    og_text text = {.arena = arena};
    og_append(&text, "%s[", og_dtype_name(tensor->dtype));
    for (int axis = 0; axis < tensor->rank; axis++)
        og_append(&text, "%s%" PRId64, axis ? ", " : "", tensor->shape[axis]);
    og_append(&text, "]");
    return text.chars;
}

static bool begins_with(og_bytes contents, const char *magic)
{
    return contents.size >= strlen(magic) && memcmp(contents.data, magic, strlen(magic)) == 0;
}

static const char *list_tensors(og_arena *arena, og_bytes contents, og_tensor_file *file)
{
    if (contents.size == 0)
        return "is empty";
    if (begins_with(contents, "\x93NUMPY")) {
        og_named_tensor only = {0};
        const char *fault = og_parse_npy(arena, contents, &only.tensor);
        OG_PUSH(arena, file->entries, only);
        return fault;
    }
    if (begins_with(contents, "PK\3\4") || begins_with(contents, "PK\5\6"))
        return og_list_npz(arena, contents, file);
    if (begins_with(contents, "version https://git-lfs"))
        return "is a Git LFS pointer, not the data: fetch that with 'git lfs pull'";
    if (contents.size > 8 && contents.data[8] == '{')
        return og_list_safetensors(arena, contents, file);
    return "is not a .npy, .npz or safetensors file";
}

og_tensor_file *og_parse_tensors(const char *path, og_bytes contents, og_diags *diags, og_span span)
{
    og_tensor_file *file = OG_NEW(diags->arena, og_tensor_file);
    file->arena = diags->arena;
    file->path = path;
    file->by_name.arena = diags->arena;
    const char *fault = list_tensors(diags->arena, contents, file);
    if (fault) {
        og_error(diags, span, "'%s' %s", path, fault);
        return NULL;
    }
    og_each (entry, file->entries)
        if (entry->name)
            *og_map_slot(&file->by_name, entry->name, strlen(entry->name)) = entry;
    return file;
}

og_tensor_file *og_open_tensors(const char *path, og_diags *diags, og_span span)
{
    og_bytes contents;
    if (!og_map_file(path, &contents, diags, span))
        return NULL;
    return og_parse_tensors(path, contents, diags, span);
}

bool og_has_tensor(const og_tensor_file *file, const char *name)
{
    return og_map_find(&file->by_name, name, strlen(name)) != NULL;
}

static const char *describe_contents(og_arena *arena, const og_tensor_file *file)
{
    if (!file->entries.items)
        return "no tensors";
    if (!file->entries.items[0].name)
        return "one tensor, which has no name";
    og_text text = {.arena = arena};
    for (int i = 0; i < file->entries.count && i < MOST_NAMES_LISTED; i++)
        og_append(&text, "%s'%s'", i ? ", " : "", file->entries.items[i].name);
    if (file->entries.count > MOST_NAMES_LISTED)
        og_append(&text, " and %d more", file->entries.count - MOST_NAMES_LISTED);
    return text.chars;
}

void og_normalise_booleans(og_arena *arena, og_tensor *tensor)
{
    size_t count = tensor->dtype == OG_BOOL ? og_tensor_bytes(tensor) : 0;
    const unsigned char *stored = tensor->data;
    unsigned char seen = 0;
    for (size_t i = 0; i < count; i++)
        seen |= stored[i];
    if (seen <= 1)
        return;
    unsigned char *clean = og_alloc(arena, count, 1);
    for (size_t i = 0; i < count; i++)
        clean[i] = stored[i] != 0;
    tensor->data = clean;
}

bool og_read_tensor(og_tensor_file *file, const char *name, og_tensor *tensor, og_diags *diags,
                    og_span span)
{
    og_arena *arena = file->arena;
    if (!name && file->entries.count != 1)
        return og_error(diags, span, "'%s' holds %s, so the name of one is needed", file->path,
                        describe_contents(arena, file));
    og_named_tensor *entry =
        name ? og_map_find(&file->by_name, name, strlen(name)) : file->entries.items;
    if (!entry)
        return og_error(diags, span, "'%s' has no tensor named '%s': it holds %s", file->path, name,
                        describe_contents(arena, file));

    if (entry->member.data && !entry->refusal)
        entry->refusal = og_unpack_npz_member(arena, entry);
    if (entry->refusal)
        return og_error(diags, span, "'%s' in '%s' %s", entry->name, file->path, entry->refusal);
    og_normalise_booleans(arena, &entry->tensor);
    *tensor = entry->tensor;
    return true;
}
