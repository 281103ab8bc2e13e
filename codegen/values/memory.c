/* Loads and stores, each in the fastest way that its stride across the lanes allows. */
#include "codegen/llvm/compat.h"
#include "codegen/values/access.h"

#include <string.h>

enum { STREAM_ALIGNMENT = 16 }; /* which is all that malloc promises */

static og_lane_access describe(og_emitter *e, og_dtype dtype, int slot, const og_expr *index)
{
    LLVMTypeRef lane = og_storage_type(e->unit, dtype);
    return (og_lane_access){e, lane, og_lanes_of(lane, e->lanes), slot, index, og_slope(e, index)};
}

/* The terms of an index that change with some loops, and the others. Neither is the index less the
 * other, since a term that can have only one value is folded when it is added again. */
typedef struct {
    const og_expr *moving, *still;
} split_index;

static split_index split_by(og_exprs *pool, const og_expr *index, og_loop_set loops)
{
    const og_expr *zero = og_int(pool, 0);
    if (index->kind != OG_EXPR_SUM)
        return index->loops & loops ? (split_index){index, zero} : (split_index){zero, index};
    split_index split = {zero, og_int(pool, index->constant)};
    for (int i = 0; i < index->term_count; i++) {
        og_term term = index->terms[i];
        const og_expr **sum = term.factor->loops & loops ? &split.moving : &split.still;
        *sum = og_expr_add(pool, *sum, og_expr_scale(pool, term.factor, term.coefficient));
    }
    return split;
}

static LLVMValueRef address_at(const og_lane_access *a, const og_expr *index)
{
    og_emitter *e = a->emitter;
    return og_element(e->unit, a->lane, e->slots[a->slot], og_emit_index(e, index));
}

/* In two steps, so that accesses can share the offset that moves and each keep its base. */
LLVMValueRef og_first_address(const og_lane_access *a, int64_t offset)
{
    og_emitter *e = a->emitter;
    split_index split =
        split_by(e->exprs, a->index, OG_INNER_LOOPS | (e->vector ? e->vector->loops : 0));
    LLVMValueRef base = address_at(a, split.still);
    LLVMValueRef first = og_element(e->unit, a->lane, base, og_emit_index(e, split.moving));
    return offset ? og_element(e->unit, a->lane, first, og_i64(e->unit, offset)) : first;
}

LLVMValueRef og_lane_offsets(const og_lane_access *a, LLVMValueRef *base)
{
    og_emitter *e = a->emitter;
    split_index split = split_by(e->exprs, a->index, e->vector->loops);
    const og_expr *offsets = split.moving;
    *base = address_at(a, split.still);
    return og_emit_index_lanes(e, offsets, og_fits_32_bits(offsets) ? e->unit->i32 : e->index_type);
}

static LLVMValueRef addresses_of(const og_lane_access *a)
{
    LLVMValueRef base, offsets = og_lane_offsets(a, &base);
    return og_element(a->emitter->unit, a->lane, base, offsets);
}

static LLVMValueRef all_lanes(const og_emitter *e)
{
    return og_integer(og_lanes_of(e->unit->i1, e->lanes), 1);
}

static LLVMValueRef reversed(const og_emitter *e, LLVMValueRef vector)
{
    return og_take_lanes(e->unit, vector, e->lanes - 1, -1, e->lanes);
}

static LLVMValueRef aligned(const og_lane_access *a, LLVMValueRef instruction)
{
    int bytes = og_lane_bytes(a->type) * a->emitter->lanes, promised = a->emitter->alignment;
    if (promised && a->stride == 1)
        LLVMSetAlignment(instruction, promised < bytes ? promised : bytes);
    return instruction;
}

/* Shuffles go a register at a time: LLVM makes a poor job of wider ones. */
static int shuffle_lanes(const og_lane_access *a)
{
    const og_emitter *e = a->emitter;
    int least = 16 / og_lane_bytes(a->lane),
        lanes = e->register_lanes > least ? e->register_lanes : least;
    return lanes < e->lanes ? lanes : e->lanes;
}

static bool is_short_stride(const og_lane_access *a)
{
    const og_emitter *e = a->emitter;
    return a->stride >= 2 && a->stride <= OG_LONGEST_SHORT_STRIDE && e->register_lanes &&
           shuffle_lanes(a) >= a->stride;
}

/* Loads whole vectors over the span of some lanes and picks from them. The last is drawn back so
 * as to end where the span does. A mask is spread out to cover only the elements that are picked.
 */
static LLVMValueRef load_span(const og_lane_access *a, int first, int lanes, LLVMValueRef mask)
{
    og_unit *unit = a->emitter->unit;
    LLVMTypeRef type = og_lanes_of(a->lane, lanes);
    int count = (int)a->stride, drawn_back = count - 1, last = (count - 1) * lanes;
    int picks[OG_MAX_LANES] = {0};
    LLVMValueRef pieces[OG_LONGEST_SHORT_STRIDE];
    for (int i = 0; i < count; i++) {
        int offset = first * count + (i < count - 1 ? i * lanes : last - drawn_back);
        if (!mask) {
            pieces[i] = og_load(unit, type, og_first_address(a, offset));
            continue;
        }
        for (int lane = 0; lane < lanes; lane++)
            picks[lane] = (offset + lane) % count ? a->emitter->lanes : (offset + lane) / count;
        LLVMValueRef spread = og_shuffle(unit, mask, LLVMConstNull(LLVMTypeOf(mask)), picks, lanes);
        pieces[i] = og_masked_load(unit, type, og_first_address(a, offset), spread);
    }
    for (int lane = 0; lane < lanes; lane++)
        picks[lane] = lane * count + (lane * count >= last ? drawn_back : 0);
    return og_shuffle(unit, og_join_lanes(unit, pieces, count), NULL, picks, lanes);
}

static LLVMValueRef load_short_stride(const og_lane_access *a, LLVMValueRef mask)
{
    LLVMValueRef parts[OG_MAX_LANES];
    int lanes = shuffle_lanes(a), count = a->emitter->lanes / lanes;
    for (int i = 0; i < count; i++)
        parts[i] = load_span(a, i * lanes, lanes, mask);
    return og_join_lanes(a->emitter->unit, parts, count);
}

static bool has_masked_instruction(const og_lane_access *a)
{
    const og_emitter *e = a->emitter;
    bool is_dense = a->stride == 1 || a->stride == -1 || (a->stride == 2 && is_short_stride(a));
    return is_dense && e->register_lanes && og_lane_bytes(a->lane) >= 4 &&
           e->unit->options->target.architecture == OG_X86_64;
}

bool og_masks_cheaply(og_emitter *e, const og_value *load)
{
    og_lane_access a = describe(e, load->dtype, load->slot, load->index);
    return has_masked_instruction(&a) && !load->index->has_opaque;
}

static LLVMValueRef load_lanes(const og_lane_access *a, LLVMValueRef mask)
{
    og_emitter *e = a->emitter;
    og_unit *unit = e->unit;
    if (a->stride == 1)
        return mask ? og_masked_load(unit, a->type, og_first_address(a, 0), mask)
                    : aligned(a, og_load(unit, a->type, og_first_address(a, 0)));
    if (a->stride == -1) {
        LLVMValueRef lowest = og_first_address(a, 1 - e->lanes);
        return reversed(e, mask ? og_masked_load(unit, a->type, lowest, reversed(e, mask))
                                : og_load(unit, a->type, lowest));
    }
    if (mask ? has_masked_instruction(a) : is_short_stride(a))
        return load_short_stride(a, mask);
    return og_masked_load(unit, a->type, addresses_of(a), mask ? mask : all_lanes(e));
}

static LLVMValueRef mask_is_full(og_emitter *e)
{
    LLVMBuilderRef builder = e->unit->builder;
    return LLVMBuildNot(builder, og_any_lane(e->unit, LLVMBuildNot(builder, e->mask, "")), "");
}

static LLVMValueRef load_vector(const og_lane_access *a);

/* `likely` if the condition holds, with no mask if that is what it says; else `a`. */
static LLVMValueRef load_either(const og_lane_access *a, LLVMValueRef condition,
                                const og_lane_access *likely)
{
    og_emitter *e = a->emitter;
    og_unit *unit = e->unit;
    LLVMValueRef loaded = og_variable(unit, a->type);
    og_branch branch = og_if_rarely(unit, LLVMBuildNot(unit->builder, condition, ""));
    int scope = og_open_scope(e);
    og_set(unit, loaded, load_lanes(a, e->mask));
    og_close_scope(e, scope);
    og_else(unit, &branch);
    og_set(unit, loaded, likely == a ? load_lanes(a, NULL) : load_vector(likely));
    og_close_scope(e, scope);
    og_end_if(unit, &branch);
    return og_get(unit, loaded);
}

static LLVMValueRef load_vector(const og_lane_access *a)
{
    og_emitter *e = a->emitter;
    if (a->stride == OG_IRREGULAR && e->register_lanes) {
        LLVMValueRef holds;
        og_lane_access linear = *a;
        linear.index = og_linearise(e, a->index, &holds);
        linear.stride = 1;
        if (linear.index)
            return load_either(a, holds, &linear);
    }
    if (e->mask && e->masks_are_slow && !has_masked_instruction(a))
        return load_either(a, mask_is_full(e), a);
    return load_lanes(a, e->mask);
}

static void emit_part(void *emitter, const og_value *part)
{
    og_emit_value(emitter, part);
}

/* An access may branch, and each arm would compute again the data that its index comes from. */
static void emit_picks(og_emitter *e, const og_expr *index)
{
    og_visit_parts(&(og_value){.index = index}, emit_part, e);
}

LLVMValueRef og_emit_load(og_emitter *e, const og_value *load)
{
    emit_picks(e, load->index);
    og_lane_access a = describe(e, load->dtype, load->slot, load->index);
    LLVMValueRef field = og_load_record(&a);
    LLVMValueRef stored = field      ? field
                          : a.stride ? load_vector(&a)
                          : e->read  ? e->read(e, a.lane, og_first_address(&a, 0))
                                     : og_load(e->unit, a.lane, og_first_address(&a, 0));
    return og_from_storage(e->unit, load->dtype, stored);
}

static void store_end_to_end(const og_lane_access *a, LLVMValueRef address,
                             const LLVMValueRef *vectors, int count, bool streams)
{
    og_unit *unit = a->emitter->unit;
    const char *hint = "nontemporal";
    LLVMMetadataRef one = LLVMValueAsMetadata(og_i32(unit, 1));
    for (int i = 0; i < count; i++) {
        LLVMValueRef place =
            i ? og_element(unit, LLVMTypeOf(vectors[i]), address, og_i64(unit, i)) : address;
        LLVMValueRef store = aligned(a, og_put(unit, place, vectors[i]));
        if (!streams)
            continue;
        LLVMSetAlignment(store, STREAM_ALIGNMENT);
        LLVMSetMetadata(
            store, LLVMGetMDKindIDInContext(unit->context, hint, strlen(hint)),
            LLVMMetadataAsValue(unit->context, LLVMMDNodeInContext2(unit->context, &one, 1)));
    }
}

void og_store_whole(const og_lane_access *a, const LLVMValueRef *vectors, int count)
{
    og_emitter *e = a->emitter;
    og_unit *unit = e->unit;
    LLVMTypeRef type = LLVMTypeOf(vectors[0]);
    LLVMValueRef address = og_first_address(a, 0),
                 wanted = e->streaming ? e->streaming[a->slot] : NULL;
    if (!wanted || e->mask || og_lane_count(type) * og_lane_bytes(type) < STREAM_ALIGNMENT) {
        store_end_to_end(a, address, vectors, count, false);
        return;
    }
    LLVMValueRef bits = LLVMBuildPtrToInt(unit->builder, address, unit->i64, "");
    LLVMValueRef obstacles =
        og_choose(unit, wanted, og_i64(unit, STREAM_ALIGNMENT - 1), og_i64(unit, -1));
    og_branch branch = og_if(
        unit, LLVMBuildIsNull(unit->builder, LLVMBuildAnd(unit->builder, bits, obstacles, ""), ""));
    store_end_to_end(a, address, vectors, count, true);
    og_else(unit, &branch);
    store_end_to_end(a, address, vectors, count, false);
    og_end_if(unit, &branch);
}

static bool is_padded(const og_lane_access *a)
{
    const og_emitter *e = a->emitter;
    return a->slot >= e->first_padded_slot && a->slot < e->first_padded_slot + e->padded_slots;
}

static void store_lanes(const og_lane_access *a, LLVMValueRef value, LLVMValueRef mask)
{
    og_emitter *e = a->emitter;
    if (e->lanes == 1)
        og_put(e->unit, og_first_address(a, 0), value);
    else if (a->stride != 1)
        og_masked_store(e->unit, addresses_of(a), value, mask ? mask : all_lanes(e));
    else if (mask && !is_padded(a))
        og_masked_store(e->unit, og_first_address(a, 0), value, mask);
    else
        og_store_whole(a, &value, 1);
}

bool og_stores_neighbour(og_emitter *e, const og_stage *stage, int first, int distance)
{
    const og_store *stores = stage->stores.items + first;
    return first + distance < stage->stores.count && stores[distance].slot == stores[0].slot &&
           stores[distance].index == og_expr_offset(e->exprs, stores[0].index, distance);
}

/* Whether the stores from `first` on fill the gaps between its lanes, as when a short axis has
 * been unrolled. Longer records are cheaper to transpose, and tiny ones to pack. */
static bool interleave(const og_lane_access *a, const og_stage *stage, int first)
{
    int bytes = og_lane_bytes(a->lane);
    if (!is_short_stride(a) || (bytes >= 4 ? a->stride > 4 : 4 % (a->stride * bytes) == 0))
        return false;
    for (int i = 1; i < a->stride; i++)
        if (!og_stores_neighbour(a->emitter, stage, first, i))
            return false;
    return true;
}

static void store_interleaved(const og_lane_access *a, const LLVMValueRef *values)
{
    og_unit *unit = a->emitter->unit;
    int lanes = shuffle_lanes(a), count = (int)a->stride, made = 0;
    LLVMValueRef vectors[OG_MAX_LANES] = {0};
    for (int first = 0; first < a->emitter->lanes; first += lanes) {
        LLVMValueRef parts[OG_LONGEST_SHORT_STRIDE];
        for (int i = 0; i < count; i++)
            parts[i] = og_take_lanes(unit, values[i], first, 1, lanes);
        LLVMValueRef mixed = og_interleave(unit, parts, count);
        for (int i = 0; i < count; i++)
            vectors[made++] = og_take_lanes(unit, mixed, i * lanes, 1, lanes);
    }
    og_store_whole(a, vectors, made);
}

static void store_all(og_emitter *e, const og_stage *stage, const LLVMValueRef *values,
                      LLVMValueRef mask)
{
    int scope = og_open_scope(e);
    for (int i = 0, made; i < stage->stores.count; i += made) {
        const og_store *store = &stage->stores.items[i];
        og_lane_access a = describe(e, store->value->dtype, store->slot, store->index);
        if (!mask && interleave(&a, stage, i)) {
            store_interleaved(&a, values + i);
            made = (int)a.stride;
            continue;
        }
        made = og_store_records(&a, stage, i, values + i);
        if (!made) {
            store_lanes(&a, values[i], mask);
            made = 1;
        }
    }
    og_close_scope(e, scope);
}

void og_emit_stores(og_emitter *e, const og_stage *stage)
{
    og_unit *unit = e->unit;
    LLVMValueRef *values = OG_ARRAY(unit->arena, LLVMValueRef, stage->stores.count);
    for (int i = 0; i < stage->stores.count; i++) {
        const og_store *store = &stage->stores.items[i];
        emit_picks(e, store->index);
        values[i] = og_to_storage(unit, store->value->dtype, og_emit_lanes(e, store->value));
    }
    if (!e->mask || !e->masks_are_slow || !stage->stores.count) {
        store_all(e, stage, values, e->mask);
        return;
    }
    og_branch branch = og_if(unit, mask_is_full(e));
    store_all(e, stage, values, NULL);
    og_else(unit, &branch);
    store_all(e, stage, values, e->mask);
    og_end_if(unit, &branch);
}
