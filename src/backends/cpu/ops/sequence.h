// What the two kinds of LSTM share: their sizes, and the order in which they take rows.
#ifndef ULNA_CPU_OPS_SEQUENCE_H
#define ULNA_CPU_OPS_SEQUENCE_H

#include "backends/cpu/implementation.h"
#include "semantics/recurrent.h"

// Whether all its weights are constants that are not empty, and its sequences of one length.
ulna_status ulna_cpu_supports_sequence(const ulna_layer *layer, ulna_error *reason);

// The weights' sizes. `outputs` is the length of the hidden state.
typedef struct cpu_lstm_sizes {
    size_t features, units, outputs;
} cpu_lstm_sizes;

cpu_lstm_sizes ulna_cpu_lstm_sizes(const ulna_layer *layer);

// Strides count the rows of `x` and of output 0.
typedef struct cpu_sequence {
    size_t batch, time;
    size_t item_stride, time_stride;
    bool reverse;
} cpu_sequence;

cpu_sequence ulna_cpu_sequence(const ulna_layer *layer);

// The row that an item reads and writes after it has taken that many steps.
static inline size_t cpu_sequence_row(const cpu_sequence *sequence, size_t item, size_t taken) {
    const size_t time = sequence->reverse ? sequence->time - 1 - taken : taken;
    return (item * sequence->item_stride) + (time * sequence->time_stride);
}

#endif
