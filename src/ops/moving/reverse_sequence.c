// ReverseSequence: reverses the start of each sequence in a batch, up to its own length.
#include "ops/copy.h"
#include "ops/parameters.h"
#include "ops/scales.h"
#include "semantics/indexes.h"

#include <ulna/ops/moving.h>

enum { BATCH, SEQUENCE };

static ulna_status read_axes(const ulna_op_call *call, ulna_integers *axes, uint32_t *mask) {
    const ulna_reverse_sequence_desc *desc = call->desc;
    *axes = (ulna_integers){2, true, {desc->batch_axis, desc->sequence_axis}};
    return ulna_resolve_axes(call, axes, call->inputs[0]->shape.rank, mask);
}

static ulna_status infer(const ulna_op_call *call) {
    const ulna_tensor *x = call->inputs[0];
    ulna_shape lengths = ulna_unknown_shape(1);
    uint32_t changed = ULNA_ALL_AXES;
    if (x->shape.rank >= 0) {
        ulna_integers axes;
        ULNA_TRY(read_axes(call, &axes, &changed));
        lengths.dims[0] = x->shape.dims[axes.values[BATCH]];
    }
    ULNA_TRY(ulna_need_indices(call, call->inputs[1], "the lengths"));
    ULNA_TRY(ulna_need_shape(call, call->inputs[1], "the lengths", &lengths));
    call->outputs[0]->shape = x->shape;
    return ulna_keep_scales(call, changed);
}

static ulna_status run(const ulna_op_call *call) {
    const ulna_tensor *x = call->inputs[0];
    const ulna_tensor *y = call->outputs[0];
    ulna_integers axes;
    uint32_t mask = 0;
    ULNA_TRY(read_axes(call, &axes, &mask));
    ULNA_TRY(ulna_run_view(call));
    const int64_t batch_axis = axes.values[BATCH];
    const int32_t time_axis = (int32_t)axes.values[SEQUENCE];
    const int64_t most = x->shape.dims[time_axis];
    for (int64_t batch = 0; batch < x->shape.dims[batch_axis]; batch++) {
        const int64_t length = ulna_parameter_at(call->inputs[1], (size_t)batch);
        ULNA_TRY(ulna_check_sequence_length(length, most, call->error));
        ulna_strided_copy copy = ulna_copy_of(&x->shape, y, x);
        copy.lengths[batch_axis] = 1;
        copy.lengths[time_axis] = length;
        copy.to.start = copy.from.start = batch * copy.to.strides[batch_axis];
        ulna_take_span(&copy, time_axis, (ulna_span){.first = length - 1, .step = -1});
        ulna_copy_strided(&copy);
    }
    return ULNA_OK;
}

static const ulna_field fields[] = {
    {ULNA_FIELD(ulna_reverse_sequence_desc, batch_axis, INT32)},
    {ULNA_FIELD(ulna_reverse_sequence_desc, sequence_axis, INT32)},
    {0},
};

const ulna_op_def ulna_op_reverse_sequence_def = {
    .flags = ULNA_PURE,
    .desc_size = sizeof(ulna_reverse_sequence_desc),
    .fields = fields,
    .min_inputs = 2,
    .infer = infer,
    .run = run,
};
