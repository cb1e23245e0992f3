// Converts stored numbers to another type, as C does.
#include "ops/elements.h"
#include "ops/rules.h"

#include <string.h>
#include <ulna/ops/elementwise.h>

static const ulna_field fields[] = {{ULNA_FIELD(ulna_cast_desc, type, TYPE)}, {0}};

static ulna_status infer(const ulna_op_call *call) {
    const ulna_cast_desc *desc = call->desc;
    call->outputs[0]->shape = call->inputs[0]->shape;
    ulna_set_type(call->outputs[0], desc->type);
    return ULNA_OK;
}

// A complex number gives its real part, and is true if either part is.
static double load(const ulna_tensor *x, size_t index, ulna_type target) {
    if (x->type != ULNA_COMPLEX64) {
        return ulna_load_real(x, index);
    }
    const float *parts = (const float *)x->data + (2 * index);
    return target == ULNA_BOOL && parts[0] == 0 ? parts[1] : parts[0];
}

static bool is_whole(ulna_type type) {
    return ulna_type_is_integer(type) || type == ULNA_BOOL;
}

static ulna_status run(const ulna_op_call *call) {
    const ulna_tensor *input = call->inputs[0];
    const ulna_tensor x = {.type = input->type, .shape = input->shape, .data = input->data};
    const ulna_tensor *y = call->outputs[0];
    if (x.type == y->type) {
        memmove(y->data, x.data, ulna_tensor_bytes(y));
        return ULNA_OK;
    }
    const size_t count = ulna_tensor_count(y);
    for (size_t i = 0; i < count; i++) {
        if (is_whole(x.type) && is_whole(y->type)) {
            ulna_store_integer(y, i, ulna_load_integer(&x, i));
        } else if (y->type == ULNA_COMPLEX64) {
            float *parts = (float *)y->data + (2 * i);
            parts[0] = (float)ulna_load_real(&x, i);
            parts[1] = 0;
        } else {
            ulna_store_real(y, i, load(&x, i, y->type));
        }
    }
    return ULNA_OK;
}

const ulna_op_def ulna_op_cast_def = {
    .flags = ULNA_PURE | ULNA_ELEMENTWISE | ULNA_CHANGES_TYPE,
    .desc_size = sizeof(ulna_cast_desc),
    .fields = fields,
    .min_inputs = 1,
    .infer = infer,
    .run = run,
};
