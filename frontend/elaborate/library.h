/* Everything that can be called: primitives, built-ins, the prelude, and the user's own items. */
#ifndef OG_FRONTEND_ELABORATE_LIBRARY_H
#define OG_FRONTEND_ELABORATE_LIBRARY_H

#include "frontend/elaborate/elaborate.h"
#include "frontend/hints/suggest.h"
#include "frontend/syntax/ast.h"

typedef enum og_definition_kind {
    OG_DEFINED_PRIMITIVE, /* op, which is elementwise */
    OG_DEFINED_BUILTIN,   /* builtin */
    OG_DEFINED_PRELUDE,   /* text */
    OG_DEFINED_FN,        /* by the user */
    OG_DEFINED_PLACEMENT, /* by the user: value */
    OG_DEFINED_CONST,     /* by the user */
    OG_DEFINED_MODEL,     /* by the user */
} og_definition_kind;

/* Who is looking a name up. Users and the math library each see their own fns first. */
typedef enum og_scope { OG_SCOPE_PRELUDE, OG_SCOPE_MATH, OG_SCOPE_USER, OG_SCOPE_COUNT } og_scope;

typedef struct og_definition {
    og_definition_kind kind;
    og_scope scope;
    const char *name;
    const char *topic;
    bool hidden; /* from users */
    og_op op;
    const og_builtin *builtin;
    og_span text;
    og_datum value;
    const og_item *item; /* see og_item_of_definition */
    og_map parameters;   /* by name; filled when a keyword is first looked up */
    int active;          /* how many calls of it are in progress */
    bool is_used;
    struct og_cell *slots; /* kept for the next call; NULL until the first */
} og_definition;

/* Another name for an op. */
typedef struct og_alias {
    const char *name, *op;
} og_alias;

typedef OG_LIST(og_definition *) og_definitions;

typedef struct og_op_library {
    og_arena *arena;
    og_diags *diags;
    og_map scopes[OG_SCOPE_COUNT];
    og_definitions standard_list, user_list;
    og_definition *operators[OG_OPERATOR_COUNT];
    og_map files_read, tensor_files, weights;
    og_map graphs; /* by name, those of imported files too */
    og_map said;   /* the errors and notes that fns have given, and would again at each call */
    int64_t nodes, steps; /* of the graphs built so far */
    int repeats;          /* of errors */
    const og_graph *math_bodies[OG_OP_COUNT][2];
} og_op_library;

/* Ends with a row of zeros. */
extern const og_alias og_aliases[];

typedef struct og_topic {
    const char *name;
    const og_builtin *rows;
} og_topic;

/* Only finds the prelude's fns. Each is parsed when it is first used, as most never are. */
og_op_library *og_op_library_new(og_arena *arena, og_diags *diags, const og_topic *topics);

/* NULL if there is none. */
og_definition *og_find_definition(const og_op_library *library, const char *name, og_scope scope);
/* NULL, with an error, if the user has defined the name already. */
og_definition *og_add_user_item(og_op_library *library, const og_item *item);

/* Its parameters and body; NULL if it has a syntax error. */
const og_item *og_item_of_definition(og_op_library *library, og_definition *definition);

/* Offers the name of everything that a user can call. */
void og_offer_ops(const og_op_library *library, og_suggestion *suggestion);

/* "sum(x, axis=None)", for a standard definition that has been parsed. */
const char *og_signature(og_arena *arena, const og_definition *definition);

/* An og_module's `math_body`. Its `library` is an og_frontend. */
const og_graph *og_math_body(void *frontend, og_op op, og_dtype dtype);

#endif
