// Signals. Their last axis is 1 for real numbers, or 2 for real and imaginary parts.
#ifndef ULNA_OPS_SIGNAL_H
#define ULNA_OPS_SIGNAL_H

#include <ulna/network.h>

ULNA_BEGIN_DECLS

typedef struct ulna_dft_desc {
    bool inverse; // which also divides by the length
    // The spectrum is that of a real signal, and has only its first length / 2 + 1 frequencies.
    // The inverse then gives a real signal.
    bool one_sided;
} ulna_dft_desc;

// The discrete Fourier transform, in O(n log n) for any length. `axis` and `length` are int32 or
// int64 with one element, or NULL. The axis is any but the last, and by default the one before it.
// `x` is cut or padded with zeros to suit the length, which by default is the axis's size n, or
// 2 * (n - 1) for a one-sided inverse.
static inline const ulna_tensor *ulna_add_dft(ulna_network *network, const char *name,
                                              const ulna_tensor *x, const ulna_tensor *axis,
                                              const ulna_tensor *length,
                                              const ulna_dft_desc *desc) {
    const ulna_tensor *inputs[] = {x, axis, length};
    return ulna_add_op(network, ULNA_OP_DFT, name, desc, sizeof *desc, inputs, 3);
}

ULNA_END_DECLS

#endif
