#include "os/mapping.h"

#include "os/windows/win32.h"

enum { PAGE = 4096 };

// Of the whole file, or of so many zeros if that is INVALID_HANDLE_VALUE. NULL if it fails.
static void *map(HANDLE file, uint64_t size) {
    HANDLE section =
        CreateFileMappingW(file, NULL, PAGE_READONLY, (DWORD)(size >> 32), (DWORD)size, NULL);
    if (!section) {
        return NULL;
    }
    void *view = MapViewOfFile(section, FILE_MAP_READ, 0, 0, 0);
    const DWORD reason = GetLastError();
    CloseHandle(section);
    SetLastError(reason);
    return view;
}

void ulna_unmap(void *data, size_t size) {
    (void)size;
    UnmapViewOfFile(data);
}

// Unlocking pages that are not locked takes them out of the working set.
void ulna_evict_pages(const void *data, size_t size) {
    VirtualUnlock((void *)data, size);
}

void ulna_discard_pages(const void *data, size_t size) {
    const size_t before = (0 - (uintptr_t)data) % PAGE;
    const size_t after = ((uintptr_t)data + size) % PAGE;
    if (size > before + after) {
        VirtualAlloc((char *)data + before, size - before - after, MEM_RESET, PAGE_READWRITE);
        ulna_evict_pages((const char *)data + before, size - before - after);
    }
}

void *ulna_mmap_zeros(size_t size) {
    return map(INVALID_HANDLE_VALUE, size);
}

static uint64_t join(DWORD high, DWORD low) {
    return ((uint64_t)high << 32) | low;
}

static bool read_stamp(HANDLE file, ulna_file_stamp *stamp) {
    enum { NANOSECONDS_IN_A_TICK = 100 };
    BY_HANDLE_FILE_INFORMATION facts;
    if (!GetFileInformationByHandle(file, &facts)) {
        return false;
    }
    const FILETIME modified = facts.ftLastWriteTime;
    *stamp = (ulna_file_stamp){
        .device = facts.dwVolumeSerialNumber,
        .inode = join(facts.nFileIndexHigh, facts.nFileIndexLow),
        .size = join(facts.nFileSizeHigh, facts.nFileSizeLow),
        .modified_ns =
            join(modified.dwHighDateTime, modified.dwLowDateTime) * NANOSECONDS_IN_A_TICK,
    };
    return true;
}

static ulna_status map_open_file(HANDLE file, const char *path, ulna_bytes *bytes,
                                 ulna_file_stamp *stamp, ulna_error *error) {
    ULNA_TRY(ulna_check_regular(file, "read", path, error));
    if (!read_stamp(file, stamp)) {
        return ulna_file_error(error, "read", path);
    }
    *bytes = (ulna_bytes){stamp->size ? map(file, stamp->size) : NULL, stamp->size};
    return bytes->data || !bytes->size ? ULNA_OK : ulna_file_error(error, "map", path);
}

ulna_status ulna_mmap_file(const char *path, ulna_bytes *bytes, ulna_file_stamp *stamp,
                           ulna_error *error) {
    HANDLE file = ulna_open_existing(path, GENERIC_READ);
    if (file == INVALID_HANDLE_VALUE) {
        return ulna_file_error(error, "open", path);
    }
    const ulna_status status = map_open_file(file, path, bytes, stamp, error);
    CloseHandle(file);
    return status;
}

bool ulna_file_was_modified(const char *path, const ulna_file_stamp *stamp) {
    HANDLE file = ulna_open_existing(path, FILE_READ_ATTRIBUTES);
    if (file == INVALID_HANDLE_VALUE) {
        return false;
    }
    ulna_file_stamp now;
    const bool is_read = read_stamp(file, &now);
    CloseHandle(file);
    return is_read && now.device == stamp->device && now.inode == stamp->inode &&
           (now.size != stamp->size || now.modified_ns != stamp->modified_ns);
}

// ---- Descriptors, which here mean something only to the copy of the C library that gave them

static ulna_status refuse_descriptor(int fd, ulna_error *error) {
    return ULNA_FAIL(error, ULNA_UNSUPPORTED,
                     "cannot map descriptor %d on Windows: map it yourself, and give the address",
                     fd);
}

ulna_status ulna_mmap_descriptor(int fd, uint64_t offset, size_t size, void **data,
                                 ulna_error *error) {
    (void)offset, (void)size, (void)data;
    return refuse_descriptor(fd, error);
}

ulna_status ulna_shared_memory_open(ulna_shared_memory *memory, int fd, uint64_t offset,
                                    size_t size, ulna_error *error) {
    (void)memory, (void)offset, (void)size;
    return refuse_descriptor(fd, error);
}

void ulna_shared_memory_close(const ulna_shared_memory *memory) {
    (void)memory;
}

void ulna_shared_memory_sync(const ulna_shared_memory *memory, bool is_start) {
    (void)memory, (void)is_start;
}
