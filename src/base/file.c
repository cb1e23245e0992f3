#include "base/file.h"

#include "base/clock.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

ulna_status ulna_file_error(ulna_error *error, const char *action, const char *path) {
    return ULNA_FAIL(error, ULNA_IO_ERROR, "cannot %s '%s': %s", action, path, strerror(errno));
}

ulna_status ulna_make_folder(const char *path, ulna_error *error) {
    char partial[PATH_MAX];
    if ((size_t)snprintf(partial, sizeof partial, "%s/", path) >= sizeof partial) {
        errno = ENAMETOOLONG;
        return ulna_file_error(error, "make the folder", path);
    }
    for (char *slash = strchr(partial + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        if (mkdir(partial, 0777) != 0 && errno != EEXIST) {
            return ulna_file_error(error, "make the folder", partial);
        }
        *slash = '/';
    }
    return ULNA_OK;
}

static bool write_all(int fd, ulna_bytes bytes) {
    for (size_t done = 0; done < bytes.size;) {
        const ssize_t written = write(fd, (const char *)bytes.data + done, bytes.size - done);
        if (written < 0 && errno != EINTR) {
            return false;
        }
        done += written < 0 ? 0 : (size_t)written;
    }
    return true;
}

ulna_status ulna_write_file(const char *path, const ulna_bytes *parts, size_t part_count,
                            bool durable, ulna_error *error) {
    char temporary[PATH_MAX + 48];
    (void)snprintf(temporary, sizeof temporary, "%s.%d-%" PRIx64 ".tmp", path, (int)getpid(),
                   ulna_nanoseconds());
    const int fd = open(temporary, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (fd < 0) {
        return ulna_file_error(error, "write", path);
    }
    bool written = true;
    for (size_t i = 0; written && i < part_count; i++) {
        written = write_all(fd, parts[i]);
    }
    written = written && (!durable || fsync(fd) == 0);
    written = close(fd) == 0 && written;
    if (written && rename(temporary, path) == 0) {
        return ULNA_OK;
    }
    const ulna_status status = ulna_file_error(error, "write", path);
    unlink(temporary);
    return status;
}
