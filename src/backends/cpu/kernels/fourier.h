// What the Fourier kernel shares with its caller.
#ifndef ULNA_CPU_KERNELS_FOURIER_H
#define ULNA_CPU_KERNELS_FOURIER_H

#include "backends/cpu/kernels/block.h"

// Of a transform of length n, root i is i / n of a clockwise turn.
typedef struct cpu_root {
    double real, imaginary;
} cpu_root;

// What the next pass of a Fourier transform splits a length of 2 or more by. Odd factors go first,
// so that the highest frequency of a real signal comes out exactly real.
static inline size_t cpu_first_radix(size_t length) {
    const size_t odd = length >> __builtin_ctzll(length);
    size_t radix = 3;
    while (odd > 1 && odd % radix) {
        radix += 2;
    }
    return odd > 1 ? radix : (length % 4 == 0 ? 4 : 2);
}

#endif
