/* The grammar of .og files. Actions only build the tree. */

%require "3.6"
%define api.pure full
%define api.prefix {og_yy}
%define api.token.prefix {TOKEN_}
%define api.location.type {og_span}
%define parse.error custom
%define parse.lac full
%locations
%param {og_parser *parser}
%expect 0
%initial-action { (void)yynerrs; /* errors are counted in the diagnostics */ }

%code requires {
#include "frontend/syntax/parse.h"
}

%code provides {
int og_yylex(OG_YYSTYPE *value, og_span *span, og_parser *parser);
}

%code {
#include <string.h>

/* The stack never grows, so the parser owns no memory that leaving it early could leak. */
#define YYINITDEPTH 2000
#define YYMAXDEPTH YYINITDEPTH

#define YYLLOC_DEFAULT(span, parts, count)                  \
    do {                                                    \
        (span) = YYRHSLOC(parts, count);                    \
        (span).begin = (count) ? YYRHSLOC(parts, 1).begin : (span).end; \
    } while (0)

#define EMPTY ((og_ast_list){0})
#define ONE(node) og_ast_append(EMPTY, node)
#define BINARY(span, left, id, right) og_ast_operation(parser, span, left, OG_OPERATOR_##id, right)
#define COMPOUND(id, span, left, right, items) og_ast_compound(parser, OG_AST_##id, span, left, right, items)
#define ITEM(id, text, place, ...) \
    og_finish_item(parser, (og_item){.kind = OG_ITEM_##id, .name = text, .span = place, __VA_ARGS__})

/* Syntax errors go to yyreport_syntax_error, which leaves only a full stack. */
static void og_yyerror(og_span *span, og_parser *parser, const char *message)
{
    (void)message;
    og_error(parser->diags, *span, "this expression is nested too deeply");
}
}

%union {
    og_word *word;
    const char *text;
    og_ast *node;
    og_ast_list list;
    og_operator operation;
}

%token END 0 "the end of the file"
%token NEWLINE "the end of the line"
%token FILE EXPRESSION
%token FOR "'for'" IN "'in'" IF "'if'" ELSE "'else'" WHILE "'while'" CONST "'const'"
%token AND "'and'" OR "'or'" NOT "'not'" AS "'as'"
%token FN "'fn'" GRAPH "'graph'" PLACEMENT "'placement'" IMPORT "'import'"
%token RETURN "'return'" ON "'on'" NONE "'None'" ARROW "'->'" ELLIPSIS "'...'"
%token <word> NAME "a name"
%token <node> LITERAL "a number"
%token <text> STRING "a string"
%token <operation> COMPARISON SHIFT UPDATE
%token FLOOR_DIVIDE POWER

%right IF ELSE
%left OR
%left AND
%precedence NOT
%left COMPARISON
%left '|'
%left '^'
%left '&'
%left SHIFT
%left '+' '-'
%left '*' '/' FLOOR_DIVIDE '%' '@'
%precedence UNARY
%right POWER

%type <node> parameter input output type dense_type statement expression primary optional
%type <node> argument subscript branch otherwise targets
%type <list> parameters parameter_list inputs input_list outputs output_list body statements
%type <list> expressions expression_list arguments argument_list subscript_list names

%%

start
    : FILE items
    | EXPRESSION expression                 { ITEM(FN, "", @2, .body = ONE($2)); }
    ;

items
    : %empty
    | items item                            { yyerrok; }
    | items ';'
    | items error                           { og_abandon_item(parser); }
    ;

item
    : FN NAME '(' parameters ')' body       { ITEM(FN, $2->text, @2, .parameters = $4, .body = $6); }
    | GRAPH NAME '(' inputs ')' ARROW outputs body
        { ITEM(GRAPH, $2->text, @2, .parameters = $4, .outputs = $7, .body = $8); }
    | PLACEMENT NAME '=' NAME '(' arguments ')'
        {
            og_ast *device = og_ast_name(parser, OG_AST_NAME, @4, $4);
            og_span span = {@4.source, @4.begin, @7.end, NULL};
            og_ast *call = og_ast_items(parser, OG_AST_CALL, span, device, $6);
            ITEM(PLACEMENT, $2->text, @2, .body = ONE(call));
        }
    | IMPORT STRING                         { ITEM(IMPORT, $2, @2, .body = EMPTY); }
    | IMPORT STRING AS NAME
        { ITEM(MODEL, $4->text, @4, .body = ONE(og_ast_text(parser, OG_AST_STRING, @2, $2, NULL, NULL))); }
    | CONST NAME '=' expression             { ITEM(CONST, $2->text, @2, .body = ONE($4)); }
    ;

comma: %empty | ',' ;

parameters
    : %empty                                { $$ = EMPTY; }
    | parameter_list comma
    ;

parameter_list
    : parameter                             { $$ = ONE($1); }
    | parameter_list ',' parameter          { $$ = og_ast_append($1, $3); }
    ;

parameter
    : NAME                                  { $$ = og_ast_declaration(parser, @1, $1, NULL, NULL); }
    | NAME '=' expression                   { $$ = og_ast_declaration(parser, @1, $1, NULL, $3); }
    | '*' NAME
        { $$ = og_ast_declaration(parser, @2, $2, NULL, NULL); $$->collects = true; }
    ;

inputs
    : %empty                                { $$ = EMPTY; }
    | input_list comma
    ;

input_list
    : input                                 { $$ = ONE($1); }
    | input_list ',' input                  { $$ = og_ast_append($1, $3); }
    ;

input
    : NAME ':' type                         { $$ = og_ast_declaration(parser, @1, $1, $3, NULL); }
    ;

outputs
    : '(' output_list comma ')'             { $$ = $2; }
    | output                                { $$ = ONE($1); }
    ;

output_list
    : output                                { $$ = ONE($1); }
    | output_list ',' output                { $$ = og_ast_append($1, $3); }
    ;

output
    : NAME                                  { $$ = og_ast_declaration(parser, @1, $1, NULL, NULL); }
    | input
    | NAME ON primary
        {
            og_ast *type = og_ast_text(parser, OG_AST_TYPE, @3, NULL, NULL, $3);
            $$ = og_ast_declaration(parser, @1, $1, type, NULL);
        }
    ;

type
    : dense_type
    | dense_type ON primary                 { $$ = $1; $$->right = $3; }
    ;

dense_type
    : NAME '[' expressions ']'
        { $$ = og_ast_items(parser, OG_AST_TYPE, @$, NULL, $3); $$->text = $1->text; }
    ;

body
    : '{' statements '}'                    { $$ = $2; }
    ;

statements
    : statement                             { $$ = ONE($1); }
    | statements separator statement        { $$ = og_ast_append($1, $3); }
    ;

separator
    : NEWLINE                               { yyerrok; }
    | ';'                                   { yyerrok; }
    ;

statement
    : %empty                                { $$ = NULL; }
    | error                                 { $$ = NULL; }
    | expression
    | expression_list '=' expression_list
        { $$ = og_ast_assignment(parser, @$, $1, og_ast_tuple(parser, @3, $3)); }
    | input '=' expression                  { $$ = og_ast_assignment(parser, @$, ONE($1), $3); }
    | expression UPDATE expression          { $$ = og_ast_update(parser, @$, $1, $2, $3); }
    | RETURN expression_list
        { $$ = og_ast_text(parser, OG_AST_RETURN, @$, NULL, NULL, og_ast_tuple(parser, @2, $2)); }
    | branch
    | FOR targets IN expression body        { $$ = COMPOUND(FOR, @$, $2, $4, $5); }
    | WHILE expression body                 { $$ = COMPOUND(WHILE, @$, $2, NULL, $3); }
    ;

branch
    : IF expression body otherwise          { $$ = COMPOUND(IF, @$, $2, $4, $3); }
    ;

otherwise
    : %empty                                { $$ = COMPOUND(BLOCK, @$, NULL, NULL, EMPTY); }
    | ELSE body                             { $$ = COMPOUND(BLOCK, @$, NULL, NULL, $2); }
    | ELSE branch                           { $$ = COMPOUND(BLOCK, @$, NULL, NULL, ONE($2)); }
    ;

targets
    : names                                 { $$ = COMPOUND(BLOCK, @$, NULL, NULL, $1); }
    | '(' names ')'                         { $$ = COMPOUND(BLOCK, @$, NULL, NULL, $2); }
    ;

names
    : NAME                                  { $$ = ONE(og_ast_declaration(parser, @1, $1, NULL, NULL)); }
    | names ',' NAME
        { $$ = og_ast_append($1, og_ast_declaration(parser, @3, $3, NULL, NULL)); }
    ;

expression
    : primary
    | '+' expression %prec UNARY            { $$ = $2; }
    | '-' expression %prec UNARY            { $$ = BINARY(@$, NULL, NEGATE, $2); }
    | '~' expression %prec UNARY            { $$ = BINARY(@$, NULL, INVERT, $2); }
    | expression COMPARISON expression      { $$ = og_ast_operation(parser, @$, $1, $2, $3); }
    | expression '|' expression             { $$ = BINARY(@$, $1, OR, $3); }
    | expression '^' expression             { $$ = BINARY(@$, $1, XOR, $3); }
    | expression '&' expression             { $$ = BINARY(@$, $1, AND, $3); }
    | expression SHIFT expression           { $$ = og_ast_operation(parser, @$, $1, $2, $3); }
    | expression '+' expression             { $$ = BINARY(@$, $1, PLUS, $3); }
    | expression '-' expression             { $$ = BINARY(@$, $1, MINUS, $3); }
    | expression '*' expression             { $$ = BINARY(@$, $1, TIMES, $3); }
    | expression '/' expression             { $$ = BINARY(@$, $1, DIVIDE, $3); }
    | expression FLOOR_DIVIDE expression    { $$ = BINARY(@$, $1, FLOOR_DIVIDE, $3); }
    | expression '%' expression             { $$ = BINARY(@$, $1, MODULO, $3); }
    | expression '@' expression             { $$ = BINARY(@$, $1, AT, $3); }
    | expression POWER expression           { $$ = BINARY(@$, $1, POWER, $3); }
    | NOT expression                        { $$ = COMPOUND(NOT, @$, NULL, $2, EMPTY); }
    | expression AND expression             { $$ = og_ast_logical(parser, @$, $1, false, $3); }
    | expression OR expression              { $$ = og_ast_logical(parser, @$, $1, true, $3); }
    | expression IF expression ELSE expression
        { $$ = og_ast_choice(parser, @$, $3, $1, $5); }
    ;

primary
    : LITERAL
    | NAME                                  { $$ = og_ast_name(parser, OG_AST_NAME, @1, $1); }
    | STRING                                { $$ = og_ast_text(parser, OG_AST_STRING, @1, $1, NULL, NULL); }
    | NONE                                  { $$ = og_ast_new(parser, OG_AST_NONE, @1); }
    | '(' expression ')'                    { $$ = $2; $$->parenthesised = true; }
    | '(' ')'                               { $$ = og_ast_new(parser, OG_AST_LIST, @$); }
    | '(' expression_list ',' ')'           { $$ = og_ast_items(parser, OG_AST_LIST, @$, NULL, $2); }
    | '(' expression_list ',' expression ')'
        { $$ = og_ast_items(parser, OG_AST_LIST, @$, NULL, og_ast_append($2, $4)); }
    | '[' expressions ']'                   { $$ = og_ast_items(parser, OG_AST_LIST, @$, NULL, $2); }
    | '[' expression FOR targets IN expression ']'
        { $$ = COMPOUND(EACH, @$, $4, $6, ONE($2)); }
    | primary '(' arguments ')'             { $$ = og_ast_items(parser, OG_AST_CALL, @$, $1, $3); }
    | primary '[' subscript_list comma ']'  { $$ = og_ast_items(parser, OG_AST_INDEX, @$, $1, $3); }
    | primary '.' NAME                      { $$ = og_ast_text(parser, OG_AST_ATTRIBUTE, @$, $3->text, $1, NULL); }
    ;

expressions
    : %empty                                { $$ = EMPTY; }
    | expression_list comma
    ;

expression_list
    : expression                            { $$ = ONE($1); }
    | expression_list ',' expression        { $$ = og_ast_append($1, $3); }
    ;

arguments
    : %empty                                { $$ = EMPTY; }
    | argument_list comma
    ;

argument_list
    : argument                              { $$ = ONE($1); }
    | argument_list ',' argument            { $$ = og_ast_append($1, $3); }
    ;

argument
    : expression
    | NAME '=' expression                   { $$ = og_ast_text(parser, OG_AST_KEYWORD, @$, $1->text, NULL, $3); }
    ;

subscript_list
    : subscript                             { $$ = ONE($1); }
    | subscript_list ',' subscript          { $$ = og_ast_append($1, $3); }
    ;

subscript
    : expression
    | ELLIPSIS                              { $$ = og_ast_new(parser, OG_AST_ELLIPSIS, @1); }
    | optional ':' optional                 { $$ = og_ast_range(parser, @$, $1, $3, NULL); }
    | optional ':' optional ':' optional    { $$ = og_ast_range(parser, @$, $1, $3, $5); }
    ;

optional
    : %empty                                { $$ = NULL; }
    | expression
    ;

%%

static bool expects(const yysymbol_kind_t *symbols, int count, yysymbol_kind_t symbol)
{
    for (int i = 0; i < count; i++)
        if (symbols[i] == symbol)
            return true;
    return false;
}

/* An expression can always go on in a dozen ways, and listing them helps nobody. */
static const char *describe_expected(og_parser *parser, const yypcontext_t *context)
{
    yysymbol_kind_t symbols[YYNTOKENS];
    int count = yypcontext_expected_tokens(context, symbols, YYNTOKENS);
    if (expects(symbols, count, YYSYMBOL_GRAPH))
        return "'graph', 'fn', 'const', 'placement' or 'import'";
    if (expects(symbols, count, YYSYMBOL_RETURN))
        return "a statement or '}'";
    if (expects(symbols, count, YYSYMBOL_LITERAL))
        return "a value";
    if (expects(symbols, count, YYSYMBOL_NEWLINE) && !expects(symbols, count, YYSYMBOL_ELSE))
        return "an operator or the end of the statement";

    bool in_expression = expects(symbols, count, YYSYMBOL_POWER);
    const char *names[YYNTOKENS];
    int shown = 0;
    for (int i = 0; i < count; i++) {
        const char *name = yysymbol_name(symbols[i]);
        if (!in_expression || (name[0] == '\'' && strchr(",)]{", name[1])) ||
            symbols[i] == YYSYMBOL_ELSE)
            names[shown++] = name;
    }
    og_text text = {.arena = parser->arena};
    for (int i = 0; i < shown; i++)
        og_append(&text, "%s%s", i == 0 ? "" : i < shown - 1 ? ", " : " or ", names[i]);
    return shown ? text.chars : "an operator";
}

static int yyreport_syntax_error(const yypcontext_t *context, og_parser *parser)
{
    yysymbol_kind_t token = yypcontext_token(context);
    bool is_invisible = token == YYSYMBOL_YYEOF || token == YYSYMBOL_NEWLINE;
    og_report_syntax(parser, *yypcontext_location(context), describe_expected(parser, context),
                     is_invisible ? yysymbol_name(token) : NULL);
    return 0;
}
