/* A caller asks for a graph's shapes, makes room, and runs it. If a size is random, the run must
 * get the draws that the question got, whatever the context has done meanwhile. So a context
 * remembers what it has answered, for each graph and set of sizes; the default one, for each thread
 * too. */
#ifndef OG_RUNTIME_CORE_ANSWERS_H
#define OG_RUNTIME_CORE_ANSWERS_H

#include "runtime/core/context.h"

typedef struct og_answer {
    struct og_answer *next;
    const og_graph_code *code;
    int64_t loaded_at; /* of its library, since a later one may have the same address */
    uint64_t generator[2];
    bool awaits_run;
    int64_t words[]; /* the sizes, and then the outputs' numbers of elements, or -1 */
} og_answer;

extern int64_t og_loaded_at;

/* Sets call->generator and call->answer, for a graph whose sizes are drawn. */
og_status og_call_recall_answer(og_call *call);

void og_forget_answers(void *list);
/* Those of the default context, when this library is unloaded. */
void og_forget_default_answers(void);

/* The number of the next run, which a run then uses up. */
static inline uint64_t og_number_call(og_context *context, bool uses_up)
{
    if (uses_up && context->shared)
        return atomic_fetch_add_explicit(&context->calls, 1, memory_order_relaxed);
    uint64_t number = atomic_load_explicit(&context->calls, memory_order_relaxed);
    if (uses_up)
        atomic_store_explicit(&context->calls, number + 1, memory_order_relaxed);
    return number;
}

#endif
