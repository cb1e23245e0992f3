// Rotary embedding, a row at a time.
// Targets: portable avx2 avx512 neon
#include "backends/cpu/kernels/simd/vector.h"
#include "backends/cpu/kernels/table.h"

#include <string.h>

typedef uint64_t vpairs __attribute__((vector_size(sizeof(vf32))));

VEC_INLINE void rotate_halves(const cpu_rotation *row, size_t first, size_t lanes) {
    const float *cosines = row->cosines + first;
    const float *sines = row->sines + first;
    float *y = (float *)row->y.data + first;
    const vf32 a = vf32_load_first(row->x + first, lanes);
    const vf32 b = vf32_load_first(row->x + first + row->pairs, lanes);
    const vf32 low =
        vf32_fma(a, vf32_load_first(cosines, lanes), -(b * vf32_load_first(sines, lanes)));
    const vf32 high = vf32_fma(b, vf32_load_first(cosines + row->second_entry, lanes),
                               a * vf32_load_first(sines + row->second_entry, lanes));
    vf32_store_first(y, low, lanes);
    vf32_store_first(y + row->pairs, high, lanes);
}

// Each cosine is needed twice, and each sine first negated and then as it is.
VEC_INLINE void rotate_neighbours(const cpu_rotation *row, size_t first, size_t lanes) {
    const vf32 cosines = vf32_load_first(row->cosines + first, lanes);
    const vf32 sines = vf32_load_first(row->sines + first, lanes);
    vf32 doubled[2];
    vf32 signed_sines[2];
    vf32_zip(cosines, cosines, &doubled[0], &doubled[1]);
    vf32_zip(-sines, sines, &signed_sines[0], &signed_sines[1]);
    for (size_t i = 0; i < 2 && i * VEC_LANES < 2 * lanes; i++) {
        const size_t at = (2 * first) + (i * VEC_LANES);
        const size_t left = (2 * lanes) - (i * VEC_LANES);
        const vf32 x = vf32_load_first(row->x + at, left);
        const vf32 swapped = (vf32)((vpairs)x << 32 | (vpairs)x >> 32);
        vf32_store_first((float *)row->y.data + at,
                         vf32_fma(x, doubled[i], swapped * signed_sines[i]), left);
    }
}

VEC_INLINE void rotate_pairs(const cpu_rotation *row, size_t first, size_t lanes) {
    if (row->interleaved) {
        rotate_neighbours(row, first, lanes);
    } else {
        rotate_halves(row, first, lanes);
    }
}

static void rotate(const cpu_rotation *job) {
    const size_t turned = 2 * job->pairs;
    for (size_t i = 0; i < job->y.rows; i++) {
        cpu_rotation row = *job;
        row.x += i * row.x_stride;
        row.cosines += i * row.cosine_stride;
        row.sines += i * row.sine_stride;
        row.y.data = (float *)row.y.data + (i * row.y.stride);
        size_t first = 0;
        for (; first + VEC_LANES <= row.pairs; first += VEC_LANES) {
            rotate_pairs(&row, first, VEC_LANES);
        }
        if (first < row.pairs) {
            rotate_pairs(&row, first, row.pairs - first);
        }
        if (turned < row.y.columns && row.x != row.y.data) {
            memcpy((float *)row.y.data + turned, row.x + turned,
                   (row.y.columns - turned) * sizeof(float));
        }
    }
}

void CPU_INSTALLER(cpu_kernels *kernels) {
    kernels->rotate = rotate;
}
