/* Changes a graph where it stands, for an edit that has to add to its regions or its signature. */
#ifndef OG_IR_BUILD_SPLICE_H
#define OG_IR_BUILD_SPLICE_H

#include "ir/build/build.h"

typedef struct og_splicer {
    og_builder builder;
    int old_count;
    int anchor;
    OG_LIST(int) anchors; /* for each new node, the id of the old one that it goes before */
} og_splicer;

og_splicer og_begin_splicing(og_graph *graph);
/* What is built from now on goes in `region`, just before one of the old nodes. */
og_builder *og_splice_before(og_splicer *splicer, const og_node *anchor, const og_region *region);
/* Makes an old node, for all its users, compute what `made` does. That was built before it. */
void og_become(og_node *old, const og_node *made);
/* Puts the nodes in order, and drops what is no longer read. */
void og_end_splicing(og_splicer *splicer);

#endif
