/* "Did you mean": near spellings, and what other libraries call things. */
#ifndef OG_FRONTEND_HINTS_SUGGEST_H
#define OG_FRONTEND_HINTS_SUGGEST_H

#include "support/arena.h"

/* Set `wrong`, offer each candidate, and take `best`, which stays NULL if none is near. */
typedef struct og_suggestion {
    const char *wrong;
    const char *best;
    int distance;
} og_suggestion;

void og_offer(og_suggestion *suggestion, const char *candidate);
void og_offer_dtypes(og_suggestion *suggestion);
/* Whether the best is a synonym, or differs only in case, and so is more than a guess. */
bool og_is_sure(const og_suggestion *suggestion);
/* "; did you mean 'x'?", or "". */
const char *og_did_you_mean(og_arena *arena, const og_suggestion *suggestion);

#endif
