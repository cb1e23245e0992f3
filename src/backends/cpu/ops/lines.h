// A tensor as lines along some adjacent axes, and the tasks that work across them.
#ifndef ULNA_CPU_OPS_LINES_H
#define ULNA_CPU_OPS_LINES_H

#include "backends/cpu/implementation.h"

// A known shape as three axes, of which the middle one is those from `first` up to `end`.
typedef struct cpu_lines {
    size_t outer, length, inner;
} cpu_lines;

static inline cpu_lines cpu_lines_over(const ulna_shape *shape, int32_t first, int32_t end) {
    size_t counts[] = {1, 1, 1};
    for (int32_t axis = 0; axis < shape->rank; axis++) {
        counts[(axis >= first) + (axis >= end)] *= (size_t)shape->dims[axis];
    }
    return (cpu_lines){counts[0], counts[1], counts[2]};
}

static inline cpu_lines cpu_lines_along(const ulna_shape *shape, int64_t axis) {
    return cpu_lines_over(shape, ulna_axis_index(shape, axis), ulna_axis_index(shape, axis) + 1);
}

// For `supports`: an unknown rank is taken for the largest, with every size unknown.
static inline ulna_shape cpu_shape_at_any_rank(const ulna_tensor *x) {
    ulna_shape shape = x->shape;
    for (int32_t axis = 0; x->shape.rank < 0 && axis < ULNA_MAX_RANK; axis++) {
        shape.dims[axis] = ULNA_UNKNOWN;
        shape.rank = axis + 1;
    }
    return shape;
}

// A task that works across lines takes this many adjacent ones.
#define CPU_BUNDLE 64

// The lines of one such task, and where they start in the tensor, and in one with a length of 1.
typedef struct cpu_bundle {
    size_t width, start, reduced_start;
} cpu_bundle;

static inline size_t cpu_bundle_count(const cpu_lines *lines) {
    return lines->outer * ulna_divide_up(lines->inner, CPU_BUNDLE);
}

static inline cpu_bundle cpu_bundle_of_width(const cpu_lines *lines, size_t width, size_t task) {
    const size_t count = ulna_divide_up(lines->inner, width);
    const size_t outer = count == 1 ? task : task / count;
    const size_t first = (task - (outer * count)) * width;
    return (cpu_bundle){ulna_min_size(width, lines->inner - first),
                        (outer * lines->length * lines->inner) + first,
                        (outer * lines->inner) + first};
}

static inline cpu_bundle cpu_bundle_at(const cpu_lines *lines, size_t task) {
    return cpu_bundle_of_width(lines, CPU_BUNDLE, task);
}

// Transposes dense rows that are too short to fill a vector, so that each has a lane.
static inline void cpu_transpose_rows(const cpu_kernels *kernels, const cpu_block *rows,
                                      size_t size, void *columns) {
    kernels->copy(&(cpu_copy){.to = columns,
                              .from = rows->data,
                              .to_strides = {(ptrdiff_t)rows->rows, 1},
                              .from_strides = {1, (ptrdiff_t)rows->columns},
                              .rows = rows->columns,
                              .columns = rows->rows,
                              .size = size});
}

#endif
