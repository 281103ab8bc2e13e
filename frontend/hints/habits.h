/* What to write instead, for those who bring habits from NumPy, PyTorch, JAX or C. What has only
 * another name here is a synonym in suggest.c. */
#ifndef OG_FRONTEND_HINTS_HABITS_H
#define OG_FRONTEND_HINTS_HABITS_H

#include "support/diag.h"

/* Each gives a clause such as "write x.ndim", or NULL. */

/* For an op, a method, an attribute or a constant that the language lacks. */
const char *og_advice_on_name(const char *name);
const char *og_advice_on_keyword(const char *keyword);
/* NULL unless the word is reserved. */
const char *og_advice_on_reserved(og_span word, const char *expected);

typedef enum og_syntax_place {
    OG_BETWEEN_ITEMS = 1,
    OG_IN_HEADING = 2, /* of an item, up to its body */
    OG_IN_BODY = 4,
} og_syntax_place;

/* For a syntax error at the token `found`. `expected` is as the error words it. */
const char *og_advice_on_syntax(og_syntax_place place, og_span previous, og_span found,
                                const char *expected);

/* The ASCII that the character at `span` looks like, with that character in `written`; or NULL. */
const char *og_ascii_lookalike(og_span span, const char **written);

/* Whether the name is what Python programs call a library: `np`, `torch`. */
bool og_is_foreign_module(const char *name);
/* Adds a note if `span` follows a `//` on its line, which may have been meant as a comment. */
bool og_note_foreign_comment(og_diags *diags, og_span span);

/* Whether other libraries have a function or a dtype of this name. */
bool og_is_foreign_name(const char *name);

#endif
