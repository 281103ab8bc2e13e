#include "ir/eval/array.h"

#include <string.h>

int64_t og_array_count(const og_array *array)
{
    uint64_t count = 1; /* unsigned, since huge extents may come before a 0 */
    for (int axis = 0; axis < array->rank; axis++)
        count *= (uint64_t)array->shape[axis];
    return (int64_t)count;
}

void og_set_row_major_strides(og_array *array)
{
    int64_t stride = og_array_count(array) != 0;
    for (int axis = array->rank - 1; axis >= 0; axis--) {
        array->strides[axis] = stride;
        stride *= array->shape[axis];
    }
}

static bool is_dense(const og_array *array)
{
    og_array dense = *array;
    og_set_row_major_strides(&dense);
    for (int axis = 0; axis < array->rank; axis++)
        if (array->shape[axis] != 1 && array->strides[axis] != dense.strides[axis])
            return false;
    return true;
}

void og_array_allocate(og_arena *arena, og_array *array)
{
    og_set_row_major_strides(array);
    array->data =
        og_alloc(arena, (size_t)og_array_count(array), (size_t)og_dtype_bytes(array->dtype));
}

og_array og_array_of(const og_tensor *tensor)
{
    og_array array = {.dtype = tensor->dtype, .rank = tensor->rank, .data = tensor->data};
    memcpy(array.shape, tensor->shape, sizeof tensor->shape);
    og_set_row_major_strides(&array);
    return array;
}

const og_tensor *og_array_tensor(og_arena *arena, const og_array *array)
{
    og_array dense = *array;
    if (!is_dense(array)) {
        og_array_allocate(arena, &dense);
        og_array_copy(&dense, array);
    }
    og_tensor *tensor = OG_NEW(arena, og_tensor);
    *tensor = (og_tensor){.dtype = dense.dtype, .rank = dense.rank, .data = dense.data};
    memcpy(tensor->shape, dense.shape, (size_t)dense.rank * sizeof dense.shape[0]);
    return tensor;
}

/* Inlined with a constant `bytes`, each element is one move. */
static inline void copy_elements(char *to, int64_t to_step, const char *from, int64_t from_step,
                                 int64_t count, size_t bytes)
{
    for (int64_t i = 0; i < count; i++)
        memcpy(to + i * to_step, from + i * from_step, bytes);
}

static void copy_from_axis(const og_array *to, const og_array *from, int axis, char *target,
                           const char *source)
{
    int64_t bytes = og_dtype_bytes(from->dtype), count = from->shape[axis];
    int64_t to_step = to->strides[axis] * bytes, from_step = from->strides[axis] * bytes;
    if (axis + 1 < from->rank)
        for (int64_t i = 0; i < count; i++)
            copy_from_axis(to, from, axis + 1, target + i * to_step, source + i * from_step);
    else if (to_step == bytes && from_step == bytes)
        memcpy(target, source, (size_t)(count * bytes));
    else if (bytes == 4)
        copy_elements(target, to_step, source, from_step, count, 4);
    else if (bytes == 1)
        copy_elements(target, to_step, source, from_step, count, 1);
    else if (bytes == 2)
        copy_elements(target, to_step, source, from_step, count, 2);
    else
        copy_elements(target, to_step, source, from_step, count, (size_t)bytes);
}

void og_array_copy(const og_array *to, const og_array *from)
{
    if (from->rank == 0)
        og_array_store(to, 0, og_array_load(from, 0));
    else if (og_array_count(from) != 0)
        copy_from_axis(to, from, 0, (char *)to->data, from->data);
}

void og_array_store(const og_array *array, int64_t offset, og_scalar value)
{
    int bytes = og_dtype_bytes(array->dtype);
    memcpy((char *)array->data + offset * bytes, &value.bits, (size_t)bytes);
}

og_scalar og_array_load(const og_array *array, int64_t offset)
{
    int bytes = og_dtype_bytes(array->dtype);
    og_scalar element = {.dtype = array->dtype};
    memcpy(&element.bits, array->data + offset * bytes, (size_t)bytes);
    if (array->dtype == OG_BOOL)
        element.bits = element.bits != 0;
    return element;
}

og_array og_array_from(og_array array, int axis, int64_t start)
{
    if (og_array_count(&array) != 0)
        array.data += start * array.strides[axis] * og_dtype_bytes(array.dtype);
    array.shape[axis] -= start;
    return array;
}

og_array og_array_axes_last(const og_array *array, og_axis_set axes)
{
    og_array moved = *array;
    int next = 0;
    for (og_axis_set last = 0; last < 2; last++) {
        for (int axis = 0; axis < array->rank; axis++) {
            if ((axes >> axis & 1) != last)
                continue;
            moved.shape[next] = array->shape[axis];
            moved.strides[next++] = array->strides[axis];
        }
    }
    return moved;
}

/* Makes one axis of any two that all the arrays go through together. The other is left 1 long. */
static void merge_axes(og_array *arrays, int count)
{
    int64_t *shape = arrays->shape;
    for (int inner = arrays->rank - 1, outer = inner - 1; outer >= 0; outer--) {
        bool together = true;
        for (int i = 0; i < count; i++)
            together &= arrays[i].strides[outer] == arrays[i].strides[inner] * shape[inner];
        if (together || shape[outer] == 1) {
            shape[inner] *= shape[outer];
            shape[outer] = 1;
        } else {
            inner = outer;
        }
    }
}

/* The densest of the first array's long axes, or else its longest. */
static int axis_for_rows(const og_array *array)
{
    enum { LONG = 16 };
    int best = 0;
    for (int axis = 1; axis < array->rank; axis++) {
        bool are_long = array->shape[axis] >= LONG && array->shape[best] >= LONG;
        if (are_long ? array->strides[axis] <= array->strides[best]
                     : array->shape[axis] > array->shape[best])
            best = axis;
    }
    return best;
}

void og_visit_rows(const og_array *arrays, int count,
                   void (*visit)(void *state, const og_rows *rows), void *state)
{
    og_array starts[3] = {0};
    og_cursor cursors[3] = {0};
    memcpy(starts, arrays, count * sizeof *arrays);
    merge_axes(starts, count);
    int axis = axis_for_rows(starts);
    og_rows rows = {.length = starts->rank ? starts->shape[axis] : 1};
    starts->shape[axis] = 1;
    for (int i = 0; i < count; i++) {
        memmove(starts[i].shape, starts->shape, sizeof starts->shape);
        starts[i].rank = starts->rank;
        rows.strides[i] = starts[i].strides[axis];
        cursors[i].array = &starts[i];
    }
    for (int64_t left = og_array_count(starts); left > 0; left--) {
        for (int i = 0; i < count; i++)
            rows.data[i] = (char *)starts[i].data +
                           og_cursor_step(&cursors[i]) * og_dtype_bytes(starts[i].dtype);
        visit(state, &rows);
    }
}

int64_t og_cursor_step(og_cursor *cursor)
{
    const og_array *array = cursor->array;
    int64_t offset = cursor->offset;
    for (int axis = array->rank - 1; axis >= 0; axis--) {
        cursor->offset += array->strides[axis];
        if (++cursor->index[axis] < array->shape[axis])
            break;
        cursor->offset -= array->strides[axis] * array->shape[axis];
        cursor->index[axis] = 0;
    }
    return offset;
}

og_scalar og_cursor_next(og_cursor *cursor)
{
    return og_array_load(cursor->array, og_cursor_step(cursor));
}
