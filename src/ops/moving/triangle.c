#include "base/sizes.h"
#include "ops/copy.h"
#include "ops/elements.h"
#include "ops/parameters.h"

#include <ulna/ops/moving.h>

static ulna_status infer(const ulna_op_call *call) {
    ULNA_TRY(ulna_need_rank(call, call->inputs[0], "the input", 2, ULNA_MAX_RANK));
    ULNA_TRY(ulna_need_one_integer(call, call->inputs[1], "the diagonal"));
    call->outputs[0]->shape = call->inputs[0]->shape;
    return ULNA_OK;
}

static ulna_status run(const ulna_op_call *call) {
    const ulna_triangle_desc *desc = call->desc;
    const ulna_tensor *x = call->inputs[0];
    const int64_t diagonal = call->inputs[1] ? ulna_parameter_at(call->inputs[1], 0) : 0;
    const int64_t width = ulna_dim(x, -1);
    const int64_t rows = ulna_shape_count(&x->shape) / width;
    ulna_store_zeros(call->outputs[0]);
    for (int64_t row = 0; row < rows; row++) {
        const int64_t bound = ulna_int_add((row % ulna_dim(x, -2)) + !desc->upper, diagonal);
        const int64_t cut = ulna_clamp_int(bound, 0, width);
        const int64_t first = (row * width) + (desc->upper ? cut : 0);
        ulna_copy_run(call->outputs[0], first, x, first, desc->upper ? width - cut : cut);
    }
    return ULNA_OK;
}

static const ulna_field fields[] = {{ULNA_FIELD(ulna_triangle_desc, upper, BOOL)}, {0}};

const ulna_op_def ulna_op_triangle_def = {
    .flags = ULNA_PURE | ULNA_KEEPS_SHAPE,
    .desc_size = sizeof(ulna_triangle_desc),
    .fields = fields,
    .min_inputs = 1,
    .max_inputs = 2,
    .infer = infer,
    .run = run,
};
