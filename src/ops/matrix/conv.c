// Convolution: plain, grouped and depthwise, over one to three spatial axes.
#include "ops/matrix/convolution.h"

#include <ulna/ops/matrix.h>

static const ulna_field fields[] = {
    {ULNA_FIELD(ulna_conv_desc, layout, LAYOUT)},
    ULNA_WINDOW_FIELDS(ulna_conv_desc),
    {ULNA_FIELD(ulna_conv_desc, groups, INT32), .zero_means = 1},
    {ULNA_FIELD(ulna_conv_desc, quantize_x, BOOL)},
    {ULNA_FIELD(ulna_conv_desc, quantize_rows, BOOL)},
    {0},
};

static ulna_convolution convolution_of(const ulna_op_call *call) {
    const ulna_conv_desc *desc = call->desc;
    return (ulna_convolution){&desc->window, desc->groups, false,
                              .scope = ulna_conv_scope(desc, call->inputs)};
}

static ulna_status infer(const ulna_op_call *call) {
    return ulna_convolution_infer(call, convolution_of(call));
}

static ulna_status run(const ulna_op_call *call) {
    ulna_convolution_run(call, convolution_of(call));
    return ULNA_OK;
}

static uint64_t macs(const ulna_op_call *call) {
    return ulna_convolution_macs(call, call->outputs[0]);
}

static uint64_t work(const ulna_op_call *call) {
    return ulna_convolution_work(call, convolution_of(call));
}

const ulna_op_def ulna_op_conv_def = {
    .flags = ULNA_PURE | ULNA_COMPUTES | ULNA_FUSES_QDQ | ULNA_GEMM | ULNA_KEEPS_BATCH,
    .desc_size = sizeof(ulna_conv_desc),
    .fields = fields,
    .min_inputs = 2,
    .max_inputs = 3,
    .layout_inputs = ULNA_BIT(0) | ULNA_BIT(1),
    .infer = infer,
    .run = run,
    .scratch_size = ulna_convolution_scratch_size,
    .macs = macs,
    .work = work,
};
