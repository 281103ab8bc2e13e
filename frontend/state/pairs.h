#ifndef OG_FRONTEND_STATE_PAIRS_H
#define OG_FRONTEND_STATE_PAIRS_H

#include "frontend/elaborate/request.h"

/* Positions among a graph's inputs and outputs. */
typedef struct og_state_pair {
    int input, output;
} og_state_pair;

typedef OG_LIST(og_state_pair) og_state_pairs;

/* One list for each of the module's graphs; NULL after an error. */
og_state_pairs *og_pair_states(og_frontend *frontend);

#endif
