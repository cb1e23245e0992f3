// What any kernel may use on NVIDIA's GPUs. Halves are moved as whole words, and converted in
// pairs.
#if NVIDIA

// The value of the warp's lane whose number differs from this one's in those bits.
static inline float exchange(float value, int bits) {
    float other;
    __asm__ volatile("shfl.sync.bfly.b32 %0, %1, %2, 31, -1;"
                     : "=f"(other)
                     : "f"(value), "r"(bits));
    return other;
}

// Both are good to 2 last places, and flush denormals to 0.
static inline float nvidia_exp2(float x) {
    __asm__("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
    return x;
}

static inline float nvidia_reciprocal(float x) {
    __asm__("rcp.approx.ftz.f32 %0, %0;" : "+f"(x));
    return x;
}

static inline float2 widen_pair(uint pair) {
    float low, high;
    __asm__("{ .reg .f16 low, high; mov.b32 {low, high}, %2;"
            "  cvt.f32.f16 %0, low; cvt.f32.f16 %1, high; }"
            : "=f"(low), "=f"(high)
            : "r"(pair));
    return (float2)(low, high);
}

static inline uint narrow_pair(float2 pair) {
    uint bits;
    __asm__("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(bits) : "f"(pair.y), "f"(pair.x));
    return bits;
}

static inline float widen_1(ushort bits) {
    return widen_pair(bits).x;
}

static inline float4 widen_4(uint2 bits) {
    return (float4)(widen_pair(bits.x), widen_pair(bits.y));
}

static inline float8 widen_8(uint4 bits) {
    return (float8)(widen_4(bits.lo), widen_4(bits.hi));
}

static inline ushort narrow_1(float value) {
    return (ushort)narrow_pair((float2)value);
}

static inline uint2 narrow_4(float4 values) {
    return (uint2)(narrow_pair(values.lo), narrow_pair(values.hi));
}

static inline uint4 narrow_8(float8 values) {
    return (uint4)(narrow_4(values.lo), narrow_4(values.hi));
}

#define HALVES_1 ushort
#define HALVES_4 uint2
#define HALVES_8 uint4
#define HALVES_AT(width, tensor, index)                                                            \
    (*(global JOIN(HALVES_, width) *)((global ushort *)(tensor) + (index)))
#define LOAD_half(condition, type, width, tensor, index)                                           \
    JOIN(widen_, width)((condition) ? HALVES_AT(width, tensor, index) : (JOIN(HALVES_, width))0)
#define STORE_half(type, width, tensor, index, value)                                              \
    (HALVES_AT(width, tensor, index) = JOIN(narrow_, width)(value))

#endif
