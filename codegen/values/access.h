/* What the files that emit loads and stores share. */
#ifndef OG_CODEGEN_VALUES_ACCESS_H
#define OG_CODEGEN_VALUES_ACCESS_H

#include "codegen/values/emitter.h"

/* One element of a buffer for each lane. */
typedef struct og_lane_access {
    og_emitter *emitter;
    LLVMTypeRef lane, type;
    int slot;
    const og_expr *index;
    int64_t stride; /* from lane to lane; OG_IRREGULAR unless that is a constant */
} og_lane_access;

/* The address of lane 0's element, moved by `offset` elements. */
LLVMValueRef og_first_address(const og_lane_access *access, int64_t offset);
/* Each lane's element is at `*base` plus that lane of the result. */
LLVMValueRef og_lane_offsets(const og_lane_access *access, LLVMValueRef *base);

/* Stores vectors end to end from lane 0's element: past the cache, where the schedule wants that
 * and the address allows it. */
void og_store_whole(const og_lane_access *access, const LLVMValueRef *vectors, int count);

/* Whether store `first + distance` of a stage is that many elements after store `first`. */
bool og_stores_neighbour(og_emitter *emitter, const og_stage *stage, int first, int distance);

/* Records: see codegen/values/records.c. Each does nothing, and returns NULL or 0, if the access is
 * not to a field of one. The second returns how many stores from `first` on it has made. */
LLVMValueRef og_load_record(const og_lane_access *access);
int og_store_records(const og_lane_access *access, const og_stage *stage, int first,
                     const LLVMValueRef *values);

/* An index that is clamped or wraps around is linear away from the edges. This gives that linear
 * form, and in `*holds` an i1 for whether it is right in all of the lanes; or NULL if there is
 * none.
 */
const og_expr *og_linearise(og_emitter *emitter, const og_expr *index, LLVMValueRef *holds);

#endif
