/* The documentation of ops, taken from the op table, the built-ins and the prelude's comments. */
#include "frontend/elaborate/library.h"
#include "frontend/frontend.h"
#include "frontend/topics.h"

#include <stdlib.h>
#include <string.h>

enum { INDENT = 2 };

static const char *const topic_order[] = {
    "Elementwise", "Activations",          "Creation", "Random", "Views and movement",
    "Reductions",  "Neural network layers"};

/* The comment right above a fn, as one line. */
static const char *comment_above(og_arena *arena, og_span fn)
{
    const og_source *source = fn.source;
    int last = og_span_line(fn) - 1, first = last;
    while (first > 0 && source->text[source->line_starts[first - 1]] == '#')
        first--;
    og_text text = {.arena = arena};
    for (int line = first; line < last; line++) {
        const char *words = source->text + source->line_starts[line];
        words += strspn(words, "# ");
        og_append(&text, "%s%.*s", line > first ? " " : "", (int)strcspn(words, "\n"), words);
    }
    return text.chars ? text.chars : "";
}

static const char *description(og_arena *arena, const og_definition *definition)
{
    og_text text = {.arena = arena};
    if (definition->kind == OG_DEFINED_PRELUDE)
        og_append(&text, "%s", comment_above(arena, definition->text));
    else if (definition->kind == OG_DEFINED_BUILTIN && definition->builtin->doc)
        og_append(&text, "%s", definition->builtin->doc);
    else
        for (int op = 0; op < OG_OP_COUNT; op++)
            if (strcmp(og_ops[op].name, definition->name) == 0)
                og_append(&text, "%s", og_ops[op].doc);

    if (definition->op == OG_FLOOR_DIV || definition->op == OG_MOD)
        og_append(&text, " Floats follow NumPy.");
    for (const og_alias *alias = og_aliases; alias->name; alias++)
        if (strcmp(alias->op, definition->name) == 0)
            og_append(&text, " Also spelt `%s`.", alias->name);
    return text.chars ? text.chars : "";
}

static int topic_rank(const char *topic)
{
    int rank = 0;
    while (rank < OG_COUNT(topic_order) && strcmp(topic_order[rank], topic) != 0)
        rank++;
    return rank;
}

static int compare_entries(const void *left, const void *right)
{
    const og_definition *a = *(og_definition *const *)left, *b = *(og_definition *const *)right;
    int order = topic_rank(a->topic) - topic_rank(b->topic);
    if (order == 0)
        order = strcmp(a->topic, b->topic);
    return order ? order : strcmp(a->name, b->name);
}

/* What users can call, by topic and name. */
static og_definitions public_ops(og_arena *arena)
{
    og_diags diags = {.arena = arena};
    og_op_library *library = og_op_library_new(arena, &diags, og_topics);
    og_definitions ops = {0};
    og_each (definition, library->standard_list)
        if (!(*definition)->hidden && og_item_of_definition(library, *definition))
            OG_PUSH(arena, ops, *definition);
    if (ops.count)
        qsort((void *)ops.items, (size_t)ops.count, sizeof *ops.items, compare_entries);
    return ops;
}

static bool starts_topic(og_definitions ops, int position)
{
    return position == 0 || strcmp(ops.items[position - 1]->topic, ops.items[position]->topic) != 0;
}

static void append_indented(og_text *out, const char *words)
{
    og_append(out, "%*s", INDENT, "");
    og_append_wrapped(out, words, INDENT);
}

void og_list_ops(og_text *out)
{
    og_definitions ops = public_ops(out->arena);
    for (int i = 0; i < ops.count;) {
        og_append(out, "%s%s\n", i ? "\n" : "", ops.items[i]->topic);
        og_text names = {.arena = out->arena};
        do {
            og_append(&names, "%s ", ops.items[i]->name);
            for (const og_alias *alias = og_aliases; alias->name; alias++)
                if (strcmp(alias->op, ops.items[i]->name) == 0)
                    og_append(&names, "%s ", alias->name);
            i++;
        } while (i < ops.count && !starts_topic(ops, i));
        append_indented(out, names.chars);
    }
}

bool og_describe_op(og_text *out, og_diags *diags, const char *name)
{
    og_op_library *library = og_op_library_new(out->arena, diags, og_topics);
    og_definition *definition = og_find_definition(library, name, OG_SCOPE_USER);
    if (!definition) {
        og_suggestion suggestion = {.wrong = name};
        og_offer_ops(library, &suggestion);
        return og_error(diags, OG_NOWHERE, "unknown op '%s'%s", name,
                        og_did_you_mean(out->arena, &suggestion));
    }
    if (!og_item_of_definition(library, definition))
        return false;
    og_append(out, "%s\n", og_signature(out->arena, definition));
    append_indented(out, description(out->arena, definition));
    return true;
}

/* Outside code spans, Markdown would read these as markup; a bar ends the cell anywhere. */
static void append_cell(og_text *out, const char *text)
{
    bool in_code = false;
    for (; *text; text++) {
        in_code ^= *text == '`';
        og_append(out, *text == '|' || (!in_code && strchr("*<~", *text)) ? "\\%c" : "%c", *text);
    }
}

void og_write_op_reference(og_text *out)
{
    og_append(out, "# Ops\n\n"
                   "Generated by `opgraph ops --markdown`; `opgraph ops NAME` shows one entry.\n"
                   "[The language](language.md) gives the rules that all ops share: literals, "
                   "broadcasting, axes,\nand tensors as sizes and scalars.\n");
    og_definitions ops = public_ops(out->arena);
    for (int i = 0; i < ops.count; i++) {
        if (starts_topic(ops, i))
            og_append(out, "\n## %s\n\n| Op | Result |\n| --- | --- |\n", ops.items[i]->topic);
        og_append(out, "| `%s` | ", og_signature(out->arena, ops.items[i]));
        append_cell(out, description(out->arena, ops.items[i]));
        og_append(out, " |\n");
    }
}
