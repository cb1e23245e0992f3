// The phase that starts an output as a copy of an input, or as one value, for a later phase to
// change some of it.
#ifndef ULNA_CPU_OPS_FILL_H
#define ULNA_CPU_OPS_FILL_H

#include "backends/cpu/partition.h"

#include <string.h>

// Sets some elements of `y` to the one at `value`, or with NULL to its real zero.
static inline void cpu_fill(const cpu_model *model, const ulna_tensor *y, cpu_element_run run,
                            const void *value) {
    const int64_t zero = cpu_zero_point(y); // little-endian, so its first bytes are of any width
    const size_t size = cpu_element_size(y);
    char *to = (char *)y->data + (run.first * size);
    int64_t bits = zero;
    if (value) {
        bits = 0;
        memcpy(&bits, value, size);
    }
    if (!bits || size == 1) {
        memset(to, (uint8_t)bits, run.count * size);
    } else {
        model->kernels.copy(
            &(cpu_copy){to, (const char *)&bits, {0, 1}, {0, 0}, 1, run.count, size});
    }
}

static inline cpu_phase cpu_starting_phase(const ulna_tensor *y) {
    return cpu_element_phase(ulna_tensor_count(y), ulna_tensor_bytes(y) / 16);
}

// The tasks of that phase. Without `x` they write zeros; in place they have nothing to do.
static inline void cpu_start_output(const cpu_tasks *tasks, const ulna_tensor *x) {
    const ulna_tensor *y = tasks->layer->outputs[0];
    const cpu_element_run run = cpu_elements_of(tasks, ulna_tensor_count(y));
    const size_t size = cpu_element_size(y);
    if (!x) {
        cpu_fill(tasks->model, y, run, NULL);
    } else if (x->data != y->data) {
        const size_t start = run.first * size;
        tasks->model->kernels.copy(&(cpu_copy){(char *)y->data + start,
                                               (const char *)x->data + start,
                                               {0, 1},
                                               {0, 1},
                                               1,
                                               run.count,
                                               size});
    }
}

#endif
