// A float32 LSTM. One GEMM takes all the rows of the input to the sums of all four gates. Then
// each task walks a few sequences through time, and adds the hidden state's share at each step.
#include "backends/cpu/gemm/driver.h"
#include "backends/cpu/ops/sequence.h"
#include "backends/cpu/registry.h"

#include <string.h>

enum { INPUTS, STEPS };
enum { GATES = ULNA_LSTM_GATES, TASK_ROWS = 48, TASK_ITEMS = 8 };

typedef struct matrix {
    cpu_panels panels;
    size_t start;
} matrix;

// Where each part is packed, in floats. A gate that is left out has zeros.
typedef struct layout {
    cpu_lstm_sizes sizes;
    matrix input, recurrent, projection;
    size_t biases, late_biases, peepholes, norms; // [gate][unit]; a late bias follows a norm
    size_t projection_bias, end;
} layout;

typedef struct lstm_step {
    layout at;
    cpu_sequence sequence;
    size_t task_items;
} lstm_step;

static size_t take(size_t *end, size_t floats) {
    const size_t start = *end;
    *end = ulna_size_add(start, ulna_round_up(floats, ULNA_CACHE_LINE / sizeof(float)));
    return start;
}

static matrix take_matrix(const cpu_model *model, size_t *end, size_t depth, size_t columns) {
    const cpu_weights weights = cpu_plain_weights(ULNA_FLOAT32, NULL, depth, columns, false);
    const cpu_panels panels = cpu_matrix_panels(model, ULNA_FLOAT32, &weights);
    return (matrix){panels, take(end, panels.size / sizeof(float))};
}

static layout layout_of(const cpu_model *model, const ulna_layer *layer) {
    layout at = {ulna_cpu_lstm_sizes(layer)};
    const size_t sums = GATES * at.sizes.units;
    at.input = take_matrix(model, &at.end, at.sizes.features, sums);
    at.recurrent = take_matrix(model, &at.end, at.sizes.outputs, sums);
    if (layer->inputs[ULNA_LSTM_PROJECTION]) {
        at.projection = take_matrix(model, &at.end, at.sizes.units, at.sizes.outputs);
    }
    at.biases = take(&at.end, sums);
    at.late_biases = take(&at.end, sums);
    at.peepholes = take(&at.end, sums);
    at.norms = take(&at.end, sums);
    at.projection_bias = take(&at.end, at.sizes.outputs);
    return at;
}

static ulna_status supports(const cpu_model *model, const ulna_layer *layer, ulna_error *reason) {
    (void)model;
    const bool is_float = cpu_is_float32(layer, 2) && layer->outputs[2]->type == ULNA_FLOAT32;
    return is_float ? ulna_cpu_supports_sequence(layer, reason) : ULNA_UNSUPPORTED;
}

// The matrix's columns are the rows of `count` tensors, which are every third of `tensors`.
static ulna_status pack_matrix(cpu_preparation *job, const matrix *m,
                               const ulna_tensor *const *tensors, size_t count) {
    const size_t floats = ulna_size_mul(m->panels.depth, m->panels.columns);
    float *rows = ulna_cpu_temporary(job, ulna_size_mul(floats, sizeof *rows));
    ULNA_NEED_MEMORY(rows, job->error);
    memset(rows, 0, floats * sizeof *rows);
    for (size_t i = 0; i < count; i++) {
        ULNA_TRY(ulna_cpu_widen(job, tensors[3 * i], rows + (floats / count * i)));
    }
    const cpu_weights weights =
        cpu_plain_weights(ULNA_FLOAT32, rows, m->panels.depth, m->panels.columns, false);
    return ulna_cpu_pack_panels(job, &m->panels, &weights, (float *)job->packed + m->start);
}

static size_t packed_size(const cpu_model *model, const ulna_layer *layer) {
    return ulna_size_mul(layout_of(model, layer).end, sizeof(float));
}

static ulna_status prepare(cpu_preparation *job) {
    const ulna_tensor *const *inputs = job->layer->inputs;
    const layout at = layout_of(job->model, job->layer);
    float *to = job->packed;
    for (size_t gate = 0; gate < GATES; gate++) {
        const ulna_tensor *norm = inputs[ULNA_LSTM_NORMS + gate];
        float *row = to + (gate * at.sizes.units);
        ULNA_TRY(ulna_cpu_widen(job, ulna_gate_inputs(inputs, gate).bias,
                                row + (norm ? at.late_biases : at.biases)));
        ULNA_TRY(ulna_cpu_widen(job, inputs[ULNA_LSTM_PEEPHOLES + gate], row + at.peepholes));
        ULNA_TRY(ulna_cpu_widen(job, norm, row + at.norms));
    }
    if (inputs[ULNA_LSTM_PROJECTION]) {
        ULNA_TRY(pack_matrix(job, &at.projection, inputs + ULNA_LSTM_PROJECTION, 1));
    }
    ULNA_TRY(pack_matrix(job, &at.input, inputs + ULNA_SEQUENCE_GATES, GATES));
    ULNA_TRY(pack_matrix(job, &at.recurrent, inputs + ULNA_SEQUENCE_GATES + 1, GATES));
    return ulna_cpu_widen(job, inputs[ULNA_LSTM_PROJECTION_BIAS], to + at.projection_bias);
}

static ulna_status plan_step(cpu_plan *plan) {
    lstm_step *self = ulna_cpu_reserve_state(plan, sizeof *self);
    ULNA_NEED_MEMORY(self, plan->error);
    *self = (lstm_step){layout_of(plan->model, plan->step->layer),
                        ulna_cpu_sequence(plan->step->layer)};
    matrix *const matrices[] = {&self->at.input, &self->at.recurrent, &self->at.projection};
    for (size_t i = 0; i < ULNA_COUNT_OF(matrices); i++) {
        matrices[i]->panels.data =
            (const uint8_t *)((const float *)plan->packed + matrices[i]->start);
    }
    const size_t batch = self->sequence.batch;
    const size_t rows = batch * self->sequence.time;
    const cpu_panels *panels = &self->at.input.panels;
    self->task_items = ulna_min_size(TASK_ITEMS, ulna_divide_up(batch, plan->model->threads));
    plan->phases[INPUTS] = (cpu_phase){ulna_divide_up(rows, TASK_ROWS) * panels->count,
                                       ulna_cpu_gemm_cycles(panels, rows)};
    plan->phases[STEPS] = (cpu_phase){ulna_divide_up(batch, self->task_items),
                                      ulna_cpu_gemm_cycles(&self->at.recurrent.panels, rows)};
    plan->shared_scratch = ulna_size_mul(rows, panels->columns * sizeof(float));
    plan->thread_scratch = self->at.sizes.units * sizeof(float);
    return ULNA_OK;
}

static cpu_output output_to(const cpu_block *block) {
    return cpu_plain_output(ULNA_FLOAT32, block->data, block->stride);
}

static cpu_gemm_block whole_gemm(const cpu_tasks *tasks, const matrix *m, const cpu_block *rows,
                                 const cpu_output *output) {
    return (cpu_gemm_block){.a = cpu_plain_rows(rows->data, rows->stride, m->panels.depth),
                            .rows = rows->rows,
                            .panels = &m->panels,
                            .end_panel = m->panels.count,
                            .output = output,
                            .prefetch = &tasks->thread->prefetch};
}

static void multiply_inputs(const cpu_tasks *tasks, size_t task) {
    const lstm_step *self = tasks->state;
    const cpu_panels *panels = &self->at.input.panels;
    const size_t panel = task % panels->count;
    const size_t first = task / panels->count * TASK_ROWS;
    const size_t rows =
        ulna_min_size(TASK_ROWS, (self->sequence.batch * self->sequence.time) - first);
    const cpu_block x = {(float *)tasks->layer->inputs[0]->data + (first * panels->depth), rows,
                         panels->depth, panels->depth};
    cpu_output sums = cpu_plain_output(
        ULNA_FLOAT32, (float *)tasks->shared_scratch + (first * panels->columns), panels->columns);
    sums.store.bias = (const float *)tasks->packed + self->at.biases;
    cpu_gemm_block block = whole_gemm(tasks, &self->at.input, &x, &sums);
    block.first_panel = panel;
    block.end_panel = panel + 1;
    ulna_cpu_multiply(tasks->model, &block);
}

// ---- Rows of one value for each unit

static size_t units_of(const cpu_tasks *tasks) {
    return ((const lstm_step *)tasks->state)->at.sizes.units;
}

static void combine(const cpu_tasks *tasks, float *y, const float *a, ulna_binary_function function,
                    const float *b) {
    tasks->model->kernels.binary(function, &(cpu_pairs){{a, 1}, {b, 1}, {y, 1, units_of(tasks)}});
}

static void apply(const cpu_tasks *tasks, float *y, const ulna_unary_desc *desc, const float *x) {
    tasks->model->kernels.unary(desc, x, y, units_of(tasks));
}

static void clip(const cpu_tasks *tasks, float *row, float bound) {
    if (bound > 0) {
        apply(tasks, row, &(ulna_unary_desc){ULNA_CLAMP, -bound, bound}, row);
    }
}

// Turns the gate's sums into the gate. False if it is coupled.
static bool open_gate(const cpu_tasks *tasks, size_t gate, float *sums, const float *cell) {
    const ulna_lstm_desc *desc = tasks->layer->desc;
    const ulna_tensor *const *inputs = tasks->layer->inputs;
    const layout *at = &((const lstm_step *)tasks->state)->at;
    const size_t units = at->sizes.units;
    const float *packed = (const float *)tasks->packed + (gate * units);
    if (!ulna_gate_inputs(inputs, gate).input_weights) {
        return false;
    }
    if (inputs[ULNA_LSTM_PEEPHOLES + gate]) {
        combine(tasks, tasks->thread_scratch, packed + at->peepholes, ULNA_MUL, cell);
        combine(tasks, sums, sums, ULNA_ADD, tasks->thread_scratch);
    }
    if (inputs[ULNA_LSTM_NORMS + gate]) {
        tasks->model->kernels.normalize(&(cpu_norm_row){sums, sums, units, packed + at->norms,
                                                        packed + at->late_biases, true,
                                                        1 / (float)units, 1e-8F});
    }
    clip(tasks, sums, desc->gate_clip);
    apply(tasks, sums,
          gate == ULNA_LSTM_CANDIDATE ? &desc->candidate_activation : &desc->gate_activation, sums);
    return true;
}

// Leaves the hidden state, before any projection, in place of the first gate's sums.
static void update_cell(const cpu_tasks *tasks, float *sums, float *cell) {
    static const ulna_unary_desc complement = {ULNA_LINEAR, -1, 1};
    const ulna_lstm_desc *desc = tasks->layer->desc;
    float *input = sums;
    float *forget = input + units_of(tasks);
    float *candidate = forget + units_of(tasks);
    float *output = candidate + units_of(tasks);
    const bool has_input = open_gate(tasks, ULNA_LSTM_INPUT, input, cell);
    if (!open_gate(tasks, ULNA_LSTM_FORGET, forget, cell)) {
        apply(tasks, forget, &complement, input);
    } else if (!has_input) {
        apply(tasks, input, &complement, forget);
    }
    open_gate(tasks, ULNA_LSTM_CANDIDATE, candidate, cell);
    combine(tasks, candidate, candidate, ULNA_MUL, input);
    combine(tasks, cell, cell, ULNA_MUL, forget);
    combine(tasks, cell, cell, ULNA_ADD, candidate);
    clip(tasks, cell, desc->cell_clip);
    open_gate(tasks, ULNA_LSTM_OUTPUT, output, cell);
    apply(tasks, sums, &desc->cell_activation, cell);
    combine(tasks, sums, sums, ULNA_MUL, output);
}

// ---- Sequences

static float *row_of(const cpu_block *block, size_t row) {
    return (float *)block->data + (row * block->stride);
}

// The rows of a state that belong to some items, as they are before the first step.
static cpu_block start_state(const ulna_tensor *state, const ulna_tensor *initial, size_t item,
                             size_t items) {
    const size_t length = (size_t)state->shape.dims[1];
    float *rows = (float *)state->data + (item * length);
    if (initial) {
        memmove(rows, (const float *)initial->data + (item * length),
                items * length * sizeof *rows);
    } else {
        memset(rows, 0, items * length * sizeof *rows);
    }
    return (cpu_block){rows, items, length, length};
}

static void update_hidden(const cpu_tasks *tasks, const cpu_block *sums, const cpu_block *hidden) {
    const layout *at = &((const lstm_step *)tasks->state)->at;
    if (!at->projection.panels.count) {
        for (size_t i = 0; i < hidden->rows; i++) {
            memcpy(row_of(hidden, i), row_of(sums, i), hidden->columns * sizeof(float));
        }
        return;
    }
    const float bound = ((const ulna_lstm_desc *)tasks->layer->desc)->projection_clip;
    cpu_output output = output_to(hidden);
    output.store.bias = (const float *)tasks->packed + at->projection_bias;
    output.store.high = bound > 0 ? bound : INFINITY;
    output.store.low = -output.store.high;
    const cpu_gemm_block block = whole_gemm(tasks, &at->projection, sums, &output);
    ulna_cpu_multiply(tasks->model, &block);
}

static void take_steps(const cpu_tasks *tasks, size_t task) {
    const lstm_step *self = tasks->state;
    const cpu_sequence *sequence = &self->sequence;
    const ulna_layer *layer = tasks->layer;
    const size_t item = task * self->task_items;
    const size_t items = ulna_min_size(self->task_items, sequence->batch - item);
    const size_t columns = GATES * self->at.sizes.units;
    const cpu_block hidden =
        start_state(layer->outputs[1], layer->inputs[ULNA_SEQUENCE_HIDDEN], item, items);
    const cpu_block cell =
        start_state(layer->outputs[2], layer->inputs[ULNA_LSTM_CELL], item, items);
    for (size_t taken = 0; taken < sequence->time; taken++) {
        const size_t row = cpu_sequence_row(sequence, item, taken);
        const cpu_block sums = {(float *)tasks->shared_scratch + (row * columns), items, columns,
                                sequence->item_stride * columns};
        cpu_output output = output_to(&sums);
        output.store.addend = sums.data;
        cpu_gemm_block block = whole_gemm(tasks, &self->at.recurrent, &hidden, &output);
        block.weights_are_cached = true;
        ulna_cpu_multiply(tasks->model, &block);
        for (size_t i = 0; i < items; i++) {
            update_cell(tasks, row_of(&sums, i), row_of(&cell, i));
        }
        update_hidden(tasks, &sums, &hidden);
        for (size_t i = 0; i < items; i++) {
            const size_t place = cpu_sequence_row(sequence, item + i, taken) * hidden.columns;
            memcpy((float *)layer->outputs[0]->data + place, row_of(&hidden, i),
                   hidden.columns * sizeof(float));
        }
    }
}

static void run(const cpu_tasks *tasks) {
    for (size_t task = tasks->first; task < tasks->end; task++) {
        (tasks->phase == INPUTS ? multiply_inputs : take_steps)(tasks, task);
    }
}

const cpu_implementation ulna_cpu_lstm_f32 = {
    .name = "lstm_f32",
    .ops = {ULNA_OP_LSTM},
    .packed_inputs = (1U << ULNA_LSTM_CELL) - (1U << ULNA_SEQUENCE_GATES),
    .supports = supports,
    .packed_size = packed_size,
    .prepare = prepare,
    .plan = plan_step,
    .run = run,
};
