// Profiling a run: an event for each layer, with its time and its work.
#include "os/clock.h"
#include "runtime/session.h"

static uint64_t bytes_touched(const ulna_action *action) {
    const ulna_layer *layer = &action->layer;
    uint64_t bytes = action->step.prepared->bytes.size;
    for (size_t i = 0; i < layer->input_count; i++) {
        if (layer->inputs[i] && !ulna_has_bit(action->step.prepared->packed_inputs, i)) {
            bytes += ulna_tensor_bytes(layer->inputs[i]);
        }
    }
    for (size_t i = 0; i < layer->output_count; i++) {
        bytes += ulna_tensor_bytes(layer->outputs[i]);
    }
    return bytes;
}

void ulna_record_events(ulna_session *session, const ulna_run *run, uint64_t start) {
    const uint64_t elapsed = ulna_nanoseconds() - start;
    for (size_t i = 0; i < run->step_count; i++) {
        const ulna_action *action = ulna_action_of(run->steps[i]);
        if (action->kind != ULNA_ACTION_BACKEND && action->kind != ULNA_ACTION_COPY &&
            action->kind != ULNA_ACTION_UPDATE) {
            continue; // the layers of a body have events of their own
        }
        const ulna_assignment *assignment = ulna_assignment_of(action->node);
        ulna_event *event = &session->events[assignment->position];
        if (!event->calls) {
            *event = (ulna_event){&assignment->placement,
                                  action->step.kernel ? action->step.kernel
                                                      : assignment->placement.kernel,
                                  start - session->started + (run->timed ? action->step.start : 0)};
            session->ordered[session->event_count++] = event;
        }
        event->nanoseconds += run->timed ? action->step.nanoseconds : elapsed;
        event->calls++;
        event->macs += ulna_layer_macs(&action->layer);
        event->bytes += bytes_touched(action);
    }
}

const ulna_event *ulna_session_event(const ulna_session *session, size_t index) {
    return index < session->event_count ? session->ordered[index] : NULL;
}
