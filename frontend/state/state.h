/* --state: makes an input and an output of a finished graph one tensor, updated in place.
 *
 * If the output is the input with rows appended, the tensor gets a capacity. The old input is then
 * a view of the rows in use, and a call writes only the new ones. */
#ifndef OG_FRONTEND_STATE_STATE_H
#define OG_FRONTEND_STATE_STATE_H

#include "frontend/elaborate/request.h"

/* Whether --state names this node, as an input. */
bool og_is_state(const og_frontend *frontend, const og_node *node);

/* Applies the front end's `states` to each of its graphs. False after an error. */
bool og_make_states(og_frontend *frontend);

#endif
