/* "Did you mean": near spellings, and habits from other languages. */
#ifndef OG_FRONTEND_SUGGEST_H
#define OG_FRONTEND_SUGGEST_H

#include "ir/diag.h"

/* Set `wrong`, offer each candidate, and take `best`, which stays NULL if none is near. */
typedef struct og_suggestion {
    const char *wrong;
    const char *best;
    int distance;
} og_suggestion;

void og_offer(og_suggestion *suggestion, const char *candidate);
/* "; did you mean 'x'?", or "". */
const char *og_did_you_mean(og_arena *arena, const og_suggestion *suggestion);

/* Whether the name is what Python programs call a library: `np`, `torch`. */
bool og_is_foreign_module(const char *name);
/* Adds a note if `span` follows a `//` on its line, which may have been meant as a comment. */
bool og_note_foreign_comment(og_diags *diags, og_span span);

#endif
