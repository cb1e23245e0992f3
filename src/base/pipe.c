#include "base/pipe.h"

#include "base/file.h"
#include "base/memory.h"
#include "base/sizes.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

enum { FIRST_SIZE = 64 * 1024 };

bool ulna_is_pipe(const char *path) {
    struct stat facts;
    return stat(path, &facts) == 0 && S_ISFIFO(facts.st_mode);
}

static bool grow(const ulna_allocator *allocator, ulna_blob **blob) {
    const size_t held = *blob ? (*blob)->size : 0;
    ulna_blob *larger = ulna_blob_create(allocator, held ? ulna_size_mul(held, 2) : FIRST_SIZE);
    if (larger && held) {
        memcpy(larger->data, (*blob)->data, held);
    }
    ulna_blob_release(*blob);
    *blob = larger;
    return larger != NULL;
}

static ulna_status read_all(const ulna_allocator *allocator, int fd, const char *path,
                            ulna_blob **blob, ulna_error *error) {
    for (size_t filled = 0;;) {
        if ((!*blob || filled == (*blob)->size) && !grow(allocator, blob)) {
            return ulna_out_of_memory(error);
        }
        const ssize_t count = read(fd, (char *)(*blob)->data + filled, (*blob)->size - filled);
        if (count == 0) {
            (*blob)->size = filled;
            (*blob)->is_piped = true;
            return ULNA_OK;
        }
        if (count < 0 && errno != EINTR) {
            return ulna_file_error(error, "read", path);
        }
        filled += count < 0 ? 0 : (size_t)count;
    }
}

ulna_status ulna_read_pipe(const ulna_allocator *allocator, const char *path, ulna_blob **blob,
                           ulna_error *error) {
    *blob = NULL;
    const int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0) {
        return ulna_file_error(error, "open", path);
    }
    const ulna_status status = read_all(allocator, fd, path, blob, error);
    close(fd);
    if (status != ULNA_OK) {
        ulna_blob_release(*blob);
        *blob = NULL;
    }
    return status;
}
