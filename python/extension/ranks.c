/* Graphs that are spread over MPI ranks. */
#include "python/extension/extension.h"

void og_python_withdraw(og_python_graph *graph, bool library_failed)
{
    PyObject *type, *error, *trace;
    PyErr_Fetch(&type, &error, &trace);
    PyErr_NormalizeException(&type, &error, &trace);
    PyObject *text = library_failed ? NULL : PyObject_Str(error);
    const char *reason = text ? PyUnicode_AsUTF8(text) : NULL;
    PyErr_Clear();
    if (og_python_lock(graph)) {
        PyThreadState *thread = PyEval_SaveThread();
        graph->withdraw(graph->context, reason || library_failed ? reason : "a bad argument");
        PyEval_RestoreThread(thread);
        og_python_unlock(graph);
    }
    Py_XDECREF(text);
    PyErr_Restore(type, error, trace);
}

typedef int64_t geometry[3 * OG_PYTHON_MAX_RANK];

static bool read_sizes(og_python_graph *graph, PyObject *given, int64_t *sizes)
{
    PyObject *ordered = PyObject_CallMethod(graph->support, "order_sizes", "OO", graph, given);
    for (int i = 0; ordered && i < graph->descriptor->size_count; i++)
        sizes[i] = PyLong_AsLongLong(PyList_GET_ITEM(ordered, i));
    Py_XDECREF(ordered);
    return !PyErr_Occurred();
}

static PyObject *as_slices(og_python_graph *graph, geometry *pieces, int count)
{
    PyObject *all = PyDict_New();
    for (int port = 0; all && port < count; port++) {
        const og_tensor_descriptor *tensor = og_python_port(graph, port);
        PyObject *slices =
            PyObject_CallMethod(graph->support, "as_slices", "NN",
                                og_python_list(pieces[port] + tensor->rank, tensor->rank),
                                og_python_list(pieces[port], tensor->rank));
        if (!slices || PyDict_SetItemString(all, tensor->name, slices) != 0)
            Py_CLEAR(all);
        Py_XDECREF(slices);
    }
    return all;
}

/* No data is read, so outputs are left out if their sizes might depend on any. */
static PyObject *ask_for_pieces(og_python_graph *graph, const int64_t *sizes, geometry *pieces,
                                void **arguments, int64_t **places)
{
    const og_graph_descriptor *descriptor = graph->descriptor;
    int count = descriptor->input_count + descriptor->output_count;
    for (int i = 0; i < descriptor->input_count; i++) {
        arguments[i] = pieces[i];
        count = descriptor->inputs[i].sets_a_size ? descriptor->input_count : count;
    }
    for (int port = 0; port < count; port++)
        places[port] = pieces[port];
    if (!og_python_lock(graph))
        return NULL;
    bool ok = og_python_succeeded(
        graph, descriptor->call(graph->context, OG_MODE_PIECES, sizes, arguments, (void *)places));
    og_python_unlock(graph);
    return ok ? as_slices(graph, pieces, count) : NULL;
}

PyObject *og_python_pieces(PyObject *self, PyObject *none, PyObject *given)
{
    og_python_graph *graph = (og_python_graph *)self;
    const og_graph_descriptor *descriptor = graph->descriptor;
    if (!graph->withdraw || PyTuple_GET_SIZE(none))
        return PyErr_Format(PyExc_TypeError,
                            "pieces() takes the sizes of a graph with placements, by name");
    size_t count = (size_t)descriptor->input_count + (size_t)descriptor->output_count;
    int64_t *sizes = PyMem_Calloc((size_t)descriptor->size_count, sizeof *sizes);
    geometry *pieces = PyMem_Calloc(count, sizeof *pieces);
    void **arguments = (void **)PyMem_Calloc(count, sizeof(void *));
    int64_t **places = (int64_t **)PyMem_Calloc(count, sizeof(void *));
    PyObject *answer = NULL;
    if (!sizes || !pieces || !arguments || !places)
        PyErr_NoMemory();
    else if (read_sizes(graph, given ? given : Py_None, sizes))
        answer = ask_for_pieces(graph, sizes, pieces, arguments, places);
    PyMem_Free(sizes);
    PyMem_Free(pieces);
    PyMem_Free((void *)arguments);
    PyMem_Free((void *)places);
    return answer;
}
