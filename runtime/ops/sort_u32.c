#include <stdint.h>

typedef uint32_t sort_key;
#define SORT_FUNCTION og_call_sort_u32

#include "runtime/ops/sort.h"
