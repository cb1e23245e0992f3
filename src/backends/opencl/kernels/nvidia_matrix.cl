// The instructions of NVIDIA's matrix units, from compute capability 8.0.
//
// A warp multiplies 16 rows by 8 columns over 32 bytes of depth. Each of its lanes holds a
// fragment: four words of the rows, two of the columns, and four float sums.

// Starts copying a pack to local memory, or zeros in its place.
static inline void start_copy(uint to, global const uint4 *from, bool is_wanted) {
    __asm__ volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;"
                     :
                     : "r"(to), "l"(from), "r"(is_wanted ? 16 : 0));
}

// The same, through the first-level cache.
static inline void start_cached_copy(uint to, global const uint4 *from, bool is_wanted) {
    __asm__ volatile("cp.async.ca.shared.global [%0], [%1], 16, %2;"
                     :
                     : "r"(to), "l"(from), "r"(is_wanted ? 16 : 0));
}

#define END_BATCH_OF_COPIES() __asm__ volatile("cp.async.commit_group;")
#define AWAIT_ALL_BATCHES_BUT(count) __asm__ volatile("cp.async.wait_group %0;" ::"n"(count))

// Four squares of 8 packs. Each lane names one pack, and gets one word of each square.
static inline uint4 load_fragments(uint address) {
    uint a, b, c, d;
    __asm__ volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                     : "=r"(a), "=r"(b), "=r"(c), "=r"(d)
                     : "r"(address));
    return (uint4)(a, b, c, d);
}

#define DEFINE_MULTIPLY(name, shape_and_types)                                                     \
    static inline float4 name(uint4 rows, uint2 columns, float4 sums) {                            \
        float a, b, c, d;                                                                          \
        __asm__("mma.sync.aligned." shape_and_types " {%0, %1, %2, %3}, {%4, %5, %6, %7}, "        \
                "{%8, %9}, {%10, %11, %12, %13};"                                                  \
                : "=f"(a), "=f"(b), "=f"(c), "=f"(d)                                               \
                : "r"(rows.x), "r"(rows.y), "r"(rows.z), "r"(rows.w), "r"(columns.x),              \
                  "r"(columns.y), "f"(sums.x), "f"(sums.y), "f"(sums.z), "f"(sums.w));             \
        return (float4)(a, b, c, d);                                                               \
    }

DEFINE_MULTIPLY(multiply_f16, "m16n8k16.row.col.f32.f16.f16.f32")
DEFINE_MULTIPLY(multiply_bf16, "m16n8k16.row.col.f32.bf16.bf16.f32")
DEFINE_MULTIPLY(multiply_tf32, "m16n8k8.row.col.f32.tf32.tf32.f32")

static inline uint bf16_pair(float first, float second) {
    uint bits;
    __asm__("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(bits) : "f"(second), "f"(first));
    return bits;
}

static inline uint4 bf16_pairs(float4 first, float4 second) {
    return (uint4)(bf16_pair(first.x, second.x), bf16_pair(first.y, second.y),
                   bf16_pair(first.z, second.z), bf16_pair(first.w, second.w));
}

// The units keep 11 bits of a float32. So each is split into those, its head, and the rest, and
//     a * b = head(a) * head(b) + rest(a) * head(b) + a * rest(b).
// The last two terms are 2^10 times smaller, so they need only bfloat16 and share one instruction.
typedef struct operand {
    uint4 bits, corrections;
} operand;

static inline operand make_operand(uint4 bits, bool is_column) {
#if WEIGHT_SIZE == 2
    return (operand){bits};
#elif FAST_MATH
    return (operand){bits + 0x1000}; // so that cutting rounds to nearest
#else
    const uint4 head = bits & 0xFFFFE000;
    const float4 rest = as_float4(bits) - as_float4(head);
    return (operand){head, is_column ? bf16_pairs(as_float4(head), rest)
                                     : bf16_pairs(rest, as_float4(bits))};
#endif
}

// Over 64 bytes of depth: `near` and `far` are the rows' two halves.
static inline float4 multiply_fragments(operand near, operand far, operand columns, float4 sums) {
#if WEIGHT_SIZE == 2
    return multiply_f16(far.bits, columns.bits.hi, multiply_f16(near.bits, columns.bits.lo, sums));
#elif FAST_MATH
    return multiply_tf32(far.bits, columns.bits.hi,
                         multiply_tf32(near.bits, columns.bits.lo, sums));
#else
    // The units round towards zero, which would add up over a long sum. So they start afresh.
    float4 part = multiply_bf16(near.corrections, columns.corrections.lo, (float4)0.0f);
    part = multiply_bf16(far.corrections, columns.corrections.hi, part);
    part = multiply_tf32(near.bits, columns.bits.lo, part);
    return sums + multiply_tf32(far.bits, columns.bits.hi, part);
#endif
}
