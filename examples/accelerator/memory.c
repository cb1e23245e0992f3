// The device's two kinds of memory: one that the processor can see, and one that it cannot.
#include "npu.h"

#include <string.h>

#ifndef _WIN32
#include <sys/mman.h>
#include <unistd.h>
#endif

typedef struct buffer {
    uint8_t *bytes;
    void *mapping; // of an imported descriptor; else NULL
    size_t mapping_size;
} buffer;

void *allocate(const ulna_host *host, size_t size) {
    void *memory = host->allocator.allocate(host->allocator.user, size, 64);
    return memory ? memset(memory, 0, size) : NULL;
}

void release(void *context, void *memory) {
    const ulna_host *host = context;
    host->allocator.release(host->allocator.user, memory);
}

static ulna_status create_buffer(void *session, size_t size, void **handle, void **host_address,
                                 ulna_error *error) {
    buffer *created = size < SIZE_MAX - 64 ? allocate(session, 64 + size) : NULL;
    if (!created) {
        return ULNA_FAIL(error, ULNA_OUT_OF_MEMORY, "the device is out of memory");
    }
    created->bytes = (uint8_t *)created + 64;
    *handle = created;
    *host_address = created->bytes;
    return ULNA_OK;
}

static ulna_status create_private_buffer(void *session, size_t size, void **handle,
                                         void **host_address, ulna_error *error) {
    void *hidden = NULL;
    *host_address = NULL;
    return create_buffer(session, size, handle, &hidden, error);
}

static void release_buffer(void *session, void *handle) {
#ifndef _WIN32
    const buffer *released = handle;
    if (released->mapping) {
        munmap(released->mapping, released->mapping_size);
    }
#endif
    release(session, handle);
}

#ifndef _WIN32 // which has no descriptors to import
// A real driver hands the descriptor to its kernel module.
static ulna_status import_fd(void *session, int fd, uint64_t offset, size_t size, void **handle,
                             ulna_error *error) {
    const size_t skipped = (size_t)(offset % (uint64_t)sysconf(_SC_PAGESIZE));
    uint8_t *mapping = mmap(NULL, skipped + size, PROT_READ | PROT_WRITE, MAP_SHARED, fd,
                            (off_t)(offset - skipped));
    if (mapping == MAP_FAILED) {
        return ULNA_FAIL(error, ULNA_UNSUPPORTED, "the device cannot map descriptor %d", fd);
    }
    buffer *imported = allocate(session, sizeof *imported);
    if (!imported) {
        munmap(mapping, skipped + size);
        return ULNA_FAIL(error, ULNA_OUT_OF_MEMORY, "out of memory");
    }
    *imported = (buffer){mapping + skipped, mapping, skipped + size};
    *handle = imported;
    return ULNA_OK;
}
#endif

uint8_t *device_address(const ulna_storage *storage) {
    return ((buffer *)storage->buffer)->bytes + storage->offset;
}

static ulna_status upload(void *session, const ulna_storage *to, const void *data, size_t size,
                          ulna_error *error) {
    (void)session;
    (void)error;
    memcpy(device_address(to), data, size);
    return ULNA_OK;
}

static ulna_status download(void *session, const ulna_storage *from, void *data, size_t size,
                            ulna_error *error) {
    (void)session;
    (void)error;
    memcpy(data, device_address(from), size);
    return ULNA_OK;
}

const ulna_memory_kind shared_memory = {
    .name = "npu_shared",
    .host_visible = true,
    .allocate = create_buffer,
    .release = release_buffer,
#ifndef _WIN32
    .import_fd = import_fd,
#endif
};

const ulna_memory_kind private_memory = {
    .name = "npu_private",
    .allocate = create_private_buffer,
    .release = release_buffer,
    .upload = upload,
    .download = download,
};
