// What the files of this folder share: the system's header, and paths as it wants them.
#ifndef ULNA_OS_WINDOWS_WIN32_H
#define ULNA_OS_WINDOWS_WIN32_H

#include "os/file.h"

#include <windows.h>

// Those that fail leave the reason for GetLastError().

// From UTF-8 to an absolute path, in the form that lifts the limit of 260 letters if it needs that.
bool ulna_wide_path(const char *path, wchar_t wide[ULNA_PATH_MAX]);

// Opens a file or folder that exists. Others may still write, rename and delete it, as on POSIX.
HANDLE ulna_open_existing(const char *path, DWORD access);

// "cannot <action> '<path>'" unless the handle is that of a regular file.
ulna_status ulna_check_regular(HANDLE file, const char *action, const char *path,
                               ulna_error *error);

#endif
