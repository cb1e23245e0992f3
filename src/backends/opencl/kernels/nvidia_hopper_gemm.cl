// The GEMM on Hopper's matrix units. Four warps, a warpgroup, multiply 64 rows by all the tile's
// columns straight from local memory, 128 bytes deep in a step, while the work-items go on to
// fetch. A work-item has COLUMNS / 2 sums in registers, and for float32 as many again.
//
// The host defines SUM_NAMES and EACH_SUM, which list those sums for the instruction, and
// IN_FLIGHT, the steps of halves that may still be multiplying when the next one starts.
#include "nvidia_tile.cl"

// The compiler of OpenCL C does not know these instructions, so they pass through it as comments.
// hopper.c brings them back.
#define HOPPER(instruction) "/*@" instruction "@*/"
#define START_PRODUCTS() __asm__ volatile(HOPPER("wgmma.fence.sync.aligned;")::: "memory")
#define END_BATCH_OF_PRODUCTS() __asm__ volatile(HOPPER("wgmma.commit_group.sync.aligned;"))
#define AWAIT_PRODUCTS_BUT(count)                                                                  \
    __asm__ volatile(HOPPER("wgmma.wait_group.sync.aligned %0;")::"n"(count) : "memory")

#define QUOTE(text) QUOTE_EXPANDED(text)
#define QUOTE_EXPANDED(text) #text
#define PRODUCT "wgmma.mma_async.sync.aligned.m64n" QUOTE(COLUMNS)
#define SUM_COUNT (COLUMNS / 2)
#define SUM_OPERAND(index) "+f"(found[index])

// Makes each work-item's writes to local memory visible to the matrix units of all.
static inline void publish(void) {
    __asm__ volatile("fence.proxy.async.shared::cta;" ::: "memory");
    barrier(CLK_LOCAL_MEM_FENCE);
}

// Keeps the compiler from moving any use of the sums across this point.
static inline void pin(float *found) {
    __asm__ volatile("" : EACH_SUM(SUM_OPERAND));
}

// Lines of 128 bytes with their packs rotated, in groups of eight that are 1,024 bytes apart.
// Adding 2 moves it 32 bytes deeper.
static inline ulong describe_lines(uint address) {
    return (ulong)1 << 62 | (ulong)(1024 / 16) << 32 | 1 << 16 | (address & 0x3FFFF) / 16;
}

#if WEIGHT_SIZE == 2

#define AHEAD (STAGES - 1 - IN_FLIGHT)
#define REST_BYTES 0

static inline void multiply(const gemm_parameters *p, const fetcher *fetching, uint ring,
                            float *found) {
    const int steps = count_steps(p);
    const uint own_rows = (uint)get_local_id(0) / 128 * 64 * 128;
    uint stage = ring, spent = ring + AHEAD * STAGE_BYTES;
    pin(found);
#pragma unroll 1
    for (int step = 0; step < steps; step++) {
        AWAIT_ALL_BATCHES_BUT(AHEAD - 1);
        publish();
        const ulong rows = describe_lines(stage + own_rows);
        const ulong columns = describe_lines(stage + ROWS * 128);
        START_PRODUCTS();
#pragma unroll
        for (int k = 0; k < 4; k++) {
            __asm__ volatile(
                HOPPER(PRODUCT "k16.f32.f16.f16 " SUM_NAMES ", %[rows], %[columns], 1, 1, 1, 0, 0;")
                : EACH_SUM(SUM_OPERAND)
                : [rows] "l"(rows + 2 * k), [columns] "l"(columns + 2 * k));
        }
        END_BATCH_OF_PRODUCTS();
        if (step + AHEAD < steps) {
            fetch(p, fetching, step + AHEAD, spent);
        }
        END_BATCH_OF_COPIES();
        AWAIT_PRODUCTS_BUT(IN_FLIGHT);
        stage = next_stage(ring, stage);
        spent = next_stage(ring, spent);
    }
    AWAIT_PRODUCTS_BUT(0);
    pin(found);
}

#else

// Float32 is split as in nvidia_matrix.cl: rows in registers, and columns in local memory, where
// their rests take turns in two buffers behind the ring.
#define AHEAD (STAGES - 1)
#define REST_BYTES (COLUMNS * 128)
#define SPLIT_SPACING (8 / OWN_COLUMNS) // products from one split to the next

// An infinity has the head 1 or -1, and is its own rest. So it meets only heads, and makes no NaN
// with a rest of 0 or of the other sign.
static inline operand split(uint4 bits) {
    const uint4 head = make_operand(bits).head;
    const uint4 finite = isinf(as_float4(bits)) ? head & 0xBF800000u : head;
    return FAST_MATH ? (operand){head}
                     : (operand){finite, as_uint4(as_float4(bits) - as_float4(finite))};
}

// One of the packs that this work-item copied itself, so it needs no barrier first.
static inline void split_column(const fetcher *own, int number, uint stage, uint rests) {
    const uint place = place_in_stage(own->line, own->pack) + number * GROUP_SIZE * 16;
    const operand parts = split(load_pack(stage + ROWS * 128 + place));
    store_pack(stage + ROWS * 128 + place, parts.head);
    if (!FAST_MATH) {
        store_pack(rests + place, parts.rest);
    }
}

static inline void load_rows(uint stage, operand *rows) {
    const uint lane = (uint)get_local_id(0) % 32;
    const uint place = place_in_stage((uint)get_local_id(0) / 32 * 16 + lane % 16, lane / 16);
#pragma unroll
    for (int k = 0; k < 4; k++) {
        rows[k] = split(load_fragments(stage + (place ^ k * 32)));
    }
}

#define MULTIPLY_TF32(rows, lines, adds)                                                           \
    __asm__ volatile(HOPPER(PRODUCT "k8.f32.tf32.tf32 " SUM_NAMES                                  \
                                    ", {%[a], %[b], %[c], %[d]}, %[columns], " adds ", 1, 1;")     \
                     : EACH_SUM(SUM_OPERAND)                                                       \
                     : [a] "r"(rows.x), [b] "r"(rows.y), [c] "r"(rows.z), [d] "r"(rows.w),         \
                       [columns] "l"(lines))

// A step has 12 products. They start from 0, and the 8 small ones come first.
static inline void start_product(int number, const operand *rows, uint heads, uint rests,
                                 float *found) {
    const int k = number % 4;
    const uint4 part = number < 4 ? rows[k].rest : rows[k].head;
    const ulong lines = describe_lines(number / 4 == 1 ? rests : heads) + 2 * k;
    const int first = FAST_MATH ? 8 : 0;
    if (number == first) {
        MULTIPLY_TF32(part, lines, "0");
    } else if (number > first) {
        MULTIPLY_TF32(part, lines, "1");
    }
}

// A product with rows in registers holds its warps up until it has begun, so the next step's
// copying and splitting go between them. Past the last step those deal in zeros.
static inline void multiply(const gemm_parameters *p, const fetcher *fetching, uint ring,
                            float *totals) {
    const int steps = count_steps(p);
    const uint rests = ring + STAGES * STAGE_BYTES;
    uint stage = ring, spent = ring + AHEAD * STAGE_BYTES;
    float found[SUM_COUNT] = {0};
    AWAIT_ALL_BATCHES_BUT(AHEAD - 1);
#pragma unroll
    for (int i = 0; i < OWN_COLUMNS; i++) {
        split_column(fetching, i, stage, rests);
    }
#pragma unroll 1
    for (int step = 0; step < steps; step++) {
        const uint next = next_stage(ring, stage);
        operand rows[4];
        publish();
        load_rows(stage, rows);
        START_PRODUCTS();
#pragma unroll
        for (int i = 0; i < 12; i++) {
            start_product(i, rows, stage + ROWS * 128, rests + (step & 1) * REST_BYTES, found);
            if (i == 11) {
                END_BATCH_OF_PRODUCTS();
            }
            if (i == 1) {
                fetch(p, fetching, step + AHEAD, spent);
                END_BATCH_OF_COPIES();
            } else if (i == 3) {
                AWAIT_ALL_BATCHES_BUT(AHEAD - 1);
            }
            const int number = (i - 4) / SPLIT_SPACING;
            if (i >= 4 && (i - 4) % SPLIT_SPACING == 0 && number < OWN_COLUMNS) {
                split_column(fetching, number, next, rests + (~step & 1) * REST_BYTES);
            }
        }
        AWAIT_PRODUCTS_BUT(0);
        pin(found);
#pragma unroll
        for (int i = 0; i < SUM_COUNT; i++) {
            totals[i] += found[i];
        }
        spent = stage;
        stage = next;
    }
    AWAIT_ALL_BATCHES_BUT(0);
}

#endif

kernel __attribute__((reqd_work_group_size(GROUP_SIZE, 1, 1))) void
nvidia_hopper_gemm(const gemm_parameters p, TENSOR(input), TENSOR(weights), TENSOR(bias),
                   EPILOGUE_PARAMETERS) {
    local float4 memory[(STAGES * STAGE_BYTES + 2 * REST_BYTES) / 16]
        __attribute__((aligned(1024)));
    const uint ring = (uint)(size_t)memory;
    const uint item = get_local_id(0);
    const tile_origin origin = find_origin(&p);
    fetcher fetching = {(global const uint4 *)AT(input), (global const uint4 *)AT(weights)};
    start_fetching(&p, &fetching, origin, ring, AHEAD);

    warp_tile own = {.slice = 0};
    const int own_column = origin.column + item % 4 * RUN;
    start_from_biases(&p, AT(bias), &own, origin.group, own_column);
    float found[SUM_COUNT];
#pragma unroll
    for (int i = 0; i < SUM_COUNT; i++) {
        found[i] = ((const float *)own.sums)[i];
    }
    multiply(&p, &fetching, ring, found);
#pragma unroll
    for (int j = 0; j < FRAGMENTS_ACROSS; j++) {
        own.sums[0][j] =
            (float4)(found[4 * j], found[4 * j + 1], found[4 * j + 2], found[4 * j + 3]);
    }
    const epilogue last = TAKE_EPILOGUE;
    conclude(&p, &last, &own, origin.group, origin.row + item / 32 * 16 + item % 32 / 4,
             own_column);
}
