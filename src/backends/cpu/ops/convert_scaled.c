// Conversions of every other encoding: with scales along an axis or for blocks, of 4 or 32 bits,
// 16-bit floats, and plain integers. A run of elements goes by way of float32, and its quantised
// numbers by way of int32.
#include "backends/cpu/ops/maps.h"
#include "backends/cpu/partition.h"
#include "backends/cpu/registry.h"
#include "semantics/quantized.h"

// A thread's scratch. A task has an even count of elements, so none shares a byte with another.
typedef struct workspace {
    float floats[CPU_TASK_ELEMENTS];
    int32_t stored[CPU_TASK_ELEMENTS];
} workspace;

static bool has_plain_integers(const ulna_tensor *tensor) {
    return ulna_type_is_integer(tensor->type) && cpu_has_whole_bytes(tensor) &&
           !ulna_is_quantized(tensor);
}

// Float32 must hold plain numbers exactly. Quantised ones less their zero points must fit in int32.
static bool can_read(const ulna_tensor *x) {
    if (!ulna_is_quantized(x)) {
        return x->type == ULNA_FLOAT32 || cpu_is_half(x->type) ||
               (has_plain_integers(x) && ulna_type_bits(x->type) <= 16);
    }
    bool has_zero_points = cpu_zero_point(x) != 0;
    for (size_t i = 0; x->type == ULNA_INT32 && i < x->quantization.count; i++) {
        has_zero_points |= ulna_zero_point_at(&x->quantization, i) != 0;
    }
    return ulna_type_bits(x->type) <= 16 || (x->type == ULNA_INT32 && !has_zero_points);
}

static ulna_status supports(const cpu_model *model, const ulna_layer *layer, ulna_error *reason) {
    (void)model;
    (void)reason;
    const ulna_tensor *x = layer->inputs[0];
    const ulna_tensor *y = layer->outputs[0];
    const bool can_write =
        ulna_is_quantized(y)
            ? ulna_type_bits(y->type) <= 16
            : y->type == ULNA_FLOAT32 || y->type == ULNA_FLOAT16 || has_plain_integers(y);
    return cpu_supports_if(can_read(x) && can_write && !ulna_same_encoding(x, y));
}

static ulna_status plan(cpu_plan *plan) {
    const size_t count = ulna_tensor_count(plan->layer->outputs[0]);
    plan->phases[0] = cpu_element_phase(count, count);
    plan->thread_scratch = sizeof(workspace);
    return ULNA_OK;
}

// How many runs like this one, which is whole, have the scales that follow its own.
static size_t runs_alike(const ulna_tensor *tensor, ulna_scale_run run) {
    const ulna_quantization *q = &tensor->quantization;
    const bool is_regular =
        q->count > 1 && !run.step &&
        (q->block_size ? tensor->shape.dims[q->axis] % q->block_size == 0 &&
                             run.length == (size_t)q->block_size
                       : run.length == (size_t)ulna_stride(&tensor->shape, q->axis));
    return is_regular ? q->count - run.first : 1;
}

// `job` says which way, and has its arrays at the first of these elements.
static void scale_elements(const cpu_kernels *kernels, const ulna_tensor *tensor,
                           cpu_element_run elements, cpu_scaling job) {
    const ulna_quantization *q = &tensor->quantization;
    const ulna_range range = ulna_type_range(tensor->type);
    job.low = (int32_t)range.min;
    job.high = (int32_t)range.max;
    job.zero_point = q->zero_point;
    for (size_t done = 0; done < elements.count;) {
        const ulna_scale_run run = ulna_scale_run_at(tensor, elements.first + done);
        job.length = ulna_min_size(run.length, elements.count - done);
        job.runs = ulna_min_size(runs_alike(tensor, run), (elements.count - done) / job.length);
        job.each_element = run.step;
        job.scales = q->count ? q->scales + run.first : &q->scale;
        job.zero_points = q->count && q->zero_points ? q->zero_points + run.first : NULL;
        kernels->scale_runs(&job);
        const size_t count = job.runs * job.length;
        job.floats += count;
        job.stored += count;
        done += count;
    }
}

static void *data_at(const ulna_tensor *tensor, size_t index) {
    return (char *)tensor->data + (index / 2 * (ulna_type_bits(tensor->type) / 4));
}

static void unpack_nibbles(const ulna_tensor *x, cpu_element_run run, int32_t *restrict stored) {
    const uint8_t *restrict pairs = data_at(x, run.first);
    const int32_t sign = x->type == ULNA_INT4 ? 8 : 0;
    for (size_t i = 0; 2 * i < run.count; i++) {
        stored[2 * i] = ((pairs[i] & 15) ^ sign) - sign;
        stored[(2 * i) + 1] = ((pairs[i] >> 4) ^ sign) - sign;
    }
}

static void pack_nibbles(const ulna_tensor *y, cpu_element_run run, int32_t *restrict stored) {
    uint8_t *restrict pairs = data_at(y, run.first);
    if (run.count % 2) {
        stored[run.count] = 0;
    }
    for (size_t i = 0; 2 * i < run.count; i++) {
        pairs[i] = (uint8_t)(((uint32_t)stored[2 * i] & 15) | ((uint32_t)stored[(2 * i) + 1] << 4));
    }
}

static void read_floats(const cpu_tasks *tasks, cpu_element_run run, float *floats) {
    const cpu_kernels *kernels = &tasks->model->kernels;
    const ulna_tensor *x = tasks->layer->inputs[0];
    int32_t *stored = ((workspace *)tasks->thread_scratch)->stored;
    if (!ulna_is_quantized(x)) {
        ulna_cpu_cast_elements(kernels, x->type, data_at(x, run.first), ULNA_FLOAT32, floats,
                               run.count);
        return;
    }
    if (x->type == ULNA_INT32) {
        stored = data_at(x, run.first);
    } else if (ulna_type_bits(x->type) == 4) {
        unpack_nibbles(x, run, stored);
    } else {
        ulna_cpu_cast_elements(kernels, x->type, data_at(x, run.first), ULNA_INT32, stored,
                               run.count);
    }
    scale_elements(kernels, x, run, (cpu_scaling){floats, stored});
}

static void write_floats(const cpu_tasks *tasks, cpu_element_run run, float *floats) {
    const cpu_kernels *kernels = &tasks->model->kernels;
    const ulna_tensor *y = tasks->layer->outputs[0];
    int32_t *stored = ((workspace *)tasks->thread_scratch)->stored;
    if (has_plain_integers(y)) {
        float *rounded = ((workspace *)tasks->thread_scratch)->floats;
        kernels->unary(&(ulna_unary_desc){ULNA_ROUND}, floats, rounded, run.count);
        ulna_cpu_cast_elements(kernels, ULNA_FLOAT32, rounded, y->type, data_at(y, run.first),
                               run.count);
        return;
    }
    if (!ulna_is_quantized(y)) {
        kernels->from_floats(&(cpu_cast){floats, data_at(y, run.first), run.count, y->type, true});
        return;
    }
    scale_elements(kernels, y, run, (cpu_scaling){floats, stored, .quantizes = true});
    if (ulna_type_bits(y->type) == 4) {
        pack_nibbles(y, run, stored);
    } else {
        ulna_cpu_cast_elements(kernels, ULNA_INT32, stored, y->type, data_at(y, run.first),
                               run.count);
    }
}

static void run(const cpu_tasks *tasks) {
    const ulna_tensor *x = tasks->layer->inputs[0];
    const ulna_tensor *y = tasks->layer->outputs[0];
    const size_t count = ulna_tensor_count(y);
    for (size_t task = tasks->first; task < tasks->end; task++) {
        const size_t first = task * CPU_TASK_ELEMENTS;
        const cpu_element_run run = {first, ulna_min_size(CPU_TASK_ELEMENTS, count - first)};
        float *floats = ((workspace *)tasks->thread_scratch)->floats;
        if (x->type == ULNA_FLOAT32) {
            floats = data_at(x, first);
        } else {
            floats = y->type == ULNA_FLOAT32 ? data_at(y, first) : floats;
            read_floats(tasks, run, floats);
        }
        if (y->type != ULNA_FLOAT32) {
            write_floats(tasks, run, floats);
        }
    }
}

const cpu_implementation ulna_cpu_convert_scaled = {
    .name = "convert_scaled",
    .ops = {ULNA_OP_CONVERT},
    .supports = supports,
    .plan = plan,
    .run = run,
};
