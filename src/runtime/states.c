// Variables that persist between runs. A run updates one in place where it can, and else its next
// value goes into a spare block. All take effect together once the run has succeeded.
#include "graph/shapes.h"
#include "graph/values.h"
#include "ops/elements.h"
#include "ops/updates.h"
#include "runtime/session.h"

#include <string.h>

static size_t state_count(const ulna_session *session) {
    return session->model->states.count;
}

// With no data.
static ulna_tensor initial_form(const ulna_boundary *stored) {
    ulna_tensor value = *stored->port.tensor;
    value.shape = stored->initial ? stored->initial->shape : value.typical_shape;
    return value;
}

// Takes in what one signature does to a state. One that is computed anew counts as growing along an
// open axis on which it starts empty. Appending outweighs all else, as it decides the layout.
static void note_update_mode(ulna_state *state, const ulna_boundary *own,
                             const ulna_shape *initial) {
    const ulna_tensor *tensor = own->port.tensor;
    const ulna_update_chain chain = ulna_follow_updates(tensor, own->next ? own->next : tensor);
    if (state->update_mode == ULNA_STATE_APPENDED || (chain.arrives && chain.axis < 0)) {
        return;
    }
    state->update_mode = chain.arrives ? ULNA_STATE_APPENDED : ULNA_STATE_REPLACED;
    state->axis = chain.arrives ? chain.axis : state->axis;
    for (int32_t axis = 0; state->axis < 0 && axis < tensor->shape.rank && axis < initial->rank;
         axis++) {
        state->axis = tensor->shape.dims[axis] < 0 && !initial->dims[axis] ? axis : -1;
    }
}

void ulna_open_states(ulna_whole *whole) {
    const ulna_list *stored = &whole->model->states;
    for (size_t i = 0; i < stored->count; i++) {
        whole->states[i] =
            (ulna_state){.tensor = *ulna_port_tensor(stored, i), .axis = -1, .slices = 1};
        whole->states[i].tensor.shape = (ulna_shape)ULNA_SHAPE(0);
    }
    for (const ulna_model *model = whole->model; model; model = model->next) {
        for (size_t i = 0; i < model->network->states.count; i++) {
            const ulna_shape initial = initial_form(model->states.items[i]).shape;
            note_update_mode(&whole->states[ulna_state_place(model, i)],
                             model->network->states.items[i], &initial);
        }
    }
}

// ---- Between runs

// For a value that is about to replace the state's. A failure changes nothing.
static ulna_status reserve_value(ulna_session *session, ulna_state *state, size_t size,
                                 ulna_error *error) {
    if (size > state->now.size || !state->now.size) {
        ulna_state_compact(state);
        ULNA_TRY(ulna_block_resize(session, &state->now, state->slices * state->used, size, error));
        state->tensor.data = state->now.data;
    }
    return ULNA_OK;
}

// A state that runs replace gets both blocks, so that the second run allocates no more than the
// first.
ulna_status ulna_session_reset(ulna_session *session, ulna_error *error) {
    const ulna_list *states = &session->model->states;
    for (size_t i = 0; i < states->count; i++) {
        const ulna_tensor value = initial_form(states->items[i]);
        ulna_state *state = session->states[i];
        ULNA_TRY(ulna_check_scale_count(&value.shape, &value.quantization, error));
        ULNA_TRY(reserve_value(session, state, ulna_tensor_bytes(&value), error));
        if (state->update_mode == ULNA_STATE_REPLACED) {
            ULNA_TRY(
                ulna_block_reserve(session, &state->spare, 0, ulna_tensor_bytes(&value), error));
        }
    }
    for (size_t i = 0; i < states->count; i++) {
        const ulna_boundary *stored = states->items[i];
        const ulna_tensor value = initial_form(stored);
        ulna_state *state = session->states[i];
        ulna_state_take_dense(state, &value.shape);
        state->is_blank = !stored->initial;
        if (!stored->initial) {
            ulna_store_zeros(&state->tensor);
        } else if (state->used) {
            memcpy(state->now.data, stored->initial->data, ulna_tensor_bytes(&value));
        }
    }
    return ULNA_OK;
}

const ulna_tensor *ulna_session_state(const ulna_session *session, size_t index) {
    if (index >= state_count(session)) {
        return NULL;
    }
    ulna_state_compact(session->states[index]);
    return &session->states[index]->tensor;
}

ulna_status ulna_session_set_state(ulna_session *session, size_t index, const void *data,
                                   size_t size, const ulna_shape *shape, ulna_error *error) {
    const ulna_port *port = ulna_model_state(session->model, index);
    if (!port) {
        return ULNA_FAIL(error, ULNA_INVALID_ARGUMENT, "there is no state %zu", index);
    }
    ulna_state *state = session->states[index];
    ulna_shape next = state->tensor.shape;
    ULNA_TRY(ulna_check_feed(port->tensor, shape, &next, (ulna_bytes){data, size}, false, error));
    ULNA_TRY(reserve_value(session, state, size, error));
    if (size) {
        memmove(state->now.data, data, size); // which may be the state's own
    }
    ulna_state_take_dense(state, &next);
    state->is_blank = false;
    return ULNA_OK;
}

static ulna_status check_truncation(const ulna_session *session, size_t length, ulna_error *error) {
    bool any_grows = false;
    for (size_t i = 0; i < state_count(session); i++) {
        const ulna_state *state = session->states[i];
        const char *name = ulna_model_state(session->model, i)->name;
        if ((state->axis < 0 && state->update_mode == ULNA_STATE_REPLACED) ||
            state->axis >= state->tensor.shape.rank) {
            return ULNA_FAIL(error, ULNA_UNSUPPORTED,
                             "state '%s' is computed anew in each run, so it cannot be cut back",
                             name);
        }
        if (state->axis >= 0 && (uint64_t)state->tensor.shape.dims[state->axis] < length) {
            return ULNA_FAIL(error, ULNA_INVALID_ARGUMENT,
                             "state '%s' has a length of %lld, which is below %zu", name,
                             (long long)state->tensor.shape.dims[state->axis], length);
        }
        any_grows |= state->axis >= 0;
    }
    return any_grows ? ULNA_OK
                     : ULNA_FAIL(error, ULNA_UNSUPPORTED, "the model has no state that grows");
}

ulna_status ulna_session_truncate(ulna_session *session, size_t length, ulna_error *error) {
    ULNA_TRY(check_truncation(session, length, error));
    for (size_t i = 0; i < state_count(session); i++) {
        ulna_state *state = session->states[i];
        ulna_shape shape = state->tensor.shape;
        if (state->axis >= 0) {
            shape.dims[state->axis] = (int64_t)length;
            ulna_state_settle(state, &shape);
        }
        if (state->update_mode != ULNA_STATE_APPENDED) {
            ulna_state_compact(state);
        }
    }
    return ULNA_OK;
}

ulna_status ulna_session_copy_state(ulna_session *to, const ulna_session *from, ulna_error *error) {
    if (to->whole->model != from->whole->model) {
        return ULNA_FAIL(error, ULNA_INVALID_ARGUMENT, "the two sessions are of different models");
    }
    ulna_state *states = to->whole->states;
    const ulna_state *sources = from->whole->states;
    for (size_t i = 0; i < state_count(to); i++) {
        ULNA_TRY(reserve_value(to, &states[i], ulna_tensor_bytes(&sources[i].tensor), error));
    }
    for (size_t i = 0; sources != states && i < state_count(to); i++) {
        ulna_state_read(&sources[i], states[i].now.data, ulna_tensor_bytes(&sources[i].tensor));
        ulna_state_take_dense(&states[i], &sources[i].tensor.shape);
        states[i].is_blank = sources[i].is_blank;
    }
    return ULNA_OK;
}

// ---- In a run

// The size that an input has for a dimension of that name; else `size`.
static int64_t size_by_name(const ulna_frame *frame, const char *name, int64_t size) {
    for (size_t i = 0; name && *name && i < frame->network->inputs.count; i++) {
        const ulna_tensor *input = ulna_port_tensor(&frame->network->inputs, i);
        for (int32_t axis = 0; input->dim_names && axis < input->shape.rank; axis++) {
            if (input->dim_names[axis] && !strcmp(input->dim_names[axis], name)) {
                return frame->sources[i].tensor.shape.dims[axis];
            }
        }
    }
    return size;
}

// A state that holds nothing yet takes its batch from the inputs.
static ulna_shape shape_to_start_from(const ulna_frame *frame, const ulna_state *state,
                                      const ulna_tensor *stored) {
    ulna_shape shape = state->tensor.shape;
    const bool is_free = state->is_blank || (state->axis >= 0 && !shape.dims[state->axis]);
    for (int32_t axis = 0; is_free && stored->dim_names && axis < stored->shape.rank; axis++) {
        if (axis != state->axis && stored->shape.dims[axis] < 0) {
            shape.dims[axis] = size_by_name(frame, stored->dim_names[axis], shape.dims[axis]);
        }
    }
    return shape;
}

static ulna_status resize_blank(ulna_session *session, ulna_state *state, const ulna_tensor *value,
                                ulna_error *error) {
    ULNA_TRY(ulna_check_scale_count(&value->shape, &value->quantization, error));
    ULNA_TRY(reserve_value(session, state, ulna_tensor_bytes(value), error));
    ulna_state_take_dense(state, &value->shape);
    ulna_store_zeros(&state->tensor);
    return ULNA_OK;
}

// Another signature may have left a state in a shape that this one cannot read.
static ulna_status check_readable(const ulna_tensor *stored, const ulna_shape *shape,
                                  ulna_error *error) {
    return !stored->reader_count || ulna_shapes_agree(shape, &stored->shape)
               ? ULNA_OK
               : ULNA_FAIL(error, ULNA_INVALID_ARGUMENT,
                           "state '%s' has shape %s, but this signature takes %s", stored->name,
                           ulna_shape_text(shape).text, ulna_shape_text(&stored->shape).text);
}

ulna_status ulna_feed_states(ulna_session *session, ulna_frame *frame, ulna_error *error) {
    ulna_planned *sources = frame->sources + frame->network->inputs.count;
    for (size_t i = 0; i < frame->network->states.count; i++) {
        ulna_state *state = session->states[i];
        ulna_tensor *value = &sources[i].tensor;
        const ulna_tensor *stored = ulna_port_tensor(&frame->network->states, i);
        value->shape = shape_to_start_from(frame, state, stored);
        ULNA_TRY(check_readable(stored, &value->shape, error));
        if (state->is_blank && !ulna_shape_equal(&value->shape, &state->tensor.shape)) {
            ULNA_TRY(resize_blank(session, state, value, error));
        }
        sources[i].slot->data = state->now.data;
        sources[i].in_state.state = state;
        sources[i].in_state.has_gaps = ulna_may_have_gaps(state, &value->shape);
    }
    return ULNA_OK;
}

// NULL if the run leaves the state as it was.
static const ulna_tensor *next_value(const ulna_frame *frame, size_t index) {
    const ulna_tensor *next = frame->results[frame->network->outputs.count + index];
    return ulna_is_dead(next) ? NULL : next;
}

ulna_status ulna_stage_states(ulna_session *session, const ulna_frame *frame, ulna_error *error) {
    for (size_t i = 0; i < frame->network->states.count; i++) {
        const ulna_tensor *next = next_value(frame, i);
        if (!next) {
            continue;
        }
        const ulna_bytes bytes = {next->data, ulna_tensor_bytes(next)};
        ulna_shape shape = next->shape;
        ULNA_TRY(ulna_check_feed(ulna_port_tensor(&frame->network->states, i), NULL, &shape, bytes,
                                 false, error));
        ulna_state *state = session->states[i];
        if (ulna_state_holding(next) != state) {
            ulna_state_roll_back(state); // so that the spare block is free
            ULNA_TRY(ulna_block_fill(session, &state->spare, bytes.data, bytes.size, error));
        }
    }
    return ULNA_OK;
}

void ulna_advance_states(ulna_session *session, const ulna_frame *frame) {
    for (size_t i = 0; i < frame->network->states.count; i++) {
        const ulna_tensor *next = next_value(frame, i);
        ulna_state *state = session->states[i];
        state->is_blank = false;
        if (!next) {
            ulna_state_roll_back(state);
        } else if (ulna_state_holding(next) == state) {
            ulna_state_settle(state, &next->shape);
        } else {
            const ulna_block old = state->now;
            state->now = state->spare;
            state->spare = old;
            ulna_state_take_dense(state, &next->shape);
        }
    }
}

void ulna_roll_back_states(ulna_session *session) {
    for (size_t i = 0; i < state_count(session); i++) {
        ulna_state_roll_back(session->states[i]);
    }
}
