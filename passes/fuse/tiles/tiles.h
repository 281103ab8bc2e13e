/* Runs a chain of kernels tile by tile, so that what they hand on to each other stays in the cache.
 *
 * The loops of the chain's last kernel are cut into tiles. Each earlier kernel computes just what
 * the later ones read of it for one tile, so the borders of its tiles are computed twice. */
#ifndef OG_PASSES_FUSE_TILES_TILES_H
#define OG_PASSES_FUSE_TILES_TILES_H

#include "passes/fuse/fuser.h"

enum { OG_LONGEST_CHAIN = 16, OG_MOST_CUTS = 4 };

typedef struct og_tile_access {
    og_buffer *buffer;
    const og_expr *position;
    const og_expr *const *index; /* by axis; NULL if only the position is known */
    /* Other indices have this position too, as [i, j] and [i + 1, j - width] may under two guards.
     * One load serves them all, so its rows must keep their length. */
    bool has_aliases;
} og_tile_access;

typedef OG_LIST(og_tile_access) og_tile_access_list;

/* A group, as a link in a chain. */
typedef struct og_link {
    og_group *group;
    og_tile_access_list reads, writes;
    bool may_end, may_feed;
    og_loop_set packed; /* the loops along which a product's weights lie in panels */
    double work;        /* in multiply-adds, for each point of its outer loops */
    int64_t weight_bytes;
} og_link;

/* For a tile with the cells `first` to `last` of one cut, the indices from scale * first + low to
 * scale * last + high. The scale is 0 for none. */
typedef struct og_reach {
    int axis;
    int64_t scale, low, high;
} og_reach;

/* The indices that a tile of so many cells reaches. */
static inline int64_t og_reach_length(og_reach reach, int64_t cells)
{
    return reach.scale * (cells - 1) + reach.high - reach.low + 1;
}

/* One loop of the last link, cut into cells, and how the links before it follow. */
typedef struct og_cut {
    const og_expr *cells;
    int length; /* so many links can follow it, counting back from the last */
    /* For each of them, its loop's reach. One that fills the border of a padded axis has a scale of
     * 0 and that axis instead, and follows its buffer. */
    og_reach loops[OG_LONGEST_CHAIN];
    og_map regions; /* for each buffer by id, the og_reach that holds all that is used of it */
} og_cut;

typedef struct og_chain {
    const og_link *last; /* the others lie before it */
    int length;
    int cut_count;
    const og_cut *cuts[OG_MOST_CUTS];
    int64_t cells[OG_MOST_CUTS]; /* the most that a tile has along each */
} og_chain;

/* links.c: one for each group that is not dropped. */
typedef OG_LIST(og_link) og_link_list;
og_link_list og_list_links(og_fuser *fuser);

/* reach.c: follows a loop of `last` back through at most `length` links. */
og_cut og_cut_loop(og_fuser *fuser, const og_link *last, int axis, int length);
og_reach og_region_of(const og_cut *cut, const og_buffer *buffer);

/* rewrite.c: appends to the fuser's groups those of a chain, inside an OG_STEP_TILES. */
void og_place_tiled(og_fuser *fuser, const og_chain *chain, og_map *symbols);

#endif
