/* Finds the inputs and outputs that the words of --state name. */
#include "frontend/state/pairs.h"

#include "frontend/hints/suggest.h"
#include "frontend/state/state.h"

#include <string.h>

/* The name that `word`, which is IN=OUT, pairs with an input's; NULL if IN does not match. */
static const char *output_for(og_arena *arena, const char *word, const char *input)
{
    const char *out = strchr(word, '=') + 1;
    size_t length = strlen(input), pattern = (size_t)(out - 1 - word);
    const char *star = memchr(word, '*', pattern);
    if (!star)
        return length == pattern && strncmp(word, input, length) == 0 ? out : NULL;
    size_t head = (size_t)(star - word), tail = pattern - head - 1;
    if (length < head + tail || strncmp(word, input, head) != 0 ||
        strncmp(star + 1, input + length - tail, tail) != 0)
        return NULL;
    const char *place = strchr(out, '*');
    return og_format(arena, "%.*s%.*s%s", (int)(place - out), out, (int)(length - head - tail),
                     input + head, place + 1);
}

static bool is_well_formed(const char *word)
{
    int side = 0, lengths[2] = {0}, stars[2] = {0};
    for (const char *c = word; *c; c++) {
        if (*c == '=' && !side) {
            side = 1;
            continue;
        }
        lengths[side]++;
        stars[side] += *c == '*';
    }
    return lengths[0] && lengths[1] && stars[0] == stars[1] && stars[0] <= 1;
}

bool og_is_state(const og_frontend *frontend, const og_node *node)
{
    for (int i = 0; node->op == OG_INPUT && i < frontend->states.count; i++) {
        const char *word = frontend->states.items[i];
        if (is_well_formed(word) && output_for(frontend->module->arena, word, node->name))
            return true;
    }
    return false;
}

static int find_output(const og_graph *graph, const char *word, const char *name)
{
    og_suggestion suggestion = {.wrong = name};
    og_each (port, graph->outputs) {
        if (strcmp(port->name, name) == 0)
            return (int)(port - graph->outputs.items);
        og_offer(&suggestion, port->name);
    }
    og_error(graph->module->diags, OG_NOWHERE, "--state %s: '%s' has no output '%s'%s", word,
             graph->name, name, og_did_you_mean(graph->arena, &suggestion));
    return -1;
}

static bool add_pair(const og_graph *graph, const char *word, og_state_pairs *pairs,
                     og_state_pair pair)
{
    const og_port *input = &graph->inputs.items[pair.input];
    const og_port *output = &graph->outputs.items[pair.output];
    const og_port *taken = input->partner >= 0 ? input : output->partner >= 0 ? output : NULL;
    og_each (earlier, *pairs)
        if (earlier->input == pair.input || earlier->output == pair.output)
            taken = earlier->input == pair.input ? input : output;
    if (taken)
        return og_error(graph->module->diags, OG_NOWHERE,
                        "--state %s: '%s' is updated in place already", word, taken->name);
    OG_PUSH(graph->arena, *pairs, pair);
    return true;
}

static bool pair_by(og_module *module, const char *word, og_state_pairs *pairs)
{
    if (!is_well_formed(word))
        return og_error(module->diags, OG_NOWHERE,
                        "--state needs IN=OUT, with one * on each side or on neither, not '%s'",
                        word);
    const char *pattern = og_format(module->arena, "%.*s", (int)strcspn(word, "="), word);
    og_suggestion suggestion = {.wrong = pattern};
    bool matches = false;
    for (int g = 0; g < module->graphs.count; g++) {
        const og_graph *graph = module->graphs.items[g];
        for (int i = 0; i < graph->inputs.count; i++) {
            og_offer(&suggestion, graph->inputs.items[i].name);
            const char *name = output_for(module->arena, word, graph->inputs.items[i].name);
            if (!name)
                continue;
            matches = true;
            og_state_pair pair = {i, find_output(graph, word, name)};
            if (pair.output < 0 || !add_pair(graph, word, &pairs[g], pair))
                return false;
        }
    }
    return matches || og_error(module->diags, OG_NOWHERE, "--state %s: there is no input '%s'%s",
                               word, pattern, og_did_you_mean(module->arena, &suggestion));
}

og_state_pairs *og_pair_states(og_frontend *frontend)
{
    og_module *module = frontend->module;
    og_state_pairs *pairs = OG_ARRAY(module->arena, og_state_pairs, module->graphs.count + 1);
    og_each (word, frontend->states)
        if (!pair_by(module, *word, pairs))
            return NULL;
    return pairs;
}
