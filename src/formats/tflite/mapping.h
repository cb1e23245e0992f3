// What a mapping from a TFLite operator to layers is given, and the tables that list them.
//
// A mapping calls the public builder and fills in `outputs` with new tensors. The reader then names
// them and encodes them as the file says. Errors stick to the network; after ULNA_UNSUPPORTED the
// operator becomes a StandIn, with the message as its reason.
#ifndef ULNA_FORMATS_TFLITE_MAPPING_H
#define ULNA_FORMATS_TFLITE_MAPPING_H

#include "formats/flatbuffer.h"
#include "graph/graph.h"

// `inputs` can be read at least this far, whatever `input_count` is.
#define ULNA_TFLITE_INPUT_SLOTS 48

typedef struct ulna_tflite_op {
    ulna_network *network;
    int variant;             // from the mapping's row
    ulna_flat_table options; // of a built-in operator; fields are numbered as in the schema
    ulna_bytes custom_options;
    size_t input_count;
    const ulna_tensor **inputs; // NULL where one is left out; a variable gives its current value
    size_t output_count;
    const ulna_tensor **outputs;
    const ulna_tensor_info *declared; // what the file says of each output; shapes are only hints
    struct ulna_tflite_scope *scope;
    ulna_flat_vector input_indices, output_indices;
    ulna_flat_table table;
} ulna_tflite_op;

typedef ulna_tflite_op ulna_lowering;
#include "formats/lowering.h"

// A table ends with `{0}`.
typedef struct ulna_tflite_mapping {
    const char *name; // as in the schema, or a custom operator's own
    void (*map)(ulna_tflite_op *op);
    uint8_t inputs;  // the first so many are never NULL
    uint8_t outputs; // there are at least so many
    int variant;     // for a `map` that serves several operators
    bool is_custom;
} ulna_tflite_mapping;

extern const ulna_tflite_mapping ulna_tflite_control[], ulna_tflite_detection[],
    ulna_tflite_elementwise[], ulna_tflite_indexing[], ulna_tflite_matrix[],
    ulna_tflite_mediapipe[], ulna_tflite_moving[], ulna_tflite_recurrent[], ulna_tflite_reducing[],
    ulna_tflite_shaping[], ulna_tflite_signal[], ulna_tflite_variables[], ulna_tflite_random[];

// The rest of the schema's ActivationFunctionType.
enum { FUSED_TANH = FUSED_RELU6 + 1, FUSED_SIGN_BIT };

// The function is 0 for no activation, and for one that is refused.
ulna_unary_desc ulna_tflite_activation(ulna_tflite_op *op, int code);

// The same for most of LiteRT's kernels, which can only clamp, and ignore the other activations.
ulna_unary_desc ulna_tflite_clamp(ulna_tflite_op *op, int code);

// Makes the first output from `y`: encoded as declared, then put through the activation.
void ulna_tflite_activate_by(ulna_tflite_op *op, const ulna_tensor *y, ulna_unary_desc activation);

// The same, with the clamp in that field of the options.
void ulna_tflite_activate(ulna_tflite_op *op, const ulna_tensor *y, size_t field);

// The window in a convolution's or pooling's options, which begin with padding and two strides.
ulna_window ulna_tflite_window(ulna_tflite_op *op);

// `x` in the encoding of `like`, without changing how `x` itself is made. Plain and quantised
// integers of one type trade their bytes as they are.
const ulna_tensor *ulna_tflite_conform(ulna_network *network, const ulna_tensor *x,
                                       const ulna_tensor_info *like);

static inline bool ulna_tflite_is_scaled(const ulna_quantization *quantization) {
    return quantization->scale != 0 || quantization->count != 0;
}

// A list of scales is for the output channels, on `axis`, whichever axis the file names.
// Signed weights with such a list have no zero points.
const ulna_tensor *ulna_tflite_by_channel(ulna_tflite_op *op, const ulna_tensor *weights,
                                          int32_t axis);

// The same for a convolution's weights, input 1. Only a uint8 convolution uses their zero point.
const ulna_tensor *ulna_tflite_filter(ulna_tflite_op *op, int32_t axis);

// An integer bias is in units of the scale of `x` times that of input 1, whatever its own scale is.
const ulna_tensor *ulna_tflite_bias(ulna_tflite_op *op, const ulna_tensor *bias,
                                    const ulna_tensor *x);

// Weights that may multiply floats. Early converters stored signed ones as uint8.
const ulna_tensor *ulna_tflite_hybrid_weights(ulna_tflite_op *op, const ulna_tensor *weights);

// A list of integers in a field of the options, as a constant.
const ulna_tensor *ulna_tflite_option_list(ulna_tflite_op *op, size_t field);

// The scale and zero point of one of the operator's intermediates; all zero if it has none.
ulna_quantization ulna_tflite_intermediate(ulna_tflite_op *op, size_t index);

// If that input is a variable, gives it a new value for later operators and the next run.
void ulna_tflite_update_variable(ulna_tflite_op *op, size_t index, const ulna_tensor *value);

#endif
