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

enum { DL_CPU = 1, DL_CUDA = 2, DL_CUDA_HOST = 3 };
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

/* The capsule is never marked as consumed, so its own destructor releases the tensor. */
static bool view_dlpack(const og_python_graph *graph, int port, PyObject *value,
                        og_python_tensor *tensor)
{
    PyObject *capsule = PyObject_CallMethod(value, "__dlpack__", NULL);
    const dl_tensor *given = capsule ? PyCapsule_GetPointer(capsule, "dltensor") : NULL;
    if (!given) {
        /* The slow path may yet manage, and otherwise raises an error of its own. */
        PyErr_Clear();
        Py_XDECREF(capsule);
        return false;
    }

    const og_tensor_descriptor *wanted = og_python_port(graph, port);
    bool on_device = given->device_type == DL_CUDA;
    bool usable = given->code == dl_types[wanted->type].code &&
                  given->bits == dl_types[wanted->type].bits && given->lanes == 1 &&
                  (on_device ? graph->descriptor->device && !wanted->by_value
                             : given->device_type == DL_CPU || given->device_type == DL_CUDA_HOST);
    int64_t count = 1;
    for (int axis = given->rank - 1; axis >= 0; axis--) {
        usable &= !given->strides || given->shape[axis] <= 1 || given->strides[axis] == count;
        count *= given->shape[axis];
    }
    size_t width = dl_types[wanted->type].bits / 8;
    char *data = given->data ? given->data + given->byte_offset : NULL;
    if (!usable || (uintptr_t)data % width) {
        Py_DECREF(capsule);
        return false;
    }
    *tensor = (og_python_tensor){capsule,  data, given->shape, given->rank, (size_t)count * width,
                                 on_device};
    return true;
}

bool og_python_view(og_python_graph *graph, int port, PyObject *value, bool written,
                    og_python_tensor *tensor)
{
    PyArray_Descr *dtype = dtype_of(graph, port);
    bool is_number = PyFloat_Check(value) || PyLong_Check(value);
    if (PyArray_Check(value)) {
        if (is_usable_array((PyArrayObject *)value, dtype, written)) {
            Py_INCREF(value);
            return hold_array(value, tensor);
        }
    } else if (is_number && !written && dtype->kind == 'f') {
        Py_INCREF(dtype);
        return hold_array(PyArray_FromAny(value, dtype, 0, 0, NPY_ARRAY_CARRAY_RO, NULL), tensor);
    } else if (!is_number && view_dlpack(graph, port, value, tensor)) {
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
