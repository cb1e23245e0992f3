// The fast Fourier transform of any length, in float64. A power of two is halved repeatedly; any
// other length becomes a convolution of such a size (Bluestein's method).
#ifndef ULNA_OPS_SIGNAL_FFT_H
#define ULNA_OPS_SIGNAL_FFT_H

#include <stddef.h>

typedef struct ulna_complex {
    double real, imaginary;
} ulna_complex;

static inline ulna_complex ulna_conjugate(ulna_complex z) {
    return (ulna_complex){z.real, -z.imaginary};
}

typedef struct ulna_fft {
    size_t length;
    size_t size;          // the power of two that is transformed
    ulna_complex *values; // the caller's `length` numbers, before and after
    ulna_complex *roots;
    ulna_complex *chirp, *filter; // NULL if the length is the size
} ulna_fft;

// `length` is at least 1. The size in bytes stops at SIZE_MAX.
size_t ulna_fft_memory_size(size_t length);
ulna_fft ulna_fft_prepare(size_t length, void *memory);

// The forward transform of `values`, in place.
void ulna_fft_run(const ulna_fft *fft);

#endif
