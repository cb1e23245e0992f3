// The names of a field that Resize and GridSample share.
#ifndef ULNA_OPS_SAMPLING_INTERPOLATION_H
#define ULNA_OPS_SAMPLING_INTERPOLATION_H

#include <ulna/ops/sampling.h>

static const char *const ulna_interpolation_names[] = {[ULNA_SAMPLE_NEAREST] = "nearest",
                                                       [ULNA_SAMPLE_LINEAR] = "linear",
                                                       [ULNA_SAMPLE_CUBIC] = "cubic"};

#endif
