#include "codegen/names.h"

#include <dlfcn.h>
#include <string.h>

/* Lists of words, each with a space on both sides. */

static const char keywords[] =
    " alignas alignof and and_eq asm auto bitand bitor bool break case catch char class co_await"
    " co_return co_yield compl concept const const_cast consteval constexpr constinit continue"
    " decltype default delete do double dynamic_cast else enum explicit export extern false float"
    " for friend goto if inline int long mutable namespace new noexcept not not_eq nullptr operator"
    " or or_eq private protected public register reinterpret_cast requires restrict return short"
    " signed sizeof static static_assert static_cast struct switch template this thread_local throw"
    " true try typedef typeid typename typeof typeof_unqual union unsigned using virtual void"
    " volatile while xor xor_eq ";

/* Macros without arguments, from the compiler and from headers that most programs include. */
static const char macros[] =
    " BUFSIZ CHAR_BIT CLOCKS_PER_SEC E2BIG EACCES EAGAIN EBUSY EDOM EEXIST EINTR EINVAL EIO ENOENT"
    " ENOMEM EOF EPERM EPIPE ERANGE HUGE_VAL HUGE_VALF I INFINITY NAN NDEBUG NULL complex errno"
    " imaginary linux math_errhandling noreturn stderr stdin stdout unix ";
static const char *const macro_prefixes[] = {"OG_",  "OPGRAPH_", "M_",    "FLT_",
                                             "DBL_", "FP_",      "EXIT_", "SEEK_"};
static const char *const macro_suffixes[] = {"_MAX", "_MIN"};

/* Taken at file scope, although the C library exports no such symbol. */
static const char declared[] =
    " FILE alloca assert at_quick_exit atexit fd_set fpclassify isfinite isgreater isgreaterequal"
    " isless islessequal islessgreater isnormal isunordered jmp_buf main offsetof pthread_atfork"
    " signbit std uint ulong ushort va_arg va_copy va_end va_list va_start ";

static const char *const symbol_suffixes[] = {"", "_shapes", "_workspace", "_pieces",
                                              "_descriptor"};

static bool is_listed(const char *list, const char *name)
{
    size_t length = strlen(name);
    for (const char *found = list; length && (found = strstr(found + 1, name));)
        if (found[-1] == ' ' && found[length] == ' ')
            return true;
    return false;
}

static bool starts_with(const char *name, const char *prefix)
{
    return strncmp(name, prefix, strlen(prefix)) == 0;
}

static bool ends_with(const char *name, const char *suffix)
{
    size_t length = strlen(name), tail = strlen(suffix);
    return length >= tail && strcmp(name + length - tail, suffix) == 0;
}

static bool is_digit(char c)
{
    return c >= '0' && c <= '9';
}

static bool is_capital(char c)
{
    return c >= 'A' && c <= 'Z';
}

/* `text` with '_' for whatever cannot be in an identifier. */
static char *as_identifier(og_arena *arena, const char *text)
{
    char *name = og_format(arena, "%s", text);
    for (char *c = name; *c; c++)
        if (!is_digit(*c) && !is_capital(*c) && (*c < 'a' || *c > 'z'))
            *c = '_';
    return name;
}

/* Whether no suffix could make the name safe. */
static bool starts_badly(const char *name)
{
    for (int i = 0; i < OG_COUNT(macro_prefixes); i++)
        if (starts_with(name, macro_prefixes[i]))
            return true;
    return name[0] == '\0' || is_digit(name[0]) || starts_with(name, "og_") ||
           (name[0] == '_' && (name[1] == '_' || is_capital(name[1])));
}

static bool is_standard_type(const char *name)
{
    return ends_with(name, "_t") &&
           (starts_with(name, "int") || starts_with(name, "uint") || starts_with(name, "char") ||
            is_listed(" size_t ssize_t ptrdiff_t wchar_t max_align_t time_t off_t ", name));
}

static bool is_macro_or_type(const char *name)
{
    for (int i = 0; i < OG_COUNT(macro_suffixes); i++)
        if (ends_with(name, macro_suffixes[i]))
            return true;
    return is_listed(macros, name) || is_standard_type(name);
}

/* Asking the library itself covers POSIX and its own extensions too. libm's handle reaches libc. */
static bool is_in_c_library(const char *name)
{
    void *library = dlopen("libm.so.6", RTLD_LAZY);
    if (!library)
        return false;
    bool found = dlsym(library, name) != NULL;
    dlclose(library);
    return found;
}

static const char *find_clash(const char *symbol)
{
    if (is_listed(keywords, symbol))
        return "is a keyword of C or C++";
    if (is_digit(symbol[0]))
        return "begins with a digit";
    if (starts_badly(symbol) || symbol[0] == '_')
        return "is a reserved name in C";
    if (is_macro_or_type(symbol) || is_listed(declared, symbol))
        return "already has a meaning in C programs";
    return is_in_c_library(symbol) ? "would clash with the C library's" : NULL;
}

const char *og_function_name(const og_graph *graph, const og_codegen_options *options)
{
    const char *prefix = options->anonymous ? "og_graph_" : options->prefix;
    return as_identifier(graph->arena, og_format(graph->arena, "%s%s", prefix, graph->name));
}

static bool check_graph(const og_graph *graph, const og_codegen_options *options, og_map *owners)
{
    og_diags *diags = graph->module->diags;
    const char *function = og_function_name(graph, options);
    for (int i = 0; i < OG_COUNT(symbol_suffixes); i++) {
        const char *symbol = og_format(graph->arena, "%s%s", function, symbol_suffixes[i]);
        const char *clash = find_clash(symbol);
        if (clash)
            return og_error(diags, graph->span,
                            "the C function name '%s' %s; rename the graph, or give a prefix, as "
                            "in --prefix my_",
                            symbol, clash);
        const og_graph **owner = (const og_graph **)og_map_slot(owners, symbol, strlen(symbol));
        if (*owner) {
            og_error(diags, graph->span, "the graphs '%s' and '%s' both need the C name '%s'",
                     (*owner)->name, graph->name, symbol);
            og_note(diags, (*owner)->span, "'%s' is declared here", (*owner)->name);
            return false;
        }
        *owner = graph;
    }
    return true;
}

bool og_check_names(const og_module *module, const og_codegen_options *options)
{
    if (options->anonymous)
        return true;
    const char *prefix = options->prefix;
    if (is_digit(prefix[0]) || strcmp(prefix, as_identifier(module->arena, prefix)) != 0)
        return og_error(module->diags, OG_NOWHERE, "the prefix '%s' cannot begin a C name", prefix);
    og_map owners = {.arena = module->arena};
    bool ok = true;
    og_each (graph, module->graphs)
        ok &= check_graph(*graph, options, &owners);
    return ok;
}

const char *og_parameter_name(og_map *taken, const char *wanted)
{
    og_arena *arena = taken->arena;
    const char *stem = as_identifier(arena, wanted);
    if (starts_badly(stem))
        stem = og_format(arena, "v_%s", stem + strspn(stem, "_"));
    else if (is_listed(keywords, stem) || is_macro_or_type(stem))
        stem = og_format(arena, "%s_", stem);

    /* Each name keeps count of its numbered forms, so that many of one name take linear time. */
    int **uses = (int **)og_map_slot(taken, stem, strlen(stem));
    const char *name = stem;
    while (og_map_find(taken, name, strlen(name)))
        name = og_format(arena, "%s_%d", stem, ++**uses + 1);
    *og_map_slot(taken, name, strlen(name)) = OG_NEW(arena, int);
    return name;
}
