/* The scanner of .og files. Most keywords are such only where they can be, so that `graph` or `on`
 * remain good names for values. */

%option reentrant prefix="og_scan_" extra-type="og_parser *"
%option 8bit batch never-interactive nodefault warn
%option noyywrap noinput nounput noyyalloc noyyrealloc noyyfree

%{
#include "parser.h"

#include <math.h>
#include <string.h>

#define YY_DECL static int scan(OG_YYSTYPE *value, og_parser *parser, yyscan_t yyscanner)
#define YY_USER_ACTION                       \
    parser->token.begin = parser->token.end; \
    parser->token.end += (uint32_t)yyleng;

#define LITERAL(scalar) \
    (value->node = og_ast_literal(parser, scalar, parser->token), TOKEN_LITERAL)
#define OPERATOR(token, id) (value->operation = OG_OPERATOR_##id, TOKEN_##token)
#define MISTAKE(...) (og_report_mistake(parser, __VA_ARGS__), TOKEN_OG_YYerror)

/* An item at the start of a line has a body of its own, even if the last one lacks its '}'. */
static int begin_item(og_parser *parser, int token)
{
    og_span span = parser->token;
    if (span.begin > 0 && span.source->text[span.begin - 1] == '\n')
        parser->in_body = false;
    return token;
}
%}

%x FOREIGN_COMMENT

/* With the no-break, thin, zero-width and ideographic spaces that pasting brings. */
space     [ \t]|\xC2\xA0|\xE2\x80[\x80-\x8B\xAF]|\xE2\x81\xA0|\xE3\x80\x80
blank     {space}|[\f\v\r\x1A]|\xEF\xBB\xBF
name      [A-Za-z_][A-Za-z0-9_]*
digits    [0-9]+(_[0-9]+)*
hex       [0-9A-Fa-f]+(_[0-9A-Fa-f]+)*
exponent  [eE][-+]?{digits}
integer   {digits}|0[xX]{hex}|0[bB][01]+(_[01]+)*
decimal   ({digits}\.{digits}?|\.{digits}){exponent}?|{digits}{exponent}
hexfloat  0[xX]({hex}\.?{hex}?|\.{hex})[pP][-+]?{digits}
curly     \xE2\x80[\x98\x99\x9C\x9D\x9E]

%%

{blank}+|#[^\n]*|\\{blank}*\n { }

\n/[ \t]*else[^A-Za-z0-9_] { }

\n {
    parser->in_const &= parser->bracket_count > 0;
    if (parser->in_body && parser->bracket_count == 0)
        return TOKEN_NEWLINE;
}

 /* After an error, what looks like the next assignment closes the brackets left open. */
\n/[ \t]*{name}[ \t]=[ \t] {
    if (parser->recovering)
        parser->bracket_count = 0;
    if (parser->in_body && parser->bracket_count == 0)
        return TOKEN_NEWLINE;
}

fn/{space}+[A-Za-z_]        return begin_item(parser, TOKEN_FN);
graph/{space}+[A-Za-z_]     return begin_item(parser, TOKEN_GRAPH);
placement/{space}+[A-Za-z_] return TOKEN_PLACEMENT;
import/{space}*["'\xE2]     return TOKEN_IMPORT;
return                      return TOKEN_RETURN;
None                        return TOKEN_NONE;
const                       return parser->in_const = true, TOKEN_CONST;
for                         return TOKEN_FOR;
in                          return TOKEN_IN;
if                          return TOKEN_IF;
else                        return TOKEN_ELSE;
while                       return TOKEN_WHILE;
and                         return TOKEN_AND;
or                          return TOKEN_OR;
not                         return TOKEN_NOT;
as                          return TOKEN_AS;
true|True                   return LITERAL(og_scalar_from_int(OG_BOOL, 1));
false|False                 return LITERAL(og_scalar_from_int(OG_BOOL, 0));
inf                         return LITERAL(og_scalar_from_float(OG_F64, INFINITY));
nan                         return LITERAL(og_scalar_from_float(OG_F64, NAN));

{name} {
    if (parser->after_operand && strcmp(yytext, "on") == 0)
        return TOKEN_ON;
    value->word = og_scan_word(parser);
    return TOKEN_NAME;
}

{integer}            return (value->node = og_scan_integer(parser)) ? TOKEN_LITERAL : TOKEN_OG_YYerror;
{decimal}|{hexfloat} return (value->node = og_scan_float(parser)) ? TOKEN_LITERAL : TOKEN_OG_YYerror;
({integer}|{decimal}){name} {
    return MISTAKE("'%.40s' is not a number; a literal has no suffix, and takes the dtype of the "
                   "tensor beside it", yytext);
}

\"([^"\\\n]|\\.)*\"|'([^'\\\n]|\\.)*' {
    return (value->text = og_scan_string(parser)) ? TOKEN_STRING : TOKEN_OG_YYerror;
}
\"[^"\\\n\xE2]*{curly}[^"\n]*       return MISTAKE("strings take straight quotes (\"), not curly ones");
\"([^"\\\n]|\\.)*|'([^'\\\n]|\\.)* return MISTAKE("this string has no closing quote");
{curly}([^\n\xE2]*{curly})?        return MISTAKE("strings take straight quotes (\"), not curly ones");

"//" {
    if (parser->after_operand && (parser->in_body || parser->in_const || parser->bracket_count > 0))
        return TOKEN_FLOOR_DIVIDE;
    og_error(parser->diags, parser->token, "comments start with '#', not '//'");
    BEGIN(FOREIGN_COMMENT);
}
<FOREIGN_COMMENT>[^\n]+ BEGIN(INITIAL);
<FOREIGN_COMMENT>\n {
    BEGIN(INITIAL);
    parser->token.end--;
    yyless(0);
}
\"\"\"([^"]|\"[^"]|\"\"[^"])*(\"\"\")? {
    og_span opening = {parser->token.source, parser->token.begin, parser->token.begin + 3, NULL};
    og_error(parser->diags, opening, "there are no docstrings; comments start with '#'");
}
"/*"([^*]|\*+[^*/])*(\*+"/")? {
    og_span opening = {parser->token.source, parser->token.begin, parser->token.begin + 2, NULL};
    og_error(parser->diags, opening, "comments start with '#' and run to the end of the line");
}

"->"  return TOKEN_ARROW;
"..." return TOKEN_ELLIPSIS;
"**"  return TOKEN_POWER;
"<<"  return OPERATOR(SHIFT, SHIFT_LEFT);
">>"  return OPERATOR(SHIFT, SHIFT_RIGHT);
"=="  return OPERATOR(COMPARISON, EQUAL);
"!="  return OPERATOR(COMPARISON, NOT_EQUAL);
"<"   return OPERATOR(COMPARISON, LESS);
"<="  return OPERATOR(COMPARISON, LESS_EQUAL);
">"   return OPERATOR(COMPARISON, GREATER);
">="  return OPERATOR(COMPARISON, GREATER_EQUAL);
"+="  return OPERATOR(UPDATE, PLUS);
"-="  return OPERATOR(UPDATE, MINUS);
"*="  return OPERATOR(UPDATE, TIMES);
"/="  return OPERATOR(UPDATE, DIVIDE);
"//=" return OPERATOR(UPDATE, FLOOR_DIVIDE);
"%="  return OPERATOR(UPDATE, MODULO);
"**=" return OPERATOR(UPDATE, POWER);
"@="  return OPERATOR(UPDATE, AT);
"&="  return OPERATOR(UPDATE, AND);
"|="  return OPERATOR(UPDATE, OR);
"^="  return OPERATOR(UPDATE, XOR);
"<<=" return OPERATOR(UPDATE, SHIFT_LEFT);
">>=" return OPERATOR(UPDATE, SHIFT_RIGHT);

"&&"|"||" {
    return MISTAKE("conditions are combined with '%s', or for each element with '%c', not '%s'",
                   yytext[0] == '&' ? "and" : "or", yytext[0], yytext);
}
"!" return MISTAKE("a condition is negated with 'not', or for each element with '~', not '!'");

[(\[] return og_open_bracket(parser) ? yytext[0] : TOKEN_END;
[)\]] {
    parser->bracket_count -= parser->bracket_count > 0;
    return yytext[0];
}
"{" {
    parser->open_blocks = parser->in_body ? parser->open_blocks + 1 : 0;
    parser->in_body = true;
    return '{';
}
"}" {
    parser->in_body = parser->in_body && parser->open_blocks-- > 0;
    return '}';
}
[-+*/%@&|^~=,:;.] return yytext[0];

[\x80-\xFF]+|. {
    og_report_stray(parser);
    return TOKEN_OG_YYerror;
}

<*><<EOF>> {
    parser->token.begin = parser->token.end = parser->previous.end;
    return TOKEN_END;
}

%%

void *yyalloc(yy_size_t size, yyscan_t scanner)
{
    return og_alloc(yyget_extra(scanner)->arena, size, 1);
}

/* The text is scanned from one buffer of its full size, so nothing grows. */
void *yyrealloc(void *memory, yy_size_t size, yyscan_t scanner)
{
    (void)memory, (void)size, (void)scanner;
    return NULL;
}

void yyfree(void *memory, yyscan_t scanner)
{
    (void)memory, (void)scanner;
}

int og_yylex(OG_YYSTYPE *value, og_span *span, og_parser *parser)
{
    int token = parser->first_token;
    if (token) {
        og_span text = parser->token;
        yylex_init_extra(parser, &parser->scanner);
        yy_scan_bytes(text.source->text + text.begin, (int)(text.end - text.begin), parser->scanner);
        parser->token.end = text.begin;
        parser->first_token = 0;
        *span = parser->token;
        return token;
    }
    if (parser->last_token == '{' || parser->last_token == '}')
        parser->bracket_count = 0;
    if (parser->last_token != TOKEN_NEWLINE)
        parser->previous = parser->token;

    parser->was_in_body = parser->in_body;
    token = parser->stopped ? TOKEN_END : scan(value, parser, parser->scanner);
    parser->last_token = token;
    parser->after_operand = token == TOKEN_NAME || token == TOKEN_LITERAL || token == ')' ||
                            token == ']' || token == TOKEN_STRING;
    if (token == TOKEN_NEWLINE || token == ';' || token == '{' || token == TOKEN_OG_YYerror)
        parser->recovering = token == TOKEN_OG_YYerror;
    parser->stopped |= parser->diags->error_count >= OG_MAX_ERRORS;
    *span = parser->token;
    return token;
}
