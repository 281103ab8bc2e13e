/* Evaluates one node, over whole arrays. */
#include "ir/eval/array.h"

#include <assert.h>
#include <inttypes.h>
#include <stdlib.h>

/* One node being evaluated. `result` begins with its dtype and shape. */
typedef struct job {
    og_evaluator *evaluator;
    og_arena *arena;
    const og_node *node;
    const og_array *const *operands;
    og_array result;
    int64_t count;
    const char *failure;
} job;

static int64_t symbol_value(void *state, const og_expr *symbol)
{
    const og_evaluator *evaluator = state;
    assert(evaluator->symbols);
    return evaluator->symbols[symbol->number];
}

static int64_t value_of(job *self, const og_expr *expr)
{
    int64_t value;
    if (og_expr_evaluate(expr, symbol_value, self->evaluator, &value))
        return value;
    self->failure = "a size overflows";
    return 0;
}

static void eval_fill(job *self, og_scalar value)
{
    self->result.data = og_copy(self->arena, &value.bits, 1, sizeof value.bits);
}

static void eval_iota(job *self)
{
    og_array_allocate(self->arena, &self->result);
    for (int64_t i = 0; i < self->count; i++)
        og_array_store(&self->result, i, (og_scalar){OG_I64, (uint64_t)i});
}

/* Changes x[0] into the result's bits. */
static void eval_element(const job *self, og_scalar *x)
{
    const og_node *node = self->node;
    const og_evaluator *evaluator = self->evaluator;
    if (node->op == OG_CAST)
        x[0] = og_scalar_cast(x[0], node->dtype);
    else if (node->op == OG_RANDOM)
        x[0].bits = og_eval_random(node->attributes.random, evaluator->seed, evaluator->call,
                                   og_scalar_to_int(x[0]));
    else if (node->op != OG_BITCAST)
        x[0] = og_eval_scalar(evaluator->graph->module, node->op, x);
}

/* By the second operand and then the first. A row is filled in when it is first met. */
typedef struct byte_table {
    const job *job;
    bool has_row[256];
    uint8_t results[256][256];
} byte_table;

static void look_up_bytes(void *state, const og_rows *rows)
{
    byte_table *table = state;
    og_dtype dtype = table->job->operands[0]->dtype;
    uint8_t *to = (uint8_t *)rows->data[0];
    const uint8_t *x = (uint8_t *)rows->data[1], *y = (uint8_t *)rows->data[2];
    int64_t to_step = rows->strides[0], x_step = rows->strides[1], y_step = rows->strides[2];
    for (int64_t left = rows->length; left > 0; left--, to += to_step, x += x_step, y += y_step) {
        for (int first = 0; !table->has_row[*y] && first < 256; first++) {
            og_scalar operands[3] = {{dtype, first}, {dtype, *y}};
            eval_element(table->job, operands);
            table->results[*y][first] = (uint8_t)operands[0].bits;
        }
        table->has_row[*y] = true;
        *to = table->results[*y][*x];
    }
}

/* Unpacking a quantised model's weights takes hundreds of millions of these. */
static bool eval_bytes(job *self)
{
    enum { WORTH_A_TABLE = 4096 };
    int count = self->node->operand_count;
    if (self->count < WORTH_A_TABLE || count > 2 || !og_is_byte(self->result.dtype) ||
        !og_is_byte(self->operands[0]->dtype))
        return false;
    og_array_allocate(self->arena, &self->result);
    og_array arrays[] = {self->result, *self->operands[0],
                         count > 1 ? *self->operands[1] : (og_array){OG_U8, .data = ""}};
    byte_table *table = OG_NEW(self->arena, byte_table);
    table->job = self;
    og_visit_rows(arrays, OG_COUNT(arrays), look_up_bytes, table);
    return true;
}

static void eval_elementwise(job *self)
{
    const og_node *node = self->node;
    if (eval_bytes(self))
        return;
    og_cursor cursors[3] = {0};
    for (int i = 0; i < node->operand_count; i++)
        cursors[i].array = self->operands[i];
    og_array_allocate(self->arena, &self->result);
    for (int64_t position = 0; position < self->count; position++) {
        og_scalar x[3] = {0};
        for (int i = 0; i < node->operand_count; i++)
            x[i] = og_cursor_next(&cursors[i]);
        eval_element(self, x);
        og_array_store(&self->result, position, x[0]);
    }
}

static bool is_uniform(const og_array *array)
{
    for (int axis = 0; axis < array->rank; axis++)
        if (array->strides[axis] != 0 && array->shape[axis] != 1)
            return false;
    return true;
}

static void eval_view(job *self)
{
    const og_attributes *attributes = &self->node->attributes;
    const og_array *x = self->operands[0];
    og_array *view = &self->result;
    og_op op = self->node->op;
    view->data = x->data;
    if (is_uniform(x))
        return;
    if (op == OG_RESHAPE) {
        view->data = og_array_tensor(self->arena, x)->data;
        og_set_row_major_strides(view);
        return;
    }
    for (int axis = 0; axis < x->rank; axis++) {
        int64_t stride = x->strides[axis];
        if (op == OG_TRANSPOSE) {
            view->strides[axis] = x->strides[attributes->order[axis]];
        } else if (op == OG_BROADCAST) {
            view->strides[axis + view->rank - x->rank] = x->shape[axis] == 1 ? 0 : stride;
        } else if (op == OG_SLICE) {
            int64_t start = value_of(self, attributes->starts[axis]);
            int64_t step = view->shape[axis] > 1 ? value_of(self, attributes->steps[axis]) : 0;
            view->data += start * stride * og_dtype_bytes(x->dtype);
            view->strides[axis] = step * stride;
        } else if (axis == attributes->axis) {
            view->strides[axis] = view->shape[axis] > 1 ? stride * attributes->step : 0;
            view->strides[x->rank] = view->shape[x->rank] > 1 ? stride * attributes->dilation : 0;
        } else {
            view->strides[axis] = stride;
        }
    }
}

/* OG_PAD and OG_UPDATE: `inner` laid over `outer`, which may be 0-D. */
static void eval_overlay(job *self, const og_array *outer, const og_array *inner)
{
    og_array background = self->result;
    background.data = outer->data;
    og_array_allocate(self->arena, &self->result);
    og_array_copy(&self->result, outer->rank == 0 ? &background : outer);
    og_array region = self->result;
    for (int axis = 0; axis < region.rank; axis++)
        region = og_array_from(region, axis, value_of(self, self->node->attributes.starts[axis]));
    og_array_copy(&region, inner);
}

static void eval_concat(job *self)
{
    int axis = self->node->attributes.axis;
    og_array_allocate(self->arena, &self->result);
    og_array rest = self->result;
    for (int i = 0; i < self->node->operand_count; i++) {
        og_array_copy(&rest, self->operands[i]);
        rest = og_array_from(rest, axis, self->operands[i]->shape[axis]);
    }
}

/* The next index, wrapped into [0, extent); or -1. */
static int64_t next_index(job *self, og_cursor *indices, int64_t extent)
{
    int64_t index = og_scalar_to_int(og_cursor_next(indices));
    if (index >= -extent && index < extent)
        return index < 0 ? index + extent : index;
    self->failure =
        og_format(self->arena, "index %" PRId64 " is out of range for an axis of extent %" PRId64,
                  index, extent);
    return -1;
}

static void eval_gather(job *self)
{
    int axis = self->node->attributes.axis;
    const og_array *x = self->operands[0];
    og_cursor indices = {.array = self->operands[1]};
    og_array_allocate(self->arena, &self->result);
    og_array flat = *x; /* the result, with the indices' axes as one */
    flat.data = self->result.data;
    flat.shape[axis] = og_array_count(indices.array);
    og_set_row_major_strides(&flat);
    for (int64_t i = 0; i < flat.shape[axis]; i++) {
        int64_t index = next_index(self, &indices, x->shape[axis]);
        if (index < 0)
            return;
        og_array to = og_array_from(flat, axis, i), from = og_array_from(*x, axis, index);
        from.shape[axis] = 1;
        og_array_copy(&to, &from);
    }
}

static og_scalar combine(og_op op, og_scalar x, og_scalar y)
{
    return op == OG_WHERE ? y : og_eval_scalar(NULL, op, (og_scalar[]){x, y});
}

/* Combines the elements of x, or their products with y's, along `axes`. A long sum goes in runs,
 * lest it be less accurate than the code that it is to judge. */
static void eval_reduce(job *self, og_op op, const og_array *x, const og_array *y, og_axis_set axes)
{
    enum { RUN = 256 };
    og_dtype dtype = self->result.dtype;
    bool real_sum = op == OG_ADD && og_dtype_is(dtype, OG_FLOATING);
    og_dtype working = real_sum ? OG_F64 : og_compute_dtype(dtype);
    og_array first = og_array_axes_last(x, axes), second = og_array_axes_last(y ? y : x, axes);
    og_cursor a = {.array = &first}, b = {.array = &second};
    int64_t length = og_array_count(x) / self->count;
    og_array_allocate(self->arena, &self->result);
    for (int64_t position = 0; position < self->count; position++) {
        og_scalar total = og_identity(op, working), runs = total;
        for (int64_t i = 0; i < length; i++) {
            if (real_sum && i && i % RUN == 0) {
                runs = combine(op, runs, total);
                total = og_identity(op, working);
            }
            og_scalar term = og_scalar_cast(og_cursor_next(&a), working);
            if (y)
                term = combine(OG_MUL, term, og_scalar_cast(og_cursor_next(&b), working));
            total = combine(op, total, term);
        }
        total =
            og_scalar_cast(real_sum ? combine(op, runs, total) : total, og_compute_dtype(dtype));
        og_array_store(&self->result, position, og_scalar_cast(total, dtype));
    }
}

/* As a contraction of two arrays of shape [..., rows, columns, depth]. */
static void eval_matmul(job *self)
{
    og_array a = *self->operands[0], b = *self->operands[1];
    int rows = a.rank - 2, columns = rows + 1, depth = rows + 2;
    a.rank = b.rank = depth + 1;
    a.shape[depth] = b.shape[depth] = a.shape[columns];
    a.strides[depth] = a.strides[columns];
    b.strides[depth] = b.strides[rows];
    a.shape[columns] = b.shape[columns];
    b.shape[rows] = a.shape[rows];
    a.strides[columns] = b.strides[rows] = 0;
    eval_reduce(self, OG_ADD, &a, &b, 1U << depth);
}

static void eval_cumsum(job *self)
{
    int axis = self->node->attributes.axis;
    og_dtype dtype = self->result.dtype, working = og_dtype_is(dtype, OG_FLOATING) ? OG_F64 : dtype;
    og_array_allocate(self->arena, &self->result);
    og_array from = og_array_axes_last(self->operands[0], 1U << axis);
    og_array to = og_array_axes_last(&self->result, 1U << axis);
    og_cursor source = {.array = &from}, target = {.array = &to};
    og_scalar total = {0};
    for (int64_t i = 0; i < self->count; i++) {
        og_scalar term = og_scalar_cast(og_cursor_next(&source), working);
        total = i % self->result.shape[axis] == 0 ? term : combine(OG_ADD, total, term);
        og_array_store(&to, og_cursor_step(&target),
                       og_scalar_cast(og_scalar_cast(total, og_compute_dtype(dtype)), dtype));
    }
}

static void eval_scatter(job *self)
{
    og_array *result = &self->result;
    og_cursor indices = {.array = self->operands[1]}, updates = {.array = self->operands[2]};
    og_array_allocate(self->arena, result);
    og_array_copy(result, self->operands[0]);
    int64_t row = result->strides[0];
    for (int64_t i = 0; i < indices.array->shape[0]; i++) {
        int64_t index = next_index(self, &indices, result->shape[0]);
        if (index < 0)
            return;
        for (int64_t offset = index * row; offset < (index + 1) * row; offset++)
            og_array_store(result, offset,
                           combine(self->node->attributes.combine, og_array_load(result, offset),
                                   og_cursor_next(&updates)));
    }
}

static void eval_compress(job *self)
{
    og_cursor x = {.array = self->operands[0]}, mask = {.array = self->operands[1]},
              starts = {.array = self->operands[2]};
    og_array_allocate(self->arena, &self->result);
    for (int64_t row = 0; row < x.array->shape[0]; row++) {
        int64_t place = og_scalar_to_int(og_cursor_next(&starts));
        place = place < 0 ? 0 : place;
        for (int64_t i = 0; i < x.array->shape[1]; i++) {
            og_scalar element = og_cursor_next(&x);
            if (og_cursor_next(&mask).bits && place < self->count)
                og_array_store(&self->result, place++, element);
        }
    }
}

typedef struct ranked {
    uint64_t key;
    int64_t position;
} ranked;

static int compare_ranked(const void *first, const void *second)
{
    const ranked *a = first, *b = second;
    if (a->key != b->key)
        return a->key > b->key ? -1 : 1;
    return (a->position > b->position) - (a->position < b->position);
}

static void rank_row(og_cursor *keys, ranked *row, int64_t length)
{
    for (int64_t i = 0; i < length; i++)
        row[i] = (ranked){og_cursor_next(keys).bits, i};
    qsort(row, (size_t)length, sizeof *row, compare_ranked);
}

static void eval_top_indices(job *self)
{
    og_cursor keys = {.array = self->operands[0]};
    int last = keys.array->rank - 1;
    int64_t length = keys.array->shape[last], k = self->result.shape[last];
    ranked *row = OG_ARRAY(self->arena, ranked, length);
    og_array_allocate(self->arena, &self->result);
    for (int64_t begin = 0; begin < self->count; begin += k) {
        rank_row(&keys, row, length);
        for (int64_t i = 0; i < k; i++)
            og_array_store(&self->result, begin + i, og_scalar_from_int(OG_I64, row[i].position));
    }
}

static void eval_sort(job *self)
{
    og_cursor keys = {.array = self->operands[0]};
    int64_t length = keys.array->shape[keys.array->rank - 1];
    ranked *row = OG_ARRAY(self->arena, ranked, length);
    og_array_allocate(self->arena, &self->result);
    for (int64_t end = length; end <= self->count && length; end += length) {
        rank_row(&keys, row, length);
        for (int64_t i = 0; i < length; i++)
            og_array_store(&self->result, end - 1 - i, (og_scalar){self->node->dtype, row[i].key});
    }
}

static void dispatch(job *self)
{
    const og_node *node = self->node;
    const og_attributes *attributes = &node->attributes;
    const og_array *const *x = self->operands;
    switch ((int)node->op) {
    case OG_FILL: eval_fill(self, attributes->value); break;
    case OG_DATA: self->result = og_array_of(attributes->tensor); break;
    case OG_SIZE:
        eval_fill(self,
                  og_scalar_from_int(OG_I64, og_expr_evaluate_wrapping(
                                                 attributes->size, symbol_value, self->evaluator)));
        break;
    case OG_IOTA: eval_iota(self); break;
    case OG_PAD: eval_overlay(self, x[1], x[0]); break;
    case OG_UPDATE: eval_overlay(self, x[0], x[1]); break;
    case OG_CONCAT: eval_concat(self); break;
    case OG_GATHER: eval_gather(self); break;
    case OG_REDUCE: eval_reduce(self, attributes->combine, x[0], NULL, attributes->axes); break;
    case OG_CONTRACT: eval_reduce(self, OG_ADD, x[0], x[1], attributes->axes); break;
    case OG_MATMUL: eval_matmul(self); break;
    case OG_CUMSUM: eval_cumsum(self); break;
    case OG_SCATTER: eval_scatter(self); break;
    case OG_COMPRESS: eval_compress(self); break;
    case OG_SORT: eval_sort(self); break;
    case OG_TOP_INDICES: eval_top_indices(self); break;
    case OG_TO_GLOBAL: self->result = *x[0]; break;
    default:
        assert(og_is_elementwise(node->op) || og_ops[node->op].op_class == OG_VIEW);
        if (og_is_elementwise(node->op))
            eval_elementwise(self);
        else
            eval_view(self);
    }
}

static void measure(job *self)
{
    og_array *result = &self->result;
    int64_t bytes = og_dtype_bytes(result->dtype);
    for (int axis = 0; axis < result->rank; axis++) {
        result->shape[axis] = value_of(self, self->node->shape.extents[axis]);
        if (result->shape[axis] != 0 && __builtin_mul_overflow(bytes, result->shape[axis], &bytes))
            self->failure = "a size overflows";
    }
    self->count = og_array_count(result);
}

const og_array *og_eval_node(og_evaluator *evaluator, const og_node *node,
                             const og_array *const *operands)
{
    job self = {evaluator, evaluator->arena ? evaluator->arena : evaluator->graph->arena,
                node,      operands,
                {0},       0,
                NULL};
    self.result = (og_array){.dtype = node->dtype, .rank = node->shape.rank, .data = ""};
    measure(&self);
    /* A scatter into nothing may still have updates, whose indices must be refused. */
    bool works = self.count != 0 || (node->op == OG_SCATTER && og_array_count(operands[2]) != 0);
    if (!self.failure && works)
        dispatch(&self);
    if (!self.failure)
        return og_copy(self.arena, &self.result, 1, sizeof self.result);
    evaluator->failure = (og_diag){OG_SEVERITY_ERROR, node->span, self.failure};
    return NULL;
}

static int64_t saturating_product(int64_t a, int64_t b)
{
    int64_t product;
    return a < 0 || b < 0 || __builtin_mul_overflow(a, b, &product) ? INT64_MAX : product;
}

int64_t og_eval_cost(const og_node *node)
{
    enum { MATH_STEPS = 64, RANDOM_STEPS = 4, SORT_STEPS = 16 };
    og_op_class op_class = og_ops[node->op].op_class;
    int64_t count = og_static_count(node->shape);
    if (op_class == OG_SOURCE || op_class == OG_CONTROL)
        return node->op == OG_IOTA ? saturating_product(count, 1) : 0;
    const og_node *x = node->operands[0];
    if (op_class == OG_VIEW)
        return node->op == OG_RESHAPE && og_ops[x->op].op_class != OG_SOURCE
                   ? saturating_product(count, 1)
                   : 0;
    if (node->op == OG_MATMUL)
        return saturating_product(count, x->shape.extents[x->shape.rank - 1]->constant | 1);
    if (op_class == OG_REDUCTION) {
        int64_t read = og_static_count(
            node->operands[node->op == OG_COMPRESS ? 0 : node->operand_count - 1]->shape);
        return saturating_product(read < 0 || read > count ? read : count,
                                  og_orders_rows(node->op) ? SORT_STEPS : 1);
    }
    if (node->op == OG_RANDOM)
        return saturating_product(count, RANDOM_STEPS);
    return saturating_product(count, op_class == OG_MATH ? MATH_STEPS : 1);
}
