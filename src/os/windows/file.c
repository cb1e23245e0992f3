// Making folders, and replacing files.
#include "os/clock.h"
#include "os/windows/win32.h"

#include <inttypes.h>
#include <string.h>
#include <wchar.h>

// It tries the deepest folder first, since a drive or a share cannot be made.
static bool make_folders(wchar_t *path) {
    const DWORD attributes = GetFileAttributesW(path);
    if (attributes != INVALID_FILE_ATTRIBUTES && (attributes & FILE_ATTRIBUTE_DIRECTORY)) {
        return true;
    }
    wchar_t *slash = wcsrchr(path, L'\\');
    if (slash) {
        *slash = L'\0';
        make_folders(path); // if that fails, so does this
        *slash = L'\\';
    }
    return CreateDirectoryW(path, NULL) || GetLastError() == ERROR_ALREADY_EXISTS;
}

ulna_status ulna_make_folder(const char *path, ulna_error *error) {
    wchar_t wide[ULNA_PATH_MAX];
    return ulna_wide_path(path, wide) && make_folders(wide)
               ? ULNA_OK
               : ulna_file_error(error, "make the folder", path);
}

// Where a write ends up.
typedef struct destination {
    char path[ULNA_PATH_MAX]; // with no links in it, if the file exists
    wchar_t wide[ULNA_PATH_MAX];
    bool exists;
} destination;

static ulna_status find_destination(const char *path, destination *found, ulna_error *error) {
    HANDLE earlier = ulna_open_existing(path, FILE_READ_ATTRIBUTES);
    found->exists = earlier != INVALID_HANDLE_VALUE;
    if (found->exists) {
        const ulna_status status = ulna_check_regular(earlier, "write", path, error);
        CloseHandle(earlier);
        ULNA_TRY(status);
    } else if (GetLastError() != ERROR_FILE_NOT_FOUND) {
        return ulna_file_error(error, "write", path);
    }
    // Some drives, such as those in memory, cannot tell a file's real path.
    if (!found->exists || !ulna_real_path(path, found->path)) {
        (void)snprintf(found->path, sizeof found->path, "%s", path);
    }
    return ulna_wide_path(found->path, found->wide) ? ULNA_OK
                                                    : ulna_file_error(error, "write", path);
}

// A name in the destination's folder that no other thread or process will choose.
static bool name_beside(const destination *to, const char *ending, wchar_t name[ULNA_PATH_MAX]) {
    const size_t folder = ulna_folder_length(to->path);
    char text[ULNA_PATH_MAX + 64];
    (void)snprintf(text, sizeof text, "%.*sulna.%lu-%" PRIx64 ".%s", (int)folder, to->path,
                   GetCurrentThreadId(), ulna_nanoseconds(), ending);
    return ulna_wide_path(text, name);
}

// With the access list of the earlier file, if there is one and its file system has them.
static HANDLE create_temporary(const destination *to, const wchar_t *name) {
    enum { LARGEST_LIST = 64 << 10 };
    SECURITY_ATTRIBUTES access = {sizeof access, HeapAlloc(GetProcessHeap(), 0, LARGEST_LIST)};
    if (!access.lpSecurityDescriptor) {
        SetLastError(ERROR_NOT_ENOUGH_MEMORY);
        return INVALID_HANDLE_VALUE;
    }
    DWORD size = 0;
    const bool inherits =
        to->exists && GetFileSecurityW(to->wide, DACL_SECURITY_INFORMATION,
                                       access.lpSecurityDescriptor, LARGEST_LIST, &size);
    HANDLE file = CreateFileW(name, GENERIC_WRITE, 0, inherits ? &access : NULL, CREATE_NEW,
                              FILE_ATTRIBUTE_NORMAL, NULL);
    const DWORD reason = GetLastError();
    HeapFree(GetProcessHeap(), 0, access.lpSecurityDescriptor);
    SetLastError(reason);
    return file;
}

static bool write_all(HANDLE file, ulna_bytes bytes) {
    enum { MOST_AT_ONCE = 16 << 20 };
    DWORD written = 0;
    for (size_t done = 0; done < bytes.size; done += written) {
        const size_t left = bytes.size - done;
        if (!WriteFile(file, (const char *)bytes.data + done,
                       left < MOST_AT_ONCE ? (DWORD)left : MOST_AT_ONCE, &written, NULL)) {
            return false;
        }
    }
    return true;
}

// A file that is open or mapped cannot be replaced, but it can be renamed. So for a moment the name
// leads nowhere. The earlier file goes when the last reader has finished with it.
static bool replace_busy(const wchar_t *temporary, const destination *to, DWORD flags) {
    wchar_t aside[ULNA_PATH_MAX];
    if (!name_beside(to, "old", aside) || !MoveFileExW(to->wide, aside, 0)) {
        return false;
    }
    if (!MoveFileExW(temporary, to->wide, flags)) {
        const DWORD reason = GetLastError();
        MoveFileExW(aside, to->wide, 0);
        SetLastError(reason);
        return false;
    }
    HANDLE doomed =
        CreateFileW(aside, DELETE, FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE, NULL,
                    OPEN_EXISTING, FILE_FLAG_DELETE_ON_CLOSE, NULL);
    if (doomed != INVALID_HANDLE_VALUE) {
        CloseHandle(doomed);
    }
    return true;
}

static bool put_in_place(const wchar_t *temporary, const destination *to, bool durable) {
    const DWORD flags = MOVEFILE_REPLACE_EXISTING | (durable ? MOVEFILE_WRITE_THROUGH : 0);
    if (MoveFileExW(temporary, to->wide, flags)) {
        return true;
    }
    const DWORD reason = GetLastError();
    // Every bit is set if there is no such file.
    const bool is_writable = !(GetFileAttributesW(to->wide) & FILE_ATTRIBUTE_READONLY);
    SetLastError(reason);
    return is_writable && (reason == ERROR_ACCESS_DENIED || reason == ERROR_SHARING_VIOLATION) &&
           replace_busy(temporary, to, flags);
}

ulna_status ulna_write_file(const char *path, const ulna_bytes *parts, size_t part_count,
                            bool durable, ulna_error *error) {
    destination to;
    ULNA_TRY(find_destination(path, &to, error));
    wchar_t temporary[ULNA_PATH_MAX];
    HANDLE file = name_beside(&to, "tmp", temporary) ? create_temporary(&to, temporary)
                                                     : INVALID_HANDLE_VALUE;
    if (file == INVALID_HANDLE_VALUE) {
        return ulna_file_error(error, "write", path);
    }
    bool written = true;
    for (size_t i = 0; written && i < part_count; i++) {
        written = write_all(file, parts[i]);
    }
    written = written && (!durable || FlushFileBuffers(file));
    ulna_status status = written ? ULNA_OK : ulna_file_error(error, "write", path);
    if (!CloseHandle(file) || (written && !put_in_place(temporary, &to, durable))) {
        status = ulna_file_error(error, "write", path);
    }
    if (status != ULNA_OK) {
        DeleteFileW(temporary);
    }
    return status;
}
