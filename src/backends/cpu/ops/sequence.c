#include "backends/cpu/ops/sequence.h"

ulna_status ulna_cpu_supports_sequence(const ulna_layer *layer, ulna_error *reason) {
    if (layer->inputs[ULNA_SEQUENCE_LENGTHS]) {
        return ULNA_FAIL(reason, ULNA_UNSUPPORTED, "its sequences have lengths of their own");
    }
    for (size_t i = ULNA_SEQUENCE_GATES; i < ULNA_LSTM_CELL; i++) {
        const ulna_tensor *weights = layer->inputs[i];
        if (weights && !(weights->is_constant && ulna_tensor_count(weights))) {
            return ULNA_FAIL(reason, ULNA_UNSUPPORTED, "its weights are empty or not constant");
        }
    }
    return ULNA_OK;
}

cpu_lstm_sizes ulna_cpu_lstm_sizes(const ulna_layer *layer) {
    const ulna_gate gate = ulna_gate_inputs(layer->inputs, ULNA_LSTM_OUTPUT);
    return (cpu_lstm_sizes){(size_t)gate.input_weights->shape.dims[1],
                            (size_t)gate.input_weights->shape.dims[0],
                            (size_t)gate.recurrent_weights->shape.dims[1]};
}

cpu_sequence ulna_cpu_sequence(const ulna_layer *layer) {
    const ulna_sequence_order order = ((const ulna_lstm_desc *)layer->desc)->order;
    const ulna_shape *shape = &layer->inputs[ULNA_SEQUENCE_X]->shape;
    const size_t batch = (size_t)layer->outputs[1]->shape.dims[0];
    const size_t time = shape->rank == 3 ? (size_t)shape->dims[order.batch_major] : 1;
    return (cpu_sequence){batch, time, order.batch_major ? time : 1, order.batch_major ? 1 : batch,
                          order.reverse};
}
