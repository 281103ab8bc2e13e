/* What an og_context keeps on each GPU that it has been used with. */
#include "runtime/cuda/cuda.h"

#include <sched.h>
#include <stdlib.h>
#include <string.h>

typedef struct og_cuda_resource_list {
    og_lease lease;
    atomic_bool in_use; /* keeps the lease from ending under a call of another library's */
    og_cuda_resources *first;
} og_cuda_resource_list;

typedef struct og_cuda_retired {
    struct og_cuda_retired *next;
    og_cuda_address memory;
} og_cuda_retired;

enum { FAULT_SLOT_PLUS_1, FAULT_INDEX, FAULT_EXTENT, FAULT_WORDS };

/* Where one graph's kernels record a bad index: host memory that the GPU can write, so looking
 * costs nothing. The messages are a copy, since a fault may be read after its library has gone. */
typedef struct og_cuda_faults {
    struct og_cuda_faults *next;
    volatile int64_t *record;
    og_cuda_address address;
    size_t message_bytes;
    char messages[];
} og_cuda_faults;

atomic_int og_cuda_calls_in_progress;

static og_status out_of_memory(og_context *context)
{
    return og_record_error(context, OG_ERROR_MEMORY, "out of memory");
}

static void free_resources(og_cuda_resources *resources)
{
    bool exists = og_cuda_visit(resources->gpu);
    for (og_cuda_retired *retired = resources->retired, *next; retired; retired = next) {
        next = retired->next;
        if (exists)
            og_cuda.cuMemFree_v2(retired->memory);
        free(retired);
    }
    for (og_cuda_faults *faults = resources->faults, *next; faults; faults = next) {
        next = faults->next;
        if (exists)
            og_cuda.cuMemFreeHost((void *)faults->record);
        free(faults);
    }
    if (exists) {
        if (resources->cublas)
            resources->destroy_cublas(resources->cublas);
        if (resources->workspace)
            og_cuda.cuMemFree_v2(resources->workspace);
        if (resources->replays)
            og_cuda.cuMemFree_v2(resources->replays);
        og_cuda_end_visit();
    }
    free(resources->staging);
    free(resources);
}

static void free_resource_list(og_lease *lease)
{
    og_cuda_resource_list *resource_list = (og_cuda_resource_list *)lease;
    while (atomic_load(&resource_list->in_use))
        sched_yield();
    for (og_cuda_resources *resources = resource_list->first, *next; resources; resources = next) {
        next = resources->next;
        free_resources(resources);
    }
}

static og_cuda_resource_list *take_resource_list(og_scratch *scratch)
{
    og_cuda_resource_list *resource_list = (og_cuda_resource_list *)scratch->device;
    if (resource_list) {
        atomic_store(&resource_list->in_use, true);
        if (atomic_load(&resource_list->lease.state) == OG_LEASE_LIVE)
            return resource_list;
        atomic_store(&resource_list->in_use, false);
        og_lease_drop(&resource_list->lease);
    }
    resource_list = calloc(1, sizeof *resource_list);
    if (resource_list) {
        atomic_init(&resource_list->in_use, true);
        og_lease_begin(&resource_list->lease, free_resource_list);
    }
    scratch->device = (og_lease *)resource_list;
    return resource_list;
}

static og_cuda_resources *find_resources(og_cuda_resource_list *resource_list, og_gpu gpu)
{
    og_cuda_resources *resources = resource_list->first;
    while (resources && !og_same_gpu(resources->gpu, gpu))
        resources = resources->next;
    if (!resources && (resources = calloc(1, sizeof *resources))) {
        resources->gpu = gpu;
        resources->next = resource_list->first;
        resource_list->first = resources;
    }
    return resources;
}

og_status og_cuda_enter(og_context *context, og_cuda_call *use)
{
    *use = (og_cuda_call){.context = context, .stream = context->stream};
    og_gpu gpu;
    int capturing = 0;
    og_status status = og_cuda_attach(context, &gpu);
    if (status == OG_OK && use->stream)
        status = og_cuda_check(context, og_cuda.cuStreamIsCapturing(use->stream, &capturing),
                               "looking at the stream");
    if (status != OG_OK)
        return status;
    use->capturing = capturing != 0;

    /* The default context's callers share one stream, which runs their work in turn anyway. So
     * they take turns to submit it, and need only one workspace between them. */
    atomic_fetch_add(&og_cuda_calls_in_progress, 1);
    while (atomic_exchange_explicit(&context->scratch.busy, true, memory_order_acquire))
        sched_yield();
    use->resource_list = take_resource_list(&context->scratch);
    use->resources = use->resource_list ? find_resources(use->resource_list, gpu) : NULL;
    if (use->resources)
        return OG_OK;
    og_cuda_leave(use);
    return out_of_memory(context);
}

void og_cuda_leave(og_cuda_call *use)
{
    if (use->resource_list)
        atomic_store(&use->resource_list->in_use, false);
    atomic_store_explicit(&use->context->scratch.busy, false, memory_order_release);
    atomic_fetch_sub(&og_cuda_calls_in_progress, 1);
}

og_status og_cuda_require_no_capture(const og_cuda_call *use, const char *action)
{
    if (!use->capturing)
        return OG_OK;
    return og_record_error(
        use->context, OG_ERROR_DEVICE,
        "a graph cannot %s while its stream is being captured; call it once before the "
        "capture, with the same context and sizes",
        action);
}

static og_status retire_workspace(og_cuda_call *use)
{
    og_cuda_resources *resources = use->resources;
    if (resources->captured) {
        og_cuda_retired *retired = malloc(sizeof *retired);
        if (!retired)
            return out_of_memory(use->context);
        *retired = (og_cuda_retired){resources->retired, resources->workspace};
        resources->retired = retired;
    } else if (resources->workspace) {
        int result = og_cuda.cuStreamSynchronize(use->stream);
        if (result != 0)
            return og_cuda_check(use->context, result, "waiting for the stream");
        og_cuda.cuMemFree_v2(resources->workspace);
    }
    resources->workspace = 0;
    resources->workspace_bytes = 0;
    resources->captured = false;
    return OG_OK;
}

og_status og_cuda_grow_workspace(og_cuda_call *use, size_t bytes, size_t kept)
{
    og_cuda_resources *resources = use->resources;
    og_cuda_address memory = 0;
    kept = kept < resources->workspace_bytes ? kept : resources->workspace_bytes;
    og_status status = og_cuda_require_no_capture(use, "allocate its workspace");
    if (status == OG_OK && kept == 0)
        status = retire_workspace(use);
    if (status == OG_OK)
        status = og_cuda_allocate(use->context, bytes, &memory);
    if (status == OG_OK && kept)
        status = og_cuda_check(
            use->context,
            og_cuda.cuMemcpyDtoDAsync_v2(memory, resources->workspace, kept, use->stream),
            "moving the workspace");
    if (status == OG_OK)
        status = retire_workspace(use);
    if (status == OG_OK) {
        resources->workspace = memory;
        resources->workspace_bytes = bytes;
    } else if (memory) {
        og_cuda.cuMemFree_v2(memory);
    }
    return status;
}

static void clear_record(const og_cuda_faults *faults)
{
    for (int i = 0; i < FAULT_WORDS; i++)
        faults->record[i] = 0;
}

static og_status add_fault_record(og_cuda_call *use, const og_cuda_code *code)
{
    size_t bytes = (size_t)code->fault_message_bytes;
    og_status status = og_cuda_require_no_capture(use, "prepare to report bad indices");
    if (status != OG_OK)
        return status;
    og_cuda_faults *faults = malloc(sizeof *faults + bytes);
    if (!faults)
        return out_of_memory(use->context);
    void *record;
    int result = og_cuda.cuMemHostAlloc(&record, FAULT_WORDS * sizeof(int64_t),
                                        OG_CU_MEMHOSTALLOC_DEVICEMAP);
    if (result == 0 &&
        (result = og_cuda.cuMemHostGetDevicePointer_v2(&faults->address, record, 0)) != 0)
        og_cuda.cuMemFreeHost(record);
    if (result != 0) {
        free(faults);
        return og_cuda_check(use->context, result, "allocating pinned memory");
    }
    faults->record = record;
    clear_record(faults);
    faults->message_bytes = bytes;
    memcpy(faults->messages, code->fault_messages, bytes);
    faults->next = use->resources->faults;
    use->resources->faults = faults;
    use->words[OG_CUDA_FAULT] = faults->address;
    return OG_OK;
}

og_status og_cuda_find_fault_record(og_cuda_call *use, const og_cuda_code *code)
{
    for (const og_cuda_faults *faults = use->resources->faults; faults; faults = faults->next)
        if (faults->message_bytes == (size_t)code->fault_message_bytes &&
            memcmp(faults->messages, code->fault_messages, faults->message_bytes) == 0) {
            use->words[OG_CUDA_FAULT] = faults->address;
            return OG_OK;
        }
    return add_fault_record(use, code);
}

og_status og_cuda_find_replay_count(og_cuda_call *use)
{
    og_cuda_resources *resources = use->resources;
    if (!resources->replays) {
        og_status status = og_cuda_require_no_capture(use, "set up its random generator");
        if (status == OG_OK)
            status = og_cuda_allocate(use->context, sizeof(uint64_t), &resources->replays);
        if (status != OG_OK)
            return status;
        /* A replay may be launched on any stream, so this must be done before there is one. */
        int result = og_cuda.cuMemsetD8Async(resources->replays, 0, sizeof(uint64_t), use->stream);
        if (result != 0 || (result = og_cuda.cuStreamSynchronize(use->stream)) != 0)
            return og_cuda_check(use->context, result, "setting up the random generator");
    }
    use->words[OG_CUDA_REPLAYS] = use->capturing ? resources->replays : 0;
    return OG_OK;
}

og_status og_cuda_report_faults(og_cuda_call *use)
{
    const og_cuda_faults *faults = use->resources->faults;
    while (faults && faults->record[FAULT_SLOT_PLUS_1] == 0)
        faults = faults->next;
    if (!faults || use->capturing)
        return OG_OK;
    /* The record may be half written, and its kernel may go on to write it again. */
    int result = og_cuda.cuStreamSynchronize(use->stream);
    if (result != 0)
        return og_cuda_check(use->context, result, "waiting for the stream");
    const char *message = faults->messages;
    for (int64_t slot = faults->record[FAULT_SLOT_PLUS_1] - 1; slot > 0; slot--)
        message += strlen(message) + 1;
    int64_t values[] = {faults->record[FAULT_INDEX], faults->record[FAULT_EXTENT]};
    clear_record(faults);
    return og_record_error_with_values(use->context, OG_ERROR_INDEX, message, values);
}

og_status og_cuda_wait(og_cuda_call *use)
{
    if (use->capturing)
        return og_record_error(
            use->context, OG_ERROR_DEVICE,
            "the host needs data from the GPU here, for a size or for other ranks, and "
            "that cannot be captured");
    og_status status = og_cuda_check(use->context, og_cuda.cuStreamSynchronize(use->stream),
                                     "waiting for the stream");
    return status == OG_OK ? og_cuda_report_faults(use) : status;
}
