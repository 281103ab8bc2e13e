/* What the scanner, the grammar's actions and their helpers in parse.c and token.c share. */
#ifndef OG_FRONTEND_SYNTAX_PARSE_H
#define OG_FRONTEND_SYNTAX_PARSE_H

#include "frontend/syntax/ast.h"
#include "support/map.h"

/* One spelling, stored once for a parse. */
typedef struct og_word {
    const char *text;
    int item; /* the last item that mentioned it, counted from 1, */
    int slot; /* and its number there */
} og_word;

typedef struct og_parser {
    og_arena *arena;
    og_diags *diags;
    void *scanner;
    og_syntax syntax;
    og_map words;

    /* The item being parsed. */
    int item_number;
    int errors_before_item;
    OG_LIST(const char *) slot_names;
    OG_LIST(uint32_t) last_mentions;

    /* The scanner's place. */
    og_span token, previous;
    int first_token; /* selects the start symbol, and is then 0 */
    int last_token;
    bool after_operand;
    bool stopped;     /* a limit was passed, and the rest of the text is ignored */
    bool in_body;     /* only there does a newline mean anything */
    bool was_in_body; /* before the token */
    bool recovering;  /* since a syntax error, no statement has ended */
    bool in_const;
    int open_blocks; /* within the body */
    int bracket_count;
    uint32_t brackets[OG_MAX_BRACKETS]; /* where each open one is */
} og_parser;

/* Tokens. Each reads the text of `parser->token`. */
og_word *og_scan_word(og_parser *parser);
og_ast *og_scan_integer(og_parser *parser);
og_ast *og_scan_float(og_parser *parser);
const char *og_scan_string(og_parser *parser);
bool og_open_bracket(og_parser *parser);
/* An error at the token, unless the statement has had one. */
void og_report_mistake(og_parser *parser, const char *format, ...)
    __attribute__((format(printf, 2, 3)));
void og_report_stray(og_parser *parser);
/* `expected` is in words. */
void og_report_syntax(og_parser *parser, og_span span, const char *expected, const char *found);

/* Trees. */
og_ast *og_ast_new(og_parser *parser, og_ast_kind kind, og_span span);
og_ast *og_ast_literal(og_parser *parser, og_scalar scalar, og_span span);
og_ast *og_ast_text(og_parser *parser, og_ast_kind kind, og_span span, const char *text,
                    og_ast *left, og_ast *right);
og_ast *og_ast_name(og_parser *parser, og_ast_kind kind, og_span span, og_word *word);
og_ast *og_ast_declaration(og_parser *parser, og_span span, og_word *word, og_ast *type,
                           og_ast *fallback);
og_ast *og_ast_operation(og_parser *parser, og_span span, og_ast *left, og_operator operation,
                         og_ast *right);
og_ast *og_ast_items(og_parser *parser, og_ast_kind kind, og_span span, og_ast *left,
                     og_ast_list items);
og_ast *og_ast_range(og_parser *parser, og_span span, og_ast *start, og_ast *end, og_ast *step);
/* One expression as itself, and several as a list. */
og_ast *og_ast_tuple(og_parser *parser, og_span span, og_ast_list items);
og_ast *og_ast_assignment(og_parser *parser, og_span span, og_ast_list targets, og_ast *value);
/* `target += value` and its like. */
og_ast *og_ast_update(og_parser *parser, og_span span, og_ast *target, og_operator operation,
                      og_ast *value);
og_ast *og_ast_choice(og_parser *parser, og_span span, og_ast *condition, og_ast *then,
                      og_ast *otherwise);
/* `a and b` if `deciding` is false, and `a or b` if it is true. */
og_ast *og_ast_logical(og_parser *parser, og_span span, og_ast *a, bool deciding, og_ast *b);
/* An `if`, a loop or a comprehension. */
og_ast *og_ast_compound(og_parser *parser, og_ast_kind kind, og_span span, og_ast *left,
                        og_ast *right, og_ast_list items);
/* A NULL node is left out. */
og_ast_list og_ast_append(og_ast_list list, og_ast *node);
void og_finish_item(og_parser *parser, og_item item);
void og_abandon_item(og_parser *parser);

#endif
