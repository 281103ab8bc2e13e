/* Finds the memory behind NumPy arrays and DLPack tensors. */
#include "python/extension/extension.h"

_Static_assert(sizeof(npy_intp) == sizeof(int64_t), "shapes are shared with NumPy");

/* The beginning of DLPack's DLManagedTensor. */
typedef struct dl_tensor {
    char *data;
    int32_t device_type, device_id;
    int32_t rank;
    uint8_t code, bits;
    uint16_t lanes;
    const int64_t *shape, *strides;
    uint64_t byte_offset;
} dl_tensor;

/* DLManagedTensorVersioned, and the beginning of DLPackExchangeAPI. */
typedef struct dl_versioned {
    uint32_t major, minor;
    void *manager;
    void (*release)(struct dl_versioned *self);
    uint64_t flags;
    dl_tensor tensor;
} dl_versioned;

typedef struct dl_exchange {
    uint32_t major, minor;
    void *older, *allocate;
    int (*export_tensor)(void *object, dl_versioned **exported);
} dl_exchange;

enum { DL_CPU = 1, DL_CUDA = 2, DL_CUDA_HOST = 3, DL_CUDA_MANAGED = 13 };
enum { DL_READ_ONLY = 1, DL_COPIED = 2 };
enum { DL_INT = 0, DL_UINT = 1, DL_FLOAT = 2, DL_BFLOAT = 4, DL_BOOL = 6 };

static const struct {
    uint8_t code, bits;
} dl_types[] = {
    [OG_TYPE_BOOL] = {DL_BOOL, 8},    [OG_TYPE_I8] = {DL_INT, 8},
    [OG_TYPE_I16] = {DL_INT, 16},     [OG_TYPE_I32] = {DL_INT, 32},
    [OG_TYPE_I64] = {DL_INT, 64},     [OG_TYPE_U8] = {DL_UINT, 8},
    [OG_TYPE_U16] = {DL_UINT, 16},    [OG_TYPE_U32] = {DL_UINT, 32},
    [OG_TYPE_U64] = {DL_UINT, 64},    [OG_TYPE_F16] = {DL_FLOAT, 16},
    [OG_TYPE_BF16] = {DL_BFLOAT, 16}, [OG_TYPE_F32] = {DL_FLOAT, 32},
    [OG_TYPE_F64] = {DL_FLOAT, 64},
};

static PyArray_Descr *dtype_of(const og_python_graph *graph, int port)
{
    return (PyArray_Descr *)PyTuple_GET_ITEM(graph->dtypes, port);
}

/* Takes over the reference to `owner`, which is NULL after an exception. */
static bool hold_array(PyObject *owner, og_python_tensor *tensor)
{
    PyArrayObject *array = (PyArrayObject *)owner;
    if (array)
        *tensor = (og_python_tensor){.owner = owner,
                                     .data = PyArray_DATA(array),
                                     .shape = (const int64_t *)PyArray_DIMS(array),
                                     .rank = PyArray_NDIM(array),
                                     .bytes = (size_t)PyArray_NBYTES(array)};
    return array != NULL;
}

static bool is_usable_array(PyArrayObject *array, PyArray_Descr *dtype, bool written)
{
    return (PyArray_DESCR(array) == dtype || PyArray_EquivTypes(PyArray_DESCR(array), dtype)) &&
           PyArray_CHKFLAGS(array, written ? NPY_ARRAY_CARRAY : NPY_ARRAY_CARRAY_RO);
}

static void release_versioned(PyObject *capsule)
{
    dl_versioned *exported = PyCapsule_GetPointer(capsule, NULL);
    if (exported->release)
        exported->release(exported);
}

/* DLPack's C interface is much cheaper than the method. It waits for no stream and asks no leave to
 * write, so it serves only for reading the host's memory. */
static PyObject *export_quickly(PyObject *value, const dl_tensor **tensor)
{
    PyObject *table =
        PyObject_GetAttrString((PyObject *)Py_TYPE(value), "__dlpack_c_exchange_api__");
    const dl_exchange *exchange = table ? PyCapsule_GetPointer(table, "dlpack_exchange_api") : NULL;
    Py_XDECREF(table);
    dl_versioned *exported;
    if (!exchange || exchange->major != 1 || exchange->export_tensor(value, &exported) != 0)
        return NULL;
    PyObject *capsule = PyCapsule_New(exported, NULL, release_versioned);
    *tensor = &exported->tensor;
    if (exported->major != 1 || exported->tensor.device_type != DL_CPU)
        Py_CLEAR(capsule);
    return capsule;
}

/* PyTorch negates some views lazily, and exports their memory as it is. */
static bool is_negated(PyObject *value)
{
    PyObject *answer =
        PyObject_HasAttrString(value, "is_neg") ? PyObject_CallMethod(value, "is_neg", NULL) : NULL;
    Py_XDECREF(answer);
    return answer == Py_True;
}

static const dl_tensor *open_capsule(PyObject *capsule, bool written)
{
    if (!PyCapsule_IsValid(capsule, "dltensor_versioned"))
        return PyCapsule_GetPointer(capsule, "dltensor");
    const dl_versioned *exported = PyCapsule_GetPointer(capsule, "dltensor_versioned");
    bool is_usable =
        exported->major == 1 && !(written && exported->flags & (DL_READ_ONLY | DL_COPIED));
    return is_usable ? &exported->tensor : NULL;
}

/* An object that keeps the tensor alive; or NULL, with no exception, since the slow path may yet
 * manage. The method's capsule is never marked as consumed, so it releases the tensor itself. */
static PyObject *export_tensor(const og_python_graph *graph, PyObject *value, bool written,
                               const dl_tensor **tensor)
{
    if (is_negated(value))
        return NULL;
    PyErr_Clear();
    PyObject *capsule = written ? NULL : export_quickly(value, tensor);
    if (capsule)
        return capsule;
    PyErr_Clear();
    capsule = PyObject_CallMethod(graph->support, "export", "Oi", value, written);
    *tensor = capsule ? open_capsule(capsule, written) : NULL;
    PyErr_Clear();
    if (!*tensor)
        Py_CLEAR(capsule);
    return capsule;
}

static bool view_dlpack(const og_python_graph *graph, int port, PyObject *value, bool written,
                        og_python_tensor *tensor)
{
    const dl_tensor *given;
    PyObject *capsule = export_tensor(graph, value, written, &given);
    if (!capsule)
        return false;

    const og_tensor_descriptor *wanted = og_python_port(graph, port);
    bool on_device = given->device_type == DL_CUDA || given->device_type == DL_CUDA_MANAGED;
    bool usable = given->code == dl_types[wanted->type].code &&
                  given->bits == dl_types[wanted->type].bits && given->lanes == 1 &&
                  (on_device ? graph->descriptor->device && !wanted->by_value
                             : given->device_type == DL_CPU || given->device_type == DL_CUDA_HOST);
    int64_t count = 1;
    bool is_dense = true;
    for (int axis = given->rank - 1; axis >= 0; axis--) {
        is_dense &= !given->strides || given->shape[axis] <= 1 || given->strides[axis] == count;
        count *= given->shape[axis];
    }
    size_t width = dl_types[wanted->type].bits / 8;
    char *data = given->data ? given->data + given->byte_offset : NULL;
    if (!usable || (count && !is_dense) || (uintptr_t)data % width) {
        Py_DECREF(capsule);
        return false;
    }
    *tensor = (og_python_tensor){
        capsule,         data, given->shape, given->rank, (size_t)count * width, on_device,
        given->device_id};
    return true;
}

/* Whether NumPy's conversion of this number is the one that the slow path would make. */
static bool converts_plainly(PyObject *value, PyArray_Descr *dtype)
{
    if (PyBool_Check(value))
        return dtype->kind == 'b';
    if (PyFloat_Check(value))
        return dtype->kind == 'f';
    if (PyArray_IsScalar(value, Generic))
        return Py_TYPE(value) == dtype->typeobj;
    if (!PyLong_Check(value))
        return false;
    int overflow;
    long long number = PyLong_AsLongLongAndOverflow(value, &overflow);
    if (dtype->kind != 'i' && dtype->kind != 'u')
        return dtype->kind == 'f';
    int bits = 8 * (int)PyDataType_ELSIZE(dtype) - (dtype->kind == 'i');
    if (overflow || number < 0)
        return !overflow && dtype->kind == 'i' && number >> bits == -1;
    return bits == 64 || number >> bits == 0;
}

bool og_python_view(og_python_graph *graph, int port, PyObject *value, bool written,
                    og_python_tensor *tensor)
{
    PyArray_Descr *dtype = dtype_of(graph, port);
    if (PyArray_Check(value)) {
        if (is_usable_array((PyArrayObject *)value, dtype, written)) {
            Py_INCREF(value);
            return hold_array(value, tensor);
        }
    } else if (!written && converts_plainly(value, dtype)) {
        Py_INCREF(dtype);
        int flags = NPY_ARRAY_CARRAY_RO | NPY_ARRAY_FORCECAST;
        return hold_array(PyArray_FromAny(value, dtype, 0, 0, flags, NULL), tensor);
    } else if (view_dlpack(graph, port, value, written, tensor)) {
        return true;
    }
    return hold_array(PyObject_CallMethod(graph->support, written ? "refuse_unwritable" : "convert",
                                          "OiO", graph, port, value),
                      tensor);
}

bool og_python_allocate(og_python_graph *graph, int port, const int64_t *shape,
                        og_python_tensor *tensor)
{
    PyArray_Descr *dtype = dtype_of(graph, port);
    Py_INCREF(dtype);
    return hold_array(PyArray_NewFromDescr(&PyArray_Type, dtype, og_python_port(graph, port)->rank,
                                           (const npy_intp *)shape, NULL, NULL, 0, NULL),
                      tensor);
}
