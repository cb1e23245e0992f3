// Reading the kernel's named facts. One that this release or processor lacks is 0, or empty.
#ifndef ULNA_OS_MACOS_SYSCTL_H
#define ULNA_OS_MACOS_SYSCTL_H

#include <stddef.h>
#include <stdint.h>
#include <sys/sysctl.h>

// Some have 32 bits and some 64. Every Mac is little-endian.
static inline uint64_t ulna_sysctl_number(const char *name) {
    uint64_t value = 0;
    size_t size = sizeof value;
    return sysctlbyname(name, &value, &size, NULL, 0) == 0 ? value : 0;
}

static inline void ulna_sysctl_text(const char *name, char *text, size_t size) {
    if (sysctlbyname(name, text, &size, NULL, 0) != 0) {
        text[0] = '\0';
    }
}

#endif
