// What the mapping of an ONNX operator works with: its node, and that node's attributes.
//
// A mapping adds layers, without names, to `node->network`. Errors stick to the network, so a
// mapping just carries on, with NULL for the tensors that it could not make. If the error is
// ULNA_UNSUPPORTED, or an attribute was never asked for, or a wanted output was not given, the node
// becomes a StandIn.
#ifndef ULNA_FORMATS_ONNX_MAPPING_H
#define ULNA_FORMATS_ONNX_MAPPING_H

#include "formats/onnx/protobuf.h"
#include "graph/graph.h"

typedef struct ulna_onnx_scope ulna_onnx_scope;

typedef struct ulna_onnx_attribute {
    ulna_proto name, message;
    int64_t type; // found once, since it follows all the values
    bool is_used;
} ulna_onnx_attribute;

typedef struct ulna_onnx_node {
    ulna_network *network;
    ulna_arena *scratch; // for what is not needed once the model has been read
    int64_t opset;       // of the operator's domain
    int variant;         // from the mapping's row
    size_t input_count;
    const ulna_tensor **inputs; // NULL where left out; ULNA_ONNX_SLOTS or more can be read
    size_t output_count;
    const ulna_tensor **outputs; // ULNA_ONNX_SLOTS or more can be written

    ulna_onnx_scope *scope;
    ulna_proto message;
    ulna_origin origin;
    const char **output_names; // "" where left out
    size_t attribute_count;
    ulna_onnx_attribute *attributes;
    bool is_unheard_of; // it is refused for its operator or an attribute, whatever its inputs are
} ulna_onnx_node;

typedef ulna_onnx_node ulna_lowering;
#include "formats/lowering.h"

#define ULNA_ONNX_NEWEST_OPSET 29
#define ULNA_ONNX_SLOTS 18
#define ULNA_ONNX_MANY (-1) // as `max_inputs`

typedef struct ulna_onnx_mapping {
    const char *op; // with its domain, unless that is ONNX's own: "com.microsoft:QLinearAdd"
    // Returns the first output, and writes any others to `node->outputs`.
    const ulna_tensor *(*map)(ulna_onnx_node *node);
    int min_inputs, max_inputs; // the first `min_inputs` are never NULL
    int variant;                // tells apart the operators that share a function
    // A bit for each input that may be a sequence or an optional; the last is for all the rest too.
    uint32_t container_inputs;
} ulna_onnx_mapping;

// A table for each family, ending in `{0}`.
extern const ulna_onnx_mapping ulna_onnx_attention[];
extern const ulna_onnx_mapping ulna_onnx_branching[];
extern const ulna_onnx_mapping ulna_onnx_convolution[];
extern const ulna_onnx_mapping ulna_onnx_deformable[];
extern const ulna_onnx_mapping ulna_onnx_detection[];
extern const ulna_onnx_mapping ulna_onnx_einsum[];
extern const ulna_onnx_mapping ulna_onnx_elementwise[];
extern const ulna_onnx_mapping ulna_onnx_hybrid[];
extern const ulna_onnx_mapping ulna_onnx_indexing[];
extern const ulna_onnx_mapping ulna_onnx_linear_attention[];
extern const ulna_onnx_mapping ulna_onnx_looping[];
extern const ulna_onnx_mapping ulna_onnx_matrix[];
extern const ulna_onnx_mapping ulna_onnx_moving[];
extern const ulna_onnx_mapping ulna_onnx_ngrams[];
extern const ulna_onnx_mapping ulna_onnx_normalizing[];
extern const ulna_onnx_mapping ulna_onnx_optionals[];
extern const ulna_onnx_mapping ulna_onnx_pooling[];
extern const ulna_onnx_mapping ulna_onnx_quantized[];
extern const ulna_onnx_mapping ulna_onnx_random[];
extern const ulna_onnx_mapping ulna_onnx_recurrent[];
extern const ulna_onnx_mapping ulna_onnx_reducing[];
extern const ulna_onnx_mapping ulna_onnx_retired[];
extern const ulna_onnx_mapping ulna_onnx_sampling[];
extern const ulna_onnx_mapping ulna_onnx_sequences[];
extern const ulna_onnx_mapping ulna_onnx_shaping[];
extern const ulna_onnx_mapping ulna_onnx_signal[];

// ONNX Runtime's com.microsoft domain, in contrib/.
extern const ulna_onnx_mapping ulna_onnx_block_quantized[];
extern const ulna_onnx_mapping ulna_onnx_embedding[];
extern const ulna_onnx_mapping ulna_onnx_experts[];
extern const ulna_onnx_mapping ulna_onnx_fused[];
extern const ulna_onnx_mapping ulna_onnx_grouped_attention[];
extern const ulna_onnx_mapping ulna_onnx_integer[];
extern const ulna_onnx_mapping ulna_onnx_multi_head_attention[];

// The ai.onnx.ml domain, in ml/.
extern const ulna_onnx_mapping ulna_onnx_ml_encoders[];
extern const ulna_onnx_mapping ulna_onnx_ml_features[];
extern const ulna_onnx_mapping ulna_onnx_ml_linear[];
extern const ulna_onnx_mapping ulna_onnx_ml_svm[];
extern const ulna_onnx_mapping ulna_onnx_ml_trees[];

// Zeroed scratch memory; NULL, and the network fails, if there is none.
#define ULNA_ONNX_NEW(node, type, count)                                                           \
    ((type *)ulna_graph_check((node)->network, ULNA_NEW((node)->scratch, type, (count))))

static inline bool ulna_onnx_wants(const ulna_onnx_node *node, size_t output) {
    return output < node->output_count && node->output_names[output][0];
}

// ---- Attributes. Reading one marks it as used, and checks its type.

bool ulna_onnx_has(const ulna_onnx_node *node, const char *name);

// For an attribute that cannot change the result.
void ulna_onnx_ignore(ulna_onnx_node *node, const char *name);

// Fails if the value does not fit.
int32_t ulna_onnx_int(ulna_onnx_node *node, const char *name, int32_t fallback);
int64_t ulna_onnx_int64(ulna_onnx_node *node, const char *name, int64_t fallback);
float ulna_onnx_float(ulna_onnx_node *node, const char *name, float fallback);
const char *ulna_onnx_string(ulna_onnx_node *node, const char *name, const char *fallback);

// The position of a string among `choices`, which end with NULL; the first is the default.
// Any other string is refused, and gives 0.
int ulna_onnx_choice(ulna_onnx_node *node, const char *name, const char *const *choices);

// A TensorProto.DataType.
ulna_type ulna_onnx_type(ulna_onnx_node *node, const char *name, ulna_type fallback);

// Lists. Each returns its length, which is 0 if it is absent and fails if it is above `capacity`.
size_t ulna_onnx_ints(ulna_onnx_node *node, const char *name, int32_t *values, size_t capacity);
size_t ulna_onnx_floats(ulna_onnx_node *node, const char *name, float *values, size_t capacity);
size_t ulna_onnx_strings(ulna_onnx_node *node, const char *name, const char **values,
                         size_t capacity);

// A tensor, a number or a list of numbers, as a constant; NULL if it is absent.
const ulna_tensor *ulna_onnx_constant(ulna_onnx_node *node, const char *name);

// What was an attribute before opset `since`, and is an input from then on; NULL if it is absent.
const ulna_tensor *ulna_onnx_parameter(ulna_onnx_node *node, const char *name, int64_t since,
                                       size_t input);

// Both fail if it is absent. The first gives a TypeProto.
ulna_proto ulna_onnx_type_attribute(ulna_onnx_node *node, const char *name);
ulna_proto ulna_onnx_graph(ulna_onnx_node *node, const char *name);

#endif
