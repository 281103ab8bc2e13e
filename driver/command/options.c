/* Takes a command line apart. */
#include "driver/command/command.h"

#include "driver/settings.h"
#include "frontend/hints/suggest.h"
#include "runtime/abi.h"
#include "tensorio/tensorio.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

const og_option_info og_option_table[OG_OPTION_COUNT] = {
#define X(id, spelling, value, choices, help) {spelling, value, choices, help},
    OG_OPTIONS(X)
#undef X
};

bool og_misuse(og_invocation *invocation, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    const char *message = og_vformat(invocation->diags->arena, format, arguments);
    va_end(arguments);
    invocation->misused = true;
    return og_error(invocation->diags, OG_NOWHERE, "%s", message);
}

const char *og_suggest_word(og_arena *arena, const char *word, og_words candidates)
{
    og_suggestion suggestion = {.wrong = word};
    og_each (candidate, candidates)
        og_offer(&suggestion, *candidate);
    return og_did_you_mean(arena, &suggestion);
}

bool og_choose_command(og_invocation *invocation, const char *name)
{
    og_arena *arena = invocation->diags->arena;
    og_words names = {0};
    for (const og_command *command = og_commands; command->name; command++) {
        if (strcmp(command->name, name) == 0) {
            invocation->command = command;
            return true;
        }
        OG_PUSH(arena, names, command->name);
    }
    const char *suggestion = og_suggest_word(arena, name, names);
    return og_misuse(invocation, "'%s' is not a command%s", name,
                     suggestion[0] ? suggestion : "; 'opgraph --help' lists them");
}

static bool takes(const og_command *command, int option)
{
    return option == OG_OPTION_HELP || (command->options >> option & 1);
}

/* -1 if there is none. */
static int find_option(const char *spelling)
{
    if (strcmp(spelling, "-h") == 0)
        return OG_OPTION_HELP;
    if (strcmp(spelling, "--output") == 0)
        return OG_OPTION_OUTPUT;
    for (int option = 0; option < OG_OPTION_COUNT; option++)
        if (strcmp(og_option_table[option].spelling, spelling) == 0)
            return option;
    return -1;
}

static bool refuse_option(og_invocation *invocation, const char *spelling)
{
    og_arena *arena = invocation->diags->arena;
    if (spelling[1] == 'O')
        return og_misuse(invocation,
                         "unknown option '%s'; optimising is the default, and -O0 "
                         "turns it off",
                         spelling);
    og_words spellings = {0};
    for (int option = 0; option < OG_OPTION_COUNT; option++)
        if (takes(invocation->command, option))
            OG_PUSH(arena, spellings, og_option_table[option].spelling);
    return og_misuse(invocation, "unknown option '%s'%s", spelling,
                     og_suggest_word(arena, spelling, spellings));
}

static bool add_operand(og_invocation *invocation, const char *word)
{
    const og_command *command = invocation->command;
    if (command->takes_file && !invocation->file)
        invocation->file = word;
    else if (invocation->operands.count != command->most_operands)
        OG_PUSH(invocation->diags->arena, invocation->operands, word);
    else if (takes(command, OG_OPTION_SET) && og_is_assignment(word))
        return og_misuse(invocation, "unexpected '%s'; did you mean '--set %s'?", word, word);
    else
        return og_misuse(invocation, "unexpected '%s'", word);
    return true;
}

static bool set_option(og_invocation *invocation, og_option option, const char *value)
{
    const og_option_info *info = &og_option_table[option];
    if (!takes(invocation->command, option))
        return og_misuse(invocation, "'%s' does not take %s", invocation->command->name,
                         info->spelling);
    if (info->value && (!value || (!value[0] && option != OG_OPTION_PREFIX)))
        return og_misuse(invocation, "%s needs %s", info->spelling, info->value);
    if (!info->value && value)
        return og_misuse(invocation, "%s takes no value", info->spelling);

    invocation->options[option] = value ? value : "";
    if (option == OG_OPTION_STATE)
        OG_PUSH(invocation->diags->arena, invocation->states, value);
    if ((option != OG_OPTION_SET && option != OG_OPTION_OFFER) || !value)
        return true;
    if (!strchr(value + 1, '='))
        return og_misuse(invocation, "%s needs NAME=VALUE, not '%s'", info->spelling, value);
    og_words *words = option == OG_OPTION_SET ? &invocation->settings : &invocation->offers;
    OG_PUSH(invocation->diags->arena, *words, value);
    return true;
}

bool og_parse_words(og_invocation *invocation, const char *const *words, int count)
{
    bool only_operands = false, ok = true;
    for (int i = 0; ok && i < count; i++) {
        const char *word = words[i];
        if (only_operands || word[0] != '-' || !word[1]) {
            ok = add_operand(invocation, word);
            continue;
        }
        if (strcmp(word, "--") == 0) {
            only_operands = true;
            continue;
        }

        const char *value = word[1] == '-' ? strchr(word, '=') : NULL;
        const char *spelling = word;
        if (value)
            spelling = og_format(invocation->diags->arena, "%.*s", (int)(value++ - word), word);
        int option = find_option(spelling);
        if (option < 0) {
            /* A file's name may begin with a dash. */
            bool is_file = access(word, F_OK) == 0;
            ok = is_file ? add_operand(invocation, word) : refuse_option(invocation, spelling);
            continue;
        }
        if (og_option_table[option].value && !value && i + 1 < count)
            value = words[++i];
        ok = set_option(invocation, (og_option)option, value);
    }
    return ok;
}

/* Leaves `value` alone if the option is not given. */
static bool read_number(og_invocation *invocation, og_option option, uint64_t least, uint64_t most,
                        uint64_t *value)
{
    const char *text = invocation->options[option];
    if (!text)
        return true;
    errno = 0;
    *value = strtoull(text, NULL, 10);
    if (text[strspn(text, "0123456789")] || errno || *value < least || *value > most)
        return og_misuse(invocation,
                         "%s needs a whole number from %" PRIu64 " to %" PRIu64 ", not '%s'",
                         og_option_table[option].spelling, least, most, text);
    return true;
}

bool og_read_call_options(og_invocation *invocation, uint64_t *threads, uint64_t *seed)
{
    return read_number(invocation, OG_OPTION_THREADS, 1, OG_MAX_THREADS, threads) &&
           read_number(invocation, OG_OPTION_SEED, 0, UINT64_MAX, seed);
}

bool og_has_extension(const char *path, const char *extension)
{
    const char *dot = path ? strrchr(path, '.') : NULL;
    return dot && strcasecmp(dot, extension) == 0;
}
