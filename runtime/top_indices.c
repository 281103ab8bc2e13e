/* The k greatest keys of each row, by a heap that lives in the row's own output. */
#include "runtime/abi.h"

typedef struct selection {
    const uint64_t *keys;
    int64_t length, k;
    int64_t *indices;
} selection;

static bool comes_later(const uint64_t *keys, int64_t a, int64_t b)
{
    return keys[a] < keys[b] || (keys[a] == keys[b] && a > b);
}

/* Fills the hole at `place` with `index`, in a heap whose root comes last of all. */
static void sink(const uint64_t *keys, int64_t *heap, int64_t count, int64_t place, int64_t index)
{
    for (int64_t child; (child = 2 * place + 1) < count; place = child) {
        child += child + 1 < count && comes_later(keys, heap[child + 1], heap[child]);
        if (!comes_later(keys, heap[child], index))
            break;
        heap[place] = heap[child];
    }
    heap[place] = index;
}

static void select_rows(void *closure, int64_t begin, int64_t end)
{
    const selection *job = closure;
    const int64_t k = job->k;
    for (int64_t row = begin; row < end; row++) {
        const uint64_t *keys = job->keys + row * job->length;
        int64_t *heap = job->indices + row * k;
        for (int64_t i = k - 1; i >= 0; i--)
            sink(keys, heap, k, i, i);
        for (int64_t i = k; i < job->length; i++)
            if (keys[i] > keys[heap[0]])
                sink(keys, heap, k, 0, i);
        for (int64_t count = k - 1; count > 0; count--) {
            int64_t displaced = heap[count];
            heap[count] = heap[0];
            sink(keys, heap, count, 0, displaced);
        }
    }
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
