// Rounds float32 rows to 8 bits, a span at a time, as semantics/dynamic.h says.
#ifndef ULNA_CPU_GENERIC_SPAN_ROUNDING_H
#define ULNA_CPU_GENERIC_SPAN_ROUNDING_H

#include "backends/cpu/kernels/microkernel.h"
#include "backends/cpu/kernels/simd/dot/spans.h"
#include "semantics/dynamic.h"

// Floats near this have whole numbers for neighbours, so adding an integer below 2^22 to its bits
// adds it to its value. A sum that starts at those bits needs no converting.
#define COUNTING_FLOAT 0x1.8p23F

// One span of one row. With sums = start + the products of `quantized` and some codes, the products
// of its real values and those codes less their zero point are: (float bits)sums * scale + offset.
typedef struct rounded_span {
    int8_t quantized[ULNA_LONG_SPAN];
    int32_t start;
    float scale, offset;
    float total; // of its real values
} rounded_span;

// Where sums of 16 bits are widened by a multiplication, a start would cost an addition and a load.
// They start at 0 instead and are converted, and the offset takes the zero point out.
#if SPAN_CODE_BITS == 8 || defined(VEC_NEON)
#define SUMS_COUNT_IN_FLOATS 1
#else
#define SUMS_COUNT_IN_FLOATS 0
#endif

VEC_INLINE vi32 first_sums(const rounded_span *span) {
    return vi32_splat(SUMS_COUNT_IN_FLOATS ? span->start : 0);
}

VEC_INLINE vf32 scale_sums(vi32 sums, vf32 scale, vf32 offset) {
    return vf32_fma(SUMS_COUNT_IN_FLOATS ? (vf32)sums : vi32_to_float(sums), scale, offset);
}

// What the spans must suit.
typedef struct span_format {
    size_t length;
    int32_t zero_point; // of the codes that they will meet
    bool even_first;    // of each eight values, as the halves of four bytes are
} span_format;

enum { SPAN_VECTORS = ULNA_LONG_SPAN / VEC_LANES };

// As many spans as a vector has lanes, so that their scales are worked out side by side.
typedef struct span_batch {
    size_t count;
    vf32 values[VEC_LANES][SPAN_VECTORS];
    rounded_span *places[VEC_LANES];
} span_batch;

// Lane i of the result is the greatest, or else the sum, of the lanes of `vectors[i]`.
VEC_INLINE vf32 fold_each(vf32 vectors[VEC_LANES], bool takes_greatest) {
    VEC_EACH(level, (size_t)__builtin_ctz(VEC_LANES)) {
        const size_t half = VEC_LANES / 2 >> level;
        VEC_EACH(i, half) {
            vf32 low;
            vf32 high;
            vf32_zip(vectors[i], vectors[i + half], &low, &high);
            vectors[i] = takes_greatest ? vf32_max(low, high) : low + high;
        }
    }
    return vectors[0];
}

VEC_INLINE vf32 largest_of_each(const span_batch *batch) {
    vf32 largest[VEC_LANES];
    VEC_EACH(i, VEC_LANES) {
        largest[i] = vf32_abs(batch->values[i][0]);
        VEC_EACH(v, SPAN_VECTORS - 1) {
            largest[i] = vf32_max(largest[i], vf32_abs(batch->values[i][v + 1]));
        }
    }
    return vf32_max(vf32_splat(ULNA_LEAST_SPAN_RANGE), fold_each(largest, true));
}

// Gives the sum of the quantised values, spread over the lanes. It is NaN if a value is not finite.
VEC_INLINE vf32 round_span(const vf32 values[SPAN_VECTORS], float factor, bool even_first,
                           int8_t *to) {
    const vf32 counting = vf32_splat(COUNTING_FLOAT);
    vi32 quantized[SPAN_VECTORS + 4] = {{0}};
    vf32 sum = {0};
    VEC_EACH(v, SPAN_VECTORS) {
        const vf32 rounded = (values[v] * factor) + counting;
        quantized[v] = (vi32)((vu32)rounded - (vu32)counting);
        sum = v ? sum + (rounded - counting) : rounded - counting;
    }
    VEC_EACH(part, ulna_divide_up(SPAN_VECTORS, 4)) {
        vu8 bytes = vu8_narrow(quantized + (4 * part), vi16_splat(128)) ^ 128;
        bytes = even_first ? span_even_first(bytes) : bytes;
        memcpy(to + (part * VEC_BYTES), &bytes, ulna_min_size(VEC_BYTES, ULNA_LONG_SPAN));
    }
    return sum;
}

// The scale loses its last two bits, so that its product with COUNTING_FLOAT is exact.
static void round_batch(const span_batch *batch, const span_format *format) {
    const vf32 largest = largest_of_each(batch);
    const vf32 factors = ULNA_SPAN_STEPS / largest;
    const vf32 scales = (vf32)((vi32)(largest / ULNA_SPAN_STEPS) & ~3);
    vf32 parts[VEC_LANES];
    for (size_t i = 0; i < VEC_LANES; i++) {
        parts[i] = i < batch->count ? round_span(batch->values[i], factors[i], format->even_first,
                                                 batch->places[i]->quantized)
                                    : (vf32){0};
    }
    const vf32 sums = fold_each(parts, false);
    const vf32 excess = sums * (float)format->zero_point;
    const vi32 starts = (vi32)(COUNTING_FLOAT - excess);
    // Either is NaN with the sum.
    const vf32 offsets = (SUMS_COUNT_IN_FLOATS ? (sums * 0) - COUNTING_FLOAT : -excess) * scales;
    const vf32 totals = sums * scales;
    for (size_t i = 0; i < batch->count; i++) {
        rounded_span *span = batch->places[i];
        span->start = starts[i];
        span->scale = scales[i];
        span->offset = offsets[i];
        span->total = totals[i];
    }
}

VEC_INLINE void load_span(const float *x, size_t count, vf32 values[SPAN_VECTORS]) {
    VEC_EACH(v, SPAN_VECTORS) {
        const size_t first = v * VEC_LANES;
        values[v] = first < count ? vf32_load_first(x + first, count - first) : (vf32){0};
    }
}

// `to` is [span][row].
static void round_spans(const cpu_rows *from, size_t rows, const span_format *format,
                        rounded_span *to) {
    const size_t length = format->length;
    span_batch batch = {0};
    for (size_t row = 0; row < rows; row++) {
        const float *x = (const float *)from->data + (row * from->stride);
        rounded_span *place = to + row;
        for (size_t k = 0; k < from->depth; k += length, place += rows) {
            const size_t count = ulna_min_size(length, from->depth - k);
            if (count == ULNA_LONG_SPAN) {
                load_span(x + k, ULNA_LONG_SPAN, batch.values[batch.count]);
            } else {
                load_span(x + k, count, batch.values[batch.count]);
            }
            batch.places[batch.count++] = place;
            if (batch.count == VEC_LANES) {
                round_batch(&batch, format);
                batch.count = 0;
            }
        }
    }
    if (batch.count) {
        round_batch(&batch, format);
    }
}

#endif
