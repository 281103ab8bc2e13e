/* The memory that a call keeps its temporaries in. It only grows, so a warm call allocates none. */
#include "runtime/core/context.h"

static void release_memory(og_scratch *scratch)
{
    og_free_large(scratch->memory, scratch->bytes);
    scratch->memory = NULL;
    scratch->bytes = 0;
}

void og_scratch_clear(og_scratch *scratch)
{
    release_memory(scratch);
    og_lease_drop(scratch->legacy_device);
    og_lease_drop(scratch->device);
    og_lease_drop(scratch->peers);
    scratch->legacy_device = scratch->device = scratch->peers = NULL;
}

/* The first that is free, so that there are only as many workspaces as calls at once. */
static og_scratch *borrow_scratch(og_call *call)
{
    og_defaults *defaults = (og_defaults *)call->context;
    for (int i = 0; i < OG_DEFAULT_SCRATCHES; i++) {
        og_scratch *scratch = &defaults->scratches[i];
        if (atomic_load_explicit(&scratch->busy, memory_order_relaxed) ||
            atomic_exchange_explicit(&scratch->busy, true, memory_order_acquire))
            continue;
        int count = atomic_load_explicit(&defaults->scratch_count, memory_order_relaxed);
        while (count <= i && !atomic_compare_exchange_weak(&defaults->scratch_count, &count, i + 1))
            continue;
        return scratch;
    }
    memset(&call->spare, 0, sizeof call->spare);
    return &call->spare;
}

static og_scratch *find_scratch(og_call *call)
{
    if (!call->scratch)
        call->scratch = call->context->shared ? borrow_scratch(call) : &call->context->scratch;
    return call->scratch;
}

void og_call_return_scratch(og_call *call)
{
    if (call->scratch == &call->spare)
        og_scratch_clear(call->scratch);
    else
        atomic_store_explicit(&call->scratch->busy, false, memory_order_release);
}

void og_call_set_task_scratch(og_call *call, int64_t bytes)
{
    call->task_scratch_bytes = bytes;
}

/* The temporaries, and then a task's scratch for each of `threads`. */
static size_t with_task_scratch(const og_call *call, size_t bytes, int threads)
{
    return bytes + (size_t)call->task_scratch_bytes * (size_t)threads;
}

static int threads_with_scratch(const og_call *call)
{
    return call->task_scratch_bytes ? og_context_threads(call->context) : 0;
}

size_t og_call_workspace_bytes(const og_call *call, size_t bytes)
{
    bytes = with_task_scratch(call, bytes, threads_with_scratch(call));
    return bytes ? bytes + OG_WORKSPACE_SLACK : 0;
}

static void place_task_scratch(og_call *call, char *workspace, size_t bytes, size_t room)
{
    if (!call->task_scratch_bytes)
        return;
    int64_t fitting = (int64_t)(room - bytes) / call->task_scratch_bytes;
    call->task_scratch = workspace + bytes;
    call->task_scratches = fitting < OG_MAX_THREADS ? fitting : OG_MAX_THREADS;
}

/* Sets `workspace` to the caller's memory if this call is to use that, else to NULL. If there
 * are more threads than when the caller asked, they take turns with the scratch. */
static og_status use_supplied(og_call *call, int64_t bytes, void **workspace)
{
    og_context *context = call->context;
    *workspace = NULL;
    /* A question about sizes is answered in our own memory: it comes before the caller has any. */
    if (!context->supplied || call->mode != OG_MODE_RUN)
        return OG_OK;
    size_t needed = with_task_scratch(call, (size_t)bytes, 1);
    needed += needed ? OG_WORKSPACE_SLACK : 0;
    if (needed > context->supplied_bytes)
        return og_record_error(context, OG_ERROR_WORKSPACE,
                               "%s needs a workspace of at least %zu bytes, but was given %zu",
                               call->code->descriptor.name, needed, context->supplied_bytes);
    *workspace = context->supplied + -(uintptr_t)context->supplied % OG_WORKSPACE_SLACK;
    place_task_scratch(call, *workspace, (size_t)bytes,
                       context->supplied_bytes - OG_WORKSPACE_SLACK);
    return OG_OK;
}

static bool grow(og_scratch *scratch, size_t bytes, size_t kept)
{
    if (kept == 0)
        release_memory(scratch);
    void *memory = og_allocate_large(&bytes);
    if (!memory)
        return false;
    if (scratch->memory)
        memcpy(memory, scratch->memory, kept < scratch->bytes ? kept : scratch->bytes);
    release_memory(scratch);
    scratch->memory = memory;
    scratch->bytes = bytes;
    return true;
}

int32_t og_call_reserve(og_call *call, int64_t bytes, int64_t kept, void **workspace)
{
    const char *name = call->code->descriptor.name;
    if (bytes < 0 || (uint64_t)bytes + (uint64_t)call->task_scratch_bytes > SIZE_MAX - OG_ALIGNMENT)
        return og_record_error(call->context, OG_ERROR_SIZE, "the workspace of %s is too large",
                               name);
    og_status status = use_supplied(call, bytes, workspace);
    if (status != OG_OK || *workspace)
        return status;
    if (call->device)
        return call->device->reserve(call, (size_t)bytes, (size_t)kept, workspace);
    og_scratch *scratch = find_scratch(call);
    size_t all = with_task_scratch(call, (size_t)bytes, threads_with_scratch(call));
    if (all > scratch->bytes && !grow(scratch, all, (size_t)kept))
        return og_record_error(call->context, OG_ERROR_MEMORY,
                               "out of memory: %s needs a workspace of %" PRId64 " bytes", name,
                               bytes);
    *workspace = scratch->memory;
    place_task_scratch(call, *workspace, (size_t)bytes, all);
    return OG_OK;
}
