// Layers: the list of operators, and the read-only records that visitors and backends see.
// Each operator's inputs, descriptor and builder function are in a header under <ulna/ops/>.
#ifndef ULNA_LAYER_H
#define ULNA_LAYER_H

#include <ulna/tensor.h>

ULNA_BEGIN_DECLS

// Each family has a range of its own, to which operators are appended.
typedef enum ulna_op {
    // ops/elementwise.h
    ULNA_OP_UNARY = 1,
    ULNA_OP_BINARY,
    ULNA_OP_SELECT,
    ULNA_OP_CAST,
    ULNA_OP_CONVERT,
    // ops/matrix.h
    ULNA_OP_CONV = 20,
    ULNA_OP_CONV_TRANSPOSE,
    ULNA_OP_MATMUL,
    ULNA_OP_DETERMINANT, // since backend version 1.1
    // ops/pooling.h
    ULNA_OP_POOL = 40,
    ULNA_OP_MAX_POOL_INDICES,
    // ops/normalizing.h
    ULNA_OP_SOFTMAX = 50,
    ULNA_OP_NORMALIZE,
    ULNA_OP_GROUP_NORM,
    ULNA_OP_BATCH_NORM,
    ULNA_OP_LOCAL_RESPONSE_NORM,
    ULNA_OP_PAIRWISE_COUPLING, // since backend version 1.1
    // ops/reducing.h
    ULNA_OP_REDUCE = 70,
    ULNA_OP_ARG_REDUCE,
    ULNA_OP_CUMULATE,
    ULNA_OP_TOP_K,
    // ops/shaping.h
    ULNA_OP_IDENTITY = 90,
    ULNA_OP_RESHAPE,
    ULNA_OP_SQUEEZE,
    ULNA_OP_UNSQUEEZE,
    ULNA_OP_BITCAST,
    ULNA_OP_SHAPE,
    ULNA_OP_RANK,
    ULNA_OP_RANGE,
    // ops/moving.h
    ULNA_OP_TRANSPOSE = 110,
    ULNA_OP_CONCAT,
    ULNA_OP_STACK,
    ULNA_OP_SPLIT,
    ULNA_OP_SLICE,
    ULNA_OP_STRIDED_SLICE,
    ULNA_OP_UPDATE_SLICE,
    ULNA_OP_PAD,
    ULNA_OP_TILE,
    ULNA_OP_BROADCAST,
    ULNA_OP_REVERSE,
    ULNA_OP_REVERSE_SEQUENCE,
    ULNA_OP_TRIANGLE,
    // ops/blocks.h
    ULNA_OP_CHANNEL_SHUFFLE = 140,
    ULNA_OP_SPACE_TO_BATCH,
    ULNA_OP_BATCH_TO_SPACE,
    ULNA_OP_SPACE_TO_DEPTH,
    ULNA_OP_DEPTH_TO_SPACE,
    // ops/indexing.h
    ULNA_OP_GATHER = 150,
    ULNA_OP_GATHER_ND,
    ULNA_OP_GATHER_ELEMENTS,
    ULNA_OP_SCATTER_ND,
    ULNA_OP_SCATTER_ELEMENTS,
    ULNA_OP_ONE_HOT,
    ULNA_OP_NON_ZERO,
    ULNA_OP_UNIQUE,
    // ops/sampling.h
    ULNA_OP_RESIZE = 170,
    ULNA_OP_GRID_SAMPLE,
    ULNA_OP_ROI_ALIGN,
    ULNA_OP_DEFORM_SAMPLE, // since backend version 1.1
    // ops/recurrent.h
    ULNA_OP_LSTM = 180,
    ULNA_OP_GRU,
    ULNA_OP_RNN,
    ULNA_OP_SVDF,
    // ops/attention.h
    ULNA_OP_ATTENTION = 190,
    ULNA_OP_ROTARY_EMBEDDING,
    ULNA_OP_LINEAR_ATTENTION, // since backend version 1.1
    // ops/detection.h
    ULNA_OP_NON_MAX_SUPPRESSION = 200,
    ULNA_OP_DETECTION_POSTPROCESS,
    // ops/signal.h
    ULNA_OP_DFT = 210,
    // ops/control.h
    ULNA_OP_IF = 220,
    ULNA_OP_WHILE,
    ULNA_OP_SWITCH,
    ULNA_OP_MERGE,
    // ops/custom.h
    ULNA_OP_STAND_IN = 230,
    ULNA_OP_FUSED,
    ULNA_OP_PRECOMPILED,
    ULNA_OP_COPY,
    // ops/random.h, since backend version 1.1
    ULNA_OP_RANDOM_KEY = 240,
    ULNA_OP_RANDOM,
    ULNA_OP_MULTINOMIAL,
    // ops/trees.h, since backend version 1.1
    ULNA_OP_TREE_ENSEMBLE = 250,
} ulna_op;

// The builder takes either layout, and wraps a channels-first layer in transposes, so that
// visitors and backends only ever meet channels last. Weights follow their layer's layout.
typedef enum ulna_layout {
    ULNA_CHANNELS_LAST = 0,  // [batch, spatial..., channels]
    ULNA_CHANNELS_FIRST = 1, // [batch, channels, spatial...]
} ulna_layout;

// A list of axes in a descriptor. Wherever an axis is given, a negative one counts from the end.
typedef struct ulna_axes {
    int32_t count;
    int32_t values[ULNA_MAX_RANK];
} ulna_axes;

typedef struct ulna_bytes {
    const void *data;
    size_t size;
} ulna_bytes;

// An operator of the file, or a layer of the built network, that a layer came from.
typedef struct ulna_origin {
    const char *op;   // in the format's own words, such as "CONV_2D"
    const char *name; // never NULL; may be empty
    size_t index;     // its position in its graph
} ulna_origin;

// Some layers, in an order in which they can run, and the tensors that cross their boundary.
// Constants are not among the inputs.
typedef struct ulna_subgraph {
    size_t layer_count;
    const ulna_layer *const *layers;
    size_t input_count;
    const ulna_tensor *const *inputs;
    size_t output_count;
    const ulna_tensor *const *outputs;
} ulna_subgraph;

// Only the library makes these; fields may be appended.
struct ulna_layer {
    ulna_op op;
    const char *name; // never NULL or empty
    const void *desc; // the operator's descriptor, with its defaults filled in
    size_t input_count;
    const ulna_tensor *const *inputs; // NULL where an optional input is left out
    size_t output_count;
    const ulna_tensor *const *outputs;
    const ulna_subgraph *body; // the layers inside a Fused layer
    size_t origin_count;
    const ulna_origin *origins;
    size_t index; // its position in its network, or in the subgraph view that holds it
    // In a model: flushing denormal numbers to zero here could change a result of normal size.
    bool keeps_denormals;
};

// An input that may be left out, at the end of the list or within it.
static inline const ulna_tensor *ulna_optional_input(const ulna_layer *layer, size_t index) {
    return index < layer->input_count ? layer->inputs[index] : NULL;
}

// A lower-case name such as "conv", or NULL for a value that is not an operator.
ULNA_API const char *ulna_op_name(ulna_op op);

// The most telling name for what a layer does: "add" or "relu" where the operator is only
// "binary" or "unary", and a StandIn's own name.
ULNA_API const char *ulna_layer_kind(const ulna_layer *layer);

// Multiply-adds at the typical shapes; 0 for layers that only move data, or if those are unknown.
ULNA_API uint64_t ulna_layer_macs(const ulna_layer *layer);

// Writes the descriptor as "key=value key=value". Returns the length needed, as snprintf does.
ULNA_API size_t ulna_layer_describe(const ulna_layer *layer, char *text, size_t size);

ULNA_END_DECLS

#endif
