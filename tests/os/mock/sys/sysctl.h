// Stands in for macOS's header, in test_macos.c and for the linter.
#include <stddef.h>

int sysctlbyname(const char *name, void *value, size_t *size, void *new_value, size_t new_size);
