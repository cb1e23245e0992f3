// Adding to an error's message on its way up.
#ifndef ULNA_BASE_ERRORS_H
#define ULNA_BASE_ERRORS_H

#include <ulna/status.h>

// Puts "<text>: " before the message if `status` is a failure. Returns `status`.
ULNA_PRINTF(3, 4)
ulna_status ulna_error_within(ulna_error *error, ulna_status status, const char *format, ...);

// Adds text to the end of the message, as far as it fits.
ULNA_PRINTF(2, 3) void ulna_error_append(ulna_error *error, const char *format, ...);

#endif
