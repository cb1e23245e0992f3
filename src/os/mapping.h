// Mapping files, descriptors and zeros into memory. ulna_unmap() undoes each ulna_mmap_*().
#ifndef ULNA_OS_MAPPING_H
#define ULNA_OS_MAPPING_H

#include <ulna/layer.h>

// Which file a path led to, and its size and modification time then.
typedef struct ulna_file_stamp {
    uint64_t device, inode, size, modified_ns;
} ulna_file_stamp;

// A whole regular file, read-only. An empty one gives no mapping, and a size of 0.
ulna_status ulna_mmap_file(const char *path, ulna_bytes *bytes, ulna_file_stamp *stamp,
                           ulna_error *error);

// Whether `path` still leads to the stamped file, and that has been written to since.
bool ulna_file_was_modified(const char *path, const ulna_file_stamp *stamp);

// Read-only, from any offset. A range that is not within the file is ULNA_INVALID_ARGUMENT.
ulna_status ulna_mmap_descriptor(int fd, uint64_t offset, size_t size, void **data,
                                 ulna_error *error);

// Read-only zeros, which take no memory. NULL if there is no room for their addresses.
void *ulna_mmap_zeros(size_t size);

void ulna_unmap(void *data, size_t size);

// Gives back the pages that hold a range of a mapped file. Reading it again brings them back.
void ulna_evict_pages(const void *data, size_t size);

// Gives back the pages that lie wholly within some allocated bytes, whose values are then
// undefined.
void ulna_discard_pages(const void *data, size_t size);

// A range of a descriptor, mapped for writing too if it allows that. `{0}` is a closed one.
typedef struct ulna_shared_memory {
    void *data;
    size_t size;
    bool is_read_only;
    bool is_dma_buf;
    int dma_buf; // our own copy of the descriptor
} ulna_shared_memory;

ulna_status ulna_shared_memory_open(ulna_shared_memory *memory, int fd, uint64_t offset,
                                    size_t size, ulna_error *error);
void ulna_shared_memory_close(const ulna_shared_memory *memory);

// A dma-buf must be told when the processor starts and stops using its mapping.
void ulna_shared_memory_sync(const ulna_shared_memory *memory, bool is_start);

#endif
