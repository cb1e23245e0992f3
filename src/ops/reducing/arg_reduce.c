// The index of the smallest or largest element along an axis.
#include "ops/elements.h"
#include "ops/lines.h"
#include "ops/reducing/reduction.h"

static const char *const names[] = {[ULNA_REDUCE_MIN] = "arg_min", [ULNA_REDUCE_MAX] = "arg_max"};

static const ulna_field fields[] = {
    {ULNA_FIELD(ulna_arg_reduce_desc, function, ENUM), ULNA_NAMES(names)},
    {ULNA_FIELD(ulna_arg_reduce_desc, axis, INT32)},
    {ULNA_FIELD(ulna_arg_reduce_desc, keep_dims, BOOL)},
    {ULNA_FIELD(ulna_arg_reduce_desc, last, BOOL)},
    {ULNA_FIELD(ulna_arg_reduce_desc, index_type, TYPE), .zero_means = ULNA_INT64},
    {0},
};

static const char *kind(const void *desc) {
    return names[((const ulna_arg_reduce_desc *)desc)->function];
}

static ulna_status infer(const ulna_op_call *call) {
    const ulna_arg_reduce_desc *desc = call->desc;
    const ulna_tensor *x = call->inputs[0];
    ulna_tensor *y = call->outputs[0];
    ULNA_TRY(ulna_need_not_complex(call, x, "the input"));
    int32_t axis = 0;
    if (x->shape.rank >= 0) {
        ULNA_TRY(ulna_resolve_axis(call, desc->axis, x->shape.rank ? x->shape.rank : 1, &axis));
        y->shape = ulna_reduced_shape(&x->shape, ULNA_BIT(axis), desc->keep_dims);
    }
    const int64_t length = x->shape.rank ? ulna_dim(x, axis) : 1;
    if (length == 0 && ulna_tensor_count(y)) {
        return ULNA_INVALID(call, "axis %d is empty, so there is no index to give", axis);
    }
    return ulna_set_index_type(call, y, desc->index_type, length);
}

static ulna_status run(const ulna_op_call *call) {
    const ulna_arg_reduce_desc *desc = call->desc;
    const ulna_tensor *x = call->inputs[0];
    const ulna_lines lines = ulna_lines_along(&x->shape, desc->axis);
    for (size_t line = 0; line < lines.count; line++) {
        const size_t start = ulna_line_start(&lines, line);
        size_t best = 0;
        uint64_t best_key = 0;
        for (size_t i = 0; i < lines.length; i++) {
            uint64_t key = ulna_order_key(x, start + (i * lines.stride));
            const bool is_nan = key == UINT64_MAX && ulna_is_real(x);
            key = desc->function == ULNA_REDUCE_MIN && !is_nan ? ~key : key;
            if (key > best_key || (desc->last && key == best_key)) {
                best = i;
                best_key = key;
            }
        }
        ulna_store_integer(call->outputs[0], line, (int64_t)best);
    }
    return ULNA_OK;
}

const ulna_op_def ulna_op_arg_reduce_def = {
    .flags = ULNA_PURE | ULNA_PREFERS_LAST_AXIS,
    .desc_size = sizeof(ulna_arg_reduce_desc),
    .fields = fields,
    .min_inputs = 1,
    .axes_field = "axis",
    .infer = infer,
    .run = run,
    .kind = kind,
};
