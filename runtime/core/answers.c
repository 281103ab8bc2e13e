#include "runtime/core/answers.h"

enum { MOST_ANSWERS = 256 };

static og_thread_key thread_key;

void og_forget_answers(void *list)
{
    for (og_answer *answer = list, *next; answer; answer = next) {
        next = answer->next;
        og_free(answer);
    }
}

void og_forget_default_answers(void)
{
    og_delete_thread_key(&thread_key, og_forget_answers);
}

static og_answer *answers_of(const og_context *context)
{
    return context->shared ? og_thread_value(&thread_key) : context->answers;
}

static bool keep_answers(og_context *context, og_answer *list)
{
    if (context->shared)
        return og_set_thread_value(&thread_key, list, og_forget_answers);
    context->answers = list;
    return true;
}

static og_answer *find_answer(const og_call *call)
{
    int size_count = call->code->descriptor.size_count;
    for (og_answer *answer = answers_of(call->context); answer; answer = answer->next)
        if (answer->code == call->code && answer->loaded_at == og_loaded_at &&
            (!size_count || !memcmp(answer->words, call->sizes, size_count * sizeof(int64_t))))
            return answer;
    return NULL;
}

static og_answer *add_answer(const og_call *call)
{
    const og_graph_descriptor *graph = &call->code->descriptor;
    int words = graph->size_count + graph->output_count;
    og_answer *answer = og_allocate(sizeof *answer + words * sizeof(int64_t));
    if (!answer)
        return NULL;
    answer->next = answers_of(call->context);
    answer->code = call->code;
    answer->loaded_at = og_loaded_at;
    for (int i = 0; i < words; i++)
        answer->words[i] = i < graph->size_count ? call->sizes[i] : -1;
    if (!keep_answers(call->context, answer)) {
        og_free(answer);
        return NULL;
    }
    og_answer *last = answer;
    for (int count = 1; count < MOST_ANSWERS && last->next; count++)
        last = last->next;
    og_forget_answers(last->next);
    last->next = NULL;
    return answer;
}

/* Whether the generator has not been seeded again since it gave this answer its draws. */
static bool is_current(const og_answer *answer, const og_call *call)
{
    return answer->generator[0] == call->generator[0] &&
           answer->generator[1] < og_number_call(call->context, false);
}

og_status og_call_recall_answer(og_call *call)
{
    og_answer *answer = find_answer(call);
    if (!answer && call->is_question && !(answer = add_answer(call)))
        return og_record_error(call->context, OG_ERROR_MEMORY, "out of memory");
    if (answer && answer->awaits_run && (!call->is_question || is_current(answer, call)))
        memcpy(call->generator, answer->generator, sizeof call->generator);
    else
        call->generator[1] = og_number_call(call->context, true);
    if (answer) {
        memcpy(answer->generator, call->generator, sizeof call->generator);
        answer->awaits_run = call->is_question;
    }
    call->answer = answer;
    return OG_OK;
}

/* -1 if the caller has not said. */
static int64_t room_for(const og_call *call, int output)
{
    const og_graph_descriptor *graph = &call->code->descriptor;
    if (!call->given_shapes)
        return call->answer ? call->answer->words[graph->size_count + output] : -1;
    const int64_t *shape = call->given_shapes[output];
    uint64_t count = 1;
    for (int axis = 0; shape && axis < graph->outputs[output].rank; axis++)
        count *= (uint64_t)shape[axis];
    return shape ? (int64_t)count : -1;
}

int32_t og_call_check_outputs(og_call *call, const int64_t *counts)
{
    const og_graph_descriptor *graph = &call->code->descriptor;
    for (int i = 0; i < graph->output_count; i++) {
        if (call->is_question && call->answer && call->mode != OG_MODE_WORKSPACE)
            call->answer->words[graph->size_count + i] = counts[i];
        int64_t room = call->mode == OG_MODE_RUN ? room_for(call, i) : -1;
        if (room >= 0 && (call->given_shapes ? counts[i] != room : counts[i] > room))
            return og_record_error(call->context, OG_ERROR_SIZE,
                                   "%s: '%s' has %" PRId64 " elements, but was sized for %" PRId64
                                   "; ask for its shape again",
                                   graph->name, graph->outputs[i].name, counts[i], room);
    }
    return OG_OK;
}
