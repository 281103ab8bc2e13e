/* The parts of `opgraph explain`. docs/inspect.md describes the document that they make. */
#ifndef OG_DRIVER_INSPECT_EXPLAIN_H
#define OG_DRIVER_INSPECT_EXPLAIN_H

#include "driver/inspect/json.h"
#include "driver/inspect/work.h"

/* What is known of one graph, gathered as the passes run. */
typedef struct og_explanation {
    const og_graph *graph;
    const char *signature; /* as written, before any sharding */
    int values_written;    /* before folding */
    og_sizes sizes;
    const char *after[OG_PASS_COUNT]; /* the IR after each pass, for a report */
    json_t *facts;
} og_explanation;

/* facts.c */
json_t *og_graph_facts(const og_explanation *explanation);
/* Those that a command line can give, each with its value or null. */
json_t *og_list_sizes(const og_sizes *sizes);
/* The file, line and text of each line that a step came from, in order. */
json_t *og_step_sources(const og_sizes *sizes, const og_step *step);

/* text.c */
void og_write_explanation(og_text *out, const json_t *document);
/* "model.og:4", for an object with a file and a line; "" if it has none. */
const char *og_place_text(og_arena *arena, const json_t *object);

/* drawing.c: adds to the facts a "drawing" in SVG, and the "drawn" values that its ids refer to. */
bool og_draw_graph(og_explanation *explanation);

/* listing.c: for each kernel's name, its code as an array of [text, file, line], where the file is
 * a position in `sources`, or -1. `code` is assembly or PTX with line tables. */
typedef OG_LIST(const og_source *) og_sources;
json_t *og_kernel_listings(const og_module *module, const char *code, og_sources sources);

/* report.c: `document` has the facts of these explanations, one for each of the module's graphs. */
bool og_write_report(og_text *out, og_compilation *compilation, og_explanation *explanations,
                     json_t *document);

#endif
