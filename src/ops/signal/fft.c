#include "ops/signal/fft.h"

#include "base/sizes.h"

#include <math.h>
#include <string.h>

static size_t size_for(size_t length) {
    const size_t least = length & (length - 1) ? (2 * length) - 1 : length;
    size_t size = 1;
    while (size < least) {
        size *= 2;
    }
    return size;
}

static ulna_complex times(ulna_complex a, ulna_complex b) {
    return (ulna_complex){(a.real * b.real) - (a.imaginary * b.imaginary),
                          (a.real * b.imaginary) + (a.imaginary * b.real)};
}

// That fraction of a clockwise turn.
static ulna_complex turn(size_t numerator, size_t denominator) {
    const double angle = -2 * M_PI * (double)numerator / (double)denominator;
    return (ulna_complex){cos(angle), sin(angle)};
}

static void reverse_bits(ulna_complex *values, size_t size) {
    size_t mirror = 0;
    for (size_t i = 1; i < size; i++) {
        size_t bit = size / 2;
        for (; mirror & bit; bit /= 2) {
            mirror ^= bit;
        }
        mirror |= bit;
        if (i < mirror) {
            const ulna_complex swapped = values[i];
            values[i] = values[mirror];
            values[mirror] = swapped;
        }
    }
}

static void transform(const ulna_fft *fft, ulna_complex *values) {
    reverse_bits(values, fft->size);
    for (size_t half = 1; half < fft->size; half *= 2) {
        const size_t stride = fft->size / (2 * half);
        for (ulna_complex *even = values; even < values + fft->size; even += 2 * half) {
            for (size_t i = 0; i < half; i++) {
                const ulna_complex a = even[i];
                const ulna_complex b = times(even[half + i], fft->roots[i * stride]);
                even[i] = (ulna_complex){a.real + b.real, a.imaginary + b.imaginary};
                even[half + i] = (ulna_complex){a.real - b.real, a.imaginary - b.imaginary};
            }
        }
    }
}

size_t ulna_fft_memory_size(size_t length) {
    const size_t size = size_for(length);
    const size_t convolution = size == length ? 0 : length + size;
    return ulna_size_mul(size + (size / 2) + convolution, sizeof(ulna_complex));
}

ulna_fft ulna_fft_prepare(size_t length, void *memory) {
    const size_t size = size_for(length);
    ulna_fft fft = {length, size, memory, (ulna_complex *)memory + size};
    for (size_t i = 0; i < size / 2; i++) {
        fft.roots[i] = turn(i, size);
    }
    if (size == length) {
        return fft;
    }
    fft.chirp = fft.roots + (size / 2);
    fft.filter = fft.chirp + length;
    memset(fft.filter, 0, size * sizeof *fft.filter);
    size_t square = 0; // of i, modulo 2 * length, which keeps the angles exact
    for (size_t i = 0; i < length; i++) {
        fft.chirp[i] = turn(square, 2 * length);
        fft.filter[i] = times(ulna_conjugate(fft.chirp[i]), (ulna_complex){1 / (double)size, 0});
        fft.filter[i ? size - i : 0] = fft.filter[i];
        square = (square + (2 * i) + 1) % (2 * length);
    }
    transform(&fft, fft.filter);
    return fft;
}

void ulna_fft_run(const ulna_fft *fft) {
    ulna_complex *values = fft->values;
    if (!fft->chirp) {
        transform(fft, values);
        return;
    }
    for (size_t i = 0; i < fft->size; i++) {
        values[i] = i < fft->length ? times(values[i], fft->chirp[i]) : (ulna_complex){0, 0};
    }
    transform(fft, values);
    for (size_t i = 0; i < fft->size; i++) { // between conjugates, a transform is its own inverse
        values[i] = ulna_conjugate(times(values[i], fft->filter[i]));
    }
    transform(fft, values);
    for (size_t i = 0; i < fft->length; i++) {
        values[i] = times(ulna_conjugate(values[i]), fft->chirp[i]);
    }
}
