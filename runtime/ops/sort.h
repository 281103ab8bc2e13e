/* Sorts rows of `sort_key`, as SORT_FUNCTION. It is included once for each width of key.
 *
 * Short rows go through a sorting network side by side, one in each lane of a vector. The others
 * are sorted by digits: each by one thread, or the longest by all threads at once. */
#include "runtime/abi.h"
#include "runtime/os/machine.h"

enum {
    LANES = 64 / sizeof(sort_key),
    KEY_BITS = 8 * sizeof(sort_key),
    LONGEST_IN_LANES = 2048,
    LONGEST_INSERTED = 40,
    NARROW_DIGIT = 8, /* for counts that fit the stack */
    WIDE_DIGIT = 11,
    MOST_PARTS = OG_SORT_SHARED_BYTES / sizeof(int64_t[1 << WIDE_DIGIT]),
    SHORTEST_PART = OG_SORT_SHARED_LENGTH / 2,
    BUCKET_SHARE = 1 << 13,
    NANOSECONDS_PER_KEY = 2, /* in one pass */
};

typedef struct {
    const sort_key *keys;
    sort_key *scratch, *sorted;
    int64_t rows, length;
} sorting;

static inline __attribute__((always_inline)) void exchange(sort_key *restrict low,
                                                           sort_key *restrict high)
{
    for (int lane = 0; lane < LANES; lane++) {
        sort_key a = low[lane], b = high[lane];
        low[lane] = a < b ? a : b;
        high[lane] = a < b ? b : a;
    }
}

/* Batcher's merge exchange, which takes any length. */
static inline __attribute__((always_inline)) void run_network(sort_key *columns, int64_t length)
{
    int64_t half = 1;
    while (2 * half < length)
        half *= 2;
    for (int64_t run = half; run > 0; run /= 2) {
        for (int64_t reach = 2 * half; reach > run; reach /= 2) {
            int64_t distance = reach > half ? run : reach - run, side = reach > half ? 0 : run;
            for (int64_t i = side; i + distance < length; i = (((i | run) + 1) & ~run) | side)
                exchange(columns + i * LANES, columns + (i + distance) * LANES);
        }
    }
}

#ifdef __x86_64__
__attribute__((target("avx512f"))) static void run_network_avx512(sort_key *columns, int64_t length)
{
    run_network(columns, length);
}

__attribute__((target("avx2"))) static void run_network_avx2(sort_key *columns, int64_t length)
{
    run_network(columns, length);
}
#endif

static void sort_columns(sort_key *columns, int64_t length)
{
#ifdef __x86_64__
    uint32_t features = og_machine_features();
    if (features & OG_CPU_AVX2) {
        (features & OG_CPU_AVX512 ? run_network_avx512 : run_network_avx2)(columns, length);
        return;
    }
#endif
    run_network(columns, length);
}

static void sort_in_lanes(void *closure, int64_t begin, int64_t end)
{
    const sorting *job = closure;
    int64_t length = job->length, count = LANES * length;
    sort_key *columns = job->scratch + begin * count;
    for (int64_t at = begin * count; at < end * count; at += count) {
        for (int64_t i = 0; i < length; i++)
#pragma GCC unroll 16
            for (int lane = 0; lane < LANES; lane++)
                columns[i * LANES + lane] = job->keys[at + lane * length + i];
        sort_columns(columns, length);
        for (int lane = 0; lane < LANES; lane++)
#pragma GCC unroll 4
            for (int64_t i = 0; i < length; i++)
                job->sorted[at + lane * length + i] = columns[i * LANES + lane];
    }
}

static void sort_by_insertion(const sort_key *keys, int64_t length, sort_key *sorted)
{
    for (int64_t i = 0; i < length; i++) {
        int64_t place = i;
        for (; place > 0 && sorted[place - 1] > keys[i]; place--)
            sorted[place] = sorted[place - 1];
        sorted[place] = keys[i];
    }
}

/* A stable pass over one digit. The row is cut into parts, each with a count for every digit. */
typedef struct {
    const sort_key *from;
    sort_key *to;
    int64_t length, parts, *counts;
    int width, shift;
} pass;

static int64_t part_start(const pass *p, int64_t part)
{
    return part < p->parts ? p->length / p->parts * part : p->length;
}

static void count_digits(void *closure, int64_t begin, int64_t end)
{
    const pass p = *(const pass *)closure;
    for (int64_t part = begin; part < end; part++) {
        int64_t *counts = memset(p.counts + (part << p.width), 0, sizeof *counts << p.width);
        const sort_key *stop = p.from + part_start(&p, part + 1);
#pragma GCC unroll 4
        for (const sort_key *key = p.from + part_start(&p, part); key < stop; key++)
            counts[*key >> p.shift & ((1U << p.width) - 1)]++;
    }
}

static void counts_to_places(const pass *p)
{
    for (int64_t digit = 0, place = 0; digit < 1 << p->width; digit++) {
        for (int64_t part = 0; part < p->parts; part++) {
            int64_t *count = &p->counts[(part << p->width) + digit];
            place += *count;
            *count = place - *count;
        }
    }
}

static void move_keys(void *closure, int64_t begin, int64_t end)
{
    const pass p = *(const pass *)closure;
    for (int64_t part = begin; part < end; part++) {
        int64_t *places = p.counts + (part << p.width);
        const sort_key *stop = p.from + part_start(&p, part + 1);
#pragma GCC unroll 4
        for (const sort_key *key = p.from + part_start(&p, part); key < stop; key++) {
            sort_key *place = p.to + places[*key >> p.shift & ((1U << p.width) - 1)]++;
            *place = *key;
            __builtin_prefetch(place + LANES, 1);
        }
    }
}

/* The bits that need a pass: those that vary, less the lower half if that is in order already, as
 * it is where it holds the positions for a stable sort. */
static sort_key unsorted_bits(const sort_key *keys, int64_t length)
{
    const sort_key lower = (sort_key)-1 >> KEY_BITS / 2;
    sort_key varying = 0, falls = 0;
    const sort_key ends = (sort_key)1 << (KEY_BITS - 1) | 1;
    for (int64_t i = 1; i < length; i++) {
        if ((varying & ends) == ends && (falls & ~lower))
            return (sort_key)-1; /* any bit between may vary too, further on */
        varying |= keys[i] ^ keys[i - 1];
        falls |= (keys[i] & lower) - (keys[i - 1] & lower);
    }
    return falls & ~lower ? varying : varying & ~lower;
}

static int bit_length(sort_key bits)
{
    return bits ? 64 - __builtin_clzll(bits) : 0;
}

/* With a `call`, on its threads. */
static void make_pass(og_call *call, pass *p)
{
    if (call) {
        og_call_parallel(call, count_digits, p, p->parts, p->length * NANOSECONDS_PER_KEY);
        counts_to_places(p);
        og_call_parallel(call, move_keys, p, p->parts, p->length * NANOSECONDS_PER_KEY);
    } else {
        count_digits(p, 0, 1);
        counts_to_places(p);
        move_keys(p, 0, 1);
    }
}

/* Sorts `p.from` by `bits`, in digits of at most `p.width`. `spare` may be `p.from` itself. */
static void sort_by_digits(og_call *call, pass p, sort_key bits, sort_key *spare, sort_key *sorted)
{
    p.shift = bits ? __builtin_ctzll(bits) : 0;
    int span = bit_length(bits) - p.shift, passes = (span + p.width - 1) / p.width;
    p.width = passes ? (span + passes - 1) / passes : 0;
    for (int left = passes; left > 0; left--) {
        p.to = p.from == sorted || (p.from != spare && left % 2 == 0) ? spare : sorted;
        make_pass(call, &p);
        p.from = p.to;
        p.shift += p.width;
    }
    if (p.from != sorted)
        memcpy(sorted, p.from, (size_t)p.length * sizeof *sorted);
}

/* A row that has been dealt out by its highest digit. */
typedef struct {
    sort_key *keys, *sorted;
    const int64_t *ends;
    int count;
    sort_key bits; /* that are left */
} buckets;

/* Task i has the buckets that begin in its share of the row. */
static void sort_buckets(void *closure, int64_t begin, int64_t end)
{
    const buckets *b = closure;
    int64_t counts[1 << WIDE_DIGIT];
    for (int64_t i = 0, first = 0; i < b->count; first = b->ends[i++]) {
        int64_t length = b->ends[i] - first;
        if (first < begin * BUCKET_SHARE || first >= end * BUCKET_SHARE)
            continue;
        pass p = {b->keys + first, .length = length, .parts = 1, .counts = counts,
                  .width = length < 2 << WIDE_DIGIT ? NARROW_DIGIT : WIDE_DIGIT};
        if (length <= LONGEST_INSERTED)
            sort_by_insertion(p.from, length, b->sorted + first);
        else
            sort_by_digits(NULL, p, b->bits, b->keys + first, b->sorted + first);
    }
}

/* The highest digit comes first, so that each bucket's other passes stay in one thread's cache. If
 * one is too large for that, all threads share those passes too. */
static void sort_long_row(og_call *call, pass p, sort_key *spare, sort_key *sorted)
{
    sort_key bits = unsorted_bits(p.from, p.length);
    if (!bits || bit_length(bits) - __builtin_ctzll(bits) <= p.width) {
        sort_by_digits(call, p, bits, spare, sorted);
        return;
    }
    p.shift = bit_length(bits) - p.width;
    p.to = spare;
    make_pass(call, &p);
    buckets b = {spare, sorted, p.counts + ((p.parts - 1) << p.width), 1 << p.width,
                 bits & (((sort_key)1 << p.shift) - 1)};
    bool is_even = true;
    for (int64_t i = 0, first = 0; i < b.count; first = b.ends[i++])
        is_even &= b.ends[i] - first <= p.length / 4;
    p.from = spare;
    if (is_even)
        og_call_parallel(call, sort_buckets, &b, (p.length - 1) / BUCKET_SHARE + 1,
                         2 * p.length * NANOSECONDS_PER_KEY);
    else
        sort_by_digits(call, p, bits, spare, sorted);
}

/* Counts rows from the last, since the lanes take the first. */
static void sort_each(void *closure, int64_t begin, int64_t end)
{
    const sorting *job = closure;
    int64_t counts[1 << NARROW_DIGIT], length = job->length;
    for (int64_t row = job->rows - end; row < job->rows - begin; row++) {
        int64_t at = row * length;
        pass p = {job->keys + at, .length = length, .parts = 1, .counts = counts,
                  .width = NARROW_DIGIT};
        if (length <= LONGEST_INSERTED)
            sort_by_insertion(p.from, length, job->sorted + at);
        else
            sort_by_digits(NULL, p, unsorted_bits(p.from, length), job->scratch + at,
                           job->sorted + at);
    }
}

void SORT_FUNCTION(og_call *call, const sort_key *keys, int64_t rows, int64_t length,
                   sort_key *scratch, sort_key *sorted)
{
    sorting job = {.keys = keys, .rows = rows, .length = length};
    job.scratch = scratch;
    job.sorted = sorted;
    if (length >= OG_SORT_SHARED_LENGTH) {
        int64_t parts = length / SHORTEST_PART < MOST_PARTS ? length / SHORTEST_PART : MOST_PARTS;
        job.scratch += OG_SORT_SHARED_BYTES / sizeof *scratch;
        pass p = {keys, .length = length, .parts = parts, .counts = (void *)scratch,
                  .width = WIDE_DIGIT};
        for (int64_t at = 0; at < rows * length; at += length, p.from += length)
            sort_long_row(call, p, job.scratch + at, sorted + at);
    } else if (length > 0) {
        int64_t groups = length <= LONGEST_IN_LANES ? rows / LANES : 0,
                rest = rows - groups * LANES;
        int64_t cost = length * NANOSECONDS_PER_KEY;
        og_call_parallel(call, sort_in_lanes, &job, groups, groups * LANES * cost);
        og_call_parallel(call, sort_each, &job, rest, rest * cost * (KEY_BITS / NARROW_DIGIT));
    }
}
