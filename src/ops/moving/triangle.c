// Triangle: keeps one side of a diagonal in each matrix, and zeroes the rest.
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
    const ulna_tensor *x = call->inputs[0];
    const int64_t width = ulna_dim(x, -1);
    const int64_t rows = ulna_shape_count(&x->shape) / width;
    ulna_store_zeros(call->outputs[0]);
    for (int64_t row = 0; row < rows; row++) {
        const ulna_span kept = ulna_triangle_row(call->desc, call->inputs, row);
        const int64_t first = (row * width) + kept.first;
        ulna_copy_run(call->outputs[0], first, x, first, kept.count);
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
