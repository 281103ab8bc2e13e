/* The k greatest keys of each row, greatest first, with equal keys in their order. */
#include "runtime/abi.h"
#include "runtime/os/system.h"

/* Counting beats the heap on short rows of which much is kept: 90 ns against 170 for 5 of 9. */
enum { LONGEST_COUNTED = 25, MOST_COUNTED_PER_CHOSEN = 3 };

typedef struct selection {
    const uint64_t *keys;
    int64_t length, k;
    int64_t *indices;
} selection;

static bool comes_later(const uint64_t *keys, int64_t a, int64_t b)
{
    return (keys[a] < keys[b]) | ((keys[a] == keys[b]) & (a > b));
}

/* Fills the hole at `top` with `index`, in a heap whose root comes last of all. Most belong near
 * the bottom, so the hole goes all the way down, which needs no guess at a branch, and then back
 * up. */
static void sink(const uint64_t *keys, int64_t *heap, int64_t count, int64_t top, int64_t index)
{
    int64_t place = top;
    for (int64_t child; (child = 2 * place + 1) < count; place = child) {
        child += child + 1 < count ? comes_later(keys, heap[child + 1], heap[child]) : 0;
        heap[place] = heap[child];
    }
    for (; place > top && comes_later(keys, index, heap[(place - 1) / 2]); place = (place - 1) / 2)
        heap[place] = heap[(place - 1) / 2];
    heap[place] = index;
}

/* The heap lives in the row's own output. */
static void select_by_heap(const uint64_t *keys, int64_t length, int64_t k, int64_t *heap)
{
    for (int64_t i = k - 1; i >= 0; i--)
        sink(keys, heap, k, i, i);
    for (int64_t i = k; i < length; i++)
        if (keys[i] > keys[heap[0]])
            sink(keys, heap, k, 0, i);
    for (int64_t count = k - 1; count > 0; count--) {
        int64_t displaced = heap[count];
        heap[count] = heap[0];
        sink(keys, heap, count, 0, displaced);
    }
}

/* A key's place is the number that come before it. That is more comparisons, but no branch. */
static void select_by_counting(const uint64_t *keys, int64_t length, int64_t k, int64_t *indices)
{
    int64_t order[LONGEST_COUNTED];
    for (int64_t i = 0; i < length; i++) {
        int64_t place = 0;
        for (int64_t j = 0; j < i; j++)
            place += keys[j] >= keys[i];
        for (int64_t j = i + 1; j < length; j++)
            place += keys[j] > keys[i];
        order[place] = i;
    }
    memcpy(indices, order, (size_t)k * sizeof *order);
}

static void select_rows(void *closure, int64_t begin, int64_t end)
{
    const selection *job = closure;
    bool counts = job->length <= LONGEST_COUNTED && job->length <= MOST_COUNTED_PER_CHOSEN * job->k;
    for (int64_t row = begin; row < end; row++)
        (counts ? select_by_counting : select_by_heap)(job->keys + row * job->length, job->length,
                                                       job->k, job->indices + row * job->k);
}

int32_t og_call_top_indices(og_call *call, const uint64_t *keys, int64_t rows, int64_t length,
                            int64_t k, int64_t *indices)
{
    enum { NANOSECONDS_PER_CHOSEN = 30 };
    if (k < 0 || k > length)
        return og_call_fail(call, OG_FAILED_SIZE, "cannot take the top {} of {} values",
                            (const int64_t[]){k, length});
    selection job = {keys, length, k, indices};
    if (k > 0)
        og_call_parallel(call, select_rows, &job, rows,
                         rows * (length + k * NANOSECONDS_PER_CHOSEN));
    return OG_OK;
}
