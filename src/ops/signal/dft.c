// The discrete Fourier transform along one axis.
#include "ops/elements.h"
#include "ops/rules.h"
#include "ops/signal/fft.h"
#include "semantics/fourier.h"

#include <string.h>
#include <ulna/ops/signal.h>

enum { X, AXIS, LENGTH };

static const ulna_field fields[] = {
    {ULNA_FIELD(ulna_dft_desc, inverse, BOOL)},
    {ULNA_FIELD(ulna_dft_desc, one_sided, BOOL)},
    {0},
};

static int64_t given_axis(const ulna_op_call *call) {
    return call->inputs[AXIS] ? ulna_parameter_at(call->inputs[AXIS], 0) : -2;
}

// Once the axis, its size and any given length are known.
static int64_t length_of(const ulna_op_call *call) {
    const ulna_dft_desc *desc = call->desc;
    if (call->inputs[LENGTH]) {
        return ulna_parameter_at(call->inputs[LENGTH], 0);
    }
    const int64_t size = ulna_dim(call->inputs[X], (int32_t)given_axis(call));
    return desc->inverse && desc->one_sided ? 2 * (size - 1) : size;
}

static ulna_status infer_axis(const ulna_op_call *call, ulna_shape *shape) {
    const ulna_dft_desc *desc = call->desc;
    const ulna_tensor *given = call->inputs[LENGTH];
    int32_t axis = 0;
    ULNA_TRY(ulna_resolve_axis(call, given_axis(call), shape->rank, &axis));
    if (axis == shape->rank - 1) {
        return ULNA_INVALID(call, "the last axis holds a number's parts, and is not transformed");
    }
    if (given ? !given->data : shape->dims[axis] < 0) {
        shape->dims[axis] = ULNA_UNKNOWN;
        return ULNA_OK;
    }
    const int64_t length = length_of(call);
    if (length < 1 || length > ULNA_MAX_ELEMENTS) {
        return ULNA_INVALID(call, "the length must be from 1 to %lld, not %lld",
                            (long long)ULNA_MAX_ELEMENTS, (long long)length);
    }
    shape->dims[axis] = desc->one_sided && !desc->inverse ? (length / 2) + 1 : length;
    return ULNA_OK;
}

static ulna_status infer(const ulna_op_call *call) {
    const ulna_dft_desc *desc = call->desc;
    const ulna_tensor *x = call->inputs[X];
    ULNA_TRY(ulna_need_real(call, x, "the signal"));
    ULNA_TRY(ulna_need_rank(call, x, "the signal", 2, ULNA_MAX_RANK));
    ULNA_TRY(ulna_need_one_integer(call, call->inputs[AXIS], "the axis"));
    ULNA_TRY(ulna_need_one_integer(call, call->inputs[LENGTH], "the length"));
    if (x->quantization.count) {
        return ULNA_CANNOT(call, "a quantised signal must have a single scale");
    }
    const int64_t parts = ulna_dim(x, -1);
    if (parts == 0 || parts > 2) {
        return ULNA_INVALID(call, "the last axis must be 1 (real) or 2 (complex), not %lld",
                            (long long)parts);
    }
    if (desc->one_sided && !desc->inverse && parts == 2) {
        return ULNA_INVALID(call, "a one-sided transform needs a real signal");
    }
    ulna_shape *shape = &call->outputs[0]->shape;
    *shape = ulna_unknown_shape(x->shape.rank);
    if (shape->rank < 0) {
        return ULNA_OK;
    }
    if (!call->inputs[AXIS] || call->inputs[AXIS]->data) {
        *shape = x->shape;
        ULNA_TRY(infer_axis(call, shape));
    }
    shape->dims[shape->rank - 1] = desc->one_sided && desc->inverse ? 1 : 2;
    return ULNA_OK;
}

static size_t scratch_size(const ulna_op_call *call) {
    return ulna_fft_memory_size((size_t)length_of(call));
}

// Where the numbers of one transform lie in a tensor, in elements.
typedef struct line {
    size_t start, stride, count;
    bool is_complex;
} line;

static line line_at(const ulna_tensor *tensor, int32_t axis, size_t index) {
    const ulna_shape *shape = &tensor->shape;
    const size_t parts = (size_t)ulna_dim(tensor, -1);
    const size_t inner = (size_t)ulna_dims_product(shape, axis + 1, shape->rank - 1);
    const size_t count = (size_t)shape->dims[axis];
    const size_t start = (index / inner * count * inner) + (index % inner);
    return (line){start * parts, inner * parts, count, parts == 2};
}

// The inverse is the forward transform between two conjugations.
static void load_line(const ulna_op_call *call, line from, const ulna_fft *fft) {
    const ulna_dft_desc *desc = call->desc;
    const bool mirrors = desc->inverse && desc->one_sided;
    const size_t wanted = mirrors ? (fft->length / 2) + 1 : fft->length;
    memset(fft->values, 0, fft->length * sizeof *fft->values);
    for (size_t i = 0; i < wanted && i < from.count; i++) {
        const size_t at = from.start + (i * from.stride);
        const ulna_complex z = {ulna_load_real(call->inputs[X], at),
                                from.is_complex ? ulna_load_real(call->inputs[X], at + 1) : 0};
        if (mirrors && i) {
            fft->values[fft->length - i] = z;
        }
        fft->values[i] = desc->inverse ? ulna_conjugate(z) : z;
    }
}

static void store_line(const ulna_op_call *call, line to, const ulna_fft *fft) {
    const ulna_dft_desc *desc = call->desc;
    const double factor = desc->inverse ? 1 / (double)fft->length : 1;
    for (size_t i = 0; i < to.count; i++) {
        const size_t at = to.start + (i * to.stride);
        const ulna_complex z = desc->inverse ? ulna_conjugate(fft->values[i]) : fft->values[i];
        ulna_store_real(call->outputs[0], at, z.real * factor);
        if (to.is_complex) {
            ulna_store_real(call->outputs[0], at + 1, z.imaginary * factor);
        }
    }
}

static ulna_status run(const ulna_op_call *call) {
    const ulna_tensor *y = call->outputs[0];
    int32_t axis = 0;
    ULNA_TRY(ulna_resolve_axis(call, given_axis(call), y->shape.rank, &axis));
    const ulna_fft fft = ulna_fft_prepare((size_t)length_of(call), call->scratch);
    const size_t lines = ulna_tensor_count(y) / (size_t)(y->shape.dims[axis] * ulna_dim(y, -1));
    const bool is_of_real_signal =
        !((const ulna_dft_desc *)call->desc)->inverse && ulna_dim(call->inputs[X], -1) == 1;
    for (size_t i = 0; i < lines; i++) {
        load_line(call, line_at(call->inputs[X], axis, i), &fft);
        ulna_fft_run(&fft);
        if (is_of_real_signal) {
            fft.values[0].imaginary = ulna_imaginary_of_sum(fft.values[0].real, fft.length);
        }
        store_line(call, line_at(y, axis, i), &fft);
    }
    return ULNA_OK;
}

const ulna_op_def ulna_op_dft_def = {
    .flags = ULNA_PURE | ULNA_COMPUTES,
    .desc_size = sizeof(ulna_dft_desc),
    .fields = fields,
    .min_inputs = 1,
    .max_inputs = 3,
    .parameter_inputs = ULNA_BIT(AXIS) | ULNA_BIT(LENGTH),
    .infer = infer,
    .run = run,
    .scratch_size = scratch_size,
};
