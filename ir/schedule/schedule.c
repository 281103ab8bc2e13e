#include "ir/schedule/schedule.h"

int64_t og_task_scratch_bytes(const og_step *step)
{
    int64_t most = 0;
    for (int i = 0; step->schedule && i < step->schedule->cpus.count; i++)
        for (const og_cpu_schedule *cpu = step->schedule->cpus.items[i]; cpu; cpu = cpu->fallback)
            most = cpu->task_scratch_bytes > most ? cpu->task_scratch_bytes : most;
    return most;
}
