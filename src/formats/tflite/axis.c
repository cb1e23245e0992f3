#include "formats/tflite/axis.h"

static int32_t constant_axis(ulna_tflite_op *op, const ulna_tensor *axis) {
    const int64_t value = ulna_parameter_at(axis, 0);
    if (value != (int32_t)value) {
        REJECT(op, "its axis cannot be %lld", (long long)value);
        return 0;
    }
    return (int32_t)value;
}

ulna_tflite_axis_view ulna_tflite_view_on_axis(ulna_tflite_op *op, const ulna_tensor *x,
                                               const ulna_tensor *axis) {
    const bool may_be_one = count_of(axis) == 1 || count_of(axis) == ULNA_UNKNOWN;
    if ((axis->type != ULNA_INT32 && axis->type != ULNA_INT64) || !may_be_one) {
        REJECT(op, "its axis must be one integer");
        return (ulna_tflite_axis_view){x};
    }
    if (has_values(axis)) {
        return (ulna_tflite_axis_view){x, constant_axis(op, axis)};
    }
    const ulna_tensor *shape = shape_of(op, x);
    const ulna_tensor *at = reshape(op, cast(op, axis, ULNA_INT64), INTEGERS(op, 1));
    const ulna_tensor *length = gather(op, shape, at, 0); // fails the run if there is no such axis
    const ulna_tensor *before = slice(op, shape, INTEGERS(op, 0), at, NULL);
    const ulna_tensor *rest = slice(op, shape, at, INTEGERS(op, TO_END), NULL);
    const ulna_tensor *after = sublist(op, rest, 1, TO_END);
    const ulna_tensor *sizes = JOIN(op, product_of(op, before), length, product_of(op, after));
    return (ulna_tflite_axis_view){.x = reshape(op, x, sizes),
                                   .axis = 1,
                                   .before = before,
                                   .after = after,
                                   .rank = rank_of(x)};
}

const ulna_tensor *ulna_tflite_leave_view(ulna_tflite_op *op, const ulna_tflite_axis_view *view,
                                          const ulna_tensor *y) {
    if (!view->before) {
        return y;
    }
    const bool keeps_axis = rank_of(y) == rank_of(view->x);
    const ulna_tensor *shape = keeps_axis
                                   ? JOIN(op, view->before, length_list(op, y, 1), view->after)
                                   : JOIN(op, view->before, view->after);
    if (view->rank > 0) { // states the result's rank
        shape = reshape(op, shape, INTEGERS(op, keeps_axis ? view->rank : view->rank - 1));
    }
    return reshape(op, y, shape);
}
