// Linear regression and classification.
#include "formats/onnx/ml/linear.h"

const ulna_tensor *ulna_onnx_list_as_rows(ulna_onnx_node *node, const ulna_tensor *list,
                                          const char *name, int64_t rows) {
    const int64_t length = (int64_t)list_length(list);
    if (rows < 1 || !length || length % rows) {
        return REJECT(node, "the %lld values of '%s' do not make %lld rows", (long long)length,
                      name, (long long)rows);
    }
    return reshape(node, cast(node, list, ULNA_FLOAT32), INTEGERS(node, rows, length / rows));
}

const ulna_tensor *ulna_onnx_linear_scores(ulna_onnx_node *node, const ulna_tensor *coefficients,
                                           int64_t count, const ulna_tensor *bias) {
    const ulna_tensor *weights = ulna_onnx_list_as_rows(node, coefficients, "coefficients", count);
    return ulna_add_fully_connected(node->network, NULL, ulna_onnx_feature_rows(node, ULNA_FLOAT32),
                                    weights,
                                    list_length(bias) ? cast(node, bias, ULNA_FLOAT32) : NULL);
}

static const ulna_tensor *map_linear_regressor(ulna_onnx_node *node) {
    const ulna_tensor *coefficients = ulna_onnx_real_attribute(node, "coefficients");
    const ulna_tensor *intercepts = ulna_onnx_real_attribute(node, "intercepts");
    const ulna_tensor *scores =
        ulna_onnx_linear_scores(node, coefficients, ulna_onnx_int(node, "targets", 1), intercepts);
    return ulna_onnx_transform_scores(node, scores, ulna_onnx_read_transform(node));
}

static const ulna_tensor *map_linear_classifier(ulna_onnx_node *node) {
    const ulna_tensor *labels = ulna_onnx_read_labels(node, "classlabels_ints");
    const ulna_tensor *coefficients = ulna_onnx_real_attribute(node, "coefficients");
    const ulna_tensor *intercepts = ulna_onnx_real_attribute(node, "intercepts");
    const ulna_onnx_transform transform = ulna_onnx_read_transform(node);
    ulna_onnx_ignore(node, "multi_class"); // it tells how the model was trained
    const size_t count = list_length(list_length(intercepts) ? intercepts : labels);
    const ulna_tensor *scores =
        ulna_onnx_linear_scores(node, coefficients, (int64_t)count, intercepts);
    const bool stands_for_two = count == 1 && list_length(labels) == 2;
    node->outputs[1] = stands_for_two ? ulna_onnx_score_both(node, scores, false, transform)
                                      : ulna_onnx_transform_scores(node, scores, transform);
    if (count == 1) {
        return ulna_onnx_label_above(node, stands_for_two ? labels : INTEGERS(node, 0, 1), scores,
                                     0);
    }
    ulna_onnx_need_length(node, labels, "classlabels_ints", count);
    return gather(node, labels, ulna_onnx_best_class(node, scores), 0);
}

const ulna_onnx_mapping ulna_onnx_ml_linear[] = {
    {"ai.onnx.ml:LinearClassifier", map_linear_classifier, 1, 1},
    {"ai.onnx.ml:LinearRegressor", map_linear_regressor, 1, 1},
    {0},
};
