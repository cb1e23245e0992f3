// Any pooling, one axis after another. A window's maximum or sum is that of its rows'
// own, so each pass folds whole rows of the last one's results, and fills its vectors however few
// the channels are. A task takes a band of outputs on the first axis through all the passes.
#include "backends/cpu/ops/maps.h"
#include "backends/cpu/ops/planes.h"
#include "backends/cpu/ops/pool_axis.h"
#include "backends/cpu/registry.h"

#include <math.h>
#include <string.h>

#define BAND_BYTES ((size_t)16384) // of the first pass's results

// Up to this stride, a row of single elements is pooled at every place, and then thinned out.
enum { MOST_DENSE_STRIDE = 4 };
enum { DENSE = 2, BUFFERS }; // in a thread's scratch, after the two that the passes take in turn

typedef struct pooling {
    const ulna_pool_desc *desc;
    ulna_type type; // of the passes
    cpu_folding folding;
    double power; // of the sizes that are summed, or 0
    int rank;
    cpu_pool_axis axes[ULNA_MAX_SPATIAL_RANK];
    size_t images, channels;
    size_t input_row, output_row; // the elements at one place on the first axis
    size_t band, bands;
    size_t buffer_bytes;
} pooling;

// One axis, in the middle of three.
typedef struct pass {
    const cpu_pool_axis *axis;
    size_t outer, inner;
    const char *x;
    char *y;
    int64_t first_input, first_output, end_output; // what `x` starts with, and what `y` holds
} pass;

static ulna_status supports(const cpu_model *model, const ulna_layer *layer, ulna_error *reason) {
    (void)model;
    (void)reason;
    const ulna_layer *head = ulna_cpu_unwrap_pool(layer);
    if (!head) {
        return ULNA_UNSUPPORTED;
    }
    const ulna_tensor *x = head->inputs[0];
    const bool is_max = ((const ulna_pool_desc *)head->desc)->function == ULNA_POOL_MAX;
    return cpu_supports_if(ulna_cpu_key_type(x) && ulna_same_encoding(x, head->outputs[0]) &&
                           (!ulna_is_quantized(x) || (is_max && cpu_is_8_bits(x))));
}

static void choose_arithmetic(const ulna_tensor *x, pooling *p) {
    const ulna_pool_function function = p->desc->function;
    const bool is_float = ulna_type_is_float(x->type);
    p->type = is_float || cpu_is_8_bits(x) ? x->type : ulna_cpu_key_type(x);
    p->folding = CPU_SUM;
    if (function == ULNA_POOL_MAX) {
        p->folding = is_float ? CPU_POOL_MAX : CPU_MAX;
    } else if (function != ULNA_POOL_AVERAGE) { // powers may be out of float32's range
        p->type = ULNA_FLOAT64;
        p->power = function == ULNA_POOL_LP ? p->desc->p : 2;
    }
}

static bool pools_densely(const cpu_pool_axis *axis, size_t inner) {
    return inner == 1 && axis->stride > 1 && axis->stride <= MOST_DENSE_STRIDE;
}

// How many places on the first axis the windows of that many outputs span.
static int64_t span_of(const cpu_pool_axis *axis, int64_t outputs) {
    return ((outputs - 1) * axis->stride) + ((axis->taps - 1) * axis->dilation) + 1;
}

static size_t largest_buffer(const pooling *p, bool widens) {
    const cpu_pool_axis *first = &p->axes[0];
    const size_t rows = (size_t)ulna_min_int(span_of(first, (int64_t)p->band), first->input);
    size_t count = p->band;
    for (int i = 1; i < p->rank; i++) {
        count = ulna_size_mul(count, (size_t)ulna_max_int(p->axes[i].input, p->axes[i].output));
    }
    const size_t inputs = widens || pools_densely(first, p->input_row) ? rows * p->input_row : 0;
    return ulna_max_size(ulna_size_mul(count, p->channels), inputs);
}

static ulna_status plan(cpu_plan *plan) {
    const ulna_layer *head = ulna_cpu_unwrap_pool(plan->layer);
    const ulna_tensor *x = head->inputs[0];
    pooling *p = ulna_cpu_reserve_state(plan, sizeof *p);
    ULNA_NEED_MEMORY(p, plan->error);
    if (!ulna_tensor_count(head->outputs[0])) {
        return ULNA_OK;
    }
    p->desc = head->desc;
    p->rank = x->shape.rank - 2;
    p->channels = head == plan->layer ? ulna_row_length(x) : 1;
    p->images = (size_t)x->shape.dims[0] * ulna_row_length(x) / p->channels;
    p->input_row = p->output_row = p->channels;
    uint64_t taps = 0;
    for (int i = 0; i < p->rank; i++) {
        p->axes[i] = cpu_pool_axis_of(head, i);
        p->input_row *= i ? (size_t)p->axes[i].input : 1;
        p->output_row *= i ? (size_t)p->axes[i].output : 1;
        taps += (uint64_t)(p->axes[i].taps / p->axes[i].stride) + 1;
    }
    choose_arithmetic(x, p);
    const size_t size = cpu_size_of(p->type);
    const size_t outputs = (size_t)p->axes[0].output;
    p->band =
        ulna_min_size(ulna_divide_up(BAND_BYTES, ulna_max_size(p->input_row, 1) * size), outputs);
    p->bands = ulna_divide_up(outputs, p->band);
    const size_t count = largest_buffer(p, p->type != x->type || p->power != 0);
    p->buffer_bytes = ulna_round_up(ulna_size_mul(count, size), ULNA_CACHE_LINE);
    plan->thread_scratch = ulna_size_mul(BUFFERS, p->buffer_bytes);
    plan->phases[0] =
        (cpu_phase){p->images * p->bands, ulna_work_mul(ulna_tensor_bytes(x), taps) / 32};
    return ULNA_OK;
}

static char *buffer_at(const cpu_tasks *tasks, size_t index) {
    return (char *)tasks->thread_scratch + (index * ((const pooling *)tasks->state)->buffer_bytes);
}

// `fold` is set for the first of `count` outputs whose windows are alike.
static void fold_windows(const cpu_tasks *tasks, const pass *at, cpu_line_fold fold, size_t count) {
    const pooling *p = tasks->state;
    const cpu_kernels *kernels = &tasks->model->kernels;
    const size_t stride = (size_t)at->axis->stride;
    const size_t size = cpu_size_of(p->type);
    const cpu_loop rows = fold.loop;
    if (count == 1 || stride == 1) {
        fold.width *= count;
        kernels->of_type[p->type].fold(&fold);
    } else if (pools_densely(at->axis, at->inner)) {
        char *y = fold.y;
        fold.y = buffer_at(tasks, DENSE);
        fold.width = fold.loop.y_step = ((count - 1) * stride) + 1;
        kernels->of_type[p->type].fold(&fold);
        kernels->copy(&(cpu_copy){.to = y,
                                  .from = fold.y,
                                  .to_strides = {(ptrdiff_t)rows.y_step, 1},
                                  .from_strides = {(ptrdiff_t)fold.width, (ptrdiff_t)stride},
                                  .rows = rows.count,
                                  .columns = count,
                                  .size = size});
    } else {
        for (size_t row = 0; row < rows.count; row++) {
            cpu_line_fold along = fold;
            along.x = (const char *)fold.x + (row * rows.x_step * size);
            along.y = (char *)fold.y + (row * rows.y_step * size);
            along.loop = (cpu_loop){count, stride * at->inner, at->inner};
            kernels->of_type[p->type].fold(&along);
        }
    }
}

static void pool_along(const cpu_tasks *tasks, const pass *at) {
    const pooling *p = tasks->state;
    const ulna_pool_function function = p->desc->function;
    const size_t bytes = at->inner * cpu_size_of(p->type);
    const size_t outputs = (size_t)(at->end_output - at->first_output);
    for (int64_t output = at->first_output; output < at->end_output;) {
        const cpu_reach reach = cpu_reach_at(at->axis, output);
        const int64_t count = ulna_min_int(reach.alike, at->end_output - output);
        char *y = at->y + ((size_t)(output - at->first_output) * bytes);
        output += count;
        if (!reach.count) {
            for (size_t row = 0; row < at->outer; row++) {
                memset(y + (row * outputs * bytes), cpu_zero_point(tasks->layer->inputs[0]), bytes);
            }
            continue;
        }
        const int64_t counted = p->desc->count_padding ? reach.with_padding : reach.count;
        const cpu_line_fold fold = {
            .folding = p->folding,
            .x = at->x + ((size_t)(reach.first - at->first_input) * bytes),
            .y = y,
            .width = at->inner,
            .taps = (size_t)reach.count,
            .tap_step = (size_t)at->axis->dilation * at->inner,
            .loop = {at->outer, (size_t)at->axis->input * at->inner, outputs * at->inner},
            .scale = function == ULNA_POOL_LP ? 1 : 1 / (double)counted};
        fold_windows(tasks, at, fold, (size_t)count);
    }
}

static void raise_sizes(const cpu_kernels *kernels, double *values, size_t count, double power) {
    cpu_map_kernel *kernel = kernels->of_type[ULNA_FLOAT64].unary;
    const cpu_map_sizes sizes = {{sizeof *values}, sizeof *values};
    cpu_map map = {power == 2 ? ULNA_SQUARE : ULNA_ABS, {values}, values, count};
    ulna_cpu_map(kernel, &map, sizes);
    if (power == 0.5) {
        map.function = ULNA_SQRT;
        ulna_cpu_map(kernel, &map, sizes);
    } else if (power != 1 && power != 2) {
        for (size_t i = 0; i < count; i++) {
            values[i] = pow(values[i], power);
        }
    }
}

// Points the first pass at a copy of the rows that it reads, as the terms that it folds.
static void widen_band(const cpu_tasks *tasks, pass *at) {
    const pooling *p = tasks->state;
    const cpu_kernels *kernels = &tasks->model->kernels;
    const ulna_type type = tasks->layer->inputs[0]->type;
    const int64_t start = (at->first_output * at->axis->stride) - at->axis->pads.before;
    const int64_t end = start + span_of(at->axis, at->end_output - at->first_output);
    at->first_input = ulna_clamp_int(start, 0, at->axis->input);
    const size_t rows = (size_t)(ulna_clamp_int(end, 0, at->axis->input) - at->first_input);
    const char *x = at->x + ((size_t)at->first_input * p->input_row * cpu_size_of(type));
    void *terms = buffer_at(tasks, 1);
    ulna_cpu_cast_elements(kernels, type, x, p->type, terms, rows * p->input_row);
    if (p->power != 0) {
        raise_sizes(kernels, terms, rows * p->input_row, p->power);
    }
    at->x = terms;
}

static void pool_band(const cpu_tasks *tasks, size_t image, size_t first) {
    const pooling *p = tasks->state;
    const ulna_tensor *x = tasks->layer->inputs[0];
    const size_t size = cpu_element_size(x);
    const size_t outputs = (size_t)p->axes[0].output;
    const size_t rows = ulna_min_size(p->band, outputs - first);
    const bool widens = p->type != x->type || p->power != 0;
    char *y = (char *)tasks->layer->outputs[0]->data +
              (((image * outputs) + first) * p->output_row * size);
    pass at = {.axis = &p->axes[0],
               .outer = 1,
               .inner = p->input_row,
               .x =
                   (const char *)x->data + (image * (size_t)p->axes[0].input * p->input_row * size),
               .first_output = (int64_t)first,
               .end_output = (int64_t)(first + rows)};
    if (widens) {
        widen_band(tasks, &at);
    }
    for (int i = 0; i < p->rank; i++) {
        if (i > 0) {
            const size_t outer = at.outer * (size_t)(at.end_output - at.first_output);
            const size_t inner = p->channels * (i + 1 < p->rank ? (size_t)p->axes[2].input : 1);
            at = (pass){&p->axes[i], outer, inner, at.y, .end_output = p->axes[i].output};
        }
        at.y = i + 1 == p->rank && !widens ? y : buffer_at(tasks, (size_t)i % 2);
        pool_along(tasks, &at);
    }
    void *results = buffer_at(tasks, (size_t)(p->rank - 1) % 2);
    if (p->power != 0) {
        raise_sizes(&tasks->model->kernels, results, rows * p->output_row, 1 / p->power);
    }
    if (widens) {
        ulna_cpu_cast_elements(&tasks->model->kernels, p->type, results, x->type, y,
                               rows * p->output_row);
    }
}

static void run(const cpu_tasks *tasks) {
    const pooling *p = tasks->state;
    for (size_t task = tasks->first; task < tasks->end; task++) {
        pool_band(tasks, task / p->bands, task % p->bands * p->band);
    }
}

const cpu_implementation ulna_cpu_pool_separable = {
    .name = "pool_separable",
    .ops = {ULNA_OP_POOL},
    .supports = supports,
    .plan = plan,
    .run = run,
};
