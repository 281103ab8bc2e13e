/* The host's side of a graph: takes the program's steps in order, and leaves to a back end what
 * depends on where the tensors are. */
#ifndef OG_CODEGEN_HOST_HOST_H
#define OG_CODEGEN_HOST_HOST_H

#include "codegen/values/emitter.h"

typedef struct og_host og_host;

typedef struct og_backend {
    /* Runs an OG_STEP_KERNEL. */
    void (*launch)(og_host *host, const og_step *step);
    /* Does an OG_STEP_CALL. */
    void (*call)(og_host *host, const og_step *step);
    /* Runs an OG_STEP_TILES, for which the back end has called og_emit_tiles. */
    void (*tiles)(og_host *host, const og_step *step);
    /* Optional: runs before the first step, in every mode. */
    void (*begin)(og_host *host);
    /* Optional: fetches one element that the host cannot load. The emitter's state is the host. */
    LLVMValueRef (*read)(og_emitter *emitter, LLVMTypeRef type, LLVMValueRef address);
} og_backend;

/* The body returns as soon as a step fails. A back end keeps no value from one step to the
 * next, other than the address of stack space. */
struct og_host {
    og_unit *unit;
    og_program *program;
    void *state;        /* the back end's */
    og_emitter emitter; /* knows every symbol that has a value so far; its `fault` is the host's */
    og_map variables;   /* each symbol's variable */
    LLVMValueRef call, mode, arguments;
    int *output_arguments; /* each output's place among those */
    LLVMValueRef workspace, weights;
    struct og_tile_function *tiles; /* unless NULL, this host is inside that function */
    LLVMValueRef
        saved[4];      /* variables for the call, the arguments, the workspace and the weights */
    LLVMValueRef peak; /* a variable for the most that has been reserved, if that may shrink */
    bool is_reserved;  /* there is a workspace, even if no temporary is in it */
    LLVMValueRef reported; /* room for the values in a message */
};

/* Emits an og_body_fn. */
LLVMValueRef og_emit_host(og_unit *unit, og_program *program, const og_cpu *cpu,
                          const og_backend *backend, void *state);

/* An og_tile_fn. Its closure has the outer host's `arguments`, `workspace` and `weights`, and then
 * the values of `symbols`. */
typedef struct og_tile_function {
    LLVMValueRef function;
    og_expr_list symbols;
} og_tile_function;
enum { OG_TILE_ARGUMENTS, OG_TILE_WORKSPACE, OG_TILE_WEIGHTS, OG_FIRST_TILE_SYMBOL };

/* Emits the steps inside the OG_STEP_TILES `step`. */
og_tile_function og_emit_tiles(og_unit *unit, og_program *program, const og_cpu *cpu,
                               const og_backend *backend, void *state, const og_step *step);

/* For an input passed by value, this is the address of the value, in the host's memory. */
LLVMValueRef og_buffer_address(og_host *host, const og_buffer *buffer);
/* An i64. Overflow is not checked for: the program's checks bound every tensor's size. */
LLVMValueRef og_host_size(og_host *host, const og_expr *size);
/* Returns from the body unless `status`, an i32, is OG_OK. */
void og_host_try(og_host *host, LLVMValueRef status);
/* Returns from the body with a message if `kernel` has filled the host's fault record. */
void og_host_check_fault(og_host *host, const og_kernel *kernel);
/* The address of the context's seed and call number; and how a kernel takes them from there. */
LLVMValueRef og_host_generator(og_host *host);
void og_load_generator(og_emitter *emitter, LLVMValueRef generator);
/* The message for a fault, with "{}" for the index and then the extent. */
const char *og_fault_message(og_arena *arena, const og_program *program, int slot);

#endif
