// A cell is one timestep of an RNN, a GRU or an LSTM with float32 activations. The driver
// multiplies the input by matrix 0, and the cell does the rest.
#ifndef ULNA_CPU_RECURRENT_CELL_H
#define ULNA_CPU_RECURRENT_CELL_H

#include "backends/cpu/recurrent/product.h"
#include "semantics/recurrent.h"

// The third is an LSTM's projection, or a GRU's recurrent weights for its candidate.
enum { CPU_INPUT_MATRIX, CPU_RECURRENT_MATRIX, CPU_THIRD_MATRIX };

// One timestep of some sequences. Each block has a row for each, and may be overwritten.
typedef struct cpu_timestep {
    const cpu_tasks *tasks;
    const void *desc;
    const cpu_recurrent_weights *weights;
    size_t units;
    bool is_usual;
    cpu_block sums;         // [gate][unit]: the input's product
    cpu_block spare;        // as large
    cpu_block hidden, cell; // to update
    bool is_odd, may_fork;
} cpu_timestep;

typedef struct cpu_cell {
    const char *name;
    cpu_recurrent_tensors (*tensors)(const ulna_layer *layer);
    void (*advance)(const cpu_timestep *timestep);
    // Optional: whether it is the variant that has a kernel of its own.
    bool (*is_usual)(const ulna_layer *layer);
} cpu_cell;

extern const cpu_cell ulna_cpu_rnn_cell, ulna_cpu_gru_cell, ulna_cpu_lstm_cell;

// The first two matrices, of that many gates. The first has their biases.
static inline cpu_recurrent_tensors cpu_gate_tensors(const ulna_layer *layer, size_t gates) {
    cpu_recurrent_tensors tensors = {.matrices = {{.count = gates}, {.count = gates}}};
    for (size_t i = 0; i < gates; i++) {
        const ulna_gate gate = ulna_gate_inputs(layer->inputs, i);
        tensors.matrices[CPU_INPUT_MATRIX].weights[i] = gate.input_weights;
        tensors.matrices[CPU_INPUT_MATRIX].biases[i] = gate.bias;
        tensors.matrices[CPU_RECURRENT_MATRIX].weights[i] = gate.recurrent_weights;
    }
    return tensors;
}

// ---- What cells compute with

static inline float *cpu_float_row(const cpu_block *block, size_t row) {
    return (float *)block->data + (row * block->stride);
}

// The columns of some neighbouring gates.
static inline cpu_block cpu_gates_of(const cpu_timestep *timestep, const cpu_block *block,
                                     size_t first, size_t count) {
    return (cpu_block){(float *)block->data + (first * timestep->units), block->rows,
                       count * timestep->units, block->stride};
}

void ulna_cpu_cell_multiply(const cpu_timestep *timestep, size_t matrix, const cpu_block *rows,
                            const cpu_block *sums, bool adds);

static inline cpu_gate_sums cpu_usual_sums(const cpu_timestep *timestep) {
    return (cpu_gate_sums){timestep->sums.data, timestep->spare.data, timestep->sums.stride,
                           timestep->hidden, timestep->cell.data};
}

void ulna_cpu_cell_combine(const cpu_timestep *timestep, const cpu_block *y, const cpu_block *a,
                           ulna_binary_function function, const cpu_block *b);

void ulna_cpu_cell_apply(const cpu_timestep *timestep, const cpu_block *y,
                         const ulna_unary_desc *function, const cpu_block *x);

// y = 1 - gate
void ulna_cpu_cell_complement(const cpu_timestep *timestep, const cpu_block *y,
                              const cpu_block *gate);

// A bound of 0 is none.
void ulna_cpu_cell_clip(const cpu_timestep *timestep, const cpu_block *block, float bound);

void ulna_cpu_cell_activate(const cpu_timestep *timestep, const cpu_block *sums, float clip,
                            const ulna_unary_desc *activation);

#endif
