// What an index that comes from data means.
#ifndef ULNA_SEMANTICS_INDEXES_H
#define ULNA_SEMANTICS_INDEXES_H

#include <ulna/layer.h>

// A negative one counts from the end, unless it is really a uint64 that is too large.
static inline ulna_status ulna_resolve_index(ulna_type type, int64_t value, int64_t length,
                                             int64_t *index, ulna_error *error) {
    if (value < (type == ULNA_UINT64 ? 0 : -length) || value >= length) {
        return ULNA_FAIL(error, ULNA_INVALID_DATA, "index %lld is outside an axis of %lld",
                         (long long)value, (long long)length);
    }
    *index = value < 0 ? value + length : value;
    return ULNA_OK;
}

static inline ulna_status ulna_check_sequence_length(int64_t length, int64_t most,
                                                     ulna_error *error) {
    if (length < 0 || length > most) {
        return ULNA_FAIL(error, ULNA_INVALID_DATA, "length %lld is outside 0 to %lld",
                         (long long)length, (long long)most);
    }
    return ULNA_OK;
}

#endif
