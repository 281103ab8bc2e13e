/* A transport's functions, by NCCL and by two kernels of the graph's (codegen/cuda/helpers.c). */
#include "runtime/nccl/nccl.h"

enum { WIDE_WORD = 16 };

static bool worked(og_nccl_transport *self, int result, const char *function)
{
    if (result != 0 && self->status == OG_OK)
        self->status = og_record_error(self->call->context, OG_ERROR_RANKS,
                                       "%s failed with status %d", function, result);
    return self->status == OG_OK;
}

#define TRY(self, function, ...) worked(self, og_nccl.function(__VA_ARGS__), #function)

static bool launch(og_nccl_transport *self, int kernel, int64_t threads, uint64_t *parameters,
                   int count)
{
    int64_t blocks = (threads + OG_CUDA_BLOCK_THREADS - 1) / OG_CUDA_BLOCK_THREADS;
    if (self->status == OG_OK)
        self->status = (og_status)og_cuda_launch(self->call, kernel, blocks, parameters, count);
    return self->status == OG_OK;
}

static void copy_rows(og_nccl_transport *self, const char *to, int64_t to_pitch, const char *from,
                      int64_t from_pitch, int64_t run, int64_t rows)
{
    uint64_t bits = (uintptr_t)to | (uintptr_t)from | (uint64_t)(to_pitch | from_pitch | run);
    int64_t word = bits % WIDE_WORD ? og_element_bytes(self->code->type) : WIDE_WORD;
    int64_t words = run / word * rows;
    uint64_t parameters[] = {(uintptr_t)to, (uintptr_t)from, to_pitch / word,  from_pitch / word,
                             run / word,    words,           word == WIDE_WORD};
    launch(self, self->code->copy_kernel, words, parameters,
           sizeof parameters / sizeof *parameters);
}

/* Between a region of `buffer` and a dense copy. A launch does the region's innermost axis. */
static void repack(og_nccl_transport *self, const char *buffer, const og_region *region,
                   const char *dense, bool packs)
{
    int64_t rows = region->rank ? region->counts[0] : 1, run = region->run;
    int64_t pitch = region->rank ? region->strides[0] : run, bytes = og_region_bytes(region);
    for (int64_t done = 0; done < bytes; done += rows * run) {
        const char *first = buffer + region->offset;
        int64_t position = done / (rows * run);
        for (int axis = 1; axis < region->rank; position /= region->counts[axis++])
            first += position % region->counts[axis] * region->strides[axis];
        if (packs)
            copy_rows(self, dense + done, run, first, pitch, run, rows);
        else
            copy_rows(self, first, pitch, dense + done, run, run, rows);
    }
}

typedef struct mover {
    og_nccl_transport *self;
    og_route_fn *route;
    const void *plan;
    const char *source;
    char *target;
} mover;

/* In turn t, a rank sends to the member that many after it, and hears from the one as far before.
 */
typedef struct turn {
    int to, from;
    og_region sent, received;
    const char *outgoing;
    char *incoming;
} turn;

/* Takes what it needs of the packing memory from `*used` on. */
static turn plan_turn(const mover *m, int number, int64_t *used)
{
    const og_group *group = &m->self->transport.group;
    turn t = {.to = (group->own + number) % group->size,
              .from = (group->own + group->size - number) % group->size};
    og_region unused;
    m->route(m->plan, t.to, &t.sent, &unused);
    m->route(m->plan, t.from, &unused, &t.received);
    t.outgoing = t.sent.rank ? m->self->packing + *used : m->source + t.sent.offset;
    *used += t.sent.rank ? og_packing_room(og_region_bytes(&t.sent)) : 0;
    t.incoming = t.received.rank ? m->self->packing + *used : m->target + t.received.offset;
    *used += t.received.rank ? og_packing_room(og_region_bytes(&t.received)) : 0;
    return t;
}

static void keep_own_part(const mover *m)
{
    turn t = plan_turn(m, 0, &(int64_t){0});
    if (t.sent.rank)
        repack(m->self, m->source, &t.sent, t.incoming, true);
    if (!t.sent.rank || t.received.rank)
        repack(m->self, m->target, &t.received, t.sent.rank ? t.incoming : t.outgoing, false);
}

/* As many turns as the packing memory holds go as one group. Returns the number of the next. */
static int take_turns(const mover *m, int first)
{
    og_nccl_transport *self = m->self;
    int end = first;
    int64_t used = 0;
    TRY(self, ncclGroupStart);
    for (; end < self->transport.group.size && self->status == OG_OK; end++) {
        turn t = plan_turn(m, end, &used);
        if (used > self->packing_bytes)
            break;
        if (t.sent.rank)
            repack(self, m->source, &t.sent, t.outgoing, true);
        if (t.sent.run)
            TRY(self, ncclSend, t.outgoing, (size_t)og_region_bytes(&t.sent), OG_ncclUint8, t.to,
                self->link, self->stream);
        if (t.received.run)
            TRY(self, ncclRecv, t.incoming, (size_t)og_region_bytes(&t.received), OG_ncclUint8,
                t.from, self->link, self->stream);
    }
    TRY(self, ncclGroupEnd);
    used = 0;
    for (int number = first; number < end; number++) {
        turn t = plan_turn(m, number, &used);
        if (t.received.rank)
            repack(self, m->target, &t.received, t.incoming, false);
    }
    return end;
}

static bool move(og_transport *transport, og_route_fn *route, const void *plan, const void *source,
                 void *target)
{
    mover m = {(og_nccl_transport *)transport, route, plan, source, target};
    keep_own_part(&m);
    for (int next = 1; next < transport->group.size && m.self->status == OG_OK;)
        next = take_turns(&m, next);
    return m.self->status == OG_OK;
}

static int nccl_type(int32_t type)
{
    if (type >= OG_TYPE_F32)
        return type == OG_TYPE_F32 ? OG_ncclFloat32 : OG_ncclFloat64;
    return og_element_bytes(type) == sizeof(int32_t) ? OG_ncclInt32 : OG_ncclInt64;
}

static bool all_reduce(og_transport *transport, int32_t type, bool takes_maximum, int64_t count,
                       const void *source, void *target)
{
    og_nccl_transport *self = (og_nccl_transport *)transport;
    return TRY(self, ncclAllReduce, source, target, (size_t)count, nccl_type(type),
               takes_maximum ? OG_ncclMax : OG_ncclSum, self->link, self->stream);
}

static bool takes(const og_transport *transport, og_shares shares)
{
    return shares.extent % transport->group.size == 0;
}

static size_t share_count(const og_transport *transport, og_shares shares)
{
    return (size_t)(shares.extent / transport->group.size * shares.row);
}

static bool reduce_scatter(og_transport *transport, og_shares shares, const void *source,
                           void *target)
{
    og_nccl_transport *self = (og_nccl_transport *)transport;
    return TRY(self, ncclReduceScatter, source, target, share_count(transport, shares),
               nccl_type(shares.type), OG_ncclSum, self->link, self->stream);
}

static bool all_gather(og_transport *transport, og_shares shares, const void *source, void *target)
{
    og_nccl_transport *self = (og_nccl_transport *)transport;
    size_t bytes = share_count(transport, shares) * (size_t)og_element_bytes(shares.type);
    return TRY(self, ncclAllGather, source, target, bytes, OG_ncclUint8, self->link, self->stream);
}

static bool sum(og_transport *transport, int32_t type, const void *arrays, int addends,
                int64_t count, void *total)
{
    (void)type;
    og_nccl_transport *self = (og_nccl_transport *)transport;
    uint64_t parameters[] = {(uintptr_t)total, (uintptr_t)arrays, addends, count};
    return launch(self, self->code->sum_kernel, count, parameters,
                  sizeof parameters / sizeof *parameters);
}

void og_use_nccl(og_transport *transport)
{
    *transport = (og_transport){move, all_reduce, reduce_scatter, all_gather, takes, .sum = sum};
}
