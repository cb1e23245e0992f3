// Bilinear sampling of a picture's bytes, mixing of channels, and the storing of pixels. Each lane
// makes one output pixel.
// Targets: portable avx2 neon
#include "backends/cpu/kernels/simd/byte_windows.h"
#include "backends/cpu/kernels/table.h"

enum { CORNERS = 4 }; // upper left and right, then lower left and right

// In each row, a lane has the left and the right byte of two channels, and in a second vector those
// of the other two.
typedef struct neighbours {
    vu32 rows[2][2];
} neighbours;

VEC_INLINE void add_picks(const cpu_pixel_source *source, size_t first, vu8 halves[2][2]) {
    const ptrdiff_t *windows = source->windows + first;
    VEC_EACH(row, 2) {
        const uint8_t *start = source->data + source->rows[row];
        vec_prefetch((uintptr_t)start + (size_t)(*windows + source->ahead));
        VEC_EACH(half, 2) {
            halves[row][half] |= vu8_pick(vu8_load_windows(start, windows + (2 * half)),
                                          vu8_load(source->picks[half] + (4 * first)));
        }
    }
}

VEC_INLINE neighbours pick_neighbours(const cpu_pixel_source *sources, size_t count, size_t first) {
    vu8 halves[2][2] = {{{0}}};
    for (size_t i = 0; i < count; i++) {
        add_picks(&sources[i], first, halves);
    }
    neighbours found;
    VEC_EACH(row, 2) {
        vu32_unzip((vu32)halves[row][0], (vu32)halves[row][1], found.rows[row]);
    }
    return found;
}

VEC_INLINE vf32 corner_of(const neighbours *near, size_t channel, size_t corner) {
    return vf32_of_byte(near->rows[corner / 2][channel / 2], (channel % 2 * 2) + (corner % 2));
}

static void gather(const cpu_pixel_sources *sources, size_t count, const cpu_planes *corners) {
    const cpu_planes to = *corners;
    for (size_t i = 0; i < count; i += VEC_LANES) {
        const neighbours near = pick_neighbours(sources->items, sources->count, i);
        float *plane = to.data + i;
        VEC_EACH(channel, CPU_MOST_PLANES) {
            for (size_t corner = 0; channel < to.channels && corner < CORNERS; corner++) {
                vf32_store(plane, corner_of(&near, channel, corner));
                plane = (float *)vec_opaque(plane + (to.pitch / CORNERS));
            }
        }
    }
}

VEC_INLINE vf32 between(vf32 low, vf32 high, vf32 fraction) {
    return low + ((high - low) * fraction);
}

// Unlike bytes, these may be infinite, and so cannot be blended with themselves.
static void blend(const cpu_planes *corners, const cpu_blending *blending, const cpu_planes *to) {
    const cpu_blending job = *blending;
    const size_t apart = corners->pitch / CORNERS;
    for (size_t channel = 0; channel < corners->channels; channel++) {
        const float *x = corners->data + (channel * corners->pitch);
        float *y = to->data + (channel * to->pitch);
        for (size_t i = 0; i < job.count; i += VEC_LANES) {
            vf32 rows[2];
            VEC_EACH(row, 2) {
                const float *left = x + (2 * row * apart) + i;
                rows[row] = job.is_resized[1] ? between(vf32_load(left), vf32_load(left + apart),
                                                        vf32_load(job.across + i))
                                              : vf32_load(left);
            }
            const vf32 value =
                job.is_resized[0] ? between(rows[0], rows[1], vf32_splat(job.down)) : rows[0];
            vf32_store(y + i, job.rounds ? vf32_round(value) : value);
        }
    }
}

VEC_INLINE vf32 mixed(const cpu_mixing *job, size_t output, const vf32 *values, size_t inputs) {
    vf32 sum = vf32_splat(job->biases[output]);
    VEC_EACH(input, inputs) {
        sum = vf32_fma(values[input], vf32_splat(job->weights[output][input]), sum);
    }
    return vf32_clamp(sum, vf32_splat(job->low), vf32_splat(job->high));
}

static void mix(const cpu_mixing *mixing, const cpu_planes *given) {
    const cpu_mixing job = *mixing;
    const cpu_planes planes = *given;
    for (size_t i = 0; i < planes.pitch; i += VEC_LANES) {
        vf32 values[CPU_MOST_PLANES];
        VEC_EACH(input, CPU_MOST_PLANES) {
            values[input] = input < planes.channels
                                ? vf32_load(planes.data + (input * planes.pitch) + i)
                                : (vf32){0};
        }
        VEC_ROLLED
        for (size_t output = 0; output < job.outputs; output++) {
            vf32_store(planes.data + (output * planes.pitch) + i,
                       mixed(&job, output, values, CPU_MOST_PLANES));
        }
    }
}

// ---- Storing

// In bytes, from one output to the next.
VEC_INLINE size_t step_of(const cpu_pixel_store *job) {
    return (job->pitch ? 1 : 3) * (job->has_bytes ? 1 : sizeof(float));
}

// A vector of outputs of one channel, the `first`, or of three. `rounding` is the job's.
VEC_INLINE void store_vector(const cpu_pixel_store *job, const vec_rounding *rounding, vf32 *values,
                             size_t first, size_t channels, char *to) {
    if (job->scales) {
        VEC_EACH(i, channels) {
            values[i] = (values[i] + job->offsets[first + i]) * job->factors[first + i];
        }
    }
    const bool interleaves = channels == 3 && !job->pitch;
    if (!job->has_bytes && interleaves) {
        vf32_store_interleaved((float *)to, values);
        return;
    }
    if (!job->has_bytes) {
        VEC_EACH(i, channels) {
            vf32_store((float *)to + (i * job->pitch), values[i]);
        }
        return;
    }
    if (!job->is_bounded) {
        VEC_EACH(i, channels) {
            values[i] = vf32_scaled_within_range(values[i], vf32_splat(job->scale));
        }
    }
    vi32 whole[4];
    VEC_EACH(i, 4) {
        whole[i] = vf32_to_nearest(values[i < channels ? i : 0]);
    }
    if (interleaves) {
        vu8_store_interleaved((uint8_t *)to, whole, rounding);
        return;
    }
    const vu8 bytes = vu8_narrow(whole, rounding->zero_point) ^ rounding->flip;
    VEC_EACH(i, channels) {
        memcpy(to + (i * job->pitch), (const char *)&bytes + (i * VEC_LANES), VEC_LANES);
    }
}

// The last vector or two go by way of the stack, since what follows may be another thread's.
VEC_INLINE void store_run(const cpu_pixel_store *job, const cpu_planes *from, size_t first,
                          size_t channels, char *to) {
    const vec_rounding rounding = vec_rounding_of(job->rounding);
    const size_t step = step_of(job);
    float rest[3 * 2 * VEC_LANES];
    const size_t direct = (job->count - ulna_min_size(job->count, 2)) / VEC_LANES * VEC_LANES;
    for (size_t i = 0; i < job->count; i += VEC_LANES) {
        vf32 values[3];
        VEC_EACH(channel, channels) {
            values[channel] = vf32_load(from->data + ((first + channel) * from->pitch) + i);
        }
        store_vector(job, &rounding, values, first, channels,
                     i < direct ? to + (i * step) : (char *)rest + ((i - direct) * step));
    }
    memcpy(to + (direct * step), rest, (job->count - direct) * step);
}

static void store(const cpu_pixel_store *given, const cpu_planes *planes, void *to) {
    const cpu_pixel_store job = *given;
    const cpu_planes from = *planes;
    if (!job.pitch) {
        store_run(&job, &from, 0, 3, to);
    }
    for (size_t i = 0; job.pitch && i < from.channels; i++) {
        store_run(&job, &from, i, 1, (char *)to + (i * job.pitch * step_of(&job)));
    }
}

// ---- Three channels, from the bytes to the output

// These blend each row across, by channel, in CPU_WHOLE_WEIGHT parts: a power of two, which changes
// no rounding.
VEC_INLINE vf32 parts_between(vf32 low, vf32 high, vf32 fraction) {
    const vf32 whole = vf32_splat(CPU_WHOLE_WEIGHT);
    return vf32_fma(low, whole, (high - low) * (fraction * whole));
}

VEC_INLINE void blend_bytes(const neighbours *near, const cpu_blending *job, size_t first,
                            vf32 rows[2][3]) {
    if (VEC_TUNED && first >= job->first_whole) {
        const vi16 weights = (vi16)vu8_load(job->weights + (2 * first));
        VEC_EACH(k, 6) {
            rows[k % 2][k / 2] =
                vi32_to_float(vi32_weigh_bytes(near->rows[k % 2][k / 4], k & 2, weights));
        }
        return;
    }
    VEC_EACH(k, 6) {
        rows[k % 2][k / 2] =
            parts_between(corner_of(near, k / 2, k % 2 * 2),
                          corner_of(near, k / 2, (k % 2 * 2) + 1), vf32_load(job->across + first));
    }
}

VEC_INLINE void blend_mixed(neighbours *near, const cpu_blending *job, const cpu_mixing *mixing,
                            size_t first, vf32 rows[2][3]) {
    VEC_EACH(row, 2) {
        VEC_EACH(half, 2) {
            int32_t floors = 0;
            memcpy(&floors, job->floors[2 * half], sizeof floors);
            near->rows[row][half] =
                (vu32)vu8_max((vu8)near->rows[row][half], (vu8)vi32_splat(floors));
        }
        vf32 sides[2][3];
        VEC_EACH(k, 6) {
            sides[k / 3][k % 3] = corner_of(near, k % 3, (2 * row) + (k / 3));
        }
        VEC_EACH(channel, 3) {
            rows[row][channel] =
                parts_between(mixed(mixing, channel, sides[0], 3),
                              mixed(mixing, channel, sides[1], 3), vf32_load(job->across + first));
        }
    }
}

// From a window to the output is a long chain, which would fill the processor's scheduler. So each
// vector is finished while the windows of the next one arrive. The first pass stores zeros, which
// the second writes over.
VEC_INLINE void sample_row(const cpu_pixel_source *sources, size_t source_count, cpu_blending job,
                           const cpu_mixing *mixing, cpu_pixel_store storing, char *start) {
    const vec_rounding rounding = vec_rounding_of(storing.rounding);
    const size_t step = step_of(&storing);
    const vf32 unit = vf32_splat(1.0F / CPU_WHOLE_WEIGHT);
    const vf32 down = unit * job.down;
    vf32 rows[2][3] = {{{0}}};
    char *to = start;
    for (size_t i = 0; i < job.count + VEC_LANES; i += VEC_LANES) {
        neighbours near = pick_neighbours(sources, source_count, i);
        vf32 values[3];
        VEC_EACH(channel, 3) {
            values[channel] =
                vf32_fma(rows[0][channel], unit, (rows[1][channel] - rows[0][channel]) * down);
            values[channel] = job.rounds ? vf32_round(values[channel]) : values[channel];
        }
        store_vector(&storing, &rounding, values, 0, 3, to);
        to = start + (i * step);
        mixing ? blend_mixed(&near, &job, mixing, i, rows) : blend_bytes(&near, &job, i, rows);
    }
}

// The loops are apart so that each has the registers to itself. Without a tuned set, this is the
// only one.
VEC_OUT_OF_LINE void sample_mixed(const cpu_pixel_sources *sources, const cpu_blending *job,
                                  const cpu_pixel_store *storing, void *to) {
    const cpu_mixing mixing = job->mixing ? *job->mixing : (cpu_mixing){0};
    const cpu_pixel_source two[] = {sources->items[0], sources->items[1]};
    cpu_blending own = *job;
    own.rounds = !VEC_TUNED && job->rounds; // mixed colours are floats
    sample_row(two, 1 + (sources->count > 1), own, VEC_TUNED || job->mixing ? &mixing : NULL,
               *storing, to);
}

VEC_OUT_OF_LINE void sample_plain(cpu_pixel_source source, const cpu_blending *job,
                                  const cpu_pixel_store *storing, void *to) {
    sample_row(&source, 1, *job, NULL, *storing, to);
}

VEC_OUT_OF_LINE void sample_to_bytes(cpu_pixel_source source, cpu_blending job,
                                     cpu_rounding rounding, void *to) {
    job.rounds = false;
    sample_row(&source, 1, job, NULL,
               (cpu_pixel_store){.has_bytes = true, .is_bounded = true, .rounding = rounding}, to);
}

VEC_OUT_OF_LINE void sample_to_floats(cpu_pixel_source source, cpu_blending job,
                                      cpu_pixel_store storing, void *to) {
    job.rounds = storing.scales = true;
    storing.has_bytes = false;
    storing.pitch = 0;
    sample_row(&source, 1, job, NULL, storing, to);
}

static void sample_three(const cpu_pixel_sources *sources, const cpu_blending *job,
                         const cpu_pixel_store *storing, void *to) {
    if (!VEC_TUNED || job->mixing) {
        sample_mixed(sources, job, storing, to);
    } else if (!storing->pitch && storing->has_bytes && storing->is_bounded && !storing->scales &&
               !job->rounds) {
        sample_to_bytes(*sources->items, *job, storing->rounding, to);
    } else if (!storing->pitch && !storing->has_bytes && job->rounds) {
        sample_to_floats(*sources->items, *job, *storing, to);
    } else {
        sample_plain(*sources->items, job, storing, to);
    }
}

void CPU_INSTALLER(cpu_kernels *kernels) {
    kernels->pixels = (cpu_pixel_kernels){gather, blend, mix, store, sample_three};
}
