#include "frontend/hints/habits.h"

#include <string.h>

/* `words` are parted by spaces. */
typedef struct habit {
    const char *words, *advice;
} habit;

static bool is_among(const char *words, const char *word, size_t length)
{
    for (size_t own; *words; words += own + (words[own] == ' ')) {
        own = strcspn(words, " ");
        if (own == length && memcmp(words, word, length) == 0)
            return true;
    }
    return false;
}

static const char *text_of(og_span span)
{
    return span.source->text + span.begin;
}

static bool spells_one_of(const char *words, og_span span)
{
    return is_among(words, text_of(span), span.end - span.begin);
}

static const char *look_up(const habit *habits, int count, const char *word, size_t length)
{
    for (int i = 0; i < count; i++)
        if (is_among(habits[i].words, word, length))
            return habits[i].advice;
    return NULL;
}

const char *og_advice_on_name(const char *name)
{
    static const habit habits[] = {
        {"shape", "write x.shape, or x.shape[0] for one extent"},
        {"size numel nelement", "write x.size for the count, or x.shape[0] for one extent"},
        {"ndim dim rank", "write x.ndim"},
        {"t", "write x.T"},
        {"detach", "write stop_gradient(x)"},
        {"mT moveaxis movedim", "write swapaxes(x, a, b) or transpose(x, perm)"},
        {"clone copy contiguous item numpy", "no value ever changes, so use x itself"},
        {"cpu cuda device", "the device is chosen by --target"},
        {"at set index_put", "write x[index] = values"},
        {"break continue", "a loop ends early if it is a 'while', and skips work with 'if'"},
        {"enumerate zip", "write for i in range(len(x))"},
        {"e M_E", "write exp(1)"},
        {"exp10", "write 10 ** x"},
        {"fmax fmaxf", "maximum(a, b) gives NaN if either is; to pass over it, write where((a > b) "
                       "| isnan(b), a, b)"},
        {"fmin fminf", "minimum(a, b) gives NaN if either is; to pass over it, write where((a < b) "
                       "| isnan(b), a, b)"},
        {"percentile", "write quantile(x, p / 100)"},
        {"cbrt", "write copysign(abs(x) ** (1 / 3), x)"},
        {"hypot", "write sqrt(x * x + y * y)"},
        {"norm", "write sqrt(sum(x * x, axis))"},
        {"outer", "write a[:, None] * b"},
        {"linear", "write x @ w.T + b"},
        {"lerp", "write a + (b - a) * t"},
        {"masked_fill", "write where(mask, value, x)"},
        {"nan_to_num", "write where(isnan(x), 0, x)"},
        {"masked_select", "write x[mask]"},
        {"hstack vstack dstack append", "write concat([a, b], axis)"},
        {"repeat repeat_interleave",
         "tile(x, reps) repeats the whole, and x[arange(len(x) * k) // k] each element"},
        {"rand_like", "write rand(x.shape, x.dtype)"},
        {"randn_like", "write randn(x.shape, x.dtype)"},
        {"print printf", "a graph prints nothing; make the value an output"},
    };
    return look_up(habits, OG_COUNT(habits), name, strlen(name));
}

const char *og_advice_on_keyword(const char *keyword)
{
    static const habit habits[] = {
        {"device", "the device is chosen by --target"},
        {"out inplace", "no op changes its argument, so assign the result to a name"},
        {"requires_grad", "any float has a gradient: write grad(y, x)"},
        {"training", "there are no modes"},
        {"dtype", "a conversion is cast(x, dtype)"},
        {"endpoint", "to leave the end out, write linspace(start, stop, num + 1)[:-1]"},
    };
    return look_up(habits, OG_COUNT(habits), keyword, strlen(keyword));
}

const char *og_advice_on_reserved(og_span word, const char *expected)
{
    static const habit habits[] = {
        {"as", "a conversion is cast(x, dtype)"},
        {"const", "a const stands outside every body, and a name inside one needs no declaration"},
    };
    const char *after = text_of(word) + (word.end - word.begin);
    bool is_assigned = after[strspn(after, " ")] == '=';
    if (spells_one_of("for in if else while const and or not as", word) &&
        (is_assigned || strstr(expected, "a name")))
        return "choose another name";
    return look_up(habits, OG_COUNT(habits), text_of(word), word.end - word.begin);
}

#define A_FN "a function is written 'fn name(x) { return x }'"
#define A_GRAPH "a graph names its outputs: 'graph f(x: f32[N]) -> (y) { y = x }'"
#define A_TYPE "a type is written as f32[N, 4], or f32[] for 0-D"

/* The first row that fits is taken. A NULL fits anything. */
static const struct {
    og_syntax_place place;
    const char *previous, *found; /* tokens, parted by spaces */
    const char *expected;         /* a part of it */
    const char *advice;
} syntax_habits[] = {
    {OG_BETWEEN_ITEMS, NULL, "def function func void static inline float double int", NULL, A_FN},
    {OG_BETWEEN_ITEMS, NULL, "import from using", NULL,
     "ops need no import; another file's fns come from 'import \"file.og\"'"},
    {OG_BETWEEN_ITEMS, NULL, "@", NULL, "a graph is compiled without any decorator"},

    {OG_IN_HEADING, NULL, NULL, "'->'", A_GRAPH},
    {OG_IN_HEADING, "]", "[", NULL, A_TYPE},
    {OG_IN_HEADING, NULL, "[", "'on'", A_GRAPH},
    {OG_IN_HEADING, NULL, ": ->", "'='", "a fn is generic: its parameters have no types"},
    {OG_IN_HEADING, NULL, "->", "'{'", "a fn is generic: its result has no type"},
    {OG_IN_HEADING, "]", "=", NULL, "an input has no default; --set fixes one at compile time"},
    {OG_IN_HEADING, NULL, NULL, "'{'", "a body is written between '{' and '}'"},
    {OG_IN_HEADING, NULL, ": ... *", "a value", "a run-time size has a name, as in f32[N, 4]"},
    {OG_IN_HEADING, NULL, NULL, "':'", "a graph's inputs need types, as in 'x: f32[N, 4]'"},
    {OG_IN_HEADING | OG_IN_BODY, NULL, NULL, "'['", A_TYPE},

    {OG_IN_BODY, "let var val auto float double int", NULL, "an operator",
     "a name needs no declaration: write 'y = ...'"},
    {OG_IN_BODY, NULL, ": \n", "'{'", "a block is written between '{' and '}'"},
    {OG_IN_BODY, NULL, "elif", NULL, "write 'else if'"},
    {OG_IN_BODY, "assert", NULL, NULL, "a check is written require(condition, \"message\")"},
    {OG_IN_BODY, "del", NULL, NULL, "a name needs no deleting: memory is planned for you"},
    {OG_IN_BODY, "def lambda", NULL, NULL, A_FN},
    {OG_IN_BODY, NULL, "fn", NULL, "a fn is defined outside every body; is a '}' missing?"},
    {OG_IN_BODY, NULL, "graph", NULL, "is a '}' missing?"},
    {OG_IN_BODY, NULL, "is", NULL, "write '==' or '!='"},
    {OG_IN_BODY, "== !=", "=", NULL, "write '==' or '!='"},
    {OG_IN_BODY, "<", ">", NULL, "write '!='"},
    {OG_IN_BODY, NULL, "~", "an operator", "'~' negates a condition; 'not equal' is '!='"},
    {OG_IN_BODY, ":", "=", NULL, "a name is bound with '=' alone"},
    {OG_IN_BODY, NULL, "=", "an operator", "a statement has one '='; a comparison is '=='"},
    {OG_IN_BODY, ".", "* / ^", NULL, "operators work on each element already; a power is '**'"},
    {OG_IN_BODY, "( [ ,", "*", NULL, "a list is passed as it is, and joined with '+'"},
    {OG_IN_BODY, "+ - * / % @ & | ^ ** =", "\n", "a value",
     "a statement goes on to the next line only inside brackets or after '\\'"},
};

const char *og_advice_on_syntax(og_syntax_place place, og_span previous, og_span found,
                                const char *expected)
{
    for (int i = 0; i < OG_COUNT(syntax_habits); i++) {
        const __typeof__(syntax_habits[0]) *row = &syntax_habits[i];
        if (row->place & place && (!row->previous || spells_one_of(row->previous, previous)) &&
            (!row->found || spells_one_of(row->found, found)) &&
            (!row->expected || strstr(expected, row->expected)))
            return row->advice;
    }
    /* These are told by what follows the token. */
    const char *rest = text_of(found), *next = rest + (found.end - found.begin);
    next += strspn(next, " \t");
    if (strncmp(rest, "::", 2) == 0)
        return "ops have no namespace in front";
    if (place == OG_BETWEEN_ITEMS && *next == '=')
        return "a constant is written 'const EPS = 1e-5'";
    if (place == OG_IN_BODY && spells_one_of(")", previous) && (*rest | 0x20) >= 'a' &&
        (*rest | 0x20) <= 'z')
        return "a product needs its '*', and a conversion is cast(x, dtype)";
    return NULL;
}

const char *og_ascii_lookalike(og_span span, const char **written)
{
    static const struct {
        const char *written, *meant;
    } lookalikes[] = {
        {"\u2212", "-"},    {"\u2013", "-"},    {"\u2014", "-"},  {"\u00D7", "*"},
        {"\u00B7", "*"},    {"\u2217", "*"},    {"\u00F7", "/"},  {"\u2192", "->"},
        {"\u2264", "<="},   {"\u2265", ">="},   {"\u2260", "!="}, {"\u2026", "..."},
        {"\uFF0C", ","},    {"\uFF08", "("},    {"\uFF09", ")"},  {"\uFF1A", ":"},
        {"\uFF1B", ";"},    {"\uFF1D", "="},    {"\u00AB", "\""}, {"\u00BB", "\""},
        {"\u00B2", "** 2"}, {"\u00B3", "** 3"}, {"\u03C0", "pi"}, {"\u221E", "inf"},
        {"`", "\""},
    };
    for (int i = 0; i < OG_COUNT(lookalikes); i++) {
        *written = lookalikes[i].written;
        if (strncmp(text_of(span), *written, strlen(*written)) == 0)
            return lookalikes[i].meant;
    }
    return NULL;
}

bool og_is_foreign_name(const char *name)
{
    static const char names[] =
        "addmm addmv allclose amp angle argwhere bincount celu conj cummax cummin cov "
        "cross "
        "deg2rad det diag erfcinv erfcx expi floorf gamma gcd glu hardshrink i0 i1 imag "
        "inner "
        "inv isin isreal kron lcm ldexp logaddexp logspace logcumsumexp modf mode nanmax "
        "nanmean "
        "nanmin nanprod nanstd nansum nanvar ndtr polygamma ptp rad2deg real rrelu sinc "
        "softmin softshrink solve svd tanhshrink tgamma trace xlogy zeta complex64 "
        "complex128 "
        "cfloat cdouble float8 float128 int4 uint4 int128 uint128";
    /* Such as c64, f8, i4 and u128: the dtypes that there are not. */
    size_t letters = strspn(name, "bcfiu"), digits = strspn(name + letters, "0123456789");
    bool is_dtype = letters >= 1 && letters <= 2 && !name[letters + digits] &&
                    is_among("1 2 4 8 16 32 64 80 128 256", name + letters, digits);
    return is_dtype || is_among(names, name, strlen(name)) || og_advice_on_name(name);
}

bool og_is_foreign_module(const char *name)
{
    return is_among("np numpy jnp jax lax torch F nn tl math Math tf cp mx paddle flow scipy", name,
                    strlen(name));
}

static bool is_prose(char c)
{
    return c == ' ' || c == '\t' || c == '(' || c == '_' || (c >= '0' && c <= '9') ||
           ((c | 0x20) >= 'a' && (c | 0x20) <= 'z');
}

bool og_note_foreign_comment(og_diags *diags, og_span span)
{
    if (!og_span_line(span))
        return false;
    /* A comment begins with words, and a divisor soon has something else. */
    const char *text = span.source->text;
    uint32_t at = spells_one_of("//", span) ? span.end : span.begin;
    while (at > 0 && is_prose(text[at - 1]))
        at--;
    if (at < 2 || text[at - 1] != '/' || text[at - 2] != '/')
        return false;
    og_note(diags, (og_span){span.source, at - 2, at, NULL},
            "'//' divides; comments start with '#'");
    return true;
}
