/* Finds a library's weights: in the library, or in a file that is mapped at the first call. */
#include "runtime/core/context.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

/* What og_graph_code.weights_state points to. */
typedef struct weight_file {
    _Atomic(const og_weights_header *) mapping;
    atomic_int users;
    struct weight_file *next;
} weight_file;

_Static_assert(sizeof(weight_file) <= OG_STATE_BYTES, "generated code provides too little");
_Static_assert(sizeof(og_weights_header) == OG_WEIGHTS_HEADER_BYTES, "the format has changed");

static _Atomic(weight_file *) mapped_files;

/* The folder, with its slash, of the library or program that holds `address`. The kernel's list
 * is right even if the library was opened by a relative path and the program has since moved. */
static void find_own_folder(const void *address, char *folder, size_t capacity)
{
    folder[0] = '\0';
    FILE *maps = fopen("/proc/self/maps", "re");
    if (!maps)
        return;
    char line[PATH_MAX + 128];
    while (fgets(line, sizeof line, maps)) {
        char *rest;
        uintptr_t begin = strtoull(line, &rest, 16), end = strtoull(rest + 1, &rest, 16);
        char *path = strchr(rest, '/');
        if (path && begin <= (uintptr_t)address && (uintptr_t)address < end) {
            snprintf(folder, capacity, "%.*s", (int)(strrchr(path, '/') + 1 - path), path);
            break;
        }
    }
    fclose(maps);
}

static const char *find_mismatch(int file, const og_weights_header *wanted)
{
    og_weights_header found;
    struct stat status;
    if (fstat(file, &status) != 0 || pread(file, &found, sizeof found, 0) != sizeof found ||
        memcmp(found.magic, wanted->magic, sizeof found.magic) != 0)
        return "is not an opgraph weight file";
    if (found.version != wanted->version)
        return "was written by another version of opgraph";
    if (found.bytes != wanted->bytes || found.fingerprint != wanted->fingerprint)
        return "belongs to another build of this library";
    if ((uint64_t)status.st_size < sizeof found + found.bytes)
        return "is cut short";
    return NULL;
}

static og_status map_file(og_call *call, weight_file *state)
{
    const og_weights_header *wanted = call->code->weights;
    char folder[PATH_MAX], path[sizeof folder + sizeof wanted->file];
    const char *chosen = secure_getenv("OPGRAPH_WEIGHTS_DIR");
    if (chosen && *chosen)
        snprintf(folder, sizeof folder, "%s/", chosen);
    else
        find_own_folder(wanted, folder, sizeof folder);
    snprintf(path, sizeof path, "%s%s", folder, wanted->file);

    int file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (file < 0)
        return og_record_error(call->context, OG_ERROR_WEIGHTS,
                               "cannot open the weight file '%s': %s; put it there, or set "
                               "OPGRAPH_WEIGHTS_DIR to its folder",
                               path, strerror(errno));
    size_t bytes = sizeof *wanted + wanted->bytes;
    const char *mismatch = find_mismatch(file, wanted);
    void *mapping = mismatch ? MAP_FAILED : mmap(NULL, bytes, PROT_READ, MAP_PRIVATE, file, 0);
    int error = errno;
    close(file);
    if (mismatch)
        return og_record_error(call->context, OG_ERROR_WEIGHTS, "'%s' %s", path, mismatch);
    if (mapping == MAP_FAILED)
        return og_record_error(call->context, error == ENOMEM ? OG_ERROR_MEMORY : OG_ERROR_WEIGHTS,
                               "cannot map the weight file '%s': %s", path, strerror(error));

    const og_weights_header *none = NULL;
    if (!atomic_compare_exchange_strong(&state->mapping, &none, mapping)) {
        munmap(mapping, bytes);
        return OG_OK;
    }
    state->next = atomic_load(&mapped_files);
    while (!atomic_compare_exchange_weak(&mapped_files, &state->next, state))
        continue;
    return OG_OK;
}

og_status og_call_open_weights(og_call *call)
{
    const og_weights_header *header = call->code->weights;
    if (header->file[0]) {
        weight_file *state = call->code->weights_state;
        atomic_fetch_add(&state->users, 1);
        while (!(header = atomic_load(&state->mapping))) {
            og_status status = map_file(call, state);
            if (status != OG_OK) {
                og_call_close_weights(call);
                return status;
            }
        }
    }
    call->weights = (const char *)(header + 1) + call->code->weight_offset;
    return OG_OK;
}

void og_call_close_weights(og_call *call)
{
    if (call->code->weights->file[0])
        atomic_fetch_sub(&((weight_file *)call->code->weights_state)->users, 1);
}

/* A file stays mapped if the program is exiting while another thread reads it. */
__attribute__((destructor(101))) static void unmap_files(void)
{
    for (weight_file *state = atomic_exchange(&mapped_files, NULL), *next; state; state = next) {
        next = state->next;
        const og_weights_header *mapping = atomic_exchange(&state->mapping, NULL);
        if (mapping && atomic_load(&state->users) == 0)
            munmap((void *)mapping, sizeof *mapping + mapping->bytes);
    }
}
