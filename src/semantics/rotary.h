// Which cosines and sines a rotary embedding turns a token by.
#ifndef ULNA_SEMANTICS_ROTARY_H
#define ULNA_SEMANTICS_ROTARY_H

#include <ulna/layer.h>

// A row of the cosines. `positions` may be NULL, and otherwise must have been checked.
static inline size_t ulna_rotary_row(const ulna_tensor *cosines, const ulna_tensor *positions,
                                     size_t batch, size_t token) {
    const int64_t *dims = (positions ? positions : cosines)->shape.dims;
    const size_t index = (dims[0] == 1 ? 0 : batch * (size_t)dims[1]) + token;
    return positions ? (size_t)ulna_parameter_at(positions, index) : index;
}

static inline ulna_status ulna_check_positions(const ulna_tensor *cosines,
                                               const ulna_tensor *positions, ulna_error *error) {
    const size_t count = positions ? ulna_tensor_count(positions) : 0;
    for (size_t i = 0; i < count; i++) {
        const int64_t row = ulna_parameter_at(positions, i);
        if (row < 0 || row >= cosines->shape.dims[0]) {
            return ULNA_FAIL(error, ULNA_INVALID_DATA,
                             "position %lld is outside the %lld rows of cosines", (long long)row,
                             (long long)cosines->shape.dims[0]);
        }
    }
    return ULNA_OK;
}

#endif
