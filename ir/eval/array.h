/* Reading and copying strided arrays, for the evaluator. */
#ifndef OG_IR_EVAL_ARRAY_H
#define OG_IR_EVAL_ARRAY_H

#include "ir/eval/eval.h"

int64_t og_array_count(const og_array *array);
void og_set_row_major_strides(og_array *array);

/* Gives `array`, whose dtype and shape are set, room of its own. */
void og_array_allocate(og_arena *arena, og_array *array);
/* Into an array that was allocated, or a part of one. The shape is `from`'s. */
void og_array_copy(const og_array *to, const og_array *from);
/* Sets one element of an array that was allocated. */
void og_array_store(const og_array *array, int64_t offset, og_scalar value);
og_scalar og_array_load(const og_array *array, int64_t offset);

/* The part of `array` from `start` on along one axis. */
og_array og_array_from(og_array array, int axis, int64_t start);
/* The same elements with some axes moved to the end. */
og_array og_array_axes_last(const og_array *array, og_axis_set axes);

/* One row of each of several arrays. The strides are in elements. */
typedef struct og_rows {
    int64_t length;
    char *data[3];
    int64_t strides[3];
} og_rows;

/* Visits the elements of up to three arrays that have the first's shape, a long row at a time and
 * in no particular order. */
void og_visit_rows(const og_array *arrays, int count,
                   void (*visit)(void *state, const og_rows *rows), void *state);

/* Goes through an array in row-major order, and then round again. Set `array` to begin. */
typedef struct og_cursor {
    const og_array *array;
    int64_t index[OG_MAX_RANK + 1], offset;
} og_cursor;

/* The current element's offset; then moves on. */
int64_t og_cursor_step(og_cursor *cursor);
og_scalar og_cursor_next(og_cursor *cursor);

#endif
