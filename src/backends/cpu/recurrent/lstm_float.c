// A float32 LSTM. One product takes all the rows of the input to the sums of all four gates. Then
// each task walks a few sequences through time, and adds the hidden state's share at each step.
#include "backends/cpu/general/kinds.h"
#include "backends/cpu/matrix/product.h"
#include "backends/cpu/recurrent/sequence.h"
#include "backends/cpu/widening.h"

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
    const cpu_panels panels = ulna_cpu_panels(model, depth, columns);
    return (matrix){panels, take(end, panels.floats)};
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
    const bool is_float = layer->op == ULNA_OP_LSTM && cpu_is_float32(layer, 2) &&
                          layer->outputs[2]->type == ULNA_FLOAT32;
    return is_float ? ulna_cpu_supports_sequence(layer, reason) : ULNA_UNSUPPORTED;
}

// The matrix's columns are the rows of `count` tensors, which are every third of `tensors`.
static ulna_status pack_matrix(const cpu_model *model, const matrix *m,
                               const ulna_tensor *const *tensors, size_t count, float *packed,
                               ulna_error *error) {
    const size_t depth = m->panels.depth;
    const size_t floats = ulna_size_mul(depth, m->panels.columns);
    float *rows = ulna_allocate_zeroed(&model->host->allocator, floats, sizeof *rows);
    ulna_status status = rows ? ULNA_OK : ulna_out_of_memory(error);
    for (size_t i = 0; status == ULNA_OK && i < count; i++) {
        status = ulna_cpu_widen(model, tensors[3 * i], rows + (floats / count * i), error);
    }
    if (status == ULNA_OK) {
        ulna_cpu_pack_panels(model, &(cpu_matrix){rows, depth, m->panels.columns, 1, depth}, 0,
                             m->panels.count, packed + m->start);
    }
    ulna_release(&model->host->allocator, rows);
    return status;
}

static ulna_status prepare(const cpu_model *model, const ulna_layer *layer, ulna_prepared *prepared,
                           ulna_error *error) {
    const ulna_tensor *const *inputs = layer->inputs;
    const layout at = layout_of(model, layer);
    float *to = ulna_cpu_reserve_packed(model, prepared, ulna_size_mul(at.end, sizeof *to));
    if (!to) {
        return ulna_out_of_memory(error);
    }
    prepared->packed_inputs = (1U << ULNA_LSTM_CELL) - (1U << ULNA_SEQUENCE_GATES);
    for (size_t gate = 0; gate < GATES; gate++) {
        const ulna_tensor *norm = inputs[ULNA_LSTM_NORMS + gate];
        float *row = to + (gate * at.sizes.units);
        ULNA_TRY(ulna_cpu_widen(model, ulna_gate_among(inputs, gate).bias,
                                row + (norm ? at.late_biases : at.biases), error));
        ULNA_TRY(
            ulna_cpu_widen(model, inputs[ULNA_LSTM_PEEPHOLES + gate], row + at.peepholes, error));
        ULNA_TRY(ulna_cpu_widen(model, norm, row + at.norms, error));
    }
    if (inputs[ULNA_LSTM_PROJECTION]) {
        ULNA_TRY(pack_matrix(model, &at.projection, inputs + ULNA_LSTM_PROJECTION, 1, to, error));
    }
    ULNA_TRY(pack_matrix(model, &at.input, inputs + ULNA_SEQUENCE_GATES, GATES, to, error));
    ULNA_TRY(pack_matrix(model, &at.recurrent, inputs + ULNA_SEQUENCE_GATES + 1, GATES, to, error));
    return ulna_cpu_widen(model, inputs[ULNA_LSTM_PROJECTION_BIAS], to + at.projection_bias, error);
}

static bool fits(const cpu_model *model, const ulna_layer *layer, ulna_bytes packed) {
    return supports(model, layer, NULL) == ULNA_OK &&
           packed.size == ulna_size_mul(layout_of(model, layer).end, sizeof(float));
}

static ulna_status plan_step(const cpu_model *model, ulna_step *step, cpu_plan *plan,
                             ulna_error *error) {
    lstm_step *self = ulna_cpu_reserve_state(model, step, plan, sizeof *self);
    if (!self) {
        return ulna_out_of_memory(error);
    }
    *self = (lstm_step){layout_of(model, step->layer), ulna_cpu_sequence(step->layer)};
    const size_t batch = self->sequence.batch;
    const size_t rows = batch * self->sequence.time;
    const cpu_panels *panels = &self->at.input.panels;
    self->task_items = ulna_min_size(TASK_ITEMS, ulna_divide_up(batch, model->threads));
    plan->phases[INPUTS] = (cpu_phase){ulna_divide_up(rows, TASK_ROWS) * panels->count,
                                       ulna_cpu_product_cycles(model, panels, rows)};
    plan->phases[STEPS] =
        (cpu_phase){ulna_divide_up(batch, self->task_items),
                    ulna_cpu_product_cycles(model, &self->at.recurrent.panels, rows)};
    plan->shared_scratch = ulna_size_mul(rows, panels->columns * sizeof(float));
    plan->thread_scratch = self->at.sizes.units * sizeof(float);
    return ULNA_OK;
}

static cpu_product product_of(const cpu_tasks *tasks, const matrix *m, const float *rows,
                              size_t stride, cpu_block out) {
    return (cpu_product){.a = ulna_cpu_plain_rows(rows, stride, m->panels.depth),
                         .panels = &m->panels,
                         .b = (const float *)tasks->packed + m->start,
                         .out = out,
                         .finish = cpu_plain_finish(NULL),
                         .upcoming = tasks->upcoming};
}

static void multiply_inputs(const cpu_tasks *tasks, size_t task) {
    const lstm_step *self = tasks->state;
    const cpu_panels *panels = &self->at.input.panels;
    const size_t panel = task % panels->count;
    const size_t first = task / panels->count * TASK_ROWS;
    const size_t rows =
        ulna_min_size(TASK_ROWS, (self->sequence.batch * self->sequence.time) - first);
    const float *x = (const float *)tasks->layer->inputs[0]->data + (first * panels->depth);
    float *sums = (float *)tasks->shared_scratch + (first * panels->columns);
    cpu_product product = product_of(tasks, &self->at.input, x, panels->depth,
                                     (cpu_block){sums, rows, panels->columns, panels->columns});
    product.finish.bias = (const float *)tasks->packed + self->at.biases;
    ulna_cpu_multiply(tasks->model, &product, panel, panel + 1);
}

// ---- Rows of one value for each unit

static size_t units_of(const cpu_tasks *tasks) {
    return ((const lstm_step *)tasks->state)->at.sizes.units;
}

static void combine(const cpu_tasks *tasks, float *y, const float *a, ulna_binary_function function,
                    const float *b) {
    tasks->model->kernels.general.binary(function,
                                         &(cpu_pairs){{a, 1}, {b, 1}, y, 1, units_of(tasks)});
}

static void apply(const cpu_tasks *tasks, float *y, const ulna_unary_desc *desc, const float *x) {
    tasks->model->kernels.general.unary(desc, x, y, units_of(tasks));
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
    if (!ulna_gate_among(inputs, gate).input_weights) {
        return false;
    }
    if (inputs[ULNA_LSTM_PEEPHOLES + gate]) {
        combine(tasks, tasks->thread_scratch, packed + at->peepholes, ULNA_MUL, cell);
        combine(tasks, sums, sums, ULNA_ADD, tasks->thread_scratch);
    }
    if (inputs[ULNA_LSTM_NORMS + gate]) {
        tasks->model->kernels.general.normalize(
            &(cpu_norm_row){sums, sums, units, packed + at->norms, packed + at->late_biases, true,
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
            memcpy(hidden->data + (i * hidden->stride), sums->data + (i * sums->stride),
                   hidden->columns * sizeof(float));
        }
        return;
    }
    const float bound = ((const ulna_lstm_desc *)tasks->layer->desc)->projection_clip;
    cpu_product product = product_of(tasks, &at->projection, sums->data, sums->stride, *hidden);
    product.finish.bias = (const float *)tasks->packed + at->projection_bias;
    product.finish.high = bound > 0 ? bound : INFINITY;
    product.finish.low = -product.finish.high;
    ulna_cpu_multiply(tasks->model, &product, 0, at->projection.panels.count);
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
        cpu_product product =
            product_of(tasks, &self->at.recurrent, hidden.data, hidden.stride, sums);
        product.finish.addend = sums.data;
        product.b_is_cached = true;
        ulna_cpu_multiply(tasks->model, &product, 0, product.panels->count);
        for (size_t i = 0; i < items; i++) {
            update_cell(tasks, sums.data + (i * sums.stride), cell.data + (i * cell.stride));
        }
        update_hidden(tasks, &sums, &hidden);
        for (size_t i = 0; i < items; i++) {
            const size_t place = cpu_sequence_row(sequence, item + i, taken) * hidden.columns;
            memcpy((float *)layer->outputs[0]->data + place, hidden.data + (i * hidden.stride),
                   hidden.columns * sizeof(float));
        }
    }
}

static void run(const cpu_tasks *tasks) {
    for (size_t task = tasks->first; task < tasks->end; task++) {
        (tasks->phase == INPUTS ? multiply_inputs : take_steps)(tasks, task);
    }
}

const cpu_kind ulna_cpu_lstm = {"lstm_f32", ULNA_OP_LSTM, supports,  prepare,
                                fits,       plan_step,    .run = run};
