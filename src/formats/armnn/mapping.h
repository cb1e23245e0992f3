// What a mapping from an Arm NN layer to Ulna's is given, and the tables that list them.
//
// A mapping calls the public builder and fills in `outputs` with new tensors. The reader then
// encodes them as the file says, and checks their shapes. Errors stick to the network; after
// ULNA_UNSUPPORTED the layer becomes a StandIn, with the message as its reason.
#ifndef ULNA_FORMATS_ARMNN_MAPPING_H
#define ULNA_FORMATS_ARMNN_MAPPING_H

#include "formats/flatbuffer.h"
#include "graph/graph.h"

// `inputs` can be read at least this far, whatever `input_count` is.
#define ULNA_ARMNN_INPUT_SLOTS 3

// A layer's own table has its LayerBase, then any descriptor, then any constants.
enum { LAYER_BASE, LAYER_DESCRIPTOR, LAYER_CONSTANTS };

typedef struct ulna_armnn_op {
    ulna_network *network;
    ulna_arena *arena;       // lasts while the file is read
    bool has_old_depthwise;  // weights of [multiplier, channels, height, width]
    int variant;             // from the mapping's row
    ulna_flat_table table;   // such as a Convolution2dLayer
    ulna_flat_table options; // its descriptor; fields are numbered as in the schema
    size_t input_count;
    const ulna_tensor **inputs;
    size_t output_count;
    const ulna_tensor **outputs;
    ulna_tensor_info *declared; // what the file says of each output
} ulna_armnn_op;

typedef ulna_armnn_op ulna_lowering;
#include "formats/lowering.h"

// For a number of inputs or outputs.
#define MANY UINT8_MAX

// A table ends with `{0}`.
typedef struct ulna_armnn_mapping {
    uint8_t code;  // in the schema's union Layer
    char name[27]; // the same, without "Layer"
    void (*map)(ulna_armnn_op *op);
    uint8_t fields;        // of the layer's table, in the 24.05 schema
    uint8_t option_fields; // of its descriptor; 0 if it has none
    uint8_t least_inputs, most_inputs, outputs;
    uint8_t variant;   // for a `map` that serves several layers
    bool copies_bytes; // its outputs take their scales without being rescaled
} ulna_armnn_mapping;

extern const ulna_armnn_mapping ulna_armnn_elementwise[], ulna_armnn_matrix[], ulna_armnn_moving[],
    ulna_armnn_recurrent[], ulna_armnn_reducing[], ulna_armnn_selecting[];

// NULL if there is none.
const ulna_armnn_mapping *ulna_armnn_find_mapping(int code);
void ulna_armnn_list_layers(void (*each)(void *user, const char *name), void *user);

// ---- Tensors

// Reads a TensorInfo. What is not specified is unknown.
ulna_tensor_info ulna_armnn_info(ulna_armnn_op *op, ulna_flat_table table);

// The elements of a ConstTensor, taken as `info`, which has their type and number.
const ulna_tensor *ulna_armnn_data(ulna_armnn_op *op, ulna_flat_table constant,
                                   const ulna_tensor_info *info);

// The ConstTensor in that field; NULL if it is absent.
const ulna_tensor *ulna_armnn_constant(ulna_armnn_op *op, ulna_flat_table table, size_t field);

// The same in the layer's own table, where it must be.
const ulna_tensor *ulna_armnn_attribute(ulna_armnn_op *op, size_t field, const char *what);

// The values of a new tensor, in the encoding of `like`. Its layer rounds straight to that.
const ulna_tensor *ulna_armnn_encode(ulna_armnn_op *op, const ulna_tensor *y,
                                     const ulna_tensor_info *like);

// The same for a tensor that others may read as it is.
const ulna_tensor *ulna_armnn_conform(ulna_armnn_op *op, const ulna_tensor *x,
                                      const ulna_tensor_info *like);

static inline const ulna_tensor *as_float32(ulna_armnn_op *op, const ulna_tensor *x) {
    static const ulna_tensor_info float32 = {ULNA_FLOAT32};
    return ulna_armnn_conform(op, x, &float32);
}

// The same elements in that shape, of which one dimension may be unknown.
const ulna_tensor *ulna_armnn_reshape(ulna_armnn_op *op, const ulna_tensor *x,
                                      const ulna_shape *shape);

// ---- Fields

// Refuses a table that has more than so many fields.
void ulna_armnn_check_fields(ulna_network *network, ulna_flat_table table, const char *what,
                             size_t count);

static inline int32_t int_option(const ulna_armnn_op *op, size_t field) {
    return ulna_flat_int(op->options, field, 0);
}

static inline float float_option(const ulna_armnn_op *op, size_t field) {
    return ulna_flat_float(op->options, field);
}

static inline bool bool_option(const ulna_armnn_op *op, size_t field) {
    return ulna_flat_byte(op->options, field, false);
}

// An enumeration of `count` values, of which the first is the default. Another value is refused.
size_t ulna_armnn_choice(ulna_armnn_op *op, size_t field, const char *what, size_t count);
#define CHOOSE(op, field, what, table)                                                             \
    ((table)[ulna_armnn_choice(op, field, what, ULNA_COUNT_OF(table))])

// The schema's DataLayout.
enum { NHWC, NCHW, NDHWC, NCDHW };
ulna_layout ulna_armnn_layout(ulna_armnn_op *op, size_t field, int fallback);

// A list of integers in a field, as a constant.
const ulna_tensor *ulna_armnn_list(ulna_armnn_op *op, size_t field);

// A list in a field of any table, with an entry for each axis.
ulna_axes ulna_armnn_axes(ulna_armnn_op *op, ulna_flat_table table, size_t field);

// The origins in an OriginsDescriptor, which must have `count` views.
ulna_flat_vector ulna_armnn_origins(ulna_armnn_op *op, ulna_flat_table table, size_t count);

// One entry of those, or of a list of views' sizes.
ulna_axes ulna_armnn_view(ulna_armnn_op *op, ulna_flat_vector views, size_t index);

// Descriptors list what they have for each spatial axis innermost first, and Ulna outermost.
void ulna_armnn_spatial(ulna_armnn_op *op, size_t field, int32_t fallback, size_t rank,
                        int32_t *values);

// A window with the pads that start at that field.
ulna_window ulna_armnn_padding(ulna_armnn_op *op, size_t field, size_t rank);

#endif
