#ifndef ULNA_OPENCL_REPACK_H
#define ULNA_OPENCL_REPACK_H

#include "indexing.h"

#define REPACK_AXES 9

// Axes are innermost first, and the first counts packs. From its limit on, an axis is padding.
typedef struct repack_parameters {
    fast_divisor sizes[REPACK_AXES];
    int limits[REPACK_AXES], strides[REPACK_AXES];
    int packs;
    float padding;
} repack_parameters;

#endif
