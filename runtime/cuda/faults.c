/* How the host comes to know of an index that a kernel has found out of range. */
#include "runtime/cuda/cuda.h"

#include <stdlib.h>
#include <string.h>

/* Where one graph's kernels record a bad index: host memory that the GPU can write, so looking
 * costs nothing. The messages are a copy, since a fault may be read after its library has gone. */
typedef struct og_cuda_faults {
    struct og_cuda_faults *next;
    volatile int64_t *record;
    og_cuda_address address;
    og_cuda_address claim; /* on the GPU, since not every bus carries atomics to the host */
    size_t message_bytes;
    char messages[];
} og_cuda_faults;

void og_cuda_release_faults(const og_cuda_faults *faults)
{
    for (; faults; faults = faults->next) {
        if (faults->record)
            og_cuda.cuMemFreeHost((void *)faults->record);
        og_cuda_free(faults->claim);
    }
}

void og_cuda_forget_faults(og_cuda_faults *faults)
{
    for (og_cuda_faults *next; faults; faults = next) {
        next = faults->next;
        free(faults);
    }
}

/* Waits, since a replay may be launched on any stream. */
static og_status clear_record(const og_cuda_call *use, const og_cuda_faults *faults)
{
    for (int i = 0; i < OG_FAULT_WORDS; i++)
        faults->record[i] = 0;
    int result = og_cuda.cuMemsetD8Async(faults->claim, 0, sizeof(int64_t), use->stream);
    return og_cuda_check(use->context, result ? result : og_cuda.cuStreamSynchronize(use->stream),
                         "clearing the record of bad indices");
}

static og_status allocate_record(const og_cuda_call *use, og_cuda_faults *faults)
{
    void *record;
    int result = og_cuda.cuMemHostAlloc(&record, OG_FAULT_WORDS * sizeof(int64_t),
                                        OG_CU_MEMHOSTALLOC_DEVICEMAP);
    if (result != 0)
        return og_cuda_check(use->context, result, "allocating pinned memory");
    faults->record = record;
    og_status status = og_cuda_check(
        use->context, og_cuda.cuMemHostGetDevicePointer_v2(&faults->address, record, 0),
        "mapping pinned memory");
    if (status == OG_OK)
        status = og_cuda_allocate(use->context, sizeof(int64_t), &faults->claim);
    return status == OG_OK ? clear_record(use, faults) : status;
}

static og_status add_fault_record(og_cuda_call *use, const og_cuda_code *code)
{
    size_t bytes = (size_t)code->fault_message_bytes;
    og_status status = og_cuda_require_no_capture(use, "prepare to report bad indices");
    if (status != OG_OK)
        return status;
    og_cuda_faults *faults = calloc(1, sizeof *faults + bytes);
    if (!faults)
        return og_record_error(use->context, OG_ERROR_MEMORY, "out of memory");
    if ((status = allocate_record(use, faults)) != OG_OK) {
        og_cuda_release_faults(faults);
        free(faults);
        return status;
    }
    faults->message_bytes = bytes;
    memcpy(faults->messages, code->fault_messages, bytes);
    faults->next = use->resources->faults;
    use->resources->faults = faults;
    return OG_OK;
}

static bool use_record(og_cuda_call *use, const og_cuda_code *code)
{
    for (const og_cuda_faults *faults = use->resources->faults; faults; faults = faults->next)
        if (faults->message_bytes == (size_t)code->fault_message_bytes &&
            memcmp(faults->messages, code->fault_messages, faults->message_bytes) == 0) {
            use->words[OG_CUDA_FAULT] = faults->address;
            use->words[OG_CUDA_FAULT_CLAIM] = faults->claim;
            return true;
        }
    return false;
}

og_status og_cuda_find_fault_record(og_cuda_call *use, const og_cuda_code *code)
{
    if (use_record(use, code))
        return OG_OK;
    og_status status = add_fault_record(use, code);
    use_record(use, code);
    return status;
}

og_status og_cuda_report_faults(og_cuda_call *use)
{
    const og_cuda_faults *faults = use->resources->faults;
    while (faults && faults->record[OG_FAULT_SLOT_PLUS_1] == 0)
        faults = faults->next;
    if (!faults || use->capturing)
        return OG_OK;
    /* The record may be half written. */
    og_status status = og_cuda_drain(use);
    if (status != OG_OK)
        return status;
    const char *message = faults->messages;
    for (int64_t slot = faults->record[OG_FAULT_SLOT_PLUS_1] - 1; slot > 0; slot--)
        message += strlen(message) + 1;
    int64_t values[] = {faults->record[OG_FAULT_INDEX], faults->record[OG_FAULT_EXTENT]};
    status = clear_record(use, faults);
    return status != OG_OK
               ? status
               : og_record_error_with_values(use->context, OG_ERROR_INDEX, message, values);
}
