// DetectionPostProcess. Threads find each box's best score, which is most of the work; then one
// makes the choices of semantics/detection.h.
#include "semantics/detection.h"
#include "backends/cpu/registry.h"

enum { BEST_SCORES, CHOICES };
enum { SCORES = 1, TASK_BOXES = 256, MAX_CLASSES = 1 << 16 };

static ulna_status supports(const cpu_model *model, const ulna_layer *layer, ulna_error *reason) {
    (void)model;
    (void)reason;
    bool fits = ((const ulna_detection_postprocess_desc *)layer->desc)->classes <= MAX_CLASSES;
    for (size_t i = 0; fits && i < layer->input_count; i++) {
        const ulna_tensor *x = layer->inputs[i];
        fits = x->type == ULNA_FLOAT32 || (cpu_is_quantized_bytes(x) && cpu_scale(x) > 0);
    }
    return cpu_supports_if(fits);
}

// Over the whole batch.
static size_t box_count(const ulna_layer *layer) {
    const int64_t *dims = layer->inputs[SCORES]->shape.dims;
    return (size_t)(dims[0] * dims[1]);
}

static ulna_status plan(cpu_plan *plan) {
    const ulna_layer *layer = plan->layer;
    const size_t boxes = box_count(layer);
    plan->phases[BEST_SCORES] = (cpu_phase){ulna_divide_up(boxes, TASK_BOXES),
                                            ulna_tensor_count(layer->inputs[SCORES]) / 4};
    plan->phases[CHOICES] = (cpu_phase){1};
    plan->shared_scratch = ulna_size_add(ulna_round_up(boxes * sizeof(float), ULNA_CACHE_LINE),
                                         ulna_detection_scratch_size(layer->desc, layer->inputs));
    return ULNA_OK;
}

static double real_at(const ulna_tensor *tensor, size_t index) {
    if (tensor->type == ULNA_FLOAT32) {
        return ((const float *)tensor->data)[index];
    }
    const cpu_rounding encoding = cpu_rounding_of(tensor);
    const int steps =
        (((const uint8_t *)tensor->data)[index] ^ encoding.flip) - encoding.zero_point;
    return (float)steps * cpu_scale(tensor);
}

static void find_best_scores(const cpu_tasks *tasks, size_t first) {
    const cpu_kernels *kernels = &tasks->model->kernels;
    const ulna_tensor *scores = tasks->layer->inputs[SCORES];
    const size_t classes =
        (size_t)((const ulna_detection_postprocess_desc *)tasks->layer->desc)->classes;
    const size_t stride = (size_t)scores->shape.dims[2];
    const size_t start = ((first + 1) * stride) - classes; // past any background
    const size_t count = ulna_min_size(TASK_BOXES, box_count(tasks->layer) - first);
    float *best = (float *)tasks->shared_scratch + first;
    if (scores->type == ULNA_FLOAT32) {
        kernels->of_type[ULNA_FLOAT32].fold(&(cpu_line_fold){
            CPU_MAX, (const float *)scores->data + start, best, 1, classes, 1, {count, stride, 1}});
        return;
    }
    uint32_t places[TASK_BOXES];
    const cpu_block lines = {(uint8_t *)scores->data + start, count, classes, stride};
    kernels->find_largest(&lines, cpu_flip(scores), false, places);
    for (size_t i = 0; i < count; i++) {
        best[i] = (float)real_at(scores, start + (i * stride) + places[i]);
    }
}

static void run(const cpu_tasks *tasks) {
    const ulna_layer *layer = tasks->layer;
    if (tasks->phase == CHOICES) {
        const size_t offset = ulna_round_up(box_count(layer) * sizeof(float), ULNA_CACHE_LINE);
        char *scratch = tasks->shared_scratch;
        ulna_detect(&(ulna_detection){layer->desc, layer->inputs, layer->outputs, real_at,
                                      tasks->shared_scratch, scratch ? scratch + offset : NULL});
        return;
    }
    for (size_t task = tasks->first; task < tasks->end; task++) {
        find_best_scores(tasks, task * TASK_BOXES);
    }
}

const cpu_implementation ulna_cpu_detection = {
    .name = "detection",
    .ops = {ULNA_OP_DETECTION_POSTPROCESS},
    .supports = supports,
    .plan = plan,
    .run = run,
};
