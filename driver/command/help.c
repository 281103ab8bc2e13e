/* --help, the manual page and shell completion, all from the tables of commands and options. */
#include "driver/command/command.h"

#include <string.h>

enum { HELP_COLUMN = 22 };

static const char purpose[] = "compile tensor graphs into plain C functions";
static const char statuses[] = "0 done, 1 bad input or a failed run, 2 bad usage.";

static const char *option_heading(og_arena *arena, const og_option_info *info)
{
    return info->value ? og_format(arena, "%s %s", info->spelling, info->value) : info->spelling;
}

static const char *option_help(og_arena *arena, const og_option_info *info)
{
    return info->choices ? og_format(arena, "%s Choices: %s", info->help, info->choices)
                         : info->help;
}

void og_write_help(og_text *out, const og_command *command)
{
    if (!command) {
        og_append(out, "opgraph: %s\n\nusage: opgraph COMMAND [OPTION]...\n\n", purpose);
        for (command = og_commands; command->name; command++)
            og_append(out, "  %-9s%s\n", command->name, command->summary);
        og_append(out, "\nEach command has --help. 'opgraph --version' gives the version.\n");
        og_append(out, "Exit status: %s\n", statuses);
        return;
    }

    og_append(out, "usage: opgraph %s %s\n\n", command->name, command->usage);
    og_append_wrapped(out, command->description, 0);
    og_append(out, "\n");
    for (int option = 0; option < OG_OPTION_COUNT; option++) {
        if (command->options >> option & 1) {
            const og_option_info *info = &og_option_table[option];
            og_append(out, "  %-*s", HELP_COLUMN - 2, option_heading(out->arena, info));
            og_append_wrapped(out, option_help(out->arena, info), HELP_COLUMN);
        }
    }
}

/* One line of text, in which troff sees no request and no hyphen. */
static void write_troff(og_text *out, const char *request, const char *text)
{
    og_append(out, "%s\\&", request);
    for (; *text; text++)
        og_append(out, "%s%c", *text == '-' ? "\\" : "", *text);
    og_append(out, "\n");
}

static void write_manual(og_text *out)
{
    og_arena *arena = out->arena;
    og_append(out, ".TH OPGRAPH 1 \"\" \"opgraph %s\"\n.SH NAME\nopgraph \\- %s\n", OG_VERSION,
              purpose);
    og_append(out, ".SH SYNOPSIS\n.B opgraph\n.I COMMAND\n.RI [ OPTION ]...\n.SH COMMANDS\n");
    for (const og_command *command = og_commands; command->name; command++) {
        write_troff(out, ".TP\n.B ", og_format(arena, "%s %s", command->name, command->usage));
        write_troff(out, "", command->description);
    }

    og_append(out, ".SH OPTIONS\n");
    for (int option = 0; option < OG_OPTION_COUNT; option++) {
        og_text users = {.arena = arena};
        for (const og_command *command = og_commands; command->name; command++)
            if (command->options >> option & 1)
                og_append(&users, "%s%s", users.length ? ", " : "", command->name);
        write_troff(out, ".TP\n.B ", option_heading(arena, &og_option_table[option]));
        write_troff(out, "", option_help(arena, &og_option_table[option]));
        if (users.length)
            og_append(out, "(For %s.)\n", users.chars);
    }
    og_append(out, ".SH EXIT STATUS\n%s\n", statuses);
    og_append(out, ".SH ENVIRONMENT\n.TP\n.B NO_COLOR\nTurns off colour in messages.\n"
                   ".TP\n.B OPGRAPH_LD\nThe linker, in place of GNU ld.\n");
}

static void write_completion(og_text *out)
{
    og_append(out, "_opgraph() {\n"
                   "  local word=${COMP_WORDS[COMP_CWORD]} choices=\n"
                   "  if ((COMP_CWORD == 1)); then\n"
                   "    choices='--help --version");
    for (const og_command *command = og_commands; command->name; command++)
        og_append(out, " %s", command->name);
    og_append(out, "'\n"
                   "  elif [[ $word == -* ]]; then\n"
                   "    case ${COMP_WORDS[1]} in\n");
    for (const og_command *command = og_commands; command->name; command++) {
        og_append(out, "      %s) choices='--help", command->name);
        for (int option = 0; option < OG_OPTION_COUNT; option++)
            if (command->options >> option & 1)
                og_append(out, " %s", og_option_table[option].spelling);
        og_append(out, "' ;;\n");
    }
    og_append(out, "    esac\n"
                   "  else\n"
                   "    case ${COMP_WORDS[COMP_CWORD-1]} in\n");
    for (int option = 0; option < OG_OPTION_COUNT; option++)
        if (og_option_table[option].choices)
            og_append(out, "      %s) choices='%s' ;;\n", og_option_table[option].spelling,
                      og_option_table[option].choices);
    og_append(out, "    esac\n"
                   "  fi\n"
                   "  mapfile -t COMPREPLY < <(compgen -W \"$choices\" -- \"$word\")\n"
                   "}\n"
                   "complete -o default -F _opgraph opgraph\n");
}

bool og_help_command(og_invocation *invocation)
{
    if (invocation->options[OG_OPTION_MAN])
        write_manual(&invocation->out);
    else if (invocation->options[OG_OPTION_COMPLETION])
        write_completion(&invocation->out);
    else if (invocation->operands.count == 0)
        og_write_help(&invocation->out, NULL);
    else if (og_choose_command(invocation, invocation->operands.items[0]))
        og_write_help(&invocation->out, invocation->command);
    else
        return false;
    return true;
}

bool og_ops_command(og_invocation *invocation)
{
    if (invocation->operands.count)
        return og_describe_op(&invocation->out, invocation->diags, invocation->operands.items[0]);
    if (invocation->options[OG_OPTION_MARKDOWN])
        og_write_op_reference(&invocation->out);
    else
        og_list_ops(&invocation->out);
    return true;
}
