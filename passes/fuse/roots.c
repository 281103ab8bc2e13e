/* Decides which nodes are computed once, and which again by each of their users. */
#include "ir/kernel/access.h"
#include "passes/fuse/fuser.h"

enum {
    /* In vector instructions. Recomputing this much costs less than a store and a load would. */
    CHEAP_WITH_A_LOAD = 2,
    CHEAP_WITHOUT_LOADS = 12,
    /* LLVM's time grows faster than a basic block does, so a long chain is cut into pieces. */
    LARGEST_EXPRESSION = 400,
    RUN_TIME_STEP_SIZE = 20,
    /* An axis this short is written out by a CPU's schedule, so its elements share their work. */
    SHORT_AXIS = 4,
    SHORT_AXIS_OF_TOTALS = 32, /* the same, where each has a reduction of its own */
    /* Each read through a gather by positions has its own code for the edges. */
    MOST_PLACES = 9,
    FEW_PICKS_IN = 4, /* one in so many */
    LONGEST_NESTED_REDUCTION = 128,
};

/* How a node is used, and what it takes to compute one element of it from buffers. */
typedef struct {
    int users;
    int places; /* at which one element of a user reads it, through views */
    /* The node where all its uses meet again through elementwise ops, as the two in a relu do; else
     * itself. However many users it has, it is computed once each time that node is. */
    const og_node *sink;
    bool counted; /* a user has taken its cost on behalf of their sink */
    int depth;
    bool repeated;   /* some user reads each element many times */
    bool multiplied; /* a contraction reads it */
    bool weighted;   /* and its other factor is a weight that it decodes */
    bool reduced;    /* a reduction reads it, perhaps through elementwise ops */
    bool is_written; /* it goes through elementwise ops alone into a root or a product */
    int cost, loads;
    bool uniform;  /* the same everywhere and made without loads, so done ahead of any loop */
    bool is_index; /* made from positions and sizes alone, so a gather by it is a view */
    bool is_value; /* something reads it other than as the index of a gather */
    bool reads_in_place;
    bool in_stack; /* it is among the work that the parts of a concatenation share */
} usage;

static bool is_source(const og_node *node)
{
    return og_ops[node->op].op_class == OG_SOURCE;
}

/* Whether a broadcast only stretches a short last axis, such as a pixel's channels. */
static bool stretches_little(const og_node *node, const usage *use)
{
    og_shape from = node->operands[0]->shape, to = node->shape;
    for (int axis = 0; axis + 1 < to.rank; axis++) {
        int own = axis - (to.rank - from.rank);
        if (own < 0 ? !og_expr_is(to.extents[axis], 1) : from.extents[own] != to.extents[axis])
            return false;
    }
    const og_expr *last = to.extents[to.rank - 1];
    return og_expr_is_constant(last) &&
           last->constant <= (use->reduced ? SHORT_AXIS_OF_TOTALS : SHORT_AXIS);
}

/* Whether a gather takes so few elements that its operand is likely to have many more. */
static bool picks_few(const og_node *gather)
{
    og_shape indices = gather->operands[1]->shape;
    const og_expr *choices = gather->operands[0]->shape.extents[gather->attributes.axis];
    double picks = 1;
    for (int axis = 0; axis < indices.rank; axis++)
        picks *= (double)indices.extents[axis]->max;
    return picks * FEW_PICKS_IN <= (double)og_likely_extent(choices, OG_TYPICAL_EXTENT);
}

/* Whether a node reads each element of one of its operands many times. */
static bool repeats(const og_node *node, const usage *use, int operand)
{
    if (node->op == OG_BROADCAST)
        return node->shape.rank > 0 && !stretches_little(node, use);
    if (og_is_elementwise(node->op))
        return node->operands[operand]->shape.rank < node->shape.rank;
    return node->op == OG_WINDOW || (node->op == OG_GATHER && operand == 0 && !picks_few(node));
}

/* Whether a node wants an operand in memory, however cheap it is. */
static bool wants_stored(const og_fuser *fuser, const og_node *node, const usage *use,
                         const og_node *operand)
{
    if (og_ops[node->op].op_class == OG_CONTROL) /* so that several results may share a kernel */
        return operand->region != node->region && !is_source(operand) &&
               !og_is_control(operand->op) && !fuser->facts[node->id].symbol;
    if (node->op == OG_PAD || node->op == OG_WINDOW)
        return og_moves_last_axis(operand);
    if (node->op == OG_CONCAT && fuser->is_for_cpu)
        return (use->is_written || fuser->facts[node->id].is_root) &&
               og_is_worth_tiles(operand->op == OG_RESHAPE ? operand->operands[0] : operand);
    if (node->op == OG_TRANSPOSE) /* better the bytes than what they are quantised from */
        return og_rounding_of(operand);
    return (og_orders_rows(node->op) || node->op == OG_COLLECTIVE) && !is_source(operand);
}

static int capped(int a, int b)
{
    return a + b > 1000000 ? 1000000 : a + b;
}

static int places_read(const og_node *node, const usage *use)
{
    if (og_ops[node->op].op_class != OG_VIEW || use->places == 0)
        return 1;
    int64_t length = node->op == OG_WINDOW ? node->shape.extents[node->shape.rank - 1]->max : 1;
    return use->places * (int)(length < MOST_PLACES + 1 ? length : MOST_PLACES + 1);
}

static bool is_product(const og_node *node)
{
    return node->op == OG_MATMUL || node->op == OG_CONTRACT;
}

static bool is_decoded(const og_fuser *fuser, const og_node *node)
{
    while (og_ops[node->op].op_class == OG_VIEW)
        node = node->operands[0];
    return fuser->decoded[node->id];
}

static bool widens(const og_node *node, og_dtype from, og_dtype to)
{
    return node->op == OG_CAST && node->operands[0]->dtype == from && node->dtype == to;
}

static bool is_multiplied_as_it_is(const og_fuser *fuser, og_dtype dtype)
{
    return og_is_byte(dtype) || dtype == OG_BF16 || (dtype == OG_F16 && fuser->target->cuda);
}

/* Whether a product may have instructions that take what the node is made from as it is. */
static bool is_left_to_product(const og_fuser *fuser, const og_node *node, const usage *use)
{
    if (!use->multiplied)
        return false;
    if (node->op == OG_MUL)
        return use->weighted && widens(node->operands[0], OG_I8, OG_F32);
    og_dtype from = node->op == OG_CAST ? node->operands[0]->dtype : node->dtype;
    return og_is_byte(from) ? node->dtype == OG_I32 || node->dtype == OG_F32
                            : og_widens_half(node) && is_multiplied_as_it_is(fuser, from);
}

static bool is_read_each_trip(const og_fuser *fuser, const og_node *node, const og_node *operand)
{
    if (operand->region == node->region)
        return fuser->facts[node->id].varies && !fuser->facts[operand->id].varies;
    for (const og_region *region = node->region; region && region != operand->region;
         region = region->parent)
        if (region->trip && !og_is_control(node->op))
            return true;
    return false;
}

static void count_uses(og_fuser *fuser, usage *uses)
{
    const og_graph *graph = fuser->graph;
    og_each (binding, graph->bindings)
        uses[binding->node->id] = (usage){.users = 1, .sink = binding->node, .is_value = true};
    for (int i = graph->nodes.count - 1; i >= 0; i--) {
        const og_node *node = graph->nodes.items[i];
        bool is_view = og_ops[node->op].op_class == OG_VIEW;
        const og_node *left =
            fuser->is_for_cpu && is_product(node) ? og_transposed_left(node) : NULL;
        if (left && !fuser->facts[i].attention && !fuser->facts[i].never_stored)
            fuser->facts[left->id].is_root = true;
        if (!uses[i].sink || fuser->facts[i].is_root)
            uses[i].sink = node;
        for (int k = 0; k < node->operand_count; k++) {
            const og_node *operand = node->operands[k];
            usage *use = &uses[operand->id];
            bool is_same_index =
                og_is_elementwise(node->op) && operand->shape.rank == node->shape.rank &&
                operand->region == node->region && !is_read_each_trip(fuser, node, operand);
            use->sink =
                is_same_index && (!use->sink || use->sink == uses[i].sink) ? uses[i].sink : operand;
            /* A view is free, so its users count as users of what it shows. */
            if (k == 0 || operand != node->operands[k - 1])
                use->users += is_view && uses[i].users > 1 ? 2 : 1;
            use->places = capped(use->places, places_read(node, &uses[i]));
            bool passes_on = is_view || is_left_to_product(fuser, node, &uses[i]);
            use->multiplied |= is_product(node) || (passes_on && uses[i].multiplied);
            use->weighted |= is_product(node) ? is_decoded(fuser, node->operands[1 - k])
                                              : passes_on && uses[i].weighted;
            bool makes_index = (is_view || og_is_index_arithmetic(node->op)) && !uses[i].is_value &&
                               !fuser->facts[i].is_root;
            use->is_value |= !makes_index && !(node->op == OG_GATHER && k == 1);
            bool is_own_row = node->op == OG_BROADCAST && repeats(node, &uses[i], k);
            use->reduced |=
                node->op == OG_REDUCE ||
                ((is_same_index || node->op == OG_RESHAPE || node->op == OG_BROADCAST) &&
                 uses[i].reduced && !is_own_row);
            use->is_written |=
                is_same_index ? uses[i].is_written || fuser->facts[i].is_root : is_product(node);
            use->repeated |= repeats(node, &uses[i], k) ||
                             is_read_each_trip(fuser, node, operand) ||
                             (is_view && uses[i].repeated);
            fuser->facts[operand->id].is_root |= wants_stored(fuser, node, &uses[i], operand);
            if (og_is_elementwise(operand->op) &&
                (node->attributes.shares_work || uses[i].in_stack))
                use->in_stack = fuser->facts[operand->id].never_stored = true;
        }
    }
}

static bool patches(const og_node *node)
{
    return node->op == OG_UPDATE || node->op == OG_SCATTER;
}

/* Has the patches that lead from an input to `value` write over it. */
static void mark_patches(og_fuser *fuser, const og_node *value, const og_port *output)
{
    const og_node *base = value;
    while (patches(base))
        base = base->operands[0];
    if (base->op == OG_INPUT && base->attributes.input == output->partner)
        for (const og_node *link = value; link != base; link = link->operands[0])
            fuser->facts[link->id].is_root = fuser->facts[link->id].overwrites = true;
}

static void mark_outputs(og_fuser *fuser)
{
    const og_graph *graph = fuser->graph;
    const og_port **in_place = OG_ARRAY(fuser->arena, const og_port *, graph->nodes.count);
    og_each (port, graph->outputs) {
        fuser->facts[port->node->id].is_root |= !is_source(port->node);
        if (port->partner >= 0)
            in_place[port->node->id] = port;
    }
    for (int id = graph->nodes.count - 1; id >= 0; id--) {
        const og_node *node = graph->nodes.items[id];
        if (in_place[id] && node->op == OG_ARM_RESULT)
            in_place[node->operands[OG_ITS_THEN]->id] = in_place[node->operands[OG_ITS_ELSE]->id] =
                in_place[id];
        else if (in_place[id])
            mark_patches(fuser, node, in_place[id]);
    }
}

/* A term's views leave no code behind. */
static int term_size(const og_fuser *fuser, const usage *use, const og_node *reduction)
{
    int size = fuser->facts[reduction->id].size, work = capped(use->cost, use->loads + 1);
    return size < 4 * work ? work : size;
}

/* The terms of a reduction that is worth writing out, such as a dot product in 3-D; else 0. If its
 * operand has other users, as in a softmax, they are better served by a kernel with stages. A
 * kernel has one set of inner loops, so a longer one is written out if that lets it join another.
 */
static int terms_to_unroll(const og_fuser *fuser, const usage *uses, const og_node *node)
{
    if (node->op != OG_REDUCE || !fuser->optimise || uses[node->operands[0]->id].users > 1)
        return 0;
    int64_t terms = 1, most = uses[node->id].reduced ? LONGEST_NESTED_REDUCTION : SHORT_AXIS;
    og_shape shape = node->operands[0]->shape;
    for (int axis = 0; axis < shape.rank; axis++) {
        const og_expr *extent = shape.extents[axis];
        if (!(node->attributes.axes >> axis & 1))
            continue;
        if (!og_expr_is_constant(extent) || extent->constant > most || terms > most)
            return 0;
        terms *= extent->constant;
    }
    int64_t size = terms * term_size(fuser, &uses[node->id], node);
    return terms <= SHORT_AXIS || (terms <= most && size <= LARGEST_EXPRESSION) ? (int)terms : 0;
}

static bool is_index(og_fuser *fuser, const usage *uses, const og_node *node)
{
    if (node->op == OG_DATA)
        return og_is_regular_table(fuser, node->attributes.tensor);
    bool is = node->op == OG_IOTA || node->op == OG_SIZE || node->op == OG_FILL ||
              og_ops[node->op].op_class == OG_VIEW || og_is_index_arithmetic(node->op);
    for (int k = 0; k < node->operand_count; k++) {
        const og_node *operand = node->operands[k];
        is &= uses[operand->id].is_index && !fuser->facts[operand->id].is_root &&
              operand->op != OG_DATA;
    }
    return is && og_dtype_is(node->dtype, OG_SIGNED);
}

/* A view is free to run, but a step that is known only at the call takes code to work out. */
static int index_size(const og_node *node)
{
    int size = 0;
    for (int axis = 0; node->op == OG_SLICE && axis < node->shape.rank; axis++)
        size += og_expr_is_constant(node->attributes.steps[axis]) ? 0 : RUN_TIME_STEP_SIZE;
    return size;
}

static void measure(og_fuser *fuser, usage *uses, const og_node *node)
{
    usage *use = &uses[node->id];
    og_node_facts *facts = &fuser->facts[node->id];
    bool in_place =
        node->op == OG_CARRIED ||
        (node->op == OG_INPUT && fuser->graph->inputs.items[node->attributes.input].partner >= 0);
    bool in_memory = (node->op == OG_INPUT || node->op == OG_DATA) && node->shape.rank > 0;
    og_op_class op_class = og_ops[node->op].op_class;
    use->loads = in_memory || in_place;
    use->reads_in_place = in_place;
    use->uniform = !use->loads && node->op != OG_IOTA && op_class != OG_MOVEMENT;
    use->is_index = is_index(fuser, uses, node);
    bool is_view =
        node->op == OG_GATHER && uses[node->operands[1]->id].is_index && use->places <= MOST_PLACES;
    use->cost = is_view                       ? 0
                : op_class == OG_MOVEMENT     ? node->operand_count
                : og_is_elementwise(node->op) ? og_op_cost(node->op, node->dtype)
                                              : 0;
    facts->size = use->cost + 1 + index_size(node);
    for (int k = 0; k < node->operand_count; k++) {
        const og_node *operand = node->operands[k];
        usage *part = &uses[operand->id];
        if (k > 0 && operand == node->operands[k - 1])
            continue;
        if (fuser->facts[operand->id].is_root) {
            use->loads++;
            use->uniform = false;
            use->reads_in_place |=
                fuser->facts[operand->id].overwrites || og_is_control(operand->op);
            facts->size++;
            continue;
        }
        if (is_view && k == 1) {
            facts->size = capped(facts->size, fuser->facts[operand->id].size);
            continue;
        }
        use->uniform &= part->uniform;
        use->reads_in_place |= part->reads_in_place;
        use->depth = part->depth < use->depth ? use->depth : part->depth + 1;
        if (part->counted)
            continue;
        part->counted = part->sink != operand && !is_source(operand);
        use->loads = capped(use->loads, part->loads);
        use->cost = capped(use->cost, part->uniform ? 0 : part->cost);
        facts->size = capped(facts->size, fuser->facts[operand->id].size);
    }
    /* What is stretched is small, and so in the cache. */
    if (node->op == OG_BROADCAST && repeats(node, use, 0)) {
        use->cost = capped(use->cost, use->loads);
        use->loads = 0;
    }
    int terms = terms_to_unroll(fuser, uses, node);
    facts->unrolled = terms > 0;
    if (facts->unrolled) {
        facts->size = terms * term_size(fuser, use, node);
        use->cost = terms * capped(use->cost, use->loads + 1);
    }
}

static bool is_cheap(const usage *use)
{
    return use->loads == 0 ? use->cost <= CHEAP_WITHOUT_LOADS
                           : use->loads == 1 && use->cost <= CHEAP_WITH_A_LOAD;
}

static bool should_be_root(const og_fuser *fuser, const usage *use, const og_node *node)
{
    og_op_class op_class = og_ops[node->op].op_class;
    if (op_class == OG_CONTROL)
        return node->op != OG_RUN;
    if (op_class == OG_SOURCE || fuser->facts[node->id].never_stored)
        return false;
    if (node->attributes.shares_work)
        return true;
    if ((op_class == OG_REDUCTION && !fuser->facts[node->id].unrolled) || op_class == OG_EXCHANGE)
        return true;
    if (fuser->facts[node->id].size > LARGEST_EXPRESSION || use->depth > LARGEST_EXPRESSION)
        return node->op != OG_BROADCAST && node->op != OG_WINDOW;
    if (op_class == OG_VIEW)
        return fuser->facts[node->id].stands_alone;
    if (!fuser->optimise)
        return true;
    if (use->is_index && !use->is_value) /* once stored, indices.c could not make a view of it */
        return false;
    if (use->uniform || fuser->decoded[node->id] || is_left_to_product(fuser, node, use))
        return false;
    /* A contraction is fast on plain loads, and converts as it packs them. */
    if (use->multiplied)
        return node->op != OG_CAST || use->cost != 1 || is_multiplied_as_it_is(fuser, node->dtype);
    if (use->sink != node) /* the place to cut a long chain is where its branches part */
        return use->users > 1 && fuser->facts[node->id].size > LARGEST_EXPRESSION / 2;
    return (use->users > 1 || use->repeated) && !is_cheap(use);
}

/* A kernel with stages has no tiles to transpose in, and would scatter its stores. */
static bool is_normalised_transpose(const og_node *node, const usage *use)
{
    return og_is_worth_tiles(node) && use->reduced && use->is_written && !use->multiplied &&
           use->users > 1;
}

/* Whether it is one of many updates of a tensor, and changes little of that. */
static bool is_small_patch(const og_node *node)
{
    if (node->op != OG_UPDATE)
        return false;
    const og_node *whole = node->operands[0], *part = node->operands[1];
    bool is_small = false;
    for (int axis = 0; axis < node->shape.rank; axis++)
        is_small |= og_expr_estimate(part->shape.extents[axis], OG_TYPICAL_EXTENT) <=
                    og_expr_estimate(whole->shape.extents[axis], OG_TYPICAL_EXTENT) / 2;
    return is_small && (node->region || whole->op == OG_UPDATE || og_is_control(whole->op));
}

void og_choose_roots(og_fuser *fuser)
{
    usage *uses = OG_ARRAY(fuser->arena, usage, fuser->graph->nodes.count);
    mark_outputs(fuser);
    count_uses(fuser, uses);
    og_each (item, fuser->graph->nodes) {
        const og_node *node = *item;
        og_node_facts *facts = &fuser->facts[node->id];
        facts->overwrites |= node->op == OG_SCATTER || is_small_patch(node);
        facts->is_root |= facts->overwrites;
        /* What is written over an in-place name must first be read out of it. */
        for (int k = 1; facts->overwrites && k < node->operand_count; k++) {
            const og_node *operand = node->operands[k];
            if (uses[operand->id].reads_in_place && !is_source(operand))
                fuser->facts[operand->id].is_root = true;
        }
        measure(fuser, uses, node);
        facts->stands_alone = fuser->is_for_cpu && is_normalised_transpose(node, &uses[node->id]);
        facts->is_root |= should_be_root(fuser, &uses[node->id], node);
    }
    /* What the host keeps in a symbol has no memory, whoever would like it to. */
    for (int i = 0; i < fuser->graph->nodes.count; i++)
        fuser->facts[i].is_root &= !fuser->facts[i].symbol;
}
