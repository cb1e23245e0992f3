// Branches and loops. The session carries these out itself, whatever the backends are.
// A condition is a tensor with one element, true unless it is zero.
#ifndef ULNA_OPS_CONTROL_H
#define ULNA_OPS_CONTROL_H

#include <ulna/network.h>

ULNA_BEGIN_DECLS

// Bodies come from ulna_network_create_body(), and are complete when their layer is added. Their
// inputs may declare less than the tensors that they get: leave unknown whatever can vary.
typedef struct ulna_if_desc {
    ulna_network *then_body, *else_body;
} ulna_if_desc;

// `inputs` are the condition, then the inputs of either body. The bodies' outputs agree in number
// and encoding, but may differ in shape.
static inline void ulna_add_if(ulna_network *network, const char *name,
                               const ulna_tensor *const *inputs, size_t input_count,
                               const ulna_if_desc *desc, const ulna_tensor **outputs,
                               size_t output_count) {
    const ulna_layer_spec spec = {ULNA_OP_IF, name,        desc,         sizeof *desc,
                                  inputs,     input_count, output_count, NULL};
    ulna_add_layer(network, &spec, outputs);
}

typedef struct ulna_while_desc {
    ulna_network *condition; // takes all the values, and gives a condition
    ulna_network *body;      // takes all the values, and gives the next of those that change
} ulna_while_desc;

// The first `output_count` of the values change, and may change shape; the rest are only read.
static inline void ulna_add_while(ulna_network *network, const char *name,
                                  const ulna_tensor *const *values, size_t value_count,
                                  const ulna_while_desc *desc, const ulna_tensor **outputs,
                                  size_t output_count) {
    const ulna_layer_spec spec = {ULNA_OP_WHILE, name,        desc,         sizeof *desc,
                                  values,        value_count, output_count, NULL};
    ulna_add_layer(network, &spec, outputs);
}

// Sends `x` to outputs[1] if the condition holds, and else to outputs[0]. The other output is dead,
// and so is every layer that reads a dead tensor: it is not run.
static inline void ulna_add_switch(ulna_network *network, const char *name, const ulna_tensor *x,
                                   const ulna_tensor *condition, const ulna_tensor *outputs[2]) {
    const ulna_tensor *inputs[] = {x, condition};
    const ulna_layer_spec spec = {ULNA_OP_SWITCH, name, NULL, 0, inputs, 2, 2, NULL};
    ulna_add_layer(network, &spec, outputs);
}

// Passes on the first input that is not dead.
static inline const ulna_tensor *ulna_add_merge(ulna_network *network, const char *name,
                                                const ulna_tensor *a, const ulna_tensor *b) {
    const ulna_tensor *inputs[] = {a, b};
    return ulna_add_op(network, ULNA_OP_MERGE, name, NULL, 0, inputs, 2);
}

ULNA_END_DECLS

#endif
