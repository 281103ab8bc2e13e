/* Words such as `n=3` and `x=x.npy`, as --set and `run` take them. */
#ifndef OG_DRIVER_SETTINGS_H
#define OG_DRIVER_SETTINGS_H

#include "frontend/frontend.h"

typedef OG_LIST(og_setting) og_settings;

/* Whether `word` is NAME=VALUE, rather than a path that may happen to contain '='. */
bool og_is_assignment(const char *word);

/* Appends NAME=VALUE, where VALUE is a literal, a tensor file, or FILE:KEY for one tensor of
 * several. From a file of several with no KEY, the tensor called NAME is taken. */
bool og_add_setting(og_settings *settings, const char *word, og_diags *diags);

#endif
