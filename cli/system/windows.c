// The manifest makes UTF-8 the process's code page, so arguments and paths need no converting.
#include "system/system.h"

#include "memory.h"

#include <direct.h>
#include <errno.h>
#include <io.h>
#include <stdlib.h>
#include <string.h>
#include <windows.h>

#include <psapi.h> // after <windows.h>

static UINT consoles_own_code_page;

static void restore_console(void) {
    (void)fflush(stdout);
    SetConsoleOutputCP(consoles_own_code_page);
}

void prepare_process(void) {
    consoles_own_code_page = GetConsoleOutputCP();
    if (SetConsoleOutputCP(CP_UTF8)) {
        (void)atexit(restore_console);
    }
}

uint64_t peak_resident_bytes(void) {
    PROCESS_MEMORY_COUNTERS counters = {sizeof counters};
    GetProcessMemoryInfo(GetCurrentProcess(), &counters, sizeof counters);
    return counters.PeakWorkingSetSize;
}

bool is_pipe(const char *path) {
    static const char pipes[] = "\\\\.\\pipe\\";
    return _strnicmp(path, pipes, strlen(pipes)) == 0;
}

// Opening a pipe would use up its writer's connection.
static HANDLE open_to_ask(const char *path) {
    return is_pipe(path)
               ? INVALID_HANDLE_VALUE
               : CreateFileA(path, 0, FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE, NULL,
                             OPEN_EXISTING, FILE_FLAG_BACKUP_SEMANTICS, NULL);
}

static bool identify(const char *path, BY_HANDLE_FILE_INFORMATION *facts) {
    HANDLE file = open_to_ask(path);
    if (file == INVALID_HANDLE_VALUE) {
        return false;
    }
    const bool is_known = GetFileInformationByHandle(file, facts);
    CloseHandle(file);
    return is_known;
}

bool is_same_file(const char *path, const char *other) {
    BY_HANDLE_FILE_INFORMATION a;
    BY_HANDLE_FILE_INFORMATION b;
    return identify(path, &a) && identify(other, &b) &&
           a.dwVolumeSerialNumber == b.dwVolumeSerialNumber &&
           a.nFileIndexHigh == b.nFileIndexHigh && a.nFileIndexLow == b.nFileIndexLow;
}

// stat() would fail on a separator at the end.
bool folder_exists(const char *path) {
    const DWORD attributes = is_pipe(path) ? INVALID_FILE_ATTRIBUTES : GetFileAttributesA(path);
    return attributes != INVALID_FILE_ATTRIBUTES && (attributes & FILE_ATTRIBUTE_DIRECTORY);
}

// The C library here knows nothing of links.
bool stat_unfollowed(const char *path, struct stat *facts) {
    return stat(path, facts) == 0;
}

// Some drives cannot tell, and the path then stands as it is.
char *real_path(const char *path) {
    char real[4096];
    HANDLE file = open_to_ask(path);
    DWORD length = 0;
    if (file != INVALID_HANDLE_VALUE) {
        length = GetFinalPathNameByHandleA(file, real, sizeof real, 0);
        CloseHandle(file);
    }
    return format_text("%s", length && length < sizeof real ? real : path);
}

bool make_folder(const char *path) {
    return _mkdir(path) == 0;
}

bool make_unique_folder(char *path) {
    return _mktemp(path) && make_folder(path);
}

// A new file has the access list of its folder.
void inherit_mode(int descriptor, const struct stat *earlier) {
    (void)descriptor;
    (void)earlier;
}

bool sync_to_disk(FILE *stream) {
    return _commit(_fileno(stream)) == 0;
}

bool replace_file(const char *from, const char *to) {
    if (MoveFileExA(from, to, MOVEFILE_REPLACE_EXISTING)) {
        return true;
    }
    const DWORD reason = GetLastError();
    errno = reason == ERROR_ACCESS_DENIED || reason == ERROR_SHARING_VIOLATION ? EACCES : EIO;
    return false;
}
