// 8-bit softmax. Weights are looked up one at a time, which on many processors is quicker than a
// gather instruction; all else takes whole vectors.
// Targets: portable avx2 avx512 neon
#include "backends/cpu/kernels/simd/bytes.h"
#include "backends/cpu/kernels/table.h"
#include "semantics/quantized.h"

// So many weights of up to 2^23 add up within 32 bits.
#define SUMMED_IN_LANES 256

// As an unsigned value.
VEC_INLINE int largest_of(const uint8_t *x, size_t length, uint8_t flip) {
    uint8_t largest = 0;
    if (length < VEC_BYTES) {
        for (size_t i = 0; i < length; i++) {
            largest = (x[i] ^ flip) > largest ? x[i] ^ flip : largest;
        }
        return largest;
    }
    vu8 bytes = vu8_load(x + length - VEC_BYTES) ^ flip;
    for (size_t i = 0; i + VEC_BYTES < length; i += VEC_BYTES) {
        bytes = vu8_max(bytes, vu8_load(x + i) ^ flip);
    }
    bytes = vu8_max(bytes, (vu8)((vu32)bytes >> 16));
    bytes = vu8_max(bytes, (vu8)((vu32)bytes >> 8));
    return (int)vf32_largest(vi32_to_float((vi32)bytes & 0xFF));
}

// The weights past the row's end stay 0.
VEC_INLINE void look_up_weights(const cpu_softmax_q8 *job, const uint8_t *x) {
    const vu8 largest = vu8_splat((uint8_t)largest_of(x, job->length, job->flip));
    for (size_t first = 0; first < job->length; first += VEC_BYTES) {
        const size_t count = ulna_min_size(VEC_BYTES, job->length - first);
        uint32_t *restrict weights = job->weights + first;
        uint8_t distances[VEC_BYTES];
        vu8_store(distances, largest - (vu8_load_part(x + first, count) ^ job->flip));
        for (size_t i = 0; i < count; i += 4) {
            VEC_EACH(j, 4) {
                uint32_t weight = job->table[distances[i + j]];
                __asm__("" : "+r"(weight)); // or the compiler would build vectors lane by lane
                weights[i + j] = weight;
            }
        }
        for (size_t i = count; i % 4; i++) {
            weights[i] = 0;
        }
    }
}

VEC_INLINE uint64_t sum_of(const uint32_t *weights, size_t length) {
    uint64_t sum = 0;
    for (size_t first = 0; first < length; first += SUMMED_IN_LANES) {
        const size_t end = ulna_min_size(first + SUMMED_IN_LANES, length);
        vu32 lanes = {0};
        for (size_t i = first; i < end; i += VEC_LANES) {
            lanes += (vu32)vi32_load(weights + i);
        }
        uint32_t part = 0;
        VEC_EACH(i, VEC_LANES) {
            part += lanes[i];
        }
        sum += part;
    }
    return sum;
}

static void softmax(const cpu_softmax_q8 *given) {
    const cpu_softmax_q8 job = *given;
    const vec_rounding rounding = vec_rounding_of(job.rounding);
    memset(job.weights + job.length, 0, (-job.length % VEC_BYTES) * sizeof *job.weights);
    for (size_t row = 0; row < job.rows; row++) {
        look_up_weights(&job, job.x + (row * job.length));
        const float factor = ulna_softmax_factor(sum_of(job.weights, job.length), job.scale);
        for (size_t first = 0; first < job.length; first += VEC_BYTES) {
            vf32 scaled[4];
            VEC_EACH(i, 4) {
                scaled[i] =
                    vi32_to_float(vi32_load(job.weights + first + (i * VEC_LANES))) * factor;
            }
            vu8_store_part(job.y + (row * job.length) + first, vu8_round(scaled, &rounding),
                           ulna_min_size(VEC_BYTES, job.length - first));
        }
    }
}

void CPU_INSTALLER(cpu_kernels *kernels) {
    kernels->softmax_q8 = softmax;
}
