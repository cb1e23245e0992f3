// Tree ensembles: one layer for the trees, and others for what is done with their scores.
#include "formats/onnx/ml/tree_tables.h"

// In the order of TreeEnsemble's numbers.
typedef enum aggregate { AVERAGE, SUM, MIN, MAX } aggregate;

static ulna_type type_for_trees(const ulna_onnx_node *node) {
    return node->inputs[0]->type == ULNA_FLOAT64 ? ULNA_FLOAT64 : ULNA_FLOAT32;
}

static const ulna_tensor *add_trees(ulna_onnx_node *node, const ulna_onnx_trees *trees,
                                    aggregate how) {
    static const ulna_reduction functions[] = {ULNA_REDUCE_SUM, ULNA_REDUCE_SUM, ULNA_REDUCE_MIN,
                                               ULNA_REDUCE_MAX};
    const ulna_tree_ensemble_desc desc = {functions[how], trees->target_count, trees->longest_walk};
    const ulna_tensor *x = ulna_onnx_feature_rows(node, type_for_trees(node));
    const ulna_tensor *y = ulna_add_tree_ensemble(node->network, NULL, x, &trees->tables, &desc);
    return how == AVERAGE ? with_number(node, ULNA_DIV, y, (double)list_length(trees->tables.roots))
                          : y;
}

static const ulna_tensor *add_bases(ulna_onnx_node *node, const ulna_tensor *scores,
                                    const ulna_tensor *bases, size_t count) {
    return list_length(bases) && ulna_onnx_need_length(node, bases, "base_values", count)
               ? binary(node, ULNA_ADD, scores, cast(node, bases, type_of(scores)))
               : scores;
}

static const ulna_tensor *map_tree_ensemble(ulna_onnx_node *node) {
    const int32_t how = ulna_onnx_int(node, "aggregate_function", SUM);
    const int32_t transform = ulna_onnx_int(node, "post_transform", TRANSFORM_NONE);
    if (how < AVERAGE || how > MAX || transform < TRANSFORM_NONE || transform > TRANSFORM_PROBIT) {
        return REFUSE(node, "aggregate_function %d with post_transform %d is not supported", how,
                      transform);
    }
    ulna_onnx_trees trees = {.target_count = ulna_onnx_int(node, "n_targets", 0)};
    if (!ulna_onnx_read_trees(node, type_for_trees(node), &trees)) {
        return NULL;
    }
    const ulna_tensor *scores = add_trees(node, &trees, (aggregate)how);
    return cast(node, ulna_onnx_transform_scores(node, scores, (ulna_onnx_transform)transform),
                node->inputs[0]->type);
}

static const ulna_tensor *map_tree_regressor(ulna_onnx_node *node) {
    static const char *const names[] = {"SUM", "AVERAGE", "MIN", "MAX", NULL};
    static const aggregate functions[] = {SUM, AVERAGE, MIN, MAX};
    const aggregate how = functions[ulna_onnx_choice(node, "aggregate_function", names)];
    const ulna_tensor *bases = ulna_onnx_real_attribute(node, "base_values");
    ulna_onnx_trees trees = {.target_count = ulna_onnx_int(node, "n_targets", 0)};
    if (!ulna_onnx_read_older_trees(node, "target", type_for_trees(node), &trees)) {
        return NULL;
    }
    const ulna_tensor *scores =
        add_bases(node, add_trees(node, &trees, how), bases, (size_t)trees.target_count);
    return ulna_onnx_transform_scores(node, cast(node, scores, ULNA_FLOAT32),
                                      ulna_onnx_read_transform(node));
}

// ---- Classifiers. ONNX Runtime tells a class that no leaf gave a weight from one whose sum is 0.

typedef struct classifier {
    ulna_onnx_trees trees;
    const ulna_tensor *labels, *bases;
    ulna_onnx_transform transform;
    const ulna_tensor *sums; // [rows, classes]
} classifier;

enum { SOME_CLASSES = -1, ALL_CLASSES = -2 };

// The one class that a leaf has weights for, or else whether it has them for all, in order.
static int32_t classes_of_leaf(const ulna_onnx_trees *trees, const ulna_tree_node *leaf) {
    const int32_t *targets = (const int32_t *)trees->tables.targets->data + leaf->next[0];
    const int32_t count = leaf->next[1] - leaf->next[0];
    bool has_all = count == trees->target_count;
    for (int32_t i = 0; has_all && i < count; i++) {
        has_all = targets[i] == i;
    }
    if (has_all) {
        return ALL_CLASSES;
    }
    return count == 1 ? targets[0] : SOME_CLASSES;
}

// Whether every row is sure to get a weight for each class, as in forests and in boosting.
static bool scores_every_class(ulna_onnx_node *node, const ulna_onnx_trees *trees) {
    const ulna_tree_node *nodes = trees->tables.nodes->data;
    const size_t count = list_length(trees->tables.thresholds);
    int32_t *below = ULNA_ONNX_NEW(node, int32_t, count); // what all leaves below a node have
    bool *is_scored = ULNA_ONNX_NEW(node, bool, (size_t)trees->target_count);
    if (!below || !is_scored) {
        return false;
    }
    for (size_t i = count; i-- > 0;) {
        const int32_t *next = nodes[i].next;
        if (nodes[i].test == ULNA_TREE_LEAF) {
            below[i] = classes_of_leaf(trees, &nodes[i]);
        } else {
            below[i] = below[next[0]] == below[next[1]] ? below[next[0]] : SOME_CLASSES;
        }
    }
    int32_t missing = trees->target_count;
    for (size_t i = 0; missing && i < list_length(trees->tables.roots); i++) {
        const int32_t classes = below[ulna_load_integer(trees->tables.roots, i)];
        if (classes == ALL_CLASSES) {
            missing = 0;
        } else if (classes != SOME_CLASSES && !is_scored[classes]) {
            is_scored[classes] = true;
            missing--;
        }
    }
    return !missing;
}

// Bool [rows, classes], from the same trees with weights of 1. NULL if it would all be true.
static const ulna_tensor *find_scored(ulna_onnx_node *node, const classifier *model) {
    if (scores_every_class(node, &model->trees)) {
        return NULL;
    }
    ulna_onnx_trees counting = model->trees;
    const ulna_tensor *weights = counting.tables.weights;
    counting.tables.weights = filled(node, weights->type, 1, INTEGERS(node, count_of(weights)));
    return with_number(node, ULNA_GREATER, add_trees(node, &counting, SUM), 0);
}

static const ulna_tensor *classify_many(ulna_onnx_node *node, const classifier *model) {
    const ulna_tensor *scores =
        add_bases(node, model->sums, model->bases, list_length(model->labels));
    const ulna_tensor *scored = list_length(model->bases) ? NULL : find_scored(node, model);
    node->outputs[1] =
        ulna_onnx_transform_scores(node, cast(node, scores, ULNA_FLOAT32), model->transform);
    const ulna_tensor *ranked = scored ? keep_where(node, scored, scores, -INFINITY) : scores;
    return gather(node, model->labels, ulna_onnx_best_class(node, ranked), 0);
}

// For two classes: the score that decides, [rows, 1], and the node's scores.
typedef struct verdict {
    const ulna_tensor *deciding, *scores;
} verdict;

static const ulna_tensor *column_of(ulna_onnx_node *node, const ulna_tensor *x, int64_t column) {
    return slice(node, x, INTEGERS(node, column), INTEGERS(node, column + 1), INTEGERS(node, 1));
}

static const ulna_tensor *plus_base(ulna_onnx_node *node, const classifier *model,
                                    const ulna_tensor *score, size_t index) {
    return index < list_length(model->bases)
               ? with_number(node, ULNA_ADD, score, ulna_load_real(model->bases, index))
               : score;
}

static const ulna_tensor *transform_pair(ulna_onnx_node *node, const classifier *model,
                                         const ulna_tensor *first, const ulna_tensor *second,
                                         const ulna_tensor *scored) {
    const ulna_tensor *both = cast(node, CONCAT(node, 1, first, second), ULNA_FLOAT32);
    return ulna_onnx_transform_scores(node, scored ? keep_where(node, scored, both, 0) : both,
                                      model->transform);
}

// Where the second class has no weight, the first one's stands for it. Exporters write this form.
static verdict judge_by_first(ulna_onnx_node *node, const classifier *model,
                              const ulna_tensor *first, bool is_margin) {
    const ulna_tensor *score = plus_base(node, model, first, 0);
    if (list_length(model->bases) == 2) {
        const ulna_tensor *zeros = filled(node, type_of(score), 0, shape_of(node, score));
        return (verdict){score, transform_pair(node, model, score, zeros, NULL)};
    }
    return (verdict){score, ulna_onnx_score_both(node, cast(node, score, ULNA_FLOAT32), is_margin,
                                                 model->transform)};
}

static verdict judge_by_both(ulna_onnx_node *node, const classifier *model, bool is_margin) {
    const ulna_tensor *scored = find_scored(node, model);
    const ulna_tensor *first = column_of(node, model->sums, 0);
    const bool has_two_bases = list_length(model->bases) == 2;
    const ulna_tensor *second =
        has_two_bases ? plus_base(node, model, first, 1) : column_of(node, model->sums, 1);
    const ulna_tensor *other =
        has_two_bases ? unary(node, ULNA_NEG, second) : plus_base(node, model, first, 0);
    const verdict by_second = {second, transform_pair(node, model, other, second, scored)};
    if (!scored) {
        return by_second;
    }
    const verdict by_first = judge_by_first(node, model, first, is_margin);
    const ulna_tensor *has_second = column_of(node, scored, 1);
    return (verdict){where(node, has_second, by_second.deciding, by_first.deciding),
                     where(node, has_second, by_second.scores, by_first.scores)};
}

// Weights that are all for one class, and none of them negative, are taken for chances. With
// weights for both classes, the labels are 0 and 1 whatever the node lists.
static const ulna_tensor *classify_two(ulna_onnx_node *node, classifier *model) {
    const ulna_tree_ensemble_tables *tables = &model->trees.tables;
    bool has_weights[2] = {false, false};
    for (size_t i = 0; i < list_length(tables->targets); i++) {
        has_weights[ulna_load_integer(tables->targets, i)] = true;
    }
    const bool has_both = has_weights[0] && has_weights[1];
    const bool is_margin = has_both || ulna_onnx_has_negative(tables->weights);
    if (list_length(model->bases) > 2) {
        return REJECT(node, "it has more base_values than classes");
    }
    model->trees.target_count = 1 + has_weights[1];
    model->sums = add_trees(node, &model->trees, SUM);
    const verdict found = has_weights[1] ? judge_by_both(node, model, is_margin)
                                         : judge_by_first(node, model, model->sums, is_margin);
    node->outputs[1] = found.scores;
    return ulna_onnx_label_above(node, has_both ? INTEGERS(node, 0, 1) : model->labels,
                                 found.deciding, is_margin ? 0 : 0.5);
}

static const ulna_tensor *classify_one(ulna_onnx_node *node, const classifier *model) {
    const ulna_tensor *score = add_bases(node, model->sums, model->bases, 1);
    node->outputs[1] =
        ulna_onnx_transform_scores(node, cast(node, score, ULNA_FLOAT32), model->transform);
    return ulna_onnx_label_above(node, INTEGERS(node, 0, 1), score, 0);
}

static const ulna_tensor *map_tree_classifier(ulna_onnx_node *node) {
    classifier model = {.labels = ulna_onnx_read_labels(node, "classlabels_int64s")};
    const size_t classes = list_length(model.labels);
    model.bases = ulna_onnx_real_attribute(node, "base_values");
    model.transform = ulna_onnx_read_transform(node);
    model.trees.target_count = classes <= INT32_MAX ? (int32_t)classes : 0;
    if (!ulna_onnx_read_older_trees(node, "class", type_for_trees(node), &model.trees)) {
        return NULL;
    }
    if (classes == 2) {
        return classify_two(node, &model);
    }
    model.sums = add_trees(node, &model.trees, SUM);
    return classes == 1 ? classify_one(node, &model) : classify_many(node, &model);
}

const ulna_onnx_mapping ulna_onnx_ml_trees[] = {
    {"ai.onnx.ml:TreeEnsemble", map_tree_ensemble, 1, 1},
    {"ai.onnx.ml:TreeEnsembleClassifier", map_tree_classifier, 1, 1},
    {"ai.onnx.ml:TreeEnsembleRegressor", map_tree_regressor, 1, 1},
    {0},
};
