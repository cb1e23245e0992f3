// What the operators of ai.onnx.ml share: lists in attributes, rows of features, scores and labels.
// The standard says little about these, so they are as in ONNX Runtime.
#ifndef ULNA_FORMATS_ONNX_ML_SCORES_H
#define ULNA_FORMATS_ONNX_ML_SCORES_H

#include "formats/onnx/mapping.h"

#include <math.h>

// An attribute as a constant list, which is empty if it is absent, and NULL only if the network has
// failed. A real one is float32 or float64, and may also be given as NAME_as_tensor.
const ulna_tensor *ulna_onnx_integer_attribute(ulna_onnx_node *node, const char *name);
const ulna_tensor *ulna_onnx_real_attribute(ulna_onnx_node *node, const char *name);

static inline size_t list_length(const ulna_tensor *list) {
    return list ? ulna_tensor_count(list) : 0;
}

bool ulna_onnx_has_negative(const ulna_tensor *list);

// Whether the network is sound, after failing it if the attribute has another length.
bool ulna_onnx_need_length(ulna_onnx_node *node, const ulna_tensor *list, const char *name,
                           size_t length);

// The first input as [rows, features] of that type. A list is one row.
const ulna_tensor *ulna_onnx_feature_rows(ulna_onnx_node *node, ulna_type type);

// In the order of TreeEnsemble's numbers.
typedef enum ulna_onnx_transform {
    TRANSFORM_NONE,
    TRANSFORM_SOFTMAX,
    TRANSFORM_LOGISTIC,
    TRANSFORM_SOFTMAX_ZERO,
    TRANSFORM_PROBIT,
} ulna_onnx_transform;

ulna_onnx_transform ulna_onnx_read_transform(ulna_onnx_node *node);

// Of [rows, scores]. A lone score is changed by the probit alone.
const ulna_tensor *ulna_onnx_transform_scores(ulna_onnx_node *node, const ulna_tensor *scores,
                                              ulna_onnx_transform transform);

// Two classes' scores from the second one's, [rows, 1]: the first has its negative if it is a
// margin, or else the rest of a chance. Neither softmax applies to these.
const ulna_tensor *ulna_onnx_score_both(ulna_onnx_node *node, const ulna_tensor *score,
                                        bool is_margin, ulna_onnx_transform transform);

// The list of that name. It refuses labels that are strings, and gives NULL if there are none.
const ulna_tensor *ulna_onnx_read_labels(ulna_onnx_node *node, const char *name);

// The column of each row's highest score.
const ulna_tensor *ulna_onnx_best_class(ulna_onnx_node *node, const ulna_tensor *scores);

// For each row of [rows, 1], the second of two labels if the score is above `bar`, else the first.
const ulna_tensor *ulna_onnx_label_above(ulna_onnx_node *node, const ulna_tensor *labels,
                                         const ulna_tensor *score, double bar);

#endif
