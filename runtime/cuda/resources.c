/* What an og_context keeps on each GPU that it has been used with. */
#include "runtime/cuda/cuda.h"

#include <sched.h>
#include <stdlib.h>

typedef struct og_cuda_resource_list {
    og_lease lease;
    atomic_bool in_use; /* keeps the lease from ending under a call of another library's */
    og_cuda_resources *first;
} og_cuda_resource_list;

typedef struct og_cuda_retired {
    struct og_cuda_retired *next;
    og_cuda_address memory;
} og_cuda_retired;

atomic_int og_cuda_calls_in_progress;

static og_status out_of_memory(og_context *context)
{
    return og_record_error(context, OG_ERROR_MEMORY, "out of memory");
}

static pthread_mutex_t lending = PTHREAD_MUTEX_INITIALIZER;
static og_cuda_handles *spare_handles;

static og_status borrow_handles(og_context *context, og_cuda_resources *resources)
{
    pthread_mutex_lock(&lending);
    og_cuda_handles **link = &spare_handles;
    while (*link && !og_same_gpu((*link)->gpu, resources->gpu))
        link = &(*link)->next;
    if ((resources->handles = *link))
        *link = resources->handles->next;
    pthread_mutex_unlock(&lending);
    if (resources->handles)
        return OG_OK;
    og_cuda_handles *handles = calloc(1, sizeof *handles);
    if (!handles)
        return out_of_memory(context);
    handles->gpu = resources->gpu;
    int result = og_cuda.cuEventCreate(&handles->finished, OG_CU_EVENT_DISABLE_TIMING);
    if (result == 0)
        resources->handles = handles;
    else
        free(handles);
    return og_cuda_check(context, result, "creating an event");
}

static void return_handles(og_cuda_handles *handles)
{
    pthread_mutex_lock(&lending);
    handles->next = spare_handles;
    spare_handles = handles;
    pthread_mutex_unlock(&lending);
}

static void release_memory(void *what)
{
    og_cuda_resources *resources = what;
    og_cuda.cuEventSynchronize(resources->handles->finished);
    for (og_cuda_retired *retired = resources->retired; retired; retired = retired->next)
        og_cuda_free(retired->memory);
    og_cuda_release_faults(resources->faults);
    og_cuda_free(resources->workspace.address);
    og_cuda_free(resources->exchanged.address);
    og_cuda_free(resources->cublas_workspace);
    og_cuda_free(resources->replays);
}

static void free_resources(og_cuda_resources *resources)
{
    og_lease_drop((og_lease *)resources->links);
    og_cuda_visit(resources->gpu, release_memory, resources);
    for (og_cuda_retired *retired = resources->retired, *next; retired; retired = next) {
        next = retired->next;
        free(retired);
    }
    og_cuda_forget_faults(resources->faults);
    return_handles(resources->handles);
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

static og_status find_capability(og_context *context, int device, int *sm)
{
    int major = 0, minor = 0;
    int result = og_cuda.cuDeviceGetAttribute(
        &major, OG_CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, device);
    if (result == 0)
        result = og_cuda.cuDeviceGetAttribute(
            &minor, OG_CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, device);
    *sm = major * 10 + minor;
    if (result == 0 && *sm < OG_CUDA_OLDEST_SM)
        return og_record_error(context, OG_ERROR_DEVICE,
                               "this GPU is too old: it is sm_%d, and sm_%d is needed", *sm,
                               OG_CUDA_OLDEST_SM);
    return og_cuda_check(context, result, "asking for the GPU's compute capability");
}

static og_status find_resources(og_cuda_call *use, og_gpu gpu)
{
    og_cuda_resources *resources = use->resource_list->first;
    while (resources && !og_same_gpu(resources->gpu, gpu))
        resources = resources->next;
    if ((use->resources = resources))
        return OG_OK;
    if (!(resources = calloc(1, sizeof *resources)))
        return out_of_memory(use->context);
    resources->gpu = gpu;
    og_status status = find_capability(use->context, gpu.device, &resources->sm);
    if (status == OG_OK)
        status = borrow_handles(use->context, resources);
    if (status != OG_OK) {
        free(resources);
        return status;
    }
    resources->next = use->resource_list->first;
    use->resources = use->resource_list->first = resources;
    return OG_OK;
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
    status = use->resource_list ? find_resources(use, gpu) : out_of_memory(context);
    if (status != OG_OK)
        og_cuda_leave(use);
    return status;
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
        "capture, with the same context",
        action);
}

static og_status retire(og_cuda_call *use, og_cuda_memory *memory)
{
    if (!memory->address)
        return OG_OK;
    if (memory->captured || use->capturing || use->awaits_ranks) {
        og_cuda_retired *retired = malloc(sizeof *retired);
        if (!retired)
            return out_of_memory(use->context);
        *retired = (og_cuda_retired){use->resources->retired, memory->address};
        use->resources->retired = retired;
    } else {
        og_status status = og_cuda_drain(use);
        if (status != OG_OK)
            return status;
        og_cuda_free(memory->address);
    }
    *memory = (og_cuda_memory){0};
    return OG_OK;
}

/* By half as much again if the GPU has that, so that sizes which creep up seldom wait for it. */
static og_status grow(og_cuda_call *use, og_cuda_memory *memory, size_t bytes, size_t kept)
{
    og_cuda_memory larger = {.bytes = memory->bytes + memory->bytes / 2};
    kept = kept < memory->bytes ? kept : memory->bytes;
    og_status status = kept == 0 ? retire(use, memory) : OG_OK;
    if (status != OG_OK)
        return status;
    if (larger.bytes <= bytes || og_cuda_try_allocating(larger.bytes, &larger.address) != 0)
        status = og_cuda_allocate(use->context, larger.bytes = bytes, &larger.address);
    if (status == OG_OK && kept)
        status = og_cuda_check(
            use->context,
            og_cuda.cuMemcpyDtoDAsync_v2(larger.address, memory->address, kept, use->stream),
            "moving the workspace");
    if (status == OG_OK)
        status = retire(use, memory);
    if (status == OG_OK)
        *memory = larger;
    else
        og_cuda_free(larger.address);
    return status;
}

og_status og_cuda_reserve(og_cuda_call *use, og_cuda_memory *memory, size_t bytes, size_t kept)
{
    og_status status = bytes > memory->bytes ? grow(use, memory, bytes, kept) : OG_OK;
    memory->captured |= use->capturing && memory->address;
    return status;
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

/* A collective that has lost a rank would keep the stream for ever, so then it is polled. */
og_status og_cuda_drain(og_cuda_call *use)
{
    og_cuda_links *links = use->resources->links;
    og_status status = OG_OK;
    while (status == OG_OK && og_lease_is_live((og_lease *)links) &&
           og_cuda.cuStreamQuery(use->stream) == OG_CUDA_ERROR_NOT_READY) {
        status = links->check(links, use->context);
        sched_yield();
    }
    return status != OG_OK ? status
                           : og_cuda_check(use->context, og_cuda.cuStreamSynchronize(use->stream),
                                           "waiting for the stream");
}

og_status og_cuda_wait(og_cuda_call *use)
{
    if (use->capturing)
        return og_record_error(
            use->context, OG_ERROR_DEVICE,
            "the host needs data from the GPU here, for a size or for other ranks, and "
            "that cannot be captured");
    og_status status = og_cuda_drain(use);
    return status == OG_OK ? og_cuda_report_faults(use) : status;
}
