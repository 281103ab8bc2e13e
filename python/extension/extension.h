/* opgraph._core: loads a compiled library and calls its graphs. It is in C so that a call with
 * NumPy arrays of the right kind runs no Python; all others go through opgraph._support first. */
#ifndef OG_PYTHON_EXTENSION_H
#define OG_PYTHON_EXTENSION_H

#define PY_SSIZE_T_CLEAN
#include <Python.h>

#define NPY_NO_DEPRECATED_API NPY_1_7_API_VERSION
#define PY_ARRAY_UNIQUE_SYMBOL og_numpy_api
#ifndef OG_IMPORTS_NUMPY
#define NO_IMPORT_ARRAY
#endif
#include <numpy/arrayobject.h>

#include "runtime/mpi/abi.h"

enum { OG_PYTHON_MAX_RANK = 16 };

/* opgraph.Graph */
typedef struct og_python_graph {
    PyObject ob_base;
    vectorcallfunc vectorcall;
    PyObject *library; /* a capsule that keeps it loaded */
    PyObject *support; /* the module opgraph._support */
    PyObject *name, *sizes, *inputs, *outputs;
    PyObject *positions;    /* of each input, and after them of each size, by name */
    PyObject *dtypes;       /* NumPy's, for each input and then each output */
    PyObject *communicator; /* the bytes of an MPI_Comm, and its owner; or None */
    const og_graph_descriptor *descriptor;
    og_context *context;     /* NULL for the default one, */
    PyThread_type_lock lock; /* which needs no lock */
    /* For making the context again in the child of a fork: */
    int threads;
    uint64_t seed;
    unsigned forks;
    __typeof__(og_context_destroy) *destroy_context;
    __typeof__(og_context_set_seed) *set_seed;
    __typeof__(og_last_error) *last_error;
    __typeof__(og_mpi_withdraw) *withdraw; /* NULL unless it is spread over ranks */
} og_python_graph;

/* A dense tensor that belongs to a Python object. */
typedef struct og_python_tensor {
    PyObject *owner; /* a reference that keeps `data` alive */
    void *data;
    const int64_t *shape;
    int rank;
    size_t bytes;
    bool on_device;
    int gpu; /* which that is */
} og_python_tensor;

/* Views `value` as the tensor at `port`, which counts inputs and then outputs. An input that is
 * only read is copied if it has to be. False with an exception set. */
bool og_python_view(og_python_graph *graph, int port, PyObject *value, bool written,
                    og_python_tensor *tensor);
/* A new NumPy array. */
bool og_python_allocate(og_python_graph *graph, int port, const int64_t *shape,
                        og_python_tensor *tensor);

static inline const og_tensor_descriptor *og_python_port(const og_python_graph *graph, int port)
{
    int input_count = graph->descriptor->input_count;
    return port < input_count ? &graph->descriptor->inputs[port]
                              : &graph->descriptor->outputs[port - input_count];
}

PyObject *og_python_call(PyObject *self, PyObject *const *values, size_t count, PyObject *names);

/* Raises the library's error, unless `status` is OG_OK. */
bool og_python_succeeded(og_python_graph *graph, og_status status);
PyObject *og_python_list(const int64_t *values, int count);

/* Graph.pieces */
PyObject *og_python_pieces(PyObject *self, PyObject *none, PyObject *given);
/* With an exception set, makes the other ranks' calls fail with its text. */
void og_python_withdraw(og_python_graph *graph, bool library_failed);

/* Makes a GPU's context current if none of its is, and then sets `pushed`: leave it afterwards. */
bool og_python_enter_gpu(int ordinal, bool *pushed);
void og_python_leave_gpu(void);

/* A graph's own context serves one call at a time. Both need the GIL. False with an exception set.
 */
bool og_python_lock(og_python_graph *graph);
void og_python_unlock(og_python_graph *graph);

#endif
