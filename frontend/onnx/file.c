/* Maps an ONNX file and parses it with protobuf-c, within a memory budget. */
#include "frontend/onnx/file.h"
#include "support/unicode.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    /* A one-byte varint becomes eight. Only floods of empty messages grow more than that. */
    BUDGET_PER_BYTE = 10,
    BUDGET_FLOOR = 256 << 20,
    RELEASE_INTERVAL = 8 << 20,
    LONGEST_PRINTED_NAME = 200,
};

typedef struct mapping {
    char *bytes;
    size_t size;
} mapping;

bool og_onnx_problem(og_onnx_file *file, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    file->problem = og_vformat(file->arena, format, arguments);
    va_end(arguments);
    return false;
}

/* The length of the printable UTF-8 character at `text`, or 0 if there is none. */
static int printable_length(const char *text)
{
    uint32_t code;
    int length = (int)og_read_character(text, strnlen(text, 4), &code);
    return code >= 0xA0 || (code >= ' ' && code < 0x7F) ? length : 0;
}

const char *og_onnx_printable(og_arena *arena, const char *name)
{
    char printed[LONGEST_PRINTED_NAME + 4];
    int used = 0;
    while (*name && used < LONGEST_PRINTED_NAME) {
        int length = printable_length(name);
        const char *shown = length ? name : "?";
        length = length ? length : 1;
        memcpy(printed + used, shown, (size_t)length);
        used += length;
        name += length;
    }
    return og_format(arena, "%.*s%s", used, printed, *name ? "..." : "");
}

static void unmap(void *resource)
{
    mapping *map = resource;
    if (map->size)
        munmap(map->bytes, map->size);
    map->size = 0;
}

static const char *map_descriptor(int descriptor, mapping *map)
{
    struct stat status;
    if (fstat(descriptor, &status) != 0)
        return strerror(errno);
    if (!S_ISREG(status.st_mode))
        return "it is not a regular file";
    if (status.st_size == 0)
        return NULL;
    void *bytes = mmap(NULL, (size_t)status.st_size, PROT_READ, MAP_PRIVATE, descriptor, 0);
    if (bytes == MAP_FAILED)
        return strerror(errno);
    *map = (mapping){bytes, (size_t)status.st_size};
    return NULL;
}

/* Not og_map_file: a model names its own data files, so a pipe is refused, and its pages are given
 * back as soon as they are parsed. */
static mapping *map_file(og_onnx_file *file, const char *path, const char *what)
{
    mapping *map = OG_NEW(file->arena, mapping);
    map->bytes = "";
    og_arena_defer(file->arena, unmap, map);
    /* Without O_NONBLOCK, opening a pipe would wait for a writer. */
    int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    const char *failure = descriptor < 0 ? strerror(errno) : map_descriptor(descriptor, map);
    if (descriptor >= 0)
        close(descriptor);
    static const char pointer[] = "version https://git-lfs.";
    if (failure)
        og_onnx_problem(file, "cannot read %s: %s", what, failure);
    else if (map->size >= sizeof pointer && memcmp(map->bytes, pointer, sizeof pointer - 1) == 0)
        og_onnx_problem(file, "%s is a Git LFS pointer, not the data; run 'git lfs pull'", what);
    else
        return map;
    return NULL;
}

typedef struct parser {
    og_onnx_file *file;
    const mapping *source;
    size_t since_release;
    bool over_budget;
} parser;

static void *allocate(void *state, size_t size)
{
    parser *parsing = state;
    size_t cost = size + sizeof(max_align_t);
    if (cost > parsing->file->budget) {
        parsing->over_budget = true;
        return NULL;
    }
    parsing->file->budget -= cost;
    /* protobuf-c copies each weight out of the file. Giving back the pages already read keeps one
     * copy in memory rather than two. */
    if (parsing->source && parsing->since_release > RELEASE_INTERVAL) {
        madvise(parsing->source->bytes, parsing->source->size, MADV_DONTNEED);
        parsing->since_release = 0;
    }
    parsing->since_release += cost;
    return og_alloc(parsing->file->arena, size ? size : 1, 1);
}

static void leave_to_arena(void *state, void *memory)
{
    (void)state;
    (void)memory;
}

static void *parse(parser *parsing, const ProtobufCMessageDescriptor *type, const void *bytes,
                   size_t size)
{
    ProtobufCAllocator allocator = {allocate, leave_to_arena, parsing};
    void *message = protobuf_c_message_unpack(type, &allocator, size, bytes);
    if (parsing->over_budget)
        og_onnx_problem(parsing->file, "the file holds far more entries than any model its size");
    return parsing->over_budget ? NULL : message;
}

bool og_onnx_open(og_onnx_file *file)
{
    file->mappings.arena = file->arena;
    mapping *map = map_file(file, file->path, "the file");
    if (!map)
        return false;
    if (map->size == 0)
        return og_onnx_problem(file, "the file is empty");
    if (map->size > INT_MAX)
        return og_onnx_problem(file, "an ONNX file cannot exceed 2 GiB; use external data");

    /* Every writer begins with field 1, the IR version. */
    bool begins_as_onnx = map->bytes[0] == 0x08;
    file->budget = BUDGET_PER_BYTE * map->size + BUDGET_FLOOR;
    parser parsing = {.file = file, .source = map};
    const onnx_model *model =
        parse(&parsing, &og__onnx__model_proto__descriptor, map->bytes, map->size);
    unmap(map);
    if (parsing.over_budget)
        return false;
    if (model && model->graph && model->n_opset_import > 0) {
        file->model = model;
        return true;
    }
    if (!begins_as_onnx)
        return og_onnx_problem(file, "this is not an ONNX model");
    if (!model)
        return og_onnx_problem(file, "the file is cut short or damaged");
    return og_onnx_problem(file, "the file is cut short: it has no %s",
                           model->graph ? "opset" : "graph");
}

const onnx_graph *og_onnx_subgraph(og_onnx_file *file, ProtobufCBinaryData bytes)
{
    parser parsing = {.file = file};
    const onnx_graph *graph =
        parse(&parsing, &og__onnx__graph_proto__descriptor, bytes.data, bytes.len);
    if (!graph && !parsing.over_budget)
        og_onnx_problem(file, "its subgraph is damaged");
    return graph;
}

/* With its last slash. */
static const char *folder_of(og_arena *arena, const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? og_format(arena, "%.*s", (int)(slash - path + 1), path) : "./";
}

static bool is_under(const char *resolved, const char *folder)
{
    char root[PATH_MAX];
    if (!realpath(folder, root))
        return false;
    size_t length = strlen(root);
    return length == 1 || (strncmp(resolved, root, length) == 0 && resolved[length] == '/');
}

/* A model that is itself a link has two folders. Download caches link both files into a second. */
static bool is_beside_model(og_onnx_file *file, const char *resolved)
{
    char model[PATH_MAX];
    return is_under(resolved, folder_of(file->arena, file->path)) ||
           (realpath(file->path, model) && is_under(resolved, folder_of(file->arena, model)));
}

static bool climbs(const char *location)
{
    for (const char *dots = location; (dots = strstr(dots, "..")); dots++) {
        if ((dots == location || dots[-1] == '/') && (dots[2] == '/' || dots[2] == '\0'))
            return true;
    }
    return location[0] == '/';
}

static mapping *map_external(og_onnx_file *file, const char *location)
{
    og_arena *arena = file->arena;
    const char *what = og_format(arena, "external data '%s'", og_onnx_printable(arena, location));
    const char *path = og_format(arena, "%s%s", folder_of(arena, file->path), location);
    char resolved[PATH_MAX];
    if (!climbs(location) && !realpath(path, resolved)) {
        og_onnx_problem(file, "%s is missing: it belongs in the model's folder", what);
        return NULL;
    }
    if (climbs(location) || !is_beside_model(file, resolved)) {
        og_onnx_problem(file, "%s is outside the model's folder", what);
        return NULL;
    }
    void **slot = og_map_slot(&file->mappings, resolved, strlen(resolved));
    if (!*slot && (*slot = map_file(file, resolved, what)))
        OG_PUSH(arena, file->external_paths, path);
    return *slot;
}

const char *og_onnx_external_bytes(og_onnx_file *file, const char *location, size_t *size)
{
    const mapping *map = map_external(file, location);
    if (!map)
        return NULL;
    *size = map->size;
    return map->bytes;
}
