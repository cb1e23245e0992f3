// The instructions of NVIDIA's matrix units, from compute capability 8.0.
//
// A warp multiplies 16 rows by 8 columns over 32 bytes of depth. Each of its lanes holds a
// fragment: four words of the rows, two of the columns, and four float sums.

// Starts copying a pack to local memory, or zeros in its place. With the policy "ca" it stays in
// the first-level cache; with "cg" it does not.
#define START_COPY(policy, to, from, is_wanted)                                                    \
    __asm__ volatile("cp.async." policy ".shared.global [%0], [%1], 16, %2;"                       \
                     :                                                                             \
                     : "r"(to), "l"(from), "r"((is_wanted) ? 16 : 0))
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

// The same for squares of halves, each transposed.
static inline uint4 load_transposed_fragments(uint address) {
    uint a, b, c, d;
    __asm__ volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                     : "=r"(a), "=r"(b), "=r"(c), "=r"(d)
                     : "r"(address));
    return (uint4)(a, b, c, d);
}

// Local memory by its address. Like the copies, these keep their order.
static inline uint load_word(uint address) {
    uint word;
    __asm__ volatile("ld.shared.b32 %0, [%1];" : "=r"(word) : "r"(address));
    return word;
}

static inline uint4 load_pack(uint address) {
    uint a, b, c, d;
    __asm__ volatile("ld.shared.v4.b32 {%0, %1, %2, %3}, [%4];"
                     : "=r"(a), "=r"(b), "=r"(c), "=r"(d)
                     : "r"(address));
    return (uint4)(a, b, c, d);
}

static inline void store_pack(uint address, uint4 pack) {
    __asm__ volatile("st.shared.v4.b32 [%0], {%1, %2, %3, %4};"
                     :
                     : "r"(address), "r"(pack.x), "r"(pack.y), "r"(pack.z), "r"(pack.w));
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
DEFINE_MULTIPLY(multiply_tf32, "m16n8k8.row.col.f32.tf32.tf32.f32")

// The units read 11 bits of a float32. So each is split into those, its head, and the rest, and
//     a * b = head(a) * head(b) + rest(a) * head(b) + head(a) * rest(b)
// to within float32's own rounding.
typedef struct operand {
    uint4 head, rest;
} operand;

// It rounds by growing half a last place on average. Unlike adding to the bits, this leaves NaN and
// infinity as they are; and towards zero, nothing else becomes infinite.
static inline uint head_of(uint bits) {
    float grown;
    __asm__("mul.rz.f32 %0, %1, %2;" : "=f"(grown) : "f"(as_float(bits)), "f"(0x1.00163p0f));
    return as_uint(grown) & 0xFFFFE000;
}

static inline operand make_operand(uint4 bits) {
#if WEIGHT_SIZE == 2
    return (operand){bits};
#else
    const uint4 head = (uint4)(head_of(bits.x), head_of(bits.y), head_of(bits.z), head_of(bits.w));
    return (operand){head, as_uint4(as_float4(bits) - as_float4(head))};
#endif
}

// Over 64 bytes of depth: `near` and `far` are the rows' two halves.
static inline float4 multiply_fragments(operand near, operand far, operand columns, float4 sums) {
#if WEIGHT_SIZE == 2
    return multiply_f16(far.head, columns.head.hi, multiply_f16(near.head, columns.head.lo, sums));
#else
    // The units round towards zero, which would add up over a long sum. So they start afresh.
    float4 part = 0.0f;
#if !FAST_MATH
    part = multiply_tf32(near.rest, columns.head.lo, part);
    part = multiply_tf32(near.head, columns.rest.lo, part);
    part = multiply_tf32(far.rest, columns.head.hi, part);
    part = multiply_tf32(far.head, columns.rest.hi, part);
    // The rest of an infinity is NaN. Any number will do in its place, as the heads' product
    // follows.
    part = fmax(part, -FLT_MAX);
#endif
    part = multiply_tf32(near.head, columns.head.lo, part);
    return sums + multiply_tf32(far.head, columns.head.hi, part);
#endif
}
