/* Imports an ONNX model by calling, for each node, an op of the language.
 *
 * A node's op is either renamed by a table or is the fn of that name in prelude/onnx/, which
 * gets the inputs by position and the attributes by keyword. ONNX Runtime's own have the prefix
 * MS_, and those of ai.onnx.ml ML_. Local functions are inlined. When an op needs a value at
 * compile time, the inputs and sizes that it comes from are noted, and if the caller has offered
 * them, the import starts again with those fixed. */
#ifndef OG_FRONTEND_ONNX_IMPORTER_H
#define OG_FRONTEND_ONNX_IMPORTER_H

#include "frontend/elaborate/control.h"
#include "frontend/onnx/file.h"

enum { OG_ONNX_NEWEST_OPSET = 29, OG_ONNX_DEEPEST_NESTING = 64 };

/* What a front end keeps between calls. */
typedef struct og_onnx_library {
    og_map files;                      /* an og_onnx_stored for each path */
    struct og_onnx_importer *importer; /* while one runs */
} og_onnx_library;

/* A file and what has been found in it. All calls of a model share this, and so its weights. */
typedef struct og_onnx_stored {
    og_onnx_file file;
    const char *absolute_path; /* for the `load`s of a dump */
    og_map functions;          /* by domain, name and overload */
    og_map decoded;            /* tensors and subgraphs, by the address of their message */
    og_map mentioned;          /* the names that nodes read and that no node beside them defines */
    og_span *lines;            /* of each of the main graph's nodes; NULL until it is imported */
    og_map tensors;            /* for `load`, by name */
} og_onnx_stored;

/* What a name in the model stands for. */
typedef struct og_onnx_datum {
    og_node *node;            /* NULL for a sequence, and after an error */
    const og_datum *sequence; /* a list of tensors */
    const char *unsupported;  /* an error that each reader is to report */
    og_labels labels;         /* for strings, of which `node` has the positions */
} og_onnx_datum;

static inline og_datum og_onnx_contents(og_onnx_datum value)
{
    return value.sequence ? *value.sequence : og_tensor_datum(value.node);
}

typedef struct og_onnx_scope {
    const struct og_onnx_scope *outer; /* the graph around a subgraph */
    og_map values;
    const onnx_graph *graph;           /* NULL in a local function */
    const og_map *opsets;              /* by domain */
    const struct og_onnx_call *caller; /* in a local function: its call, */
    const onnx_function *function;     /* and its definition */
} og_onnx_scope;

/* One node being imported. */
typedef struct og_onnx_call {
    const onnx_node *proto;
    og_onnx_scope *scope;
    int64_t opset;
    int input_count, output_count;
    const og_onnx_datum **inputs; /* NULL for one that is omitted */
    og_onnx_datum *outputs;
    /* One for each of the node's, with references followed; NULL where one leads nowhere. */
    const onnx_attribute **attributes;
} og_onnx_call;

/* An input or a dimension of the model, either of which can be fixed at compile time. */
typedef struct og_onnx_parameter {
    const char *name;
    bool is_size;
    bool needed; /* at compile time */
} og_onnx_parameter;

typedef struct og_onnx_importer {
    og_frontend *frontend;
    og_arena *arena;
    og_onnx_stored *stored;
    og_onnx_file *file; /* in that */
    og_map packed;      /* by node, the bits of an int4, a uint4 or one of their kin */
    og_span place;      /* the file as a whole */
    struct og_onnx_signature *signature; /* NULL for a model that a graph calls */
    /* The Ifs whose arms cannot be joined, in the order met. The model then takes one for granted.
     */
    OG_LIST(struct og_onnx_guess {
        const onnx_node *node;
        bool takes_else;
    })
    guesses;
    int guesses_made; /* in this attempt, before its first error */
    int64_t work;     /* spent on inlining */

    /* These belong to one attempt. */
    og_elaborator *elaborator;
    og_map parameters; /* by the address of an input node or a size's symbol */
    og_map traced;     /* nodes and symbols known to be needed at compile time */
    og_map reported;   /* nodes, by address, and problems, by text */
    int errors;        /* reported for nodes, and left out of the diagnostics' count meanwhile */
    og_map problems;   /* by the address of a message, the same without the name of its node */
    og_map sequence_types; /* by an If, what its arms have shown of the sequences that it gives */
    const og_onnx_call *call; /* whose op is being called */
    int depth;
    bool exhausted;
} og_onnx_importer;

/* import.c: `name` as an identifier of both the language and C. */
char *og_onnx_identifier(og_arena *arena, const char *name, const char *prefix_if_needed);

/* stored.c */

/* Its file has no model if it could not be read. */
og_onnx_stored *og_onnx_store(og_frontend *frontend, const char *path);
void og_onnx_record_external_files(og_frontend *frontend, const og_onnx_file *file);

/* listing.c: a text with one line for each node, for spans to point into. */
og_span *og_onnx_list_nodes(og_arena *arena, const char *path, const onnx_graph *graph);

/* signature.c */

typedef struct og_onnx_signature og_onnx_signature;
og_onnx_signature *og_onnx_read_signature(og_onnx_importer *importer);
/* Gives the graph its sizes and inputs, less those that are fixed. */
void og_onnx_declare_inputs(og_onnx_importer *importer, og_onnx_signature *signature,
                            og_onnx_scope *scope);
/* Once the nodes have been read: an input that none mentions need not agree with the others. */
void og_onnx_free_unread_inputs(og_onnx_importer *importer);
/* Or else gives the model's inputs the values that a graph calls it with. */
bool og_onnx_pass_arguments(og_onnx_importer *importer, og_onnx_scope *scope,
                            const og_argument *arguments, int count);
/* Whether the attempt found a need that the caller's offers can meet. */
bool og_onnx_can_fix_more(const og_onnx_signature *signature);
/* Fixes the sizes that the graph's checks allow only one value. Returns whether there were any. */
bool og_onnx_fix_settled_sizes(og_onnx_signature *signature, og_graph *graph);

/* known.c: a numeric value as a literal, or a flat list of them. If it is not known at compile
 * time, reports that, and marks the parameters that it depends on as needed. */
og_datum og_onnx_known(og_onnx_importer *importer, og_datum value, const char *what);
/* As og_as_sizes, and likewise if a vector's length is not known. */
bool og_onnx_sizes(og_onnx_importer *importer, og_datum value, og_shape *sizes);

/* scope.c */

og_onnx_scope *og_onnx_new_scope(og_onnx_importer *importer, const og_onnx_scope *outer);
const og_map *og_onnx_read_opsets(og_onnx_importer *importer, onnx_opset *const *opsets,
                                  size_t count);
/* The version of `domain` in force; 0 if it is not imported. */
int64_t og_onnx_opset(const og_onnx_scope *scope, const char *domain);
void og_onnx_define(og_onnx_scope *scope, const char *name, const og_onnx_datum *value);
const og_onnx_datum *og_onnx_find(const og_onnx_scope *scope, const char *name);
void og_onnx_note_packed(og_onnx_importer *importer, const og_node *node, int bits);
/* Either message may be NULL. `name` is what `load` would find it by, if anything. */
og_onnx_datum og_onnx_constant(og_onnx_importer *importer, const onnx_tensor *dense,
                               const onnx_sparse_tensor *sparse, const char *name);
void og_onnx_define_initializers(og_onnx_importer *importer, og_onnx_scope *scope,
                                 const onnx_graph *graph);
/* Counts work against the limit on inlining. False, after one error, once that is passed. */
bool og_onnx_spend(og_onnx_importer *importer, size_t work);

/* Strings, as a tensor of their positions. */
og_onnx_datum og_onnx_strings(og_onnx_importer *importer, const ProtobufCBinaryData *strings,
                              size_t count);
/* The rank that the model gives a value, or -1. */
int og_onnx_declared_rank(og_onnx_importer *importer, const og_onnx_scope *scope, const char *name);

/* order.c: the positions of the nodes, so that each follows what it reads. A cycle is left to be
 * found as an input that nothing has defined. */
const size_t *og_onnx_order(og_onnx_importer *importer, onnx_node *const *nodes, size_t count);
/* For each name that the model reads, "then_branch" or "else_branch" if only such arms of its
 * outermost Ifs do; else "". */
og_map og_onnx_find_arms(og_onnx_importer *importer);

/* forest.c: two built-ins, which read these attributes of the node for themselves. */
bool og_onnx_describes_trees(const char *attribute);
og_datum og_onnx_forest(og_elaborator *elaborator, const og_datum *arguments);
og_datum og_onnx_votes(og_elaborator *elaborator, const og_datum *arguments);

/* nodes.c */

void og_onnx_index_functions(og_onnx_importer *importer);
void og_onnx_import_nodes(og_onnx_importer *importer, og_onnx_scope *scope, onnx_node *const *nodes,
                          size_t count);
/* Reports an error with the node's name, op and opset. Returns false. */
bool og_onnx_refuse(og_onnx_importer *importer, const og_onnx_call *call, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
/* Does the same for the errors and checks made since `mark` was taken. */
typedef struct og_onnx_mark {
    int diags, checks;
} og_onnx_mark;
og_onnx_mark og_onnx_take_mark(const og_onnx_importer *importer);
void og_onnx_attribute_to(og_onnx_importer *importer, const og_onnx_call *call, og_onnx_mark mark);
/* Leaves one error, with a count, for the nodes of an op that have the same problem. */
void og_onnx_summarise(og_onnx_importer *importer, int first_diag);
const onnx_attribute *og_onnx_attribute(const og_onnx_call *call, const char *name);
/* None for an input that is omitted. */
og_datum og_onnx_input(const og_onnx_call *call, int position);

/* ops.c: sets the outputs of a node that is neither a local function nor control flow. */
void og_onnx_import_op(og_onnx_importer *importer, og_onnx_call *call);

/* subgraph.c */

/* NULL if the attribute has no graph, or a damaged one. */
const onnx_graph *og_onnx_graph_of(og_onnx_importer *importer, const onnx_attribute *attribute);
const onnx_graph *og_onnx_read_subgraph(og_onnx_importer *importer, const og_onnx_call *call,
                                        const char *name);
bool og_onnx_has_signature(og_onnx_importer *importer, const og_onnx_call *call,
                           const onnx_graph *graph, int inputs, int least_outputs);
/* Gives each output, which is OG_FAILED after an error. With no `inputs`, it only looks for nodes
 * that are not supported. */
og_datum *og_onnx_inline(og_onnx_importer *importer, const og_onnx_call *call,
                         const onnx_graph *graph, const og_datum *inputs);
og_onnx_datum og_onnx_datum_of(og_onnx_importer *importer, og_datum value);
/* Calls a fn on the node's behalf. */
og_datum og_onnx_helper(og_onnx_importer *importer, const og_onnx_call *call, const char *name,
                        const og_datum *values, int count);
#define OG_ONNX_CALL(importer, call, name, ...)                           \
    og_onnx_helper(importer, call, name, (const og_datum[]){__VA_ARGS__}, \
                   (int)(sizeof((const og_datum[]){__VA_ARGS__}) / sizeof(og_datum)))
const og_expr *og_onnx_condition(og_onnx_importer *importer, const og_onnx_call *call,
                                 og_datum value);
/* Reports that a value is needed at compile time, unless it is known then. */
bool og_onnx_demand(og_onnx_importer *importer, const og_onnx_call *call, og_datum value,
                    const char *what);

typedef struct og_onnx_trial {
    og_trial trial;
    int errors;
    og_map reported, traced;
} og_onnx_trial;

og_onnx_trial og_onnx_begin_trial(og_onnx_importer *importer);
void og_onnx_end_trial(og_onnx_importer *importer, const og_onnx_trial *trial, bool takes_back);

/* branch.c and loop.c: these set the outputs of If, of Loop and of Scan. */
void og_onnx_import_if(og_onnx_importer *importer, og_onnx_call *call);
void og_onnx_import_loop(og_onnx_importer *importer, og_onnx_call *call);
void og_onnx_import_scan(og_onnx_importer *importer, og_onnx_call *call);

#endif
