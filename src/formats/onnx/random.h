// The part of Dropout that draws random numbers.
#ifndef ULNA_FORMATS_ONNX_RANDOM_H
#define ULNA_FORMATS_ONNX_RANDOM_H

#include "formats/onnx/mapping.h"

// For a node whose input `training_mode` may be true.
const ulna_tensor *ulna_onnx_training_dropout(ulna_onnx_node *node);

#endif
