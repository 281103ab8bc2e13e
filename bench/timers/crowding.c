/* Calls one graph of crowding.og for a while, and prints the mean seconds a call. A stall is what
 * crowding causes, so a median would hide it.
 * Usage: crowding GRAPH N THREADS SECONDS. It prints a line when it is warm, and then waits for
 * standard input to end, so that several can start together. */
#include "crowding.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

typedef og_status graph_fn(og_context *ctx, int64_t rows, const float *x, float *y);

static graph_fn *find_graph(const char *name)
{
    return strcmp(name, "brief") == 0 ? brief : strcmp(name, "lengthy") == 0 ? lengthy : many;
}

typedef struct subject {
    graph_fn *graph;
    og_context *ctx;
    int64_t rows;
    float *x, *y;
} subject;

static double call_for(const subject *self, double seconds)
{
    double start = now(), elapsed;
    int calls = 0;
    do {
        if (self->graph(self->ctx, self->rows, self->x, self->y) != OG_OK) {
            fprintf(stderr, "%s\n", og_last_error(self->ctx));
            exit(1);
        }
        calls++;
    } while ((elapsed = now() - start) < seconds);
    return elapsed / calls;
}

int main(int argc, char **argv)
{
    if (argc != 5)
        return 2;
    subject self = {.graph = find_graph(argv[1]),
                    .ctx = og_context_create(),
                    .rows = strtoll(argv[2], NULL, 10)};
    size_t count = (size_t)self.rows * 256;
    self.x = aligned_alloc(64, 2 * count * sizeof(float));
    if (!self.x || og_context_set_threads(self.ctx, (int)strtol(argv[3], NULL, 10)) != OG_OK)
        return 1;
    self.y = self.x + count;
    for (size_t i = 0; i < count; i++)
        self.x[i] = (float)(i % 1000) / 500 - 1;

    double seconds = strtod(argv[4], NULL);
    call_for(&self, seconds / 10);
    puts("warm");
    fflush(stdout);
    while (getchar() != EOF)
        continue;
    printf("%.9f\n", call_for(&self, seconds));
    og_context_destroy(self.ctx);
    free(self.x);
    return 0;
}
