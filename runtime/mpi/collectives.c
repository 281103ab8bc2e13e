/* Any collective can be done by one idea: a rank sends each member of its group the part of its
 * piece that the member is to end with. Addends land side by side and are summed in the order of
 * the mesh, so the result does not depend on the network's algorithms. The network's own
 * collectives take fewer messages, and are used wherever they give the same bits. */
#include "runtime/mpi/collectives.h"

/* Addends that come to no more than this are gathered whole, which takes one step and not two. */
enum { SMALL_BYTES = 16 << 10 };

static int members(const og_collective *c)
{
    return c->mesh_axis < 0 ? c->rank_count : c->from->mesh[c->mesh_axis];
}

og_group og_group_of(const og_collective *c)
{
    const og_mesh_layout *layout = c->from;
    if (c->mesh_axis < 0)
        return (og_group){.size = c->rank_count, .own = c->rank};
    og_mesh_place place = og_place_of(layout, c->rank);
    og_group group = {og_mix(0, c->mesh_axis), 0, members(c), place.at[c->mesh_axis]};
    int count = 1;
    for (int axis = 0; axis < layout->mesh_rank; axis++) {
        count *= layout->mesh[axis];
        group.key = og_mix(group.key, layout->mesh[axis]);
        if (axis != c->mesh_axis)
            group.colour = group.colour * layout->mesh[axis] + place.at[axis];
    }
    bool is_everyone = group.size == c->rank_count;
    for (int i = 0; i < count; i++) {
        group.key = og_mix(group.key, layout->ranks[i]);
        is_everyone &= layout->ranks[i] == i;
    }
    group.key = is_everyone ? 0 : group.key | 1;
    group.own = place.exists ? group.own : -1;
    return group;
}

/* One side of an exchange between two ranks. */
typedef struct party {
    og_mesh_place place; /* in `from` */
    og_box held, wanted;
} party;

static int64_t clamp(int64_t x, int64_t least, int64_t greatest)
{
    return x < least ? least : x > greatest ? greatest : x;
}

/* passes/shard/halo.c works out the same ranges. */
static party halo_party(const og_collective *c, int member)
{
    const og_halo *halo = c->halo;
    int64_t axis = halo->axis, whole = c->whole.extents[axis], first = 0, count = halo->extent;
    party one = {.held.exists = true};
    for (int i = 0; i < c->whole.rank; i++)
        one.held.extents[i] = i == axis ? whole : halo->piece[i];
    one.wanted = one.held;
    og_split(&one.held.offsets[axis], &one.held.extents[axis], members(c), member);
    og_split(&first, &count, members(c), member);
    int64_t begin = first * halo->step + halo->shift;
    int64_t end = count ? begin + (count - 1) * halo->step + halo->span : begin;
    one.wanted.offsets[axis] = clamp(begin, 0, whole);
    one.wanted.extents[axis] = clamp(end, 0, whole) - one.wanted.offsets[axis];
    return one;
}

static party party_at(const og_collective *c, og_mesh_place place)
{
    return (party){place, og_box_at(c->from, &c->whole, &place),
                   og_box_at(c->to, &c->whole, &place)};
}

static party party_of(const og_collective *c, og_mesh_place own, int member)
{
    if (c->halo)
        return halo_party(c, member);
    if (c->mesh_axis >= 0) {
        own.at[c->mesh_axis] = member;
        return party_at(c, own);
    }
    party one = {.place = og_place_of(c->from, member)};
    one.held = og_box_at(c->from, &c->whole, &one.place);
    if (c->to) {
        og_mesh_place place = og_place_of(c->to, member);
        one.wanted = og_box_at(c->to, &c->whole, &place);
    } else if (member == 0) {
        one.wanted = *c->box;
    }
    return one;
}

/* Which of the receiver's addends the sender has, or -1 if another copy serves the receiver. */
static int addend_number(const og_collective *c, const og_mesh_place *sender,
                         const og_mesh_place *receiver)
{
    const og_mesh_layout *from = c->from;
    int number = 0;
    for (int axis = 0; axis < from->mesh_rank; axis++) {
        if (c->summed >> axis & 1)
            number = number * from->mesh[axis] + sender->at[axis];
        else if (from->shares[axis] < 0 && sender->at[axis] != receiver->at[axis])
            return -1;
    }
    return number;
}

static int addend_count(const og_collective *c)
{
    int count = 1;
    for (int axis = 0; axis < c->from->mesh_rank; axis++)
        count *= c->summed >> axis & 1 ? c->from->mesh[axis] : 1;
    return count;
}

typedef struct plan {
    const og_collective *collective;
    og_transport *transport;
    party me;
    int64_t element_bytes, wanted_count;
} plan;

static void route_pieces(const void *state, int member, og_region *sent, og_region *received)
{
    const plan *self = state;
    const og_collective *c = self->collective;
    party other = party_of(c, self->me.place, member);
    int mine = addend_number(c, &self->me.place, &other.place);
    int theirs = addend_number(c, &other.place, &self->me.place);
    *sent = mine < 0 ? (og_region){0} : og_overlap(&c->whole, &self->me.held, &other.wanted);
    *received = theirs < 0 ? (og_region){0} : og_overlap(&c->whole, &self->me.wanted, &other.held);
    received->offset += theirs * self->wanted_count * self->element_bytes;
}

/* How much of what a party wants along the halo's axis it holds. */
static int64_t kept_of(const party *one, int64_t axis)
{
    int64_t begin = one->wanted.offsets[axis], end = begin + one->wanted.extents[axis];
    int64_t first = one->held.offsets[axis];
    return clamp(first + one->held.extents[axis], begin, end) - clamp(first, begin, end);
}

/* The target has what is wanted, with the rank's own part left out. */
static void route_halo(const void *state, int member, og_region *sent, og_region *received)
{
    const plan *self = state;
    const og_collective *c = self->collective;
    int64_t axis = c->halo->axis, kept = kept_of(&self->me, axis);
    int own = self->transport->group.own;
    party other = halo_party(c, member);
    og_box borders = self->me.wanted;
    borders.exists = member != own;
    other.wanted.exists = member != own;
    borders.extents[axis] -= kept;
    other.held.offsets[axis] -= member > own ? kept : 0;
    *sent = og_overlap(&c->whole, &self->me.held, &other.wanted);
    *received = og_overlap(&c->whole, &borders, &other.held);
}

typedef struct sharing {
    const og_group *group;
    og_shares shares;
} sharing;

static og_region share_of(const sharing *self, int member)
{
    int64_t offset = 0, extent = self->shares.extent;
    int64_t row_bytes = self->shares.row * og_element_bytes(self->shares.type);
    og_split(&offset, &extent, self->group->size, member);
    return (og_region){.offset = offset * row_bytes, .run = extent * row_bytes};
}

static void route_addends(const void *state, int member, og_region *sent, og_region *received)
{
    const sharing *self = state;
    *sent = share_of(self, member);
    *received = share_of(self, self->group->own);
    received->offset = member * received->run;
}

static void route_shares(const void *state, int member, og_region *sent, og_region *received)
{
    const sharing *self = state;
    *sent = share_of(self, self->group->own);
    sent->offset = 0;
    *received = share_of(self, member);
}

static bool gather_shares(og_transport *transport, og_shares shares, const void *source,
                          void *target)
{
    return transport->takes(transport, shares)
               ? transport->all_gather(transport, shares, source, target)
               : transport->move(transport, route_shares, &(sharing){&transport->group, shares},
                                 source, target);
}

/* Integers wrap, and two floats have one sum. Some MPIs saturate narrow integers. */
static bool combines_in_any_order(const og_collective *c)
{
    bool is_float = c->whole.type >= OG_TYPE_F16;
    return c->mesh_axis >= 0 && og_element_bytes(c->whole.type) >= 4 &&
           (!is_float || members(c) == 2);
}

static bool is_all_reduce(const og_collective *c)
{
    return c->summed && c->mesh_axis >= 0 && c->to->shares[c->mesh_axis] == OG_MESH_BROADCAST;
}

static bool all_reduce(const plan *self, const void *source, void *target)
{
    const og_collective *c = self->collective;
    og_transport *transport = self->transport;
    int32_t type = c->whole.type;
    int size = transport->group.size;
    int64_t count = self->wanted_count;
    char *staging = transport->staging;
    if (combines_in_any_order(c))
        return transport->all_reduce(transport, type, c->takes_maximum, count, source, target);
    if (count * self->element_bytes <= SMALL_BYTES / size)
        return gather_shares(transport, (og_shares){type, size, count}, source, staging) &&
               transport->sum(transport, type, staging, size, count, target);
    sharing flat = {&transport->group, {type, count, 1}};
    int64_t own = share_of(&flat, transport->group.own).run / self->element_bytes;
    return transport->move(transport, route_addends, &flat, source, staging) &&
           transport->sum(transport, type, staging, size, own, staging) &&
           gather_shares(transport, flat.shares, staging, target);
}

/* A box as shares of rows, if splitting `axis` leaves each piece in one run. */
static bool find_shares(const og_whole *whole, const og_box *box, int axis, og_shares *shares)
{
    *shares = (og_shares){whole->type, box->extents[axis], 1};
    for (int i = axis + 1; i < whole->rank; i++)
        shares->row *= box->extents[i];
    return og_box_count(box, axis) == 1;
}

static int64_t largest_piece_bytes(const og_collective *c, const og_mesh_layout *layout)
{
    og_box box = layout ? og_box_at(layout, &c->whole, &(og_mesh_place){.exists = true}) : *c->box;
    return og_box_count(&box, c->whole.rank) * og_element_bytes(c->whole.type);
}

int64_t og_staging_bytes(const og_collective *c)
{
    if (!c->summed || (is_all_reduce(c) && combines_in_any_order(c)))
        return 0;
    int64_t bytes = largest_piece_bytes(c, c->to), addends = addend_count(c);
    if (!is_all_reduce(c))
        return bytes * addends;
    int64_t for_shares = bytes + addends * og_element_bytes(c->whole.type);
    return for_shares > SMALL_BYTES ? for_shares : SMALL_BYTES;
}

int64_t og_packing_bytes(const og_collective *c)
{
    if (!c->halo)
        return is_all_reduce(c) ? 0
                                : largest_piece_bytes(c, c->from) + largest_piece_bytes(c, c->to);
    int64_t bytes = 0;
    for (int member = 0; member < members(c); member++) {
        party one = halo_party(c, member);
        int64_t borders = one.wanted.extents[c->halo->axis] - kept_of(&one, c->halo->axis);
        bytes = borders > bytes ? borders : bytes;
    }
    for (int axis = 0; axis < c->whole.rank; axis++)
        bytes *= axis == c->halo->axis ? 2 : c->whole.extents[axis];
    return bytes * og_element_bytes(c->whole.type);
}

bool og_run_collective(const og_collective *c, og_transport *transport, const void *source,
                       void *target)
{
    if (transport->group.own < 0)
        return true;
    plan self = {c, transport, party_of(c, og_place_of(c->from, c->rank), transport->group.own),
                 og_element_bytes(c->whole.type), 0};
    self.wanted_count = og_box_count(&self.me.wanted, c->whole.rank);
    if (c->halo)
        return transport->move(transport, route_halo, &self, source, target);
    if (is_all_reduce(c))
        return self.wanted_count == 0 || all_reduce(&self, source, target);

    og_shares shares;
    int axis = c->mesh_axis;
    if (axis >= 0 && c->to->shares[axis] == OG_MESH_BROADCAST &&
        find_shares(&c->whole, &self.me.wanted, c->from->shares[axis], &shares))
        return self.wanted_count == 0 || gather_shares(transport, shares, source, target);
    if (!c->summed)
        return transport->move(transport, route_pieces, &self, source, target);
    if (combines_in_any_order(c) &&
        find_shares(&c->whole, &self.me.held, c->to->shares[axis], &shares) &&
        shares.extent * shares.row != 0 && transport->takes(transport, shares))
        return transport->reduce_scatter(transport, shares, source, target);
    return transport->move(transport, route_pieces, &self, source, transport->staging) &&
           transport->sum(transport, c->whole.type, transport->staging, addend_count(c),
                          self.wanted_count, target);
}
