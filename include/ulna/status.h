// How every call reports failure: a code, and a message in memory that the caller provides.
#ifndef ULNA_STATUS_H
#define ULNA_STATUS_H

#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>

#ifdef __cplusplus
#define ULNA_BEGIN_DECLS extern "C" {
#define ULNA_END_DECLS }
#else
#define ULNA_BEGIN_DECLS
#define ULNA_END_DECLS
#endif

// ULNA_API marks the library's functions, and ULNA_EXPORT those that a plug-in offers. On Windows
// the first is empty, so that one header serves the DLL and the static library.
#ifdef _WIN32
#define ULNA_API
#define ULNA_EXPORT __declspec(dllexport)
#else
#define ULNA_API __attribute__((visibility("default")))
#define ULNA_EXPORT ULNA_API
#endif

#if defined(__MINGW32__)
#define ULNA_PRINTF(text, first) __attribute__((format(__MINGW_PRINTF_FORMAT, text, first)))
#elif defined(__GNUC__)
#define ULNA_PRINTF(text, first) __attribute__((format(printf, text, first)))
#else
#define ULNA_PRINTF(text, first)
#endif

#ifdef __GNUC__
#define ULNA_COLD __attribute__((cold))
#else
#define ULNA_COLD
#endif

ULNA_BEGIN_DECLS

typedef enum ulna_status {
    ULNA_OK = 0,
    ULNA_INVALID_ARGUMENT = 1, // the call is wrong: a bad index, option, type or shape
    ULNA_INVALID_MODEL = 2,    // the file or network breaks a rule
    ULNA_UNSUPPORTED = 3,      // valid, but Ulna or the chosen backends cannot do it
    ULNA_OUT_OF_MEMORY = 4,
    ULNA_IO_ERROR = 5,
    ULNA_LIMIT_EXCEEDED = 6,
    ULNA_BACKEND_ERROR = 7, // a device failed, or a backend broke its contract
    ULNA_INVALID_DATA = 8,  // a value met during a run, such as an index out of range
    ULNA_CANCELLED = 9,
    ULNA_TIMED_OUT = 10,
    ULNA_BUFFER_TOO_SMALL = 11,
} ulna_status;

#define ULNA_MESSAGE_SIZE 2044

// Meaningful only after a failure. Any `ulna_error *` parameter may be NULL. The message can quote
// names from a model, which are arbitrary bytes: escape them for wherever the message goes.
typedef struct ulna_error {
    ulna_status status;
    char message[ULNA_MESSAGE_SIZE];
} ulna_error;

ULNA_PRINTF(3, 4)
ULNA_COLD static inline void ulna_error_set(ulna_error *error, ulna_status status,
                                            const char *format, ...) {
    if (error) {
        va_list arguments;
        va_start(arguments, format);
        error->status = status;
        (void)vsnprintf(error->message, sizeof error->message, format, arguments);
        va_end(arguments);
    }
}

// For backends: `return ULNA_FAIL(error, ULNA_UNSUPPORTED, "rank %d is above 4", rank);`
#define ULNA_FAIL(error, status, ...) (ulna_error_set((error), (status), __VA_ARGS__), (status))

// Returns from the enclosing function if `call` fails.
#define ULNA_TRY(call)                                                                             \
    do {                                                                                           \
        const ulna_status ulna_tried = (call);                                                     \
        if (ulna_tried != ULNA_OK) {                                                               \
            return ulna_tried;                                                                     \
        }                                                                                          \
    } while (0)

ULNA_END_DECLS

#endif
