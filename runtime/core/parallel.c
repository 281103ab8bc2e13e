/* Decides who does a range of tasks: the caller alone, its parallel-for, or the context's pool. */
#include "runtime/core/pool.h"
#include "runtime/os/machine.h"

enum {
    /* The least work that pays for involving one more thread that is spinning. */
    NANOSECONDS_PER_THREAD = 1500,
    /* Other people's pools usually sleep, and take a lock for each task. */
    NANOSECONDS_PER_FOREIGN_TASK = 10 * 1000,
    FOREIGN_TASKS_PER_THREAD = 4,
    NANOSECONDS_PER_TILE = 50 * 1000,
};

static int64_t least(int64_t a, int64_t b)
{
    return a < b ? a : b;
}

typedef struct division {
    og_task_fn *task;
    void *closure;
    int64_t count, parts;
} division;

static void do_part(void *closure, int64_t part)
{
    const division *whole = closure;
    int64_t length = whole->count / whole->parts, longer = whole->count % whole->parts;
    int64_t begin = part * length + least(part, longer);
    og_float_state found = og_enter_ieee_mode();
    whole->task(whole->closure, begin, begin + length + (part < longer));
    og_leave_ieee_mode(found);
}

static bool run_on_callers_threads(og_context *context, og_task_fn *task, void *closure,
                                   int64_t count, int64_t cost)
{
    int64_t parts = least(least(count, cost / NANOSECONDS_PER_FOREIGN_TASK),
                          og_context_threads(context) * FOREIGN_TASKS_PER_THREAD);
    if (parts < 2)
        return false;
    division whole = {task, closure, count, parts};
    context->parallel_for(context->parallel_user, do_part, &whole, parts);
    return true;
}

void og_stop_pool(og_pool_slot *pool_slot)
{
    og_lease_drop((og_lease *)pool_slot->pool);
    pool_slot->pool = NULL;
}

#ifdef OG_BARE
#define run_on_pool(...) false
#else
static og_pool_slot *find_pool_slot(og_context *context)
{
    if (!context->pool_slot)
        context->pool_slot = og_allocate_page();
    return context->pool_slot;
}

/* Threads beyond the cores would only take turns, and pay for a switch in every kernel: 64 on two
 * cores took twice as long as 2. */
static int pool_size(const og_context *context)
{
    int threads = og_context_threads(context), cores = og_machine_affinity();
    return cores && cores < threads ? cores : threads;
}

static og_pool *find_pool(og_context *context, og_pool_slot *pool_slot)
{
    if (og_lease_is_live((og_lease *)pool_slot->pool))
        return pool_slot->pool;
    og_stop_pool(pool_slot);
    /* Where this fails, the child of a fork does its absent workers' shares itself. */
    og_wipe_on_fork(pool_slot, context->shared);
    pool_slot->pool = og_pool_start(pool_size(context));
    return pool_slot->pool;
}

static bool run_on_pool(og_context *context, og_task_fn *task, void *closure, int64_t count,
                        int64_t cost)
{
    og_pool_slot *pool_slot = find_pool_slot(context);
    /* With the pool taken, the other callers of the default context are the parallelism. */
    if (!pool_slot || atomic_load_explicit(&pool_slot->busy, memory_order_relaxed) ||
        atomic_exchange_explicit(&pool_slot->busy, true, memory_order_acquire))
        return false;
    og_pool *pool = find_pool(context, pool_slot);
    if (pool) {
        int64_t useful = least(least(count, cost / NANOSECONDS_PER_THREAD), OG_MAX_THREADS);
        og_pool_run(pool, (int)useful, task, closure, count, cost);
    }
    atomic_store_explicit(&pool_slot->busy, false, memory_order_release);
    return pool != NULL;
}
#endif

void og_call_parallel(og_call *call, og_task_fn *task, void *closure, int64_t count, int64_t cost)
{
    og_context *context = call->context;
    if (count <= 0)
        return;
    if (cost < 0) /* the estimate has overflowed */
        cost = INT64_MAX;
    if (count > 1 && cost >= 2 * NANOSECONDS_PER_THREAD && !call->is_alone &&
        og_context_threads(context) > 1 &&
        (context->parallel_for ? run_on_callers_threads(context, task, closure, count, cost)
                               : run_on_pool(context, task, closure, count, cost)))
        return;
    task(closure, 0, count);
}

typedef struct scratch_job {
    const og_call *call;
    og_scratch_task_fn *task;
    void *closure;
    int64_t tasks_per_scratch;
    atomic_bool taken[OG_MAX_THREADS];
} scratch_job;

/* Threads are dealt the tasks in order, so each usually finds the scratch that it had before. */
static void do_with_scratch(void *closure, int64_t begin, int64_t end)
{
    scratch_job *job = closure;
    const og_call *call = job->call;
    int64_t own = begin / job->tasks_per_scratch;
    while (atomic_exchange_explicit(&job->taken[own], true, memory_order_acquire)) {
        own = own + 1 < call->task_scratches ? own + 1 : 0;
        if (own == 0)
            og_pause();
    }
    job->task(job->closure, begin, end, call->task_scratch + own * call->task_scratch_bytes);
    atomic_store_explicit(&job->taken[own], false, memory_order_release);
}

void og_call_parallel_with_scratch(og_call *call, og_scratch_task_fn *task, void *closure,
                                   int64_t count, int64_t cost)
{
    if (count <= 0)
        return;
    if (count == 1 || call->task_scratches == 1) {
        task(closure, 0, count, call->task_scratch);
        return;
    }
    scratch_job job; /* set field by field, to leave out most of `taken` */
    job.call = call;
    job.task = task;
    job.closure = closure;
    job.tasks_per_scratch = (count - 1) / call->task_scratches + 1;
    for (int i = 0; i < call->task_scratches; i++)
        atomic_init(&job.taken[i], false);
    og_call_parallel(call, do_with_scratch, &job, count, cost);
}

typedef struct tile_job {
    const og_call *call;
    og_tile_fn *task;
    void *closure;
} tile_job;

static void do_tiles(void *closure, int64_t begin, int64_t end, void *scratch)
{
    const tile_job *job = closure;
    og_call inner = *job->call;
    inner.is_alone = true;
    /* A profiler is told of one thread's steps, which last as long as any other's. */
    inner.is_profiled &= scratch == inner.task_scratch;
    inner.task_scratch = scratch;
    inner.task_scratches = 1;
    job->task(job->closure, begin, end, scratch, &inner);
}

/* If whole tiles would leave a quarter of the threads' time idle, they share each kernel instead.
 */
void og_call_tiles(og_call *call, og_tile_fn *task, void *closure, int64_t count)
{
    int64_t threads = og_context_threads(call->context);
    int64_t idle = (threads - count % threads) % threads;
    if (call->task_scratches < threads || 3 * idle >= count)
        task(closure, 0, count, call->task_scratch, call);
    else
        og_call_parallel_with_scratch(call, do_tiles, &(tile_job){call, task, closure}, count,
                                      least(count, INT32_MAX) * NANOSECONDS_PER_TILE);
}
