// An LSTM in fixed point: GEMMs of int16 around the cell of semantics/fixed_lstm.h. A task
// walks one sequence through time.
//
//     packed, for the input, the hidden state and any projection: int32 biases, then the panels of
//     each gate
#include "backends/cpu/gemm/driver.h"
#include "backends/cpu/recurrent/sequence.h"
#include "backends/cpu/registry.h"
#include "semantics/fixed_lstm.h"

#include <string.h>

enum { INPUT, RECURRENT, PROJECTION, MATRICES };

// The weights that multiply one operand: `count` tensors, whose sums lie `width` apart.
typedef struct matrix {
    size_t depth, width, count;
    const ulna_tensor *weights[ULNA_LSTM_GATES], *biases[ULNA_LSTM_GATES];
    float scale;        // of what it multiplies
    int32_t zero_point; // of that too
    int32_t reach;      // its largest distance from the zero point
    cpu_panels panels;  // of them all, side by side
} matrix;

typedef struct layout {
    matrix matrices[MATRICES];
    size_t starts[MATRICES + 1];
    ulna_fixed_lstm lstm;
} layout;

static size_t biases_size(const matrix *m) {
    return ulna_round_up(((m->width * m->count) + CPU_MAX_NR) * sizeof(int32_t), ULNA_CACHE_LINE);
}

// As the microkernel takes int16: by column, less the zero points, and of an even depth.
static cpu_weights joined_weights(const matrix *m, const int16_t *data) {
    cpu_weights weights =
        cpu_plain_weights(ULNA_INT16, data, m->depth, m->width * ulna_max_size(m->count, 1), false);
    weights.column_stride = ulna_round_up(m->depth, 2);
    return weights;
}

static matrix matrix_for(ulna_type type, float scale, int32_t zero_point, size_t depth) {
    const ulna_range range = ulna_type_range(type);
    return (matrix){.depth = depth,
                    .scale = scale,
                    .zero_point = zero_point,
                    .reach =
                        (int32_t)ulna_max_int(range.max - zero_point, zero_point - range.min - 1)};
}

static matrix matrix_reading(const ulna_tensor *x, size_t depth) {
    return matrix_for(x->type, cpu_scale(x), cpu_zero_point(x), depth);
}

static layout layout_of(const cpu_model *model, const ulna_layer *layer) {
    const ulna_tensor *const *inputs = layer->inputs;
    const ulna_tensor *hidden = layer->outputs[1];
    const ulna_gate last = ulna_gate_inputs(inputs, ULNA_LSTM_OUTPUT);
    const size_t units = (size_t)last.input_weights->shape.dims[0];
    const size_t outputs = ulna_row_length(last.recurrent_weights);
    const size_t lanes = model->kernels.lanes;
    const ulna_fixed_lstm lstm = ulna_fixed_lstm_of(layer->desc, inputs, hidden);
    layout at = {{matrix_reading(inputs[ULNA_SEQUENCE_X], ulna_row_length(last.input_weights)),
                  matrix_reading(hidden, outputs),
                  matrix_for(hidden->type, lstm.result_scale, lstm.result.zero_point, units)},
                 .lstm = lstm};
    for (size_t gate = 0; gate < ULNA_LSTM_GATES; gate++) {
        at.matrices[INPUT].weights[gate] = ulna_gate_inputs(inputs, gate).input_weights;
        at.matrices[INPUT].biases[gate] = ulna_fixed_gemm_bias(inputs, gate);
        at.matrices[RECURRENT].weights[gate] = ulna_gate_inputs(inputs, gate).recurrent_weights;
    }
    at.matrices[PROJECTION].weights[0] = inputs[ULNA_LSTM_PROJECTION];
    at.matrices[PROJECTION].biases[0] = inputs[ULNA_LSTM_PROJECTION_BIAS];
    for (size_t i = 0; i < MATRICES; i++) {
        matrix *m = &at.matrices[i];
        const size_t columns = i == PROJECTION ? outputs : units;
        m->width = ulna_round_up(columns, lanes);
        m->count = i == PROJECTION ? m->weights[0] != NULL : ULNA_LSTM_GATES;
        const cpu_weights weights = joined_weights(m, NULL);
        m->panels = cpu_matrix_panels(model, ULNA_INT16, &weights);
        at.starts[i + 1] =
            ulna_size_add(at.starts[i] + biases_size(m), m->count ? m->panels.size : 0);
    }
    return at;
}

static int64_t bias_at(const matrix *m, size_t part, size_t row) {
    const ulna_tensor *bias = m->biases[part];
    return bias ? ulna_bias_in_sum_units(bias, row, m->scale, cpu_scale(m->weights[part])) : 0;
}

// Whether its operands fit 16 bits, and its sums 32.
static bool is_in_range(const matrix *m) {
    const double room = INT32_MAX - (255.0 * (m->reach + 1) * (double)m->depth);
    bool fits = !m->count || m->reach <= INT16_MAX;
    for (size_t part = 0; part < m->count; part++) {
        const ulna_tensor *weights = m->weights[part];
        for (size_t row = 0; fits && weights && row < (size_t)weights->shape.dims[0]; row++) {
            fits = fabs((double)bias_at(m, part, row)) <= room;
        }
    }
    return fits;
}

static ulna_status supports(const cpu_model *model, const ulna_layer *layer, ulna_error *reason) {
    ULNA_TRY(cpu_supports_if(ulna_lstm_is_fixed_point(layer->desc, layer->inputs)));
    ULNA_TRY(ulna_cpu_need_weights(layer, CPU_SEQUENCE_WEIGHTS, reason));
    const layout at = layout_of(model, layer);
    for (size_t i = 0; i < MATRICES; i++) {
        if (!is_in_range(&at.matrices[i])) {
            return ULNA_FAIL(reason, ULNA_UNSUPPORTED, "its sums may need more than 32 bits");
        }
    }
    return ULNA_OK;
}

static size_t packed_size(const cpu_model *model, const ulna_layer *layer) {
    return layout_of(model, layer).starts[MATRICES];
}

// A gate that is left out keeps its zeros.
static ulna_status pack_matrix(cpu_preparation *job, const matrix *m, int32_t *biases) {
    cpu_weights joined = joined_weights(m, NULL);
    const size_t size = ulna_size_mul(joined.columns, joined.column_stride * sizeof(int16_t));
    int16_t *words = ulna_cpu_temporary(job, size);
    ULNA_NEED_MEMORY(words, job->error);
    joined.data = memset(words, 0, size);
    for (size_t part = 0; part < m->count; part++) {
        const ulna_tensor *tensor = m->weights[part];
        for (size_t row = 0; tensor && row < (size_t)tensor->shape.dims[0]; row++) {
            const cpu_rounding encoding = cpu_rounding_of(tensor);
            const size_t column = (part * m->width) + row;
            biases[column] = (int32_t)bias_at(m, part, row);
            for (size_t k = 0; k < m->depth; k++) {
                const uint8_t byte = ((const uint8_t *)tensor->data)[(row * m->depth) + k];
                words[(column * joined.column_stride) + k] =
                    (int16_t)((byte ^ encoding.flip) - encoding.zero_point);
            }
        }
    }
    return ulna_cpu_pack_panels(job, &m->panels, &joined, (char *)biases + biases_size(m));
}

static ulna_status prepare(cpu_preparation *job) {
    const layout at = layout_of(job->model, job->layer);
    for (size_t i = 0; i < MATRICES && at.matrices[i].count; i++) {
        ULNA_TRY(
            pack_matrix(job, &at.matrices[i], (int32_t *)((char *)job->packed + at.starts[i])));
    }
    return ULNA_OK;
}

// The inputs of this many timesteps are multiplied at once, which fills the tallest tile.
#define TIMESTEPS_AT_ONCE 8

// Rows of a thread's scratch, as long as the longest that any of them needs to be. The
// microkernel's scratch follows them.
enum {
    HIDDEN,
    CELL,
    RESULT,
    RECURRENT_PRODUCTS,
    OPERANDS,
    GATES = OPERANDS + TIMESTEPS_AT_ONCE,
    ROWS = GATES + TIMESTEPS_AT_ONCE
};

typedef struct lstm_step {
    layout at;
    cpu_sequence sequence;
    size_t row_length;
} lstm_step;

static ulna_status plan(cpu_plan *plan) {
    lstm_step *self = ulna_cpu_reserve_state(plan, sizeof *self);
    ULNA_NEED_MEMORY(self, plan->error);
    *self = (lstm_step){layout_of(plan->model, plan->layer), ulna_cpu_sequence(plan->layer)};
    size_t staging = 0;
    for (size_t i = 0; i < MATRICES; i++) {
        matrix *m = &self->at.matrices[i];
        m->panels.data = (const uint8_t *)plan->packed + self->at.starts[i] + biases_size(m);
        staging =
            ulna_max_size(staging, ulna_cpu_microkernel_scratch(&m->panels, TIMESTEPS_AT_ONCE));
        const size_t length = ulna_max_size(m->width * m->count, m->depth + CPU_ROW_SLACK);
        self->row_length = ulna_max_size(self->row_length, ulna_round_up(length, ULNA_CACHE_LINE));
    }
    const size_t timesteps = self->sequence.batch * self->sequence.time;
    plan->phases[0] = (cpu_phase){self->sequence.batch,
                                  ulna_size_mul(timesteps, 500 + (self->at.starts[MATRICES] / 32))};
    plan->thread_scratch = (ROWS * self->row_length * sizeof(int32_t)) + staging;
    return ULNA_OK;
}

static int32_t *scratch_row(const cpu_tasks *tasks, size_t row) {
    return (int32_t *)tasks->thread_scratch + (row * ((const lstm_step *)tasks->state)->row_length);
}

static void load_row(const ulna_tensor *tensor, size_t row, int32_t *values) {
    const size_t count = ulna_row_length(tensor);
    const size_t size = cpu_element_size(tensor);
    const int32_t sign = (int32_t)-ulna_type_range(tensor->type).min;
    const void *from = (const uint8_t *)tensor->data + (row * count * size);
    for (size_t i = 0; i < count; i++) {
        const int32_t bits = size == 1 ? ((const uint8_t *)from)[i] : ((const uint16_t *)from)[i];
        values[i] = (bits ^ sign) - sign;
    }
}

static void store_row(const ulna_tensor *tensor, size_t row, const int32_t *values) {
    const size_t count = ulna_row_length(tensor);
    const bool has_bytes = cpu_is_8_bits(tensor);
    for (size_t i = 0; i < count; i++) {
        if (has_bytes) {
            ((uint8_t *)tensor->data)[(row * count) + i] = (uint8_t)values[i];
        } else {
            ((uint16_t *)tensor->data)[(row * count) + i] = (uint16_t)values[i];
        }
    }
}

// `values` may be `sums`. Both are that many rows of the scratch.
static void multiply(const cpu_tasks *tasks, size_t index, const int32_t *values, size_t rows,
                     int32_t *sums) {
    const lstm_step *self = tasks->state;
    const matrix *m = &self->at.matrices[index];
    int16_t *operands = (int16_t *)scratch_row(tasks, OPERANDS);
    for (size_t start = 0; start < rows * self->row_length; start += self->row_length) {
        for (size_t i = start; i < start + m->depth; i++) {
            operands[i] = (int16_t)(values[i] - m->zero_point);
        }
    }
    cpu_output output = cpu_plain_output(ULNA_INT32, sums, self->row_length);
    output.store.bias = (const char *)tasks->packed + self->at.starts[index];
    ulna_cpu_multiply(tasks->model,
                      &(cpu_gemm_block){.a = cpu_plain_rows(operands, self->row_length, m->depth),
                                        .rows = rows,
                                        .panels = &m->panels,
                                        .end_panel = m->panels.count,
                                        .output = &output,
                                        .scratch = scratch_row(tasks, ROWS),
                                        .weights_are_cached = true});
}

static void multiply_inputs(const cpu_tasks *tasks, size_t item, size_t length, size_t first) {
    const cpu_sequence *sequence = &((const lstm_step *)tasks->state)->sequence;
    const size_t timesteps = ulna_min_size(TIMESTEPS_AT_ONCE, length - first);
    for (size_t i = 0; i < timesteps; i++) {
        load_row(tasks->layer->inputs[ULNA_SEQUENCE_X],
                 cpu_sequence_row(sequence, item, length, first + i),
                 scratch_row(tasks, GATES + i));
    }
    multiply(tasks, INPUT, scratch_row(tasks, GATES), timesteps, scratch_row(tasks, GATES));
}

static void clear_row(const cpu_tasks *tasks, const ulna_tensor *tensor, size_t row) {
    int32_t *zeros = scratch_row(tasks, RESULT);
    for (size_t i = 0; i < ulna_row_length(tensor); i++) {
        zeros[i] = cpu_zero_point(tensor);
    }
    store_row(tensor, row, zeros);
}

static void clear_timesteps_left_out(const cpu_tasks *tasks, size_t item, size_t length) {
    const cpu_sequence *sequence = &((const lstm_step *)tasks->state)->sequence;
    const ulna_layer *layer = tasks->layer;
    for (size_t t = length; t < sequence->time; t++) {
        clear_row(tasks, layer->outputs[0], cpu_sequence_row(sequence, item, length, t));
    }
    if (layer->inputs[ULNA_SEQUENCE_LENGTHS] && !length) {
        clear_row(tasks, layer->outputs[1], item);
        clear_row(tasks, layer->outputs[2], item);
    }
}

static void take_timesteps(const cpu_tasks *tasks, size_t item) {
    const lstm_step *self = tasks->state;
    const cpu_kernels *kernels = &tasks->model->kernels;
    const ulna_layer *layer = tasks->layer;
    const matrix *matrices = self->at.matrices;
    const bool projects = matrices[PROJECTION].count;
    int32_t *hidden = scratch_row(tasks, HIDDEN);
    ulna_fixed_rows rows = {matrices[INPUT].width, scratch_row(tasks, GATES),
                            scratch_row(tasks, RECURRENT_PRODUCTS), scratch_row(tasks, CELL),
                            projects ? scratch_row(tasks, RESULT) : hidden};
    memset(rows.cell, 0, rows.width * sizeof *rows.cell);
    load_row(layer->inputs[ULNA_LSTM_CELL], item, rows.cell);
    for (size_t i = 0; i < matrices[RECURRENT].depth; i++) {
        hidden[i] = matrices[RECURRENT].zero_point;
    }
    if (layer->inputs[ULNA_SEQUENCE_HIDDEN]) {
        load_row(layer->inputs[ULNA_SEQUENCE_HIDDEN], item, hidden);
    }
    const size_t length = cpu_sequence_length(layer, &self->sequence, item);
    for (size_t taken = 0; taken < length; taken++) {
        if (taken % TIMESTEPS_AT_ONCE == 0) {
            multiply_inputs(tasks, item, length, taken);
        }
        rows.gates = scratch_row(tasks, GATES + (taken % TIMESTEPS_AT_ONCE));
        multiply(tasks, RECURRENT, hidden, 1, scratch_row(tasks, RECURRENT_PRODUCTS));
        kernels->lstm_step(&self->at.lstm, &rows);
        if (projects) {
            multiply(tasks, PROJECTION, rows.result, 1, hidden);
            kernels->rescale_projection(&self->at.lstm, hidden, matrices[PROJECTION].width);
        }
        store_row(layer->outputs[0], cpu_sequence_row(&self->sequence, item, length, taken),
                  hidden);
    }
    store_row(layer->outputs[1], item, hidden);
    store_row(layer->outputs[2], item, rows.cell);
    clear_timesteps_left_out(tasks, item, length);
}

static void run(const cpu_tasks *tasks) {
    for (size_t item = tasks->first; item < tasks->end; item++) {
        take_timesteps(tasks, item);
    }
}

// Each gate has two matrices and a bias, which the cell may still read.
#define GATE_MATRICES(gate) (3U << (ULNA_SEQUENCE_GATES + (3 * (gate))))

const cpu_implementation ulna_cpu_lstm_fixed = {
    .name = "lstm_fixed",
    .ops = {ULNA_OP_LSTM},
    .packed_inputs = GATE_MATRICES(0) | GATE_MATRICES(1) | GATE_MATRICES(2) | GATE_MATRICES(3) |
                     (1U << ULNA_LSTM_PROJECTION),
    .supports = supports,
    .packed_size = packed_size,
    .prepare = prepare,
    .plan = plan,
    .begin = ulna_cpu_begin_sequence,
    .run = run,
};
