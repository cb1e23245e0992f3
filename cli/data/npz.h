// NumPy's .npz archives, through libzip.
#ifndef CLI_DATA_NPZ_H
#define CLI_DATA_NPZ_H

#include "data/array.h"
#include "data/files.h"

// The array that is wanted is the one with the input's name, or else `arr_POSITION`.
typedef struct npz_request {
    const char *name;
    size_t position;
    bool takes_lone_array; // failing those
    uint64_t max_bytes;
} npz_request;

// The caller frees the array's data.
ulna_status npz_parse(const file_content *file, const npz_request *wanted, array *values,
                      ulna_error *error);

#endif
