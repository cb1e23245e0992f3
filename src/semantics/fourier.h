// What `ref` and the backends share of the Fourier transform.
#ifndef ULNA_SEMANTICS_FOURIER_H
#define ULNA_SEMANTICS_FOURIER_H

#include <math.h>
#include <stddef.h>

// The imaginary part to store for bin 0 of a real signal, whose real part is `sum`.
//
// Exporters spell atan2 so that a negative sum has the phase +pi, as in training, only if this is
// above 0. ONNX Runtime gives exactly 0 for a power of two, and otherwise a rounding error, on
// whose sign vocoders have come to depend. So there it is positive, and smaller than a float64
// rounding.
static inline double ulna_imaginary_of_sum(double sum, size_t length) {
    return (length & (length - 1)) && sum < 0 && isfinite(sum) ? -sum * 0x1p-54 : 0;
}

#endif
