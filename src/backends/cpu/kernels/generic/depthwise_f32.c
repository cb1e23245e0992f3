// Float32 depthwise convolution. A tile is some neighbouring pixels of one output row, for one
// vector of channels. The window slides along the tile with its row of taps in registers, so each
// input is loaded once for all the outputs that it reaches. Tiles go down the band before they move
// to the next channels, so that the rows which they share are still in the level-1 cache.
// Targets: portable avx2 avx512 neon
#include "backends/cpu/kernels/simd/vector.h"
#include "backends/cpu/kernels/table.h"
#include "base/memory.h"
#include "base/sizes.h"

#define MAX_TILE 8 // sums; with up to 7 taps and an input, that fits in 16 registers

// A square window. The fields are constants wherever this is used.
typedef struct window {
    size_t taps, stride;
    size_t tile;
    bool is_narrow; // there are fewer channels than lanes
} window;

// Where a tile stands in its row.
typedef struct place {
    size_t first, count; // of its outputs
    size_t start;        // the input under its first tap; it wraps around if that is in the padding
    uint32_t inside;     // bit i: input start + i is in the image
} place;

// One, three, five and seven pixels, in bytes. An x86 address can double its index up to three
// times, so these reach eight pixels with no arithmetic.
typedef struct ruler {
    uintptr_t odd[4];
} ruler;

// Walks along a row. `i` is a constant, and goes up by one from call to call. The addresses are
// integers because those in the padding need not exist.
VEC_INLINE float *pixel_at(uintptr_t *origin, ruler *r, size_t i) {
    if (i == 0) { // or the compiler would keep every multiple on the stack
        __asm__ volatile("" : "+r"(r->odd[0]), "+r"(r->odd[1]));
    } else if (i % 8 == 1 && i > 8) {
        *origin = vec_advance(*origin, 8 * r->odd[0]);
        __asm__ volatile("" : "+r"(r->odd[0]), "+r"(r->odd[1]));
    }
    const size_t pixels = i ? ((i - 1) % 8) + 1 : 0;
    const int doublings = pixels ? __builtin_ctzl(pixels) : 0;
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    return (float *)(*origin + (pixels ? r->odd[(pixels >> doublings) / 2] << doublings : 0));
}

VEC_INLINE size_t span_of(window w) {
    return ((w.tile - 1) * w.stride) + w.taps;
}

VEC_INLINE vf32 load_channels(const float *from, vec_mask mask, window w) {
    return w.is_narrow ? vf32_load_masked(from, mask) : vf32_load(from);
}

VEC_INLINE void store_channels(float *to, vf32 value, vec_mask mask, window w) {
    if (w.is_narrow) {
        vf32_store_masked(to, value, mask);
    } else {
        vf32_store(to, value);
    }
}

// All that one vector of channels needs on its way down the band.
typedef struct column {
    place place;
    ruler ruler;
    vec_mask mask;
    vec_mask edges[2]; // for a tile's first and last input: no lanes if that is padding
    vf32 sums[MAX_TILE];
} column;

// If `masks`, only the first and the last input can be padding.
VEC_INLINE void slide(column *c, uintptr_t input, const float *weights, window w, bool masks) {
    vf32 taps[7];
    VEC_EACH(tap, w.taps) {
        taps[tap] = vf32_load(weights + (tap * VEC_LANES));
    }
    VEC_EACH(i, span_of(w)) {
        const float *from = pixel_at(&input, &c->ruler, i);
        const bool is_edge = masks && (i == 0 || i + 1 == span_of(w));
        if (masks || __builtin_expect(c->place.inside >> i & 1, 1)) {
            const vf32 value =
                is_edge ? vf32_load_masked(from, c->edges[i > 0]) : load_channels(from, c->mask, w);
            VEC_EACH(o, w.tile) {
                if (i >= o * w.stride && i < (o * w.stride) + w.taps) {
                    c->sums[o] = vf32_add_product(c->sums[o], value, taps[i - (o * w.stride)]);
                }
            }
        }
    }
}

VEC_INLINE void sum_tile(column *c, const float *const *inputs, uintptr_t start,
                         const float *weights, vf32 bias, window w, bool masks) {
    VEC_EACH(o, w.tile) {
        c->sums[o] = bias;
    }
    if (masks && inputs[0] && inputs[1] && inputs[2]) {
        VEC_EACH(y, 3) {
            slide(c, (uintptr_t)inputs[y] + start, weights + (y * 3 * VEC_LANES), w, true);
        }
        return;
    }
    VEC_ROLLED
    for (size_t y = 0; y < w.taps; y++) {
        if (__builtin_expect(inputs[y] != NULL, 1)) {
            slide(c, (uintptr_t)inputs[y] + start, weights + (y * w.taps * VEC_LANES), w, masks);
        }
    }
}

VEC_INLINE void store_tile(column *c, uintptr_t row, vf32 low, vf32 high, window w) {
    VEC_EACH(o, w.tile) {
        float *to = pixel_at(&row, &c->ruler, o);
        if (o < c->place.count) {
            store_channels(to, vf32_clamp(c->sums[o], low, high), c->mask, w);
        }
    }
}

VEC_INLINE void run_column(const cpu_depthwise_band *band, place p, window w, bool is_common) {
    const size_t channels = band->channels;
    const size_t size = channels * sizeof(float);
    const size_t lanes = w.is_narrow ? channels : VEC_LANES;
    const size_t row_size = band->x.output * size;
    const float *const *const end = band->inputs + (band->rows * w.stride);
    const vf32 low = vf32_splat(band->low);
    const vf32 high = vf32_splat(band->high);
    const float *weights = band->weights;
    const bool masks = is_common && w.taps == 3;
    column c = {
        p,
        {{size, 3 * size, 5 * size, 7 * size}},
        vec_first(lanes),
        {vec_first(p.inside & 1 ? lanes : 0), vec_first(p.inside >> (span_of(w) - 1) ? lanes : 0)}};
    for (size_t next = 0; next < channels; next += VEC_LANES) {
        const size_t channel = w.is_narrow ? 0 : ulna_min_size(next, channels - VEC_LANES);
        const vf32 bias = load_channels(band->bias + channel, c.mask, w);
        const uintptr_t start = (p.start * size) + (channel * sizeof(float));
        uintptr_t row = (uintptr_t)(band->out + (p.first * channels) + channel);
        for (const float *const *inputs = band->inputs; inputs != end;
             inputs += w.stride, row += row_size) {
            sum_tile(&c, inputs, start, weights, bias, w, masks);
            store_tile(&c, row, low, high, w);
        }
        weights += w.taps * w.taps * VEC_LANES;
    }
}

// The commonest places get code with few tests in it, so the last tile overlaps the one before.
VEC_INLINE void run_band(const cpu_depthwise_band *band, window w) {
    const int64_t span = (int64_t)span_of(w);
    const uint32_t all = (1U << span) - 1;
    const size_t count = ulna_min_size(w.tile, band->x.output);
    for (size_t next = 0; next < band->x.output; next += w.tile) {
        const size_t first = ulna_min_size(next, band->x.output - count);
        const int64_t start = (int64_t)(first * w.stride) - (int64_t)band->x.pad;
        const int64_t before = ulna_clamp_int(-start, 0, span);
        const int64_t until = ulna_clamp_int((int64_t)band->x.input - start, before, span);
        const uint32_t inside = (1U << until) - (1U << before);
        const uint32_t half = (uint32_t)w.taps / 2;
        const uint32_t middle = (all >> half) & (all << half);
        if (VEC_TUNED && (inside & middle) == middle && count == w.tile) {
            run_column(band, (place){first, w.tile, (size_t)start, inside | middle}, w, true);
        } else {
            run_column(band, (place){first, count, (size_t)start, inside}, w, false);
        }
    }
}

// Some neighbouring pixels, for one vector of channels. Only one by itself may reach the padding.
VEC_INLINE void run_any_tile(const cpu_depthwise_band *band, size_t row, size_t pixel, size_t count,
                             size_t next) {
    const cpu_conv_axis x = band->x;
    const size_t channels = band->channels;
    const size_t lanes = ulna_min_size(channels, VEC_LANES);
    const size_t channel = ulna_min_size(next, channels - lanes);
    const float *const *inputs = band->inputs + (row * band->y.stride);
    const float *weights = band->weights + (next * band->y.taps * x.taps);
    vf32 sums[MAX_TILE];
    VEC_EACH(i, count) {
        sums[i] = vf32_load_first(band->bias + channel, lanes);
    }
    for (size_t y = 0; y < band->y.taps; y++, weights += x.taps * VEC_LANES) {
        size_t input = (pixel * x.stride) - x.pad;
        for (size_t tap = 0; inputs[y] && tap < x.taps; tap++, input += x.dilation) {
            if (count > 1 || input < x.input) {
                const vf32 weight = vf32_load(weights + (tap * VEC_LANES));
                const float *from = inputs[y] + (input * channels) + channel;
                VEC_EACH(i, count) {
                    sums[i] = vf32_fma(vf32_load_first(from + (i * x.stride * channels), lanes),
                                       weight, sums[i]);
                }
            }
        }
    }
    float *out = band->out + (((row * x.output) + pixel) * channels) + channel;
    VEC_EACH(i, count) {
        const vf32 clamped = vf32_clamp(sums[i], vf32_splat(band->low), vf32_splat(band->high));
        vf32_store_first(out + (i * channels), clamped, lanes);
    }
}

// Any window, dilation and number of channels.
static void run_any_row(const cpu_depthwise_band *band, size_t row) {
    enum { TILE = MAX_TILE / 2 }; // enough sums to keep up with the loads
    const cpu_conv_axis x = band->x;
    const size_t span = ((TILE - 1) * x.stride) + ((x.taps - 1) * x.dilation) + 1;
    for (size_t pixel = 0; pixel < x.output;) {
        const size_t start = pixel * x.stride;
        const bool is_inside =
            pixel + TILE <= x.output && start >= x.pad && start + span <= x.pad + x.input;
        for (size_t next = 0; next < band->channels; next += VEC_LANES) {
            if (is_inside) {
                run_any_tile(band, row, pixel, TILE, next);
            } else {
                run_any_tile(band, row, pixel, 1, next);
            }
        }
        pixel += is_inside ? TILE : 1;
    }
}

// ---- One channel, at a stride of 1, has neighbouring pixels in the lanes.

enum { PLANE_VECTORS = 4, PLANE_TILE = PLANE_VECTORS * VEC_LANES };

// No tap is in the padding of a row.
static void run_plane_tile(const cpu_depthwise_band *band, size_t row, size_t pixel) {
    const cpu_conv_axis x = band->x;
    const float *const *inputs = band->inputs + (row * band->y.stride);
    vf32 sums[PLANE_VECTORS];
    VEC_EACH(v, PLANE_VECTORS) {
        sums[v] = vf32_splat(*band->bias);
    }
    for (size_t y = 0; y < band->y.taps; y++) {
        for (size_t tap = 0; inputs[y] && tap < x.taps; tap++) {
            const vf32 weight = vf32_splat(band->weights[((y * x.taps) + tap) * VEC_LANES]);
            const float *from = inputs[y] + (pixel - x.pad) + (tap * x.dilation);
            VEC_EACH(v, PLANE_VECTORS) {
                sums[v] = vf32_fma(vf32_load(from + (v * VEC_LANES)), weight, sums[v]);
            }
        }
    }
    VEC_EACH(v, PLANE_VECTORS) {
        vf32_store(band->out + (row * x.output) + pixel + (v * VEC_LANES),
                   vf32_clamp(sums[v], vf32_splat(band->low), vf32_splat(band->high)));
    }
}

// False, having done nothing, unless a tile fits between the pads.
static bool run_plane(const cpu_depthwise_band *band) {
    const cpu_conv_axis x = band->x;
    const size_t reach = (x.taps - 1) * x.dilation;
    if (band->channels != 1 || x.stride != 1 || x.input < reach + PLANE_TILE ||
        x.output < x.pad + PLANE_TILE) {
        return false;
    }
    const size_t end = ulna_min_size(x.pad + x.input - reach, x.output);
    for (size_t row = 0; row < band->rows; row++) {
        for (size_t pixel = x.pad; pixel < end; pixel += PLANE_TILE) {
            run_plane_tile(band, row, ulna_min_size(pixel, end - PLANE_TILE));
        }
        for (size_t edge = 0; edge < x.pad + (x.output - end); edge++) {
            run_any_tile(band, row, edge < x.pad ? edge : end + (edge - x.pad), 1, 0);
        }
    }
    return true;
}

// ---- Choosing

// Taps, stride, tile and narrowness. Images are commonly a multiple of 7 or of 8 wide.
#if VEC_TUNED
// clang-format off
#define EACH_WINDOW(X)                                                                             \
    X(1, 1, 8, 0) X(1, 1, 8, 1)                                                                    \
    X(3, 1, 7, 0) X(3, 1, 8, 0) X(3, 1, 8, 1)                                                      \
    X(3, 2, 7, 0) X(3, 2, 8, 0) X(3, 2, 8, 1)                                                      \
    X(5, 1, 7, 0) X(5, 1, 8, 0) X(5, 2, 7, 0)                                                      \
    X(7, 1, 7, 0) X(7, 2, 7, 0)
// clang-format on
#else
#define EACH_WINDOW(X) X(3, 1, 7, 0) X(3, 2, 7, 0)
#endif

typedef struct sliding_kernel {
    window window;
    void (*run)(const cpu_depthwise_band *band);
} sliding_kernel;

#define SLIDING_NAME(taps, stride, tile, narrow) slide_##taps##_by_##stride##_##tile##_##narrow
#define SLIDING_KERNEL(...)                                                                        \
    static void SLIDING_NAME(__VA_ARGS__)(const cpu_depthwise_band *band) {                        \
        run_band(band, (window){__VA_ARGS__});                                                     \
    }
#define SLIDING_ENTRY(...) {{__VA_ARGS__}, SLIDING_NAME(__VA_ARGS__)},

EACH_WINDOW(SLIDING_KERNEL)

// Of those that fit, the one that computes the fewest pixels twice; or NULL.
static const sliding_kernel *choose_kernel(const cpu_depthwise_band *band) {
    static const sliding_kernel kernels[] = {EACH_WINDOW(SLIDING_ENTRY)};
    const cpu_conv_axis *x = &band->x;
    const bool is_square = x->taps == band->y.taps && x->stride == band->y.stride;
    const size_t best_tile = ulna_round_up(x->output, 7) < ulna_round_up(x->output, 8) ? 7 : 8;
    const sliding_kernel *best = NULL;
    for (size_t i = 0; is_square && x->dilation == 1 && i < ULNA_COUNT_OF(kernels); i++) {
        const window *w = &kernels[i].window;
        if (w->taps == x->taps && w->stride == x->stride &&
            w->is_narrow == (band->channels < VEC_LANES) && (!best || w->tile == best_tile)) {
            best = &kernels[i];
        }
    }
    return best;
}

static void depthwise(const cpu_depthwise_band *band) {
    if (run_plane(band)) {
        return;
    }
    const sliding_kernel *kernel = choose_kernel(band);
    if (kernel) {
        kernel->run(band);
        return;
    }
    for (size_t row = 0; row < band->rows; row++) {
        run_any_row(band, row);
    }
}

void CPU_INSTALLER(cpu_kernels *kernels) {
    kernels->lanes = VEC_LANES;
    kernels->depthwise_f32 = depthwise;
}
