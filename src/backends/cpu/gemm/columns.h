// What a layer's store needs for each output column: its bias, and for integer sums the scale that
// requantises them and a float32 offset.
//
//     packed, float sums:     float32 bias
//     packed, integer sums:   int32 bias   float32 scales   float32 offsets
#ifndef ULNA_CPU_GEMM_COLUMNS_H
#define ULNA_CPU_GEMM_COLUMNS_H

#include "backends/cpu/gemm/linear.h"

typedef struct cpu_columns {
    size_t count; // past the layer's outputs, they go through those again
    bool has_integer_sums;
} cpu_columns;

static inline cpu_columns cpu_float_columns(size_t count) {
    return (cpu_columns){count, false};
}

static inline cpu_columns cpu_integer_columns(size_t count) {
    return (cpu_columns){count, true};
}

// Of one array, with room for a microkernel to read past its end.
static inline size_t cpu_column_array_size(cpu_columns columns) {
    return ulna_round_up((columns.count + CPU_MAX_NR) * sizeof(float), ULNA_CACHE_LINE);
}

static inline size_t cpu_columns_size(cpu_columns columns) {
    return cpu_column_array_size(columns) * (columns.has_integer_sums ? 3 : 1);
}

ulna_status ulna_cpu_pack_columns(const cpu_preparation *job, const cpu_linear *linear,
                                  cpu_columns columns, void *to);

static inline float *cpu_column_scales(cpu_columns columns, void *packed) {
    return (float *)((char *)packed + cpu_column_array_size(columns));
}

static inline float *cpu_column_offsets(cpu_columns columns, void *packed) {
    return (float *)((char *)packed + (2 * cpu_column_array_size(columns)));
}

static inline void cpu_bind_columns(cpu_columns columns, const void *packed, cpu_store *store) {
    const size_t length = cpu_column_array_size(columns) / sizeof(float);
    store->bias = packed;
    store->scales = columns.has_integer_sums ? (const float *)packed + length : NULL;
    store->offsets = columns.has_integer_sums ? (const float *)packed + (2 * length) : NULL;
}

// For an input that was quantised as it came, whose columns have the sum of their weights in place
// of a bias. If `rows` is not NULL, each row has its own encoding there.
static inline void cpu_bind_dynamic_columns(cpu_columns columns, const void *packed,
                                            float input_scale, const cpu_row_encoding *rows,
                                            cpu_store *store) {
    cpu_bind_columns(columns, packed, store);
    store->input_scale = input_scale;
    store->row_encodings = rows;
    store->column_sums = store->bias;
    store->bias = NULL;
}

// Those sums, of 8-bit weights' distances from their zero points.
void ulna_cpu_sum_columns(const cpu_weights *weights, int32_t *sums);

// ---- Layers with 8-bit weights

// Whether the weights are 8 bits wide, with at most one scale for each output.
bool ulna_cpu_has_byte_weights(const cpu_linear *linear);
bool ulna_cpu_has_integer_bias(const cpu_linear *linear);

// Whether input, weights and output are all quantised to 8 bits, any bias is an integer, and
// neither a sum with its bias nor that times its scale can leave int32. It reads the bias.
bool ulna_cpu_requantizes_in_int32(const cpu_linear *linear);

// The bias in units of the sum; 0 if there is none, or it is a float.
int64_t ulna_cpu_integer_bias(const cpu_linear *linear, size_t output);

// From a sum to the output's units. An input that is quantised as it comes counts as of scale 1.
float ulna_cpu_sum_scale(const cpu_linear *linear, size_t output);

// The weights of one output of a convolution.
typedef struct cpu_filter {
    const uint8_t *stored;
    cpu_rounding encoding;
} cpu_filter;

cpu_filter ulna_cpu_filter(const cpu_linear *linear, size_t output);

static inline int32_t cpu_filter_weight(const cpu_filter *filter, size_t index) {
    return (filter->stored[index] ^ filter->encoding.flip) - filter->encoding.zero_point;
}

#endif
