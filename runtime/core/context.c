/* Making contexts, and their settings. */
#include "runtime/core/context.h"

#include "runtime/core/answers.h"
#include "runtime/os/machine.h"

og_context *og_context_create(void)
{
    og_context *ctx = og_allocate(sizeof *ctx);
    if (ctx)
        ctx->version = OG_ABI_VERSION;
    return ctx;
}

void og_context_destroy(og_context *ctx)
{
    if (!ctx || ctx->version != OG_ABI_VERSION)
        return;
    if (ctx->pool_slot) {
        og_stop_pool(ctx->pool_slot);
        og_free_page(ctx->pool_slot);
    }
    og_scratch_clear(&ctx->scratch);
    og_lease_drop(ctx->exchange);
    og_forget_answers(ctx->answers);
    og_free(ctx);
}

og_status og_context_set_seed(og_context *ctx, uint64_t seed)
{
    og_context *context = og_context_or_default(ctx);
    if (context->version != OG_ABI_VERSION)
        return OG_ERROR_VERSION;
    atomic_store(&context->seed, seed);
    atomic_store(&context->calls, 0);
    return OG_OK;
}

int og_context_threads(const og_context *ctx)
{
    og_context *context = og_context_or_default((og_context *)ctx);
    if (context->version != OG_ABI_VERSION)
        return 1;
    int threads = atomic_load_explicit(&context->threads, memory_order_relaxed);
    if (threads == 0) {
        threads = og_machine_cores();
        threads = threads < OG_MAX_THREADS ? threads : OG_MAX_THREADS;
        atomic_store_explicit(&context->threads, threads, memory_order_relaxed);
    }
    return threads;
}

static og_status check_own(og_context *ctx, const char *function)
{
    if (!ctx)
        return og_record_error(og_context_or_default(NULL), OG_ERROR_ARGUMENT,
                               "%s needs a context from og_context_create, not NULL", function);
    return ctx->version == OG_ABI_VERSION ? OG_OK : OG_ERROR_VERSION;
}

og_status og_context_set_threads(og_context *ctx, int threads)
{
    og_status status = check_own(ctx, __func__);
    if (status != OG_OK)
        return status;
    if (threads < 0 || threads > OG_MAX_THREADS)
        return og_record_error(ctx, OG_ERROR_ARGUMENT,
                               "the thread count must be from 0 to %d, not %d", OG_MAX_THREADS,
                               threads);
    if (atomic_exchange(&ctx->threads, threads) != threads && ctx->pool_slot)
        og_stop_pool(ctx->pool_slot);
    return OG_OK;
}

og_status og_context_set_parallel_for(og_context *ctx, og_parallel_for *parallel_for, void *user)
{
    og_status status = check_own(ctx, __func__);
    if (status != OG_OK)
        return status;
    ctx->parallel_for = parallel_for;
    ctx->parallel_user = user;
    if (parallel_for && ctx->pool_slot)
        og_stop_pool(ctx->pool_slot);
    return OG_OK;
}

og_status og_context_set_workspace(og_context *ctx, void *memory, size_t bytes)
{
    og_status status = check_own(ctx, __func__);
    if (status != OG_OK)
        return status;
    ctx->supplied = memory;
    ctx->supplied_bytes = bytes;
    return OG_OK;
}

og_status og_context_set_stream(og_context *ctx, void *stream)
{
    og_status status = check_own(ctx, __func__);
    if (status == OG_OK)
        ctx->stream = stream;
    return status;
}

og_status og_context_set_communicator(og_context *ctx, const void *comm, size_t bytes)
{
    og_status status = check_own(ctx, __func__);
    if (status != OG_OK)
        return status;
    if (comm && (bytes == 0 || bytes > sizeof ctx->communicator))
        return og_record_error(ctx, OG_ERROR_ARGUMENT, "%zu bytes is not the size of an MPI_Comm",
                               bytes);
    og_lease_drop(ctx->exchange);
    ctx->exchange = NULL;
    ctx->communicator_bytes = comm ? bytes : 0;
    if (comm)
        memcpy(ctx->communicator, comm, bytes);
    return OG_OK;
}

og_status og_context_set_profiler(og_context *ctx, og_profiler *mark, void *user)
{
    og_status status = check_own(ctx, __func__);
    if (status != OG_OK)
        return status;
    ctx->profiler = mark;
    ctx->profiler_user = user;
    return OG_OK;
}
