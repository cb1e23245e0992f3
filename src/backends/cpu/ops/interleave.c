// The end of a ShuffleNet block in one pass: a Concat of two equal parts, the shuffle that deals
// their channels in turn, and the Slices or Split that cut those up again.
#include "backends/cpu/registry.h"

#include <ulna/ops/blocks.h>
#include <ulna/ops/moving.h>

enum { CONCAT, SHUFFLE, FIRST_CUT, MOST_PIECES = 4, MOST_LAYERS = FIRST_CUT + MOST_PIECES };
enum { TASK_ELEMENTS = 4096 };

// Some of the shuffled channels, counted in pairs.
typedef struct piece {
    const ulna_tensor *tensor;
    size_t first, pairs;
} piece;

typedef struct interleaving {
    const ulna_tensor *even, *odd;
    size_t pairs; // in a row
    size_t piece_count;
    piece pieces[MOST_PIECES];
    size_t rows, task_rows;
} interleaving;

static bool joins_halves(const ulna_layer *layer) {
    return layer->op == ULNA_OP_CONCAT && layer->input_count == 2 && cpu_is_float32(layer, 2) &&
           !layer->inputs[0]->is_constant && !layer->inputs[1]->is_constant &&
           ulna_last_dim(layer->inputs[0]) > 0 &&
           ulna_last_dim(layer->inputs[0]) == ulna_last_dim(layer->inputs[1]) &&
           cpu_is_last_axis(layer->inputs[0], ((const ulna_axis_desc *)layer->desc)->axis);
}

static bool deals_halves(const ulna_layer *layer, const ulna_tensor *joined) {
    const ulna_channel_shuffle_desc *desc = layer->desc;
    return layer->op == ULNA_OP_CHANNEL_SHUFFLE && layer->inputs[0] == joined &&
           desc->groups == 2 && cpu_is_last_axis(joined, desc->axis);
}

static bool add_piece(interleaving *self, const ulna_tensor *tensor, int64_t first) {
    const int64_t count = ulna_last_dim(tensor);
    if (self->piece_count == MOST_PIECES || count <= 0 || count % 2 || first % 2) {
        return false;
    }
    self->pieces[self->piece_count++] = (piece){tensor, (size_t)first / 2, (size_t)count / 2};
    return true;
}

static bool is_one_number(const ulna_tensor *parameter) {
    return parameter && parameter->is_constant && parameter->data &&
           ulna_tensor_count(parameter) == 1;
}

static bool add_slice(interleaving *self, const ulna_layer *slice) {
    const ulna_tensor *const *inputs = slice->inputs;
    if (!is_one_number(inputs[1]) || !is_one_number(inputs[2]) || !is_one_number(inputs[3]) ||
        (inputs[4] && !is_one_number(inputs[4]))) {
        return false;
    }
    const ulna_span span = ulna_slice_span(slice->desc, inputs, inputs[0]->shape.rank - 1);
    return cpu_is_last_axis(inputs[0], ulna_parameter_at(inputs[3], 0)) && span.step == 1 &&
           add_piece(self, slice->outputs[0], span.first);
}

static bool add_split(interleaving *self, const ulna_layer *split) {
    bool can = cpu_is_last_axis(split->inputs[0], ((const ulna_axis_desc *)split->desc)->axis) &&
               (!split->inputs[1] || split->inputs[1]->is_constant);
    int64_t first = 0;
    for (size_t i = 0; can && i < split->output_count; i++) {
        can = add_piece(self, split->outputs[i], first);
        first += ulna_last_dim(split->outputs[i]);
    }
    return can;
}

static bool read_layers(const ulna_layer *const *layers, size_t count, interleaving *self) {
    if (count < FIRST_CUT || !joins_halves(layers[CONCAT]) ||
        !deals_halves(layers[SHUFFLE], layers[CONCAT]->outputs[0])) {
        return false;
    }
    const ulna_tensor *const *halves = layers[CONCAT]->inputs;
    const ulna_tensor *shuffled = layers[SHUFFLE]->outputs[0];
    *self = (interleaving){halves[0], halves[1], ulna_row_length(halves[0])};
    bool can = count > FIRST_CUT || add_piece(self, shuffled, 0);
    for (size_t i = FIRST_CUT; can && i < count; i++) {
        const ulna_layer *cut = layers[i];
        can = (cut->op == ULNA_OP_SLICE || cut->op == ULNA_OP_SPLIT) &&
              cut->inputs[0] == shuffled &&
              (cut->op == ULNA_OP_SLICE ? add_slice : add_split)(self, cut);
    }
    return can;
}

// Every output must be a piece. A piece that is not an output has no memory, and is passed over.
static ulna_status supports(const cpu_model *model, const ulna_layer *layer, ulna_error *reason) {
    (void)model;
    (void)reason;
    const ulna_subgraph *body = layer->body;
    interleaving self;
    bool can = read_layers(body->layers, body->layer_count, &self);
    for (size_t i = 0; can && i < body->output_count; i++) {
        can = false;
        for (size_t j = 0; j < self.piece_count; j++) {
            can |= self.pieces[j].tensor == body->outputs[i];
        }
    }
    return cpu_supports_if(can);
}

static ulna_status plan(cpu_plan *plan) {
    interleaving *self = ulna_cpu_reserve_state(plan, sizeof *self);
    ULNA_NEED_MEMORY(self, plan->error);
    if (!read_layers(plan->layer->body->layers, plan->layer->body->layer_count, self)) {
        return ULNA_FAIL(plan->error, ULNA_INVALID_DATA,
                         "its channels are not those that it was made for");
    }
    const size_t count = ulna_tensor_count(self->even);
    self->rows = count / self->pairs;
    self->task_rows = ulna_divide_up(TASK_ELEMENTS, 2 * self->pairs);
    plan->phases[0] = (cpu_phase){ulna_divide_up(self->rows, self->task_rows), count / 2};
    return ULNA_OK;
}

static void run(const cpu_tasks *tasks) {
    const interleaving *self = tasks->state;
    for (size_t task = tasks->first; task < tasks->end; task++) {
        const size_t row = task * self->task_rows;
        for (const piece *p = self->pieces; p < self->pieces + self->piece_count; p++) {
            const size_t start = (row * self->pairs) + p->first;
            if (p->tensor->data) {
                tasks->model->kernels.zip(&(cpu_zip){
                    (const float *)self->even->data + start, (const float *)self->odd->data + start,
                    (float *)p->tensor->data + (row * 2 * p->pairs),
                    ulna_min_size(self->task_rows, self->rows - row), p->pairs, self->pairs});
            }
        }
    }
}

const cpu_implementation ulna_cpu_interleave = {
    .name = "interleave",
    .supports = supports,
    .plan = plan,
    .run = run,
};

// Puts the tensor's readers in `cuts` if they are all free and come soon. Returns how many, or 0.
static size_t find_cuts(const cpu_fuser *fuser, const ulna_tensor *tensor,
                        const ulna_layer **cuts) {
    const size_t start = tensor->producer->index;
    const size_t end = ulna_min_size(start + CPU_LOOK_AHEAD, fuser->subgraph->layer_count);
    size_t count = 0;
    for (size_t i = start; i < end && count < MOST_PIECES; i++) {
        const ulna_layer *layer = fuser->subgraph->layers[i];
        if (ulna_optional_input(layer, 0) == tensor && ulna_cpu_is_free(fuser, layer)) {
            cuts[count++] = layer;
        }
    }
    return count == tensor->reader_count ? count : 0;
}

void ulna_cpu_fuse_interleave(cpu_fuser *fuser, const ulna_layer *layer) {
    const ulna_layer *layers[MOST_LAYERS] = {layer};
    interleaving self;
    if (layer->op != ULNA_OP_CONCAT ||
        !(layers[SHUFFLE] = ulna_cpu_sole_reader(fuser, layer->outputs[0])) ||
        !read_layers(layers, FIRST_CUT, &self)) {
        return;
    }
    const size_t all =
        FIRST_CUT + find_cuts(fuser, layers[SHUFFLE]->outputs[0], layers + FIRST_CUT);
    ulna_cpu_fuse(fuser, layers, read_layers(layers, all, &self) ? all : FIRST_CUT,
                  &ulna_cpu_interleave);
}
