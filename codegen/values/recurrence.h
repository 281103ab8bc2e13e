/* The state of a recurrence, for the lanes or the thread at hand. A back end supplies the loop. */
#ifndef OG_CODEGEN_VALUES_RECURRENCE_H
#define OG_CODEGEN_VALUES_RECURRENCE_H

#include "codegen/values/emitter.h"

typedef struct og_state {
    const og_kernel *kernel;
    int count;
    LLVMValueRef *variables;  /* by slot */
    const og_value **carried; /* by slot; NULL for one that no trip reads */
} og_state;

/* Gives it its first values. At least one trip must follow. */
og_state og_begin_state(og_emitter *emitter, const og_kernel *kernel);
/* In a scope in which the inner loop has its value. */
void og_emit_trip(og_emitter *emitter, const og_state *state);
/* Emits the last stage. */
void og_end_state(og_emitter *emitter, const og_state *state);

#endif
