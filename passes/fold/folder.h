/* What the files of the fold pass share.
 *
 * The graph is rebuilt in one sweep. Each node, its operands already rebuilt, is offered to the
 * rules, which build what replaces it through og_fold_node; so whatever is in the new graph is
 * already as simple as they can make it. A rule returns a node of exactly the type it was given,
 * or NULL. Every rule shrinks the graph or moves a view toward one end of it, so this ends. */
#ifndef OG_PASSES_FOLD_FOLDER_H
#define OG_PASSES_FOLD_FOLDER_H

#include "ir/eval/eval.h"

typedef struct og_fold_facts {
    const og_array *value; /* NULL unless it is constant and was worth evaluating */
    bool contracted;       /* its axes are in the order that a contraction left them in */
} og_fold_facts;

/* Whether a transpose comes later, with nothing between that any other can pass, or that only a
 * contraction's can. */
typedef enum og_ahead { OG_NONE_AHEAD, OG_LAYOUT_AHEAD, OG_TRANSPOSE_AHEAD } og_ahead;

typedef struct og_folder {
    og_graph *graph;
    og_exprs *pool;
    og_map built;                 /* a node's op, type, operands and attributes -> the node */
    OG_LIST(og_fold_facts) facts; /* by id */
    int64_t steps_left;           /* for the evaluator */
    int slice_depth;              /* how many views a slice is on its way down through */
    /* About the node of the old graph that is being replaced: */
    og_span span;
    og_ahead ahead;
    const char *remark; /* set by a rule: what became of it */
} og_folder;

/* The simplest node that equals `model`. */
og_node *og_fold_node(og_folder *folder, og_node model);
/* As it stands, unless there already is one like it. */
og_node *og_keep_node(og_folder *folder, og_node model);

og_node *og_fold_fill(og_folder *folder, og_scalar value, og_shape shape);
/* OG_RESHAPE or OG_BROADCAST. */
og_node *og_fold_view(og_folder *folder, og_op op, og_node *x, og_shape shape);
og_node *og_fold_transpose(og_folder *folder, og_node *x, const int *order);

og_node *og_fold_constants(og_folder *folder, const og_node *node);
og_node *og_simplify_arithmetic(og_folder *folder, const og_node *node);
og_node *og_simplify_movement(og_folder *folder, const og_node *node);
og_node *og_sink_transpose(og_folder *folder, const og_node *node);
/* Makes one concatenation of those that are nested along one axis. */
void og_flatten_concats(og_graph *graph);

/* Whether og_sink_transpose can move one past this op; and past which others it moves that of a
 * contraction. */
bool og_transpose_passes(og_op op);
bool og_layout_passes(const og_node *node);

#endif
