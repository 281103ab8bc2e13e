/* Layouts at run time, and the functions of the MPI runtime that generated code and the opgraph
 * command call. Nothing here needs MPI's own header. */
#ifndef OG_RUNTIME_MPI_ABI_H
#define OG_RUNTIME_MPI_ABI_H

#include "runtime/abi.h"

enum { OG_MESH_AXES = 8, OG_BOX_AXES = 16 };

/* A share is one of these, or else the tensor axis that the ranks along a mesh axis split. */
enum { OG_MESH_BROADCAST = -1, OG_MESH_PARTIAL = -2 };

typedef struct og_mesh_layout {
    const int32_t *ranks; /* row-major over the mesh */
    int32_t mesh_rank;
    int32_t mesh[OG_MESH_AXES], shares[OG_MESH_AXES];
} og_mesh_layout;

/* A global tensor, less its layout and its data. */
typedef struct og_whole {
    int32_t type; /* an og_element_type */
    int32_t rank;
    const int64_t *extents;
} og_whole;

/* A part of a tensor. */
typedef struct og_box {
    bool exists; /* false for the piece of a rank outside the placement */
    int64_t offsets[OG_BOX_AXES], extents[OG_BOX_AXES];
} og_box;

/* An og_around_fn: every rank of a run returns OG_OK, or none does. */
og_status og_mpi_around(og_call *call, og_status (*proceed)(og_call *call));

/* This process's rank. `sizes_need_exchanges` makes every mode of the call collective. */
int64_t og_mpi_rank(og_call *call, int32_t sizes_need_exchanges);

/* Says that the next step might fail on some ranks alone. If it `reads_data`, what the ranks do
 * from then on might differ too. Returns an og_status. */
int32_t og_mpi_before_risk(og_call *call, int32_t reads_data);

/* An op whose result has `extent` along a split axis, and whose element i there reads `span` of its
 * operand's from i * step + shift on. Each rank gets what it needs of that and does not hold. */
typedef struct og_halo {
    int64_t axis, extent, step, shift, span;
    int64_t piece[OG_BOX_AXES]; /* this rank's extents along the other axes */
} og_halo;

/* Turns this rank's piece in one layout into its piece in another. Addends are combined along
 * `mesh_axis` of `from`; it is -1 between placements. */
typedef struct og_exchange_code {
    const og_mesh_layout *from, *to;
    int32_t mesh_axis, type, rank, takes_maximum;
    int32_t copy_kernel, sum_kernel; /* on a GPU: see runtime/nccl/messages.c */
} og_exchange_code;

/* `extents` are the whole tensor's, and `halo` may be NULL. These return an og_status. */
int32_t og_mpi_collective(og_call *call, const og_exchange_code *code, const int64_t *extents,
                          const og_halo *halo, const void *source, void *target);
/* The same in a GPU's memory, where the pieces have those sizes. */
int32_t og_nccl_collective(og_call *call, const og_exchange_code *code, const int64_t *extents,
                           const og_halo *halo, const void *source, void *target,
                           int64_t source_bytes, int64_t target_bytes);
/* What objects built by 0.1.0 call, having announced no risks. */
int32_t og_mpi_exchange(og_call *call, const og_mesh_layout *from, const og_mesh_layout *to,
                        int32_t mesh_axis, int32_t type, int32_t rank, const int64_t *extents,
                        const void *source, void *target);

/* For a binding that will not make a call that the other ranks are making, so that theirs fail.
 * With NULL for `reason`, it is the context's last error, and ranks that know it are left alone. */
OG_PUBLIC void og_mpi_withdraw(og_context *ctx, const char *reason);

/* What `opgraph run` needs of MPI_COMM_WORLD, so that the command itself does not link MPI. A
 * library with placements exports one as "og_launcher". All but `piece` are collective. */
typedef struct og_mpi_launcher {
    bool (*start)(int *rank, int *size);
    void (*finish)(void);
    bool (*sum)(int64_t *values, int count);
    /* Also tells whether the rank is the first along every partial_sum axis. */
    og_box (*piece)(const og_mesh_layout *layout, const og_whole *whole, int rank, bool *is_first);
    /* Gives rank 0 one box of the whole tensor, with its addends summed. */
    bool (*collect)(const og_mesh_layout *layout, const og_whole *whole, const og_box *box,
                    const void *piece, void *target);
} og_mpi_launcher;

#endif
