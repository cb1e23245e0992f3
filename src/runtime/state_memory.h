// A state's memory. One that grows along an axis is kept as *slices*, one for each index of the
// axes before that, each with room behind it. A run changes it in place, and keeps a journal of
// what it has overwritten so that a failure can be undone.
#ifndef ULNA_RUNTIME_STATE_MEMORY_H
#define ULNA_RUNTIME_STATE_MEMORY_H

#include "runtime/block.h"

typedef enum ulna_update_mode {
    ULNA_STATE_KEPT,     // runs leave it, or replace parts of it, at least in some branch
    ULNA_STATE_APPENDED, // they make it longer, in place
    ULNA_STATE_REPLACED, // they compute the whole of it anew
} ulna_update_mode;

typedef struct ulna_state {
    ulna_tensor tensor; // as the last run to succeed left it
    ulna_block now;
    ulna_block spare; // the next value while a run stages it, or else the run's journal
    ulna_update_mode update_mode;
    int32_t axis;  // along which it grows, or -1
    bool is_blank; // it has the zeros of a reset, and so may still take other sizes

    size_t slices;
    size_t pitch, used; // bytes from one slice to the next, and in each so far
    size_t journal_size;
} ulna_state;

// How many slices a value of that shape has.
size_t ulna_state_slices(const ulna_state *state, const ulna_shape *shape);

// Takes the start of `now` as a dense value of that shape.
void ulna_state_take_dense(ulna_state *state, const ulna_shape *shape);

// Takes a shape whose slices are those that it has, cut back or with what a run has appended.
void ulna_state_settle(ulna_state *state, const ulna_shape *shape);

// Closes the gaps, so that `tensor` can be read as any other.
void ulna_state_compact(ulna_state *state);

// Makes room for a longer value, and for half as much again if that means allocating.
ulna_status ulna_state_make_room(ulna_session *session, ulna_state *state,
                                 const ulna_tensor *longer, ulna_error *error);

// Adds to each slice its share of `size` bytes. No data stands for zeros.
void ulna_state_append(ulna_state *state, const void *data, size_t size);

// Overwrites from the byte at which a dense value would have `position`.
ulna_status ulna_state_overwrite(ulna_session *session, ulna_state *state, size_t position,
                                 ulna_bytes bytes, ulna_error *error);

// Goes back to `tensor`.
void ulna_state_roll_back(ulna_state *state);

// Copies the first `size` bytes of its value, an equal share from each slice, with no gaps.
void ulna_state_read(const ulna_state *state, void *to, size_t size);

#endif
