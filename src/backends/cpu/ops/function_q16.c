// Unary functions and requantisation with int16 on either side, which have the bits of `ref`:
//
//   - A function that is one IEEE operation runs in float32.
//   - Sigmoid and tanh do too, and the few results near a rounding boundary are computed again.
//   - Any other is computed in double, one element at a time.
//
// For a large tensor that is done beforehand, for all 65,536 inputs.
//
//     packed, for table_q16: int16 [the input's bits]
#include "backends/cpu/ops/real_values.h"
#include "backends/cpu/partition.h"
#include "backends/cpu/registry.h"
#include "semantics/unary.h"

enum { CHUNK = 512, TABLE_LENGTH = 1 << 16 };

// The kernels' sigmoid and tanh are within 1.4e-7 of the true ones, and applying this rounds twice.
#define MARGIN 5e-7F

typedef enum method { EXACT, CHECKED, SCALAR } method;

// For an element. A table's are those of a load from the level-2 cache, among others in flight.
static const size_t cycles_of[] = {[EXACT] = 1, [CHECKED] = 6, [SCALAR] = 50};
#define TABLE_CYCLES 2
// A table takes 128 KiB and a millisecond to make, so it has to save some 30 us in each run.
#define CYCLES_WORTH_A_TABLE 100000

// NULL for a Convert layer.
static const ulna_unary_desc *function_of(const ulna_layer *layer) {
    return layer->op == ULNA_OP_UNARY ? layer->desc : NULL;
}

static method method_of(const ulna_layer *layer) {
    switch (function_of(layer) ? function_of(layer)->function : ULNA_ABS) {
    case ULNA_ABS:
    case ULNA_NEG:
    case ULNA_SQUARE:
    case ULNA_SQRT:
    case ULNA_RELU:
    case ULNA_CLAMP:
    case ULNA_LEAKY_RELU:
        return EXACT;
    case ULNA_SIGMOID:
    case ULNA_TANH:
        return layer->outputs[0]->type == ULNA_INT16 ? CHECKED : SCALAR;
    default:
        return SCALAR;
    }
}

// Quantising never decreases, so a result is right if both ends of its margin give it.
static void compute_checked(const cpu_kernels *kernels, const ulna_layer *layer, const float *reals,
                            int16_t *to, size_t count) {
    const ulna_tensor *y = layer->outputs[0];
    float values[CHUNK];
    int16_t highest[CHUNK];
    kernels->unary(layer->desc, reals, values, count);
    kernels->unary(&(ulna_unary_desc){ULNA_LINEAR, 1, MARGIN}, values, values, count);
    cpu_quantize(kernels, values, cpu_scale(y), y, highest, count);
    kernels->unary(&(ulna_unary_desc){ULNA_LINEAR, 1, -2 * MARGIN}, values, values, count);
    cpu_quantize(kernels, values, cpu_scale(y), y, to, count);
    uint16_t doubtful[CHUNK];
    size_t doubts = 0;
    for (size_t i = 0; i < count; i++) {
        doubtful[doubts] = (uint16_t)i;
        doubts += to[i] != highest[i];
    }
    for (size_t i = 0; i < doubts; i++) {
        values[i] = (float)ulna_unary_value(layer->desc, reals[doubtful[i]]);
    }
    cpu_quantize(kernels, values, cpu_scale(y), y, highest, doubts);
    for (size_t i = 0; i < doubts; i++) {
        to[doubtful[i]] = highest[i];
    }
}

// Up to CHUNK elements. `to` may be `from`.
static void compute(const cpu_kernels *kernels, const ulna_layer *layer, const void *from, void *to,
                    size_t count) {
    const method how = method_of(layer);
    float reals[CHUNK];
    cpu_dequantize(kernels, layer->inputs[0], from, cpu_scale(layer->inputs[0]), reals, count);
    if (how == CHECKED) {
        compute_checked(kernels, layer, reals, to, count);
        return;
    }
    if (how == EXACT && function_of(layer)) {
        kernels->unary(layer->desc, reals, reals, count);
    }
    for (size_t i = 0; how == SCALAR && i < count; i++) {
        reals[i] = (float)ulna_unary_value(layer->desc, reals[i]);
    }
    cpu_quantize(kernels, reals, cpu_scale(layer->outputs[0]), layer->outputs[0], to, count);
}

static ulna_status supports(const cpu_model *model, const ulna_layer *layer, ulna_error *reason) {
    (void)model;
    (void)reason;
    return cpu_supports_if(cpu_has_real_values(layer->inputs[0]) &&
                           cpu_has_real_values(layer->outputs[0]));
}

static ulna_status plan_with(cpu_plan *plan, size_t cycles) {
    const ulna_tensor *y = plan->layer->outputs[0];
    plan->phases[0] = cpu_element_phase(ulna_tensor_count(y), ulna_tensor_count(y) * cycles);
    plan->step->in_place_inputs = plan->layer->inputs[0]->type == y->type ? CPU_FIRST_INPUT : 0;
    return ULNA_OK;
}

static ulna_status plan(cpu_plan *plan) {
    return plan_with(plan, cycles_of[method_of(plan->layer)]);
}

static void run(const cpu_tasks *tasks) {
    const ulna_tensor *x = tasks->layer->inputs[0];
    const ulna_tensor *y = tasks->layer->outputs[0];
    const cpu_element_run all = cpu_elements_of(tasks, ulna_tensor_count(y));
    for (size_t i = all.first, end = i + all.count; i < end; i += CHUNK) {
        compute(&tasks->model->kernels, tasks->layer,
                (const char *)x->data + (i * cpu_element_size(x)),
                (char *)y->data + (i * cpu_element_size(y)), ulna_min_size(CHUNK, end - i));
    }
}

const cpu_implementation ulna_cpu_function_q16 = {
    .name = "function_q16",
    .ops = {ULNA_OP_UNARY, ULNA_OP_CONVERT},
    .supports = supports,
    .plan = plan,
    .run = run,
};

// ---- Tables

static ulna_status supports_table(const cpu_model *model, const ulna_layer *layer,
                                  ulna_error *reason) {
    return cpu_is_all(ULNA_INT16, layer, 1) ? supports(model, layer, reason) : ULNA_UNSUPPORTED;
}

static bool is_worth_a_table(const cpu_model *model, const ulna_layer *layer) {
    (void)model;
    const int64_t count = ulna_shape_count(&layer->inputs[0]->typical_shape);
    const size_t cycles = cycles_of[method_of(layer)];
    return cycles > TABLE_CYCLES &&
           (count < 0 || (size_t)count >= CYCLES_WORTH_A_TABLE / (cycles - TABLE_CYCLES));
}

static size_t table_size(const cpu_model *model, const ulna_layer *layer) {
    (void)model;
    (void)layer;
    return TABLE_LENGTH * sizeof(int16_t);
}

static ulna_status prepare_table(cpu_preparation *job) {
    uint16_t *table = job->packed;
    for (size_t i = 0; i < TABLE_LENGTH; i++) {
        table[i] = (uint16_t)i;
    }
    for (size_t i = 0; i < TABLE_LENGTH; i += CHUNK) {
        compute(&job->model->kernels, job->layer, table + i, table + i, CHUNK);
    }
    return ULNA_OK;
}

static ulna_status plan_table(cpu_plan *plan) {
    return plan_with(plan, TABLE_CYCLES);
}

static void run_table(const cpu_tasks *tasks) {
    const uint16_t *table = tasks->packed;
    const uint16_t *x = tasks->layer->inputs[0]->data;
    uint16_t *y = tasks->layer->outputs[0]->data;
    const cpu_element_run all = cpu_elements_of(tasks, ulna_tensor_count(tasks->layer->outputs[0]));
#pragma GCC unroll 8
    for (size_t i = all.first; i < all.first + all.count; i++) {
        y[i] = table[x[i]];
    }
}

const cpu_implementation ulna_cpu_table_q16 = {
    .name = "table_q16",
    .ops = {ULNA_OP_UNARY},
    .supports = supports_table,
    .is_preferred = is_worth_a_table,
    .packed_size = table_size,
    .prepare = prepare_table,
    .plan = plan_table,
    .run = run_table,
};
