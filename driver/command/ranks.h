/* `opgraph run` as one of the processes that mpirun starts. */
#ifndef OG_DRIVER_COMMAND_RANKS_H
#define OG_DRIVER_COMMAND_RANKS_H

#include "driver/command/run.h"

bool og_launched_by_mpi(void);

/* Calls the graph on this rank's pieces of the inputs, and has rank 0 deliver the whole outputs.
 * After a failure the process must call og_abandon_ranks, not og_leave_ranks, to end the job. */
bool og_run_on_ranks(og_run *run);

/* After the last run. It does nothing if no graph ran on ranks. */
void og_leave_ranks(const og_loaded *library);

/* The last thing that a failed `run` does. Under some launchers it does not return. */
void og_abandon_ranks(void);

#endif
