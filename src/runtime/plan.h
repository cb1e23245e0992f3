// Plans: what a network comes to at known shapes.
//
// A plan is a chain of segments. A segment ends where planning needs something that only running
// tells: a parameter's value, or the shapes that a layer gave its outputs. The next segment has
// a guard on each of those, and is made again when one fails. Each segment has a block of the arena
// to itself, so what it leaves there stays put for the rest of the run.
#ifndef ULNA_RUNTIME_PLAN_H
#define ULNA_RUNTIME_PLAN_H

#include "model/model.h"
#include "runtime/offsets.h"
#include "runtime/state_memory.h"

typedef struct ulna_frame ulna_frame;
typedef struct ulna_segment ulna_segment;

// The memory behind a tensor and its views.
typedef struct ulna_slot {
    void *data; // these two are set before each run
    ulna_storage storage;
    const ulna_buffer *buffer; // the caller's memory, if the slot lies there in this run

    const ulna_segment *segment; // whose block has room for it; NULL if it is given from outside
    size_t memory, offset, size;
    size_t block; // which of that memory's: nearly always the first
    size_t last_use;
    bool is_free;
    size_t input, output; // 1 + the port of which it holds the data, or 0
    bool is_only_output;  // nothing else reads it
    struct ulna_slot *next;
} ulna_slot;

// Of a tensor that lies in a state's memory; else all zeros.
typedef struct ulna_in_state {
    ulna_state *state;
    bool has_gaps; // between its slices, perhaps
    // The network's tensor that it becomes by updates alone, which may be made in place; or NULL.
    const ulna_tensor *destination;
} ulna_in_state;

typedef struct ulna_planned {
    ulna_tensor tensor;
    ulna_slot *slot; // NULL if it is dead, or planning knows its `data`
    const ulna_segment *segment;
    bool is_dead;
    bool is_joined; // its rows lie among those of the Concat that reads it, from `offset` bytes on
    size_t offset;
    ulna_in_state in_state;
    bool is_elastic; // see stretching.c
    // What it stands for in an earlier segment, unless a guard sees to that.
    const struct ulna_planned *origin;
    struct ulna_planned *next;
} ulna_planned;

typedef enum ulna_action_kind {
    ULNA_ACTION_BACKEND,
    ULNA_ACTION_COPY,
    ULNA_ACTION_IF,
    ULNA_ACTION_WHILE,
    ULNA_ACTION_RANDOM_KEY,
    ULNA_ACTION_UPDATE,     // of a state, in place
    ULNA_ACTION_DENSE_COPY, // of a tensor with gaps; it has no node
    ULNA_ACTION_SHOW,       // nothing to run, but the caller is shown every layer
} ulna_action_kind;

typedef struct ulna_action {
    ulna_step step;
    ulna_layer layer;
    ulna_action_kind kind;
    const ulna_node *node;
    ulna_frame *frame;
    ulna_segment *segment;
    float work;  // of a backend's step: ulna_layer_work(), and above 0
    float *pace; // the session's for its layer; see time_slices.h
    bool is_planned;
    bool sizes_outputs; // so it is the last of its segment
    bool is_elastic;    // one of its inputs is
} ulna_action;

// What a segment was planned for.
typedef struct ulna_guard {
    const ulna_tensor *now;
    const ulna_tensor *then; // its shape, and its `data` if that matters too
    struct ulna_guard *next;
} ulna_guard;

// What a tensor was like in the last plan that a chain of segments held.
typedef struct ulna_trace {
    uint64_t fingerprint;
    bool is_seen, is_elastic;
} ulna_trace;

struct ulna_segment {
    ulna_arena arena;
    ulna_arena elastic_arena; // what stretching makes again
    ulna_trace *traces;       // by tensor, in a chain's first segment, if the model has states
    bool is_valid;
    bool is_stale; // the one before has been stretched since
    size_t depth;  // its place in the chain
    ulna_guard *guards;
    ulna_planned *tensors;
    ulna_slot *slots;
    ulna_list actions;
    ulna_list elastic;   // those actions, even if they have nothing to run
    ulna_list on_states; // those that update a state, or need its pitch
    ulna_offsets offsets[ULNA_MAX_MEMORIES];
    const ulna_node *resume;     // the first layer of the next segment
    const ulna_tensor **results; // in the last segment: the outputs, then the states' next values
    ulna_segment *next;
};

// Plans the segment after `previous`, which has just run, or with NULL the first.
ulna_status ulna_plan_segment(ulna_frame *frame, ulna_segment *segment,
                              const ulna_segment *previous, ulna_error *error);

// Whether it was planned for what its guards see now.
bool ulna_segment_fits(const ulna_segment *segment);

// Whether a first segment sees the same but for states that have grown or been cut back, and
// inputs, such as a mask, that have changed by as much.
bool ulna_segment_continues(const ulna_segment *segment);

// Makes a segment fit with no new plan, or else leaves it invalid.
bool ulna_stretch_segment(ulna_frame *frame, ulna_segment *segment);

// The host's `reserve_step` and `size_output`.
void *ulna_reserve_step(ulna_step *step, size_t size);
ulna_status ulna_size_step_output(ulna_step *step, size_t index, const ulna_shape *shape,
                                  ulna_error *error);

ULNA_FIRST_MEMBER(ulna_action, step);
static inline const ulna_action *ulna_action_of(const ulna_step *step) {
    return (const ulna_action *)step;
}

// A constant is the model's own tensor, and not one of these.
ULNA_FIRST_MEMBER(ulna_planned, tensor);
static inline ulna_planned *ulna_planned_of(const ulna_tensor *tensor) {
    return tensor && !tensor->is_constant ? (ulna_planned *)tensor : NULL;
}

static inline ulna_slot *ulna_slot_of(const ulna_tensor *tensor) {
    return ulna_planned_of(tensor) ? ulna_planned_of(tensor)->slot : NULL;
}

static inline ulna_state *ulna_state_holding(const ulna_tensor *tensor) {
    return ulna_planned_of(tensor) ? ulna_planned_of(tensor)->in_state.state : NULL;
}

static inline bool ulna_has_gaps(const ulna_tensor *tensor) {
    return ulna_planned_of(tensor) && ulna_planned_of(tensor)->in_state.has_gaps;
}

static inline bool ulna_may_have_gaps(const ulna_state *state, const ulna_shape *shape) {
    return state->update_mode == ULNA_STATE_APPENDED && ulna_state_slices(state, shape) > 1;
}

static inline bool ulna_is_dead(const ulna_tensor *tensor) {
    return ulna_planned_of(tensor) && ulna_planned_of(tensor)->is_dead;
}

#endif
