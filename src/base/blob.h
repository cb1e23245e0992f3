// Bytes with several owners: a constant's data, a mapped file, or a backend's compiled code.
// Counting owners lets weights be freed one by one as they are packed.
#ifndef ULNA_BASE_BLOB_H
#define ULNA_BASE_BLOB_H

#include <stdatomic.h>
#include <ulna/runtime.h>

typedef struct ulna_blob {
    void *data;
    size_t size;
    bool is_mapped;
    bool is_piped; // it holds a whole file, so a constant must be copied out, as from a mapping
    const struct ulna_mapped_file *file; // if ulna_blob_map_file() made it
    atomic_size_t owners;
    ulna_allocator allocator;
    void (*destroy)(void *user, void *data);
    void *user;
} ulna_blob;

// Uninitialised bytes, aligned to a cache line. NULL if there is no memory.
ulna_blob *ulna_blob_create(const ulna_allocator *allocator, size_t size);

// Takes over foreign bytes; `destroy` may be NULL. If this fails, they are destroyed at once.
ulna_blob *ulna_blob_wrap(const ulna_allocator *allocator, void *data, size_t size,
                          void (*destroy)(void *user, void *data), void *user);

// Maps a whole regular file, read-only. Errors name the path.
ulna_status ulna_blob_map_file(const ulna_allocator *allocator, const char *path, ulna_blob **blob,
                               ulna_error *error);

// Reads a pipe to its end, or until the allocator refuses.
ulna_status ulna_blob_read_pipe(const ulna_allocator *allocator, const char *path, ulna_blob **blob,
                                ulna_error *error);

// Fails if the file behind the blob has been written to since it was mapped. One that was renamed
// or deleted still has its old bytes, and passes.
ulna_status ulna_blob_check_unchanged(const ulna_blob *blob, ulna_error *error);

// Zeros that can only be read, and take no memory. NULL if there is no room for their addresses.
ulna_blob *ulna_blob_zeros(const ulna_allocator *allocator, size_t size);

// Both take NULL.
ulna_blob *ulna_blob_retain(ulna_blob *blob);
void ulna_blob_release(ulna_blob *blob);

// Gives back the pages of a mapped range that has been read. Reading it again brings them back.
void ulna_blob_evict(const ulna_blob *blob, const void *data, size_t size);

static inline bool ulna_blob_contains(const ulna_blob *blob, const void *data) {
    return (uintptr_t)data - (uintptr_t)blob->data < blob->size;
}

#endif
