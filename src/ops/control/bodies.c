#include "ops/control/bodies.h"

#include "graph/graph.h"

ulna_status ulna_need_condition(const ulna_op_call *call, const ulna_tensor *tensor) {
    if (!ulna_dims_agree(ulna_shape_count(&tensor->shape), 1) || tensor->type == ULNA_COMPLEX64) {
        return ULNA_INVALID(call, "a condition must be one number, not %s%s",
                            ulna_type_name(tensor->type), ulna_shape_text(&tensor->shape).text);
    }
    return ULNA_OK;
}

ulna_status ulna_need_like(const ulna_op_call *call, const ulna_tensor *a, const ulna_tensor *b,
                           const char *what) {
    if (ulna_same_encoding(a, b)) {
        return ULNA_OK;
    }
    return ULNA_INVALID(call,
                        "%s must have one type and quantisation, but '%s' is %s and '%s' is %s",
                        what, a->name, ulna_type_name(a->type), b->name, ulna_type_name(b->type));
}

ulna_status ulna_need_body(const ulna_op_call *call, const ulna_network *body, size_t first_input,
                           size_t output_count) {
    if (body->outputs.count != output_count) {
        return ULNA_INVALID(call, "a body has %zu outputs, but needs %zu", body->outputs.count,
                            output_count);
    }
    for (size_t i = 0; i < body->inputs.count; i++) {
        ULNA_TRY(ulna_need_like(call, call->inputs[first_input + i],
                                ulna_network_input(body, i)->tensor,
                                "a value and the body's input for it"));
    }
    return ULNA_OK;
}
