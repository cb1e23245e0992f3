// Post-ops on float32 and float16. A head's store can take a first addition of the residual and
// then a clamp. Float16 goes through the float32 kernels, a piece at a time.
#include "backends/cpu/fusion/executor.h"

#include <math.h>

enum { PIECE = 512 }; // of float16 values; two as floats are well within the level-1 cache

static bool takes(const cpu_model *model, const ulna_layer *layer) {
    if (!cpu_is_float32(layer, 2) && !cpu_runs_in_float16(model, layer)) {
        return false;
    }
    if (layer->op == ULNA_OP_UNARY) {
        return model->kernels.unary(layer->desc, NULL, NULL, 0);
    }
    return model->kernels.binary(((const ulna_binary_desc *)layer->desc)->function,
                                 &(cpu_pairs){0});
}

static void run_activation(const cpu_kernels *kernels, const cpu_planned_op *op,
                           const cpu_pairs *pairs) {
    (void)kernels;
    op->activation(&pairs->y, ((const ulna_unary_desc *)op->desc)->alpha);
}

static void run_function(const cpu_kernels *kernels, const cpu_planned_op *op,
                         const cpu_pairs *pairs) {
    for (size_t row = 0; row < pairs->y.rows; row++) {
        float *values = (float *)pairs->y.data + (row * pairs->y.stride);
        kernels->unary(op->desc, values, values, pairs->y.columns);
    }
}

static void run_arithmetic(const cpu_kernels *kernels, const cpu_planned_op *op,
                           const cpu_pairs *pairs) {
    kernels->binary(((const ulna_binary_desc *)op->desc)->function, pairs);
}

static cpu_operand widen_piece(const cpu_kernels *kernels, cpu_operand from, size_t row,
                               size_t column, size_t count, float *to) {
    const cpu_half *halves =
        (const cpu_half *)from.data + (row * from.stride) + (column * from.step);
    kernels->to_floats(&(cpu_cast){to, (void *)halves, from.step ? count : 1, ULNA_FLOAT16});
    return (cpu_operand){to, from.step};
}

void ulna_cpu_apply_to_halves(const cpu_kernels *kernels, const ulna_unary_desc *function,
                              ulna_binary_function arithmetic, const cpu_pairs *pairs) {
    float values[PIECE];
    float others[PIECE];
    for (size_t row = 0; row < pairs->y.rows; row++) {
        for (size_t column = 0; column < pairs->y.columns; column += PIECE) {
            const size_t count = ulna_min_size(PIECE, pairs->y.columns - column);
            const cpu_operand a = widen_piece(kernels, pairs->a, row, column, count, values);
            if (function) {
                kernels->unary(function, values, values, count);
            } else {
                const cpu_operand b = widen_piece(kernels, pairs->b, row, column, count, others);
                kernels->binary(arithmetic, &(cpu_pairs){a, b, {values, 1, count, count}});
            }
            cpu_half *to = (cpu_half *)pairs->y.data + (row * pairs->y.stride) + column;
            kernels->from_floats(&(cpu_cast){values, to, count, ULNA_FLOAT16});
        }
    }
}

static void run_half_function(const cpu_kernels *kernels, const cpu_planned_op *op,
                              const cpu_pairs *pairs) {
    ulna_cpu_apply_to_halves(kernels, op->desc, ULNA_ADD, pairs);
}

static void run_half_arithmetic(const cpu_kernels *kernels, const cpu_planned_op *op,
                                const cpu_pairs *pairs) {
    ulna_cpu_apply_to_halves(kernels, NULL, ((const ulna_binary_desc *)op->desc)->function, pairs);
}

static bool fold_into_store(const cpu_planned_op *op, bool is_function, unsigned store_flags,
                            cpu_planned_epilogue *planned) {
    cpu_store *store = &planned->store;
    if (planned->count || store->low != -INFINITY || store->high != INFINITY) {
        return false;
    }
    if (!is_function) {
        const bool adds = ((const ulna_binary_desc *)op->desc)->function == ULNA_ADD;
        const bool folds = adds && op->reads_residual && (store_flags & CPU_STORE_ADDS);
        planned->store_adds |= folds;
        return folds;
    }
    const ulna_unary_desc *desc = op->desc;
    const bool is_relu = desc->function == ULNA_RELU;
    const bool folds = (store_flags & CPU_STORE_CLAMPS) &&
                       (is_relu || (desc->function == ULNA_CLAMP && desc->alpha <= desc->beta));
    if (folds) {
        store->low = is_relu ? 0 : desc->alpha;
        store->high = is_relu ? INFINITY : desc->beta;
    }
    return folds;
}

static bool fold_or_plan(const cpu_model *model, const cpu_post_op *post_op, unsigned store_flags,
                         cpu_planned_epilogue *planned, cpu_planned_op *op) {
    const bool is_function = !post_op->operand;
    if (post_op->source->type == ULNA_FLOAT16) {
        op->run = is_function ? run_half_function : run_half_arithmetic;
    } else if (is_function) {
        op->activation = model->kernels.find_activation(
            ((const ulna_unary_desc *)op->desc)->function, model->fast_math);
        op->run = op->activation ? run_activation : run_function;
    } else {
        op->run = run_arithmetic;
    }
    return fold_into_store(op, is_function, store_flags, planned);
}

const cpu_executor ulna_cpu_float_executor = {takes, fold_or_plan};
