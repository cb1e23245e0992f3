// Allocation that either succeeds or ends the command with a message.
#include "memory.h"

#include <stdint.h>
#include <stdlib.h>

static void *checked(void *memory) {
    if (!memory) {
        (void)fputs("ulna: error: out of memory\n", stderr);
        exit(EXIT_FAILURE);
    }
    return memory;
}

void *allocate(size_t size) {
    return allocate_list(size, 1);
}

void *allocate_list(size_t count, size_t size) {
    return checked(calloc(count ? count : 1, size));
}

void *grow_list(void *items, size_t count, size_t size) {
    const bool full = (count & (count - 1)) == 0; // the capacity is the next power of two
    if (!full) {
        return items;
    }
    return checked(count > SIZE_MAX / 2 / size ? NULL
                                               : realloc(items, count ? 2 * count * size : size));
}

char *format_text_from(const char *format, va_list values) {
    char *text = NULL;
    return checked(vasprintf(&text, format, values) < 0 ? NULL : text);
}

char *format_text(const char *format, ...) {
    va_list values;
    va_start(values, format);
    char *text = format_text_from(format, values);
    va_end(values);
    return text;
}
