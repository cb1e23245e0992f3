#include "formats/onnx/ml/scores.h"

static const ulna_tensor *read_list(ulna_onnx_node *node, const char *name, bool is_real) {
    const ulna_tensor *list = ulna_onnx_constant(node, name);
    if (!list || !count_of(list)) {
        const ulna_tensor_info empty = {is_real ? ULNA_FLOAT32 : ULNA_INT64, {1, {0}}};
        return ulna_graph_new_constant(node->network, NULL, &empty);
    }
    const bool has_type = is_real ? list->type == ULNA_FLOAT32 || list->type == ULNA_FLOAT64
                                  : ulna_type_is_integer(list->type);
    if (!has_type || rank_of(list) != 1) {
        return REJECT(node, "the attribute '%s' must be a list of %s", name,
                      is_real ? "floats or doubles" : "integers");
    }
    return list;
}

const ulna_tensor *ulna_onnx_integer_attribute(ulna_onnx_node *node, const char *name) {
    return read_list(node, name, false);
}

const ulna_tensor *ulna_onnx_real_attribute(ulna_onnx_node *node, const char *name) {
    char as_tensor[64];
    (void)snprintf(as_tensor, sizeof as_tensor, "%s_as_tensor", name);
    const ulna_tensor *list = read_list(node, name, true);
    return list_length(list) ? list : read_list(node, as_tensor, true);
}

bool ulna_onnx_has_negative(const ulna_tensor *list) {
    bool found = false;
    for (size_t i = 0; !found && i < list_length(list); i++) {
        found = ulna_load_real(list, i) < 0;
    }
    return found;
}

bool ulna_onnx_need_length(ulna_onnx_node *node, const ulna_tensor *list, const char *name,
                           size_t length) {
    if (list_length(list) != length) {
        ulna_graph_fail(node->network, ULNA_INVALID_MODEL,
                        "the attribute '%s' has %zu values, not %zu", name, list_length(list),
                        length);
    }
    return ulna_graph_ok(node->network);
}

const ulna_tensor *ulna_onnx_feature_rows(ulna_onnx_node *node, ulna_type type) {
    const ulna_tensor *x = node->inputs[0];
    if (rank_of(x) == 0 || rank_of(x) > 2) {
        return REJECT(node, "its input must be [rows, features] or one row, not %s",
                      ulna_shape_text(&x->shape).text);
    }
    return cast(node, rank_of(x) == 2 ? x : as_matrix(node, x, -1), type);
}

ulna_onnx_transform ulna_onnx_read_transform(ulna_onnx_node *node) {
    static const char *const names[] = {"NONE",         "SOFTMAX", "LOGISTIC",
                                        "SOFTMAX_ZERO", "PROBIT",  NULL};
    return (ulna_onnx_transform)ulna_onnx_choice(node, "post_transform", names);
}

static const ulna_tensor *softmax(ulna_onnx_node *node, const ulna_tensor *x) {
    return ulna_add_softmax(node->network, NULL, x, &(ulna_softmax_desc){.axis = -1, .beta = 1});
}

// Scores that are zero, or very nearly, get no share.
static const ulna_tensor *softmax_of_nonzero(ulna_onnx_node *node, const ulna_tensor *x) {
    const ulna_tensor *counts = with_number(node, ULNA_GREATER, unary(node, ULNA_ABS, x), 1e-7);
    return softmax(node, keep_where(node, counts, x, -INFINITY));
}

// sqrt(2) erfinv(2 p - 1), by Winitzki's approximation, as in ONNX Runtime.
static const ulna_tensor *probit(ulna_onnx_node *node, const ulna_tensor *p) {
    const double a = 0.147;
    const ulna_tensor *x = with_number(node, ULNA_SUB, with_number(node, ULNA_MUL, p, 2), 1);
    const ulna_tensor *rest = with_number(node, ULNA_SUB, unary(node, ULNA_SQUARE, x), 1);
    const ulna_tensor *logarithm = unary(node, ULNA_LOG, unary(node, ULNA_NEG, rest));
    const ulna_tensor *middle =
        with_number(node, ULNA_ADD, with_number(node, ULNA_MUL, logarithm, 0.5), 2 / (M_PI * a));
    const ulna_tensor *radicand = binary(node, ULNA_SUB, unary(node, ULNA_SQUARE, middle),
                                         with_number(node, ULNA_DIV, logarithm, a));
    const ulna_tensor *square = binary(node, ULNA_SUB, unary(node, ULNA_SQRT, radicand), middle);
    const ulna_tensor *size =
        unary(node, ULNA_SQRT, with_number(node, ULNA_MUL, unary(node, ULNA_ABS, square), 2));
    return binary(node, ULNA_MUL, size, unary(node, ULNA_SIGN, x));
}

const ulna_tensor *ulna_onnx_transform_scores(ulna_onnx_node *node, const ulna_tensor *scores,
                                              ulna_onnx_transform transform) {
    switch (dim_of(scores, 1) == 1 && transform != TRANSFORM_PROBIT ? TRANSFORM_NONE : transform) {
    case TRANSFORM_SOFTMAX:
        return softmax(node, scores);
    case TRANSFORM_LOGISTIC:
        return unary(node, ULNA_SIGMOID, scores);
    case TRANSFORM_SOFTMAX_ZERO:
        return softmax_of_nonzero(node, scores);
    case TRANSFORM_PROBIT:
        return probit(node, scores);
    default:
        return scores;
    }
}

const ulna_tensor *ulna_onnx_score_both(ulna_onnx_node *node, const ulna_tensor *score,
                                        bool is_margin, ulna_onnx_transform transform) {
    const bool is_logistic = transform == TRANSFORM_LOGISTIC;
    const ulna_unary_desc other = {ULNA_LINEAR, -1, is_margin || is_logistic ? 0 : 1};
    const ulna_tensor *both =
        CONCAT(node, 1, ulna_add_unary(node->network, NULL, score, &other), score);
    return is_logistic || transform == TRANSFORM_PROBIT
               ? ulna_onnx_transform_scores(node, both, transform)
               : both;
}

const ulna_tensor *ulna_onnx_read_labels(ulna_onnx_node *node, const char *name) {
    const ulna_tensor *labels = ulna_onnx_integer_attribute(node, name);
    const char *first_string = NULL;
    if (list_length(labels)) {
        ulna_onnx_strings(node, "classlabels_strings", &first_string, 0); // it must be empty
        return cast(node, labels, ULNA_INT64);
    }
    return ulna_onnx_has(node, "classlabels_strings")
               ? REFUSE(node, "its class labels are strings, which are not supported: "
                              "train the model on classes that are integers")
               : REJECT(node, "the attribute '%s' is missing", name);
}

const ulna_tensor *ulna_onnx_best_class(ulna_onnx_node *node, const ulna_tensor *scores) {
    return ulna_add_arg_reduce(node->network, NULL, scores,
                               &(ulna_arg_reduce_desc){ULNA_REDUCE_MAX, .axis = 1});
}

const ulna_tensor *ulna_onnx_label_above(ulna_onnx_node *node, const ulna_tensor *labels,
                                         const ulna_tensor *score, double bar) {
    const ulna_tensor *is_above = with_number(node, ULNA_GREATER, SQUEEZE(node, score, 1), bar);
    return gather(node, labels, keep_where(node, is_above, scalar(node, ULNA_INT32, 1), 0), 0);
}
