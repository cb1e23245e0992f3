// Where a head writes in one run, and what it then calls to run the epilogue on each block.
#ifndef ULNA_CPU_FUSION_OUTPUT_H
#define ULNA_CPU_FUSION_OUTPUT_H

#include "backends/cpu/fusion/group.h"

#include <math.h>

typedef struct cpu_output {
    uint8_t *data;
    size_t element_size;
    size_t pitch;    // elements from one row to the next
    cpu_store store; // at the first row and column; the head adds its bias and scales
    const cpu_kernels *kernels;
    const cpu_planned_op *ops;
    size_t op_count;
    const uint8_t *residual; // laid out as the output is
} cpu_output;

cpu_output ulna_cpu_open_output(const cpu_tasks *tasks);

// The same for one of several groups in a step. None may be deferred.
cpu_output ulna_cpu_group_output(const cpu_model *model, const cpu_planned_group *group);

// Memory that takes float32 or int32 sums as they are.
static inline cpu_output cpu_plain_output(ulna_type type, void *data, size_t pitch) {
    return (cpu_output){.data = data,
                        .element_size = sizeof(float),
                        .pitch = pitch,
                        .store = {.type = type, .low = -INFINITY, .high = INFINITY}};
}

// The same output, with its rows counted from that one.
static inline cpu_output cpu_output_from(const cpu_output *whole, size_t row) {
    cpu_output part = *whole;
    const size_t offset = row * whole->pitch;
    part.data += offset * whole->element_size;
    part.residual = whole->residual ? whole->residual + (offset * whole->element_size) : NULL;
    part.store = cpu_store_at(&whole->store, offset, 0);
    return part;
}

static inline cpu_block cpu_output_block(const cpu_output *output, size_t row, size_t rows,
                                         size_t column, size_t columns) {
    const size_t offset = (row * output->pitch) + column;
    return (cpu_block){output->data + (offset * output->element_size), rows, columns,
                       output->pitch};
}

// Runs the post-ops that the store did not take, on a block that starts in that column. Its stride
// may be any multiple of the pitch.
void ulna_cpu_run_epilogue(const cpu_output *output, const cpu_block *stored, size_t column);

#endif
