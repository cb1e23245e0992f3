// An LSTM's step in fixed point, but for its matrix products. It is inline so that `cpu` can
// compile it for each instruction set. A gate's sum is Q12, and the gate itself Q15.
#ifndef ULNA_SEMANTICS_FIXED_LSTM_H
#define ULNA_SEMANTICS_FIXED_LSTM_H

#include "semantics/fixed_point.h"
#include "semantics/quantized.h"
#include "semantics/recurrent.h"

enum { ULNA_GATE_SUM_BITS = 12 };

// What takes each of a gate's products to the scale of its sum.
typedef struct ulna_fixed_gate {
    ulna_multiplier input, recurrent, peephole;
} ulna_fixed_gate;

// What makes stored numbers of sums.
typedef struct ulna_fixed_rescaling {
    ulna_multiplier multiplier;
    int32_t clip, zero_point;
} ulna_fixed_rescaling;

typedef struct ulna_fixed_lstm {
    const ulna_tensor *const *inputs; // a step reads the peepholes, the norms and their biases
    size_t units;
    ulna_fixed_gate gates[ULNA_LSTM_GATES];
    int32_t cell_bits, cell_clip;
    int32_t low, high;  // the range of the hidden state's type
    float result_scale; // of the hidden state before any projection
    ulna_fixed_rescaling result, projection;
} ulna_fixed_lstm;

// Whether the layer meets the public header's conditions for fixed point.
bool ulna_lstm_is_fixed_point(const ulna_lstm_desc *desc, const ulna_tensor *const *inputs);

// `hidden` is the layer's output 1.
ulna_fixed_lstm ulna_fixed_lstm_of(const ulna_lstm_desc *desc, const ulna_tensor *const *inputs,
                                   const ulna_tensor *hidden);

// Takes a gate's sums of any scale to Q12. `bias` may be NULL.
void ulna_fixed_normalize(int32_t *sums, size_t units, const ulna_tensor *norm,
                          const ulna_tensor *bias);

// The bias that belongs in a gate's product with the input, or NULL.
static inline const ulna_tensor *ulna_fixed_gemm_bias(const ulna_tensor *const *inputs,
                                                      size_t gate) {
    return inputs[ULNA_LSTM_NORMS + gate] ? NULL : ulna_gate_inputs(inputs, gate).bias;
}

// Each row has `width` values: the units, and any padding.
typedef struct ulna_fixed_rows {
    size_t width;
    int32_t *gates;                    // a row for each gate; they come as the input's products
    const int32_t *recurrent_products; // a row for each gate
    int32_t *cell;
    int32_t *result; // the stored numbers of the hidden state, before any projection
} ulna_fixed_rows;

ULNA_FIXED_INLINE int32_t ulna_fixed_add(int32_t sum, int32_t product, ulna_multiplier multiplier) {
    return ulna_saturate16(sum + ulna_clamp32(ulna_multiply(product, multiplier), -65536, 65536));
}

static inline void ulna_fixed_compute_gate(const ulna_fixed_lstm *lstm, ulna_fixed_rows rows,
                                           size_t index) {
    const ulna_fixed_gate gate = lstm->gates[index];
    const ulna_tensor *peephole = lstm->inputs[ULNA_LSTM_PEEPHOLES + index];
    const ulna_tensor *norm = lstm->inputs[ULNA_LSTM_NORMS + index];
    int32_t *restrict sums = rows.gates + (index * rows.width);
    const int32_t *recurrent = rows.recurrent_products + (index * rows.width);
    for (size_t i = 0; i < rows.width; i++) {
        sums[i] = ulna_fixed_add(ulna_saturate16(ulna_multiply(sums[i], gate.input)), recurrent[i],
                                 gate.recurrent);
    }
    for (size_t i = 0; peephole && i < lstm->units; i++) {
        const int32_t product = ((const int16_t *)peephole->data)[i] * rows.cell[i];
        sums[i] = ulna_fixed_add(sums[i], product, gate.peephole);
    }
    if (norm) {
        ulna_fixed_normalize(sums, lstm->units, norm, ulna_gate_inputs(lstm->inputs, index).bias);
    }
    for (size_t i = 0; index == ULNA_LSTM_CANDIDATE && i < rows.width; i++) {
        sums[i] = ulna_fixed_tanh(sums[i], ULNA_GATE_SUM_BITS);
    }
    for (size_t i = 0; index != ULNA_LSTM_CANDIDATE && i < rows.width; i++) {
        sums[i] = ulna_fixed_sigmoid(sums[i]);
    }
}

static inline void ulna_fixed_update_cell(const ulna_fixed_lstm *lstm, ulna_fixed_rows rows) {
    int32_t *gates[ULNA_LSTM_OUTPUT];
    size_t coupled = ULNA_LSTM_GATES;
    for (size_t gate = 0; gate < ULNA_LSTM_OUTPUT; gate++) {
        gates[gate] = rows.gates + (gate * rows.width);
        if (ulna_gate_inputs(lstm->inputs, gate).input_weights) {
            ulna_fixed_compute_gate(lstm, rows, gate);
        } else {
            coupled = gate;
        }
    }
    for (size_t i = 0; coupled <= ULNA_LSTM_FORGET && i < rows.width; i++) {
        gates[coupled][i] = ULNA_Q15_ONE - gates[ULNA_LSTM_FORGET - coupled][i];
    }
    const int32_t clip = lstm->cell_clip;
    const int32_t shift = 30 - lstm->cell_bits;
    int32_t *restrict cell = rows.cell;
    for (size_t i = 0; i < rows.width; i++) {
        const int32_t kept = gates[ULNA_LSTM_FORGET][i] * cell[i];
        const int32_t admitted = gates[ULNA_LSTM_INPUT][i] * gates[ULNA_LSTM_CANDIDATE][i];
        const int32_t sum = ulna_shift_rounding(kept, 15) + ulna_shift_rounding(admitted, shift);
        cell[i] = ulna_saturate16(ulna_clamp32(sum, -clip, clip));
    }
}

// In place.
static inline void ulna_fixed_rescale(const ulna_fixed_lstm *lstm, ulna_fixed_rescaling how,
                                      int32_t *restrict sums, size_t count) {
    for (size_t i = 0; i < count; i++) {
        const int32_t steps = ulna_multiply(sums[i], how.multiplier);
        sums[i] = ulna_clamp32(ulna_clamp32(steps, -how.clip, how.clip) + how.zero_point, lstm->low,
                               lstm->high);
    }
}

static inline void ulna_fixed_lstm_step(const ulna_fixed_lstm *lstm, ulna_fixed_rows rows) {
    ulna_fixed_update_cell(lstm, rows);
    ulna_fixed_compute_gate(lstm, rows, ULNA_LSTM_OUTPUT);
    const int32_t *output = rows.gates + (ULNA_LSTM_OUTPUT * rows.width);
    const int32_t cell_bits = lstm->cell_bits;
    for (size_t i = 0; i < rows.width; i++) {
        rows.result[i] = output[i] * ulna_fixed_tanh(rows.cell[i], cell_bits);
    }
    ulna_fixed_rescale(lstm, lstm->result, rows.result, rows.width);
}

#endif
