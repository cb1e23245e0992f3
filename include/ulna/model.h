// A model: a network optimised for a list of backends, with its weights packed. It never changes,
// so any number of threads may share it, each with a session of its own.
#ifndef ULNA_MODEL_H
#define ULNA_MODEL_H

#include <ulna/network.h>

ULNA_BEGIN_DECLS

typedef struct ulna_model ulna_model;

typedef enum ulna_precision {
    ULNA_PRECISION_FP32 = 0, // float16 and bfloat16 layers too run in float32
    ULNA_PRECISION_FP16 = 1, // float32 layers run in float16; inputs and outputs keep their types
    ULNA_PRECISION_BF16 = 2, // matrix layers round their weights to bfloat16, and may round inputs
} ulna_precision;

typedef enum ulna_severity {
    ULNA_SEVERITY_WARNING = 1,
    ULNA_SEVERITY_ERROR = 2,
} ulna_severity;

// Replaces the shape that the network gives an input. It may have unknown dimensions.
// Of several signatures, it is for the first.
typedef struct ulna_input_shape {
    const char *name;
    ulna_shape shape;
} ulna_input_shape;

typedef struct ulna_model_options {
    const char *backends; // in order of preference, and obeyed exactly; "cpu,ref" by default
    const ulna_option *backend_options;
    size_t backend_option_count;
    const ulna_input_shape *input_shapes;
    size_t input_shape_count;
    const char *const *exclusions; // "backend:what", where `what` is an operator or a layer's name
    size_t exclusion_count;
    ulna_precision precision;
    bool no_simplify;         // only fold constants, and let no backend rewrite
    bool require_shapes;      // as in ulna_network_options
    bool allow_expanded_dims; // likewise
    bool keep_mapped;         // use weights in their file, unchecked; it then must not change
    bool profile;             // time the optimiser's phases, and each layer of each run
    const char *cache_folder; // where what backends prepare is kept for the next start
    const char *debug_folder; // each run writes every layer's outputs here, as .npy files
    // Called with every layer's outputs, in host memory and valid during the call, by whichever
    // threads run sessions. `user` must outlive those.
    void (*on_layer_output)(void *user, const ulna_layer *layer, const ulna_tensor *output);
    // Called while optimising, with every warning and error.
    void (*on_message)(void *user, ulna_severity severity, const char *message);
    void *user;
    // Turns pairs of ports into states, and leaves the other ports: "auto" for the usual names,
    // such as present.0.key and past_key_values.0.key, or "output=input,output=input".
    const char *states;
    ulna_type state_type; // ULNA_FLOAT16 keeps those that grow in half the memory; else 0
    bool last_token;      // "logits", or the only output, is given for the last token alone
} ulna_model_options;

// The model depends neither on the network, nor on the caller's memory, nor without `keep_mapped`
// on any file.
// If several layers cannot run, the error names all of them.
ULNA_API ulna_status ulna_optimize_sized(const ulna_network *network,
                                         const ulna_model_options *options, size_t size,
                                         ulna_model **model, ulna_error *error);

static inline ulna_status ulna_optimize(const ulna_network *network,
                                        const ulna_model_options *options, ulna_model **model,
                                        ulna_error *error) {
    return ulna_optimize_sized(network, options, sizeof *options, model, error);
}

// Reads a file and optimises it, in less time and memory than the two steps take apart.
ULNA_API ulna_status ulna_model_load_sized(ulna_runtime *runtime, const char *path,
                                           const ulna_model_options *options, size_t size,
                                           ulna_model **model, ulna_error *error);

static inline ulna_status ulna_model_load(ulna_runtime *runtime, const char *path,
                                          const ulna_model_options *options, ulna_model **model,
                                          ulna_error *error) {
    return ulna_model_load_sized(runtime, path, options, sizeof *options, model, error);
}

// Saves a .ulna file that loads quickly: the simplified network, and what the backends prepare for
// it with these options. Where that does not fit, the file still loads, with a warning. Dimensions
// that are known now stay as they are. It is written as by ulna_network_save().
ULNA_API ulna_status ulna_compile_sized(const ulna_network *network,
                                        const ulna_model_options *options, size_t size,
                                        const char *path, ulna_error *error);

static inline ulna_status ulna_compile(const ulna_network *network,
                                       const ulna_model_options *options, const char *path,
                                       ulna_error *error) {
    return ulna_compile_sized(network, options, sizeof *options, path, error);
}

ULNA_API void ulna_model_free(ulna_model *model);

// Each list gives NULL past its end.
ULNA_API const ulna_port *ulna_model_input(const ulna_model *model, size_t index);
ULNA_API const ulna_port *ulna_model_output(const ulna_model *model, size_t index);
ULNA_API const ulna_port *ulna_model_state(const ulna_model *model, size_t index);
ULNA_API const ulna_metadata *ulna_model_metadata(const ulna_model *model, size_t index);

// The paths of the external data that it was read from, besides its own file; NULL past the last.
ULNA_API const char *ulna_model_data_file(const ulna_model *model, size_t index);

ULNA_API size_t ulna_model_input_count(const ulna_model *model);
ULNA_API size_t ulna_model_output_count(const ulna_model *model);

// The position of the port with that name, or else whose tensor has it. Failing both it is
// SIZE_MAX, which sessions refuse as an index.
ULNA_API size_t ulna_model_find_input(const ulna_model *model, const char *name);
ULNA_API size_t ulna_model_find_output(const ulna_model *model, const char *name);

// ---- Signatures: the entry points of a TFLite file. They share weights, and states of one name.
// A model stands for its first signature. Each lists its own states, and then those of the others.

// NULL past the last. A model from another format, or built in code, has none.
ULNA_API const char *ulna_model_signature_name(const ulna_model *model, size_t index);

// A signature as a model, which lasts as long as `model`. NULL names the first. It fails, with the
// reason, for a signature that could not be loaded.
ULNA_API ulna_status ulna_model_signature(const ulna_model *model, const char *name,
                                          const ulna_model **signature, ulna_error *error);

// ---- Support

// Calls `refuse` for each layer that none of the chosen backends would take, without packing
// anything. The layer's origins tell which operators of the file or network it stands for. Of
// several signatures, it looks at the first.
typedef void ulna_refusal_handler(void *user, const ulna_layer *layer, const char *reasons);
ULNA_API ulna_status ulna_check_support_sized(const ulna_network *network,
                                              const ulna_model_options *options, size_t size,
                                              ulna_refusal_handler *refuse, void *user,
                                              ulna_error *error);

static inline ulna_status ulna_check_support(const ulna_network *network,
                                             const ulna_model_options *options,
                                             ulna_refusal_handler *refuse, void *user,
                                             ulna_error *error) {
    return ulna_check_support_sized(network, options, sizeof *options, refuse, user, error);
}

ULNA_END_DECLS

#endif
