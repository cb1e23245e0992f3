// Named, typed options for one backend, such as "cpu.threads".
#ifndef ULNA_OPTIONS_H
#define ULNA_OPTIONS_H

#include <ulna/status.h>

ULNA_BEGIN_DECLS

typedef enum ulna_option_type {
    ULNA_OPTION_TEXT = 0,
    ULNA_OPTION_FLAG = 1,
    ULNA_OPTION_INTEGER = 2,
    ULNA_OPTION_REAL = 3,
    ULNA_OPTION_POINTER = 4,
} ulna_option_type;

// `{"cpu.threads", ULNA_OPTION_INTEGER, {.integer = 2}}`. Text is also taken for a flag or a
// number, and parsed. If a name comes twice, the later value holds. Names and text are copied; what
// a pointer refers to must outlive the model and its sessions.
typedef struct ulna_option {
    const char *name;
    ulna_option_type type;
    union {
        const char *text;
        bool flag;
        int64_t integer;
        double real;
        void *pointer;
    } value;
} ulna_option;

// An option that a backend takes.
typedef struct ulna_option_spec {
    ulna_option initial; // its name without the backend's, its type and its default
    const char *help;
    const char *choices; // for text: the values allowed, as "a|b|c"; NULL allows any
    int64_t min, max;    // for an integer: the range allowed; both 0 allows any
    // What the backend prepares does not depend on it, or only through its device's identity.
    bool ignored_by_cache;
} ulna_option_spec;

ULNA_END_DECLS

#endif
