/* Inputs are mapped files, of which a rank touches only its piece. Outputs pass through rank 0 a
 * slab at a time, so no rank ever holds a whole tensor and the ranks need no shared disk. */
#include "driver/command/ranks.h"

#include "ir/eval/array.h"
#include "ir/sharding/layout.h"
#include "runtime/mpi/abi.h"

#include <dlfcn.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>

enum { SLAB_BYTES = 4 << 20 };

typedef struct member {
    og_run run; /* first, so that a hook can find the rest; its outputs are whole tensors */
    const og_mpi_launcher *launcher;
    int rank, size;
    const og_tensor *pieces; /* of the outputs */
} member;

bool og_launched_by_mpi(void)
{
    return getenv("OMPI_COMM_WORLD_SIZE") || getenv("PMI_SIZE") || getenv("PMIX_RANK");
}

static const og_mpi_launcher *find_launcher(const og_loaded *library)
{
    return library->handle ? dlsym(library->handle, "og_launcher") : NULL;
}

void og_leave_ranks(const og_loaded *library)
{
    const og_mpi_launcher *launcher = find_launcher(library);
    if (launcher)
        launcher->finish();
}

/* Open MPI ends a job on any bad exit status. MPICH's launcher ignores that of a process that has
 * not started MPI yet, and would leave the others waiting for it; but it heeds a signal. */
void og_abandon_ranks(void)
{
    if (getenv("PMI_SIZE") && !getenv("OMPI_COMM_WORLD_SIZE"))
        (void)raise(SIGTERM);
}

static og_mesh_layout mesh_layout(const og_layout *layout)
{
    og_mesh_layout mesh = {layout->placement->ranks, layout->placement->mesh_rank, {0}, {0}};
    memcpy(mesh.mesh, layout->placement->mesh, sizeof mesh.mesh);
    memcpy(mesh.shares, layout->shares, sizeof mesh.shares);
    return mesh;
}

static og_whole whole_of(const og_tensor *tensor)
{
    return (og_whole){tensor->dtype, tensor->rank, tensor->shape};
}

static og_tensor cut_piece(const member *self, const og_layout *layout, const og_tensor *tensor)
{
    og_arena *arena = self->run.diags->arena;
    og_mesh_layout mesh = mesh_layout(layout);
    og_whole whole = whole_of(tensor);
    bool is_first;
    og_box box = self->launcher->piece(&mesh, &whole, self->rank, &is_first);
    og_array piece = og_array_of(tensor);
    for (int axis = 0; axis < tensor->rank; axis++) {
        piece = og_array_from(piece, axis, box.offsets[axis]);
        piece.shape[axis] = box.extents[axis];
    }
    if (!is_first)
        og_array_allocate(arena, &piece); /* the other addends are zeros */
    return *og_array_tensor(arena, &piece);
}

static bool lost_contact(const member *self)
{
    return og_error(self->run.diags, OG_NOWHERE, "rank %d cannot send its outputs", self->rank);
}

/* Along each axis, the ranks' extents add up to the whole's, once for each copy of it. */
static bool measure_whole(const member *self, const og_layout *layout, og_tensor *tensor)
{
    if (!self->launcher->sum(tensor->shape, tensor->rank))
        return lost_contact(self);
    for (int axis = 0; axis < tensor->rank; axis++)
        tensor->shape[axis] /= layout->placement->rank_count / og_piece_count(layout, axis);
    return true;
}

static bool collect(const member *self, int output, const og_box *box, void *target)
{
    og_mesh_layout mesh = mesh_layout(self->run.graph->outputs.items[output].layout);
    og_whole whole = whole_of(&self->run.outputs[output]);
    return self->launcher->collect(&mesh, &whole, box, self->pieces[output].data, target) ||
           lost_contact(self);
}

/* Moves a box on to the next in row-major order. It spans whole axes after `axis`, and one element
 * of those before. */
static bool next_slab(const og_tensor *tensor, int axis, og_box *box)
{
    for (; axis >= 0; axis--) {
        box->offsets[axis] += box->extents[axis];
        if (box->offsets[axis] < tensor->shape[axis])
            return true;
        box->offsets[axis] = 0;
    }
    return false;
}

/* Rank 0 gives a file to append to, or room for the whole tensor; the others give neither. */
static bool stream_output(const member *self, int output, og_output *file, char *memory)
{
    const og_tensor *tensor = &self->run.outputs[output];
    if (og_tensor_count(tensor) == 0)
        return true;
    og_box box = {.exists = true};
    int64_t row_bytes = og_dtype_bytes(tensor->dtype);
    int axis = tensor->rank - 1;
    for (; axis >= 0 && tensor->shape[axis] <= SLAB_BYTES / row_bytes; axis--) {
        box.extents[axis] = tensor->shape[axis];
        row_bytes *= tensor->shape[axis];
    }
    for (int outer = 0; outer < axis; outer++)
        box.extents[outer] = 1;
    char *slab =
        file ? og_alloc(self->run.diags->arena, axis < 0 ? (size_t)row_bytes : SLAB_BYTES, 1)
             : memory;
    do {
        int64_t rows = 1;
        if (axis >= 0) {
            int64_t left = tensor->shape[axis] - box.offsets[axis];
            rows = box.extents[axis] =
                left < SLAB_BYTES / row_bytes ? left : SLAB_BYTES / row_bytes;
        }
        size_t bytes = (size_t)(rows * row_bytes);
        if (!collect(self, output, &box, slab) || (file && !og_write_output(file, slab, bytes)))
            return false;
        if (memory)
            slab += bytes;
    } while (next_slab(tensor, axis, &box));
    return true;
}

static bool write_npy(const og_run *run, int output, og_output *file)
{
    if (!run->graph->outputs.items[output].layout)
        return og_write_npy(file, &run->outputs[output]);
    og_text header = og_npy_header(run->diags->arena, &run->outputs[output]);
    return og_write_output(file, header.chars, header.length) &&
           stream_output((const member *)run, output, file, NULL);
}

static bool deliver(member *self)
{
    og_run *run = &self->run;
    bool streams = run->destination && !og_has_extension(run->destination, ".safetensors");
    if (self->rank == 0 && streams) {
        run->write_npy = write_npy;
        return og_deliver_outputs(run);
    }
    for (int i = 0; i < run->graph->outputs.count; i++) {
        if (!run->graph->outputs.items[i].layout)
            continue;
        og_tensor *tensor = &run->outputs[i];
        char *memory =
            self->rank == 0 ? og_alloc(run->diags->arena, og_tensor_bytes(tensor), 1) : NULL;
        if (!stream_output(self, i, NULL, memory))
            return false;
        tensor->data = memory;
    }
    return self->rank != 0 || og_deliver_outputs(run);
}

bool og_run_on_ranks(og_run *run)
{
    og_arena *arena = run->diags->arena;
    const og_graph *graph = run->graph;
    member self = {.run = *run, .launcher = find_launcher(run->library)};
    if (!self.launcher || !self.launcher->start(&self.rank, &self.size))
        return og_error(run->diags, OG_NOWHERE, "cannot start MPI");
    if (self.size != run->descriptor->rank_count)
        return og_error(run->diags, OG_NOWHERE, "'%s' is placed on %d ranks, but mpirun started %d",
                        graph->name, run->descriptor->rank_count, self.size);

    self.run.inputs = og_copy(arena, run->inputs, (size_t)graph->inputs.count, sizeof(og_tensor));
    for (int i = 0; i < graph->inputs.count; i++)
        if (graph->inputs.items[i].layout)
            self.run.inputs[i] = cut_piece(&self, graph->inputs.items[i].layout, &run->inputs[i]);
    if (!og_call_library(&self.run))
        return false;

    self.pieces = og_copy(arena, run->outputs, (size_t)graph->outputs.count, sizeof(og_tensor));
    for (int i = 0; i < graph->outputs.count; i++)
        if (graph->outputs.items[i].layout &&
            !measure_whole(&self, graph->outputs.items[i].layout, &run->outputs[i]))
            return false;
    if (self.rank != 0)
        run->diags->list.count = 0; /* they are notes, which rank 0 has too */
    return deliver(&self);
}
