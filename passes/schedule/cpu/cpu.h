/* Scheduling for CPUs. */
#ifndef OG_PASSES_SCHEDULE_CPU_CPU_H
#define OG_PASSES_SCHEDULE_CPU_CPU_H

#include "ir/kernel/access.h"
#include "ir/schedule/schedule.h"
#include "target/target.h"

/* That are written out: of a window, or of several loops together. */
enum { OG_MOST_COPIES = 32 };

/* Loops are chosen for this many lanes on every CPU, so that the variants of one library agree on
 * their scratch space. */
enum { OG_NOMINAL_LANES = 8 };

/* A core fetches a third more from memory along this many streams, far apart, than along one. That
 * shows in a stage of no more than so many vector instructions. */
enum { OG_STREAMS = 4, OG_COSTLIEST_MEMORY_BOUND = 8 };

typedef struct og_cpu_scheduler {
    og_program *program;
    const og_cpu *cpu; /* among the target's variants */
    bool optimise;
    bool is_rare; /* the schedule is for odd sizes, and had better be short than fast */
} og_cpu_scheduler;

const og_cpu_schedule *og_schedule_for_cpu(const og_cpu_scheduler *scheduler, const og_step *step);

/* The rest are its steps, in order. These rewrite the kernel, and leave it computing what it did.
 */
void og_unroll_short_loops(og_values *values, og_cpu_schedule *schedule, const og_cpu *cpu);
void og_unroll_and_jam_rows(og_values *values, og_cpu_schedule *schedule);
void og_narrow_choices(og_values *values, og_cpu_schedule *schedule);
void og_tile_transposes(og_values *values, og_cpu_schedule *schedule);
void og_keep_between_stages(og_values *values, og_cpu_schedule *schedule);
void og_convert_small_integers(og_values *values, og_cpu_schedule *schedule);

void og_find_edges(og_graph *graph, og_cpu_schedule *schedule, const og_cpu *cpu);
void og_order_sums(og_arena *arena, og_cpu_schedule *schedule);
void og_choose_vector_loop(og_values *values, og_cpu_schedule *schedule);
void og_choose_chunks(og_values *values, og_cpu_schedule *schedule);

void og_choose_lanes(og_graph *graph, og_cpu_schedule *schedule, const og_cpu *cpu);
og_tail og_choose_tail(og_graph *graph, const og_cpu_schedule *schedule);
og_sweep og_choose_sweep(og_exprs *pool, const og_cpu_schedule *schedule, const og_cpu *cpu,
                         int interleave, og_tail tail);

/* Whether an index walks through memory and never comes back. */
bool og_is_stream(og_exprs *pool, const og_cpu_schedule *schedule, const og_expr *index);
void og_choose_prefetches(og_graph *graph, og_cpu_schedule *schedule);
void og_prefetch_next_rows(og_graph *graph, og_cpu_schedule *schedule, const og_step *step);
void og_choose_nontemporal_stores(og_graph *graph, og_cpu_schedule *schedule, const og_cpu *cpu);

void og_schedule_stages(og_graph *graph, og_cpu_schedule *schedule, const og_cpu *cpu,
                        og_tail tail);
/* All of it, for these kinds of kernel. */
void og_schedule_compression(const og_cpu_scheduler *scheduler, og_cpu_schedule *schedule);
void og_schedule_recurrence(const og_cpu_scheduler *scheduler, og_cpu_schedule *schedule);
void og_schedule_attention(const og_cpu_scheduler *scheduler, og_cpu_schedule *schedule);
/* All of it, for a contraction that og_pack_products has prepared. */
void og_schedule_product(const og_cpu_scheduler *scheduler, og_cpu_schedule *schedule,
                         const og_panels *panels, const og_microkernel *microkernel);
/* Its part that says what the microkernel is given, and where from. */
void og_choose_operands(og_values *values, og_cpu_schedule *schedule, og_cpu_product *product);
/* How many panels stay in the cache together, and at least one. */
const og_expr *og_panels_per_block(og_exprs *pool, const og_cpu_product *product);

#endif
