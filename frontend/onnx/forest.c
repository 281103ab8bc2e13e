/* Turns either of ONNX's encodings of a tree ensemble into tables that are walked without a branch.
 *
 * A row of data is at one slot of each tree, and a step takes it to
 *
 *     next[slot] + (columns[column[slot]] >= threshold[slot])
 *
 * where column 2f is feature f and column 2f + 1 its negation. Every test can be put that way round
 * in which a NaN fails it. A leaf has the threshold NaN and is its own next. Tree t starts at slot
 * t.
 */
#include "frontend/onnx/importer.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

enum { DEEPEST_TREE = 4096, MOST_SCORES = 1 << 28, MOST_FEATURES = 1 << 24 };

/* In the order of TreeEnsemble's numbers. */
typedef enum { LEQ, LT, GTE, GT, EQ, NEQ, MEMBER, LEAF } node_mode;

static const char *const mode_names[] = {"BRANCH_LEQ", "BRANCH_LT",  "BRANCH_GTE",    "BRANCH_GT",
                                         "BRANCH_EQ",  "BRANCH_NEQ", "BRANCH_MEMBER", "LEAF"};

typedef struct {
    int64_t target;
    double weight;
} vote;

typedef struct tree_node {
    node_mode mode;
    int64_t feature;
    OG_LIST(double) values; /* the threshold, or the members */
    bool takes_nan;
    struct tree_node *children[2]; /* by whether the test holds */
    OG_LIST(vote) votes;
    int test; /* the slot that holds its first test, once that is made */
} tree_node;

typedef struct {
    int next, column;
    double threshold;
    tree_node *node; /* what is to be copied here, or the leaf that it is */
} slot;

typedef struct {
    og_onnx_importer *importer;
    og_elaborator *elaborator;
    const og_onnx_call *call;
    bool is_wide; /* thresholds and scores are f64 */
    bool failed;
    OG_LIST(tree_node *) roots;
    OG_LIST(slot) slots;
} forest;

static void refuse(forest *f, const char *problem, const char *name)
{
    if (!f->failed)
        og_fail(f->elaborator, "'%s' %s", name, problem);
    f->failed = true;
}

/* An attribute that lists numbers, in any of three ways. */
typedef struct {
    const char *name;
    const og_tensor *tensor;
    int64_t count;
} numbers;

static numbers read_numbers(forest *f, const char *prefix, const char *suffix)
{
    og_arena *arena = f->importer->arena;
    numbers list = {.name = og_format(arena, "%s_%s", prefix, suffix)};
    const onnx_attribute *attribute = og_onnx_attribute(f->call, list.name);
    if (!attribute)
        attribute = og_onnx_attribute(f->call, og_format(arena, "%s_as_tensor", list.name));
    if (attribute && !(list.tensor = og_onnx_numbers(f->importer->file, attribute)))
        refuse(f, "is not a list of numbers", list.name);
    list.count = list.tensor ? og_tensor_count(list.tensor) : 0;
    return list;
}

static double number_at(forest *f, numbers list, int64_t position)
{
    if (position < list.count)
        return og_scalar_to_float(og_scalar_cast(og_tensor_at(list.tensor, position), OG_F64));
    refuse(f, "is missing or too short", list.name);
    return 0;
}

static int64_t index_at(forest *f, numbers list, int64_t position, int64_t limit)
{
    double number = number_at(f, list, position);
    if (number >= 0 && number < (double)limit)
        return (int64_t)number;
    refuse(f, "has an entry that is out of range", list.name);
    return 0;
}

/* What the two encodings have in common. There is a spare node, for an index that was refused. */
static tree_node *read_tests(forest *f, numbers features, numbers thresholds)
{
    numbers missing = read_numbers(f, "nodes", "missing_value_tracks_true");
    tree_node *nodes = OG_ARRAY(f->importer->arena, tree_node, features.count + 1);
    double *values = OG_ARRAY(f->importer->arena, double, features.count);
    for (int64_t i = 0; i < features.count; i++) {
        values[i] = number_at(f, thresholds, i);
        /* Some writers give a leaf the feature -1. */
        nodes[i] = (tree_node){
            .feature = number_at(f, features, i) < 0 ? 0 : index_at(f, features, i, MOST_FEATURES),
            .values = {.items = &values[i], .count = 1},
            .takes_nan = i < missing.count && number_at(f, missing, i) != 0};
    }
    return nodes;
}

static node_mode named_mode(forest *f, const onnx_attribute *modes, int64_t position)
{
    for (node_mode mode = LEQ; modes && (size_t)position < modes->n_strings && mode <= LEAF;
         mode++) {
        ProtobufCBinaryData name = modes->strings[position];
        if (name.len == strlen(mode_names[mode]) && !memcmp(name.data, mode_names[mode], name.len))
            return mode;
    }
    refuse(f, "is too short or has an unknown mode", "nodes_modes");
    return LEAF;
}

static void **named_node(forest *f, og_map *by_id, numbers trees, numbers ids, int64_t position)
{
    double key[] = {number_at(f, trees, position), number_at(f, ids, position)};
    return og_map_slot(by_id, key, sizeof key);
}

/* Nodes have ids within their trees, and a tree's first node is its root. */
static void read_by_ids(forest *f, const char *voter, int64_t targets)
{
    og_arena *arena = f->importer->arena;
    numbers features = read_numbers(f, "nodes", "featureids");
    numbers trees = read_numbers(f, "nodes", "treeids"), ids = read_numbers(f, "nodes", "nodeids");
    tree_node *nodes = read_tests(f, features, read_numbers(f, "nodes", "values"));
    const onnx_attribute *modes = og_onnx_attribute(f->call, "nodes_modes");
    og_map by_id = {.arena = arena};
    for (int64_t i = 0; i < features.count; i++) {
        nodes[i].mode = named_mode(f, modes, i);
        *named_node(f, &by_id, trees, ids, i) = &nodes[i];
        void **root = og_map_slot(&by_id, &(double){number_at(f, trees, i)}, sizeof(double));
        if (!*root)
            OG_PUSH(arena, f->roots, *root = &nodes[i]);
    }
    for (int holds = 0; holds < 2; holds++) {
        numbers children = read_numbers(f, "nodes", holds ? "truenodeids" : "falsenodeids");
        for (int64_t i = 0; i < features.count; i++)
            if (nodes[i].mode != LEAF &&
                !(nodes[i].children[holds] = *named_node(f, &by_id, trees, children, i)))
                refuse(f, "names a node that does not exist", children.name);
    }
    trees = read_numbers(f, voter, "treeids");
    ids = read_numbers(f, voter, "nodeids");
    numbers chosen = read_numbers(f, voter, "ids"), weights = read_numbers(f, voter, "weights");
    for (int64_t i = 0; i < weights.count; i++) {
        tree_node *leaf = *named_node(f, &by_id, trees, ids, i);
        if (leaf)
            OG_PUSH(arena, leaf->votes,
                    (vote){index_at(f, chosen, i, targets), number_at(f, weights, i)});
        else
            refuse(f, "names a node that does not exist", ids.name);
    }
}

/* Branches and leaves are two lists. The sets of members follow one another, each ended by a NaN.
 */
static void read_by_positions(forest *f, int64_t targets)
{
    og_arena *arena = f->importer->arena;
    numbers chosen = read_numbers(f, "leaf", "targetids"),
            weights = read_numbers(f, "leaf", "weights");
    tree_node *leaves = OG_ARRAY(arena, tree_node, weights.count + 1);
    for (int64_t i = 0; i < weights.count; i++) {
        leaves[i].mode = LEAF;
        OG_PUSH(arena, leaves[i].votes,
                (vote){index_at(f, chosen, i, targets), number_at(f, weights, i)});
    }
    numbers features = read_numbers(f, "nodes", "featureids"),
            modes = read_numbers(f, "nodes", "modes");
    numbers members = read_numbers(f, "membership", "values"),
            roots = read_numbers(f, "tree", "roots");
    tree_node *nodes = read_tests(f, features, read_numbers(f, "nodes", "splits"));
    for (int64_t i = 0, next = 0; i < features.count && !f->failed; i++) {
        if ((nodes[i].mode = (node_mode)index_at(f, modes, i, LEAF)) != MEMBER)
            continue;
        memset(&nodes[i].values, 0, sizeof nodes[i].values);
        for (; !isnan(number_at(f, members, next)) && !f->failed; next++)
            OG_PUSH(arena, nodes[i].values, number_at(f, members, next));
        next++;
    }
    for (int holds = 0; holds < 2; holds++) {
        numbers children = read_numbers(f, "nodes", holds ? "truenodeids" : "falsenodeids");
        numbers ends = read_numbers(f, "nodes", holds ? "trueleafs" : "falseleafs");
        for (int64_t i = 0; i < features.count; i++)
            nodes[i].children[holds] = number_at(f, ends, i) != 0
                                           ? &leaves[index_at(f, children, i, weights.count)]
                                           : &nodes[index_at(f, children, i, features.count)];
    }
    for (int64_t i = 0; i < roots.count; i++)
        OG_PUSH(arena, f->roots, &nodes[index_at(f, roots, i, features.count)]);
}

/* `x >= value` or its like, for x or -x, as a slot that leads to one of two new ones. */
static slot compare(forest *f, const tree_node *node, int sign, double value, bool is_strict,
                    slot fails, slot holds)
{
    double threshold = sign * (f->is_wide ? value : (float)value);
    if (is_strict)
        threshold = threshold == INFINITY ? NAN
                    : f->is_wide          ? nextafter(threshold, INFINITY)
                                          : nextafterf((float)threshold, INFINITY);
    OG_PUSH(f->importer->arena, f->slots, fails);
    OG_PUSH(f->importer->arena, f->slots, holds);
    return (slot){f->slots.count - 2, 2 * (int)node->feature + (sign < 0), threshold, NULL};
}

static slot make_test(forest *f, const tree_node *node)
{
    slot no = {.node = node->children[0]}, yes = {.node = node->children[1]};
    node_mode mode = node->mode;
    if (mode < EQ) {
        int sign = mode < GTE ? -1 : 1;
        bool is_strict = mode == LT || mode == GT;
        return node->takes_nan ? compare(f, node, -sign, *node->values.items, !is_strict, yes, no)
                               : compare(f, node, sign, *node->values.items, is_strict, no, yes);
    }
    slot equal = mode == NEQ ? no : yes, rest = mode == NEQ ? yes : no;
    og_each (member, node->values)
        rest = compare(f, node, 1, *member, false, rest,
                       compare(f, node, -1, *member, false, rest, equal));
    return compare(f, node, 1, -INFINITY, false, node->takes_nan || mode == NEQ ? yes : no, rest);
}

/* Slots are added while they are filled, so a tree's levels come out side by side. */
static void lay_out(forest *f)
{
    og_each (root, f->roots)
        OG_PUSH(f->importer->arena, f->slots, (slot){.node = *root});
    for (int i = 0; i < f->slots.count; i++) {
        tree_node *node = f->slots.items[i].node;
        if (!node)
            continue;
        slot filled = node->mode == LEAF ? (slot){i, 0, NAN, node}
                      : node->test       ? f->slots.items[node->test - 1]
                                         : make_test(f, node);
        f->slots.items[i] = filled;
        node->test = i + 1;
    }
}

/* Of the longest way from a slot to a leaf; past the limit if there is a cycle. */
static int depth_of(const forest *f, int *known, int at, int above)
{
    const slot *s = &f->slots.items[at];
    if (s->node || known[s->next] || above > DEEPEST_TREE)
        return s->node ? 0 : known[s->next] ? known[s->next] : above;
    known[s->next] = DEEPEST_TREE + 1;
    int first = depth_of(f, known, s->next, above + 1),
        second = depth_of(f, known, s->next + 1, above + 1);
    int deeper = first > second ? first : second;
    return known[s->next] = deeper > DEEPEST_TREE ? deeper : deeper + 1;
}

static og_datum table(const forest *f, og_dtype dtype, int64_t rows, int64_t columns,
                      const void *data)
{
    og_tensor tensor = {.dtype = dtype, .rank = 2, .shape = {rows, columns}, .data = data};
    return og_tensor_datum(og_build_data(&f->elaborator->builder,
                                         og_copy(f->importer->arena, &tensor, 1, sizeof tensor)));
}

static og_datum real_table(const forest *f, int64_t rows, int64_t columns, const double *data)
{
    float *narrow = OG_ARRAY(f->importer->arena, float, f->is_wide ? 0 : rows *columns);
    for (int64_t i = 0; !f->is_wide && i < rows * columns; i++)
        narrow[i] = (float)data[i];
    return f->is_wide ? table(f, OG_F64, rows, columns, data)
                      : table(f, OG_F32, rows, columns, narrow);
}

/* Gives each tree the one target that its leaves vote for, as boosters have it; false if it has
 * more. */
static bool find_sole_targets(const forest *f, int32_t *targets)
{
    int *owners = OG_ARRAY(f->importer->arena, int, f->slots.count);
    OG_LIST(int) pending = {0};
    for (int tree = 0; tree < f->roots.count; tree++) {
        targets[tree] = -1;
        OG_PUSH(f->importer->arena, pending, tree);
        while (pending.count) {
            int at = pending.items[--pending.count];
            const slot *s = &f->slots.items[at];
            if (owners[at] && owners[at] != tree + 1)
                return false;
            for (int i = 0; !s->node && !owners[at] && i < 2; i++)
                OG_PUSH(f->importer->arena, pending, s->next + i);
            owners[at] = tree + 1;
            for (int i = 0; s->node && i < s->node->votes.count; i++) {
                if (targets[tree] >= 0 && targets[tree] != s->node->votes.items[i].target)
                    return false;
                targets[tree] = (int32_t)s->node->votes.items[i].target;
            }
        }
    }
    return true;
}

/* [slots, width], in which a vote that is not cast is the identity of `combine`. */
static og_datum score_table(const forest *f, int64_t width, og_op combine)
{
    int64_t count = f->slots.count * width;
    if (count > MOST_SCORES)
        return og_fail(f->elaborator,
                       "its trees have more than %d scores, counting each target at each node",
                       MOST_SCORES);
    double *scores = OG_ARRAY(f->importer->arena, double, count);
    for (int64_t i = 0; i < count; i++)
        scores[i] = combine == OG_ADD ? 0 : combine == OG_MINIMUM ? INFINITY : -INFINITY;
    for (int i = 0; i < f->slots.count; i++) {
        const tree_node *leaf = f->slots.items[i].node;
        for (int j = 0; leaf && j < leaf->votes.count; j++) {
            vote v = leaf->votes.items[j];
            double *score = &scores[i * width + (width > 1 ? v.target : 0)];
            *score = combine == OG_ADD ? *score + v.weight
                                       : (combine == OG_MINIMUM ? fmin : fmax)(*score, v.weight);
        }
    }
    return real_table(f, f->slots.count, width, scores);
}

static og_datum make_tables(forest *f, int64_t targets, og_op combine)
{
    og_arena *arena = f->importer->arena;
    int count = f->slots.count, trees = f->roots.count, features = 0;
    int32_t *next = OG_ARRAY(arena, int32_t, count), *columns = OG_ARRAY(arena, int32_t, count);
    double *thresholds = OG_ARRAY(arena, double, count);
    for (int i = 0; i < count; i++) {
        next[i] = f->slots.items[i].next;
        columns[i] = f->slots.items[i].column;
        thresholds[i] = f->slots.items[i].threshold;
        features = columns[i] / 2 < features ? features : columns[i] / 2 + 1;
    }
    int *known = OG_ARRAY(arena, int, count), depth = 0;
    for (int tree = 0; tree < trees; tree++) {
        int own = depth_of(f, known, tree, 0);
        depth = own > depth ? own : depth;
    }
    if (depth > DEEPEST_TREE)
        return og_fail(f->elaborator, "a tree has a cycle, or is more than %d tests deep",
                       DEEPEST_TREE);
    int32_t *sole = OG_ARRAY(arena, int32_t, trees);
    bool has_sole_targets = find_sole_targets(f, sole);
    og_datum parts[] = {og_int_datum(trees),
                        og_int_datum(depth),
                        og_int_datum(features),
                        table(f, OG_I32, count, 1, next),
                        table(f, OG_I32, count, 1, columns),
                        real_table(f, count, 1, thresholds),
                        score_table(f, has_sole_targets ? 1 : targets, combine),
                        has_sole_targets ? table(f, OG_I32, trees, 1, sole) : OG_NONE};
    return og_list_datum(arena, parts, OG_COUNT(parts));
}

bool og_onnx_describes_trees(const char *attribute)
{
    static const char *const prefixes[] = {"nodes_",      "leaf_",   "tree_",
                                           "membership_", "target_", "class_"};
    for (int i = 0; i < OG_COUNT(prefixes); i++)
        if (strncmp(attribute, prefixes[i], strlen(prefixes[i])) == 0)
            return true;
    return false;
}

og_datum og_onnx_forest(og_elaborator *elaborator, const og_datum *arguments)
{
    enum { DTYPE, TARGETS, COMBINE };
    og_onnx_importer *importer = elaborator->frontend->onnx->importer;
    forest f = {importer, elaborator, importer->call, .is_wide = arguments[DTYPE].dtype == OG_F64};
    int64_t targets = 0;
    if (!og_as_int(elaborator, arguments[TARGETS], &targets))
        return OG_FAILED;
    if (targets < 1 || targets > MOST_SCORES)
        return og_fail(elaborator, "it cannot have %" PRId64 " targets", targets);
    if (og_onnx_attribute(f.call, "tree_roots"))
        read_by_positions(&f, targets);
    else if (og_onnx_attribute(f.call, "class_ids")) /* one score may stand for either of two */
        read_by_ids(&f, "class", targets > 2 ? targets : 2);
    else
        read_by_ids(&f, "target", targets);
    if (f.failed)
        return OG_FAILED;
    lay_out(&f);
    const char *combine = arguments[COMBINE].string;
    return make_tables(&f, targets,
                       strcmp(combine, "add") == 0       ? OG_ADD
                       : strcmp(combine, "minimum") == 0 ? OG_MINIMUM
                                                         : OG_MAXIMUM);
}

og_datum og_onnx_votes(og_elaborator *elaborator, const og_datum *arguments)
{
    (void)arguments;
    og_onnx_importer *importer = elaborator->frontend->onnx->importer;
    forest f = {importer, elaborator, .call = importer->call};
    numbers classes = read_numbers(&f, "class", "ids"),
            weights = read_numbers(&f, "class", "weights");
    bool is_for_one = true, is_positive = true;
    for (int64_t i = 0; i < weights.count; i++) {
        is_for_one &= number_at(&f, classes, i) == number_at(&f, classes, 0);
        is_positive &= number_at(&f, weights, i) >= 0;
    }
    og_datum facts[] = {og_bool_datum(is_for_one), og_bool_datum(is_positive)};
    return f.failed ? OG_FAILED : og_list_datum(importer->arena, facts, 2);
}
