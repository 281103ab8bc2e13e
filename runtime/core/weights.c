/* Finds a library's weights: in the library, or in a file that is mapped at the first call. */
#include "runtime/core/context.h"

/* What og_graph_code.weights_state points to. */
typedef struct weight_file {
    _Atomic(const og_weights_header *) mapping;
    size_t bytes;
    atomic_int users;
    struct weight_file *next;
} weight_file;

_Static_assert(sizeof(weight_file) <= OG_STATE_BYTES, "generated code provides too little");
_Static_assert(sizeof(og_weights_header) == OG_WEIGHTS_HEADER_BYTES, "the format has changed");

static _Atomic(weight_file *) mapped_files;

static const char *find_mismatch(const og_mapped_file *file, const og_weights_header *wanted)
{
    const og_weights_header *found = file->bytes;
    if (file->size < sizeof *found || memcmp(found->magic, wanted->magic, sizeof found->magic) != 0)
        return "is not an opgraph weight file";
    if (found->version != wanted->version)
        return "was written by another version of opgraph";
    if (found->bytes != wanted->bytes || found->fingerprint != wanted->fingerprint)
        return "belongs to another build of this library";
    return file->size - sizeof *found < found->bytes ? "is cut short" : NULL;
}

static og_status map_file(og_call *call, weight_file *state)
{
    const og_weights_header *wanted = call->code->weights, *none = NULL;
    og_mapped_file file = {0};
    og_map_weight_file(wanted, wanted->file, &file);
    if (!file.is_open)
        return og_record_error(call->context, OG_ERROR_WEIGHTS,
                               "cannot open the weight file '%s': %s; put it there, or set "
                               "OPGRAPH_WEIGHTS_DIR to its folder",
                               file.path, file.problem);
    if (file.problem)
        return og_record_error(call->context,
                               file.lacks_memory ? OG_ERROR_MEMORY : OG_ERROR_WEIGHTS,
                               "cannot map the weight file '%s': %s", file.path, file.problem);
    const char *mismatch = find_mismatch(&file, wanted);
    if (mismatch || !atomic_compare_exchange_strong(&state->mapping, &none, file.bytes)) {
        if (file.bytes)
            og_unmap_file(file.bytes, file.size);
        return mismatch ? og_record_error(call->context, OG_ERROR_WEIGHTS, "'%s' %s", file.path,
                                          mismatch)
                        : OG_OK;
    }
    state->bytes = file.size;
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
void og_unmap_weight_files(void)
{
    for (weight_file *state = atomic_exchange(&mapped_files, NULL), *next; state; state = next) {
        next = state->next;
        const og_weights_header *mapping = atomic_exchange(&state->mapping, NULL);
        if (mapping && atomic_load(&state->users) == 0)
            og_unmap_file(mapping, state->bytes);
    }
}
