// Determinants, by Gaussian elimination with partial pivoting, in float64.
#include "base/sizes.h"
#include "ops/elements.h"
#include "ops/rules.h"

#include <math.h>

static ulna_status infer(const ulna_op_call *call) {
    const ulna_tensor *x = call->inputs[0];
    ulna_tensor *y = call->outputs[0];
    if (!ulna_type_is_float(x->type)) {
        return ULNA_CANNOT(call, "the input must be of floats, not %s", ulna_type_name(x->type));
    }
    ULNA_TRY(ulna_need_rank(call, x, "the input", 2, ULNA_MAX_RANK));
    const int64_t rows = ulna_dim(x, -2);
    const int64_t columns = ulna_dim(x, -1);
    if (rows >= 0 && columns >= 0 && rows != columns) {
        return ULNA_INVALID(call, "a matrix of %lld by %lld is not square", (long long)rows,
                            (long long)columns);
    }
    y->shape.rank = x->shape.rank < 0 ? ULNA_UNKNOWN : x->shape.rank - 2;
    for (int32_t axis = 0; axis < y->shape.rank; axis++) {
        y->shape.dims[axis] = x->shape.dims[axis];
    }
    return ULNA_OK;
}

static size_t side_of(const ulna_op_call *call) {
    return (size_t)ulna_dim(call->inputs[0], -1);
}

static size_t scratch_size(const ulna_op_call *call) {
    return ulna_size_mul(ulna_size_mul(side_of(call), side_of(call)), sizeof(double));
}

// The row from `column` down that is largest in that column. NaN wins, so that it comes through.
static double *find_pivot(double *matrix, size_t side, size_t column) {
    double *best = matrix + (column * side);
    for (double *row = best + side; row < matrix + (side * side); row += side) {
        best = fabs(row[column]) > fabs(best[column]) || isnan(row[column]) ? row : best;
    }
    return best;
}

// In runs of a fixed length, which the compiler vectorises.
static void subtract_multiple(double *restrict row, const double *restrict top, double factor,
                              size_t count) {
    enum { RUN = 8 };
    for (; count >= RUN; count -= RUN, row += RUN, top += RUN) {
#pragma GCC unroll 8
        for (size_t i = 0; i < RUN; i++) {
            row[i] -= factor * top[i];
        }
    }
    for (size_t i = 0; i < count; i++) {
        row[i] -= factor * top[i];
    }
}

static double eliminate(double *matrix, size_t side) {
    double product = 1;
    for (size_t column = 0; column < side && product != 0; column++) {
        double *top = matrix + (column * side);
        double *pivot = find_pivot(matrix, side, column);
        for (size_t i = column; i < side; i++) {
            const double held = top[i];
            top[i] = pivot[i];
            pivot[i] = held;
        }
        product *= pivot == top ? top[column] : -top[column];
        for (double *row = top + side; product != 0 && row < matrix + (side * side); row += side) {
            subtract_multiple(row + column + 1, top + column + 1, row[column] / top[column],
                              side - column - 1);
        }
    }
    return product;
}

static ulna_status run(const ulna_op_call *call) {
    const size_t side = side_of(call);
    const size_t count = ulna_tensor_count(call->outputs[0]);
    for (size_t i = 0; i < count; i++) {
        if (side) {
            ulna_load_reals(call->inputs[0], i * side * side, side * side, call->scratch);
        }
        ulna_store_real(call->outputs[0], i, eliminate(call->scratch, side));
    }
    return ULNA_OK;
}

static uint64_t macs(const ulna_op_call *call) {
    return ulna_work_mul(ulna_tensor_count(call->inputs[0]), side_of(call)) / 3;
}

const ulna_op_def ulna_op_determinant_def = {
    .flags = ULNA_PURE | ULNA_COMPUTES,
    .since_minor = 1,
    .min_inputs = 1,
    .infer = infer,
    .run = run,
    .scratch_size = scratch_size,
    .macs = macs,
};
