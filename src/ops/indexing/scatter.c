// ScatterNd and ScatterElements.
#include "ops/copy.h"
#include "ops/elements.h"
#include "ops/indexing/positions.h"
#include "ops/parameters.h"
#include "ops/scales.h"
#include "semantics/binary.h"

#include <string.h>
#include <ulna/ops/indexing.h>

enum { ND_UPDATES, ND_INDICES, ND_X, ND_SHAPE };
enum { X, INDICES, UPDATES };

static const ulna_binary_function arithmetic[] = {
    [ULNA_SCATTER_ADD] = ULNA_ADD, [ULNA_SCATTER_SUB] = ULNA_SUB, [ULNA_SCATTER_MUL] = ULNA_MUL,
    [ULNA_SCATTER_MIN] = ULNA_MIN, [ULNA_SCATTER_MAX] = ULNA_MAX,
};

static void apply(ulna_scatter_function function, const ulna_tensor *y, int64_t position,
                  const ulna_tensor *updates, int64_t first, int64_t count) {
    if (function == ULNA_SCATTER_UPDATE) {
        ulna_copy_run(y, position, updates, first, count);
        return;
    }
    for (size_t i = 0; i < (size_t)count; i++) {
        const size_t to = (size_t)position + i;
        const size_t from = (size_t)first + i;
        int64_t result = 0;
        if (ulna_is_real(y)) {
            ulna_store_real(y, to,
                            ulna_binary_real(arithmetic[function], ulna_load_real(y, to),
                                             ulna_load_real(updates, from)));
        } else if (ulna_binary_integer(arithmetic[function], y->type, ulna_load_integer(y, to),
                                       ulna_load_integer(updates, from), &result)) {
            ulna_store_integer(y, to, result);
        }
    }
}

static ulna_status check_updates(const ulna_op_call *call, ulna_scatter_function function,
                                 const ulna_tensor *x, const ulna_tensor *updates,
                                 const ulna_shape *wanted) {
    if (updates->type == ULNA_COMPLEX64 && function != ULNA_SCATTER_UPDATE) {
        return ULNA_CANNOT(call, "complex updates can only replace what is there");
    }
    ULNA_TRY(ulna_need_same_encoding(call, x ? x : updates, updates, "the input and the updates"));
    ULNA_TRY(ulna_need_shape(call, updates, "the updates", wanted));
    return ulna_keep_scales(call, ULNA_ALL_AXES);
}

static ulna_status infer_nd(const ulna_op_call *call) {
    const ulna_scatter_nd_desc *desc = call->desc;
    const ulna_tensor *x = call->inputs[ND_X];
    ulna_shape *shape = &call->outputs[0]->shape;
    if (!x == !call->inputs[ND_SHAPE]) {
        return ULNA_INVALID(call, "it needs either a tensor or a shape to start from");
    }
    if (x) {
        *shape = x->shape;
    } else {
        ULNA_TRY(ulna_read_shape(call, call->inputs[ND_SHAPE], shape));
    }
    ulna_shape picked;
    ULNA_TRY(ulna_infer_tuples(call, shape, call->inputs[ND_INDICES], 0, &picked));
    return check_updates(call, desc->function, x, call->inputs[ND_UPDATES], &picked);
}

static ulna_status run_nd(const ulna_op_call *call) {
    const ulna_scatter_nd_desc *desc = call->desc;
    const ulna_tensor *y = call->outputs[0];
    const ulna_tensor *x = call->inputs[ND_X];
    if (!x) {
        ulna_store_zeros(y);
    } else if (x->data != y->data) {
        memcpy(y->data, x->data, ulna_tensor_bytes(y));
    }
    const ulna_tuples tuples = ulna_tuples_of(&y->shape, call->inputs[ND_INDICES], 0);
    for (int64_t i = 0; i < tuples.count; i++) {
        int64_t position = 0;
        ULNA_TRY(ulna_tuple_position(call, &tuples, i, &position));
        apply(desc->function, y, position, call->inputs[ND_UPDATES], i * tuples.run, tuples.run);
    }
    return ULNA_OK;
}

static ulna_status infer_elements(const ulna_op_call *call) {
    const ulna_scatter_elements_desc *desc = call->desc;
    const ulna_tensor *x = call->inputs[X];
    const ulna_tensor *indices = call->inputs[INDICES];
    ULNA_TRY(ulna_check_element_indexes(call, x, indices, desc->axis));
    call->outputs[0]->shape = x->shape;
    return check_updates(call, desc->function, x, call->inputs[UPDATES], &indices->shape);
}

static ulna_status run_elements(const ulna_op_call *call) {
    const ulna_scatter_elements_desc *desc = call->desc;
    const ulna_tensor *indices = call->inputs[INDICES];
    const ulna_tensor *y = call->outputs[0];
    ULNA_TRY(ulna_run_view(call));
    const int64_t count = ulna_shape_count(&indices->shape);
    for (int64_t i = 0; i < count; i++) {
        int64_t position = 0;
        ULNA_TRY(ulna_element_position(call, &y->shape, indices, desc->axis, i, &position));
        apply(desc->function, y, position, call->inputs[UPDATES], i, 1);
    }
    return ULNA_OK;
}

static const char *const functions[] = {"update", "add", "sub", "mul", "min", "max"};

static const ulna_field nd_fields[] = {
    {ULNA_FIELD(ulna_scatter_nd_desc, function, ENUM), ULNA_NAMES(functions)},
    {0},
};

const ulna_op_def ulna_op_scatter_nd_def = {
    .flags = ULNA_PURE,
    .desc_size = sizeof(ulna_scatter_nd_desc),
    .fields = nd_fields,
    .min_inputs = 2,
    .max_inputs = 4,
    .parameter_inputs = ULNA_BIT(ND_SHAPE),
    .in_place_inputs = ULNA_BIT(ND_X),
    .infer = infer_nd,
    .run = run_nd,
};

static const ulna_field elements_fields[] = {
    {ULNA_FIELD(ulna_scatter_elements_desc, axis, INT32)},
    {ULNA_FIELD(ulna_scatter_elements_desc, function, ENUM), ULNA_NAMES(functions)},
    {0},
};

const ulna_op_def ulna_op_scatter_elements_def = {
    .flags = ULNA_PURE,
    .desc_size = sizeof(ulna_scatter_elements_desc),
    .fields = elements_fields,
    .min_inputs = 3,
    .in_place_inputs = ULNA_BIT(X),
    .infer = infer_elements,
    .run = run_elements,
};
