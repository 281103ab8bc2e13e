/* Calls a loaded graph through its descriptor. */
#include "driver/command/run.h"

#include <string.h>

typedef struct call {
    og_run run; /* a copy, since the cleanup outlives the caller's */
    const og_device *device;
    OG_LIST(void *) on_device;
} call;

static void end_call(void *state)
{
    call *self = state;
    og_each (memory, self->on_device)
        self->device->release(self->run.context, *memory);
    self->run.library->destroy_context(self->run.context);
}

bool og_run_succeeded(const og_run *run, og_status status)
{
    return status == OG_OK ||
           og_error(run->diags, OG_NOWHERE, "%s", run->library->last_error(run->context));
}

static void *host_buffer(const call *self, size_t bytes)
{
    char *room = og_alloc(self->run.diags->arena, bytes + OG_BUFFER_ALIGNMENT, 1);
    return room + -(uintptr_t)room % OG_BUFFER_ALIGNMENT;
}

static bool device_buffer(call *self, size_t bytes, void **memory)
{
    if (!og_run_succeeded(&self->run, self->device->allocate(self->run.context, bytes, memory)))
        return false;
    OG_PUSH(self->run.diags->arena, self->on_device, *memory);
    return true;
}

static bool place_input(call *self, const og_tensor_descriptor *port, const og_tensor *tensor,
                        void **argument)
{
    size_t bytes = og_tensor_bytes(tensor);
    if (self->device && !port->by_value)
        return device_buffer(self, bytes, argument) &&
               og_run_succeeded(&self->run,
                                self->device->copy(self->run.context, *argument, tensor->data,
                                                   bytes, OG_HOST_TO_DEVICE));

    bool aligned = (uintptr_t)tensor->data % (uintptr_t)og_dtype_bytes(tensor->dtype) == 0;
    if (aligned && port->partner < 0)
        *argument = (void *)tensor->data;
    else
        *argument = memcpy(host_buffer(self, bytes), tensor->data, bytes);
    return true;
}

/* For the modes whose result is the outputs' shapes. */
static bool call_with_shapes(const og_run *run, og_mode mode)
{
    const og_graph_descriptor *graph = run->descriptor;
    int64_t **shapes = OG_ARRAY(run->diags->arena, int64_t *, graph->output_count);
    for (int i = 0; i < graph->output_count; i++) {
        run->outputs[i].dtype = (og_dtype)graph->outputs[i].type;
        run->outputs[i].rank = graph->outputs[i].rank;
        shapes[i] = run->outputs[i].shape;
    }
    return og_run_succeeded(
        run, graph->call(run->context, mode, run->sizes, run->arguments, (void *)shapes));
}

/* Each output's `data` is then where the graph will write it. */
static bool place_outputs(call *self)
{
    const og_graph_descriptor *graph = self->run.descriptor;
    void **next = self->run.arguments + graph->input_count;
    for (int i = 0; i < graph->output_count; i++) {
        og_tensor *output = &self->run.outputs[i];
        if (graph->outputs[i].partner >= 0) {
            output->data = self->run.arguments[graph->outputs[i].partner];
            continue;
        }
        uint64_t bytes;
        if (!og_checked_tensor_bytes(output, &bytes))
            return og_error(self->run.diags, OG_NOWHERE, "output '%s' is too large for memory",
                            graph->outputs[i].name);
        if (!self->device)
            *next = host_buffer(self, bytes);
        else if (!device_buffer(self, bytes, next))
            return false;
        output->data = *next++;
    }
    return true;
}

static bool fetch_outputs(const call *self)
{
    bool ok = og_run_succeeded(&self->run, self->device->synchronize(self->run.context));
    for (int i = 0; ok && i < self->run.descriptor->output_count; i++) {
        og_tensor *output = &self->run.outputs[i];
        size_t bytes = og_tensor_bytes(output);
        void *copy = host_buffer(self, bytes);
        ok = og_run_succeeded(&self->run, self->device->copy(self->run.context, copy, output->data,
                                                             bytes, OG_DEVICE_TO_HOST));
        output->data = copy;
    }
    return ok;
}

/* NULL after an error. */
static call *prepare(og_run *run)
{
    og_arena *arena = run->diags->arena;
    const og_graph_descriptor *graph = run->descriptor;
    run->arguments = OG_ARRAY(arena, void *, graph->input_count + graph->output_count);
    call *self = OG_NEW(arena, call);
    run->context = run->library->create_context();
    *self = (call){.run = *run, .device = graph->device};
    if (!run->context) {
        og_error(run->diags, OG_NOWHERE, "out of memory");
        return NULL;
    }
    og_arena_defer(arena, end_call, self);

    bool ok = og_run_succeeded(run, run->library->set_threads(run->context, (int)run->threads)) &&
              og_run_succeeded(run, run->library->set_seed(run->context, run->seed));
    for (int i = 0; ok && i < graph->input_count; i++)
        ok = place_input(self, &graph->inputs[i], &run->inputs[i], &run->arguments[i]);
    return ok && call_with_shapes(run, OG_MODE_SHAPES) && place_outputs(self) ? self : NULL;
}

bool og_prepare_call(og_run *run)
{
    return prepare(run) != NULL;
}

bool og_call_library(og_run *run)
{
    const call *self = prepare(run);
    return self && call_with_shapes(run, OG_MODE_RUN_SIZED) &&
           (!self->device || fetch_outputs(self));
}
