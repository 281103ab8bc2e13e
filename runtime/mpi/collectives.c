/* Every collective is one idea: a rank sends each peer the part of its piece that the peer is to
 * end with. Addends land side by side and are summed in the order of the mesh, so the result does
 * not depend on the network's algorithms, and the bytes sent are the least that will do. */
#include "runtime/mpi/transport.h"

#include <string.h>

/* A rank's coordinates in a mesh. */
typedef struct mesh_point {
    bool exists;
    int at[OG_MESH_AXES];
} mesh_point;

static int mesh_size(const og_mesh_layout *layout)
{
    int size = 1;
    for (int axis = 0; axis < layout->mesh_rank; axis++)
        size *= layout->mesh[axis];
    return size;
}

static mesh_point point_of(const og_mesh_layout *layout, int rank)
{
    int size = mesh_size(layout), position = rank - layout->ranks[0];
    if (position < 0 || position >= size || layout->ranks[position] != rank)
        for (position = 0; position < size && layout->ranks[position] != rank;)
            position++;
    mesh_point found = {.exists = position < size};
    /* An outsider is given coordinates too, which spread outsiders over the copies they fetch. */
    position = found.exists ? position : rank;
    for (int axis = layout->mesh_rank - 1; axis >= 0; axis--) {
        found.at[axis] = position % layout->mesh[axis];
        position /= layout->mesh[axis];
    }
    return found;
}

static void split(int64_t *offset, int64_t *extent, int ways, int i)
{
    int64_t each = *extent / ways, spare = *extent % ways;
    *offset += i * each + (i < spare ? i : spare);
    *extent = each + (i < spare);
}

static og_box box_at(const og_mesh_layout *layout, const og_whole *whole, const mesh_point *place)
{
    og_box box = {.exists = place->exists};
    for (int axis = 0; box.exists && axis < whole->rank; axis++)
        box.extents[axis] = whole->extents[axis];
    for (int mesh_axis = 0; box.exists && mesh_axis < layout->mesh_rank; mesh_axis++) {
        int axis = layout->shares[mesh_axis];
        if (axis >= 0)
            split(&box.offsets[axis], &box.extents[axis], layout->mesh[mesh_axis],
                  place->at[mesh_axis]);
    }
    return box;
}

og_box og_piece_box(const og_mesh_layout *layout, const og_whole *whole, int rank, bool *is_first)
{
    mesh_point place = point_of(layout, rank);
    *is_first = true;
    for (int axis = 0; axis < layout->mesh_rank; axis++)
        *is_first &= layout->shares[axis] != OG_MESH_PARTIAL || place.at[axis] == 0;
    return box_at(layout, whole, &place);
}

static int64_t box_count(const og_box *box, int rank)
{
    int64_t count = box->exists;
    for (int axis = 0; axis < rank; axis++)
        count *= box->extents[axis];
    return count;
}

/* Where the part of `holder` that `other` also covers lies in a dense copy of `holder`. */
static og_region overlap(const og_whole *whole, const og_box *holder, const og_box *other)
{
    int64_t stride = og_element_bytes(whole->type);
    og_region region = {.run = holder->exists && other->exists ? stride : 0};
    for (int axis = whole->rank - 1; axis >= 0; axis--) {
        int64_t begin = other->offsets[axis] - holder->offsets[axis];
        int64_t end = begin + other->extents[axis];
        begin = begin > 0 ? begin : 0;
        end = end < holder->extents[axis] ? end : holder->extents[axis];
        if (end <= begin)
            return (og_region){0};
        region.offset += begin * stride;
        if (region.rank == 0 && region.run == stride) {
            region.run *= end - begin;
        } else if (end - begin > 1) {
            region.counts[region.rank] = end - begin;
            region.strides[region.rank++] = stride;
        }
        stride *= holder->extents[axis];
    }
    return region;
}

/* One side of an exchange between two ranks. */
typedef struct party {
    mesh_point place; /* in `from` */
    og_box held, wanted;
} party;

static party party_of(const og_collective *collective, int rank)
{
    party one = {.place = point_of(collective->from, rank)};
    one.held = box_at(collective->from, &collective->whole, &one.place);
    if (collective->to) {
        mesh_point place = point_of(collective->to, rank);
        one.wanted = box_at(collective->to, &collective->whole, &place);
    } else if (rank == 0) {
        one.wanted = *collective->box;
    }
    return one;
}

/* Which of the receiver's addends the sender has, or -1 if another copy serves the receiver. */
static int addend_number(const og_collective *collective, const mesh_point *sender,
                         const mesh_point *receiver)
{
    const og_mesh_layout *from = collective->from;
    int number = 0;
    for (int axis = 0; axis < from->mesh_rank; axis++) {
        if (collective->summed >> axis & 1)
            number = number * from->mesh[axis] + sender->at[axis];
        else if (from->shares[axis] < 0 && sender->at[axis] != receiver->at[axis])
            return -1;
    }
    return number;
}

static int addend_count(const og_collective *collective)
{
    int count = 1;
    for (int axis = 0; axis < collective->from->mesh_rank; axis++)
        count *= collective->summed >> axis & 1 ? collective->from->mesh[axis] : 1;
    return count;
}

/* An all-reduce sums a flat share of the piece on each rank, and then gathers the shares. */
typedef enum phase { DIRECT, SUMMING_SHARES, GATHERING_SHARES } phase;

typedef struct plan {
    const og_collective *collective;
    phase phase;
    party me;
    int64_t element_bytes, wanted_count;
    int addends;
} plan;

/* The flat share of the piece that addend `number` of an all-reduce sums. */
static og_region share_of(const plan *self, int number)
{
    int64_t offset = 0, extent = self->wanted_count;
    split(&offset, &extent, self->addends, number);
    return (og_region){.offset = offset * self->element_bytes, .run = extent * self->element_bytes};
}

static void route(const void *state, int peer, og_region *sent, og_region *received)
{
    const plan *self = state;
    const og_collective *collective = self->collective;
    party other = party_of(collective, peer);
    int mine = addend_number(collective, &self->me.place, &other.place);
    int theirs = addend_number(collective, &other.place, &self->me.place);
    *sent = mine < 0 ? (og_region){0} : overlap(&collective->whole, &self->me.held, &other.wanted);
    *received =
        theirs < 0 ? (og_region){0} : overlap(&collective->whole, &self->me.wanted, &other.held);
    if (self->phase == DIRECT) {
        received->offset += theirs * self->wanted_count * self->element_bytes;
    } else if (sent->run != 0) { /* the peer holds an addend of the same box */
        og_region own = share_of(self, mine), far = share_of(self, theirs);
        own.offset = self->phase == SUMMING_SHARES ? theirs * own.run : 0;
        *sent = self->phase == SUMMING_SHARES ? far : own;
        *received = self->phase == SUMMING_SHARES ? own : far;
    }
}

/* Goes through a region's bytes, which the two sides of a copy may group differently. */
typedef struct cursor {
    const og_region *region;
    int64_t offset, left, index[OG_BOX_AXES];
} cursor;

/* False after the last run. */
static bool advance(cursor *self, int64_t bytes)
{
    const og_region *region = self->region;
    self->offset += bytes;
    self->left -= bytes;
    if (self->left != 0)
        return true;
    self->offset -= region->run;
    self->left = region->run;
    for (int axis = 0; axis < region->rank; axis++) {
        self->offset += region->strides[axis];
        if (++self->index[axis] < region->counts[axis])
            return true;
        self->offset -= region->counts[axis] * region->strides[axis];
        self->index[axis] = 0;
    }
    return false;
}

static bool move(const plan *self, const char *source, char *target)
{
    og_transport *transport = self->collective->transport;
    og_region sent, received;
    route(self, transport->rank, &sent, &received);
    cursor from = {&sent, sent.offset, sent.run, {0}};
    cursor to = {&received, received.offset, received.run, {0}};
    for (bool more = sent.run != 0; more;) {
        int64_t bytes = from.left < to.left ? from.left : to.left;
        memcpy(target + to.offset, source + from.offset, (size_t)bytes);
        more = advance(&from, bytes);
        advance(&to, bytes);
    }
    return transport->move(transport, route, self, source, target);
}

static plan plan_for(const og_collective *collective)
{
    plan self = {.collective = collective, .me = party_of(collective, collective->transport->rank)};
    self.element_bytes = og_element_bytes(collective->whole.type);
    self.wanted_count = box_count(&self.me.wanted, collective->whole.rank);
    self.addends = addend_count(collective);
    if (collective->summed && collective->to &&
        collective->to->shares[__builtin_ctz(collective->summed)] == OG_MESH_BROADCAST)
        self.phase = SUMMING_SHARES;
    return self;
}

static int64_t summed_count(const plan *self)
{
    if (self->phase == DIRECT)
        return self->wanted_count;
    int number = addend_number(self->collective, &self->me.place, &self->me.place);
    return share_of(self, number).run / self->element_bytes;
}

int64_t og_staging_bytes(const og_collective *collective)
{
    plan self = plan_for(collective);
    return collective->summed ? summed_count(&self) * self.element_bytes * self.addends : 0;
}

bool og_run_collective(const og_collective *collective, const void *source, void *target)
{
    plan self = plan_for(collective);
    char *staging = collective->transport->staging;
    if (!collective->summed)
        return move(&self, source, target);
    if (!move(&self, source, staging))
        return false;
    og_sum_addends(collective->whole.type, staging, self.addends, summed_count(&self),
                   self.phase == DIRECT ? target : staging);
    if (self.phase == DIRECT)
        return true;
    self.phase = GATHERING_SHARES;
    return move(&self, staging, target);
}
