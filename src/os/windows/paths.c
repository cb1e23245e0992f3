// Paths are UTF-8 outside this folder, and UTF-16 to the system.
#include "os/windows/win32.h"

#include <string.h>
#include <wchar.h>

// These begin a path that the system takes as it stands, however long.
#define VERBATIM L"\\\\?\\"
#define VERBATIM_SHARE VERBATIM L"UNC\\"
#define DEVICE L"\\\\.\\"

enum { LONGEST_PLAIN_PATH = MAX_PATH - 13 }; // a folder's must leave room for a short name

static bool starts_with(const wchar_t *path, const wchar_t *start) {
    return wcsncmp(path, start, wcslen(start)) == 0;
}

static bool fail_as(DWORD reason) {
    SetLastError(reason);
    return false;
}

bool ulna_wide_path(const char *path, wchar_t wide[ULNA_PATH_MAX]) {
    wchar_t text[ULNA_PATH_MAX];
    if (strlen(path) >= ULNA_PATH_MAX) {
        return fail_as(ERROR_FILENAME_EXCED_RANGE);
    }
    if (!MultiByteToWideChar(CP_UTF8, MB_ERR_INVALID_CHARS, path, -1, text, ULNA_PATH_MAX)) {
        return false;
    }
    const DWORD room = ULNA_PATH_MAX - (DWORD)wcslen(VERBATIM_SHARE);
    const DWORD length = GetFullPathNameW(text, room, wide, NULL);
    if (length == 0 || length >= room) {
        return fail_as(length ? ERROR_FILENAME_EXCED_RANGE : ERROR_PATH_NOT_FOUND);
    }
    if (length > LONGEST_PLAIN_PATH && !starts_with(wide, VERBATIM) && !starts_with(wide, DEVICE)) {
        const bool is_share = starts_with(wide, L"\\\\");
        wcscpy(text, wide + (is_share ? 2 : 0));
        wcscpy(wide, is_share ? VERBATIM_SHARE : VERBATIM);
        wcscat(wide, text);
    }
    return true;
}

HANDLE ulna_open_existing(const char *path, DWORD access) {
    wchar_t wide[ULNA_PATH_MAX];
    return ulna_wide_path(path, wide)
               ? CreateFileW(wide, access, FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE,
                             NULL, OPEN_EXISTING, FILE_FLAG_BACKUP_SEMANTICS, NULL)
               : INVALID_HANDLE_VALUE;
}

ulna_status ulna_check_regular(HANDLE file, const char *action, const char *path,
                               ulna_error *error) {
    BY_HANDLE_FILE_INFORMATION facts;
    const bool is_on_disk =
        GetFileType(file) == FILE_TYPE_DISK && GetFileInformationByHandle(file, &facts);
    if (is_on_disk && !(facts.dwFileAttributes & FILE_ATTRIBUTE_DIRECTORY)) {
        return ULNA_OK;
    }
    return ULNA_FAIL(error, ULNA_IO_ERROR, "cannot %s '%s': it is %s", action, path,
                     is_on_disk ? "a folder" : "not a regular file");
}

ulna_status ulna_file_error(ulna_error *error, const char *action, const char *path) {
    enum { MOST_LETTERS = 400, ONE_LINE = FORMAT_MESSAGE_MAX_WIDTH_MASK };
    const DWORD code = GetLastError();
    wchar_t wide[MOST_LETTERS];
    DWORD length =
        FormatMessageW(FORMAT_MESSAGE_FROM_SYSTEM | FORMAT_MESSAGE_IGNORE_INSERTS | ONE_LINE, NULL,
                       code, 0, wide, MOST_LETTERS, NULL);
    while (length && wcschr(L". \r\n", wide[length - 1])) {
        length--;
    }
    char reason[3 * MOST_LETTERS];
    const int size =
        WideCharToMultiByte(CP_UTF8, 0, wide, (int)length, reason, sizeof reason, NULL, NULL);
    return ULNA_FAIL(error, ULNA_IO_ERROR, "cannot %s '%s': %.*s (error %lu)", action, path, size,
                     reason, code);
}

bool ulna_real_path(const char *path, char real[ULNA_PATH_MAX]) {
    HANDLE file = ulna_open_existing(path, 0);
    if (file == INVALID_HANDLE_VALUE) {
        return false;
    }
    wchar_t wide[ULNA_PATH_MAX];
    const DWORD length = GetFinalPathNameByHandleW(file, wide, ULNA_PATH_MAX, 0);
    const DWORD reason = length ? ERROR_FILENAME_EXCED_RANGE : GetLastError();
    CloseHandle(file);
    if (length == 0 || length >= ULNA_PATH_MAX) {
        return fail_as(reason);
    }
    wchar_t *plain = wide + wcslen(VERBATIM);
    if (starts_with(wide, VERBATIM_SHARE)) {
        plain = wide + wcslen(VERBATIM_SHARE) - 2;
        *plain = L'\\';
    }
    if (!WideCharToMultiByte(CP_UTF8, 0, plain, -1, real, ULNA_PATH_MAX, NULL, NULL)) {
        return fail_as(ERROR_FILENAME_EXCED_RANGE);
    }
    for (char *slash = strchr(real, '\\'); slash; slash = strchr(slash, '\\')) {
        *slash = '/';
    }
    return true;
}
