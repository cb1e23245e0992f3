#include "os/environment.h"

#include <stdio.h>
#include <windows.h>

// getenv() would miss what a program has set through another C library than ours, as Python does.
void ulna_read_variable(const char *name, char *value, size_t size) {
    *value = '\0';
    if (GetEnvironmentVariableA(name, value, (DWORD)size) >= size) {
        (void)snprintf(value, size, "...");
    }
}
