/* Worker threads, which help one caller at a time through a range of tasks. */
#ifndef OG_RUNTIME_CORE_POOL_H
#define OG_RUNTIME_CORE_POOL_H

#include "runtime/core/context.h"

/* Begins with its og_lease. */
typedef struct og_pool og_pool;

/* `threads` counts the caller. Fewer may start. NULL if there is no memory. */
og_pool *og_pool_start(int threads);

/* As og_call_parallel, on at most `threads` threads. */
void og_pool_run(og_pool *pool, int threads, og_task_fn *task, void *closure, int64_t count,
                 int64_t cost);

#endif
