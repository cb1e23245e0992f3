// Softmax along the last axis, from int16 or from 8 bits to int16. A thread's scratch has the
// weights of a line.
//
//     packed: ulna_word_softmax_tables, or the table of 8 bits
#include "backends/cpu/ops/real_values.h"
#include "backends/cpu/registry.h"
#include "semantics/quantized.h"

#include <ulna/ops/normalizing.h>

static ulna_status supports(const cpu_model *model, const ulna_layer *layer, ulna_error *reason) {
    (void)model;
    const ulna_tensor *x = layer->inputs[0];
    const ulna_tensor *y = layer->outputs[0];
    const ulna_softmax_desc *desc = layer->desc;
    ULNA_TRY(cpu_supports_if(cpu_has_real_values(x) && cpu_has_real_values(y) &&
                             (x->type == ULNA_INT16 || y->type == ULNA_INT16)));
    if (desc->log || desc->beta < 0 || !cpu_can_round(1 / cpu_scale(y))) {
        return ULNA_FAIL(reason, ULNA_UNSUPPORTED, "this 16-bit softmax has no table of weights");
    }
    if (x->shape.rank < 1 || !cpu_is_last_axis(x, desc->axis)) {
        return ULNA_FAIL(reason, ULNA_UNSUPPORTED,
                         "the 16-bit kernel only works along the last axis");
    }
    return ULNA_OK;
}

static size_t packed_size(const cpu_model *model, const ulna_layer *layer) {
    (void)model;
    (void)layer;
    return sizeof(ulna_word_softmax_tables);
}

static ulna_status prepare(cpu_preparation *job) {
    const ulna_tensor *x = job->layer->inputs[0];
    const float beta = ((const ulna_softmax_desc *)job->layer->desc)->beta;
    if (cpu_is_8_bits(x)) {
        ulna_softmax_table(cpu_scale(x), beta, job->packed);
    } else {
        ulna_fill_word_softmax_tables(cpu_scale(x), beta, job->packed);
    }
    return ULNA_OK;
}

static ulna_status plan(cpu_plan *plan) {
    const ulna_tensor *x = plan->layer->inputs[0];
    const size_t lines = ulna_tensor_count(x) / ulna_row_length(x);
    plan->phases[0] = (cpu_phase){lines, (lines * 60) + (4 * ulna_tensor_count(x))};
    plan->thread_scratch = ulna_size_mul(ulna_row_length(x), sizeof(float));
    return ULNA_OK;
}

// Each returns the sum of the weights.
static uint64_t weigh_words(const ulna_word_softmax_tables *tables, const int16_t *line,
                            size_t length, float *weights) {
    int32_t largest = INT16_MIN;
    for (size_t i = 0; i < length; i++) {
        largest = line[i] > largest ? line[i] : largest;
    }
    uint64_t sum = 0;
    for (size_t i = 0; i < length; i++) {
        weights[i] = ulna_word_softmax_weight(tables, (uint32_t)(largest - line[i]));
        sum += ulna_whole_softmax_weight(weights[i]);
    }
    return sum;
}

static uint64_t weigh_bytes(const uint32_t *table, const uint8_t *line, uint8_t flip, size_t length,
                            float *weights) {
    int32_t largest = 0;
    for (size_t i = 0; i < length; i++) {
        largest = (line[i] ^ flip) > largest ? line[i] ^ flip : largest;
    }
    uint64_t sum = 0;
    for (size_t i = 0; i < length; i++) {
        const uint32_t weight = table[largest - (line[i] ^ flip)];
        weights[i] = (float)weight;
        sum += weight;
    }
    return sum;
}

static void run(const cpu_tasks *tasks) {
    const cpu_kernels *kernels = &tasks->model->kernels;
    const ulna_tensor *x = tasks->layer->inputs[0];
    const ulna_tensor *y = tasks->layer->outputs[0];
    const size_t length = ulna_row_length(x);
    float *weights = tasks->thread_scratch;
    for (size_t start = tasks->first * length; start < tasks->end * length; start += length) {
        const void *line = (const char *)x->data + (start * cpu_element_size(x));
        const uint64_t sum = cpu_is_8_bits(x)
                                 ? weigh_bytes(tasks->packed, line, cpu_flip(x), length, weights)
                                 : weigh_words(tasks->packed, line, length, weights);
        const ulna_unary_desc to_steps = {ULNA_LINEAR, ulna_softmax_factor(sum, cpu_scale(y))};
        kernels->unary(&to_steps, weights, weights, length);
        cpu_quantize(kernels, weights, 1, y, (char *)y->data + (start * cpu_element_size(y)),
                     length);
    }
}

const cpu_implementation ulna_cpu_softmax_q16 = {
    .name = "softmax_q16",
    .ops = {ULNA_OP_SOFTMAX},
    .supports = supports,
    .packed_size = packed_size,
    .prepare = prepare,
    .plan = plan,
    .run = run,
};
