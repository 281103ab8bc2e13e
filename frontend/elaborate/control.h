/* Run-time loops and branches over the language's values, for the interpreter and the importer. */
#ifndef OG_FRONTEND_ELABORATE_CONTROL_H
#define OG_FRONTEND_ELABORATE_CONTROL_H

#include "frontend/elaborate/elaborate.h"
#include "ir/graph/timeline.h"

/* Sets the values as they are at the end of one arm. */
typedef void og_arm_fn(void *state, bool holds, og_datum *values);

/* Each of `values` becomes that of the arm that runs. Where the arms' cannot be one value, it is
 * OG_UNSET with the reason. `names` are for dumps, and may be NULL. Returns the first arm, or NULL
 * if nothing has to run. */
const og_region *og_join_arms(og_elaborator *elaborator, const og_expr *holds, og_arm_fn *arm,
                              void *state, const char *const *names, og_datum *values, int count);

typedef struct og_carrying {
    /* As for og_open_loop. */
    const og_expr *count, *enters;
    const char *trip_name;
    /* The values before the loop, and afterwards those after it. One that is OG_UNSET before is
     * given a value of the type that the body leaves, which only a loop of no trips would show. */
    og_datum *values;
    const char *const *names;
    int value_count;
    /* Changes the values from one trip's to the next's. It returns whether there is a next, unless
     * there is a count. It is called again until the types hold still. */
    const og_expr *(*body)(void *state, const og_expr *trip, og_datum *values);
    void *state;
    bool stays_steady; /* give up, with no error, if an extent changes */
    bool resizes;      /* is set if one does */
} og_carrying;

/* False after an error, with nothing left in the graph. */
bool og_carry(og_elaborator *elaborator, og_carrying *loop);

/* Something that may be taken back, errors and all. It builds its nodes in a region of its own. */
typedef struct og_trial {
    int messages, errors, nodes, repeats;
    uint32_t streams;
    og_map said;
} og_trial;

og_trial og_begin_trial(og_elaborator *elaborator);
void og_end_trial(og_elaborator *elaborator, const og_trial *trial, bool takes_back);

/* For the two files that implement this. */

/* How a value passes through a node: as a tensor, or as a weak value of some kind. */
typedef enum og_value_form { OG_AS_CONDITION, OG_AS_SIZE, OG_AS_FLOAT, OG_AS_TENSOR } og_value_form;

og_value_form og_form_of(og_datum value);
/* A weak value as the node that it passes through. */
og_node *og_to_node(og_elaborator *elaborator, og_datum value, og_value_form form);
og_datum og_from_node(og_elaborator *elaborator, og_node *node, og_value_form form,
                      const char *name);
/* A new symbol for an extent that passes through `node`. */
const og_expr *og_pass_extent(og_elaborator *elaborator, og_node *node, const char *name, int axis);
bool og_may_nest(og_elaborator *elaborator);

/* The nodes from number `first` on that put elements together: reductions and concatenations. */
og_node_list og_list_combiners(const og_graph *graph, int first);
/* The first that takes other shapes in one try at a loop's body than in the other, or NULL. */
const og_node *og_find_changed_combiner(og_node_list before, og_node_list after,
                                        const og_region *loop);

#endif
