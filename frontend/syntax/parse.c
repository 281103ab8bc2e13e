/* Runs the parser, and builds the tree for its actions. */
#include "frontend/syntax/parse.h"

#include "parser.h"

og_ast *og_ast_new(og_parser *parser, og_ast_kind kind, og_span span)
{
    og_ast *node = OG_NEW(parser->arena, og_ast);
    node->kind = kind;
    node->span = span;
    return node;
}

og_ast *og_ast_literal(og_parser *parser, og_scalar scalar, og_span span)
{
    og_ast *node = og_ast_new(parser, OG_AST_LITERAL, span);
    node->scalar = scalar;
    return node;
}

og_ast *og_ast_text(og_parser *parser, og_ast_kind kind, og_span span, const char *text,
                    og_ast *left, og_ast *right)
{
    og_ast *node = og_ast_new(parser, kind, span);
    node->text = text;
    node->left = left;
    node->right = right;
    return node;
}

og_ast *og_ast_name(og_parser *parser, og_ast_kind kind, og_span span, og_word *word)
{
    if (word->item != parser->item_number) {
        word->item = parser->item_number;
        word->slot = parser->slot_names.count;
        OG_PUSH(parser->arena, parser->slot_names, word->text);
        OG_PUSH(parser->arena, parser->last_mentions, 0);
    }
    uint32_t *last = &parser->last_mentions.items[word->slot];
    *last = span.begin > *last ? span.begin : *last;
    og_ast *node = og_ast_text(parser, kind, span, word->text, NULL, NULL);
    node->slot = word->slot;
    return node;
}

og_ast *og_ast_declaration(og_parser *parser, og_span span, og_word *word, og_ast *type,
                           og_ast *fallback)
{
    og_ast *node = og_ast_name(parser, OG_AST_DECLARATION, span, word);
    node->left = type;
    node->right = fallback;
    return node;
}

static bool compares(og_operator operation)
{
    return operation >= OG_OPERATOR_EQUAL && operation <= OG_OPERATOR_GREATER_EQUAL;
}

og_ast *og_ast_operation(og_parser *parser, og_span span, og_ast *left, og_operator operation,
                         og_ast *right)
{
    if (left && compares(operation) && left->kind == OG_AST_BINARY && compares(left->operation) &&
        !left->parenthesised)
        og_error(parser->diags, span,
                 "comparisons do not chain, and '&' and '|' bind tighter than they do: "
                 "write (a < b) & (b < c)");
    og_ast *node =
        og_ast_text(parser, left ? OG_AST_BINARY : OG_AST_UNARY, span, NULL, left, right);
    node->operation = operation;
    return node;
}

og_ast *og_ast_items(og_parser *parser, og_ast_kind kind, og_span span, og_ast *left,
                     og_ast_list items)
{
    og_ast *node = og_ast_text(parser, kind, span, NULL, left, NULL);
    node->items = items;
    return node;
}

og_ast *og_ast_range(og_parser *parser, og_span span, og_ast *start, og_ast *end, og_ast *step)
{
    og_ast *parts[] = {start, end, step};
    og_ast_list items = {0};
    for (int i = 0; i < OG_COUNT(parts); i++)
        items = og_ast_append(items, parts[i] ? parts[i] : og_ast_new(parser, OG_AST_NONE, span));
    return og_ast_items(parser, OG_AST_RANGE, span, NULL, items);
}

og_ast *og_ast_tuple(og_parser *parser, og_span span, og_ast_list items)
{
    return items.count == 1 ? items.first : og_ast_items(parser, OG_AST_LIST, span, NULL, items);
}

og_ast *og_ast_assignment(og_parser *parser, og_span span, og_ast_list targets, og_ast *value)
{
    if (targets.count == 1 && targets.first->kind == OG_AST_LIST && targets.first->items.count > 1)
        targets = targets.first->items;
    for (og_ast *target = targets.first; target; target = target->next) {
        const og_ast *whole = target;
        for (int depth = 0; whole->kind == OG_AST_INDEX && depth < OG_MAX_BRACKETS; depth++)
            whole = whole->left;
        if (target->kind == OG_AST_NAME)
            target->kind = OG_AST_DECLARATION;
        else if (whole->kind != OG_AST_NAME && target->kind != OG_AST_DECLARATION)
            og_error(parser->diags, target->span,
                     "only a name, or a part of one, can be assigned to");
    }
    og_ast *node = og_ast_items(parser, OG_AST_ASSIGNMENT, span, NULL, targets);
    node->right = value;
    return node;
}

og_ast *og_ast_update(og_parser *parser, og_span span, og_ast *target, og_operator operation,
                      og_ast *value)
{
    og_ast *before = og_copy(parser->arena, target, 1, sizeof *target);
    og_ast *update = og_ast_assignment(parser, span, og_ast_append((og_ast_list){0}, target),
                                       og_ast_operation(parser, span, before, operation, value));
    update->updates_part = target->kind == OG_AST_INDEX;
    return update;
}

og_ast *og_ast_choice(og_parser *parser, og_span span, og_ast *condition, og_ast *then,
                      og_ast *otherwise)
{
    og_ast_list items = og_ast_append(og_ast_append((og_ast_list){0}, condition), then);
    return og_ast_items(parser, OG_AST_CHOICE, span, NULL, og_ast_append(items, otherwise));
}

og_ast *og_ast_logical(og_parser *parser, og_span span, og_ast *a, bool deciding, og_ast *b)
{
    og_ast *decided = og_ast_literal(parser, (og_scalar){OG_BOOL, deciding}, span);
    og_ast *choice = og_ast_choice(parser, span, a, deciding ? decided : b, deciding ? b : decided);
    choice->is_logical = true;
    return choice;
}

og_ast *og_ast_compound(og_parser *parser, og_ast_kind kind, og_span span, og_ast *left,
                        og_ast *right, og_ast_list items)
{
    og_ast *node = og_ast_items(parser, kind, span, left, items);
    node->right = right;
    return node;
}

og_ast_list og_ast_append(og_ast_list list, og_ast *node)
{
    if (!node)
        return list;
    if (list.last)
        list.last->next = node;
    return (og_ast_list){list.first ? list.first : node, node, list.count + 1};
}

static void begin_item(og_parser *parser)
{
    parser->item_number++;
    parser->errors_before_item = parser->diags->error_count;
    parser->slot_names.items = NULL;
    parser->slot_names.count = parser->slot_names.capacity = 0;
    parser->last_mentions.items = NULL;
    parser->last_mentions.count = parser->last_mentions.capacity = 0;
}

void og_finish_item(og_parser *parser, og_item item)
{
    item.slot_names = parser->slot_names.items;
    item.last_mentions = parser->last_mentions.items;
    item.slot_count = parser->slot_names.count;
    item.broken = parser->diags->error_count > parser->errors_before_item;
    OG_PUSH(parser->arena, parser->syntax.items, og_copy(parser->arena, &item, 1, sizeof item));
    parser->recovering = false;
    begin_item(parser);
}

void og_abandon_item(og_parser *parser)
{
    parser->syntax.incomplete = true;
    begin_item(parser);
}

static og_syntax parse(og_arena *arena, og_diags *diags, og_span span, int first_token)
{
    og_parser parser = {.arena = arena,
                        .diags = diags,
                        .words = {.arena = arena},
                        .token = span,
                        .first_token = first_token};
    begin_item(&parser);
    if (og_yyparse(&parser) != 0 || parser.stopped)
        parser.syntax.incomplete = true;
    return parser.syntax;
}

og_syntax og_parse(og_arena *arena, og_diags *diags, og_span span)
{
    return parse(arena, diags, span, TOKEN_FILE);
}

const og_item *og_parse_expression(og_arena *arena, og_diags *diags, og_span span)
{
    og_syntax syntax = parse(arena, diags, span, TOKEN_EXPRESSION);
    return syntax.incomplete || syntax.items.items[0]->broken ? NULL : syntax.items.items[0];
}
