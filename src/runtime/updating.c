// Running the layers that update a state where it lies.
#include "graph/infer.h"
#include "ops/indexing/positions.h"
#include "ops/updates.h"
#include "runtime/session.h"
#include "semantics/strided_copy.h"

#include <ulna/ops/indexing.h>

// Replaces runs of a state's elements with those of `updates`, one run after another.
typedef struct writer {
    ulna_session *session;
    ulna_state *state;
    const char *updates;
    size_t element_size;
} writer;

static writer writer_for(const ulna_action *action, const ulna_tensor *updates) {
    return (writer){action->frame->session, ulna_state_holding(action->layer.outputs[0]),
                    updates->data, ulna_type_bits(updates->type) / 8};
}

static ulna_status write_run(writer *w, int64_t position, int64_t count, ulna_error *error) {
    const ulna_bytes bytes = {w->updates, (size_t)count * w->element_size};
    w->updates += bytes.size;
    return ulna_state_overwrite(w->session, w->state, (size_t)position * w->element_size, bytes,
                                error);
}

static ulna_status update_slice(const ulna_action *action, ulna_error *error) {
    const ulna_layer *layer = &action->layer;
    const ulna_shape *whole = &layer->outputs[0]->shape;
    const ulna_shape *part = &layer->inputs[1]->shape;
    writer w = writer_for(action, layer->inputs[1]);
    int32_t axis = whole->rank - 1; // a run goes from it to the last
    int64_t inner = 1;
    for (; axis > 0 && part->dims[axis] == whole->dims[axis]; axis--) {
        inner *= whole->dims[axis];
    }
    const int64_t start = ulna_update_start(layer->inputs);
    const int64_t length = inner * part->dims[axis];
    for (int64_t run = 0; run * length < ulna_shape_count(part); run++) {
        int64_t position = start;
        int64_t stride = inner * whole->dims[axis];
        int64_t rest = run;
        for (int32_t outer = axis - 1; outer >= 0; outer--) {
            position += rest % part->dims[outer] * stride;
            rest /= part->dims[outer];
            stride *= whole->dims[outer];
        }
        ULNA_TRY(write_run(&w, position, length, error));
    }
    return ULNA_OK;
}

static ulna_status scatter_nd(const ulna_action *action, ulna_error *error) {
    enum { UPDATES, INDICES };
    const ulna_op_call call = ulna_layer_call(&action->layer, error);
    const ulna_tuples tuples = ulna_tuples_of(&call.outputs[0]->shape, call.inputs[INDICES], 0);
    writer w = writer_for(action, call.inputs[UPDATES]);
    for (int64_t i = 0; i < tuples.count; i++) {
        int64_t position = 0;
        ULNA_TRY(ulna_tuple_position(&call, &tuples, i, &position));
        ULNA_TRY(write_run(&w, position, tuples.run, error));
    }
    return ULNA_OK;
}

static ulna_status scatter_elements(const ulna_action *action, ulna_error *error) {
    enum { INDICES = 1, UPDATES };
    const ulna_op_call call = ulna_layer_call(&action->layer, error);
    const int32_t axis = ((const ulna_scatter_elements_desc *)call.desc)->axis;
    writer w = writer_for(action, call.inputs[UPDATES]);
    for (int64_t i = 0; i < ulna_shape_count(&call.inputs[INDICES]->shape); i++) {
        int64_t position = 0;
        ULNA_TRY(ulna_element_position(&call, &call.outputs[0]->shape, call.inputs[INDICES], axis,
                                       i, &position));
        ULNA_TRY(write_run(&w, position, 1, error));
    }
    return ULNA_OK;
}

ulna_status ulna_run_update(const ulna_action *action, ulna_error *error) {
    const ulna_layer *layer = &action->layer;
    ulna_state *state = ulna_state_holding(layer->outputs[0]);
    switch (layer->op) {
    case ULNA_OP_CONCAT:
        for (size_t i = 1; i < layer->input_count; i++) {
            ulna_state_append(state, layer->inputs[i]->data, ulna_tensor_bytes(layer->inputs[i]));
        }
        return ULNA_OK;
    case ULNA_OP_PAD:
        ulna_state_append(state, NULL,
                          ulna_tensor_bytes(layer->outputs[0]) -
                              ulna_tensor_bytes(layer->inputs[0]));
        return ULNA_OK;
    case ULNA_OP_UPDATE_SLICE:
        return update_slice(action, error);
    case ULNA_OP_SCATTER_ND:
        return scatter_nd(action, error);
    default:
        return scatter_elements(action, error);
    }
}

// In elements; 0 if it has no gaps.
static size_t pitch_of(const ulna_tensor *tensor) {
    const size_t bits = ulna_type_bits(tensor->type);
    return ulna_has_gaps(tensor) && bits ? ulna_state_holding(tensor)->pitch * 8 / bits : 0;
}

ulna_status ulna_make_room_in_states(ulna_session *session, const ulna_segment *segment,
                                     ulna_error *error) {
    ulna_action *const *actions = (ulna_action *const *)segment->on_states.items;
    for (size_t i = 0; i < segment->on_states.count; i++) {
        const ulna_tensor *y = actions[i]->layer.outputs[0];
        if (actions[i]->kind == ULNA_ACTION_UPDATE && ulna_appended_axis(&actions[i]->layer) >= 0) {
            ULNA_TRY(ulna_state_make_room(session, ulna_state_holding(y), y, error));
        }
    }
    for (size_t i = 0; i < segment->on_states.count; i++) {
        if (actions[i]->kind == ULNA_ACTION_BACKEND) {
            actions[i]->step.key_pitch = pitch_of(actions[i]->layer.inputs[1]);
            actions[i]->step.value_pitch = pitch_of(actions[i]->layer.inputs[2]);
        }
    }
    return ULNA_OK;
}
