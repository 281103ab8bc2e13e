/* The state that the parts of the `fuse` pass share.
 *
 * First some nodes are made roots; every other node is recomputed wherever it is used. Each root
 * then joins a group, or starts one, and a group becomes a kernel. A root is stored only if it is
 * read from outside its group. */
#ifndef OG_PASSES_FUSE_FUSER_H
#define OG_PASSES_FUSE_FUSER_H

#include "ir/graph/timeline.h"
#include "ir/program/program.h"
#include "target/target.h"

/* A matrix product's loops are its result's axes and one more. */
enum { OG_MAX_DOMAIN = OG_MAX_RANK + 1 };

/* Sizes come first, so that the host can give them alone, and then whatever else the host needs,
 * so that every check is made before an output is written. */
typedef enum og_phase { OG_PHASE_SIZES, OG_PHASE_HOST, OG_PHASE_REST } og_phase;

typedef struct og_group og_group;

/* One thing that a group computes. Until a group becomes a kernel, its loops are numbered by
 * their place in its domain, and its slots are the ids of buffers. */
typedef struct og_member {
    const og_node *node; /* NULL for a copy */
    og_buffer *buffer;
    const og_expr *position;
    const og_value *value;
    bool per_row; /* not for each point of the domain, but once the reduced axes are done */
} og_member;

typedef struct og_read {
    const og_node *node;
    const og_expr *position;
} og_read;

typedef OG_LIST(og_read) og_read_list;

/* An element of a buffer, or of a reshaping of it. */
typedef struct og_place {
    og_shape shape;
    const og_expr *const *index;
} og_place;

typedef OG_LIST(og_place) og_place_list;

struct og_group {
    og_step step; /* complete, unless it is a kernel's */
    og_kernel_kind kind;
    int rank;
    const og_expr *extents[OG_MAX_DOMAIN]; /* none is the constant 1 */
    og_axis_set reduced;
    OG_LIST(og_member) members;
    og_read_list reads;
    og_node_list nodes;
    int size;
    int order;      /* groups run by rising order */
    bool pinned;    /* something relies on that order, so it cannot be put off */
    bool closed;    /* nothing may join */
    bool dropped;   /* there turned out to be nothing to do */
    bool is_border; /* it fills both ends of a pad's `padded_axis` */
    int padded_axis;
    og_value_list finals; /* of a recurrence */
    og_group *now;        /* the group that has absorbed this one */
};

/* What a row of weights is if a mask has shut out all its keys. */
typedef enum og_empty_row {
    OG_EMPTY_IS_NAN,
    OG_EMPTY_IS_ZERO,
    OG_NAN_IS_ZERO, /* and so is any other row that has a NaN */
} og_empty_row;

/* A matrix product whose left factor is a softmax of `scores`, which come from another. */
typedef struct og_softmax_product {
    const og_node *scores, *dots;
    og_empty_row empty_row;
    og_node_list parts; /* all that lies between the two */
} og_softmax_product;

typedef struct og_node_facts {
    og_phase phase;
    bool is_root;
    bool overwrites; /* starts as a copy of operand 0, of which only part is then written */
    bool unrolled;   /* a reduction so short that it is an expression like any other */
    bool piecewise;  /* several groups each write some of it */
    bool is_inset;   /* a pad whose inside is written by the kernel that computes that */
    int size;        /* of the expression that computes it from buffers */
    int fault;       /* its place in the program's list, plus 1 */
    const og_softmax_product *attention; /* unless NULL, what makes it an attention kernel */
    bool never_stored;     /* is part of the work of an attention kernel, or of a stack's */
    bool stands_alone;     /* it shares no kernel with its users */
    bool varies;           /* from one trip to the next, of the loop that it is directly in */
    const og_expr *symbol; /* unless NULL, the host keeps this carried or chosen integer in it */
    og_buffer *buffer;
    og_group *group, *copy;
    og_member member;
    bool stored;
    OG_LIST(og_group *) readers;
} og_node_facts;

typedef struct og_fuser {
    og_graph *graph;
    og_arena *arena;
    og_exprs *exprs;
    og_program *program;
    og_values *values;
    const og_target *target;
    bool is_for_cpu; /* and optimised */
    bool optimise;
    og_timeline timeline;
    const int *uses;      /* by node id */
    const bool *decoded;  /* by node id: see og_find_decoded */
    og_node_facts *facts; /* by node id */
    OG_LIST(og_buffer *) buffers;
    OG_LIST(og_buffer *)
    destinations; /* by buffer id: itself, or the buffer that stands in for it */
    OG_LIST(og_group *) groups;
    og_map patterns; /* of constant tables of indices */
    og_map places;   /* for a temporary and a position, the og_place_list that gave that */
    int next_order;
    int barrier;      /* groups up to this order ran before the host's latest step */
    int sizing_order; /* groups up to this order compute sizes */
    int host_order;   /* and up to this one, the rest of what the host needs */
} og_fuser;

/* Sets `attention`, and `never_stored` for what has an element for each query and key. */
void og_find_attention(og_fuser *fuser);

/* Whether a node brings a long axis to the end. That is fast only in tiles, which guards rule out.
 */
bool og_moves_last_axis(const og_node *node);
/* Whether it also has enough of its own to read, at each call, to be worth a kernel. */
bool og_is_worth_tiles(const og_node *node);
/* A product's left factor, if that is better stored transposed; else NULL. */
const og_node *og_transposed_left(const og_node *product);

/* Sets `varies` and `symbol`. */
void og_survey_control(og_fuser *fuser);
/* Whether an expression changes between the trips of `loop`. */
bool og_size_varies(const og_fuser *fuser, const og_region *loop, const og_expr *size);
bool og_check_varies(const og_fuser *fuser, const og_check *check);

void og_choose_phases(og_fuser *fuser);
/* Sets every node's size, is_root, overwrites and unrolled. */
void og_choose_roots(og_fuser *fuser);

/* Turns a node, down to the buffers that it reads, into a value. */
typedef struct og_lowering {
    og_fuser *fuser;
    og_group *const *inside; /* the groups whose members are at hand without a load */
    int inside_count;
    const og_expr *depth;             /* in an attention kernel, the loop of its dot products */
    const og_value *dot;              /* and their value, once it is made */
    struct og_recurrence *recurrence; /* unless NULL, a loop that is to be one kernel */
    const og_node *misread; /* a member that was wanted at another position than its own */
    og_read_list reads;
    og_node_list nodes;
    og_map done;
} og_lowering;

/* Reads a root from its buffer, and computes any other node. */
const og_value *og_lower(og_lowering *lowering, const og_node *node, const og_expr *const *index);

/* Flattens an index of `node`'s buffer, seen as `shape`, and remembers it in `places`. */
const og_expr *og_position_in(og_fuser *fuser, const og_node *node, og_shape shape,
                              const og_expr *const *index);

/* A size keeps the range that it was made with, from before its symbols were limited, until this.
 */
const og_expr *og_with_fresh_range(og_exprs *pool, const og_expr *size);
/* What a gather's index is at every point, if that is known to be in [0, extent); else NULL. If it
 * comes from data, `*data` is set to that. */
const og_expr *og_index_in_range(og_fuser *fuser, const og_value *pick, const og_expr *extent,
                                 const og_value **data);
/* A predicate on such integers as a condition; else NULL. */
const og_expr *og_index_comparison(og_exprs *pool, og_op op, const og_value *x, const og_value *y);
/* The ops and the constant tables that those can see through. */
bool og_is_index_arithmetic(og_op op);
bool og_is_regular_table(og_fuser *fuser, const og_tensor *table);

/* The loops that a root runs; `extents` has room for OG_MAX_DOMAIN. */
og_shape og_domain_of(const og_fuser *fuser, const og_node *root, const og_expr **extents,
                      og_axis_set *reduced);
/* Computes a root at one point of its domain. */
og_member og_lower_root(og_lowering *lowering, const og_node *root, const og_expr *const *index);
/* The same for an attention kernel, and for one of its dot products. */
void og_lower_attention(og_lowering *lowering, const og_node *root, const og_expr *const *index,
                        og_member *member);
const og_value *og_lower_dot(og_lowering *lowering, const og_node *product,
                             const og_expr *const *index);
/* Where each part of a concatenation begins, and then where the last ends. */
const og_expr **og_part_starts(og_fuser *fuser, const og_node *concat);
/* Its value at an index that is within `count` parts from `first` on. */
const og_value *og_lower_parts(og_lowering *lowering, const og_node *concat,
                               const og_expr *const *starts, int first, int count,
                               const og_expr *const *index);

og_buffer *og_new_buffer(og_fuser *fuser, og_buffer_kind kind, const og_node *like);
og_group *og_current_group(og_group *group);

/* Each of these adds to the end of the program, or to a group that is already there. */
void og_place_root(og_fuser *fuser, const og_node *root);
og_group *og_place_copy(og_fuser *fuser, const og_node *node, og_buffer *to);
void og_place_binding(og_fuser *fuser, og_binding binding);
/* A step of the host's, which no kernel is moved across. */
og_group *og_place_step(og_fuser *fuser, og_step step);
/* Whatever a node needs, and then the bindings of its symbols. */
void og_place_node(og_fuser *fuser, const og_node *node);
/* The loop or the branch of an OG_RUN node. */
void og_place_region(og_fuser *fuser, const og_region *region);

/* A group over `domain`, with `index` set to its loops; and the same at the end of the program. */
og_group og_shape_group(og_fuser *fuser, og_shape domain, og_axis_set reduced,
                        const og_expr **index);
og_group *og_append_group(og_fuser *fuser, og_group group);
/* Notes what a group reads and computes. */
void og_adopt(og_fuser *fuser, og_group *group, const og_lowering *lowering);

/* A counted loop as one kernel; NULL unless each element of its state depends on itself alone. */
typedef struct og_recurrence og_recurrence;
og_recurrence *og_find_recurrence(og_fuser *fuser, const og_region *loop);
void og_place_recurrence(og_fuser *fuser, og_recurrence *recurrence);
/* Whether a loop's result is written a part at a time, and so is not in registers. */
bool og_is_history(const og_node *result);
/* For og_lower: whether the kernel computes a node anew in each trip; and a carried value. */
bool og_is_in_recurrence(const og_recurrence *recurrence, const og_node *node);
const og_value *og_lower_carried(og_lowering *lowering, const og_node *carried,
                                 const og_expr *const *index);

/* These two take the groups in the order in which they run. The first removes the copies whose two
 * buffers can be one, or can trade places. For the second, see passes/fuse/tiles/tiles.h. */
void og_coalesce(og_fuser *fuser);
void og_tile_chains(og_fuser *fuser, const og_cpu *cpu);

/* Turns the groups into the program's steps. */
void og_write_steps(og_fuser *fuser);
/* Equal for two kernels that do the same. */
og_text og_describe_kernel(og_arena *arena, const og_kernel *kernel);
/* Makes one kernel of those that differ only in some constants, which become a weight. */
void og_share_kernels(og_program *program);

#endif
