// The caller's memory, made known to the host and to each backend that can import it.
#include "runtime/session.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

// From the kernel's dma-buf interface, whose header not every toolchain has.
#define DMA_BUF_SYNC _IOW('b', 0, uint64_t)
enum { SYNC_READ = 1, SYNC_WRITE = 2, SYNC_END = 4 };

static void *context_of(const ulna_buffer *buffer, size_t memory) {
    return buffer->session->contexts[buffer->session->model->memories[memory].provider->index];
}

// A backend that cannot import it gets copies instead. `fd` may be -1.
static void import(ulna_buffer *buffer, int fd, uint64_t offset) {
    const ulna_model *model = buffer->session->model;
    for (size_t i = 1; i < model->memory_count; i++) {
        const ulna_memory_kind *kind = model->memories[i].kind;
        void *context = context_of(buffer, i);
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
    *buffer = (ulna_buffer){session, data, size, .sync_fd = -1};
    if (size) {
        import(buffer, -1, 0);
    }
}

void ulna_buffer_unwrap(ulna_buffer *buffer) {
    for (size_t i = 1; buffer->imported >> i; i++) {
        if (ulna_has_bit(buffer->imported, i)) {
            buffer->session->model->memories[i].kind->release(context_of(buffer, i),
                                                              buffer->handles[i]);
        }
    }
    buffer->imported = buffer->seen = 0;
}

static bool sync_buffer(const ulna_buffer *buffer, int fd, bool is_start) {
    uint64_t flags =
        SYNC_READ | (buffer->is_read_only ? 0 : SYNC_WRITE) | (is_start ? 0 : SYNC_END);
    int result = 0;
    do {
        result = ioctl(fd, DMA_BUF_SYNC, &flags);
    } while (result != 0 && (errno == EINTR || errno == EAGAIN));
    return result == 0;
}

// A dma-buf must be told when the processor starts and stops using its mapping.
void ulna_sync_buffers(const ulna_session *session, bool is_start) {
    const size_t inputs = ulna_model_input_count(session->model);
    for (size_t i = 0; session->buffers && i < inputs + ulna_model_output_count(session->model);
         i++) {
        const ulna_buffer *buffer =
            i < inputs ? session->inputs[i].buffer : session->outputs[i - inputs].buffer;
        if (buffer && buffer->sync_fd >= 0) {
            sync_buffer(buffer, buffer->sync_fd, is_start);
        }
    }
}

static ulna_buffer *new_buffer(ulna_session *session, size_t size) {
    ulna_buffer *buffer = ulna_allocate(session->allocator, sizeof *buffer);
    if (buffer) {
        *buffer = (ulna_buffer){session, .size = size, .sync_fd = -1, .next = session->buffers};
        session->buffers = buffer;
    }
    return buffer;
}

static ulna_status map(ulna_buffer *buffer, int fd, uint64_t offset, ulna_error *error) {
    struct stat info;
    if (fstat(fd, &info) != 0) {
        return ULNA_FAIL(error, ULNA_IO_ERROR, "cannot use descriptor %d: %s", fd, strerror(errno));
    }
    // Touching a mapping past the end of its file would kill the process.
    const uint64_t length =
        S_ISREG(info.st_mode) || info.st_size ? (uint64_t)info.st_size : INT64_MAX;
    if (!buffer->size || offset > length || buffer->size > length - offset) {
        return ULNA_FAIL(error, ULNA_INVALID_ARGUMENT,
                         "descriptor %d has %llu bytes, so not %zu from offset %llu", fd,
                         (unsigned long long)length, buffer->size, (unsigned long long)offset);
    }
    const size_t lead = (size_t)(offset % (uint64_t)sysconf(_SC_PAGESIZE));
    const off_t start = (off_t)(offset - lead);
    char *data = mmap(NULL, lead + buffer->size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, start);
    buffer->is_read_only = data == MAP_FAILED && (errno == EACCES || errno == EPERM);
    if (buffer->is_read_only) {
        data = mmap(NULL, lead + buffer->size, PROT_READ, MAP_SHARED, fd, start);
    }
    if (data == MAP_FAILED) {
        return ULNA_FAIL(error, ULNA_IO_ERROR, "cannot map descriptor %d: %s", fd, strerror(errno));
    }
    buffer->mapping = (ulna_bytes){data, lead + buffer->size};
    buffer->data = data + lead;
    if (!S_ISREG(info.st_mode) && sync_buffer(buffer, fd, true) && sync_buffer(buffer, fd, false)) {
        buffer->sync_fd = fcntl(fd, F_DUPFD_CLOEXEC, 0);
    }
    return ULNA_OK;
}

ulna_status ulna_buffer_from_fd(ulna_session *session, int fd, uint64_t offset, size_t size,
                                ulna_buffer **buffer, ulna_error *error) {
    *buffer = new_buffer(session, size);
    const ulna_status status =
        *buffer ? map(*buffer, fd, offset, error) : ulna_out_of_memory(error);
    if (status == ULNA_OK) {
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
            if (!*buffer) {
                return ulna_out_of_memory(error);
            }
            (*buffer)->handles[i] = handle;
            (*buffer)->seen = (uint32_t)ULNA_BIT(i);
            return ULNA_OK;
        }
    }
    return ULNA_FAIL(error, ULNA_INVALID_ARGUMENT,
                     "none of the model's backends takes handles to '%s' memory", memory_kind);
}

static void forget(ulna_binding *bindings, size_t count, const ulna_buffer *buffer) {
    for (size_t i = 0; i < count; i++) {
        if (bindings[i].buffer == buffer) {
            bindings[i].buffer = NULL;
            bindings[i].is_set = false;
            buffer->session->has_outputs = false;
        }
    }
}

void ulna_buffer_free(ulna_buffer *buffer) {
    if (!buffer) {
        return;
    }
    ulna_session *session = buffer->session;
    forget(session->inputs, ulna_model_input_count(session->model), buffer);
    forget(session->outputs, ulna_model_output_count(session->model), buffer);
    ulna_buffer **link = &session->buffers;
    while (*link != buffer) {
        link = &(*link)->next;
    }
    *link = buffer->next;
    ulna_buffer_unwrap(buffer);
    if (buffer->mapping.data) {
        munmap((void *)buffer->mapping.data, buffer->mapping.size);
    }
    if (buffer->sync_fd >= 0) {
        close(buffer->sync_fd);
    }
    ulna_release(session->allocator, buffer);
}
