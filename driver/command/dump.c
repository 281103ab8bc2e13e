/* opgraph check and opgraph dump. */
#include "driver/command/command.h"

#include "ir/graph/print.h"
#include "ir/schedule/schedule.h"
#include "tensorio/output.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

/* The signatures are those that the user wrote, but folding and sharding may yet find errors. */
bool og_check_command(og_invocation *invocation)
{
    og_compilation *compilation = og_begin_compilation(invocation);
    if (!compilation || !og_compile_through(compilation, OG_PASS_INFER))
        return false;
    og_text signatures = {.arena = invocation->diags->arena};
    og_each (graph, compilation->module.graphs) {
        og_print_signature(&signatures, *graph);
        og_append(&signatures, "\n");
    }
    if (!og_compile_through(compilation, OG_PASS_SHARD))
        return false;
    invocation->out = signatures;
    return true;
}

static void print_kernels(og_text *out, const og_module *module)
{
    og_each (graph, module->graphs)
        og_print_program(out, (*graph)->program);
}

static void print_schedules(og_text *out, const og_module *module)
{
    og_each (graph, module->graphs)
        og_print_schedules(out, (*graph)->program);
}

typedef struct form {
    const char *name;
    og_pass earliest, usual;
    void (*print)(og_text *out, const og_module *module); /* NULL for generated code */
    og_code_form code;
} form;

static const form forms[] = {
    {"og", OG_PASS_INFER, OG_PASS_FOLD, .print = og_print_module},
    {"kernels", OG_PASS_FUSE, OG_PASS_PLAN, .print = print_kernels},
    {"schedule", OG_PASS_SCHEDULE, OG_PASS_SCHEDULE, .print = print_schedules},
    {"dot", OG_PASS_INFER, OG_PASS_FUSE, .print = og_print_dot},
    {"llvm", OG_PASS_PLAN, OG_PASS_PLAN, .code = OG_CODE_LLVM},
    {"asm", OG_PASS_PLAN, OG_PASS_PLAN, .code = OG_CODE_ASM},
    {"ptx", OG_PASS_PLAN, OG_PASS_PLAN, .code = OG_CODE_PTX},
};

/* The position of an option's value among its choices, or -1 after an error. */
static int choose(og_invocation *invocation, og_option option)
{
    const og_option_info *info = &og_option_table[option];
    const char *value = invocation->options[option], *choice = info->choices;
    for (int position = 0; *choice; position++) {
        size_t length = strcspn(choice, " ");
        if (length == strlen(value) && strncmp(choice, value, length) == 0)
            return position;
        choice += length + (choice[length] == ' ');
    }
    og_misuse(invocation, "%s does not take '%s'; the choices are: %s", info->spelling, value,
              info->choices);
    return -1;
}

/* With no form asked for, a pass is shown in the one where its work can be seen. */
static bool dump_after(og_compilation *compilation, og_pass pass, const form *asked, og_text *out)
{
    const form *shown = asked ? asked : &forms[(pass >= OG_PASS_FUSE) + (pass == OG_PASS_SCHEDULE)];
    if (!og_compile_through(compilation, pass))
        return false;
    if (!shown->print)
        return og_compile_to_code(compilation, shown->code, out);
    shown->print(out, &compilation->module);
    return true;
}

static bool dump_each(og_compilation *compilation, const form *asked, og_text *out)
{
    int first = asked ? (int)asked->earliest : OG_PASS_INFER;
    for (int pass = first; pass < OG_PASS_COUNT; pass++) {
        if (!asked || asked->print)
            og_append(out, "%s# after %s\n", pass > first ? "\n" : "", og_pass_name((og_pass)pass));
        if (!dump_after(compilation, (og_pass)pass, asked, out))
            return false;
    }
    return true;
}

/* A dump names weights from where it is saved: beside the source, if there is no telling. */
static const char *destination_folder(const og_invocation *invocation)
{
    og_arena *arena = invocation->diags->arena;
    const char *path = invocation->options[OG_OPTION_OUTPUT];
    char real[PATH_MAX];
    struct stat status;
    path = path ? path : "/dev/stdout";
    if (stat(path, &status) == 0)
        path = S_ISREG(status.st_mode) ? realpath(path, real) : NULL;
    path = og_absolute_path(arena, path ? path : invocation->file);
    return og_format(arena, "%.*s", (int)(strrchr(path, '/') + 1 - path), path);
}

bool og_dump_command(og_invocation *invocation)
{
    const char **options = invocation->options;
    const form *asked = NULL;
    if (options[OG_OPTION_EMIT]) {
        int position = choose(invocation, OG_OPTION_EMIT);
        if (position < 0)
            return false;
        asked = &forms[position];
    }
    int pass = options[OG_OPTION_AFTER] ? choose(invocation, OG_OPTION_AFTER)
                                        : (int)(asked ? asked : forms)->usual;
    if (pass < 0)
        return false;
    if (asked && pass < (int)asked->earliest)
        return og_misuse(invocation, "there is no '%s' form until after '%s'", asked->name,
                         og_pass_name(asked->earliest));

    bool wants_ptx = asked && asked->code == OG_CODE_PTX;
    if (wants_ptx && !options[OG_OPTION_TARGET])
        options[OG_OPTION_TARGET] = "cuda";
    og_compilation *compilation = og_begin_compilation(invocation);
    if (!compilation)
        return false;
    if (wants_ptx && !compilation->codegen.target.cuda)
        return og_misuse(invocation, "only the cuda target has PTX");

    compilation->module.dump_folder = destination_folder(invocation);
    og_text text = {.arena = invocation->diags->arena};
    if (!(pass == OG_PASS_COUNT ? dump_each(compilation, asked, &text)
                                : dump_after(compilation, (og_pass)pass, asked, &text)))
        return false;
    if (options[OG_OPTION_OUTPUT])
        return og_write_file(options[OG_OPTION_OUTPUT], text.chars, text.length, invocation->diags);
    invocation->out = text;
    return true;
}
