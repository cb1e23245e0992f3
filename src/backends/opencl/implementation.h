// One way to run a layer on the opencl backend: its record, and what it has to plan with.
#ifndef ULNA_OPENCL_IMPLEMENTATION_H
#define ULNA_OPENCL_IMPLEMENTATION_H

#include "backends/opencl/call.h"
#include "semantics/axes.h"

// Raise it whenever the bytes that any implementation packs change their meaning.
#define OPENCL_PACKED_LAYOUT 2

#define OPENCL_MOST_EPILOGUE_LAYERS 6
#define OPENCL_MOST_EPILOGUE_OPERANDS 4

// The work-items that hide the latency of a GPU's compute unit: a rule of thumb, 16 warps of 32.
#define OPENCL_BUSY_ITEMS_PER_UNIT 512

// What one step runs: a head, with the layers that its kernels take over on either side.
typedef struct opencl_fused_group {
    const struct opencl_implementation *implementation;
    // All of them, in order: the prologue that rewriting.c found, the head and the epilogue.
    const ulna_layer *const *layers;
    const ulna_layer *head;            // NULL if there are only element-wise layers
    const ulna_layer *const *epilogue; // element-wise layers, each reading the one before
    size_t prologue_count, epilogue_count;
} opencl_fused_group;

typedef struct opencl_planner {
    opencl_session *session;
    const opencl_model *model;
    ulna_step *step;
    opencl_fused_group fused;
    const ulna_layer *layer; // the fused group's head; NULL while its epilogue is planned apart
    // Where the head's result goes, if not to the step's output. It then has no epilogue.
    opencl_place interim;
    struct opencl_launch **next_launch;
    ulna_error *error;
} opencl_planner;

// It is offered the layers of its `op`, and gets the Fused layers that bear its name.
typedef struct opencl_implementation {
    const char *name; // unique
    ulna_op op;       // 0 if `supports` is to be asked about every layer
    // Its last kernel ends in store_results(), so element-wise layers can join it.
    bool has_epilogue;
    // Its epilogue may broadcast the result, which has one pixel, to any number of them.
    bool repeats_over_pixels;
    // Bit i: the kernels do not read input i as it is, since it is a parameter or has been packed.
    // Other constants go to the device unchanged.
    uint64_t (*host_inputs)(const ulna_layer *layer);
    // The first to say ULNA_OK gets the layer. It must not look at constants' data, other than
    // parameters. NULL for one that only runs Fused layers.
    ulna_status (*supports)(const opencl_model *model, const ulna_layer *layer, ulna_error *reason);
    // Optional, together. The bytes come zeroed.
    size_t (*packed_size)(const opencl_model *model, const ulna_layer *layer);
    ulna_status (*pack)(const opencl_model *model, const ulna_layer *layer, void *packed,
                        ulna_error *error);
    // Adds the launches. No tensor has more than OPENCL_MOST_ELEMENTS, but an input may be empty.
    ulna_status (*plan)(opencl_planner *planner);
} opencl_implementation;

// The `host_inputs` of an implementation whose other inputs are all parameters.
uint64_t ulna_opencl_all_but_first(const ulna_layer *layer);

// ---- For `supports`

static inline bool opencl_is_float(const ulna_tensor *tensor) {
    return (tensor->type == ULNA_FLOAT32 || tensor->type == ULNA_FLOAT16) &&
           !ulna_is_quantized(tensor);
}

// Quantised to 8 bits, with one scale.
static inline bool opencl_is_byte(const ulna_tensor *tensor) {
    return (tensor->type == ULNA_INT8 || tensor->type == ULNA_UINT8) &&
           tensor->quantization.scale != 0 && !tensor->quantization.count;
}

// Whether the first input and the output are both floats, or both such bytes.
static inline bool opencl_maps_floats(const ulna_layer *layer) {
    return opencl_is_float(layer->inputs[0]) && opencl_is_float(layer->outputs[0]);
}

static inline bool opencl_maps_bytes(const ulna_layer *layer) {
    return opencl_is_byte(layer->inputs[0]) && opencl_is_byte(layer->outputs[0]);
}

// ---- For `plan`

// Input `index` of a layer of the fused group, constant or not. One that is left out is nowhere.
opencl_place ulna_opencl_input(const opencl_planner *planner, const ulna_layer *layer,
                               size_t index);
// An output of the head, for an implementation with no epilogue.
opencl_place ulna_opencl_output(const opencl_planner *planner, size_t index);
// What `pack` wrote, from `offset` on.
opencl_place ulna_opencl_packed(const opencl_planner *planner, size_t offset);
// New bytes that last through the step.
opencl_place ulna_opencl_scratch(opencl_planner *planner, size_t size);

// The tensor that store_results() fills.
const ulna_tensor *ulna_opencl_result(const opencl_planner *planner);

// How many adjacent results a kernel may give to store_results() at once, if it works along rows of
// `length`: `most` (4 or 8), 4 or 1.
int ulna_opencl_lanes(const opencl_planner *planner, size_t length, int most);

// Ends a call whose kernel takes EPILOGUE_PARAMETERS, and defines LANES.
void ulna_opencl_add_epilogue(const opencl_planner *planner, opencl_call *call, int lanes);

// Compiles the kernel if need be, and adds the call to the step. An empty grid adds nothing.
ulna_status ulna_opencl_launch(opencl_planner *planner, const opencl_call *call);

// Several ways to make one launch. The first should be one that does for any problem.
#define OPENCL_MOST_CHOICES 32
typedef struct opencl_choices {
    // Fills in a call that comes zeroed.
    void (*describe)(const opencl_planner *planner, const void *problem, size_t choice,
                     opencl_call *call);
    const void *problem;
    size_t count;
    // Estimates in any unit; infinite for a choice that cannot be used.
    double costs[OPENCL_MOST_CHOICES];
} opencl_choices;

// Launches the cheapest that the device takes, or with tuning, the one that measures fastest.
ulna_status ulna_opencl_launch_best(opencl_planner *planner, const opencl_choices *choices);

#endif
