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

#include "runtime/opgraph_runtime.h"

enum { OG_PYTHON_MAX_RANK = 16 };

/* opgraph.Graph */
typedef struct og_python_graph {
    PyObject ob_base;
    vectorcallfunc vectorcall;
    PyObject *library; /* a capsule that keeps it loaded */
    PyObject *support; /* the module opgraph._support */
    PyObject *name, *sizes, *inputs, *outputs;
    PyObject *positions; /* of each input, and after them of each size, by name */
    PyObject *dtypes;    /* NumPy's, for each input and then each output */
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
} og_python_graph;

/* A dense tensor that belongs to a Python object. */
typedef struct og_python_tensor {
    PyObject *owner; /* a reference that keeps `data` alive */
    void *data;
    const int64_t *shape;
    int rank;
    size_t bytes;
    bool on_device;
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

/* A graph's own context serves one call at a time. Both need the GIL. False with an exception set.
 */
bool og_python_lock(og_python_graph *graph);
void og_python_unlock(og_python_graph *graph);

#endif
