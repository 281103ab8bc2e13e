/* One call of a graph: checks the arguments, picks a body, and sets the scene for it. */
#include "runtime/core/answers.h"
#include "runtime/os/machine.h"

/* Of the first in a set. */
static const char *feature_name(uint32_t features)
{
    static const char names[][28] = {"x86-64-v3 (AVX2 and FMA)",
                                     "x86-64-v4 (AVX-512)",
                                     "AVX-VNNI",
                                     "AVX-512 VNNI",
                                     "AVX-512 BF16",
                                     "Neon",
                                     "Arm's dot products",
                                     "Arm's 8-bit matrix products",
                                     "SIMD"};
    return names[__builtin_ctz(features)];
}

static og_status choose_body(og_call *call)
{
    const og_graph_code *code = call->code;
    uint32_t absent = ~og_machine_features();
    int choice = (code->needs[0] & absent) && code->bodies[1];
    call->body = code->bodies[choice];
    if (!(code->needs[choice] & absent))
        return OG_OK;
    return og_record_error(call->context, OG_ERROR_CPU,
                           "%s was compiled for %s, which this processor lacks",
                           code->descriptor.name, feature_name(code->needs[choice] & absent));
}

static og_status check_sizes(og_call *call)
{
    const og_graph_descriptor *graph = &call->code->descriptor;
    for (int i = 0; i < graph->size_count; i++)
        if (call->sizes[i] < 0)
            return og_record_error(call->context, OG_ERROR_SIZE,
                                   "%s: the size %s is %" PRId64 ", but a size cannot be negative",
                                   graph->name, graph->size_names[i], call->sizes[i]);
    return OG_OK;
}

static bool is_combined(const og_extent_descriptor *extent)
{
    return extent->value < 0 && extent->size < 0;
}

/* `position` counts the combined extents that have been passed. */
static int64_t input_extent(const og_call *call, const og_extent_descriptor *extent,
                            int64_t *position)
{
    if (is_combined(extent))
        return call->code->combined_extent(call->sizes, (*position)++);
    return extent->size >= 0 ? call->sizes[extent->size] : extent->value;
}

static void give_input_shapes(const og_call *call)
{
    const og_graph_descriptor *graph = &call->code->descriptor;
    int64_t *const *shapes = call->result;
    int64_t position = 0;
    for (int i = 0; i < graph->input_count; i++)
        for (int axis = 0; axis < graph->inputs[i].rank; axis++) {
            int64_t extent = input_extent(call, &graph->inputs[i].extents[axis], &position);
            if (shapes[i])
                shapes[i][axis] = extent;
        }
}

static og_status refuse_null(og_call *call, const og_tensor_descriptor *tensor)
{
    return og_record_error(
        call->context, OG_ERROR_ARGUMENT, "%s: '%s' is NULL, but %s", call->code->descriptor.name,
        tensor->name, call->mode == OG_MODE_RUN ? "it is not empty" : "a size depends on its data");
}

/* A rank's piece may be empty where the whole is not, so pieces are taken on trust. */
static og_status check_null_inputs(og_call *call)
{
    const og_graph_descriptor *graph = &call->code->descriptor;
    int64_t position = 0;
    for (int i = 0; i < graph->input_count; i++) {
        const og_tensor_descriptor *input = &graph->inputs[i];
        bool needed = call->mode == OG_MODE_RUN || input->sets_a_size || input->by_value;
        for (int axis = 0; axis < input->rank; axis++)
            needed &= input_extent(call, &input->extents[axis], &position) > 0;
        if (needed && !call->arguments[i] && !input->layout)
            return refuse_null(call, input);
    }
    return OG_OK;
}

static og_status run_body(og_call *call)
{
    return (og_status)call->body(call, call->mode, call->sizes, call->arguments, call->result);
}

static og_status run_on_device(og_call *call)
{
    return call->code->around_device ? call->code->around_device(call, run_body) : run_body(call);
}

static og_status check_null_output(og_call *call, int position)
{
    enum { MAX_RANK = 16 };
    const og_graph_descriptor *graph = &call->code->descriptor;
    int64_t shape[MAX_RANK], *shapes[graph->output_count];
    for (int i = 0; i < graph->output_count; i++)
        shapes[i] = i == position ? shape : NULL;
    call->mode = OG_MODE_SHAPES;
    call->result = shapes;
    og_status status = run_on_device(call);
    call->mode = OG_MODE_RUN;
    call->result = NULL;
    if (status != OG_OK)
        return status;
    for (int axis = 0; axis < graph->outputs[position].rank; axis++)
        if (shape[axis] == 0)
            return OG_OK;
    return refuse_null(call, &graph->outputs[position]);
}

/* NULL is right for an empty tensor. That is rare, so sizes are worked out only on seeing one. */
static og_status check_pointers(og_call *call)
{
    const og_graph_descriptor *graph = &call->code->descriptor;
    bool any_null = false;
    for (int i = 0; i < graph->input_count; i++)
        any_null |= !call->arguments[i];
    og_status status = any_null ? check_null_inputs(call) : OG_OK;
    if (call->mode != OG_MODE_RUN)
        return status;
    void *const *argument = call->arguments + graph->input_count;
    for (int i = 0; i < graph->output_count && status == OG_OK; i++)
        if (graph->outputs[i].partner < 0 && !*argument++ && !graph->outputs[i].layout)
            status = check_null_output(call, i);
    return status;
}

static og_status check_call(og_call *call)
{
    og_status status = check_sizes(call);
    return status == OG_OK ? choose_body(call) : status;
}

static og_status run_in_ieee_mode(og_call *call)
{
    og_float_state found = og_enter_ieee_mode();
    og_status status = check_pointers(call);
    if (status == OG_OK)
        status = run_on_device(call);
    og_leave_ieee_mode(found);
    return status;
}

static og_status run_plain_graph(og_call *call)
{
    og_status status = check_call(call);
    return status == OG_OK ? run_in_ieee_mode(call) : status;
}

static og_status run_any_graph(og_call *call)
{
    og_status status = check_call(call);
    if (status == OG_OK && call->code->descriptor.sizes_are_drawn)
        status = og_call_recall_answer(call);
    if (status == OG_OK && call->code->weights)
        status = og_call_open_weights(call);
    if (status != OG_OK)
        return status;
    status = run_in_ieee_mode(call);
    if (call->code->weights)
        og_call_close_weights(call);
    return status;
}

static og_status call_graph(og_context *ctx, og_mode mode, const int64_t *sizes,
                            void *const *arguments, void *result, const og_graph_code *code,
                            og_status (*run)(og_call *call))
{
    og_context *context = og_context_or_default(ctx);
    if (context->version != OG_ABI_VERSION)
        return OG_ERROR_VERSION;
    if ((unsigned)mode > OG_MODE_RUN_SIZED || (mode != OG_MODE_RUN && !result))
        return og_record_error(context, OG_ERROR_ARGUMENT, "%s: %s", code->descriptor.name,
                               result ? "there is no such mode"
                                      : "the place for the answer is NULL");

    og_call call; /* set field by field, to leave out `spare` */
    call.context = context;
    call.code = code;
    call.mode = mode == OG_MODE_RUN_SIZED ? OG_MODE_RUN : mode;
    call.given_shapes = mode == OG_MODE_RUN_SIZED ? result : NULL;
    call.is_question = call.mode != OG_MODE_RUN;
    call.is_profiled = !call.is_question;
    call.is_alone = false;
    call.answer = NULL;
    call.task_scratch_bytes = 0;
    call.sizes = sizes;
    call.arguments = arguments;
    call.result = result;
    call.generator[0] = atomic_load_explicit(&context->seed, memory_order_relaxed);
    call.generator[1] =
        og_number_call(context, !call.is_question && !code->descriptor.sizes_are_drawn);
    call.weights = NULL;
    call.scratch = NULL;
    call.device = NULL;
    call.exchange = NULL;

    if (mode == OG_MODE_INPUT_SHAPES) {
        og_status status = check_sizes(&call);
        if (status == OG_OK)
            give_input_shapes(&call);
        return status;
    }
    og_status status = code->around_ranks ? code->around_ranks(&call, run) : run(&call);
    if (call.scratch)
        og_call_return_scratch(&call);
    if (status == OG_OK && mode == OG_MODE_WORKSPACE)
        *(size_t *)result = og_call_workspace_bytes(&call, *(size_t *)result);
    return status;
}

og_status og_call_graph(og_context *ctx, og_mode mode, const int64_t *sizes, void *const *arguments,
                        void *result, const og_graph_code *code)
{
    return call_graph(ctx, mode, sizes, arguments, result, code, run_any_graph);
}

og_status og_call_plain_graph(og_context *ctx, og_mode mode, const int64_t *sizes,
                              void *const *arguments, void *result, const og_graph_code *code)
{
    return call_graph(ctx, mode, sizes, arguments, result, code, run_plain_graph);
}

const void *og_call_weights(og_call *call)
{
    return call->weights;
}

const uint64_t *og_call_generator(og_call *call)
{
    return call->generator;
}

void og_call_mark(og_call *call, int32_t step)
{
    if (!call->context->profiler || !call->is_profiled)
        return;
    if (call->device)
        call->device->finish_step(call);
    call->context->profiler(call->context->profiler_user, step);
}
