// One spatial axis of a pooling layer, and where each window lies on it.
#ifndef ULNA_CPU_OPS_POOL_AXIS_H
#define ULNA_CPU_OPS_POOL_AXIS_H

#include "backends/cpu/implementation.h"

#include <ulna/ops/pooling.h>

typedef struct cpu_pool_axis {
    int64_t input, output, taps, stride, dilation;
    ulna_pads pads;
} cpu_pool_axis;

static inline cpu_pool_axis cpu_whole_axis(int64_t size) {
    return (cpu_pool_axis){size, 1, size, 1, 1};
}

// Before the first axis are any number of size 1.
static inline cpu_pool_axis cpu_pool_axis_of(const ulna_layer *pool, int axis) {
    const ulna_pool_desc *desc = pool->desc;
    const int64_t input = axis < 0 ? 1 : pool->inputs[0]->shape.dims[1 + axis];
    if (axis < 0 || desc->global) {
        return cpu_whole_axis(input);
    }
    return (cpu_pool_axis){input,
                           pool->outputs[0]->shape.dims[1 + axis],
                           desc->size[axis],
                           desc->window.strides[axis],
                           desc->window.dilations[axis],
                           ulna_window_pads(&desc->window, axis, input, desc->size[axis])};
}

// The taps of one output that meet the input.
typedef struct cpu_reach {
    int64_t first, count;
    int64_t with_padding; // the count, were the pads a part of the input
    int64_t alike;        // outputs, from this one on, whose windows differ only by strides
} cpu_reach;

static inline int64_t cpu_taps_within(const cpu_pool_axis *axis, int64_t distance) {
    const int64_t taps =
        axis->dilation == 1 ? distance : (distance + axis->dilation - 1) / axis->dilation;
    return ulna_clamp_int(taps, 0, axis->taps);
}

static inline cpu_reach cpu_reach_at(const cpu_pool_axis *axis, int64_t output) {
    const int64_t start = (output * axis->stride) - axis->pads.before;
    const int64_t skipped = cpu_taps_within(axis, -start);
    cpu_reach reach = {ulna_clamp_int(start + (skipped * axis->dilation), 0, axis->input),
                       cpu_taps_within(axis, axis->input - start) - skipped,
                       cpu_taps_within(axis, axis->input + axis->pads.after - start), 1};
    if (reach.count == axis->taps && reach.count) {
        const int64_t room = axis->input - 1 - (start + ((axis->taps - 1) * axis->dilation));
        reach.alike = ulna_min_int((room / axis->stride) + 1, axis->output - output);
    }
    return reach;
}

#endif
