#include "runtime/state_memory.h"

#include "base/memory.h"
#include "base/sizes.h"
#include "semantics/axes.h"

#include <string.h>

// It follows the bytes that were there, so that a journal can be read backwards.
typedef struct journal_entry {
    size_t slice, offset, size;
} journal_entry;

size_t ulna_state_slices(const ulna_state *state, const ulna_shape *shape) {
    const bool has_axis = state->axis > 0 && state->axis < shape->rank;
    return has_axis ? ulna_max_size(ulna_count_between(shape, 0, state->axis), 1) : 1;
}

void ulna_state_settle(ulna_state *state, const ulna_shape *shape) {
    state->tensor.shape = *shape;
    state->tensor.data = state->now.data;
    state->used = ulna_tensor_bytes(&state->tensor) / state->slices;
    state->journal_size = 0;
}

void ulna_state_take_dense(ulna_state *state, const ulna_shape *shape) {
    state->slices = ulna_state_slices(state, shape);
    ulna_state_settle(state, shape);
    state->pitch = state->used;
}

// Slices move in the order in which none overwrites another.
static void set_pitch(ulna_state *state, size_t pitch) {
    for (size_t i = 1; state->used && pitch != state->pitch && i < state->slices; i++) {
        const size_t slice = pitch < state->pitch ? i : state->slices - i;
        memmove(state->now.data + (slice * pitch), state->now.data + (slice * state->pitch),
                state->used);
    }
    state->pitch = pitch;
}

void ulna_state_compact(ulna_state *state) {
    set_pitch(state, state->used);
}

// Only an empty value can have another number of slices than a longer one.
ulna_status ulna_state_make_room(ulna_session *session, ulna_state *state,
                                 const ulna_tensor *longer, ulna_error *error) {
    const size_t slices = ulna_state_slices(state, &longer->shape);
    const size_t needed = ulna_round_up(ulna_tensor_bytes(longer) / slices, ULNA_CACHE_LINE);
    if (slices == state->slices && needed <= state->pitch) {
        return ULNA_OK;
    }
    if (needed > state->now.size / slices) {
        const size_t pitch = ulna_round_up(ulna_size_add(needed, needed / 2), ULNA_CACHE_LINE);
        ulna_state_compact(state);
        ULNA_TRY(ulna_block_resize(session, &state->now, state->slices * state->used,
                                   ulna_size_mul(slices, pitch), error));
        state->tensor.data = state->now.data;
    }
    state->slices = slices;
    set_pitch(state, state->now.size / slices / ULNA_CACHE_LINE * ULNA_CACHE_LINE);
    return ULNA_OK;
}

void ulna_state_append(ulna_state *state, const void *data, size_t size) {
    const size_t share = size / state->slices;
    for (size_t slice = 0; share && slice < state->slices; slice++) {
        char *to = state->now.data + (slice * state->pitch) + state->used;
        if (data) {
            memcpy(to, (const char *)data + (slice * share), share);
        } else {
            memset(to, 0, share);
        }
    }
    state->used += share;
}

static ulna_status record(ulna_session *session, ulna_state *state, journal_entry entry,
                          ulna_error *error) {
    const ulna_bytes old = {state->now.data + (entry.slice * state->pitch) + entry.offset,
                            entry.size};
    const size_t end = state->journal_size;
    ULNA_TRY(ulna_block_append(session, &state->spare, end, old, error));
    ULNA_TRY(ulna_block_append(session, &state->spare, end + old.size,
                               (ulna_bytes){&entry, sizeof entry}, error));
    state->journal_size = end + old.size + sizeof entry;
    return ULNA_OK;
}

// What this run has appended needs no journal.
ulna_status ulna_state_overwrite(ulna_session *session, ulna_state *state, size_t position,
                                 ulna_bytes bytes, ulna_error *error) {
    const size_t settled = ulna_tensor_bytes(&state->tensor) / state->slices;
    for (size_t done = 0; done < bytes.size;) {
        journal_entry part = {(position + done) / state->used, (position + done) % state->used};
        part.size = ulna_min_size(bytes.size - done, state->used - part.offset);
        if (part.offset < settled) {
            ULNA_TRY(record(session, state, part, error));
        }
        memcpy(state->now.data + (part.slice * state->pitch) + part.offset,
               (const char *)bytes.data + done, part.size);
        done += part.size;
    }
    return ULNA_OK;
}

void ulna_state_roll_back(ulna_state *state) {
    for (size_t end = state->journal_size; end;) {
        journal_entry entry;
        memcpy(&entry, state->spare.data + end - sizeof entry, sizeof entry);
        end -= sizeof entry + entry.size;
        memcpy(state->now.data + (entry.slice * state->pitch) + entry.offset,
               state->spare.data + end, entry.size);
    }
    ulna_state_settle(state, &state->tensor.shape);
}

void ulna_state_read(const ulna_state *state, void *to, size_t size) {
    const size_t share = size / state->slices;
    for (size_t slice = 0; share && slice < state->slices; slice++) {
        memcpy((char *)to + (slice * share), state->now.data + (slice * state->pitch), share);
    }
}
