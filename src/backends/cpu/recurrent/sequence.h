// What all recurrent layers share: their sizes, their lengths, and the order of their rows.
#ifndef ULNA_CPU_RECURRENT_SEQUENCE_H
#define ULNA_CPU_RECURRENT_SEQUENCE_H

#include "backends/cpu/implementation.h"
#include "semantics/recurrent.h"

// Whether the inputs in that set of bits, where the layer has them, are constant and not empty.
ulna_status ulna_cpu_need_weights(const ulna_layer *layer, uint64_t inputs, ulna_error *reason);

// The inputs that are weights: of an RNN, a GRU or an LSTM, and of an SVDF.
#define CPU_SEQUENCE_WEIGHTS ((1U << ULNA_LSTM_CELL) - (1U << ULNA_SEQUENCE_GATES))
#define CPU_SVDF_WEIGHTS ((1U << ULNA_SVDF_INPUT_COUNT) - (1U << ULNA_SVDF_FEATURE_WEIGHTS))

// Strides count the rows of `x` and of output 0.
typedef struct cpu_sequence {
    size_t batch, time;
    size_t item_stride, time_stride;
    bool reverse;
} cpu_sequence;

cpu_sequence ulna_cpu_sequence(const ulna_layer *layer);

// An implementation's `begin`: it checks the lengths.
ulna_status ulna_cpu_begin_sequence(const ulna_layer *layer, void *state, ulna_error *error);

// The timesteps that an item of the batch takes.
static inline size_t cpu_sequence_length(const ulna_layer *layer, const cpu_sequence *sequence,
                                         size_t item) {
    return (size_t)ulna_sequence_length(layer->inputs, item, sequence->time);
}

// The row that an item of that length reads and writes after it has taken that many timesteps. Past
// its length, those are the rows that it leaves out.
static inline size_t cpu_sequence_row(const cpu_sequence *sequence, size_t item, size_t length,
                                      size_t taken) {
    const size_t time = sequence->reverse && taken < length ? length - 1 - taken : taken;
    return (item * sequence->item_stride) + (time * sequence->time_stride);
}

#endif
