/* The graph IR: typed nodes with one result each, in an order in which they can be computed. */
#ifndef OG_IR_GRAPH_GRAPH_H
#define OG_IR_GRAPH_GRAPH_H

#include "ir/graph/ops.h"
#include "ir/type/shape.h"
#include "support/diag.h"
#include "support/map.h"

/* Names a sequence of u32. Position p is word p % 4 of the Philox block whose counter is
 * (p / 4 as two words, stream * 16 + draw, the low word of the call's number) and whose key is the
 * seed, with the high word of the call's number xored into its own high word.
 * An explicit seed has stream 0 and call 0; otherwise both seed and call are the context's. */
typedef struct og_random {
    uint64_t seed;   /* 0: the context's */
    uint32_t stream; /* unseeded ops count from 1 */
    uint32_t draw;   /* below 16, for an op that needs several words for each element */
} og_random;

enum { OG_MAX_SPATIAL = (OG_MAX_RANK - 4) / 2 };
/* So that what an OG_COMPRESS keeps of one row fits on the stack. */
enum { OG_LONGEST_COMPRESSED_ROW = 1024 };

/* How a window moves along each spatial axis. */
typedef struct og_sliding {
    int rank;
    const og_expr *kernel[OG_MAX_SPATIAL], *before[OG_MAX_SPATIAL], *after[OG_MAX_SPATIAL];
    int64_t stride[OG_MAX_SPATIAL], dilation[OG_MAX_SPATIAL];
} og_sliding;

/* The body of a loop, or an arm of a branch; NULL stands for the graph itself. Its nodes are among
 * the graph's, and may use those of the regions around it. They all come before the OG_RUN node
 * that runs them, and are seen from outside only through that node's results. */
typedef struct og_region {
    const struct og_region *parent;
    int id, depth;                     /* from 1 */
    const og_expr *enters;             /* whether it runs at all */
    const struct og_region *otherwise; /* for the first arm of a branch, the second */
    /* For a loop: */
    const og_expr *trip;    /* the symbol that its OG_TRIP node is bound to */
    const og_expr *repeats; /* at the end of a trip, whether there is another */
    const og_expr *count;   /* how many there are, if that is known before the first; else NULL */
} og_region;

/* Which fields an op uses is given beside each; the rest are zero. */
typedef struct og_attributes {
    int input;                    /* INPUT: its position among the graph's inputs */
    og_scalar value;              /* FILL */
    const og_tensor *tensor;      /* DATA */
    const og_expr *size;          /* SIZE */
    og_random random;             /* RANDOM */
    int axis;                     /* WINDOW, CONCAT, GATHER, CUMSUM */
    og_axis_set axes;             /* REDUCE, CONTRACT */
    og_op combine;                /* REDUCE, SCATTER (where OG_WHERE means replace) */
    const int *order;             /* TRANSPOSE: axis i is the operand's order[i] */
    const og_expr *const *starts; /* SLICE; PAD, UPDATE: where the inner tensor begins */
    const og_expr *const *steps;  /* SLICE */
    int64_t step, dilation;       /* WINDOW: [.., i, .., j] is [.., i*step + j*dilation, ..] */
    const struct og_exchange *exchange; /* COLLECTIVE */
    const og_sliding *sliding;          /* CONV */
    int64_t groups;                     /* CONV */
    const og_region *region;            /* RUN */
    bool shares_work; /* CONCAT: a hint that its parts, of one shape, have much in common */
    bool is_inferred; /* TO_GLOBAL: the program has not asked for it */
    bool causal;      /* ATTENTION */
} og_attributes;

/* The operands of an elementwise node all have its shape, or are 0-D: other broadcasting is a
 * node of its own. MATMUL's operands have its rank, at least 2, and its batch extents. CONTRACT's
 * have one shape. SCATTER's are x: [R, ...], indices: [n] and updates: [n, ...]. A composite's are
 * in ir/build/composites.h. */
typedef struct og_node {
    og_op op;
    og_dtype dtype;
    og_shape shape;
    struct og_node *const *operands;
    int operand_count;
    og_attributes attributes;
    const struct og_layout *layout; /* NULL unless the tensor is spread over ranks */
    int id;                         /* its position in the graph's list */
    og_span span;                   /* in the user's code, never in the prelude */
    const char *name;               /* for messages and dumps; may be NULL or repeat */
    /* Set by og_graph_add: */
    const og_region *region;
    bool is_constant; /* depends on constants alone */
} og_node;

typedef OG_LIST(const char *) og_labels;

/* An input or an output. Its type is the signature's, whatever passes do to the node: after
 * sharding, that of this rank's piece. */
typedef struct og_port {
    const char *name;
    og_span span;
    og_dtype dtype;
    og_shape shape;
    og_node *node; /* NULL for an input that nothing reads any more */
    int partner;   /* for an in-place name, its position in the other list; else -1 */
    const struct og_layout *layout;
    og_shape whole;                /* with a layout, after sharding: the logical shape, */
    const og_expr *const *offsets; /* and where this rank's piece begins in it */
    og_axis_set free_axes;         /* of an input that is never read: any extent will do */
    og_labels labels;              /* of an output whose integers stand for strings */
} og_port;

/* Gives a symbol the value of a 0-D i64 node, which precedes every node that mentions it. */
typedef struct og_binding {
    const og_expr *symbol;
    og_node *node;
} og_binding;

enum { OG_MAX_CHECK_VALUES = 4 };

/* A condition that the call tests as soon as its symbols have values. */
typedef struct og_check {
    const og_expr *holds;
    const char *message; /* each "{}" stands for the next value */
    const og_expr *values[OG_MAX_CHECK_VALUES];
    og_span span;
    const og_region *region;
    bool is_relied_on; /* by later nodes, which may have dropped checks or clamps of their own */
} og_check;

typedef struct og_graph {
    struct og_module *module;
    og_arena *arena;
    og_exprs *exprs;
    const char *name;
    og_span span;
    OG_LIST(const og_expr *) sizes; /* the symbols that the caller passes, in order */
    OG_LIST(og_port) inputs;
    OG_LIST(og_port) outputs;
    OG_LIST(og_node *) nodes;
    OG_LIST(og_binding) bindings;
    OG_LIST(og_check) checks;
    int region_count;
    const og_region *region;    /* where nodes and checks are being added */
    og_map memo;                /* what the builders have already checked, bound and evaluated */
    int64_t evaluation_steps;   /* what that evaluating has cost */
    const og_expr *rank;        /* after sharding, the symbol for this process's rank; else NULL */
    int rank_count;             /* and how many ranks the program is for */
    OG_LIST(og_diag) remarks;   /* what the passes did and declined to do, for `explain` */
    struct og_program *program; /* from `fuse` on */
} og_graph;

/* One compilation's graphs. */
typedef struct og_module {
    og_arena *arena;
    og_diags *diags;
    OG_LIST(og_graph *) graphs;
    /* Gives an OG_MATH op in f32 or f64 as a graph with 0-D inputs, one output, and only fills,
     * arithmetic and predicates between. The front end supplies it, and builds each on demand. */
    const og_graph *(*math_body)(void *library, og_op op, og_dtype dtype);
    void *library;
    const char *dump_folder; /* unless NULL, an absolute path from which dumps name weight files */
    struct og_layouts *layouts; /* NULL until there is a placement */
} og_module;

/* An empty graph, not yet in the module's list. */
og_graph *og_graph_new(og_module *module, const char *name, og_span span);

/* Appends a copy of `node`, and of its arrays. Checks nothing: see ir/build/build.h. */
og_node *og_graph_add(og_graph *graph, const og_node *node);

void og_enter_region(og_graph *graph, const og_region *region);
/* Whether `inner` is `outer`, or lies within it. */
bool og_encloses(const og_region *outer, const og_region *inner);

static inline int og_region_id(const og_region *region)
{
    return region ? region->id : 0;
}

/* Calls `visit` on each extent of the node and on each size among its attributes. */
void og_node_exprs(const og_node *node, void (*visit)(void *state, const og_expr *expr),
                   void *state);

/* What `is_constant` should be, given the operands'. */
bool og_depends_on_constants(const og_node *node);

/* Among the graph's sizes; -1 if the extent is not just one of them. */
int og_size_position(const og_graph *graph, const og_expr *extent);
/* Visits each part of its condition, and of the values in its message. */
void og_walk_check(const og_check *check, void (*visit)(void *state, const og_expr *part),
                   void *state);
/* Notes a decision, for `explain`. */
void og_remark(og_graph *graph, og_span span, const char *message);

og_shape og_copy_shape(og_arena *arena, og_shape shape);
/* The number of elements, or -1 if that is not a constant. */
int64_t og_static_count(og_shape shape);
const og_expr *og_element_count(og_exprs *pool, og_shape shape);
/* Whether an extent is the constant 0. The count may be 0 otherwise too, as `a * (1 - a)` is. */
bool og_has_empty_axis(og_shape shape);
bool og_same_shape(og_shape a, og_shape b);

/* Row-major positions, and back. `index` has one entry for each axis. */
const og_expr *og_flatten(og_exprs *pool, og_shape shape, const og_expr *const *index);
void og_unflatten(og_exprs *pool, og_shape shape, const og_expr *position, const og_expr **index);

/* As flattening in `from` and unflattening in `to`, but axis group by axis group, so that the axes
 * that a reshape leaves alone keep their index. */
void og_reshape_index(og_exprs *pool, og_shape from, const og_expr *const *index, og_shape to,
                      const og_expr **reshaped);

static inline bool og_widens_half(const og_node *node)
{
    return node->op == OG_CAST && node->dtype == OG_F32 && og_is_half(node->operands[0]->dtype);
}

/* If a node quantises, as `cast(rint(x) + zero, u8)` does, its OG_RINT; else NULL. */
static inline og_node *og_rounding_of(const og_node *node)
{
    if (node->op != OG_CAST || !og_is_byte(node->dtype))
        return NULL;
    og_node *steps = node->operands[0];
    steps = steps->op == OG_ADD ? steps->operands[0] : steps;
    return steps->op == OG_RINT ? steps : NULL;
}

/* Whether a slice leaves each element its index, as between extents that are equal by a check. */
bool og_keeps_indices(const og_node *slice);

/* Which element of its operand an OG_VIEW node shows at `index`. */
void og_view_index(og_exprs *pool, const og_node *view, const og_expr *const *index,
                   const og_expr **operand_index);

/* The message, with each value's expression in its place. */
const char *og_check_text(og_arena *arena, const og_check *check);

/* "f32[N, 4]" */
const char *og_type_text(og_arena *arena, og_dtype dtype, og_shape shape);

#endif
