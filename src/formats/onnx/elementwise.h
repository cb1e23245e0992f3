// An activation that FusedGemm applies too, and that is no single layer.
#ifndef ULNA_FORMATS_ONNX_ELEMENTWISE_H
#define ULNA_FORMATS_ONNX_ELEMENTWISE_H

#include "formats/onnx/mapping.h"

const ulna_tensor *ulna_onnx_celu(ulna_onnx_node *node, const ulna_tensor *x, float alpha);

#endif
