// Quantising float32 to 8 bits, and dequantising.
#include "backends/cpu/integer/kinds.h"

enum { TASK_ELEMENTS = 2048 };

static ulna_status supports(const cpu_model *model, const ulna_layer *layer, ulna_error *reason) {
    (void)model;
    (void)reason;
    if (layer->op != ULNA_OP_CONVERT) {
        return ULNA_UNSUPPORTED;
    }
    const ulna_tensor *x = layer->inputs[0];
    const ulna_tensor *y = layer->outputs[0];
    const bool is_between = x->type == ULNA_FLOAT32
                                ? cpu_is_quantized_bytes(y)
                                : cpu_is_quantized_bytes(x) && y->type == ULNA_FLOAT32;
    return is_between ? ULNA_OK : ULNA_UNSUPPORTED;
}

static bool fits(const cpu_model *model, const ulna_layer *layer, ulna_bytes packed) {
    (void)packed;
    return supports(model, layer, NULL) == ULNA_OK;
}

static ulna_status plan_step(const cpu_model *model, ulna_step *step, cpu_plan *plan,
                             ulna_error *error) {
    (void)model;
    (void)error;
    const size_t count = ulna_tensor_count(step->layer->outputs[0]);
    plan->phases[0] = (cpu_phase){ulna_divide_up(count, TASK_ELEMENTS), count / 2};
    return ULNA_OK;
}

static void run(const cpu_tasks *tasks) {
    const cpu_integer_kernels *kernels = &tasks->model->kernels.integer;
    const ulna_tensor *x = tasks->layer->inputs[0];
    const ulna_tensor *y = tasks->layer->outputs[0];
    const size_t first = tasks->first * TASK_ELEMENTS;
    const size_t count = ulna_min_size(tasks->end * TASK_ELEMENTS, ulna_tensor_count(y)) - first;
    if (x->type == ULNA_FLOAT32) {
        kernels->quantize((const float *)x->data + first, cpu_scale(y), cpu_rounding_of(y),
                          (uint8_t *)y->data + first, count);
    } else {
        kernels->dequantize((const uint8_t *)x->data + first, cpu_scale(x), cpu_rounding_of(x),
                            (float *)y->data + first, count);
    }
}

const cpu_kind ulna_cpu_int_convert = {
    "convert_q8", ULNA_OP_CONVERT, supports, .fits = fits, .plan = plan_step, .run = run,
};
