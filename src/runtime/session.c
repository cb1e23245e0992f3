// A session's life, and a run from end to end.
#include "runtime/session.h"

#include "base/errors.h"
#include "os/clock.h"
#include "runtime/slices.h"

static ulna_status open_contexts(ulna_session *session, ulna_error *error) {
    const ulna_model *model = session->model;
    for (; session->context_count < model->provider_count; session->context_count++) {
        const ulna_provider *provider = model->providers[session->context_count];
        void **context = &session->contexts[provider->index];
        *context = provider->context;
        if (provider->table->open_session) {
            const ulna_status status =
                provider->table->open_session(provider->context, context, ulna_blank_error(error));
            ULNA_TRY(ulna_error_within(error, status, "backend '%s'", provider->table->name));
        }
    }
    return ULNA_OK;
}

static ulna_status fill(ulna_session *session, ulna_error *error) {
    const ulna_model *model = session->model;
    const ulna_network *network = model->network;
    const ulna_runtime_options *limits = ulna_runtime_limits(model->runtime);
    session->quota =
        ulna_quota_open(&limits->allocator, limits->max_session_bytes, "max_session_bytes");
    ULNA_NEED_MEMORY(session->quota, error);
    ulna_arena *arena = &session->arena;
    session->allocator = arena->allocator = ulna_quota_allocator(session->quota);
    const size_t events = model->profile ? model->report.placement_count : 0;
    session->frames = ULNA_NEW(arena, ulna_frame *, model->frame_count);
    session->inputs = ULNA_NEW(arena, ulna_binding, network->inputs.count);
    session->outputs = ULNA_NEW(arena, ulna_binding, network->outputs.count);
    ulna_state *states = ULNA_NEW(arena, ulna_state, network->states.count);
    session->states = states ? ULNA_NEW(arena, ulna_state *, network->states.count) : NULL;
    for (size_t i = 0; session->states && i < network->states.count; i++) {
        session->states[i] = &states[i];
        ulna_state_open(&states[i], network->states.items[i]);
    }
    session->events = ULNA_NEW(arena, ulna_event, events);
    session->ordered = ULNA_NEW(arena, ulna_event *, events);
    session->paces = ULNA_NEW(arena, float, model->report.placement_count);
    if (!session->frames || !session->inputs || !session->outputs || !session->states ||
        !session->events || !session->ordered || !session->paces) {
        return ulna_session_outcome(session, ulna_out_of_memory(error), error);
    }
    for (size_t i = 0; i < network->inputs.count; i++) {
        session->inputs[i].tensor = *ulna_model_input(model, i)->tensor;
        session->inputs[i].tensor.shape = session->inputs[i].tensor.typical_shape;
    }
    for (size_t i = 0; i < model->report.placement_count; i++) {
        session->paces[i] = ULNA_UNKNOWN_PACE;
    }
    session->demand.window_length = ULNA_FIRST_WINDOW;
    ULNA_TRY(open_contexts(session, error));
    return ulna_session_reset(session, error);
}

ulna_status ulna_session_create(const ulna_model *model, ulna_session **session,
                                ulna_error *error) {
    ULNA_NEED_ERROR(error);
    *session = NULL;
    if (!model) {
        return ULNA_FAIL(error, ULNA_INVALID_ARGUMENT, "a session needs a model");
    }
    const ulna_allocator *allocator = ulna_runtime_allocator(model->runtime);
    ulna_session *made = ulna_allocate_zeroed(allocator, 1, sizeof *made);
    ULNA_NEED_MEMORY(made, error);
    made->model = (ulna_model *)model;
    atomic_fetch_add_explicit(&made->model->owners, 1, memory_order_relaxed);
    const ulna_status status = fill(made, error);
    if (status == ULNA_OK) {
        *session = made;
    } else {
        ulna_session_free(made);
    }
    return status;
}

void ulna_session_trim(ulna_session *session) {
    for (size_t i = 0; session->frames && i < session->model->frame_count; i++) {
        ulna_frame_free(session->frames[i]);
        session->frames[i] = NULL;
    }
    ulna_block_release(session, &session->shown, 0);
    session->has_outputs = false;
}

static void free_bindings(ulna_session *session, ulna_binding *bindings, size_t count) {
    for (size_t i = 0; bindings && i < count; i++) {
        ulna_buffer_unwrap(&bindings[i].pointer);
        ulna_block_release(session, &bindings[i].own, 0);
    }
}

void ulna_session_free(ulna_session *session) {
    if (!session) {
        return;
    }
    ulna_model *model = session->model;
    ulna_session_trim(session);
    while (session->buffers) {
        ulna_buffer_free(session->buffers);
    }
    free_bindings(session, session->inputs, model->network->inputs.count);
    free_bindings(session, session->outputs, model->network->outputs.count);
    for (size_t i = 0; session->states && i < model->network->states.count; i++) {
        ulna_block_release(session, &session->states[i]->now, 0);
        ulna_block_release(session, &session->states[i]->spare, 0);
    }
    for (size_t i = session->context_count; i-- > 0;) {
        if (model->providers[i]->table->close_session) {
            model->providers[i]->table->close_session(session->contexts[i]);
        }
    }
    ulna_arena_free(&session->arena);
    ulna_quota_close(session->quota);
    ulna_release(ulna_runtime_allocator(model->runtime), session);
    ulna_model_free(model);
}

void ulna_session_cancel(ulna_session *session) {
    atomic_store(&session->is_cancelled, true);
}

void ulna_session_set_stop_check(ulna_session *session, ulna_stop_check *should_stop, void *user) {
    session->should_stop = should_stop;
    session->stop_user = user;
}

void ulna_session_set_time_limit(ulna_session *session, uint64_t nanoseconds) {
    session->time_limit = nanoseconds;
}

ulna_status ulna_session_outcome(ulna_session *session, ulna_status status, ulna_error *error) {
    status = ulna_quota_explain(session->quota, status, error);
    ulna_quota_forget(session->quota);
    return status;
}

static ulna_status check_cancel(ulna_session *session, ulna_error *error) {
    if (atomic_load_explicit(&session->is_cancelled, memory_order_relaxed) ||
        (session->should_stop && session->should_stop(session->stop_user))) {
        return ULNA_FAIL(error, ULNA_CANCELLED, "the run was cancelled");
    }
    return ULNA_OK;
}

ulna_status ulna_check_interrupt(ulna_session *session, ulna_error *error) {
    ULNA_TRY(check_cancel(session, error));
    if (session->time_limit && ulna_nanoseconds() - session->started > session->time_limit) {
        return ULNA_FAIL(error, ULNA_TIMED_OUT, "the run is past its time limit of %g ms",
                         (double)session->time_limit / 1e6);
    }
    return ULNA_OK;
}

static ulna_status run(ulna_session *session, ulna_error *error) {
    ulna_frame *frame = NULL;
    ULNA_TRY(ulna_check_interrupt(session, error));
    ULNA_TRY(ulna_frame_open(session, 0, session->model->network, &frame, error));
    ULNA_TRY(ulna_feed_inputs(session, frame, error));
    ULNA_TRY(ulna_feed_states(session, frame, error));
    ULNA_TRY(ulna_frame_run(frame, error));
    ULNA_TRY(ulna_deliver_outputs(session, frame, error));
    ULNA_TRY(ulna_stage_states(session, frame, error));
    // A cancel that came during the last layer belongs to this run, and not to the next.
    if (check_cancel(session, error) != ULNA_OK) {
        session->has_outputs = false;
        return ULNA_CANCELLED;
    }
    ulna_advance_states(session, frame);
    return ULNA_OK;
}

ulna_status ulna_session_run(ulna_session *session, ulna_error *error) {
    ULNA_NEED_ERROR(error);
    session->has_outputs = false;
    session->stats.copies = 0;
    session->started = session->time_limit || session->model->profile ? ulna_nanoseconds() : 0;
    for (; session->event_count; session->event_count--) {
        session->ordered[session->event_count - 1]->calls = 0;
    }
    ulna_shrink_if_due(session);
    ulna_sync_buffers(session, true);
    const ulna_status status = ulna_session_outcome(session, run(session, error), error);
    ulna_sync_buffers(session, false);
    if (status != ULNA_OK) { // whatever ended the run, a cancel that was meant for it is spent
        atomic_store(&session->is_cancelled, false);
        ulna_roll_back_states(session);
    }
    session->randomness.runs += status == ULNA_OK;
    session->randomness.turns = 0;
    error->status = status;
    return status;
}

const ulna_tensor *ulna_session_output(const ulna_session *session, size_t index) {
    const bool exists = session->has_outputs && index < session->model->network->outputs.count;
    return exists ? &session->outputs[index].tensor : NULL;
}

const ulna_session_stats *ulna_session_statistics(const ulna_session *session) {
    return &session->stats;
}
