// Local response normalisation. The window's sum of squares is taken one axis at a time.
#include "base/sizes.h"
#include "ops/elements.h"
#include "ops/lines.h"
#include "ops/parameters.h"

#include <math.h>
#include <ulna/ops/normalizing.h>

static const ulna_field fields[] = {
    {ULNA_FIELD(ulna_local_response_norm_desc, axes, AXES)},
    {ULNA_FIELD(ulna_local_response_norm_desc, size, INT32)},
    {ULNA_FIELD(ulna_local_response_norm_desc, bias, FLOAT)},
    {ULNA_FIELD(ulna_local_response_norm_desc, alpha, FLOAT)},
    {ULNA_FIELD(ulna_local_response_norm_desc, beta, FLOAT)},
    {0},
};

static ulna_status infer(const ulna_op_call *call) {
    const ulna_local_response_norm_desc *desc = call->desc;
    const ulna_tensor *x = call->inputs[0];
    ULNA_TRY(ulna_need_real(call, x, "the input"));
    if (desc->size < 1 || desc->axes.count == 0) {
        return ULNA_INVALID(call, "the window cannot have size %d on %d axes", desc->size,
                            desc->axes.count);
    }
    call->outputs[0]->shape = x->shape;
    uint32_t mask = 0;
    return x->shape.rank < 0 ? ULNA_OK
                             : ulna_resolve_axis_mask(call, &desc->axes, x->shape.rank, &mask);
}

// The sums before and after an axis.
static size_t scratch_size(const ulna_op_call *call) {
    return ulna_size_mul(ulna_tensor_count(call->inputs[0]), 2 * sizeof(double));
}

static uint64_t work(const ulna_op_call *call) {
    const ulna_local_response_norm_desc *desc = call->desc;
    int64_t taps = 0;
    for (int32_t i = 0; i < desc->axes.count; i++) {
        taps += ulna_min_int(desc->size, ulna_dim(call->inputs[0], desc->axes.values[i]));
    }
    return ulna_work_mul((uint64_t)taps, ulna_tensor_count(call->inputs[0]));
}

static void sum_windows(const ulna_lines *lines, size_t size, const double *terms, double *sums) {
    for (size_t line = 0; line < lines->count; line++) {
        const size_t start = ulna_line_start(lines, line);
        for (size_t i = 0; i < lines->length; i++) {
            const size_t end = ulna_min_size(i + (size / 2) + 1, lines->length);
            double sum = 0;
            for (size_t k = i - ulna_min_size(i, (size - 1) / 2); k < end; k++) {
                sum += terms[start + (k * lines->stride)];
            }
            sums[start + (i * lines->stride)] = sum;
        }
    }
}

static ulna_status run(const ulna_op_call *call) {
    const ulna_local_response_norm_desc *desc = call->desc;
    const ulna_tensor *x = call->inputs[0];
    const size_t count = ulna_tensor_count(x);
    double *sums = call->scratch;
    double *spare = sums + count;
    ulna_load_reals(x, 0, count, sums);
    for (size_t i = 0; i < count; i++) {
        sums[i] *= sums[i];
    }
    for (int32_t i = 0; i < desc->axes.count; i++) {
        const ulna_lines lines = ulna_lines_along(&x->shape, desc->axes.values[i]);
        double *terms = sums;
        sums = spare;
        spare = terms;
        sum_windows(&lines, (size_t)desc->size, terms, sums);
    }
    ulna_load_reals(x, 0, count, spare);
    for (size_t i = 0; i < count; i++) {
        spare[i] /= pow(desc->bias + (desc->alpha * sums[i]), desc->beta);
    }
    ulna_store_reals(call->outputs[0], 0, count, spare);
    return ULNA_OK;
}

const ulna_op_def ulna_op_local_response_norm_def = {
    .flags = ULNA_PURE | ULNA_COMPUTES,
    .desc_size = sizeof(ulna_local_response_norm_desc),
    .fields = fields,
    .min_inputs = 1,
    .axes_field = "axes",
    .infer = infer,
    .run = run,
    .scratch_size = scratch_size,
    .work = work,
};
