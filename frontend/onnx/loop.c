/* Loop and Scan. They run at run time, unless they are short or their bodies need to know the trip.
 */
#include "frontend/onnx/importer.h"

enum { ALWAYS_WRITTEN_OUT = 8, FIRST_CAPACITY = 16 };

/* Among a run-time loop's values, the node's outputs follow these. */
enum { TRIP, GOES_ON, OUTPUTS };

/* The node's outputs are the carried values, and then the collected ones. */
typedef struct {
    og_onnx_importer *importer;
    og_elaborator *elaborator;
    og_onnx_call *call;
    const onnx_graph *body;
    bool is_scan;
    int carried, outputs;
    const og_expr *most; /* trips; NULL for no limit */
    const og_expr *enters;
    bool has_condition;
    const og_expr *capacity; /* of what is collected */
    bool may_stop;           /* it has turned out that the body can end the loop */
    const char **names;
    og_onnx_mark mark; /* later errors are the loop's own */
} loop;

/* An entry of one of Scan's lists of axes and directions, which are 0 by default. */
static og_datum listed(const og_onnx_call *call, const char *name, int position)
{
    const onnx_attribute *list = og_onnx_attribute(call, name);
    return og_int_datum(list && (size_t)position < list->n_ints ? list->ints[position] : 0);
}

static bool is_declared_a_vector(const onnx_value_info *input)
{
    return input->type && input->type->tensor_type && input->type->tensor_type->shape &&
           input->type->tensor_type->shape->n_dim == 1;
}

/* Gives the node's outputs after one trip, with a row for each collected one, and whether another
 * trip is wanted; NULL after an error. */
static const og_expr *make_trip(loop *l, og_datum trip, og_datum *values)
{
    og_onnx_importer *importer = l->importer;
    int first = l->is_scan ? 0 : 2;
    og_datum *inputs = OG_ARRAY(importer->arena, og_datum, l->body->n_input + 2);
    inputs[0] = trip;
    inputs[1] = og_bool_datum(true);
    for (int i = 0; i < first; i++)
        if (is_declared_a_vector(l->body->input[i]))
            inputs[i] = OG_ONNX_CALL(importer, l->call, i ? "_condition_vector" : "_trip_vector",
                                     inputs[i]);
    for (int i = 0; i < l->carried; i++)
        inputs[first + i] =
            values[i].kind == OG_DATUM_UNSET ? og_list_datum(importer->arena, NULL, 0) : values[i];
    for (int i = l->carried; l->is_scan && i < l->call->input_count; i++)
        inputs[i] = OG_ONNX_CALL(importer, l->call, "_scanned", og_onnx_input(l->call, i),
                                 listed(l->call, "scan_input_axes", i - l->carried),
                                 listed(l->call, "scan_input_directions", i - l->carried), trip,
                                 og_size_datum(l->most));
    const og_datum *outputs = og_onnx_inline(importer, l->call, l->body, inputs);
    const og_expr *goes_on = l->has_condition ? og_onnx_condition(importer, l->call, outputs[0])
                                              : og_int(l->elaborator->exprs, 1);
    for (int i = 0; i < l->outputs; i++) {
        values[i] = outputs[!l->is_scan + i];
        goes_on = og_failed(values[i]) ? NULL : goes_on;
    }
    return goes_on;
}

static void set_outputs(const loop *l, og_datum *values)
{
    for (int i = 0; i < l->call->output_count; i++) {
        if (i >= l->carried)
            values[i] = OG_ONNX_CALL(l->importer, l->call, "_collected", values[i],
                                     listed(l->call, "scan_output_axes", i - l->carried),
                                     listed(l->call, "scan_output_directions", i - l->carried));
        l->call->outputs[i] = og_onnx_datum_of(l->importer, values[i]);
    }
}

static og_datum *first_values(const loop *l, int before)
{
    og_datum *values = OG_ARRAY(l->importer->arena, og_datum, before + l->outputs);
    for (int i = 0; i < l->outputs; i++)
        values[before + i] =
            i < l->carried ? og_onnx_input(l->call, (l->is_scan ? 0 : 2) + i) : OG_UNSET(NULL);
    return values;
}

static bool is_known(const loop *l, const og_expr *size, const char *what)
{
    if (!og_expr_is_constant(size))
        og_onnx_demand(l->importer, l->call, og_size_datum(size), what);
    return og_expr_is_constant(size);
}

static void write_out(loop *l)
{
    og_arena *arena = l->importer->arena;
    if ((l->most && !is_known(l, l->most, "its number of trips")) ||
        (!l->has_condition && l->most && l->most->constant > 0 &&
         !og_onnx_spend(l->importer, (size_t)l->most->constant)))
        return;
    og_datum *values = first_values(l, 0);
    OG_LIST(og_datum) *rows = og_alloc(arena, (size_t)l->outputs, sizeof *rows);
    const og_expr *goes_on = l->enters;
    for (int64_t trip = 0; goes_on && (!l->most || trip < l->most->constant); trip++) {
        if (!is_known(l, goes_on, "its condition"))
            return;
        if (!goes_on->constant)
            break;
        goes_on = make_trip(l, og_int_datum(trip), values);
        for (int i = l->carried; i < l->outputs; i++)
            OG_PUSH(arena, rows[i], values[i]);
    }
    for (int i = l->carried; goes_on && i < l->outputs; i++)
        values[i] = OG_ONNX_CALL(l->importer, l->call, "stack",
                                 og_list_datum(arena, rows[i].items, rows[i].count));
    if (goes_on)
        set_outputs(l, values);
}

/* A value that is OG_UNSET takes its type from what the first try at the body leaves. */
static const og_expr *run_trip(loop *l, og_datum trip, og_datum *values)
{
    og_onnx_importer *importer = l->importer;
    og_datum *next = og_copy(importer->arena, values, (size_t)l->outputs, sizeof *values);
    og_trip numbered = {trip, l->elaborator->trip};
    l->elaborator->trip = &numbered;
    const og_expr *goes_on = make_trip(l, trip, next);
    l->elaborator->trip = numbered.outer;
    for (int i = 0; i < l->outputs; i++) {
        bool is_unset = values[i].kind == OG_DATUM_UNSET;
        if (i >= l->carried)
            next[i] = OG_ONNX_CALL(importer, l->call, "_record", is_unset ? OG_NONE : values[i],
                                   trip, og_size_datum(l->capacity), next[i]);
        else if (next[i].kind == OG_DATUM_LIST && next[i].count)
            next[i] = OG_ONNX_CALL(importer, l->call, is_unset ? "_emptied" : "_packed", next[i]);
        values[i] = goes_on ? next[i] : OG_FAILED;
    }
    l->mark = og_onnx_take_mark(importer);
    return goes_on;
}

static const og_expr *counted_body(void *state, const og_expr *trip, og_datum *values)
{
    loop *l = state;
    const og_expr *goes_on = run_trip(l, og_size_datum(trip), values + OUTPUTS);
    l->may_stop = goes_on && !og_expr_is(goes_on, 1);
    values[TRIP] = !goes_on || l->may_stop ? OG_FAILED : values[TRIP];
    return NULL;
}

static const og_expr *has_another(const loop *l, const og_datum *values, const og_expr *limit)
{
    const og_expr *goes_on = og_as_condition(l->elaborator, values[GOES_ON]);
    const og_expr *trip = og_as_size(l->elaborator, values[TRIP]);
    if (!goes_on || !trip || !limit)
        return trip ? goes_on : NULL;
    return og_expr_min(l->elaborator->exprs, goes_on,
                       og_expr_less(l->elaborator->exprs, trip, limit));
}

static const og_expr *open_body(void *state, const og_expr *unused, og_datum *values)
{
    (void)unused;
    loop *l = state;
    og_datum trip = OG_CALL(l->elaborator, "maximum", values[TRIP], og_int_datum(0));
    values[GOES_ON] = og_condition_datum(run_trip(l, trip, values + OUTPUTS));
    values[TRIP] = og_apply(l->elaborator, OG_ADD, (og_datum[]){trip, og_int_datum(1)});
    return has_another(l, values, l->capacity);
}

static bool carry(loop *l, og_carrying carrying, og_datum *values)
{
    carrying.values = values;
    carrying.value_count = OUTPUTS + l->outputs;
    carrying.names = l->names;
    carrying.trip_name = "trip";
    carrying.state = l;
    return (carrying.count || carrying.enters) && og_carry(l->elaborator, &carrying);
}

/* Doubles the room for what is collected, and makes trips until that is full. */
static const og_expr *growing_body(void *state, const og_expr *unused, og_datum *values)
{
    (void)unused;
    loop *l = state;
    og_exprs *pool = l->elaborator->exprs;
    const og_expr *twice = og_expr_scale(pool, og_as_size(l->elaborator, values[TRIP]), 2);
    l->capacity = og_expr_max(pool, twice, og_int(pool, FIRST_CAPACITY));
    l->capacity = l->most
                      ? og_expr_min(pool, l->capacity, og_expr_max(pool, l->most, og_int(pool, 0)))
                      : l->capacity;
    for (og_datum *rows = values + OUTPUTS + l->carried; rows < values + OUTPUTS + l->outputs;
         rows++)
        if (rows->kind != OG_DATUM_UNSET)
            *rows = OG_ONNX_CALL(l->importer, l->call, "_with_capacity", *rows,
                                 og_size_datum(l->capacity));
    carry(l, (og_carrying){.enters = og_int(pool, 1), .body = open_body}, values);
    return has_another(l, values, l->most);
}

static bool run(loop *l)
{
    og_exprs *pool = l->elaborator->exprs;
    og_datum *values = first_values(l, OUTPUTS);
    for (og_datum *value = values + OUTPUTS; value < values + OUTPUTS + l->carried; value++)
        if (value->kind == OG_DATUM_LIST)
            *value = value->count ? OG_ONNX_CALL(l->importer, l->call, "_packed", *value)
                                  : OG_UNSET(NULL);
    bool is_counted = l->most && !l->may_stop, collects = l->outputs > l->carried, ok;
    values[TRIP] = is_counted ? OG_NONE : og_int_datum(0);
    values[GOES_ON] = is_counted ? OG_NONE : og_condition_datum(l->enters);
    l->mark = og_onnx_take_mark(l->importer);
    if (is_counted) {
        l->capacity = og_expr_mul(pool, l->enters, og_expr_max(pool, l->most, og_int(pool, 0)));
        ok = carry(l, (og_carrying){l->capacity, .body = counted_body}, values);
    } else {
        l->capacity = l->most;
        ok = carry(l,
                   (og_carrying){.enters = has_another(l, values, l->most),
                                 .body = collects ? growing_body : open_body},
                   values);
    }
    l->mark.checks = l->elaborator->builder.graph->checks.count;
    og_onnx_attribute_to(l->importer, l->call, l->mark);
    if (!ok)
        return is_counted && l->may_stop && run(l);
    for (int i = OUTPUTS + l->carried; !is_counted && i < OUTPUTS + l->outputs; i++)
        values[i] = OG_ONNX_CALL(l->importer, l->call, "_first_rows", values[i], values[TRIP]);
    set_outputs(l, values + OUTPUTS);
    return true;
}

static bool begin(loop *l, int input_count)
{
    og_onnx_call *call = l->call;
    l->outputs = call->output_count > l->carried ? call->output_count : l->carried;
    l->enters = og_int(l->elaborator->exprs, 1);
    l->body = og_onnx_read_subgraph(l->importer, call, "body");
    if (!l->body ||
        !og_onnx_has_signature(l->importer, call, l->body, input_count, !l->is_scan + l->outputs))
        return false;
    l->names = OG_ARRAY(l->importer->arena, const char *, OUTPUTS + l->outputs);
    l->names[TRIP] = "trips";
    l->names[GOES_ON] = "goes_on";
    for (int i = 0; i < l->outputs; i++)
        l->names[OUTPUTS + i] =
            og_onnx_printable(l->importer->arena, l->body->output[!l->is_scan + i]->name);
    for (int i = 0; i < call->input_count; i++) {
        if (!call->inputs[i] && (l->is_scan || i >= 2))
            return og_onnx_refuse(l->importer, call, "its input %d is missing", i);
        if (og_failed(og_onnx_input(call, i))) {
            og_onnx_inline(l->importer, call, l->body, NULL);
            return false;
        }
    }
    return true;
}

static void import(loop *l)
{
    bool is_known_count = l->most && og_expr_is_constant(l->most);
    if (is_known_count && !l->has_condition && l->most->constant > 0 &&
        l->most->constant <= ALWAYS_WRITTEN_OUT) {
        write_out(l);
        return;
    }
    /* The body still has to give the types of what it collects, and needs room for a row to do so.
     */
    if (og_expr_is(l->enters, 0) || (is_known_count && l->most->constant <= 0 && !l->is_scan)) {
        l->enters = og_int(l->elaborator->exprs, 0);
        l->most = og_int(l->elaborator->exprs, 1);
        l->may_stop = true;
    }
    og_onnx_trial trial = og_onnx_begin_trial(l->importer);
    bool runs = run(l);
    /* Writing it out needs its length, which the caller may have offered. */
    bool may_be_written = is_known_count || !l->most;
    og_onnx_end_trial(l->importer, &trial, !runs && may_be_written);
    if (!runs && !l->importer->exhausted)
        write_out(l);
}

void og_onnx_import_loop(og_onnx_importer *importer, og_onnx_call *call)
{
    int input_count = call->input_count > 2 ? call->input_count : 2;
    og_datum limit = og_onnx_input(call, 0), condition = og_onnx_input(call, 1);
    loop l = {importer, importer->elaborator, call, .carried = input_count - 2,
              .has_condition = !og_is_none(condition)};
    if (!begin(&l, input_count))
        return;
    if (og_is_none(limit) && !l.has_condition) {
        og_onnx_refuse(importer, call,
                       "it has neither a number of trips nor a condition, and would never end");
        return;
    }
    if (!og_is_none(limit))
        l.most = og_as_size(l.elaborator, OG_ONNX_CALL(importer, call, "_trip_count", limit));
    if (l.has_condition)
        l.enters = og_onnx_condition(importer, call, condition);
    if (!l.enters || (!l.most && !og_is_none(limit)))
        return;
    if (l.has_condition && l.most && l.most->min == INT64_MAX) /* as exporters write `while` */
        l.most = NULL;
    import(&l);
}

void og_onnx_import_scan(og_onnx_importer *importer, og_onnx_call *call)
{
    const onnx_attribute *scanned = og_onnx_attribute(call, "num_scan_inputs");
    if (call->opset < 9) {
        og_onnx_refuse(importer, call, "the batched form of opset 8 is not supported");
        return;
    }
    if (!scanned || scanned->i < 1 || scanned->i > call->input_count) {
        og_onnx_refuse(importer, call, "'num_scan_inputs' is missing or out of range");
        return;
    }
    loop l = {importer, importer->elaborator, call, .is_scan = true,
              .carried = call->input_count - (int)scanned->i};
    if (!begin(&l, call->input_count))
        return;
    l.most = og_as_size(l.elaborator,
                        OG_ONNX_CALL(importer, call, "_extent", og_onnx_input(call, l.carried),
                                     listed(call, "scan_input_axes", 0)));
    if (l.most)
        import(&l);
}
