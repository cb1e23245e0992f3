// Reshape: the same elements in another shape, of which one size may be left to infer.
#include "base/errors.h"
#include "base/sizes.h"
#include "ops/copy.h"
#include "ops/parameters.h"
#include "ops/scales.h"

#include <ulna/ops/shaping.h>

// A product of dimensions. Zeros are kept apart so that a -1 beside one still has a meaning.
typedef struct product {
    int64_t value; // of the known dimensions that are not 0
    bool has_zero, has_unknown;
} product;

static product product_without(const ulna_shape *shape, uint32_t left_out) {
    product result = {.value = 1, .has_unknown = shape->rank < 0};
    for (int32_t axis = 0; axis < shape->rank; axis++) {
        if (!(left_out & (1U << axis))) {
            result.value = ulna_int_mul(result.value, ulna_max_int(shape->dims[axis], 1));
            result.has_zero |= shape->dims[axis] == 0;
            result.has_unknown |= shape->dims[axis] < 0;
        }
    }
    return result;
}

static ulna_status refuse(const ulna_op_call *call, const ulna_integers *wanted, const char *why) {
    ulna_error_set(call->error, ULNA_INVALID_MODEL, "shape %s cannot become [",
                   ulna_shape_text(&call->inputs[0]->shape).text);
    for (int32_t i = 0; i < wanted->count; i++) {
        ulna_error_append(call->error, "%s%lld", i ? "," : "", (long long)wanted->values[i]);
    }
    ulna_error_append(call->error, "]: %s", why);
    return ULNA_INVALID_MODEL;
}

// Dimensions that are copied cancel out, so the -1 in [0,0,-1,32] is known even if they are not.
static ulna_status resolve(const ulna_op_call *call, const ulna_integers *wanted, bool zero_copies,
                           ulna_shape *to) {
    const ulna_shape *from = &call->inputs[0]->shape;
    uint32_t copied = 0;
    int32_t open = -1;
    for (int32_t axis = 0; axis < to->rank; axis++) {
        const int64_t dim = wanted->values[axis];
        if (dim < -1 || (dim == -1 && open >= 0)) {
            return refuse(call, wanted, "only one entry may be negative, and only -1");
        }
        open = dim == -1 ? axis : open;
        to->dims[axis] = dim;
        if (dim == 0 && zero_copies) {
            if (from->rank >= 0 && axis >= from->rank) {
                return refuse(call, wanted, "a 0 has no dimension to copy");
            }
            to->dims[axis] = ulna_dim(call->inputs[0], axis);
            copied |= 1U << axis;
        }
    }
    const product have = product_without(from, copied);
    const product need = product_without(to, copied | (open < 0 ? 0 : 1U << open));
    if (have.has_unknown) {
        return ULNA_OK;
    }
    if (open >= 0) {
        to->dims[open] = have.has_zero && !need.has_zero ? 0 : have.value / need.value;
    }
    const product left = product_without(from, 0);
    const product right = product_without(to, 0);
    if (left.has_zero != right.has_zero || (!left.has_zero && left.value != right.value)) {
        return refuse(call, wanted, "the numbers of elements differ");
    }
    return ULNA_OK;
}

static ulna_status infer(const ulna_op_call *call) {
    ulna_shape *to = &call->outputs[0]->shape;
    ulna_integers wanted;
    ULNA_TRY(ulna_read_integers(call, call->inputs[1], "the shape", ULNA_MAX_RANK, &wanted));
    *to = ulna_unknown_shape(wanted.count);
    if (wanted.known) {
        // If copying would not leave an empty input empty, its zeros were computed sizes.
        const ulna_reshape_desc *desc = call->desc;
        const ulna_status status = resolve(call, &wanted, desc->zero_copies, to);
        const bool is_empty = product_without(&call->inputs[0]->shape, 0).has_zero;
        ULNA_TRY(status && is_empty ? resolve(call, &wanted, false, to) : status);
        ULNA_TRY(ulna_check_shape(to, call->error));
    }
    return ulna_reshape_scales(call);
}

static const ulna_field fields[] = {{ULNA_FIELD(ulna_reshape_desc, zero_copies, BOOL)}, {0}};

const ulna_op_def ulna_op_reshape_def = {
    .flags = ULNA_PURE | ULNA_VIEW | ULNA_PICKS_ELEMENTS | ULNA_MOVES_DATA,
    .desc_size = sizeof(ulna_reshape_desc),
    .fields = fields,
    .min_inputs = 2,
    .parameter_inputs = ULNA_BIT(1),
    .infer = infer,
    .run = ulna_run_view,
};
