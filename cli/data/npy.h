// NumPy's .npy files.
#ifndef CLI_DATA_NPY_H
#define CLI_DATA_NPY_H

#include "data/array.h"
#include "data/files.h"

#define NPY_MAGIC "\x93NUMPY"
#define NPY_MAX_BYTES (SIZE_MAX > UINT32_MAX ? (size_t)UINT32_MAX + 1 : (size_t)1 << 30)

// Takes any header version, byte order and memory order. The caller frees the array's data.
ulna_status npy_parse(const file_content *file, array *values, ulna_error *error);

// Types that NumPy lacks are widened: bfloat16 to float32, and 4-bit integers to 8.
// A write that fails shows in the stream.
ulna_status npy_write(FILE *stream, const array *values, ulna_error *error);

#endif
