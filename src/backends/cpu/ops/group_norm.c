// Float32 group and instance normalisation: each channel's statistics, then each group's, then the
// output. The shared scratch has a mean and a spread for each channel of each image.
#include "backends/cpu/ops/lines.h"
#include "backends/cpu/registry.h"

#include <math.h>
#include <string.h>
#include <ulna/ops/normalizing.h>

enum { CHANNELS, GROUPS, OUTPUT };
enum { PIECE = 2048 };

static ulna_status supports(const cpu_model *model, const ulna_layer *layer, ulna_error *reason) {
    (void)model;
    (void)reason;
    return cpu_is_float32(layer, 3) ? ULNA_OK : ULNA_UNSUPPORTED;
}

static cpu_lines lines_of(const ulna_layer *layer) {
    const ulna_shape *shape = &layer->inputs[0]->shape;
    return cpu_lines_over(shape, 1, shape->rank - 1);
}

static size_t pixels_in_piece(const cpu_lines *lines) {
    return ulna_divide_up(PIECE, lines->inner);
}

static ulna_status plan(cpu_plan *plan) {
    const cpu_lines lines = lines_of(plan->step->layer);
    const size_t count = ulna_tensor_count(plan->step->layer->inputs[0]);
    plan->phases[CHANNELS] = (cpu_phase){cpu_bundle_count(&lines), count / 2};
    plan->phases[GROUPS] = (cpu_phase){lines.outer, lines.outer * lines.inner * 10};
    plan->phases[OUTPUT] =
        (cpu_phase){lines.outer * ulna_divide_up(lines.length, pixels_in_piece(&lines)), count / 2};
    plan->shared_scratch = ulna_size_mul(lines.outer * lines.inner, 2 * sizeof(float));
    plan->step->in_place_inputs = 1;
    return ULNA_OK;
}

static float *spreads_of(const cpu_tasks *tasks, const cpu_lines *lines) {
    return (float *)tasks->shared_scratch + (lines->outer * lines->inner);
}

static void measure_channels(const cpu_tasks *tasks, const cpu_lines *lines, size_t task) {
    const cpu_bundle bundle = cpu_bundle_at(lines, task);
    cpu_fold fold =
        cpu_fold_of(lines, &bundle, tasks->layer->inputs[0]->data, tasks->shared_scratch);
    fold.scale = 1 / (float)lines->length;
    tasks->model->kernels.fold(&fold);
    fold.y = memcpy(spreads_of(tasks, lines) + bundle.reduced_start, fold.y,
                    bundle.width * sizeof(float));
    fold.folding = CPU_SQUARED_DEVIATIONS;
    tasks->model->kernels.fold(&fold);
}

// Replaces each channel's mean by its group's, and its variance by the factor that it needs.
static void join_groups(const cpu_tasks *tasks, const cpu_lines *lines, size_t image) {
    const ulna_group_norm_desc *desc = tasks->layer->desc;
    const ulna_tensor *scale = tasks->layer->inputs[1];
    const size_t scale_step = scale && ulna_tensor_count(scale) > 1;
    const size_t members = desc->groups ? lines->inner / (size_t)desc->groups : 1;
    float *means = (float *)tasks->shared_scratch + (image * lines->inner);
    float *spreads = spreads_of(tasks, lines) + (image * lines->inner);
    for (size_t first = 0; first < lines->inner; first += members) {
        double sum = 0;
        for (size_t c = first; c < first + members; c++) {
            sum += means[c];
        }
        const double mean = sum / (double)members;
        sum = 0;
        for (size_t c = first; c < first + members; c++) {
            sum += spreads[c] + ((means[c] - mean) * (means[c] - mean));
        }
        const double divisor = sqrt((sum / (double)members) + desc->epsilon);
        const float factor = divisor == 0 ? 0 : (float)(1 / divisor);
        for (size_t c = first; c < first + members; c++) {
            means[c] = (float)mean;
            spreads[c] = scale ? factor * ((const float *)scale->data)[c * scale_step] : factor;
        }
    }
}

static void store_piece(const cpu_tasks *tasks, const cpu_lines *lines, size_t task) {
    const cpu_kernels *kernels = &tasks->model->kernels;
    const ulna_tensor *bias = tasks->layer->inputs[2];
    const size_t pixels = pixels_in_piece(lines);
    const size_t pieces = ulna_divide_up(lines->length, pixels);
    const size_t image = task / pieces;
    const size_t first = task % pieces * pixels;
    const size_t start = ((image * lines->length) + first) * lines->inner;
    cpu_pairs pairs = {{(const float *)tasks->layer->inputs[0]->data + start, 1, lines->inner},
                       {(const float *)tasks->shared_scratch + (image * lines->inner), 1, 0},
                       {(float *)tasks->layer->outputs[0]->data + start,
                        ulna_min_size(pixels, lines->length - first), lines->inner, lines->inner}};
    kernels->binary(ULNA_SUB, &pairs);
    pairs.a.data = pairs.y.data;
    pairs.b.data = spreads_of(tasks, lines) + (image * lines->inner);
    kernels->binary(ULNA_MUL, &pairs);
    if (bias) {
        pairs.b = (cpu_operand){bias->data, ulna_tensor_count(bias) > 1, 0};
        kernels->binary(ULNA_ADD, &pairs);
    }
}

static void run(const cpu_tasks *tasks) {
    static void (*const phases[])(const cpu_tasks *, const cpu_lines *, size_t) = {
        [CHANNELS] = measure_channels, [GROUPS] = join_groups, [OUTPUT] = store_piece};
    const cpu_lines lines = lines_of(tasks->layer);
    for (size_t task = tasks->first; task < tasks->end; task++) {
        phases[tasks->phase](tasks, &lines, task);
    }
}

const cpu_implementation ulna_cpu_group_norm = {
    .name = "group_norm",
    .ops = {ULNA_OP_GROUP_NORM},
    .supports = supports,
    .plan = plan,
    .run = run,
};
