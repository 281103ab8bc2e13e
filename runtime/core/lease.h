/* Something that a context holds, but that needs the code of the library that made it: threads,
 * say. It ends when the context lets go of it or when that library is unloaded, whichever is
 * first. A context that finds its lease ended drops it and has another made. */
#ifndef OG_RUNTIME_CORE_LEASE_H
#define OG_RUNTIME_CORE_LEASE_H

#include "runtime/os/system.h"

typedef enum og_lease_state { OG_LEASE_LIVE, OG_LEASE_ENDING, OG_LEASE_ENDED } og_lease_state;

/* The first member of a block from og_allocate, which is freed when both holders are done with it.
 */
typedef struct og_lease {
    atomic_int state, holders;
    void (*end)(struct og_lease *lease);
    int process; /* `end` is not called in the child of a fork */
    struct og_lease *next;
} og_lease;

void og_lease_begin(og_lease *lease, void (*end)(og_lease *lease));

/* For the context: ends the lease, which may be NULL, and forgets it. */
void og_lease_drop(og_lease *lease);

/* For the library, as it is unloaded. */
void og_end_leases(void);

static inline bool og_lease_is_live(og_lease *lease)
{
    return lease && atomic_load_explicit(&lease->state, memory_order_acquire) == OG_LEASE_LIVE;
}

#endif
