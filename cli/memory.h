// The command's own memory, released with free(). With none left, it says so and exits with 1.
#ifndef CLI_MEMORY_H
#define CLI_MEMORY_H

#include <ulna/status.h>

// Both give zeroed memory, and never NULL.
__attribute__((returns_nonnull)) void *allocate(size_t size);
__attribute__((returns_nonnull)) void *allocate_list(size_t count, size_t size);

// Makes room for one more item in a list of `count` that has only ever been grown by this.
__attribute__((returns_nonnull)) void *grow_list(void *items, size_t count, size_t size);

ULNA_PRINTF(1, 2) char *format_text(const char *format, ...);
ULNA_PRINTF(1, 0) char *format_text_from(const char *format, va_list values);

#endif
