// The kernels that turn a picture's bytes into planes of floats, one row of the output at a time.
// They work in whole vectors, so planes have a multiple of CPU_PIXEL_MULTIPLE pixels, and tables
// have that many valid entries more.
#ifndef ULNA_CPU_KERNELS_PIXELS_H
#define ULNA_CPU_KERNELS_PIXELS_H

#include "backends/cpu/kernels/block.h"

#define CPU_MOST_PLANES 4
#define CPU_PIXEL_MULTIPLE 16
#define CPU_WINDOW_BYTES 8 // two neighbouring pixels of four channels
#define CPU_NO_BYTE 0x80
#define CPU_WHOLE_WEIGHT 32768

// Where some channels of the pixels that an output blends lie in the upper and the lower row. An
// output has a window of bytes in each, and its `picks` choose the left and the right pixel from
// it.
typedef struct cpu_pixel_source {
    const uint8_t *data;
    ptrdiff_t rows[2];
    ptrdiff_t ahead; // from those to the rows of the next call
    const ptrdiff_t *windows;
    const uint8_t *picks[2];
} cpu_pixel_source;

typedef struct cpu_pixel_sources {
    size_t count;
    cpu_pixel_source items[CPU_MOST_PLANES];
} cpu_pixel_sources;

// Four outputs have 16 bytes in each list of `picks`: the first two in one list, and the others in
// the other. An entry counts through the two windows. A channel of another source has CPU_NO_BYTE.
static inline void cpu_set_pick(uint8_t *const picks[2], size_t output, size_t side, size_t channel,
                                size_t byte) {
    const size_t window = output % 2 * CPU_WINDOW_BYTES;
    picks[output / 2 % 2][(output / 4 * 16) + window + (2 * channel) + side] =
        (uint8_t)(window + byte);
}

// A plane of floats for each channel, `pitch` apart.
typedef struct cpu_planes {
    float *data;
    size_t channels, pitch;
} cpu_planes;

// For each output channel, a weight for each input channel and a bias; then a clamp.
typedef struct cpu_mixing {
    float weights[CPU_MOST_PLANES][CPU_MOST_PLANES], biases[CPU_MOST_PLANES];
    size_t outputs;
    float low, high;
} cpu_mixing;

// A bilinear blend with `ref`'s bits: along the rows first.
typedef struct cpu_blending {
    size_t count;
    const float *across; // a fraction for each output
    float down;
    bool is_resized[2]; // down and across; otherwise the first of a pair counts alone
    bool rounds;        // to whole numbers

    // From this output on, each fraction is a whole number of parts in CPU_WHOLE_WEIGHT, as that of
    // any position beyond 256 is. Then the blend of two bytes is exact, and integers can make it.
    size_t first_whole;
    const int16_t *weights; // of the left and the right pixel

    // For `sample_three`, or NULL: from three channels to three, of each pixel before it is
    // blended.
    const cpu_mixing *mixing;
    uint8_t floors[CPU_MOST_PLANES][2]; // to which the left and the right bytes are raised first
} cpu_blending;

// The end of a row: (x + offset) * factor, which change nothing unless it `scales`, and for bytes
// the usual quantising.
typedef struct cpu_pixel_store {
    bool scales, has_bytes;
    bool is_bounded; // the numbers are finite and small, and `scale` is 1
    float offsets[CPU_MOST_PLANES], factors[CPU_MOST_PLANES];
    float scale;
    cpu_rounding rounding;
    size_t count;
    size_t pitch; // between the planes that it writes; 0 to interleave three
} cpu_pixel_store;

// In a plane of `corners`, each quarter has one of the four pixels around every output.
typedef struct cpu_pixel_kernels {
    void (*gather)(const cpu_pixel_sources *sources, size_t count, const cpu_planes *corners);
    void (*blend)(const cpu_planes *corners, const cpu_blending *blending, const cpu_planes *to);
    void (*mix)(const cpu_mixing *mixing, const cpu_planes *planes); // in place
    void (*store)(const cpu_pixel_store *store, const cpu_planes *planes, void *to);
    // All of those at once, for three channels that have one source, or up to two and a `mixing`.
    // It may write CPU_PIXEL_MULTIPLE outputs too many.
    void (*sample_three)(const cpu_pixel_sources *sources, const cpu_blending *blending,
                         const cpu_pixel_store *store, void *to);
} cpu_pixel_kernels;

#endif
