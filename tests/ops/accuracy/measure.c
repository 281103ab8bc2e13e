/* Measures the error of math functions as opgraph compiled them. scripts/accuracy drives it.
 *
 *   measure names                                  lists the functions
 *   measure graphs NAME...                         prints the graphs to compile
 *   measure LIBRARY SAMPLES SEED STRIDE NAME...    prints a line of JSON for each dtype of each
 *
 * A STRIDE of 1 adds every f32 to the samples of a unary function, and 0 adds none. */
#include <dlfcn.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tests/ops/accuracy/trial.h"

static const char *const dtypes[] = {"f32", "f64"};

static bool is_chosen(const function *f, char **names)
{
    for (char **name = names; *name; name++)
        if (strcmp(*name, f->name) == 0)
            return true;
    return false;
}

static void print_graph(const function *f, const char *dtype)
{
    printf("graph %s_%s(x: %s[N], y: %s[N]) -> (result) {\n  result = %s(%s)\n}\n", f->name, dtype,
           dtype, dtype, f->name, f->arguments);
}

static void print_case(const char *key, const function *f, worst_case worst, double bound)
{
    printf(", \"%s\": {\"error\": %.6g, \"bound\": %g, \"case\": \"%s(%a", key,
           fmin(worst.error, 1e300), bound, f->name, worst.x);
    if (f->binary)
        printf(", %a", worst.y);
    printf(") gave %a\"}", worst.result);
}

static void print_trial(const trial *t, const char *dtype)
{
    printf("{\"name\": \"%s\", \"dtype\": \"%s\"", t->function->name, dtype);
    print_case("ulp", t->function, t->relative, t->function->bound);
    if (rule_for(t, -1) == ABSOLUTE_BOUND)
        print_case("absolute", t->function, t->negative, 1);
    if (rule_for(t, -1) == LGAMMA_BOUND)
        print_case("floored", t->function, t->negative, LGAMMA_ULPS);
    puts("}");
    fflush(stdout);
}

static int measure(char **arguments)
{
    void *library = dlopen(arguments[0], RTLD_NOW);
    int64_t samples = strtoll(arguments[1], NULL, 10), stride = strtoll(arguments[3], NULL, 10);
    uint64_t seed = strtoull(arguments[2], NULL, 10);
    for (const function *f = functions; f->name; f++) {
        for (int d = 0; d < 2 && is_chosen(f, arguments + 4); d++) {
            char symbol[64];
            snprintf(symbol, sizeof symbol, "%s_%s", f->name, dtypes[d]);
            void *address = library ? dlsym(library, symbol) : NULL;
            if (!address) {
                fprintf(stderr, "%s\n", dlerror());
                return EXIT_FAILURE;
            }
            trial t = {.function = f, .single = d == 0};
            memcpy((void *)&t.graph, (const void *)&address, sizeof address);
            try_samples(&t, samples, seed);
            if (t.single && f->quick && stride > 0)
                try_every_float(&t, stride);
            print_trial(&t, dtypes[d]);
        }
    }
    return EXIT_SUCCESS;
}

int main(int argc, char **argv)
{
    if (argc == 2 && strcmp(argv[1], "names") == 0) {
        for (const function *f = functions; f->name; f++)
            puts(f->name);
        return EXIT_SUCCESS;
    }
    if (argc >= 2 && strcmp(argv[1], "graphs") == 0) {
        for (const function *f = functions; f->name; f++)
            for (int d = 0; d < 2 && is_chosen(f, argv + 2); d++)
                print_graph(f, dtypes[d]);
        return EXIT_SUCCESS;
    }
    if (argc >= 5)
        return measure(argv + 1);
    fputs("usage: measure names | graphs NAME... | LIBRARY SAMPLES SEED STRIDE NAME...\n", stderr);
    return 2;
}
