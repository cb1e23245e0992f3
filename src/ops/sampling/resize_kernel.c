// Nearest copies elements. The others filter one axis at a time, between two float32 buffers.
#include "ops/sampling/resize_kernel.h"

#include "base/sizes.h"
#include "ops/copy.h"
#include "ops/elements.h"
#include "ops/rules.h"
#include "semantics/filters.h"
#include "semantics/quantized.h"

static ulna_resize_axis axis_of(const ulna_op_call *call, int32_t axis) {
    return ulna_resize_axis_of(call->desc, call->inputs, &call->outputs[0]->shape, axis);
}

static void run_nearest(const ulna_op_call *call) {
    const ulna_resize_desc *desc = call->desc;
    const ulna_tensor *x = call->inputs[0];
    const ulna_tensor *y = call->outputs[0];
    ulna_resize_axis axes[ULNA_MAX_RANK];
    int32_t last = -1; // the axes after it are copied in runs
    for (int32_t axis = 0; axis < x->shape.rank; axis++) {
        axes[axis] = axis_of(call, axis);
        last = axes[axis].resized ? axis : last;
    }
    const int64_t run = ulna_stride(&x->shape, last);
    const int64_t runs = ulna_shape_count(&y->shape) / run;
    const bool copies = ulna_same_encoding(x, y);
    for (int64_t i = 0; i < runs; i++) {
        int64_t from = 0;
        bool outside = false;
        for (int64_t axis = last, rest = i, stride = run; axis >= 0; axis--) {
            outside = outside || ulna_resize_is_outside(desc, &axes[axis], rest % axes[axis].out);
            from += ulna_resize_nearest(desc, &axes[axis], rest % axes[axis].out) * stride;
            stride *= axes[axis].in;
            rest /= axes[axis].out;
        }
        if (copies && !outside) {
            ulna_copy_run(y, i * run, x, from, run);
            continue;
        }
        for (int64_t j = 0; j < run; j++) {
            ulna_store_real(y, (size_t)((i * run) + j),
                            outside ? desc->outside_value : ulna_load_real(x, (size_t)(from + j)));
        }
    }
}

// One pass, over [outer, axis, inner].
typedef struct pass {
    const ulna_resize_desc *desc;
    ulna_resize_axis axis;
    int64_t outer, inner;
    float outside_value;
} pass;

// These write one row of `inner` elements, from the `axis.in` rows at `x`.
static void blend_pair(const pass *p, int64_t index, const float *x, float *y) {
    const ulna_resize_pair pair = ulna_resize_linear(p->desc, &p->axis, index);
    const float *low = x + (pair.low * p->inner);
    const float *high = x + (pair.high * p->inner);
    for (int64_t i = 0; i < p->inner; i++) {
        y[i] = low[i] + ((high[i] - low[i]) * pair.fraction);
    }
}

static void filter(const pass *p, int64_t index, const float *x, float *y) {
    const ulna_resize_window window = ulna_resize_window_at(p->desc, &p->axis, index);
    for (int64_t i = 0; i < p->inner; i++) {
        y[i] = 0;
    }
    for (int64_t tap = window.first; tap <= window.last; tap++) {
        const float *row = x + (ulna_clamp_int(tap, 0, p->axis.in - 1) * p->inner);
        const float weight = ulna_resize_weight(p->desc, &p->axis, &window, tap);
        for (int64_t i = 0; weight != 0 && i < p->inner; i++) {
            y[i] += weight * row[i];
        }
    }
}

static void run_pass(const pass *p, const float *x, float *y) {
    for (int64_t slab = 0; slab < p->outer; slab++, x += p->axis.in * p->inner) {
        for (int64_t index = 0; index < p->axis.out; index++, y += p->inner) {
            if (ulna_resize_is_outside(p->desc, &p->axis, index)) {
                for (int64_t i = 0; i < p->inner; i++) {
                    y[i] = p->outside_value;
                }
            } else if (ulna_resize_blends(p->desc, &p->axis)) {
                blend_pair(p, index, x, y);
            } else {
                filter(p, index, x, y);
            }
        }
    }
}

// Of each buffer, in elements.
static size_t largest_stage(const ulna_op_call *call) {
    const ulna_shape *from = &call->inputs[0]->shape;
    const ulna_shape *to = &call->outputs[0]->shape;
    int64_t largest = 0;
    for (int32_t axis = 0; axis <= from->rank; axis++) {
        const int64_t count =
            ulna_int_mul(ulna_dims_product(from, 0, axis), ulna_dims_product(to, axis, to->rank));
        largest = ulna_max_int(largest, count);
    }
    return largest > ULNA_MAX_ELEMENTS ? SIZE_MAX : (size_t)largest;
}

size_t ulna_resize_scratch_size(const ulna_op_call *call) {
    const ulna_resize_desc *desc = call->desc;
    return desc->interpolation == ULNA_SAMPLE_NEAREST
               ? 0
               : ulna_size_mul(largest_stage(call), 2 * sizeof(float));
}

// Between two quantised tensors the buffers hold steps of the input, and otherwise real values.
static bool counts_steps(const ulna_op_call *call) {
    return call->inputs[0]->quantization.scale != 0 && call->outputs[0]->quantization.scale != 0 &&
           !call->inputs[0]->quantization.count && !call->outputs[0]->quantization.count;
}

static void load(const ulna_op_call *call, float *values) {
    const ulna_tensor *x = call->inputs[0];
    if (!counts_steps(call)) {
        ulna_load_floats(x, values);
        return;
    }
    const size_t count = ulna_tensor_count(x);
    for (size_t i = 0; i < count; i++) {
        values[i] = (float)((double)ulna_load_integer(x, i) - x->quantization.zero_point);
    }
}

static void store(const ulna_op_call *call, float *values) {
    const ulna_tensor *y = call->outputs[0];
    const size_t count = ulna_tensor_count(y);
    if (!counts_steps(call)) {
        for (size_t i = 0; !ulna_is_real(y) && i < count; i++) {
            values[i] = rintf(values[i]);
        }
        ulna_store_floats(y, values);
        return;
    }
    const float factor =
        ulna_sum_factor(call->inputs[0]->quantization.scale, y->quantization.scale, 1);
    for (size_t i = 0; i < count; i++) {
        ulna_store_steps(y, i, values[i] * factor);
    }
}

ulna_status ulna_resize_run(const ulna_op_call *call) {
    const ulna_resize_desc *desc = call->desc;
    const ulna_tensor *x = call->inputs[0];
    if (desc->interpolation == ULNA_SAMPLE_NEAREST) {
        run_nearest(call);
        return ULNA_OK;
    }
    float *values = call->scratch;
    float *spare = values + largest_stage(call);
    load(call, values);
    for (int32_t axis = x->shape.rank - 1; axis >= 0; axis--) {
        const pass p = {desc, axis_of(call, axis), ulna_dims_product(&x->shape, 0, axis),
                        ulna_stride(&call->outputs[0]->shape, axis),
                        desc->outside_value / (counts_steps(call) ? x->quantization.scale : 1)};
        if (p.axis.resized) {
            float *result = spare;
            run_pass(&p, values, result);
            spare = values;
            values = result;
        }
    }
    store(call, values);
    return ULNA_OK;
}
