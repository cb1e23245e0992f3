// Weighted sums of pixels, for Resize, GridSample and RoI align.
// Targets: portable avx2 avx512 neon
#include "backends/cpu/kernels/simd/gather.h"
#include "backends/cpu/kernels/table.h"
#include "semantics/filters.h"

enum { WIDE = 4 }; // vectors of a long pixel that share the reading of a tap

// ---- Through a table of taps

// One tap or two, from the table's entry `at`, of the vector of outputs that starts at `output`.
VEC_INLINE void read_taps(const cpu_taps *taps, const float *x, size_t output, size_t at,
                          size_t count, vf32 *values) {
    vi32 indexes[2];
    VEC_EACH(i, count) {
        indexes[i] = vi32_load(taps->indexes + at + (i * taps->pitch));
    }
    if (taps->windows) {
        const cpu_tap_window window = taps->windows[output / VEC_LANES];
        vf32_gather_between(x, window.first, window.end, count, indexes, values);
        return;
    }
    VEC_EACH(i, count) {
        values[i] = vf32_gather(x, indexes[i]);
    }
}

// With single floats for inputs, each lane makes an output of its own.
static void resample_elements(const cpu_resampling *job, const float *x, float *y) {
    const cpu_taps taps = job->taps;
    for (size_t i = 0, count = job->count; i < count; i += VEC_LANES) {
        const vi32 is_outside = vi32_load(taps.indexes + i) < 0;
        vf32 sum = (vf32)(is_outside & (vi32)vf32_splat(taps.outside));
        vf32 pair[2];
        if (taps.blends) {
            read_taps(&taps, x, i, i, 2, pair);
            const vf32 blend =
                pair[0] + ((pair[1] - pair[0]) * vf32_load(taps.weights + taps.pitch + i));
            sum = (vf32)vi32_if(is_outside, (vi32)sum, (vi32)blend);
        }
        for (size_t at = i; !taps.blends && at < taps.width * taps.pitch; at += taps.pitch) {
            read_taps(&taps, x, i, at, 1, pair);
            sum += vf32_load(taps.weights + at) * pair[0];
        }
        vf32_store_first(y + i, sum, count - i);
    }
}

VEC_INLINE const float *input_at(const cpu_resampling *job, const float *x, int32_t index) {
    return x + (((job->ring_start + (size_t)index) & (job->ring - 1)) * job->run);
}

// `vectors` of output `i`, each of `lanes`. `x` and `y` stand at the first of them.
VEC_INLINE void weigh_taps(const cpu_resampling *job, size_t i, const float *x, float *y,
                           size_t vectors, size_t lanes) {
    const cpu_taps *taps = &job->taps;
    vf32 sums[WIDE];
    VEC_EACH(v, vectors) {
        sums[v] = vf32_splat(taps->indexes[i] < 0 ? taps->outside : 0);
    }
    for (size_t at = i; at < taps->width * taps->pitch; at += taps->pitch) {
        if (taps->indexes[at] >= 0) {
            const float *input = input_at(job, x, taps->indexes[at]);
            VEC_EACH(v, vectors) {
                sums[v] += taps->weights[at] * vf32_load_first(input + (v * VEC_LANES), lanes);
            }
        }
    }
    VEC_EACH(v, vectors) {
        vf32_store_first(y + (v * VEC_LANES), sums[v], lanes);
    }
}

VEC_INLINE void blend_taps(const cpu_resampling *job, size_t i, const float *x, float *y) {
    const float *low = input_at(job, x, job->taps.indexes[i]);
    const float *high = input_at(job, x, job->taps.indexes[job->taps.pitch + i]);
    const float fraction = job->taps.weights[job->taps.pitch + i];
    size_t at = 0;
    for (; at + VEC_LANES <= job->run; at += VEC_LANES) {
        const vf32 start = vf32_load(low + at);
        vf32_store(y + at, start + ((vf32_load(high + at) - start) * fraction));
    }
    if (at < job->run) {
        const vec_mask rest = vec_first(job->run - at);
        const vf32 start = vf32_load_masked(low + at, rest);
        vf32_store_masked(y + at, start + ((vf32_load_masked(high + at, rest) - start) * fraction),
                          rest);
    }
}

static void resample_runs(const cpu_resampling *given, const float *x, float *y) {
    const cpu_resampling job = *given;
    for (size_t i = 0; i < job.count; i++, y += job.run) {
        if (job.taps.blends && job.taps.indexes[i] >= 0) {
            blend_taps(&job, i, x, y);
            continue;
        }
        size_t at = 0;
        for (; at + (WIDE * VEC_LANES) <= job.run; at += WIDE * VEC_LANES) {
            weigh_taps(&job, i, x + at, y + at, WIDE, VEC_LANES);
        }
        for (; at + VEC_LANES <= job.run; at += VEC_LANES) {
            weigh_taps(&job, i, x + at, y + at, 1, VEC_LANES);
        }
        if (at < job.run) {
            weigh_taps(&job, i, x + at, y + at, 1, job.run % VEC_LANES);
        }
    }
}

static void resample(const cpu_resampling *job) {
    for (size_t line = 0; line < job->lines; line++) {
        (job->run == 1 && !job->ring && !job->ring_start ? resample_elements : resample_runs)(
            job, job->x + (line * job->line_inputs * job->run),
            job->y + (line * job->count * job->run));
    }
}

VEC_INLINE vu8 round_vector(const cpu_rounding_job *job, const vec_rounding *encoding,
                            const float *x) {
    const vf32 bound = vf32_splat(1024); // beyond any byte
    vf32 steps[4];
    VEC_EACH(i, 4) {
        const vf32 scaled = vf32_load(x + (i * VEC_LANES)) * job->factor;
        steps[i] = vf32_clamp((vf32)((vi32)scaled & (vf32_abs(scaled) >= 0)), -bound, bound);
        if (job->truncates) {
            steps[i] = vi32_to_float(__builtin_convertvector(steps[i], vi32));
        }
    }
    return vu8_round(steps, encoding);
}

static void round_to_bytes(const cpu_rounding_job *given, const float *x, uint8_t *y,
                           size_t count) {
    const cpu_rounding_job job = *given;
    const vec_rounding encoding = vec_rounding_of(job.encoding);
    size_t i = 0;
    for (; i + VEC_BYTES <= count; i += VEC_BYTES) {
        vu8_store(y + i, round_vector(&job, &encoding, x + i));
    }
    if (i < count) {
        float rest[VEC_BYTES] = {0};
        memcpy(rest, x + i, (count - i) * sizeof *x);
        vu8_store_part(y + i, round_vector(&job, &encoding, rest), count - i);
    }
}

// ---- The taps of a grid

// ulna_filter_weight(), at a distance within the filter's reach.
VEC_INLINE vf32 filter_weights(ulna_interpolation interpolation, vf32 distance) {
    const float a = ULNA_GRID_CUBIC_A;
    const vf32 d = vf32_abs(distance);
    if (interpolation != ULNA_SAMPLE_CUBIC) {
        return interpolation == ULNA_SAMPLE_LINEAR ? 1 - d : vf32_splat(1);
    }
    return vf32_if_less(vf32_splat(1), d, a * (d - 1) * (d - 2) * (d - 2),
                        ((((a + 2) * d) - (a + 3)) * d * d) + 1);
}

// ulna_pad_source() of base + step. Only what is beyond the first mirror image takes that itself.
VEC_INLINE vi32 pad_sources(ulna_pad_mode mode, vf32 base, int32_t step, int32_t length) {
    const vf32 far = vf32_splat(2.0F * CPU_MOST_GRID_PIXELS);
    const vi32 index = vf32_to_nearest(vf32_clamp(base, -far, far)) + step;
    const vi32 before = index < 0;
    const vi32 after = index >= length;
    if (mode == ULNA_PAD_CONSTANT || mode == ULNA_PAD_EDGE) {
        return mode == ULNA_PAD_EDGE ? vi32_if(after, vi32_splat(length - 1), index & ~before)
                                     : index | before | after;
    }
    const int32_t repeated = mode == ULNA_PAD_SYMMETRIC;
    vi32 source = vi32_if(before, -repeated - index, index);
    source = vi32_if(after, (2 * (length - 1)) + repeated - (index & after), source);
    if (vi32_any((source < 0) | (source >= length))) {
        VEC_ROLLED
        for (size_t lane = 0; lane < VEC_LANES; lane++) {
            source[lane] = (int32_t)ulna_pad_source(mode, (int64_t)base[lane] + step, length);
        }
    }
    return source;
}

VEC_INLINE vf32 position_of(const ulna_grid_sample_desc *desc, vf32 coordinate, int32_t length) {
    const vf32 position = desc->align_corners ? (coordinate + 1) / 2 * (float)(length - 1)
                                              : (((coordinate + 1) * (float)length) - 1) / 2;
    const vf32 far = vf32_splat(ULNA_GRID_FARTHEST);
    return vf32_min(vf32_if_less(-far, position, position, -far), far);
}

// Each axis multiplies the taps so far by its own. Its first comes last, and takes their place.
static void find_grid_taps(const cpu_grid_points *points, const cpu_taps *taps) {
    const ulna_grid_sample_desc desc = *points->desc;
    const int32_t side = ulna_grid_taps(&desc);
    const int32_t first_step = side == 4 ? -1 : 0;
    for (size_t i = 0; i < points->count; i += VEC_LANES) {
        const vi32 lanes = vi32_lane_numbers() + (int32_t)i;
        const vi32 places = (lanes * (int32_t)points->rank) | (lanes >= (int32_t)points->count);
        vi32_store(taps->indexes + i, vi32_splat(0));
        vf32_store(taps->weights + i, vf32_splat(1));
        size_t so_far = taps->pitch;
        for (int32_t axis = 0, stride = 1; axis < (int32_t)points->rank; axis++) {
            const int32_t length = points->lengths[axis];
            const vf32 at =
                position_of(&desc, vf32_gather(points->coordinates + axis, places), length);
            const vf32 nearest = vf32_round(at);
            const vf32 base = side == 1 ? nearest : vf32_if_less(at, nearest, nearest - 1, nearest);
            for (int32_t tap = side - 1; tap >= 0; tap--) {
                const int32_t step = first_step + tap;
                const vi32 source = pad_sources(ulna_grid_pad_mode(&desc), base, step, length);
                const vf32 weight = filter_weights(desc.interpolation, (float)step - (at - base));
                for (size_t from = i; from < so_far; from += taps->pitch) {
                    const size_t to = from + ((size_t)tap * so_far);
                    const vi32 earlier = vi32_load(taps->indexes + from);
                    vi32_store(taps->indexes + to,
                               (earlier + (source * stride)) | ((earlier | source) < 0));
                    vf32_store(taps->weights + to, vf32_load(taps->weights + from) * weight);
                }
            }
            so_far *= (size_t)side;
            stride *= length;
        }
    }
}

// ---- The bins of a box

// As fmaxf(): a NaN stays only if there is nothing else.
VEC_INLINE vf32 larger_number(vf32 a, vf32 b) {
    const vi32 takes_b = (b > a) | (a != a); // NOLINT(misc-redundant-expression)
    return (vf32)vi32_if(takes_b, (vi32)b, (vi32)a);
}

VEC_INLINE void fill_channels(const cpu_bin *bin, bool takes_max, size_t first, size_t vectors,
                              size_t lanes) {
    vf32 results[WIDE];
    VEC_EACH(v, vectors) {
        results[v] = vf32_splat(takes_max ? NAN : 0);
    }
    for (size_t row = 0; row < bin->row_count; row++) {
        for (size_t column = 0; column < bin->column_count; column++) {
            const float *x = bin->x + first + bin->rows[row].offset + bin->columns[column].offset;
            const vf32 weight = vf32_splat(bin->rows[row].weight * bin->columns[column].weight);
            VEC_EACH(v, vectors) {
                const vf32 values = vf32_load_first(x + (v * VEC_LANES), lanes);
                results[v] = takes_max ? larger_number(results[v], weight * values)
                                       : vf32_fma(weight, values, results[v]);
            }
        }
    }
    VEC_EACH(v, vectors) {
        vf32_store_first(bin->y + first + (v * VEC_LANES), results[v], lanes);
    }
}

VEC_INLINE void fill_pixel(const cpu_bin *bin, bool takes_max) {
    size_t at = 0;
    for (; at + (WIDE * VEC_LANES) <= bin->channels; at += WIDE * VEC_LANES) {
        fill_channels(bin, takes_max, at, WIDE, VEC_LANES);
    }
    for (; at < bin->channels; at += VEC_LANES) {
        fill_channels(bin, takes_max, at, 1, bin->channels - at);
    }
}

static void fill_bin(const cpu_bin *given) {
    const cpu_bin bin = *given;
    if (bin.takes_max && bin.row_count && bin.column_count) {
        fill_pixel(&bin, true);
    } else {
        fill_pixel(&bin, false);
    }
}

void CPU_INSTALLER(cpu_kernels *kernels) {
    kernels->sampling = (cpu_sampling_kernels){resample, round_to_bytes, find_grid_taps, fill_bin};
}
