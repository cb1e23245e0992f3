// Implicit im2col: finds a convolution's input pack for a row and a depth, with no matrix made.
// The host defines TRANSPOSED, and VOLUME if there is a third spatial axis. Offsets wrap around, as
// those outside the image are never used.
#include "gemm.h"
#include "prelude.cl"

typedef struct patch {
    int z, y, x; // of its first tap
    uint offset; // of that tap; for a transposed convolution, of the image
} patch;

typedef struct tap {
    int z, y, x; // from the first
    uint offset;
} tap;

static inline int start_of(window_axis axis, int output) {
    return TRANSPOSED ? output + axis.pad : output * axis.stride - axis.pad;
}

static inline uint offset_of(const gemm_parameters *p, uint z, int y, int x) {
    return ((z * p->y.input + y) * p->x.input + x) * p->input_pixel_step;
}

// A row past the end repeats the last.
static inline patch find_patch(const gemm_parameters *p, int group, int row) {
    int image = min(row, p->rows - 1);
    patch found;
    found.x = start_of(p->x, peel(&image, p->x.output));
    found.y = start_of(p->y, peel(&image, p->y.output));
    found.z = VOLUME ? start_of(p->z, peel(&image, p->z.output)) : 0;
    found.offset = group * p->input_group_step +
                   offset_of(p, VOLUME ? image * p->z.input : image, 0, 0) +
                   (TRANSPOSED ? 0 : offset_of(p, found.z, found.y, found.x));
    return found;
}

static inline tap find_tap(const gemm_parameters *p, int depth) {
    const int pack = peel(&depth, p->tap_packs);
    tap found;
    found.x = peel(&depth, p->x.taps) * p->x.dilation;
    found.y = (VOLUME ? peel(&depth, p->y.taps) : depth) * p->y.dilation;
    found.z = VOLUME ? depth * p->z.dilation : 0;
    found.offset = pack + (TRANSPOSED ? 0 : offset_of(p, found.z, found.y, found.x));
    return found;
}

// For a transposed convolution: false if the position falls between two inputs, or outside them.
static inline bool find_input(window_axis axis, int position, int *input) {
    *input = position / axis.stride;
    return *input * axis.stride == position && is_within(*input, axis.input);
}

// False for padding.
static inline bool find_pack(const gemm_parameters *p, patch from, tap by, uint *offset) {
#if TRANSPOSED
    int z = 0, y, x;
    const bool exists = (!VOLUME || find_input(p->z, from.z - by.z, &z)) &
                        find_input(p->y, from.y - by.y, &y) & find_input(p->x, from.x - by.x, &x);
    *offset = from.offset + by.offset + offset_of(p, z, y, x);
    return exists;
#else
    *offset = from.offset + by.offset;
    return (!VOLUME || is_within(from.z + by.z, p->z.input)) &
           is_within(from.y + by.y, p->y.input) & is_within(from.x + by.x, p->x.input);
#endif
}
