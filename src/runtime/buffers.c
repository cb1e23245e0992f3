// The caller's memory, made known to the host and to each backend that can import it.
#include "runtime/session.h"

#include <string.h>

// A backend that cannot import it gets copies instead. `fd` may be -1.
static void import(ulna_buffer *buffer, int fd, uint64_t offset) {
    const ulna_model *model = buffer->session->model;
    for (size_t i = 1; i < model->memory_count; i++) {
        const ulna_memory_kind *kind = model->memories[i].kind;
        void *context = ulna_memory_context(buffer->session, i);
        ulna_error unwanted;
        if ((fd >= 0 && kind->import_fd &&
             !kind->import_fd(context, fd, offset, buffer->size, &buffer->handles[i], &unwanted)) ||
            (kind->import_host && !kind->import_host(context, buffer->data, buffer->size,
                                                     &buffer->handles[i], &unwanted))) {
            buffer->imported |= (uint32_t)ULNA_BIT(i);
        }
    }
    buffer->seen = buffer->imported;
}

void ulna_buffer_wrap(ulna_session *session, ulna_buffer *buffer, void *data, size_t size) {
    *buffer = (ulna_buffer){session, data, size};
    if (size) {
        import(buffer, -1, 0);
    }
}

void ulna_buffer_unwrap(ulna_buffer *buffer) {
    for (size_t i = 1; buffer->imported >> i; i++) {
        if (ulna_has_bit(buffer->imported, i)) {
            buffer->session->model->memories[i].kind->release(
                ulna_memory_context(buffer->session, i), buffer->handles[i]);
        }
    }
    buffer->imported = buffer->seen = 0;
}

void ulna_sync_buffers(const ulna_session *session, bool is_start) {
    const size_t inputs = ulna_model_input_count(session->model);
    for (size_t i = 0;
         session->whole->buffers && i < inputs + ulna_model_output_count(session->model); i++) {
        const ulna_buffer *buffer =
            i < inputs ? session->inputs[i].buffer : session->outputs[i - inputs].buffer;
        if (buffer) {
            ulna_shared_memory_sync(&buffer->shared, is_start);
        }
    }
}

static ulna_buffer *new_buffer(ulna_session *session, size_t size) {
    ulna_buffer *buffer = ulna_allocate(session->allocator, sizeof *buffer);
    if (buffer) {
        *buffer = (ulna_buffer){session, .size = size, .next = session->whole->buffers};
        session->whole->buffers = buffer;
    }
    return buffer;
}

ulna_status ulna_buffer_from_fd(ulna_session *session, int fd, uint64_t offset, size_t size,
                                ulna_buffer **buffer, ulna_error *error) {
    *buffer = new_buffer(session, size);
    const ulna_status status =
        *buffer ? ulna_shared_memory_open(&(*buffer)->shared, fd, offset, size, error)
                : ulna_out_of_memory(error);
    if (status == ULNA_OK) {
        (*buffer)->data = (*buffer)->shared.data;
        import(*buffer, fd, offset);
    } else {
        ulna_buffer_free(*buffer);
        *buffer = NULL;
    }
    return status;
}

ulna_status ulna_buffer_from_handle(ulna_session *session, const char *memory_kind, void *handle,
                                    size_t size, ulna_buffer **buffer, ulna_error *error) {
    const ulna_model *model = session->model;
    *buffer = NULL;
    for (size_t i = 1; i < model->memory_count; i++) {
        const ulna_memory_kind *kind = model->memories[i].kind;
        if (strcmp(kind->name, memory_kind) == 0 && kind->upload && kind->download) {
            *buffer = new_buffer(session, size);
            ULNA_NEED_MEMORY(*buffer, error);
            (*buffer)->handles[i] = handle;
            (*buffer)->seen = (uint32_t)ULNA_BIT(i);
            return ULNA_OK;
        }
    }
    return ULNA_FAIL(error, ULNA_INVALID_ARGUMENT,
                     "none of the model's backends takes handles to '%s' memory", memory_kind);
}

static void forget(ulna_session *part, ulna_binding *bindings, size_t count,
                   const ulna_buffer *buffer) {
    for (size_t i = 0; i < count; i++) {
        if (bindings[i].buffer == buffer) {
            bindings[i].buffer = NULL;
            bindings[i].is_set = false;
            part->has_outputs = false;
        }
    }
}

void ulna_buffer_free(ulna_buffer *buffer) {
    if (!buffer) {
        return;
    }
    ulna_session *session = buffer->session;
    for (ulna_session *part = session->whole->parts; part; part = part->next) {
        forget(part, part->inputs, ulna_model_input_count(part->model), buffer);
        forget(part, part->outputs, ulna_model_output_count(part->model), buffer);
    }
    ulna_buffer **link = &session->whole->buffers;
    while (*link != buffer) {
        link = &(*link)->next;
    }
    *link = buffer->next;
    ulna_buffer_unwrap(buffer);
    ulna_shared_memory_close(&buffer->shared);
    ulna_release(session->allocator, buffer);
}
