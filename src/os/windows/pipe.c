#include "os/pipe.h"

#include "os/windows/win32.h"

#include <wchar.h>

#define PIPES L"\\\\.\\pipe\\"

// By its name, since opening a pipe to ask would use up the writer's connection.
bool ulna_is_pipe(const char *path) {
    wchar_t wide[ULNA_PATH_MAX];
    return ulna_wide_path(path, wide) && _wcsnicmp(wide, PIPES, wcslen(PIPES)) == 0;
}

static ulna_status drain(HANDLE pipe, const char *path, ulna_pipe_sink *sink, void *user,
                         ulna_error *error) {
    char piece[16 << 10];
    for (DWORD count = 0; ReadFile(pipe, piece, sizeof piece, &count, NULL);) {
        if (!sink(user, (ulna_bytes){piece, count})) {
            return ULNA_FAIL(error, ULNA_OUT_OF_MEMORY, "out of memory");
        }
    }
    const bool has_ended =
        GetLastError() == ERROR_BROKEN_PIPE || GetLastError() == ERROR_PIPE_NOT_CONNECTED;
    return has_ended ? ULNA_OK : ulna_file_error(error, "read", path);
}

ulna_status ulna_drain_pipe(const char *path, ulna_pipe_sink *sink, void *user, ulna_error *error) {
    HANDLE pipe = ulna_open_existing(path, GENERIC_READ);
    if (pipe == INVALID_HANDLE_VALUE) {
        return ulna_file_error(error, "open", path);
    }
    const ulna_status status = drain(pipe, path, sink, user, error);
    CloseHandle(pipe);
    return status;
}
