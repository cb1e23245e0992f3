// The cell of the plain recurrent layer.
#include "backends/cpu/recurrent/cell.h"

static cpu_recurrent_tensors tensors_of(const ulna_layer *layer) {
    cpu_recurrent_tensors tensors = cpu_gate_tensors(layer, 1);
    tensors.quantizes_rows = ((const ulna_rnn_desc *)layer->desc)->quantize_rows;
    return tensors;
}

static void take_step(const cpu_cell_step *step) {
    const ulna_rnn_desc *desc = step->desc;
    cpu_cell_multiply(step, CPU_RECURRENT_MATRIX, &step->hidden, &step->sums, true);
    cpu_cell_clip(step, &step->sums, desc->gate_clip);
    cpu_cell_apply(step, &step->hidden, &desc->activation, &step->sums);
}

const cpu_cell ulna_cpu_rnn_cell = {"rnn", tensors_of, take_step};
