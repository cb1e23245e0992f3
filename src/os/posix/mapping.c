#include "os/mapping.h"

#include "os/file.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#ifdef __APPLE__
#define MODIFIED st_mtimespec
#define DISCARD MADV_FREE // MADV_DONTNEED would keep what the pages hold
#else
#define MODIFIED st_mtim
#define DISCARD MADV_DONTNEED
#endif

static size_t offset_in_page(uint64_t position) {
    return (size_t)(position % (uint64_t)sysconf(_SC_PAGESIZE));
}

// From any offset. NULL, with errno set, if it fails.
static void *map(int fd, uint64_t offset, size_t size, int protection, int flags) {
    const size_t before = offset_in_page(offset);
    char *page = mmap(NULL, before + size, protection, flags, fd, (off_t)(offset - before));
    return page == MAP_FAILED ? NULL : page + before;
}

void ulna_unmap(void *data, size_t size) {
    const size_t before = offset_in_page((uintptr_t)data);
    munmap((char *)data - before, before + size);
}

void ulna_evict_pages(const void *data, size_t size) {
    const size_t before = offset_in_page((uintptr_t)data);
    madvise((char *)data - before, before + size, MADV_DONTNEED);
}

void ulna_discard_pages(const void *data, size_t size) {
    const size_t before = offset_in_page(0 - (uint64_t)(uintptr_t)data);
    const size_t after = offset_in_page((uintptr_t)data + size);
    if (size > before + after) {
        madvise((char *)data + before, size - before - after, DISCARD);
    }
}

void *ulna_mmap_zeros(size_t size) {
    return map(-1, 0, size, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS);
}

static ulna_file_stamp stamp_of(const struct stat *facts) {
    const uint64_t seconds = (uint64_t)facts->MODIFIED.tv_sec;
    return (ulna_file_stamp){facts->st_dev, facts->st_ino, (uint64_t)facts->st_size,
                             (seconds * 1000000000U) + (uint64_t)facts->MODIFIED.tv_nsec};
}

static ulna_status map_open_file(int fd, const char *path, ulna_bytes *bytes,
                                 ulna_file_stamp *stamp, ulna_error *error) {
    struct stat facts;
    if (fstat(fd, &facts) != 0) {
        return ulna_file_error(error, "read", path);
    }
    if (!S_ISREG(facts.st_mode)) {
        return ULNA_FAIL(error, ULNA_IO_ERROR, "cannot read '%s': it is %s", path,
                         S_ISDIR(facts.st_mode) ? "a folder" : "not a regular file");
    }
    *stamp = stamp_of(&facts);
    if (stamp->size > PTRDIFF_MAX) {
        return ULNA_FAIL(error, ULNA_LIMIT_EXCEEDED, "'%s' is too large for this machine", path);
    }
    const size_t size = (size_t)stamp->size;
    *bytes = (ulna_bytes){size ? map(fd, 0, size, PROT_READ, MAP_PRIVATE) : NULL, size};
    return bytes->data || !size ? ULNA_OK : ulna_file_error(error, "map", path);
}

ulna_status ulna_mmap_file(const char *path, ulna_bytes *bytes, ulna_file_stamp *stamp,
                           ulna_error *error) {
    const int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK); // a FIFO must not block us
    if (fd < 0) {
        return ulna_file_error(error, "open", path);
    }
    const ulna_status status = map_open_file(fd, path, bytes, stamp, error);
    close(fd);
    return status;
}

bool ulna_file_was_modified(const char *path, const ulna_file_stamp *stamp) {
    struct stat facts;
    if (stat(path, &facts) != 0) {
        return false;
    }
    const ulna_file_stamp now = stamp_of(&facts);
    return now.device == stamp->device && now.inode == stamp->inode &&
           (now.size != stamp->size || now.modified_ns != stamp->modified_ns);
}

static ulna_status descriptor_error(int fd, ulna_error *error) {
    return ULNA_FAIL(error, errno == ENOMEM ? ULNA_OUT_OF_MEMORY : ULNA_IO_ERROR,
                     "cannot map descriptor %d: %s", fd, strerror(errno));
}

// Touching a mapping past the end of its file would kill the process. A device may state no size.
static ulna_status check_range(int fd, uint64_t offset, size_t size, struct stat *facts,
                               ulna_error *error) {
    if (fstat(fd, facts) != 0) {
        return descriptor_error(fd, error);
    }
    const bool has_size = S_ISREG(facts->st_mode) || facts->st_size;
    const uint64_t length = has_size ? (uint64_t)facts->st_size : INT64_MAX;
    if (!size || size > PTRDIFF_MAX || offset > length || size > length - offset) {
        return ULNA_FAIL(error, ULNA_INVALID_ARGUMENT,
                         "descriptor %d has %" PRIu64 " bytes, so not %zu from offset %" PRIu64, fd,
                         length, size, offset);
    }
    return ULNA_OK;
}

ulna_status ulna_mmap_descriptor(int fd, uint64_t offset, size_t size, void **data,
                                 ulna_error *error) {
    struct stat facts;
    ULNA_TRY(check_range(fd, offset, size, &facts, error));
    *data = map(fd, offset, size, PROT_READ, MAP_SHARED);
    return *data ? ULNA_OK : descriptor_error(fd, error);
}

#ifdef __linux__

// From the kernel's dma-buf interface, whose header not every toolchain has.
#define DMA_BUF_SYNC _IOW('b', 0, uint64_t)
enum { SYNC_READ = 1, SYNC_WRITE = 2, SYNC_END = 4 };

static bool sync_dma_buf(const ulna_shared_memory *memory, int fd, bool is_start) {
    uint64_t flags =
        SYNC_READ | (memory->is_read_only ? 0 : SYNC_WRITE) | (is_start ? 0 : SYNC_END);
    int result = 0;
    do {
        result = ioctl(fd, DMA_BUF_SYNC, &flags);
    } while (result != 0 && (errno == EINTR || errno == EAGAIN));
    return result == 0;
}

#else

static bool sync_dma_buf(const ulna_shared_memory *memory, int fd, bool is_start) {
    (void)memory, (void)fd, (void)is_start;
    return false;
}

#endif

ulna_status ulna_shared_memory_open(ulna_shared_memory *memory, int fd, uint64_t offset,
                                    size_t size, ulna_error *error) {
    struct stat facts;
    ULNA_TRY(check_range(fd, offset, size, &facts, error));
    *memory = (ulna_shared_memory){map(fd, offset, size, PROT_READ | PROT_WRITE, MAP_SHARED), size};
    if (!memory->data && (errno == EACCES || errno == EPERM)) {
        memory->is_read_only = true;
        memory->data = map(fd, offset, size, PROT_READ, MAP_SHARED);
    }
    if (!memory->data) {
        return descriptor_error(fd, error);
    }
    if (!S_ISREG(facts.st_mode) && sync_dma_buf(memory, fd, true) &&
        sync_dma_buf(memory, fd, false)) {
        memory->dma_buf = fcntl(fd, F_DUPFD_CLOEXEC, 0);
        memory->is_dma_buf = memory->dma_buf >= 0;
    }
    return ULNA_OK;
}

void ulna_shared_memory_close(const ulna_shared_memory *memory) {
    if (memory->data) {
        ulna_unmap(memory->data, memory->size);
    }
    if (memory->is_dma_buf) {
        close(memory->dma_buf);
    }
}

void ulna_shared_memory_sync(const ulna_shared_memory *memory, bool is_start) {
    if (memory->is_dma_buf) {
        sync_dma_buf(memory, memory->dma_buf, is_start);
    }
}
