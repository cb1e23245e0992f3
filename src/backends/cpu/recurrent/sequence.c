// Reads the sizes of a recurrent layer, and checks its weights and lengths.
#include "backends/cpu/recurrent/sequence.h"

ulna_status ulna_cpu_need_weights(const ulna_layer *layer, uint64_t inputs, ulna_error *reason) {
    for (size_t i = 0; i < layer->input_count; i++) {
        const ulna_tensor *weights = (inputs >> i) & 1 ? layer->inputs[i] : NULL;
        if (weights && !(weights->is_constant && ulna_tensor_count(weights))) {
            return ULNA_FAIL(reason, ULNA_UNSUPPORTED, "its weights are empty or not constant");
        }
    }
    return ULNA_OK;
}

// Each of the three descriptors starts with its order.
cpu_sequence ulna_cpu_sequence(const ulna_layer *layer) {
    const ulna_sequence_order order = *(const ulna_sequence_order *)layer->desc;
    const ulna_shape *shape = &layer->inputs[ULNA_SEQUENCE_X]->shape;
    const size_t batch = (size_t)layer->outputs[1]->shape.dims[0];
    const size_t time = shape->rank == 3 ? (size_t)shape->dims[order.batch_major ? 1 : 0] : 1;
    return (cpu_sequence){batch, time, order.batch_major ? time : 1, order.batch_major ? 1 : batch,
                          order.reverse};
}

ulna_status ulna_cpu_begin_sequence(const ulna_layer *layer, void *state, ulna_error *error) {
    (void)state;
    const cpu_sequence sequence = ulna_cpu_sequence(layer);
    return ulna_check_lengths(layer->inputs, sequence.batch, sequence.time, error);
}
