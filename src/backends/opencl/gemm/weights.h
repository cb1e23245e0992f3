// The weights and biases of convolutions and matrix products: checking, packing and passing them.
//
// Float weights are packed in the input's type. 8-bit ones are packed as int16 less their zero
// points, and followed by an int32 bias and then a factor for each channel.
#ifndef ULNA_OPENCL_GEMM_WEIGHTS_H
#define ULNA_OPENCL_GEMM_WEIGHTS_H

#include "backends/opencl/implementation.h"

enum { OPENCL_INPUT, OPENCL_WEIGHTS, OPENCL_BIAS };

typedef struct opencl_weights {
    size_t groups, columns, taps, channels; // columns and channels are those of one group
    size_t column_stride, channel_stride;   // in the layer's own tensor, which has taps in between
    size_t pack;                            // what a tap's channels are padded to
    // Packed as [group][column][depth]; otherwise as [group][depth][columns, padded to four].
    bool by_column;
} opencl_weights;

static inline size_t opencl_tap_depth(const opencl_weights *weights) {
    return ulna_round_up(weights->channels, weights->pack);
}

static inline size_t opencl_depth(const opencl_weights *weights) {
    return ulna_size_mul(weights->taps, opencl_tap_depth(weights));
}

static inline size_t opencl_padded_columns(const opencl_weights *weights) {
    return ulna_round_up(weights->columns, weights->by_column ? 1 : 4);
}

static inline size_t opencl_group_elements(const opencl_weights *weights) {
    return ulna_size_mul(opencl_depth(weights), opencl_padded_columns(weights));
}

static inline size_t opencl_weight_size(const ulna_layer *layer) {
    return layer->inputs[OPENCL_INPUT]->type == ULNA_FLOAT32 ? 4 : 2;
}

// Refuses encodings that the kernels lack. `column_axis` is that of the weights' output channels.
ulna_status ulna_opencl_check_encodings(const ulna_layer *layer, int32_t column_axis,
                                        ulna_error *reason);

// For an implementation whose weights are packed. Any input past the bias is a parameter.
uint64_t ulna_opencl_packed_inputs(const ulna_layer *layer);

size_t ulna_opencl_packed_weights_size(const ulna_layer *layer, const opencl_weights *weights);
ulna_status ulna_opencl_pack_weights(const opencl_model *model, const ulna_layer *layer,
                                     const opencl_weights *weights, void *packed,
                                     ulna_error *error);

// For kernels other than the GEMM's: a convolution's weights as [taps][channels][outputs, padded to
// four], whatever its groups. The other two are an implementation's `packed_size` and `pack`.
opencl_weights ulna_opencl_filters(const ulna_layer *layer);
size_t ulna_opencl_packed_filters_size(const opencl_model *model, const ulna_layer *layer);
ulna_status ulna_opencl_pack_filters(const opencl_model *model, const ulna_layer *layer,
                                     void *packed, ulna_error *error);

// Defines what kernels/sums.cl needs, and passes the bias. Returns how many biases there are.
int ulna_opencl_pass_bias(const opencl_planner *planner, const opencl_weights *weights,
                          opencl_call *call);

#endif
