/* Removes copies. Two buffers can be one if neither is written while the other is still to be read.
 * Failing that, a copy in a loop whose source is dead afterwards has its buffers trade places. */
#include "passes/fuse/fuser.h"

#include <stdlib.h>

typedef enum { READS, WRITES_PART, REPLACES } access_kind;

typedef struct {
    access_kind kind;
    int buffer;
    const og_expr *position; /* NULL unless the group may write where it reads */
} access;

typedef OG_LIST(access) access_list;

typedef struct {
    og_group *group;
    access_list accesses; /* for a copy, its read and then its write */
    bool is_copy;
    int loops;       /* around it */
    int run;         /* numbers the stretches of steps that have no control flow */
    int first, last; /* the steps of the outermost loop or branch that it is in, or else its own */
    int partner;     /* for the end of a loop, its beginning */
    unsigned live;   /* for that beginning, in the search at hand */
} step;

typedef OG_LIST(int) step_numbers;

/* For the buffer that stands for several. */
typedef struct {
    int first, last;
    step_numbers uses; /* in no order */
} lifetime;

typedef struct {
    og_fuser *fuser;
    step *steps;
    int count;
    lifetime *lifetimes;   /* by buffer id */
    bool *is_begun;        /* by buffer id */
    step_numbers controls; /* the steps that open and close blocks */
    step_numbers path;     /* those that the search at hand looks at, in order */
} coalescer;

static og_buffer *find(const coalescer *c, int id)
{
    og_buffer **destinations = c->fuser->destinations.items, *found = destinations[id];
    while (destinations[found->id] != found)
        found = destinations[found->id];
    return destinations[id] = found;
}

typedef struct {
    og_map seen;
    access_list *accesses;
    bool may_write_in_place; /* each iteration reads before it writes, and no other comes back */
} reader;

static void note_loads(void *state, const og_value *value)
{
    reader *r = state;
    void **seen = og_map_slot(&r->seen, &value->id, sizeof value->id);
    if (*seen)
        return;
    *seen = r;
    og_visit_parts(value, note_loads, r);
    if (value->kind == OG_VALUE_LOAD)
        OG_PUSH(r->seen.arena, *r->accesses,
                (access){READS, value->slot, r->may_write_in_place ? value->index : NULL});
}

static void note_write(coalescer *c, step *s, const og_buffer *buffer, const og_expr *position,
                       bool replaces)
{
    c->is_begun[buffer->id] = true;
    OG_PUSH(c->fuser->arena, s->accesses,
            (access){replaces ? REPLACES : WRITES_PART, buffer->id, position});
}

static bool is_copy(const og_fuser *fuser, const og_group *group)
{
    const og_member *member = group->members.count == 1 ? group->members.items : NULL;
    const og_node_facts *facts = member && member->node ? &fuser->facts[member->node->id] : NULL;
    if (!member || (facts && (!facts->stored || facts->piecewise || facts->overwrites)) ||
        group->kind != OG_KERNEL_MAP || member->value->kind != OG_VALUE_LOAD ||
        member->value->index != member->position)
        return false;
    return og_element_count(fuser->exprs, member->buffer->shape) ==
           og_element_count(fuser->exprs, fuser->buffers.items[member->value->slot]->shape);
}

static void list_accesses(coalescer *c, step *s)
{
    og_fuser *fuser = c->fuser;
    const og_group *group = s->group;
    reader r = {{.arena = fuser->arena},
                &s->accesses,
                group->kind == OG_KERNEL_MAP || group->kind == OG_KERNEL_REDUCE};
    if (group->step.value)
        note_loads(&r, group->step.value);
    og_each (final, group->finals)
        note_loads(&r, *final);
    og_each (buffer, group->step.buffers) {
        if (buffer + 1 < group->step.buffers.items + group->step.buffers.count)
            OG_PUSH(fuser->arena, s->accesses, (access){READS, (*buffer)->id, NULL});
        else
            note_write(c, s, *buffer, NULL, true);
    }
    og_each (member, group->members) {
        const og_node_facts *facts = member->node ? &fuser->facts[member->node->id] : NULL;
        if (facts && !facts->stored)
            continue;
        note_loads(&r, member->value);
        og_visit_parts(&(og_value){.index = member->position}, note_loads, &r);
        if (facts && facts->piecewise)
            note_write(c, s, member->buffer, NULL, !c->is_begun[member->buffer->id]);
        else
            note_write(c, s, member->buffer, member->position,
                       facts ? !facts->overwrites : group->kind != OG_KERNEL_RECURRENCE);
    }
}

static bool is_port(const og_buffer *buffer)
{
    return buffer->kind == OG_BUFFER_INPUT || buffer->kind == OG_BUFFER_OUTPUT;
}

static void note_use(const coalescer *c, lifetime *life, int number)
{
    life->first = number < life->first ? number : life->first;
    life->last = number > life->last ? number : life->last;
    OG_PUSH(c->fuser->arena, life->uses, number);
}

static void survey(coalescer *c)
{
    OG_LIST(int) open = {0};
    for (int i = 0, loops = 0, run = 0; i < c->count; i++) {
        step *s = &c->steps[i];
        og_step_kind kind = s->group->step.kind;
        s->loops = loops += (kind == OG_STEP_REPEAT) - (kind == OG_STEP_WHILE);
        bool is_control = og_step_opens(kind) || og_step_closes(kind);
        s->run = run + is_control;
        run += 2 * is_control;
        if (is_control)
            OG_PUSH(c->fuser->arena, c->controls, i);
        s->first = open.items && open.count ? c->steps[open.items[0]].first : i;
        if (og_step_closes(kind) && open.items)
            s->partner = open.items[--open.count];
        if (og_step_opens(kind))
            OG_PUSH(c->fuser->arena, open, i);
        if (!s->group->dropped)
            list_accesses(c, s);
    }
    for (int i = c->count - 1; i >= 0; i--)
        c->steps[i].last = i + 1 < c->count && c->steps[i + 1].first == c->steps[i].first
                               ? c->steps[i + 1].last
                               : i;
    og_each (buffer, c->fuser->buffers)
        c->lifetimes[(*buffer)->id] =
            (lifetime){.first = (*buffer)->kind == OG_BUFFER_INPUT ? 0 : c->count,
                       .last = is_port(*buffer) ? c->count : 0};
    for (int i = 0; i < c->count; i++) {
        og_each (a, c->steps[i].accesses) {
            lifetime *life = &c->lifetimes[find(c, a->buffer)->id];
            note_use(c, life, i);
        }
    }
}

/* A backward search over two buffers, which are bits 1 and 2 of a set. */
typedef struct {
    coalescer *c;
    const og_buffer *pair[2];
    const step *watched;
    bool interfere, source_outlives; /* the second, the watched copy */
} search;

static unsigned bit_of(const search *h, const access *a)
{
    const og_buffer *buffer = find(h->c, a->buffer);
    return (buffer == h->pair[0]) | (buffer == h->pair[1]) << 1;
}

static bool overwrites_what_it_reads(const search *h, const step *s, const access *write)
{
    unsigned other = bit_of(h, write) ^ 3;
    og_each (a, s->accesses)
        if (bit_of(h, a) == other &&
            (a->kind != READS || !a->position || a->position != write->position))
            return true;
    return false;
}

/* From what is live after a step, to what is live before it. */
static unsigned step_back(search *h, const step *s, unsigned live)
{
    unsigned read = 0, replaced = 0;
    h->source_outlives |= s == h->watched && (live & 1);
    if (s->group->dropped)
        return live;
    bool copies_between =
        s->is_copy && (bit_of(h, s->accesses.items) | bit_of(h, s->accesses.items + 1)) == 3;
    og_each (a, s->accesses) {
        unsigned bit = bit_of(h, a);
        read |= a->kind == READS ? bit : 0;
        replaced |= a->kind == REPLACES ? bit : 0;
        if (bit && a->kind != READS && !copies_between)
            h->interfere |= (live & (bit ^ 3)) || overwrites_what_it_reads(h, s, a);
    }
    return (live & ~replaced) | read;
}

static step *on_path(const search *h, int position)
{
    return &h->c->steps[h->c->path.items[position]];
}

/* Goes back from position `*i` to just after the step that opens its block, if there is one. */
static unsigned scan_block(search *h, int *i, unsigned live, bool *changed)
{
    for (; *i >= 0 && !og_step_opens(on_path(h, *i)->group->step.kind); --*i) {
        const step *s = on_path(h, *i);
        if (s->group->step.kind == OG_STEP_WHILE) {
            step *repeat = &h->c->steps[s->partner];
            --*i;
            live = scan_block(h, i, live | repeat->live, changed);
            *changed |= (live & ~repeat->live) != 0;
            repeat->live |= live;
        } else if (s->group->step.kind == OG_STEP_END) {
            --*i;
            unsigned late = scan_block(h, i, live, changed);
            if (on_path(h, *i)->group->step.kind == OG_STEP_ELSE) {
                --*i;
                live = late | scan_block(h, i, live, changed);
            } else {
                live = og_expr_is(on_path(h, *i)->group->step.condition, 1) ? late : live | late;
            }
        } else {
            live = step_back(h, s, live);
        }
    }
    return live;
}

static int by_number(const void *a, const void *b)
{
    return *(const int *)a - *(const int *)b;
}

/* Of the steps from `first` to `last`, only the buffers' uses and the control flow matter. */
static void choose_path(coalescer *c, step_numbers a, step_numbers b, int first, int last)
{
    int begin = c->steps[first].run / 2, end = (c->steps[last].run + 1) / 2;
    step_numbers lists[] = {a, b, {end > begin ? c->controls.items + begin : NULL, end - begin, 0}};
    bool is_sparse = a.count + b.count + end - begin < (last - first) / 4;
    c->path.count = 0;
    for (int i = first; !is_sparse && i <= last; i++)
        OG_PUSH(c->fuser->arena, c->path, i);
    if (!is_sparse)
        return;
    for (int i = 0; i < OG_COUNT(lists); i++)
        og_each (number, lists[i])
            if (*number >= first && *number <= last)
                OG_PUSH(c->fuser->arena, c->path, *number);
    int count = 0;
    qsort(c->path.items, (size_t)c->path.count, sizeof(int), by_number);
    og_each (number, c->path)
        if (!count || c->path.items[count - 1] != *number)
            c->path.items[count++] = *number;
    c->path.count = count;
}

/* Whether two buffers begin and end in one run of steps, so that no loop carries either. */
static bool are_local(const coalescer *c, const og_buffer *from, const og_buffer *to)
{
    lifetime a = c->lifetimes[from->id], b = c->lifetimes[to->id];
    return from->kind == OG_BUFFER_TEMPORARY && to->kind == OG_BUFFER_TEMPORARY &&
           c->steps[a.first < b.first ? a.first : b.first].run ==
               c->steps[a.last > b.last ? a.last : b.last].run;
}

/* Only where both have been written and may yet be read does it matter. */
static search compare(coalescer *c, const step *copy, const og_buffer *from, const og_buffer *to)
{
    search h = {c, {from, to}, .watched = copy};
    lifetime a = c->lifetimes[from->id], b = c->lifetimes[to->id];
    int first = a.first > b.first ? a.first : b.first;
    int last = a.last < b.last ? a.last : b.last < c->count ? b.last : c->count - 1;
    if (!are_local(c, from, to)) {
        first = c->steps[first].first;
        last = c->steps[last].last;
    }
    choose_path(c, a.uses, b.uses, first, last);
    og_each (number, c->path)
        c->steps[*number].live = 0;
    for (bool changed = true; changed;) {
        changed = false;
        scan_block(&h, &(int){c->path.count - 1}, (a.last > last) | (b.last > last) << 1, &changed);
    }
    return h;
}

static void merge(coalescer *c, const og_buffer *gone, og_buffer *kept)
{
    lifetime a = c->lifetimes[kept->id], b = c->lifetimes[gone->id];
    lifetime *both = &c->lifetimes[kept->id];
    *both = (lifetime){a.first < b.first ? a.first : b.first, a.last > b.last ? a.last : b.last,
                       a.uses.count > b.uses.count ? a.uses : b.uses};
    step_numbers fewer = a.uses.count > b.uses.count ? b.uses : a.uses;
    og_each (number, fewer)
        OG_PUSH(c->fuser->arena, both->uses, *number);
    c->fuser->destinations.items[gone->id] = kept;
}

static void trade_places(coalescer *c, step *copy, og_buffer *a, og_buffer *b)
{
    og_fuser *fuser = c->fuser;
    a->twin = b;
    b->twin = a;
    a->turn = b->turn =
        og_expr_symbol(fuser->exprs, og_format(fuser->arena, "turn.%d", b->id), 0, 1);
    const og_expr *other = og_expr_sub(fuser->exprs, og_int(fuser->exprs, 1), a->turn);
    copy->group->step = (og_step){OG_STEP_BIND, .symbol = a->turn,
                                  .value = og_value_index(fuser->values, OG_I64, other)};
    copy->group->nodes.count = 0;
    copy->is_copy = false;
}

/* No output is written before the host has all that it needs. */
static bool may_become(const coalescer *c, const og_buffer *temporary, const og_buffer *port)
{
    const og_fuser *fuser = c->fuser;
    bool is_writable =
        port->kind == OG_BUFFER_OUTPUT ||
        (port->kind == OG_BUFFER_INPUT && fuser->graph->inputs.items[port->port].partner >= 0);
    return is_writable && temporary->kind == OG_BUFFER_TEMPORARY && !temporary->twin &&
           c->steps[c->lifetimes[temporary->id].first].group->order > fuser->host_order;
}

/* Local pairs go first: once a buffer has joined one that a loop carries, each search is long. */
typedef enum { AMONG_LOCALS, AMONG_TEMPORARIES, BY_TRADING, WITH_PORTS } round_kind;

static void try_removing(coalescer *c, step *copy, round_kind round)
{
    og_buffer *from = find(c, copy->accesses.items[0].buffer),
              *to = find(c, copy->accesses.items[1].buffer);
    bool both_temporary = from->kind == OG_BUFFER_TEMPORARY && to->kind == OG_BUFFER_TEMPORARY;
    if (from == to)
        return;
    if (round == BY_TRADING) {
        if (both_temporary && copy->loops && !from->twin && !to->twin &&
            !compare(c, copy, from, to).source_outlives)
            trade_places(c, copy, from, to);
        return;
    }
    bool is_allowed = round == AMONG_LOCALS ? are_local(c, from, to)
                      : round == AMONG_TEMPORARIES
                          ? both_temporary
                          : may_become(c, from, to) || may_become(c, to, from);
    if (is_allowed && !compare(c, copy, from, to).interfere)
        merge(c, is_port(from) ? to : from, is_port(from) ? from : to);
}

static int by_loops(const void *first, const void *second)
{
    const step *a = *(step *const *)first, *b = *(step *const *)second;
    return a->loops != b->loops ? b->loops - a->loops : a->group->order - b->group->order;
}

void og_coalesce(og_fuser *fuser)
{
    og_arena *arena = fuser->arena;
    coalescer c = {fuser, OG_ARRAY(arena, step, fuser->groups.count), fuser->groups.count,
                   OG_ARRAY(arena, lifetime, fuser->buffers.count),
                   .is_begun = OG_ARRAY(arena, bool, fuser->buffers.count)};
    OG_LIST(step *) copies = {0};
    for (int i = 0; i < c.count; i++) {
        og_group *group = fuser->groups.items[i];
        c.steps[i] = (step){group, .is_copy = !group->dropped && is_copy(fuser, group)};
        if (c.steps[i].is_copy)
            OG_PUSH(arena, copies, &c.steps[i]);
    }
    if (!copies.count)
        return;
    survey(&c);
    qsort((void *)copies.items, (size_t)copies.count, sizeof(step *), by_loops);
    for (round_kind round = AMONG_LOCALS; round <= WITH_PORTS; round++)
        og_each (copy, copies)
            if ((*copy)->is_copy)
                try_removing(&c, *copy, round);
    og_each (copy, copies) {
        const access *accesses = (*copy)->accesses.items;
        (*copy)->group->dropped = find(&c, accesses[0].buffer) == find(&c, accesses[1].buffer);
    }
    for (int id = 0; id < fuser->buffers.count; id++)
        find(&c, id);
}
