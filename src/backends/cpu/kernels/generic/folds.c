// Float32 sums and maxima over windows of pixels, with a channel in each lane.
// Targets: portable avx2 avx512 neon
#include "backends/cpu/kernels/simd/functions.h"
#include "backends/cpu/kernels/table.h"
#include "base/sizes.h"

#define WIDE 4    // vectors at a time, to hide the latency of each step
#define CHUNK 256 // terms summed apart before they join the total, which keeps long sums accurate

// The last of the vectors has `last` lanes.
VEC_INLINE void fold_vectors(cpu_folding folding, const cpu_fold *fold, const float *x, float *y,
                             size_t vectors, size_t last) {
    const bool deviates = folding == CPU_SQUARED_DEVIATIONS;
    vf32 totals[WIDE];
    vf32 means[WIDE];
    for (size_t v = 0; v < vectors; v++) {
        totals[v] = (vf32){0};
        means[v] = deviates ? vf32_load_first(y + (v * VEC_LANES), last) : (vf32){0};
    }
    for (size_t row = 0; row < fold->rows; row++) {
        const float *at = x + (row * fold->row_stride);
        for (size_t done = 0; done < fold->columns; done += CHUNK) {
            vf32 parts[WIDE];
            for (size_t v = 0; v < vectors; v++) {
                parts[v] = (vf32){0};
            }
            for (size_t n = ulna_min_size(CHUNK, fold->columns - done); n > 0; n--) {
                for (size_t v = 0; v < vectors; v++) {
                    const vf32 value = vf32_load_first(at + (v * VEC_LANES), last) - means[v];
                    parts[v] = deviates ? vf32_fma(value, value, parts[v]) : parts[v] + value;
                }
                at += fold->column_stride;
            }
            for (size_t v = 0; v < vectors; v++) {
                totals[v] += parts[v];
            }
        }
    }
    for (size_t v = 0; v < vectors; v++) {
        vf32_store_first(y + (v * VEC_LANES), totals[v] * fold->scale, last);
    }
}

VEC_INLINE void fold_pixels(cpu_folding folding, const cpu_fold *job) {
    const cpu_fold fold = *job;
    for (size_t pixel = 0; pixel < fold.pixels; pixel++) {
        const float *x = fold.x + (pixel * fold.pixel_stride);
        float *y = fold.y + (pixel * fold.channels);
        size_t c = 0;
        for (; c + (WIDE * VEC_LANES) <= fold.channels; c += WIDE * VEC_LANES) {
            fold_vectors(folding, &fold, x + c, y + c, WIDE, VEC_LANES);
        }
        for (; c + VEC_LANES <= fold.channels; c += VEC_LANES) {
            fold_vectors(folding, &fold, x + c, y + c, 1, VEC_LANES);
        }
        if (c < fold.channels) {
            fold_vectors(folding, &fold, x + c, y + c, 1, fold.channels % VEC_LANES);
        }
    }
}

// A comparison passes over NaN. Only if there was no number does the least end above the best.
VEC_INLINE vf32 window_maximum(const cpu_fold *fold, const float *x, size_t rows, size_t columns,
                               size_t lanes) {
    const vf32 lowest = vf32_splat(-INFINITY);
    vf32 best = lowest;
    vf32 least = -lowest;
    for (size_t row = 0; row < rows; row++) {
        for (size_t column = 0; column < columns; column++) {
            const vf32 value = vf32_load_first(
                x + (row * fold->row_stride) + (column * fold->column_stride), lanes);
            best = vf32_if_less(best, value, value, best);
            least = vf32_if_less(value, least, value, least);
        }
    }
    return vf32_if_less(best, least, vf32_splat(NAN), best);
}

VEC_INLINE void pool_maxima(const cpu_fold *job, size_t rows, size_t columns) {
    const cpu_fold fold = *job;
    const size_t rest = fold.channels % VEC_LANES;
    for (size_t pixel = 0; pixel < fold.pixels; pixel++) {
        const float *x = fold.x + (pixel * fold.pixel_stride);
        float *y = fold.y + (pixel * fold.channels);
        for (const float *end = y + fold.channels - rest; y < end; x += VEC_LANES, y += VEC_LANES) {
            vf32_store(y, window_maximum(&fold, x, rows, columns, VEC_LANES));
        }
        if (rest) {
            vf32_store_first(y, window_maximum(&fold, x, rows, columns, rest), rest);
        }
    }
}

static void pool(const cpu_fold *job) {
    if (job->rows == 2 && job->columns == 2) {
        pool_maxima(job, 2, 2);
    } else if (job->rows == 3 && job->columns == 3) {
        pool_maxima(job, 3, 3);
    } else {
        pool_maxima(job, job->rows, job->columns);
    }
}

static void fold(const cpu_fold *job) {
    if (job->folding == CPU_POOL_MAX) {
        pool(job);
    } else if (job->folding == CPU_SUM) {
        fold_pixels(CPU_SUM, job);
    } else {
        fold_pixels(CPU_SQUARED_DEVIATIONS, job);
    }
}

// Any tap replaces a NaN, and the best so far starts as one.
static void locate_maxima(const cpu_window_search *job) {
    const cpu_window_search w = *job;
    for (size_t c = 0; c < w.channels; c += VEC_LANES) {
        vf32 best = vf32_splat(NAN);
        vi32 pixels = vi32_splat(-1);
        for (size_t row = 0; row < w.rows; row++) {
            for (size_t column = 0; column < w.columns; column++) {
                const size_t pixel = w.first + (row * w.row_step) + (column * w.column_step);
                const vf32 value =
                    vf32_load_first(w.image + (pixel * w.channels) + c, w.channels - c);
                const vi32 wins = (best < value) | vf32_is_nan(best);
                best = (vf32)((wins & (vi32)value) | (~wins & (vi32)best));
                pixels = (wins & (int32_t)pixel) | (~wins & pixels);
            }
        }
        for (size_t lane = 0; lane < ulna_min_size(VEC_LANES, w.channels - c); lane++) {
            w.pixels[c + lane] = pixels[lane];
        }
    }
}

void CPU_INSTALLER(cpu_kernels *kernels) {
    kernels->fold = fold;
    kernels->locate_maxima = locate_maxima;
}
