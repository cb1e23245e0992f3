// Maximum and average pooling of quantised and float16 tensors, and the sums, means and maxima over
// adjacent axes that are poolings too.
#include "backends/cpu/fusion/output.h"
#include "backends/cpu/ops/pool_axis.h"
#include "backends/cpu/registry.h"
#include "semantics/quantized.h"

#include <ulna/ops/pooling.h>
#include <ulna/ops/reducing.h>

enum { TASK_CHANNELS = 512 };

typedef enum pool_divisor { NO_DIVISOR, REAL_TAPS, PADDED_TAPS } pool_divisor;

typedef struct pool_step {
    cpu_pool_axis y, x;
    size_t channels, channel_tasks;
    size_t size;       // of an element
    int64_t most_taps; // that the kernel can add up
    cpu_pool_kernels kernels;
    bool takes_maximum;
    pool_divisor divisor;
} pool_step;

static bool takes_maximum(const ulna_layer *head) {
    return head->op == ULNA_OP_POOL
               ? ((const ulna_pool_desc *)head->desc)->function == ULNA_POOL_MAX
               : ((const ulna_reduce_desc *)head->desc)->function == ULNA_REDUCE_MAX;
}

static bool has_usable_encodings(const cpu_model *model, const ulna_layer *head) {
    const ulna_tensor *x = head->inputs[0];
    const ulna_tensor *y = head->outputs[0];
    if (x->type == ULNA_FLOAT16) { // the kernel's maximum passes over NaN, as only pooling may
        return cpu_has_float16(model) && y->type == ULNA_FLOAT16 &&
               (head->op == ULNA_OP_POOL || !takes_maximum(head));
    }
    const bool are_alike = (cpu_is_quantized_bytes(x) && cpu_is_quantized_bytes(y)) ||
                           (cpu_is_quantized_words(x) && cpu_is_quantized_words(y));
    return are_alike && cpu_scale(x) > 0 && (!takes_maximum(head) || ulna_same_encoding(x, y));
}

static ulna_status supports_pool(const cpu_model *model, const ulna_layer *head,
                                 ulna_error *reason) {
    if (!has_usable_encodings(model, head)) {
        return ULNA_UNSUPPORTED;
    }
    const ulna_pool_desc *desc = head->desc;
    const int32_t rank = head->inputs[0]->shape.rank;
    if (desc->function > ULNA_POOL_AVERAGE || rank < 3 || rank > 4 ||
        desc->window.dilations[0] > 1 || desc->window.dilations[1] > 1) {
        return ULNA_FAIL(reason, ULNA_UNSUPPORTED,
                         "the pooling is not a plain maximum or average over one or two axes");
    }
    return ULNA_OK;
}

// The first reduced axis and the one after the last, or false if there are others among them.
static bool find_reduced_axes(const ulna_layer *layer, int32_t *first, int32_t *end) {
    const int32_t rank = layer->inputs[0]->shape.rank;
    const ulna_tensor *axes = ulna_optional_input(layer, 1);
    if (rank < 1 || !axes || !axes->is_constant) {
        return false;
    }
    uint32_t mask = 0;
    for (size_t i = 0; i < ulna_tensor_count(axes); i++) {
        mask |= 1U << (uint32_t)((ulna_parameter_at(axes, i) + rank) % rank);
    }
    *first = mask ? __builtin_ctz(mask) : 0;
    *end = *first + __builtin_popcount(mask);
    return mask && mask == (1U << *end) - (1U << *first);
}

static ulna_status supports_reduce(const cpu_model *model, const ulna_layer *layer,
                                   ulna_error *reason) {
    if (!has_usable_encodings(model, layer)) {
        return ULNA_UNSUPPORTED;
    }
    int32_t first = 0;
    int32_t end = 0;
    if ((((const ulna_reduce_desc *)layer->desc)->function > ULNA_REDUCE_MEAN &&
         !takes_maximum(layer)) ||
        !find_reduced_axes(layer, &first, &end)) {
        return ULNA_FAIL(reason, ULNA_UNSUPPORTED,
                         "the reduction is not a sum, mean or maximum over adjacent axes");
    }
    return ULNA_OK;
}

// The kernels have a channel in each lane.
static bool keeps_last_axis(const cpu_model *model, const ulna_layer *layer) {
    (void)model;
    int32_t first = 0;
    int32_t end = 0;
    find_reduced_axes(layer, &first, &end);
    return end < layer->inputs[0]->shape.rank || !cpu_keeps_order(layer->inputs[0]) ||
           !cpu_keeps_order(layer->outputs[0]);
}

static ulna_status prepare(cpu_preparation *job) {
    const ulna_type type = job->layer->outputs[0]->type;
    ulna_cpu_name_kernel(job, "%s_%c%zu", job->layer->op == ULNA_OP_POOL ? "pool" : "reduce",
                         type == ULNA_FLOAT16 ? 'f' : 'q', ulna_type_bits(type));
    return ULNA_OK;
}

static void read_pool(const ulna_layer *head, pool_step *self) {
    const ulna_shape *shape = &head->inputs[0]->shape;
    self->y = cpu_pool_axis_of(head, shape->rank - 4);
    self->x = cpu_pool_axis_of(head, shape->rank - 3);
    self->channels = (size_t)shape->dims[shape->rank - 1];
    self->divisor = ((const ulna_pool_desc *)head->desc)->count_padding ? PADDED_TAPS : REAL_TAPS;
}

static void read_reduce(const ulna_layer *head, pool_step *self) {
    const ulna_shape *shape = &head->inputs[0]->shape;
    int32_t first = 0;
    int32_t end = 0;
    find_reduced_axes(head, &first, &end);
    int64_t terms = 1;
    self->channels = 1;
    for (int32_t axis = first; axis < shape->rank; axis++) {
        terms *= axis < end ? shape->dims[axis] : 1;
        self->channels *= axis < end ? 1 : (size_t)shape->dims[axis];
    }
    self->y = cpu_whole_axis(1);
    self->x = cpu_whole_axis(terms);
    const bool is_mean = ((const ulna_reduce_desc *)head->desc)->function == ULNA_REDUCE_MEAN;
    self->divisor = is_mean ? REAL_TAPS : NO_DIVISOR;
}

static void choose_kernels(const cpu_kernels *kernels, ulna_type type, pool_step *self) {
    self->size = cpu_size_of(type);
    if (type == ULNA_FLOAT16) {
        self->kernels = kernels->pool_f16;
        self->most_taps = INT64_MAX;
    } else if (type == ULNA_INT16) {
        self->kernels = kernels->pool_q16;
        self->most_taps = 1 << 16;
    } else {
        self->kernels = kernels->pool_q8;
        self->most_taps = 1 << 23;
    }
}

static ulna_status plan(cpu_plan *plan) {
    const ulna_layer *head = plan->layer;
    pool_step *self = ulna_cpu_reserve_state(plan, sizeof *self);
    ULNA_NEED_MEMORY(self, plan->error);
    (head->op == ULNA_OP_POOL ? read_pool : read_reduce)(head, self);
    self->takes_maximum = takes_maximum(head);
    choose_kernels(&plan->model->kernels, head->inputs[0]->type, self);
    self->channel_tasks = ulna_divide_up(self->channels, TASK_CHANNELS);
    const size_t outputs = ulna_tensor_count(head->outputs[0]);
    const size_t taps = (size_t)(ulna_min_int(self->y.taps, self->y.input) *
                                 ulna_min_int(self->x.taps, self->x.input));
    plan->phases[0] =
        (cpu_phase){outputs / self->channels / (size_t)self->x.output * self->channel_tasks,
                    ulna_size_mul(outputs, taps) / 16};
    return ULNA_OK;
}

// For windows of no taps, and those whose sum needs more than 32 bits.
static void pool_slowly(const cpu_pool_windows *w, bool has_words, bool is_maximum) {
    for (size_t c = 0; c < w->channels; c++) {
        int64_t sum = 0;
        for (size_t tap = 0; tap < w->rows * w->columns; tap++) {
            const uint8_t *pixel = w->input + (tap / w->columns * w->row_stride) +
                                   (tap % w->columns * w->pixel_stride);
            sum += has_words ? ((const int16_t *)pixel)[c]
                             : (pixel[c] ^ w->encoding.flip) - w->encoding.zero_point;
        }
        const float scaled = is_maximum ? -INFINITY : (float)sum * w->factor;
        if (has_words) {
            ((int16_t *)w->output)[c] =
                (int16_t)ulna_round_to_stored(scaled, 0, ulna_type_range(ULNA_INT16));
        } else {
            const ulna_range range = {w->rounding.low, w->rounding.high};
            w->output[c] = (uint8_t)ulna_round_to_stored(scaled, w->rounding.zero_point, range) ^
                           w->rounding.flip;
        }
    }
}

// `w` is set for the row's first column. Outputs whose windows are whole go together.
static void pool_row(const cpu_tasks *tasks, cpu_reach rows, cpu_pool_windows w) {
    const pool_step *self = tasks->state;
    const ulna_layer *head = tasks->layer;
    const bool is_float = head->inputs[0]->type == ULNA_FLOAT16;
    const uint8_t *input = w.input;
    for (int64_t x = 0; x < self->x.output; x += (int64_t)w.count) {
        const cpu_reach columns = cpu_reach_at(&self->x, x);
        const int64_t taps = rows.count * columns.count;
        const int64_t divisors[] = {1, taps, rows.with_padding * columns.with_padding};
        const bool is_usual = taps > 0 && (self->takes_maximum || taps <= self->most_taps);
        w.count = is_usual ? (size_t)columns.alike : 1;
        w.input = input + ((size_t)columns.first * w.pixel_stride);
        w.columns = (size_t)columns.count;
        const int64_t divisor = ulna_max_int(divisors[self->divisor], 1);
        w.factor = is_float ? 1 / (float)divisor
                            : ulna_sum_factor(cpu_scale(head->inputs[0]),
                                              cpu_scale(head->outputs[0]), divisor);
        if (is_usual || is_float) { // an empty window of floats is an empty sum
            (self->takes_maximum && is_usual ? self->kernels.maximum : self->kernels.average)(&w);
        } else {
            pool_slowly(&w, self->size == 2, self->takes_maximum && head->op == ULNA_OP_REDUCE);
        }
        w.output += w.count * w.pixel_stride;
    }
}

static void run(const cpu_tasks *tasks) {
    const pool_step *self = tasks->state;
    const ulna_tensor *x = tasks->layer->inputs[0];
    const cpu_output output = ulna_cpu_open_output(tasks);
    const size_t pixel_stride = self->channels * self->size;
    const size_t row_stride = (size_t)self->x.input * pixel_stride;
    for (size_t task = tasks->first; task < tasks->end; task++) {
        const size_t row = task / self->channel_tasks;
        const size_t channel = task % self->channel_tasks * TASK_CHANNELS;
        const cpu_reach rows = cpu_reach_at(&self->y, (int64_t)row % self->y.output);
        const int64_t input_row = ((int64_t)row / self->y.output * self->y.input) + rows.first;
        const cpu_pool_windows w = {
            .input = (const uint8_t *)x->data + ((size_t)input_row * row_stride) +
                     (channel * self->size),
            .output = output.data + (row * (size_t)self->x.output * pixel_stride) +
                      (channel * self->size),
            .input_step = (size_t)self->x.stride * pixel_stride,
            .channels = ulna_min_size(TASK_CHANNELS, self->channels - channel),
            .rows = (size_t)rows.count,
            .row_stride = row_stride,
            .pixel_stride = pixel_stride,
            .encoding = cpu_rounding_of(x),
            .rounding = output.store.rounding};
        pool_row(tasks, rows, w);
        ulna_cpu_run_epilogue(
            &output, &(cpu_block){w.output, (size_t)self->x.output, w.channels, self->channels},
            channel);
    }
}

const cpu_implementation ulna_cpu_pool_low_precision = {
    .name = "pool_low_precision",
    .ops = {ULNA_OP_POOL},
    .fusion = CPU_FUSES_EPILOGUE,
    .supports = supports_pool,
    .prepare = prepare,
    .plan = plan,
    .run = run,
};

// Its axes are a constant, so it is never the head of a Fused layer.
const cpu_implementation ulna_cpu_reduce_low_precision = {
    .name = "reduce_low_precision",
    .ops = {ULNA_OP_REDUCE},
    .fusion = CPU_FUSES_FUNCTIONS,
    .supports = supports_reduce,
    .is_preferred = keeps_last_axis,
    .prepare = prepare,
    .plan = plan,
    .run = run,
};
