// The k best elements along an axis. A heap picks them, since qsort may allocate.
#include "base/sizes.h"
#include "ops/elements.h"
#include "ops/lines.h"
#include "ops/reducing/reduction.h"

static const ulna_field fields[] = {
    {ULNA_FIELD(ulna_top_k_desc, axis, INT32)},
    {ULNA_FIELD(ulna_top_k_desc, smallest, BOOL)},
    {ULNA_FIELD(ulna_top_k_desc, index_type, TYPE), .zero_means = ULNA_INT64},
    {0},
};

typedef struct candidate {
    uint64_t key; // the larger, the better
    size_t index;
} candidate;

static ulna_status infer(const ulna_op_call *call) {
    const ulna_top_k_desc *desc = call->desc;
    const ulna_tensor *x = call->inputs[0];
    const ulna_tensor *given = call->inputs[1];
    ULNA_TRY(ulna_need_not_complex(call, x, "the input"));
    ULNA_TRY(ulna_need_one_integer(call, given, "k"));
    ulna_drop_axis_scales(call);
    ulna_shape shape = x->shape;
    int32_t axis = 0;
    if (shape.rank >= 0) {
        ULNA_TRY(ulna_resolve_axis(call, desc->axis, shape.rank, &axis));
    }
    const int64_t length = ulna_dim(x, axis);
    const int64_t k = given->data ? ulna_parameter_at(given, 0) : ULNA_UNKNOWN;
    if (given->data && (k < 0 || (length >= 0 && k > length))) {
        return ULNA_INVALID(call, "k is %lld, but the input's shape is %s", (long long)k,
                            ulna_shape_text(&shape).text);
    }
    shape.dims[axis] = k;
    call->outputs[0]->shape = shape;
    call->outputs[1]->shape = shape;
    return ulna_set_index_type(call, call->outputs[1], desc->index_type, length);
}

static size_t scratch_size(const ulna_op_call *call) {
    const ulna_top_k_desc *desc = call->desc;
    return ulna_size_mul((size_t)ulna_dim(call->inputs[0], desc->axis), sizeof(candidate));
}

static bool is_better(candidate a, candidate b) {
    return a.key != b.key ? a.key > b.key : a.index < b.index;
}

static void sift_down(candidate *heap, size_t count, size_t at) {
    const candidate moving = heap[at];
    for (size_t child = (2 * at) + 1; child < count; child = (2 * at) + 1) {
        child += child + 1 < count && is_better(heap[child + 1], heap[child]);
        if (!is_better(heap[child], moving)) {
            break;
        }
        heap[at] = heap[child];
        at = child;
    }
    heap[at] = moving;
}

static void copy_value(const ulna_tensor *x, size_t from, const ulna_tensor *y, size_t to) {
    if (ulna_type_is_float(y->type)) {
        ulna_store_real(y, to, ulna_load_real(x, from));
    } else {
        ulna_store_integer(y, to, ulna_load_integer(x, from));
    }
}

static ulna_status run(const ulna_op_call *call) {
    const ulna_top_k_desc *desc = call->desc;
    const ulna_tensor *x = call->inputs[0];
    const ulna_lines inputs = ulna_lines_along(&x->shape, desc->axis);
    const ulna_lines outputs = ulna_lines_along(&call->outputs[0]->shape, desc->axis);
    candidate *heap = call->scratch;
    for (size_t line = 0; line < inputs.count; line++) {
        const size_t start = ulna_line_start(&inputs, line);
        size_t count = inputs.length;
        for (size_t i = count; i-- > 0;) {
            const uint64_t key = ulna_order_key(x, start + (i * inputs.stride));
            heap[i] = (candidate){desc->smallest ? ~key : key, i};
            sift_down(heap, count, i);
        }
        for (size_t i = 0; i < outputs.length; i++) {
            const size_t to = ulna_line_start(&outputs, line) + (i * outputs.stride);
            copy_value(x, start + (heap[0].index * inputs.stride), call->outputs[0], to);
            ulna_store_integer(call->outputs[1], to, (int64_t)heap[0].index);
            heap[0] = heap[--count];
            sift_down(heap, count, 0);
        }
    }
    return ULNA_OK;
}

const ulna_op_def ulna_op_top_k_def = {
    .flags = ULNA_PURE,
    .desc_size = sizeof(ulna_top_k_desc),
    .fields = fields,
    .min_inputs = 2,
    .min_outputs = 2,
    .parameter_inputs = ULNA_BIT(1),
    .infer = infer,
    .run = run,
    .scratch_size = scratch_size,
};
