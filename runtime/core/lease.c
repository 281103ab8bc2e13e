#include "runtime/core/lease.h"

/* The leases that this library has made. There is no lock for a fork to catch held. */
static _Atomic(og_lease *) granted;

static void record(og_lease *lease)
{
    lease->next = atomic_load(&granted);
    while (!atomic_compare_exchange_weak(&granted, &lease->next, lease))
        continue;
}

static void let_go(og_lease *lease)
{
    if (atomic_fetch_sub(&lease->holders, 1) == 1)
        og_free(lease);
}

/* When this returns, no thread is in `lease->end` any more, so its library may go. */
static void end(og_lease *lease)
{
    if (lease->process != og_process_number())
        return;
    int live = OG_LEASE_LIVE;
    if (atomic_compare_exchange_strong(&lease->state, &live, OG_LEASE_ENDING)) {
        lease->end(lease);
        atomic_store(&lease->state, OG_LEASE_ENDED);
    }
    while (atomic_load(&lease->state) != OG_LEASE_ENDED)
        og_yield();
}

void og_lease_begin(og_lease *lease, void (*on_end)(og_lease *lease))
{
    /* Pruning here keeps the list no longer than the most leases that were ever live at once. */
    for (og_lease *old = atomic_exchange(&granted, NULL), *next; old; old = next) {
        next = old->next;
        if (atomic_load(&old->state) == OG_LEASE_ENDED)
            let_go(old);
        else
            record(old);
    }
    atomic_init(&lease->state, OG_LEASE_LIVE);
    atomic_init(&lease->holders, 2);
    lease->end = on_end;
    lease->process = og_process_number();
    record(lease);
}

void og_lease_drop(og_lease *lease)
{
    if (!lease)
        return;
    end(lease);
    let_go(lease);
}

void og_end_leases(void)
{
    for (og_lease *lease = atomic_exchange(&granted, NULL), *next; lease; lease = next) {
        next = lease->next;
        og_lease_drop(lease);
    }
}
