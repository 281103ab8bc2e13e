/* The public C functions of a graph, for the code that defines them and the header that declares
 * them. */
#ifndef OG_CODEGEN_PACKAGE_SIGNATURE_H
#define OG_CODEGEN_PACKAGE_SIGNATURE_H

#include "codegen/options.h"
#include "runtime/abi.h"

typedef enum og_parameter_kind {
    OG_PARAMETER_CONTEXT,
    OG_PARAMETER_SIZE,     /* goes in `sizes` */
    OG_PARAMETER_VALUE,    /* its address goes in `arguments` */
    OG_PARAMETER_INPUT,    /* goes in `arguments` */
    OG_PARAMETER_WRITABLE, /* goes in `arguments` */
    OG_PARAMETER_SHAPE,    /* goes in `result` */
    OG_PARAMETER_PIECE,    /* goes in `result` */
    OG_PARAMETER_BYTES,    /* is `result` */
} og_parameter_kind;

typedef struct og_parameter {
    og_parameter_kind kind;
    const char *name;
    int position;        /* in the array that it goes in */
    const og_port *port; /* NULL for the context, a size and the bytes */
} og_parameter;

typedef struct og_signature {
    const char *name;
    og_mode mode;
    OG_LIST(og_parameter) parameters;
    int argument_count, result_count;
} og_signature;

typedef OG_LIST(og_signature) og_signatures;

/* NAME, NAME_shapes, NAME_workspace and, for a graph that runs on MPI, NAME_pieces. */
og_signatures og_graph_signatures(const og_graph *graph, const og_codegen_options *options);

static inline bool og_is_by_value(const og_port *input)
{
    return input->shape.rank == 0 && input->partner < 0;
}

/* The shape that the source declares, whichever piece of it this rank has. */
static inline og_shape og_whole_shape(const og_port *port)
{
    return port->layout && port->whole.rank ? port->whole : port->shape;
}

#endif
