// What RNN, GRU and LSTM share: their shape rule, and the walk in time.
#ifndef ULNA_OPS_RECURRENT_SEQUENCE_H
#define ULNA_OPS_RECURRENT_SEQUENCE_H

#include "ops/rules.h"
#include "semantics/axes.h"
#include "semantics/recurrent.h"

// The unary functions that a gate may use.
extern const char *const ulna_activation_names[ULNA_ELU + 1];

// Rows of a descriptor's field table.
// clang-format off
#define ULNA_ORDER_FIELDS(desc)                                                                    \
    {ULNA_FIELD(desc, order.batch_major, BOOL)},                                                   \
    {ULNA_FIELD(desc, order.reverse, BOOL)}
#define ULNA_ACTIVATION_PART(desc, member, part, field_kind)                                       \
    .name = #member "." #part, .kind = ULNA_FIELD_##field_kind, .size = sizeof(int32_t),           \
    .offset = offsetof(desc, member) + offsetof(ulna_unary_desc, part)
#define ULNA_ACTIVATION_FIELDS(desc, member, usual)                                                \
    {ULNA_ACTIVATION_PART(desc, member, function, ENUM), ULNA_NAMES(ulna_activation_names),        \
     .zero_means = (usual)},                                                                       \
    {ULNA_ACTIVATION_PART(desc, member, alpha, FLOAT)},                                            \
    {ULNA_ACTIVATION_PART(desc, member, beta, FLOAT)}
// clang-format on

static inline ulna_gate ulna_gate_at(const ulna_op_call *call, size_t gate) {
    return ulna_gate_inputs(call->inputs, gate);
}

// Each may be ULNA_UNKNOWN.
typedef struct ulna_sequence_sizes {
    int64_t batch, features, units, outputs;
} ulna_sequence_sizes;

// Checks the sequence and the first `gate_count` gates, and describes outputs 0 and 1. The last
// gate must have its weights. `projection` may be NULL.
ulna_status ulna_infer_sequence(const ulna_op_call *call, ulna_sequence_order order,
                                size_t gate_count, const ulna_tensor *projection,
                                ulna_sequence_sizes *sizes);

ulna_status ulna_need_clip(const ulna_op_call *call, float clip, const char *what);

ulna_status ulna_check_row_quantizing(const ulna_op_call *call, bool quantize_rows);

// Describes a state's final value: encoded like `initial`, unless that is NULL.
void ulna_describe_state(ulna_tensor *output, const ulna_tensor *initial, int64_t batch,
                         int64_t size);

// Starts a state's final value off as `initial`, or as zeros if that is NULL.
void ulna_start_state(const ulna_tensor *output, const ulna_tensor *initial);

// Takes one step with a row of `x`: updates row `item` of the outputs that hold the states.
typedef void ulna_sequence_step(const ulna_op_call *call, size_t row, size_t item);

// Starts the hidden state, takes all the steps, and fills output 0.
ulna_status ulna_run_sequence(const ulna_op_call *call, ulna_sequence_order order,
                              ulna_sequence_step *step);

// Every matrix of weights is used once for each row of `x`.
uint64_t ulna_sequence_macs(const ulna_op_call *call);

#endif
