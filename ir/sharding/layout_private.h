/* The module's tables of placements, layouts and inferences. */
#ifndef OG_IR_SHARDING_LAYOUT_PRIVATE_H
#define OG_IR_SHARDING_LAYOUT_PRIVATE_H

#include "ir/sharding/layout.h"

typedef struct og_layouts {
    og_map placements, layouts;
    OG_LIST(const og_placement *) declared;
    og_map names; /* of placements */
    og_map cache; /* an op and its operands' metas -> the layouts chosen */
    og_cache_counts counts;
} og_layouts;

og_layouts *og_layouts_of(og_module *module);

#endif
