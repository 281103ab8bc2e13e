/* The part of a header that offers a graph's in-place tensors as one struct. It is inline C around
 * the graph's functions, so a library exports nothing more for it. */
#ifndef OG_CODEGEN_PACKAGE_STATE_H
#define OG_CODEGEN_PACKAGE_STATE_H

#include "codegen/package/signature.h"

/* Prints nothing for a graph that has too few such tensors to need it. */
void og_print_state(og_text *out, const og_graph *graph, const og_codegen_options *options);

#endif
