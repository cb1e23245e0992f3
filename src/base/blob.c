#include "base/blob.h"

#include "base/memory.h"
#include "base/sizes.h"
#include "os/file.h"

#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

// It lies in its blob's own allocation.
typedef struct ulna_mapped_file {
    struct stat facts;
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

static ulna_status map_descriptor(int fd, const char *path, ulna_blob *blob, ulna_error *error) {
    struct stat info;
    if (fstat(fd, &info) != 0) {
        return ulna_file_error(error, "read", path);
    }
    if (!S_ISREG(info.st_mode)) {
        return ULNA_FAIL(error, ULNA_IO_ERROR, "cannot read '%s': it is %s", path,
                         S_ISDIR(info.st_mode) ? "a folder" : "not a regular file");
    }
    if ((uint64_t)info.st_size > PTRDIFF_MAX) {
        return ULNA_FAIL(error, ULNA_LIMIT_EXCEEDED, "'%s' is too large for this machine", path);
    }
    ulna_mapped_file *file = blob->data;
    file->facts = info;
    memcpy(file->path, path, strlen(path) + 1);
    blob->file = file;
    blob->size = 0;
    if (info.st_size > 0) {
        void *data = mmap(NULL, (size_t)info.st_size, PROT_READ, MAP_PRIVATE, fd, 0);
        if (data == MAP_FAILED) {
            return ulna_file_error(error, "map", path);
        }
        blob->data = data;
        blob->size = (size_t)info.st_size;
        blob->is_mapped = true;
    }
    return ULNA_OK;
}

ulna_status ulna_blob_map_file(const ulna_allocator *allocator, const char *path, ulna_blob **blob,
                               ulna_error *error) {
    *blob = NULL;
    const int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK); // a FIFO must not block us
    if (fd < 0) {
        return ulna_file_error(error, "open", path);
    }
    ulna_blob *mapped = ulna_blob_create(allocator, sizeof(ulna_mapped_file) + strlen(path) + 1);
    const ulna_status status =
        mapped ? map_descriptor(fd, path, mapped, error) : ulna_out_of_memory(error);
    close(fd);
    if (status == ULNA_OK) {
        *blob = mapped;
    } else {
        ulna_blob_release(mapped);
    }
    return status;
}

ulna_status ulna_blob_check_unchanged(const ulna_blob *blob, ulna_error *error) {
    struct stat now;
    if (!blob->file || stat(blob->file->path, &now) != 0) {
        return ULNA_OK;
    }
    const struct stat *then = &blob->file->facts;
    if (ulna_is_same_file(&now, then) &&
        (now.st_size != then->st_size || now.st_mtim.tv_sec != then->st_mtim.tv_sec ||
         now.st_mtim.tv_nsec != then->st_mtim.tv_nsec)) {
        return ULNA_FAIL(error, ULNA_IO_ERROR, "'%s' has changed since it was read; read it again",
                         blob->file->path);
    }
    return ULNA_OK;
}

static void unmap_zeros(void *blob, void *data) {
    munmap(data, ((const ulna_blob *)blob)->size);
}

ulna_blob *ulna_blob_zeros(const ulna_allocator *allocator, size_t size) {
    ulna_blob *blob = ulna_blob_create(allocator, 0);
    void *data =
        blob ? mmap(NULL, size, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) : MAP_FAILED;
    if (data == MAP_FAILED) {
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
        munmap(blob->data, blob->size);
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
        const size_t offset = (size_t)((const char *)data - (const char *)blob->data);
        const size_t start = offset - (offset % (size_t)sysconf(_SC_PAGESIZE));
        madvise((char *)blob->data + start, offset + size - start, MADV_DONTNEED);
    }
}
