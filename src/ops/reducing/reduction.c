#include "ops/reducing/reduction.h"

#include "ops/elements.h"
#include "ops/rules.h"
#include "semantics/binary.h"
#include "semantics/quantized.h"

#include <string.h>

static const struct {
    ulna_binary_function combine;
    double identity;
} reductions[] = {
    [ULNA_REDUCE_SUM] = {ULNA_ADD, 0},        [ULNA_REDUCE_MEAN] = {ULNA_ADD, 0},
    [ULNA_REDUCE_MIN] = {ULNA_MIN, INFINITY}, [ULNA_REDUCE_MAX] = {ULNA_MAX, -INFINITY},
    [ULNA_REDUCE_PRODUCT] = {ULNA_MUL, 1},    [ULNA_REDUCE_ANY] = {ULNA_OR, 0},
    [ULNA_REDUCE_ALL] = {ULNA_AND, 1},
};

double ulna_real_identity(ulna_reduction function) {
    return reductions[function].identity;
}

double ulna_reduce_real(ulna_reduction function, double total, double value) {
    return ulna_binary_real(reductions[function].combine, total, value);
}

int64_t ulna_integer_identity(ulna_reduction function, ulna_type type) {
    if (function == ULNA_REDUCE_MIN) {
        return type == ULNA_UINT64 ? -1 : ulna_type_range(type).max;
    }
    return function == ULNA_REDUCE_MAX ? ulna_type_range(type).min
                                       : (int64_t)reductions[function].identity;
}

int64_t ulna_reduce_integer(ulna_reduction function, ulna_type type, int64_t total, int64_t value) {
    ulna_binary_integer(reductions[function].combine, type, total, value, &total);
    return total;
}

uint64_t ulna_order_key(const ulna_tensor *tensor, size_t index) {
    const uint64_t sign = ULNA_BIT(63);
    if (!ulna_is_real(tensor)) {
        const uint64_t bits = (uint64_t)ulna_load_integer(tensor, index);
        return tensor->type == ULNA_UINT64 ? bits : bits ^ sign;
    }
    const double value = ulna_load_real(tensor, index);
    const double magnitude = fabs(value);
    uint64_t bits = 0;
    memcpy(&bits, &magnitude, sizeof bits);
    if (isnan(value)) {
        return UINT64_MAX;
    }
    return value < 0 ? sign - bits : sign + bits;
}

ulna_status ulna_set_index_type(const ulna_op_call *call, ulna_tensor *output, ulna_type type,
                                int64_t length) {
    ulna_set_type(output, type);
    if (type == ULNA_INT32 && length > INT32_MAX) {
        return ULNA_INVALID(call, "int32 cannot index an axis of %lld", (long long)length);
    }
    return ulna_need_indices(call, output, "the index type");
}

ulna_shape ulna_reduced_shape(const ulna_shape *shape, uint64_t mask, bool keep_dims) {
    if (keep_dims) {
        return ulna_shape_collapsed(shape, mask);
    }
    ulna_shape reduced = {0};
    for (int32_t axis = 0; axis < shape->rank; axis++) {
        if (!ulna_has_bit(mask, (size_t)axis)) {
            reduced.dims[reduced.rank++] = shape->dims[axis];
        }
    }
    return reduced;
}
