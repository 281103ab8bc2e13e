/* A fused graph: buffers, and the steps that the host takes in order. */
#ifndef OG_IR_PROGRAM_PROGRAM_H
#define OG_IR_PROGRAM_PROGRAM_H

#include "ir/kernel/kernel.h"

typedef enum og_buffer_kind {
    OG_BUFFER_INPUT,     /* `port` of the inputs; an in-place name's buffer is this one */
    OG_BUFFER_OUTPUT,    /* `port` of the outputs */
    OG_BUFFER_WEIGHT,    /* `tensor`, at `offset` in the weights */
    OG_BUFFER_TEMPORARY, /* at `offset` in the workspace */
} og_buffer_kind;

/* A value whose size changes between trips, or differs between arms, is first put aside and then
 * moved to a place that grows and shrinks with it. */
typedef enum og_resizing { OG_STEADY, OG_PUT_ASIDE, OG_RESIZED } og_resizing;

typedef struct og_buffer {
    og_buffer_kind kind;
    int id;
    const char *name;
    og_dtype dtype;
    og_shape shape;
    int port;
    const og_tensor *tensor;
    og_resizing resizing;
    /* Unless NULL, a temporary that it trades places with whenever the symbol `turn` is 1. */
    struct og_buffer *twin;
    const og_expr *turn;
    bool is_per_tile; /* a temporary of which each thread has its own, in its scratch memory */
    /* Set by `plan`: */
    const og_expr *offset, *bytes;
    int first_step, last_step; /* a temporary is live in these and between them */
} og_buffer;

typedef enum og_step_kind {
    OG_STEP_KERNEL,  /* runs `kernel` with `buffers` in its slots */
    OG_STEP_BIND,    /* the host sets `symbol` to `value`, whose slots are `buffers` */
    OG_STEP_CHECK,   /* the host fails unless `check` holds */
    OG_STEP_RESERVE, /* the workspace grows to `bytes`, and keeps its first `kept` */
    OG_STEP_CALL,    /* the runtime does `node` (a sort, a collective) from buffer 0 into 1 */
    OG_STEP_DECLARE, /* buffer 0 begins its life, with no contents yet */
    /* These nest: IF, perhaps ELSE, and END; REPEAT and WHILE; TILES and END. */
    OG_STEP_IF, /* `condition` */
    OG_STEP_ELSE,
    OG_STEP_END,
    OG_STEP_REPEAT,
    OG_STEP_WHILE, /* goes back to its REPEAT if `condition` */
    OG_STEP_TILES, /* the steps inside are taken for each `symbol` below `count`, in any order */
} og_step_kind;

static inline bool og_step_opens(og_step_kind kind)
{
    return kind == OG_STEP_IF || kind == OG_STEP_ELSE || kind == OG_STEP_REPEAT ||
           kind == OG_STEP_TILES;
}

static inline bool og_step_closes(og_step_kind kind)
{
    return kind == OG_STEP_ELSE || kind == OG_STEP_END || kind == OG_STEP_WHILE;
}

typedef struct og_step {
    og_step_kind kind;
    OG_LIST(og_buffer *) buffers;
    const og_kernel *kernel; /* shared by steps that differ only in their buffers */
    const og_expr *symbol, *bytes, *kept;
    const og_expr *count; /* of tiles; for a kernel among them, its points in them all */
    const og_value *value;
    const og_check *check;
    const og_node *node;
    OG_LIST(const og_node *) nodes; /* all that the step computes, for `explain` */
    const og_expr *condition;       /* for a kernel, NULL unless it runs only for some sizes */
    /* Set by `schedule`, for a kernel: */
    const struct og_schedule *schedule;
    const struct og_panels *panels; /* how a CPU's product finds its right factor */
    bool only_packs;                /* it fills panels that one later product reads */
    const og_expr *needed;          /* unless NULL, 0 when all that reads its results is empty */
    og_buffer *scratch;             /* a temporary that the schedule needs, or NULL */
} og_step;

/* Why `consumer` is not computed in the step that computes `producer`, for `explain`. */
typedef struct og_refusal {
    const og_node *producer, *consumer;
    const char *reason;
} og_refusal;

typedef struct og_program {
    og_graph *graph;
    og_values values;
    OG_LIST(og_buffer *) buffers;
    OG_LIST(og_kernel *) kernels;
    OG_LIST(og_step) steps;
    /* The steps before this one give every size its value, and write only temporaries. */
    int sizing_steps;
    OG_LIST(og_span) faults; /* the source of each CHECKED value, by its slot */
    OG_LIST(og_refusal) refusals;
    int64_t task_scratch_bytes; /* set by `schedule`: what each thread needs of the workspace */
    /* Set by `plan`: */
    const og_expr *workspace_bytes;
    int64_t weight_bytes;
} og_program;

/* Buffers in the workspace and in the weights begin at multiples of this. */
enum { OG_BUFFER_ALIGNMENT = 64 };

/* A flat buffer of `count` elements, for a schedule. */
og_buffer *og_add_buffer(og_program *program, og_buffer_kind kind, const char *name, og_dtype dtype,
                         const og_expr *count);

/* How many of the sizing steps it takes to know and check the outputs' shapes. The others size
 * only temporaries, and may be a whole loop. */
int og_count_shaping_steps(const og_program *program);

/* Whether an output's extent is bound in the call; and whether finding sizes takes random draws. */
bool og_sizes_follow_data(const og_program *program);
bool og_sizes_are_drawn(const og_program *program);

/* False, with an error, if a pass has left the program unsound. */
bool og_verify_program(const og_program *program, og_diags *diags);

/* The `kernels` form of a dump, and its parts. */
void og_print_program(og_text *out, const og_program *program);
/* The same, with each step as `print` has it. */
void og_print_steps(og_text *out, const og_program *program,
                    void (*print)(og_text *out, const og_step *step));
void og_print_step(og_text *out, const og_step *step);
void og_print_kernel(og_text *out, const og_step *step);

#endif
