#include <stdint.h>

typedef uint64_t sort_key;
#define SORT_FUNCTION og_call_sort_u64

#include "runtime/ops/sort.h"
