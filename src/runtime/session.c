// A run from end to end.
#include "runtime/session.h"

#include "base/errors.h"
#include "os/clock.h"
#include "os/float_mode.h"

void ulna_session_cancel(ulna_session *session) {
    atomic_store(&session->whole->is_cancelled, true);
}

void ulna_session_set_stop_check(ulna_session *session, ulna_stop_check *should_stop, void *user) {
    session->whole->should_stop = should_stop;
    session->whole->stop_user = user;
}

void ulna_session_set_time_limit(ulna_session *session, uint64_t nanoseconds) {
    session->whole->time_limit = nanoseconds;
}

ulna_status ulna_session_outcome(ulna_session *session, ulna_status status, ulna_error *error) {
    status = ulna_quota_explain(session->whole->quota, status, error);
    ulna_quota_forget(session->whole->quota);
    return status;
}

static ulna_status check_cancel(ulna_session *session, ulna_error *error) {
    if (atomic_load_explicit(&session->whole->is_cancelled, memory_order_relaxed) ||
        (session->whole->should_stop && session->whole->should_stop(session->whole->stop_user))) {
        return ULNA_FAIL(error, ULNA_CANCELLED, "the run was cancelled");
    }
    return ULNA_OK;
}

ulna_status ulna_check_interrupt(ulna_session *session, ulna_error *error) {
    ULNA_TRY(check_cancel(session, error));
    if (session->whole->time_limit &&
        ulna_nanoseconds() - session->started > session->whole->time_limit) {
        return ULNA_FAIL(error, ULNA_TIMED_OUT, "the run is past its time limit of %g ms",
                         (double)session->whole->time_limit / 1e6);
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
    session->whole->stats.copies = 0;
    session->started =
        session->whole->time_limit || session->model->profile ? ulna_nanoseconds() : 0;
    for (; session->event_count; session->event_count--) {
        session->ordered[session->event_count - 1]->calls = 0;
    }
    ulna_shrink_if_due(session);
    ulna_sync_buffers(session, true);
    const uint64_t callers_float_mode = ulna_swap_float_mode(ULNA_IEEE_FLOAT_MODE);
    const ulna_status status = ulna_session_outcome(session, run(session, error), error);
    ulna_swap_float_mode(callers_float_mode);
    ulna_sync_buffers(session, false);
    if (status != ULNA_OK) { // whatever ended the run, a cancel that was meant for it is spent
        atomic_store(&session->whole->is_cancelled, false);
        ulna_roll_back_states(session);
    }
    session->whole->randomness.runs += status == ULNA_OK;
    session->whole->randomness.turns = 0;
    error->status = status;
    return status;
}

const ulna_tensor *ulna_session_output(const ulna_session *session, size_t index) {
    const bool exists = session->has_outputs && index < session->model->network->outputs.count;
    return exists ? &session->outputs[index].tensor : NULL;
}

const ulna_session_stats *ulna_session_statistics(const ulna_session *session) {
    return &session->whole->stats;
}
