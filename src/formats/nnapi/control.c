// IF and WHILE.
#include "formats/nnapi/mapping.h"

static void map_if(ulna_nnapi_op *op) {
    ulna_if_desc desc = {ulna_nnapi_body(op, 1)};
    desc.else_body = ulna_nnapi_body(op, 2);
    op->inputs[2] = op->inputs[0]; // the layer takes the condition just before the values
    ulna_add_if(op->network, NULL, op->inputs + 2, op->input_count - 2, &desc, op->outputs,
                op->output_count);
}

// The body also gives values that only the next iteration reads.
static void map_while(ulna_nnapi_op *op) {
    ulna_while_desc desc = {ulna_nnapi_body(op, 0)};
    desc.body = ulna_nnapi_body(op, 1);
    const size_t count = desc.body ? desc.body->outputs.count : 0;
    const ulna_tensor **finals = ULNA_GRAPH_NEW(op->network, const ulna_tensor *, count);
    ulna_add_while(op->network, NULL, op->inputs + 2, op->input_count - 2, &desc, finals, count);
    for (size_t i = 0; finals && i < count && i < op->output_count; i++) {
        op->outputs[i] = finals[i];
    }
}

const ulna_nnapi_mapping ulna_nnapi_control[] = {
    {96, "IF", map_if, "Bm2A*>AA*"},
    {97, "WHILE", map_while, "m2AA*>AA*"},
    {0},
};
