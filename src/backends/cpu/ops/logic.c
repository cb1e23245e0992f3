// Binary layers that make masks and indexes: comparisons, logic, and arithmetic on plain integers.
#include "backends/cpu/partition.h"
#include "backends/cpu/registry.h"

enum { OUTPUT, OPERAND_COUNT = 3, PIECE = 1024 };

// The kernels only have "less", so "greater" takes its operands the other way round.
static ulna_binary_function function_of(const ulna_layer *layer, bool *swaps) {
    const ulna_binary_function function = ((const ulna_binary_desc *)layer->desc)->function;
    *swaps = function == ULNA_GREATER || function == ULNA_GREATER_EQUAL;
    return !*swaps ? function : (function == ULNA_GREATER ? ULNA_LESS : ULNA_LESS_EQUAL);
}

static ulna_status supports(const cpu_model *model, const ulna_layer *layer, ulna_error *reason) {
    (void)reason;
    const ulna_tensor *a = layer->inputs[0];
    const ulna_tensor *y = layer->outputs[0];
    cpu_logic *kernel = model->kernels.logic[a->type];
    bool swaps = false;
    const bool is_plain = !ulna_is_quantized(a) && ulna_same_encoding(a, layer->inputs[1]) &&
                          (y->type == ULNA_BOOL || ulna_same_encoding(a, y));
    return is_plain && kernel && kernel(function_of(layer, &swaps), NULL, NULL, NULL, 0)
               ? ULNA_OK
               : ULNA_UNSUPPORTED;
}

static ulna_status plan(cpu_plan *plan) {
    const ulna_layer *layer = plan->step->layer;
    const ulna_tensor *operands[] = {layer->outputs[0], layer->inputs[0], layer->inputs[1]};
    cpu_walk *walk = ulna_cpu_reserve_state(plan, sizeof *walk);
    ULNA_NEED_MEMORY(walk, plan->error);
    ulna_cpu_walk_broadcast(walk, operands, OPERAND_COUNT);
    ulna_cpu_walk_cut(walk, PIECE, PIECE);
    plan->thread_scratch = sizeof(int64_t[2][PIECE]);
    plan->phases[0] = (cpu_phase){walk->tasks, ulna_tensor_count(operands[OUTPUT]) / 2};
    return ULNA_OK;
}

// An input's share of a piece: where it lies if it is dense, or else spread out in scratch.
static const void *dense_input(const cpu_tasks *tasks, const cpu_piece *piece, size_t input) {
    const cpu_walk *walk = tasks->state;
    const ulna_tensor *x = tasks->layer->inputs[input];
    const size_t size = ulna_type_bits(x->type) / 8;
    const cpu_copy copy = {
        .to = (char *)((int64_t *)tasks->thread_scratch + (input * PIECE)),
        .from = (const char *)x->data + (piece->starts[1 + input] * (ptrdiff_t)size),
        .to_strides = {(ptrdiff_t)piece->columns, 1},
        .from_strides = {walk->axes[1].strides[1 + input], walk->axes[0].strides[1 + input]},
        .rows = piece->rows,
        .columns = piece->columns,
        .size = size,
    };
    if (copy.from_strides.column == 1 &&
        (piece->rows == 1 || copy.from_strides.row == copy.to_strides.row)) {
        return copy.from;
    }
    tasks->model->kernels.copy(&copy);
    return copy.to;
}

static void run(const cpu_tasks *tasks) {
    const ulna_tensor *y = tasks->layer->outputs[0];
    cpu_logic *kernel = tasks->model->kernels.logic[tasks->layer->inputs[0]->type];
    bool swaps = false;
    const ulna_binary_function function = function_of(tasks->layer, &swaps);
    for (size_t task = tasks->first; task < tasks->end; task++) {
        const cpu_piece piece = ulna_cpu_walk_piece(tasks->state, task);
        kernel(function, dense_input(tasks, &piece, swaps), dense_input(tasks, &piece, !swaps),
               (char *)y->data + (piece.starts[OUTPUT] * (ptrdiff_t)ulna_type_bits(y->type) / 8),
               piece.rows * piece.columns);
    }
}

const cpu_implementation ulna_cpu_logic = {
    .name = "logic",
    .ops = {ULNA_OP_BINARY},
    .supports = supports,
    .plan = plan,
    .run = run,
};
