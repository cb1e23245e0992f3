// Quantised arithmetic that has no integer formula, and so is defined on the real values. Float32
// gives the bits of `ref` for these functions.
#include "backends/cpu/ops/real_values.h"
#include "backends/cpu/partition.h"
#include "backends/cpu/registry.h"

enum { PIECE = 2048 }; // elements: three operands of floats fill half the level-1 cache

static ulna_binary_function function_of(const ulna_layer *layer) {
    return ((const ulna_binary_desc *)layer->desc)->function;
}

static ulna_status supports(const cpu_model *model, const ulna_layer *layer, ulna_error *reason) {
    (void)model;
    (void)reason;
    const ulna_binary_function function = function_of(layer);
    const bool is_exact = function == ULNA_DIV || function == ULNA_MIN || function == ULNA_MAX ||
                          function == ULNA_SQUARED_DIFFERENCE || function == ULNA_PRELU;
    return cpu_supports_if(
        is_exact && cpu_has_real_values(layer->inputs[0]) &&
        cpu_has_real_values(layer->inputs[1]) && cpu_has_real_values(layer->outputs[0]) &&
        cpu_element_size(layer->inputs[0]) == cpu_element_size(layer->outputs[0]));
}

static ulna_status plan(cpu_plan *plan) {
    cpu_walk *walk = ulna_cpu_reserve_state(plan, sizeof *walk);
    ULNA_NEED_MEMORY(walk, plan->error);
    ulna_cpu_walk_layer(walk, plan->layer, PIECE);
    plan->phases[0] = (cpu_phase){walk->tasks, ulna_tensor_count(plan->layer->outputs[0])};
    plan->thread_scratch = sizeof(float) * 3 * PIECE;
    plan->step->in_place_inputs = CPU_EITHER_INPUT;
    return ULNA_OK;
}

// An operand has no gaps within a piece, whichever way it is broadcast.
static cpu_operand dequantize(const cpu_kernels *kernels, const ulna_tensor *like,
                              cpu_operand stored, const cpu_block *piece, float *to) {
    const size_t count = ((piece->rows - 1) * stored.stride) + (stored.step ? piece->columns : 1);
    cpu_dequantize(kernels, like, stored.data, cpu_scale(like), to, count);
    return (cpu_operand){to, stored.step, stored.stride};
}

static void run(const cpu_tasks *tasks) {
    const cpu_kernels *kernels = &tasks->model->kernels;
    const ulna_layer *layer = tasks->layer;
    const ulna_tensor *y = layer->outputs[0];
    float(*floats)[PIECE] = tasks->thread_scratch;
    for (size_t task = tasks->first; task < tasks->end; task++) {
        const cpu_pairs stored = ulna_cpu_piece_pairs(tasks->state, layer, y->data, task);
        const cpu_block *piece = &stored.y;
        const cpu_pairs reals = {dequantize(kernels, layer->inputs[0], stored.a, piece, floats[0]),
                                 dequantize(kernels, layer->inputs[1], stored.b, piece, floats[1]),
                                 {floats[2], piece->rows, piece->columns, piece->columns}};
        kernels->binary(function_of(layer), &reals);
        cpu_quantize(kernels, floats[2], cpu_scale(y), y, piece->data,
                     piece->rows * piece->columns);
    }
}

const cpu_implementation ulna_cpu_binary_dequantized = {
    .name = "binary_dequantized",
    .ops = {ULNA_OP_BINARY},
    .supports = supports,
    .plan = plan,
    .run = run,
};
