/* The module, and the type of a graph. */
#define OG_IMPORTS_NUMPY
#include "python/extension/extension.h"

#include <dlfcn.h>
#include <pthread.h>
#include <structmember.h>

#ifndef Py_BEGIN_CRITICAL_SECTION /* before Python 3.13, the GIL does this */
#define Py_BEGIN_CRITICAL_SECTION(object) {
#define Py_END_CRITICAL_SECTION() }
#endif

#define FIND(handle, function) ((__typeof__(function) *)dlsym(handle, #function))

/* How many forks lie between this process and the one that imported the module. */
static unsigned forks;

static void count_fork(void)
{
    forks++;
}

static bool give_context(og_python_graph *graph)
{
    void *handle = PyCapsule_GetPointer(graph->library, NULL);
    og_context *context = FIND(handle, og_context_create)();
    PyThread_type_lock lock = context ? PyThread_allocate_lock() : NULL;
    if (!lock) {
        graph->destroy_context(context);
        PyErr_NoMemory();
        return false;
    }
    graph->context = context;
    graph->lock = lock;
    graph->forks = forks;
    PyObject *comm =
        graph->communicator == Py_None ? NULL : PyTuple_GET_ITEM(graph->communicator, 0);
    if (FIND(handle, og_context_set_threads)(context, graph->threads) != OG_OK ||
        (comm && FIND(handle, og_context_set_communicator)(
                     context, PyBytes_AS_STRING(comm), (size_t)PyBytes_GET_SIZE(comm)) != OG_OK))
        PyErr_SetString(PyExc_ValueError, graph->last_error(context));
    return !PyErr_Occurred();
}

/* Whether a thread that this process does not have was in a call when it was forked. */
static bool is_orphaned(og_python_graph *graph)
{
    if (graph->forks == forks || !graph->lock)
        return false;
    if (!PyThread_acquire_lock(graph->lock, NOWAIT_LOCK))
        return true;
    PyThread_release_lock(graph->lock);
    graph->forks = forks;
    return false;
}

bool og_python_lock(og_python_graph *graph)
{
    bool ok = true;
    if (!graph->lock)
        return true;
    Py_BEGIN_CRITICAL_SECTION(graph);
    /* The old context is in no state to be used, or even freed. */
    if (is_orphaned(graph) && (ok = give_context(graph)))
        graph->set_seed(graph->context, graph->seed);
    Py_END_CRITICAL_SECTION();
    if (ok && !PyThread_acquire_lock(graph->lock, NOWAIT_LOCK)) {
        PyThreadState *thread = PyEval_SaveThread();
        PyThread_acquire_lock(graph->lock, WAIT_LOCK);
        PyEval_RestoreThread(thread);
    }
    return ok;
}

void og_python_unlock(og_python_graph *graph)
{
    if (graph->lock)
        PyThread_release_lock(graph->lock);
}

static void destroy_graph(PyObject *self)
{
    og_python_graph *graph = (og_python_graph *)self;
    if (graph->lock && !is_orphaned(graph)) {
        graph->destroy_context(graph->context);
        PyThread_free_lock(graph->lock);
    }
    PyObject *held[] = {graph->name,    graph->sizes,     graph->inputs,
                        graph->outputs, graph->positions, graph->dtypes,
                        graph->support, graph->library,   graph->communicator};
    for (size_t i = 0; i < Py_ARRAY_LENGTH(held); i++)
        Py_XDECREF(held[i]);
    Py_TYPE(self)->tp_free(self);
}

static PyObject *represent_graph(PyObject *self)
{
    return PyObject_CallMethod(((og_python_graph *)self)->support, "represent", "O", self);
}

static PyObject *seed_graph(PyObject *self, PyObject *number)
{
    og_python_graph *graph = (og_python_graph *)self;
    PyObject *index = PyNumber_Index(number);
    uint64_t seed = index ? PyLong_AsUnsignedLongLong(index) : 0;
    Py_XDECREF(index);
    if (PyErr_Occurred() || !og_python_lock(graph))
        return NULL;
    graph->seed = seed;
    graph->set_seed(graph->context, seed);
    og_python_unlock(graph);
    Py_RETURN_NONE;
}

static PyMemberDef graph_members[] = {
    {"name", T_OBJECT_EX, offsetof(og_python_graph, name), READONLY, "The graph's name."},
    {"sizes", T_OBJECT_EX, offsetof(og_python_graph, sizes), READONLY, "Its named sizes."},
    {"inputs", T_OBJECT_EX, offsetof(og_python_graph, inputs), READONLY, "A Port for each input."},
    {"outputs", T_OBJECT_EX, offsetof(og_python_graph, outputs), READONLY, "And for each output."},
    {0},
};

static PyMethodDef graph_methods[] = {
    {"seed", seed_graph, METH_O, "Restarts the random generator from a seed."},
    {"pieces", (PyCFunction)(void (*)(void))og_python_pieces, METH_VARARGS | METH_KEYWORDS,
     "For the sizes given by name, the slices of each tensor that this rank holds."},
    {0},
};

static PyTypeObject graph_type = {
    /* clang-format off */
    PyVarObject_HEAD_INIT(NULL, 0)
        /* clang-format on */
        .tp_name = "opgraph.Graph",
    .tp_doc = "A compiled graph. Call it with its inputs, by position or by name, and optionally\n"
              "out=, an array or a tuple of them. It returns an array, or a tuple of several.",
    .tp_basicsize = sizeof(og_python_graph),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_VECTORCALL,
    .tp_vectorcall_offset = offsetof(og_python_graph, vectorcall),
    .tp_call = PyVectorcall_Call,
    .tp_dealloc = destroy_graph,
    .tp_repr = represent_graph,
    .tp_members = graph_members,
    .tp_methods = graph_methods,
};

/* A tuple of what `item` gives for each of `count` positions. */
static PyObject *make_tuple(PyObject *(*item)(const void *items, int i), const void *items,
                            int count)
{
    PyObject *tuple = PyTuple_New(count);
    for (int i = 0; tuple && i < count; i++) {
        PyObject *value = item(items, i);
        if (value)
            PyTuple_SET_ITEM(tuple, i, value);
        else
            Py_CLEAR(tuple);
    }
    return tuple;
}

static PyObject *describe_size(const void *names, int i)
{
    return PyUnicode_FromString(((const char *const *)names)[i]);
}

static PyObject *describe_extent(const void *extents, int i)
{
    const og_extent_descriptor *extent = (const og_extent_descriptor *)extents + i;
    return extent->value >= 0 ? PyLong_FromLongLong(extent->value)
                              : PyUnicode_FromString(extent->text);
}

static PyObject *describe_port(const void *ports, int i)
{
    const og_tensor_descriptor *port = (const og_tensor_descriptor *)ports + i;
    return Py_BuildValue("siNi", port->name, port->type,
                         make_tuple(describe_extent, port->extents, port->rank),
                         port->partner >= 0);
}

static bool describe_graph(og_python_graph *graph)
{
    const og_graph_descriptor *descriptor = graph->descriptor;
    PyObject *parts = PyObject_CallMethod(
        graph->support, "describe", "sNNN", descriptor->name,
        make_tuple(describe_size, (const void *)descriptor->size_names, descriptor->size_count),
        make_tuple(describe_port, descriptor->inputs, descriptor->input_count),
        make_tuple(describe_port, descriptor->outputs, descriptor->output_count));
    if (!parts)
        return false;
    PyObject **fields[] = {&graph->name,    &graph->sizes,     &graph->inputs,
                           &graph->outputs, &graph->positions, &graph->dtypes};
    for (size_t i = 0; i < Py_ARRAY_LENGTH(fields); i++) {
        *fields[i] = PyTuple_GET_ITEM(parts, i);
        Py_INCREF(*fields[i]);
    }
    Py_DECREF(parts);
    return true;
}

typedef struct opening {
    PyObject *library;
    const og_library_descriptor *descriptor;
    int threads;
    PyObject *communicator;
} opening;

static PyObject *make_graph(const void *state, int i)
{
    const opening *opened = state;
    og_python_graph *graph = (og_python_graph *)PyType_GenericAlloc(&graph_type, 0);
    if (!graph)
        return NULL;
    void *handle = PyCapsule_GetPointer(opened->library, NULL);
    Py_INCREF(opened->library);
    graph->library = opened->library;
    graph->threads = opened->threads;
    Py_INCREF(opened->communicator);
    graph->communicator = opened->communicator;
    graph->vectorcall = og_python_call;
    graph->descriptor = opened->descriptor->graphs[i];
    graph->destroy_context = FIND(handle, og_context_destroy);
    graph->set_seed = FIND(handle, og_context_set_seed);
    graph->last_error = FIND(handle, og_last_error);
    graph->withdraw = graph->descriptor->rank_count ? FIND(handle, og_mpi_withdraw) : NULL;
    graph->support = PyImport_ImportModule("opgraph._support");

    /* A GPU's work is asynchronous, so its errors need a context that no other call uses. */
    bool needs_context = opened->threads || graph->descriptor->device || graph->withdraw;
    if (!graph->support || !describe_graph(graph) || (needs_context && !give_context(graph)))
        Py_CLEAR(graph);
    return (PyObject *)graph;
}

static void unload(PyObject *library)
{
    dlclose(PyCapsule_GetPointer(library, NULL));
}

static PyObject *open_library(PyObject *module, PyObject *arguments)
{
    (void)module;
    const char *path;
    opening opened = {0};
    if (!PyArg_ParseTuple(arguments, "yiO", &path, &opened.threads, &opened.communicator))
        return NULL;
    void *handle = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    if (!handle)
        return PyErr_Format(PyExc_OSError, "%s", dlerror());
    opened.library = PyCapsule_New(handle, NULL, unload);
    if (!opened.library) {
        dlclose(handle);
        return NULL;
    }

    PyObject *graphs = NULL;
    opened.descriptor = dlsym(handle, "og_library");
    if (!opened.descriptor)
        PyErr_Format(PyExc_OSError, "%s was not built by opgraph", path);
    else if (opened.descriptor->version != OG_ABI_VERSION)
        PyErr_Format(PyExc_OSError, "%s has version %d of the interface, and this module has %d",
                     path, opened.descriptor->version, OG_ABI_VERSION);
    else
        graphs = make_tuple(make_graph, &opened, opened.descriptor->graph_count);
    Py_DECREF(opened.library);
    return graphs;
}

static PyMethodDef functions[] = {
    {"open_library", open_library, METH_VARARGS, "All of a library's graphs."},
    {0},
};

static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "opgraph._core", .m_size = -1,
                                 .m_methods = functions};

PyMODINIT_FUNC PyInit__core(void) /* NOLINT(bugprone-reserved-identifier) */
{
    import_array();
    PyObject *module = PyModule_Create(&definition);
    if (module && PyModule_AddType(module, &graph_type) != 0)
        Py_CLEAR(module);
#ifdef Py_GIL_DISABLED
    if (module)
        PyUnstable_Module_SetGIL(module, Py_MOD_GIL_NOT_USED);
#endif
    pthread_atfork(NULL, NULL, count_fork);
    return module;
}
