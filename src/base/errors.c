#include "base/errors.h"

#include <string.h>

ulna_status ulna_error_within(ulna_error *error, ulna_status status, const char *format, ...) {
    if (error && status != ULNA_OK) {
        const ulna_error cause = *error;
        char context[ULNA_MESSAGE_SIZE / 4]; // a long name must not crowd out the cause
        va_list arguments;
        va_start(arguments, format);
        (void)vsnprintf(context, sizeof context, format, arguments);
        va_end(arguments);
        ulna_error_set(error, status, "%s: %s", context, cause.message);
    }
    return status;
}

void ulna_error_append(ulna_error *error, const char *format, ...) {
    if (error) {
        const size_t length = strlen(error->message);
        va_list arguments;
        va_start(arguments, format);
        (void)vsnprintf(error->message + length, sizeof error->message - length, format, arguments);
        va_end(arguments);
    }
}
