// The record that defines an operator. `ops` has one for each; all else follows from it.
#ifndef ULNA_GRAPH_OP_H
#define ULNA_GRAPH_OP_H

#include <ulna/network.h>

typedef enum ulna_field_kind {
    ULNA_FIELD_BOOL = 1,
    ULNA_FIELD_INT32,
    ULNA_FIELD_INT64,
    ULNA_FIELD_FLOAT,
    ULNA_FIELD_ENUM, // `names` has a name for each valid value, and NULL for the others
    ULNA_FIELD_TYPE,
    ULNA_FIELD_LAYOUT,
    ULNA_FIELD_AXES,
    ULNA_FIELD_TEXT,
    ULNA_FIELD_BYTES,
    ULNA_FIELD_BODY,
} ulna_field_kind;

// One attribute of a descriptor. Checking, printing, comparing and saving all go by these.
typedef struct ulna_field {
    const char *name;
    ulna_field_kind kind;
    size_t offset, size; // an array of numbers is one field
    int32_t zero_means;  // replaces an int32, enum or type that is 0
    const char *const *names;
    size_t name_count;
} ulna_field;

// `{ULNA_FIELD(ulna_conv_desc, groups, INT32), .zero_means = 1}`. A table ends with `{0}`.
#define ULNA_FIELD(desc, member, field_kind)                                                       \
    .name = #member, .kind = ULNA_FIELD_##field_kind, .offset = offsetof(desc, member),            \
    .size = sizeof(((desc *)0)->member)
#define ULNA_NAMES(table) .names = (table), .name_count = sizeof(table) / sizeof((table)[0])

// What a shape rule or a reference kernel is given.
typedef struct ulna_op_call ulna_op_call;
struct ulna_op_call {
    const ulna_layer *layer; // the tensors below may be widened or typical copies of its own
    const void *desc;
    size_t input_count; // the most it takes, unless that is ULNA_MANY; those left out are NULL
    const ulna_tensor *const *inputs;
    size_t output_count;
    ulna_tensor *const *outputs;
    void *scratch;     // aligned to a cache line
    ulna_error *error; // say what was found and what is wanted; the layer's name is added
    // For ULNA_SIZED_BY_RUN: gives an output whose shape is unknown its shape and its `data`.
    ulna_status (*size_output)(const ulna_op_call *call, size_t index, const ulna_shape *shape);
    void *owner;       // of `size_output`
    uint64_t max_work; // for ULNA_COUNTS_WORK; 0 if there is no limit
};

#define ULNA_MANY UINT32_MAX
#define ULNA_BIT(index) ((uint64_t)1 << (index))

// An operator's traits. Each but the last five allows something, so to omit it is always safe.
enum {
    // Its outputs follow from its inputs and descriptor alone, and `run` computes them. Only such a
    // layer is folded, merged with an equal one, or worked out while planning.
    ULNA_PURE = 1 << 0,
    // Its kernel can store real-valued outputs in any float or quantised encoding, so
    // ulna_encode_as() relabels them. Without this, outputs are encoded as the shape rule says.
    ULNA_COMPUTES = 1 << 1,
    // Between Dequantize and Quantize layers, it may take their integers instead (QDQ fusion).
    ULNA_FUSES_QDQ = 1 << 2,
    // It comes down to a GEMM of input 0 and the weights in input 1, with any bias in input 2.
    ULNA_GEMM = 1 << 3,
    // It only gives input 0 another type or quantisation.
    ULNA_CHANGES_TYPE = 1 << 4,

    // Output 0 is input 0's bytes under another shape or type: a plan gives it no step.
    ULNA_VIEW = 1 << 5,
    // Each output element is one of input 0's, so it may be dequantised before or after.
    ULNA_PICKS_ELEMENTS = 1 << 6,
    // It copies its inputs' elements, and adds none, so float16 data need not be widened for it.
    ULNA_MOVES_DATA = 1 << 7,

    // Each output element depends on the inputs at that (broadcast) position alone.
    ULNA_ELEMENTWISE = 1 << 8,
    // Every input has the axes of input 0, so a transpose moves through all of them together.
    ULNA_ALIGNS_INPUTS = 1 << 9,
    // It is fastest along the last axis, so no transpose is moved through it that would end that.
    ULNA_PREFERS_LAST_AXIS = 1 << 10,
    // The sizes of input 0 that its outputs have too: all, the first, or all but its own axes'.
    ULNA_KEEPS_SHAPE = 1 << 11,
    ULNA_KEEPS_BATCH = 1 << 12,
    ULNA_KEEPS_OTHER_AXES = 1 << 13,

    // The shape rule may leave shapes unknown, and the kernel then calls `size_output`.
    ULNA_SIZED_BY_RUN = 1 << 14,
    // The kernel reads its inputs' shapes but not their data.
    ULNA_READS_SHAPES = 1 << 15,
    // The caller states the outputs' types and shapes.
    ULNA_GIVEN_OUTPUTS = 1 << 16,
    // The session carries it out, not a backend.
    ULNA_ENGINE_OP = 1 << 17,
    // Its `work` is a worst case that data seldom comes near, so the kernel keeps to `max_work`.
    ULNA_COUNTS_WORK = 1 << 18,
};

typedef struct ulna_op_def {
    uint32_t flags;       // its traits
    uint32_t since_minor; // the ULNA_BACKEND_MINOR that brought it; older backends never see it
    size_t desc_size;
    const ulna_field *fields;
    // A `max_` that is left at 0 is the same as its `min_`; with neither, there is one output.
    uint32_t min_inputs, max_inputs; // the first `min_inputs`, or all of ULNA_MANY, are required
    uint32_t min_outputs, max_outputs;
    uint64_t optional_inputs; // among the required ones
    // Inputs whose values decide an output's shape, or that a backend needs in order to plan.
    // They are small, and always in host memory.
    uint64_t parameter_inputs;
    // Inputs that the kernel still reads rightly if output 0 is in their memory.
    uint64_t in_place_inputs;
    // With a layout field: the inputs whose axis 1 moves to the end. The output's moves back.
    uint64_t layout_inputs;
    // For an operator that works along some axes and treats the others alike, so that a transpose
    // can move through it: the field or else the input that names them.
    const char *axes_field;
    size_t axes_input;

    // Checks the call, and sets each output's shape, and its type and quantisation unless they are
    // input 0's. Outputs start with an unknown rank. While a network is built, any rank, dimension
    // or parameter's data may be unknown: infer what can be, and fail only on what is surely wrong.
    // It is called again with everything known before a kernel runs, so kernels need no checks
    // but on the values of their other inputs. The caller refuses sizes that are too large.
    ulna_status (*infer)(const ulna_op_call *call);
    // The reference kernel. It is not called if all the outputs are known to be empty.
    ulna_status (*run)(const ulna_op_call *call);

    // The rest are optional.
    size_t (*scratch_size)(const ulna_op_call *call);
    // If this returns true, `run` and `scratch_size` see every other float and every quantised
    // tensor as float32, converted on the way in and out. Parameter inputs stay as they are.
    bool (*widen)(const ulna_op_call *call);
    uint64_t (*macs)(const ulna_op_call *call);
    // About the most operations of the kernel, if that can be far above both its multiply-adds
    // and the elements of its largest tensor.
    uint64_t (*work)(const ulna_op_call *call);
    const char *(*kind)(const void *desc); // see ulna_layer_kind()
    // For a composition of other operators: adds those in its place, with the builder, and writes
    // all the outputs. It gets a checked descriptor and inputs, and needs no `infer` or `run`.
    void (*expand)(ulna_network *network, const ulna_layer_spec *spec, const ulna_tensor **outputs);
} ulna_op_def;

static inline bool ulna_has_bit(uint64_t mask, size_t index) {
    return index < 64 && (mask & ULNA_BIT(index));
}

static inline ulna_op_call ulna_layer_call(const ulna_layer *layer, ulna_error *error) {
    return (ulna_op_call){.layer = layer,
                          .desc = layer->desc,
                          .input_count = layer->input_count,
                          .inputs = layer->inputs,
                          .output_count = layer->output_count,
                          .outputs = (ulna_tensor *const *)layer->outputs,
                          .error = error};
}

static inline bool ulna_is_half(ulna_type type) {
    return type == ULNA_FLOAT16 || type == ULNA_BFLOAT16;
}

// Whether it holds real numbers: floats, or quantised integers.
static inline bool ulna_is_real(const ulna_tensor *tensor) {
    return ulna_type_is_float(tensor->type) || ulna_is_quantized(tensor);
}

#endif
