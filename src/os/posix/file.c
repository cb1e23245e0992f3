#include "os/file.h"

#include "os/clock.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { SUFFIX_SIZE = 40 }; // room for what a temporary file's name ends with

ulna_status ulna_file_error(ulna_error *error, const char *action, const char *path) {
    return ULNA_FAIL(error, ULNA_IO_ERROR, "cannot %s '%s': %s", action, path, strerror(errno));
}

bool ulna_real_path(const char *path, char real[ULNA_PATH_MAX]) {
    _Static_assert(ULNA_PATH_MAX >= PATH_MAX, "realpath() may write that much");
    return realpath(path, real) != NULL;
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
    const size_t most = (size_t)1 << 30; // macOS refuses a count that is more than INT_MAX
    for (size_t done = 0; done < bytes.size;) {
        const size_t count = bytes.size - done < most ? bytes.size - done : most;
        const ssize_t written = write(fd, (const char *)bytes.data + done, count);
        if (written < 0 && errno != EINTR) {
            return false;
        }
        done += written < 0 ? 0 : (size_t)written;
    }
    return true;
}

// On macOS, fsync() leaves the data in the drive's cache. Not every file system can do better.
static bool sync_to_disk(int fd) {
#ifdef F_FULLFSYNC
    if (fcntl(fd, F_FULLFSYNC) == 0) {
        return true;
    }
#endif
    return fsync(fd) == 0;
}

// Where a write ends up.
typedef struct destination {
    char path[PATH_MAX]; // whose last part is no link
    bool exists;
    struct stat facts;
} destination;

// Unlike realpath(), it also follows a link to a file that is yet to be made.
static bool follow_links(const char *path, char followed[PATH_MAX]) {
    enum { MOST_LINKS = 40 }; // as in Linux
    char target[PATH_MAX];
    size_t kept = 0;
    for (size_t links = 0; links <= MOST_LINKS; links++) {
        if ((size_t)snprintf(followed + kept, PATH_MAX - kept, "%s", path) >= PATH_MAX - kept) {
            errno = ENAMETOOLONG;
            return false;
        }
        const ssize_t length = readlink(followed, target, sizeof target - 1);
        if (length < 0) {
            return true;
        }
        target[length] = '\0';
        kept = target[0] == '/' ? 0 : ulna_folder_length(followed);
        path = target;
    }
    errno = ELOOP;
    return false;
}

static ulna_status find_destination(const char *path, destination *found, ulna_error *error) {
    found->exists = stat(path, &found->facts) == 0;
    if ((!found->exists && errno != ENOENT) || !follow_links(path, found->path)) {
        return ulna_file_error(error, "write", path);
    }
    if (!found->exists) {
        return ULNA_OK;
    }
    if (!S_ISREG(found->facts.st_mode)) {
        return ULNA_FAIL(error, ULNA_IO_ERROR, "cannot write '%s': it is %s", path,
                         S_ISDIR(found->facts.st_mode) ? "a folder" : "not a regular file");
    }
    // A link such as /proc/self/fd/3 may lead to a file that no longer has a name.
    struct stat named;
    if (stat(found->path, &named) != 0 && errno == ENOENT) {
        return ULNA_FAIL(error, ULNA_IO_ERROR, "cannot write '%s': it is in no folder", path);
    }
    return ULNA_OK;
}

// Only root can give a file away, and some file systems have no modes, so a refusal is no failure.
// But the rights of one group must not go to another.
static void inherit_access(int fd, const struct stat *earlier) {
    const bool keeps_group =
        fchown(fd, earlier->st_uid, earlier->st_gid) == 0 || fchown(fd, -1, earlier->st_gid) == 0;
    const mode_t mode = earlier->st_mode & (S_IRWXU | S_IRWXG | S_IRWXO);
    const mode_t others_as_group = (mode & S_IRWXO) << 3;
    fchmod(fd, keeps_group ? mode : mode & (S_IRWXU | others_as_group | S_IRWXO));
}

// A folder that we may not read cannot be synced, nor can those of some file systems.
static bool sync_folder_of(const char *path) {
    char folder[PATH_MAX + 1];
    (void)snprintf(folder, sizeof folder, "%.*s.", (int)ulna_folder_length(path), path);
    const int fd = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0) {
        return errno == EACCES;
    }
    const bool is_synced = sync_to_disk(fd) || errno == EINVAL || errno == ENOTSUP;
    close(fd);
    return is_synced;
}

// The file's own name is cut short where the suffix would make it too long.
static int open_temporary(const destination *to, char name[PATH_MAX + SUFFIX_SIZE]) {
    const size_t most = ulna_folder_length(to->path) + NAME_MAX - SUFFIX_SIZE;
    (void)snprintf(name, PATH_MAX + SUFFIX_SIZE, "%.*s.%d-%" PRIx64 ".tmp", (int)most, to->path,
                   (int)getpid(), ulna_nanoseconds());
    const int fd = open(name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, to->exists ? 0600 : 0666);
    if (fd >= 0 && to->exists) {
        inherit_access(fd, &to->facts);
    }
    return fd;
}

ulna_status ulna_write_file(const char *path, const ulna_bytes *parts, size_t part_count,
                            bool durable, ulna_error *error) {
    destination to;
    ULNA_TRY(find_destination(path, &to, error));
    char temporary[PATH_MAX + SUFFIX_SIZE];
    const int fd = open_temporary(&to, temporary);
    if (fd < 0) {
        return ulna_file_error(error, "write", path);
    }
    bool written = true;
    for (size_t i = 0; written && i < part_count; i++) {
        written = write_all(fd, parts[i]);
    }
    written = written && (!durable || sync_to_disk(fd));
    written = close(fd) == 0 && written;
    if (!written || rename(temporary, to.path) != 0) {
        const ulna_status status = ulna_file_error(error, "write", path);
        unlink(temporary);
        return status;
    }
    return !durable || sync_folder_of(to.path) ? ULNA_OK
                                               : ulna_file_error(error, "sync the folder of", path);
}
