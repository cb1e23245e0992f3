// Implicit im2col: finds a convolution's input pack for a row and a depth, with no matrix made.
// The host defines TRANSPOSED. Offsets wrap around, as those outside the image are never used.
#include "gemm.h"
#include "prelude.cl"

typedef struct patch {
    int y, x;    // of its first tap
    uint offset; // of that tap; for a transposed convolution, of the image
} patch;

typedef struct tap {
    int y, x; // from the first
    uint offset;
} tap;

static inline int start_of(window_axis axis, int output) {
    return TRANSPOSED ? output + axis.pad : output * axis.stride - axis.pad;
}

static inline uint offset_of(const gemm_parameters *p, int y, int x) {
    return ((uint)y * p->x.input + x) * p->input_pixel_step;
}

// A row past the end repeats the last.
static inline patch find_patch(const gemm_parameters *p, int group, int row) {
    int image = min(row, p->rows - 1);
    patch found;
    found.x = start_of(p->x, peel(&image, p->x.output));
    found.y = start_of(p->y, peel(&image, p->y.output));
    found.offset = group * p->input_group_step + offset_of(p, image * p->y.input, 0) +
                   (TRANSPOSED ? 0 : offset_of(p, found.y, found.x));
    return found;
}

static inline tap find_tap(const gemm_parameters *p, int depth) {
    const int pack = peel(&depth, p->tap_packs);
    tap found;
    found.x = peel(&depth, p->x.taps) * p->x.dilation;
    found.y = depth * p->y.dilation;
    found.offset = pack + (TRANSPOSED ? 0 : offset_of(p, found.y, found.x));
    return found;
}

// False for padding.
static inline bool find_pack(const gemm_parameters *p, patch from, tap by, uint *offset) {
#if TRANSPOSED
    const int y = (from.y - by.y) / p->y.stride;
    const int x = (from.x - by.x) / p->x.stride;
    *offset = from.offset + by.offset + offset_of(p, y, x);
    return y * p->y.stride == from.y - by.y && x * p->x.stride == from.x - by.x &&
           is_within(y, p->y.input) && is_within(x, p->x.input);
#else
    *offset = from.offset + by.offset;
    return is_within(from.y + by.y, p->y.input) & is_within(from.x + by.x, p->x.input);
#endif
}
