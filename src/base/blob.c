#include "base/blob.h"

#include "base/memory.h"
#include "base/sizes.h"
#include "os/mapping.h"
#include "os/pipe.h"

#include <string.h>

// It lies in its blob's own allocation.
typedef struct ulna_mapped_file {
    ulna_file_stamp stamp;
    char path[];
} ulna_mapped_file;

ulna_blob *ulna_blob_create(const ulna_allocator *allocator, size_t size) {
    const size_t header = ulna_round_up(sizeof(ulna_blob), ULNA_CACHE_LINE);
    ulna_blob *blob = ulna_allocate(allocator, ulna_size_add(header, size));
    if (blob) {
        *blob = (ulna_blob){
            .data = (char *)blob + header, .size = size, .owners = 1, .allocator = *allocator};
    }
    return blob;
}

ulna_blob *ulna_blob_wrap(const ulna_allocator *allocator, void *data, size_t size,
                          void (*destroy)(void *user, void *data), void *user) {
    ulna_blob *blob = ulna_blob_create(allocator, 0);
    if (blob) {
        blob->data = data;
        blob->size = size;
        blob->destroy = destroy;
        blob->user = user;
    } else if (destroy) {
        destroy(user, data);
    }
    return blob;
}

ulna_status ulna_blob_map_file(const ulna_allocator *allocator, const char *path, ulna_blob **blob,
                               ulna_error *error) {
    *blob = NULL;
    ulna_blob *made = ulna_blob_create(allocator, sizeof(ulna_mapped_file) + strlen(path) + 1);
    ULNA_NEED_MEMORY(made, error);
    ulna_mapped_file *file = made->data;
    ulna_bytes bytes = {0};
    const ulna_status status = ulna_mmap_file(path, &bytes, &file->stamp, error);
    if (status != ULNA_OK) {
        ulna_blob_release(made);
        return status;
    }
    memcpy(file->path, path, strlen(path) + 1);
    made->file = file;
    made->size = bytes.size;
    made->is_mapped = bytes.size > 0;
    made->data = made->is_mapped ? (void *)bytes.data : made->data;
    *blob = made;
    return ULNA_OK;
}

typedef struct growing {
    ulna_blob *blob;
    size_t filled;
} growing;

static bool append(void *user, ulna_bytes piece) {
    growing *self = user;
    if (piece.size > self->blob->size - self->filled) {
        ulna_blob *larger = ulna_blob_create(
            &self->blob->allocator, ulna_size_add(ulna_size_mul(self->filled, 2), piece.size));
        if (!larger) {
            return false;
        }
        memcpy(larger->data, self->blob->data, self->filled);
        ulna_blob_release(self->blob);
        self->blob = larger;
    }
    memcpy((char *)self->blob->data + self->filled, piece.data, piece.size);
    self->filled += piece.size;
    return true;
}

ulna_status ulna_blob_read_pipe(const ulna_allocator *allocator, const char *path, ulna_blob **blob,
                                ulna_error *error) {
    *blob = NULL;
    growing bytes = {ulna_blob_create(allocator, 0)};
    const ulna_status status =
        bytes.blob ? ulna_drain_pipe(path, append, &bytes, error) : ulna_out_of_memory(error);
    if (status != ULNA_OK) {
        ulna_blob_release(bytes.blob);
        return status;
    }
    bytes.blob->size = bytes.filled;
    bytes.blob->is_piped = true;
    *blob = bytes.blob;
    return ULNA_OK;
}

ulna_status ulna_blob_check_unchanged(const ulna_blob *blob, ulna_error *error) {
    if (blob->file && ulna_file_was_modified(blob->file->path, &blob->file->stamp)) {
        return ULNA_FAIL(error, ULNA_IO_ERROR, "'%s' has changed since it was read; read it again",
                         blob->file->path);
    }
    return ULNA_OK;
}

static void unmap_zeros(void *blob, void *data) {
    ulna_unmap(data, ((const ulna_blob *)blob)->size);
}

ulna_blob *ulna_blob_zeros(const ulna_allocator *allocator, size_t size) {
    ulna_blob *blob = ulna_blob_create(allocator, 0);
    void *data = blob ? ulna_mmap_zeros(size) : NULL;
    if (!data) {
        ulna_blob_release(blob);
        return NULL;
    }
    blob->data = data;
    blob->size = size;
    blob->destroy = unmap_zeros;
    blob->user = blob;
    return blob;
}

ulna_blob *ulna_blob_retain(ulna_blob *blob) {
    if (blob) {
        atomic_fetch_add_explicit(&blob->owners, 1, memory_order_relaxed);
    }
    return blob;
}

void ulna_blob_release(ulna_blob *blob) {
    if (!blob || atomic_fetch_sub_explicit(&blob->owners, 1, memory_order_acq_rel) != 1) {
        return;
    }
    if (blob->is_mapped) {
        ulna_unmap(blob->data, blob->size);
    } else if (blob->destroy) {
        blob->destroy(blob->user, blob->data);
    }
    const ulna_allocator allocator = blob->allocator;
    ulna_release(&allocator, blob);
}

void ulna_blob_evict(const ulna_blob *blob, const void *data, size_t size) {
    // The kernel maps pages in around each fault, so a call for less would free next to nothing.
    enum { WORTH_A_CALL = 64 * 1024 };
    if (blob && blob->is_mapped && size >= WORTH_A_CALL) {
        ulna_evict_pages(data, size);
    }
}
