/* Emits values on demand, and remembers them by scope. */
#include "codegen/values/emitter.h"

#include "codegen/llvm/debug.h"

#include <assert.h>

enum { LIGHTEST_WORTH_A_BRANCH = 12 }; /* values in an arm */

struct og_undo {
    void **slot;
    void *previous;
};

og_emitter og_emitter_new(og_unit *unit, og_exprs *exprs)
{
    return (og_emitter){.unit = unit,
                        .exprs = exprs,
                        .index_type = unit->i64,
                        .lanes = 1,
                        .known.arena = unit->arena};
}

int og_open_scope(og_emitter *e)
{
    return e->undo.count;
}

void og_close_scope(og_emitter *e, int scope)
{
    while (e->undo.count > scope) {
        struct og_undo undo = e->undo.items[--e->undo.count];
        *undo.slot = undo.previous;
    }
}

void og_provide(og_emitter *e, const void *what, LLVMValueRef value)
{
    void **slot = og_map_slot_at(&e->known, what);
    OG_PUSH(e->unit->arena, e->undo, (struct og_undo){slot, *slot});
    *slot = value;
}

LLVMValueRef og_lookup(const og_emitter *e, const void *what)
{
    return og_map_find_at(&e->known, what);
}

bool og_varies(const og_emitter *e, og_loop_set loops)
{
    return e->vector && e->lanes > 1 && (loops & e->vector->loops);
}

static int lanes_of(const og_emitter *e, const og_value *value)
{
    return og_varies(e, value->loops) ? e->lanes : 1;
}

/* `part`, as wide as `user`. */
static LLVMValueRef emit_for(og_emitter *e, const og_value *user, const og_value *part)
{
    return og_splat(e->unit, og_emit_value(e, part), lanes_of(e, user));
}

static LLVMValueRef index_as(og_emitter *e, const og_expr *index, LLVMTypeRef type)
{
    if (og_varies(e, index->loops))
        return og_emit_index_lanes(e, index, type);
    return LLVMBuildIntCast2(e->unit->builder, og_emit_index(e, index), type, true, "");
}

/* Vector units are twice as fast at i32 as at i64, and AVX2 cannot convert i64 at all. */
static LLVMValueRef emit_narrow(og_emitter *e, const og_value *user, const og_value *part)
{
    LLVMValueRef narrow = part->kind == OG_VALUE_INDEX ? index_as(e, part->index, e->unit->i32)
                                                       : og_i32(e->unit, (int64_t)part->bits);
    return og_splat(e->unit, narrow, lanes_of(e, user));
}

/* Without mask registers, LLVM would pack the lanes of every register into one before testing. */
static LLVMValueRef in_any_lane(og_emitter *e, LLVMValueRef condition)
{
    og_unit *unit = e->unit;
    if (!e->masks_are_slow || og_lane_count(LLVMTypeOf(condition)) == 1)
        return og_any_lane(unit, condition);
    LLVMValueRef origin = condition;
    while (LLVMIsABinaryOperator(origin))
        origin = LLVMGetOperand(origin, 0);
    int bytes = LLVMIsACmpInst(origin) ? og_lane_bytes(LLVMTypeOf(LLVMGetOperand(origin, 0))) : 4;
    LLVMTypeRef lane = LLVMIntTypeInContext(unit->context, 8 * bytes);
    LLVMValueRef flags =
        LLVMBuildSExt(unit->builder, condition, og_shaped_like(lane, condition), "");
    for (int half = og_lane_count(LLVMTypeOf(flags)) / 2; half * bytes >= 32; half /= 2) {
        LLVMValueRef low = og_take_lanes(unit, flags, 0, 1, half);
        flags = LLVMBuildOr(unit->builder, low, og_take_lanes(unit, flags, half, 1, half), "");
    }
    return og_any_lane(unit, og_compare(unit, flags, LLVMIntSLT, LLVMConstNull(LLVMTypeOf(flags))));
}

static LLVMValueRef among_live_lanes(og_emitter *e, LLVMValueRef condition)
{
    if (!e->mask || og_lane_count(LLVMTypeOf(condition)) == 1)
        return condition;
    return LLVMBuildAnd(e->unit->builder, condition, e->mask, "");
}

/* Whether computing an arm for no lanes is safe, and costs less than finding out would. */
static bool is_light(og_emitter *e, const og_value *value, int *budget)
{
    if (--*budget < 0 || value->kind == OG_VALUE_CHECKED)
        return false;
    if (value->kind == OG_VALUE_LOAD)
        return og_masks_cheaply(e, value);
    if (value->kind == OG_VALUE_APPLY)
        *budget -= og_op_cost(value->op, value->dtype) - 1;
    else if (value->kind != OG_VALUE_GUARDED)
        return !value->touches_memory;
    for (int i = 0; i < OG_COUNT(value->operands) && value->operands[i]; i++)
        if (!is_light(e, value->operands[i], budget))
            return false;
    return true;
}

/* A load under an empty mask is very slow where it meets a page that is not mapped in, as it will
 * if an arm is left out for long, like the parts of a concatenation. */
static bool needs_no_branch(og_emitter *e, const og_value *choice, const og_value *arm)
{
    const og_value *test = choice->operands[0];
    return is_light(e, arm, &(int){LIGHTEST_WORTH_A_BRANCH}) &&
           (!arm->touches_memory || test->kind != OG_VALUE_INDEX ||
            og_differs_only_near_edges(e, test->index, arm == choice->operands[1]));
}

/* Where `condition` holds, replaces what `result` holds by `arm`, which is computed only if some
 * lane needs it and touches memory only in those. */
static void emit_arm(og_emitter *e, const og_value *user, LLVMValueRef condition,
                     const og_value *arm, LLVMValueRef result)
{
    og_unit *unit = e->unit;
    LLVMValueRef lanes = among_live_lanes(e, condition), outer_mask = e->mask;
    bool varies = og_lane_count(LLVMTypeOf(condition)) > 1;
    bool guarded = user->kind == OG_VALUE_GUARDED;
    bool branches = !guarded || !varies || !needs_no_branch(e, user, arm);
    og_branch branch = {0};
    if (branches)
        branch = (guarded ? og_if : og_if_rarely)(unit, in_any_lane(e, lanes));
    int scope = og_open_scope(e);
    if (varies && guarded)
        e->mask = lanes;
    LLVMValueRef value = emit_for(e, user, arm);
    og_set(unit, result, varies ? og_choose(unit, condition, value, og_get(unit, result)) : value);
    e->mask = outer_mask;
    og_close_scope(e, scope);
    if (branches)
        og_end_if(unit, &branch);
}

static LLVMValueRef emit_lazy_choice(og_emitter *e, const og_value *value)
{
    og_unit *unit = e->unit;
    const og_value *x = value->operands[1], *y = value->operands[2];
    LLVMValueRef condition = og_emit_value(e, value->operands[0]);
    bool guarded = value->kind == OG_VALUE_GUARDED;
    if (guarded && !value->touches_memory) {
        LLVMValueRef first = emit_for(e, value, x);
        return og_choose(unit, condition, first, emit_for(e, value, y));
    }
    LLVMTypeRef type = og_lanes_of(og_register_type(unit, value->dtype), lanes_of(e, value));
    LLVMValueRef result = og_variable(unit, type);
    if (guarded && y->touches_memory) {
        og_set(unit, result, LLVMConstNull(type));
        emit_arm(e, value, LLVMBuildNot(unit->builder, condition, ""), y, result);
    } else {
        og_set(unit, result, emit_for(e, value, y));
    }
    emit_arm(e, value, condition, x, result);
    return og_get(unit, result);
}

static LLVMValueRef first_lane_where(og_unit *unit, LLVMValueRef condition, LLVMValueRef values)
{
    int lanes = og_lane_count(LLVMTypeOf(condition));
    if (lanes == 1)
        return values;
    LLVMTypeRef type = LLVMIntTypeInContext(unit->context, lanes);
    LLVMValueRef bits[] = {LLVMBuildBitCast(unit->builder, condition, type, ""),
                           og_integer(unit->i1, true)};
    return LLVMBuildExtractElement(unit->builder, values,
                                   og_call_intrinsic(unit, "llvm.cttz", &type, 1, bits, 2), "");
}

static void report_fault(og_emitter *e, int slot, LLVMValueRef index, LLVMValueRef extent)
{
    og_unit *unit = e->unit;
    LLVMValueRef number = og_i64(unit, slot + 1),
                 claim = LLVMBuildAtomicCmpXchg(
                     unit->builder, e->fault_claim ? e->fault_claim : e->fault, og_i64(unit, 0),
                     number, LLVMAtomicOrderingMonotonic, LLVMAtomicOrderingMonotonic, false);
    og_branch first = og_if(unit, LLVMBuildExtractValue(unit->builder, claim, 1, ""));
    LLVMValueRef words[] = {
        [OG_FAULT_SLOT_PLUS_1] = number, [OG_FAULT_INDEX] = index, [OG_FAULT_EXTENT] = extent};
    for (int word = e->fault_claim ? OG_FAULT_SLOT_PLUS_1 : OG_FAULT_INDEX; word < OG_FAULT_WORDS;
         word++)
        og_put(unit, og_element(unit, unit->i64, e->fault, og_i64(unit, word)),
               LLVMBuildSExt(unit->builder, words[word], unit->i64, ""));
    og_end_if(unit, &first);
}

static LLVMValueRef emit_checked(og_emitter *e, const og_value *value)
{
    og_unit *unit = e->unit;
    LLVMValueRef index = emit_for(e, value, value->operands[0]),
                 zero = LLVMConstNull(LLVMTypeOf(index));
    LLVMValueRef extent = index_as(e, value->index, og_lane_type(LLVMTypeOf(index)));
    LLVMValueRef extents = og_splat(unit, extent, lanes_of(e, value));
    LLVMValueRef from_end = og_compare(unit, index, LLVMIntSLT, zero);
    LLVMValueRef wrapped = og_add(unit, index, og_choose(unit, from_end, extents, zero));
    LLVMValueRef outside = og_compare(unit, wrapped, LLVMIntUGE, extents);
    LLVMValueRef faulty = among_live_lanes(e, outside);
    og_branch branch = og_if_rarely(unit, og_any_lane(unit, faulty));
    report_fault(e, value->slot, first_lane_where(unit, faulty, index), extent);
    og_end_if(unit, &branch);
    return og_choose(unit, outside, zero, wrapped);
}

static LLVMValueRef emit_apply(og_emitter *e, const og_value *value)
{
    og_unit *unit = e->unit;
    if (value->op == OG_RANDOM)
        return og_emit_random(e, value);
    if (value->op == OG_RARELY)
        return emit_lazy_choice(e, value);
    LLVMValueRef quantized = value->op == OG_CAST ? og_emit_quantized(e, value) : NULL;
    if (quantized)
        return quantized;

    int count = og_ops[value->op].operand_count;
    bool narrow = value->op == OG_CAST || og_ops[value->op].op_class == OG_PREDICATE;
    for (int i = 0; i < count; i++)
        narrow &= og_is_narrow_index(value->operands[i]);
    LLVMValueRef x[3] = {0};
    for (int i = 0; i < count; i++)
        x[i] = (narrow ? emit_narrow : emit_for)(e, value, value->operands[i]);
    og_dtype dtype = narrow ? OG_I32 : value->operands[count - 1]->dtype;

    if (value->op == OG_CAST)
        return og_emit_cast(unit, x[0], dtype, value->dtype);
    if (value->op == OG_BITCAST)
        return LLVMBuildBitCast(unit->builder, x[0],
                                og_shaped_like(og_register_type(unit, value->dtype), x[0]), "");
    return og_emit_op(unit, value->op, dtype, x);
}

static LLVMValueRef compute(og_emitter *e, const og_value *value)
{
    og_unit *unit = e->unit;
    switch (value->kind) {
    case OG_VALUE_CONSTANT: return og_emit_scalar(unit, (og_scalar){value->dtype, value->bits});
    case OG_VALUE_INDEX:
        if (value->dtype == OG_BOOL)
            return LLVMBuildIsNotNull(unit->builder, index_as(e, value->index, unit->i32), "");
        return index_as(e, value->index, unit->i64);
    case OG_VALUE_ARGUMENT: return og_from_storage(unit, value->dtype, e->slots[value->slot]);
    case OG_VALUE_LOAD: return og_emit_load(e, value);
    case OG_VALUE_APPLY: return emit_apply(e, value);
    case OG_VALUE_GUARDED: return emit_lazy_choice(e, value);
    case OG_VALUE_CHECKED: return emit_checked(e, value);
    case OG_VALUE_REDUCED:
    case OG_VALUE_RUNNING:
    case OG_VALUE_KEPT:
    case OG_VALUE_CARRIED:
    case OG_VALUE_FINAL: break;
    }
    assert(!"the schedule has not defined a reduction's result");
    return NULL;
}

LLVMValueRef og_emit_value(og_emitter *e, const og_value *value)
{
    LLVMValueRef known = og_lookup(e, value);
    if (!known) {
        LLVMMetadataRef outer = og_debug_enter(e->unit, value->span);
        known = compute(e, value);
        og_debug_leave(e->unit, outer);
        og_provide(e, value, known);
    }
    return known;
}

LLVMValueRef og_emit_lanes(og_emitter *e, const og_value *value)
{
    return og_splat(e->unit, og_emit_value(e, value), e->lanes);
}

typedef struct {
    og_emitter *emitter;
    og_loop_set loops;
    og_map seen;
} hoister;

static void hoist(void *state, const og_value *value)
{
    hoister *h = state;
    void **seen = og_map_slot(&h->seen, &value->id, sizeof value->id);
    if (*seen || og_ends_stage(value))
        return;
    *seen = h;
    if (!(value->loops & h->loops)) {
        og_emit_value(h->emitter, value);
    } else if (value->kind == OG_VALUE_GUARDED) {
        hoist(h, value->operands[0]);
    } else if (value->kind == OG_VALUE_APPLY && value->op == OG_RARELY) {
        hoist(h, value->operands[0]);
        hoist(h, value->operands[2]);
    } else {
        og_visit_parts(value, hoist, h);
    }
}

void og_hoist_value(og_emitter *e, const og_value *value, og_loop_set loops)
{
    hoist(&(hoister){e, loops, {.arena = e->unit->arena}}, value);
}

void og_hoist(og_emitter *e, const og_stage *stage, og_loop_set loops)
{
    hoister h = {e, loops, {.arena = e->unit->arena}};
    og_each (reduced, stage->reductions)
        hoist(&h, (*reduced)->operands[0]);
    og_each (store, stage->stores)
        hoist(&h, store->value);
}
