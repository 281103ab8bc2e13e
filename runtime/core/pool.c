/* Each thread has a share: one cache line with a range of the job's units, and all that is needed
 * to do them. The caller deals the range out in order, so that a thread meets the same data job
 * after job. A thread takes from the front of its own share, then from the back of the others'.
 *
 * Taking units is the only way into a job. So the caller waits for work that is in progress and
 * never for a thread, whether that is asleep, descheduled, or gone; and a job cannot end while any
 * thread has units that it has not reported, so shares need no generation numbers. */
#include "runtime/core/pool.h"

#include "runtime/os/machine.h"

#ifndef OG_BARE

enum {
    /* Taking a unit from another core's cache costs a few hundred nanoseconds. */
    UNIT_NANOSECONDS = 1000,
    /* A thread halves its share at each take, so it takes about log2 of this many times. */
    MAX_UNITS_PER_SHARE = 64,
    /* A waiting thread spins, then offers its core to others between looks, then sleeps. */
    SPIN_NANOSECONDS = 30 * 1000,
    AWAKE_NANOSECONDS = 500 * 1000,
};

typedef struct job {
    og_task_fn *task;
    void *closure;
    int64_t tasks_per_unit;
    uint32_t longer_units; /* the first units have one task more */
    int threads;
} job;

typedef struct share {
    /* Two lines apart, since processors fetch lines in pairs. */
    _Alignas(2 * OG_CACHE_LINE) _Atomic uint64_t range; /* begin, and end << 32; 0 when empty */
    job job;
    og_pool *pool;
    og_thread thread;
} share;

struct og_pool {
    og_lease lease;
    int threads;
    atomic_bool stopping;
    /* Bit i % 32: thread i is asleep, or about to be. */
    _Alignas(2 * OG_CACHE_LINE) og_futex sleepers;
    /* The units that are not reported done, and CALLER_ASLEEP. */
    _Alignas(2 * OG_CACHE_LINE) og_futex pending;
    share shares[];
};

#define CALLER_ASLEEP (1u << 31)

/* Zero-initialise to use. */
typedef struct backoff {
    int looks;
    int64_t since;
} backoff;

/* Passes a moment. False once it is time to sleep. */
static bool back_off(backoff *state)
{
    enum { LOOKS_PER_CLOCK = 64 };
    if (++state->looks < LOOKS_PER_CLOCK) {
        og_pause();
        return true;
    }
    int64_t now = og_nanoseconds();
    if (state->since == 0)
        state->since = now;
    if (now - state->since < SPIN_NANOSECONDS)
        state->looks = 0;
    else
        og_yield();
    return now - state->since < AWAKE_NANOSECONDS;
}

static uint64_t pack_range(uint32_t begin, uint32_t end)
{
    return begin < end ? begin | (uint64_t)end << 32 : 0;
}

static int64_t first_task(const job *work, uint32_t unit)
{
    return unit * work->tasks_per_unit + (unit < work->longer_units ? unit : work->longer_units);
}

/* Does units of a share until it has none left, and returns how many. */
static unsigned drain(share *from, bool own)
{
    unsigned done = 0;
    uint64_t range = atomic_load_explicit(&from->range, memory_order_relaxed);
    while (range) {
        uint32_t begin = (uint32_t)range, end = (uint32_t)(range >> 32);
        uint32_t taken = (end - begin + 1) / 2;
        uint32_t first = own ? begin : end - taken;
        uint64_t left = own ? pack_range(begin + taken, end) : pack_range(begin, first);
        if (!atomic_compare_exchange_weak_explicit(&from->range, &range, left, memory_order_acquire,
                                                   memory_order_relaxed))
            continue;
        const job *work = &from->job;
        work->task(work->closure, first_task(work, first), first_task(work, first + taken));
        done += taken;
        range = atomic_load_explicit(&from->range, memory_order_relaxed);
    }
    return done;
}

static void report(og_pool *pool, unsigned done)
{
    if (done && atomic_fetch_sub_explicit(&pool->pending.word, done, memory_order_release) ==
                    (done | CALLER_ASLEEP))
        og_futex_wake(&pool->pending, ~0u);
}

/* False if the pool stops instead. */
static bool await_work(og_pool *pool, int self)
{
    share *own = &pool->shares[self];
    backoff state = {0};
    while (!atomic_load_explicit(&own->range, memory_order_relaxed)) {
        if (atomic_load_explicit(&pool->stopping, memory_order_relaxed))
            return false;
        if (back_off(&state))
            continue;
        unsigned bit = 1u << self % 32;
        unsigned sleepers = atomic_fetch_or(&pool->sleepers.word, bit) | bit;
        if (!atomic_load(&own->range) && !atomic_load(&pool->stopping))
            og_futex_wait(&pool->sleepers, sleepers, bit);
        /* Woken too late for one job, a thread is still in time for the next. */
        if (!(atomic_load_explicit(&pool->sleepers.word, memory_order_relaxed) & bit))
            state = (backoff){0};
    }
    return true;
}

/* Writing `sleepers`, where reading would seem enough, orders this against await_work's looks. */
static void wake(og_pool *pool, unsigned bits)
{
    unsigned asleep = atomic_fetch_and(&pool->sleepers.word, ~bits) & bits;
    if (asleep)
        og_futex_wake(&pool->sleepers, asleep);
}

static void *work(void *argument)
{
    share *own = argument;
    og_pool *pool = own->pool;
    int self = (int)(own - pool->shares);
    og_enter_ieee_mode();
    while (await_work(pool, self)) {
        unsigned done = drain(own, true);
        if (!done)
            continue;
        int threads = own->job.threads;
        /* Reporting first takes the look at the other shares off the caller's critical path. It may
         * then find the next job's, which is as good a thing to do. */
        report(pool, done);
        for (int i = self + 1; i < self + threads; i++) {
            if (atomic_load_explicit(&own->range, memory_order_relaxed))
                break;
            report(pool, drain(&pool->shares[i < threads ? i : i - threads], false));
        }
    }
    /* A thread that shares this one's bit may have missed the order to stop. */
    wake(pool, ~0u);
    return NULL;
}

static void await_workers(og_pool *pool, unsigned done)
{
    backoff state = {0};
    /* Reading alone leaves the line with the workers, who are about to write it. */
    while (atomic_load_explicit(&pool->pending.word, memory_order_acquire) != done) {
        if (back_off(&state))
            continue;
        unsigned pending = atomic_fetch_add(&pool->pending.word, CALLER_ASLEEP - done);
        for (pending += CALLER_ASLEEP - done; pending != CALLER_ASLEEP;
             pending = atomic_load(&pool->pending.word))
            og_futex_wait(&pool->pending, pending, ~0u);
        return;
    }
}

static int64_t clamp(int64_t value, int64_t least, int64_t most)
{
    return value < least ? least : value > most ? most : value;
}

void og_pool_run(og_pool *pool, int threads, og_task_fn *task, void *closure, int64_t count,
                 int64_t cost)
{
    threads = threads < pool->threads ? threads : pool->threads;
    int64_t per_share = clamp(cost / UNIT_NANOSECONDS / threads, 1, MAX_UNITS_PER_SHARE);
    uint32_t units = (uint32_t)clamp(per_share * threads, 1, count);
    job work = {task, closure, count / units, (uint32_t)(count % units), threads};

    atomic_store_explicit(&pool->pending.word, units, memory_order_relaxed);
    /* Backwards, so that where shares are uneven the caller, who starts first, has a longer one. */
    for (uint32_t i = (uint32_t)threads, end = units; i-- > 0;) {
        uint32_t begin = end - end / (i + 1);
        pool->shares[i].job = work;
        atomic_store_explicit(&pool->shares[i].range, pack_range(begin, end), memory_order_release);
        end = begin;
    }
    wake(pool, threads >= 32 ? ~0u : (1u << threads) - 1);

    unsigned done = 0;
    for (int i = 0; i < threads; i++)
        done += drain(&pool->shares[i], i == 0);
    await_workers(pool, done);
}

static void stop(og_lease *lease)
{
    og_pool *pool = (og_pool *)lease;
    atomic_store(&pool->stopping, true);
    wake(pool, ~0u);
    for (int i = 1; i < pool->threads; i++)
        og_join_thread(pool->shares[i].thread);
}

og_pool *og_pool_start(int threads)
{
    og_pool *pool = og_allocate(sizeof(og_pool) + (size_t)threads * sizeof(share));
    if (!pool)
        return NULL;
    for (pool->threads = 1; pool->threads < threads; pool->threads++) {
        share *own = &pool->shares[pool->threads];
        own->pool = pool;
        if (!og_start_thread(&own->thread, work, own))
            break;
    }
    og_lease_begin(&pool->lease, stop);
    return pool;
}

#endif
