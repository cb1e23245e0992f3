#include "limit_values.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#define RUNTIME_LIMITS(X)                                                                          \
    X(max_model_bytes)                                                                             \
    X(max_session_bytes)                                                                           \
    X(max_layers)                                                                                  \
    X(max_nesting)                                                                                 \
    X(max_layer_work)                                                                              \
    X(max_loop_ms)                                                                                 \
    X(max_fold_bytes)                                                                              \
    X(max_fold_work)
#define LISTED(name) #name ", "
#define FIELD(name) {#name "=", &limits->runtime.name},

// K, M, G and T are powers of 1024.
static bool parse_amount(const char *text, uint64_t *amount) {
    static const char units[] = "KMGT";
    char *end = NULL;
    const double number = strtod(text, &end);
    const char *unit = *end ? strchr(units, *end) : NULL;
    const double scaled = unit ? ldexp(number, 10 * (int)(unit - units + 1)) : number;
    if (end[unit ? 1 : 0] || !(scaled >= 1)) {
        return false;
    }
    *amount = scaled < 0x1p64 ? (uint64_t)scaled : UINT64_MAX;
    return true;
}

const char *limit_values_set(limit_values *limits, const char *text) {
    const struct {
        const char *prefix;
        uint64_t *value;
    } fields[] = {{"max_picture_pixels=", &limits->max_picture_pixels},
                  {"max_sound_samples=", &limits->max_sound_samples},
                  {"max_array_bytes=", &limits->max_array_bytes},
                  RUNTIME_LIMITS(FIELD)};
    for (size_t i = 0; i < sizeof fields / sizeof *fields; i++) {
        const size_t length = strlen(fields[i].prefix);
        if (strncmp(text, fields[i].prefix, length) == 0) {
            return parse_amount(text + length, fields[i].value)
                       ? NULL
                       : "a value from 1 up, such as 500, 1e9, 2G or inf";
        }
    }
    return "NAME=VALUE, where NAME is " RUNTIME_LIMITS(
        LISTED) "max_sound_samples, max_array_bytes or max_picture_pixels";
}

uint64_t max_picture_pixels(const limit_values *limits) {
    const uint64_t limit = limits->max_picture_pixels ? limits->max_picture_pixels : 250000000;
    return limit < INT32_MAX ? limit : INT32_MAX; // the decoder and the resizer count in an int
}

uint64_t max_sound_samples(const limit_values *limits) {
    return limits->max_sound_samples ? limits->max_sound_samples : 100000000;
}

uint64_t max_array_bytes(const limit_values *limits) {
    return limits->max_array_bytes ? limits->max_array_bytes : (uint64_t)512 << 20;
}
