// Runs the passes of resize.h on float32, bytes or quantised int16. It takes with it a Cast of
// bytes before the layer, and then also a Mul and a Cast back, which is how ONNX's truncating
// Resize is imported.
#include "backends/cpu/ops/sampling/resize.h"
#include "backends/cpu/ops/real_values.h"
#include "backends/cpu/partition.h"
#include "backends/cpu/registry.h"
#include "semantics/quantized.h"

#include <string.h>

enum { WIDEN, RESIZE, SCALE, NARROW, MOST_LAYERS };

static bool is_plain_bytes(const ulna_tensor *tensor) {
    return cpu_is_8_bits(tensor) && !ulna_is_quantized(tensor);
}

static bool follows(const ulna_layer *const *layers, size_t index, ulna_op op) {
    return layers[index] && layers[index]->op == op &&
           layers[index]->inputs[0] == layers[index - 1]->outputs[0];
}

// Bytes are rounded without regard to NaN or infinity, which these rule out.
static bool stays_finite(const ulna_resize_desc *desc) {
    return fabsf(desc->cubic_a) <= 1 &&
           (desc->coordinates != ULNA_CROP || desc->outside_value == 0);
}

static bool interpolates(const ulna_layer *layer) {
    return ((const ulna_resize_desc *)layer->desc)->interpolation != ULNA_SAMPLE_NEAREST &&
           layer->inputs[0]->shape.rank > 0;
}

// How many of the layers, which may end with NULL, it can run as one.
static size_t count_fusable(const ulna_layer *const layers[MOST_LAYERS]) {
    if (!layers[WIDEN] || layers[WIDEN]->op != ULNA_OP_CAST ||
        !is_plain_bytes(layers[WIDEN]->inputs[0]) || layers[WIDEN]->inputs[0]->is_constant ||
        !follows(layers, RESIZE, ULNA_OP_RESIZE) || !cpu_is_float32(layers[RESIZE], 1) ||
        !interpolates(layers[RESIZE])) {
        return 0;
    }
    const bool narrows =
        follows(layers, SCALE, ULNA_OP_BINARY) && cpu_is_float32(layers[SCALE], 2) &&
        ((const ulna_binary_desc *)layers[SCALE]->desc)->function == ULNA_MUL &&
        layers[SCALE]->inputs[1]->is_constant && ulna_tensor_count(layers[SCALE]->inputs[1]) == 1 &&
        follows(layers, NARROW, ULNA_OP_CAST) && is_plain_bytes(layers[NARROW]->outputs[0]);
    return narrows ? MOST_LAYERS : SCALE;
}

static bool is_fused_rightly(const ulna_subgraph *body) {
    const ulna_layer *layers[MOST_LAYERS] = {0};
    if (body->layer_count < SCALE || body->layer_count > MOST_LAYERS) {
        return false;
    }
    memcpy((void *)layers, body->layers, body->layer_count * sizeof *layers);
    return count_fusable(layers) == body->layer_count && cpu_gives_only_last(body);
}

static ulna_status supports(const cpu_model *model, const ulna_layer *layer, ulna_error *reason) {
    (void)model;
    (void)reason;
    if (layer->body) {
        return cpu_supports_if(is_fused_rightly(layer->body));
    }
    const ulna_tensor *x = layer->inputs[0];
    const ulna_tensor *y = layer->outputs[0];
    const bool is_bytes = cpu_is_8_bits(x) && cpu_is_8_bits(y) && !x->quantization.count &&
                          !y->quantization.count && ulna_is_quantized(x) == ulna_is_quantized(y);
    const bool is_steps = is_bytes || (cpu_has_real_values(x) && cpu_has_real_values(y));
    return cpu_supports_if(interpolates(layer) &&
                           (cpu_is_float32(layer, 1) || (is_steps && stays_finite(layer->desc))));
}

static bool truncates(const ulna_layer *layer) {
    return layer->body && layer->body->layer_count == MOST_LAYERS;
}

static size_t packed_size(const cpu_model *model, const ulna_layer *layer) {
    (void)model;
    return truncates(layer) ? sizeof(float) : 0;
}

static ulna_status prepare(cpu_preparation *job) {
    return truncates(job->layer)
               ? ulna_cpu_widen(job, job->layer->body->layers[SCALE]->inputs[1], job->packed)
               : ULNA_OK;
}

static ulna_status plan(cpu_plan *plan) {
    const ulna_layer *layer = plan->layer;
    const ulna_tensor *x = (layer->body ? layer->body->layers[WIDEN] : layer)->inputs[0];
    const ulna_tensor *y = layer->outputs[0];
    ULNA_TRY(ulna_cpu_plan_resizing(plan, layer->body ? layer->body->layers[RESIZE] : layer, x, y));
    cpu_resizing *self = plan->state;
    self->rounding = (cpu_rounding_job){1, truncates(layer), cpu_rounding_of(y)};
    if (truncates(layer)) {
        self->rounding.factor = *(const float *)plan->packed;
    } else if (ulna_is_quantized(y)) {
        self->rounding.factor = ulna_sum_factor(cpu_scale(x), cpu_scale(y), 1);
    }
    return ULNA_OK;
}

static void run_pass(const cpu_tasks *tasks, const cpu_resize_pass *pass, cpu_resampling job) {
    const cpu_resizing *self = tasks->state;
    const cpu_kernels *kernels = &tasks->model->kernels;
    if (!pass->transposes) {
        kernels->sampling.resample(&job);
        return;
    }
    float *inputs = (float *)tasks->thread_scratch + self->transposed[0];
    float *outputs = (float *)tasks->thread_scratch + self->transposed[1];
    const size_t in = pass->in * pass->run;
    const size_t out = pass->out * pass->run;
    for (size_t line = 0; line < job.lines; line += CPU_TRANSPOSED_LINES) {
        const size_t lines = ulna_min_size(CPU_TRANSPOSED_LINES, job.lines - line);
        kernels->copy(&(cpu_copy){(char *)inputs,
                                  (const char *)(job.x + (line * in)),
                                  {(ptrdiff_t)lines, 1},
                                  {1, (ptrdiff_t)in},
                                  in,
                                  lines,
                                  sizeof(float)});
        kernels->sampling.resample(
            &(cpu_resampling){pass->taps, inputs, outputs, pass->out, pass->run * lines, 1});
        kernels->copy(&(cpu_copy){(char *)(job.y + (line * out)),
                                  (const char *)outputs,
                                  {(ptrdiff_t)out, 1},
                                  {1, (ptrdiff_t)lines},
                                  lines,
                                  out,
                                  sizeof(float)});
    }
}

// Where a slice starts in the input.
static size_t source_of(const cpu_resizing *self, size_t slice) {
    const size_t own =
        self->sources ? (slice / self->used * self->outer.in) + self->sources[slice % self->used]
                      : slice;
    return own * self->input_slice;
}

// Those slices as adjacent floats: where they are, if they can be, and else in `stage`.
static const float *read_slices(const cpu_tasks *tasks, size_t first, size_t count, float *stage) {
    const cpu_resizing *self = tasks->state;
    const size_t size = self->input_slice;
    const size_t start = source_of(self, first);
    const bool are_adjacent =
        count == 1 || source_of(self, first + count - 1) == start + ((count - 1) * size);
    if (are_adjacent && self->x->type == ULNA_FLOAT32) {
        return (const float *)self->x->data + start;
    }
    for (size_t i = 0; i < (are_adjacent ? 1 : count); i++) {
        const size_t source = source_of(self, first + i);
        if (self->x->type == ULNA_FLOAT32) {
            memcpy(stage + (i * size), (const float *)self->x->data + source, size * sizeof(float));
        } else {
            cpu_dequantize(&tasks->model->kernels, self->x,
                           (const char *)self->x->data + (source * cpu_element_size(self->x)), 1,
                           stage + (i * size), are_adjacent ? count * size : size);
        }
    }
    return stage;
}

// Takes a batch of slices through the inner passes, and returns how many it had.
static size_t make_slices(const cpu_tasks *tasks, size_t first, float *to) {
    const cpu_resizing *self = tasks->state;
    float *scratch = tasks->thread_scratch;
    const size_t count = ulna_min_size(self->batch, (self->planes * self->used) - first);
    const float *x =
        read_slices(tasks, first, count, self->pass_count ? scratch + self->stages[0] : to);
    for (size_t i = 0; i < self->pass_count; i++) {
        const cpu_resize_pass *pass = &self->passes[i];
        float *y = i + 1 == self->pass_count ? to : scratch + self->stages[(i + 1) % 2];
        run_pass(tasks, pass,
                 (cpu_resampling){pass->taps, x, y, pass->out, pass->run, count * pass->lines,
                                  pass->in});
        x = y;
    }
    return count;
}

// Where to make the output's slices from this one on; close_output() then stores any integers.
static float *open_output(const cpu_tasks *tasks, size_t slice) {
    const cpu_resizing *self = tasks->state;
    return self->y->type == ULNA_FLOAT32 ? (float *)self->y->data + (slice * self->output_slice)
                                         : (float *)tasks->thread_scratch + self->results;
}

static void close_output(const cpu_tasks *tasks, size_t slice, size_t count) {
    const cpu_resizing *self = tasks->state;
    const cpu_kernels *kernels = &tasks->model->kernels;
    const size_t first = slice * self->output_slice;
    const size_t length = count * self->output_slice;
    float *floats = open_output(tasks, slice);
    if (cpu_is_8_bits(self->y)) {
        kernels->sampling.round_to_bytes(&self->rounding, floats, (uint8_t *)self->y->data + first,
                                         length);
    } else if (self->y->type == ULNA_INT16) {
        kernels->unary(&(ulna_unary_desc){ULNA_LINEAR, self->rounding.factor}, floats, floats,
                       length);
        cpu_quantize(kernels, floats, 1, self->y, (int16_t *)self->y->data + first, length);
    }
}

// Gets the slices that the first of some outputs needs into the ring. Returns how many of those
// outputs can then be made.
static size_t fill_ring(const cpu_tasks *tasks, size_t plane_start, const cpu_tap_span *spans,
                        size_t count) {
    const cpu_resizing *self = tasks->state;
    cpu_held_slices *held = tasks->thread_scratch;
    const size_t low = plane_start + spans->low;
    if (cpu_begins_block(tasks->thread, 0) || low < held->first || low > held->end) {
        held->first = held->end = low - (low % self->batch);
    }
    for (; held->end <= plane_start + spans->high; held->end += self->batch) {
        make_slices(tasks, held->end,
                    (float *)tasks->thread_scratch + self->ring_start +
                        ((held->end & (self->ring - 1)) * self->output_slice));
    }
    held->first = held->end - ulna_min_size(held->end - held->first, self->ring);
    size_t ready = 1;
    while (ready < count && plane_start + spans[ready].low >= held->first &&
           plane_start + spans[ready].high < held->end) {
        ready++;
    }
    return ready;
}

static void run_outer(const cpu_tasks *tasks) {
    const cpu_resizing *self = tasks->state;
    for (size_t slice = tasks->first; slice < tasks->end;) {
        const size_t plane_start = slice / self->outer.out * self->used;
        const size_t index = slice % self->outer.out;
        cpu_resampling job = {self->outer.taps,          .y = open_output(tasks, slice),
                              .run = self->output_slice, .lines = 1,
                              .ring = self->ring,        .ring_start = plane_start};
        job.taps.indexes += index;
        job.taps.weights += index;
        job.count = ulna_min_size(ulna_min_size(tasks->end - slice, self->outer.out - index),
                                  self->outputs);
        if (self->ring) {
            job.x = (const float *)tasks->thread_scratch + self->ring_start;
            job.count = fill_ring(tasks, plane_start, self->spans + index, job.count);
        } else {
            job.x = self->x->data;
        }
        tasks->model->kernels.sampling.resample(&job);
        close_output(tasks, slice, job.count);
        slice += job.count;
    }
}

static void run(const cpu_tasks *tasks) {
    const cpu_resizing *self = tasks->state;
    if (self->spans) {
        run_outer(tasks);
        return;
    }
    for (size_t task = tasks->first; task < tasks->end; task++) {
        const size_t first = task * self->batch;
        close_output(tasks, first, make_slices(tasks, first, open_output(tasks, first)));
    }
}

const cpu_implementation ulna_cpu_resize = {
    .name = "resize",
    .ops = {ULNA_OP_RESIZE},
    .supports = supports,
    .packed_size = packed_size,
    .prepare = prepare,
    .plan = plan,
    .run = run,
};

void ulna_cpu_fuse_resize(cpu_fuser *fuser, const ulna_layer *layer) {
    const ulna_layer *layers[MOST_LAYERS] = {layer};
    for (size_t i = 1; i < MOST_LAYERS && layers[i - 1] && layers[i - 1]->output_count == 1; i++) {
        layers[i] = ulna_cpu_sole_reader(fuser, layers[i - 1]->outputs[0]);
    }
    const size_t count = count_fusable(layers);
    if (count) {
        ulna_cpu_fuse(fuser, layers, count, &ulna_cpu_resize);
    }
}
