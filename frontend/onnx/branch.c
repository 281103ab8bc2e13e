/* If. Exporters write arms that cannot be one value, such as a tensor and the same with an axis
 * squeezed away, and arms that make no sense for the shapes at hand. The rest of such a model works
 * for one arm only, so that one is taken for granted and the call checks it. */
#include "frontend/onnx/importer.h"
#include "ir/build/control.h"

/* The tensors of a sequence that an arm gives. An empty one in the other arm is taken to be alike.
 */
typedef struct {
    bool is_known;
    bool is_assumed; /* for an empty one, in this try */
    og_dtype dtype;
    int64_t rank;
} element_type;

typedef struct {
    og_onnx_importer *importer;
    og_onnx_call *call;
    const onnx_graph *arms[2]; /* by whether the condition holds */
    bool fails[2];
    bool packs;                  /* sequences, since their lengths may differ */
    element_type *element_types; /* by output */
    bool was_mistaken; /* about one that it assumed: a function is inlined with other types */
    bool has_learnt;   /* one of those, in this try */
} branch;

static og_datum pack(branch *b, og_datum sequence, element_type *type)
{
    enum { ELEMENTS = 1, SHAPES };
    type->is_assumed |= !sequence.count && type->is_known;
    if (!sequence.count && type->is_known)
        return OG_ONNX_CALL(b->importer, b->call, "_empty_sequence", og_dtype_datum(type->dtype),
                            og_int_datum(type->rank));
    og_datum packed = OG_ONNX_CALL(b->importer, b->call, "_packed", sequence);
    if (packed.kind != OG_DATUM_LIST || !packed.count || og_failed(packed.items[ELEMENTS]) ||
        og_failed(packed.items[SHAPES]))
        return packed;
    element_type shown = {true, false, packed.items[ELEMENTS].node->dtype,
                          packed.items[SHAPES].node->shape.extents[1]->constant};
    bool is_new = !type->is_known || type->dtype != shown.dtype || type->rank != shown.rank;
    b->has_learnt |= is_new;
    b->was_mistaken |= is_new && type->is_assumed;
    *type = shown;
    return packed;
}

static void import_arm(void *state, bool holds, og_datum *values)
{
    branch *b = state;
    const og_datum *outputs = og_onnx_inline(b->importer, b->call, b->arms[holds], NULL);
    for (int i = 0; i < b->call->output_count; i++) {
        bool packs = b->packs && outputs[i].kind == OG_DATUM_LIST;
        values[i] = packs ? pack(b, outputs[i], &b->element_types[i]) : outputs[i];
        b->fails[holds] |= og_failed(values[i]);
    }
}

static bool join(branch *b, const og_expr *holds, og_datum *values)
{
    og_elaborator *elaborator = b->importer->elaborator;
    og_graph *graph = elaborator->builder.graph;
    b->was_mistaken = false;
    for (int i = 0; i < b->call->output_count; i++)
        b->element_types[i].is_assumed = false;
    og_onnx_trial trial = og_onnx_begin_trial(b->importer);
    const og_region *then =
        og_join_arms(elaborator, holds, import_arm, b, NULL, values, b->call->output_count);
    bool joins = b->importer->errors == trial.errors && !b->was_mistaken;
    for (int i = 0; i < b->call->output_count; i++)
        joins &= !og_failed(values[i]) && values[i].kind != OG_DATUM_UNSET;
    /* If neither arm works, all that is wrong with both is reported. */
    og_onnx_end_trial(b->importer, &trial, !joins && !(b->fails[0] && b->fails[1]));
    if (!joins && then)
        og_abandon_region(graph, then, trial.trial.nodes);
    return joins;
}

static bool guess(og_onnx_importer *importer, const onnx_node *node)
{
    int number = importer->guesses_made;
    if (importer->errors)
        return true;
    if (number < importer->guesses.count && importer->guesses.items[number].node != node)
        importer->guesses.count = number;
    if (number == importer->guesses.count)
        OG_PUSH(importer->arena, importer->guesses, (struct og_onnx_guess){node, false});
    return !importer->guesses.items[importer->guesses_made++].takes_else;
}

/* A caller who has offered what the condition depends on gets the arm that is due. */
static bool can_be_settled(const branch *b)
{
    og_onnx_trial trial = og_onnx_begin_trial(b->importer);
    og_onnx_demand(b->importer, b->call, og_onnx_input(b->call, 0), "its condition");
    bool can = b->importer->signature && og_onnx_can_fix_more(b->importer->signature);
    og_onnx_end_trial(b->importer, &trial, !can);
    return can;
}

static void take_for_granted(branch *b, const og_expr *holds, og_datum *values)
{
    og_onnx_importer *importer = b->importer;
    og_exprs *pool = importer->elaborator->exprs;
    bool takes_then = b->fails[0] || (!b->fails[1] && guess(importer, b->call->proto));
    og_onnx_mark mark = og_onnx_take_mark(importer);
    og_require(&importer->elaborator->builder,
               takes_then ? holds : og_expr_sub(pool, og_int(pool, 1), holds),
               og_format(importer->arena,
                         "only its %s_branch could be compiled, since %s; fix what its condition "
                         "depends on with --set",
                         takes_then ? "then" : "else",
                         b->fails[!takes_then] ? "the other has errors"
                                               : "the two differ in rank or dtype"));
    og_onnx_attribute_to(importer, b->call, mark);
    b->packs = false;
    import_arm(b, takes_then, values);
}

void og_onnx_import_if(og_onnx_importer *importer, og_onnx_call *call)
{
    branch b = {importer, call, .arms = {og_onnx_read_subgraph(importer, call, "else_branch")}};
    b.arms[1] = og_onnx_read_subgraph(importer, call, "then_branch");
    for (int i = 0; i < 2; i++)
        if (!b.arms[i] || !og_onnx_has_signature(importer, call, b.arms[i], 0, call->output_count))
            return;
    const og_expr *holds = og_onnx_condition(importer, call, og_onnx_input(call, 0));
    og_datum *values = OG_ARRAY(importer->arena, og_datum, call->output_count);
    if (!holds) {
        for (int i = 0; i < 2; i++)
            og_onnx_inline(importer, call, b.arms[i], NULL);
        return;
    }
    if (og_expr_is_constant(holds)) {
        import_arm(&b, holds->constant, values);
    } else {
        b.packs = true;
        /* They are kept, or each level of a nest would double the tries of those inside it. */
        void **types = og_map_slot_at(&importer->sequence_types, call->proto);
        b.element_types = *types =
            *types ? *types : OG_ARRAY(importer->arena, element_type, call->output_count);
        bool joins = join(&b, holds, values);
        if (!joins && b.has_learnt && !b.fails[0] && !b.fails[1])
            joins = join(&b, holds, values);
        if (!joins && ((b.fails[0] && b.fails[1]) || importer->exhausted || can_be_settled(&b)))
            return;
        if (!joins)
            take_for_granted(&b, holds, values);
    }
    for (int i = 0; i < call->output_count; i++)
        call->outputs[i] = og_onnx_datum_of(importer, values[i]);
}
