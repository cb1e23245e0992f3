// Float32 Fourier transforms, of lengths that have only small factors. A task gathers one signal
// for each lane. Sums are float64: in float32 a bin far below the signal's level cancels to exactly
// 0 + 0i, whose phase or logarithm is not a number. For the same reason a transform takes in the
// product with a window before it, which is exact in float64.
#include "backends/cpu/registry.h"
#include "semantics/fourier.h"

#include <math.h>
#include <string.h>
#include <ulna/ops/elementwise.h>
#include <ulna/ops/signal.h>

enum { X, AXIS, LENGTH };
enum { PRODUCT, TRANSFORM, WINDOWED_LAYERS };
enum { FRAMES, WINDOW };
enum { LONGEST = 1 << 16, LARGEST_RADIX = 31 };

static int32_t axis_of(const ulna_layer *layer) {
    const int64_t given = layer->inputs[AXIS] ? ulna_parameter_at(layer->inputs[AXIS], 0) : -2;
    return (int32_t)(given < 0 ? given + layer->inputs[X]->shape.rank : given);
}

// Below 1 while it is unknown.
static int64_t length_of(const ulna_layer *layer) {
    const ulna_dft_desc *desc = layer->desc;
    const ulna_tensor *given = layer->inputs[LENGTH];
    if (given) {
        return given->data ? ulna_parameter_at(given, 0) : ULNA_UNKNOWN;
    }
    const int64_t size = layer->inputs[X]->shape.dims[axis_of(layer)];
    return desc->inverse && desc->one_sided ? 2 * (size - 1) : size;
}

static bool has_small_factors(size_t length) {
    while (length > 1 && cpu_first_radix(length) <= LARGEST_RADIX) {
        length /= cpu_first_radix(length);
    }
    return length == 1;
}

static ulna_status supports(const cpu_model *model, const ulna_layer *layer, ulna_error *reason) {
    (void)model;
    if (!cpu_is_float32(layer, 1) || layer->inputs[X]->shape.rank < 0 ||
        (layer->inputs[AXIS] && !layer->inputs[AXIS]->data)) {
        return ULNA_UNSUPPORTED;
    }
    const int64_t length = length_of(layer);
    if (length < 1 || length > LONGEST || !has_small_factors((size_t)length)) {
        return ULNA_FAIL(reason, ULNA_UNSUPPORTED,
                         "its length must be fixed, at most %d, and have no prime factor above %d",
                         LONGEST, LARGEST_RADIX);
    }
    return ULNA_OK;
}

// Whether the product is of frames and one weight for each of their samples, in that order.
static bool applies_window(const ulna_layer *product, const ulna_layer *dft) {
    if (product->op != ULNA_OP_BINARY || dft->op != ULNA_OP_DFT ||
        ((const ulna_binary_desc *)product->desc)->function != ULNA_MUL ||
        !cpu_is_float32(product, 2) || product->inputs[FRAMES]->is_constant ||
        dft->inputs[X] != product->outputs[0] || supports(NULL, dft, NULL) != ULNA_OK) {
        return false;
    }
    const ulna_shape *frames = &product->inputs[FRAMES]->shape;
    const ulna_shape *window = &product->inputs[WINDOW]->shape;
    const int64_t count = ulna_shape_count(window);
    return window->rank >= 2 && window->rank <= frames->rank && axis_of(dft) == frames->rank - 2 &&
           count > 1 && window->dims[window->rank - 2] == count &&
           frames->dims[frames->rank - 2] == count;
}

static ulna_status supports_windowed(const cpu_model *model, const ulna_layer *layer,
                                     ulna_error *reason) {
    (void)model;
    (void)reason;
    const ulna_subgraph *body = layer->body;
    const bool can = body->layer_count == WINDOWED_LAYERS && cpu_gives_only_last(body) &&
                     applies_window(body->layers[PRODUCT], body->layers[TRANSFORM]);
    return cpu_supports_if(can);
}

// NULL for a transform by itself.
static const ulna_tensor *window_of(const ulna_layer *layer) {
    return layer->body ? layer->body->layers[PRODUCT]->inputs[WINDOW] : NULL;
}

// A constant window is packed as it is.
static size_t window_size(const cpu_model *model, const ulna_layer *layer) {
    (void)model;
    return window_of(layer)->is_constant ? ulna_tensor_bytes(window_of(layer)) : 0;
}

static ulna_status pack_window(cpu_preparation *job) {
    const ulna_tensor *window = window_of(job->layer);
    if (window->is_constant) {
        memcpy(job->packed, window->data, ulna_tensor_bytes(window));
    }
    return ULNA_OK;
}

// The signals of a tensor: `count` numbers of `parts` floats each, with `inner` signals
// interleaved.
typedef struct signals {
    size_t count, parts, inner;
} signals;

typedef struct transform {
    const ulna_layer *dft;
    const ulna_tensor *input;
    size_t length, signal_count;
    signals in, out;
    cpu_root roots[];
} transform;

static signals signals_of(const ulna_tensor *tensor, int32_t axis) {
    const ulna_shape *shape = &tensor->shape;
    signals made = {(size_t)shape->dims[axis], (size_t)shape->dims[shape->rank - 1], 1};
    for (int32_t inner = axis + 1; inner < shape->rank - 1; inner++) {
        made.inner *= (size_t)shape->dims[inner];
    }
    return made;
}

static size_t start_of(const signals *all, size_t index) {
    return ((index / all->inner * all->count * all->inner) + (index % all->inner)) * all->parts;
}

static ulna_status plan(cpu_plan *plan) {
    const ulna_subgraph *body = plan->layer->body;
    const ulna_layer *layer = body ? body->layers[TRANSFORM] : plan->layer;
    const size_t length = (size_t)length_of(layer);
    const size_t lanes = plan->model->kernels.fourier_lanes;
    transform *self = ulna_cpu_reserve_state(plan, sizeof *self + (length * sizeof(cpu_root)));
    ULNA_NEED_MEMORY(self, plan->error);
    self->dft = layer;
    self->input = body ? body->layers[PRODUCT]->inputs[FRAMES] : layer->inputs[X];
    self->length = length;
    self->in = signals_of(layer->inputs[X], axis_of(layer));
    self->out = signals_of(layer->outputs[0], axis_of(layer));
    self->signal_count = ulna_tensor_count(layer->outputs[0]) / self->out.count / self->out.parts;
    for (size_t i = 0; i < length; i++) {
        const double angle = -2 * M_PI * (double)i / (double)length;
        self->roots[i] = (cpu_root){cos(angle), sin(angle)};
    }
    plan->thread_scratch = 2 * length * 2 * lanes * sizeof(double);
    plan->phases[0] = (cpu_phase){ulna_divide_up(self->signal_count, lanes),
                                  (uint64_t)self->signal_count * length * 12};
    return ULNA_OK;
}

// The inverse is the forward transform between two conjugations. `lane` is the first real part.
static void gather(const transform *self, const float *x, const float *window, double *lane,
                   size_t lanes) {
    const ulna_dft_desc *desc = self->dft->desc;
    const bool mirrors = desc->inverse && desc->one_sided;
    const size_t count =
        ulna_min_size(self->in.count, mirrors ? (self->length / 2) + 1 : self->length);
    const size_t stride = self->in.inner * self->in.parts;
    for (size_t i = 0; i < count; i++) {
        const double weight = window ? window[i] : 1;
        const double real = x[i * stride] * weight;
        const double imaginary = self->in.parts == 2 ? x[(i * stride) + 1] * weight : 0;
        if (mirrors && i) {
            lane[(self->length - i) * 2 * lanes] = real;
            lane[((self->length - i) * 2 * lanes) + lanes] = imaginary;
        }
        lane[i * 2 * lanes] = real;
        lane[(i * 2 * lanes) + lanes] = desc->inverse ? -imaginary : imaginary;
    }
}

static void scatter(const transform *self, const ulna_dft_desc *desc, const double *lane,
                    size_t lanes, float *y) {
    const double factor = desc->inverse ? 1 / (double)self->length : 1;
    const size_t stride = self->out.inner * self->out.parts;
    for (size_t i = 0; i < self->out.count; i++) {
        y[i * stride] = (float)(lane[i * 2 * lanes] * factor);
        if (self->out.parts == 2) {
            y[(i * stride) + 1] =
                (float)(lane[(i * 2 * lanes) + lanes] * (desc->inverse ? -factor : factor));
        }
    }
    if (!desc->inverse && self->in.parts == 1) {
        y[1] = (float)ulna_imaginary_of_sum(lane[0], self->length);
    }
}

static void run(const cpu_tasks *tasks) {
    const cpu_kernels *kernels = &tasks->model->kernels;
    const transform *self = tasks->state;
    const ulna_layer *layer = self->dft;
    const size_t lanes = kernels->fourier_lanes;
    const size_t doubles = self->length * 2 * lanes;
    const ulna_tensor *window = window_of(tasks->layer);
    const float *weights = NULL;
    if (window) {
        weights = window->is_constant ? tasks->packed : window->data;
    }
    double *buffer = tasks->thread_scratch;
    for (size_t first = tasks->first * lanes; first < tasks->end * lanes; first += lanes) {
        const size_t count = ulna_min_size(lanes, self->signal_count - first);
        memset(buffer, 0, doubles * sizeof *buffer);
        for (size_t i = 0; i < count && self->in.count; i++) {
            gather(self, (const float *)self->input->data + start_of(&self->in, first + i), weights,
                   buffer + i, lanes);
        }
        const double *result =
            kernels->fourier(self->roots, self->length, buffer, buffer + doubles);
        for (size_t i = 0; i < count; i++) {
            scatter(self, layer->desc, result + i, lanes,
                    (float *)layer->outputs[0]->data + start_of(&self->out, first + i));
        }
    }
}

const cpu_implementation ulna_cpu_dft = {
    .name = "dft",
    .ops = {ULNA_OP_DFT},
    .supports = supports,
    .plan = plan,
    .run = run,
};

const cpu_implementation ulna_cpu_windowed_dft = {
    .name = "windowed_dft",
    .supports = supports_windowed,
    .packed_size = window_size,
    .prepare = pack_window,
    .plan = plan,
    .run = run,
};

void ulna_cpu_fuse_window(cpu_fuser *fuser, const ulna_layer *layer) {
    const ulna_layer *dft =
        layer->op == ULNA_OP_BINARY ? ulna_cpu_sole_reader(fuser, layer->outputs[0]) : NULL;
    if (dft && applies_window(layer, dft)) {
        ulna_cpu_fuse(fuser, (const ulna_layer *[]){layer, dft}, WINDOWED_LAYERS,
                      &ulna_cpu_windowed_dft);
    }
}
