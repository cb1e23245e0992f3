// The transforms of Winograd's method along one axis. Opposite points share their even and their
// odd terms. Each function is inlined for a number of pairs, which makes its factors constants.
// Targets: portable avx2 avx512 neon
#include "backends/cpu/kernels/generic/store.h"
#include "backends/cpu/kernels/table.h"

#define MOST_POSITIONS ((2 * CPU_1D_MOST_PAIRS) + 2)

// From the lowest power of x^2 up: the product of x^2 - a^2 over all the pairs but that one.
VEC_INLINE void expand_without(size_t pairs, size_t omitted, float *factors) {
    VEC_EACH(i, CPU_1D_MOST_PAIRS + 1) {
        factors[i] = i == 0 ? 1 : 0;
    }
    VEC_EACH(pair, pairs) {
        const float square = cpu_1d_point(pairs, pair) * cpu_1d_point(pairs, pair);
        float lower = 0;
        VEC_EACH(i, pairs + 1) {
            const float own = factors[i];
            factors[i] = pair == omitted ? own : lower - (square * own);
            lower = own;
        }
    }
}

// Every other input, times those factors, of which the last is 1.
VEC_INLINE vf32 weighted(const vf32 *x, const float *factors, size_t count) {
    vf32 sum = x[2 * (count - 1)];
    VEC_EACH(i, count - 1) {
        sum = vf32_fma(vf32_splat(factors[i]), x[2 * i], sum);
    }
    return sum;
}

// A position's factors are those of the polynomial whose roots are all the other finite points.
VEC_INLINE void transform_input_vector(const cpu_1d_input *job, size_t pairs, size_t channel,
                                       size_t lanes, bool is_inside, vf32 *energies) {
    vf32 x[MOST_POSITIONS];
    size_t pixel = job->first;
    size_t at = (job->first * job->channels) + channel;
    VEC_EACH(i, cpu_1d_positions(pairs)) {
        x[i] =
            is_inside || pixel < job->length ? vf32_load_first(job->line + at, lanes) : (vf32){0};
        vf32 *energy = &energies[i / cpu_1d_cell_length(pairs)];
        *energy = vf32_fma(x[i], x[i], *energy);
        pixel += job->dilation;
        at = vec_advance(at, job->dilation * job->channels);
    }
    float factors[CPU_1D_MOST_PAIRS + 1];
    expand_without(pairs, pairs, factors);
    vf32_store(job->to + channel, weighted(x, factors, pairs + 1));
    vf32_store(job->to + channel + (((2 * pairs) + 1) * job->position_stride),
               weighted(x + 1, factors, pairs + 1));
    at = channel;
    VEC_EACH(pair, pairs) {
        expand_without(pairs, pair, factors);
        const vf32 even = weighted(x + 2, factors, pairs);
        const vf32 odd = weighted(x + 1, factors, pairs);
        const float point = cpu_1d_point(pairs, pair);
        at = vec_advance(at, job->position_stride);
        vf32_store(job->to + at, vf32_fma(vf32_splat(point), odd, even));
        at = vec_advance(at, job->position_stride);
        vf32_store(job->to + at, vf32_fma(vf32_splat(-point), odd, even));
    }
}

VEC_INLINE void transform_input_with(const cpu_1d_input *given, size_t pairs) {
    const cpu_1d_input job = *given;
    const size_t last = job.first + ((cpu_1d_positions(pairs) - 1) * job.dilation);
    vf32 energies[CPU_1D_CELLS] = {{0}};
    size_t channel = 0;
    const bool is_inside = job.first < job.length && last < job.length;
    for (; is_inside && VEC_TUNED && channel + VEC_LANES <= job.channels; channel += VEC_LANES) {
        transform_input_vector(&job, pairs, channel, VEC_LANES, true, energies);
    }
    for (; channel < job.channels; channel += VEC_LANES) {
        transform_input_vector(&job, pairs, channel, job.channels - channel, false, energies);
    }
    VEC_EACH(cell, CPU_1D_CELLS) {
        const bool exists = cell * cpu_1d_cell_length(pairs) < cpu_1d_positions(pairs);
        job.energies[cell] = exists ? vf32_sum(energies[cell]) : 0;
    }
}

// Output i is the sum over the points of a^i times that position's sum.
VEC_INLINE void transform_output_vector(const cpu_1d_output *job, size_t pairs, size_t column,
                                        size_t lanes, size_t rows) {
    vf32 y[CPU_1D_TILE];
    VEC_EACH(i, CPU_1D_TILE) {
        y[i] = vf32_load_first((const float *)job->store.bias + column, lanes);
    }
    size_t at = column;
    y[0] += vf32_load(job->sums + at);
    VEC_EACH(pair, pairs) {
        at = vec_advance(at, job->position_stride);
        const vf32 above = vf32_load(job->sums + at);
        at = vec_advance(at, job->position_stride);
        const vf32 below = vf32_load(job->sums + at);
        float power = 1;
        VEC_EACH(i, CPU_1D_TILE) {
            y[i] = vf32_fma(vf32_splat(power), i % 2 ? above - below : above + below, y[i]);
            power *= cpu_1d_point(pairs, pair);
        }
    }
    if (job->has_infinity) {
        y[CPU_1D_TILE - 1] += vf32_load(job->sums + at + job->position_stride);
    }
    at = column;
    VEC_EACH(i, CPU_1D_TILE) {
        if (i < rows) {
            store_float_sums(&job->store, job->out.data, at, lanes, y[i]);
        }
        at = vec_advance(at, job->out.stride);
    }
}

VEC_INLINE void transform_output_with(const cpu_1d_output *given, size_t pairs) {
    const cpu_1d_output job = *given;
    size_t column = 0;
    for (; VEC_TUNED && job.out.rows == CPU_1D_TILE && column + VEC_LANES <= job.out.columns;
         column += VEC_LANES) {
        transform_output_vector(&job, pairs, column, VEC_LANES, CPU_1D_TILE);
    }
    for (; column < job.out.columns; column += VEC_LANES) {
        transform_output_vector(&job, pairs, column, job.out.columns - column, job.out.rows);
    }
}

static void transform_input(const cpu_1d_input *job) {
    if (job->pairs == 3) {
        transform_input_with(job, 3);
    } else if (job->pairs == 4) {
        transform_input_with(job, 4);
    } else {
        transform_input_with(job, 5);
    }
}

static void transform_output(const cpu_1d_output *job) {
    if (job->pairs == 3) {
        transform_output_with(job, 3);
    } else if (job->pairs == 4) {
        transform_output_with(job, 4);
    } else {
        transform_output_with(job, 5);
    }
}

void CPU_INSTALLER(cpu_kernels *kernels) {
    kernels->winograd_1d_input = transform_input;
    kernels->winograd_1d_output = transform_output;
}
