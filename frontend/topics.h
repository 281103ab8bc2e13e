/* Every table of built-ins, under its topic in the reference. */
#ifndef OG_FRONTEND_TOPICS_H
#define OG_FRONTEND_TOPICS_H

#include "frontend/elaborate/library.h"

/* Ends with a row of zeros. */
extern const og_topic og_topics[];

#endif
