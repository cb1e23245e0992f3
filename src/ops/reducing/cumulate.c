// Running sums and products along an axis.
#include "ops/elements.h"
#include "ops/lines.h"
#include "ops/reducing/reduction.h"

static const char *const names[] = {
    [ULNA_REDUCE_SUM] = "cumsum", [ULNA_REDUCE_PRODUCT] = "cumprod"};

static const ulna_field fields[] = {
    {ULNA_FIELD(ulna_cumulate_desc, function, ENUM), ULNA_NAMES(names)},
    {ULNA_FIELD(ulna_cumulate_desc, exclusive, BOOL)},
    {ULNA_FIELD(ulna_cumulate_desc, reverse, BOOL)},
    {0},
};

static const char *kind(const void *desc) {
    return names[((const ulna_cumulate_desc *)desc)->function];
}

static ulna_status infer(const ulna_op_call *call) {
    const ulna_tensor *x = call->inputs[0];
    const ulna_tensor *axis = call->inputs[1];
    ULNA_TRY(ulna_need_not_complex(call, x, "the input"));
    ULNA_TRY(ulna_need_one_integer(call, axis, "the axis"));
    call->outputs[0]->shape = x->shape;
    if (x->shape.rank < 0 || !axis->data) {
        return ULNA_OK;
    }
    int32_t resolved = 0;
    return ulna_resolve_axis(call, ulna_parameter_at(axis, 0), x->shape.rank, &resolved);
}

static void cumulate_line(const ulna_op_call *call, const ulna_lines *lines, size_t start) {
    const ulna_cumulate_desc *desc = call->desc;
    const ulna_tensor *x = call->inputs[0];
    double real = ulna_real_identity(desc->function);
    int64_t integer = (int64_t)real;
    for (size_t i = 0; i < lines->length; i++) {
        const size_t index = start + ((desc->reverse ? lines->length - 1 - i : i) * lines->stride);
        if (ulna_is_real(x)) {
            const double next = ulna_reduce_real(desc->function, real, ulna_load_real(x, index));
            ulna_store_real(call->outputs[0], index, desc->exclusive ? real : next);
            real = next;
        } else {
            const int64_t next =
                ulna_reduce_integer(desc->function, x->type, integer, ulna_load_integer(x, index));
            ulna_store_integer(call->outputs[0], index, desc->exclusive ? integer : next);
            integer = next;
        }
    }
}

static ulna_status run(const ulna_op_call *call) {
    const ulna_lines lines =
        ulna_lines_along(&call->inputs[0]->shape, ulna_parameter_at(call->inputs[1], 0));
    for (size_t line = 0; line < lines.count; line++) {
        cumulate_line(call, &lines, ulna_line_start(&lines, line));
    }
    return ULNA_OK;
}

const ulna_op_def ulna_op_cumulate_def = {
    .flags = ULNA_PURE | ULNA_COMPUTES | ULNA_KEEPS_SHAPE,
    .desc_size = sizeof(ulna_cumulate_desc),
    .fields = fields,
    .min_inputs = 2,
    .parameter_inputs = ULNA_BIT(1),
    .infer = infer,
    .run = run,
    .kind = kind,
};
