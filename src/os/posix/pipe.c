#include "os/pipe.h"

#include "os/file.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

bool ulna_is_pipe(const char *path) {
    struct stat facts;
    return stat(path, &facts) == 0 && S_ISFIFO(facts.st_mode);
}

ulna_status ulna_drain_pipe(const char *path, ulna_pipe_sink *sink, void *user, ulna_error *error) {
    const int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0) {
        return ulna_file_error(error, "open", path);
    }
    char piece[16 << 10];
    ulna_status status = ULNA_OK;
    for (ssize_t count = 0; status == ULNA_OK && (count = read(fd, piece, sizeof piece)) != 0;) {
        if (count < 0) {
            status = errno == EINTR ? ULNA_OK : ulna_file_error(error, "read", path);
        } else if (!sink(user, (ulna_bytes){piece, (size_t)count})) {
            status = ULNA_FAIL(error, ULNA_OUT_OF_MEMORY, "out of memory");
        }
    }
    close(fd);
    return status;
}
