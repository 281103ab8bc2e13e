/* Reads an ONNX file, which is not trusted, and the tensors in and beside it. */
#ifndef OG_FRONTEND_ONNX_FILE_H
#define OG_FRONTEND_ONNX_FILE_H

#include "frontend/onnx/onnx.pb-c.h"
#include "ir/type/dtype.h"
#include "support/arena.h"
#include "support/map.h"

typedef Og__Onnx__AttributeProto onnx_attribute;
typedef Og__Onnx__FunctionProto onnx_function;
typedef Og__Onnx__GraphProto onnx_graph;
typedef Og__Onnx__ModelProto onnx_model;
typedef Og__Onnx__NodeProto onnx_node;
typedef Og__Onnx__OperatorSetIdProto onnx_opset;
typedef Og__Onnx__SparseTensorProto onnx_sparse_tensor;
typedef Og__Onnx__TensorProto onnx_tensor;
typedef Og__Onnx__ValueInfoProto onnx_value_info;

/* ONNX's numbers for the kinds of attribute, and for the element type of strings. */
enum {
    OG_ONNX_FLOAT = 1,
    OG_ONNX_INT,
    OG_ONNX_STRING,
    OG_ONNX_TENSOR,
    OG_ONNX_GRAPH,
    OG_ONNX_FLOATS,
    OG_ONNX_INTS,
    OG_ONNX_STRINGS,
    OG_ONNX_SPARSE_TENSOR = 11,
};
enum { OG_ONNX_TEXT = 8 };

/* Set `arena` and `path`, and leave the rest zero. Everything read lives in the arena. A function
 * that fails returns NULL or false, and leaves the reason in `problem`. */
typedef struct og_onnx_file {
    og_arena *arena;
    const char *path;
    const char *problem;
    const onnx_model *model;              /* has a graph */
    size_t budget;                        /* bytes that parsing may still allocate */
    og_map mappings;                      /* of external data, by resolved path */
    OG_LIST(const char *) external_paths; /* the files that those came from */
} og_onnx_file;

bool og_onnx_open(og_onnx_file *file);
const onnx_graph *og_onnx_subgraph(og_onnx_file *file, ProtobufCBinaryData bytes);

bool og_onnx_dtype(og_onnx_file *file, int64_t element_type, og_dtype *dtype);
/* 4 or 2 for the integers that share bytes, which are read as `widened`; else 0. */
int og_onnx_packed_bits(int64_t element_type, og_dtype *widened);
og_tensor *og_onnx_tensor(og_onnx_file *file, const onnx_tensor *proto);
/* An attribute of floats or of integers as a vector, or the tensor that it holds. */
const og_tensor *og_onnx_numbers(og_onnx_file *file, const onnx_attribute *attribute);
og_tensor *og_onnx_dense_tensor(og_onnx_file *file, const onnx_sparse_tensor *proto);

/* A name from the model as it may be printed: valid UTF-8 on one line, of a bounded length. */
const char *og_onnx_printable(og_arena *arena, const char *name);

/* For file.c and tensor.c. */
bool og_onnx_problem(og_onnx_file *file, const char *format, ...)
    __attribute__((format(printf, 2, 3)));
const char *og_onnx_external_bytes(og_onnx_file *file, const char *location, size_t *size);

#endif
