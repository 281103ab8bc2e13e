#include "driver/job.h"

#include <fenv.h>
#include <locale.h>

static bool do_guarded(og_job *job, bool (*work)(og_diags *diags, void *state), void *state)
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

/* The program around us may flush subnormals or write decimal commas, and neither may show in what
 * is folded, read or printed. Both settings are this thread's alone. */
bool og_do_job(og_job *job, bool (*work)(og_diags *diags, void *state), void *state)
{
    locale_t plain = newlocale(LC_ALL_MASK, "C", (locale_t)0);
    if (!plain) {
        job->exhausted = true;
        return false;
    }
    locale_t callers_locale = uselocale(plain);
    fenv_t callers_mode;
    fegetenv(&callers_mode);
    fesetenv(FE_DFL_ENV);

    bool ok = do_guarded(job, work, state);

    fesetenv(&callers_mode);
    uselocale(callers_locale);
    freelocale(plain);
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
