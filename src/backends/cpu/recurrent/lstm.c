// The cell of the LSTM, in every variant. Its third matrix is the projection.
#include "backends/cpu/recurrent/cell.h"

#include <math.h>

enum { GATES = ULNA_LSTM_GATES };
// Its vectors, one for each gate. A gate with a norm adds its bias after that.
enum { PEEPHOLES = 0, NORMS = GATES, LATE_BIASES = 2 * GATES };

static cpu_recurrent_tensors tensors_of(const ulna_layer *layer) {
    const ulna_tensor *const *inputs = layer->inputs;
    cpu_recurrent_tensors tensors = cpu_gate_tensors(layer, GATES);
    const ulna_tensor **biases = tensors.matrices[CPU_INPUT_MATRIX].biases;
    for (size_t gate = 0; gate < GATES; gate++) {
        tensors.vectors[PEEPHOLES + gate] = inputs[ULNA_LSTM_PEEPHOLES + gate];
        if (inputs[ULNA_LSTM_NORMS + gate]) {
            tensors.vectors[NORMS + gate] = inputs[ULNA_LSTM_NORMS + gate];
            tensors.vectors[LATE_BIASES + gate] = biases[gate];
            biases[gate] = NULL;
        }
    }
    if (inputs[ULNA_LSTM_PROJECTION]) {
        tensors.matrices[CPU_THIRD_MATRIX] = (cpu_stacked_gates){
            1, {inputs[ULNA_LSTM_PROJECTION]}, {inputs[ULNA_LSTM_PROJECTION_BIAS]}};
    }
    tensors.quantizes_rows = ((const ulna_lstm_desc *)layer->desc)->quantize_rows;
    return tensors;
}

static bool is_usual(const ulna_layer *layer) {
    const ulna_lstm_desc *desc = layer->desc;
    bool is_plain = ulna_gate_inputs(layer->inputs, ULNA_LSTM_INPUT).input_weights &&
                    ulna_gate_inputs(layer->inputs, ULNA_LSTM_FORGET).input_weights;
    for (size_t i = ULNA_LSTM_PEEPHOLES; i <= ULNA_LSTM_PROJECTION; i++) {
        is_plain = is_plain && !layer->inputs[i];
    }
    return is_plain && desc->gate_clip == 0 && desc->gate_activation.function == ULNA_SIGMOID &&
           desc->candidate_activation.function == ULNA_TANH &&
           desc->cell_activation.function == ULNA_TANH;
}

static void normalize(const cpu_timestep *timestep, size_t gate, const cpu_block *sums) {
    const float *const *vectors = timestep->weights->vectors;
    for (size_t i = 0; i < sums->rows; i++) {
        float *row = cpu_float_row(sums, i);
        timestep->tasks->model->kernels.normalize(
            &(cpu_norm_row){.x = row,
                            .y = row,
                            .count = timestep->units,
                            .scale = vectors[NORMS + gate],
                            .bias = vectors[LATE_BIASES + gate],
                            .centred = true,
                            .variance_scale = 1 / (float)timestep->units,
                            .epsilon = ULNA_LSTM_EPSILON});
    }
}

// Turns the gate's sums into the gate. False if it is coupled.
static bool open_gate(const cpu_timestep *timestep, size_t gate, const cpu_block *sums) {
    const ulna_lstm_desc *desc = timestep->desc;
    const float *peephole = timestep->weights->vectors[PEEPHOLES + gate];
    if (!ulna_gate_inputs(timestep->tasks->layer->inputs, gate).input_weights) {
        return false;
    }
    if (peephole) {
        const cpu_block seen = cpu_gates_of(timestep, &timestep->spare, 0, 1);
        ulna_cpu_cell_combine(timestep, &seen, &timestep->cell, ULNA_MUL,
                              &(cpu_block){(float *)peephole});
        ulna_cpu_cell_combine(timestep, sums, sums, ULNA_ADD, &seen);
    }
    if (timestep->weights->vectors[NORMS + gate]) {
        normalize(timestep, gate, sums);
    }
    ulna_cpu_cell_activate(timestep, sums, desc->gate_clip,
                           gate == ULNA_LSTM_CANDIDATE ? &desc->candidate_activation
                                                       : &desc->gate_activation);
    return true;
}

static void update_cell(const cpu_timestep *timestep) {
    const cpu_block input = cpu_gates_of(timestep, &timestep->sums, ULNA_LSTM_INPUT, 1);
    const cpu_block forget = cpu_gates_of(timestep, &timestep->sums, ULNA_LSTM_FORGET, 1);
    const cpu_block candidate = cpu_gates_of(timestep, &timestep->sums, ULNA_LSTM_CANDIDATE, 1);
    const bool has_input = open_gate(timestep, ULNA_LSTM_INPUT, &input);
    if (!open_gate(timestep, ULNA_LSTM_FORGET, &forget)) {
        ulna_cpu_cell_complement(timestep, &forget, &input);
    } else if (!has_input) {
        ulna_cpu_cell_complement(timestep, &input, &forget);
    }
    open_gate(timestep, ULNA_LSTM_CANDIDATE, &candidate);
    ulna_cpu_cell_combine(timestep, &candidate, &candidate, ULNA_MUL, &input);
    ulna_cpu_cell_combine(timestep, &timestep->cell, &timestep->cell, ULNA_MUL, &forget);
    ulna_cpu_cell_combine(timestep, &timestep->cell, &timestep->cell, ULNA_ADD, &candidate);
    ulna_cpu_cell_clip(timestep, &timestep->cell,
                       ((const ulna_lstm_desc *)timestep->desc)->cell_clip);
}

static void advance(const cpu_timestep *timestep) {
    const ulna_lstm_desc *desc = timestep->desc;
    const bool projects = timestep->weights->matrices[CPU_THIRD_MATRIX].panels.columns;
    const cpu_block output = cpu_gates_of(timestep, &timestep->sums, ULNA_LSTM_OUTPUT, 1);
    const cpu_block result =
        projects ? cpu_gates_of(timestep, &timestep->sums, 0, 1) : timestep->hidden;
    ulna_cpu_cell_multiply(timestep, CPU_RECURRENT_MATRIX, &timestep->hidden, &timestep->sums,
                           true);
    if (timestep->is_usual) {
        const cpu_gate_sums sums = cpu_usual_sums(timestep);
        timestep->tasks->model->kernels.lstm_gates(&sums, desc->cell_clip > 0 ? desc->cell_clip
                                                                              : INFINITY);
        return;
    }
    update_cell(timestep);
    open_gate(timestep, ULNA_LSTM_OUTPUT, &output);
    ulna_cpu_cell_apply(timestep, &result, &desc->cell_activation, &timestep->cell);
    ulna_cpu_cell_combine(timestep, &result, &result, ULNA_MUL, &output);
    if (projects) {
        ulna_cpu_cell_multiply(timestep, CPU_THIRD_MATRIX, &result, &timestep->hidden, false);
        ulna_cpu_cell_clip(timestep, &timestep->hidden, desc->projection_clip);
    }
}

const cpu_cell ulna_cpu_lstm_cell = {"lstm", tensors_of, advance, is_usual};
