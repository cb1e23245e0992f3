// Slice: a part of the listed axes, by starts and ends or by starts and sizes.
#include "ops/copy.h"
#include "ops/parameters.h"
#include "ops/scales.h"

#include <ulna/ops/moving.h>

enum { X, STARTS, ENDS, AXES, STEPS };

typedef struct lists {
    ulna_integers starts, ends, axes, steps;
} lists;

static ulna_status read_lists(const ulna_op_call *call, lists *read) {
    const ulna_tensor *const *inputs = call->inputs;
    ULNA_TRY(ulna_read_integers(call, inputs[STARTS], "the starts", ULNA_MAX_RANK, &read->starts));
    ULNA_TRY(ulna_read_integers(call, inputs[ENDS], "the ends", ULNA_MAX_RANK, &read->ends));
    ULNA_TRY(ulna_read_integers(call, inputs[AXES], "the axes", ULNA_MAX_RANK, &read->axes));
    ULNA_TRY(ulna_read_integers(call, inputs[STEPS], "the steps", ULNA_MAX_RANK, &read->steps));
    const int32_t count = read->starts.count;
    if (!inputs[AXES]) {
        read->axes = ulna_first_axes(count);
    }
    ULNA_TRY(ulna_need_entries(call, "the ends", read->ends.count, count));
    ULNA_TRY(ulna_need_entries(call, "the axes", read->axes.count, count));
    if (inputs[STEPS]) {
        ULNA_TRY(ulna_need_entries(call, "the steps", read->steps.count, count));
    }
    for (int32_t i = 0; read->steps.known && i < read->steps.count; i++) {
        if (read->steps.values[i] == 0) {
            return ULNA_INVALID(call, "step %d is 0", i);
        }
    }
    return ULNA_OK;
}

// The output's size on the axis of entry `i`, as far as it is known.
static ulna_status infer_by_size(const ulna_op_call *call, const lists *read, int32_t i,
                                 int64_t *dim) {
    const int64_t length = *dim;
    const int64_t start = read->starts.known ? read->starts.values[i] : 0;
    const int64_t size = read->ends.known ? read->ends.values[i] : -1;
    if (start < 0 || size < -1 || (length >= 0 && (start > length || size > length - start))) {
        return ULNA_INVALID(call, "start %lld and size %lld leave axis %lld of shape %s",
                            (long long)start, (long long)size, (long long)read->axes.values[i],
                            ulna_shape_text(&call->inputs[X]->shape).text);
    }
    const bool is_rest = size < 0 && length >= 0 && read->starts.known && read->ends.known;
    *dim = is_rest ? length - start : size;
    return ULNA_OK;
}

static ulna_status infer(const ulna_op_call *call) {
    const ulna_slice_desc *desc = call->desc;
    const ulna_tensor *x = call->inputs[X];
    ulna_shape *shape = &call->outputs[0]->shape;
    lists read;
    ULNA_TRY(read_lists(call, &read));
    if (desc->by_size && call->inputs[STEPS]) {
        return ULNA_INVALID(call, "a slice by size takes no steps");
    }
    *shape = ulna_unknown_shape(x->shape.rank);
    if (x->shape.rank < 0 || !read.axes.known) {
        return ulna_keep_scales(call, ULNA_ALL_AXES);
    }
    uint32_t changed = 0;
    ULNA_TRY(ulna_resolve_axes(call, &read.axes, x->shape.rank, &changed));
    *shape = x->shape;
    const bool known = read.starts.known && read.ends.known && read.steps.known;
    for (int32_t i = 0; i < read.axes.count; i++) {
        const int32_t axis = (int32_t)read.axes.values[i];
        int64_t *dim = &shape->dims[axis];
        if (desc->by_size) {
            ULNA_TRY(infer_by_size(call, &read, i, dim));
        }
        if (known && x->shape.dims[axis] >= 0) {
            const ulna_span span = ulna_slice_span(desc, call->inputs, axis);
            if (span.count == x->shape.dims[axis] && span.step == 1) {
                changed &= ~(1U << axis);
            }
            *dim = span.count;
        } else if (!desc->by_size) {
            *dim = ULNA_UNKNOWN;
        }
    }
    return ulna_keep_scales(call, changed);
}

static const ulna_field fields[] = {{ULNA_FIELD(ulna_slice_desc, by_size, BOOL)}, {0}};

const ulna_op_def ulna_op_slice_def = {
    .flags = ULNA_PURE | ULNA_PICKS_ELEMENTS | ULNA_MOVES_DATA | ULNA_KEEPS_OTHER_AXES,
    .desc_size = sizeof(ulna_slice_desc),
    .fields = fields,
    .min_inputs = 3,
    .max_inputs = 5,
    .parameter_inputs = ULNA_BIT(STARTS) | ULNA_BIT(ENDS) | ULNA_BIT(AXES) | ULNA_BIT(STEPS),
    .axes_input = AXES,
    .infer = infer,
    .run = ulna_run_copies,
};
