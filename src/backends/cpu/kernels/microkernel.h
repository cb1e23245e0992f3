// The record of a GEMM microkernel: all that the driver knows of an instruction set or a pairing of
// types. The driver cuts the weights into panels of up to NR columns and the input into blocks of
// rows. A microkernel packs one panel, in a format of its own, and multiplies one block by it.
//
// Rows are *staged* when a microkernel copies them into its scratch, in the form that it
// multiplies.
//
// Each file named gemm_*.c defines a list of records, CPU_MICROKERNELS, that ends with `{0}`.
#ifndef ULNA_CPU_KERNELS_MICROKERNEL_H
#define ULNA_CPU_KERNELS_MICROKERNEL_H

#include "backends/cpu/kernels/block.h"
#include "os/processor.h"

// The right operand, or a part of it, as the model has it. Its element (k, column) is number
// first + k * depth_stride + column * column_stride of `data`, and one of the two strides is 1.
typedef struct cpu_weights {
    const void *data; // only `pack` may read it
    ulna_type type;
    size_t depth, columns;
    size_t first, depth_stride, column_stride;
    // Scales and zero points are numbered likewise, with one for each `block_depth` of a column.
    const ulna_quantization *quantization;
    size_t block_depth;
    size_t first_scale, scale_block_stride, scale_column_stride;
    ulna_type scale_type; // to pack them as: a float type that holds each exactly
    bool is_widened;      // `data` is float32, whose values the 16 bits of `type` hold exactly
} cpu_weights;

// What a panel that keeps the weights' scales has for each block of the depth. Zero points are
// those of unsigned codes: a signed weight counts as half its type's range higher.
typedef struct cpu_scale_format {
    size_t depth;
    ulna_type scale_type;
    bool has_zero_points;
    int32_t zero_point; // of every block, if not
} cpu_scale_format;

static inline int32_t cpu_code_offset(ulna_type type) {
    return type == ULNA_INT4 ? 8 : (type == ULNA_INT8) * 128;
}

static inline cpu_scale_format cpu_scale_format_of(const cpu_weights *weights) {
    const ulna_quantization *quantization = weights->quantization;
    return (cpu_scale_format){weights->block_depth, weights->scale_type,
                              quantization->zero_points != NULL,
                              quantization->zero_point + cpu_code_offset(weights->type)};
}

static inline bool cpu_are_bytes(const cpu_weights *weights) {
    return weights->type == ULNA_INT8 || weights->type == ULNA_UINT8;
}

static inline size_t cpu_scale_index(const cpu_weights *weights, size_t block, size_t column) {
    return weights->first_scale + (block * weights->scale_block_stride) +
           (column * weights->scale_column_stride);
}

// Where most 8-bit inputs are likely to lie. It bears on speed alone.
typedef enum cpu_spread {
    CPU_ANYWHERE,
    CPU_NEAR_LOWEST,     // as after a ReLU
    CPU_NEAR_ZERO_POINT, // on both sides of it
} cpu_spread;

// What a microkernel is chosen for.
typedef struct cpu_gemm_problem {
    ulna_type input;   // uint8 stands for int8 too
    bool rounds_spans; // of a float32 input, as semantics/dynamic.h says
    bool may_round;    // a float32 input to bfloat16, if the weights are that
    cpu_spread spread;
    size_t rows;         // a typical number, or 0
    cpu_weights weights; // of one group
} cpu_gemm_problem;

// The left operand, where it lies. Each row is some segments of `depth` elements, so the windows of
// a convolution in any number of dimensions need no copy.
typedef struct cpu_rows {
    const void *data;
    const size_t *starts;   // of each row, or NULL if they are `stride` apart
    size_t stride;          // beside `starts`, the least from one to the next
    const size_t *segments; // offsets from a row's start
    size_t segment_count, depth;
} cpu_rows;

// A microkernel that does not read in place takes rows of one segment, with no `starts`. It may
// read each up to a multiple of this many bytes.
#define CPU_ROW_SLACK 64

// So many products of two distances of up to 255 stay below 2^31.
#define CPU_MOST_BYTE_DEPTH 33024

// The store's arrays must be readable this far past their last column.
#define CPU_MAX_NR 64

// Rows times one panel, or many. Integer sums are of the operands' distances from their zero
// points, modulo 2^32; an int32 output is written in whole vectors.
typedef struct cpu_gemm_call {
    cpu_rows a;
    cpu_rounding encoding; // of 8-bit rows; those of int16 have a zero point of 0
    const void *panel;
    size_t panel_size; // from one to the next, for a microkernel that takes many
    cpu_scale_format scale_format;
    cpu_block out; // of fewer than 2^31 rows
    cpu_store store;

    // The same rows go through panels of `all_columns` in all, and the scratch lasts meanwhile. So
    // a microkernel that stages its rows there does so for the first panel only.
    void *scratch;
    size_t all_columns;
    bool is_staged;

    size_t cache_size;    // the level-2 cache's
    size_t uncached;      // bytes of weights, from `panel` on, that are worth prefetching
    ulna_bytes *prefetch; // what to prefetch when there are none; it shrinks as that is done

    // For one that reads in place, unless it is NULL: the rest of the epilogue, to call on each
    // stretch of stored rows while those are in the level-1 cache.
    void (*epilogue)(const struct cpu_gemm_call *call, const cpu_block *stored);
    const void *context;
} cpu_gemm_call;

// What `pack` made.
typedef struct cpu_packed_panel {
    size_t size;   // 0 if the weights' values do not suit the format
    double cycles; // as `cost` counts them; needed only with `check`
} cpu_packed_panel;

typedef struct cpu_packed_column {
    const void *panel;
    ulna_type type; // the microkernel's `weights`
    cpu_scale_format scale_format;
    size_t depth, columns; // of the panel
    size_t index;
} cpu_packed_column;

typedef struct cpu_microkernel {
    const char *name;               // it replaces one of the same name from an earlier target
    uint32_t features;              // that the processor must have
    ulna_type input, weights, sums; // as it computes with them
    bool rounds_spans;              // it is for those problems, and no others

    size_t mr, nr, kr; // its tile: rows, columns, and the depth that one instruction takes
    size_t lanes;      // a narrower panel has a multiple of this many columns
    size_t block_rows; // the least that pay for bringing a panel near
    // It takes any cpu_rows, and nothing is lost by cutting its work finely.
    bool reads_in_place;
    // If not 0, a caller may stage rows itself, as [tile][chunk of the depth][row][this many
    // bytes].
    size_t staged_chunk;
    // If not 0, it reads in place only to stage all the rows, at this many bytes for each element.
    size_t staged_size;

    // Cycles for one row times all the columns, before the store. INFINITY if it cannot run them.
    double (*cost)(const cpu_gemm_problem *problem);
    size_t (*packed_size)(const cpu_weights *panel); // with `check`, the most that it can be
    // Optional. `run` gets this many bytes, and `pack` those for NR rows, aligned to 64.
    size_t (*scratch_size)(size_t depth, size_t rows);
    cpu_packed_panel (*pack)(const cpu_weights *panel, void *to, void *scratch);
    // Only for a format whose size and speed depend on the weights' values: whether stored bytes,
    // which may come from a damaged file, are safe to run.
    bool (*check)(const cpu_weights *panel, ulna_bytes packed);
    void (*run)(const cpu_gemm_call *call);
    // Optional: whether one call should have all the panels that these rows go through, to read in
    // the order that suits it. All but the last must be NR wide.
    bool (*takes_many_panels)(const cpu_rows *a, size_t rows);
    // Optional: the real values of a column, from what `pack` made of it.
    void (*unpack_column)(const cpu_packed_column *column, float *to);
} cpu_microkernel;

// The `takes_many_panels` of a microkernel that always does.
static inline bool cpu_takes_all_panels(const cpu_rows *a, size_t rows) {
    (void)a;
    (void)rows;
    return true;
}

#endif
