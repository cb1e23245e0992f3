// Reading the cell of an RNN, a GRU or an LSTM out of the body of a loop.
#ifndef ULNA_OPTIMIZE_PASSES_LOOPS_CELLS_H
#define ULNA_OPTIMIZE_PASSES_LOOPS_CELLS_H

#include "optimize/passes/loops/loops.h"

#define ULNA_MOST_BIASES 4

// The columns of a tensor from `first` on, one for each unit.
typedef struct ulna_columns {
    const ulna_tensor *tensor; // or NULL
    size_t first;
} ulna_columns;

// A sum of the input's product, the hidden state's, and constants.
typedef struct ulna_gate_terms {
    ulna_columns input, recurrent; // the results of MatMul layers with constant weights
    size_t bias_count;
    ulna_columns biases[ULNA_MOST_BIASES];
    ulna_columns other; // one more term, of any kind
    ulna_unary_desc activation;
} ulna_gate_terms;

typedef struct ulna_cell {
    // The caller's.
    const ulna_node *loop;
    size_t hidden; // which of its values
    size_t units;

    ulna_op op;
    size_t sequence; // the value, which never changes, of which each turn takes its own row
    ulna_gate_terms gates[ULNA_LSTM_GATES];
    size_t cell;                     // an LSTM's value for that state
    ulna_unary_desc cell_activation; // and its last activation
    ulna_gate_terms recurrent;       // the part of a GRU's candidate that is reset
    bool reset_after;
} ulna_cell;

// Whether the next hidden state is that of a cell. Every tensor of the cell then has the rows of
// the states and of the sequence, provided that those all have as many.
bool ulna_match_cell(ulna_cell *cell);

#endif
