// Building and reading a network: a graph of layers and tensors. One thread at a time may change
// it.
//
// Each layer is checked, and its outputs' shapes inferred, as it is added. The first error sticks
// to the network: later calls do nothing and return NULL, so check once, with
// ulna_network_status() or by optimising. Arguments are copied unless a function says otherwise,
// and any `name` may be NULL. Tensors, layers and ports belong to the network, and end with it.
#ifndef ULNA_NETWORK_H
#define ULNA_NETWORK_H

#include <ulna/layer.h>
#include <ulna/runtime.h>

ULNA_BEGIN_DECLS

typedef struct ulna_network ulna_network;

typedef struct ulna_network_options {
    bool require_shapes;      // every layer's outputs must have a declared or hinted shape
    bool allow_expanded_dims; // dimensions of size 1 are ignored when a declared shape is compared
    const ulna_option *backend_options; // for models made from it; ulna_optimize() can override
    size_t backend_option_count;
} ulna_network_options;

ULNA_API ulna_status ulna_network_create_sized(ulna_runtime *runtime,
                                               const ulna_network_options *options, size_t size,
                                               ulna_network **network, ulna_error *error);

static inline ulna_status ulna_network_create(ulna_runtime *runtime,
                                              const ulna_network_options *options,
                                              ulna_network **network, ulna_error *error) {
    return ulna_network_create_sized(runtime, options, sizeof *options, network, error);
}

ULNA_API void ulna_network_free(ulna_network *network);

// An empty network to become the body of one If, While or Fused layer of `parent`, which owns it
// and shares its error. Its layers may read the constants of enclosing networks directly; all else
// comes through its inputs.
ULNA_API ulna_network *ulna_network_create_body(ulna_network *parent);

ULNA_API ulna_status ulna_network_status(const ulna_network *network, ulna_error *error);

// ---- Inputs, outputs, constants and state

// An input or output. Sessions address them by position. The id is the caller's own number for one.
typedef struct ulna_port {
    const char *name;
    int32_t id;
    const ulna_tensor *tensor;
} ulna_port;

#define ULNA_AUTO_ID (-1) // one more than the id of the port before it; 0 for the first

ULNA_API const ulna_tensor *ulna_add_input(ulna_network *network, int32_t id, const char *name,
                                           const ulna_tensor_info *info);

// With no name, the output takes the tensor's.
ULNA_API void ulna_add_output(ulna_network *network, int32_t id, const char *name,
                              const ulna_tensor *tensor);

// `size` must be the tensor's size in bytes.
ULNA_API const ulna_tensor *ulna_add_constant(ulna_network *network, const char *name,
                                              const ulna_tensor_info *info, const void *data,
                                              size_t size);

// The same without a copy, unless `data` is misaligned. The bytes must stay as they are until the
// network is freed; models made from it do not need them.
ULNA_API const ulna_tensor *ulna_borrow_constant(ulna_network *network, const char *name,
                                                 const ulna_tensor_info *info, const void *data,
                                                 size_t size);

// A constant list of int64, for parameters such as shapes, axes and pads. Those take int32 too.
static inline const ulna_tensor *ulna_add_integers(ulna_network *network, const int64_t *values,
                                                   size_t count) {
    const ulna_tensor_info info = {ULNA_INT64, {1, {(int64_t)count}}, {0, 0, 0, NULL, NULL, 0, 0}};
    return ulna_add_constant(network, NULL, &info, values, count * sizeof *values);
}

// A constant float32 scalar.
static inline const ulna_tensor *ulna_add_float(ulna_network *network, float value) {
    const ulna_tensor_info info = {ULNA_FLOAT32, {0, {0}}, {0, 0, 0, NULL, NULL, 0, 0}};
    return ulna_add_constant(network, NULL, &info, &value, sizeof value);
}

// A variable that persists between the runs of a session. The tensor is its value as a run starts.
// `initial` is its value after a reset: a constant tensor, or NULL for real zeros of a known shape.
ULNA_API const ulna_tensor *ulna_add_state(ulna_network *network, const char *name,
                                           const ulna_tensor_info *info,
                                           const ulna_tensor *initial);

// Makes `next` the value that `state` has in the following run.
ULNA_API void ulna_update_state(ulna_network *network, const ulna_tensor *state,
                                const ulna_tensor *next);

// Removes an input, and gives its readers `tensor` instead: how to put layers in front of an
// imported network. Later inputs move up by one.
ULNA_API void ulna_replace_input(ulna_network *network, size_t index, const ulna_tensor *tensor);

ULNA_API void ulna_remove_output(ulna_network *network, size_t index);

// ---- Layers

// Any layer. The functions in <ulna/ops/> are inline shorthands for this.
typedef struct ulna_layer_spec {
    ulna_op op;
    const char *name;
    const void *desc; // NULL is all zeros
    size_t desc_size;
    const ulna_tensor *const *inputs;
    size_t input_count;
    size_t output_count;
    const ulna_tensor_info *output_infos; // only for operators that cannot infer their outputs
} ulna_layer_spec;

// Returns the first output, and writes all of them to `outputs` unless that is NULL.
ULNA_API const ulna_tensor *ulna_add_layer(ulna_network *network, const ulna_layer_spec *spec,
                                           const ulna_tensor **outputs);

// The common case: one output.
static inline const ulna_tensor *ulna_add_op(ulna_network *network, ulna_op op, const char *name,
                                             const void *desc, size_t desc_size,
                                             const ulna_tensor *const *inputs, size_t input_count) {
    const ulna_layer_spec spec = {op, name, desc, desc_size, inputs, input_count, 1, NULL};
    return ulna_add_layer(network, &spec, NULL);
}

// An output is stored like its layer's first input, unless the operator says otherwise. This asks
// for another type and quantisation (which may be NULL), and returns the tensor to use from here
// on. Call it before anything reads the tensor: a layer that computes then rounds straight to the
// new encoding. Otherwise, or if the layer only moves data, a conversion is added.
ULNA_API const ulna_tensor *ulna_encode_as(ulna_network *network, const ulna_tensor *tensor,
                                           ulna_type type, const ulna_quantization *quantization);

// A promise about a layer's output, checked against inference and again in each run.
ULNA_API void ulna_declare_shape(ulna_network *network, const ulna_tensor *tensor,
                                 const ulna_shape *shape);

// The shape that the tensor usually has. For an input, it is the default in a session.
ULNA_API void ulna_hint_shape(ulna_network *network, const ulna_tensor *tensor,
                              const ulna_shape *shape);

// Asks that this backend be tried first for the layer, if it is among the model's backends.
ULNA_API void ulna_hint_backend(ulna_network *network, const ulna_layer *layer,
                                const char *backend);

ULNA_API void ulna_name_tensor(ulna_network *network, const ulna_tensor *tensor, const char *name);

// One name, or NULL, for each dimension of an input or an output.
ULNA_API void ulna_name_dims(ulna_network *network, const ulna_tensor *tensor,
                             const char *const *names);

// For importers: the layers added from now on come from `origin`, and take its name if they have
// none. With NULL, each layer is its own origin again.
ULNA_API void ulna_set_origin(ulna_network *network, const ulna_origin *origin);

// ---- Metadata: what a file says about itself. Models keep it.

typedef struct ulna_metadata {
    const char *key;
    ulna_bytes value; // followed by a zero byte, which is not counted
} ulna_metadata;

ULNA_API void ulna_add_metadata(ulna_network *network, const char *key, const void *value,
                                size_t size);

// ---- Reading. Each list gives NULL past its end.

ULNA_API const ulna_port *ulna_network_input(const ulna_network *network, size_t index);
ULNA_API const ulna_port *ulna_network_output(const ulna_network *network, size_t index);
ULNA_API const ulna_metadata *ulna_network_metadata(const ulna_network *network, size_t index);

// The first tensor of that name, or NULL. Pass it to ulna_add_output() to see it in a run.
ULNA_API const ulna_tensor *ulna_network_find_tensor(const ulna_network *network, const char *name);

// Calls `visit` for each layer, in an order in which they can run, and after each for the layers
// of its bodies, with `depth` one higher. Returning false ends the walk.
typedef bool ulna_visitor(void *user, const ulna_layer *layer, size_t depth);
ULNA_API void ulna_network_visit(const ulna_network *network, ulna_visitor *visit, void *user);

// Text is handed over in pieces, with names escaped for the format.
typedef void ulna_writer(void *user, const char *text, size_t length);

// A line for each input, layer and output.
ULNA_API void ulna_network_print(const ulna_network *network, ulna_writer *write, void *user);

// A Graphviz graph.
ULNA_API void ulna_network_draw(const ulna_network *network, ulna_writer *write, void *user);

ULNA_END_DECLS

#endif
