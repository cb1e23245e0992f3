// The contract between Ulna and a backend: one table of functions each way. A plug-in needs this
// header, the descriptors in <ulna/ops/> and nothing to link against. docs/writing-a-backend.md
// is the guide.
//
// A backend works in four stages: supports and prepare for a model, plan and run for a session.
// Only a failure in the first two moves a layer to another backend.
#ifndef ULNA_BACKEND_H
#define ULNA_BACKEND_H

#include <ulna/network.h>

ULNA_BEGIN_DECLS

// A plug-in loads into a library of its own major version and of its own or a later minor one.
// New fields, at the end of a struct, raise the minor version. So do new operators, attributes,
// inputs, enum values and types: a backend is never offered a layer that uses one newer than
// itself.
#define ULNA_BACKEND_MAJOR 1
#define ULNA_BACKEND_MINOR 1

// Memory that a backend provides. `session` is that backend's session context. Fields that were
// added after the backend's own minor version are not read.
struct ulna_memory_kind {
    const char *name;
    bool host_visible; // `allocate` gives a host address too, so others share it without a copy
    bool input_only;   // the backend can read tensors here, but not write them
    ulna_status (*allocate)(void *session, size_t size, void **buffer, void **host_address,
                            ulna_error *error);
    void (*release)(void *session, void *buffer); // imported buffers too
    // Both have finished with `data` when they return. Host-visible memory can do without them.
    ulna_status (*upload)(void *session, const ulna_storage *to, const void *data, size_t size,
                          ulna_error *error);
    ulna_status (*download)(void *session, const ulna_storage *from, void *data, size_t size,
                            ulna_error *error);
    // Optional: make a buffer of the caller's memory. After a failure the session copies instead.
    ulna_status (*import_fd)(void *session, int fd, uint64_t offset, size_t size, void **buffer,
                             ulna_error *error);
    ulna_status (*import_host)(void *session, void *data, size_t size, void **buffer,
                               ulna_error *error);
};

// What a backend says of itself once it has its options. All zeros is a plain host backend.
typedef struct ulna_device {
    // The hardware, driver and code that prepared bytes depend on. It is part of their cache key.
    char identity[256];
    bool fp16;              // it runs float16 layers
    bool static_shapes;     // it is only offered layers whose shapes are all known
    bool one_run_at_a_time; // the host keeps sessions of all models from overlapping in `run`
    bool times_steps;       // when asked to, `run` fills in each step's times
    bool no_host_inputs;    // its kernels cannot read host memory
    bool no_host_outputs;   // its kernels cannot write host memory; scratch is its own memory too
    bool cheap_prepare;     // preparing takes no longer than reading a cache would
    size_t alignment;       // of tensors, if they need more than their type's; a power of two
    size_t memory_kind_count;
    const ulna_memory_kind *const *memory_kinds; // the most wanted first
    // What a partition must be worth: one with fewer multiply-adds than this for each byte that is
    // copied in and out goes to its neighbours' backend. 0 keeps them all.
    double macs_per_copied_byte;
    // The most bytes that `allocate` gives at once, or 0 for any number. Tensors are spread over as
    // many buffers as that takes; refusing a layer with a larger tensor is left to the backend.
    size_t largest_buffer;
    bool takes_key_pitch; // its Attention steps honour `key_pitch` and `value_pitch`
    // If a Gather's table is also the transposed weights of a MatMul without a bias, `adopt` is
    // first offered what was prepared for that, and sets `packed_inputs` if it takes it.
    bool gathers_from_weights;
} ulna_device;

// What `prepare` made of one layer.
typedef struct ulna_prepared {
    // From the host's `reserve_prepared`. They hold no pointers and serve any shape, since the
    // host may store them and hand them to a later process in place of calling `prepare`.
    ulna_bytes bytes;
    // Bit i: constant input i is not read again, so the host may drop its data. The constants
    // inside a Fused layer are always dropped, except for parameters such as shapes and pads.
    uint64_t packed_inputs;
    char kernel[64]; // a name for reports
    void *handle;    // from `adopt`
} ulna_prepared;

// One layer at known shapes. `plan` may set the fields from `state` to `kernel`.
typedef struct ulna_step {
    // Its tensors have this plan's shapes. `data` and `storage` can change from run to run, so read
    // them in `run`; but parameters that decide a shape have their `data` in `plan` already. In a
    // Fused layer's body, the inputs and outputs are the layer's own tensors.
    const ulna_layer *layer;
    const ulna_prepared *prepared;
    void *state;              // the backend's own, from the host's `reserve_step`
    size_t scratch_size;      // bytes that it needs while it runs
    uint64_t in_place_inputs; // bit i: output 0 may overwrite input i, if they are of one size
    uint64_t extra_work;      // elements that it visits beyond the layer's own, for max_layer_work
    const char *kernel;       // a name that outlives the step, if not the prepared one
    const ulna_tensor *scratch;
    uint64_t start, nanoseconds; // for `times_steps`, counted from the call of `run`

    // Concatenation without copying. A pitch other than 0 offers output 0 a place inside the Concat
    // that reads it, with its rows (the last axis) that many elements apart. `plan` may accept by
    // setting `spreads_output`; that Concat's step must then leave its `joined_inputs` alone.
    size_t output_pitch;
    bool spreads_output;
    uint64_t joined_inputs; // bit i: input i is already where the output needs it

    // For a device with `takes_key_pitch`: keys and values that lie in a state may have room behind
    // each matrix of their last two axes. These are the elements from one such matrix to the next,
    // or 0 if there are no gaps. Read them in `run`.
    size_t key_pitch, value_pitch;
} ulna_step;

// Steps to run in order: a partition, or any part of one, since the host stops and watches runs
// between calls. Their results are complete when `run` returns.
typedef struct ulna_run {
    size_t step_count;
    ulna_step *const *steps;
    bool timed;
    size_t failed_step; // set it on failure, and the message will name that layer
} ulna_run;

// A backend's answer to `rewrite`. It must put each layer of the subgraph in exactly one list.
typedef struct ulna_views ulna_views;

typedef enum ulna_verdict {
    ULNA_LAYERS_UNTOUCHED = 0,
    ULNA_LAYERS_FAILED = 1,  // give these to the next backend
    ULNA_LAYERS_DELETED = 2, // they do nothing: the readers of their output i get their input i
} ulna_verdict;

// The host's services. Functions that take `views` never fail on the spot: a broken rule is
// reported once `rewrite` returns. Lists of layers may be in any order.
typedef struct ulna_host ulna_host;
struct ulna_host {
    uint32_t major, minor;
    ulna_allocator allocator;                           // the caller's, outside any limit
    void (*on_thread_start)(void *user, size_t worker); // the caller's hook, or NULL
    void *user;

    // Names, as ulna_layer_kind() gives them.
    const char *(*layer_kind)(const ulna_layer *layer);
    // Runs a layer's reference kernel on host tensors of known shapes, which the backend may make
    // by copying the layer's own: the way to fill a look-up table with the very values of `ref`.
    ulna_status (*evaluate)(const ulna_host *host, const ulna_layer *layer, ulna_error *error);

    // ---- During `rewrite`
    void (*mark)(ulna_views *views, ulna_verdict verdict, const ulna_layer *const *layers,
                 size_t count, const char *reason);
    // Marks as untouched every layer that is in no list yet.
    void (*keep_rest)(ulna_views *views);
    // Substitutes one Fused layer of that kind, with these layers as its body.
    void (*fuse)(ulna_views *views, const ulna_layer *const *layers, size_t count,
                 const char *kind);
    // The layers with their boundary, or NULL on failure. Inputs and outputs are in order of first
    // use.
    const ulna_subgraph *(*view)(ulna_views *views, const ulna_layer *const *layers, size_t count);
    // An empty network in which to build a replacement. It may read the model's constants.
    ulna_network *(*scratch_network)(ulna_views *views);
    const ulna_tensor *(*add_input)(ulna_network *network, int32_t id, const char *name,
                                    const ulna_tensor_info *info);
    const ulna_tensor *(*add_constant)(ulna_network *network, const char *name,
                                       const ulna_tensor_info *info, const void *data, size_t size);
    const ulna_tensor *(*add_layer)(ulna_network *network, const ulna_layer_spec *spec,
                                    const ulna_tensor **outputs);
    const ulna_tensor *(*encode_as)(ulna_network *network, const ulna_tensor *tensor,
                                    ulna_type type, const ulna_quantization *quantization);
    void (*add_output)(ulna_network *network, int32_t id, const char *name,
                       const ulna_tensor *tensor);
    // The replacement's inputs and outputs stand, in order, for those of `old`.
    void (*substitute)(ulna_views *views, const ulna_subgraph *old, ulna_network *replacement);
    // What was stored for an equal subgraph, constants, options and device; else no bytes. They
    // last until `rewrite` returns.
    ulna_bytes (*cache_load)(ulna_views *views, const ulna_subgraph *subgraph);
    void (*cache_store)(ulna_views *views, const ulna_subgraph *subgraph, ulna_bytes bytes);
    void (*warn)(ulna_views *views, const char *message);

    // ---- During `prepare`, and `plan`: zeroed memory, aligned to 64 bytes, that lasts as long as
    // the model or the step; NULL if there is none. Call the first at most once for a layer.
    void *(*reserve_prepared)(ulna_prepared *prepared, size_t size);
    void *(*reserve_step)(ulna_step *step, size_t size);

    // ---- For a StandIn or PreCompiled layer with outputs of unknown shape: call it in `plan`, or
    // if the shape depends on data, in `run`, where it also gives the output host memory.
    ulna_status (*size_output)(ulna_step *step, size_t index, const ulna_shape *shape,
                               ulna_error *error);

    // From minor version 1. The host applies this limit, except to the boxes that a
    // NonMaxSuppression compares, which only its kernel can count.
    uint64_t max_layer_work;
};

// Only `name`, `supports` and `run` are required. Without an `open_*` function a context is the one
// before it, starting from the `ulna_host` pointer. Sessions may call in from many threads at once.
// Until the plan stage, keep no pointer to a layer, a tensor or its data beyond the call.
struct ulna_backend {
    uint32_t major, minor; // start the initialiser with ULNA_BACKEND_VERSION
    size_t size;
    const char *name; // lower-case letters, digits and '_'
    const char *description;
    size_t option_count;
    const ulna_option_spec *options; // a text option "cache" defaults to the model's `cache_folder`

    // Called when a model first asks for this backend. If it or `open_model` returns
    // ULNA_UNSUPPORTED, the backend is left out with a warning.
    ulna_status (*open_runtime)(const ulna_host *host, void **runtime, ulna_error *error);
    void (*close_runtime)(void *runtime);
    // `values` has one entry for each of `options`, in order and of its type.
    ulna_status (*open_model)(void *runtime, const ulna_option *values, ulna_device *device,
                              void **model, ulna_error *error);
    void (*close_model)(void *model);
    ulna_status (*open_session)(void *model, void **session, ulna_error *error);
    void (*close_session)(void *session);

    // ULNA_OK, or ULNA_UNSUPPORTED and why. Dimensions may be unknown: yes holds for every size.
    ulna_status (*supports)(void *model, const ulna_layer *layer, ulna_error *reason);
    // Called with each partition that it was given, unless simplifying is off.
    ulna_status (*rewrite)(void *model, const ulna_subgraph *subgraph, ulna_views *views,
                           ulna_error *error);
    // Constants are in host memory; a backend that cannot read that takes them in here.
    ulna_status (*prepare)(void *model, const ulna_layer *layer, ulna_prepared *prepared,
                           ulna_error *error);
    // Follows `prepare`, or replaces it when `prepared` was stored. That may come from a damaged
    // file, so check it, and set `handle` to whatever cannot be stored. If it refuses stored
    // bytes, they are prepared again.
    ulna_status (*adopt)(void *model, const ulna_layer *layer, ulna_prepared *prepared,
                         ulna_error *error);
    void (*release)(void *model, void *handle);
    // Never called for a layer whose outputs are all empty, or that only relabels its input.
    ulna_status (*plan)(void *session, ulna_step *step, ulna_error *error);
    ulna_status (*run)(void *session, ulna_run *run, ulna_error *error);
};

#define ULNA_BACKEND_VERSION                                                                       \
    .major = ULNA_BACKEND_MAJOR, .minor = ULNA_BACKEND_MINOR, .size = sizeof(ulna_backend)

// The one symbol that a plug-in defines.
ULNA_EXPORT const ulna_backend *ulna_plugin(void);

ULNA_END_DECLS

#endif
