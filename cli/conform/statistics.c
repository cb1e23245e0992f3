// Single layers of random numbers and of classical learning.
#include "conform/maker.h"

enum { FEATURES = 6, MOST_TREES = 20, MOST_LEVELS = 4, LEAF_WEIGHTS = 2 };
enum { MOST_NODES = MOST_TREES << MOST_LEVELS };

static const ulna_tensor *some_key(maker *m) {
    return plain_input(m, ULNA_INT64, SHAPE(2), (value_range){-1e15, 1e15});
}

static const ulna_tensor *random_numbers(maker *m) {
    const ulna_random_desc desc = {(ulna_distribution)m->variant, m->encoding->type};
    const ulna_tensor *key = some_key(m);
    return ulna_add_random(m->network, NULL, key, LIST(m, 3, pick(m, 1, 700)), &desc);
}

static const ulna_tensor *multinomial(maker *m) {
    const ulna_tensor *key = some_key(m);
    const int64_t rows = open_size(m, 1, 4);
    const ulna_tensor *logits = input(m, SHAPE(rows, pick(m, 1, 40)));
    return ulna_add_multinomial(m->network, NULL, key, logits, LIST(m, pick(m, 1, 70)));
}

static const ulna_tensor *pairwise_coupling(maker *m) {
    const int32_t classes = pick(m, 2, 6);
    const ulna_shape pairs = SHAPE(open_size(m, 1, 5), classes * (classes - 1) / 2);
    const ulna_tensor *x = plain_input(m, m->encoding->type, pairs, (value_range){0.05, 0.95});
    return ulna_add_pairwise_coupling(m->network, NULL, x, classes);
}

typedef struct forest {
    int32_t target_count, node_count, weight_count;
    ulna_tree_node nodes[MOST_NODES];
    float thresholds[MOST_NODES], weights[LEAF_WEIGHTS * MOST_NODES];
    int32_t targets[LEAF_WEIGHTS * MOST_NODES];
} forest;

// Returns its root.
static int32_t grow_tree(maker *m, forest *grown, int32_t levels) {
    const int32_t index = grown->node_count++;
    ulna_tree_node *node = &grown->nodes[index];
    if (levels > 1 && pick(m, 0, 5)) {
        node->test = pick(m, ULNA_TREE_LESS_EQUAL, ULNA_TREE_EQUAL);
        node->feature = pick(m, 0, FEATURES - 1);
        node->nan_passes = coin(m);
        grown->thresholds[index] = pick_real(m, -2, 2);
        node->next[0] = grow_tree(m, grown, levels - 1);
        node->next[1] = grow_tree(m, grown, levels - 1);
        return index;
    }
    node->next[0] = grown->weight_count;
    node->next[1] = grown->weight_count += pick(m, 0, LEAF_WEIGHTS);
    for (int32_t i = node->next[0]; i < node->next[1]; i++) {
        grown->targets[i] = pick(m, 0, grown->target_count - 1);
        grown->weights[i] = pick_real(m, -1, 1);
    }
    return index;
}

static const ulna_tensor *table(maker *m, ulna_type type, ulna_shape shape, const void *data) {
    const size_t size = (size_t)ulna_shape_count(&shape) * ulna_type_bits(type) / 8;
    return ulna_add_constant(m->network, NULL, &(ulna_tensor_info){type, shape}, data, size);
}

static const ulna_tensor *real_table(maker *m, int32_t count, const float *values) {
    return ulna_add_cast(m->network, NULL, table(m, ULNA_FLOAT32, SHAPE(count), values),
                         m->encoding->type);
}

static const ulna_tensor *tree_ensemble(maker *m) {
    static const ulna_reduction functions[] = {ULNA_REDUCE_SUM, ULNA_REDUCE_MIN, ULNA_REDUCE_MAX};
    forest grown = {.target_count = pick(m, 1, 4)};
    int32_t roots[MOST_TREES];
    const int32_t tree_count = pick(m, 1, MOST_TREES);
    for (int32_t i = 0; i < tree_count; i++) {
        roots[i] = grow_tree(m, &grown, MOST_LEVELS);
    }
    const ulna_tree_ensemble_tables trees = {
        table(m, ULNA_INT32, SHAPE(tree_count), roots),
        table(m, ULNA_INT32, SHAPE(grown.node_count, 5), grown.nodes),
        real_table(m, grown.node_count, grown.thresholds),
        table(m, ULNA_INT32, SHAPE(grown.weight_count), grown.targets),
        real_table(m, grown.weight_count, grown.weights)};
    const ulna_tree_ensemble_desc desc = {functions[m->variant], grown.target_count,
                                          MOST_LEVELS + LEAF_WEIGHTS};
    const ulna_tensor *x = input(m, SHAPE(open_size(m, 1, 40), FEATURES));
    return ulna_add_tree_ensemble(m->network, NULL, x, &trees, &desc);
}

const test_case statistics_cases[] = {
    {"random", random_numbers, 2},
    {"multinomial", multinomial, 1},
    {"pairwise_coupling", pairwise_coupling, 1},
    {"tree_ensemble", tree_ensemble, 3},
    {0},
};
