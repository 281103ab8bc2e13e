/* One call of a graph: match the arguments, find the sizes, make the outputs, and run. */
#include "python/extension/extension.h"

#include <assert.h>

/* Calls with up to this many tensors and sizes allocate nothing but their outputs. */
enum { FEW = 16, UNKNOWN = -1 };

typedef struct port_state {
    PyObject *given; /* borrowed */
    og_python_tensor tensor;
    void *staged;                             /* its copy on the device */
    int64_t expected[3 * OG_PYTHON_MAX_RANK]; /* with room for all that OG_MODE_PIECES gives */
} port_state;

typedef struct call {
    og_python_graph *graph;
    const og_graph_descriptor *descriptor;
    int input_count, port_count;
    port_state *ports; /* the inputs, then the outputs */
    int64_t *sizes;
    void **arguments;
    int64_t **shapes;
    bool question_failed, has_run;
} call;

bool og_python_succeeded(og_python_graph *graph, og_status status)
{
    if (status != OG_OK)
        Py_XDECREF(PyObject_CallMethod(graph->support, "fail", "iy", (int)status,
                                       graph->last_error(graph->context)));
    return status == OG_OK;
}

static bool ask(call *self, og_mode mode)
{
    og_status status = self->descriptor->call(self->graph->context, mode, self->sizes,
                                              self->arguments, (void *)self->shapes);
    self->question_failed = status != OG_OK;
    return og_python_succeeded(self->graph, status);
}

static bool wrong_arguments(const call *self, const char *problem, PyObject *name)
{
    Py_XDECREF(PyObject_CallMethod(self->graph->support, "refuse_call", "OsO", self->graph, problem,
                                   name ? name : Py_None));
    return false;
}

static bool is_written(const call *self, int port)
{
    return port >= self->input_count || self->descriptor->inputs[port].partner >= 0;
}

/* An in-place name's output is its input, and has no tensor of its own. */
static bool has_tensor(const call *self, int port)
{
    return port < self->input_count || og_python_port(self->graph, port)->partner < 0;
}

static bool match_outputs(call *self, PyObject *out)
{
    bool several = PyTuple_Check(out);
    if ((several ? PyTuple_GET_SIZE(out) : 1) != self->descriptor->output_count)
        return wrong_arguments(self, "out= needs an array, or None, for each output", NULL);
    for (int port = self->input_count; port < self->port_count; port++) {
        PyObject *given = several ? PyTuple_GET_ITEM(out, port - self->input_count) : out;
        if (given == Py_None)
            continue;
        if (!has_tensor(self, port))
            return wrong_arguments(self, "out= needs None for an output that is in place", NULL);
        self->ports[port].given = given;
    }
    return true;
}

static bool match_keyword(call *self, PyObject *name, PyObject *value)
{
    PyObject *found = PyDict_GetItemWithError(self->graph->positions, name);
    if (!found && PyUnicode_CompareWithASCIIString(name, "out") == 0)
        return value == Py_None || match_outputs(self, value);
    if (!found)
        return wrong_arguments(self, "there is no input or size named {!r}", name);

    long position = PyLong_AsLong(found);
    if (position >= self->input_count) {
        Py_ssize_t size = PyNumber_AsSsize_t(value, PyExc_OverflowError);
        self->sizes[position - self->input_count] = size;
        return size >= 0 ||
               (!PyErr_Occurred() && wrong_arguments(self, "size {!r} is negative", name));
    }
    if (self->ports[position].given)
        return wrong_arguments(self, "{!r} is given twice", name);
    self->ports[position].given = value;
    return true;
}

static bool match_arguments(call *self, PyObject *const *values, Py_ssize_t count, PyObject *names)
{
    if (count > self->input_count)
        return wrong_arguments(self, "there are too many arguments", NULL);
    for (Py_ssize_t i = 0; i < count; i++)
        self->ports[i].given = values[i];
    for (Py_ssize_t i = 0; names && i < PyTuple_GET_SIZE(names); i++)
        if (!match_keyword(self, PyTuple_GET_ITEM(names, i), values[count + i]))
            return false;

    for (int port = 0; port < self->port_count; port++) {
        port_state *state = &self->ports[port];
        if (!state->given && port < self->input_count)
            return wrong_arguments(self, "{0.name!r} is missing",
                                   PyTuple_GET_ITEM(self->graph->inputs, port));
        if (state->given && !og_python_view(self->graph, port, state->given, is_written(self, port),
                                            &state->tensor))
            return false;
    }
    return true;
}

PyObject *og_python_list(const int64_t *values, int count)
{
    PyObject *list = PyList_New(count);
    for (int i = 0; list && i < count; i++)
        PyList_SET_ITEM(list, i, PyLong_FromLongLong(values[i]));
    return list;
}

static bool wrong_shape(const call *self, int port)
{
    const og_python_tensor *tensor = &self->ports[port].tensor;
    const og_tensor_descriptor *wanted = og_python_port(self->graph, port);
    bool is_piece = wanted->layout && tensor->rank == wanted->rank;
    Py_XDECREF(
        PyObject_CallMethod(self->graph->support, "refuse_shape", "OiNNN", self->graph, port,
                            og_python_list(tensor->shape, tensor->rank),
                            og_python_list(self->ports[port].expected, is_piece ? tensor->rank : 0),
                            og_python_list(self->sizes, self->descriptor->size_count)));
    return false;
}

static bool find_sizes(call *self)
{
    for (int port = 0; port < self->port_count; port++) {
        const og_tensor_descriptor *wanted = og_python_port(self->graph, port);
        const og_python_tensor *tensor = &self->ports[port].tensor;
        if (tensor->owner && tensor->rank != wanted->rank)
            return wrong_shape(self, port);
        for (int axis = 0; axis < tensor->rank && !wanted->layout; axis++) {
            int64_t size = wanted->extents[axis].size;
            if (size >= 0 && self->sizes[size] == UNKNOWN)
                self->sizes[size] = tensor->shape[axis];
        }
    }
    for (int i = 0; i < self->descriptor->size_count; i++)
        if (self->sizes[i] == UNKNOWN)
            return wrong_arguments(self,
                                   self->graph->withdraw
                                       ? "a piece does not show size {!r}, so pass it by name"
                                       : "no input shows size {!r}, so pass it by name",
                                   PyTuple_GET_ITEM(self->graph->sizes, i));
    return true;
}

/* Finds the shapes of the ports in [first, last), and checks those of the tensors given. The
 * library is asked only if an extent is more than a constant or a size. */
static bool check_shapes(call *self, int first, int last, og_mode mode)
{
    bool all_plain = !self->graph->withdraw;
    for (int port = first; port < last; port++) {
        const og_tensor_descriptor *wanted = og_python_port(self->graph, port);
        int64_t *expected = self->shapes[port - first] = self->ports[port].expected;
        for (int axis = 0; axis < wanted->rank; axis++) {
            const og_extent_descriptor *extent = &wanted->extents[axis];
            expected[axis] = extent->size >= 0 ? self->sizes[extent->size] : extent->value;
            all_plain &= expected[axis] >= 0;
        }
    }
    if (!all_plain && !ask(self, mode))
        return false;

    for (int port = first; port < last; port++) {
        const port_state *state = &self->ports[port];
        const og_extent_descriptor *extents = og_python_port(self->graph, port)->extents;
        for (int axis = 0; axis < state->tensor.rank; axis++)
            if (state->tensor.shape[axis] != state->expected[axis] &&
                strcmp(extents[axis].text, OG_ANY_EXTENT) != 0)
                return wrong_shape(self, port);
    }
    return true;
}

/* Pieces are found without reading any data, if no output's is asked for. */
static bool check_input_shapes(call *self)
{
    for (int port = 0; self->graph->withdraw && port < self->port_count; port++) {
        self->arguments[port] = self->ports[port].expected;
        self->shapes[port] = NULL;
    }
    return check_shapes(self, 0, self->input_count,
                        self->graph->withdraw ? OG_MODE_PIECES : OG_MODE_INPUT_SHAPES);
}

static bool enter_gpu(const call *self, bool *pushed)
{
    int first = -1;
    for (int port = 0; port < self->port_count; port++) {
        const og_python_tensor *tensor = &self->ports[port].tensor;
        first = first < 0 && tensor->on_device ? port : first;
        if (tensor->on_device && tensor->gpu != self->ports[first].tensor.gpu) {
            PyErr_Format(PyExc_ValueError, "'%s' is on GPU %d, but '%s' is on GPU %d",
                         og_python_port(self->graph, first)->name, self->ports[first].tensor.gpu,
                         og_python_port(self->graph, port)->name, tensor->gpu);
            return false;
        }
    }
    return first < 0 || og_python_enter_gpu(self->ports[first].tensor.gpu, pushed);
}

/* Kernels rely on what they write overlapping nothing else. */
static bool check_overlap(const call *self)
{
    for (int port = 0; port < self->port_count; port++) {
        const og_python_tensor *written = &self->ports[port].tensor;
        if (!is_written(self, port) || !self->ports[port].given)
            continue;
        for (int other = 0; other < self->port_count; other++) {
            const og_python_tensor *read = &self->ports[other].tensor;
            uintptr_t a = (uintptr_t)written->data, b = (uintptr_t)read->data;
            if (other != port && written->bytes && read->bytes && a < b + read->bytes &&
                b < a + written->bytes) {
                PyErr_Format(PyExc_ValueError, "'%s' is written, so it may not overlap '%s'",
                             og_python_port(self->graph, port)->name,
                             og_python_port(self->graph, other)->name);
                return false;
            }
        }
    }
    return true;
}

/* For a GPU, a tensor in the host's memory is given a copy on the device. */
static bool place(call *self, int port, void **argument)
{
    port_state *state = &self->ports[port];
    const og_device *device = self->descriptor->device;
    *argument = state->tensor.data;
    if (!device || state->tensor.on_device || og_python_port(self->graph, port)->by_value)
        return true;
    og_context *context = self->graph->context;
    og_status status = device->allocate(context, state->tensor.bytes, &state->staged);
    *argument = state->staged;
    if (status == OG_OK && port < self->input_count)
        status = device->copy(context, state->staged, state->tensor.data, state->tensor.bytes,
                              OG_HOST_TO_DEVICE);
    return og_python_succeeded(self->graph, status);
}

static bool place_all(call *self)
{
    void **next = self->arguments;
    for (int port = 0; port < self->input_count; port++)
        if (!place(self, port, next++))
            return false;
    if (!check_shapes(self, self->input_count, self->port_count, OG_MODE_SHAPES))
        return false;
    for (int port = self->input_count; port < self->port_count; port++) {
        port_state *state = &self->ports[port];
        if (!has_tensor(self, port))
            continue;
        if (!state->given &&
            !og_python_allocate(self->graph, port, state->expected, &state->tensor))
            return false;
        if (!place(self, port, next++))
            return false;
    }
    return true;
}

static og_status run_without_gil(call *self)
{
    self->has_run = true;
    og_context *context = self->graph->context;
    const og_device *device = self->descriptor->device;
    PyThreadState *thread = PyEval_SaveThread();
    /* Another thread may have changed the data that the outputs were sized by. */
    og_mode mode = self->descriptor->sizes_follow_data ? OG_MODE_RUN_SIZED : OG_MODE_RUN;
    og_status status =
        self->descriptor->call(context, mode, self->sizes, self->arguments, (void *)self->shapes);
    if (device && status == OG_OK)
        status = device->synchronize(context);
    for (int port = 0; device && status == OG_OK && port < self->port_count; port++) {
        const port_state *state = &self->ports[port];
        if (state->staged && is_written(self, port))
            status = device->copy(context, state->tensor.data, state->staged, state->tensor.bytes,
                                  OG_DEVICE_TO_HOST);
    }
    PyEval_RestoreThread(thread);
    return status;
}

static PyObject *output_object(const call *self, int output)
{
    int partner = self->descriptor->outputs[output].partner;
    const port_state *state = &self->ports[partner >= 0 ? partner : self->input_count + output];
    PyObject *object = state->given ? state->given : state->tensor.owner;
    Py_XINCREF(object);
    return object;
}

static PyObject *collect_outputs(const call *self)
{
    if (self->descriptor->output_count == 1)
        return output_object(self, 0);
    PyObject *outputs = PyTuple_New(self->descriptor->output_count);
    for (int i = 0; outputs && i < self->descriptor->output_count; i++)
        PyTuple_SET_ITEM(outputs, i, output_object(self, i));
    return outputs;
}

static PyObject *perform(call *self, PyObject *const *values, Py_ssize_t count, PyObject *names)
{
    memset(self->ports, 0, (size_t)self->port_count * sizeof *self->ports);
    for (int i = 0; i < self->descriptor->size_count; i++)
        self->sizes[i] = UNKNOWN;

    bool ok = match_arguments(self, values, count, names) && find_sizes(self) &&
              og_python_lock(self->graph);
    if (ok) {
        bool pushed = false;
        ok = check_input_shapes(self) && check_overlap(self) && enter_gpu(self, &pushed) &&
             place_all(self) && og_python_succeeded(self->graph, run_without_gil(self));
        for (int port = 0; port < self->port_count; port++)
            if (self->ports[port].staged)
                self->descriptor->device->release(self->graph->context, self->ports[port].staged);
        if (pushed)
            og_python_leave_gpu();
        og_python_unlock(self->graph);
    }
    if (!ok && !self->has_run && self->graph->withdraw)
        og_python_withdraw(self->graph, self->question_failed);
    PyObject *outputs = ok ? collect_outputs(self) : NULL;
    for (int port = 0; port < self->port_count; port++)
        Py_XDECREF(self->ports[port].tensor.owner);
    return outputs;
}

PyObject *og_python_call(PyObject *self, PyObject *const *values, size_t count, PyObject *names)
{
    og_python_graph *graph = (og_python_graph *)self;
    const og_graph_descriptor *descriptor = graph->descriptor;
    if (descriptor->rank_count && !graph->withdraw)
        return PyErr_Format(
            PyExc_TypeError,
            "'%s' is spread over MPI ranks, and has to be built again for Python to call it",
            descriptor->name);

    assert(descriptor->input_count >= 0 && descriptor->output_count >= 0);
    port_state ports[FEW];
    int64_t sizes[FEW], *shapes[FEW];
    void *arguments[FEW];
    call state = {.graph = graph,
                  .descriptor = descriptor,
                  .input_count = descriptor->input_count,
                  .port_count = descriptor->input_count + descriptor->output_count,
                  .ports = ports,
                  .sizes = sizes,
                  .arguments = arguments,
                  .shapes = shapes};
    size_t most = (size_t)Py_MAX(state.port_count, descriptor->size_count);
    if (most <= FEW)
        return perform(&state, values, PyVectorcall_NARGS(count), names);

    state.ports = PyMem_New(port_state, most);
    state.sizes = PyMem_New(int64_t, most);
    state.arguments = PyMem_New(void *, most);
    state.shapes = PyMem_New(int64_t *, most);
    PyObject *outputs = state.ports && state.sizes && state.arguments && state.shapes
                            ? perform(&state, values, PyVectorcall_NARGS(count), names)
                            : PyErr_NoMemory();
    PyMem_Free(state.ports);
    PyMem_Free(state.sizes);
    PyMem_Free((void *)state.arguments);
    PyMem_Free((void *)state.shapes);
    return outputs;
}
