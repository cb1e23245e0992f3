// Many of ONNX Runtime's operators are a standard one with something done before or after it.
#ifndef ULNA_FORMATS_ONNX_CONTRIB_REUSE_H
#define ULNA_FORMATS_ONNX_CONTRIB_REUSE_H

#include "formats/onnx/mapping.h"

// Maps the node as if it were an `op` of the newest opset, with those inputs. Its attributes are
// read, and its outputs after the first are written, as that operator's.
#define MAP_AS(node, op, ...)                                                                      \
    ulna_onnx_map_as((node), (op), (const ulna_tensor *[ULNA_ONNX_SLOTS]){__VA_ARGS__})

const ulna_tensor *ulna_onnx_map_as(ulna_onnx_node *node, const char *op,
                                    const ulna_tensor *inputs[ULNA_ONNX_SLOTS]);

#endif
