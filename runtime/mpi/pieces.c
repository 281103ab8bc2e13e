#include "runtime/mpi/pieces.h"

#include <string.h>

int og_element_bytes(int32_t type)
{
    static const char bytes[] = {1, 1, 2, 4, 8, 1, 2, 4, 8, 2, 2, 4, 8};
    return bytes[type];
}

static int mesh_size(const og_mesh_layout *layout)
{
    int size = 1;
    for (int axis = 0; axis < layout->mesh_rank; axis++)
        size *= layout->mesh[axis];
    return size;
}

og_mesh_place og_place_of(const og_mesh_layout *layout, int rank)
{
    int size = mesh_size(layout), position = rank - layout->ranks[0];
    if (position < 0 || position >= size || layout->ranks[position] != rank)
        for (position = 0; position < size && layout->ranks[position] != rank;)
            position++;
    og_mesh_place found = {.exists = position < size};
    /* An outsider is given coordinates too, which spread outsiders over the copies they fetch. */
    position = found.exists ? position : rank;
    for (int axis = layout->mesh_rank - 1; axis >= 0; axis--) {
        found.at[axis] = position % layout->mesh[axis];
        position /= layout->mesh[axis];
    }
    return found;
}

void og_split(int64_t *offset, int64_t *extent, int ways, int i)
{
    int64_t each = *extent / ways, spare = *extent % ways;
    *offset += i * each + (i < spare ? i : spare);
    *extent = each + (i < spare);
}

og_box og_box_at(const og_mesh_layout *layout, const og_whole *whole, const og_mesh_place *place)
{
    og_box box = {.exists = place->exists};
    for (int axis = 0; box.exists && axis < whole->rank; axis++)
        box.extents[axis] = whole->extents[axis];
    for (int mesh_axis = 0; box.exists && mesh_axis < layout->mesh_rank; mesh_axis++) {
        int axis = layout->shares[mesh_axis];
        if (axis >= 0)
            og_split(&box.offsets[axis], &box.extents[axis], layout->mesh[mesh_axis],
                     place->at[mesh_axis]);
    }
    return box;
}

og_box og_piece_box(const og_mesh_layout *layout, const og_whole *whole, int rank, bool *is_first)
{
    og_mesh_place place = og_place_of(layout, rank);
    *is_first = true;
    for (int axis = 0; axis < layout->mesh_rank; axis++)
        *is_first &= layout->shares[axis] != OG_MESH_PARTIAL || place.at[axis] == 0;
    return og_box_at(layout, whole, &place);
}

int64_t og_box_count(const og_box *box, int rank)
{
    int64_t count = box->exists;
    for (int axis = 0; axis < rank; axis++)
        count *= box->extents[axis];
    return count;
}

og_region og_overlap(const og_whole *whole, const og_box *holder, const og_box *other)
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
        } else if (region.rank &&
                   region.counts[region.rank - 1] * region.strides[region.rank - 1] == stride) {
            region.counts[region.rank - 1] *= end - begin;
        } else if (end - begin > 1) {
            region.counts[region.rank] = end - begin;
            region.strides[region.rank++] = stride;
        }
        stride *= holder->extents[axis];
    }
    return region;
}

int64_t og_region_bytes(const og_region *region)
{
    int64_t bytes = region->run;
    for (int axis = 0; axis < region->rank; axis++)
        bytes *= region->counts[axis];
    return bytes;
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

void og_copy_region(char *target, const og_region *to, const char *source, const og_region *from)
{
    cursor reading = {from, from->offset, from->run, {0}};
    cursor writing = {to, to->offset, to->run, {0}};
    for (bool more = from->run != 0; more;) {
        int64_t bytes = reading.left < writing.left ? reading.left : writing.left;
        memcpy(target + writing.offset, source + reading.offset, (size_t)bytes);
        more = advance(&reading, bytes);
        advance(&writing, bytes);
    }
}
