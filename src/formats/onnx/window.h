// The attributes that convolutions and pooling share.
#ifndef ULNA_FORMATS_ONNX_WINDOW_H
#define ULNA_FORMATS_ONNX_WINDOW_H

#include "formats/onnx/mapping.h"

typedef struct ulna_onnx_window {
    size_t rank;                         // the number of spatial axes; 0 on failure
    int32_t taps[ULNA_MAX_SPATIAL_RANK]; // 0 where kernel_shape is left to the weights
    ulna_window window;
} ulna_onnx_window;

// `weights` is NULL for pooling.
ulna_onnx_window ulna_onnx_read_window(ulna_onnx_node *node, const ulna_tensor *weights);

// A list of `count` values that are at least `least`, which they all are if it is absent.
void ulna_onnx_read_sizes(ulna_onnx_node *node, const char *name, int32_t least, int32_t *values,
                          size_t count);

// [batch, channels, all the rest], of any rank.
const ulna_tensor *ulna_onnx_as_rank_3(ulna_onnx_node *node, const ulna_tensor *x);

// A node's attributes, kept for when its operands are known.
typedef struct ulna_onnx_conv {
    size_t rank; // of the input
    ulna_conv_desc desc;
} ulna_onnx_conv;

ulna_onnx_conv ulna_onnx_read_convolution(ulna_onnx_node *node, const ulna_tensor *weights);
const ulna_tensor *ulna_onnx_convolve_by(ulna_onnx_node *node, const ulna_tensor *x,
                                         const ulna_tensor *weights, const ulna_tensor *bias,
                                         const ulna_onnx_conv *how);

// The node's convolution or pooling on other operands, for the quantised forms.
const ulna_tensor *ulna_onnx_convolve(ulna_onnx_node *node, const ulna_tensor *x,
                                      const ulna_tensor *weights, const ulna_tensor *bias);
const ulna_tensor *ulna_onnx_qlinear_pool(ulna_onnx_node *node, const ulna_tensor *x,
                                          ulna_layout layout);

#endif
