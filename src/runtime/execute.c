// Running a segment's actions: a time slice of a partition at once, or else one by one.
#include "base/errors.h"
#include "graph/shapes.h"
#include "os/clock.h"
#include "runtime/session.h"
#include "runtime/time_slices.h"

ulna_status ulna_size_step_output(ulna_step *step, size_t index, const ulna_shape *shape,
                                  ulna_error *error) {
    const ulna_action *action = ulna_action_of(step);
    if (index >= action->layer.output_count || !ulna_shape_is_known(shape)) {
        return ULNA_FAIL(error, ULNA_BACKEND_ERROR, "output %zu cannot be sized as %s", index,
                         ulna_shape_text(shape).text);
    }
    ULNA_TRY(ulna_check_shape(shape, error));
    const ulna_tensor *stored = action->node->layer.outputs[index];
    ulna_planned *output = ulna_planned_of(action->layer.outputs[index]);
    const bool is_placed = action->is_planned && output->slot->segment;
    const ulna_shape *wanted = is_placed ? &output->tensor.shape : &stored->shape;
    if (!ulna_shapes_agree(shape, wanted)) {
        return ULNA_FAIL(error, ULNA_INVALID_DATA, "output %zu comes out as %s, but must be %s",
                         index, ulna_shape_text(shape).text, ulna_shape_text(wanted).text);
    }
    ULNA_TRY(ulna_check_scale_count(shape, &stored->quantization, error));
    output->tensor.shape = *shape;
    if (!action->is_planned || is_placed) {
        return ULNA_OK;
    }
    if (stored->storage.kind) {
        return ULNA_FAIL(error, ULNA_BACKEND_ERROR,
                         "only an output in host memory can be sized in a run");
    }
    ulna_block *block = ulna_frame_blocks_of(action->frame, stored);
    ULNA_NEED_MEMORY(block, error);
    ULNA_TRY(ulna_block_reserve(action->frame->session, block, 0,
                                ulna_tensor_bytes(&output->tensor), error));
    output->tensor.data = output->slot->data = block->data;
    return ULNA_OK;
}

static void forget_sizes(const ulna_action *action) {
    for (size_t i = 0; i < action->layer.output_count; i++) {
        ulna_planned *output = ulna_planned_of(action->layer.outputs[i]);
        if (!output->slot->segment) {
            output->tensor.shape = action->node->layer.outputs[i]->shape;
            output->tensor.data = output->slot->data = NULL;
        }
    }
}

static ulna_status check_sizes(const ulna_action *action, ulna_error *error) {
    for (size_t i = 0; i < action->layer.output_count; i++) {
        const ulna_slot *slot = ulna_slot_of(action->layer.outputs[i]);
        if (!slot->segment && !slot->data) {
            return ULNA_FAIL(error, ULNA_BACKEND_ERROR, "its backend did not size output %zu", i);
        }
    }
    return ULNA_OK;
}

static ulna_status run_steps(ulna_session *session, ulna_run *run, ulna_error *error) {
    const ulna_action *last = ulna_action_of(run->steps[run->step_count - 1]);
    const ulna_provider *provider = ulna_provider_of(last->node);
    ulna_mutex *lock = provider->device.one_run_at_a_time ? &provider->registered->lock : NULL;
    if (last->sizes_outputs) {
        forget_sizes(last);
    }
    if (lock) {
        ulna_mutex_lock(lock);
    }
    const ulna_status status = provider->table->run(session->whole->contexts[provider->index], run,
                                                    ulna_blank_error(error));
    if (lock) {
        ulna_mutex_unlock(lock);
    }
    if (status != ULNA_OK) {
        const size_t failed = run->step_count == 1 ? 0 : run->failed_step;
        ulna_error_within(error, status, "backend '%s'", provider->table->name);
        return failed < run->step_count
                   ? ulna_error_in_layer(error, status, run->steps[failed]->layer)
                   : status;
    }
    return last->sizes_outputs ? ulna_error_in_layer(error, check_sizes(last, error), &last->layer)
                               : ULNA_OK;
}

// There is nothing to do between two sides of one of the caller's buffers, or for an output that
// a device has put there and that nothing else reads.
static ulna_status run_copy(ulna_session *session, const ulna_layer *layer, ulna_error *error) {
    const ulna_slot *from = ulna_slot_of(layer->inputs[0]);
    ulna_slot *to = ulna_slot_of(layer->outputs[0]);
    if (from && from->buffer &&
        (from->buffer == to->buffer ||
         (to->is_only_output && to->output && to->output == from->output))) {
        to->buffer = from->buffer;
        return ULNA_OK;
    }
    return ulna_copy_tensor(session, layer->outputs[0], layer->inputs[0], error);
}

static ulna_status run_own(ulna_session *session, const ulna_action *action, ulna_error *error) {
    switch (action->kind) {
    case ULNA_ACTION_COPY:
        return run_copy(session, &action->layer, error);
    case ULNA_ACTION_IF:
        return ulna_run_if(action, error);
    case ULNA_ACTION_WHILE:
        return ulna_run_while(action, error);
    case ULNA_ACTION_UPDATE:
        return ulna_run_update(action, error);
    case ULNA_ACTION_RANDOM_KEY:
        ulna_make_random_key(session, &action->layer);
        return ULNA_OK;
    default:
        return ULNA_OK;
    }
}

static bool runs_one_step_at_a_time(const ulna_session *session, const ulna_provider *provider) {
    const ulna_model *model = session->model;
    // Waiting for a device after each layer would cost too much.
    const bool checks_clock = session->whole->time_limit && !provider->device.memory_kind_count;
    return checks_clock || model->shows_outputs ||
           (model->profile && !provider->device.times_steps);
}

// Runs the first time slice of the `available` actions at `run->steps`, and sets `run->step_count`.
static ulna_status run_time_slice(ulna_session *session, ulna_run *run, size_t available,
                                  ulna_error *error) {
    ulna_action *const *actions = (ulna_action *const *)run->steps;
    const ulna_provider *provider = ulna_provider_of(actions[0]->node);
    const ulna_time_slice slice =
        ulna_begin_time_slice(actions, runs_one_step_at_a_time(session, provider) ? 1 : available);
    run->step_count = slice.count;
    ULNA_TRY(run_steps(session, run, error));
    ulna_end_time_slice(&slice);
    return ULNA_OK;
}

ulna_status ulna_execute(ulna_frame *frame, const ulna_segment *segment, ulna_error *error) {
    ulna_session *session = frame->session;
    const ulna_model *model = session->model;
    ulna_action *const *actions = (ulna_action *const *)segment->actions.items;
    for (size_t done = 0; done < segment->actions.count;) {
        ULNA_TRY(ulna_check_interrupt(session, error));
        const ulna_action *action = actions[done];
        if (action->kind == ULNA_ACTION_DENSE_COPY) {
            const ulna_tensor *copy = action->layer.outputs[0];
            ulna_state_read(ulna_state_holding(action->layer.inputs[0]), copy->data,
                            ulna_tensor_bytes(copy));
            session->whole->stats.copies++;
            done++;
            continue;
        }
        const uint64_t start = model->profile ? ulna_nanoseconds() : 0;
        ulna_run run = {1, (ulna_step *const *)(actions + done), .failed_step = SIZE_MAX};
        if (action->kind == ULNA_ACTION_BACKEND) {
            run.timed = model->profile && ulna_provider_of(action->node)->device.times_steps;
            ULNA_TRY(run_time_slice(session, &run, segment->actions.count - done, error));
        } else {
            ULNA_TRY(ulna_error_in_layer(error, run_own(session, action, error), &action->layer));
        }
        if (model->profile) {
            ulna_record_events(session, &run, start);
        }
        if (model->shows_outputs) {
            ULNA_TRY(ulna_show_outputs(session, action, error));
        }
        done += run.step_count;
    }
    return ULNA_OK;
}
