/* What graphs and their parameters are called in C. */
#ifndef OG_CODEGEN_NAMES_H
#define OG_CODEGEN_NAMES_H

#include "codegen/options.h"

/* The graph's function. Its other symbols add "_shapes" and the like. */
const char *og_function_name(const og_graph *graph, const og_codegen_options *options);

/* Reports each graph whose symbols would clash with C, C++, the C library or another graph's. */
bool og_check_names(const og_module *module, const og_codegen_options *options);

/* `wanted`, changed if need be so that it is safe as a parameter and not yet in `taken`, which it
 * then joins. */
const char *og_parameter_name(og_map *taken, const char *wanted);

#endif
