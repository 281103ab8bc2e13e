/* The syntax tree of a .og file. */
#ifndef OG_FRONTEND_SYNTAX_AST_H
#define OG_FRONTEND_SYNTAX_AST_H

#include "frontend/syntax/bounds.h"
#include "ir/graph/ops.h"
#include "support/diag.h"

/* X(id, the op that it calls) */
#define OG_OPERATORS(X)               \
    X(PLUS, "_plus")                  \
    X(MINUS, "sub")                   \
    X(TIMES, "mul")                   \
    X(DIVIDE, "div")                  \
    X(FLOOR_DIVIDE, "floor_divide")   \
    X(MODULO, "mod")                  \
    X(POWER, "_power")                \
    X(AT, "matmul")                   \
    X(AND, "bitwise_and")             \
    X(OR, "bitwise_or")               \
    X(XOR, "bitwise_xor")             \
    X(SHIFT_LEFT, "left_shift")       \
    X(SHIFT_RIGHT, "right_shift")     \
    X(EQUAL, "equal")                 \
    X(NOT_EQUAL, "not_equal")         \
    X(LESS, "less")                   \
    X(LESS_EQUAL, "less_equal")       \
    X(GREATER, "greater")             \
    X(GREATER_EQUAL, "greater_equal") \
    X(NEGATE, "negative")             \
    X(INVERT, "bitwise_not")

typedef enum og_operator {
#define X(id, op) OG_OPERATOR_##id,
    OG_OPERATORS(X)
#undef X
} og_operator;

enum { OG_OPERATOR_COUNT = OG_OPERATOR_INVERT + 1 };

/* Which fields a kind uses is given beside it. */
typedef enum og_ast_kind {
    OG_AST_LITERAL, /* scalar */
    OG_AST_STRING,  /* text */
    OG_AST_NONE,
    OG_AST_ELLIPSIS,
    OG_AST_NAME,        /* text, slot */
    OG_AST_LIST,        /* items */
    OG_AST_UNARY,       /* operation, right */
    OG_AST_BINARY,      /* left, operation, right */
    OG_AST_CALL,        /* left, items */
    OG_AST_KEYWORD,     /* text=right */
    OG_AST_INDEX,       /* left[items] */
    OG_AST_RANGE,       /* items: always three */
    OG_AST_ATTRIBUTE,   /* left.text */
    OG_AST_CHOICE,      /* items: the condition, and the value if it holds and if it does not */
    OG_AST_NOT,         /* right */
    OG_AST_EACH,        /* [items, which is one, for left in right]; left is a block of targets */
    OG_AST_TYPE,        /* text[items] on right; text and right may be NULL */
    OG_AST_DECLARATION, /* text, slot: left = right; the type and the default may be NULL */
    OG_AST_ASSIGNMENT,  /* items, which are declarations or indexed targets, = right */
    OG_AST_RETURN,      /* right */
    OG_AST_BLOCK,       /* items */
    OG_AST_IF,          /* if left { items } else right, which is a block */
    OG_AST_FOR,         /* for left in right { items } */
    OG_AST_WHILE,       /* while left { items } */
} og_ast_kind;

typedef struct og_ast_list {
    struct og_ast *first, *last;
    int count;
} og_ast_list;

typedef struct og_ast {
    og_ast_kind kind;
    og_operator operation;
    int slot; /* numbers the names within one item */
    bool parenthesised;
    bool is_logical;   /* a choice written `a and b` or `a or b`, whose values are conditions */
    bool collects;     /* a parameter written `*rest` */
    bool updates_part; /* an assignment such as `x[i] += v`, whose right is `x[i] + v` */
    og_span span;
    union {
        og_scalar scalar;
        const char *text;
    };
    struct og_ast *left, *right;
    og_ast_list items;
    struct og_ast *next; /* in a list */
} og_ast;

typedef enum og_item_kind {
    OG_ITEM_FN,
    OG_ITEM_GRAPH,
    OG_ITEM_PLACEMENT,
    OG_ITEM_IMPORT,
    OG_ITEM_CONST,
    OG_ITEM_MODEL, /* import "path" as name */
} og_item_kind;

typedef struct og_item {
    og_item_kind kind;
    const char *name; /* an import's path */
    og_span span;     /* of the name */
    og_ast_list parameters, outputs;
    og_ast_list body; /* a placement's is one call, a const's its value, a model's its path */
    const char **slot_names;       /* every name that the item mentions */
    const uint32_t *last_mentions; /* where */
    int slot_count;
    bool broken; /* it has a syntax error */
} og_item;

typedef struct og_syntax {
    OG_LIST(og_item *) items;
    bool incomplete; /* recovering from an error skipped whole items */
} og_syntax;

/* Parses the items in `span`, reporting every syntax error. */
og_syntax og_parse(og_arena *arena, og_diags *diags, og_span span);
/* Parses one expression, as the body of a nameless item. NULL after an error. */
const og_item *og_parse_expression(og_arena *arena, og_diags *diags, og_span span);

/* Reads text in UTF-8, UTF-16 or UTF-32, with any line ends. NULL after an error. */
const og_source *og_decode_source(og_arena *arena, og_diags *diags, const char *path,
                                  const char *bytes, size_t size);

#endif
