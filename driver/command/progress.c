/* A line on the terminal that says what a long compile is doing. */
#include "driver/command/command.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define ERASE_LINE "\r\033[K"

typedef struct progress {
    pthread_t thread;
    pthread_mutex_t lock;
    pthread_cond_t finished;
    const char *stage; /* NULL between stages */
    bool shown, stopping;
} progress;

/* The first line comes after a second, so that quick compiles print nothing. */
static void *tick(void *state)
{
    progress *line = state;
    struct timespec next;
    clock_gettime(CLOCK_MONOTONIC, &next);
    pthread_mutex_lock(&line->lock);
    for (int seconds = 1; !line->stopping; seconds++) {
        next.tv_sec++;
        while (!line->stopping &&
               pthread_cond_clockwait(&line->finished, &line->lock, CLOCK_MONOTONIC, &next) == 0)
            continue;
        if (line->stage) {
            fprintf(stderr, ERASE_LINE "compiling: %s, %d s", line->stage, seconds);
            line->shown = true;
        }
    }
    pthread_mutex_unlock(&line->lock);
    return NULL;
}

static void set_stage(void *state, const char *stage)
{
    progress *line = state;
    pthread_mutex_lock(&line->lock);
    line->stage = stage;
    if (line->shown)
        fputs(ERASE_LINE, stderr);
    line->shown = false;
    pthread_mutex_unlock(&line->lock);
}

static void stop(void *state)
{
    progress *line = state;
    set_stage(line, NULL);
    pthread_mutex_lock(&line->lock);
    line->stopping = true;
    pthread_cond_signal(&line->finished);
    pthread_mutex_unlock(&line->lock);
    pthread_join(line->thread, NULL);
}

void og_show_progress(og_compilation *compilation)
{
    const char *terminal = getenv("TERM");
    if (!isatty(STDERR_FILENO) || (terminal && strcmp(terminal, "dumb") == 0))
        return;
    progress *line = OG_NEW(compilation->module.arena, progress);
    pthread_mutex_init(&line->lock, NULL);
    pthread_cond_init(&line->finished, NULL);
    if (pthread_create(&line->thread, NULL, tick, line) != 0)
        return;
    og_arena_defer(compilation->module.arena, stop, line);
    compilation->on_stage = set_stage;
    compilation->watcher = line;
}
