/* A piece of work with its own memory and messages, for which running out of memory is an error
 * like any other. */
#ifndef OG_DRIVER_JOB_H
#define OG_DRIVER_JOB_H

#include "support/diag.h"

/* Zero-initialise to use, and do not move it afterwards. Release its arena to end it. */
typedef struct og_job {
    og_arena arena;
    og_diags diags;
    bool exhausted;
} og_job;

/* Returns what `work` does, or false if the arena ran out meanwhile. Use the arena only in here.
 * The work has the default floating-point mode and the C locale. */
bool og_do_job(og_job *job, bool (*work)(og_diags *diags, void *state), void *state);

/* The messages so far, as the command prints them; "" if there are none. Never fails. */
const char *og_job_messages(og_job *job, bool colour);

#endif
