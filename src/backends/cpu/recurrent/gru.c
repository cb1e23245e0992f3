// The cell of the gated recurrent unit. If the reset gate comes before the candidate's recurrent
// product, that has a matrix of its own.
#include "backends/cpu/recurrent/cell.h"

static cpu_recurrent_tensors tensors_of(const ulna_layer *layer) {
    cpu_recurrent_tensors tensors = cpu_gate_tensors(layer, ULNA_GRU_GATES);
    cpu_stacked_gates *recurrent = &tensors.matrices[CPU_RECURRENT_MATRIX];
    const ulna_tensor *bias = layer->inputs[ULNA_GRU_RECURRENT_BIAS];
    if (((const ulna_gru_desc *)layer->desc)->reset_after) {
        recurrent->biases[ULNA_GRU_CANDIDATE] = bias;
    } else {
        recurrent->count = ULNA_GRU_CANDIDATE;
        tensors.matrices[CPU_THIRD_MATRIX] =
            (cpu_stacked_gates){1, {recurrent->weights[ULNA_GRU_CANDIDATE]}, {bias}};
    }
    tensors.quantizes_rows = ((const ulna_gru_desc *)layer->desc)->quantize_rows;
    return tensors;
}

static bool is_usual(const ulna_layer *layer) {
    const ulna_gru_desc *desc = layer->desc;
    return desc->reset_after && desc->gate_clip == 0 &&
           desc->gate_activation.function == ULNA_SIGMOID &&
           desc->candidate_activation.function == ULNA_TANH;
}

// Turns the sums of the update and reset gates into those gates, and completes the candidate's.
static void open_gates(const cpu_timestep *timestep) {
    const ulna_gru_desc *desc = timestep->desc;
    const cpu_block gates = cpu_gates_of(timestep, &timestep->sums, 0, ULNA_GRU_CANDIDATE);
    const cpu_block reset = cpu_gates_of(timestep, &timestep->sums, ULNA_GRU_RESET, 1);
    const cpu_block candidate = cpu_gates_of(timestep, &timestep->sums, ULNA_GRU_CANDIDATE, 1);
    if (desc->reset_after) {
        const cpu_block recurrent = cpu_gates_of(timestep, &timestep->spare, ULNA_GRU_CANDIDATE, 1);
        ulna_cpu_cell_multiply(timestep, CPU_RECURRENT_MATRIX, &timestep->hidden, &timestep->spare,
                               false);
        ulna_cpu_cell_combine(timestep, &gates, &gates, ULNA_ADD, &timestep->spare);
        ulna_cpu_cell_activate(timestep, &gates, desc->gate_clip, &desc->gate_activation);
        ulna_cpu_cell_combine(timestep, &reset, &reset, ULNA_MUL, &recurrent);
        ulna_cpu_cell_combine(timestep, &candidate, &candidate, ULNA_ADD, &reset);
    } else {
        ulna_cpu_cell_multiply(timestep, CPU_RECURRENT_MATRIX, &timestep->hidden, &gates, true);
        ulna_cpu_cell_activate(timestep, &gates, desc->gate_clip, &desc->gate_activation);
        ulna_cpu_cell_combine(timestep, &reset, &reset, ULNA_MUL, &timestep->hidden);
        ulna_cpu_cell_multiply(timestep, CPU_THIRD_MATRIX, &reset, &candidate, true);
    }
}

static void advance(const cpu_timestep *timestep) {
    const ulna_gru_desc *desc = timestep->desc;
    const cpu_block *hidden = &timestep->hidden;
    const cpu_block update = cpu_gates_of(timestep, &timestep->sums, ULNA_GRU_UPDATE, 1);
    const cpu_block candidate = cpu_gates_of(timestep, &timestep->sums, ULNA_GRU_CANDIDATE, 1);
    if (timestep->is_usual) {
        const cpu_gate_sums sums = cpu_usual_sums(timestep);
        ulna_cpu_cell_multiply(timestep, CPU_RECURRENT_MATRIX, hidden, &timestep->spare, false);
        timestep->tasks->model->kernels.gru_gates(&sums);
        return;
    }
    open_gates(timestep);
    ulna_cpu_cell_activate(timestep, &candidate, desc->gate_clip, &desc->candidate_activation);
    ulna_cpu_cell_combine(timestep, hidden, hidden, ULNA_MUL, &update);
    ulna_cpu_cell_complement(timestep, &update, &update);
    ulna_cpu_cell_combine(timestep, &candidate, &candidate, ULNA_MUL, &update);
    ulna_cpu_cell_combine(timestep, hidden, hidden, ULNA_ADD, &candidate);
}

const cpu_cell ulna_cpu_gru_cell = {"gru", tensors_of, advance, is_usual};
