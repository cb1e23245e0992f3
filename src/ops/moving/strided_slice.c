// StridedSlice: TensorFlow's slice with masks, whose meaning is in semantics/slicing.h.
#include "ops/copy.h"
#include "ops/parameters.h"
#include "ops/scales.h"
#include "semantics/slicing.h"

enum { X, BEGIN, END, STRIDES, MOST_ENTRIES = 2 * ULNA_MAX_RANK };

static ulna_status check_lists(const ulna_op_call *call) {
    static const char *const names[] = {[BEGIN] = "begin", [END] = "end", [STRIDES] = "strides"};
    ulna_integers lists[STRIDES + 1];
    for (size_t i = BEGIN; i <= STRIDES; i++) {
        ULNA_TRY(ulna_read_integers(call, call->inputs[i], names[i], MOST_ENTRIES, &lists[i]));
    }
    for (size_t i = END; i <= STRIDES && call->inputs[i]; i++) {
        ULNA_TRY(ulna_need_entries(call, names[i], lists[i].count, lists[BEGIN].count));
    }
    return ULNA_OK;
}

static ulna_status infer(const ulna_op_call *call) {
    const ulna_shape *from = &call->inputs[X]->shape;
    ulna_shape *to = &call->outputs[0]->shape;
    ulna_slicing slicing;
    ULNA_TRY(check_lists(call));
    ULNA_TRY(ulna_find_slicing(call->desc, call->inputs, &slicing, call->error));
    *to = ulna_unknown_shape(slicing.rank);
    ULNA_TRY(ulna_check_shape(to, call->error));
    for (int32_t output = 0, axis = 0; output < to->rank; output++) {
        if (slicing.added & (1U << output)) {
            to->dims[output] = 1;
            continue;
        }
        while (slicing.dropped & (1U << axis)) {
            axis++;
        }
        const ulna_bounds bounds = slicing.bounds[axis];
        const int64_t length = from->dims[axis++];
        if (length >= 0 && (slicing.known || ulna_bounds_are_whole(bounds))) {
            to->dims[output] = ulna_span_of_bounds(bounds, length).count;
        }
    }
    return ulna_keep_scales(call, ULNA_ALL_AXES);
}

static const ulna_field fields[] = {
    {ULNA_FIELD(ulna_strided_slice_desc, begin_mask, INT32)},
    {ULNA_FIELD(ulna_strided_slice_desc, end_mask, INT32)},
    {ULNA_FIELD(ulna_strided_slice_desc, ellipsis_mask, INT32)},
    {ULNA_FIELD(ulna_strided_slice_desc, new_axis_mask, INT32)},
    {ULNA_FIELD(ulna_strided_slice_desc, shrink_axis_mask, INT32)},
    {ULNA_FIELD(ulna_strided_slice_desc, offset, BOOL)},
    {0},
};

const ulna_op_def ulna_op_strided_slice_def = {
    .flags = ULNA_PURE | ULNA_MOVES_DATA,
    .desc_size = sizeof(ulna_strided_slice_desc),
    .fields = fields,
    .min_inputs = 3,
    .max_inputs = 4,
    .parameter_inputs = ULNA_BIT(BEGIN) | ULNA_BIT(END) | ULNA_BIT(STRIDES),
    .infer = infer,
    .run = ulna_run_copies,
};
