#include "codegen/llvm/flow.h"

#include "codegen/llvm/lanes.h"

#include <string.h>

static LLVMValueRef current_function(og_unit *unit)
{
    return LLVMGetBasicBlockParent(LLVMGetInsertBlock(unit->builder));
}

LLVMBasicBlockRef og_new_block(og_unit *unit, const char *name)
{
    return LLVMAppendBasicBlockInContext(unit->context, current_function(unit), name);
}

/* Keeps the blocks in the order in which they were written, which makes dumps readable. */
static void enter(og_unit *unit, LLVMBasicBlockRef block)
{
    LLVMMoveBasicBlockAfter(block, LLVMGetInsertBlock(unit->builder));
    LLVMPositionBuilderAtEnd(unit->builder, block);
}

LLVMValueRef og_variable(og_unit *unit, LLVMTypeRef type)
{
    LLVMBasicBlockRef entry = LLVMGetEntryBasicBlock(current_function(unit));
    LLVMBuilderRef builder = LLVMCreateBuilderInContext(unit->context);
    LLVMPositionBuilder(builder, entry, LLVMGetFirstInstruction(entry));
    LLVMValueRef variable = LLVMBuildAlloca(builder, type, "");
    LLVMDisposeBuilder(builder);
    return variable;
}

LLVMValueRef og_stack_array(og_unit *unit, LLVMTypeRef element, int64_t count)
{
    LLVMValueRef array = og_variable(unit, LLVMArrayType2(element, count));
    if (count * og_lane_bytes(element) >= 256)
        LLVMSetAlignment(array, OG_BUFFER_ALIGNMENT);
    return array;
}

LLVMValueRef og_variable_of(og_unit *unit, LLVMValueRef first_value)
{
    LLVMValueRef variable = og_variable(unit, LLVMTypeOf(first_value));
    og_set(unit, variable, first_value);
    return variable;
}

LLVMValueRef og_get(og_unit *unit, LLVMValueRef variable)
{
    return LLVMBuildLoad2(unit->builder, LLVMGetAllocatedType(variable), variable, "");
}

void og_set(og_unit *unit, LLVMValueRef variable, LLVMValueRef value)
{
    LLVMBuildStore(unit->builder, value, variable);
}

static void fall_into(og_unit *unit, LLVMBasicBlockRef block)
{
    if (!LLVMGetBasicBlockTerminator(LLVMGetInsertBlock(unit->builder)))
        LLVMBuildBr(unit->builder, block);
}

static void mark_as_rare(og_unit *unit, LLVMValueRef jump)
{
    const char *name = "branch_weights";
    LLVMMetadataRef weights[] = {LLVMMDStringInContext2(unit->context, name, strlen(name)),
                                 LLVMValueAsMetadata(og_integer(unit->i32, 1)),
                                 LLVMValueAsMetadata(og_integer(unit->i32, 2000))};
    LLVMSetMetadata(
        jump, LLVMGetMDKindIDInContext(unit->context, "prof", 4),
        LLVMMetadataAsValue(unit->context, LLVMMDNodeInContext2(unit->context, weights, 3)));
}

static og_branch branch_on(og_unit *unit, LLVMValueRef condition, bool rarely)
{
    LLVMBasicBlockRef then = og_new_block(unit, rarely ? "rarely" : "then");
    og_branch branch = {.otherwise = og_new_block(unit, "else")};
    LLVMValueRef jump = LLVMBuildCondBr(unit->builder, condition, then, branch.otherwise);
    if (rarely)
        mark_as_rare(unit, jump);
    enter(unit, then);
    return branch;
}

og_branch og_if(og_unit *unit, LLVMValueRef condition)
{
    return branch_on(unit, condition, false);
}

og_branch og_if_rarely(og_unit *unit, LLVMValueRef condition)
{
    return branch_on(unit, condition, true);
}

void og_else(og_unit *unit, og_branch *branch)
{
    branch->after = og_new_block(unit, "after");
    fall_into(unit, branch->after);
    enter(unit, branch->otherwise);
}

void og_end_if(og_unit *unit, og_branch *branch)
{
    LLVMBasicBlockRef after = branch->after ? branch->after : branch->otherwise;
    fall_into(unit, after);
    enter(unit, after);
}

og_for og_begin_for(og_unit *unit, LLVMValueRef begin, LLVMValueRef end, int64_t step)
{
    LLVMBasicBlockRef before = LLVMGetInsertBlock(unit->builder);
    og_for loop = {.end = end, .step = og_integer(LLVMTypeOf(begin), step)};
    loop.body = og_new_block(unit, "loop");
    loop.after = og_new_block(unit, "done");
    LLVMBuildCondBr(unit->builder, og_compare(unit, begin, LLVMIntSLT, end), loop.body, loop.after);
    enter(unit, loop.body);
    loop.counter = LLVMBuildPhi(unit->builder, LLVMTypeOf(begin), "i");
    LLVMAddIncoming(loop.counter, &begin, &before, 1);
    return loop;
}

void og_end_for(og_unit *unit, og_for *loop)
{
    LLVMBasicBlockRef latch = LLVMGetInsertBlock(unit->builder);
    LLVMValueRef next = LLVMBuildNSWAdd(unit->builder, loop->counter, loop->step, "");
    LLVMAddIncoming(loop->counter, &next, &latch, 1);
    LLVMBuildCondBr(unit->builder, og_compare(unit, next, LLVMIntSLT, loop->end), loop->body,
                    loop->after);
    enter(unit, loop->after);
}

static LLVMValueRef in_every_lane(LLVMTypeRef type, LLVMValueRef constant)
{
    int lanes = og_lane_count(type);
    if (lanes == 1)
        return constant;
    LLVMValueRef copies[OG_MAX_LANES];
    for (int i = 0; i < lanes; i++)
        copies[i] = constant;
    return LLVMConstVector(copies, lanes);
}

LLVMValueRef og_integer(LLVMTypeRef type, int64_t value)
{
    LLVMTypeRef lane = og_lane_type(type);
    unsigned width = LLVMGetIntTypeWidth(lane);
    uint64_t bits = width < 64 ? (uint64_t)value & (((uint64_t)1 << width) - 1) : (uint64_t)value;
    return in_every_lane(type, LLVMConstInt(lane, bits, false));
}

LLVMValueRef og_i32(og_unit *unit, int value)
{
    return og_integer(unit->i32, value);
}

LLVMValueRef og_i64(og_unit *unit, int64_t value)
{
    return og_integer(unit->i64, value);
}

LLVMValueRef og_real(LLVMTypeRef type, double value)
{
    return in_every_lane(type, LLVMConstReal(og_lane_type(type), value));
}

LLVMValueRef og_add(og_unit *unit, LLVMValueRef a, LLVMValueRef b)
{
    return LLVMIsNull(a) ? b : LLVMIsNull(b) ? a : LLVMBuildAdd(unit->builder, a, b, "");
}

LLVMValueRef og_sub(og_unit *unit, LLVMValueRef a, LLVMValueRef b)
{
    return LLVMIsNull(b) ? a : LLVMBuildSub(unit->builder, a, b, "");
}

LLVMValueRef og_mul(og_unit *unit, LLVMValueRef a, LLVMValueRef b)
{
    return LLVMIsNull(a) ? a : LLVMBuildMul(unit->builder, a, b, "");
}

LLVMValueRef og_least(og_unit *unit, LLVMValueRef a, LLVMValueRef b)
{
    return og_choose(unit, og_compare(unit, a, LLVMIntSLT, b), a, b);
}

LLVMValueRef og_compare(og_unit *unit, LLVMValueRef a, LLVMIntPredicate predicate, LLVMValueRef b)
{
    return LLVMBuildICmp(unit->builder, predicate, a, b, "");
}

LLVMValueRef og_choose(og_unit *unit, LLVMValueRef condition, LLVMValueRef a, LLVMValueRef b)
{
    return LLVMBuildSelect(unit->builder, condition, a, b, "");
}

/* Returns `index` less a constant, which it adds to `constant`. */
static LLVMValueRef without_constant(og_unit *unit, LLVMValueRef index, uint64_t *constant,
                                     int depth)
{
    if (LLVMIsAConstantInt(index)) {
        *constant += (uint64_t)LLVMConstIntGetSExtValue(index);
        return LLVMConstNull(LLVMTypeOf(index));
    }
    if (!depth || !LLVMIsABinaryOperator(index))
        return index;
    LLVMOpcode opcode = LLVMGetInstructionOpcode(index);
    LLVMValueRef a = LLVMGetOperand(index, 0), b = LLVMGetOperand(index, 1);
    if (opcode != LLVMAdd && (opcode != LLVMMul || !LLVMIsAConstantInt(b)))
        return index;
    uint64_t found = 0;
    a = without_constant(unit, a, &found, depth - 1);
    if (opcode == LLVMAdd)
        b = without_constant(unit, b, &found, depth - 1);
    else
        found *= (uint64_t)LLVMConstIntGetSExtValue(b);
    *constant += found;
    return LLVMBuildBinOp(unit->builder, opcode, a, b, "");
}

/* WebAssembly's accesses have an offset, which LLVM uses only for a sum that it knows cannot wrap.
 * This one cannot, as no address is that low; and the freeze stops LLVM from forgetting so. */
static LLVMValueRef element_with_offset(og_unit *unit, LLVMTypeRef type, LLVMValueRef base,
                                        LLVMValueRef index)
{
    enum { DEPTH = 6, MOST_OFFSET = 1 << 13 };
    uint64_t constant = 0;
    LLVMValueRef rest = without_constant(unit, index, &constant, DEPTH);
    if (constant > MOST_OFFSET) {
        rest = index;
        constant = 0;
    }
    LLVMValueRef start =
        LLVMBuildFreeze(unit->builder, LLVMBuildGEP2(unit->builder, type, base, &rest, 1, ""), "");
    LLVMValueRef offset = og_i64(unit, (int64_t)constant);
    return LLVMBuildInBoundsGEP2(unit->builder, type, start, &offset, 1, "");
}

LLVMValueRef og_element(og_unit *unit, LLVMTypeRef type, LLVMValueRef base, LLVMValueRef index)
{
    if (og_is_wasm(unit) && !LLVMIsConstant(index) && LLVMTypeOf(index) == unit->i64)
        return element_with_offset(unit, type, base, index);
    return LLVMBuildGEP2(unit->builder, type, base, &index, 1, "");
}

LLVMValueRef og_load(og_unit *unit, LLVMTypeRef type, LLVMValueRef address)
{
    LLVMValueRef load = LLVMBuildLoad2(unit->builder, type, address, "");
    LLVMSetAlignment(load, og_lane_bytes(type));
    /* LLVM's quick instruction selector folds a lone float into x86's blend, which reads 16 bytes.
     */
    if ((type == unit->f32 || type == unit->f64) &&
        og_is_compiled_quickly(unit, current_function(unit)))
        LLVMSetVolatile(load, true);
    return load;
}

LLVMValueRef og_put(og_unit *unit, LLVMValueRef address, LLVMValueRef value)
{
    LLVMValueRef store = LLVMBuildStore(unit->builder, value, address);
    LLVMSetAlignment(store, og_lane_bytes(LLVMTypeOf(value)));
    return store;
}

LLVMValueRef og_and(og_unit *unit, LLVMValueRef a, LLVMValueRef b)
{
    return LLVMBuildAnd(unit->builder, a, b, "");
}

LLVMValueRef og_is_zero(og_unit *unit, LLVMValueRef value)
{
    return LLVMBuildIsNull(unit->builder, value, "");
}

LLVMValueRef og_shift_right(og_unit *unit, LLVMValueRef value, LLVMValueRef bits)
{
    return LLVMBuildLShr(unit->builder, value, bits, "");
}

LLVMValueRef og_below(og_unit *unit, LLVMValueRef a, LLVMValueRef b)
{
    return og_compare(unit, a, LLVMIntSLT, b);
}

LLVMValueRef og_resize(og_unit *unit, LLVMValueRef value, LLVMTypeRef type)
{
    return LLVMBuildIntCast2(unit->builder, value, type, false, "");
}
