// Inputs and outputs: taking them from the caller, and using the caller's memory where it lies.
#include "base/errors.h"
#include "base/sizes.h"
#include "graph/shapes.h"
#include "runtime/session.h"

static const char misaligned[] = "its address is not aligned as its type and the backends need";
static const char not_importable[] =
    "a backend works in memory of its own, and could not import it";
static const char not_visible[] =
    "it is a device's buffer, and the host or another device needs the data";
static const char not_computed[] =
    "no kernel writes it in place: it is an input, a constant, another output, or sized by the run";

ulna_status ulna_check_feed(const ulna_tensor *stored, const ulna_shape *given, ulna_shape *current,
                            ulna_bytes data, bool may_be_larger, ulna_error *error) {
    const ulna_tensor fed = {.type = stored->type, .shape = given ? *given : *current};
    if (ulna_check_shape(&fed.shape, error) != ULNA_OK || !ulna_shape_is_known(&fed.shape)) {
        return ULNA_FAIL(error, ULNA_INVALID_ARGUMENT,
                         "'%s' needs a shape with every dimension, of a size "
                         "that memory can hold, not %s",
                         stored->name, ulna_shape_text(&fed.shape).text);
    }
    if (!ulna_shapes_agree(&fed.shape, &stored->shape)) {
        return ULNA_FAIL(
            error, ULNA_INVALID_ARGUMENT,
            "'%s' takes shape %s, not %s; to change that, give its shape when optimising",
            stored->name, ulna_shape_text(&stored->shape).text, ulna_shape_text(&fed.shape).text);
    }
    if (ulna_check_scale_count(&fed.shape, &stored->quantization, error) != ULNA_OK) {
        return ulna_error_within(error, ULNA_INVALID_ARGUMENT, "'%s'", stored->name);
    }
    const size_t wanted = ulna_tensor_bytes(&fed);
    if (data.size < wanted || (data.size > wanted && !may_be_larger) || (wanted && !data.data)) {
        return ULNA_FAIL(error, ULNA_INVALID_ARGUMENT,
                         "'%s' is %s%s, which is %zu bytes, but %zu were given", stored->name,
                         ulna_type_name(fed.type), ulna_shape_text(&fed.shape).text, wanted,
                         data.data ? data.size : 0);
    }
    *current = fed.shape;
    return ULNA_OK;
}

static ulna_status check_index(size_t index, size_t count, const char *side, ulna_error *error) {
    if (index == SIZE_MAX) {
        return ULNA_FAIL(error, ULNA_INVALID_ARGUMENT, "the model has no %s of that name", side);
    }
    return index < count ? ULNA_OK
                         : ULNA_FAIL(error, ULNA_INVALID_ARGUMENT,
                                     "there is no %s %zu; the model has %zu", side, index, count);
}

static void unbind(ulna_binding *binding) {
    ulna_buffer_unwrap(&binding->pointer);
    binding->buffer = NULL;
}

// On success the input is unbound, and has its new shape.
static ulna_status accept_input(ulna_session *session, size_t index, ulna_bytes data,
                                const ulna_shape *shape, bool may_be_larger, ulna_error *error) {
    ULNA_TRY(check_index(index, ulna_model_input_count(session->model), "input", error));
    ulna_binding *input = &session->inputs[index];
    ULNA_TRY(ulna_check_feed(ulna_model_input(session->model, index)->tensor, shape,
                             &input->tensor.shape, data, may_be_larger, error));
    unbind(input);
    input->is_set = true;
    return ULNA_OK;
}

ulna_status ulna_session_set_input(ulna_session *session, size_t index, const void *data,
                                   size_t size, const ulna_shape *shape, ulna_error *error) {
    ULNA_TRY(accept_input(session, index, (ulna_bytes){data, size}, shape, false, error));
    const ulna_status status =
        ulna_block_fill(session, &session->inputs[index].own, data, size, error);
    session->inputs[index].is_set = status == ULNA_OK;
    return status;
}

static void bind_pointer(ulna_session *session, ulna_binding *binding, void *data, size_t size) {
    ulna_buffer_wrap(session, &binding->pointer, data, size);
    binding->buffer = &binding->pointer;
}

ulna_status ulna_session_bind_input(ulna_session *session, size_t index, const void *data,
                                    size_t size, const ulna_shape *shape, ulna_error *error) {
    if (!size) {
        return ulna_session_set_input(session, index, data, size, shape, error);
    }
    ULNA_TRY(accept_input(session, index, (ulna_bytes){data, size}, shape, false, error));
    bind_pointer(session, &session->inputs[index], (void *)data, size);
    return ULNA_OK;
}

ulna_status ulna_session_bind_output(ulna_session *session, size_t index, void *data, size_t size,
                                     ulna_error *error) {
    ULNA_TRY(check_index(index, ulna_model_output_count(session->model), "output", error));
    unbind(&session->outputs[index]);
    if (data) {
        bind_pointer(session, &session->outputs[index], data, size);
    }
    return ULNA_OK;
}

static ulna_status check_owner(const ulna_session *session, const ulna_buffer *buffer,
                               ulna_error *error) {
    return buffer && buffer->session->whole == session->whole
               ? ULNA_OK
               : ULNA_FAIL(error, ULNA_INVALID_ARGUMENT, "the buffer is not one of this session's");
}

ulna_status ulna_session_bind_input_buffer(ulna_session *session, size_t index, ulna_buffer *buffer,
                                           const ulna_shape *shape, ulna_error *error) {
    ULNA_TRY(check_owner(session, buffer, error));
    ULNA_TRY(accept_input(session, index, (ulna_bytes){buffer, buffer->size}, shape, true, error));
    session->inputs[index].buffer = buffer;
    return ULNA_OK;
}

ulna_status ulna_session_bind_output_buffer(ulna_session *session, size_t index,
                                            ulna_buffer *buffer, ulna_error *error) {
    ULNA_TRY(check_owner(session, buffer, error));
    if (buffer->shared.is_read_only) {
        return ULNA_FAIL(error, ULNA_INVALID_ARGUMENT,
                         "an output's buffer must be open for writing");
    }
    ULNA_TRY(ulna_session_bind_output(session, index, NULL, 0, error));
    session->outputs[index].buffer = buffer;
    return ULNA_OK;
}

static bool is_aligned(const ulna_session *session, const void *data, ulna_type type) {
    const size_t alignment =
        ulna_max_size(session->model->alignment, ulna_divide_up(ulna_type_bits(type), 8));
    return ((uintptr_t)data & (alignment - 1)) == 0;
}

// The buffer as a tensor like `like`: by its host address, or else its one handle.
static ulna_tensor as_tensor(const ulna_buffer *buffer, const ulna_tensor *like) {
    ulna_tensor tensor = *like;
    const size_t memory = buffer->data ? 0 : (size_t)__builtin_ctz(buffer->seen);
    tensor.data = buffer->data;
    tensor.storage =
        (ulna_storage){buffer->session->model->memories[memory].kind, buffer->handles[memory]};
    return tensor;
}

// Whether all who read the input take it from the buffer's own kind of memory.
static bool stays_on_device(const ulna_tensor *input, const ulna_buffer *buffer) {
    const ulna_memory_kind *kind = as_tensor(buffer, input).storage.kind;
    for (const ulna_use *use = ulna_value_of(input)->uses; use; use = use->next) {
        const ulna_node *node = use->node;
        if (!node || !((node->def->flags & ULNA_READS_SHAPES) ||
                       (node->layer.op == ULNA_OP_COPY &&
                        node->layer.outputs[0]->storage.kind == kind && !kind->host_visible))) {
            return false;
        }
    }
    return true;
}

static ulna_status feed_input(ulna_session *session, size_t index, ulna_slot *slot,
                              ulna_error *error) {
    ulna_binding *input = &session->inputs[index];
    const ulna_buffer *buffer = input->buffer;
    const ulna_tensor *stored = ulna_model_input(session->model, index)->tensor;
    input->copy_reason = NULL;
    slot->buffer = buffer;
    if (!input->is_set && stored->reader_count && ulna_shape_count(&input->tensor.shape) != 0) {
        return ULNA_FAIL(error, ULNA_INVALID_ARGUMENT, "input '%s' has not been set", stored->name);
    }
    if (buffer && (buffer->data ? is_aligned(session, buffer->data, stored->type)
                                : stays_on_device(stored, buffer))) {
        slot->data = buffer->data;
        return ULNA_OK;
    }
    if (buffer || !input->is_set) {
        ULNA_TRY(ulna_block_reserve(session, &input->own, 0,
                                    buffer ? ulna_tensor_bytes(&input->tensor) : 0, error));
    }
    slot->data = input->tensor.data = input->own.data;
    if (!buffer) {
        return ULNA_OK;
    }
    input->copy_reason = buffer->data ? misaligned : not_visible;
    const ulna_tensor outside = as_tensor(buffer, &input->tensor);
    return ulna_copy_tensor(session, &input->tensor, &outside, error);
}

ulna_status ulna_feed_inputs(ulna_session *session, ulna_frame *frame, ulna_error *error) {
    for (size_t i = 0; i < ulna_model_input_count(session->model); i++) {
        frame->sources[i].tensor.shape = session->inputs[i].tensor.shape;
        ULNA_TRY(feed_input(session, i, frame->sources[i].slot, error));
    }
    for (size_t i = 0; i < ulna_model_output_count(session->model); i++) {
        session->outputs[i].copy_reason = NULL;
    }
    return ULNA_OK;
}

void ulna_redirect(ulna_session *session, ulna_slot *slot) {
    ulna_binding *binding =
        slot->input ? &session->inputs[slot->input - 1] : &session->outputs[slot->output - 1];
    const ulna_buffer *buffer = binding->buffer;
    if (!buffer || buffer->size < slot->size) {
        return;
    }
    const ulna_memory_kind *kind = slot->storage.kind;
    const ulna_port *port = slot->input ? ulna_model_input(session->model, slot->input - 1)
                                        : ulna_model_output(session->model, slot->output - 1);
    if (kind && !ulna_has_bit(buffer->seen, slot->memory)) {
        binding->copy_reason = not_importable;
    } else if (ulna_is_host_visible(kind) && !buffer->data) {
        return;
    } else if (buffer->data && !is_aligned(session, buffer->data, port->tensor->type)) {
        binding->copy_reason = misaligned;
    } else {
        slot->buffer = buffer;
        slot->data = ulna_is_host_visible(kind) ? buffer->data : NULL;
        slot->storage = (ulna_storage){kind, buffer->handles[slot->memory]};
    }
}

static ulna_status deliver(ulna_session *session, ulna_binding *output, const ulna_tensor *result,
                           ulna_error *error) {
    const ulna_buffer *buffer = output->buffer;
    const ulna_slot *slot = ulna_slot_of(result);
    if (ulna_tensor_bytes(result) > buffer->size) {
        output->tensor.data = NULL;
        return ULNA_FAIL(error, ULNA_BUFFER_TOO_SMALL,
                         "output '%s' is %s%s, which is %zu bytes, but its buffer has %zu",
                         output->tensor.name, ulna_type_name(result->type),
                         ulna_shape_text(&result->shape).text, ulna_tensor_bytes(result),
                         buffer->size);
    }
    output->tensor = as_tensor(buffer, &output->tensor);
    if (slot && slot->buffer == buffer) {
        return ULNA_OK;
    }
    if (!output->copy_reason) {
        output->copy_reason = buffer->data ? not_computed : not_visible;
    }
    return ulna_copy_tensor(session, &output->tensor, result, error);
}

ulna_status ulna_deliver_outputs(ulna_session *session, const ulna_frame *frame,
                                 ulna_error *error) {
    const size_t count = ulna_model_output_count(session->model);
    for (size_t i = 0; i < count; i++) {
        session->outputs[i].tensor = *frame->results[i];
        session->outputs[i].tensor.name = ulna_model_output(session->model, i)->name;
    }
    session->has_outputs = true;
    for (size_t i = 0; i < count; i++) {
        if (session->outputs[i].buffer && !ulna_is_dead(frame->results[i])) {
            ULNA_TRY(deliver(session, &session->outputs[i], frame->results[i], error));
        }
    }
    return ULNA_OK;
}

const char *ulna_session_input_copy_reason(const ulna_session *session, size_t index) {
    return index < ulna_model_input_count(session->model) ? session->inputs[index].copy_reason
                                                          : NULL;
}

const char *ulna_session_output_copy_reason(const ulna_session *session, size_t index) {
    return index < ulna_model_output_count(session->model) ? session->outputs[index].copy_reason
                                                           : NULL;
}
