#ifndef ULNA_OPENCL_EXCITE_H
#define ULNA_OPENCL_EXCITE_H

#include "indexing.h"

#define EXCITE_GROUP 256 // at most
#define EXCITE_MOST_HIDDEN 256

// A group has `width` vectors of channels, in `chunk` pixels of one image.
typedef struct excite_parameters {
    fast_divisor width, channel_tiles, chunks;
    int inputs, hidden, channels, pixels, chunk;
    int parts;         // the work-items that share each hidden value; a power of two
    int weight_stride; // from one hidden value's weights to the next's
    int has_hidden_bias, bias_count;
    float alpha, beta;
} excite_parameters;

#endif
