/* Times a graph's calls, and each step within them. */
#include "driver/inspect/bench.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { FEWEST_SAMPLES = 5, MOST_SAMPLES = 501 };

static const double warming_seconds = 0.05, sampling_seconds = 0.25;
/* Calls are timed in batches at least this long, which hides the clock's own cost. */
static const double batch_seconds = 2e-4;

static bool updates_in_place(const og_run *run)
{
    og_each (port, run->graph->inputs)
        if (port->partner >= 0)
            return true;
    return false;
}

/* Left alone, what is updated in place would drift into infinities or subnormals. */
static bool restore_inputs(const og_run *run)
{
    const og_device *device = run->descriptor->device;
    for (int i = 0; i < run->graph->inputs.count; i++) {
        const og_tensor *input = &run->inputs[i];
        size_t bytes = og_tensor_bytes(input);
        if (run->graph->inputs.items[i].partner < 0 || !bytes)
            continue;
        if (!device)
            memcpy(run->arguments[i], input->data, bytes);
        else if (!og_run_succeeded(run, device->copy(run->context, run->arguments[i], input->data,
                                                     bytes, OG_HOST_TO_DEVICE)))
            return false;
    }
    return true;
}

/* Gives the time of one call among `calls`. */
static bool time_batch(const og_run *run, int64_t calls, double *seconds)
{
    const og_graph_descriptor *graph = run->descriptor;
    if (!restore_inputs(run))
        return false;
    og_status status = OG_OK;
    double start = og_seconds();
    for (int64_t i = 0; i < calls && status == OG_OK; i++) {
        if (graph->sizes_are_drawn) /* the outputs have room for the first draws only */
            run->library->set_seed(run->context, run->seed);
        status = graph->call(run->context, OG_MODE_RUN, run->sizes, run->arguments, NULL);
    }
    if (status == OG_OK && graph->device)
        status = graph->device->synchronize(run->context);
    *seconds = (og_seconds() - start) / (double)calls;
    return og_run_succeeded(run, status);
}

static bool wants_more(int samples, double start)
{
    return samples < FEWEST_SAMPLES ||
           (samples < MOST_SAMPLES && og_seconds() - start < sampling_seconds);
}

static int ascending(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

/* Sorts them. */
static double median(double *samples, int count)
{
    qsort(samples, (size_t)count, sizeof *samples, ascending);
    return samples[count / 2];
}

static bool time_calls(const og_run *run, og_times *times)
{
    double samples[MOST_SAMPLES], start = og_seconds(), quickest = INFINITY;
    do {
        if (!time_batch(run, 1, &samples[0]))
            return false;
        quickest = fmin(quickest, samples[0]);
    } while (og_seconds() - start < warming_seconds);

    int64_t batch = updates_in_place(run) ? 1 : 1 + (int64_t)(batch_seconds / (quickest + 1e-8));
    int count = 0;
    for (start = og_seconds(); wants_more(count, start); count++)
        if (!time_batch(run, batch, &samples[count]))
            return false;
    times->median = median(samples, count);
    times->best = samples[0];
    times->calls = batch * count;
    return true;
}

typedef struct {
    const og_step *steps;
    double *samples; /* MOST_SAMPLES for each step */
    int64_t *runs;
    int sample, step;
    double since;
} profile;

static double *sample_of(const profile *p, int step)
{
    return &p->samples[(size_t)step * MOST_SAMPLES + p->sample];
}

static void mark(void *state, int32_t step)
{
    profile *p = state;
    double now = og_seconds();
    if (p->step >= 0) {
        double *sample = sample_of(p, p->step);
        *sample = now - p->since + (p->steps[p->step].count ? *sample : 0);
    }
    /* A kernel's time is that of all its tiles, but of one trip of any loop around those. */
    if (step >= 0 && p->steps[step].kind == OG_STEP_TILES)
        for (int inner = step + 1; p->steps[inner].kind != OG_STEP_END; inner++) {
            *sample_of(p, inner) = 0;
            p->runs[inner] += p->steps[inner].count != NULL;
        }
    if (step >= 0 && !p->steps[step].count)
        p->runs[step]++;
    p->step = step;
    p->since = now;
}

static bool time_steps(const og_run *run, int step_count, og_times *times)
{
    og_arena *arena = run->diags->arena;
    profile p = {run->graph->program->steps.items,
                 OG_ARRAY(arena, double, (size_t)step_count *MOST_SAMPLES),
                 OG_ARRAY(arena, int64_t, step_count), .step = -1};
    bool ok = og_run_succeeded(run, run->library->set_profiler(run->context, mark, &p));
    double whole;
    for (double start = og_seconds(); ok && wants_more(p.sample, start); p.sample++) {
        memset(p.runs, 0, (size_t)step_count * sizeof *p.runs);
        ok = time_batch(run, 1, &whole);
    }
    times->runs = p.runs;
    run->library->set_profiler(run->context, NULL, NULL);
    times->steps = OG_ARRAY(arena, double, step_count);
    for (int step = 0; ok && step < step_count; step++)
        times->steps[step] = median(p.samples + (size_t)step * MOST_SAMPLES, p.sample);
    return ok;
}

bool og_time_run(og_run *run, int step_count, og_times *times)
{
    return time_calls(run, times) && (!step_count || time_steps(run, step_count, times));
}
