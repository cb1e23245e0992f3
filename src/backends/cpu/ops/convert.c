// Conversions between float32 and float16, or 8 or 16 bits with one scale.
#include "backends/cpu/partition.h"
#include "backends/cpu/registry.h"

static ulna_status supports_bytes(const cpu_model *model, const ulna_layer *layer,
                                  ulna_error *reason) {
    (void)model;
    (void)reason;
    const ulna_tensor *x = layer->inputs[0];
    const ulna_tensor *y = layer->outputs[0];
    const bool is_between = x->type == ULNA_FLOAT32
                                ? cpu_is_quantized_bytes(y)
                                : cpu_is_quantized_bytes(x) && y->type == ULNA_FLOAT32;
    return cpu_supports_if(is_between);
}

static ulna_status plan(cpu_plan *plan) {
    const size_t count = ulna_tensor_count(plan->layer->outputs[0]);
    plan->phases[0] = cpu_element_phase(count, count / 2);
    return ULNA_OK;
}

static void run_bytes(const cpu_tasks *tasks) {
    const cpu_kernels *kernels = &tasks->model->kernels;
    const ulna_tensor *x = tasks->layer->inputs[0];
    const ulna_tensor *y = tasks->layer->outputs[0];
    const cpu_element_run run = cpu_elements_of(tasks, ulna_tensor_count(y));
    if (x->type == ULNA_FLOAT32) {
        kernels->quantize((const float *)x->data + run.first, cpu_scale(y), cpu_rounding_of(y),
                          (uint8_t *)y->data + run.first, run.count);
    } else {
        kernels->dequantize((const uint8_t *)x->data + run.first, cpu_scale(x), cpu_rounding_of(x),
                            (float *)y->data + run.first, run.count);
    }
}

const cpu_implementation ulna_cpu_convert_q8 = {
    .name = "convert_q8",
    .ops = {ULNA_OP_CONVERT},
    .supports = supports_bytes,
    .plan = plan,
    .run = run_bytes,
};

static ulna_status supports_words(const cpu_model *model, const ulna_layer *layer,
                                  ulna_error *reason) {
    (void)model;
    (void)reason;
    const ulna_tensor *x = layer->inputs[0];
    const ulna_tensor *y = layer->outputs[0];
    const ulna_tensor *other = x->type == ULNA_FLOAT32 ? y : x;
    const bool has_kernel =
        other->type == ULNA_FLOAT16 || (other->type == ULNA_INT16 && cpu_has_one_scale(other));
    return cpu_supports_if(has_kernel && (x->type == ULNA_FLOAT32 || y->type == ULNA_FLOAT32));
}

static void run_words(const cpu_tasks *tasks) {
    const cpu_kernels *kernels = &tasks->model->kernels;
    const ulna_layer *layer = tasks->layer;
    const bool widens = layer->outputs[0]->type == ULNA_FLOAT32;
    const ulna_tensor *floats = widens ? layer->outputs[0] : layer->inputs[0];
    const ulna_tensor *other = widens ? layer->inputs[0] : layer->outputs[0];
    const cpu_element_run run = cpu_elements_of(tasks, ulna_tensor_count(other));
    const cpu_cast cast = {(float *)floats->data + run.first,
                           (char *)other->data + (run.first * cpu_element_size(other)),
                           run.count,
                           other->type,
                           true,
                           cpu_scale(other),
                           cpu_zero_point(other)};
    (widens ? kernels->to_floats : kernels->from_floats)(&cast);
}

const cpu_implementation ulna_cpu_convert = {
    .name = "convert",
    .ops = {ULNA_OP_CONVERT},
    .supports = supports_words,
    .plan = plan,
    .run = run_words,
};
