// The operations of vector.h for AArch64's NEON.
#ifndef ULNA_CPU_VECTOR_NEON_H
#define ULNA_CPU_VECTOR_NEON_H

#include <arm_neon.h>

#define VEC_REGISTERS 32

typedef size_t vec_mask;

VEC_INLINE vec_mask vec_first(size_t count) {
    return count;
}

VEC_INLINE vf32 vf32_load_masked(const float *from, vec_mask mask) {
    if (mask == VEC_LANES) {
        return vf32_load(from);
    }
    return (vf32){mask > 0 ? from[0] : 0, mask > 1 ? from[1] : 0, mask > 2 ? from[2] : 0, 0};
}

VEC_INLINE void vf32_store_masked(float *to, vf32 value, vec_mask mask) {
    if (mask == VEC_LANES) {
        vf32_store(to, value);
        return;
    }
    if (mask & 2) {
        vst1_f32(to, vget_low_f32(value));
    }
    if (mask & 1) {
        to[mask - 1] = mask & 2 ? value[2] : value[0];
    }
}

VEC_INLINE vf32 vf32_fma(vf32 a, vf32 b, vf32 c) {
    return vfmaq_f32(c, a, b);
}

VEC_INLINE vf32 vf32_if_less(vf32 a, vf32 b, vf32 yes, vf32 no) {
    return vbslq_f32(vcltq_f32(a, b), yes, no);
}

VEC_INLINE bool vf32_any_less(vf32 a, vf32 b) {
    return vmaxvq_u32(vcltq_f32(a, b)) != 0;
}

VEC_INLINE vf32 vf32_min(vf32 a, vf32 b) {
    return vminq_f32(a, b);
}

VEC_INLINE vf32 vf32_max(vf32 a, vf32 b) {
    return vmaxq_f32(a, b);
}

VEC_INLINE vf32 vf32_sqrt(vf32 value) {
    return vsqrtq_f32(value);
}

VEC_INLINE vf32 vf32_round(vf32 value) {
    return vrndnq_f32(value);
}

VEC_INLINE vi32 vf32_to_nearest(vf32 value) {
    return vcvtnq_s32_f32(value);
}

VEC_INLINE vf32 vf32_reciprocal(vf32 value) {
    return 1.0F / value;
}

VEC_INLINE float vf32_sum(vf32 value) {
    return vaddvq_f32(value);
}

VEC_INLINE float vf32_largest(vf32 value) {
    return vmaxvq_f32(value);
}

VEC_INLINE void vf32_zip(vf32 a, vf32 b, vf32 *low, vf32 *high) {
    *low = vzip1q_f32(a, b);
    *high = vzip2q_f32(a, b);
}

#endif
