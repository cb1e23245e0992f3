// The cell of the plain recurrent layer.
#include "backends/cpu/recurrent/cell.h"

static cpu_recurrent_tensors tensors_of(const ulna_layer *layer) {
    cpu_recurrent_tensors tensors = cpu_gate_tensors(layer, 1);
    tensors.quantizes_rows = ((const ulna_rnn_desc *)layer->desc)->quantize_rows;
    return tensors;
}

static void advance(const cpu_timestep *timestep) {
    const ulna_rnn_desc *desc = timestep->desc;
    ulna_cpu_cell_multiply(timestep, CPU_RECURRENT_MATRIX, &timestep->hidden, &timestep->sums,
                           true);
    ulna_cpu_cell_clip(timestep, &timestep->sums, desc->gate_clip);
    ulna_cpu_cell_apply(timestep, &timestep->hidden, &desc->activation, &timestep->sums);
}

const cpu_cell ulna_cpu_rnn_cell = {"rnn", tensors_of, advance};
