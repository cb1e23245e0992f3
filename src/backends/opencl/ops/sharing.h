// Dividing tasks, such as the lines of a tensor, among the work-items of kernels/sharing.cl.
#ifndef ULNA_OPENCL_OPS_SHARING_H
#define ULNA_OPENCL_OPS_SHARING_H

#include "backends/opencl/implementation.h"
#include "backends/opencl/kernels/sharing.h"

// How many work-items keep the device busy.
static inline size_t opencl_busy_items(const opencl_device *device) {
    return device->units * (device->is_gpu ? OPENCL_BUSY_ITEMS_PER_UNIT : 1);
}

// Sets the call's grid for tasks that each go through `length` terms, and defines SHARED.
sharing ulna_opencl_share(const opencl_planner *planner, opencl_call *call, size_t tasks,
                          size_t length, bool are_terms_adjacent);

// The sizes that kernels/sharing.h describes.
typedef struct opencl_lines {
    size_t inner, columns, middle, rows, outer;
} opencl_lines;

// Refuses a set of axes, a bit for each, unless they are in one run or two.
ulna_status ulna_opencl_check_runs(unsigned axes, ulna_error *reason);

// The lines that run along such axes.
opencl_lines ulna_opencl_lines(const ulna_shape *shape, unsigned axes);

static inline size_t opencl_line_count(const opencl_lines *lines) {
    return lines->outer * lines->middle * lines->inner;
}

static inline size_t opencl_line_length(const opencl_lines *lines) {
    return lines->rows * lines->columns;
}

// Leaves the layout's `sharing` to the caller.
line_layout ulna_opencl_lay_out_lines(const opencl_lines *lines);

// Starts a call that has a task for each line of the layer's first input: sets its grid, defines
// INPUT and passes that input.
line_layout ulna_opencl_share_lines(const opencl_planner *planner, opencl_call *call,
                                    const opencl_lines *lines);

#endif
