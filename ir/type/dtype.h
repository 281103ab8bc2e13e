/* Element types, single elements, and dense tensors held in memory. */
#ifndef OG_IR_TYPE_DTYPE_H
#define OG_IR_TYPE_DTYPE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* X(id, spelling, bytes, kind). The order is part of the descriptor's format. */
#define OG_DTYPES(X)                \
    X(BOOL, "bool", 1, OG_BOOLEAN)  \
    X(I8, "i8", 1, OG_SIGNED)       \
    X(I16, "i16", 2, OG_SIGNED)     \
    X(I32, "i32", 4, OG_SIGNED)     \
    X(I64, "i64", 8, OG_SIGNED)     \
    X(U8, "u8", 1, OG_UNSIGNED)     \
    X(U16, "u16", 2, OG_UNSIGNED)   \
    X(U32, "u32", 4, OG_UNSIGNED)   \
    X(U64, "u64", 8, OG_UNSIGNED)   \
    X(F16, "f16", 2, OG_FLOATING)   \
    X(BF16, "bf16", 2, OG_FLOATING) \
    X(F32, "f32", 4, OG_FLOATING)   \
    X(F64, "f64", 8, OG_FLOATING)

typedef enum og_dtype {
#define X(id, spelling, bytes, kind) OG_##id,
    OG_DTYPES(X)
#undef X
} og_dtype;

enum { OG_DTYPE_COUNT = OG_F64 + 1, OG_MAX_RANK = 16 };

/* Bits, so that an op can list the kinds it accepts. */
typedef enum og_kind {
    OG_BOOLEAN = 1,
    OG_SIGNED = 2,
    OG_UNSIGNED = 4,
    OG_FLOATING = 8,
    OG_INTEGER = OG_SIGNED | OG_UNSIGNED,
    OG_NUMBER = OG_INTEGER | OG_FLOATING,
    OG_BITS = OG_INTEGER | OG_BOOLEAN,
    OG_ANY = OG_NUMBER | OG_BOOLEAN,
} og_kind;

const char *og_dtype_name(og_dtype dtype);
int og_dtype_bytes(og_dtype dtype);
bool og_dtype_is(og_dtype dtype, og_kind kinds);
static inline bool og_is_byte(og_dtype dtype)
{
    return dtype == OG_I8 || dtype == OG_U8;
}
static inline bool og_is_half(og_dtype dtype)
{
    return dtype == OG_F16 || dtype == OG_BF16;
}
/* The dtype that arithmetic is done in: f32 for f16 and bf16, else the dtype itself. */
og_dtype og_compute_dtype(og_dtype dtype);

/* One element: the bits that memory holds, zero-extended. */
typedef struct og_scalar {
    og_dtype dtype;
    uint64_t bits;
} og_scalar;

/* The low bits of `bits` that the dtype has room for. */
og_scalar og_scalar_wrap(og_dtype dtype, uint64_t bits);

/* These convert as `cast` does. */
og_scalar og_scalar_from_int(og_dtype dtype, int64_t value);
og_scalar og_scalar_from_float(og_dtype dtype, double value);
og_scalar og_scalar_cast(og_scalar value, og_dtype dtype);
int64_t og_scalar_to_int(og_scalar value);
double og_scalar_to_float(og_scalar value);

/* Dense, row-major and little-endian. `data` need not be aligned. */
typedef struct og_tensor {
    og_dtype dtype;
    int rank;
    int64_t shape[OG_MAX_RANK];
    const void *data;
    /* For a weight, the arguments of the `load` that gives it (`key` may be NULL); else NULL. */
    const char *path, *key;
    bool is_derived; /* computed from weights, and left out of dumps as they are */
} og_tensor;

int64_t og_tensor_count(const og_tensor *tensor);
og_scalar og_tensor_at(const og_tensor *tensor, int64_t position);

#endif
