/* The default context, and what happens when this copy of the runtime is unloaded. */
#include "runtime/core/answers.h"

static _Alignas(OG_PAGE_BYTES) union {
    og_pool_slot pool_slot;
    char page[OG_PAGE_BYTES];
} default_pool_slot;

/* All zero at first, so that it takes no room in the file. */
static og_defaults defaults;
int64_t og_loaded_at;

void og_load_runtime(void)
{
    /* Volatile, or Clang would do this at compile time and put all of `defaults` in the file. */
    volatile og_context *context = &defaults.context;
    context->version = OG_ABI_VERSION;
    context->shared = true;
    context->pool_slot = &default_pool_slot.pool_slot;
#ifndef OG_BARE
    og_loaded_at = og_nanoseconds();
#endif
}

og_defaults *og_defaults_v1(void)
{
    return &defaults;
}

/* At exit, unlike at dlclose, other threads may still be in calls. What they hold is left alone. */
void og_unload_runtime(void)
{
    for (int i = 0; i < atomic_load(&defaults.scratch_count); i++)
        if (!atomic_exchange(&defaults.scratches[i].busy, true))
            og_scratch_clear(&defaults.scratches[i]);
    if (!atomic_exchange(&defaults.context.scratch.busy, true)) {
        og_scratch_clear(&defaults.context.scratch);
        atomic_store(&defaults.context.scratch.busy, false);
    }
    if (!atomic_exchange(&default_pool_slot.pool_slot.busy, true))
        og_stop_pool(&default_pool_slot.pool_slot);
    og_lease_drop(defaults.context.exchange);
    defaults.context.exchange = NULL;
    og_end_leases();
    og_forget_default_answers();
    og_delete_thread_key(&defaults.error_key, og_free);
    og_unmap_weight_files();
}
