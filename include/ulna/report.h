// What the optimiser decided and why, and where the time of a run went.
// The library owns these records and may append fields, which is why lists hold pointers.
#ifndef ULNA_REPORT_H
#define ULNA_REPORT_H

#include <ulna/session.h>

ULNA_BEGIN_DECLS

typedef struct ulna_refusal {
    const char *backend;
    const char *reason;
} ulna_refusal;

// How a layer gets one of its inputs.
typedef enum ulna_edge {
    ULNA_EDGE_DIRECT = 0,   // in memory that it and the producer both call their own
    ULNA_EDGE_EXPORTED = 1, // in a backend's memory, shared with another without a copy
    ULNA_EDGE_COPIED = 2,   // through a copy layer
} ulna_edge;

// The backend of layers that the session itself carries out: control flow, arithmetic on shapes,
// and copies between kinds of memory.
#define ULNA_ENGINE "engine"

typedef struct ulna_placement {
    const ulna_layer *layer;
    const char
        *kind; // ulna_layer_kind() of the layer, or of the busiest one that was fused into it
    const char *backend;
    const char *kernel;
    size_t depth;     // 0, or how many If and While layers enclose it
    size_t partition; // layers that one backend runs in one go share a number; else SIZE_MAX
    size_t refusal_count;
    const ulna_refusal *const *refusals; // from the backends that were asked first
    const ulna_edge *edges;              // one for each input
    const char *const *memory;           // the kind of memory of each output, such as "host"
} ulna_placement;

typedef struct ulna_phase {
    const char *name;
    uint64_t nanoseconds;
} ulna_phase;

typedef struct ulna_report {
    size_t placement_count;
    const ulna_placement *const *placements; // in running order, each body after its layer
    size_t partition_count;
    size_t copy_count;
    size_t warning_count;
    const char *const *warnings;
    size_t phase_count; // 0 without the `profile` option
    const ulna_phase *const *phases;
    // Packed weights, and the constants kept as they were. A model's first signature counts those
    // of all; each other one counts what it adds.
    size_t weight_bytes;
    size_t cache_hits; // what was adopted from the cache, and not made again
    size_t cache_misses;
    // The one of `warnings` which says that `ref` will take a real share of a run, or that the
    // first backend gets no layer, with a further line for each main cause; or NULL.
    const char *slow_path;
} ulna_report;

ULNA_API const ulna_report *ulna_model_report(const ulna_model *model);

// A Graphviz graph of the model, with partitions coloured by backend and copies marked.
ULNA_API void ulna_model_draw(const ulna_model *model, ulna_writer *write, void *user);

// One layer in one run. A layer in a loop has one event, with its time summed over `calls`.
typedef struct ulna_event {
    const ulna_placement *placement;
    const char *kernel; // the one picked for this run's shapes
    uint64_t start;     // in nanoseconds since the run began
    uint64_t nanoseconds;
    uint64_t calls;
    uint64_t macs;
    uint64_t bytes; // of its inputs and outputs
} ulna_event;

// The events of the last run, for a model with the `profile` option; NULL past the last.
ULNA_API const ulna_event *ulna_session_event(const ulna_session *session, size_t index);

typedef struct ulna_session_stats {
    size_t arena_bytes; // now held for tensors and scratch, in all kinds of memory
    uint64_t plans;     // made so far; a run that finds its plan ready does not add to it
    uint64_t planning_nanoseconds;
    uint64_t copies; // of tensors in the last run: between kinds of memory, or to bound outputs
} ulna_session_stats;

ULNA_API const ulna_session_stats *ulna_session_statistics(const ulna_session *session);

// Why the last run copied a bound input or output, or NULL if the kernels used it where it is.
ULNA_API const char *ulna_session_input_copy_reason(const ulna_session *session, size_t index);
ULNA_API const char *ulna_session_output_copy_reason(const ulna_session *session, size_t index);

ULNA_END_DECLS

#endif
