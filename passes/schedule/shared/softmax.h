/* A softmax that is formed a block of keys at a time, on any target. */
#ifndef OG_PASSES_SCHEDULE_SHARED_SOFTMAX_H
#define OG_PASSES_SCHEDULE_SHARED_SOFTMAX_H

#include "ir/kernel/attention.h"

og_online_softmax og_make_online_softmax(og_values *values, const og_attention *parts);

#endif
