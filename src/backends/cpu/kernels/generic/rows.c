// Softmax and normalisation: passes over a row, which stays in the level-1 cache.
// Targets: portable avx2 avx512 neon
#include "backends/cpu/kernels/simd/functions.h"
#include "backends/cpu/kernels/table.h"
#include "base/sizes.h"

// Runs the statements for whole vectors, then for a part of one, with `lanes` a constant at first.
#define EACH_VECTOR(count, ...)                                                                    \
    do {                                                                                           \
        size_t i = 0;                                                                              \
        for (const size_t lanes = VEC_LANES; i + lanes <= (count); i += lanes) {                   \
            __VA_ARGS__;                                                                           \
        }                                                                                          \
        if (i < (count)) {                                                                         \
            const size_t lanes = (count) % VEC_LANES;                                              \
            __VA_ARGS__;                                                                           \
        }                                                                                          \
    } while (0)

// A softmax adds this many weights apart before they join its total, to keep a long sum accurate.
#define WEIGHT_BLOCK ((size_t)1024)

// Returns the sum of the weights, and stores them unless `y` is NULL.
VEC_INLINE float weigh_block(const float *x, float *y, size_t count, float largest, float beta) {
    const float factor = beta * VEC_LOG2_E;
    vf32 sums = {0};
    EACH_VECTOR(count, {
        const vf32 weights =
            vf32_softmax_weight((vf32_load_or(x + i, lanes, -INFINITY) - largest) * factor);
        sums += weights;
        if (y) {
            vf32_store_first(y + i, weights, lanes);
        }
    });
    return vf32_sum(sums);
}

// The same for any length. A loop around one block would slow short rows by a twentieth.
VEC_INLINE float weigh_row(const float *x, float *y, size_t count, float largest, float beta) {
    const size_t block = WEIGHT_BLOCK * VEC_LANES;
    if (__builtin_expect(count <= block, 1)) {
        return weigh_block(x, y, count, largest, beta);
    }
    double total = 0;
    for (size_t first = 0; first < count; first += block) {
        total += weigh_block(x + first, y ? y + first : NULL, ulna_min_size(block, count - first),
                             largest, beta);
    }
    return (float)total;
}

static void softmax_row(const cpu_softmax *job) {
    const float *x = job->x;
    float *y = job->y;
    const size_t count = job->length;
    const float beta = job->beta;
    vf32 maxima = vf32_splat(-INFINITY);
    EACH_VECTOR(count, maxima = vf32_max(maxima, vf32_load_or(x + i, lanes, -INFINITY)));
    const float largest = vf32_largest(maxima);
    if (job->log) {
        const float shift = logf(weigh_row(x, NULL, count, largest, beta));
        EACH_VECTOR(count,
                    vf32_store_first(
                        y + i, ((vf32_load_first(x + i, lanes) - largest) * beta) - shift, lanes));
    } else {
        const float factor = 1 / weigh_row(x, y, count, largest, beta);
        EACH_VECTOR(count, vf32_store_first(y + i, vf32_load_first(y + i, lanes) * factor, lanes));
    }
}

// Stores the weights, or their exponents, from `first` up to `end`, and returns the weights' sums.
VEC_INLINE vf32 weigh_columns(const cpu_softmax *job, size_t first, size_t end, size_t lanes,
                              vf32 maxima) {
    vf32 sums = {0};
    for (size_t i = first; i < end; i += job->stride) {
        const vf32 exponents = (vf32_load_first(job->x + i, lanes) - maxima) * job->beta;
        const vf32 weights = vf32_softmax_weight(exponents * VEC_LOG2_E);
        vf32_store_first(job->y + i, job->log ? exponents : weights, lanes);
        sums += weights;
    }
    return sums;
}

__attribute__((noinline)) static vf32 weigh_long_columns(const cpu_softmax *job, size_t first,
                                                         size_t end, size_t lanes, vf32 maxima) {
    const size_t block = WEIGHT_BLOCK * job->stride;
    vf32 sums = {0};
    for (size_t i = first; i < end; i += block) {
        sums += weigh_columns(job, i, ulna_min_size(i + block, end), lanes, maxima);
    }
    return sums;
}

static void softmax_columns(const cpu_softmax *job, size_t first) {
    const size_t lanes = job->width - first;
    const size_t end = first + (job->length * job->stride);
    vf32 maxima = vf32_splat(-INFINITY);
    for (size_t i = first; i < end; i += job->stride) {
        maxima = vf32_max(maxima, vf32_load_first(job->x + i, lanes));
    }
    const vf32 sums = job->length > WEIGHT_BLOCK
                          ? weigh_long_columns(job, first, end, lanes, maxima)
                          : weigh_columns(job, first, end, lanes, maxima);
    const vf32 ending = job->log ? vf32_log(sums) : 1.0F / sums;
    for (size_t i = first; i < end; i += job->stride) {
        const vf32 value = vf32_load_first(job->y + i, lanes);
        vf32_store_first(job->y + i, job->log ? value - ending : value * ending, lanes);
    }
}

static void softmax(const cpu_softmax *job) {
    if (job->stride == 1) {
        softmax_row(job);
        return;
    }
    for (size_t first = 0; first < job->width; first += VEC_LANES) {
        softmax_columns(job, first);
    }
}

// The sum of (x - centre) or of its square. Blocks keep a long sum accurate, and let the processor
// overlap their chains of additions.
VEC_INLINE float sum_about(const float *x, size_t count, float centre, bool squared) {
    const size_t block = count > 4096 ? 1024 : 8 * VEC_LANES;
    vf32 total = {0};
    for (size_t first = 0; first < count; first += block) {
        const size_t length = ulna_min_size(block, count - first);
        vf32 part = {0};
        EACH_VECTOR(length, {
            const vf32 value = vf32_load_or(x + first + i, lanes, centre) - centre;
            part = squared ? vf32_fma(value, value, part) : part + value;
        });
        total += part;
    }
    return vf32_sum(total);
}

__attribute__((cold, noinline)) static void normalize_in_float64(const cpu_norm_row *row) {
    double mean = 0;
    for (size_t i = 0; row->centred && i < row->count; i++) {
        mean += row->x[i];
    }
    mean /= (double)row->count;
    double squares = 0;
    for (size_t i = 0; i < row->count; i++) {
        squares += (row->x[i] - mean) * (row->x[i] - mean);
    }
    const double spread = sqrt((squares * row->variance_scale) + row->epsilon);
    const double divisor = spread < row->least_divisor ? row->least_divisor : spread;
    const double factor = divisor == 0 ? 0 : 1 / divisor;
    for (size_t i = 0; i < row->count; i++) {
        const double scaled = (row->x[i] - mean) * factor * (row->scale ? row->scale[i] : 1);
        row->y[i] = (float)(row->bias ? scaled + row->bias[i] : scaled);
    }
}

static void normalize(const cpu_norm_row *job) {
    const cpu_norm_row row = *job;
    const float mean = row.centred ? sum_about(row.x, row.count, 0, false) / (float)row.count : 0;
    const float spread =
        sqrtf((sum_about(row.x, row.count, mean, true) * row.variance_scale) + row.epsilon);
    const float divisor = spread < row.least_divisor ? row.least_divisor : spread;
    if (!cpu_squares_fit_float32(divisor)) {
        normalize_in_float64(job);
        return;
    }
    const float factor = 1 / divisor;
    EACH_VECTOR(row.count, {
        vf32 y = (vf32_load_first(row.x + i, lanes) - mean) * factor;
        y = row.scale ? y * vf32_load_first(row.scale + i, lanes) : y;
        y = row.bias ? y + vf32_load_first(row.bias + i, lanes) : y;
        vf32_store_first(row.y + i, y, lanes);
    });
}

void CPU_INSTALLER(cpu_kernels *kernels) {
    kernels->softmax = softmax;
    kernels->normalize = normalize;
}
