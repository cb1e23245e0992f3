// RNN, GRU and LSTM with float32 activations. A task walks some sequences through time, side by
// side and longest first, so those that have timesteps left are always its first rows. It
// multiplies the inputs of many timesteps at once, and then has the cell take those timesteps.
//
// Threads either have sequences of their own, or share the columns of each of one task's products.
#include "backends/cpu/recurrent/cell.h"
#include "backends/cpu/recurrent/sequence.h"
#include "backends/cpu/registry.h"

#include <string.h>

#define INPUT_ROWS 96 // that pay for bringing the input's weights near
#define MOST_ITEMS (INPUT_ROWS / 2)
#define CELL_CYCLES 20 // for a vector of one gate's sums

// A task's rows of floats.
enum { INPUTS, SUMS, SPARE, HIDDEN, CELL, BUFFERS };

typedef struct buffer {
    size_t start, columns, stride; // in floats
} buffer;

typedef struct recurrent_step {
    const cpu_cell *cell;
    cpu_recurrent_weights weights;
    cpu_sequence sequence;
    size_t units;
    bool is_usual;
    size_t task_items, input_rows;
    bool forks;           // then its buffers are the shared scratch
    size_t product_bytes; // else they follow these in a thread's
    buffer buffers[BUFFERS];
} recurrent_step;

static const cpu_cell *cell_of(const ulna_layer *layer) {
    if (layer->op == ULNA_OP_LSTM) {
        return &ulna_cpu_lstm_cell;
    }
    return layer->op == ULNA_OP_GRU ? &ulna_cpu_gru_cell : &ulna_cpu_rnn_cell;
}

// The inputs of many timesteps are multiplied at once, and the states of one.
static cpu_recurrent_tensors tensors_of(const ulna_layer *layer) {
    cpu_recurrent_tensors tensors = cell_of(layer)->tensors(layer);
    for (size_t i = CPU_RECURRENT_MATRIX; i < CPU_MOST_MATRICES; i++) {
        tensors.matrices[i].rows = cpu_typical_batch(layer->outputs[1]);
    }
    return tensors;
}

static ulna_status supports(const cpu_model *model, const ulna_layer *layer, ulna_error *reason) {
    (void)model;
    const ulna_tensor *last_state = layer->outputs[layer->output_count - 1];
    ULNA_TRY(cpu_supports_if(cpu_is_float32(layer, 2) && last_state->type == ULNA_FLOAT32));
    ULNA_TRY(ulna_cpu_need_weights(layer, CPU_SEQUENCE_WEIGHTS, reason));
    const cpu_recurrent_tensors tensors = tensors_of(layer);
    return ulna_cpu_supports_recurrent(&tensors, reason);
}

static ulna_status prepare(cpu_preparation *job) {
    const cpu_cell *cell = cell_of(job->layer);
    const cpu_recurrent_tensors tensors = tensors_of(job->layer);
    return ulna_cpu_pack_recurrent(job, &tensors, cell->name);
}

static bool fits(const cpu_model *model, const ulna_layer *layer, ulna_bytes packed) {
    const cpu_recurrent_tensors tensors = tensors_of(layer);
    return ulna_cpu_recurrent_fits(model, &tensors, packed);
}

// ---- Planning

// The batch in equal tasks, whose number is a multiple of `threads` if it can be.
static size_t items_for(size_t batch, size_t threads) {
    const size_t tasks = ulna_round_up(ulna_divide_up(batch, MOST_ITEMS), threads);
    return ulna_max_size(ulna_divide_up(batch, ulna_max_size(tasks, 1)), 1);
}

static size_t input_rows_for(const cpu_sequence *sequence, size_t items) {
    return items * ulna_max_size(ulna_min_size(INPUT_ROWS / items, sequence->time), 1);
}

// Of one timestep of that many sequences, whose products that many threads may share.
static uint64_t timestep_cycles(const cpu_model *model, const recurrent_step *self, size_t items,
                                size_t threads) {
    const cpu_recurrent_matrix *matrices = self->weights.matrices;
    const size_t rows = input_rows_for(&self->sequence, items);
    const size_t vectors = ulna_divide_up(matrices[0].panels.columns, model->kernels.lanes);
    uint64_t cycles =
        ulna_cpu_row_product_cycles(model, &matrices[0], rows, threads) * items / rows;
    for (size_t i = CPU_RECURRENT_MATRIX; i < CPU_MOST_MATRICES; i++) {
        cycles += ulna_cpu_row_product_cycles(model, &matrices[i], items, threads);
    }
    return cycles + (items * vectors * CELL_CYCLES);
}

static cpu_phase partition(const cpu_model *model, recurrent_step *self) {
    const size_t batch = self->sequence.batch;
    const size_t own_items = items_for(batch, model->threads);
    const size_t tasks = ulna_divide_up(batch, own_items);
    const uint64_t own_cycles = timestep_cycles(model, self, own_items, 1);
    const size_t shared_items = items_for(batch, 1);
    self->forks = timestep_cycles(model, self, shared_items, model->threads) *
                      ulna_divide_up(batch, shared_items) <
                  own_cycles * ulna_divide_up(tasks, model->threads);
    self->task_items = self->forks ? shared_items : own_items;
    self->input_rows = input_rows_for(&self->sequence, self->task_items);
    return (cpu_phase){self->forks ? 1 : tasks, own_cycles * tasks * self->sequence.time};
}

// Returns their bytes.
static size_t lay_out_buffers(const ulna_layer *layer, recurrent_step *self) {
    const cpu_panels *input = &self->weights.matrices[CPU_INPUT_MATRIX].panels;
    const size_t columns[BUFFERS] = {[INPUTS] = input->depth,
                                     [SUMS] = input->columns,
                                     [SPARE] = input->columns,
                                     [HIDDEN] = ulna_row_length(layer->outputs[1]),
                                     [CELL] = layer->op == ULNA_OP_LSTM ? self->units : 0};
    size_t floats = 0;
    for (size_t i = 0; i < BUFFERS; i++) {
        const size_t stride = ulna_round_up(columns[i], ULNA_CACHE_LINE / sizeof(float));
        self->buffers[i] = (buffer){floats, columns[i], stride};
        floats = ulna_size_add(
            floats, ulna_size_mul(stride, i <= SUMS ? self->input_rows : self->task_items));
    }
    return ulna_size_mul(floats, sizeof(float));
}

static ulna_status plan(cpu_plan *plan) {
    recurrent_step *self = ulna_cpu_reserve_state(plan, sizeof *self);
    ULNA_NEED_MEMORY(self, plan->error);
    self->cell = cell_of(plan->layer);
    const cpu_recurrent_tensors tensors = tensors_of(plan->layer);
    self->weights = ulna_cpu_open_recurrent(plan, &tensors);
    self->is_usual = self->cell->is_usual && self->cell->is_usual(plan->layer);
    self->sequence = ulna_cpu_sequence(plan->layer);
    self->units = self->weights.matrices[0].panels.columns / tensors.matrices[0].count;
    plan->phases[0] = partition(plan->model, self);
    self->product_bytes = ulna_cpu_row_product_scratch(&self->weights, self->input_rows);
    const size_t buffers = lay_out_buffers(plan->layer, self);
    plan->shared_scratch = self->forks ? buffers : 0;
    plan->thread_scratch = ulna_size_add(self->product_bytes, self->forks ? 0 : buffers);
    return ULNA_OK;
}

// ---- Running

// Some sequences on their way through time.
typedef struct walk {
    const cpu_tasks *tasks;
    const recurrent_step *self;
    size_t count;
    size_t items[MOST_ITEMS], lengths[MOST_ITEMS]; // longest first
} walk;

static cpu_block rows_of(const walk *w, size_t which, size_t first, size_t rows) {
    const buffer *b = &w->self->buffers[which];
    float *floats = w->self->forks
                        ? w->tasks->shared_scratch
                        : (float *)((char *)w->tasks->thread_scratch + w->self->product_bytes);
    return (cpu_block){floats + b->start + (first * b->stride), rows, b->columns, b->stride};
}

static float *tensor_row(const ulna_tensor *tensor, size_t row) {
    return (float *)tensor->data + (row * ulna_row_length(tensor));
}

// The row of `x` or of output 0 at which sequence `i` is after that many timesteps.
static float *timestep_row(const walk *w, const ulna_tensor *tensor, size_t i, size_t taken) {
    return tensor_row(tensor,
                      cpu_sequence_row(&w->self->sequence, w->items[i], w->lengths[i], taken));
}

static void add_item(walk *w, size_t item) {
    const size_t length = cpu_sequence_length(w->tasks->layer, &w->self->sequence, item);
    size_t place = w->count++;
    for (; place && w->lengths[place - 1] < length; place--) {
        w->items[place] = w->items[place - 1];
        w->lengths[place] = w->lengths[place - 1];
    }
    w->items[place] = item;
    w->lengths[place] = length;
}

// How many have timesteps left after that many.
static size_t still_going(const walk *w, size_t taken) {
    size_t count = w->count;
    while (count && w->lengths[count - 1] <= taken) {
        count--;
    }
    return count;
}

// A sequence whose own length is 0 has zeros for its states.
static void load_state(const walk *w, size_t which, const ulna_tensor *initial) {
    const bool has_lengths = w->tasks->layer->inputs[ULNA_SEQUENCE_LENGTHS];
    for (size_t i = 0; i < w->count; i++) {
        const cpu_block row = rows_of(w, which, i, 1);
        if (initial && (w->lengths[i] || !has_lengths)) {
            memcpy(row.data, tensor_row(initial, w->items[i]), row.columns * sizeof(float));
        } else {
            memset(row.data, 0, row.columns * sizeof(float));
        }
    }
}

static void store_state(const walk *w, size_t which, const ulna_tensor *final) {
    for (size_t i = 0; i < w->count; i++) {
        const cpu_block row = rows_of(w, which, i, 1);
        memcpy(tensor_row(final, w->items[i]), row.data, row.columns * sizeof(float));
    }
}

// Fills the sums for as many timesteps as they hold, one after the other. Returns where those end.
static size_t multiply_inputs(const walk *w, size_t taken) {
    const ulna_tensor *x = w->tasks->layer->inputs[ULNA_SEQUENCE_X];
    cpu_block inputs = rows_of(w, INPUTS, 0, 0);
    for (; taken < w->lengths[0] && inputs.rows + w->count <= w->self->input_rows; taken++) {
        for (size_t i = 0, going = still_going(w, taken); i < going; i++) {
            memcpy(cpu_float_row(&inputs, inputs.rows++), timestep_row(w, x, i, taken),
                   inputs.columns * sizeof(float));
        }
    }
    const cpu_block sums = rows_of(w, SUMS, 0, inputs.rows);
    ulna_cpu_multiply_rows(
        w->tasks, &(cpu_row_product){.matrix = &w->self->weights.matrices[CPU_INPUT_MATRIX],
                                     .rows = inputs,
                                     .sums = sums.data,
                                     .stride = sums.stride,
                                     .may_fork = w->self->forks});
    return taken;
}

static void take_timesteps(const walk *w, size_t taken, size_t end) {
    const recurrent_step *self = w->self;
    const ulna_layer *layer = w->tasks->layer;
    for (size_t first_row = 0; taken < end; taken++) {
        const size_t going = still_going(w, taken);
        const cpu_timestep timestep = {.tasks = w->tasks,
                                       .desc = layer->desc,
                                       .weights = &self->weights,
                                       .units = self->units,
                                       .is_usual = self->is_usual,
                                       .sums = rows_of(w, SUMS, first_row, going),
                                       .spare = rows_of(w, SPARE, 0, going),
                                       .hidden = rows_of(w, HIDDEN, 0, going),
                                       .cell = rows_of(w, CELL, 0, going),
                                       .is_odd = taken % 2,
                                       .may_fork = self->forks};
        self->cell->advance(&timestep);
        for (size_t i = 0; i < going; i++) {
            memcpy(timestep_row(w, layer->outputs[0], i, taken), cpu_float_row(&timestep.hidden, i),
                   timestep.hidden.columns * sizeof(float));
        }
        first_row += going;
    }
}

static void clear_timesteps_left_out(const walk *w) {
    const ulna_tensor *y = w->tasks->layer->outputs[0];
    for (size_t i = 0; i < w->count; i++) {
        for (size_t t = w->lengths[i]; t < w->self->sequence.time; t++) {
            memset(timestep_row(w, y, i, t), 0, ulna_row_length(y) * sizeof(float));
        }
    }
}

static void walk_through_time(const walk *w) {
    const ulna_layer *layer = w->tasks->layer;
    load_state(w, HIDDEN, layer->inputs[ULNA_SEQUENCE_HIDDEN]);
    if (layer->op == ULNA_OP_LSTM) {
        load_state(w, CELL, layer->inputs[ULNA_LSTM_CELL]);
    }
    for (size_t taken = 0; taken < w->lengths[0];) {
        const size_t end = multiply_inputs(w, taken);
        take_timesteps(w, taken, end);
        taken = end;
    }
    clear_timesteps_left_out(w);
    store_state(w, HIDDEN, layer->outputs[1]);
    if (layer->op == ULNA_OP_LSTM) {
        store_state(w, CELL, layer->outputs[2]);
    }
}

static void run(const cpu_tasks *tasks) {
    const recurrent_step *self = tasks->state;
    const size_t batch = self->sequence.batch;
    const size_t end = self->forks ? batch : ulna_min_size(tasks->end * self->task_items, batch);
    for (size_t item = tasks->first * self->task_items; item < end;) {
        walk w = {.tasks = tasks, .self = self};
        while (item < end && w.count < self->task_items) {
            add_item(&w, item++);
        }
        walk_through_time(&w);
    }
}

const cpu_implementation ulna_cpu_recurrent = {
    .name = "recurrent",
    .ops = {ULNA_OP_RNN, ULNA_OP_GRU, ULNA_OP_LSTM},
    .packed_inputs = CPU_SEQUENCE_WEIGHTS,
    .supports = supports,
    .prepare = prepare,
    .fits = fits,
    .plan = plan,
    .begin = ulna_cpu_begin_sequence,
    .run = run,
};
