// The kernels of layers whose positions come from data, and their jobs.
#ifndef ULNA_CPU_KERNELS_INDEXING_H
#define ULNA_CPU_KERNELS_INDEXING_H

#include "backends/cpu/kernels/moving.h"
#include "semantics/nms.h"

#include <ulna/ops/indexing.h>

// A rectangle of indexes into one axis. Each one's offset is `stride` times its index from the
// front, plus its own row and column times the `advance`.
typedef struct cpu_indexes {
    const void *data;
    ulna_type type; // int32 or int64
    size_t rows, columns;
    cpu_strides strides, advance;
    size_t length, stride;
} cpu_indexes;

// Slices of a table, each of `bytes` at its own offset in bytes, and as many `pitch` bytes apart.
typedef struct cpu_slices {
    char *table, *listed;
    const size_t *offsets;
    size_t count, bytes, pitch;
} cpu_slices;

// Adjacent elements of 4 or 8 bits that share a scale.
typedef struct cpu_scaled_run {
    const uint8_t *data;
    ulna_type type;
    size_t first, count;
    int32_t zero_point;
    float scale;
} cpu_scaled_run;

// The boxes that NMS has chosen so far.
typedef struct cpu_boxes {
    float *tops, *lefts, *bottoms, *rights;
    size_t count;
} cpu_boxes;

typedef struct cpu_indexing_kernels {
    // Writes the offsets row by row. They are of no use if it returns false: an index is outside.
    bool (*locate)(const cpu_indexes *indexes, size_t *offsets);
    // Combines the listed slices with the table's, in order. By type, or NULL.
    void (*combine[ULNA_COMPLEX64 + 1])(ulna_scatter_function function, const cpu_slices *slices);
    void (*dequantize)(const cpu_scaled_run *run, float *y);
    // Whether the rule drops a box for its overlap with any of those.
    bool (*suppresses)(const cpu_boxes *boxes, const ulna_rectangle *box,
                       const ulna_nms_rule *rule);
} cpu_indexing_kernels;

#endif
