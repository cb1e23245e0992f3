// A session: all that changes while a model runs. One thread at a time may use it.
//
// The first run with given input shapes makes a plan; a run that finds its plan ready allocates
// nothing, except once when the session gives back memory that many runs in a row have not needed.
// A failed call leaves the state as it was, and the session can run again.
#ifndef ULNA_SESSION_H
#define ULNA_SESSION_H

#include <ulna/model.h>

ULNA_BEGIN_DECLS

typedef struct ulna_session ulna_session;

ULNA_API ulna_status ulna_session_create(const ulna_model *model, ulna_session **session,
                                         ulna_error *error);
ULNA_API void ulna_session_free(ulna_session *session);

// Copies `size` bytes of the input's own type into the session, where they stay for any number of
// runs. With no `shape`, the input keeps the one it has: at first the model's, or its typical one.
ULNA_API ulna_status ulna_session_set_input(ulna_session *session, size_t index, const void *data,
                                            size_t size, const ulna_shape *shape,
                                            ulna_error *error);

ULNA_API ulna_status ulna_session_run(ulna_session *session, ulna_error *error);

// An output of the last run, valid until the session is next changed; NULL if there is none. Its
// `data` is NULL if it is on the dead side of a Switch, or in a device buffer that the caller
// bound. After ULNA_BUFFER_TOO_SMALL the shapes tell what room is needed.
ULNA_API const ulna_tensor *ulna_session_output(const ulna_session *session, size_t index);

// The part of the session that runs a signature, made when first asked for; NULL names the first.
// It has inputs, outputs and plans of its own, and shares all else: states, buffers, threads,
// limits, statistics, seed and cancelling. The whole is one session, for one thread at a time, and
// any part's run changes it. Parts are freed with the session that was created.
ULNA_API ulna_status ulna_session_signature(ulna_session *session, const char *name,
                                            ulna_session **part, ulna_error *error);

// ---- Using the caller's memory, with no copy where the backends can manage it.
// The memory must stay valid through each run. Inputs are never written, and must not overlap
// outputs.

// `size` must be the input's size in bytes.
ULNA_API ulna_status ulna_session_bind_input(ulna_session *session, size_t index, const void *data,
                                             size_t size, const ulna_shape *shape,
                                             ulna_error *error);

// `size` may be more than the output needs. NULL gives the output back to the session.
ULNA_API ulna_status ulna_session_bind_output(ulna_session *session, size_t index, void *data,
                                              size_t size, ulna_error *error);

// Outside memory, registered once. Binding another buffer makes no plan and allocates nothing.
// It belongs to the session, which frees those that are left.
typedef struct ulna_buffer ulna_buffer;

// Part of a dma-buf, a memfd or a file. The descriptor may be closed afterwards.
ULNA_API ulna_status ulna_buffer_from_fd(ulna_session *session, int fd, uint64_t offset,
                                         size_t size, ulna_buffer **buffer, ulna_error *error);

// A backend's own handle, such as a cl_mem, in the kind of memory of that name. It stays the
// caller's.
ULNA_API ulna_status ulna_buffer_from_handle(ulna_session *session, const char *memory_kind,
                                             void *handle, size_t size, ulna_buffer **buffer,
                                             ulna_error *error);

// Inputs and outputs that are bound to it become unbound.
ULNA_API void ulna_buffer_free(ulna_buffer *buffer);

ULNA_API ulna_status ulna_session_bind_input_buffer(ulna_session *session, size_t index,
                                                    ulna_buffer *buffer, const ulna_shape *shape,
                                                    ulna_error *error);
ULNA_API ulna_status ulna_session_bind_output_buffer(ulna_session *session, size_t index,
                                                     ulna_buffer *buffer, ulna_error *error);

// ---- State

// Gives every state its initial value again.
ULNA_API ulna_status ulna_session_reset(ulna_session *session, ulna_error *error);

// The value that the next run will start from, valid until the session is next changed; NULL past
// the last state.
ULNA_API const ulna_tensor *ulna_session_state(const ulna_session *session, size_t index);

ULNA_API ulna_status ulna_session_set_state(ulna_session *session, size_t index, const void *data,
                                            size_t size, const ulna_shape *shape,
                                            ulna_error *error);

// Cuts each state that grows along an axis, such as a decoder's cache, back to its first `length`
// along that. It is refused if the model also has a state that each run computes anew.
ULNA_API ulna_status ulna_session_truncate(ulna_session *session, size_t length, ulna_error *error);

// Gives `to` the state of another session of the same model, which must not be running.
ULNA_API ulna_status ulna_session_copy_state(ulna_session *to, const ulna_session *from,
                                             ulna_error *error);

// ---- Random numbers

// From here on, the model's random numbers follow from `seed` and from how many runs have succeeded
// since. Without a seed they differ from session to session, unless the model has seeds of its own.
// They are no part of the state, and are not fit for secrets.
ULNA_API void ulna_session_set_seed(ulna_session *session, uint64_t seed);

// ---- Time and memory

// Ends the run in progress, or else the next one, with ULNA_CANCELLED. Any thread or a signal
// handler may call it. It is noticed between layers: after about 10 ms of them, or 50 ms on a
// device with memory of its own, or after one that takes longer.
ULNA_API void ulna_session_cancel(ulna_session *session);

// Has the running thread ask `should_stop` wherever a cancel would be noticed; true ends the run
// with ULNA_CANCELLED. It must be quick, and may only cancel the session. NULL removes it.
typedef bool ulna_stop_check(void *user);
ULNA_API void ulna_session_set_stop_check(ulna_session *session, ulna_stop_check *should_stop,
                                          void *user);

// A run that takes longer ends with ULNA_TIMED_OUT. 0, the default, is no limit. It is noticed
// after any layer, or on a device with memory of its own where a cancel is.
ULNA_API void ulna_session_set_time_limit(ulna_session *session, uint64_t nanoseconds);

// Frees the plans and the arena, and with them the outputs. Inputs and state stay.
ULNA_API void ulna_session_trim(ulna_session *session);

ULNA_END_DECLS

#endif
