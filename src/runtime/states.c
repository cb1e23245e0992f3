// Variables that persist between runs. A run's next values go into spare blocks, and all take
// effect together once it has succeeded.
#include "graph/shapes.h"
#include "graph/values.h"
#include "ops/elements.h"
#include "runtime/session.h"

static void take_next(ulna_state *state, const ulna_shape *shape) {
    const ulna_block old = state->now;
    state->now = state->next;
    state->next = old;
    state->tensor.shape = *shape;
    state->tensor.data = state->now.data;
}

// With no data.
static ulna_tensor initial_form(const ulna_boundary *stored) {
    ulna_tensor value = *stored->port.tensor;
    value.shape = stored->initial ? stored->initial->shape : value.typical_shape;
    return value;
}

// Both blocks get room, so that the second run allocates no more than the first.
static ulna_status stage_initial(ulna_session *session, ulna_state *state,
                                 const ulna_boundary *stored, ulna_error *error) {
    ulna_tensor value = initial_form(stored);
    ULNA_TRY(ulna_check_scale_count(&value.shape, &value.quantization, error));
    const size_t size = ulna_tensor_bytes(&value);
    if (size > state->now.size || !state->now.size) {
        const size_t held = state->now.size ? ulna_tensor_bytes(&state->tensor) : 0;
        ULNA_TRY(ulna_block_resize(session, &state->now, held, size, error));
        state->tensor.data = state->now.data;
    }
    if (stored->initial) {
        return ulna_block_fill(session, &state->next, stored->initial->data, size, error);
    }
    ULNA_TRY(ulna_block_reserve(session, &state->next, 0, size, error));
    value.data = state->next.data;
    ulna_store_zeros(&value);
    return ULNA_OK;
}

ulna_status ulna_session_reset(ulna_session *session, ulna_error *error) {
    const ulna_list *states = &session->model->network->states;
    for (size_t i = 0; i < states->count; i++) {
        ULNA_TRY(stage_initial(session, &session->states[i], states->items[i], error));
    }
    for (size_t i = 0; i < states->count; i++) {
        const ulna_tensor value = initial_form(states->items[i]);
        session->states[i].tensor = value;
        take_next(&session->states[i], &value.shape);
    }
    return ULNA_OK;
}

const ulna_tensor *ulna_session_state(const ulna_session *session, size_t index) {
    return index < session->model->network->states.count ? &session->states[index].tensor : NULL;
}

ulna_status ulna_session_set_state(ulna_session *session, size_t index, const void *data,
                                   size_t size, const ulna_shape *shape, ulna_error *error) {
    const ulna_port *port = ulna_model_state(session->model, index);
    if (!port) {
        return ULNA_FAIL(error, ULNA_INVALID_ARGUMENT, "there is no state %zu", index);
    }
    ulna_state *state = &session->states[index];
    ulna_shape next = state->tensor.shape;
    ULNA_TRY(ulna_check_feed(port->tensor, shape, &next, (ulna_bytes){data, size}, false, error));
    ULNA_TRY(ulna_block_fill(session, &state->next, data, size, error));
    take_next(state, &next);
    return ULNA_OK;
}

void ulna_feed_states(const ulna_session *session, ulna_frame *frame) {
    ulna_planned *sources = frame->sources + frame->network->inputs.count;
    for (size_t i = 0; i < frame->network->states.count; i++) {
        sources[i].tensor.shape = session->states[i].tensor.shape;
        sources[i].slot->data = session->states[i].tensor.data;
    }
}

ulna_status ulna_stage_states(ulna_session *session, const ulna_frame *frame, ulna_error *error) {
    const ulna_network *network = frame->network;
    const ulna_tensor *const *next = frame->results + network->outputs.count;
    for (size_t i = 0; i < network->states.count; i++) {
        if (next[i] && !ulna_is_dead(next[i])) {
            const ulna_bytes bytes = {next[i]->data, ulna_tensor_bytes(next[i])};
            ulna_shape shape = next[i]->shape;
            ULNA_TRY(ulna_check_feed(ulna_port_tensor(&network->states, i), NULL, &shape, bytes,
                                     false, error));
            ULNA_TRY(
                ulna_block_fill(session, &session->states[i].next, bytes.data, bytes.size, error));
        }
    }
    return ULNA_OK;
}

void ulna_advance_states(ulna_session *session, const ulna_frame *frame) {
    const ulna_network *network = frame->network;
    const ulna_tensor *const *next = frame->results + network->outputs.count;
    for (size_t i = 0; i < network->states.count; i++) {
        if (next[i] && !ulna_is_dead(next[i])) {
            take_next(&session->states[i], &next[i]->shape);
        }
    }
}
