/* Cuts assembly or PTX into its kernels, and reads each instruction's line from the directives. */
#include "codegen/llvm/symbol.h"
#include "driver/inspect/explain.h"

#include <stdlib.h>
#include <string.h>

typedef struct {
    og_arena *arena;
    og_sources sources;
    og_map files;    /* for the number in a .file, its place in `sources` */
    og_map kernels;  /* the listing for each name */
    json_t *listing; /* of the function being read; NULL if that is no kernel's */
    int file, line;
} reader;

static bool begins_with(const char *text, const char *start)
{
    return strncmp(text, start, strlen(start)) == 0;
}

/* The quoted parts of a directive, joined as a path. */
static og_text read_path(og_arena *arena, const char *at)
{
    static const char letters[] = "bfnrt", meanings[] = "\b\f\n\r\t";
    og_text path = {.arena = arena};
    og_append(&path, "/");
    for (bool quoted = false; *at; at++) {
        char c = *at;
        if (c == '"') {
            quoted = !quoted;
            og_append(&path, "%s", quoted ? "/" : "");
            continue;
        }
        if (c == '\\' && strspn(at + 1, "01234567") >= 3) {
            c = (char)((at[1] - '0') * 64 + (at[2] - '0') * 8 + (at[3] - '0'));
            at += 3;
        } else if (c == '\\' && at[1]) {
            const char *letter = strchr(letters, *++at);
            c = *(letter ? &meanings[letter - letters] : at);
        }
        if (quoted)
            og_append_bytes(&path, &c, 1);
    }
    return path;
}

static void read_file_directive(reader *r, const char *operands)
{
    char *rest;
    long number = strtol(operands, &rest, 10);
    og_text path = read_path(r->arena, rest);
    void **slot = og_map_slot(&r->files, &number, sizeof number);
    size_t longest = 0;
    og_each (source, r->sources) {
        size_t length = strlen((*source)->path);
        if (length > longest && length <= path.length &&
            strcmp(path.chars + path.length - length, (*source)->path) == 0) {
            longest = length;
            *slot = (void *)source;
        }
    }
}

static void read_location(reader *r, const char *operands)
{
    char *rest;
    long number = strtol(operands, &rest, 10);
    const og_source **source = og_map_find(&r->files, &number, sizeof number);
    r->line = (int)strtol(rest, NULL, 10);
    r->file = source && r->line ? (int)(source - r->sources.items) : -1;
}

static void begin_function(reader *r, const char *name)
{
    r->listing = og_find_by_symbol(&r->kernels, name, strcspn(name, "(:\""));
    r->file = -1;
}

static const char *ptx_function(const char *line)
{
    const char *keyword = line[0] == '.' ? strstr(line, ".entry ") : NULL;
    return keyword ? strchr(keyword, ' ') + 1 : NULL;
}

static bool is_noise(const char *text)
{
    static const char *const starts[] = {".cfi_",   ".p2align", ".Ltmp",    ".Lfunc_", ".file",
                                         "$L__tmp", "$L__func", ".section", "//"};
    for (int i = 0; i < OG_COUNT(starts); i++)
        if (begins_with(text, starts[i]))
            return true;
    return !*text;
}

static void read_line(reader *r, const char *line)
{
    const char *text = line + strspn(line, " \t"), *entry = ptx_function(line);
    bool is_label = text == line && *line && line[strlen(line) - 1] == ':';
    if (entry || (is_label && *line != '.' && *line != '$'))
        begin_function(r, entry ? entry : line + (*line == '"'));
    if (begins_with(text, ".loc\t") || begins_with(text, ".loc "))
        read_location(r, text + strlen(".loc"));
    else if (r->listing && !is_noise(text))
        og_json_push(r->arena, r->listing,
                     og_json(r->arena, "[Oii]", og_json_text(r->arena, line),
                             text == line ? -1 : r->file, r->line));
    if (begins_with(line, ".Lfunc_end") || strcmp(line, "}") == 0)
        r->listing = NULL;
}

json_t *og_kernel_listings(const og_module *module, const char *code, og_sources sources)
{
    og_arena *arena = module->arena;
    reader r = {arena, sources, .files.arena = arena, .kernels.arena = arena};
    json_t *listings = og_json(arena, "{}");
    og_each (graph, module->graphs) {
        og_each (step, (*graph)->program->steps) {
            const char *name = step->kernel ? step->kernel->name : NULL;
            void **slot = name ? og_map_slot(&r.kernels, name, strlen(name)) : NULL;
            if (slot && !*slot)
                og_json_set(arena, listings, name, *slot = og_json(arena, "[]"));
        }
    }

    /* PTX names its files at the end. */
    og_words lines = {0};
    char *rest;
    for (char *line = strtok_r(og_format(arena, "%s", code), "\n", &rest); line;
         line = strtok_r(NULL, "\n", &rest)) {
        const char *text = line + strspn(line, " \t");
        if (begins_with(text, ".file"))
            read_file_directive(&r, text + strlen(".file"));
        OG_PUSH(arena, lines, line);
    }
    og_each (line, lines)
        read_line(&r, *line);
    return listings;
}
