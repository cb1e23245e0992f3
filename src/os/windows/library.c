#include "os/library.h"

#include "os/windows/win32.h"

#include <string.h>

// A DLL that is missing or damaged must give an error, and no dialogue box.
static void *load(const wchar_t *name, DWORD search) {
    DWORD mode = 0;
    SetThreadErrorMode(SEM_FAILCRITICALERRORS, &mode);
    HMODULE library = LoadLibraryExW(name, NULL, search);
    const DWORD reason = GetLastError();
    SetThreadErrorMode(mode, NULL);
    SetLastError(reason);
    return library;
}

// The DLLs that it needs may lie beside it.
void *ulna_library_open(const char *path) {
    wchar_t wide[ULNA_PATH_MAX];
    return ulna_wide_path(path, wide)
               ? load(wide, LOAD_LIBRARY_SEARCH_DLL_LOAD_DIR | LOAD_LIBRARY_SEARCH_DEFAULT_DIRS)
               : NULL;
}

// In the program's folder and the system's, and never in the current one.
void *ulna_library_search(const char *name) {
    if (strpbrk(name, ULNA_PATH_SEPARATORS)) {
        return ulna_library_open(name);
    }
    wchar_t wide[MAX_PATH];
    return MultiByteToWideChar(CP_UTF8, MB_ERR_INVALID_CHARS, name, -1, wide, MAX_PATH)
               ? load(wide, LOAD_LIBRARY_SEARCH_DEFAULT_DIRS)
               : NULL;
}

// The system's own words mislead: it says "module not found" of a DLL that is plainly there.
const char *ulna_library_failure(void) {
    switch (GetLastError()) {
    case ERROR_MOD_NOT_FOUND:
    case ERROR_FILE_NOT_FOUND:
    case ERROR_PATH_NOT_FOUND:
        return "the DLL, or one that it needs, was not found";
    case ERROR_PROC_NOT_FOUND:
        return "it calls a function that another DLL lacks";
    case ERROR_BAD_EXE_FORMAT:
        return "it is not a DLL for x86-64";
    case ERROR_DLL_INIT_FAILED:
        return "its initialisation failed";
    case ERROR_NO_UNICODE_TRANSLATION:
        return "its path is not UTF-8";
    case ERROR_FILENAME_EXCED_RANGE:
        return "its path is too long";
    default:
        return "Windows refused it; check its permissions and its signature";
    }
}

void *ulna_library_symbol(void *library, const char *name) {
    return (void *)GetProcAddress(library, name);
}

void ulna_library_close(void *library) {
    FreeLibrary(library);
}
