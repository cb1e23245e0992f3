// Float32 Fourier transforms, of lengths that have only small factors. A task gathers one signal
// for each lane.
#include "backends/cpu/general/kinds.h"

#include <math.h>
#include <string.h>
#include <ulna/ops/signal.h>

enum { X, AXIS, LENGTH };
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

// The signals of a tensor: `count` numbers of `parts` floats each, with `inner` signals
// interleaved.
typedef struct signals {
    size_t count, parts, inner;
} signals;

typedef struct transform {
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

static ulna_status plan(const cpu_model *model, ulna_step *step, cpu_plan *plan,
                        ulna_error *error) {
    const ulna_layer *layer = step->layer;
    const size_t length = (size_t)length_of(layer);
    const size_t lanes = model->kernels.general.fourier_lanes;
    transform *self =
        ulna_cpu_reserve_state(model, step, plan, sizeof *self + (length * sizeof(cpu_root)));
    if (!self) {
        return ulna_out_of_memory(error);
    }
    self->length = length;
    self->in = signals_of(layer->inputs[X], axis_of(layer));
    self->out = signals_of(layer->outputs[0], axis_of(layer));
    self->signal_count = ulna_tensor_count(layer->outputs[0]) / self->out.count / self->out.parts;
    for (size_t i = 0; i < length; i++) {
        const double angle = -2 * M_PI * (double)i / (double)length;
        self->roots[i] = (cpu_root){(float)cos(angle), (float)sin(angle)};
    }
    plan->thread_scratch = 2 * length * 2 * lanes * sizeof(float);
    plan->phases[0] = (cpu_phase){ulna_divide_up(self->signal_count, lanes),
                                  (uint64_t)self->signal_count * length * 8};
    return ULNA_OK;
}

// The inverse is the forward transform between two conjugations. `lane` is the first real part.
static void gather(const transform *self, const ulna_dft_desc *desc, const float *x, float *lane,
                   size_t lanes) {
    const bool mirrors = desc->inverse && desc->one_sided;
    const size_t count =
        ulna_min_size(self->in.count, mirrors ? (self->length / 2) + 1 : self->length);
    const size_t step = self->in.inner * self->in.parts;
    for (size_t i = 0; i < count; i++) {
        const float imaginary = self->in.parts == 2 ? x[(i * step) + 1] : 0;
        if (mirrors && i) {
            lane[(self->length - i) * 2 * lanes] = x[i * step];
            lane[((self->length - i) * 2 * lanes) + lanes] = imaginary;
        }
        lane[i * 2 * lanes] = x[i * step];
        lane[(i * 2 * lanes) + lanes] = desc->inverse ? -imaginary : imaginary;
    }
}

static void scatter(const transform *self, const ulna_dft_desc *desc, const float *lane,
                    size_t lanes, float *y) {
    const float factor = desc->inverse ? 1 / (float)self->length : 1;
    const size_t step = self->out.inner * self->out.parts;
    for (size_t i = 0; i < self->out.count; i++) {
        y[i * step] = lane[i * 2 * lanes] * factor;
        if (self->out.parts == 2) {
            y[(i * step) + 1] = lane[(i * 2 * lanes) + lanes] * (desc->inverse ? -factor : factor);
        }
    }
}

static void run(const cpu_tasks *tasks) {
    const cpu_general_kernels *kernels = &tasks->model->kernels.general;
    const transform *self = tasks->state;
    const ulna_layer *layer = tasks->layer;
    const size_t lanes = kernels->fourier_lanes;
    const size_t floats = self->length * 2 * lanes;
    float *buffer = tasks->thread_scratch;
    for (size_t first = tasks->first * lanes; first < tasks->end * lanes; first += lanes) {
        const size_t count = ulna_min_size(lanes, self->signal_count - first);
        memset(buffer, 0, floats * sizeof *buffer);
        for (size_t i = 0; i < count && self->in.count; i++) {
            gather(self, layer->desc,
                   (const float *)layer->inputs[X]->data + start_of(&self->in, first + i),
                   buffer + i, lanes);
        }
        const float *result = kernels->fourier(self->roots, self->length, buffer, buffer + floats);
        for (size_t i = 0; i < count; i++) {
            scatter(self, layer->desc, result + i, lanes,
                    (float *)layer->outputs[0]->data + start_of(&self->out, first + i));
        }
    }
}

const cpu_kind ulna_cpu_dft = {"dft", ULNA_OP_DFT, supports, .plan = plan, .run = run};
