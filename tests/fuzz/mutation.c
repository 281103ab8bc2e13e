/* Mutations that the readers share. Changing bytes at random mostly tests the first error message,
 * so text is changed a token or a line at a time. */
#include "tests/fuzz/fuzz.h"

#include <ctype.h>
#include <inttypes.h>
#include <string.h>

enum { MOST_GROWTH = 64 };

size_t fuzz_below(fuzz_mutation *mutation, size_t bound)
{
    mutation->random = mutation->random * 6364136223846793005U + 1442695040888963407U;
    return (size_t)(mutation->random >> 33) % bound;
}

int64_t fuzz_integer(fuzz_mutation *mutation)
{
    static const int edges[] = {4, 5, 6, 7, 8, 10, 15, 16, 20, 24, 30, 31, 32, 40, 61, 62, 63};
    if (fuzz_below(mutation, 3))
        return (int64_t)fuzz_below(mutation, 13) - 3;
    uint64_t near = ((uint64_t)1 << edges[fuzz_below(mutation, OG_COUNT(edges))]) - 1;
    near += fuzz_below(mutation, 3);
    return (int64_t)(fuzz_below(mutation, 4) ? near : -near);
}

og_bytes fuzz_scrambled(fuzz_mutation *mutation, og_bytes bytes)
{
    size_t room = bytes.size + MOST_GROWTH;
    uint8_t *copy = memcpy(og_alloc(mutation->out.arena, room, 1), bytes.data, bytes.size);
    return (og_bytes){copy, mutation->scramble(copy, bytes.size, room)};
}

typedef enum piece_kind { NUMBER, CALLEE, NAME, OPERATOR, LINE, OTHER } piece_kind;

typedef struct piece {
    size_t begin, end;
    piece_kind kind;
} piece;

static bool is_operator(unsigned char c)
{
    return c && strchr("+-*/%@<>&|^~", c);
}

static piece token_at(og_bytes text, size_t begin)
{
    unsigned char first = text.data[begin];
    size_t end = begin + 1;
    if (is_operator(first)) {
        while (end < text.size && (is_operator(text.data[end]) || text.data[end] == '='))
            end++;
        return (piece){begin, end, OPERATOR};
    }
    if (!isalnum(first) && first != '_')
        return (piece){begin, end, OTHER};
    while (end < text.size && (isalnum(text.data[end]) || text.data[end] == '_' ||
                               (text.data[end] == '.' && isdigit(first))))
        end++;
    bool is_called = end < text.size && text.data[end] == '(';
    return (piece){begin, end, isdigit(first) ? NUMBER : is_called ? CALLEE : NAME};
}

static piece line_at(og_bytes text, size_t begin)
{
    const unsigned char *newline = memchr(text.data + begin, '\n', text.size - begin);
    return (piece){begin, newline ? (size_t)(newline - text.data) + 1 : text.size, LINE};
}

/* One of that kind at random; empty if there is none. */
static piece pick(fuzz_mutation *mutation, og_bytes text, piece_kind kind)
{
    piece chosen = {0};
    for (size_t at = 0, seen = 0; at < text.size;) {
        piece next = kind == LINE ? line_at(text, at) : token_at(text, at);
        if (next.kind == kind && fuzz_below(mutation, ++seen) == 0)
            chosen = next;
        at = next.end;
    }
    return chosen;
}

/* What takes the place of a piece of that kind. */
static og_bytes replacement(fuzz_mutation *mutation, og_bytes text, piece_kind kind)
{
    /* A name and a number can often take each other's place. */
    if ((kind == NUMBER || kind == NAME) && fuzz_below(mutation, 4) == 0)
        kind = kind == NUMBER ? NAME : NUMBER;
    if (kind == NUMBER && fuzz_below(mutation, 6)) {
        og_text number = {.arena = mutation->out.arena};
        og_append(&number, "%" PRId64, fuzz_integer(mutation));
        return fuzz_bytes_of(number);
    }
    if (kind == LINE && fuzz_below(mutation, 4) == 0)
        return fuzz_part(text, 0, 0);
    og_bytes source = mutation->donor.size ? mutation->donor : text;
    piece other = pick(mutation, source, kind);
    return fuzz_part(source, other.begin, other.end);
}

/* Extents and dtypes have to agree, so changing one alone mostly gives an error. */
static void replace_everywhere(fuzz_mutation *mutation, og_bytes text, og_bytes old, og_bytes new)
{
    for (piece next = {0}; next.end < text.size;) {
        next = token_at(text, next.end);
        og_bytes token = fuzz_part(text, next.begin, next.end);
        bool is_old = token.size == old.size && memcmp(token.data, old.data, old.size) == 0;
        fuzz_put(mutation, is_old ? new : token);
    }
}

void fuzz_mutate_text(fuzz_mutation *mutation, og_bytes text)
{
    static const piece_kind kinds[] = {NUMBER, NUMBER, NUMBER, CALLEE, NAME, NAME, OPERATOR, LINE};
    piece old = pick(mutation, text, kinds[fuzz_below(mutation, OG_COUNT(kinds))]);
    if (old.end == 0 || fuzz_below(mutation, 6) == 0) {
        fuzz_put(mutation, fuzz_scrambled(mutation, text));
        return;
    }
    og_bytes new = replacement(mutation, text, old.kind);
    if (old.kind != LINE && fuzz_below(mutation, 3) == 0) {
        replace_everywhere(mutation, text, fuzz_part(text, old.begin, old.end), new);
        return;
    }
    bool keeps_old = old.kind == LINE && fuzz_below(mutation, 2);
    fuzz_put(mutation, fuzz_part(text, 0, keeps_old ? old.end : old.begin));
    fuzz_put(mutation, new);
    fuzz_put(mutation, fuzz_part(text, old.end, text.size));
}
