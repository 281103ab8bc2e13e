/* Which part of a tensor each rank has, and where one part lies in another. */
#ifndef OG_RUNTIME_MPI_PIECES_H
#define OG_RUNTIME_MPI_PIECES_H

#include "runtime/mpi/abi.h"

/* A rank's coordinates in a mesh. */
typedef struct og_mesh_place {
    bool exists;
    int at[OG_MESH_AXES];
} og_mesh_place;

og_mesh_place og_place_of(const og_mesh_layout *layout, int rank);

/* Narrows a range to piece `i` of `ways`. The longer pieces come first. */
void og_split(int64_t *offset, int64_t *extent, int ways, int i);
og_box og_box_at(const og_mesh_layout *layout, const og_whole *whole, const og_mesh_place *place);
og_box og_piece_box(const og_mesh_layout *layout, const og_whole *whole, int rank, bool *is_first);
int64_t og_box_count(const og_box *box, int rank);

/* Bytes in a buffer: `run` together, repeated along each axis. A `run` of 0 is nothing. */
typedef struct og_region {
    int64_t offset, run;
    int rank;
    int64_t counts[OG_BOX_AXES], strides[OG_BOX_AXES]; /* innermost first */
} og_region;

/* Where the part of `holder` that `other` also covers lies in a dense copy of `holder`. */
og_region og_overlap(const og_whole *whole, const og_box *holder, const og_box *other);
int64_t og_region_bytes(const og_region *region);
/* In the host's memory, between regions of as many bytes. */
void og_copy_region(char *target, const og_region *to, const char *source, const og_region *from);

int og_element_bytes(int32_t type);

#endif
