// A session from the inside.
#ifndef ULNA_RUNTIME_SESSION_H
#define ULNA_RUNTIME_SESSION_H

#include "os/mapping.h"
#include "runtime/frame.h"
#include "runtime/shrinking.h"

// Memory of the caller's, as the host and each backend see it.
struct ulna_buffer {
    ulna_session *session;
    char *data; // NULL for a backend's handle
    size_t size;
    void *handles[ULNA_MAX_MEMORIES];
    uint32_t seen;             // a bit for each kind of memory that has a handle
    uint32_t imported;         // and for those that we must release
    ulna_shared_memory shared; // of a descriptor
    ulna_buffer *next;
};

// An input or output.
typedef struct ulna_binding {
    ulna_tensor tensor;  // as the caller sees it
    ulna_block own;      // an input's copy
    ulna_buffer pointer; // the caller's, when that is no registered buffer
    ulna_buffer *buffer; // NULL if it is not bound
    bool is_set;
    const char *copy_reason;
} ulna_binding;

// What random keys are made from.
typedef struct ulna_randomness {
    bool has_seed;
    uint64_t seed;
    uint64_t runs;  // that have succeeded since the seed was set
    uint64_t turns; // a hash of the turns that the loops now running are in; 0 outside them
} ulna_randomness;

// What the parts of a session share. There is a part for each signature that has been asked for.
typedef struct ulna_whole {
    ulna_model *model;   // the first signature's
    ulna_session *parts; // from the one that the caller created
    ulna_quota *quota;
    ulna_arena arena; // which the parts lie in
    void *contexts[ULNA_MAX_PROVIDERS];
    size_t context_count;
    ulna_state *states; // in the order of `model`
    ulna_buffer *buffers;
    atomic_bool is_cancelled;
    ulna_stop_check *should_stop;
    void *stop_user;
    uint64_t time_limit;
    ulna_demand demand;
    ulna_randomness randomness;
    ulna_session_stats stats;
} ulna_whole;

struct ulna_session {
    ulna_whole *whole;
    ulna_session *next; // of its parts
    const ulna_model *model;
    const ulna_allocator *allocator; // the quota's
    ulna_frame **frames;
    ulna_binding *inputs, *outputs;
    ulna_state **states; // in the order of `model`, so those of its network come first
    bool has_outputs;
    uint64_t started;
    float *paces;         // by placement
    ulna_event *events;   // by placement
    ulna_event **ordered; // those of the last run
    size_t event_count;
    ulna_block shown; // a host copy of a tensor that the caller is shown
};

// The session's context for the backend that owns one of the model's kinds of memory.
static inline void *ulna_memory_context(const ulna_session *session, size_t memory) {
    return session->whole->contexts[session->model->memories[memory].provider->index];
}

// For a public call that may have allocated: names the limit, if that is why it failed.
ulna_status ulna_session_outcome(ulna_session *session, ulna_status status, ulna_error *error);

// Fails if the run has been cancelled, or is past its time limit.
ulna_status ulna_check_interrupt(ulna_session *session, ulna_error *error);

// Checks data that the caller gives for `stored`, an input or state, and works out its shape from
// `given` or else `current`.
ulna_status ulna_check_feed(const ulna_tensor *stored, const ulna_shape *given, ulna_shape *current,
                            ulna_bytes data, bool may_be_larger, ulna_error *error);

// ---- bindings.c: before a run, as its slots get their memory, and after it
ulna_status ulna_feed_inputs(ulna_session *session, ulna_frame *frame, ulna_error *error);
void ulna_redirect(ulna_session *session, ulna_slot *slot);
ulna_status ulna_deliver_outputs(ulna_session *session, const ulna_frame *frame, ulna_error *error);

// ---- buffers.c
void ulna_buffer_wrap(ulna_session *session, ulna_buffer *buffer, void *data, size_t size);
void ulna_buffer_unwrap(ulna_buffer *buffer);
void ulna_sync_buffers(const ulna_session *session, bool is_start);

// ---- random_keys.c
void ulna_make_random_key(const ulna_session *session, const ulna_layer *layer);
// The `turns` within one turn of a loop, from those outside it.
uint64_t ulna_enter_turn(uint64_t outside, size_t turn);

// ---- states.c
// Fills in those of `whole`, which have no memory yet.
void ulna_open_states(ulna_whole *whole);
ulna_status ulna_feed_states(ulna_session *session, ulna_frame *frame, ulna_error *error);
ulna_status ulna_stage_states(ulna_session *session, const ulna_frame *frame, ulna_error *error);
void ulna_advance_states(ulna_session *session, const ulna_frame *frame);
void ulna_roll_back_states(ulna_session *session);

// ---- profiling.c
void ulna_record_events(ulna_session *session, const ulna_run *run, uint64_t start);

// ---- layer_outputs.c
ulna_status ulna_show_outputs(ulna_session *session, const ulna_action *action, ulna_error *error);

// Inside a session there is always somewhere to write a message.
#define ULNA_NEED_ERROR(error)                                                                     \
    ulna_error unwanted_error;                                                                     \
    (error) = (error) ? (error) : &unwanted_error

#endif
