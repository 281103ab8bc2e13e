/* Evaluates the syntax tree, and so builds the graph. */
#ifndef OG_FRONTEND_ELABORATE_INTERPRET_H
#define OG_FRONTEND_ELABORATE_INTERPRET_H

#include "frontend/elaborate/library.h"

typedef struct og_cell {
    og_datum value;
    bool bound;
} og_cell;

/* The names of the item being evaluated. */
typedef struct og_frame {
    const og_item *item;
    og_cell *slots;
    og_scope scope;
    const og_span *call; /* where the user called a fn of their own; else NULL */
} og_frame;

static inline bool og_in_user_code(const og_elaborator *elaborator)
{
    return elaborator->frame && elaborator->frame->scope == OG_SCOPE_USER;
}

/* A frame for a user's item, with nothing bound. It becomes the current one. */
og_frame *og_enter_item(og_elaborator *elaborator, const og_item *item);
/* Makes later errors and nodes point at `span`, unless it is in the prelude. */
void og_locate(og_elaborator *elaborator, og_span span);

/* expression.c */
og_datum og_evaluate_expression(og_elaborator *elaborator, const og_ast *expression);
/* Applies the operator of a unary or binary expression to values. */
og_datum og_operate(og_elaborator *elaborator, const og_ast *expression, og_datum left,
                    og_datum right);
/* What a `for` asks of `range(...)`; None if the expression is not such a call. */
og_datum og_evaluate_steps(og_elaborator *elaborator, const og_ast *expression, bool *may_run);
/* The value of a bound name, or an error if a loop or a branch has left it without one. */
og_datum og_read_cell(og_elaborator *elaborator, og_cell *cell, const char *name);
bool og_find_dtype(const char *name, og_dtype *dtype);

/* unknown.c: each reports an error, with what was probably meant. */
og_datum og_unknown_name(og_elaborator *elaborator, const og_ast *name);
og_datum og_unknown_op(og_elaborator *elaborator, const char *name);
og_datum og_unknown_attribute(og_elaborator *elaborator, const char *name);
/* `np.exp(x)` and `x.sum()`. */
og_datum og_explain_dotted_call(og_elaborator *elaborator, const og_ast *callee);
/* `np.pi` */
og_datum og_explain_foreign_constant(og_elaborator *elaborator, const og_ast *attribute);

/* index.c */
og_datum og_attribute(og_elaborator *elaborator, og_datum x, const char *name);

/* advanced.c: indexing with masks or several arrays. */
bool og_is_mask(og_datum index);
bool og_is_array(og_datum index);
og_node *og_index_by_arrays(og_elaborator *elaborator, og_node *x, const og_datum *indices,
                            int count, int unnamed);

/* statement.c */

/* What follows the block at hand, up to the end of the fn or the nearest loop. */
typedef struct og_continuation {
    const og_ast *statement;
    const struct og_continuation *outer;
    bool is_loop;
} og_continuation;

/* Runs statements to the end of their block. Gives the value of a `return`, or OG_UNSET. */
og_datum og_run_statements(og_elaborator *elaborator, const og_ast *first,
                           const og_continuation *continuation);
void og_assign_all(og_elaborator *elaborator, og_ast_list targets, og_span span, og_datum value);
/* The value of the `return` that ends it; None if there is none. */
og_datum og_run_body(og_elaborator *elaborator, og_ast_list body);

typedef struct og_type {
    bool is_given; /* or else there is only a layout */
    og_dtype dtype;
    og_shape shape;
    const struct og_layout *layout;
} og_type;

bool og_evaluate_type(og_elaborator *elaborator, const og_ast *syntax, og_type *type);
/* The value of a declared name, checked against its type if it has one. A value in another layout
 * is converted if `converts`, and else is an error. */
og_datum og_ascribe(og_elaborator *elaborator, const og_ast *declaration, og_datum value,
                    bool converts);

/* blocks.c: an `if`, a `for` or a `while`, as og_run_statements would; a choice; a comprehension.
 */
og_datum og_run_compound(og_elaborator *elaborator, const og_ast *statement,
                         const og_continuation *continuation);
og_datum og_evaluate_choice(og_elaborator *elaborator, const og_ast *choice);
og_datum og_evaluate_each(og_elaborator *elaborator, const og_ast *each);
const og_expr *og_evaluate_condition(og_elaborator *elaborator, const og_ast *condition);

/* call.c */
og_datum og_invoke(og_elaborator *elaborator, og_definition *definition,
                   const og_argument *arguments, int count);

/* signature.c: builds a `graph` item and, if it has no error, adds it to the module. False if it
 * passed a limit, as the next graph would probably do too. */
bool og_elaborate_graph(og_frontend *frontend, const og_item *item);

/* unused.c */
void og_check_unused_fns(og_frontend *frontend);

/* frontend.c */
/* Gives it a library, and its module a `math_body`. */
void og_prepare_frontend(og_frontend *frontend);
/* `path` as written in `source`. */
const char *og_path_beside(og_arena *arena, const og_source *source, const char *path);

/* settings.c */
void og_report_unused_settings(og_frontend *frontend);

/* builtins/layout.c */
/* The value of a `placement` item. */
og_datum og_evaluate_placement(og_frontend *frontend, const og_item *item);
/* `placement(split(0), broadcast)` */
og_datum og_evaluate_layout(og_elaborator *elaborator, og_datum placement, const og_ast *call);

#endif
