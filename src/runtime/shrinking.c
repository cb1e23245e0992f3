#include "runtime/shrinking.h"

#include "base/sizes.h"
#include "runtime/session.h"

enum {
    WORTH_SHRINKING = 1024 * 1024, // bytes
    SOON = 8,                      // windows
    WINDOW_GROWTH = 4,
};

typedef void block_visitor(ulna_session *session, ulna_block *block, size_t size);

// The blocks whose contents outlast a run, each with the bytes that it holds.
static void visit_lasting_blocks(ulna_session *session, block_visitor *visit) {
    for (ulna_session *part = session->whole->parts; part; part = part->next) {
        for (size_t i = 0; i < ulna_model_input_count(part->model); i++) {
            ulna_binding *input = &part->inputs[i];
            const bool is_held = input->is_set && !input->buffer;
            visit(session, &input->own, is_held ? ulna_tensor_bytes(&input->tensor) : 0);
        }
    }
    for (size_t i = 0; i < session->model->states.count; i++) {
        ulna_state *state = session->states[i];
        const size_t size = ulna_tensor_bytes(&state->tensor);
        visit(session, &state->now, size);
        visit(session, &state->spare, ulna_min_size(size, state->spare.size));
        state->tensor.data = state->now.data;
    }
}

void ulna_shrink_if_due(ulna_session *session) {
    ulna_demand *demand = &session->whole->demand;
    if (demand->runs++ < demand->window_length) {
        return;
    }
    visit_lasting_blocks(session, ulna_block_note_demand);
    const size_t held = session->whole->stats.arena_bytes;
    const size_t wanted = demand->wanted;
    demand->window++;
    demand->runs = 1;
    demand->wanted = 0;
    if (demand->shrunk_from && wanted > demand->shrunk_from / 2) {
        demand->window_length *= demand->window - demand->shrunk_when <= SOON ? WINDOW_GROWTH : 1;
        demand->shrunk_from = 0;
    }
    if (wanted < held / 2 && held - wanted >= WORTH_SHRINKING) {
        ulna_session_trim(session);
        for (size_t i = 0; i < session->model->states.count; i++) {
            ulna_state_compact(session->states[i]);
        }
        visit_lasting_blocks(session, ulna_block_shrink);
        demand->shrunk_from = held;
        demand->shrunk_when = demand->window;
    }
}
