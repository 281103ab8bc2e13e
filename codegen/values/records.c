/* When each lane wants several neighbouring elements, such as the fields of a record, it loads them
 * at once, and the lanes' records are transposed. That takes a fraction of the instructions that a
 * gather for each field does, however far apart the records are. Stores go the other way. */
#include "codegen/values/access.h"

enum {
    SECTION_BYTES = 16, /* shuffles within one are the cheapest */
    MOST_FIELDS = SECTION_BYTES / 4,
    FARTHEST_FIELD = 32,
};

typedef struct {
    int slot, index_id;
} field_key;

void og_note_fields(og_emitter *e, const og_kernel *kernel)
{
    e->fields.arena = e->unit->arena;
    for (int i = 0; i <= kernel->stages.count; i++) {
        og_value_list values = og_unguarded_values(e->unit->arena, og_stage_of(kernel, i));
        og_each (value, values) {
            if ((*value)->kind != OG_VALUE_LOAD)
                continue;
            field_key key = {(*value)->slot, (*value)->index->id};
            *og_map_slot(&e->fields, &key, sizeof key) = (void *)*value;
        }
    }
}

static const og_value *field_at(const og_lane_access *a, int offset)
{
    field_key key = {a->slot, og_expr_offset(a->emitter->exprs, a->index, offset)->id};
    return og_map_find(&a->emitter->fields, &key, sizeof key);
}

/* The elements in a section; 0 if this access is better made in another way. */
static int section_lanes(const og_lane_access *a)
{
    const og_emitter *e = a->emitter;
    int side = SECTION_BYTES / og_lane_bytes(a->lane);
    bool is_far = a->stride >= MOST_FIELDS || a->stride < -1;
    bool fits = side <= MOST_FIELDS && e->register_lanes >= side && e->lanes >= side;
    return is_far && fits && !e->mask ? side : 0;
}

/* Transposes the squares of `side` lanes that lie side by side in `side` vectors. */
static void transpose_sections(og_unit *unit, LLVMValueRef *rows, int side)
{
    int lanes = og_lane_count(LLVMTypeOf(rows[0])), half = side / 2;
    int picks[2][OG_MAX_LANES] = {0};
    for (int lane = 0; lane < lanes; lane++) {
        picks[0][lane] = lane % 2 * lanes + lane / side * side + lane % side / 2;
        picks[1][lane] = picks[0][lane] + half;
    }
    for (int round = 1; round < side; round *= 2) {
        LLVMValueRef zipped[MOST_FIELDS] = {0};
        for (int i = 0; i < side; i++)
            zipped[i] = og_shuffle(unit, rows[i / 2], rows[i / 2 + half], picks[i % 2], lanes);
        for (int i = 0; i < side; i++)
            rows[i] = zipped[i];
    }
}

typedef struct {
    const og_lane_access *access;
    int side, lanes;            /* of a section, and of a register */
    LLVMValueRef base, offsets; /* if the stride is irregular */
} records;

static records find_records(const og_lane_access *a, int side)
{
    const og_emitter *e = a->emitter;
    records r = {a, side, .lanes = e->register_lanes < e->lanes ? e->register_lanes : e->lanes};
    if (a->stride == OG_IRREGULAR)
        r.offsets = og_lane_offsets(a, &r.base);
    return r;
}

static LLVMValueRef field_address(const records *r, int lane, int field)
{
    const og_lane_access *a = r->access;
    og_unit *unit = a->emitter->unit;
    if (!r->offsets)
        return og_first_address(a, lane * a->stride + field);
    LLVMValueRef record =
        og_element(unit, a->lane, r->base, og_take_lanes(unit, r->offsets, lane, 1, 1));
    return og_element(unit, a->lane, record, og_i64(unit, field));
}

/* Loads `count` fields from `first` on, for the register whose lanes begin at `lane`. */
static void load_register(const records *r, int lane, int first, int count, LLVMValueRef *fields)
{
    const og_lane_access *a = r->access;
    og_unit *unit = a->emitter->unit;
    int side = r->side, sections = r->lanes / side;
    int picks[MOST_FIELDS] = {0};
    for (int i = 0; i < side; i++)
        picks[i] = i < count ? i : count; /* a lane of the missing second vector */
    for (int row = 0; row < side; row++) {
        LLVMValueRef parts[OG_MAX_LANES] = {0};
        for (int i = 0; i < sections; i++) {
            LLVMValueRef address = field_address(r, lane + i * side + row, first);
            LLVMValueRef part = og_load(unit, og_lanes_of(a->lane, count), address);
            parts[i] = count < side ? og_shuffle(unit, part, NULL, picks, side) : part;
        }
        fields[row] = og_join_lanes(unit, parts, sections);
    }
    transpose_sections(unit, fields, side);
}

/* Small records that lie end to end, such as pixels, are integers to be taken apart by shifts.
 * Returns that type, or NULL. */
static LLVMTypeRef packed_type(const og_lane_access *a)
{
    const og_emitter *e = a->emitter;
    int64_t bytes = a->stride * og_lane_bytes(a->lane);
    if (e->mask || !e->register_lanes || a->stride < 2 || (bytes != 2 && bytes != 4))
        return NULL;
    return og_lanes_of(LLVMIntTypeInContext(e->unit->context, 8 * bytes), e->lanes);
}

static LLVMValueRef field_shift(const og_lane_access *a, int field)
{
    return og_integer(packed_type(a), (int64_t)field * 8 * og_lane_bytes(a->lane));
}

static LLVMValueRef load_packed(const og_lane_access *a, int field)
{
    og_unit *unit = a->emitter->unit;
    LLVMValueRef whole = og_load(unit, packed_type(a), og_first_address(a, -field));
    LLVMValueRef shifted = LLVMBuildLShr(unit->builder, whole, field_shift(a, field), "");
    return LLVMBuildTrunc(unit->builder, shifted, a->type, "");
}

static void store_packed(const og_lane_access *a, const LLVMValueRef *values)
{
    LLVMBuilderRef builder = a->emitter->unit->builder;
    LLVMValueRef whole = LLVMBuildZExt(builder, values[0], packed_type(a), "");
    for (int field = 1; field < a->stride; field++) {
        LLVMValueRef wide = LLVMBuildZExt(builder, values[field], packed_type(a), "");
        whole =
            LLVMBuildOr(builder, whole, LLVMBuildShl(builder, wide, field_shift(a, field), ""), "");
    }
    og_store_whole(a, &whole, 1);
}

LLVMValueRef og_load_record(const og_lane_access *a)
{
    og_emitter *e = a->emitter;
    int side = section_lanes(a), before = 0, after = 0;
    bool is_packed = packed_type(a) != NULL;
    if ((!side && !is_packed) || !field_at(a, 0))
        return NULL;
    while (before < FARTHEST_FIELD && field_at(a, -before - 1))
        before++;
    while (after < FARTHEST_FIELD && field_at(a, after + 1))
        after++;
    if (is_packed) {
        int field = before % (int)a->stride;
        return field + 1 + after >= a->stride ? load_packed(a, field) : NULL;
    }
    int count = before + 1 + after < side ? before + 1 + after : side;
    bool is_near = a->stride > 0 && a->stride <= OG_LONGEST_SHORT_STRIDE;
    if (count < 2 || (is_near && 2 * count <= side))
        return NULL;
    /* The last group of fields is drawn back over the one before it. */
    int first = -(before % count) < after + 1 - count ? -(before % count) : after + 1 - count;

    records r = find_records(a, side);
    int lanes = r.lanes, registers = e->lanes / lanes;
    LLVMValueRef parts[MOST_FIELDS][OG_MAX_LANES] = {0}, fields[MOST_FIELDS] = {0};
    for (int i = 0; i < registers; i++) {
        load_register(&r, i * lanes, first, count, fields);
        for (int field = 0; field < count; field++)
            parts[field][i] = fields[field];
    }
    for (int field = 0; field < count; field++) {
        const og_value *load = field_at(a, first + field);
        if (!og_lookup(e, load))
            og_provide(e, load, og_join_lanes(e->unit, parts[field], registers));
    }
    return og_lookup(e, field_at(a, 0));
}

static void store_register(const records *r, int lane, int first, int count,
                           const LLVMValueRef *values)
{
    const og_lane_access *a = r->access;
    og_unit *unit = a->emitter->unit;
    int side = r->side, lanes = r->lanes;
    LLVMValueRef rows[MOST_FIELDS] = {0};
    for (int i = 0; i < side; i++)
        rows[i] = og_take_lanes(unit, values[first + (i < count ? i : 0)], lane, 1, lanes);
    transpose_sections(unit, rows, side);
    for (int i = 0; i < lanes; i++)
        og_put(unit, field_address(r, lane + i, first),
               og_take_lanes(unit, rows[i % side], i / side * side, 1, count));
}

int og_store_records(const og_lane_access *a, const og_stage *stage, int first,
                     const LLVMValueRef *values)
{
    og_emitter *e = a->emitter;
    int side = section_lanes(a), length = 1;
    while (og_stores_neighbour(e, stage, first, length))
        length++;
    if (packed_type(a) && length == a->stride) {
        store_packed(a, values);
        return length;
    }
    if (!side || length == 1)
        return 0;
    records r = find_records(a, side);
    int count = length < side ? length : side;
    for (int lane = 0; lane < e->lanes; lane += r.lanes)
        for (int field = 0; field < length; field += count)
            store_register(&r, lane, field + count < length ? field : length - count, count,
                           values);
    return length;
}
