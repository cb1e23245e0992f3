// Transposed convolution. Its kernel gathers, for each output, the inputs that would reach it.
#include "ops/matrix/convolution.h"
#include "ops/rules.h"

#include <ulna/ops/matrix.h>

enum { OUTPUT_SIZE = 3 };

static const ulna_field fields[] = {
    {ULNA_FIELD(ulna_conv_transpose_desc, layout, LAYOUT)},
    ULNA_WINDOW_FIELDS(ulna_conv_transpose_desc),
    {ULNA_FIELD(ulna_conv_transpose_desc, groups, INT32), .zero_means = 1},
    {ULNA_FIELD(ulna_conv_transpose_desc, output_padding, INT32)},
    {0},
};

static ulna_convolution convolution_of(const ulna_conv_transpose_desc *desc) {
    return (ulna_convolution){&desc->window, desc->groups, true, desc->output_padding};
}

static ulna_status take_output_size(const ulna_op_call *call, int32_t rank, int64_t *sizes) {
    const ulna_tensor *given = call->inputs[OUTPUT_SIZE];
    ULNA_TRY(ulna_need_shape(call, given, "the output size", &(ulna_shape)ULNA_SHAPE(rank)));
    for (int32_t axis = 0; axis < rank; axis++) {
        sizes[axis] = given->data ? ulna_parameter_at(given, (size_t)axis) : ULNA_UNKNOWN;
        if (given->data && sizes[axis] < 0) {
            return ULNA_INVALID(call, "the output size cannot be %lld", (long long)sizes[axis]);
        }
    }
    return ULNA_OK;
}

static ulna_status check_output_padding(const ulna_op_call *call, int32_t rank) {
    const ulna_conv_transpose_desc *desc = call->desc;
    for (int32_t axis = 0; axis < ULNA_MAX_SPATIAL_RANK; axis++) {
        const int32_t padding = desc->output_padding[axis];
        if (padding < 0 || (padding && axis >= rank)) {
            return ULNA_INVALID(call, "spatial axis %d of %d cannot have an output padding of %d",
                                axis, rank, padding);
        }
        if (padding && desc->window.padding != ULNA_PADDING_EXPLICIT) {
            return ULNA_CANNOT(call, "an output padding needs explicit pads, not \"same\"");
        }
    }
    return ULNA_OK;
}

static ulna_status infer(const ulna_op_call *call) {
    ulna_shape *shape = &call->outputs[0]->shape;
    ULNA_TRY(ulna_need_indices(call, call->inputs[OUTPUT_SIZE], "the output size"));
    ULNA_TRY(ulna_convolution_infer(call, convolution_of(call->desc)));
    if (shape->rank < 0) {
        return ULNA_OK;
    }
    return call->inputs[OUTPUT_SIZE] ? take_output_size(call, shape->rank - 2, shape->dims + 1)
                                     : check_output_padding(call, shape->rank - 2);
}

static ulna_status run(const ulna_op_call *call) {
    ulna_convolution_run(call, convolution_of(call->desc));
    return ULNA_OK;
}

static uint64_t macs(const ulna_op_call *call) {
    return ulna_convolution_macs(call, call->inputs[0]);
}

static uint64_t work(const ulna_op_call *call) {
    return ulna_convolution_work(call, convolution_of(call->desc));
}

const ulna_op_def ulna_op_conv_transpose_def = {
    .flags = ULNA_PURE | ULNA_COMPUTES | ULNA_FUSES_QDQ | ULNA_GEMM | ULNA_KEEPS_BATCH,
    .desc_size = sizeof(ulna_conv_transpose_desc),
    .fields = fields,
    .min_inputs = 2,
    .max_inputs = 4,
    .parameter_inputs = ULNA_BIT(OUTPUT_SIZE),
    .layout_inputs = ULNA_BIT(0) | ULNA_BIT(1),
    .infer = infer,
    .run = run,
    .scratch_size = ulna_convolution_scratch_size,
    .macs = macs,
    .work = work,
};
