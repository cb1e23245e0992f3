// Checks that If, While and Fused make on their bodies.
#ifndef ULNA_OPS_CONTROL_BODIES_H
#define ULNA_OPS_CONTROL_BODIES_H

#include "ops/rules.h"

// It has one element, as far as is known.
ulna_status ulna_need_condition(const ulna_op_call *call, const ulna_tensor *tensor);

ulna_status ulna_need_like(const ulna_op_call *call, const ulna_tensor *a, const ulna_tensor *b,
                           const char *what);

// The body takes the layer's inputs from `first_input` on, and has `output_count` outputs.
ulna_status ulna_need_body(const ulna_op_call *call, const ulna_network *body, size_t first_input,
                           size_t output_count);

static inline void ulna_copy_info(ulna_tensor *to, const ulna_tensor *from) {
    to->type = from->type;
    to->shape = from->shape;
    to->quantization = from->quantization;
}

#endif
