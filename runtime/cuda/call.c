/* A call of a cuda graph: what surrounds its body, and what the body asks for. */
#include "runtime/cuda/cuda.h"

#include <inttypes.h>
#include <stdlib.h>

static og_cuda_call *use_of(og_call *call)
{
    return (og_cuda_call *)call->device;
}

static og_status reserve(og_call *call, size_t bytes, size_t kept, void **workspace)
{
    og_cuda_call *use = use_of(call);
    og_status status = og_cuda_reserve(use, &use->resources->workspace, bytes, kept);
    *workspace = og_cuda_pointer(use->resources->workspace.address);
    return status;
}

static void finish_step(og_call *call)
{
    if (!use_of(call)->capturing)
        og_cuda.cuStreamSynchronize(use_of(call)->stream);
}

static og_status prepare(og_call *call, og_cuda_call *use)
{
    const og_cuda_code *code = call->code->device_code;
    use->words[OG_CUDA_SEED] = call->generator[0];
    use->words[OG_CUDA_CALL] = call->generator[1];
    og_status status = og_cuda_report_faults(use);
    if (status == OG_OK)
        status = og_cuda_find_module(use, call);
    if (status == OG_OK && code->fault_messages)
        status = og_cuda_find_fault_record(use, code);
    if (status == OG_OK && code->replay_kernel >= 0)
        status = og_cuda_find_replay_count(use);
    /* Now, since a later call that is captured may be the first with sizes that need it. */
    if (status == OG_OK && code->version && code->uses_cublas)
        status = og_cuda_start_cublas(use);
    return status;
}

og_status og_cuda_around(og_call *call, og_status (*proceed)(og_call *call))
{
    const og_cuda_code *code = call->code->device_code;
    if (call->mode != OG_MODE_RUN && !code->sizes_need_device)
        return proceed(call);
    og_cuda_call use;
    og_status status = og_cuda_enter(call->context, &use);
    if (status != OG_OK)
        return status;
    use.hooks = (og_device_hooks){reserve, finish_step};
    const void *host_weights = call->weights;
    call->device = &use.hooks;

    status = prepare(call, &use);
    if (status == OG_OK) {
        call->weights = og_cuda_pointer(use.module->weights);
        status = proceed(call);
    }
    if (status == OG_OK && use.words[OG_CUDA_REPLAYS])
        status = og_cuda_launch(call, code->replay_kernel, 1, &use.words[OG_CUDA_REPLAYS], 1);
    if (!use.capturing)
        og_cuda.cuEventRecord(use.resources->handles->finished, use.stream);
    if (status == OG_OK)
        status = og_cuda_report_faults(&use);

    call->device = NULL;
    call->weights = host_weights;
    og_cuda_leave(&use);
    return status;
}

const uint64_t *og_cuda_words(og_call *call)
{
    return use_of(call)->words;
}

int32_t og_cuda_sm(og_call *call)
{
    return use_of(call)->resources->sm;
}

int32_t og_cuda_launch(og_call *call, int32_t kernel, int64_t blocks, uint64_t *parameters,
                       int32_t count)
{
    og_cuda_call *use = use_of(call);
    if (blocks == 0)
        return OG_OK;
    if (blocks < 0 || blocks > INT32_MAX)
        return og_record_error(use->context, OG_ERROR_SIZE, "%s: a tensor is too large for a GPU",
                               call->code->descriptor.name);
    void *addresses[OG_CUDA_MOST_PARAMETERS];
    for (int i = 0; i < count; i++)
        addresses[i] = &parameters[i];
    int result =
        og_cuda.cuLaunchKernel(use->module->functions[kernel], (unsigned)blocks, 1, 1,
                               OG_CUDA_BLOCK_THREADS, 1, 1, 0, use->stream, addresses, NULL);
    return og_cuda_check(use->context, result, "launching a kernel");
}

static og_status copy(og_cuda_call *use, void *to, const void *from, size_t bytes,
                      og_direction direction)
{
    if (use->capturing && direction != OG_DEVICE_TO_DEVICE)
        return og_cuda_wait(use); /* which refuses, and leaves the capture sound */
    og_cuda_address target = (uintptr_t)to, source = (uintptr_t)from;
    int result = bytes == 0 ? 0
                 : direction == OG_HOST_TO_DEVICE
                     ? og_cuda.cuMemcpyHtoDAsync_v2(target, from, bytes, use->stream)
                 : direction == OG_DEVICE_TO_HOST
                     ? og_cuda.cuMemcpyDtoHAsync_v2(to, source, bytes, use->stream)
                     : og_cuda.cuMemcpyDtoDAsync_v2(target, source, bytes, use->stream);
    og_status status = og_cuda_check(use->context, result, "copying memory");
    return status == OG_OK && direction != OG_DEVICE_TO_DEVICE ? og_cuda_wait(use) : status;
}

int32_t og_cuda_read(og_call *call, void *to, const void *from, int64_t bytes)
{
    return copy(use_of(call), to, from, (size_t)bytes, OG_DEVICE_TO_HOST);
}

int32_t og_cuda_write(og_call *call, void *to, const void *from, int64_t bytes)
{
    return copy(use_of(call), to, from, (size_t)bytes, OG_HOST_TO_DEVICE);
}

int32_t og_cuda_staging(og_call *call, int64_t bytes, void **memory)
{
    og_cuda_resources *resources = use_of(call)->resources;
    if ((size_t)bytes > resources->staging_bytes) {
        free(resources->staging);
        resources->staging = malloc((size_t)bytes);
        resources->staging_bytes = resources->staging ? (size_t)bytes : 0;
        if (!resources->staging)
            return og_record_error(
                call->context, OG_ERROR_MEMORY,
                "out of memory: a collective needs %" PRId64 " bytes on the host", bytes);
    }
    *memory = resources->staging;
    return OG_OK;
}

/* A divisor below 1 belongs to an empty loop or an untaken branch, so any answer will do. */
uint64_t og_cuda_shift(int64_t divisor)
{
    return divisor <= 1 ? 0 : 64 - (uint64_t)__builtin_clzll((uint64_t)divisor - 1);
}

/* Granlund and Montgomery's: 2^bits * (2^shift - divisor) / divisor + 1. */
uint64_t og_cuda_multiplier(int64_t divisor, int32_t bits)
{
    uint64_t d = divisor < 1 ? 1 : (uint64_t)divisor;
    uint64_t remainder = ((uint64_t)1 << og_cuda_shift(divisor)) - d, quotient = 0;
    if (bits == 32)
        return (remainder << 32) / d + 1;
    for (int i = 0; i < bits; i++) { /* by hand, since 128-bit division would need libgcc */
        remainder *= 2;
        quotient = quotient * 2 + (remainder >= d);
        remainder -= remainder >= d ? d : 0;
    }
    return quotient + 1;
}

static og_status enter_for_caller(og_context *ctx, og_cuda_call *use)
{
    og_context *context = og_context_or_default(ctx);
    return context->version == OG_ABI_VERSION ? og_cuda_enter(context, use) : OG_ERROR_VERSION;
}

static og_status allocate_for_caller(og_context *ctx, size_t bytes, void **memory)
{
    og_cuda_call use;
    og_cuda_address address = 0;
    og_status status = enter_for_caller(ctx, &use);
    if (status == OG_OK) {
        status = bytes ? og_cuda_allocate(use.context, bytes, &address) : OG_OK;
        og_cuda_leave(&use);
    }
    *memory = og_cuda_pointer(address);
    return status;
}

static og_status release_for_caller(og_context *ctx, void *memory)
{
    og_cuda_call use;
    og_status status = memory ? enter_for_caller(ctx, &use) : OG_OK;
    if (memory && status == OG_OK) {
        status =
            og_cuda_check(use.context, og_cuda.cuMemFree_v2((uintptr_t)memory), "freeing memory");
        og_cuda_leave(&use);
    }
    return status;
}

static og_status copy_for_caller(og_context *ctx, void *to, const void *from, size_t bytes,
                                 og_direction direction)
{
    og_cuda_call use;
    og_status status = enter_for_caller(ctx, &use);
    if (status == OG_OK) {
        status = copy(&use, to, from, bytes, direction);
        og_cuda_leave(&use);
    }
    return status;
}

static og_status synchronize_for_caller(og_context *ctx)
{
    og_cuda_call use;
    og_status status = enter_for_caller(ctx, &use);
    if (status == OG_OK) {
        status = og_cuda_wait(&use);
        og_cuda_leave(&use);
    }
    return status;
}

const og_device og_cuda_device = {allocate_for_caller, release_for_caller, copy_for_caller,
                                  synchronize_for_caller};
