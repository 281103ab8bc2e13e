/* The layers of a quantised model differ only in their scales and zero points. Compiling each on
 * its own would take ten times as long, and fill the instruction cache. */
#include "passes/fuse/fuser.h"

typedef OG_LIST(uint32_t) word_list;

/* Replaces constants by loads from one more slot. */
typedef struct {
    og_values *values;
    const og_kernel *kernel;
    const bool *differs; /* for each that is met, whether to replace it; NULL for all */
    int met;
    word_list lifted;
} lifter;

static const og_value *lift(lifter *l, const og_value *x)
{
    bool fits = x->dtype == OG_F32 || x->dtype == OG_I32 || og_is_byte(x->dtype);
    if (x->kind != OG_VALUE_CONSTANT || !fits || (l->differs && !l->differs[l->met++]))
        return x;
    og_graph *graph = l->values->graph;
    const og_value *word = og_value_load(l->values, OG_I32, l->kernel->slots.count,
                                         og_int(graph->exprs, l->lifted.count));
    OG_PUSH(graph->arena, l->lifted, (uint32_t)x->bits);
    if (x->dtype != OG_F32)
        return og_value_cast(l->values, word, x->dtype);
    return og_intern_value(
        l->values,
        (og_value){.kind = OG_VALUE_APPLY, .op = OG_BITCAST, .dtype = OG_F32, .operands = {word}});
}

/* Only where an instruction takes a register as gladly, and not in the factors of a product. */
static const og_value *lift_operands(void *state, const og_value *value)
{
    lifter *l = state;
    bool scales = value->op == OG_MUL || value->op == OG_DIV || value->op == OG_FMA;
    if (value->kind != OG_VALUE_APPLY ||
        !(value->op == OG_ADD || value->op == OG_SUB || (scales && value->dtype == OG_F32)) ||
        (l->kernel->kind == OG_KERNEL_CONTRACT && (value->loops & OG_INNER_LOOPS)))
        return value;
    og_value lifted = *value;
    const og_value *zero = value->operands[1];
    if (value->op == OG_ADD && value->operands[0]->op == OG_RINT &&
        zero->kind == OG_VALUE_CONSTANT &&
        og_is_zero_point(zero)) { /* which it must still be seen to be */
        bool is_signed = og_scalar_to_float((og_scalar){zero->dtype, zero->bits}) < 0;
        zero = lift(l, og_value_cast(l->values, zero, is_signed ? OG_I8 : OG_U8));
        lifted.operands[1] = og_value_cast(l->values, zero, value->dtype);
        return og_intern_value(l->values, lifted);
    }
    for (int i = 0; i < og_ops[value->op].operand_count; i++)
        lifted.operands[i] = lift(l, value->operands[i]);
    return og_intern_value(l->values, lifted);
}

static og_kernel *lift_constants(lifter *l)
{
    og_rewriter rewriter = {.values = l->values, .value = lift_operands, .state = l};
    og_kernel *kernel = og_rewrite_kernel(&rewriter, l->kernel);
    og_each (store, kernel->last.stores)
        store->value = lift(l, store->value);
    kernel->slots.capacity = kernel->slots.count;
    OG_PUSH(l->values->graph->arena, kernel->slots, (og_slot){.dtype = OG_I32});
    return kernel;
}

/* The kernels that are the same but for their constants. */
typedef struct {
    word_list first;
    bool *differs;
    bool any_differs;
    og_kernel *shared;
} family;

static family *join_family(og_program *program, og_map *families, const og_kernel *kernel)
{
    og_arena *arena = program->graph->arena;
    lifter all = {&program->values, .kernel = kernel};
    og_text key = og_describe_kernel(arena, lift_constants(&all));
    og_append(&key, "%d,%d", kernel->slots.count, all.lifted.count);
    void **slot = og_map_slot(families, key.chars, key.length);
    if (!*slot)
        *slot = og_copy(arena,
                        &(family){all.lifted, .differs = OG_ARRAY(arena, bool, all.lifted.count)},
                        1, sizeof(family));
    family *f = *slot;
    for (int i = 0; i < all.lifted.count; i++)
        f->any_differs |= f->differs[i] |= all.lifted.items[i] != f->first.items[i];
    return f;
}

static og_buffer *as_weight(og_program *program, word_list words)
{
    og_graph *graph = program->graph;
    og_buffer *buffer = og_add_buffer(
        program, OG_BUFFER_WEIGHT, og_format(graph->arena, "constants.%d", program->buffers.count),
        OG_I32, og_int(graph->exprs, words.count));
    og_tensor tensor = {OG_I32, 1, {words.count}, .data = words.items};
    buffer->tensor = og_copy(graph->arena, &tensor, 1, sizeof tensor);
    return buffer;
}

typedef struct {
    const og_kernel *kernel;
    og_buffer *constants;
} replacement;

void og_share_kernels(og_program *program)
{
    og_arena *arena = program->graph->arena;
    og_map families = {.arena = arena}, replacements = {.arena = arena};
    int count = program->kernels.count;
    family **family_of = OG_ARRAY(arena, family *, count);
    for (int i = 0; count > 1 && i < count; i++)
        family_of[i] = join_family(program, &families, program->kernels.items[i]);

    program->kernels.count = 0;
    for (int i = 0; i < count; i++) {
        og_kernel *kernel = program->kernels.items[i];
        family *f = family_of[i];
        if (!f || !f->any_differs) {
            program->kernels.items[program->kernels.count++] = kernel;
            continue;
        }
        lifter own = {&program->values, kernel, .differs = f->differs};
        og_kernel *lifted = lift_constants(&own);
        if (!f->shared)
            f->shared = program->kernels.items[program->kernels.count++] = lifted;
        *og_map_slot_at(&replacements, kernel) =
            og_copy(arena, &(replacement){f->shared, as_weight(program, own.lifted)}, 1,
                    sizeof(replacement));
    }
    og_each (step, program->steps) {
        const replacement *r = og_map_find_at(&replacements, step->kernel);
        if (!r)
            continue;
        step->kernel = r->kernel;
        OG_PUSH(arena, step->buffers, r->constants);
    }
}
