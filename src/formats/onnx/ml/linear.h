// The product at the heart of linear models, and of support vector machines without a kernel.
#ifndef ULNA_FORMATS_ONNX_ML_LINEAR_H
#define ULNA_FORMATS_ONNX_ML_LINEAR_H

#include "formats/onnx/ml/scores.h"

// A list as a float32 matrix of that many rows. It fails if the list does not make one.
const ulna_tensor *ulna_onnx_list_as_rows(ulna_onnx_node *node, const ulna_tensor *list,
                                          const char *name, int64_t rows);

// The node's input times `count` rows of its "coefficients", plus `bias`, a list or NULL.
const ulna_tensor *ulna_onnx_linear_scores(ulna_onnx_node *node, const ulna_tensor *coefficients,
                                           int64_t count, const ulna_tensor *bias);

#endif
