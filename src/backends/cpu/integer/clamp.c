#include "backends/cpu/integer/clamp.h"

#include "backends/cpu/integer/kinds.h"
#include "base/unary.h"

enum { TASK_ELEMENTS = 2048 };

// With a moderate scale, a number that is dequantised and quantised again stays as it is.
bool ulna_cpu_only_clamps(const ulna_layer *layer, const ulna_tensor *x) {
    const ulna_unary_desc *desc = layer->desc;
    return layer->op == ULNA_OP_UNARY && layer->inputs[0] == x &&
           (desc->function == ULNA_RELU || desc->function == ULNA_CLAMP) &&
           ulna_type_bits(x->type) <= 16 && cpu_has_one_scale(x) && cpu_scale(x) > 0x1p-100F &&
           cpu_scale(x) < 0x1p100F && ulna_same_encoding(x, layer->outputs[0]);
}

ulna_range ulna_cpu_clamp_bounds(const ulna_layer *layer) {
    const ulna_tensor *y = layer->outputs[0];
    const ulna_range whole = ulna_type_range(y->type);
    return (ulna_range){ulna_unary_stored(layer->desc, y, y, whole.min),
                        ulna_unary_stored(layer->desc, y, y, whole.max)};
}

static ulna_status supports(const cpu_model *model, const ulna_layer *layer, ulna_error *reason) {
    (void)model;
    (void)reason;
    return layer->outputs[0]->type == ULNA_INT16 &&
                   ulna_cpu_only_clamps(layer, ulna_optional_input(layer, 0))
               ? ULNA_OK
               : ULNA_UNSUPPORTED;
}

static ulna_status plan_step(const cpu_model *model, ulna_step *step, cpu_plan *plan,
                             ulna_error *error) {
    (void)model;
    (void)error;
    const size_t count = ulna_tensor_count(step->layer->outputs[0]);
    plan->phases[0] = (cpu_phase){ulna_divide_up(count, TASK_ELEMENTS), 2 * count};
    step->in_place_inputs = 1;
    return ULNA_OK;
}

static void run(const cpu_tasks *tasks) {
    const ulna_range bounds = ulna_cpu_clamp_bounds(tasks->layer);
    const int16_t *x = tasks->layer->inputs[0]->data;
    int16_t *y = tasks->layer->outputs[0]->data;
    const size_t end =
        ulna_min_size(tasks->end * TASK_ELEMENTS, ulna_tensor_count(tasks->layer->outputs[0]));
    for (size_t i = tasks->first * TASK_ELEMENTS; i < end; i++) {
        y[i] = (int16_t)ulna_clamp_int(x[i], bounds.min, bounds.max);
    }
}

const cpu_kind ulna_cpu_int16_clamp = {
    "clamp_q16", ULNA_OP_UNARY, supports, .plan = plan_step, .run = run,
};
