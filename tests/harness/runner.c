/* Calls the graphs of a library on behalf of a process that cannot load it: see foreign.py.
 *
 * Numbers are 64-bit, and a blob is a length and that many bytes. A request is the graph's name,
 * the seed, the thread count, which side to guard, and each input's extents and blob. A reply is a
 * status, then the message if it is not 0, else the number of outputs and each one's name, type,
 * rank, extents and bytes. */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif

#include "runtime/opgraph_runtime.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#ifdef _WIN32
#include <fcntl.h>
#include <windows.h>
#else
#include <dlfcn.h>
#include <sys/mman.h>
#endif

enum { MAX_PORTS = 256, MAX_RANK = 16, UNWRITTEN = 0xa5 };

typedef struct runtime {
    og_context *(*create)(void);
    og_status (*set_seed)(og_context *, uint64_t);
    og_status (*set_threads)(og_context *, int);
    const char *(*last_error)(const og_context *);
} runtime;

static void require(bool holds, const char *what)
{
    if (!holds) {
        (void)fprintf(stderr, "runner: %s\n", what);
        _exit(1);
    }
}

static void get(void *data, size_t bytes)
{
    require(fread(data, 1, bytes, stdin) == bytes, "the request is cut short");
}

static uint64_t get_number(void)
{
    uint64_t number = 0;
    get(&number, sizeof number);
    return number;
}

static void put(const void *data, size_t bytes)
{
    require(fwrite(data, 1, bytes, stdout) == bytes, "cannot write the reply");
}

static void put_number(uint64_t number)
{
    put(&number, sizeof number);
}

static void put_text(const char *text)
{
    put_number(strlen(text));
    put(text, strlen(text));
}

#ifdef _WIN32
static void *reserved[MAX_PORTS];
static int reserved_count;

static size_t page_bytes(void)
{
    return 4096;
}

static char *between_unmapped_pages(size_t room, size_t page)
{
    char *pages = VirtualAlloc(NULL, room + 2 * page, MEM_RESERVE, PAGE_NOACCESS);
    require(pages && (room == 0 || VirtualAlloc(pages + page, room, MEM_COMMIT, PAGE_READWRITE)),
            "out of memory");
    reserved[reserved_count++] = pages;
    return pages + page;
}

/* Wine soon runs out of mappings. */
static void release_pages(void)
{
    while (reserved_count)
        VirtualFree(reserved[--reserved_count], 0, MEM_RELEASE);
}

static void *open_library(const char *path)
{
    _setmode(STDIN_FILENO, _O_BINARY);
    _setmode(STDOUT_FILENO, _O_BINARY);
    void *handle = LoadLibraryA(path);
    require(handle != NULL, "cannot load the library");
    return handle;
}

#define dlsym(handle, name) ((void *)GetProcAddress(handle, name))
#else
static size_t page_bytes(void)
{
    return (size_t)sysconf(_SC_PAGESIZE);
}

static char *between_unmapped_pages(size_t room, size_t page)
{
    char *pages = mmap(NULL, room + 2 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    require(pages != MAP_FAILED, "out of memory");
    require(room == 0 || mprotect(pages + page, room, PROT_READ | PROT_WRITE) == 0,
            "out of memory");
    return pages + page;
}

static void *open_library(const char *path)
{
    void *handle = dlopen(path, RTLD_NOW);
    require(handle != NULL, dlerror());
    return handle;
}
#endif

/* What a call's tensors leave over of their pages, on the side that no unmapped page guards. */
static struct {
    const char *begin, *end;
} slack[MAX_PORTS];
static int slack_count;

/* Memory that touches an unmapped page. */
static void *guarded(size_t bytes, bool guard_after)
{
    size_t page = page_bytes(), room = (bytes + page - 1) / page * page;
    char *memory = memset(between_unmapped_pages(room, page), UNWRITTEN, room);
    slack[slack_count].begin = guard_after ? memory : memory + bytes;
    slack[slack_count++].end = guard_after ? memory + room - bytes : memory + room;
    return memory + (guard_after ? room - bytes : 0);
}

static void check_slack(void)
{
    for (; slack_count; slack_count--)
        for (const char *at = slack[slack_count - 1].begin; at < slack[slack_count - 1].end; at++)
            require(*at == (char)UNWRITTEN, "the call wrote beside a tensor");
}

static size_t byte_count(const og_tensor_descriptor *tensor, const int64_t *shape)
{
    static const size_t widths[] = {1, 1, 2, 4, 8, 1, 2, 4, 8, 2, 2, 4, 8};
    size_t bytes = widths[tensor->type];
    for (int axis = 0; axis < tensor->rank; axis++)
        bytes *= (size_t)shape[axis];
    return bytes;
}

static const og_graph_descriptor *get_graph(const og_library_descriptor *library)
{
    char name[256] = "";
    size_t length = get_number();
    require(length < sizeof name, "the graph's name is too long");
    get(name, length);
    for (int i = 0; i < library->graph_count; i++)
        if (strcmp(library->graphs[i]->name, name) == 0)
            return library->graphs[i];
    return NULL;
}

static void serve(const runtime *api, og_context *ctx, const og_graph_descriptor *graph)
{
    require(graph != NULL, "no such graph");
    require(graph->input_count + graph->output_count <= MAX_PORTS, "too many tensors");
    api->set_seed(ctx, get_number());
    api->set_threads(ctx, (int)get_number());
    bool guard_after = get_number() != 0;

    int64_t sizes[MAX_PORTS] = {0}, shapes[MAX_PORTS][MAX_RANK] = {{0}}, *shape_list[MAX_PORTS];
    void *arguments[MAX_PORTS] = {0}, *outputs[MAX_PORTS] = {0};
    for (int i = 0; i < graph->input_count; i++) {
        for (int axis = 0; axis < graph->inputs[i].rank; axis++) {
            int64_t extent = (int64_t)get_number(), size = graph->inputs[i].extents[axis].size;
            if (size >= 0)
                sizes[size] = extent;
        }
        size_t bytes = get_number();
        arguments[i] = guarded(bytes, guard_after);
        get(arguments[i], bytes);
    }

    for (int i = 0; i < graph->output_count; i++)
        shape_list[i] = shapes[i];
    og_status status = graph->call(ctx, OG_MODE_SHAPES, sizes, arguments, (void *)shape_list);
    for (int i = 0, next = graph->input_count; status == OG_OK && i < graph->output_count; i++) {
        const og_tensor_descriptor *output = &graph->outputs[i];
        if (output->partner >= 0)
            outputs[i] = arguments[output->partner];
        else
            outputs[i] = arguments[next++] = guarded(byte_count(output, shapes[i]), guard_after);
    }
    if (status == OG_OK)
        status = graph->call(ctx, OG_MODE_RUN, sizes, arguments, NULL);
    check_slack();

    put_number(status);
    if (status != OG_OK) {
        put_text(api->last_error(ctx));
        return;
    }
    put_number((uint64_t)graph->output_count);
    for (int i = 0; i < graph->output_count; i++) {
        const og_tensor_descriptor *output = &graph->outputs[i];
        put_text(output->name);
        put_number((uint64_t)output->type);
        put_number((uint64_t)output->rank);
        put(shapes[i], (size_t)output->rank * sizeof(int64_t));
        put(outputs[i], byte_count(output, shapes[i]));
    }
}

static void *symbol(void *handle, const char *name)
{
    void *address = dlsym(handle, name);
    require(address != NULL, name);
    return address;
}

int main(int argc, char **argv)
{
    require(argc == 2, "usage: runner LIBRARY < REQUESTS > REPLIES");
    void *handle = open_library(argv[1]);
    runtime api;
    *(void **)&api.create = symbol(handle, "og_context_create");
    *(void **)&api.set_seed = symbol(handle, "og_context_set_seed");
    *(void **)&api.set_threads = symbol(handle, "og_context_set_threads");
    *(void **)&api.last_error = symbol(handle, "og_last_error");
    const og_library_descriptor *library = symbol(handle, "og_library");
    og_context *ctx = api.create();
    require(ctx != NULL, "out of memory");
    for (int next = getchar(); next != EOF; next = getchar()) {
        require(ungetc(next, stdin) != EOF, "cannot read the request");
        serve(&api, ctx, get_graph(library));
#ifdef _WIN32
        release_pages();
#endif
    }
    return 0;
}
