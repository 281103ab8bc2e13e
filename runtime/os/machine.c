#include "runtime/os/machine.h"

#include "runtime/os/cpu_features.h"

uint32_t og_machine_features(void)
{
    static atomic_int known = -1;
    int features = atomic_load_explicit(&known, memory_order_relaxed);
    if (features < 0) {
        features = (int)og_detect_cpu_features();
        atomic_store_explicit(&known, features, memory_order_relaxed);
    }
    return (uint32_t)features;
}
