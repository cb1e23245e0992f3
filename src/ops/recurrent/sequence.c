#include "ops/recurrent/sequence.h"

#include "base/sizes.h"
#include "ops/elements.h"

#include <string.h>

const char *const ulna_activation_names[] = {
    [ULNA_TANH] = "tanh",
    [ULNA_RELU] = "relu",
    [ULNA_CLAMP] = "clamp",
    [ULNA_LEAKY_RELU] = "leaky_relu",
    [ULNA_THRESHOLDED_RELU] = "thresholded_relu",
    [ULNA_LINEAR] = "linear",
    [ULNA_SIGMOID] = "sigmoid",
    [ULNA_HARD_SIGMOID] = "hard_sigmoid",
    [ULNA_SCALED_TANH] = "scaled_tanh",
    [ULNA_SOFTPLUS] = "softplus",
    [ULNA_SOFTSIGN] = "softsign",
    [ULNA_ELU] = "elu",
};

static ulna_status check_gate(const ulna_op_call *call, ulna_gate gate,
                              const ulna_sequence_sizes *sizes) {
    if (!gate.input_weights != !gate.recurrent_weights || (gate.bias && !gate.input_weights)) {
        return ULNA_INVALID(call, "a gate needs both its input weights and its recurrent weights");
    }
    ULNA_TRY(ulna_need_real(call, gate.input_weights, "the input weights"));
    ULNA_TRY(ulna_need_real(call, gate.recurrent_weights, "the recurrent weights"));
    ULNA_TRY(ulna_need_shape(call, gate.input_weights, "the input weights",
                             &(ulna_shape){2, {sizes->units, sizes->features}}));
    ULNA_TRY(ulna_need_shape(call, gate.recurrent_weights, "the recurrent weights",
                             &(ulna_shape){2, {sizes->units, sizes->outputs}}));
    return ulna_need_shape(call, gate.bias, "a gate's bias", &(ulna_shape){1, {sizes->units}});
}

static int32_t batch_axis(const ulna_tensor *x, ulna_sequence_order order) {
    return x->shape.rank == 3 && !order.batch_major ? 1 : 0;
}

ulna_status ulna_infer_sequence(const ulna_op_call *call, ulna_sequence_order order,
                                size_t gate_count, const ulna_tensor *projection,
                                ulna_sequence_sizes *sizes) {
    const ulna_tensor *x = call->inputs[ULNA_SEQUENCE_X];
    const ulna_tensor *hidden = call->inputs[ULNA_SEQUENCE_HIDDEN];
    const ulna_tensor *lengths = call->inputs[ULNA_SEQUENCE_LENGTHS];
    const ulna_tensor *weights = ulna_gate_at(call, gate_count - 1).input_weights;
    ULNA_TRY(ulna_need_real(call, x, "the input"));
    ULNA_TRY(ulna_need_real(call, hidden, "the hidden state"));
    ULNA_TRY(ulna_need_indices(call, lengths, "the lengths"));
    ULNA_TRY(ulna_need_rank(call, x, "the input", 2, 3));
    ULNA_TRY(ulna_need_rank(call, weights, "the input weights", 2, 2));
    ULNA_TRY(ulna_need_rank(call, projection, "the projection", 2, 2));
    *sizes = (ulna_sequence_sizes){.batch = ulna_dim(x, batch_axis(x, order)),
                                   .features = ulna_dim(x, -1),
                                   .units = ulna_dim(weights, 0),
                                   .outputs = ulna_dim(projection ? projection : weights, 0)};
    if (!sizes->units || !sizes->outputs) {
        return ULNA_INVALID(call, "the weights have no rows; at least one unit is needed");
    }
    if ((hidden ? hidden : x)->quantization.count) {
        return ULNA_CANNOT(call, "the hidden state must have a single scale");
    }
    for (size_t gate = 0; gate < gate_count; gate++) {
        ULNA_TRY(check_gate(call, ulna_gate_at(call, gate), sizes));
    }
    ULNA_TRY(ulna_need_shape(call, hidden, "the hidden state",
                             &(ulna_shape){2, {sizes->batch, sizes->outputs}}));
    ULNA_TRY(ulna_need_shape(call, lengths, "the lengths", &(ulna_shape){1, {sizes->batch}}));

    ulna_tensor *y = call->outputs[0];
    ulna_describe_state(call->outputs[1], hidden, sizes->batch, sizes->outputs);
    ulna_describe_state(y, hidden, sizes->batch, sizes->outputs);
    y->shape = x->shape;
    if (y->shape.rank > 0) {
        y->shape.dims[y->shape.rank - 1] = sizes->outputs;
    }
    return ULNA_OK;
}

ulna_status ulna_need_clip(const ulna_op_call *call, float clip, const char *what) {
    return clip >= 0 ? ULNA_OK : ULNA_INVALID(call, "%s must be 0 or more, not %g", what, clip);
}

ulna_status ulna_check_row_quantizing(const ulna_op_call *call, bool quantize_rows) {
    if (quantize_rows && !ulna_type_is_float(call->inputs[0]->type)) {
        return ULNA_INVALID(call, "quantize_rows needs an input of floats");
    }
    return ULNA_OK;
}

void ulna_describe_state(ulna_tensor *output, const ulna_tensor *initial, int64_t batch,
                         int64_t size) {
    output->shape = (ulna_shape){2, {batch, size}};
    if (initial) {
        output->type = initial->type;
        output->quantization = initial->quantization;
    }
}

void ulna_start_state(const ulna_tensor *output, const ulna_tensor *initial) {
    if (initial) {
        memcpy(output->data, initial->data, ulna_tensor_bytes(output));
    } else {
        ulna_store_zeros(output);
    }
}

static void clear_states(const ulna_op_call *call, size_t item) {
    for (size_t i = 1; i < call->output_count; i++) {
        const size_t size = ulna_row_length(call->outputs[i]);
        for (size_t unit = 0; unit < size; unit++) {
            ulna_store_real(call->outputs[i], (item * size) + unit, 0);
        }
    }
}

ulna_status ulna_run_sequence(const ulna_op_call *call, ulna_sequence_order order,
                              ulna_sequence_step *step) {
    const ulna_tensor *x = call->inputs[ULNA_SEQUENCE_X];
    const ulna_tensor *lengths = call->inputs[ULNA_SEQUENCE_LENGTHS];
    const ulna_tensor *y = call->outputs[0];
    const ulna_tensor *hidden = call->outputs[1];
    const size_t batch = (size_t)hidden->shape.dims[0];
    const size_t time = x->shape.rank == 3 ? (size_t)x->shape.dims[1 - batch_axis(x, order)] : 1;
    const size_t row_bytes = ulna_tensor_bytes(hidden) / batch;
    ULNA_TRY(ulna_check_lengths(call->inputs, batch, time, call->error));
    ulna_start_state(hidden, call->inputs[ULNA_SEQUENCE_HIDDEN]);
    if (lengths) {
        ulna_store_zeros(y);
    }
    for (size_t item = 0; item < batch; item++) {
        const int64_t length = ulna_sequence_length(call->inputs, item, time);
        if (lengths && !length) {
            clear_states(call, item);
        }
        for (size_t taken = 0; taken < (size_t)length; taken++) {
            const size_t t = order.reverse ? (size_t)length - 1 - taken : taken;
            const size_t row = order.batch_major ? (item * time) + t : (t * batch) + item;
            step(call, row, item);
            memcpy((char *)y->data + (row * row_bytes),
                   (const char *)hidden->data + (item * row_bytes), row_bytes);
        }
    }
    return ULNA_OK;
}

uint64_t ulna_sequence_macs(const ulna_op_call *call) {
    const ulna_shape *shape = &call->inputs[ULNA_SEQUENCE_X]->shape;
    const int64_t rows = ulna_dims_product(shape, 0, shape->rank - 1);
    const size_t end = ulna_min_size(call->input_count, ULNA_LSTM_CELL); // states are not weights
    int64_t weights = 0;
    for (size_t i = ULNA_SEQUENCE_GATES; i < end; i++) {
        if (call->inputs[i] && call->inputs[i]->shape.rank == 2) {
            weights += (int64_t)ulna_tensor_count(call->inputs[i]);
        }
    }
    return rows < 0 ? 0 : (uint64_t)ulna_int_mul(rows, weights);
}
