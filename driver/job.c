#include "driver/job.h"

bool og_do_job(og_job *job, bool (*work)(og_diags *diags, void *state), void *state)
{
    jmp_buf on_exhaustion;
    jmp_buf *outer = job->arena.on_exhaustion;
    job->diags.arena = &job->arena;
    job->arena.on_exhaustion = &on_exhaustion;
    if (setjmp(on_exhaustion)) {
        job->arena.on_exhaustion = outer;
        job->exhausted = true;
        return false;
    }
    bool ok = work(&job->diags, state);
    job->arena.on_exhaustion = outer;
    return ok;
}

typedef struct rendering {
    og_text text;
    bool colour;
} rendering;

static bool render(og_diags *diags, void *state)
{
    rendering *messages = state;
    og_render_diags(&messages->text, diags, messages->colour);
    return true;
}

const char *og_job_messages(og_job *job, bool colour)
{
    rendering messages = {.text.arena = &job->arena, .colour = colour};
    if (job->exhausted || !og_do_job(job, render, &messages))
        return "error: out of memory\n";
    return messages.text.chars ? messages.text.chars : "";
}
