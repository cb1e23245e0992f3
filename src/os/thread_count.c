#include "os/thread_count.h"

#include "os/cores.h"
#include "os/environment.h"

#include <stdlib.h>
#include <string.h>

ulna_status ulna_default_thread_count(size_t *count, ulna_error *error) {
    char text[128];
    ulna_read_variable("ULNA_THREADS", text, sizeof text);
    char *rest = NULL;
    const long wanted = strtol(text, &rest, 10);
    if (rest[strspn(rest, " \t\r\n")] || wanted < 0 || wanted > ULNA_MAX_THREADS) {
        return ULNA_FAIL(error, ULNA_INVALID_ARGUMENT,
                         "ULNA_THREADS is '%s', but must be a number from 0 to %d", text,
                         ULNA_MAX_THREADS);
    }
    *count = wanted ? (size_t)wanted : ulna_fast_core_count();
    return ULNA_OK;
}
